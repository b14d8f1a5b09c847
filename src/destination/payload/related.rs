//! Rows of another table that go inside each row.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use super::form::PayloadColumn;
use super::link::{RelatedLink, fitted};
use crate::config::{RelatedSettings, Trigger};
use crate::db::{Column, Database, Select, Session, Sql, Table, sql};
use crate::model::{Change, ChangeIndexes, Error, Finding, Key, Result, Row, Value};
use crate::rules::ColumnPlan;
use crate::spool::{RowLayout, Spool};

pub(super) struct RelatedTable {
    pub name: String,
    /// Whether a row has one such at most, which is then no list.
    pub is_parent: bool,
    pub fields: Vec<PayloadColumn>,
    table: Table,
    /// Its columns that must equal those of the trigger's rows at `own`.
    link: Vec<Column>,
    own: Vec<usize>,
    /// The columns that are read, and what the rules make of them.
    read: Vec<Column>,
    plan: ColumnPlan,
    order: Option<String>,
    /// The `where` of a capture that reads this table too.
    filter: Option<String>,
}

/// A relation's rows for one batch, by the text of their link.
pub(super) type RelatedRows = HashMap<Vec<String>, LinkedRows>;

/// The rows that share one link.
#[derive(Default)]
pub(super) struct LinkedRows {
    pub rows: Vec<Row>,
    pub bytes: u64,
    /// They are past `max-row-bytes` together, and none is kept.
    pub is_too_large: bool,
}

static NO_ROWS: LinkedRows = LinkedRows { rows: Vec::new(), bytes: 0, is_too_large: false };

/// The bytes that a relation's rows may take.
#[derive(Clone, Copy)]
pub(super) struct ByteBudget {
    pub for_one_link: u64,
    /// Unless they have one link.
    pub for_all: u64,
}

/// One try at reading the rows of some keys.
struct RelatedRead {
    related: RelatedRows,
    room: ByteBudget,
    /// Of all that has come, kept or not.
    bytes: u64,
    has_stray: bool,
}

impl RelatedRead {
    fn new(keys: &[Key], room: ByteBudget) -> Self {
        let related = keys.iter().map(|key| (text_of(&key.0), LinkedRows::default())).collect();
        let for_all = if keys.len() == 1 { room.for_one_link } else { room.for_all };
        Self { related, room: ByteBudget { for_all, ..room }, bytes: 0, has_stray: false }
    }

    fn is_full(&self) -> bool {
        self.bytes > self.room.for_all
    }

    fn add(&mut self, link: &[String], row: Row, is_too_large: bool) -> ControlFlow<()> {
        let bytes = row.iter().map(|value| value.size() as u64 + 8).sum::<u64>() + 24;
        self.bytes += bytes;
        match self.related.get_mut(link) {
            Some(linked) => {
                linked.bytes += bytes;
                linked.is_too_large |= is_too_large || linked.bytes > self.room.for_one_link;
                if linked.is_too_large {
                    linked.rows = Vec::new();
                } else {
                    linked.rows.push(row);
                }
            }
            None => self.has_stray = true,
        }
        if self.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// As text, since two columns that are linked need not have one type.
fn text_of(values: &[Value]) -> Vec<String> {
    values.iter().map(|value| value.to_text().into()).collect()
}

impl RelatedTable {
    /// `watched` is the trigger's own table, if it has one.
    pub async fn resolve(
        trigger: &Trigger,
        settings: &RelatedSettings,
        session: &mut Session,
        watched: Option<&Table>,
        layout: &RowLayout,
        vetted: Option<&Vec<String>>,
    ) -> Result<Self> {
        let name = settings.name.clone();

        if layout.names().any(|column| column == name) {
            return Err(Error::setup("a column that is sent has that name too; choose another"));
        }
        let RelatedLink { table, theirs: link, own, is_parent } =
            RelatedLink::resolve(settings, session, watched).await?;
        let own: Vec<usize> = own.iter().map(|own| layout.place_of(own, "on")).collect::<Result<_>>()?;
        let chain = Vec::from_iter(trigger.rule_chain());
        let is_hidden = |name: &&String| chain.iter().any(|rules| rules.hides(layout.table(trigger), name));
        if let Some(name) = own.iter().map(|place| &layout.columns[*place].name).find(is_hidden) {
            return Err(Error::setup(format!("its rows are found by {name}, which is masked; take that mask away")));
        }
        let captured = trigger
            .followed()
            .map(|capture| capture.rules_for_related(&settings.table))
            .transpose()
            .map_err(Error::setup)?;
        let (allowed, filter) = captured.flatten().map_or((None, None), |own| (own.columns, own.filter));
        let allowed = allowed.map_or(Ok(table.columns.clone()), |names| table.columns_named(&names))?;
        let columns = settings.columns.as_ref().map_or(Ok(allowed.clone()), |names| table.columns_named(names))?;
        if let Some(withheld) = columns.iter().find(|column| !allowed.contains(column)) {
            return Err(Error::setup(format!(
                "{} is not among the capture's `columns` of {}",
                withheld.name, table.name
            )));
        }
        // A column that was renamed a moment ago waits for the next batch.
        let is_vetted = |column: &Column| vetted.is_none_or(|names| names.contains(&column.name));
        let plan =
            ColumnPlan::new(&chain, Some(&settings.table), &RowLayout::of(&columns), |_, column| is_vetted(column));
        let fields = PayloadColumn::all(trigger, session, Some(&table), &plan.layout.columns).await?;
        let order = table.order_within(&link, settings.order_by.as_deref());
        Ok(Self { name, is_parent, fields, table, link, own, read: columns, plan, order, filter })
    }

    /// None if the change can have no such rows.
    fn key_of(&self, change: &Change) -> Option<Key> {
        fitted(&self.link, self.own.iter().map(|place| change.values.get(*place)))
    }

    /// None if the change's rows are not among those that were read.
    pub fn linked<'a>(&self, related: &'a RelatedRows, change: &Change) -> Option<&'a LinkedRows> {
        self.key_of(change).map_or(Some(&NO_ROWS), |key| related.get(&text_of(&key.0)))
    }

