//! A server's own log of changes: what it takes to read one, and what it gives.

mod cursor;
#[cfg(any(test, feature = "failpoints"))]
pub mod fuzz;
mod gtids;
mod history;
mod point;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(super) use cursor::ByteReader;
pub(super) use gtids::{Gtid, GtidSet};
pub use history::WalTimeline;
pub use point::{BinlogPoint, LogPoint};

use super::ddl::DdlStep;
use super::{Column, Session, Table};
use crate::model::{Commit, Event, Finding, Identifier, Result, Row, TableName};

/// What a server knows one reader by.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReplicationNames {
    pub slot: String,
    pub publication: String,
    pub server_id: u32,
}

/// A table as it was when its changes began to be read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoggedTable {
    pub schema: String,
    pub name: String,
    /// See [`Table::number`].
    pub number: Option<i64>,
}

impl LoggedTable {
    pub fn of(table: &Table) -> Self {
        Self { schema: table.schema.clone().unwrap_or_default(), name: table.name.clone(), number: table.number }
    }

    pub fn exact_name(&self) -> TableName {
        TableName { schema: Some(Identifier::exact(&self.schema)), name: Identifier::exact(&self.name) }
    }
}

/// What a trigger needs of the log.
pub struct LogRequirements<'a> {
    pub names: &'a ReplicationNames,
    pub events: &'a [Event],
    /// Each with the columns whose old values must be logged.
    pub tables: Vec<(&'a Table, Vec<Column>)>,
    /// Whether `install` may make a slot on a server that would keep its log without limit.
    pub accepts_unlimited_retention: bool,
    /// Whether `install` has the server log whole old rows, where that does no harm.
    pub sets_full_identity: bool,
}

impl LogRequirements<'_> {
    pub fn changes_rows(&self) -> bool {
        changes_rows(self.events)
    }
}

/// Whether some of `events` have an old row.
pub fn changes_rows(events: &[Event]) -> bool {
    events.iter().any(|event| matches!(event, Event::Update | Event::Delete))
}

/// What `install` or `uninstall` runs.
#[derive(Default)]
pub struct LogSetupSteps {
    pub in_transaction: Vec<DdlStep>,
    pub afterwards: Vec<DdlStep>,
}

/// In bytes of the log.
#[derive(Debug, Clone, Copy, Default)]
pub struct LogLag {
    pub behind: u64,
    pub retained: u64,
    /// Once it retains more, the server gives the reader up.
    pub limit: Option<u64>,
}

#[async_trait]
pub trait LogDialect: Send + Sync {
    /// The name of the session's database.
    async fn database(&self, session: &mut Session) -> Result<String>;

    /// The names of the tables in `schema` that have rows of their own.
    async fn tables_in(&self, session: &mut Session, schema: &str) -> Result<Vec<String>>;

    /// The tables in `schema` whose changes never reach the log, each with why.
    async fn unlogged_in(&self, _session: &mut Session, _schema: &str) -> Result<Vec<(String, &'static str)>> {
        Ok(Vec::new())
    }

