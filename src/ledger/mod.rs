//! rowcall's own database: leases, history, failing rows, positions, pauses and alerts.
//!
//! Runners coordinate through it alone. All its times are milliseconds since 1970 by its own
//! clock, so hosts need not agree on the time.

mod alert;
mod blocker;
mod counter;
mod diagnosis;
mod discard;
mod gap;
mod history;
mod journal;
mod key_search;
mod lease;
mod link;
mod migrate;
mod note;
mod ordering_key;
mod position;
mod private;
mod record;
mod related_change;
mod reload;
mod runners;
mod schema;
mod set_aside;
mod subject;
mod timer;
mod trigger;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use alert::{AlertRow, AlertUpdate, AlertedState};
pub use blocker::{LockRow, RunningFiring, packed_keys, unpacked_keys};
pub use diagnosis::StoredDiagnosis;
pub use discard::DiscardStage;
pub use gap::Gap;
pub use history::{Firing, HistoryFilter};
pub use journal::{JournalExtent, NewPage};
pub use key_search::{KeyFragment, KeyMatches, KeySearch};
pub use lease::{ConcurrencySlot, ExpiredLease, Lease, LeaseRefusal, LeaseRequest, LeaseRow};
pub use position::{Checkpoint, WATERMARK};
pub use record::{Backoff, BatchRecord, DeliveryDelay};
pub use related_change::RelatedChanges;
pub use reload::ReloadRequest;
pub use runners::RunnerRow;
pub use set_aside::{DueFilter, SetAsideSummary};
pub use subject::SourceIdentityRow;
pub use timer::TriggerTimers;
pub use trigger::{STOPPED, TriggerState};

use crate::config::{Config, Endpoint};
use crate::db::pool::Pool;
use crate::model::{ErrorContext, Result};
use link::{Connector, LedgerConnection};

const SERVER_CONNECTIONS: usize = 4;

#[derive(Clone)]
pub struct Ledger(Arc<LedgerState>);

struct LedgerState {
    endpoint: Endpoint,
    connections: Pool<Connector>,
    limits: crate::db::TimeLimits,
    lease: Duration,
    /// False for one that is opened as it is, in whatever format.
    migrates: bool,
    synced: Arc<AtomicBool>,
    /// The tokens of the leases that this process holds, with their triggers.
    held: Mutex<HashMap<String, String>>,
    /// Wakes the followers of each capture.
    growing: Mutex<HashMap<String, tokio::sync::watch::Sender<()>>>,
}

impl Ledger {
    /// Connects on first use, and creates or migrates the ledger then.
    pub fn new(config: &Config) -> Self {
        Self::with(config, Connector::new(config))
    }

    /// For commands that change nothing. A ledger that is yet to be created reads as empty.
    pub fn reader(config: &Config) -> Self {
        Self::with(config, Connector { creates: false, ..Connector::new(config) })
    }

    fn with(config: &Config, connector: Connector) -> Self {
        let limits = connector.limits;
        let migrates = connector.creates;
        let size = if matches!(config.ledger, Endpoint::Sqlite(_)) { 1 } else { SERVER_CONNECTIONS };
        Self(Arc::new(LedgerState {
            endpoint: config.ledger.clone(),
            synced: connector.synced.clone(),
            connections: Pool::new(connector, size, limits.silence),
            limits,
            lease: config.lease,
            migrates,
            held: Mutex::default(),
            growing: Mutex::default(),
        }))
    }

    /// Tries the ledger without creating or migrating it. False if it is yet to be created.
    pub async fn exists(config: &Config) -> Result<bool> {
        Connector::new(config).inspect().await.doing(|| format!("opening the ledger ({})", config.ledger))
    }

    /// Takes up a reloaded configuration, whose triggers may need every write to be synced.
    pub async fn reconfigure(&self, config: &Config) -> Result<()> {
        if config.relies_on_every_ledger_write() && matches!(self.0.endpoint, Endpoint::Sqlite(_)) {
            // Its one connection is opened anew.
            let link = self.link().await?;
            if !self.0.synced.swap(true, Relaxed) {
                link.close();
            }
        }
        Ok(())
    }

    pub async fn now(&self) -> Result<i64> {
        self.link().await?.now().await
    }

    async fn link(&self) -> Result<LedgerConnection> {
        let pooled = self.0.connections.get().await.doing(|| format!("opening the ledger ({})", self.0.endpoint))?;
        Ok(LedgerConnection::new(pooled, self.0.limits))
    }

    /// None if the ledger is yet to be migrated to `format`, so that its new tables count as empty.
    async fn link_from_format(&self, format: usize) -> Result<Option<LedgerConnection>> {
        let mut link = self.link().await?;
        Ok((self.0.migrates || link.format().await? >= format).then_some(link))
    }

    async fn transaction(&self) -> Result<LedgerConnection> {
        let mut link = self.link().await?;
        link.begin().await?;
        Ok(link)
    }
}

pub fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX / 2)
}

/// PostgreSQL's text cannot hold a NUL.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{FFFD}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reload_that_adds_at_most_once_syncs_every_write() {
        let folder = tempfile::tempdir().unwrap();
        let status = ["table = t", "status-column = s", "status.failed = 9"];
        let config =
            Config { ledger: Endpoint::Sqlite(folder.path().join("ledger.db")), ..Config::of_one_trigger(&status) };
        let ledger = Ledger::new(&config);
        let pragma = || diesel::dsl::sql::<diesel::sql_types::BigInt>("SELECT synchronous FROM pragma_synchronous");
        let synchronous = async || {
            let mut link = ledger.link().await.unwrap();
            link::run!(link, |c| diesel_async::RunQueryDsl::get_result::<i64>(pragma(), c)).unwrap()
        };
        assert_eq!(synchronous().await, 1);
        ledger
            .reconfigure(&Config::of_one_trigger(&[&status[..], &["delivery = at-most-once"]].concat()))
            .await
            .unwrap();
        assert_eq!(synchronous().await, 2);
    }
}
