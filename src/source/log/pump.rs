//! The task that turns a log's records into the entries of a tail.

use std::sync::Arc;
use std::time::Duration;

use super::heading::ColumnMapping;
use super::position::{InstalledLog, LogPosition, OffsetInTransaction};
use super::tail::{ChangeOrGap, LogEntry, LogOffset, SharedLogBuffer};
use crate::config::Trigger;
use crate::db::log::{LogPoint, LogRecord, LogStream, LoggedColumns, LoggedKey};
use crate::db::{Database, Dialect};
use crate::ledger::Gap;
use crate::model::{Change, Commit, Event, Result, Value, digest};
use crate::spool::Spool;

/// While it has no room, it asks so often whether the server is shutting down, which a reader would hold up.
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub struct LogPump {
    trigger: Arc<Trigger>,
    database: Arc<Database>,
    dialect: &'static dyn Dialect,
    installed: InstalledLog,
    epoch: u64,
    /// Each table's newest.
    headings: Vec<Option<CachedMapping>>,
    /// For each table, whether `exclude-tables` has come to name it since `install`.
    is_excluded: Vec<bool>,
    point: Arc<LogPoint>,
    transaction: Option<Transaction>,
    /// What was delivered of a transaction that is yet to come again.
    delivered: OffsetInTransaction,
}

/// A heading, with what it was made for.
#[derive(Clone)]
struct CachedMapping {
    heading: Arc<ColumnMapping>,
    relation: Arc<LoggedColumns>,
    has_logged_key: bool,
}

struct Transaction {
    id: u64,
    number: Option<u32>,
    records: u64,
    /// The upper half of its changes' versions.
    stamp: u64,
    commit: Arc<Commit>,
}

impl LogPump {
    pub fn new(
        trigger: &Arc<Trigger>,
        database: &Arc<Database>,
        dialect: &'static dyn Dialect,
        installed: InstalledLog,
        from: &LogPosition,
    ) -> Self {
        Self {
            trigger: trigger.clone(),
            database: database.clone(),
            headings: vec![None; installed.tables.len()],
            is_excluded: installed
                .tables
                .iter()
                .map(|own| trigger.rules.excludes_table(&own.tapped.exact_name()))
                .collect(),
            epoch: from.epoch,
            point: from.point.clone().into(),
            transaction: None,
            delivered: from.within,
            dialect,
            installed,
        }
    }

    /// Ends only with an error. What came before that is passed on.
    pub async fn run(mut self, stream: &mut dyn LogStream, shared: &SharedLogBuffer) -> Result<()> {
        let mut records = Vec::new();
        let mut entries = Vec::new();
        loop {
            while shared.is_full() {
                if tokio::time::timeout(LOOK_EVERY, shared.room.notified()).await.is_err() {
                    self.database.ping().await?;
                }
            }
            let mut result = stream.read(&mut records).await;
            for record in records.drain(..) {
                if let Err(error) = self.take(record, &mut entries).await {
                    result = Err(error);
                    break;
                }
            }
            shared.extend(&mut entries, self.place());
            result?;
        }
    }

    fn place(&self) -> LogOffset {
        let own = self.transaction.as_ref().filter(|own| own.records > 0).map(|own| (own.id, own.records));
        let within = match (own, self.delivered) {
            (Some(own), Some(delivered)) if own.0 == delivered.0 => Some(own.max(delivered)),
            (own, delivered) => own.or(delivered),
        };
        LogOffset { point: self.point.clone(), within }
    }

