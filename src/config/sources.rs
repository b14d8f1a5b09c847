//! The settings of each capture technique but the status column.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::section::ConfigSection;
use super::trigger::TableSettings;
use super::{FollowerSettings, LogSettings, RuleSettings, StatusSettings};
use crate::model::{IdPool, Identifier, Isolation, TableName, did_you_mean};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    Status,
    Queue,
    Cursor,
    Compare,
    Query,
    Shadow,
    Ring,
    Log,
}

#[derive(Debug, Clone, PartialEq)]
pub enum SourceSettings {
    Status(StatusSettings),
    Queue(QueueSettings),
    Cursor(CursorSettings),
    Compare(CompareSettings),
    Query(QuerySettings),
    Shadow(ShadowSettings),
    Ring(RingSettings),
    Log(LogSettings),
    Follower(FollowerSettings),
}

impl SourceSettings {
    pub(super) fn read(
        kind: SourceKind,
        trigger: &str,
        section: &mut ConfigSection,
        pool: IdPool,
        connections: &[String],
    ) -> Option<Self> {
        match kind {
            SourceKind::Status => StatusSettings::read(section, pool).map(Self::Status),
            SourceKind::Queue => QueueSettings::read(section).map(Self::Queue),
            SourceKind::Cursor => CursorSettings::read(section).map(Self::Cursor),
            SourceKind::Compare => CompareSettings::read(section).map(Self::Compare),
            SourceKind::Query => QuerySettings::read(section).map(Self::Query),
            SourceKind::Shadow => ShadowSettings::read(trigger, section).map(Self::Shadow),
            SourceKind::Ring => RingSettings::read(section, connections).map(Self::Ring),
            SourceKind::Log => LogSettings::read(section).map(Self::Log),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Status(_) => "status",
            Self::Queue(_) => "queue",
            Self::Cursor(_) => "cursor",
            Self::Compare(_) => "compare",
            Self::Query(_) => "query",
            Self::Shadow(_) => "shadow",
            Self::Ring(_) => "ring",
            Self::Log(_) => "log",
            Self::Follower(_) => "follower",
        }
    }

    pub fn table(&self) -> Option<&TableSettings> {
        match self {
            Self::Status(StatusSettings { table, .. })
            | Self::Queue(QueueSettings { table, .. })
            | Self::Cursor(CursorSettings { table, .. })
            | Self::Compare(CompareSettings { table, .. })
            | Self::Shadow(ShadowSettings { table, .. }) => Some(table),
            Self::Ring(ring) => ring.table.as_ref(),
            Self::Log(log) => log.table.as_ref(),
            Self::Follower(follower) => follower.table.as_ref(),
            Self::Query(_) => None,
        }
    }

    /// Gives the one table of a log or a follower the trigger's `where`, for the reads of a backfill and an audit.
    pub(super) fn narrow(&mut self, rules: &RuleSettings) {
        if let Self::Log(LogSettings { table, .. }) | Self::Follower(FollowerSettings { table, .. }) = self {
            *table = table.take().map(|table| rules.narrowed(table));
        }
    }

    /// The tables of a log, or those of them that a follower takes, as written. Empty for any other source.
    pub fn table_list(&self) -> &[TableName] {
        match self {
            Self::Log(LogSettings { tables, .. }) | Self::Follower(FollowerSettings { tables, .. }) => tables,
            _ => &[],
        }
    }

    /// The source that reads the database.
    pub fn origin(&self) -> &Self {
        if let Self::Follower(follower) = self { &follower.capture.source } else { self }
    }

    /// Whether `install` can put database triggers on the table to capture its changes.
    pub fn has_database_triggers(&self) -> bool {
        match self {
            Self::Status(_) => true,
            Self::Shadow(shadow) => shadow.managed,
            Self::Ring(ring) => ring.table.is_some() && ring.connection.is_none(),
            Self::Queue(_) | Self::Cursor(_) | Self::Compare(_) | Self::Query(_) | Self::Log(_) | Self::Follower(_) => {
                false
            }
        }
    }

