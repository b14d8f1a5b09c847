//! Changes that wait in the ledger, out of the way of the others.

use std::collections::HashMap;

use super::{Item, Lane, SentAs};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// For its time, which may have come.
    Time,
    /// For an earlier change in one of its lanes.
    Turn,
    /// For a person: it is parked.
    Person,
}

impl Wait {
    pub const ALL: [Self; 3] = [Self::Time, Self::Turn, Self::Person];

    pub fn name(self) -> &'static str {
        ["time", "turn", "person"][self as usize]
    }
}

#[derive(Debug, Clone)]
pub struct SetAside {
    /// Its place in the order in which the trigger's changes were set aside. 0 until it is stored.
    pub serial: i64,
    pub item: Item,
    /// Written with it, but not read back.
    pub lanes: Vec<Lane>,
    pub waits_for: Wait,
    /// Every time that it failed alone.
    pub failures: i32,
    /// Those of the failures for which it is surely to blame.
    pub attempts: i32,
    /// The trigger's count of successes at its first failure, and at its last.
    pub successes_before: i64,
    pub successes_seen: i64,
    pub since: i64,
    pub due_at: i64,
    pub error: String,
    pub sent_as: Option<SentAs>,
}

impl SetAside {
    /// One that has never failed, and may go at once.
    pub fn new(item: Item, now: i64) -> Self {
        Self {
            serial: 0,
            item,
            lanes: Vec::new(),
            waits_for: Wait::Time,
            failures: 0,
            attempts: 0,
            successes_before: 0,
            successes_seen: 0,
            since: now,
            due_at: 0,
            error: String::new(),
            sent_as: None,
        }
    }

    pub fn is_parked(&self) -> bool {
        self.waits_for == Wait::Person
    }
}

/// What the ledger has set aside that bears on one batch.
#[derive(Debug, Default)]
pub struct Past {
    /// The changes' own records, by their places in the batch.
    pub own: HashMap<usize, SetAside>,
    /// The first record in each lane, but for those that are being sent again.
    pub heads: HashMap<Lane, i64>,
}

impl Past {
    /// The places of `count` changes in the order in which they go: those with a record by its age, then the others.
    pub fn order(&self, count: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by_key(|place| self.own.get(place).map_or(i64::MAX, |own| own.serial));
        order
    }
}
