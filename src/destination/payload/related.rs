//! Rows of another table that go inside each row.

use std::collections::{HashMap, HashSet};

use super::form::Field;
use crate::config::{RelatedSettings, Trigger};
use crate::db::{Column, Database, Kind, Select, Session, Sql, Table, sql};
use crate::model::{Change, Error, Finding, Identifier, Key, Places, Result, Row, Value};
use crate::spool::{Layout, Spool};

pub(super) struct Relation {
    pub name: String,
    /// Whether a row has one such at most, which is then no list.
    pub is_parent: bool,
    pub fields: Vec<Field>,
    table: Table,
    /// Its columns that must equal those of the trigger's rows at `own`.
    link: Vec<Column>,
    own: Vec<usize>,
    order: Option<String>,
}

/// A relation's rows for one batch, by the text of their link.
pub(super) type Related = HashMap<Vec<String>, Vec<Row>>;

/// As text, since two columns that are linked need not have one type.
fn text_of(values: &[Value]) -> Vec<String> {
    values.iter().map(|value| value.to_text().into()).collect()
}

impl Relation {
    /// `watched` is the trigger's own table, if it has one.
    pub async fn resolve(
        trigger: &Trigger,
        settings: &RelatedSettings,
        session: &mut Session,
        watched: Option<&Table>,
        layout: &Layout,
    ) -> Result<Self> {
        let (name, table) = (settings.name.clone(), session.table(&settings.table).await?);
        if layout.names().any(|column| column == name) {
            return Err(Error::setup("a column that is sent has that name too; choose another"));
        }
        let (mut to_parents, mut from_children) = (Vec::new(), Vec::new());
        if let Some(watched) = watched {
            let to_table = session.foreign_keys(watched, &table).await?.into_iter();
            to_parents.extend(to_table.map(|key| Vec::from_iter(key.into_iter().map(|(own, theirs)| (theirs, own)))));
            if settings.on.is_none() {
                from_children = session.foreign_keys(&table, watched).await?;
            }
        }
        let pairs = match &settings.on {
            Some(pairs) => pairs.clone(),
            None => only_key(&[to_parents.clone(), from_children].concat(), &table, &name)?,
        };
        let (theirs, own): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let link = table
            .columns_named(&theirs)
            .map_err(|error| error.advise(format!("in `.on`, the column of {} comes before the `=`", table.name)))?;
        let own = own.iter().map(|own| layout.place_of(own, "on")).collect::<Result<_>>()?;
        let is_linked =
            |(theirs, _): &(String, String)| link.iter().any(|column| column.name.eq_ignore_ascii_case(theirs));
        let is_parent = table.is_unique(&link) || to_parents.iter().any(|key| key.iter().all(is_linked));
        let columns =
            settings.columns.as_ref().map_or(Ok(table.columns.clone()), |names| table.columns_named(names))?;
        let fields = Field::all(trigger, session, Some(&table), &columns).await?;
        let order = table.order(settings.order_by.as_deref(), &table.primary_key);
        Ok(Self { name, is_parent, fields, table, link, own, order })
    }

    /// None if the change can have no such rows.
    fn key_of(&self, change: &Change) -> Option<Key> {
        let value = |(column, place): (&Column, &usize)| match change.values.get(*place)? {
            Value::Null | Value::Absent | Value::TooLarge => None,
            value if column.kind == Kind::Integer && value.as_integer().is_none() => {
                let number =
                    value.to_text().parse::<bigdecimal::BigDecimal>().ok().filter(|number| number.is_integer());
                let number = bigdecimal::ToPrimitive::to_i128(&number?)?;
                Some(number.try_into().map_or_else(|_| Value::Number(number.to_string().into()), Value::Integer))
            }
            value => Some(column.adapted(value.clone())),
        };
        let fitting = |pair: (&Column, &usize)| {
            let fits = |value: &Value| match (&pair.0.range, value.as_integer()) {
                (Some(range), Some(number)) => range.contains(&number),
                // Only an unsigned column holds more than its range tells.
                (Some(range), None) => pair.0.kind != Kind::Integer || *range == (0..=i64::MAX),
                (None, _) => true,
            };
            value(pair).filter(fits)
        };
        self.link.iter().zip(&self.own).map(fitting).collect::<Option<_>>().map(Key)
    }

