//! One turn of a trigger: a firing, any split that its failure calls for, and the suspects that are due.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::fire::{Ask, Fired, Hold, Role, fire};
use super::watch::Watch;
use super::{orphans, split};
use crate::ledger::{Backoff, Refusal};
use crate::model::{Fault, Result};

/// So that a crowd of suspects does not keep new rows waiting.
const SUSPECTS_PER_PASS: usize = 100;

/// When the trigger should poll again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// More is waiting.
    Now,
    AtInterval,
    After(Duration),
}

impl Next {
    /// `regular` is one interval after the last poll began.
    pub fn due(self, regular: Instant) -> Instant {
        match self {
            Self::Now => Instant::now(),
            Self::AtInterval => regular,
            Self::After(delay) => Instant::now() + delay,
        }
    }
}

pub async fn pass(watch: &Watch, resume: bool) -> Result<Next> {
    let began = Instant::now();
    let fired = next_batch(watch, resume).await?;
    let mut more = match &fired {
        Fired::Held(Hold::BackingOff(left)) => return Ok(Next::After(watch.trigger.interval.min(*left))),
        Fired::Held(_) => return Ok(Next::AtInterval),
        Fired::Ran(report) if !report.flows => {
            let pace = Box::pin(split::follow_up(watch, report)).await?;
            if !pace.delay.is_zero() {
                return Ok(Next::After(watch.trigger.interval.min(pace.delay)));
            }
            true
        }
        Fired::Ran(report) => report.more,
        Fired::Nothing { more } => *more,
    };
    if watch.has_suspects.load(Relaxed) {
        more |= Box::pin(retry_suspects(watch, None)).await?.more;
    }
    if !more {
        watch.memory().caught_up = Some(began);
    }
    Ok(if more { Next::Now } else { Next::AtInterval })
}

/// Fires the rows that are next, after any search for orphans that is due.
pub async fn next_batch(watch: &Watch, resume: bool) -> Result<Fired> {
    for _ in 0..3 {
        if orphans::is_due(watch) {
            Box::pin(orphans::survey(watch)).await?;
        }
        match fire(watch, Ask::next(watch.trigger.max_rows, Role::Batch { resume })).await {
            Err(error) if matches!(error.fault, Fault::Taken | Fault::LeaseLost) => {
                if error.fault == Fault::LeaseLost {
                    tracing::warn!(trigger = watch.name(), "{error}; its rows are sent again");
                }
                watch.memory().surveyed = None;
                watch.has_suspects.store(true, Relaxed);
            }
            Err(error) if error.fault == Fault::Altered => {}
            Ok(fired) => {
                warn_of_exhaustion(watch, &fired);
                return Ok(fired);
            }
            error => return error,
        }
    }
    Ok(Fired::Held(Hold::Refused(Refusal::Busy)))
}

fn warn_of_exhaustion(watch: &Watch, fired: &Fired) {
    let exhausted = matches!(fired, Fired::Held(Hold::Refused(Refusal::PoolExhausted)));
    if exhausted && !watch.memory().pool_exhausted {
        let triples = watch.runner.config.pool.triples();
        tracing::warn!(
            trigger = watch.name(),
            "the pool is exhausted: all {triples} triples of execution IDs are leased, so the rows wait; raise `max.execution.number`"
        );
    }
    watch.memory().pool_exhausted = exhausted;
}

#[derive(Default)]
pub struct Retried {
    pub more: bool,
    pub failed: bool,
}

/// Fires suspects alone: those whose delay is over, or with `all_but` all the others, whatever their delay.
pub async fn retry_suspects(watch: &Watch, all_but: Option<&[crate::model::Key]>) -> Result<Retried> {
    let (standing, now) = watch.ledger().trigger_state(watch.name()).await?;
    watch.has_suspects.store(standing.has_suspects, Relaxed);
    if !standing.has_suspects {
        return Ok(Retried::default());
    }
    let mut due = watch.ledger().suspects(watch.name()).await?;
    due.retain(|suspect| match all_but {
        _ if suspect.parked => false,
        Some(fresh) => !fresh.contains(&suspect.item.key),
        // One that failed only in what may have been an outage goes as soon as that is over.
        None => {
            standing.retry_at <= now
                && (suspect.due_at <= now || suspect.attempts == 0 && standing.successes > suspect.successes_seen)
        }
    });
    let limit = if all_but.is_some() { usize::MAX } else { SUSPECTS_PER_PASS };
    let mut retried = Retried { more: due.len() > limit, failed: false };
    for suspect in due.iter().take(limit) {
        match fire(watch, Ask::only(std::slice::from_ref(&suspect.item), Role::Retry)).await? {
            Fired::Held(_) => return Ok(Retried { more: false, ..retried }),
            Fired::Ran(report) if !report.flows => return Ok(Retried { more: false, failed: true }),
            Fired::Ran(report) => {
                retried.failed |= !report.succeeded;
                // Later changes of its key may have waited behind it.
                retried.more |= report.succeeded;
            }
            Fired::Nothing { .. } => {}
        }
    }
    Ok(retried)
}

impl Backoff {
    pub(super) fn after_failure(watch: &Watch, failures: i32) -> Self {
        Self { failures, delay: watch.trigger.retry_delay(failures.unsigned_abs()) }
    }
}
