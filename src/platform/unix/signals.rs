//! How a runner is told to stop, or to read its settings again.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct StopSignals {
    terms: Signal,
    interrupts: Signal,
    /// A file size limit then fails the write instead of killing the process.
    _file_too_large: Signal,
}

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            terms: signal(SignalKind::terminate())?,
            interrupts: signal(SignalKind::interrupt())?,
            _file_too_large: signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! { _ = self.terms.recv() => (), _ = self.interrupts.recv() => () }
    }
}

pub struct ReloadSignals(Signal);

impl ReloadSignals {
    pub fn listen() -> io::Result<Self> {
        signal(SignalKind::hangup()).map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}