    /// Whether each row says what happened to it. If not, `events` names the one event of all.
    pub fn tells_events(&self) -> bool {
        match self {
            Self::Status(_) | Self::Compare(_) | Self::Ring(_) | Self::Log(_) => true,
            Self::Queue(queue) => queue.event_column.is_some(),
            Self::Shadow(shadow) => shadow.event_column.is_some(),
            Self::Cursor(_) | Self::Query(_) => false,
            Self::Follower(_) => self.origin().tells_events(),
        }
    }

    /// Whether a row that the application deletes is a change. A status column goes with its row.
    pub fn sees_deletes(&self) -> bool {
        self.tells_events() && !matches!(self.origin(), Self::Status(_))
    }

    /// Whether someone else decides which events are written, so that all are taken by default.
    pub fn is_fed_by_others(&self) -> bool {
        self.tells_events() && !matches!(self, Self::Status(_) | Self::Shadow(ShadowSettings { managed: true, .. }))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct QueueSettings {
    pub table: TableSettings,
    pub event_column: Option<Identifier>,
}

impl QueueSettings {
    fn read(section: &mut ConfigSection) -> Option<Self> {
        let event_column = section.value("queue.event-column");
        Some(Self { table: TableSettings::read(section)?, event_column })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum StartPosition {
    Now,
    Beginning,
    /// Values between commas.
    After(String),
}

impl StartPosition {
    pub fn parse(text: &str) -> Self {
        match text.to_lowercase().as_str() {
            "now" => Self::Now,
            "beginning" => Self::Beginning,
            _ => Self::After(text.into()),
        }
    }

    /// For a source that has no values to go on after.
    fn parse_word(text: &str) -> Result<Self, &'static str> {
        Some(Self::parse(text)).filter(|start| !matches!(start, Self::After(_))).ok_or("choose from now, beginning")
    }

    pub fn shown(&self) -> &str {
        match self {
            Self::Now => "now",
            Self::Beginning => "beginning",
            Self::After(values) => values,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct CursorSettings {
    pub table: TableSettings,
    pub columns: Option<Vec<Identifier>>,
    pub start: StartPosition,
    /// Whether `cursor.start` is written out.
    pub has_start: bool,
    pub late_window: Duration,
    pub control: Option<TableName>,
}

impl CursorSettings {
    fn read(section: &mut ConfigSection) -> Option<Self> {
        let columns = section.names("cursor.columns");
        let written = section.value::<String>("cursor.start");
        let has_start = written.is_some();
        let start = written.map_or(StartPosition::Now, |text| StartPosition::parse(&text));
        let late_window = section.seconds("cursor.late-window", 0.0).unwrap_or(Duration::from_secs(600));
        let control = section.value("cursor.table");
        Some(Self { table: TableSettings::read_unordered(section)?, columns, start, has_start, late_window, control })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct CompareSettings {
    pub table: TableSettings,
    pub start: StartPosition,
}

impl CompareSettings {
    fn read(section: &mut ConfigSection) -> Option<Self> {
        let start = section.shown("compare.start", StartPosition::parse_word).unwrap_or(StartPosition::Beginning);
        Some(Self { table: TableSettings::read_unordered(section)?, start })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct QuerySettings {
    pub sql: String,
    pub after: String,
    pub on_failure: Option<String>,
    pub isolation: Option<Isolation>,
    pub independent: bool,
    pub key_columns: Option<Vec<Identifier>>,
}

impl QuerySettings {
    fn read(section: &mut ConfigSection) -> Option<Self> {
        let sql = section.require("query.sql", "SELECT * FROM job WHERE sent = 0 ORDER BY id").value("query.sql");
        let after = section.require("query.after", "UPDATE job SET sent = 1 WHERE ?id").value("query.after");
        let on_failure = section.value("query.on-failure");
        let isolation = section.word("query.isolation");
        let independent = section.flag("query.independent").unwrap_or(false);
        let key_columns = section.names("key-columns");
        if independent {
            section.require("key-columns", "id");
        }
        Some(Self { sql: sql?, after: after?, on_failure, isolation, independent, key_columns })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ShadowSettings {
    pub table: TableSettings,
    pub shadow: TableName,
    /// Whether `shadow.table` was left to its default.
    pub has_default_name: bool,
    pub managed: bool,
    pub when: Option<String>,
    /// None is the shadow table's key.
    pub sequence_column: Option<Identifier>,
    pub event_column: Option<Identifier>,
    pub table_column: Option<Identifier>,
    pub polled_column: Option<Identifier>,
    pub old_prefix: String,
}

impl ShadowSettings {
    fn read(trigger: &str, section: &mut ConfigSection) -> Option<Self> {
        let managed = section.flag("shadow.managed").unwrap_or(true);
        let mut own = |key: &str, default: &str| section.value(key).or(managed.then(|| Identifier::bare(default)));
        let sequence_column = own("shadow.sequence-column", "rowcall_seq");
        let event_column = own("shadow.event-column", "rowcall_event");
        let table_column = own("shadow.table-column", "rowcall_table");
        let polled_column = (!managed).then(|| section.value("shadow.polled-column")).flatten();
        let when = managed.then(|| section.value("shadow.when")).flatten();
        let old_prefix = section.value("shadow.old-prefix").unwrap_or("OLD_".into());
        let shadow = section.value("shadow.table");
        let table = TableSettings::read_unordered(section)?;
        let beside = || TableName {
            schema: table.name.schema.clone(),
            name: Identifier::bare(format!("rowcall_{}", trigger.replace('-', "_"))),
        };
        Some(Self {
            has_default_name: shadow.is_none(),
            shadow: shadow.unwrap_or_else(beside),
            table,
            managed,
            when,
            sequence_column,
            event_column,
            table_column,
            polled_column,
            old_prefix,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OverrunPolicy {
    Stop,
    Resync,
    Skip,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RingSettings {
    /// None for a task.
    pub table: Option<TableSettings>,
    pub head: TableName,
    pub buffer: TableName,
    pub connection: Option<String>,
    pub start: StartPosition,
    pub on_overrun: OverrunPolicy,
    /// The slots of a ring that `install` makes.
    pub size: i64,
}

impl RingSettings {
    fn read(section: &mut ConfigSection, connections: &[String]) -> Option<Self> {
        let task = section.flag("ring.task").unwrap_or(false);
        let mut named =
            |key, default| section.value(key).unwrap_or(TableName { schema: None, name: Identifier::bare(default) });
        let head = named("ring.head-table", "HEAD");
        let buffer = named("ring.buffer-table", "TRB");
        let connection = section.shown("ring.connection", |wanted| connection(wanted, connections));
        let start = section.shown("ring.start", StartPosition::parse_word);
        let on_overrun = section.word("ring.on-overrun").unwrap_or(OverrunPolicy::Stop);
        if task && on_overrun == OverrunPolicy::Resync {
            section.reject("ring.on-overrun", "a task has no table to send again; choose stop or skip");
        }
        let size = section.number("ring.size", 2..=1_000_000_000).unwrap_or(100_000);
        let table = if task { None } else { Some(TableSettings::read_unordered(section)?) };
        Some(Self { table, head, buffer, connection, start: start.unwrap_or(StartPosition::Now), on_overrun, size })
    }
}

pub(super) fn connection(wanted: &str, connections: &[String]) -> Result<String, String> {
    let known = connections.iter().find(|name| *name == wanted).cloned();
    known.ok_or_else(|| format!("there is no `connection.{wanted}.url`{}", did_you_mean(wanted, connections)))
}
