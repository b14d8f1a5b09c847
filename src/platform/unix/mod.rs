mod answers;
mod files;
mod group;
mod program;
mod signals;
mod sockets;
mod user;

use std::process::ExitCode;

pub use answers::AnswerPipe;
pub use files::*;
pub use group::ProcessGroup;
pub use program::{ending_signal, launcher, obstacle_to_running};
pub use signals::{ReloadSignals, StopSignals};
pub use sockets::{PrivateListener, connect_to_socket};
pub use user::{ScriptUser, host_name, user_name};

pub fn run_main(main: fn() -> ExitCode) -> ExitCode {
    main()
}

/// glibc gives each thread a heap of its own. A batch moves between threads, and so would leave its room behind in each.
/// No other thread may have started.
pub fn keep_threads_on_one_heap() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "it only sets a limit, and no other thread has started")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
}
