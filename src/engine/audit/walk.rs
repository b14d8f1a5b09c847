//! Goes through a table and its copy by key, and finds the rows that may differ.
//!
//! Where the servers can sum rows, a range whose sums agree is not read. Two databases may sort text differently, so
//! unless the keys are numbers, rows are looked up by key, and the copy gets a walk of its own.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::try_join;

use crate::destination::{ComparableRow, ComparedTable, TablePair};
use crate::model::{Error, Key, Result, digest};

/// A step takes about so long at most, so that no statement is in a migration's way.
const STEP_TIME: Duration = Duration::from_millis(400);
const FIRST_ROWS: usize = 256;
const MOST_ROWS: usize = 10_000;
const MOST_VALUES: usize = 100_000;
/// After sums have disagreed again and again, up to so many steps go without them.
const MOST_UNSUMMED: u32 = 32;

/// A row that may differ. It has no key on a side that could not hold it.
#[derive(Clone)]
pub struct SuspectRow {
    pub identity: u128,
    pub in_source: Option<Key>,
    pub in_copy: Option<Key>,
}

impl SuspectRow {
    fn of_source(twin: &TablePair, row: &ComparableRow) -> Self {
        Self { identity: row.identity, in_source: Some(row.key.clone()), in_copy: twin.key_in_copy(&row.key) }
    }

    fn of_copy(twin: &TablePair, row: &ComparableRow) -> Self {
        Self { identity: row.identity, in_source: twin.key_in_source(&row.key), in_copy: Some(row.key.clone()) }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum ScanStage {
    /// Through the source. All of the copy so far has been seen along with it.
    #[default]
    Both,
    /// Through the source. The copy's own walk is still to come.
    Source,
    Copy,
    Done,
}

/// How far a walk is.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ScanPosition {
    stage: ScanStage,
    /// The last key that was passed, in postcard, as JSON does not hold every value.
    after: Vec<u8>,
    /// Of the names and types of the key's columns.
    key_digest: u64,
    /// The source's that were passed.
    pub rows: u64,
}

pub struct CopyComparisonScan<'a> {
    twin: &'a TablePair,
    pub position: ScanPosition,
    limit: usize,
    /// The steps that are to go without sums, and how many the next disagreement adds.
    unsummed: u32,
    penalty: u32,
    /// Where keys are hashed: a part of the identity of each row that the source had, in order.
    source_identities: Option<Vec<u64>>,
}

impl<'a> CopyComparisonScan<'a> {
    /// It begins anew if the table has another key than `position` knew.
    pub fn new(twin: &'a TablePair, position: ScanPosition) -> Self {
        let key = twin.source.key().iter().map(|column| crate::model::Value::text(column.with_type()));
        let key_digest = digest(&Vec::from_iter(key)) as u64;
        let position = if position.key_digest == key_digest {
            position
        } else {
            ScanPosition { key_digest, ..ScanPosition::default() }
        };
        Self { twin, position, limit: FIRST_ROWS, unsummed: 0, penalty: 0, source_identities: None }
    }

    pub fn is_done(&self) -> bool {
        self.position.stage == ScanStage::Done
    }

    /// So many rows of the table fit in memory a few times over.
    pub fn most_rows(&self) -> usize {
        (MOST_VALUES / self.twin.comparisons.columns.len()).clamp(FIRST_ROWS, MOST_ROWS)
    }

    pub async fn step(&mut self) -> Result<Vec<SuspectRow>> {
        let began = Instant::now();
        let after: Option<Key> = postcard::from_bytes(&self.position.after).ok();
        let after = after.as_ref();
        let (suspects, last) = if self.position.stage == ScanStage::Copy {
            self.look_up_copy(after).await?
        } else if let Some(last) = self.pass_by_sums(after).await? {
            (Vec::new(), last)
        } else if self.twin.has_numbered_rows() {
            self.merge(after).await?
        } else {
            self.position.stage = ScanStage::Source;
            self.look_up_source(after).await?
        };
        if last.is_some() && last.as_ref() == after {
            return Err(Error::setup(self.twin.source.key()[0].cannot_be_found_again()));
        }
        self.position.after =
            last.as_ref().map(|last| postcard::to_stdvec(last).expect("keys serialise")).unwrap_or_default();
        if last.is_none() {
            self.position.stage =
                if self.position.stage == ScanStage::Source { ScanStage::Copy } else { ScanStage::Done };
        }
        self.limit = match began.elapsed() {
            taken if taken > STEP_TIME => (self.limit / 2).max(16),
            taken if taken < STEP_TIME / 2 => (self.limit * 2).min(self.most_rows()),
            _ => self.limit,
        };
        Ok(suspects)
    }

