//! The capture techniques, one module each, behind [`Source`] and [`BatchReader`]. All else that they do is in
//! [`roles`].
//!
//! A source only reads and claims. Acknowledging is done from the [`LeaseState`] that the lease keeps, so
//! that recovery runs the very code that a firing does.

pub mod backfill;
mod compare;
mod complete;
mod cursor;
pub mod diagnosis;
mod earlier;
mod fill;
pub mod follower;
mod install;
pub mod kept;
mod log;
pub mod named_row;
mod pick;
mod poll;
mod query;
mod queue;
pub mod read_only;
mod restatus;
mod ring;
pub mod roles;
pub mod rules;
mod selection;
mod shadow;
#[cfg(test)]
pub mod simulated;
mod sink;
mod snapshot;
mod state;
pub mod status;
mod stored;
pub mod subject;
mod sweep;
mod unmarked;
mod watermark;
mod write;

use std::sync::Arc;

use async_trait::async_trait;

pub use diagnosis::Diagnosis;
pub use fill::{BatchRequest, FilledBatch, checkpoint_after, fill, gone, peek, peek_batch};
pub use install::InstallPlan;
pub use pick::{ReadQuery, SkippedRows};
pub use restatus::StatusUpdate;
pub use selection::TableSelection;
pub use sink::BatchBuilder;
pub use snapshot::SourceTable;
pub use state::{AckPlan, LeaseState};

use crate::config::{Config, SourceSettings, Trigger};
use crate::db::ddl::ShadowStorage;
use crate::db::log::LogLag;
use crate::db::{Column, Database, Databases, Table, TableKind};
use crate::journal::{Journal, JournalUsage};
use crate::ledger::{Checkpoint, Lease, Ledger};
use crate::model::{
    ChangeIdentity, ChangeRef, Error, FaultKind, Key, Progress, Result, SourceCapabilities, StillInSource, did_you_mean,
};
use crate::rules::ColumnMasks;
use crate::spool::{MemberTable, RowLayout};
use roles::{CommitOrder, Diagnose, Install, RowHashes, RowMarks, Seek, Snapshot};