    /// The settings, rights and tables that stand in the way, as errors, and those that may lose changes.
    /// An error that `install` mends is drift.
    async fn obstacles(&self, session: &mut Session, needs: &LogRequirements<'_>) -> Result<Vec<Finding>>;

    /// An error for each of `columns` that a delete would come without. `setting` is filled with them.
    async fn lacking_in_deletes(
        &self,
        _session: &mut Session,
        _needs: &LogRequirements<'_>,
        _columns: &[Identifier],
        _setting: &str,
    ) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// Why the server sends this reader nothing for now, though it has more.
    async fn holdup(&self, _session: &mut Session, _names: &ReplicationNames) -> Result<Option<String>> {
        Ok(None)
    }

    /// Ends whatever harm the things that `install` made have come to do to the application, as far as this user may,
    /// and gives new partitions what `install` would. Returns what it did, in words.
    async fn protect(
        &self,
        _session: &mut Session,
        _names: &ReplicationNames,
        _sets_full_identity: bool,
    ) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// What is missing of what `install` makes.
    async fn drift(&self, _session: &mut Session, _needs: &LogRequirements<'_>) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// What chooses the changes that are read, as it stands, and a mark that differs once that has been touched.
    async fn filter(&self, _session: &mut Session, _names: &ReplicationNames) -> Result<Option<(String, String)>> {
        Ok(None)
    }

    /// What reading the log may cost the server or the application. `slots` are those of all the triggers.
    async fn costs(&self, session: &mut Session, needs: &LogRequirements<'_>, slots: &[String])
    -> Result<Vec<Finding>>;

    async fn install(&self, _session: &mut Session, _needs: &LogRequirements<'_>) -> Result<LogSetupSteps> {
        Ok(LogSetupSteps::default())
    }

    async fn uninstall(&self, _session: &mut Session, _names: &ReplicationNames) -> Result<LogSetupSteps> {
        Ok(LogSetupSteps::default())
    }

    /// Where the log ends now.
    async fn end(&self, session: &mut Session) -> Result<LogPoint>;

    /// Like `end`, but surely past all that this session could see so far. `memo` is its own, from call to call.
    async fn end_of_visible(&self, session: &mut Session, _memo: &mut String) -> Result<LogPoint> {
        self.end(session).await
    }

    /// The earliest point that this reader can start from.
    async fn beginning(&self, session: &mut Session, names: &ReplicationNames) -> Result<Result<LogPoint, String>>;

    /// `point`, with what a reader of `tables` that starts there could no longer learn later.
    async fn starting_at(&self, _session: &mut Session, point: LogPoint, _tables: &[LoggedTable]) -> Result<LogPoint> {
        Ok(point)
    }

    /// False if the log that reaches past `point` is another than that was taken in.
    async fn continues(&self, _session: &mut Session, _point: &LogPoint) -> Result<bool> {
        Ok(true)
    }

    /// Whether the server keeps a reader's place, so that `beginning` is a safe one to start from.
    fn keeps_place(&self) -> bool;

    async fn lag(&self, session: &mut Session, names: &ReplicationNames, point: &LogPoint) -> Result<LogLag>;

    /// A transaction is in the log a moment before a query sees it, or much longer if it waits for a
    /// replica. `numbers` are those of the last ones before `point`.
    async fn is_visible(&self, session: &mut Session, point: &LogPoint, numbers: &[u32]) -> Result<bool>;
}

/// What a [`LogStream`] is opened with.
pub struct LogStreamOptions {
    pub names: ReplicationNames,
    pub tables: Vec<LoggedTable>,
    pub events: Vec<Event>,
    pub from: LogPoint,
    /// That of the server on which `from` was taken. One with another is not read.
    pub history: Option<WalTimeline>,
    /// Up to where the server may forget.
    pub acknowledged: watch::Receiver<LogPoint>,
    /// After so long without a word from rowcall, the server lets another reader in.
    pub patience: Duration,
}

#[async_trait]
pub trait LogStream: Send {
    /// Adds what has arrived, after waiting for something. It may not be cancelled and called again.
    async fn read(&mut self, into: &mut Vec<LogRecord>) -> Result<()>;

    /// Leaves the way free for the next reader.
    async fn close(self: Box<Self>);
}

/// A table's columns as the log has them from some point on.
#[derive(Debug)]
pub struct LoggedColumns {
    /// Its place among the tables that are read.
    pub table: usize,
    pub columns: Vec<Column>,
    pub key: LoggedKey,
    /// The table as it is now, which may be later than that.
    pub present: Option<Table>,
}

/// The names of the columns that were a table's primary key at a change's commit, as far as the server tells.
#[derive(Debug)]
pub enum LoggedKey {
    Unknown,
    Is(Vec<String>),
    /// The present key was made by the transaction `number`. Earlier ones had `key`, which is empty if it is not known.
    Before {
        number: u32,
        key: Vec<String>,
    },
}

impl LoggedKey {
    /// That of a change in the transaction `number`. None if nothing says that it is not the present one.
    pub fn of(&self, number: Option<u32>) -> Option<&[String]> {
        match self {
            Self::Unknown => None,
            Self::Is(key) => Some(key),
            Self::Before { number: since, key } => (number?.wrapping_sub(*since).cast_signed() < 0).then_some(key),
        }
    }
}

#[derive(Debug)]
pub enum LogRecord {
    /// `id` is the same at each reading, and no other transaction has it.
    Begin {
        id: u64,
        number: Option<u32>,
        commit: Commit,
    },
    /// A value that was not logged is absent.
    Row {
        relation: Arc<LoggedColumns>,
        event: Event,
        new: Option<Row>,
        old: Option<Row>,
    },
    Truncate {
        table: usize,
    },
    /// Changes are missing here. `kind` is a word that tells its cause from others.
    Gap {
        kind: &'static str,
        cause: String,
    },
    /// Something has touched a table that is not known to leave its rows alone. `cause` names both.
    Suspect {
        table: usize,
        cause: String,
        /// If it is a foreign key's doing: the table whose change set that off.
        cascade_from: Option<String>,
    },
    Commit(LogPoint),
    /// Nothing has come up to here.
    Passed(LogPoint),
}
