//! Records a firing's end, all of it in one transaction.

use std::time::Duration;

use diesel::{ExpressionMethods, QueryDsl};
use diesel_async::RunQueryDsl;

use super::link::{Link, run};
use super::schema::rowcall_trigger::dsl as triggers;
use super::{Advance, Firing, Lease, Ledger, Suspect, history, millis, position, storable, suspect};
use crate::model::{Items, Key, Outcome, Result, Settlement};

/// When the trigger may fire next.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    /// Failed firings in a row.
    pub failures: i32,
    pub delay: Duration,
}

impl Backoff {
    pub const CLEAR: Self = Self { failures: 0, delay: Duration::ZERO };
}

/// What a firing leaves in the ledger, beside its settlement.
#[derive(Debug, Default)]
pub struct Conclusion {
    pub firing: Option<Firing>,
    /// The reason for a failure, with the script's last word.
    pub error: Option<String>,
    /// The rows whose keys the history keeps.
    pub keys: Items,
    pub pace: Option<Backoff>,
    /// The rows were given up for good, whatever the outcome.
    pub done: bool,
    /// Since when rows have been waiting, if that is news.
    pub waiting_since: Option<Option<i64>>,
    pub blame: Vec<Suspect>,
    pub clear: Vec<Key>,
    pub advance: Option<Advance>,
}

impl Lease {
    /// Fails with `LeaseLost`, and records nothing, unless the lease is still this holder's.
    pub async fn record(&self, settlement: &Settlement, conclusion: &Conclusion) -> Result<()> {
        let mut link = self.ledger.transaction().await?;
        self.store(&mut link, settlement).await?;
        note(&mut link, &self.trigger, conclusion).await?;
        suspect::change(&mut link, &self.trigger, &conclusion.blame, &conclusion.clear).await?;
        if let Some(advance) = &conclusion.advance {
            position::advance(&mut link, &self.trigger, advance).await?;
        }
        if let Some(firing) = &conclusion.firing {
            history::add(&mut link, firing, &conclusion.keys).await?;
        }
        link.commit().await
    }
}

impl Ledger {
    pub async fn set_pace(&self, trigger: &str, pace: Backoff) -> Result<()> {
        note(&mut self.link().await?, trigger, &Conclusion { pace: Some(pace), ..Conclusion::default() }).await
    }
}

async fn note(link: &mut Link, trigger: &str, conclusion: &Conclusion) -> Result<()> {
    if conclusion.firing.is_none() && conclusion.pace.is_none() {
        return Ok(());
    }
    let now = link.now().await?;
    let firing = conclusion.firing.as_ref();
    let succeeded = firing.is_some_and(|firing| firing.outcome == Outcome::Success.name());
    let error = conclusion.error.as_deref().map(storable);
    let changes = (
        triggers::successes.eq(triggers::successes + i64::from(conclusion.done)),
        conclusion
            .pace
            .map(|pace| (triggers::failures.eq(pace.failures), triggers::retry_at.eq(now + millis(pace.delay)))),
        firing.map(|firing| (triggers::last_firing_at.eq(now), triggers::last_outcome.eq(&firing.outcome))),
        succeeded.then(|| triggers::last_success_at.eq(now)),
        error.as_ref().map(|error| (triggers::last_error.eq(error), triggers::last_error_at.eq(now))),
        conclusion.waiting_since.map(|since| triggers::waiting_since.eq(since)),
    );
    run!(link, |c| diesel::update(triggers::rowcall_trigger.find(trigger)).set(changes).execute(c)).map(drop)
}
