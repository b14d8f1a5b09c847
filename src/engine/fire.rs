//! One firing, from the poll to the release.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::firing::Firing;
use super::watch::Watch;
use crate::failpoint;
use crate::ledger::{Backoff, Refusal};
use crate::model::{Item, Items, Outcome, Result};
use crate::source::{Passing, Pick, Sink, Skip};

/// Which rows a firing is to take, and why.
#[derive(Clone, Copy)]
pub struct Ask<'a> {
    pub limit: Option<usize>,
    pub only: Option<&'a [Item]>,
    pub except: &'a [Item],
    pub role: Role,
}

#[derive(Debug, Clone, Copy)]
pub enum Role {
    /// The trigger's ordinary batch. `resume` if the one before was full and succeeded.
    Batch { resume: bool },
    /// Part of a batch that failed. The split sets the trigger's pace when it is over.
    Part {
        /// Whether a row that fails alone is set aside.
        blame: bool,
        /// Whether another row has just succeeded, which shows that there is no outage.
        proven: bool,
    },
    /// A suspect, alone.
    Retry,
}

impl<'a> Ask<'a> {
    pub fn next(limit: Option<usize>, role: Role) -> Self {
        Self { limit, only: None, except: &[], role }
    }

    pub fn only(items: &'a [Item], role: Role) -> Self {
        Self { limit: None, only: Some(items), except: &[], role }
    }
}

pub enum Fired {
    /// No script ran. With `more`, it is worth polling again at once.
    Nothing {
        more: bool,
    },
    Held(Hold),
    Ran(Report),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Paused,
    BackingOff(Duration),
    Refused(Refusal),
    Stopping,
}

pub struct Report {
    pub outcome: Outcome,
    pub succeeded: bool,
    /// The rows are out of the way of those behind them: done, parked or set aside.
    pub flows: bool,
    pub more: bool,
    pub items: Items,
    pub rows: usize,
    pub passing: Passing,
    pub pace: Backoff,
    pub retry_after: Duration,
    pub summary: String,
}

pub async fn fire(watch: &Watch, ask: Ask<'_>) -> Result<Fired> {
    // 1. Poll.
    if matches!(ask.role, Role::Batch { .. }) && !watch.source.poll().await? {
        tracing::trace!(trigger = watch.name(), "polled, and nothing waits");
        return Ok(Fired::Nothing { more: false });
    }
    // Boxed, so that an idle poll does not pay for the room that the rest needs.
    Box::pin(async {
        if let Some(instead) = reason_not_to(watch, ask.role).await? {
            return Ok(instead);
        }
        // 2. Lease.
        let mut firing = match Firing::lease(watch, ask).await? {
            Ok(firing) => firing,
            Err(fired) => return Ok(fired),
        };
        failpoint::reach("leased");
        let delivery = async {
            // 3. Claim.
            firing.claim().await?;
            failpoint::reach("claimed");
            // 4. Write the payload.
            let filled = firing.write_payload().await?;
            failpoint::reach("written");
            // 5. Run the script.
            firing.run(filled).await
        };
        let delivery = delivery.await;
        failpoint::reach("ran");
        // 6. Settle, and 7. release, however the steps before have ended.
        firing.settle_and_release(delivery).await
    })
    .await
}

/// What stands between a poll that found something and a lease.
async fn reason_not_to(watch: &Watch, role: Role) -> Result<Option<Fired>> {
    let (ledger, is_batch) = (watch.ledger(), matches!(role, Role::Batch { .. }));
    let (standing, now) = ledger.trigger_state(watch.name()).await?;
    watch.has_suspects.store(standing.has_suspects, Relaxed);
    if standing.created_at == 0 {
        ledger.enrol(watch.name()).await?;
    }
    if standing.paused && is_batch && standing.waiting_since.is_none() {
        ledger.set_waiting_since(watch.name(), Some(now)).await?;
    }
    Ok(match Duration::from_millis((standing.retry_at - now).max(0).unsigned_abs()) {
        _ if watch.runner.stop.is_cancelled() => Some(Fired::Held(Hold::Stopping)),
        _ if standing.paused => Some(Fired::Held(Hold::Paused)),
        left if is_batch && !watch.runner.once && !left.is_zero() => Some(Fired::Held(Hold::BackingOff(left))),
        _ if is_batch && standing.has_suspects && only_suspects_wait(watch).await? => {
            Some(Fired::Nothing { more: false })
        }
        _ => None,
    })
}

/// Then the poll was an idle one after all, and must write nothing.
async fn only_suspects_wait(watch: &Watch) -> Result<bool> {
    let skip = Skip::of_suspects(&watch.trigger, &watch.ledger().suspects(watch.name()).await?);
    let mut batch = watch.source.open().await?;
    let mut sink = Sink::new(&watch.trigger, &batch.layout(), Some(1))?;
    batch.read(&Pick::next(Some(1), &skip), &mut sink).await?;
    Ok(sink.rows() == 0 && batch.advance().is_none())
}
