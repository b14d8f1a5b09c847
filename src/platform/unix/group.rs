//! Ends the scripts of a runner that dies, even by `kill -9`.
//!
//! A small shell process learns each script's process group through a pipe, and kills those
//! that are left when the pipe closes.

use std::io::{self, PipeWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::failpoint;
use crate::platform::GRACE;

static GUARD: Mutex<Option<(std::process::Child, Arc<PipeWriter>)>> = Mutex::new(None);

/// The pipe to the guard, which is started if it does not run.
fn pipe() -> io::Result<Arc<PipeWriter>> {
    let mut guard = GUARD.lock().expect("no panic under the lock");
    if let Some((process, pipe)) = &mut *guard
        && process.try_wait()?.is_none()
    {
        return Ok(pipe.clone());
    }
    let (reader, writer) = io::pipe()?;
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", include_str!("guard.sh"), "rowcall-guard"]).env_clear().env("PATH", "/usr/bin:/bin");
    let process = shell.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
    Ok(guard.insert((process, Arc::new(writer))).1.clone())
}

/// A script's process group. Dropped while the script runs, it kills the group.
pub struct ProcessGroup {
    pub leader: Child,
    id: Pid,
    pipe: Arc<PipeWriter>,
}

impl ProcessGroup {
    /// `command` must have `firing` in its ROWCALL_FIRING_ID, or for a worker in its ROWCALL_WORKER.
    /// `folder` is removed too if the runner dies.
    pub fn spawn(mut command: Command, firing: &str, folder: Option<&Path>) -> io::Result<Self> {
        let pipe = pipe()?;
        let folder = folder.map(|folder| folder.as_os_str().as_bytes()).unwrap_or_default();
        let start = |name: &str| [b"start ", name.as_bytes(), b" ", folder, b"\n"].concat();
        // Until the guard has the group, it knows the script by its firing. A child that reported
        // itself would need a fork, which costs as much again as the spawn.
        (&*pipe).write_all(&start(firing))?;
        let group = command.process_group(0).spawn().map(|leader| {
            let id = Pid::from_raw(leader.id().unwrap_or_default().cast_signed());
            Self { id, leader, pipe: pipe.clone() }
        });
        failpoint::reach("spawned");
        let started = group.as_ref().map(|group| start(&group.id.to_string())).unwrap_or_default();
        (&*pipe).write_all(&[started, format!("end {firing}\n").into()].concat())?;
        group
    }

    /// Asks the whole group to end, and makes it.
    pub async fn end(&mut self) {
        self.signal(Some(Signal::SIGTERM));
        let all_gone = async {
            self.leader.wait().await.ok();
            while self.signal(None) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout(GRACE, all_gone).await.is_err() {
            self.signal(Some(Signal::SIGKILL));
            self.leader.wait().await.ok();
        }
    }

    /// False if no process of the group is left.
    fn signal(&self, signal: Option<Signal>) -> bool {
        killpg(self.id, signal).is_ok()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if self.leader.id().is_some() {
            self.signal(Some(Signal::SIGKILL));
        }
        (&*self.pipe).write_all(format!("end {}\n", self.id).as_bytes()).ok();
    }
}
