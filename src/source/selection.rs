//! A trigger's `table`, `columns`, `key-columns`, `where` and `order-by`, resolved in the catalog.

use crate::config::TableSettings;
use crate::db::ddl::respelled;
use crate::db::{Column, Select, Session, Sql, Table, sql};
use crate::model::{Error, ErrorContext, Event, Finding, Identifier, Result, Row};
use crate::spool::RowLayout;

/// Up to this many waiting rows are found through an index, and more by walking the key.
const FEW: usize = 200;

#[derive(Clone)]
pub struct TableSelection {
    pub table: Table,
    pub sent: Vec<Column>,
    /// Empty if there is none.
    pub key: Vec<Column>,
    condition: Option<Sql>,
    order_by: Option<String>,
}

impl TableSelection {
    pub async fn resolve(session: &mut Session, settings: &TableSettings) -> Result<Self> {
        Self::within(session.table(&settings.name).await?, settings)
    }

    pub fn within(table: Table, settings: &TableSettings) -> Result<Self> {
        let named = |names: &Option<Vec<Identifier>>, default: &Vec<Column>| {
            names.as_ref().map_or_else(|| Ok(default.clone()), |names| table.columns_named(names))
        };
        let sent = named(&settings.columns, &table.columns)?;
        let key = named(&settings.key_columns, &table.primary_key)?;
        Ok(Self::of(table, sent, key, settings))
    }

    pub fn of(table: Table, sent: Vec<Column>, key: Vec<Column>, settings: &TableSettings) -> Self {
        let order_by = settings.order_by.clone();
        Self { table, sent, key, condition: settings.filter.as_deref().map(Sql::enclosed), order_by }
    }

    /// Narrowed to the rows whose insert would meet `when`, which is about NEW and OLD.
    pub fn judged_as_inserts(self, when: Option<&str>) -> Self {
        let Some(when) = when else { return self };
        let name = self.table.dialect.quote(&self.table.name);
        let when = Sql::enclosed(&respelled(&self.table, Event::Insert, when, |_| name.clone()));
        Self { condition: Some(self.narrowed(when)), ..self }
    }

    pub fn is_narrowed(&self) -> bool {
        self.condition.is_some()
    }

    /// All the columns of `table`, in no order of the user's.
    pub fn whole(table: Table, key: Vec<Column>) -> Self {
        Self { sent: table.columns.clone(), key, condition: None, order_by: None, table }
    }

    pub fn require_writable(&self) -> Result<()> {
        self.table.require_supported()?;
        match &self.table.unwritable {
            None if self.table.needs_key && self.key.is_empty() => Err(Error::setup(format!(
                "{} is a view or a foreign table, whose rows rowcall can change only by a key; set `key-columns`",
                self.table.name
            ))),
            Some(reason) => Err(Error::setup(format!("rowcall cannot write to {}: {reason}", self.table.name))),
            None => Ok(()),
        }
    }

    /// `filter`, narrowed by the user's `where`.
    pub fn narrowed(&self, filter: Sql) -> Sql {
        sql!(filter, self.condition.as_ref().map(|condition| sql!(" AND ", condition)))
    }

    /// The user's order, with the key to break ties.
    pub fn order(&self) -> Option<String> {
        self.table.order(self.order_by.as_deref(), &self.key)
    }

    pub fn is_in_key_order(&self) -> bool {
        self.order_by.is_none() && !self.key.is_empty()
    }

    /// What a walk through the whole table goes by.
    pub fn walked_by(&self) -> &[Column] {
        if self.table.primary_key.is_empty() { &self.key } else { &self.table.primary_key }
    }

    pub fn has_unique_key(&self) -> bool {
        self.table.is_unique(&self.key)
    }

    pub fn layout(&self) -> RowLayout {
        RowLayout::of(&self.sent)
    }

    /// All the rows that meet `filter`, in no order, if `index` shows at once that they are few.
    /// Asked for in key order, a planner may look for them through the whole table.
    pub async fn few(
        &self,
        session: &mut Session,
        columns: &[Column],
        filter: &Sql,
        index: &Column,
    ) -> Result<Option<Vec<Row>>> {
        if !index.indexed || self.key.is_empty() {
            return Ok(None);
        }
        let few = FEW.min(self.table.dialect.keys_per_statement(&self.key));
        let select = Select::new(&self.table, columns, filter.clone())
            .order(Some(index.reference.clone()))
            .limit(few + 1)
            .reusable();
        Ok(Some(session.select(&select).await?).filter(|rows| rows.len() <= few))
    }

    /// Tries the user's own SQL and the right to read, without reading a row.
    pub async fn try_reading(&self, session: &mut Session) -> Result<()> {
        let select = Select::new(&self.table, &self.sent, self.narrowed(sql!("1 = 0"))).order(self.order());
        let clauses = [(self.condition.is_some(), " with `where`"), (self.order_by.is_some(), " with `order-by`")];
        let clauses: Vec<_> = clauses.into_iter().filter(|(set, _)| *set).map(|(_, name)| name).collect();
        session.select(&select).await.map(drop).doing(|| format!("reading {}{}", self.table.name, clauses.join(" and")))
    }

    /// The warning for a table whose locked rows cannot be passed over.
    pub fn waits_for_locks(&self, session: &Session) -> Option<Finding> {
        (!self.table.is_lockable).then(|| {
        Finding::warning(format!(
            "rowcall cannot skip locked rows of {} in the dialect {}, so one delays the whole trigger; each try gives way after {} s, or {} s if the driver ignores time limits",
            self.table.name, self.table.dialect.name(), session.limits.hold.as_secs(), session.limits.silence.as_secs()
        ))
    })
    }
}

pub fn order_of(columns: &[Column]) -> Option<String> {
    let references: Vec<_> = columns.iter().map(|column| column.reference.as_str()).collect();
    Some(references.join(", ")).filter(|order| !order.is_empty())
}

pub fn names_of(columns: &[Column]) -> Vec<Identifier> {
    columns.iter().map(|column| Identifier::exact(&column.name)).collect()
}

/// The columns of one read: those that are sent, then whichever others are needed.
pub struct Projection(pub Vec<Column>);

impl Projection {
    pub fn place(&mut self, column: &Column) -> usize {
        self.0.iter().position(|known| known.name == column.name).unwrap_or_else(|| {
            self.0.push(column.clone());
            self.0.len() - 1
        })
    }

    pub fn places(&mut self, columns: &[Column]) -> Vec<usize> {
        columns.iter().map(|column| self.place(column)).collect()
    }
}
