//! The stored ranges as one walk sees them: the ledger's, under what the walk is yet to write.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::stored::{Entry, FIRST_RANGE, Range, RangeSum, part_of_entries, part_of_range};
use crate::ledger::Checkpoint;
use crate::model::{Error, FaultKind, Result};
use crate::source::{SourceContext, stored};

/// A range is made with up to so many rows and bytes, and is split when it has grown to twice that.
pub const RANGE_ROWS: usize = 2000;
pub const RANGE_BYTES: usize = 4 << 20;

pub struct RangeStore<'a> {
    context: &'a SourceContext,
    /// By part. None removes it.
    unwritten: BTreeMap<i64, Option<Vec<u8>>>,
}

impl<'a> RangeStore<'a> {
    pub fn stored(context: &'a SourceContext) -> Self {
        Self { context, unwritten: BTreeMap::new() }
    }

    pub fn empty(context: &'a SourceContext) -> Self {
        let mut store = Self::stored(context);
        store.put_range(FIRST_RANGE, &Range::default());
        store.put_entries(FIRST_RANGE, &[]);
        store
    }

    async fn get<T: DeserializeOwned>(&self, part: i64) -> Result<T> {
        let name = &self.context.trigger.name;
        let bytes = match self.unwritten.get(&part) {
            Some(unwritten) => unwritten.clone(),
            None => self.context.ledger.position(name, part).await?,
        };
        // Only a walk without the lease meets this.
        let moved = || Error::new(FaultKind::Altered, "another runner has merged the ranges that were being compared");
        stored::decode(&bytes.ok_or_else(moved)?, name)
    }

    fn put(&mut self, part: i64, value: &impl Serialize) {
        self.unwritten.insert(part, Some(stored::encode(value)));
    }

    pub async fn entries(&self, range: i64) -> Result<Vec<Entry>> {
        self.get(part_of_entries(range)).await
    }

    pub fn put_range(&mut self, number: i64, range: &Range) {
        self.put(part_of_range(number), range);
    }

    pub fn put_entries(&mut self, range: i64, entries: &[Entry]) {
        self.put(part_of_entries(range), &entries);
    }

    pub async fn unmerged(&self, number: i64) -> Result<Range> {
        self.get(part_of_range(number)).await
    }

    /// A small one first takes in those behind it, unless a backfill has been to only one of the two.
    pub async fn range(&mut self, number: i64, backfill: Option<i64>) -> Result<Range> {
        let mut range = self.unmerged(number).await?;
        while let Some((next_number, sum)) =
            range.next.zip(range.settled_sum()).filter(|_| range.rows <= RANGE_ROWS / 2)
        {
            let next = self.unmerged(next_number).await?;
            let (rows, bytes) = (range.rows + next.rows, range.bytes + next.bytes);
            let fits = range.rows == 0 || rows <= RANGE_ROWS && bytes <= RANGE_BYTES;
            let are_alike = backfill.is_none() || (range.backfill == backfill) == (next.backfill == backfill);
            let Some(next_sum) = next.settled_sum().filter(|own| own.columns == sum.columns && fits && are_alike)
            else {
                break;
            };
            let entries = [self.entries(number).await?, self.entries(next_number).await?].concat();
            range = Range { rows, bytes, sum: Some(RangeSum { total: sum.total + next_sum.total, ..sum }), ..next };
            self.put_range(number, &range);
            self.put_entries(number, &entries);
            self.unwritten.extend([(part_of_range(next_number), None), (part_of_entries(next_number), None)]);
        }
        Ok(range)
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten.values().flatten().map(Vec::len).sum()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let mut checkpoint = Checkpoint::default();
        for (part, bytes) in &self.unwritten {
            match bytes {
                Some(bytes) => checkpoint.put.push((*part, bytes.clone())),
                None => checkpoint.remove.push(*part),
            }
        }
        checkpoint
    }
}
