//! One table and its copy, column by column, for comparing them and for mending the copy.

mod image;
mod mend;
mod side;

use std::sync::Arc;

pub use image::ComparableRow;
pub use side::ComparedTable;

use super::{ExistingCopy, TableCopy};
use crate::db::mirror::{RequiredColumn, TargetColumn};
use crate::db::{Column, ColumnKind, Database, Sql, Table, checksum, sql};
use crate::destination::flat::ValueOrigin;
use crate::destination::payload::PayloadLayout;
use crate::model::{Error, ErrorContext, Identifier, Key, Result, Value};
use crate::rules::ColumnMasks;
use image::{ColumnComparer, RowComparer};

pub struct TablePair {
    pub source: ComparedTable,
    pub copy: ComparedTable,
    pub comparisons: Arc<RowComparer>,
    pub form: PayloadLayout,
    found: ExistingCopy,
    /// What gives a key of the source's the form that the copy takes. None for a part that has it already.
    key_targets: Vec<Option<TargetColumn>>,
}

/// Which of a table's rows and columns a copy is to have.
pub struct SourceScope<'a> {
    /// Not a copy's connection to it, whose sessions have other settings.
    pub database: &'a Arc<Database>,
    pub table: &'a Table,
    pub filter: Sql,
    /// Where only a change of these is sent.
    pub watched: Option<&'a [Identifier]>,
}

impl TableCopy {
    /// With `may_alter`, the copy is first given what a firing would give it. Related rows are not compared.
    pub async fn twin(&self, form: PayloadLayout, original: SourceScope<'_>, may_alter: bool) -> Result<TablePair> {
        let found = match may_alter {
            true => self.ready(&form).await,
            false => self.find(&form).await,
        };
        let found = found.and_then(|found| match self.drift(&found) {
            Some(_) if !found.table.columns.is_empty() && self.is_to_be_reshaped(&found) => Err(Error::setup(format!(
                "the table has yet to get the source's new columns; the next firing adds them, and so does `rowcall verify {} --repair`",
                self.trigger.name
            ))),
            Some(drift) => Err(Error::setup(drift)),
            None => Ok(found),
        });
        let found = found.doing(|| self.doing(&form))?;
        let key_width = found.columns.row_key_width;
        let pairs = compared(&found, &original)?;
        let name = form.layout.table(&self.trigger);
        let mut masks =
            Vec::from_iter(pairs.iter().map(|pair| ColumnMasks::of(self.trigger.rule_chain(), name, pair.source)));
        // The server cannot sum what only rowcall can mask.
        let has_masks = masks.iter().any(|masks| !masks.is_empty());
        masks.retain(|_| has_masks);
        let checksums =
            checksum::between(&self.watched.settings.endpoint, &self.database.settings.endpoint).filter(|_| !has_masks);
        // Such a key is looked for as a time in UTC with no zone.
        let needs_utc = pairs[..key_width].iter().any(|pair| pair.copy.kind == ColumnKind::Utc && !pair.has_one_type());
        let settings = match checksums.and_then(|checksums| checksums.settings()).filter(|_| !needs_utc) {
            Some(query) => Some(original.database.session().await?.value(sql!(query)).await?.to_text().into_owned()),
            None => None,
        };
        let mut source_columns = Vec::from_iter(pairs.iter().map(|pair| pair.source.clone()));
        let mut copy_columns = Vec::from_iter(pairs.iter().map(|pair| pair.copy.clone()));
        let source_hash = checksums.map(|checksums| checksums.hash_of(&source_columns));
        let copy_hash = checksums.map(|checksums| checksums.hash_of(&copy_columns));
        let mut comparisons = Vec::new();
        for (place, pair) in pairs.iter().enumerate() {
            let exact = checksums.filter(|_| place >= key_width && pair.has_one_type() && !needs_utc);
            let stored = exact.and_then(|exact| exact.as_stored(pair.source).zip(exact.as_stored(pair.copy)));
            comparisons.push(match stored {
                Some((source, copy)) => {
                    source_columns[place] = source;
                    copy_columns[place] = copy;
                    ColumnComparer::Exact
                }
                None => ColumnComparer::by_meaning(pair.copy, pair.wanted),
            });
        }
        let comparisons = Arc::new(RowComparer { columns: comparisons, key_width });
        let nullable = pairs[..key_width].iter().filter(|pair| pair.copy.nullable);
        let has_key = Sql::join(nullable.map(|pair| sql!(" AND ", pair.copy.reference, " IS NOT NULL")), "");
        let closed_at = found.columns.closed_at().and_then(|column| column.find_in(&found.table));
        let is_open = closed_at.map(|column| sql!(" AND ", column.reference, " IS NULL"));
        let key_target = |pair: &ColumnPair| {
            let is_alike = checksums.is_some() && pair.has_one_type();
            (!is_alike).then(|| TargetColumn::new(pair.copy, pair.wanted))
        };
        let key_targets = pairs[..key_width].iter().map(key_target).collect();
        let source = ComparedTable {
            database: original.database.clone(),
            table: original.table.clone(),
            columns: source_columns,
            comparisons: comparisons.clone(),
            masks,
            filter: original.filter.clone(),
            opening: None,
            hash: source_hash,
        };
        let copy = ComparedTable {
            database: self.database.clone(),
            table: found.table.clone(),
            columns: copy_columns,
            comparisons: comparisons.clone(),
            masks: Vec::new(),
            filter: sql!("1 = 1", has_key, is_open),
            opening: found.mirror.preamble().map(|_| (found.mirror, settings)),
            hash: copy_hash,
        };
        Ok(TablePair { source, copy, comparisons, form, found, key_targets })
    }

