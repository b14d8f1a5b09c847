//! Rows that are read without being marked, and settled only if they are still as they were
//! read. An optimistic status column, a queue and a shadow table all work this way.

mod settle;

use std::ops::ControlFlow;

use async_trait::async_trait;

pub use settle::{Disposal, Terms, numbers};

use super::selection::{Projection, Selection, Sweep, names_of};
use super::{Backlog, Batch, Context, Passing, Pick, Sink};
use crate::config::Trigger;
use crate::db::{Action, Change, Column, Rows, Select, Session, Sql, Table, sql};
use crate::model::{Doing, Error, Event, Identifier, Item, Key, Result, Row, Value, digest};
use crate::payload::Layout;

/// How a row tells its event.
pub enum Events {
    Always(Event),
    /// By its waiting value.
    Status(Column, [i64; 3]),
    /// By a word, a letter or a digit.
    Named(Column),
}

impl Events {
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
pub enum Version {
    /// By these of its columns, byte for byte.
    Content(Vec<Column>),
    /// By the database's own version of the row.
    Row(Column),
    /// By a number of its own: the row is an entry of a log, and never changes.
    Sequence(Column),
}

pub struct Unmarked<'a> {
    context: &'a Context,
    pub selection: Selection,
    pub filter: Sql,
    events: Events,
    pub version: Version,
    disposal: Disposal,
    passing: Passing,
    /// The values before an update or a delete, beside each column that is sent.
    pub old: Vec<Column>,
    pub sweep: Option<&'a tokio::sync::Mutex<Sweep>>,
}

/// Where the parts of an item are in a row that was read.
struct Places {
    columns: Vec<Column>,
    key: Vec<usize>,
    event: Option<usize>,
    version: Vec<usize>,
    old: Vec<usize>,
}

impl<'a> Unmarked<'a> {
    pub fn new(
        context: &'a Context,
        selection: Selection,
        filter: Sql,
        events: Events,
        disposal: Disposal,
        passing: Passing,
    ) -> Self {
        // Rows of one transaction share a version, so only a sure key tells them apart.
        let own = selection.table.dialect.row_version(&selection.table).filter(|_| selection.has_unique_key());
        let version = own.map_or_else(|| Version::Content(selection.table.columns.clone()), Version::Row);
        Self { context, selection, filter, events, version, disposal, passing, old: Vec::new(), sweep: None }
    }

    pub fn existence(&self) -> Sql {
        Session::existence(&self.selection.table, self.filter.clone(), None).reusable().to_sql()
    }

    pub async fn backlog(&self, session: &mut Session) -> Result<Backlog> {
        Ok(Backlog {
            waiting: session.count(&self.selection.table, &self.filter).await?,
            holds_suspects: true,
            ..Backlog::default()
        })
    }

    /// Tries reading and deleting, without touching a row.
    pub async fn try_rights(&self, session: &mut Session) -> Result<()> {
        let table = &self.selection.table;
        self.selection.try_reading(session).await?;
        let nothing = Change { table, action: &Action::Delete, rows: Rows::First(1, None), guard: &sql!("1 = 0") };
        session.begin().await?;
        let tried =
            session.change(&nothing).await.doing(|| format!("trying to lock and delete rows of {}", table.name));
        tried.and(session.rollback().await)
    }

    /// With no key, a row is known by all that it holds.
    fn identity(&self) -> &[Column] {
        match self.version {
            Version::Content(_) if self.selection.key.is_empty() => &self.selection.table.columns,
            _ => &self.selection.key,
        }
    }

    fn places(&self) -> Places {
        let mut projection = Projection(self.selection.sent.clone());
        let event = match &self.events {
            Events::Always(_) => None,
            Events::Status(column, _) | Events::Named(column) => Some(projection.place(column)),
        };
        let version = match &self.version {
            Version::Content(columns) => projection.places(columns),
            Version::Row(column) | Version::Sequence(column) => vec![projection.place(column)],
        };
        Places {
            key: projection.places(self.identity()),
            old: projection.places(&self.old),
            event,
            version,
            columns: projection.0,
        }
    }

    fn event(&self, places: &Places, row: &Row) -> Option<Event> {
        match &self.events {
            Events::Always(event) => Some(*event),
            Events::Status(_, waiting) => Event::among(&row[places.event?], *waiting),
            Events::Named(_) => Event::spelled(&row[places.event?].to_text()),
        }
    }

    fn item(&self, places: &Places, row: &Row) -> Result<Item> {
        let key = Key::pick(row, &places.key);
        let event = self.event(places, row).ok_or_else(|| {
            let row = if self.has_key() { format!("the row {key}") } else { "the next row".into() };
            Error::setup(format!(
                "{row} names no event; its event column must hold INSERT, UPDATE or DELETE (or I, U, D, or 1, 2, 3)"
            ))
        })?;
        let version = match &self.version {
            Version::Content(_) if places.version.iter().copied().eq(0..places.version.len()) => {
                digest(&row[..places.version.len()])
            }
            Version::Content(_) => digest(&Key::pick(row, &places.version).0),
            Version::Row(column) | Version::Sequence(column) => {
                let number = row[places.version[0]]
                    .as_integer()
                    .ok_or_else(|| Error::setup(format!("{} must hold a whole number in every row", column.name)))?;
                number.cast_unsigned().into()
            }
        };
        Ok(Item::new(key, event, version))
    }

