//! One turn of a trigger: the changes that are set aside and due, then the fresh ones, then a chunk of a backfill.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::batch::{Batch, BatchKind, BatchReport};
use super::watch::TriggerLoop;
use super::{discard, gather, indexes, locks, pipeline, survey};
use crate::ledger::{DueFilter, LeaseRefusal, TriggerState};
use crate::model::{Error, FaultKind, Result, Retry, StillInSource, StopReason};
use crate::source::backfill::BackfillRequest;
use crate::source::{self, BatchRequest};

/// When the trigger should have its next turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NextTurn {
    /// More is waiting. With `resume`, the search for it goes on from where it was.
    Now {
        resume: bool,
    },
    /// The last batch took all there was.
    CaughtUp,
    Idle,
    Failing(Duration),
    /// After so long, or after the interval if that is shorter.
    Soon(Duration),
    /// `max-rate` has been used up for so long.
    Paced(Duration),
    Paused,
    Refused(LeaseRefusal),
}

pub async fn turn(watch: &TriggerLoop, resume: bool) -> Result<NextTurn> {
    let began = Instant::now();
    for _ in 0..3 {
        let next = match try_turn(watch, resume).await {
            Err(error) if error.fault.retry() == Retry::AtOnce => {
                if error.fault == FaultKind::LeaseLost {
                    tracing::warn!(trigger = watch.name(), "{error}; its rows are sent again");
                }
                // The server may be another by now, and another runner may have left orphans or set rows aside.
                watch.memory().surveyed = None;
                watch.has_set_aside.store(true, Relaxed);
                continue;
            }
            Err(error) if error.fault == FaultKind::Busy => {
                return Err(error.advise(Box::pin(locks::holders(&watch.runner, watch.name(), watch.database())).await));
            }
            next => next?,
        };
        let is_exhausted = next == NextTurn::Refused(LeaseRefusal::PoolExhausted);
        if !std::mem::replace(&mut watch.memory().is_pool_exhausted, is_exhausted) && is_exhausted {
            let triples = watch.runner.config.pool.triples();
            tracing::warn!(
                trigger = watch.name(),
                "the pool is exhausted: all {triples} triples of execution IDs are leased, so the rows wait; raise `max.execution.number`"
            );
        }
        if matches!(next, NextTurn::CaughtUp | NextTurn::Idle) {
            watch.memory().caught_up = Some(began);
            if indexes::are_due(watch) {
                Box::pin(indexes::make(watch)).await;
            }
        }
        let next = locks::review(watch, next).await;
        let is_waiting = !matches!(next, NextTurn::Now { .. }) && watch.may_have_discards.load(Relaxed);
        return Ok(if is_waiting && !watch.runner.once { NextTurn::Soon(discard::LOOK_EVERY) } else { next });
    }
    Ok(NextTurn::Refused(LeaseRefusal::Busy))
}

async fn try_turn(watch: &TriggerLoop, resume: bool) -> Result<NextTurn> {
    discard::serve_asked(watch).await?;
    if survey::is_due(watch) {
        Box::pin(survey::survey(watch)).await?;
    }
    let may_have_fresh = resume || watch.source.poll().await?;
    let has_backfill = watch.trigger.takes_backfill_requests()
        && (watch.may_have_backfill.load(Relaxed) || watch.trigger.has_watchers())
        && Box::pin(has_backfill(watch)).await?;
    if !may_have_fresh && !watch.has_set_aside.load(Relaxed) && !has_backfill {
        tracing::trace!(trigger = watch.name(), "polled, and nothing waits");
        return Ok(NextTurn::Idle);
    }
    // Boxed, so that an idle poll does not pay for the room that the rest needs.
    let (trigger_state, now) = Box::pin(watch.ledger().trigger_state(watch.name())).await?;
    watch.has_set_aside.store(trigger_state.has_set_aside, Relaxed);
    if !may_have_fresh && !trigger_state.has_set_aside && !has_backfill {
        return Ok(NextTurn::Idle);
    }
    Box::pin(work(watch, trigger_state, now, may_have_fresh, resume)).await
}