    async fn take(&mut self, record: LogRecord, entries: &mut Vec<LogEntry>) -> Result<()> {
        let (id, number, records, stamp) =
            self.transaction.as_ref().map_or((0, None, 0, 0), |own| (own.id, own.number, own.records, own.stamp));
        let version = u128::from(stamp) << 64 | u128::from(records);
        let what = match record {
            LogRecord::Begin { id, number, commit } => {
                let stamp = digest(&[self.epoch, id].map(|part| Value::Integer(part.cast_signed()))) as u64 >> 2;
                self.transaction = Some(Transaction { id, number, records: 0, stamp, commit: commit.into() });
                return Ok(());
            }
            LogRecord::Commit(point) => {
                self.delivered.take_if(|delivered| delivered.0 == id);
                (self.point, self.transaction) = (point.into(), None);
                return Ok(());
            }
            LogRecord::Passed(point) if self.point.covers(&point) => return Ok(()),
            LogRecord::Passed(point) => {
                self.point = point.into();
                return Ok(());
            }
            _ if self.delivered.is_some_and(|delivered| delivered.0 == id && records < delivered.1) => None,
            LogRecord::Row { event, .. } if !self.trigger.events.contains(&event) => None,
            LogRecord::Row { relation, .. } if self.is_excluded[relation.table] => None,
            LogRecord::Truncate { table } | LogRecord::Suspect { table, .. } if self.is_excluded[table] => None,
            LogRecord::Row { relation, event, new, old } => {
                let heading = self.heading(&relation)?;
                heading.change(event, version, new, old).map(|change| self.committed(heading, change))
            }
            LogRecord::Truncate { table } => Some(Box::pin(self.truncation(table, version)).await?),
            LogRecord::Gap { kind, cause } => Some(ChangeOrGap::Gap { kind: kind.into(), cause }),
            // That row's own change is sent, with the related rows as they are after it.
            LogRecord::Suspect { cascade_from: Some(parent), .. } if self.is_holders_table(&parent) => None,
            LogRecord::Suspect { table, cause, .. } => {
                let shown = self.trigger.table().is_none().then(|| self.installed.tables[table].shown.as_str());
                Some(ChangeOrGap::Gap { kind: Gap::suspect_kind(shown), cause })
            }
        };
        if let Some(what) = what {
            let bytes = if let ChangeOrGap::Change(_, change) = &what {
                Spool::size_of(change) + size_of::<Change>() as u64
            } else {
                0
            } + size_of::<LogEntry>() as u64;
            entries.push(LogEntry { before: self.place(), number, bytes, what });
        }
        self.transaction.iter_mut().for_each(|own| own.records += 1);
        Ok(())
    }

    /// The same one for as long as the columns are the same, though a server describes them again and again.
    fn heading(&mut self, relation: &Arc<LoggedColumns>) -> Result<Arc<ColumnMapping>> {
        let key = relation.key.of(self.transaction.as_ref().and_then(|own| own.number));
        let known = &mut self.headings[relation.table];
        let fits =
            |made: &&CachedMapping| Arc::ptr_eq(&made.relation, relation) && made.has_logged_key == key.is_some();
        if let Some(made) = known.as_ref().filter(fits) {
            return Ok(made.heading.clone());
        }
        let new =
            ColumnMapping::new(&self.trigger, self.dialect, &self.installed.tables[relation.table], relation, key)?;
        let heading =
            known.take().map(|made| made.heading).filter(|heading| **heading == new).unwrap_or_else(|| new.into());
        *known =
            Some(CachedMapping { heading: heading.clone(), relation: relation.clone(), has_logged_key: key.is_some() });
        Ok(heading)
    }

    fn is_holders_table(&self, table: &str) -> bool {
        self.trigger.holder().is_some_and(|holder| holder.tables()[0].name.text.eq_ignore_ascii_case(table))
    }

    async fn truncation(&mut self, table: usize, version: u128) -> Result<ChangeOrGap> {
        let listed = &self.installed.tables[table];
        if !self.trigger.events.contains(&Event::Truncate) {
            let cause = format!("{} was truncated, and none of its rows was sent as deleted", listed.shown);
            return Ok(ChangeOrGap::Gap { kind: Gap::TRUNCATED.into(), cause });
        }
        let present = self.database.session().await?.find_table(&listed.tapped.exact_name()).await?;
        let columns = present.as_ref().map(|table| table.columns.clone()).unwrap_or_default();
        let heading = self.heading(&Arc::new(LoggedColumns { table, columns, key: LoggedKey::Unknown, present }))?;
        Ok(self.committed(heading.clone(), heading.truncation(version)))
    }

    fn committed(&self, heading: Arc<ColumnMapping>, change: Change) -> ChangeOrGap {
        let commit = self.transaction.as_ref().map(|own| own.commit.clone());
        ChangeOrGap::Change(heading, Change { commit, ..change }.into())
    }
}
