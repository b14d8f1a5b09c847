//! Writes changes into a copy, within one transaction. Doing so twice leaves the same rows.

use std::collections::{HashMap, HashSet};

use super::fit::TargetColumn;
use super::{CopyDialect, CopyTransaction, RequiredColumn};
use crate::db::{AutoFill, Column, Select, Sql, Table, sql};
use crate::model::{Error, FaultKind, Key, Result, Row, Value, digest};

const MAX_ROWS: usize = 1250;
const MAX_VALUES: usize = 30_000;
const MAX_BYTES: usize = 1 << 20;
/// Fewer rows are always upserted.
pub const WORTH_A_LOOK: usize = 500;

/// A change that waits to be written along with others.
enum BufferedWrite {
    Put(Row),
    Delete(Row),
    /// A later change of its key stands for it.
    Replaced,
}

/// Each row that it is given has the key's values first, and then those of the other wanted columns.
pub struct CopyWriter<'a> {
    mirror: &'static dyn CopyDialect,
    pub(super) table: &'a Table,
    pub(super) targets: Vec<TargetColumn>,
    pub(super) key: Vec<Column>,
    largest_row: usize,
    waiting: Vec<BufferedWrite>,
    /// The place in `waiting` of each key's last change.
    places: HashMap<u128, usize>,
    bytes: usize,
    /// The columns that have been given a value which must be read back.
    unsure: Vec<bool>,
    /// Whether no delete may pass a put.
    keeps_order: bool,
    is_sole_writer: bool,
}

impl<'a> CopyWriter<'a> {
    /// `columns` pairs what is wanted with what the table has, and the first `key_width` are the key.
    pub fn new(
        mirror: &'static dyn CopyDialect,
        table: &'a Table,
        columns: &[(&RequiredColumn, &Column)],
        key_width: usize,
        largest_row: usize,
    ) -> Self {
        Self {
            targets: columns.iter().map(|(wanted, column)| TargetColumn::new(column, wanted)).collect(),
            key: columns[..key_width].iter().map(|(_, column)| (*column).clone()).collect(),
            unsure: vec![false; columns.len()],
            waiting: Vec::new(),
            places: HashMap::new(),
            bytes: 0,
            keeps_order: false,
            is_sole_writer: false,
            largest_row,
            mirror,
            table,
        }
    }

    /// For a table that refers to itself, where a delete may take other rows along.
    pub fn keep_order(&mut self) {
        self.keeps_order = true;
    }

    /// For a table that no one else is meant to write. If someone adds a key meanwhile all the same, the write is
    /// refused, and the caller must try again without this.
    pub fn write_alone(&mut self) {
        self.is_sole_writer = true;
    }

    /// Equal for rows, or keys, that are one row of the table. None if it cannot hold that key.
    pub fn identity_of(&self, row: &[Value]) -> Option<u128> {
        let fit = |(target, value): (&TargetColumn, &Value)| match value {
            Value::Null | Value::Absent => None,
            value => target.fitted(value.clone()).ok(),
        };
        let key: Option<Row> = self.targets[..self.key.len()].iter().zip(row).map(fit).collect();
        Some(self.identity(&key?))
    }

    /// Inserts the row, or updates the one with its key, or else with its `former` key. An absent value is left alone.
    pub async fn put(&mut self, transaction: &mut CopyTransaction, row: Row, former: Option<Key>) -> Result<()> {
        let is_keyed = self.table.primary_key.len() == self.key.len() && self.table.is_unique(&self.key);
        if is_keyed && former.is_none() && !row.contains(&Value::Absent) {
            return self.add(transaction, row, BufferedWrite::Put).await;
        }
        self.flush(transaction).await?;
        let row = self.fitted(row)?;
        let former = former.map(|former| self.fitted(former.0)).transpose()?;
        let key = &row[..self.key.len()];
        let mut present = self.present(transaction, &[key]).await?.pop();
        if let Some(former) = former.filter(|former| self.identity(former) != self.identity(key)) {
            match present {
                Some(_) => self.delete_all(transaction, &[&former]).await?,
                None => present = self.present(transaction, &[&former]).await?.pop(),
            }
        }
        let known = self.targets.iter().zip(&row).filter(|(_, value)| **value != Value::Absent);
        let (columns, values): (Vec<&Column>, Row) =
            known.map(|(target, value)| (&target.column, value.clone())).unzip();
        let statement = match present {
            None => self.mirror.insert(self.table, &columns, &[values]),
            Some(present) => {
                let same = if self.identity(&present.0) == self.identity(key) { self.key.len() } else { 0 };
                let set = columns.iter().zip(&values).skip(same).filter(|(column, _)| can_update(column));
                let set = Vec::from_iter(set.map(|(column, value)| sql!(column.quoted, " = ", column.bind(value))));
                if set.is_empty() {
                    return self.verify(transaction, &[row]).await;
                }
                // A key that cannot be updated is found to be altered.
                self.unsure[0] |= same == 0 && !self.key.iter().all(can_update);
                sql!(
                    "UPDATE ",
                    self.table.reference,
                    " SET ",
                    Sql::join(set, ", "),
                    " WHERE ",
                    self.keys_in(&[present])
                )
            }
        };
        self.write(transaction, statement, &[row]).await
    }

