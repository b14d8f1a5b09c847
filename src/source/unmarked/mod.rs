//! Rows that are read without being marked, and acknowledged only if they are still as they were
//! read. An optimistic status column, a queue and a shadow table all work this way.

mod acknowledge;

use std::ops::ControlFlow;

use async_trait::async_trait;

pub use acknowledge::{AfterDelivery, UnmarkedAckPlan, numbers};

use super::selection::{Projection, TableSelection, names_of};
use super::sweep::KeySweep;
use super::{Backlog, BatchBuilder, BatchReader, ReadQuery, SourceContext};
use crate::config::Trigger;
use crate::db::{Column, RowWrite, Select, Session, Sql, Table, TargetRows, WriteAction, ranges_of, sql};
use crate::model::{
    Change, ChangeRef, Error, ErrorContext, Event, Identifier, Key, Result, Row, SourceCapabilities, Value, digest,
};
use crate::spool::RowLayout;

/// How a row tells its event.
pub enum EventColumn {
    Always(Event),
    /// By its waiting value.
    Status(Column, [i64; 3]),
    /// By a word, a letter or a digit.
    Named(Column),
}

impl EventColumn {
    pub fn of(column: Option<&Column>, trigger: &Trigger) -> Self {
        column.map_or(Self::Always(trigger.events[0]), |column| Self::Named(column.clone()))
    }

    /// The condition that a row is not of an event that the trigger leaves to others. One that
    /// names no event at all is read, so that it is reported.
    pub fn watched(&self, table: &Table, trigger: &Trigger) -> Sql {
        let others = Event::ALL.into_iter().filter(|event| !trigger.events.contains(event)).flat_map(Event::spellings);
        let others = Sql::join(others.map(|word| format!("'{word}'")), ", ");
        match self {
            Self::Named(column) if !others.text().is_empty() => sql!(
                "(",
                column.reference,
                " IS NULL OR ",
                table.dialect.in_upper_case(column),
                " NOT IN (",
                others,
                "))"
            ),
            _ => sql!("1 = 1"),
        }
    }
}

/// How a row is known to be the one that was read.
pub enum VersionCheck {
    /// By these of its columns, byte for byte.
    Content(Vec<Column>),
    /// By the database's own version of the row.
    Row(Column),
    /// By a number of its own: the row is an entry of a log, and never changes.
    Sequence(Column),
}

pub struct UnmarkedReader<'a> {
    context: &'a SourceContext,
    pub selection: TableSelection,
    pub filter: Sql,
    events: EventColumn,
    pub version: VersionCheck,
    disposal: AfterDelivery,
    rules: SourceCapabilities,
    /// The values before an update or a delete, beside each column that is sent.
    pub old: Vec<Column>,
    pub sweep: Option<&'a tokio::sync::Mutex<KeySweep>>,
}

/// Where the parts of an item are in a row that was read.
struct ColumnIndexes {
    columns: Vec<Column>,
    key: Vec<usize>,
    event: Option<usize>,
    version: Vec<usize>,
    old: Vec<usize>,
}

impl<'a> UnmarkedReader<'a> {
    pub fn new(
        context: &'a SourceContext,
        selection: TableSelection,
        filter: Sql,
        events: EventColumn,
        disposal: AfterDelivery,
        rules: SourceCapabilities,
    ) -> Self {
        // Rows of one transaction share a version, so only a sure key tells them apart.
        let own = selection.table.dialect.row_version(&selection.table).filter(|_| selection.has_unique_key());
        let version = own.map_or_else(|| VersionCheck::Content(selection.table.columns.clone()), VersionCheck::Row);
        Self { context, selection, filter, events, version, disposal, rules, old: Vec::new(), sweep: None }
    }

    pub fn existence(&self) -> Sql {
        Session::existence(&self.selection.table, self.filter.clone(), None).reusable().to_sql()
    }

    pub async fn backlog(&self, session: &mut Session) -> Result<Backlog> {
        Ok(Backlog {
            waiting: session.count(&self.selection.table, &self.filter).await?,
            holds_set_aside: true,
            ..Backlog::default()
        })
    }

    /// Tries reading and deleting, without touching a row.
    pub async fn try_rights(&self, session: &mut Session) -> Result<()> {
        let table = &self.selection.table;
        self.selection.try_reading(session).await?;
        let nothing =
            RowWrite { table, action: &WriteAction::Delete, rows: TargetRows::First(1, None), guard: &sql!("1 = 0") };
        session.begin().await?;
        let tried =
            session.change(&nothing).await.doing(|| format!("trying to lock and delete rows of {}", table.name));
        tried.and(session.rollback().await)
    }

    /// With no key, a row is known by all that it holds.
    fn identity(&self) -> &[Column] {
        match self.version {
            VersionCheck::Content(_) if self.selection.key.is_empty() => &self.selection.table.columns,
            _ => &self.selection.key,
        }
    }

