//! One trigger at work in one runner.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::Runner;
use super::failures::FailureTracker;
use super::locks::SkippedLockedRows;
use super::once::SingleRunLimit;
use super::starvation_guard::StarvationGuard;
use super::turn::{NextTurn, turn};
use crate::config::{DestinationSettings, Trigger};
use crate::db::Database;
use crate::destination::{self, Destination};
use crate::ledger::Ledger;
use crate::model::{Error, Result, Retry};
use crate::source::{self, Source};

pub struct TriggerLoop {
    pub runner: Arc<Runner>,
    pub trigger: Arc<Trigger>,
    pub source: Box<dyn Source>,
    pub destination: Box<dyn Destination>,
    /// Asks for a poll now.
    pub wake: Notify,
    /// Like `wake`, but from a person, so that it also revives a trigger that an error stopped.
    pub call: Notify,
    /// Tells it that its database has gone away, or is back.
    pub reach: Notify,
    /// As last read, so that an idle trigger need not ask the ledger.
    pub has_set_aside: AtomicBool,
    /// Both are set by a call, and cleared when the ledger is seen to have no such request.
    pub may_have_backfill: AtomicBool,
    pub may_have_discards: AtomicBool,
    /// Whether a change has failed, and has not gone through in its batch after all.
    pub has_failed: AtomicBool,
    pub memory: Mutex<LoopState>,
}

/// What a watch carries from one batch to the next. Losing it loses no row.
#[derive(Default)]
pub struct LoopState {
    /// None asks for a survey at the next turn.
    pub surveyed: Option<Instant>,
    /// The last survey's warnings, which are not repeated.
    pub warnings: Vec<String>,
    /// The serial numbers of the last changes that were looked for in the source, and that were retried.
    pub audited_through: i64,
    pub retried_through: i64,
    pub fresh_batches: usize,
    pub starvation_guard: StarvationGuard,
    pub locked: SkippedLockedRows,
    /// Set while it is less than `max-rows`.
    pub batch_size: Option<usize>,
    /// Whether the destination took little time over the last batch.
    pub is_quick: bool,
    pub is_pool_exhausted: bool,
    /// Whether a person waits for the changes, which then gather no longer.
    pub is_called: bool,
    /// When its copy's indexes are next compared with its source's. None is at once.
    pub indexes_due: Option<Instant>,
    /// As the ledger's note has them.
    pub key_shapes: Vec<source::named_row::KeyShape>,
    /// The start of the last turn that left nothing waiting.
    pub caught_up: Option<Instant>,
}

impl TriggerLoop {
    pub fn new(runner: &Arc<Runner>, trigger: &Arc<Trigger>) -> Arc<Self> {
        let source = source::of(trigger, &runner.config, &runner.databases, runner.ledger());
        Self::of(runner, source, destination::of(trigger, &runner.config, &runner.databases, &runner.copies))
    }

    pub fn of(runner: &Arc<Runner>, source: Box<dyn Source>, destination: Box<dyn Destination>) -> Arc<Self> {
        Arc::new(Self {
            runner: runner.clone(),
            trigger: source.context().trigger.clone(),
            may_have_backfill: AtomicBool::new(true),
            source,
            destination,
            wake: Notify::new(),
            call: Notify::new(),
            reach: Notify::new(),
            may_have_discards: AtomicBool::new(false),
            has_set_aside: AtomicBool::new(true),
            has_failed: AtomicBool::new(false),
            memory: Mutex::default(),
        })
    }

    /// A person may have left anything for it in the ledger.
    pub fn note_call(&self) {
        for flag in [&self.has_set_aside, &self.may_have_backfill, &self.may_have_discards] {
            flag.store(true, Relaxed);
        }
        self.memory().is_called = true;
        self.source.hurry();
    }

    pub fn database(&self) -> &Database {
        &self.source.context().database
    }

    /// Whether a reload has brought it, so that it may be another trigger under a new name.
    pub fn is_new(&self) -> bool {
        self.runner.former.as_ref().is_some_and(|former| !former.triggers.contains_key(self.name()))
    }

    pub fn name(&self) -> &str {
        &self.trigger.name
    }

