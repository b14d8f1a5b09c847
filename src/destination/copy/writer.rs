//! Writes a table's changes as its `copy.mode` has it.

use super::ExistingCopy;
use crate::config::CopyMode;
use crate::db::mirror::{CopyTransaction, CopyWriter, HistoryWriter, SoftDeleteWriter, WriteOccasion};
use crate::destination::payload::BatchContents;
use crate::model::{Change, Key, Result, Row};

pub enum CopyWrite {
    /// With the key that the row had before.
    Put(Row, Option<Key>),
    Delete(Key),
    Truncate,
}

pub enum ModeWriter<'a> {
    Mirror(CopyWriter<'a>),
    SoftDelete(SoftDeleteWriter<'a>),
    History(Box<HistoryWriter<'a>>),
}

impl<'a> ModeWriter<'a> {
    pub fn new(found: &'a ExistingCopy, largest_row: usize) -> Self {
        let width = found.columns.row_key_width;
        let plain = || CopyWriter::new(found.mirror, &found.table, &found.pairs(), width, largest_row);
        match found.columns.mode {
            CopyMode::Mirror => Self::Mirror(plain()),
            CopyMode::SoftDelete => Self::SoftDelete(SoftDeleteWriter::new(plain())),
            CopyMode::History => {
                Self::History(HistoryWriter::new(found.mirror, &found.table, &found.pairs(), width, largest_row).into())
            }
        }
    }

    /// None where it is of no use, as it takes time to make.
    pub fn occasion_of(&self, contents: &BatchContents, place: usize, change: &Change) -> Option<WriteOccasion> {
        if matches!(self, Self::Mirror(_)) {
            return None;
        }
        let committed = change.commit.as_ref().and_then(|commit| commit.time);
        let is_backfill = change.commit.as_ref().is_some_and(|commit| commit.is_backfill);
        let now = jiff::Timestamp::now();
        // MariaDB gives its commits in whole seconds, and one that follows a backfill must not look older.
        let delivered = if is_backfill { now.as_second() * 1_000_000 } else { now.as_microsecond() };
        Some(WriteOccasion {
            time: committed.unwrap_or(delivered),
            is_committed_then: committed.is_some(),
            id: contents.uuid_of(place, change),
            is_reading: is_backfill || !contents.form_of(change).layout.has_old,
        })
    }

    /// With no `occasion`, it is of a row that was read just now.
    pub async fn write(
        &mut self,
        transaction: &mut CopyTransaction,
        write: CopyWrite,
        occasion: Option<WriteOccasion>,
    ) -> Result<()> {
        let occasion = || occasion.unwrap_or_else(WriteOccasion::reading_now);
        match (self, write) {
            (Self::Mirror(writer), CopyWrite::Put(row, former)) => writer.put(transaction, row, former).await,
            (Self::Mirror(writer), CopyWrite::Delete(key)) => writer.delete(transaction, key).await,
            (Self::Mirror(writer), CopyWrite::Truncate) => writer.truncate(transaction).await,
            (Self::SoftDelete(writer), CopyWrite::Put(row, former)) => {
                former.into_iter().try_for_each(|former| writer.delete(former, occasion().time))?;
                writer.put(transaction, row).await
            }
            (Self::SoftDelete(writer), CopyWrite::Delete(key)) => writer.delete(key, occasion().time),
            (Self::SoftDelete(writer), CopyWrite::Truncate) => writer.truncate(transaction, occasion().time).await,
            (Self::History(writer), CopyWrite::Put(row, former)) => {
                Box::pin(writer.put(transaction, row, former, occasion())).await
            }
            (Self::History(writer), CopyWrite::Delete(key)) => {
                Box::pin(writer.delete(transaction, key, occasion())).await
            }
            (Self::History(writer), CopyWrite::Truncate) => Box::pin(writer.truncate(transaction, occasion())).await,
        }
    }

    /// Writes what waits. The caller commits.
    pub async fn flush(&mut self, transaction: &mut CopyTransaction) -> Result<()> {
        match self {
            Self::Mirror(writer) => writer.flush(transaction).await,
            Self::SoftDelete(writer) => writer.flush(transaction).await,
            Self::History(writer) => Box::pin(writer.flush(transaction)).await,
        }
    }
}
