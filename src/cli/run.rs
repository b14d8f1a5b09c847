use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{CommandError, CommandResult, load, usage};
use crate::config::{Config, ConfigInputs, Trigger};
use crate::engine::{self, ActiveConfig, ProcessState, RunMode, Runner};
use crate::ledger::{Ledger, ReloadRequest, RunnerRow};
use crate::model::FaultKind;
use crate::platform::{ReloadSignals, StopSignals};
use crate::{alert, web};

/// After scripts were told to end, how long acknowledging may take.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// How often the ledger is asked whether someone has run `reload`.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Run the triggers until stopped
///
/// Ctrl+C or SIGTERM lets running scripts finish and settle; a second one stops them. `rowcall reload`
/// or SIGHUP reloads the configuration.
#[derive(Default, clap::Args)]
pub struct Args {
    /// Deliver the changes that are waiting, then exit
    #[arg(long)]
    once: bool,
    /// Run only these triggers [default: all that are enabled; --once skips those with `schedule = manual`]
    #[arg(value_name = "TRIGGER")]
    triggers: Vec<String>,
}

pub async fn execute(inputs: &ConfigInputs, args: Args) -> CommandResult {
    let mut hangups = ReloadSignals::listen()?;
    let config = load(inputs)?;
    let mut triggers = enabled(&config, &args.triggers)?;
    let process = ProcessState::new(&config);
    let work = async {
        if args.once {
            process.ledger.now().await?;
            triggers.retain(|trigger| !trigger.is_manual() || !args.triggers.is_empty());
            let runner = Runner::new(config.clone(), &process, RunMode::UntilDrained);
            let drained = with_progress(&process, engine::run_once(runner.clone(), triggers.clone())).await;
            alert::tell_once(&(runner, triggers)).await;
            if drained {
                alert::heartbeat::beat(&config).await;
            }
            return if drained { Ok(()) } else { Err(CommandError::Reported) };
        }
        serve(
            inputs,
            &args.triggers,
            (Runner::new(config.clone(), &process, RunMode::UntilStopped(None)), triggers),
            &mut hangups,
        )
        .await
    };
    until_stopped(&process, config.shutdown_timeout, work).await
}

async fn with_progress(process: &ProcessState, work: impl Future<Output = bool>) -> bool {
    let counter = super::progress::counter();
    let mut work = std::pin::pin!(work);
    loop {
        if let Ok(drained) = tokio::time::timeout(Duration::from_millis(200), &mut work).await {
            counter.finish_and_clear();
            return drained;
        }
        counter.set_position(process.tallies.delivered());
    }
}

pub fn enabled(config: &Config, names: &[String]) -> Result<Vec<Arc<Trigger>>, CommandError> {
    let mut triggers = super::triggers(config, names)?;
    if let Some(trigger) = triggers.iter().find(|trigger| !trigger.enabled && !names.is_empty()) {
        return Err(usage(format!("trigger `{0}` is disabled; remove `trigger.{0}.enabled = false`", trigger.name)));
    }
    triggers.retain(|trigger| trigger.enabled);
    if triggers.is_empty() {
        tracing::warn!("no trigger is enabled; `rowcall init` writes a first one");
    }
    Ok(triggers)
}

/// Returns the first request that is not `last`. That is None until the ledger has answered once.
async fn next_request(ledger: &Ledger, last: &mut Option<Option<ReloadRequest>>) -> ReloadRequest {
    loop {
        if let Ok(found) = ledger.last_reload_request().await
            && last.replace(found.clone()).is_some_and(|before| before != found)
            && let Some(request) = found
        {
            return request;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// Runs one configuration after another. An old one's scripts finish while the new one starts.
async fn serve(
    inputs: &ConfigInputs,
    names: &[String],
    start: ActiveConfig,
    hangups: &mut ReloadSignals,
) -> CommandResult {
    let first = &start.0.config.clone();
    let process = &start.0.process.clone();
    // A ledger that is only away may come back. One that is too new will not.
    let mut last_request =
        match tokio::time::timeout(Duration::from_secs(5), process.ledger.last_reload_request()).await {
            Ok(Err(error)) if error.fault == FaultKind::Halt => return Err(error.into()),
            asked => asked.ok().and_then(Result::ok),
        };
    let current = watch::Sender::new(start.clone());
    let mut running = JoinSet::new();
    let mut next = Some(start);
    if let Some(settings) = &first.web {
        tokio::spawn(web::start(settings, current.subscribe()).await?);
    }
    while let Some((runner, triggers)) = next.take() {
        current.send_replace((runner.clone(), triggers.clone()));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), triggers = triggers.len(), ledger = %first.ledger, "running");
        running.spawn(alert::keep_telling((runner.clone(), triggers.clone())));
        running.spawn(alert::heartbeat::keep_beating((runner.clone(), triggers.clone())));
        running.spawn(engine::run(runner.clone(), triggers));
        while next.is_none() {
            let request = tokio::select! {
                biased;
                () = process.shutdown.cancelled() => break,
                () = hangups.next() => None,
                request = next_request(&process.ledger, &mut last_request) => Some(request),
            };
            let reloaded = reload(inputs, names, first, process).await;
            if let Some(request) = request {
                let refusal = reloaded.as_ref().err().map(String::as_str);
                process.ledger.answer_reload(&RunnerRow::own_host(), &request, refusal).await.ok();
            }
            next = reloaded
                .map(|(config, triggers)| {
                    (Runner::new(config, process, RunMode::UntilStopped(Some(runner.config.clone()))), triggers)
                })
                .inspect_err(|why| {
                    tracing::error!("the configuration was not reloaded, and the old settings stay:\n{why}")
                })
                .ok();
            process.is_stale.store(next.is_none(), Relaxed);
        }
        runner.stop.cancel();
    }
    running.join_all().await;
    tracing::info!("stopped");
    Ok(())
}

async fn reload(
    inputs: &ConfigInputs,
    names: &[String],
    first: &Config,
    process: &ProcessState,
) -> Result<(Arc<Config>, Vec<Arc<Trigger>>), String> {
    let config = Config::load_from(inputs).map_err(|problems| problems.to_string())?;
    if let Some(key) = first.change_that_needs_restart(&config) {
        return Err(format!("`{key}` has changed, which needs a restart"));
    }
    let triggers = enabled(&config, names).map_err(|failure| match failure {
        CommandError::Usage(message) => message,
        _ => String::new(),
    })?;
    process.ledger.reconfigure(&config).await.map_err(|error| error.to_string())?;
    super::logging::start(&config);
    tracing::info!("reloaded the configuration");
    Ok((Arc::new(config), triggers))
}

/// Does `work`, through the two stages of a stop.
pub async fn until_stopped(
    process: &ProcessState,
    patience: Duration,
    work: impl Future<Output = CommandResult>,
) -> CommandResult {
    let mut stops = StopSignals::listen()?;
    let stages = async {
        stops.next().await;
        process.shutdown.cancel();
        tracing::info!(
            "stopping: running scripts have {} s to finish; a second signal stops them",
            patience.as_secs_f64()
        );
        tokio::time::timeout(patience, stops.next()).await.ok();
        tracing::warn!("stopping the scripts that still run");
        process.force.cancel();
        tokio::time::timeout(LAST_WAIT, stops.next()).await.ok();
        tracing::error!("exiting before all work was acknowledged; the next runner will recover it");
        Err(CommandError::Reported)
    };
    tokio::select! {
        biased;
        done = stages => done,
        done = work => done,
    }
}
