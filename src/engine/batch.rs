//! One batch under its lease: taking it, and recording what became of it.

mod truncation;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

use super::acknowledge::{PendingAck, insist};
use super::send::SendReport;
use super::starvation_guard::StarvationGuard;
use super::watch::TriggerLoop;
use super::{captures, log, past};
use crate::failpoint;
use crate::ledger::{
    Backoff, BatchRecord, Checkpoint, ConcurrencySlot, DueFilter, Lease, LeaseRefusal, TriggerState, millis,
};
use crate::model::{
    AckAction, AckGroup, Acknowledgement, ChangeIdentity, ChangeIndexes, ChangeRef, ChangeRefs, Error, FaultKind,
    Progress, Receipt, Receipts, Result, SetAsideChange, SetAsideContext, StillInSource, StopReason, Unsendable,
    WaitsFor,
};
use crate::policy::{BatchDecision, BatchPolicy, SendOutcome};
use crate::source::backfill::BackfillChunk;
use crate::source::kept::{self, StoredChangeReader};
use crate::source::named_row::KeyShape;
use crate::source::subject::SourceIdentity;
use crate::source::{self, BatchReader, BatchRequest, FilledBatch, LeaseState};
use crate::spool::Spool;

/// Past this many changes that wait in the ledger, those of a batch that only looks bad stay in the source.
const CROWD: u64 = 100_000;
/// A change that the ledger keeps is in memory up to so many times while it is sent again.
const COPIES_OF_KEPT: u64 = 8;

/// Which changes a batch is to have.
#[derive(Clone, Copy)]
pub enum BatchKind<'a> {
    /// `resume` if the batch before was full and went through.
    Fresh {
        resume: bool,
    },
    Due(DueFilter),
    /// One that is set aside, whatever it waits for.
    Discarded(&'a SetAsideChange),
    /// The next chunk of a backfill.
    Backfill,
}

/// The batch that is being sent, and the one before it that is being acknowledged.
#[derive(Clone, Copy)]
pub struct BatchesUnderWay<'a> {
    pub lease: &'a Lease,
    pub items: [&'a ChangeRefs; 2],
    /// Where the source will stand once they are through.
    pub checkpoint: Option<&'a Checkpoint>,
}

pub struct Batch<'a> {
    pub watch: &'a TriggerLoop,
    pub lease: Lease,
    reader: Box<dyn BatchReader + 'a>,
    state: LeaseState,
    pub spool: Spool,
    pub more: bool,
    /// What the ledger said once the lease was held, and its time then.
    pub trigger_state: TriggerState,
    now: (i64, Instant),
    /// The records that it was to retry, if it is of such.
    pub due: Option<Vec<SetAsideChange>>,
    past: SetAsideContext,
    id: u128,
    /// What is recorded whatever becomes of its changes.
    record: BatchRecord,
}

/// What a batch has come to.
#[derive(Debug, Default)]
pub struct BatchReport {
    /// The changes that are done with.
    pub done: usize,
    pub has_failure: bool,
    /// Whether it has shown more than that all fails, as in an outage.
    pub has_news: bool,
    /// Whether every change was delivered at the first try, and nothing else was recorded.
    pub is_flawless: bool,
    /// Whether none of them is left to be read again.
    pub is_through: bool,
    pub more: bool,
    pub stop: Option<StopReason>,
    pub backoff: Option<Backoff>,
}

/// A batch of retries has changes that the ledger keeps, or others, as the first that is due.
async fn open<'a>(watch: &'a TriggerLoop, ask: BatchKind<'_>) -> Result<Box<dyn BatchReader + 'a>> {
    let source = &*watch.source;
    let own = watch.source.open().await?;
    let rules = own.rules();
    Ok(match ask {
        BatchKind::Backfill => {
            Box::new(BackfillChunk::new(source, own, Box::new(|| Box::pin(captures::await_capture_of_chunk(watch)))))
        }
        BatchKind::Due(due) if rules.identity == ChangeIdentity::Sequence => {
            let first = watch.ledger().due(watch.name(), due, 1).await?.pop();
            if rules.keeps_rows || first.is_some_and(|first| kept::is_kept(&first.item, rules.identity)) {
                Box::new(StoredChangeReader::new(source, own))
            } else {
                own
            }
        }
        BatchKind::Discarded(record) if kept::is_kept(&record.item, rules.identity) => {
            Box::new(StoredChangeReader::new(source, own))
        }
        _ => own,
    })
}

