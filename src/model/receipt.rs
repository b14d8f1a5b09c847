//! What became of each change on its way to the destination.

use super::ChangeIndexes;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Receipt {
    #[default]
    Unsent,
    /// Not sent, as the ledger has this very change set aside.
    Covered,
    /// Not sent, as an earlier change in one of its ordering keys is set aside.
    Held,
    /// Not sent, as it cannot be.
    Unfit(Rejection),
    /// Not sent, as a rule says so.
    LeftOut,
    Delivered,
    /// It went with others, and they failed as one.
    Failed,
    Rejected(Rejection),
    /// The destination wants it later, for this reason.
    Later(String),
    /// The destination was cut off, and may have acted on it.
    Unknown,
}

impl Receipt {
    /// Why this very change has failed.
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Unfit(rejection) | Self::Rejected(rejection) => Some(&rejection.error),
            Self::Later(error) => Some(error),
            _ => None,
        }
    }
}

/// The failure of one change alone.
#[derive(Debug, Clone, PartialEq)]
pub struct Rejection {
    pub error: String,
    /// Whether the change is to blame. If not, this could as well be an outage.
    pub is_sure: bool,
    /// The batch's successful firings before it.
    pub after_successes: i64,
}

/// A batch's receipts, as runs. A later one replaces an earlier one for the same change.
#[derive(Debug, Clone, Default)]
pub struct Receipts(Vec<(ChangeIndexes, Receipt)>);

impl Receipts {
    pub fn add(&mut self, places: ChangeIndexes, receipt: Receipt) {
        self.0.push((places, receipt));
    }

    pub fn add_one(&mut self, place: usize, receipt: Receipt) {
        match self.0.last_mut() {
            Some((places, last)) if *last == receipt => places.push(place),
            _ => self.add(ChangeIndexes::from_iter([place]), receipt),
        }
    }

    pub fn append(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    /// Whether `count` changes were each left out, or delivered at the first try.
    pub fn is_flawless(&self, count: usize) -> bool {
        self.0.iter().all(|(_, receipt)| matches!(receipt, Receipt::Delivered | Receipt::LeftOut))
            && self.0.iter().map(|(places, _)| places.len()).sum::<usize>() == count
    }

    /// One for each of `count` changes.
    pub fn each(&self, count: usize) -> Vec<&Receipt> {
        let mut each = vec![&Receipt::Unsent; count];
        for (places, receipt) in &self.0 {
            places.iter().for_each(|place| each[place] = receipt);
        }
        each
    }
}

/// Why sending ended before every change had a receipt of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StopReason {
    /// The runner is stopping, or has lost its lease.
    Interrupted,
    /// The batch has had its share of time.
    OutOfTime,
    /// A failure that the rest may not pass, or that is not looked into yet.
    Failed,
    /// Single changes from across the batch have all failed, as in an outage.
    Stalled,
    /// The destination takes nothing for now, and blames no change.
    Declined,
}
