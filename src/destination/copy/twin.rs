//! One table's copy, for comparing it with its source and for mending it.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::columns::Origin;
use super::{Found, TableCopy};
use crate::db::mirror::{self, Target, Wanted, Writer};
use crate::db::{Column, Database, Kind, Select, Sql, Table, sql};
use crate::destination::payload::Form;
use crate::model::{Doing, Error, Identifier, Key, Result, Row, Value, digest};

/// A row in a few bytes a column. Two are equal if the copy holds what the source does.
#[derive(Clone)]
pub struct Print {
    pub identity: u128,
    /// As its own database has it.
    pub key: Key,
    pub columns: Vec<u64>,
}

pub struct Twin {
    database: Arc<Database>,
    found: Found,
    /// Those that are compared, the key's first.
    pub source_columns: Vec<Column>,
    pairs: Vec<(Wanted, Column)>,
    targets: Vec<Target>,
    pub key_width: usize,
}

impl TableCopy {
    /// `source` is the table that `form` is about. Related rows are not compared.
    pub async fn twin(&self, form: &Form, source: &Table) -> Result<Twin> {
        let found = self
            .find(form)
            .await
            .and_then(|found| self.drift(&found).map_or(Ok(found), |drift| Err(Error::setup(drift))));
        let (found, mut source_columns, mut pairs) = (found.doing(|| self.doing(form))?, Vec::new(), Vec::new());
        for (place, column) in found.writable() {
            let wanted = &found.columns.wanted[place];
            if !matches!(found.columns.origins[place], Origin::Relation(_)) {
                source_columns.push(source.column(&Identifier::exact(&wanted.name.text))?.clone());
                pairs.push((wanted.clone(), column.clone()));
            }
        }
        let targets = pairs.iter().map(|(wanted, column)| Target::new(column, wanted)).collect();
        Ok(Twin {
            database: self.database.clone(),
            key_width: found.columns.key.len(),
            found,
            source_columns,
            pairs,
            targets,
        })
    }
}

impl Twin {
    fn print(&self, row: Row, canonical: impl Fn(&Target, Value) -> Value) -> Print {
        let key = Key(row[..self.key_width].into());
        let values = Row::from_iter(self.targets.iter().zip(row).map(|(target, value)| canonical(target, value)));
        let columns = values.iter().map(|value| digest(std::slice::from_ref(value)) as u64).collect();
        Print { identity: digest(&values[..self.key_width]), key, columns }
    }

    /// Of all of `source_columns`, or of the key's.
    pub fn print_of_source(&self, row: Row) -> Print {
        // A value that the copy cannot hold equals none that it has.
        self.print(row, |target, value| target.fitted(value).map_or(Value::Absent, |fitted| target.canonical(&fitted)))
    }

    /// The key that the source has for one of the copy's. None if it could have no such row.
    pub fn key_in_source(&self, key: &Key) -> Option<Key> {
        let value = |(column, value): (&Column, &Value)| {
            let fitted = Target::new(column, &Wanted::json("")).fitted(value.clone()).ok()?;
            match (column.kind, &column.range) {
                (Kind::Utc | Kind::Epoch, _) => {
                    Some(Value::text(format!("{}Z", fitted.to_text().replace(' ', "T").trim_end_matches('Z'))))
                }
                (Kind::Integer, Some(range))
                    if fitted.as_integer().is_none_or(|number| !range.contains(&number))
                        && *range != (0..=i64::MAX) =>
                {
                    None
                }
                _ => Some(fitted),
            }
        };
        self.source_columns.iter().zip(&key.0).map(value).collect::<Option<_>>().map(Key)
    }

    pub fn key_in_copy(&self, key: &Key) -> Option<Key> {
        self.targets
            .iter()
            .zip(&key.0)
            .map(|(target, value)| target.fitted(value.clone()).ok())
            .collect::<Option<_>>()
            .map(Key)
    }

    fn columns(&self, count: usize) -> Vec<Column> {
        self.pairs.iter().take(count).map(|(_, column)| column.clone()).collect()
    }

    async fn read(&self, select: Select<'_>, prints: &mut Vec<Print>) -> Result<()> {
        let (session, mirror) = (&mut self.database.session().await?, self.found.mirror);
        // For the zone in which its times are read.
        let has_settings = mirror.preamble().is_some();
        if has_settings {
            mirror::begin(session, mirror).await?;
        }
        let take = |row| {
            prints.push(self.print(row, |target, value| target.canonical(&value)));
            Ok(ControlFlow::Continue(()))
        };
        session.read(&select, take).await.doing(|| format!("reading the copy {}", self.found.table.name))?;
        if has_settings { session.rollback().await } else { Ok(()) }
    }

    /// `keys` are the copy's.
    pub async fn rows_with(&self, keys: &[Key]) -> Result<Vec<Print>> {
        let (table, columns, key, mut prints) =
            (&self.found.table, self.columns(usize::MAX), self.columns(self.key_width), Vec::new());
        for keys in keys.chunks(table.dialect.keys_per_statement(&key)) {
            self.read(Select::new(table, &columns, table.dialect.keys_in(&key, keys)), &mut prints).await?;
        }
        Ok(prints)
    }

    /// The next keys, in the copy's own order.
    pub async fn keys_after(&self, last: Option<&Key>, limit: usize) -> Result<Vec<Print>> {
        let (table, key, mut prints) = (&self.found.table, self.columns(self.key_width), Vec::new());
        let filter = last.map_or(sql!("1 = 1"), |last| table.dialect.after(&key, &last.0));
        let order = Sql::join(key.iter().map(|column| &column.reference), ", ").text().into();
        self.read(Select::new(table, &key, filter).order(Some(order)).limit(limit), &mut prints).await.map(|()| prints)
    }

    /// `rows` are the source's, and `surplus` are keys of the copy.
    pub async fn mend(&self, rows: Vec<Row>, surplus: Vec<Key>) -> Result<()> {
        let (session, Found { mirror, table, .. }) = (&mut self.database.session().await?, &self.found);
        let pairs = Vec::from_iter(self.pairs.iter().map(|(wanted, column)| (wanted, column)));
        let mut writer = Writer::new(*mirror, table, &pairs, self.key_width, mirror::begin(session, *mirror).await?);
        for key in surplus {
            writer.delete(session, key).await?;
        }
        for row in rows {
            writer.put(session, row, None).await?;
        }
        writer.flush(session).await?;
        session.commit().await
    }
}
