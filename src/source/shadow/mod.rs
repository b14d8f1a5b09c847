//! Database triggers fill a side table, which rowcall reads in sequence order and empties.

mod adopted;
mod diagnose;
mod install;
mod layout;
mod reader;
mod renamed;

use std::collections::HashSet;
use std::sync::Mutex;

use async_trait::async_trait;

use super::poll::CachedPoll;
use super::roles::{Diagnose, Install, Snapshot};
use super::selection::TableSelection;
use super::unmarked::{AfterDelivery, EventColumn, UnmarkedReader, VersionCheck};
use super::{Backlog, BatchBuilder, BatchReader, Diagnosis, ReadQuery, SkippedRows, Source, SourceContext};
use crate::config::{ShadowSettings, TableSettings};
use crate::db::ddl::{Ddl, ShadowInsert, ShadowStorage, stem};
use crate::db::{Column, ColumnKind, Session, Sql, Table, sql};
use crate::ledger::StoredDiagnosis;
use crate::model::{
    ChangeIdentity, Error, Event, FaultKind, Finding, Identifier, Key, Result, SourceCapabilities, TableName, Value,
};
use crate::spool::MemberTable;

/// While more changes than this wait, a backfill waits for them.
const MOST_PENDING: usize = 50_000;

pub struct ShadowSource {
    context: SourceContext,
    settings: ShadowSettings,
    poll: CachedPoll,
    /// The names that the table had when its database triggers were made, which those still give its changes.
    former_labels: Mutex<Vec<String>>,
}

impl ShadowSource {
    pub fn new(context: SourceContext, settings: &ShadowSettings) -> Self {
        Self { context, settings: settings.clone(), poll: CachedPoll::default(), former_labels: Mutex::default() }
    }

    /// A default name that is too long for the database is shortened, unless a table has it already.
    async fn shadow_name(&self, session: &mut Session) -> Result<TableName> {
        let name = &self.settings.shadow;
        let is_too_long = self.settings.has_default_name && name.name.text.len() > session.dialect().longest_name();
        if !is_too_long || session.find_table(name).await?.is_some() {
            return Ok(name.clone());
        }
        Ok(TableName { name: Identifier::bare(stem(&[&self.context.trigger.name])), ..name.clone() })
    }

    async fn find_shadow(&self, session: &mut Session) -> Result<Option<Table>> {
        let name = self.shadow_name(session).await?;
        session.find_table(&name).await
    }

    async fn shadow(&self, session: &mut Session) -> Result<Table> {
        let name = self.shadow_name(session).await?;
        let shadow = match session.table(&name).await {
            Err(error) if error.fault == FaultKind::Missing && self.settings.managed => {
                session.table(&self.settings.table.name).await?;
                let print =
                    if session.dialect().ddl().is_some_and(|ddl| ddl.caveat().is_some()) { " --print" } else { "" };
                let trigger = &self.context.trigger.name;
                let renamed = match self.settings.has_default_name {
                    true => {
                        ", but if the trigger was renamed, give the former table in `shadow.table` and run `rowcall adopt` with `--from`"
                    }
                    false => "",
                };
                let message = format!(
                    "there is no shadow table {name} that this user may see; `rowcall install {trigger}{print}` creates it{renamed}"
                );
                return Err(Error::new(FaultKind::Missing, message));
            }
            found => found?,
        };
        shadow.require_supported()?;
        Ok(shadow)
    }

    /// The database's own DDL, if the shadow is one whose changes say what they hold.
    fn self_describing(&self, session: &Session) -> Option<&'static dyn Ddl> {
        session.dialect().ddl().filter(|ddl| self.settings.managed && ddl.storage() != ShadowStorage::Copies)
    }

    fn sequence(&self, shadow: &Table) -> Result<Column> {
        match (&self.settings.sequence_column, shadow.primary_key.as_slice()) {
            (Some(name), _) => shadow.column(name).cloned(),
            (None, [key]) => Ok(key.clone()),
            (None, _) => Err(Error::setup(format!(
                "{} has no single key to order its changes by; set `shadow.sequence-column`",
                shadow.name
            ))),
        }
    }

    /// This trigger's rows of `shadow`, which are acknowledged by their sequence numbers.
    fn rows(
        &self,
        shadow: Table,
        sent: Vec<Column>,
        key: Vec<Column>,
        settings: &TableSettings,
        rules: SourceCapabilities,
    ) -> Result<UnmarkedReader<'_>> {
        let trigger = &self.context.trigger;
        let events =
            EventColumn::of(self.settings.event_column.as_ref().map(|name| shadow.column(name)).transpose()?, trigger);
        let sequence = self.sequence(&shadow)?;
        let filter = sql!(self.own_changes(&shadow)?, " AND ", events.watched(&shadow, trigger));
        let selection = TableSelection::of(shadow, sent, key, settings);
        let filter = selection.narrowed(filter);
        let rules =
            SourceCapabilities { identity: ChangeIdentity::Sequence, has_watermark: true, reads_ahead: true, ..rules };
        let mut rows = UnmarkedReader::new(&self.context, selection, filter, events, AfterDelivery::Delete, rules);
        rows.version = VersionCheck::Sequence(sequence);
        Ok(rows)
    }

    /// The rows that wait, for all but reading them.
    async fn waiting(&self, session: &mut Session) -> Result<UnmarkedReader<'_>> {
        match self.self_describing(session) {
            Some(ddl) => Ok(reader::ShadowReader::open(self, session, ddl).await?.rows),
            None => self.adopted_rows(session).await,
        }
    }

    /// The condition that a row of a shared shadow table is about this trigger's table.
    fn own_rows(&self, shadow: &Table) -> Result<Sql> {
        let Some(name) = &self.settings.table_column else { return Ok(sql!("1 = 1")) };
        let column = shadow.column(name)?;
        let table = &self.settings.table.name;
        if self.settings.managed {
            let labels = [table.plain()].into_iter().chain(self.former_labels().clone());
            let conditions = labels.map(|label| shadow.dialect.identical(column, &Value::text(label)));
            return Ok(sql!("(", Sql::join(conditions, " OR "), ")"));
        }
        let names = [table.plain(), table.name.text.clone()].map(|name| Value::text(name.to_ascii_uppercase()));
        Ok(sql!(shadow.dialect.in_upper_case(column), " IN (", Sql::join(names, ", "), ")"))
    }

    /// The condition that a row is the note of a gap, where the shadow can hold such.
    fn is_loss(&self, shadow: &Table) -> Result<Option<Sql>> {
        let column = self
            .settings
            .event_column
            .as_ref()
            .filter(|_| self.settings.managed)
            .map(|name| shadow.column(name))
            .transpose()?;
        let notes = [ShadowInsert::TRUNCATED, ShadowInsert::LOST, ShadowInsert::SUSPECT].into_iter();
        let notes =
            notes.chain((!self.sends_truncate()).then_some(ShadowInsert::EMPTIED)).map(|word| format!("'{word}'"));
        Ok(column.map(|column| sql!(column.reference, " IN (", Sql::join(notes, ", "), ")")))
    }

    fn sends_truncate(&self) -> bool {
        self.context.trigger.events.contains(&Event::Truncate)
    }

    fn own_changes(&self, shadow: &Table) -> Result<Sql> {
        let Some(is_loss) = self.is_loss(shadow)? else { return self.own_rows(shadow) };
        // A planner takes an equality to be rare, and would sort the whole table for each firing.
        Ok(sql!("CASE WHEN ", is_loss, " THEN 0 WHEN ", self.own_rows(shadow)?, " THEN 1 ELSE 0 END <> 0"))
    }
}

