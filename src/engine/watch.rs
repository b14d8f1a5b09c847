//! One trigger at work in one runner.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::Runner;
use super::health::Health;
use super::pass::{Next, pass};
use crate::config::Trigger;
use crate::destination::{self, Destination};
use crate::ledger::Ledger;
use crate::model::{Error, Fault, Item};
use crate::source::{self, Source};

pub struct Watch {
    pub runner: Arc<Runner>,
    pub trigger: Arc<Trigger>,
    pub source: Box<dyn Source>,
    pub destination: Box<dyn Destination>,
    /// Asks for a poll now.
    pub wake: Notify,
    /// Like `wake`, but from a person, so that it also revives a trigger that an error stopped.
    pub call: Notify,
    /// As last read, so that an idle trigger need not ask the ledger.
    pub has_suspects: AtomicBool,
    pub memory: Mutex<Memory>,
}

/// What a watch carries from one firing to the next. Losing it loses no row.
#[derive(Default)]
pub struct Memory {
    /// None asks for a survey at the next pass.
    pub surveyed: Option<Instant>,
    /// The last survey's warnings, which are not repeated.
    pub warnings: Vec<String>,
    /// Rows beyond a failing batch that failed too, so that the next probe goes further.
    pub doubted: Vec<Item>,
    pub pool_exhausted: bool,
    /// The start of the last pass that left nothing waiting.
    pub caught_up: Option<Instant>,
}

impl Watch {
    pub fn new(runner: &Arc<Runner>, trigger: &Arc<Trigger>) -> Arc<Self> {
        Arc::new(Self {
            source: source::of(trigger, &runner.config, &runner.databases, runner.ledger()),
            destination: destination::of(trigger, &runner.config),
            runner: runner.clone(),
            trigger: trigger.clone(),
            wake: Notify::new(),
            call: Notify::new(),
            has_suspects: AtomicBool::new(true),
            memory: Mutex::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.trigger.name
    }

    pub fn ledger(&self) -> &Ledger {
        self.runner.ledger()
    }

    pub fn memory(&self) -> std::sync::MutexGuard<'_, Memory> {
        self.memory.lock().expect("no panic under the lock")
    }

    /// Polls until the runner stops. `first` is when it begins, and `phase` is its own moment
    /// within the interval, so that many triggers do not poll together.
    pub async fn run(self: Arc<Self>, first: Instant, phase: Instant) {
        let (interval, mut health) = (self.trigger.interval, Health::of_trigger(self.name()));
        let (mut due, mut phase, mut resume, mut halted) = (first, Some(phase), false, false);
        let mut passes = JoinSet::new();
        loop {
            let free = passes.len() < self.trigger.concurrency.into() && !halted;
            tokio::select! {
                biased;
                () = self.runner.stop.cancelled() => break,
                Some(joined) = passes.join_next() => {
                    let result = joined.unwrap_or_else(|panic| Err(Error::outage(format!("a bug in rowcall: {panic}"))));
                    halted |= result.as_ref().is_err_and(|error| error.fault == Fault::Halt);
                    resume = matches!(result, Ok(Next::Now));
                    due = match result {
                        Ok(next) => {
                            if !halted {
                                Box::pin(health.mended(self.ledger())).await;
                            }
                            next.due(due)
                        }
                        Err(error) => Instant::now() + Box::pin(health.failed(self.ledger(), &error)).await,
                    };
                }
                () = self.call.notified() => {
                    self.has_suspects.store(true, Relaxed);
                    (due, halted) = (Instant::now(), false);
                }
                () = self.wake.notified(), if free => due = Instant::now(),
                () = reached(due), if free => {
                    let now = Instant::now();
                    // From when it was due, so that a trigger keeps its moment.
                    let regular = if now < due + interval / 10 { due } else { now } + interval;
                    let moments = phase.take().into_iter().flat_map(|phase| [phase, phase + interval]);
                    due = moments.filter(|moment| *moment > now + Duration::from_millis(50)).min().unwrap_or(regular);
                    let watch = self.clone();
                    passes.spawn(async move { pass(&watch, resume).await });
                }
            }
        }
        while let Some(joined) = passes.join_next().await {
            if let Ok(Err(error)) = joined {
                tracing::error!(trigger = self.name(), "{error}");
            }
        }
    }
}

/// A timer would round a time that has passed up to the next millisecond.
async fn reached(time: Instant) {
    if time > Instant::now() {
        sleep_until(time).await;
    }
}
