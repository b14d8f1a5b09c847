//! Reads one of the two tables that are compared.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::image::{ComparableRow, RowComparer};
use crate::db::checksum::{KeyRange, RangeChecksum};
use crate::db::mirror::{self, CopyDialect};
use crate::db::{Column, Database, Select, Session, Sql, Table, sql};
use crate::model::{Error, ErrorContext, FaultKind, Key, Result, Row};
use crate::rules::ColumnMasks;

pub struct ComparedTable {
    pub(super) database: Arc<Database>,
    pub table: Table,
    /// Those that are compared, the key's first.
    pub(super) columns: Vec<Column>,
    pub(super) comparisons: Arc<RowComparer>,
    /// For each of those, what its values get before they are compared. Empty if none gets any.
    pub(super) masks: Vec<ColumnMasks>,
    /// The rows that count.
    pub(super) filter: Sql,
    /// For a copy that is read in a transaction of its own, with a statement that sets that up further.
    pub(super) opening: Option<(&'static dyn CopyDialect, Option<String>)>,
    /// What the server sums for each row, if the other side's can be compared with it.
    pub(super) hash: Option<String>,
}

impl ComparedTable {
    pub fn key(&self) -> &[Column] {
        &self.columns[..self.comparisons.key_width]
    }

    async fn open(&self) -> Result<Session> {
        let mut session = self.database.session().await?;
        if let Some((mirror, settings)) = &self.opening {
            mirror::begin(&mut session, *mirror).await?;
            if let Some(settings) = settings {
                session.rows(sql!(settings)).await?;
            }
        }
        Ok(session)
    }

    async fn close(&self, mut session: Session) -> Result<()> {
        if self.opening.is_some() { session.rollback().await } else { Ok(()) }
    }

    fn reading(&self) -> String {
        format!("reading {} on {}", self.table.name, self.database.settings.name)
    }

    fn image_of(&self, row: Row) -> ComparableRow {
        if self.masks.is_empty() {
            return self.comparisons.image_of(row);
        }
        let mut image =
            self.comparisons.image_of(row.iter().zip(&self.masks).map(|(value, masks)| masks.apply(value)).collect());
        image.key = Key(row[..self.comparisons.key_width].into());
        image
    }

    /// Hands `take` the identity of each row that counts.
    pub async fn each_identity(&self, mut take: impl FnMut(u128)) -> Result<()> {
        const AT_ONCE: usize = 10_000;
        let mut last = None;
        loop {
            let mut rows = self.keys_after(last.as_ref(), AT_ONCE).await?;
            rows.iter().for_each(|row| take(row.identity));
            if rows.len() < AT_ONCE {
                return Ok(());
            }
            let next = rows.pop().map(|row| row.key);
            if next == std::mem::replace(&mut last, next.clone()) {
                return Err(Error::setup(self.key()[0].cannot_be_found_again()));
            }
        }
    }

    async fn read(&self, select: Select<'_>, images: &mut Vec<ComparableRow>) -> Result<()> {
        let mut session = self.open().await?;
        let take = |row: Row| {
            images.push(self.image_of(row));
            Ok(ControlFlow::Continue(()))
        };
        session.read(&select, take).await.doing(|| self.reading())?;
        self.close(session).await
    }

    fn after(&self, last: Option<&Key>) -> Sql {
        sql!(self.filter, last.map(|last| sql!(" AND ", self.table.dialect.after(self.key(), &last.0))))
    }

    async fn next(&self, columns: &[Column], last: Option<&Key>, limit: usize) -> Result<Vec<ComparableRow>> {
        let select = Select::new(&self.table, columns, self.after(last)).order(self.table.order(None, self.key()));
        let mut images = Vec::new();
        self.read(select.limit(limit), &mut images).await.map(|()| images)
    }

    /// In this side's own order.
    pub async fn rows_after(&self, last: Option<&Key>, limit: usize) -> Result<Vec<ComparableRow>> {
        self.next(&self.columns, last, limit).await
    }

    pub async fn keys_after(&self, last: Option<&Key>, limit: usize) -> Result<Vec<ComparableRow>> {
        self.next(self.key(), last, limit).await
    }

    /// None if the two sides have no sums in common.
    pub async fn sum_after(&self, last: Option<&Key>, limit: usize) -> Result<Option<RangeChecksum>> {
        let Some(hash) = &self.hash else { return Ok(None) };
        let range = KeyRange { table: &self.table, key: self.key(), filter: self.after(last), limit };
        let mut session = self.open().await?;
        let sum = range.sum(&mut session, hash).await.doing(|| self.reading())?;
        self.close(session).await.map(|()| Some(sum))
    }

    /// The conditions that together pick those of `keys` that meet `filter`.
    pub(super) fn picking(&self, keys: &[Key], filter: &Sql) -> Vec<Sql> {
        let dialect = self.table.dialect;
        let parts = keys.chunks(dialect.keys_per_statement(self.key()));
        parts.map(|keys| sql!("(", dialect.keys_in(self.key(), keys), ") AND ", filter)).collect()
    }

    async fn pick(&self, columns: &[Column], keys: &[Key], filter: &Sql) -> Result<Vec<ComparableRow>> {
        match self.pick_valid(columns, keys, filter).await {
            Err(error) if error.fault == FaultKind::Rejected => {
                self.pick_valid(columns, &Box::pin(self.valid_among(keys)).await?, filter).await
            }
            picked => picked,
        }
    }

    /// No row has a key that its type refuses, as a UUID does the numbers from before a migration.
    async fn valid_among(&self, keys: &[Key]) -> Result<Vec<Key>> {
        let mut valid = Vec::new();
        let mut untried = vec![keys];
        while let Some(keys) = untried.pop() {
            match self.pick_valid(self.key(), keys, &sql!("1 = 1")).await {
                Ok(_) => valid.extend_from_slice(keys),
                Err(error) if error.fault != FaultKind::Rejected => return Err(error),
                Err(_) if keys.len() > 1 => untried.extend(keys.chunks(keys.len().div_ceil(2))),
                Err(_) => {}
            }
        }
        Ok(valid)
    }

    async fn pick_valid(&self, columns: &[Column], keys: &[Key], filter: &Sql) -> Result<Vec<ComparableRow>> {
        let mut images = Vec::new();
        for filter in self.picking(keys, filter) {
            self.read(Select::new(&self.table, columns, filter), &mut images).await?;
        }
        Ok(images)
    }

    pub async fn rows_with(&self, keys: &[Key]) -> Result<Vec<ComparableRow>> {
        self.pick(&self.columns, keys, &self.filter).await
    }

    /// Those of `keys` whose rows meet `filter`, or by default count.
    pub async fn keys_among(&self, keys: &[Key], filter: Option<&Sql>) -> Result<Vec<ComparableRow>> {
        self.pick(self.key(), keys, filter.unwrap_or(&self.filter)).await
    }

    pub async fn is_empty(&self) -> Result<bool> {
        Ok(self.keys_after(None, 1).await?.is_empty())
    }

    pub async fn count(&self) -> Result<u64> {
        self.database.session().await?.count(&self.table, &self.filter).await.doing(|| self.reading())
    }
}