    pub async fn delete(&mut self, transaction: &mut CopyTransaction, key: Key) -> Result<()> {
        if self.keeps_order && matches!(self.waiting.last(), Some(BufferedWrite::Put(_))) {
            self.flush(transaction).await?;
        }
        self.add(transaction, key.0, BufferedWrite::Delete).await
    }

    /// Unlike TRUNCATE, this can be rolled back everywhere.
    pub async fn truncate(&mut self, transaction: &mut CopyTransaction) -> Result<()> {
        self.flush(transaction).await?;
        transaction.session().await?.execute(sql!("DELETE FROM ", self.table.reference)).await.map(drop)
    }

    /// Writes what waits. The caller commits.
    pub async fn flush(&mut self, transaction: &mut CopyTransaction) -> Result<()> {
        self.start_writing(transaction).await?;
        transaction.session().await.map(drop)
    }

    /// The statement may still run afterwards, unless its rows must be read back.
    async fn start_writing(&mut self, transaction: &mut CopyTransaction) -> Result<()> {
        let mut rows = Vec::new();
        let mut keys = Vec::new();
        for waiting in self.waiting.drain(..) {
            match waiting {
                BufferedWrite::Put(row) => rows.push(row),
                BufferedWrite::Delete(key) => keys.push(key),
                BufferedWrite::Replaced => {}
            }
        }
        self.places.clear();
        self.bytes = 0;
        self.delete_all(transaction, &Vec::from_iter(keys.iter().map(Vec::as_slice))).await?;
        if rows.is_empty() {
            return Ok(());
        }
        let columns = Vec::from_iter(self.targets.iter().map(|target| &target.column));
        let mut statement = self.mirror.insert(self.table, &columns, &rows);
        if !self.are_all_new(transaction, &rows).await? {
            let (key, others) = columns.split_at(self.key.len());
            let others = Vec::from_iter(others.iter().copied().filter(|column| can_update(column)));
            statement = sql!(statement, self.mirror.or_update(key, &others));
        }
        if self.must_read_back() {
            self.write(transaction, statement, &rows).await
        } else {
            transaction.start(statement).await
        }
    }

    /// True only if one look at the index shows it: their keys are whole numbers, and the table has none in that span.
    async fn are_all_new(&self, transaction: &mut CopyTransaction, rows: &[Row]) -> Result<bool> {
        let is_worthwhile = self.is_sole_writer && rows.len() >= WORTH_A_LOOK;
        let ([key], true) = (&self.key[..], is_worthwhile) else { return Ok(false) };
        let numbers: Option<Vec<i64>> = rows.iter().map(|row| row[0].as_integer()).collect();
        let numbers = numbers.filter(|_| key.range.is_some()).unwrap_or_default();
        let (Some(least), Some(most)) = (numbers.iter().min(), numbers.iter().max()) else { return Ok(false) };
        let span = sql!(key.reference, " BETWEEN ", *least, " AND ", *most);
        Ok(!transaction.session().await?.exists(self.table, span, Some(key)).await?)
    }

    /// PostgreSQL does not say which column refuses a value, so the error names those that might.
    async fn write(&mut self, transaction: &mut CopyTransaction, statement: Sql, rows: &[Row]) -> Result<()> {
        let Err(error) = transaction.session().await?.execute(statement).await else {
            return self.verify(transaction, rows).await;
        };
        let unsure = self.targets.iter().zip(&self.unsure).filter(|(_, is_unsure)| **is_unsure);
        let unsure =
            Vec::from_iter(unsure.map(|(target, _)| format!("{} ({})", target.column.name, target.column.declared)));
        let is_plain = ["column", "constraint", "key"].iter().any(|word| error.to_string().contains(word));
        Err(match error.fault == FaultKind::Rejected && !is_plain && !unsure.is_empty() {
            true => error.advise(format!("look at {}", unsure.join(", "))),
            false => error,
        })
    }

    async fn add(
        &mut self,
        transaction: &mut CopyTransaction,
        row: Row,
        waiting: fn(Row) -> BufferedWrite,
    ) -> Result<()> {
        let bytes: usize = row.iter().map(Value::size).sum();
        if self.bytes + bytes > MAX_BYTES || self.waiting.len() >= MAX_ROWS.min(MAX_VALUES / self.targets.len()) {
            self.start_writing(transaction).await?;
        }
        let row = self.fitted(row)?;
        // A delete stays though the row comes back, as it may take rows of other tables along.
        if let Some(earlier) = self.places.insert(self.identity(&row), self.waiting.len())
            && matches!(self.waiting[earlier], BufferedWrite::Put(_))
        {
            self.waiting[earlier] = BufferedWrite::Replaced;
        }
        self.waiting.push(waiting(row));
        self.bytes += bytes;
        Ok(())
    }