/// The column of this name, or else of this name in another letter case.
fn named<'a>(table: &'a Table, name: &str) -> Option<&'a Column> {
    table
        .columns
        .iter()
        .find(|column| column.name == name)
        .or_else(|| table.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
}

#[async_trait]
impl Source for ShadowSource {
    fn context(&self) -> &SourceContext {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let make = || async { Ok(self.waiting(&mut self.context.database.session().await?).await?.existence()) };
        Ok(!self.poll.rows(&self.context, &self.settings.shadow, make).await?.is_empty())
    }

    async fn open(&self) -> Result<Box<dyn BatchReader + '_>> {
        let session = &mut self.context.database.session().await?;
        match self.self_describing(session) {
            Some(ddl) => Ok(Box::new(reader::ShadowReader::open(self, session, ddl).await?)),
            None => Ok(Box::new(self.adopted_rows(session).await?)),
        }
    }

    async fn backlog(&self) -> Result<Backlog> {
        let session = &mut self.context.database.session().await?;
        self.waiting(session).await?.backlog(session).await
    }

    fn snapshot(&self) -> &dyn Snapshot {
        self
    }

    fn installer(&self) -> &dyn Install {
        self
    }
}

#[async_trait]
impl Snapshot for ShadowSource {
    async fn selections(&self) -> Result<Vec<(Option<MemberTable>, TableSelection)>> {
        self.context.selections().await
    }

    async fn pending_keys(&self) -> Result<Option<HashSet<Key>>> {
        let mut reader = self.open().await?;
        let skip = SkippedRows::default();
        let parked = self
            .context
            .ledger
            .set_aside_counts()
            .await?
            .get(&self.context.trigger.name)
            .map_or(0, |own| own.parked + own.held + own.retrying);
        let pick = ReadQuery::next(Some(MOST_PENDING + parked as usize), &skip);
        let mut sink = BatchBuilder::new(&self.context.trigger, &*reader, &pick)?.without_values();
        reader.read(&pick, &mut sink).await?;
        let is_whole = !sink.more;
        let keys = sink.finish().labels()?.iter().map(|label| label.item.key.clone()).collect();
        Ok(is_whole.then_some(keys))
    }
}

#[async_trait]
impl Diagnose for ShadowSource {
    async fn diagnose(&self, before: &StoredDiagnosis) -> Result<Diagnosis> {
        self.diagnosis(before).await
    }

    async fn forget_losses(&self, through: i64) -> Result<()> {
        self.delete_losses(through).await
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        let session = &mut self.context.database.session().await?;
        let rows = self.waiting(session).await?;
        rows.try_rights(session).await?;
        let VersionCheck::Sequence(sequence) = &rows.version else {
            unreachable!("a shadow table goes by its sequence")
        };
        if sequence.range.is_none() && sequence.kind != ColumnKind::Decimal {
            return Err(Error::setup(format!(
                "the sequence column {} is {}, not a whole number",
                sequence.name, sequence.declared
            )));
        }
        let mut findings =
            Vec::from_iter(rows.selection.table.missing_index(sequence, "every firing sorts the whole shadow table"));
        if self.settings.table.filter.is_some() && !rows.selection.is_narrowed() {
            TableSelection::resolve(session, &self.settings.table).await?.try_reading(session).await?;
        } else if self.settings.managed && rows.selection.is_narrowed() {
            findings.push(Finding::warning(
                "`where` uses more than the columns that are sent, so the changes that it filters out stay in the shadow table for ever, and a copy keeps rows that no longer match; use `shadow.when` to keep such changes out of the shadow table",
            ));
        }
        Ok(findings)
    }
}