    /// If the next rows agree by their sums: the last one's key, or none at the table's end.
    async fn pass_by_sums(&mut self, after: Option<&Key>) -> Result<Option<Option<Key>>> {
        let in_copy = after.and_then(|after| self.twin.key_in_copy(after));
        if self.unsummed > 0 || after.is_some() != in_copy.is_some() {
            self.unsummed = self.unsummed.saturating_sub(1);
            return Ok(None);
        }
        let TablePair { source, copy, .. } = self.twin;
        let sums = try_join!(source.sum_after(after, self.limit), copy.sum_after(in_copy.as_ref(), self.limit))?;
        let (Some(own), Some(copied)) = sums else { return Ok(None) };
        if own.rows != copied.rows || own.total != copied.total {
            self.unsummed = self.penalty / 2;
            self.penalty = (self.penalty * 2).clamp(1, 2 * MOST_UNSUMMED);
            return Ok(None);
        }
        self.penalty = 0;
        self.position.rows += own.rows as u64;
        // The next sum of the copy must begin where this one ended, or rows between the two would be passed unseen.
        let identity = |key: &Option<Key>| key.clone().map(|key| self.twin.comparisons.image_of(key.0).identity);
        if identity(&own.last) != identity(&copied.last) {
            self.position.stage = ScanStage::Source;
        }
        Ok(Some(own.last))
    }

    fn last_of(&self, rows: &[ComparableRow]) -> Option<Key> {
        rows.get(self.limit - 1).map(|last| last.key.clone())
    }

    /// Those of the source's `rows` that `copied` lacks or has otherwise. It loses the ones that it shares.
    fn differing(&mut self, rows: &[ComparableRow], copied: &mut HashMap<u128, ComparableRow>) -> Vec<SuspectRow> {
        self.position.rows += rows.len() as u64;
        let twin = self.twin;
        let differs =
            |row: &&ComparableRow| !twin.comparisons.are_same(Some(row), copied.remove(&row.identity).as_ref());
        rows.iter().filter(differs).map(|row| SuspectRow::of_source(twin, row)).collect()
    }

    /// Reads both sides at once, up to where the one that gets less far ends.
    async fn merge(&mut self, after: Option<&Key>) -> Result<(Vec<SuspectRow>, Option<Key>)> {
        let twin = self.twin;
        let read = |side: &'a ComparedTable| side.rows_after(after, self.limit);
        let (mut rows, mut copied) = try_join!(read(&twin.source), read(&twin.copy))?;
        let last = [&rows, &copied].into_iter().filter_map(|rows| self.last_of(rows)).min_by_key(numbers);
        if let Some(bound) = last.as_ref().map(numbers) {
            for side in [&mut rows, &mut copied] {
                side.truncate(side.partition_point(|row| numbers(&row.key) <= bound));
            }
        }
        let are_same = |(own, copied): (&ComparableRow, &ComparableRow)| {
            own.identity == copied.identity && twin.comparisons.are_same(Some(own), Some(copied))
        };
        if rows.len() == copied.len() && rows.iter().zip(&copied).all(are_same) {
            self.position.rows += rows.len() as u64;
            return Ok((Vec::new(), last));
        }
        let mut copied = by_identity(copied);
        let mut suspects = self.differing(&rows, &mut copied);
        let mut surplus = Vec::from_iter(copied.values());
        surplus.sort_by_cached_key(|row| numbers(&row.key));
        suspects.extend(surplus.into_iter().map(|row| SuspectRow::of_copy(twin, row)));
        Ok((suspects, last))
    }

    async fn look_up_source(&mut self, after: Option<&Key>) -> Result<(Vec<SuspectRow>, Option<Key>)> {
        let rows = self.twin.source.rows_after(after, self.limit).await?;
        let keys = Vec::from_iter(rows.iter().filter_map(|row| self.twin.key_in_copy(&row.key)));
        let mut copied = by_identity(self.twin.copy.rows_with(&keys).await?);
        Ok((self.differing(&rows, &mut copied), self.last_of(&rows)))
    }

    async fn look_up_copy(&mut self, after: Option<&Key>) -> Result<(Vec<SuspectRow>, Option<Key>)> {
        if self.twin.has_hashed_key() && self.source_identities.is_none() {
            let mut identities = Vec::new();
            self.twin.source.each_identity(|identity| identities.push(identity as u64)).await?;
            identities.sort_unstable();
            self.source_identities = Some(identities);
        }
        let copied = self.twin.copy.keys_after(after, self.limit).await?;
        let mut suspects = Vec::from_iter(copied.iter().map(|row| SuspectRow::of_copy(self.twin, row)));
        let present = self.twin.source.keys_among(&keys_in_source(&suspects), None).await?;
        let present: HashSet<u128> = present.iter().map(|row| row.identity).collect();
        let was_seen =
            |identity| self.source_identities.as_ref().is_some_and(|all| all.binary_search(&identity).is_ok());
        suspects.retain(|suspect| !present.contains(&suspect.identity) && !was_seen(suspect.identity as u64));
        Ok((suspects, self.last_of(&copied)))
    }
}

pub fn by_identity(rows: Vec<ComparableRow>) -> HashMap<u128, ComparableRow> {
    rows.into_iter().map(|row| (row.identity, row)).collect()
}

pub fn keys_in_source<'s>(suspects: impl IntoIterator<Item = &'s SuspectRow>) -> Vec<Key> {
    suspects.into_iter().filter_map(|suspect| suspect.in_source.clone()).collect()
}

pub fn keys_in_copy<'s>(suspects: impl IntoIterator<Item = &'s SuspectRow>) -> Vec<Key> {
    suspects.into_iter().filter_map(|suspect| suspect.in_copy.clone()).collect()
}

/// An unsigned BIGINT can be more than a [`crate::model::Value::Integer`] holds.
fn numbers(key: &Key) -> Vec<i128> {
    key.0.iter().map(|value| value.to_text().parse().unwrap_or_default()).collect()
}