    /// The length past which values are not read. A row with no sure key is found again by all of them.
    fn spared(&self) -> Option<u64> {
        let is_found_by_values = matches!(self.version, VersionCheck::Content(_)) && !self.selection.has_unique_key();
        let bytes = self.context.trigger.max_row_bytes;
        (!is_found_by_values && bytes != Trigger::DEFAULT_MAX_ROW_BYTES).then_some(bytes)
    }

    fn places(&self) -> ColumnIndexes {
        let mut projection = Projection(self.selection.sent.clone());
        let event = match &self.events {
            EventColumn::Always(_) => None,
            EventColumn::Status(column, _) | EventColumn::Named(column) => Some(projection.place(column)),
        };
        let version = match &self.version {
            VersionCheck::Content(columns) => projection.places(columns),
            VersionCheck::Row(column) | VersionCheck::Sequence(column) => vec![projection.place(column)],
        };
        ColumnIndexes {
            key: projection.places(self.identity()),
            old: projection.places(&self.old),
            event,
            version,
            columns: projection.0,
        }
    }

    fn event(&self, places: &ColumnIndexes, row: &Row) -> Option<Event> {
        match &self.events {
            EventColumn::Always(event) => Some(*event),
            EventColumn::Status(_, waiting) => Event::among(&row[places.event?], *waiting),
            EventColumn::Named(_) => Event::spelled(&row[places.event?].to_text()),
        }
    }

    fn item(&self, places: &ColumnIndexes, row: &Row) -> Result<ChangeRef> {
        let key = Key::pick(row, &places.key);
        let event = self.event(places, row).ok_or_else(|| {
            let can_be_named = self.rules.has_key && !self.context.trigger.may_hash_its_key();
            let row = if can_be_named { format!("the row {key}") } else { "the next row".into() };
            Error::setup(format!(
                "{row} names no event; its event column must hold INSERT, UPDATE or DELETE (or I, U, D, or 1, 2, 3)"
            ))
        })?;
        let version = match &self.version {
            VersionCheck::Content(_) if places.version.iter().copied().eq(0..places.version.len()) => {
                digest(&row[..places.version.len()])
            }
            VersionCheck::Content(_) => digest(&Key::pick(row, &places.version).0),
            VersionCheck::Row(column) | VersionCheck::Sequence(column) => {
                let number = row[places.version[0]]
                    .as_integer()
                    .ok_or_else(|| Error::setup(format!("{} must hold a whole number in every row", column.name)))?;
                number.cast_unsigned().into()
            }
        };
        Ok(ChangeRef::new(key, event, version))
    }

    /// The columns that the rows are read in the order of, and the values that `items` have there.
    fn ordered_by(&self, items: &[ChangeRef]) -> (&[Column], Vec<Key>) {
        match &self.version {
            VersionCheck::Sequence(column) => (std::slice::from_ref(column), numbers(items)),
            _ => (self.identity(), ChangeRef::keys(items)),
        }
    }

    fn above(&self, last: &ChangeRef) -> Sql {
        let (columns, keys) = self.ordered_by(std::slice::from_ref(last));
        self.selection.table.dialect.after(columns, &keys[0].0)
    }

    /// The conditions of the statements that read the picked rows, each with how many it must ask for.
    pub fn reads(&self, pick: &ReadQuery<'_>) -> Vec<(Sql, Option<usize>)> {
        let dialect = self.selection.table.dialect;
        if let Some(only) = pick.only {
            let (columns, keys) = self.ordered_by(only);
            let read = |keys| (sql!(dialect.keys_in(columns, keys), " AND ", self.filter), None);
            return keys.chunks(dialect.keys_per_statement(columns)).map(read).collect();
        }
        let watermark = pick.skip.watermark.as_ref().map(|last| sql!(" AND ", self.above(last)));
        let (columns, in_flight) = self.ordered_by(&pick.skip.in_flight);
        // From the lowest row, as one that commits late must not be overtaken by its own key.
        match ranges_of(columns, &in_flight).filter(|_| !in_flight.is_empty()) {
            Some(taken) => {
                vec![(
                    sql!(self.filter, watermark, " AND NOT ", taken),
                    pick.reach().map(|reach| reach - in_flight.len()),
                )]
            }
            None => vec![(sql!(self.filter, watermark), pick.reach())],
        }
    }

