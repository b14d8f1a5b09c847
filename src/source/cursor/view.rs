//! The table in the cursor's order, and the reads that a cursor makes of it.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use super::position::{CursorPosition, LateCommitRange, place_of, versions};
use crate::config::CursorSettings;
use crate::db::{Column, Select, Session, Sql, sql};
use crate::model::{ChangeRef, Error, ErrorContext, Event, Key, Result, Row, Value, digest};
use crate::source::SourceContext;
use crate::source::pick::take_one;
use crate::source::selection::{Projection, TableSelection, order_of};

#[derive(Clone)]
pub struct CursorTable {
    pub selection: TableSelection,
    /// The user's columns, then the rest of the key, to break ties.
    pub order: Vec<Column>,
    /// How many of them are the user's.
    pub chosen: usize,
    event: Event,
    max_row_bytes: u64,
}

/// A row that was read, with its place in the order.
pub struct CursorRow {
    pub item: ChangeRef,
    pub place: Key,
    /// The values that are sent.
    pub values: Row,
}

impl CursorTable {
    pub async fn resolve(session: &mut Session, context: &SourceContext, settings: &CursorSettings) -> Result<Self> {
        let selection = TableSelection::resolve(session, &settings.table).await?;
        let mut order = Projection(
            settings
                .columns
                .as_ref()
                .map_or_else(|| Ok(selection.key.clone()), |names| selection.table.columns_named(names))?,
        );
        let chosen = order.0.len();
        if chosen == 0 {
            return Err(Error::setup(format!(
                "{} has no key for the cursor to follow; set `cursor.columns`",
                selection.table.name
            )));
        }
        order.places(&selection.key);
        let event = context.trigger.events[0];
        let max_row_bytes = context.trigger.max_row_bytes;
        Ok(Self { selection, order: order.0, chosen, event, max_row_bytes })
    }

    pub fn identity(&self) -> String {
        format!("{}{}", self.selection.table.name, self.ordering())
    }