/// What every source works with.
pub struct SourceContext {
    pub trigger: Arc<Trigger>,
    pub config: Arc<Config>,
    pub database: Arc<Database>,
    pub ledger: Ledger,
    /// While it is adopted: the name that the trigger had before.
    pub former_name: Option<String>,
    vetted: std::sync::Mutex<rules::VettedTables>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Backlog {
    pub waiting: u64,
    pub claimed: u64,
    /// None where only the ledger knows.
    pub parked: Option<u64>,
    /// Whether rows that the ledger has set aside are among those counted as waiting.
    pub holds_set_aside: bool,
    /// For a log, whose changes cannot be counted without reading them.
    pub lag: Option<LogLag>,
    /// When the oldest change that waits was captured, where that is known.
    pub oldest_at: Option<i64>,
    /// The rows that the backfill under way has sent, and about how many it has in all.
    pub backfilled: Option<u64>,
    pub backfill_total: Option<u64>,
    /// For a capture.
    pub journal: Option<JournalUsage>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitingChanges {
    None,
    Some,
    FullBatch,
}

#[async_trait]
pub trait Source: Diagnose {
    fn context(&self) -> &SourceContext;

    /// Whether anything may be waiting. It is cheap, and writes nothing anywhere.
    async fn poll(&self) -> Result<bool>;

    /// Returns when it wants a poll, whatever the interval.
    async fn woken(&self) {
        std::future::pending().await
    }

    /// Someone waits for its position to move, so the next poll puts that off no longer.
    fn hurry(&self) {}

    /// Has it wait for all that has changed so far, and take no more.
    fn stop_at_present(&self) {}

    /// Whether another runner was reading when this one last tried, so that only that one can tell what waits.
    fn is_standing_by(&self) -> bool {
        false
    }

    /// Ends whatever it keeps between firings.
    async fn close(&self) {}

    /// Reads the catalog for one batch, so that each sees the table as it is now.
    async fn open(&self) -> Result<Box<dyn BatchReader + '_>>;

    /// What the rows of each of its tables look like, or will once `install` has run.
    async fn layouts(&self) -> Result<Vec<RowLayout>> {
        match self.open().await.map(|reader| reader.keyed_layout()) {
            Err(_) if self.context().trigger.source.has_database_triggers() => layouts_in_catalog(self).await,
            opened => Ok(vec![opened?]),
        }
    }

    async fn backlog(&self) -> Result<Backlog>;

    /// Those of `keys`, as listings show them, whose rows are left out of every batch until their time comes.
    async fn dated_ahead(&self, _keys: &[Key]) -> Result<Vec<Key>> {
        Ok(Vec::new())
    }

    /// For a trigger that lets changes gather.
    async fn waiting(&self) -> Result<WaitingChanges> {
        Ok(match self.backlog().await?.waiting as usize {
            0 => WaitingChanges::None,
            rows if self.context().trigger.max_rows.is_some_and(|most| rows >= most) => WaitingChanges::FullBatch,
            _ => WaitingChanges::Some,
        })
    }

    fn installer(&self) -> &dyn Install {
        self.context()
    }

    fn snapshot(&self) -> &dyn Snapshot {
        self.context()
    }

    /// For a follower: the source of its capture, which is only asked about its tables.
    fn capture(&self) -> Option<&dyn Source> {
        None
    }

    fn seeker(&self) -> Option<&dyn Seek> {
        None
    }

    fn row_marks(&self) -> Option<&dyn RowMarks> {
        None
    }

    fn row_hashes(&self) -> Option<&dyn RowHashes> {
        None
    }

    fn commit_order(&self) -> Option<&dyn CommitOrder> {
        None
    }
}

/// One batch's work in the watched database. No call leaves a transaction or a cursor open.
#[async_trait]
pub trait BatchReader: Send + Sync {
    /// But for its key.
    fn layout(&self) -> RowLayout;

    fn keyed_layout(&self) -> RowLayout {
        RowLayout { key: self.key(), ..self.layout() }
    }

    /// All that acknowledging needs. It is in the ledger before any row is claimed.
    fn terms(&self) -> AckPlan;

    /// Saves acknowledging a read of the catalog.
    fn table(&self) -> Option<&Table> {
        None
    }

    /// The tables whose columns decide what is read, as `open` found them.
    fn described(&self) -> Vec<&Table> {
        Vec::from_iter(self.table())
    }

    /// The columns that its items have for a key.
    fn key(&self) -> Vec<Column>;

    fn rules(&self) -> SourceCapabilities;

    fn rules_applied(&self) -> rules::RulesApplied {
        rules::RulesApplied::ChoiceOfRows
    }

    /// Marks the picked rows as this lease's, where the technique has marks. Those that the database
    /// will not let it mark are read as unfit.
    async fn claim(&mut self, _lease: &Lease, _pick: &ReadQuery<'_>) -> Result<()> {
        Ok(())
    }

    /// The keys of rows that `claim` passed over, as someone has locked them. One is empty if the table has no key.
    fn locked(&mut self) -> Vec<Key> {
        Vec::new()
    }

    /// Parks a row that could not be claimed. False if the database refuses that too.
    async fn park_unclaimed(&self, _lease: &Lease, _item: &ChangeRef) -> Result<bool> {
        Ok(false)
    }

    /// Reads the claimed rows, or else the picked ones, in order. Changes nothing.
    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()>;

    /// Whether what it has read begins with changes that were delivered before.
    fn is_replaying(&self) -> bool {
        false
    }

    /// How many rows wait up to and with `last`, if it has a watermark.
    async fn count_through(&self, _last: &ChangeRef) -> Result<u64> {
        Ok(0)
    }

    /// What the ledger must have before any of the rows that were read is sent.
    fn before_sending(&mut self) -> Option<Checkpoint> {
        None
    }

    /// Where the source stands once the rows that were read are done with. One that reads ahead is asked twice.
    fn checkpoint(&mut self) -> Option<Checkpoint> {
        None
    }

    /// The same for the first `count` of them, if it can tell without reading them again.
    fn checkpoint_after(&mut self, _count: usize) -> Option<Checkpoint> {
        None
    }
}

pub fn of(trigger: &Arc<Trigger>, config: &Arc<Config>, databases: &Databases, ledger: &Ledger) -> Box<dyn Source> {
    renamed(trigger, None, config, databases, ledger)
}

/// Like `of`, but its `install` also replaces the database triggers that are named after `former_name`.
pub fn renamed(
    trigger: &Arc<Trigger>,
    former_name: Option<String>,
    config: &Arc<Config>,
    databases: &Databases,
    ledger: &Ledger,
) -> Box<dyn Source> {
    let context = SourceContext { former_name, ..SourceContext::new(trigger, config, databases, ledger) };
    match &trigger.source {
        SourceSettings::Status(settings) => Box::new(status::StatusSource::new(context, settings)),
        SourceSettings::Queue(settings) => Box::new(queue::QueueSource::new(context, settings)),
        SourceSettings::Cursor(settings) => Box::new(cursor::CursorSource::new(context, settings)),
        SourceSettings::Compare(settings) => Box::new(compare::CompareSource::new(context, settings)),
        SourceSettings::Query(settings) => Box::new(query::QuerySource::new(context, settings)),
        SourceSettings::Shadow(settings) => Box::new(shadow::ShadowSource::new(context, settings)),
        SourceSettings::Log(settings) => Box::new(log::LogSource::new(context, settings)),
        SourceSettings::Follower(settings) => Box::new(follower::FollowerSource::new(context, settings, databases)),
        SourceSettings::Ring(settings) => {
            let database = databases[settings.connection.as_ref().unwrap_or(&trigger.connection)].clone();
            Box::new(ring::RingSource::new(context, settings, database))
        }
    }
}

async fn layouts_in_catalog(source: &(impl Source + ?Sized)) -> Result<Vec<RowLayout>> {
    let has_old =
        matches!(source.context().trigger.source.origin(), SourceSettings::Shadow(_) | SourceSettings::Log(_));
    let layout = |(member, own): (_, TableSelection)| RowLayout {
        member,
        has_old,
        may_lack_values: has_old,
        key: own.key.clone(),
        ..own.layout()
    };
    Ok(source.snapshot().selections().await?.into_iter().map(layout).collect())
}

/// The one of a trigger's tables that a person means by `wanted`.
pub fn choose<T>(mut tables: Vec<(Option<MemberTable>, T)>, wanted: &str) -> Result<(Option<MemberTable>, T)> {
    let members = || tables.iter().filter_map(|(member, _)| member.as_ref());
    let is_meant = |member: &MemberTable| {
        [&member.shown, &member.name.name.text].iter().any(|name| name.eq_ignore_ascii_case(wanted.trim()))
    };
    match members().position(|member| member.shown == wanted).or_else(|| members().position(is_meant)) {
        Some(place) => Ok(tables.swap_remove(place)),
        None if members().next().is_none() => Err(Error::setup("--table is for a trigger with several tables")),
        None => Err(Error::setup(format!(
            "the trigger has no table `{wanted}`{}",
            did_you_mean(wanted, members().map(|member| &member.shown))
        ))),
    }
}

/// Where the source stands, for people. None if it keeps no position, or has none yet.
pub async fn position(source: &dyn Source) -> Result<Option<String>> {
    let Some(seeker) = source.seeker() else { return Ok(None) };
    seeker.position().await
}

impl SourceContext {
    pub fn new(trigger: &Arc<Trigger>, config: &Arc<Config>, databases: &Databases, ledger: &Ledger) -> Self {
        let database = databases[&trigger.connection].clone();
        Self {
            trigger: trigger.clone(),
            config: config.clone(),
            database,
            ledger: ledger.clone(),
            former_name: None,
            vetted: Default::default(),
        }
    }

    /// The one that it writes or reads.
    pub fn journal(&self) -> Option<Journal<'_>> {
        Journal::of(&self.trigger, &self.config, &self.ledger)
    }

    /// Gives the gaps of its capture, or its own if it is one, to all the followers.
    pub async fn hand_on_gaps(&self) -> Result<()> {
        let Some(journal) = self.journal() else { return Ok(()) };
        journal.hand_on_gaps().await
    }

    /// Masks the values of `columns` of its one table, as the parts of a key are when it is sent.
    fn as_shown(&self, columns: &[Column]) -> impl Fn(Key) -> Key + use<> {
        let table = self.trigger.table().map(|table| &table.name);
        let masks = Vec::from_iter(columns.iter().map(|own| ColumnMasks::of([&self.trigger.rules], table, own)));
        move |key| Key(key.0.iter().zip(&masks).map(|(value, masks)| masks.apply_to_key(value)).collect())
    }

    /// Of the trigger's one table, or of `member`.
    async fn selection(&self, member: Option<&MemberTable>) -> Result<TableSelection> {
        let session = &mut self.database.session().await?;
        match (member, self.trigger.table()) {
            (Some(member), _) => TableSelection::resolve(session, &self.trigger.settings_of(&member.name)).await,
            (None, Some(settings)) => {
                let selection = TableSelection::resolve(session, settings).await?;
                Ok(match self.trigger.source.origin() {
                    SourceSettings::Shadow(shadow) => selection.judged_as_inserts(shadow.when.as_deref()),
                    _ => selection,
                })
            }
            (None, None) => Err(Error::setup(
                "the trigger no longer has the one table that was to be sent; run `rowcall backfill` with --cancel",
            )),
        }
    }

    /// Whether the source reads every change to `table`, and `where` is then tried on its values. If so, a row that stops
    /// meeting it is seen. A shadow's own SQL has to try one that needs more than the columns that are sent.
    pub fn judges_changes(&self, table: &Table) -> bool {
        let shadow = match self.trigger.source.origin() {
            SourceSettings::Shadow(shadow) => shadow,
            source => return matches!(source, SourceSettings::Log(_)),
        };
        let dialect = table.dialect;
        let is_sent = |column: &Column| {
            shadow.table.columns.as_ref().is_none_or(|all| all.iter().any(|own| dialect.means(own, &column.name)))
        };
        let is_of_shadow =
            |name: &String| match table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)) {
                Some(column) => !is_sent(column),
                None => [shadow.old_prefix.to_lowercase(), "rowcall_".into()]
                    .iter()
                    .any(|start| name.to_lowercase().starts_with(start)),
            };
        let tokens = dialect.lexis().tokens(shadow.table.filter.as_deref().unwrap_or_default());
        let describes_itself =
            shadow.managed && dialect.ddl().is_some_and(|ddl| ddl.storage() != ShadowStorage::Copies);
        describes_itself && !tokens.into_iter().filter_map(|token| token.name()).any(|name| is_of_shadow(&name))
    }

    /// Fails if a migration has come between `open` and the read, whose rows may then lack a column.
    async fn confirm_unaltered(&self, reader: &dyn BatchReader) -> Result<()> {
        let session = &mut self.database.session().await?;
        for table in reader.described().into_iter().filter(|table| table.shape != TableKind::Query) {
            let now = session.find_table(&table.exact_name()).await?;
            let typed = |table: &Table| {
                table.columns.iter().map(|column| (column.name.clone(), column.declared.clone())).collect::<Vec<_>>()
            };
            if now.is_some_and(|now| typed(&now) != typed(table)) {
                return Err(Error::new(FaultKind::Altered, format!("{} was altered while it was read", table.name)));
            }
        }
        Ok(())
    }

    /// The rules for rows with `key` that stay where they are until each is acknowledged.
    fn rules<K>(&self, key: &[K]) -> Result<SourceCapabilities> {
        let trigger = &self.trigger;
        let has_key = !key.is_empty();
        let needs_key = [(trigger.park, "park = true"), (!trigger.order_key.is_empty(), "order-key")];
        if let Some((_, setting)) = needs_key.iter().find(|(is_set, _)| *is_set && !has_key) {
            return Err(Error::setup(format!("`{setting}` needs a key that identifies each row; set `key-columns`")));
        }
        Ok(SourceCapabilities {
            has_key,
            identity: ChangeIdentity::Key,
            progress: Progress::PerRow,
            remaining: StillInSource::All,
            can_set_aside: has_key,
            may_pass: has_key && (trigger.park || trigger.status().is_some() || !trigger.order_key.is_empty()),
            has_watermark: false,
            reads_ahead: false,
            keeps_rows: false,
        })
    }

    /// The rules for rows with `key` that a position passes.
    fn rules_in_turn<K>(&self, key: &[K]) -> Result<SourceCapabilities> {
        Ok(SourceCapabilities { progress: Progress::Offset, remaining: StillInSource::None, ..self.rules(key)? })
    }

    /// The rules for numbered changes that come in turn, each with its row.
    fn rules_with_rows<K>(&self, key: &[K]) -> Result<SourceCapabilities> {
        let in_turn = self.rules_in_turn(key)?;
        Ok(SourceCapabilities {
            identity: ChangeIdentity::Sequence,
            keeps_rows: true,
            can_set_aside: in_turn.may_pass,
            ..in_turn
        })
    }
}