async fn has_backfill(watch: &TriggerLoop) -> Result<bool> {
    // Cleared first, so that a call meanwhile is not lost.
    watch.may_have_backfill.store(false, Relaxed);
    let is_any = BackfillRequest::is_any(watch.ledger(), &watch.trigger).await;
    watch.may_have_backfill.fetch_or(!matches!(is_any, Ok(false)), Relaxed);
    is_any
}

async fn send_all(watch: &TriggerLoop, first: BatchKind<'_>, further: BatchKind<'_>) -> Result<NextTurn> {
    Ok(match Batch::take(watch, first).await? {
        Ok(batch) => after(watch, &pipeline::run(batch, Some(further)).await?),
        Err(refusal) => NextTurn::Refused(refusal),
    })
}

/// Only once the fresh changes are through, so that they never wait behind more than one chunk.
async fn backfill(watch: &TriggerLoop) -> Result<NextTurn> {
    if !watch.trigger.has_watchers() {
        watch.memory().indexes_due = None;
    }
    Ok(match send_all(watch, BatchKind::Backfill, BatchKind::Backfill).await? {
        NextTurn::Now { .. } => NextTurn::Now { resume: false },
        // It was put off for changes that have come meanwhile.
        NextTurn::Idle if watch.source.poll().await? && !watch.has_set_aside.load(Relaxed) => {
            NextTurn::Now { resume: false }
        }
        next => next,
    })
}

async fn work(
    watch: &TriggerLoop,
    trigger_state: TriggerState,
    now: i64,
    mut has_fresh: bool,
    resume: bool,
) -> Result<NextTurn> {
    let runner = &watch.runner;
    if let Some(instead) = reason_not_to(watch, &trigger_state, now, has_fresh).await? {
        return Ok(instead);
    }
    let Some(Ok(_permit)) = runner.stop.run_until_cancelled(watch.places().acquire()).await else {
        return Ok(NextTurn::Paused);
    };
    let mut has_more_due = false;
    if trigger_state.has_set_aside {
        has_fresh = has_fresh && (resume || has_more_than_set_aside(watch).await?);
        match retry(watch, &trigger_state, now, has_fresh).await? {
            NextTurn::Idle => {}
            NextTurn::CaughtUp => has_more_due = true,
            next => return Ok(next),
        }
    }
    if has_fresh && let Some(left) = Box::pin(gather::time_left(watch, &trigger_state, now)).await? {
        return Ok(if has_more_due { NextTurn::Now { resume: false } } else { NextTurn::Soon(left) });
    }
    let mut next = match has_fresh {
        true => send_all(watch, BatchKind::Fresh { resume }, BatchKind::Fresh { resume: true }).await?,
        false => NextTurn::Idle,
    };
    if matches!(next, NextTurn::Idle | NextTurn::CaughtUp)
        && watch.trigger.takes_backfill_requests()
        && watch.may_have_backfill.load(Relaxed)
    {
        let served = Box::pin(backfill(watch)).await?;
        next = if served == NextTurn::Idle { next } else { served };
    }
    Ok(if has_more_due && matches!(next, NextTurn::Idle | NextTurn::CaughtUp) {
        NextTurn::Now { resume: false }
    } else {
        next
    })
}

