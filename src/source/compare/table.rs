//! The reads of a comparison. Each is one short statement, and only the database compares keys.

use std::collections::HashSet;
use std::ops::ControlFlow;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::ranges::{RANGE_BYTES, RANGE_ROWS};
use super::stored::{PackedKey, Range, RangeSum};
use crate::db::checksum::{self, KeyRange};
use crate::db::{Column, ColumnKind, Select, Sql, sql};
use crate::model::{Error, ErrorContext, Key, Result, Row, Value};
use crate::rules::ColumnMasks;
use crate::source::selection::{Projection, order_of};
use crate::source::{SourceContext, TableSelection};

#[derive(Clone)]
pub struct ComparedTable<'a> {
    pub context: &'a SourceContext,
    pub selection: TableSelection,
    /// Those that are sent, then the rest of the key, then the server's hash if it has one.
    read: Vec<Column>,
    key_places: Vec<usize>,
    /// For each column that is sent, a digest of its name and its masks.
    seeds: Vec<u64>,
    /// Of the names, the types and the masks of those that are read.
    columns_digest: u64,
    server_hash: Option<String>,
}

pub struct ReadRow {
    pub key: Key,
    pub packed: PackedKey,
    pub values: Row,
    pub hash: u64,
    /// The server's hash, or where it has none, one of the key and the values.
    pub share_of_sum: i64,
    pub bytes: usize,
}

/// The first rows of a range.
pub struct RangeRows {
    pub rows: Vec<ReadRow>,
    /// Whether they are all that it has.
    pub is_whole: bool,
}

impl RangeRows {
    pub fn bytes_in_memory(&self) -> usize {
        self.rows.iter().map(|row| size_of::<ReadRow>() + size_of_val(&row.values[..]) + row.bytes).sum()
    }
}

/// The keys after `after`, up to and with `last`.
#[derive(Clone, Copy)]
pub struct KeySpan<'a> {
    pub after: Option<&'a Key>,
    pub last: Option<&'a Key>,
}

/// A NULL adds nothing, so that a new column sends only the rows that have a value in it.
fn hash_of(values: &[Value], seeds: &[u64], buffer: &mut Vec<u8>) -> u64 {
    let filled = values.iter().zip(seeds).filter(|(value, _)| **value != Value::Null);
    filled.fold(0, |hash, (value, seed)| {
        buffer.clear();
        postcard::to_io(value, &mut *buffer).expect("a value serialises into memory");
        hash.wrapping_add(xxh3_64_with_seed(buffer, *seed))
    })
}

/// It changes with the column's masks and their secret, and with that what a receiver gets.
pub fn masks_digest(context: &SourceContext, column: &Column) -> u64 {
    let table = context.trigger.table().map(|table| &table.name);
    let masks = ColumnMasks::of([&context.trigger.rules], table, column);
    xxh3_64(masks.apply(&Value::text("a sample that is long enough to show any mask")).to_text().as_bytes())
}

impl<'a> ComparedTable<'a> {
    pub async fn resolve(context: &'a SourceContext) -> Result<Self> {
        let selection = context.selection(None).await?;
        let table = &selection.table;
        if selection.key.is_empty() {
            return Err(Error::setup(format!(
                "{} has no primary key to compare its rows by; name the columns that tell them apart in `key-columns`",
                table.name
            )));
        }
        let mut read = Projection(selection.sent.clone());
        let key_places = read.places(&selection.key);
        let columns_digest = read.0.iter().fold(0, |all: u64, column| {
            xxh3_64_with_seed(column.with_type().as_bytes(), all ^ masks_digest(context, column))
        });
        let server_hash = checksum::of(&context.database.settings.endpoint).map(|sums| sums.hash_of(&read.0));
        read.0.extend(server_hash.clone().map(|hash| Column {
            read: hash,
            ..Column::new(table.dialect, "", "hash", "bigint", ColumnKind::Integer)
        }));
        let seeds = selection
            .sent
            .iter()
            .map(|column| xxh3_64_with_seed(column.name.as_bytes(), masks_digest(context, column)))
            .collect();
        Ok(Self { context, read: read.0, key_places, seeds, columns_digest, server_hash, selection })
    }

