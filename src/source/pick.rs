//! Which rows a batch takes.

use std::collections::{HashMap, HashSet};

use crate::ledger::Checkpoint;
use crate::model::{ChangeIdentity, ChangeRef, ChangeRefs, Result, SetAsideChange};

#[derive(Clone, Copy)]
pub struct ReadQuery<'a> {
    pub limit: Option<usize>,
    /// Just these, if they still wait.
    pub only: Option<&'a [ChangeRef]>,
    pub skip: &'a SkippedRows,
    /// The batch before was full and went through, so the search may go on from where that ended.
    pub resume: bool,
    /// For a batch that is read ahead: the position that the one before it is yet to record.
    pub after: Option<&'a Checkpoint>,
}

impl<'a> ReadQuery<'a> {
    pub fn next(limit: Option<usize>, skip: &'a SkippedRows) -> Self {
        Self { limit, only: None, skip, resume: false, after: None }
    }

    /// How many rows a read must ask for, to fill the batch and to know whether more wait.
    pub fn reach(&self) -> Option<usize> {
        self.limit.map(|limit| limit + 1 + self.skip.len())
    }
}

/// Rows that the source reads as waiting, but that are not to be taken.
#[derive(Debug, Default)]
pub struct SkippedRows {
    identity: ChangeIdentity,
    /// By identity: the version and the serial number.
    set_aside: HashMap<u128, (u128, i64)>,
    /// Dealt with, and only awaiting acknowledging: by identity and version.
    unacknowledged: HashSet<(u128, u128)>,
    count: usize,
    /// In the batches before this one, which was read ahead.
    pub in_flight: Vec<ChangeRef>,
    /// The identities of those, and of others that are left out whatever their version.
    passed_over: HashSet<u128>,
    /// The last of the first rows, which are all set aside and are not read at all.
    pub watermark: Option<ChangeRef>,
}

impl SkippedRows {
    pub fn new(identity: ChangeIdentity) -> Self {
        Self { identity, ..Self::default() }
    }

    pub fn add_set_aside(&mut self, record: &SetAsideChange) {
        self.set_aside.insert(self.identity.of(&record.item), (record.item.version, record.serial));
        self.count += 1;
    }

    pub fn add_unacknowledged(&mut self, items: &ChangeRefs) -> Result<()> {
        for part in items.parts() {
            for item in part? {
                self.unacknowledged.insert((self.identity.of(&item), item.version));
                self.count += 1;
            }
        }
        Ok(())
    }

    pub fn add_in_flight(&mut self, items: &ChangeRefs) -> Result<()> {
        for part in items.parts() {
            let part = part?;
            self.passed_over.extend(part.iter().map(|item| self.identity.of(item)));
            self.in_flight.extend(part);
        }
        Ok(())
    }

    pub fn pass_over(&mut self, identities: &HashSet<u128>) {
        self.passed_over.extend(identities);
        self.count += identities.len();
    }

    pub fn len(&self) -> usize {
        self.count + self.in_flight.len()
    }

    /// The serial number of the record that stands for `item`. A row that has changed since may have none.
    pub fn record_of(&self, item: &ChangeRef) -> Option<i64> {
        let (version, serial) = self.set_aside.get(&self.identity.of(item))?;
        self.identity.covers(*version, item.version).then_some(*serial)
    }

    pub fn serials(&self) -> impl Iterator<Item = i64> {
        self.set_aside.values().map(|(_, serial)| *serial)
    }

    pub fn covers(&self, item: &ChangeRef) -> bool {
        if self.len() == 0 {
            return false;
        }
        let identity = self.identity.of(item);
        self.passed_over.contains(&identity)
            || self.unacknowledged.contains(&(identity, item.version))
            || self.record_of(item).is_some()
    }
}

/// Takes one of `key` out of a multiset. False if there is none.
pub fn take_one<K: Eq + std::hash::Hash>(counts: &mut HashMap<K, usize>, key: &K) -> bool {
    counts.get_mut(key).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}