    pub fn ordering(&self) -> String {
        format!(" by {}", self.order.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", "))
    }

    pub fn columns_digest(&self) -> u64 {
        digest(&self.selection.sent.iter().map(|column| Value::text(&column.name)).collect::<Vec<_>>()) as u64
    }

    /// A cursor on the key alone follows new rows, and what becomes of them later is no change to it.
    pub fn follows_key(&self) -> bool {
        self.order.len() == self.selection.key.len()
    }

    /// Whether no row can come between two that are numbered one after the other.
    pub fn is_numbered(&self) -> bool {
        matches!(self.order.as_slice(), [column] if column.range.is_some()) && self.selection.has_unique_key()
    }

    /// The rows beyond `at`.
    pub fn after(&self, at: Option<&Key>) -> Sql {
        let placed =
            self.order.iter().filter(|column| column.nullable).map(|column| sql!(column.reference, " IS NOT NULL"));
        let beyond =
            at.map_or(sql!("1 = 1"), |at| self.selection.table.dialect.after(&self.order[..at.0.len()], &at.0));
        let is_due = super::time::is_due(&self.selection.table, &self.order[0]);
        self.selection.narrowed(Sql::join([beyond].into_iter().chain(placed).chain(is_due), " AND "))
    }

    /// The rows that `after` leaves out until their time comes. None if the cursor follows no time.
    pub fn dated_ahead(&self) -> Option<Sql> {
        let is_due = super::time::is_due(&self.selection.table, &self.order[0])?;
        Some(self.selection.narrowed(sql!("NOT (", is_due, ")")))
    }

    fn within(&self, stretch: &LateCommitRange) -> Sql {
        let dialect = self.selection.table.dialect;
        let through = &stretch.through.0;
        let tied = (through.len() > 1).then(|| sql!(" AND NOT (", dialect.after(&self.order, through), ")"));
        // Where the whole stretch ties in the first columns, the next one bounds the index's range.
        let after = stretch.after.as_ref().map_or(&[][..], |after| &after.0);
        let same = after.iter().zip(through).take(through.len() - 1).take_while(|(from, to)| from == to).count();
        let ties =
            self.order.iter().zip(&through[..same]).map(|(column, value)| sql!(dialect.equals(column, value), " AND "));
        let from = after
            .get(same)
            .filter(|_| same > 0)
            .map(|_| sql!(dialect.after(&self.order[same..after.len()], &after[same..]), " AND "));
        let up_to = dialect.up_to(&self.order[same], &through[same]);
        sql!("(", self.after(stretch.after.as_ref()), " AND ", Sql::join(ties, ""), from, up_to, tied, ")")
    }

    /// Reads in the cursor's order, or against it. Without `values`, only what tells the version.
    pub async fn read(
        &self,
        session: &mut Session,
        read: CursorQuery,
        mut take: impl FnMut(CursorRow) -> Result<ControlFlow<()>> + Send,
    ) -> Result<()> {
        let TableSelection { table, sent, key, .. } = &self.selection;
        let sent = if read.values || !self.follows_key() { sent.as_slice() } else { &[] };
        let mut projection = Projection(sent.to_vec());
        let key = projection.places(key);
        let order = projection.places(&self.order);
        let backwards =
            || self.order.iter().map(|column| format!("{} DESC", column.reference)).collect::<Vec<_>>().join(", ");
        let select = Select::new(table, &projection.0, read.filter)
            .order(if read.backwards { Some(backwards()) } else { order_of(&self.order) })
            .limit(read.limit)
            .sparing(self.max_row_bytes);
        let found = |mut row: Row| {
            let key = Key::pick(&row, &key);
            let place = Key::pick(&row, &order);
            row.truncate(sent.len());
            let content = if self.follows_key() { 0 } else { digest(&row) as u64 };
            take(CursorRow {
                item: ChangeRef::new(key, self.event, place_of(digest(&place.0)) | u128::from(content)),
                place,
                values: row,
            })
        };
        session.read(&select, found).await.doing(|| format!("reading {}", table.name))
    }

    /// The places and versions of the last rows, last first.
    pub async fn newest(&self, session: &mut Session, rows: usize) -> Result<Vec<(Key, u128)>> {
        let mut newest = Vec::new();
        let keep = |found: CursorRow| {
            newest.push((found.place, found.item.version));
            Ok(ControlFlow::Continue(()))
        };
        let read =
            CursorQuery { limit: Some(rows), values: false, backwards: true, ..CursorQuery::of(self.after(None)) };
        self.read(session, read, keep).await.map(|()| newest)
    }

    /// Hands `take` the rows within `stretches`, which are gaps or one stretch, each with whether it
    /// was not sent. It reads far enough to find `limit` such.
    pub async fn read_late(
        &self,
        context: &SourceContext,
        position: &CursorPosition,
        stretches: &[&LateCommitRange],
        (limit, values): (Option<usize>, bool),
        mut take: impl FnMut(CursorRow, bool) -> Result<ControlFlow<()>> + Send,
    ) -> Result<()> {
        let first = stretches[0];
        // Digests that were taken of other columns still tell which rows were sent.
        let by_place = position.columns.0 != self.columns_digest() || first.serial < position.columns.1;
        let known_as = |version| if by_place { place_of(version) } else { version };
        let digests =
            if first.rows > 0 { context.ledger.position(&context.trigger.name, first.serial).await? } else { None };
        let has_key = !self.selection.key.is_empty();
        let renewed: HashSet<u128> =
            position.late.iter().filter(|_| has_key).map(|(_, version)| place_of(*version)).collect();
        let mut sent: HashMap<u128, usize> = HashMap::new();
        let at_first =
            versions(digests.as_deref().unwrap_or_default()).filter(|version| !renewed.contains(&place_of(*version)));
        at_first
            .chain(position.late.iter().map(|(_, version)| *version))
            .for_each(|version| *sent.entry(known_as(version)).or_default() += 1);

        let limit = limit.map(|limit| limit + sent.values().sum::<usize>());
        let read = CursorQuery {
            values,
            limit,
            ..CursorQuery::of(Sql::join(stretches.iter().map(|stretch| self.within(stretch)), " OR "))
        };
        let unsent = |found: CursorRow| {
            let is_late = !take_one(&mut sent, &known_as(found.item.version));
            take(found, is_late)
        };
        self.read(&mut context.database.session().await?, read, unsent).await
    }
}

pub struct CursorQuery {
    pub filter: Sql,
    pub limit: Option<usize>,
    pub values: bool,
    pub backwards: bool,
}

impl CursorQuery {
    pub fn of(filter: Sql) -> Self {
        Self { filter, limit: None, values: true, backwards: false }
    }
}

/// `stretches` as `read_late` takes them.
pub fn in_groups<'a>(stretches: &[&'a LateCommitRange]) -> Vec<Vec<&'a LateCommitRange>> {
    let (gaps, others): (Vec<_>, Vec<_>) = stretches.iter().copied().partition(|stretch| stretch.rows == 0);
    gaps.chunks(50).chain(others.chunks(1)).map(<[_]>::to_vec).collect()
}
