//! How a runner is told to stop.

use std::io;

use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

use super::service::STOP;

pub struct StopSignals {
    interrupts: CtrlC,
    breaks: CtrlBreak,
    closes: CtrlClose,
}

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self { interrupts: ctrl_c()?, breaks: ctrl_break()?, closes: ctrl_close()? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupts.recv() => (),
            _ = self.breaks.recv() => (),
            _ = self.closes.recv() => (),
            () = STOP.notified() => (),
        }
    }
}

/// Windows has none.
pub struct ReloadSignals;

impl ReloadSignals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self)
    }

    pub async fn next(&mut self) {
        std::future::pending().await
    }
}