impl<'a> Batch<'a> {
    pub async fn take(watch: &'a TriggerLoop, ask: BatchKind<'_>) -> Result<Result<Self, LeaseRefusal>> {
        Self::take_behind(watch, ask, None).await
    }

    pub async fn take_behind(
        watch: &'a TriggerLoop,
        ask: BatchKind<'_>,
        under_way: Option<BatchesUnderWay<'_>>,
    ) -> Result<Result<Self, LeaseRefusal>> {
        let trigger = &watch.trigger;
        let began = Instant::now();
        if !matches!(ask, BatchKind::Discarded(_)) {
            watch.destination.make_room(watch.ledger()).await?;
        }
        let reader = open(watch, ask).await?;
        let state = LeaseState::new(trigger, watch.database(), reader.terms(), reader.rules().identity).await?;
        let slots = match under_way {
            Some(before) => ConcurrencySlot::After(before.lease),
            None => ConcurrencySlot::Among(trigger.slots()),
        };
        let lease = match watch.ledger().lease(state.request(trigger), watch.runner.config.pool, slots).await? {
            Ok(lease) => lease,
            Err(refusal) => return Ok(Err(refusal)),
        };
        failpoint::reach("leased");
        let mut batch = Self {
            spool: Spool::default(),
            more: false,
            trigger_state: TriggerState::default(),
            now: (0, began),
            due: None,
            past: SetAsideContext::default(),
            id: uuid::Uuid::now_v7().as_u128(),
            record: BatchRecord::default(),
            watch,
            lease,
            reader,
            state,
        };
        match batch.fill(ask, under_way).await {
            Ok(()) => {
                tracing::debug!(rows = batch.spool.len(), execution_ids = %batch.lease.triple, ms = log::ms(began), "took a batch");
                Ok(Ok(batch))
            }
            Err(error) => Err(batch.abandon(error).await),
        }
    }

