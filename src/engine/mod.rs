//! When to fire, retry and recover.

mod daemon;
mod diagnose;
mod fire;
mod firing;
mod health;
mod judge;
mod listen;
mod once;
mod orphans;
mod pass;
mod position;
mod recover;
mod settle;
mod split;
mod tally;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

pub use daemon::run;
pub use once::{poll_once, run_once};
pub use position::reposition;
pub use tally::Tallies;

use crate::config::Config;
use crate::db::{Database, Databases};
use crate::ledger::Ledger;

/// What lasts as long as the process, through reloads.
pub struct Process {
    pub ledger: Ledger,
    /// Cancelled at the first signal: running scripts finish, and no other starts.
    pub shutdown: CancellationToken,
    /// Cancelled when running scripts must end too.
    pub force: CancellationToken,
    pub tallies: Tallies,
    /// Whether the last reload was refused.
    pub is_stale: AtomicBool,
    scripts: Semaphore,
    /// Tells recovery that a lease was handed over.
    handed_over: Notify,
}

impl Process {
    pub fn new(config: &Config) -> Arc<Self> {
        Arc::new(Self {
            ledger: Ledger::new(config),
            shutdown: CancellationToken::new(),
            force: CancellationToken::new(),
            tallies: Tallies::default(),
            is_stale: AtomicBool::new(false),
            scripts: Semaphore::new(config.max_scripts),
            handed_over: Notify::new(),
        })
    }
}

/// One configuration at work.
pub struct Runner {
    pub config: Arc<Config>,
    pub databases: Databases,
    pub process: Arc<Process>,
    /// Cancelled at shutdown, or when another configuration takes over.
    pub stop: CancellationToken,
    /// Whether the process is about to end, so that nothing can be put off.
    once: bool,
}

impl Runner {
    pub fn new(config: Arc<Config>, process: &Arc<Process>, once: bool) -> Arc<Self> {
        let (databases, stop) = (Database::all(&config), process.shutdown.child_token());
        Arc::new(Self { config, databases, process: process.clone(), stop, once })
    }

    fn ledger(&self) -> &Ledger {
        &self.process.ledger
    }
}
