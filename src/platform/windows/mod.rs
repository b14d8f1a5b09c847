#![expect(unsafe_code, reason = "these are calls to Windows; each has its buffers' lengths, and handles that are live")]

mod answers;
mod files;
mod group;
mod program;
pub mod service;
mod signals;
mod sockets;
mod user;

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::process::ExitCode;

pub use answers::AnswerPipe;
pub use files::*;
pub use group::ProcessGroup;
pub use program::{ending_signal, launcher, obstacle_to_running};
pub use signals::{ReloadSignals, StopSignals};
pub use sockets::{PrivateListener, connect_to_socket};
pub use user::{ScriptUser, host_name, user_name};

/// The first thread has too small a stack for the commands' futures.
pub fn run_main(main: fn() -> ExitCode) -> ExitCode {
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(main).expect("threads can be started");
    thread.join().unwrap_or(ExitCode::from(101))
}

/// They are already.
pub fn keep_threads_on_one_heap() {}

fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// For a call that returns 0 when it fails.
fn succeeded(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