async fn reason_not_to(
    watch: &TriggerLoop,
    trigger_state: &TriggerState,
    now: i64,
    has_fresh: bool,
) -> Result<Option<NextTurn>> {
    let ledger = watch.ledger();
    if trigger_state.created_at == 0 {
        ledger.enrol(watch.name()).await?;
    }
    if trigger_state.paused && has_fresh && trigger_state.waiting_since.is_none() {
        ledger.set_waiting_since(watch.name(), Some(now)).await?;
    }
    let delay = Duration::from_millis((trigger_state.retry_at - now).max(0).unsigned_abs());
    Ok(match () {
        () if trigger_state.paused => Some(NextTurn::Paused),
        () if !delay.is_zero() && !watch.runner.once => Some(NextTurn::Failing(delay)),
        // The batch would hold this trigger's rows under another name.
        () if ledger.holds_any(|name| !watch.runner.config.triggers.contains_key(name)) && watch.is_new() => {
            Some(NextTurn::Paced(Duration::from_millis(100)))
        }
        () if watch.trigger.max_rate.is_none() => None,
        () => Some(ledger.rate_wait(watch.name()).await?).filter(|wait| !wait.is_zero()).map(NextTurn::Paced),
    })
}

/// If not, the poll was an idle one after all, and must write nothing.
async fn has_more_than_set_aside(watch: &TriggerLoop) -> Result<bool> {
    let mut reader = watch.source.open().await?;
    if reader.rules().remaining == StillInSource::None {
        return Ok(true);
    }
    let want = BatchRequest { limit: Some(1), has_set_aside: true, ..BatchRequest::default() };
    let filled = source::fill(&*watch.source, &mut *reader, None, want).await?;
    Ok(!filled.spool.is_empty() || filled.watermark.is_some())
}

/// The oldest changes that are due, and if those do not go through, some behind them. `Idle` and
/// `CaughtUp` let fresh changes follow, and the latter says that more may be due after them.
async fn retry(watch: &TriggerLoop, trigger_state: &TriggerState, now: i64, has_fresh: bool) -> Result<NextTurn> {
    // A single run tries each change once.
    let mut due = DueFilter { time: if watch.runner.once { 0 } else { now }, after: 0, with_blameless: false };
    // If this is the end of an outage, what it has set aside goes first, whatever its delay.
    let is_in_doubt = trigger_state.failures > 0 && !watch.runner.once;
    let is_any = async |due| Ok::<_, Error>(!watch.ledger().due(watch.name(), due, 1).await?.is_empty());
    if !is_any(DueFilter { with_blameless: is_in_doubt && has_fresh, ..due }).await? {
        return Ok(NextTurn::Idle);
    }
    let mut next = NextTurn::Idle;
    for is_first in [true, false] {
        let batch =
            match Batch::take(watch, BatchKind::Due(DueFilter { with_blameless: is_in_doubt && is_first, ..due }))
                .await?
            {
                Ok(batch) => batch,
                Err(refusal) => return Ok(NextTurn::Refused(refusal)),
            };
        let last = batch.due.iter().flatten().last().map_or(0, |last| last.serial);
        let report = pipeline::run(batch, None).await?;
        match after(watch, &report) {
            NextTurn::Failing(delay) => return Ok(NextTurn::Failing(delay)),
            // They are older than any fresh change, which only passes those that fail.
            _ if report.done > 0 && !report.has_failure => return Ok(NextTurn::Now { resume: false }),
            NextTurn::Now { .. } if report.has_news => next = NextTurn::CaughtUp,
            _ => {}
        }
        due.after = last.max(watch.memory().retried_through);
        let has_others = is_any(due).await?;
        watch.memory().retried_through = if has_others { due.after } else { 0 };
        if !has_others {
            break;
        }
    }
    Ok(next)
}

fn after(watch: &TriggerLoop, report: &BatchReport) -> NextTurn {
    watch.has_failed.fetch_or(report.has_failure, Relaxed);
    match report.backoff.map(|backoff| backoff.delay).filter(|delay| !delay.is_zero()) {
        Some(delay) => NextTurn::Failing(delay),
        None if report.stop == Some(StopReason::Interrupted) => NextTurn::Idle,
        // A change that is set aside may have been released, or be due at once.
        None if report.more || !report.is_flawless => NextTurn::Now { resume: report.more && report.is_through },
        None if report.done > 0 => NextTurn::CaughtUp,
        None => NextTurn::Idle,
    }
}
