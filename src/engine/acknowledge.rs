//! Acknowledging and releasing, for a batch and for recovery alike.

use std::time::Duration;

use tokio::time::Instant;

use super::failures::FailureTracker;
use super::{Runner, locks};
use crate::db::{Database, Table};
use crate::failpoint;
use crate::ledger::Lease;
use crate::model::{Acknowledgement, ChangeRef, ErrorContext, FaultKind, Result, backoff};
use crate::source::LeaseState;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const MAX_DELAY: Duration = Duration::from_secs(2);
/// Rows that are still locked at this try have been so for about three seconds.
const LOCK_TRIES: i32 = 6;
/// How long a runner that is about to end waits for its ledger.
const LAST_WAIT: Duration = Duration::from_secs(5);

pub struct PendingAck<'a> {
    pub lease: Lease,
    pub state: &'a LeaseState,
    pub acknowledgement: Acknowledgement,
    /// How often it was put off before.
    pub tries: i32,
}

impl PendingAck<'_> {
    /// Acknowledges and releases, and then returns true. Rows that are locked, or in a database that is
    /// down, are recorded and left to recovery: the script does not run for them again.
    pub async fn acknowledge(self, runner: &Runner, database: &Database, table: Option<&Table>) -> Result<bool> {
        let Self { lease, state, mut acknowledgement, tries } = self;
        let trigger = lease.trigger.clone();
        let began = Instant::now();
        let acknowledged =
            state.terms.acknowledge(database, table, &lease, &mut acknowledgement).await.doing(|| "settling".into());
        failpoint::reach("settled");
        tracing::debug!(execution_ids = %lease.triple, ms = super::log::ms(began), "settled");
        match &acknowledged {
            Err(error) if error.fault == FaultKind::LeaseLost => return acknowledged,
            // Only the catalog's fresh word counts. Should the table come back, its rows are orphans.
            Err(error) if error.fault == FaultKind::Missing && table.is_none() => {
                tracing::warn!(trigger, "{error}; the lease is released")
            }
            Err(error) if state.terms.gives_up(error) => {
                return insist(runner, &trigger, || lease.release()).await.and(acknowledged);
            }
            Ok(true) if tries > LOCK_TRIES => drop(runner.ledger().forget_lock(&trigger).await),
            Ok(true) => {}
            Ok(false) | Err(_) => {
                let longest = if acknowledged.is_ok() { MAX_DELAY } else { MAX_DELAY * 5 };
                let delay = backoff(FIRST_DELAY, longest, tries.unsigned_abs());
                if tries >= LOCK_TRIES && acknowledged.is_ok() {
                    Box::pin(tell_of_lock(runner, &trigger, database, &acknowledgement, tries == LOCK_TRIES)).await;
                }
                insist(runner, &trigger, || lease.hand_over(&acknowledgement, delay, state.terms.holds_trigger()))
                    .await?;
                drop(lease);
                runner.process.handed_over.notify_one();
                return acknowledged;
            }
        }
        insist(runner, &trigger, || lease.release()).await.map(|()| true)
    }
}

async fn tell_of_lock(runner: &Runner, trigger: &str, database: &Database, left: &Acknowledgement, is_news: bool) {
    let first = left.0.iter().find_map(|portion| portion.items.parts().next()?.ok()).unwrap_or_default();
    let recorded = locks::record(runner, trigger, database, &ChangeRef::keys(&first), locks::LASTING).await;
    if let Some(cause) = recorded.ok().filter(|_| is_news) {
        tracing::info!(
            trigger,
            "the application has locked some rows of a firing; rowcall acknowledges them once the locks are released: {cause}"
        );
    }
}

/// Tries a write to the ledger until the ledger answers, or the runner must end.
pub async fn insist<F: Future<Output = Result<()>>>(
    runner: &Runner,
    trigger: &str,
    write: impl Fn() -> F,
) -> Result<()> {
    let mut failures = FailureTracker::of_write(trigger);
    let mut ending = None;
    loop {
        let error = match write().await {
            Err(error) if error.fault == FaultKind::Outage => error,
            result => {
                failures.mended(runner.ledger()).await;
                return result;
            }
        };
        if runner.once || runner.process.shutdown.is_cancelled() {
            let since = ending.get_or_insert_with(Instant::now);
            if since.elapsed() > LAST_WAIT || runner.process.force.is_cancelled() {
                return Err(error);
            }
        }
        tokio::time::sleep(failures.failed(runner.ledger(), &error).await.min(Duration::from_secs(1))).await;
    }
}
