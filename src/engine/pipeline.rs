//! Moves batches through three stages, which work side by side: while one batch is sent, the next is taken and the last
//! is acknowledged.

use std::time::Duration;

use tokio::time::Instant;

use super::batch::{Batch, BatchKind, BatchReport, BatchesUnderWay};
use super::send::{SLICE, SendReport, send};
use crate::config::{DeliveryGuarantee, DestinationSettings, Endpoint};
use crate::failpoint;
use crate::model::{Acknowledgement, ChangeRefs, Progress, Result};

/// Rows that were read ahead of a slower destination would go stale.
const QUICK: Duration = Duration::from_secs(1);
/// Batches that are larger than this are not kept in memory two at a time.
const MAX_BYTES_AHEAD: u64 = 8 << 20;
/// A smaller pool of IDs is left to the other triggers.
const MIN_TRIPLES: i64 = 16;

/// Sends `batch`, and then more of the kind `further` for as long as each is full and flawless. Returns the last one's
/// report.
pub async fn run(mut batch: Batch<'_>, further: Option<BatchKind<'_>>) -> Result<BatchReport> {
    let watch = batch.watch;
    let began = Instant::now();
    let mut unacknowledged = None::<(Batch, Acknowledgement)>;
    loop {
        let is_fresh = further.is_some_and(|kind| !matches!(kind, BatchKind::Backfill) || !batch.spool.is_empty());
        watch.memory().fresh_batches += usize::from(is_fresh);
        let has_time = watch.memory().fresh_batches < watch.runner.most_batches && began.elapsed() < SLICE;
        let further = further.filter(|_| has_time && may_read_ahead(&batch));
        let is_passed = prepare(&mut batch).await;
        let before = unacknowledged.as_ref().map_or_else(ChangeRefs::default, |(before, _)| before.spool.items.clone());
        let checkpoint = further.and_then(|_| batch.checkpoint_when_through());
        let further = further.filter(|_| checkpoint.is_some() || batch.policy().rules.progress != Progress::Offset);
        let under_way = BatchesUnderWay {
            lease: &batch.lease,
            items: [&before, &batch.spool.items],
            checkpoint: checkpoint.as_ref(),
        };
        let sending = async {
            let began = Instant::now();
            let is_passed = is_passed?;
            Ok((send(&batch).await?, is_passed, began.elapsed() < QUICK))
        };
        let taking = async {
            let kind = further?;
            let is_its_turn = !gives_way(&batch, kind).await;
            Batch::take_behind(watch, kind, Some(is_its_turn.then_some(under_way)?)).await.ok()?.ok()
        };
        let acknowledging = async {
            let Some((before, acknowledgement)) = unacknowledged.take() else { return Ok(()) };
            before.acknowledge(acknowledgement).await
        };
        let (sent, next, acknowledged) = tokio::join!(biased; sending, taking, acknowledging);
        let concluded = match sent {
            Ok((sending, is_passed, is_quick)) => {
                watch.memory().is_quick = is_quick;
                conclude(&mut batch, sending, is_passed).await
            }
            Err(error) => Err(error),
        };
        // The next was never sent, and is only if nothing has come between.
        let is_clear = acknowledged.is_ok()
            && watch.memory().is_quick
            && matches!(&concluded, Ok((_, Ok(report))) if report.is_flawless);
        let next = match next.zip(further) {
            Some((mut next, kind)) => match is_clear && is_still_wanted(&mut next, kind).await {
                true => Ok(Some(next)),
                false => next.acknowledge(Acknowledgement::default()).await.map(|()| None),
            },
            None => Ok(None),
        };
        let has_put_back = further.is_some() && !matches!(next, Ok(Some(_)));
        match (concluded, next) {
            (Ok((acknowledgement, _)), Ok(Some(mut next))) => {
                batch.spool.forget_values();
                std::mem::swap(&mut batch, &mut next);
                unacknowledged = Some((next, acknowledgement));
            }
            (Ok((acknowledgement, report)), put_back) => {
                let report = batch.acknowledge(acknowledgement).await.and(acknowledged).and(put_back).and(report)?;
                return Ok(BatchReport { is_through: report.is_through && !has_put_back, ..report });
            }
            (Err(error), _) => return Err(batch.abandon(error).await),
        }
    }
}

/// Returns whether the source's position has passed the batch.
async fn prepare(batch: &mut Batch<'_>) -> Result<bool> {
    let is_at_most_once = batch.watch.trigger.delivery == DeliveryGuarantee::AtMostOnce;
    if is_at_most_once && !batch.screen()?.0.is_empty() { batch.record_as_parked().await } else { Ok(false) }
}

/// The inner error came after something was sent, and so is told only once that is acknowledged.
async fn conclude(
    batch: &mut Batch<'_>,
    mut sending: SendReport,
    is_passed: bool,
) -> Result<(Acknowledgement, Result<BatchReport>)> {
    failpoint::reach("ran");
    let error = sending.error.take().or(batch.unclaimable());
    let (acknowledgement, report) = batch.conclude(sending, is_passed).await?;
    Ok((acknowledgement, error.map_or(Ok(report), Err)))
}

fn may_read_ahead(batch: &Batch<'_>) -> bool {
    let watch = batch.watch;
    let trigger = &batch.watch.trigger;
    // The destination may write to that file itself.
    let own = &watch.database().settings.endpoint;
    let shares_file = match &trigger.destination {
        DestinationSettings::Script(_) => matches!(own, Endpoint::Sqlite(_)),
        DestinationSettings::Copy(copy) => own.is_same_file(&watch.runner.copies[&copy.connection].settings.endpoint),
        _ => false,
    };
    batch.more
        && batch.policy().rules.reads_ahead
        && batch.spool.bytes <= MAX_BYTES_AHEAD
        && watch.memory().is_quick
        && trigger.slots() == 1
        && trigger.max_rate.is_none()
        && !shares_file
        // The next batch may have to gather first.
        && (trigger.destination.files().is_none() || watch.runner.once)
        && watch.runner.config.pool.triples() >= MIN_TRIPLES
        && watch.places().available_permits() > 0
}

/// Live changes never wait behind more than one chunk of a backfill.
async fn gives_way(batch: &Batch<'_>, kind: BatchKind<'_>) -> bool {
    matches!(kind, BatchKind::Backfill) && batch.watch.source.poll().await.unwrap_or(true)
}

async fn is_still_wanted(next: &mut Batch<'_>, kind: BatchKind<'_>) -> bool {
    next.look_at_ledger().await.is_ok()
        && !next.trigger_state.paused
        && !next.watch.runner.stop.is_cancelled()
        && !gives_way(next, kind).await
}
