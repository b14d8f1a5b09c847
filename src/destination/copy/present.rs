//! A shadow's entries can mislead: MariaDB's UPDATE IGNORE fires triggers for the rows that it skips, and nested
//! triggers record a row's changes out of order. So the entries say which rows to write, and the table says how.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::ExistingCopy;
use super::writer::CopyWrite;
use crate::config::{Endpoint, SourceSettings};
use crate::db::mirror::CopyWriter;
use crate::db::{Column, Database, Select, Table};
use crate::destination::flat::ValueOrigin;
use crate::destination::payload::PayloadLayout;
use crate::model::{ErrorContext, FaultKind, Key, Result, Row, Value};

/// Rows that have grown past this in all are written as their entries have them. Their later entries follow.
const MAX_BYTES: usize = 16 << 20;

/// The source's table, as a copy is written from it.
pub struct CurrentSourceTable {
    database: Arc<Database>,
    table: Table,
    /// One for each value of a row that is written, the key's first. It reads as NULL where the table has none.
    columns: Vec<Column>,
    key_width: usize,
    max_row_bytes: u64,
}

impl CurrentSourceTable {
    /// None unless the copy is to have just the table's rows. A table of the user's may have constraints that a
    /// row's later state would break, so it gets the entries in their order.
    pub async fn of(database: &Arc<Database>, form: &PayloadLayout, found: &ExistingCopy) -> Result<Option<Self>> {
        let trigger = &form.trigger;
        let SourceSettings::Shadow(shadow) = trigger.source.origin() else { return Ok(None) };
        let has_rules = trigger.rule_chain().any(|rules| !rules.is_empty());
        let takes_all =
            !trigger.events_are_narrowed && !has_rules && shadow.when.is_none() && shadow.table.filter.is_none();
        let is_server = matches!(database.settings.endpoint, Endpoint::Postgres(_) | Endpoint::Mysql(_));
        if !(found.is_own && !found.is_shared && shadow.managed && takes_all && is_server) {
            return Ok(None);
        }
        let Some(table) = database.session().await?.find_table(&shadow.table.name).await? else { return Ok(None) };
        let column = |(place, _): &(usize, &Column)| {
            let name = &found.columns.wanted[*place].name.text;
            let is_related = matches!(found.columns.origins[*place], ValueOrigin::Relation(_));
            let own = table.columns.iter().find(|column| column.name == *name && !is_related);
            own.cloned().unwrap_or_else(|| Column::null(table.dialect, name))
        };
        let columns = Vec::from_iter(found.writable().iter().map(column));
        let key_width = found.columns.key.len();
        let key = &columns[..key_width];
        if table.has_row_security || !table.is_unique(key) || key.iter().any(Column::is_null) {
            return Ok(None);
        }
        Ok(Some(Self { database: database.clone(), table, columns, key_width, max_row_bytes: trigger.max_row_bytes }))
    }

    /// `writes`, so changed that each key that they touch ends as the table has it now.
    pub async fn corrected(&self, writer: &CopyWriter<'_>, writes: Vec<CopyWrite>) -> Result<Vec<CopyWrite>> {
        // By each key's identity: the key, and whether the writes leave a row with it.
        let mut outcomes = HashMap::<u128, (Key, bool)>::new();
        for write in &writes {
            let (vacated, taken) = match write {
                CopyWrite::Put(row, former) => (former.clone(), Some(Key(row[..self.key_width].into()))),
                CopyWrite::Delete(key) => (Some(key.clone()), None),
                CopyWrite::Truncate => return Ok(writes),
            };
            for (key, has_row) in vacated.map(|key| (key, false)).into_iter().chain(taken.map(|key| (key, true))) {
                outcomes.extend(writer.identity_of(&key.0).map(|identity| (identity, (key, has_row))));
            }
        }
        let keys = Vec::from_iter(outcomes.values().map(|(key, _)| self.adapted(key)));
        let Some(rows) = self.rows_with(&keys).await? else { return Ok(writes) };
        let rows: HashMap<u128, Row> =
            rows.into_iter().filter_map(|row| Some((writer.identity_of(&row)?, row))).collect();
        let correct = |write| {
            let CopyWrite::Put(mut row, former) = write else { return write };
            let Some(identity) = writer.identity_of(&row) else { return CopyWrite::Put(row, former) };
            match rows.get(&identity) {
                Some(present) => {
                    let known = row.iter_mut().zip(present).filter(|(_, value)| **value != Value::Absent);
                    known.for_each(|(own, value)| own.clone_from(value));
                    CopyWrite::Put(row, former)
                }
                None if former.is_none() => CopyWrite::Delete(Key(row[..self.key_width].into())),
                None => CopyWrite::Put(row, former),
            }
        };
        let mut writes = Vec::from_iter(writes.into_iter().map(correct));
        for (identity, (key, has_row)) in outcomes {
            match (rows.get(&identity), has_row) {
                (Some(row), false) => writes.push(CopyWrite::Put(row.clone(), None)),
                (None, true) => writes.push(CopyWrite::Delete(key)),
                _ => {}
            }
        }
        Ok(writes)
    }

    fn adapted(&self, key: &Key) -> Key {
        Key(self.columns.iter().zip(&key.0).map(|(column, value)| column.adapted(value.clone())).collect())
    }

    /// None if they are too large, the user may not read them, or the keys are of another type by now.
    async fn rows_with(&self, keys: &[Key]) -> Result<Option<Vec<Row>>> {
        let key = &self.columns[..self.key_width];
        let session = &mut self.database.session().await?;
        let mut rows = Vec::new();
        let mut bytes = 0;
        for keys in keys.chunks(self.table.dialect.keys_per_statement(key)) {
            let select = Select::new(&self.table, &self.columns, self.table.dialect.keys_in(key, keys));
            let take = |mut row: Row| {
                let size = |value: &Value| if *value == Value::TooLarge { MAX_BYTES } else { value.size() };
                bytes += row.iter().map(size).sum::<usize>();
                let unknown = row.iter_mut().zip(&self.columns).filter(|(_, column)| column.is_null());
                unknown.for_each(|(value, _)| *value = Value::Absent);
                rows.push(row);
                Ok(if bytes >= MAX_BYTES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            };
            match session.read(&select.sparing(self.max_row_bytes), take).await {
                Err(error) if matches!(error.fault, FaultKind::Setup | FaultKind::Missing | FaultKind::Rejected) => {
                    return Ok(None);
                }
                read => read.doing(|| format!("reading {}", self.table.name))?,
            }
            if bytes >= MAX_BYTES {
                return Ok(None);
            }
        }
        Ok(Some(rows))
    }
}