    pub(super) fn fitted(&mut self, row: Row) -> Result<Row> {
        if row.iter().map(|value| value.as_bytes().map_or(0, <[u8]>::len) + 64).sum::<usize>() + 1024 > self.largest_row
        {
            return Err(Error::rejected(format!(
                "it is larger than the {} bytes that the server takes at once",
                self.largest_row
            )));
        }
        let width = self.key.len();
        let fit = |(place, (value, target)): (usize, (Value, &TargetColumn))| match value {
            Value::Null | Value::Absent if place < width => Err(target.refusal("is part of the key, and has no value")),
            Value::Absent => Ok(value),
            value => {
                // A collation may call two unlike keys equal.
                let may_stay_other =
                    if place < width { value.as_text().is_some() } else { !can_update(&target.column) };
                let is_sure = target.is_sure_of(&value) || !self.table.may_rewrite && target.keeps_digits_of(&value);
                self.unsure[place] |= may_stay_other || !is_sure;
                target.fitted(value)
            }
        };
        row.into_iter().zip(&self.targets).enumerate().map(fit).collect()
    }

    /// Of a row, or of a key alone.
    pub(super) fn identity(&self, row: &[Value]) -> u128 {
        digest(&Vec::from_iter(
            self.targets[..self.key.len()].iter().zip(row).map(|(target, value)| target.canonical(value)),
        ))
    }

    pub(super) fn keys_in(&self, keys: &[Key]) -> Sql {
        self.table.dialect.keys_in(&self.key, keys)
    }

    /// `columns` of the rows whose keys the database takes for those of `rows`.
    async fn read(
        &mut self,
        transaction: &mut CopyTransaction,
        columns: &[Column],
        rows: &[&[Value]],
    ) -> Result<Vec<Row>> {
        let keys = Vec::from_iter(rows.iter().map(|row| Key(row[..self.key.len()].into())));
        let mut found = Vec::new();
        for keys in keys.chunks(self.table.dialect.keys_per_statement(&self.key)) {
            let select = Select::new(self.table, columns, self.keys_in(keys));
            found.extend(transaction.session().await?.select(&select).await?);
        }
        Ok(found)
    }

    /// Those of `keys` that the table has, exactly.
    pub(super) async fn present(&mut self, transaction: &mut CopyTransaction, keys: &[&[Value]]) -> Result<Vec<Key>> {
        let found = self.read(transaction, &self.key.clone(), keys).await?;
        let found: HashSet<u128> = found.iter().map(|key| self.identity(key)).collect();
        Ok(keys.iter().filter(|key| found.contains(&self.identity(key))).map(|key| Key(key.to_vec())).collect())
    }

    async fn delete_all(&mut self, transaction: &mut CopyTransaction, keys: &[&[Value]]) -> Result<()> {
        for keys in self.present(transaction, keys).await?.chunks(self.table.dialect.keys_per_statement(&self.key)) {
            transaction
                .session()
                .await?
                .execute(sql!("DELETE FROM ", self.table.reference, " WHERE ", self.keys_in(keys)))
                .await?;
        }
        Ok(())
    }

    fn must_read_back(&self) -> bool {
        self.unsure.contains(&true) || self.mirror.may_update_another_row()
    }

    /// Refuses rows that the table does not hold as they were given.
    async fn verify(&mut self, transaction: &mut CopyTransaction, rows: &[Row]) -> Result<()> {
        if !self.must_read_back() {
            return Ok(());
        }
        let places =
            Vec::from_iter((0..self.targets.len()).filter(|place| *place < self.key.len() || self.unsure[*place]));
        let columns = Vec::from_iter(places.iter().map(|place| self.targets[*place].column.clone()));
        let stored = self.read(transaction, &columns, &Vec::from_iter(rows.iter().map(Vec::as_slice))).await?;
        let stored: HashMap<u128, Row> = stored.into_iter().map(|row| (self.identity(&row), row)).collect();
        for row in rows {
            let stored = stored.get(&self.identity(row)).ok_or_else(|| {
                Error::rejected(
                    "the table would alter its key, or takes it for another row by a collation or a unique index",
                )
            })?;
            for (place, stored) in places.iter().zip(stored) {
                let target = &self.targets[*place];
                let given = &row[*place];
                if given != stored && *given != Value::Absent && target.canonical(given) != target.canonical(stored) {
                    return Err(target.refusal(match can_update(&target.column) {
                        true => "would cut, round or alter its value",
                        false => "has another value, and takes no update; alter it to SET GENERATED BY DEFAULT",
                    }));
                }
            }
        }
        Ok(())
    }
}

fn can_update(column: &Column) -> bool {
    column.automatic != AutoFill::AlwaysNumbered
}
