//! Runs a script with the payload on its standard input.

use std::io::Read;

use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;

use tokio::process::Command;
use tokio::time::timeout;

use super::output::ScriptOutput;
use super::payload::{Payload, PayloadLayout};
use super::program::Program;
use super::{Destination, FiringRequest, FiringResult, as_text, expiry, report};
use crate::config::{Config, ScriptSettings, Trigger};
use crate::model::{DestinationAnswer, ErrorContext, Finding, Outcome, Result};
use crate::platform::{self, ProcessGroup, ScriptUser};

/// How long output is still read after the script's end, from what it left in the background.
pub const LINGER: Duration = Duration::from_millis(200);

pub struct ScriptDestination {
    pub trigger: Arc<Trigger>,
    settings: ScriptSettings,
    config: Arc<Config>,
}

impl ScriptDestination {
    pub fn new(trigger: &Arc<Trigger>, settings: &ScriptSettings, config: &Arc<Config>) -> Self {
        Self { trigger: trigger.clone(), settings: settings.clone(), config: config.clone() }
    }

    pub fn command(&self) -> Result<(Command, Program)> {
        command(&self.settings, &self.config)
    }

    fn start(&self, parcel: &FiringRequest<'_>, payload: &Payload, report: Option<&String>) -> Result<ProcessGroup> {
        let (mut command, program) = self.command()?;
        hand_over(payload, program.user.as_ref())?;
        command.stdin(payload.file.try_clone()?).env_remove("ROWCALL_WORKER");
        for (name, fact) in parcel.facts(payload.size) {
            command.env(format!("ROWCALL_{}", name.to_uppercase()), as_text(&fact));
        }
        command.env("ROWCALL_REPORT", report.map_or("", String::as_str));
        ProcessGroup::spawn(command, parcel.firing, payload.annex.folder()).doing(|| program.starting())
    }

    async fn wait(&self, group: &mut ProcessGroup, parcel: &FiringRequest<'_>) -> DestinationAnswer {
        let cut_short = tokio::select! {
            biased;
            status = group.leader.wait() => return match status {
                Ok(status) => ending(status, parcel).await,
                Err(error) => DestinationAnswer::new(Outcome::Interrupted, format!("waiting for the script: {error}")),
            },
            () = parcel.abort.cancelled() => DestinationAnswer::new(Outcome::Interrupted, "stopped by rowcall"),
            () = expiry(self.trigger.timeout) => {
                let seconds = self.trigger.timeout.unwrap_or_default().as_secs_f64();
                DestinationAnswer::new(Outcome::TimedOut, format!("timed out after {seconds} s"))
            }
        };
        group.end().await;
        cut_short
    }

    async fn run(&self, mut group: ProcessGroup, parcel: &FiringRequest<'_>) -> DestinationAnswer {
        parcel.note_process(&group);
        let output = Arc::new(ScriptOutput::new(&self.trigger.name, parcel.firing));
        let mut following = Box::pin(output.follow(&mut group.leader).fuse());
        let mut waiting = std::pin::pin!(self.wait(&mut group, parcel));
        let answer = tokio::select! {
            answer = &mut waiting => {
                timeout(LINGER, &mut following).await.ok();
                answer
            }
            () = &mut following => waiting.await,
        };
        drop(following);
        DestinationAnswer { output: output.tail(), ..answer }
    }
}

/// With all but its input and its firing's variables.
pub fn command(settings: &ScriptSettings, config: &Config) -> Result<(Command, Program)> {
    let program = Program::find(settings)?;
    let mut command = program.command();
    command.args(&settings.args).current_dir(&config.folder);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    crate::environment::restore_for(&mut command);
    for variable in &config.secret_variables {
        command.env_remove(variable);
    }
    if let Some(user) = &program.user {
        user.run(&mut command);
    }
    command.envs(settings.env.iter().cloned());
    Ok((command, program))
}

/// So that the user of `run-as` can open /dev/stdin, and the files beside the payload.
pub fn hand_over(payload: &Payload, user: Option<&ScriptUser>) -> Result<()> {
    // The folder goes last, as its new owner could put other files in the place of these.
    Ok(user.into_iter().try_for_each(|user| user.give(&payload.file, payload.annex.paths().rev()))?)
}

pub fn outcome_of(exit: i32) -> Outcome {
    match exit {
        0 => Outcome::Success,
        65 => Outcome::BadData,
        75 => Outcome::TryLater,
        _ => Outcome::Failed,
    }
}

pub async fn ending(status: ExitStatus, parcel: &FiringRequest<'_>) -> DestinationAnswer {
    let signal = platform::ending_signal(status);
    let reason =
        signal.map_or_else(|| format!("exit {}", status.code().unwrap_or(-1)), |signal| format!("killed by {signal}"));
    let outcome = match status.code() {
        Some(0) => return DestinationAnswer::new(Outcome::Success, ""),
        // A stop that signals every process may reach the script first. A shell reports a signal as 128 + its number.
        None | Some(130 | 143) if timeout(Duration::from_millis(100), parcel.shutdown.cancelled()).await.is_ok() => {
            Outcome::Interrupted
        }
        exit => exit.map_or(Outcome::Failed, outcome_of),
    };
    DestinationAnswer::new(outcome, reason)
}

fn read_report(path: &str, rows: usize) -> DestinationAnswer {
    let mut lines = Vec::new();
    match platform::open_plain_file(path.as_ref())
        .and_then(|file| file.take(report::MAX_BYTES + 1).read_to_end(&mut lines))
    {
        Ok(_) => report::read(&lines, rows),
        Err(error) => report::not_understood(format!("reading the file of ROWCALL_REPORT: {error}")),
    }
}

#[async_trait]
impl Destination for ScriptDestination {
    async fn check(&self, _form: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        Program::find(&self.settings).map(|_| Vec::new())
    }

    async fn send(&self, parcel: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let mut payload = parcel.payload().await?;
        // A script that makes no report must run even where no file can be written.
        let report = payload.annex.add(b"").ok();
        let answer = match self.start(parcel, &payload, report.as_ref()) {
            Ok(group) => self.run(group, parcel).await,
            Err(error) => DestinationAnswer::new(Outcome::NotStarted, error.to_string()),
        };
        let answer = match report.filter(|_| answer.outcome == Outcome::Success) {
            Some(path) => DestinationAnswer { output: answer.output, ..read_report(&path, payload.size.rows) },
            None => answer,
        };
        Ok(FiringResult::of(payload.size, answer))
    }
}