    /// One statement. Returns the last key taken.
    async fn scan(&self, session: &mut Session, filter: Sql, pick: &Pick<'_>, sink: &mut Sink) -> Result<Option<Key>> {
        let (places, sent) = (self.places(), self.selection.sent.len());
        let in_sequence = matches!(self.version, Version::Sequence(_));
        // A suspect holds back any number of later changes to its key.
        let limit = pick.reach().filter(|_| !in_sequence || pick.skip.is_empty());
        let order = if let Version::Sequence(column) = &self.version {
            Some(column.reference.clone())
        } else {
            self.selection.order()
        };
        let mut last = None;
        let take = |mut row: Row| {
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
            if pick.skip.covers(&item) || in_sequence && pick.skip.suspects(&item.key) {
                return Ok(ControlFlow::Continue(()));
            }
            let old = (!places.old.is_empty() && item.event != Event::Insert).then(|| Key::pick(&row, &places.old).0);
            let flow = sink.push(&item, &row[..sent], old.as_deref())?;
            if !sink.more {
                last = Some(item.key);
            }
            Ok(if sink.more && limit.is_none() { ControlFlow::Break(()) } else { flow })
        };
        let table = &self.selection.table;
        session
            .read(&Select::new(table, &places.columns, filter).order(order).limit(limit), take)
            .await
            .doing(|| format!("reading {}", table.name))?;
        // Versions from different snapshots must not be settled together.
        sink.seal();
        Ok(last)
    }

    async fn read_only(&self, session: &mut Session, only: &[Item], pick: &Pick<'_>, sink: &mut Sink) -> Result<()> {
        let dialect = self.selection.table.dialect;
        let (columns, keys) = match &self.version {
            Version::Sequence(column) => (std::slice::from_ref(column), numbers(only)),
            _ => (self.identity(), Item::keys(only)),
        };
        for keys in keys.chunks(dialect.keys_per_statement(columns)) {
            if !sink.more {
                self.scan(session, sql!(dialect.keys_in(columns, keys), " AND ", self.filter), pick, sink).await?;
            }
        }
        Ok(())
    }

    /// For a status column, whose settled rows stay in the way of a walk in key order.
    async fn read_sweeping(
        &self,
        session: &mut Session,
        sweep: &mut Sweep,
        status: &Column,
        pick: &Pick<'_>,
        sink: &mut Sink,
    ) -> Result<()> {
        let (selection, filter) = (&self.selection, &self.filter);
        let (table, key) = (&selection.table, &selection.key);
        let mut last = None;
        if let Some(at) = sweep.position(pick.resume && selection.is_in_key_order()) {
            last = self.scan(session, sql!(filter, " AND ", table.dialect.after(key, &at.0)), pick, sink).await?;
            if last.is_some() && !sink.more {
                let all = sink.rows() as usize + pick.skip.len();
                let by_index = status.indexed.then(|| status.reference.clone());
                sink.more = session
                    .select(&Select::new(table, &[], filter.clone()).order(by_index).limit(all + 1))
                    .await?
                    .len()
                    > all;
            }
        }
        if sink.rows() == 0 {
            last = match selection.few(session, key, filter, status).await? {
                Some(few) if few.is_empty() => None,
                Some(few) => {
                    self.scan(
                        session,
                        sql!(
                            table.dialect.keys_in(key, &few.into_iter().map(Key).collect::<Vec<_>>()),
                            " AND ",
                            filter
                        ),
                        pick,
                        sink,
                    )
                    .await?
                }
                None => self.scan(session, filter.clone(), pick, sink).await?,
            };
        }
        sweep.move_to(last.filter(|_| sink.more));
        Ok(())
    }
}

#[async_trait]
impl Batch for Unmarked<'_> {
    fn layout(&self) -> Layout {
        let event_in_status = matches!(&self.events, Events::Status(column, _) if self.selection.sent.contains(column));
        Layout { event_in_status, ..self.selection.layout() }
    }

    fn terms(&self) -> super::Terms {
        let known_by = match &self.version {
            Version::Content(_) if self.selection.key.is_empty() => settle::KnownBy::Twins,
            Version::Content(_) => settle::KnownBy::Content,
            Version::Row(_) => settle::KnownBy::RowVersion,
            Version::Sequence(column) => settle::KnownBy::Sequence(Identifier::exact(&column.name)),
        };
        let (table, key) = (self.selection.table.exact_name(), names_of(self.identity()));
        let compared = match &self.version {
            Version::Content(columns) if *columns != self.selection.table.columns => Some(names_of(columns)),
            _ => None,
        };
        super::Terms::Unmarked(Terms { table, key, known_by, compared, disposal: self.disposal.clone() })
    }

    fn table(&self) -> Option<&Table> {
        Some(&self.selection.table)
    }

    fn has_key(&self) -> bool {
        !self.selection.key.is_empty()
    }

    fn passing(&self) -> Passing {
        self.passing
    }

    async fn read(&mut self, pick: &Pick<'_>, sink: &mut Sink) -> Result<()> {
        let session = &mut self.context.database.session().await?;
        match (pick.only, self.sweep, &self.events) {
            (Some(only), ..) => self.read_only(session, only, pick, sink).await,
            (None, Some(sweep), Events::Status(status, _)) => {
                self.read_sweeping(session, &mut *sweep.lock().await, status, pick, sink).await
            }
            _ => self.scan(session, self.filter.clone(), pick, sink).await.map(drop),
        }
    }
}