    /// One statement.
    async fn scan(
        &self,
        session: &mut Session,
        filter: Sql,
        limit: Option<usize>,
        sink: &mut BatchBuilder<'_>,
    ) -> Result<()> {
        let places = self.places();
        let sent = self.selection.sent.len();
        let mut count = 0;
        let order = match &self.version {
            VersionCheck::Sequence(column) => Some(column.reference.clone()),
            _ => self.selection.order(),
        };
        let take = |mut row: Row| {
            count += 1;
            // A table made by hand may keep a deleted row among the old values alone.
            if !places.old.is_empty()
                && row[..sent].iter().all(|value| *value == Value::Null)
                && self.event(&places, &row) == Some(Event::Delete)
            {
                let old = Key::pick(&row, &places.old).0;
                row[..sent].clone_from_slice(&old);
            }
            let item = match self.item(&places, &row) {
                Ok(item) => item,
                Err(error) if sink.rows() == 0 => return Err(error),
                // The rows before it go first.
                Err(_) => {
                    sink.more = true;
                    return Ok(ControlFlow::Break(()));
                }
            };
            let old = (!places.old.is_empty() && item.event != Event::Insert).then(|| Key::pick(&row, &places.old).0);
            let former_key = old.as_ref().and_then(|old| Change::former_key(&item, old, &places.key));
            row.truncate(sent);
            sink.push(Change { old, former_key, ..Change::new(item, row) })
        };
        let table = &self.selection.table;
        session
            .read(&Select::new(table, &places.columns, filter).order(order).limit(limit).sparing(self.spared()), take)
            .await
            .doing(|| format!("reading {}", table.name))?;
        sink.more |= Some(count) == limit;
        // Versions from different snapshots must not be acknowledged together.
        sink.seal();
        Ok(())
    }

    /// For a status column, whose acknowledged rows stay in the way of a walk in key order.
    async fn read_sweeping(
        &self,
        session: &mut Session,
        sweep: &mut KeySweep,
        status: &Column,
        pick: &ReadQuery<'_>,
        sink: &mut BatchBuilder<'_>,
    ) -> Result<()> {
        let selection = &self.selection;
        let mut filter = self.filter.clone();
        let dialect = selection.table.dialect;
        let key = &selection.key;
        if let Some(at) = sweep.position(pick.resume && selection.is_in_key_order()) {
            let reach = pick.reach().map(|reach| reach - pick.skip.in_flight.len());
            self.scan(session, sql!(filter, " AND ", dialect.after(key, &at.0)), reach, sink).await?;
            filter = sql!(filter, " AND NOT (", dialect.after(key, &at.0), ")");
        }
        // At the end of the table, the batch is filled up from its start.
        if !sink.more {
            match selection.few(session, key, &filter, status).await? {
                Some(few) if few.is_empty() => {}
                Some(few) => {
                    let keys: Vec<Key> = few.into_iter().map(Key).collect();
                    self.scan(session, sql!(dialect.keys_in(key, &keys), " AND ", filter), None, sink).await?;
                }
                None => self.scan(session, filter, pick.reach().map(|reach| reach - sink.rows()), sink).await?,
            }
        }
        sweep.move_to(sink.last().filter(|_| sink.more).map(|last| last.key.clone()));
        Ok(())
    }
}

#[async_trait]
impl BatchReader for UnmarkedReader<'_> {
    fn layout(&self) -> RowLayout {
        let layout = RowLayout { has_old: !self.old.is_empty(), ..self.selection.layout() };
        if let EventColumn::Status(column, _) = &self.events { layout.with_status(column) } else { layout }
    }

    fn terms(&self) -> super::AckPlan {
        let known_by = match &self.version {
            VersionCheck::Content(_) if self.selection.key.is_empty() => acknowledge::RowMatch::Twins,
            VersionCheck::Content(_) => acknowledge::RowMatch::Content,
            VersionCheck::Row(_) => acknowledge::RowMatch::RowVersion,
            VersionCheck::Sequence(column) => acknowledge::RowMatch::Sequence(Identifier::exact(&column.name)),
        };
        let table = self.selection.table.exact_name();
        let key = names_of(self.identity());
        let compared = match &self.version {
            VersionCheck::Content(columns) if *columns != self.selection.table.columns => Some(names_of(columns)),
            _ => None,
        };
        super::AckPlan::Unmarked(UnmarkedAckPlan {
            table,
            key,
            known_by,
            compared,
            spared: self.spared(),
            disposal: self.disposal.clone(),
        })
    }

    fn table(&self) -> Option<&Table> {
        Some(&self.selection.table)
    }

    fn key(&self) -> Vec<Column> {
        self.selection.key.clone()
    }

    fn rules(&self) -> SourceCapabilities {
        self.rules
    }

    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        let session = &mut self.context.database.session().await?;
        if let (None, Some(sweep), EventColumn::Status(status, _)) = (pick.only, self.sweep, &self.events) {
            return self.read_sweeping(session, &mut *sweep.lock().await, status, pick, sink).await;
        }
        for (filter, limit) in self.reads(pick) {
            if !sink.more {
                self.scan(session, filter, limit, sink).await?;
            }
        }
        Ok(())
    }

    async fn count_through(&self, last: &ChangeRef) -> Result<u64> {
        let below = sql!(self.filter, " AND NOT (", self.above(last), ")");
        self.context.database.session().await?.count(&self.selection.table, &below).await
    }
}
