//! `_sequence`: numbers that grow with each change, and that a repeat keeps.
//!
//! A number is never less than the ledger's time in microseconds, so a new ledger goes on above a lost one. The IDs that
//! the last few firings have numbered are in the ledger before any file has them.

use std::collections::HashMap;

use uuid::Uuid;

use crate::ledger::Ledger;
use crate::model::Result;

/// So many firings are remembered, each in a note of its own.
const REMEMBERED: usize = 4;

pub struct SequenceNumbers {
    pub numbers: Vec<i64>,
    /// In microseconds. It is above every number of an earlier firing.
    pub time: i64,
}

/// The changes that one firing has numbered, from `first` up.
#[derive(Default)]
struct NumberedRun {
    first: i64,
    ids: Vec<u64>,
}

impl NumberedRun {
    fn read(bytes: &[u8]) -> Self {
        let mut words = bytes.as_chunks().0.iter().copied();
        Self { first: words.next().map_or(0, i64::from_le_bytes), ids: words.map(u64::from_le_bytes).collect() }
    }

    fn stored(&self) -> Vec<u8> {
        self.first.to_le_bytes().into_iter().chain(self.ids.iter().flat_map(|id| id.to_le_bytes())).collect()
    }

    fn end(&self) -> i64 {
        self.first + self.ids.len() as i64
    }

    /// Returns a number for each of `ids`, and the run of those that none of `earlier` has.
    fn after(earlier: &[Self], now: i64, ids: &[u64]) -> (Vec<i64>, Self) {
        let places: HashMap<u64, usize> = ids.iter().copied().zip(0..).collect();
        let mut kept = vec![None; ids.len()];
        for (id, number) in earlier.iter().flat_map(|run| run.ids.iter().zip(run.first..)) {
            places.get(id).inspect(|place| kept[**place] = Some(number));
        }
        let mut new = Self { first: earlier.iter().map(Self::end).fold(now, i64::max), ids: Vec::new() };
        let number = |(id, kept): (&u64, Option<i64>)| {
            kept.unwrap_or_else(|| {
                new.ids.push(*id);
                new.end() - 1
            })
        };
        (ids.iter().zip(kept).map(number).collect(), new)
    }
}

impl SequenceNumbers {
    pub async fn give(ledger: &Ledger, trigger: &str, ids: &[Uuid]) -> Result<Self> {
        let note = |place: usize| format!("sequence-{place}");
        let mut earlier = Vec::new();
        for place in 0..REMEMBERED {
            earlier.push(NumberedRun::read(&ledger.note(trigger, &note(place)).await?.unwrap_or_default()));
        }
        let short = Vec::from_iter(ids.iter().map(Uuid::as_u64_pair).map(|(high, low)| high ^ low));
        let (numbers, new) = NumberedRun::after(&earlier, ledger.now().await? * 1000, &short);
        if !new.ids.is_empty() {
            let oldest = (0..REMEMBERED).min_by_key(|place| earlier[*place].first).unwrap_or_default();
            ledger.set_note(trigger, &note(oldest), &new.stored()).await?;
        }
        Ok(Self { numbers, time: new.first })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_keeps_its_number_and_a_new_change_goes_above_all_though_the_clock_is_behind() {
        let (numbers, first) = NumberedRun::after(&[], 100, &[7, 8, 9]);
        assert_eq!(numbers, [100, 101, 102]);
        let earlier = [NumberedRun::read(&first.stored())];
        assert_eq!(NumberedRun::after(&earlier, 50, &[8, 5, 9, 6]).0, [101, 103, 102, 104]);
        assert_eq!(NumberedRun::after(&earlier, 500, &[9, 5]).0, [102, 500]);
    }
}
