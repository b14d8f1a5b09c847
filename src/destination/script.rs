//! Runs a script with the payload on its standard input.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use nix::sys::signal::Signal;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::guard::Group;
use super::output::Output;
use super::program::Program;
use super::{Destination, Parcel, expiry};
use crate::config::{Config, ScriptSettings, Trigger};
use crate::model::{Answer, Doing, Outcome, Result};

/// From TERM to KILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long output is still read after the script's end, from what it left in the background.
const LINGER: Duration = Duration::from_millis(200);

pub struct Script {
    trigger: Arc<Trigger>,
    settings: ScriptSettings,
    config: Arc<Config>,
}

impl Script {
    pub fn new(trigger: &Arc<Trigger>, settings: &ScriptSettings, config: &Arc<Config>) -> Self {
        Self { trigger: trigger.clone(), settings: settings.clone(), config: config.clone() }
    }

    fn start(&self, parcel: &Parcel<'_>) -> Result<Group> {
        let program = Program::find(&self.settings)?;
        let mut command = Command::new(&program.path);
        command.args(&self.settings.args).current_dir(&self.config.folder);
        command.stdin(parcel.payload.file.try_clone()?).stdout(Stdio::piped()).stderr(Stdio::piped());
        crate::locale::restore_for(&mut command);
        for variable in &self.config.secret_variables {
            command.env_remove(variable);
        }
        if let Some(user) = &program.user {
            let (uid, gid) = (user.uid.as_raw(), user.gid.as_raw());
            command.uid(uid).gid(gid).env("HOME", &user.dir).env("USER", &user.name).env("LOGNAME", &user.name);
            // So that it can open /dev/stdin, and the files of long values.
            std::os::unix::fs::fchown(&parcel.payload.file, Some(uid), Some(gid))?;
            parcel.payload.annex.paths().try_for_each(|path| std::os::unix::fs::chown(path, Some(uid), Some(gid)))?;
        }
        command.envs(self.settings.env.iter().cloned());
        command.envs(parcel.facts.iter().map(|(name, value)| (format!("ROWCALL_{name}"), value)));
        let who = program.user.as_ref().map(|user| format!(" as {}", user.name)).unwrap_or_default();
        Group::spawn(command, parcel.firing, parcel.payload.annex.folder())
            .doing(|| format!("starting {}{who}", program.path.display()))
    }

    async fn wait(&self, group: &mut Group, parcel: &Parcel<'_>) -> Answer {
        let cut_short = tokio::select! {
            biased;
            status = group.leader.wait() => return match status {
                Ok(status) => ending(status, parcel).await,
                Err(error) => Answer::new(Outcome::Interrupted, format!("waiting for the script: {error}")),
            },
            () = parcel.abort.cancelled() => Answer::new(Outcome::Interrupted, "stopped by rowcall"),
            () = expiry(self.trigger.timeout) => {
                let seconds = self.trigger.timeout.unwrap_or_default().as_secs_f64();
                Answer::new(Outcome::TimedOut, format!("timed out after {seconds} s"))
            }
        };
        group.signal(Some(Signal::SIGTERM));
        let all_gone = async {
            group.leader.wait().await.ok();
            while group.signal(None) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout(GRACE, all_gone).await.is_err() {
            group.signal(Some(Signal::SIGKILL));
            group.leader.wait().await.ok();
        }
        cut_short
    }
}

async fn ending(status: ExitStatus, parcel: &Parcel<'_>) -> Answer {
    let signal = status.signal().and_then(|number| Signal::try_from(number).ok());
    let reason =
        signal.map_or_else(|| format!("exit {}", status.code().unwrap_or(-1)), |signal| format!("killed by {signal}"));
    let outcome = match status.code() {
        Some(0) => return Answer::new(Outcome::Success, ""),
        Some(65) => Outcome::BadData,
        Some(75) => Outcome::TryLater,
        // A stop that signals every process may reach the script first. A shell reports a signal as 128 + its number.
        None | Some(130 | 143) if timeout(Duration::from_millis(100), parcel.shutdown.cancelled()).await.is_ok() => {
            Outcome::Interrupted
        }
        _ => Outcome::Failed,
    };
    Answer::new(outcome, reason)
}

#[async_trait]
impl Destination for Script {
    fn check(&self) -> Result<()> {
        Program::find(&self.settings).map(drop)
    }

    async fn deliver(&self, parcel: Parcel<'_>) -> Answer {
        let mut group = match self.start(&parcel) {
            Ok(group) => group,
            Err(error) => return Answer::new(Outcome::NotStarted, error.to_string()),
        };
        let output = Output::new(&self.trigger.name, parcel.firing);
        let (stdout, stderr) = (group.leader.stdout.take().expect("piped"), group.leader.stderr.take().expect("piped"));
        let mut following = Box::pin(
            futures_util::future::join(output.follow("stdout", stdout), output.follow("stderr", stderr)).fuse(),
        );
        let mut waiting = std::pin::pin!(self.wait(&mut group, &parcel));
        let ending = tokio::select! {
            ending = &mut waiting => {
                timeout(LINGER, &mut following).await.ok();
                ending
            }
            _ = &mut following => waiting.await,
        };
        drop(following);
        Answer { output: output.tail(), ..ending }
    }
}
