//! Records a batch's end, all of it in one transaction.

use std::time::Duration;

use diesel::{ExpressionMethods, QueryDsl};
use diesel_async::RunQueryDsl;

use super::link::{LedgerConnection, run};
use super::schema::rowcall_trigger::dsl as triggers;
use super::{
    Checkpoint, Firing, Lease, Ledger, NewPage, SourceIdentityRow, discard, history, journal, millis, position,
    set_aside, storable, subject,
};
use crate::model::{Acknowledgement, ChangeRefs, FaultKind, Outcome, Result, SetAsideChange};

/// When the trigger may fire next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    /// Failed batches in a row.
    pub failures: i32,
    pub delay: Duration,
}

impl Backoff {
    pub const CLEAR: Self = Self { failures: 0, delay: Duration::ZERO };
}

/// How long the last batch with a known commit time took from there to its delivery.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct DeliveryDelay {
    pub milliseconds: i64,
    pub delivered_at: i64,
}

impl DeliveryDelay {
    const NOTE: &str = "delivery-delay";

    /// Each with its trigger's name.
    pub async fn all(ledger: &Ledger) -> Result<Vec<(String, Self)>> {
        let notes = ledger.notes_named(Self::NOTE).await?.into_iter();
        Ok(notes.filter_map(|(trigger, note)| Some((trigger, serde_json::from_slice(&note).ok()?))).collect())
    }
}

/// What a batch leaves in the ledger, beside its acknowledgement.
#[derive(Debug, Default)]
pub struct BatchRecord {
    /// Each with the rows whose keys the history keeps.
    pub firings: Vec<(Firing, ChangeRefs)>,
    /// The reason for the last failure, with the script's last word.
    pub error: Option<String>,
    pub backoff: Option<Backoff>,
    /// Times that the destination took rows for good, or that they were given up.
    pub successes: i64,
    /// Since when rows have been waiting, if that is news.
    pub waiting_since: Option<Option<i64>>,
    /// In milliseconds, from the commit of its oldest change to its delivery.
    pub delivery_delay: Option<i64>,
    pub set_aside: Vec<SetAsideChange>,
    /// The serial numbers of the changes that are no longer set aside.
    pub cleared: Vec<i64>,
    /// The digests of a failed batch's changes, by which a discard knows that a row is as it was.
    pub tried: Vec<u128>,
    pub checkpoint: Option<Checkpoint>,
    /// What a capture adds to its journal.
    pub pages: Vec<NewPage>,
    /// What `set_aside`, `checkpoint` and `pages` are about.
    pub subject: Option<SourceIdentityRow>,
}

impl Lease {
    /// Fails with `LeaseLost`, and records nothing, unless the lease is still this holder's.
    /// A record with a firing counts once, however often it is made.
    pub async fn record(&self, acknowledgement: &Acknowledgement, record: &BatchRecord) -> Result<()> {
        match (self.try_recording(acknowledgement, record).await, record.firings.first()) {
            (Err(error), Some((firing, _))) if error.fault == FaultKind::Rejected => {
                if self.ledger.has_firing(&firing.id).await? { Ok(()) } else { Err(error) }
            }
            (recorded, _) => recorded,
        }
    }

    async fn try_recording(&self, acknowledgement: &Acknowledgement, record: &BatchRecord) -> Result<()> {
        let mut link = self.ledger.transaction().await?;
        self.store(&mut link, acknowledgement).await?;
        note(&mut link, &self.trigger, record).await?;
        if let Some(milliseconds) = record.delivery_delay {
            let delay = serde_json::to_vec(&DeliveryDelay { milliseconds, delivered_at: link.now().await? });
            super::note::set(&mut link, &self.trigger, DeliveryDelay::NOTE, &delay.expect("it serialises")).await?;
        }
        if let Some(subject) = record
            .subject
            .as_ref()
            .filter(|_| record.checkpoint.is_some() || !record.set_aside.is_empty() || !record.pages.is_empty())
        {
            subject::set(&mut link, subject).await?;
        }
        if let Some(checkpoint) = &record.checkpoint {
            position::checkpoint(&mut link, &self.trigger, checkpoint).await?;
        }
        set_aside::change(&mut link, &self.trigger, &record.set_aside, &record.cleared).await?;
        if !record.tried.is_empty() {
            discard::note_tried(&mut link, &self.trigger, &record.tried).await?;
        }
        for (firing, keys) in &record.firings {
            history::add(&mut link, firing, keys).await?;
        }
        if record.pages.is_empty() {
            return link.commit().await;
        }
        journal::append(&mut link, &self.trigger, &record.pages).await?;
        link.commit().await?;
        self.ledger.journal_growth(&self.trigger).send_replace(());
        Ok(())
    }
}

async fn note(link: &mut LedgerConnection, trigger: &str, record: &BatchRecord) -> Result<()> {
    if record.firings.is_empty() && record.backoff.is_none() && record.error.is_none() {
        return Ok(());
    }
    let now = link.now().await?;
    let succeeded = record.firings.iter().any(|(firing, _)| firing.outcome == Outcome::Success.name());
    let error = record.error.as_deref().map(storable);
    let changes = (
        triggers::successes.eq(triggers::successes + record.successes),
        record.backoff.map(|backoff| {
            (triggers::failures.eq(backoff.failures), triggers::retry_at.eq(now + millis(backoff.delay)))
        }),
        record
            .firings
            .last()
            .map(|(last, _)| (triggers::last_firing_at.eq(now), triggers::last_outcome.eq(&last.outcome))),
        succeeded.then(|| triggers::last_success_at.eq(now)),
        error.as_ref().map(|error| (triggers::last_error.eq(error), triggers::last_error_at.eq(now))),
        record.waiting_since.map(|since| triggers::waiting_since.eq(since)),
    );
    run!(link, |c| diesel::update(triggers::rowcall_trigger.find(trigger)).set(changes).execute(c)).map(drop)
}
