//! What the ledger learns of a batch while it is being sent: its keys, and a firing that takes its time, which a person
//! can then end.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::batch::Batch;
use crate::destination::FiringRequest;
use crate::ledger::{RunnerRow, RunningFiring, millis, packed_keys};
use crate::model::{ChangeIndexes, ChangeRefs, Result};

/// A quicker firing costs the ledger nothing.
const SHOWN_AFTER: Duration = Duration::from_secs(2);
const KEYS_NOTED_AFTER: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Runs `beside` too, unless `sending` ends within `delay`. Then it tells `ended`, and waits for `beside`.
async fn if_slow<T>(
    sending: impl Future<Output = T>,
    delay: Duration,
    ended: &Notify,
    beside: impl Future<Output = ()>,
) -> T {
    let sending = async {
        let sent = sending.await;
        ended.notify_one();
        sent
    };
    let beside = async {
        if timeout(delay, ended.notified()).await.is_err() {
            beside.await;
        }
    };
    tokio::join!(biased; sending, beside).0
}

/// Lets the history name the changes at `places`, should this runner die while they are sent.
pub async fn with_keys_noted<T>(batch: &Batch<'_>, places: &ChangeIndexes, sending: impl Future<Output = T>) -> T {
    let noting = async {
        let is_of_use = batch.policy().rules.has_key && batch.watch.trigger.journal().is_none();
        if let Some(Ok(items)) = is_of_use.then(|| batch.spool.items_at(places)) {
            Box::pin(batch.lease.note_being_sent(&items)).await.ok();
        }
    };
    if_slow(sending, KEYS_NOTED_AFTER, &Notify::new(), noting).await
}

pub async fn shown<T>(batch: &Batch<'_>, parcel: &FiringRequest<'_>, sending: impl Future<Output = T>) -> T {
    let ended = Notify::new();
    let began = Instant::now();
    if_slow(sending, SHOWN_AFTER, &ended, async { Box::pin(show(batch, parcel, began, &ended)).await }).await
}

async fn show(batch: &Batch<'_>, parcel: &FiringRequest<'_>, began: Instant, ended: &Notify) {
    let watch = batch.watch;
    let firing = parcel.firing;
    let mut is_stalled = false;
    let first = batch.spool.items_at(&parcel.places.iter().take(100).collect()).unwrap_or_default();
    let items = first.raw_parts().first().and_then(|part| ChangeRefs::unpack(part).ok()).unwrap_or_default();
    let row_keys = packed_keys(items.iter().map(|item| &item.key).filter(|_| batch.policy().rules.has_key));
    let is_interrupted = async || -> Result<bool> {
        let began_at = watch.ledger().now().await? - millis(began.elapsed());
        let row = RunningFiring {
            firing_id: firing.into(),
            trigger_name: watch.name().into(),
            lease_token: batch.lease.token.clone(),
            runner: RunnerRow::own_host(),
            process_id: Some(parcel.process.load(Relaxed).into()).filter(|id| *id > 0),
            stalls_at: began_at + millis(watch.trigger.warn_after),
            row_keys: row_keys.clone(),
            is_interrupted: false,
            began_at,
        };
        watch.ledger().show_underway(&row).await
    };
    loop {
        if is_interrupted().await.unwrap_or(false) && !parcel.abort.is_cancelled() {
            tracing::warn!(trigger = watch.name(), firing, "interrupting a firing, as a person asks");
            parcel.abort.cancel();
        }
        if began.elapsed() >= watch.trigger.warn_after && !std::mem::replace(&mut is_stalled, true) {
            let name = watch.name();
            tracing::warn!(
                trigger = name,
                firing,
                "a firing takes longer than `warn-after`; `rowcall interrupt {name}` ends it"
            );
        }
        if timeout(LOOK_EVERY, ended.notified()).await.is_ok() {
            break;
        }
    }
    watch.ledger().forget_underway(firing).await.ok();
}