    async fn fill(&mut self, ask: BatchKind<'_>, under_way: Option<BatchesUnderWay<'_>>) -> Result<()> {
        let watch = self.watch;
        let source = &*self.watch.source;
        let rules = self.reader.rules();
        self.look_at_ledger().await?;
        let subject = SourceIdentity::of(source, &*self.reader).await?;
        if self.trigger_state.has_set_aside || rules.remaining == StillInSource::None {
            subject.verify(source, true).await?;
        }
        self.record.subject = Some(subject.row(&watch.trigger));
        let limit = watch.batch_size(rules);
        let only: Vec<ChangeRef>;
        let mut want = BatchRequest {
            limit,
            has_set_aside: self.trigger_state.has_set_aside,
            in_flight: under_way.as_ref().map_or(&[], |before| &before.items),
            after: under_way.and_then(|before| before.checkpoint),
            ..BatchRequest::default()
        };
        match ask {
            BatchKind::Fresh { resume } => want.resume = resume,
            BatchKind::Backfill => {}

            BatchKind::Due(due) => {
                let mut most = limit.unwrap_or(usize::MAX).min(ChangeRefs::PART);
                if let Some(max_bytes) = watch.trigger.max_bytes.filter(|_| rules.keeps_rows) {
                    let bytes = (max_bytes / COPIES_OF_KEPT).max(1 << 20);
                    most = watch.ledger().due_within(watch.name(), due, most, bytes).await?;
                }
                let mut due = watch.ledger().due(watch.name(), due, most).await?;
                due.retain(|record| kept::is_kept(&record.item, rules.identity) == rules.keeps_rows);
                only = due.iter().map(|record| record.item.clone()).collect();
                (want.only, want.limit, self.due) = (Some(&only[..]), None, Some(due));
                if only.is_empty() {
                    return Ok(());
                }
            }
            BatchKind::Discarded(record) => {
                // Read again, as it may have gone through before the lease was had.
                let mut due = watch.ledger().numbered(watch.name(), &[record.serial]).await?;
                only = due.iter().map(|record| record.item.clone()).collect();
                if only.is_empty() {
                    return Err(Error::setup(format!(
                        "the change with the key `{}` has just gone through",
                        record.item.key
                    )));
                } else if let Some(marks) = source.row_marks().filter(|_| due[0].is_parked())
                    && marks.unpark(&Vec::from_iter(only.iter().map(ChangeRef::revealed)), false).await? > 0
                {
                    // It was still parked in its status column, so no newer change waits, whatever its values.
                    due[0].sent_as = None;
                }
                (want.only, want.limit, self.due) = (Some(&only[..]), None, Some(due));
            }
        }
        let mut starvation_guard = std::mem::take(&mut watch.memory().starvation_guard);
        if !want.resume {
            starvation_guard = StarvationGuard::default();
        }
        want.passed_over = Some(&starvation_guard.passed_over);
        let FilledBatch { spool, more, watermark } =
            source::fill(source, &mut *self.reader, Some(&self.lease), want).await?;
        let spool = source::rules::apply(source, &*self.reader, spool, true).await?;
        (self.spool, self.more, self.record.checkpoint) =
            (spool, more || !starvation_guard.passed_over.is_empty(), watermark);
        self.note_key_shapes().await?;
        if let Some(checkpoint) = self.reader.before_sending() {
            let record = BatchRecord {
                checkpoint: Some(checkpoint),
                subject: self.record.subject.clone(),
                ..BatchRecord::default()
            };
            self.lease.record(&Acknowledgement::default(), &record).await?;
        }
        watch.memory().locked.latest.extend(self.reader.locked());
        let may_come_back = rules.identity.is_by_key() && rules.remaining != StillInSource::None;
        if more && may_come_back && rules.can_set_aside && self.due.is_none() {
            starvation_guard.note(&self.spool, rules.identity)?;
            watch.memory().starvation_guard = starvation_guard;
        } else if self.spool.is_empty() && !starvation_guard.passed_over.is_empty() {
            return Box::pin(self.fill(ask, under_way)).await;
        }
        if more && watch.trigger.slots() > 1 {
            watch.wake.notify_one();
        }
        match &self.due {
            None if !self.trigger_state.has_set_aside => {}
            None => self.past = past::of_fresh(watch, self.spool.labels()?, rules.identity).await?,
            Some(due) => {
                self.past = past::of_retry(watch, self.spool.labels()?, due, rules.identity).await?;
                let read: HashSet<i64> = self.past.own.values().map(|own| own.serial).collect();
                let unread: Vec<&SetAsideChange> = due.iter().filter(|record| !read.contains(&record.serial)).collect();
                if !more && !unread.is_empty() {
                    self.record.cleared = source::gone(source, &unread).await?;
                }
            }
        }
        Ok(())
    }

    /// A search reads the keys of the history by them.
    async fn note_key_shapes(&self) -> Result<()> {
        let watch = self.watch;
        let shapes = KeyShape::all_of(&watch.trigger, &self.spool.layouts);
        let are_known = shapes.iter().all(|shape| watch.memory().key_shapes.contains(shape));
        if !are_known && !self.spool.is_empty() {
            let noted = Box::pin(KeyShape::note(watch.ledger(), watch.name(), shapes)).await?;
            watch.memory().key_shapes = noted;
        }
        Ok(())
    }

    /// Under the lease, as the runner before may have changed all this.
    pub async fn look_at_ledger(&mut self) -> Result<()> {
        let (trigger_state, now) = self.watch.ledger().trigger_state(self.watch.name()).await?;
        (self.trigger_state, self.now) = (trigger_state, (now, Instant::now()));
        Ok(())
    }

