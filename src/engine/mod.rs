//! When to fire, retry and recover.

mod acknowledge;
mod adopt;
pub mod audit;
mod batch;
mod captures;
mod daemon;
mod delivery;
mod diagnose;
mod discard;
mod exclusive;
mod failing_row;
mod failures;
mod gather;
mod indexes;
mod listen;
mod locks;
mod log;
mod once;
mod past;
mod pipeline;
mod position;
mod reach;
mod recover;
mod requeue;
mod schedule;
mod schema_events;
mod send;
#[cfg(test)]
mod simulation;
mod size;
mod starvation_guard;
mod survey;
mod tally;
mod turn;
mod underway;
mod watch;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

pub use adopt::adopt;
pub use daemon::run;
pub use discard::discard;
pub use failing_row::UNKNOWN_CAUSE;
pub use once::{poll_once, run_once};
pub use position::{alone, confirm_deletes, place_installed, reposition};
pub use requeue::requeue;
pub use tally::FiringMetrics;

use crate::config::{Config, Trigger};
use crate::db::{Database, Databases};
use crate::ledger::Ledger;
use crate::model::Error;

/// The configuration at work, and the triggers that this runner has of it.
pub type ActiveConfig = (Arc<Runner>, Vec<Arc<Trigger>>);

/// What lasts as long as the process, through reloads.
pub struct ProcessState {
    pub ledger: Ledger,
    /// Cancelled at the first signal: running scripts finish, and no other starts.
    pub shutdown: CancellationToken,
    /// Cancelled when running scripts must end too.
    pub force: CancellationToken,
    pub tallies: FiringMetrics,
    /// Whether the last reload was refused.
    pub is_stale: AtomicBool,
    scripts: Semaphore,
    /// Tells recovery that a lease was handed over.
    handed_over: Notify,
    /// The tokens of the leases that it has said it cannot acknowledge.
    unacknowledged: Mutex<HashSet<String>>,
}

impl ProcessState {
    pub fn new(config: &Config) -> Arc<Self> {
        Self::with(config, Ledger::new(config))
    }

    fn with(config: &Config, ledger: Ledger) -> Arc<Self> {
        Arc::new(Self {
            ledger,
            shutdown: CancellationToken::new(),
            force: CancellationToken::new(),
            tallies: FiringMetrics::default(),
            is_stale: AtomicBool::new(false),
            scripts: Semaphore::new(config.max_scripts),
            handed_over: Notify::new(),
            unacknowledged: Mutex::default(),
        })
    }
}

/// One configuration at work.
pub struct Runner {
    pub config: Arc<Config>,
    pub databases: Databases,
    /// The same connections, with the sessions that copies write through.
    copies: Databases,
    pub process: Arc<ProcessState>,
    /// Cancelled at shutdown, or when another configuration takes over.
    pub stop: CancellationToken,
    /// Whether the process is about to end, so that nothing can be put off.
    once: bool,
    /// The fresh batches after which it ends.
    most_batches: usize,
    /// A table that never falls quiet is left after this many batches that each took all there was.
    last_batches: usize,
    /// The connections that do not answer.
    outages: Mutex<HashMap<String, Error>>,
    /// The configuration that it has taken over from.
    former: Option<Arc<Config>>,
    captures: Arc<captures::RunningCaptures>,
}

/// How long a runner stays.
pub enum RunMode {
    /// Until it is stopped. It may follow another, at a reload.
    UntilStopped(Option<Arc<Config>>),
    UntilDrained,
    ForOneBatch,
}

impl Runner {
    pub fn new(config: Arc<Config>, process: &Arc<ProcessState>, stay: RunMode) -> Arc<Self> {
        let databases = Database::all(&config);
        let stop = process.shutdown.child_token();
        let (once, most_batches, former) = match stay {
            RunMode::UntilStopped(former) => (false, usize::MAX, former),
            RunMode::UntilDrained => (true, usize::MAX, None),
            RunMode::ForOneBatch => (true, 1, None),
        };
        Arc::new(Self {
            copies: Database::all(&config),
            config,
            databases,
            process: process.clone(),
            stop,
            once,
            most_batches,
            last_batches: 3,
            outages: Mutex::default(),
            former,
            captures: Arc::new(captures::RunningCaptures::new(once)),
        })
    }

    /// For one run of a schedule, on the same connections.
    fn for_one_run(&self) -> Arc<Self> {
        self.sibling(true, self.stop.clone())
    }

    /// For a trigger that stays at work beside a single run, until it is stopped by itself.
    fn beside(&self) -> Arc<Self> {
        self.sibling(false, self.stop.child_token())
    }

    fn sibling(&self, once: bool, stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            config: self.config.clone(),
            databases: self.databases.clone(),
            copies: self.copies.clone(),
            process: self.process.clone(),
            stop,
            once,
            most_batches: usize::MAX,
            last_batches: 1,
            outages: Mutex::default(),
            former: self.former.clone(),
            captures: self.captures.clone(),
        })
    }

    /// Why the trigger's database cannot be reached.
    pub fn outage_of(&self, trigger: &Trigger) -> Option<Error> {
        self.outages.lock().expect("no panic under the lock").get(&trigger.connection).cloned()
    }

    fn ledger(&self) -> &Ledger {
        &self.process.ledger
    }
}
