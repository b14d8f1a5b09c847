//! Writes a copy whose deleted rows stay, with the time of their delete in the last column.

use std::collections::{BTreeMap, HashMap};

use super::occasion::time_as_value;
use super::{CopyTransaction, CopyWriter};
use crate::db::{Sql, sql};
use crate::model::{Key, Result, Row};

pub struct SoftDeleteWriter<'a> {
    rows: CopyWriter<'a>,
    /// By each key's identity: the deletes that no later put has undone, with their times.
    deleted: HashMap<u128, (i64, Row)>,
}

impl<'a> SoftDeleteWriter<'a> {
    pub fn new(rows: CopyWriter<'a>) -> Self {
        Self { rows, deleted: HashMap::new() }
    }

    /// The row's last value is NULL, which brings a deleted one back.
    pub async fn put(&mut self, transaction: &mut CopyTransaction, row: Row) -> Result<()> {
        self.rows.identity_of(&row).inspect(|identity| drop(self.deleted.remove(identity)));
        self.rows.put(transaction, row, None).await
    }

    pub fn delete(&mut self, key: Key, time: i64) -> Result<()> {
        let key = self.rows.fitted(key.0)?;
        self.deleted.entry(self.rows.identity(&key)).or_insert((time, key));
        Ok(())
    }

    pub async fn truncate(&mut self, transaction: &mut CopyTransaction, time: i64) -> Result<()> {
        self.flush(transaction).await?;
        self.mark(transaction, sql!("1 = 1"), time).await
    }

    pub async fn flush(&mut self, transaction: &mut CopyTransaction) -> Result<()> {
        self.rows.flush(transaction).await?;
        let mut by_time = BTreeMap::<i64, Vec<Row>>::new();
        self.deleted.drain().for_each(|(_, (time, key))| by_time.entry(time).or_default().push(key));
        for (time, keys) in by_time {
            let keys = self.rows.present(transaction, &Vec::from_iter(keys.iter().map(Vec::as_slice))).await?;
            for keys in keys.chunks(self.rows.table.dialect.keys_per_statement(&self.rows.key)) {
                self.mark(transaction, self.rows.keys_in(keys), time).await?;
            }
        }
        Ok(())
    }

    /// A repeat leaves the first time.
    async fn mark(&self, transaction: &mut CopyTransaction, rows: Sql, time: i64) -> Result<()> {
        let target = self.rows.targets.last().expect("the mode adds a column");
        let column = &target.column;
        let set = sql!(" SET ", column.quoted, " = ", column.bind(&target.fitted(time_as_value(time))?));
        let statement =
            sql!("UPDATE ", self.rows.table.reference, set, " WHERE (", rows, ") AND ", column.reference, " IS NULL");
        transaction.session().await?.execute(statement).await.map(drop)
    }
}