    pub fn among<'a>(&self, related: &'a Related, change: &Change) -> &'a [Row] {
        self.key_of(change).and_then(|key| related.get(&text_of(&key.0))).map_or(&[], Vec::as_slice)
    }

    /// The rows that meet `filter`, each with the text of its link.
    async fn select(&self, session: &mut Session, filter: Sql) -> Result<Vec<(Vec<String>, Row)>> {
        let columns = Vec::from_iter(self.fields.iter().map(|field| &field.column).chain(&self.link).cloned());
        let rows = session.select(&Select::new(&self.table, &columns, filter).order(self.order.clone())).await?;
        Ok(rows.into_iter().map(|mut row| (text_of(&row.split_off(self.fields.len())), row)).collect())
    }

    async fn with_keys(&self, session: &mut Session, keys: &[Key]) -> Result<Vec<(Vec<String>, Row)>> {
        let (dialect, mut found) = (self.table.dialect, Vec::new());
        for keys in keys.chunks(dialect.keys_per_statement(&self.link)) {
            found.extend(self.select(session, dialect.keys_in(&self.link, keys)).await?);
        }
        Ok(found)
    }

    pub async fn read(&self, database: &Database, spool: &Spool, places: &Places) -> Result<Related> {
        let (mut related, mut keys) = (Related::new(), Vec::new());
        spool.replay(places, |_, change| {
            keys.extend(self.key_of(change).filter(|key| related.insert(text_of(&key.0), Vec::new()).is_none()));
            Ok(true)
        })?;
        let (session, mut has_stray) = (&mut database.session().await?, false);
        for (link, row) in self.with_keys(session, &keys).await? {
            match related.get_mut(&link) {
                Some(rows) => rows.push(row),
                None => has_stray = true,
            }
        }
        if has_stray || self.may_be_conflated(session, &keys, &related).await? {
            // The database calls values equal that are spelt differently, so only it can pair them.
            for key in keys {
                let rows = self.with_keys(session, std::slice::from_ref(&key)).await?;
                related.insert(text_of(&key.0), rows.into_iter().map(|(_, row)| row).collect());
            }
        }
        Ok(related)
    }

    /// Whether rows that were paired with one of `keys` may belong to another too, as by a collation.
    async fn may_be_conflated(&self, session: &mut Session, keys: &[Key], related: &Related) -> Result<bool> {
        if keys.iter().flat_map(|key| &key.0).all(|value| matches!(value, Value::Integer(_) | Value::Bytes(_))) {
            return Ok(false);
        }
        let mut seen = HashSet::new();
        let folded = |link: &Vec<String>| Vec::from_iter(link.iter().map(|text| text.trim_end().to_lowercase()));
        let alone = Vec::from_iter(keys.iter().filter(|key| related[&text_of(&key.0)].is_empty()).cloned());
        Ok(!related.keys().all(|link| seen.insert(folded(link)))
            || alone.len() < keys.len() && !self.with_keys(session, &alone).await?.is_empty())
    }

    pub async fn check(&self, database: &Database) -> Result<Option<Finding>> {
        let (session, table) = (&mut database.session().await?, &self.table);
        self.select(session, sql!("1 = 0")).await?;
        let hidden = table.dialect.hidden_rows(session, table, &["SELECT"]).await?;
        let harm = format!("each batch reads the whole table for `related.{}`", self.name);
        let has_index = self.link.iter().any(|column| column.indexed);
        Ok(hidden.or(table.missing_index(&self.link[0], &harm).filter(|_| !has_index)))
    }
}

/// `keys` are the foreign keys between the two tables, with the related one's columns first.
fn only_key(keys: &[Vec<(String, String)>], table: &Table, name: &str) -> Result<Vec<(Identifier, Identifier)>> {
    let spelt = |key: &Vec<(String, String)>| {
        format!("`{}`", Vec::from_iter(key.iter().map(|(theirs, own)| format!("{theirs} = {own}"))).join(", "))
    };
    match keys {
        [key] => Ok(key.iter().map(|(theirs, own)| (Identifier::exact(theirs), Identifier::exact(own))).collect()),
        [] => Err(Error::setup(format!(
            "no foreign key is found that links {} with the trigger's rows; pair their columns, as in `related.{name}.on = order_id = id`",
            table.name
        ))),
        _ => Err(Error::setup(format!(
            "{} is linked in several ways; set `related.{name}.on` to {}",
            table.name,
            Vec::from_iter(keys.iter().map(spelt)).join(" or ")
        ))),
    }
}
