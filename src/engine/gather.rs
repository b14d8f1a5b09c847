//! Lets changes gather, for a destination that makes a file of each batch.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::watch::TriggerLoop;
use crate::ledger::TriggerState;
use crate::model::Result;
use crate::source::WaitingChanges;

/// How much longer the fresh changes are to wait in their source. None if they go now.
pub async fn time_left(watch: &TriggerLoop, state: &TriggerState, now: i64) -> Result<Option<Duration>> {
    let Some(files) = watch.trigger.destination.files() else { return Ok(None) };
    // A backfill's chunk cannot pass many changes that wait.
    let is_backfilling = watch.trigger.takes_backfill_requests() && watch.may_have_backfill.load(Relaxed);
    if watch.runner.once || std::mem::take(&mut watch.memory().is_called) || is_backfilling {
        return Ok(None);
    }
    let waited = Duration::from_millis(state.waiting_since.map_or(0, |since| (now - since).max(0).unsigned_abs()));
    if waited >= files.max_wait || watch.source.waiting().await? != WaitingChanges::Some {
        return Ok(None);
    }
    // In the ledger, so that neither a restart nor a second runner begins the wait anew.
    if state.waiting_since.is_none() {
        watch.ledger().set_waiting_since(watch.name(), Some(now)).await?;
    }
    Ok(Some(files.max_wait - waited))
}