    pub fn among<'a>(&self, related: &'a RelatedRows, change: &Change) -> Result<&'a [Row]> {
        let name = &self.name;
        match self.linked(related, change) {
            Some(LinkedRows { rows, is_too_large: false, .. }) => Ok(rows),
            Some(_) => Err(Error::rejected(format!("its rows of `related.{name}` are larger than `max-row-bytes`"))),
            None => Err(Error::setup(format!("the rows of `related.{name}` do not fit in `max-bytes`"))),
        }
    }

    /// The columns that are read, then those of the link.
    fn columns(&self) -> Vec<Column> {
        [&self.read[..], &self.link].concat()
    }

    /// Adds the rows of `keys`, until `reading` is full.
    async fn read_into(&self, session: &mut Session, keys: &[Key], reading: &mut RelatedRead) -> Result<()> {
        let dialect = self.table.dialect;
        let columns = self.columns();
        for keys in keys.chunks(dialect.keys_per_statement(&self.link)) {
            if reading.is_full() {
                break;
            }
            let parts =
                [dialect.keys_in(&self.link, keys)].into_iter().chain(self.filter.as_deref().map(Sql::enclosed));
            let select = Select::new(&self.table, &columns, Sql::join(parts, " AND "));
            let select = select.order(self.order.clone()).sparing(reading.room.for_one_link);
            let only = (keys.len() == 1).then(|| text_of(&keys[0].0));
            let add = |mut row: Row| {
                let is_too_large = row.contains(&Value::TooLarge);
                let link = text_of(&row.split_off(self.read.len()));
                Ok(reading.add(only.as_ref().unwrap_or(&link), self.plan.row(&row), is_too_large))
            };
            session.read(&select, add).await?;
        }
        Ok(())
    }

    async fn try_reading(&self, database: &Database, keys: &[Key], room: ByteBudget) -> Result<RelatedRead> {
        let session = &mut database.session().await?;
        let mut reading = RelatedRead::new(keys, room);
        self.read_into(session, keys, &mut reading).await?;
        if !reading.is_full() && (reading.has_stray || self.may_be_conflated(session, keys, &reading.related).await?) {
            // The database calls values equal that are spelt differently, so only it can pair them.
            reading = RelatedRead::new(keys, room);
            for key in keys {
                self.read_into(session, std::slice::from_ref(key), &mut reading).await?;
            }
        }
        Ok(reading)
    }

    /// The rows of the first change at `places`, and of as many after it as there is room for.
    pub async fn read(
        &self,
        database: &Database,
        spool: &Spool,
        places: &ChangeIndexes,
        room: ByteBudget,
    ) -> Result<RelatedRows> {
        let mut seen = HashSet::new();
        let mut keys = Vec::new();
        spool.replay(places, |_, change| {
            keys.extend(self.key_of(change).filter(|key| seen.insert(text_of(&key.0))));
            Ok(true)
        })?;
        let mut related = RelatedRows::new();
        while !keys.is_empty() {
            let reading = self.try_reading(database, &keys, room).await?;
            if !reading.is_full() {
                related.extend(reading.related);
                break;
            }
            let reached = reading.related.values().filter(|linked| linked.bytes > 0).count();
            let before = keys.len();
            related.extend(reading.related.into_iter().filter(|(_, linked)| linked.is_too_large));
            keys.retain(|key| !related.contains_key(&text_of(&key.0)));
            if keys.len() == before {
                keys.truncate((before / 2).min(reached.saturating_sub(1)).max(1));
            }
        }
        Ok(related)
    }

    /// Whether rows that were paired with one of `keys` may belong to another too, as by a collation.
    async fn may_be_conflated(&self, session: &mut Session, keys: &[Key], related: &RelatedRows) -> Result<bool> {
        if keys.iter().flat_map(|key| &key.0).all(|value| matches!(value, Value::Integer(_) | Value::Bytes(_))) {
            return Ok(false);
        }
        let mut seen = HashSet::new();
        let folded = |link: &Vec<String>| Vec::from_iter(link.iter().map(|text| text.trim_end().to_lowercase()));
        let alone = Vec::from_iter(keys.iter().filter(|key| related[&text_of(&key.0)].bytes == 0).cloned());
        if !related.keys().all(|link| seen.insert(folded(link))) {
            return Ok(true);
        }
        let dialect = self.table.dialect;
        for some in alone.chunks(dialect.keys_per_statement(&self.link)).filter(|_| alone.len() < keys.len()) {
            if session.exists(&self.table, dialect.keys_in(&self.link, some), None).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn check(&self, database: &Database) -> Result<Option<Finding>> {
        let session = &mut database.session().await?;
        let table = &self.table;
        session.select(&Select::new(table, &self.columns(), sql!("1 = 0")).order(self.order.clone())).await?;
        let hidden = table.dialect.hidden_rows(session, table, &["SELECT"]).await?;
        let harm = format!("each batch reads the whole table for `related.{}`", self.name);
        let has_index = self.link.iter().any(|column| column.indexed);
        Ok(hidden.or(table.missing_index(&self.link[0], &harm).filter(|_| !has_index)))
    }
}
