//! Waits until all that has changed so far has reached a trigger's destination.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::once::drain_all;
use super::watch::TriggerLoop;
use crate::ledger::LeaseRow;
use crate::model::{Result, backoff};
use crate::source::{self, BatchRequest, Source};

const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Who delivers the changes meanwhile.
pub enum DeliveringRunner<'a> {
    /// Whichever runner is up.
    Others,
    /// This runner, which stays up.
    Beside(&'a TriggerLoop),
    /// The single run that waits, by draining once more.
    Drain(&'a TriggerLoop),
}

/// The inner error says why the changes do not move. `source` must not be the one that delivers.
pub async fn await_delivery(source: &dyn Source, courier: &DeliveringRunner<'_>) -> Result<Result<(), String>> {
    let began = Instant::now();
    let ledger = &source.context().ledger;
    let trigger = &source.context().trigger;
    let name = &trigger.name;
    let end = match source.commit_order() {
        Some(log) => Some((log, log.end().await?)),
        None => None,
    };
    let successes = ledger.trigger_state(name).await?.0.successes;
    let mut under_way = ledger.leases_of(name).await?;
    let mut drain: Option<Arc<TriggerLoop>> = None;
    for round in 0.. {
        let watch = match courier {
            DeliveringRunner::Others => None,
            DeliveringRunner::Beside(watch) => Some(*watch),
            DeliveringRunner::Drain(_) if drain.is_some() => drain.as_deref(),
            DeliveringRunner::Drain(first) => {
                let again = drain.insert(TriggerLoop::new(&first.runner, &first.trigger));
                Box::pin(drain_all(again)).await?;
                Some(&**again)
            }
        };
        let has_caught_up = watch.is_some_and(|watch| watch.memory().caught_up >= Some(began));
        let state = ledger.trigger_state(name).await?.0;
        let is_beside = matches!(courier, DeliveringRunner::Beside(_));
        let has_runner = is_beside || ledger.has_runner(name).await?;
        // A runner with a schedule reads no log between its runs.
        let is_attended = has_runner && trigger.schedule.is_none();
        let is_delivered = match &end {
            Some((log, end)) if is_attended => log.has_passed(end).await?,
            Some((log, end)) => log.has_passed(end).await? || nothing_waits(source, state.has_set_aside).await?,
            None => {
                // Another runner may have claimed rows, so that this one finds none waiting.
                let leases = ledger.leases_of(name).await?;
                let is_at_work = |old: &LeaseRow| leases.iter().any(|now| now.token == old.token && now.slot.is_some());
                under_way.retain(is_at_work);
                // The second firing from now has begun after now, and has taken all there was.
                has_caught_up && under_way.is_empty()
                    || state.successes >= successes + 2 && state.waiting_since.is_none()
                    || !is_beside && nothing_waits(source, state.has_set_aside).await?
            }
        };
        let is_queued =
            state.has_set_aside && ledger.set_aside_counts().await?.get(name).is_some_and(|counts| counts.queued > 0);
        // A full journal may be waiting for the very follower that waits here.
        let is_stuck = trigger.journal().is_some() && state.trouble.is_some() && began.elapsed() > LONGEST_PAUSE * 10;
        if is_delivered && !is_queued {
            break;
        } else if !has_runner {
            return Ok(Err("no runner is up".into()));
        } else if !is_attended || state.paused || is_stuck || began.elapsed() > PATIENCE {
            return Ok(Err(format!("`rowcall status {name}` says why they do not move")));
        } else if let Some(watch) = watch.filter(|watch| is_beside && !watch.source.is_standing_by()) {
            watch.source.hurry();
            watch.wake.notify_one();
        } else if state.failures == 0 {
            ledger.call(name).await?;
        }
        tokio::time::sleep(if is_beside { backoff(FIRST_PAUSE, LONGEST_PAUSE, round) } else { LONGEST_PAUSE }).await;
    }
    Ok(Ok(()))
}

async fn nothing_waits(source: &dyn Source, has_set_aside: bool) -> Result<bool> {
    let waits =
        Box::pin(source::peek(source, BatchRequest { limit: Some(1), has_set_aside, ..BatchRequest::default() }))
            .await?;
    let context = source.context();
    Ok(waits.is_some_and(|spool| spool.is_empty()) && context.ledger.leases_of(&context.trigger.name).await?.is_empty())
}