    pub fn name(&self) -> &str {
        &self.selection.table.name
    }

    fn comparing(&self) -> String {
        format!("comparing {}", self.name())
    }

    /// A row with a NULL in its key is in no range. The diagnosis tells of it.
    fn rows_in(&self, span: KeySpan<'_>) -> Sql {
        let TableSelection { table, key, .. } = &self.selection;
        let filled = key.iter().filter(|column| column.nullable).map(|column| sql!(column.reference, " IS NOT NULL"));
        let bounds = [
            Some(span.after.map_or(sql!("1 = 1"), |after| table.dialect.after(key, &after.0))),
            span.last.map(|last| table.dialect.through(key, &last.0)),
        ];
        self.selection.narrowed(Sql::join(bounds.into_iter().flatten().chain(filled), " AND "))
    }

    fn in_order<'s>(&'s self, columns: &'s [Column], filter: Sql, limit: usize) -> Select<'s> {
        Select::new(&self.selection.table, columns, filter).order(order_of(&self.selection.key)).limit(limit)
    }

    pub fn sum_of<'r>(&self, rows: impl IntoIterator<Item = &'r ReadRow>) -> RangeSum {
        RangeSum { columns: self.columns_digest, total: rows.into_iter().map(|row| i128::from(row.share_of_sum)).sum() }
    }

    /// None if the span's rows still have the sum that `range` has.
    pub async fn rows_if_changed(&self, span: KeySpan<'_>, range: &Range) -> Result<Option<RangeRows>> {
        let known = range.settled_sum().filter(|sum| sum.columns == self.columns_digest);
        if let Some((sum, hash)) = known.zip(self.server_hash.as_ref()) {
            let TableSelection { table, key, .. } = &self.selection;
            let summed = KeyRange { table, key, filter: self.rows_in(span), limit: range.rows + 1 };
            let found = summed.total(&mut self.context.database.session().await?, hash).await;
            if found.doing(|| self.comparing())? == (range.rows, sum.total) {
                return Ok(None);
            }
        }
        let read = self.rows_of(span, range).await?;
        let is_unchanged = read.is_whole && read.rows.len() == range.rows && known == Some(self.sum_of(&read.rows));
        Ok((!is_unchanged).then_some(read))
    }

    /// A range that has grown to twice its size is read only up to where it is to be split.
    pub async fn rows_of(&self, span: KeySpan<'_>, range: &Range) -> Result<RangeRows> {
        let room = if range.rows == 0 { 1 } else { 2 };
        let mut read = self.read(span, room * RANGE_ROWS, room * RANGE_BYTES).await?;
        if !read.is_whole {
            read.rows.truncate(read.rows.len().div_ceil(room));
        }
        Ok(read)
    }

    async fn read(&self, span: KeySpan<'_>, most_rows: usize, most_bytes: usize) -> Result<RangeRows> {
        let mut rows: Vec<ReadRow> = Vec::new();
        let (mut bytes, mut buffer, mut is_whole) = (0, Vec::new(), true);
        let take = |mut values: Row| {
            if bytes >= most_bytes {
                is_whole = false;
                return Ok(ControlFlow::Break(()));
            }
            let server_hash = self.server_hash.as_ref().and_then(|_| values.last()?.as_integer());
            let key = Key::pick(&values, &self.key_places);
            values.truncate(self.seeds.len());
            let size = values.iter().map(Value::size).sum();
            bytes += size;
            let hash = hash_of(&values, &self.seeds, &mut buffer);
            let packed = PackedKey::of(&key);
            let share_of_sum = server_hash.unwrap_or_else(|| packed.hash_with(hash).cast_signed());
            rows.push(ReadRow { packed, key, values, hash, share_of_sum, bytes: size });
            Ok(ControlFlow::Continue(()))
        };
        let select =
            self.in_order(&self.read, self.rows_in(span), most_rows).sparing(self.context.trigger.max_row_bytes);
        self.context.database.session().await?.read(&select, take).await.doing(|| self.comparing())?;
        if rows.first().is_some_and(|first| Some(&first.key) == span.after) {
            let key = &self.selection.key;
            let column = key.iter().find(|column| column.range.is_none()).unwrap_or(&key[0]);
            return Err(Error::setup(column.cannot_be_found_again()));
        }
        // A driver may be set to end a result early, and say nothing.
        let is_whole = match rows.last() {
            _ if !is_whole || rows.len() >= most_rows && rows.last().map(|last| &last.key) != span.last => false,
            Some(last) if Some(&last.key) != span.last => {
                !self.has_any(KeySpan { after: Some(&last.key), ..span }).await?
            }
            _ => true,
        };
        Ok(RangeRows { rows, is_whole })
    }

    async fn has_any(&self, span: KeySpan<'_>) -> Result<bool> {
        Ok(!self.keys(self.in_order(&self.selection.key, self.rows_in(span), 1)).await?.is_empty())
    }

    async fn keys(&self, select: Select<'_>) -> Result<HashSet<PackedKey>> {
        let keys = self.context.database.session().await?.keys(&select).await.doing(|| self.comparing())?;
        Ok(keys.iter().map(PackedKey::of).collect())
    }

    /// Those of the span's first rows that meet `filter`.
    pub async fn keys_meeting(&self, span: KeySpan<'_>, filter: &Sql, limit: usize) -> Result<HashSet<PackedKey>> {
        self.keys(self.in_order(&self.selection.key, sql!(self.rows_in(span), " AND ", filter), limit)).await
    }

    /// The keys that the database takes for one of `keys`. Under its collation they may be spelt otherwise.
    pub async fn keys_equal_to(&self, keys: &[Key]) -> Result<HashSet<PackedKey>> {
        let TableSelection { table, key, .. } = &self.selection;
        let mut found = HashSet::new();
        for keys in keys.chunks(table.dialect.keys_per_statement(key)) {
            let filter = self.selection.narrowed(table.dialect.keys_in(key, keys));
            found.extend(self.keys(Select::new(table, key, filter)).await?);
        }
        Ok(found)
    }

    pub async fn is_empty(&self) -> Result<bool> {
        Ok(!self.has_any(KeySpan { after: None, last: None }).await?)
    }

    pub async fn count(&self) -> Result<u64> {
        let all = self.rows_in(KeySpan { after: None, last: None });
        self.context.database.session().await?.count(&self.selection.table, &all).await.doing(|| self.comparing())
    }

    /// The values of a row that is gone.
    pub fn key_alone(&self, key: &Key) -> Row {
        let mut values = vec![Value::Absent; self.seeds.len()];
        for (place, value) in self.key_places.iter().zip(&key.0).filter(|(place, _)| **place < self.seeds.len()) {
            values[*place] = value.clone();
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_tells_columns_and_types_apart_and_is_blind_only_to_a_new_null() {
        let hash = |values: &[Value]| hash_of(values, &[1, 2, 3], &mut Vec::new());
        let [one, two] = [1, 2].map(Value::Integer);
        assert_eq!(hash(&[one.clone(), two.clone()]), hash(&[one.clone(), two.clone(), Value::Null]));
        let different = [
            [one.clone(), two.clone()],
            [two.clone(), one.clone()],
            [one.clone(), Value::text("2")],
            [one.clone(), Value::text("")],
            [one.clone(), Value::Null],
            [Value::Null, one],
        ];
        assert_eq!(HashSet::<u64>::from_iter(different.iter().map(|values| hash(values))).len(), different.len());
    }
}
