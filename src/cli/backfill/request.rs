//! A backfill that the trigger's holder serves.

use std::sync::Arc;
use std::time::Duration;

use super::Args;
use super::restarts::RestartDetector;
use crate::cli::progress::Terminal;
use crate::cli::{CommandResult, output, run};
use crate::config::{Config, Trigger};
use crate::engine::{self, ProcessState, RunMode, Runner};
use crate::model::{Error, FaultKind, Result, counted};
use crate::operate::backfill::{self, GAP_CLOSED, RequestedBackfill};
use crate::operate::{DisplayState, LedgerOverview, Reporter, ShownGap};
use crate::source::backfill::{BackfillFilter, BackfillRequest};
use crate::source::{self, Source};

/// Failed firings in a row, after which the command waits no longer.
const PATIENCE: i32 = 3;
const LOOK_EVERY: Duration = Duration::from_millis(200);

enum BackfillStatus {
    Served,
    GoesOn,
    /// With why the command waits no longer.
    Halted(String),
    /// The same, unless a restart explains it.
    Failing(String),
}

pub async fn execute(config: &Arc<Config>, trigger: &Arc<Trigger>, args: &Args) -> CommandResult {
    let wish = BackfillFilter { table: args.table.as_deref(), condition: args.condition.as_deref(), keys: &args.keys };
    if args.dry_run {
        let (_, rows) = BackfillRequest::new(&*crate::cli::open_to_read(config, trigger).0, wish).await?;
        return output::print(format!("{} would be sent.", counted(rows, "row")));
    }
    let runner = Runner::new(config.clone(), &ProcessState::new(config), RunMode::UntilDrained);
    let name = &trigger.name;
    let ledger = &runner.process.ledger;
    let source = &*source::of(trigger, config, &runner.databases, ledger);
    if args.cancel {
        return cancel(&runner, source).await;
    }
    let restarts = RestartDetector::watch(config, trigger).await;
    let RequestedBackfill { request, rows, had_gap } = backfill::request(&runner, trigger, wish).await?;
    let terminal = Terminal::default();
    let showing = async {
        loop {
            let all = BackfillRequest::all(ledger, name).await.unwrap_or_default();
            all.iter().filter(|own| own.is(&request)).for_each(|own| terminal.progress(own.rows, rows));
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    let waiting = async {
        tokio::select! { done = see_through(&runner, trigger, &request, restarts) => done, failed = showing => failed }
    };
    let ended = run::until_stopped(&runner.process, config.shutdown_timeout, waiting).await;
    drop(terminal);
    ended?;
    output::print(format!(
        "Sent what the {} had: about {}.",
        if trigger.table().is_some() || args.table.is_some() { "table" } else { "tables" },
        counted(rows, "row")
    ))?;
    match ledger.gaps(Some(name)).await?.first() {
        None if had_gap => output::print(GAP_CLOSED),
        None => Ok(()),
        Some(gap) if trigger.has_comparable_copy() => {
            output::print(format!("A gap stays: {}.", output::flat(&ShownGap::new(gap, trigger).to_string())))
        }
        Some(gap) => output::print(format!(
            "A gap stays: {}. Once you have dealt with it, run `rowcall dismiss {name}`.",
            output::flat(&gap.cause)
        )),
    }
}

/// Serves the request for a while, unless a runner does. `excused` counts the failures in a row that restarts explain.
async fn look(
    runner: &Arc<Runner>,
    trigger: &Arc<Trigger>,
    request: &BackfillRequest,
    excused: &mut i32,
) -> Result<BackfillStatus> {
    let name = &trigger.name;
    let ledger = &runner.process.ledger;
    let is_served =
        async || Ok::<_, Error>(!BackfillRequest::all(ledger, name).await?.iter().any(|own| own.is(request)));
    let failing =
        |error: Option<String>| BackfillStatus::Failing(format!("{name} is failing: {}", error.unwrap_or_default()));
    if is_served().await? {
        return Ok(BackfillStatus::Served);
    }
    let overview = LedgerOverview::read(ledger, &runner.config).await?;
    let report = overview.report(trigger, None);
    *excused = report.failures_in_a_row.min(*excused);
    Ok(if report.paused || !trigger.enabled {
        BackfillStatus::Halted(format!("{name} is {}", if report.paused { "paused" } else { "disabled" }))
    } else if !overview.is_attended(name) {
        match engine::poll_once(runner, trigger).await? || is_served().await? {
            true => BackfillStatus::GoesOn,
            false => failing(LedgerOverview::read(ledger, &runner.config).await?.report(trigger, None).error),
        }
    } else if report.failures_in_a_row - *excused >= PATIENCE || report.state == DisplayState::Broken {
        failing(report.error)
    } else {
        tokio::time::sleep(LOOK_EVERY).await;
        BackfillStatus::GoesOn
    })
}

async fn see_through(
    runner: &Arc<Runner>,
    trigger: &Arc<Trigger>,
    request: &BackfillRequest,
    mut restarts: RestartDetector,
) -> CommandResult {
    let name = &trigger.name;
    let ledger = &runner.process.ledger;
    let stays = |why: String| {
        Err(Error::setup(format!(
            "{why}. The request stays, and a runner goes on with it; `rowcall status {name}` shows how far it is"
        ))
        .into())
    };
    let mut excused = 0;
    let mut has_told = false;
    loop {
        match look(runner, trigger, request, &mut excused).await {
            Ok(BackfillStatus::Served) => break,
            _ if runner.process.shutdown.is_cancelled() => return stays("stopped".into()),
            Ok(BackfillStatus::GoesOn) => continue,
            Ok(BackfillStatus::Halted(why)) => return stays(why),
            Ok(BackfillStatus::Failing(why)) if !restarts.has_seen_one().await => return stays(why),
            Err(error) if error.fault != FaultKind::Outage => return Err(error.into()),
            Ok(BackfillStatus::Failing(_)) | Err(_) => {}
        }
        if !std::mem::replace(&mut has_told, true) {
            output::tell("A database has stopped answering. The backfill goes on once it is back.");
        }
        excused = i32::MAX;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    match ledger.set_aside_counts().await?.get(name).map_or(0, |counts| counts.parked + counts.retrying + counts.held) {
        0 => Ok(()),
        rows => output::print(format!(
            "Warning: {} did not get through; `rowcall status {name}` says why.",
            counted(rows, "row")
        )),
    }
}

async fn cancel(runner: &Runner, source: &dyn Source) -> CommandResult {
    let ledger = &runner.process.ledger;
    let name = &source.context().trigger.name;
    let requests = BackfillRequest::all(ledger, name).await?;
    for request in &requests {
        engine::alone(runner, source, || async { request.cancellation(source.context()).await.map(Some) }).await?;
    }
    output::print(if requests.is_empty() { "No backfill is under way." } else { "Dropped the rest of the backfill." })
}