    pub fn checkpoint_when_through(&mut self) -> Option<Checkpoint> {
        self.reader.checkpoint()
    }

    /// Whether the row of a record that it was to retry is no longer there.
    pub fn has_found_gone(&self, record: &SetAsideChange) -> bool {
        self.record.cleared.contains(&record.serial)
    }

    pub fn policy(&self) -> BatchPolicy<'_> {
        let Self { trigger_state, past, more, .. } = self;
        BatchPolicy {
            trigger: &self.watch.trigger,
            rules: self.reader.rules(),
            is_retry: self.due.is_some(),
            more: *more,
            batch: self.id,
            trigger_state,
            past,
        }
    }

    /// Whether a fresh change that is read again may be a newer one of its key.
    pub fn reads_newest_states(&self) -> bool {
        self.reader.rules().identity.is_by_key() || self.due.is_none() && self.watch.source.row_hashes().is_some()
    }

    fn is_plain(&self) -> bool {
        self.past.own.is_empty() && self.past.heads.is_empty() && !self.spool.has_unfit
    }

    /// The changes that may go, and the receipts of the others.
    pub fn screen(&self) -> Result<(ChangeIndexes, Receipts)> {
        if self.is_plain() {
            let mut receipts = Receipts::default();
            receipts.add(self.spool.left_out.clone(), Receipt::LeftOut);
            return Ok((self.spool.sent.clone(), receipts));
        }
        Ok(self.policy().screen(self.spool.labels()?))
    }

    pub fn is_replaying(&self) -> bool {
        self.reader.is_replaying()
    }

    /// For at-most-once: from here on the destination may have had them, whatever happens to this runner.
    pub async fn record_as_parked(&mut self) -> Result<bool> {
        let spool = &self.spool;
        let mut items = ChangeRefs::default();
        if self.reader.rules().keeps_rows {
            items.extend_part(kept::items(spool, &spool.sent)?);
        } else {
            let labels = (!spool.left_out.is_empty()).then(|| spool.labels()).transpose()?;
            items = spool.items.filtered(|place| labels.is_none_or(|labels| !labels[place].is_left_out))?;
        }
        let parked = Acknowledgement::of(AckAction::Park, items, spool.sent.len());
        let record = BatchRecord {
            checkpoint: self.reader.checkpoint(),
            subject: self.record.subject.clone(),
            ..BatchRecord::default()
        };
        self.lease.record(&parked, &record).await.map(|()| record.checkpoint.is_some())
    }

    /// Decides and records. All that is then left is to acknowledge.
    pub async fn conclude(&mut self, sending: SendReport, is_passed: bool) -> Result<(Acknowledgement, BatchReport)> {
        let watch = self.watch;
        let rows = self.spool.len();
        let SendReport { mut ending, firings, unlogged, pages, delivery_delay, .. } = sending;
        (ending.is_passed, ending.now) = (is_passed, self.now.0 + millis(self.now.1.elapsed()));
        let is_flawless = self.is_plain() && ending.receipts.is_flawless(rows);
        let mut decision = match is_flawless {
            true if rows == 0 => BatchDecision::default(),
            true => BatchPolicy::flawless(),
            false => self.decide(&mut ending).await?,
        };
        if watch.resize(self.reader.rules().progress == Progress::WholeBatch, &self.policy(), &decision, &firings) {
            decision.backoff = Some(Backoff { failures: self.trigger_state.failures, ..Backoff::CLEAR });
        }
        unlogged.iter().for_each(|place| log::fired(&firings[*place].0, 0, decision.backoff));
        log::decided(&watch.trigger, &decision);

        let mut acknowledgement = self.acknowledgement(&decision)?;
        let is_through = decision.first_left.is_none();
        let mut record = std::mem::take(&mut self.record);
        let outdated = truncation::outdated(watch, &self.spool, &decision).await?;
        record.cleared.extend(outdated.serials);
        acknowledgement.0.extend(outdated.portion);
        record.checkpoint = self.checkpoint(&decision).await?.or(record.checkpoint);
        record.successes = ending.successes + i64::from(decision.given_up > 0);
        let blamed = decision.blamed.last().map(|place| decision.set_aside[*place].error.clone());
        record.error = blamed.or(decision.obstacle).or(ending.error);
        // Changes that gather for a file count their wait from this time too.
        let keeps_backlog =
            decision.set_aside.iter().any(|own| !own.is_parked()) && watch.trigger.destination.files().is_none();
        record.waiting_since = match self.trigger_state.waiting_since {
            _ if self.due.is_some() => None,
            _ if is_through && !self.more && !keeps_backlog => Some(None),
            since => since.is_none().then_some(Some(self.now.0)),
        };
        record.cleared.extend(decision.cleared);
        let has_failed = decision.backoff.is_some_and(|backoff| backoff.failures > 0);
        if has_failed && self.due.is_none() && self.reads_newest_states() {
            record.tried =
                self.spool.labels()?.iter().take(ChangeRefs::PART).map(|label| label.stamp.content).collect();
        }
        (record.firings, record.backoff, record.set_aside) = (firings, decision.backoff, decision.set_aside);
        record.pages = pages;
        record.delivery_delay = delivery_delay;
        let has_moved = rows > 0 || record.checkpoint.is_some() || !record.cleared.is_empty();
        if has_moved {
            self.store(&acknowledgement, &record).await?;
        }
        let done = if is_flawless {
            rows
        } else {
            decision.verdicts.iter().filter(|verdict| **verdict == AckAction::Done).count()
        };
        let report = BatchReport {
            done,
            has_news: done > 0 || !record.cleared.is_empty() || has_moved && !decision.has_doubt,
            has_failure: decision.has_failure || ending.stop == Some(StopReason::Declined),
            is_flawless: is_flawless && record.cleared.is_empty(),
            more: self.more && has_moved || !is_through,
            stop: ending.stop,
            backoff: decision.backoff,
            is_through,
        };
        Ok((acknowledgement, report))
    }

    async fn decide(&self, ending: &mut SendOutcome) -> Result<BatchDecision> {
        let watch = self.watch;
        let labels = self.spool.labels()?;
        if matches!(ending.stop, Some(StopReason::Stalled | StopReason::OutOfTime)) && self.trigger_state.has_set_aside
        {
            let counts = watch.ledger().set_aside_counts().await.unwrap_or_default();
            ending.is_crowded = counts.get(watch.name()).is_some_and(|counts| counts.queued >= CROWD);
        }
        let mut decision = self.policy().decide(labels, ending);
        if self.reader.rules().keeps_rows {
            let places: HashMap<u128, usize> =
                labels.iter().zip(0..).map(|(label, place)| (label.item.version, place)).collect();
            let places = decision.set_aside.iter().map(|record| places[&record.item.version]).collect();
            let items = kept::items(&self.spool, &places)?;
            decision.set_aside.iter_mut().zip(items).for_each(|(record, item)| record.item = item);
        }
        // A row that could not be claimed is not parked by acknowledging.
        for label in labels.iter().filter(|label| matches!(label.unfit, Some(Unsendable::Unclaimable(_)))) {
            if let Some(record) =
                decision.set_aside.iter_mut().find(|record| record.is_parked() && record.item.key == label.item.key)
                && !self.reader.park_unclaimed(&self.lease, &label.item.revealed()).await.unwrap_or(false)
            {
                record.waits_for = WaitsFor::Time;
            }
        }
        Ok(decision)
    }

    /// The error for a batch of which no row could be claimed.
    pub fn unclaimable(&self) -> Option<Error> {
        let labels = self.spool.has_unfit.then(|| self.spool.labels().ok()).flatten().filter(|_| self.due.is_none())?;
        let Some(Unsendable::Unclaimable(error)) = &labels[0].unfit else { return None };
        let advice = "if a constraint keeps execution IDs out of the status column, change it to allow them, or set `claim = optimistic`";
        Some(Error::setup(format!("claiming the row {}: {error}", labels[0].item.key)).advise(advice))
    }

    fn acknowledgement(&self, decision: &BatchDecision) -> Result<Acknowledgement> {
        let mut portions = Vec::new();
        for verdict in [AckAction::Park, AckAction::Failed, AckAction::Done]
            .into_iter()
            .filter(|verdict| self.state.terms.needs_items(*verdict))
        {
            let has_it = |place: usize| decision.verdicts.get(place).copied().unwrap_or(AckAction::Done) == verdict;
            let rows = (0..self.spool.len()).filter(|place| has_it(*place)).count();
            if rows > 0 {
                let items = if rows == self.spool.len() {
                    self.spool.items.clone()
                } else {
                    self.spool.items.filtered(has_it)?
                };
                portions.push(AckGroup { verdict, items, rows: rows as u64 });
            }
        }
        Ok(Acknowledgement(portions))
    }

    /// A position moves only over changes whose fate is recorded.
    async fn checkpoint(&mut self, decision: &BatchDecision) -> Result<Option<Checkpoint>> {
        match (self.reader.checkpoint(), decision.first_left.filter(|_| !failpoint::broken("position"))) {
            (None, _) | (_, Some(0)) => Ok(None),
            (whole, None) => Ok(whole),
            (_, Some(left)) if let Some(checkpoint) = self.reader.checkpoint_after(left) => Ok(Some(checkpoint)),
            // If the database has gone meanwhile, those that were delivered come again.
            (_, Some(left)) => {
                Ok(source::checkpoint_after(&*self.watch.source, &self.spool.labels()?[..left]).await.unwrap_or(None))
            }
        }
    }

    /// What became of the changes is known only here, so the ledger is waited for.
    async fn store(&self, acknowledgement: &Acknowledgement, record: &BatchRecord) -> Result<()> {
        let watch = self.watch;
        let ledger = self.watch.ledger();
        let began = Instant::now();
        let stored = insist(&watch.runner, watch.name(), || self.lease.record(acknowledgement, record)).await;
        failpoint::reach("recorded");
        watch.has_set_aside.fetch_or(!record.set_aside.is_empty(), Relaxed);
        match stored {
            Err(error) if error.fault == FaultKind::LeaseLost => {
                // A firing into a journal has done nothing unless it is recorded.
                for (firing, keys) in record.firings.iter().filter(|_| record.pages.is_empty()) {
                    ledger.add_firing(firing, keys).await?;
                }
                return Err(error);
            }
            Err(error) => return Err(Error::new(FaultKind::Unrecorded, format!("recording the firing: {error}"))),
            Ok(()) => tracing::debug!(ms = log::ms(began), "recorded"),
        }
        // Changes that failed only in what may have been an outage go as soon as that is over.
        if self.trigger_state.has_set_aside
            && self.trigger_state.failures > 0
            && record.backoff == Some(Backoff::CLEAR)
            && record.successes > 0
        {
            ledger.hurry(watch.name(), true).await.ok();
        }
        Ok(())
    }

    /// Acknowledges and releases. Changes that `acknowledgement` does not name wait again.
    pub async fn acknowledge(self, acknowledgement: Acknowledgement) -> Result<()> {
        let unacknowledged = PendingAck { lease: self.lease, state: &self.state, acknowledgement, tries: 0 };
        unacknowledged.acknowledge(&self.watch.runner, self.watch.database(), self.reader.table()).await.map(drop)
    }

    /// Ends a batch that `error` has cut short, and returns the error.
    pub async fn abandon(self, error: Error) -> Error {
        match error.fault {
            // Whatever is recorded stands, for whoever has the lease next.
            FaultKind::LeaseLost | FaultKind::Unrecorded => {}
            FaultKind::Taken => drop(self.lease.release().await),
            _ => drop(self.acknowledge(Acknowledgement::default()).await),
        }
        error
    }
}