    /// Whether `install` made the table. None if it does not exist.
    pub async fn is_own(&self, form: &PayloadLayout) -> Result<Option<bool>> {
        let found = self.find(form).await?;
        Ok(Some(found.is_own).filter(|_| found.exists()))
    }
}

struct ColumnPair<'a> {
    source: &'a Column,
    wanted: &'a RequiredColumn,
    copy: &'a Column,
}

impl ColumnPair<'_> {
    fn has_one_type(&self) -> bool {
        self.source.declared == self.copy.declared
    }
}

/// The key's come first.
fn compared<'a>(found: &'a ExistingCopy, original: &SourceScope<'a>) -> Result<Vec<ColumnPair<'a>>> {
    let watched = original.watched.map(|names| original.table.columns_named(names)).transpose()?;
    let mut pairs = Vec::new();
    for (place, copy) in found.writable() {
        let wanted = &found.columns.wanted[place];
        let is_compared = match found.columns.origins[place] {
            ValueOrigin::Key(_) => true,
            ValueOrigin::Value(_) if wanted.is_gone => false,
            ValueOrigin::Value(_) => {
                watched.as_ref().is_none_or(|all| all.iter().any(|own| own.name == wanted.name.text))
            }
            ValueOrigin::Relation(_) | ValueOrigin::Destination => false,
        };
        if is_compared {
            pairs.push(ColumnPair {
                source: original.table.column(&Identifier::exact(&wanted.name.text))?,
                wanted,
                copy,
            });
        }
    }
    Ok(pairs)
}

impl TablePair {
    pub fn is_own(&self) -> bool {
        self.found.is_own
    }

    /// Whether another trigger writes another table's rows to the copy.
    pub fn is_shared(&self) -> bool {
        self.found.is_shared
    }

    pub fn column_name(&self, place: usize) -> &str {
        &self.source.columns[place].name
    }

    /// Whether the keys are whole numbers on both sides, whose order no collation can change.
    pub fn has_numbered_rows(&self) -> bool {
        self.source.key().iter().chain(self.copy.key()).all(|column| column.kind == ColumnKind::Integer)
    }

    /// If so, no row of the source can be looked up by the key that the copy has.
    pub fn has_hashed_key(&self) -> bool {
        self.source.masks.iter().take(self.comparisons.key_width).any(|masks| !masks.is_empty())
    }

    /// The key that the source has for one of the copy's. None if it could have no such row, or if that cannot be told.
    pub fn key_in_source(&self, key: &Key) -> Option<Key> {
        if self.has_hashed_key() {
            return None;
        }
        let value = |((column, target), value): ((&Column, &Option<TargetColumn>), &Value)| {
            if target.is_none() {
                return Some(value.clone());
            }
            let fitted = TargetColumn::new(column, &RequiredColumn::json("")).fitted(value.clone()).ok()?;
            match (column.kind, &column.range) {
                (ColumnKind::Utc | ColumnKind::Epoch, _) => {
                    Some(Value::text(format!("{}Z", fitted.to_text().replace(' ', "T").trim_end_matches('Z'))))
                }
                (ColumnKind::Integer, Some(range))
                    if fitted.as_integer().is_none_or(|number| !range.contains(&number))
                        && *range != (0..=i64::MAX) =>
                {
                    None
                }
                _ => Some(fitted),
            }
        };
        self.source.key().iter().zip(&self.key_targets).zip(&key.0).map(value).collect::<Option<_>>().map(Key)
    }

    /// None if the copy could have no such row.
    pub fn key_in_copy(&self, key: &Key) -> Option<Key> {
        let masked = Key(key.0.iter().zip(&self.source.masks).map(|(value, masks)| masks.apply(value)).collect());
        let key = if self.has_hashed_key() { &masked } else { key };
        let value = |(target, value): (&Option<TargetColumn>, &Value)| match target {
            Some(target) => target.fitted(value.clone()).ok(),
            None => Some(value.clone()),
        };
        self.key_targets.iter().zip(&key.0).map(value).collect::<Option<_>>().map(Key)
    }
}