    /// Where each of its firings takes a place. `max-scripts` limits scripts alone.
    pub fn places(&self) -> &Semaphore {
        static UNLIMITED: Semaphore = Semaphore::const_new(Semaphore::MAX_PERMITS);
        match self.trigger.destination {
            DestinationSettings::Script(_) => &self.runner.process.scripts,
            _ => &UNLIMITED,
        }
    }

    pub fn ledger(&self) -> &Ledger {
        self.runner.ledger()
    }

    pub fn memory(&self) -> std::sync::MutexGuard<'_, LoopState> {
        self.memory.lock().expect("no panic under the lock")
    }

    /// Takes turns until the runner stops, or in a single run until it has no more to do. `first` is
    /// when it begins, and `phase` is its own moment within the interval, so that many triggers do
    /// not poll together. Only a single run ends with an error.
    pub async fn run(self: Arc<Self>, first: Instant, phase: Instant) -> Result<()> {
        let interval = self.trigger.interval;
        let mut failures = FailureTracker::of_trigger(self.name());
        let mut due = first;
        let mut phase = Some(phase);
        let mut resume = false;
        let mut halted = false;
        let mut turns = JoinSet::new();
        let mut ender = SingleRunLimit::default();
        let mut ended = Ok(());
        // After an error the source waits out the delay.
        let mut is_troubled = false;
        loop {
            let free = turns.len() < self.trigger.slots().into() && !halted;
            tokio::select! {
                            biased;
                            () = self.runner.stop.cancelled() => break,
                            Some(joined) = turns.join_next() => {
                                let mut result = joined.unwrap_or_else(|panic| Err(Error::outage(format!("a bug in rowcall: {panic}"))));
                                if self.runner.once {
                                    match Box::pin(ender.instead_of(&self, result)).await.transpose() {
                                        Some(Ok(next)) => result = Ok(next),
                                        last => {
                                            ended = last.transpose().map(drop);
                                            break;
                                        }
                                    }
                                }
                                halted |= result.as_ref().is_err_and(|error| error.fault.retry() == Retry::Never);
                                is_troubled = result.is_err();
                                resume = matches!(result, Ok(NextTurn::Now { resume: true }));
                                if result.is_ok() && !halted {
                                    Box::pin(failures.mended(self.ledger())).await;
                                }
                                due = match result {
                                    Ok(NextTurn::Now { .. }) => Instant::now(),
                                    Ok(NextTurn::Failing(delay) | NextTurn::Soon(delay)) => Instant::now() + delay.min(interval),
                                    Ok(NextTurn::Paced(delay)) => Instant::now() + delay,
                                    Ok(_) => due,
                                    Err(error) => Instant::now() + Box::pin(failures.failed(self.ledger(), &error)).await,
                                };
                            }
                            () = self.call.notified() => {
                                self.note_call();
                                (due, halted) = (Instant::now(), false);
                            }
                            () = self.reach.notified(), if !halted => match self.runner.outage_of(&self.trigger) {
                                Some(_) if is_troubled => {}
                                Some(error) => due = Instant::now() + Box::pin(failures.failed(self.ledger(), &error)).await,
                                None if is_troubled => due = Instant::now(),
                                None => drop(Box::pin(failures.mended(self.ledger())).await),
                            },
                            () = self.wake.notified(), if free => due = Instant::now(),
                            () = self.source.woken(), if free && !is_troubled => due = Instant::now(),
                            () = reached(due), if free => {
                                let now = Instant::now();
                                // From when it was due, so that a trigger keeps its moment.
                                let regular = if now < due + interval / 10 { due } else { now } + interval;
                                let moments = phase.take().into_iter().flat_map(|phase| [phase, phase + interval]);
                                due = moments.filter(|moment| *moment > now + Duration::from_millis(50)).min().unwrap_or(regular);
                                let watch = self.clone();
            let span = tracing::debug_span!("turn", trigger = self.name());
                                turns.spawn(async move { turn(&watch, resume).await }.instrument(span));
                            }
                        }
        }
        while let Some(joined) = turns.join_next().await {
            match joined {
                Ok(Err(error)) if self.runner.once => ended = ended.and(Err(error)),
                Ok(Err(error)) => tracing::error!(trigger = self.name(), "{error}"),
                _ => {}
            }
        }
        self.source.close().await;
        self.destination.close().await;
        ended
    }
}

/// A timer would round a time that has passed up to the next millisecond.
async fn reached(time: Instant) {
    if time > Instant::now() {
        sleep_until(time).await;
    }
}
