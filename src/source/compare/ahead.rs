//! Asks the database about the next few ranges, three at a time, so that it and rowcall do not wait for each other.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{StreamExt, future, stream};

use super::ranges::{RANGE_BYTES, RangeStore};
use super::stored::{Pass, Range};
use super::table::{ComparedTable, KeySpan, RangeRows};
use crate::model::{Key, Result};

const AT_ONCE: usize = 3;
const MOST_RANGES: usize = 64;

struct PlacedRange {
    after: Option<Key>,
    range: Range,
}

#[derive(Default)]
pub struct LookAhead {
    /// In the order of the pass. An error is told only at its range's turn.
    found: VecDeque<(PlacedRange, Result<Option<RangeRows>>)>,
    /// A walk looks no further ahead than it has come, as a full batch ends it at any range.
    ranges_passed: usize,
}

impl LookAhead {
    /// The rows of the range at which `pass` stands. None if they are as the ledger has them.
    pub async fn rows_if_changed(
        &mut self,
        table: &ComparedTable<'_>,
        ranges: &RangeStore<'_>,
        pass: &Pass,
        range: &Range,
    ) -> Result<Option<RangeRows>> {
        self.ranges_passed += 1;
        // A split or a merge since the look has made other ranges.
        if !self.found.front().is_some_and(|(next, _)| next.after == pass.after && next.range == *range) {
            let first = PlacedRange { after: pass.after.clone(), range: range.clone() };
            self.found = look_at(table, self.chain_from(first, ranges).await?).await;
        }
        self.found.pop_front().expect("the first range is always looked at").1
    }

    async fn chain_from(&self, first: PlacedRange, ranges: &RangeStore<'_>) -> Result<Vec<PlacedRange>> {
        let mut chain = vec![first];
        while let Some(PlacedRange { range: last @ Range { next: Some(next), .. }, .. }) = chain.last()
            && last.settled_sum().is_some()
            && chain.len() < self.ranges_passed.min(MOST_RANGES)
        {
            chain.push(PlacedRange { after: last.last.clone(), range: ranges.unmerged(*next).await? });
        }
        Ok(chain)
    }
}

/// It begins no further range after an error, or once the changed rows fill the room of one range.
async fn look_at(
    table: &ComparedTable<'_>,
    chain: Vec<PlacedRange>,
) -> VecDeque<(PlacedRange, Result<Option<RangeRows>>)> {
    let held_bytes = &AtomicUsize::new(0);
    let look = |(place, placed): (usize, PlacedRange)| async move {
        let span = KeySpan { after: placed.after.as_ref(), last: placed.range.last.as_ref() };
        let rows = table.rows_if_changed(span, &placed.range).await;
        let bytes = rows.as_ref().map_or(RANGE_BYTES, |rows| rows.as_ref().map_or(0, RangeRows::bytes_in_memory));
        held_bytes.fetch_add(bytes, Ordering::Relaxed);
        (place, placed, rows)
    };
    let mut found: Vec<_> = stream::iter(chain.into_iter().enumerate())
        .take_while(|_| future::ready(held_bytes.load(Ordering::Relaxed) < RANGE_BYTES))
        .map(look)
        .buffer_unordered(AT_ONCE)
        .collect()
        .await;
    found.sort_unstable_by_key(|(place, ..)| *place);
    found.into_iter().map(|(_, placed, rows)| (placed, rows)).collect()
}
