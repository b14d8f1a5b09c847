//! All that differs between Unix and Windows. Each has the same names for it.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::time::Duration;

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// How long a script has to end by itself, once it is asked to.
pub const GRACE: Duration = Duration::from_secs(2);

/// Who may use a new file or folder.
#[derive(Clone, Copy, PartialEq)]
pub enum FileAccess {
    Owner,
    /// On Windows: whom its folder lets.
    Group,
    Everyone,
    /// Everyone, who may also run it.
    Program,
}

/// Where a driver in this process reaches a `PrivateListener`.
pub struct PrivateAddress {
    pub socket: Option<String>,
    /// On the loopback address, if there is no socket.
    pub port: u16,
}
