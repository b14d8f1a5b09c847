use std::fmt;

use serde::{Deserialize, Serialize};

/// What happened to a row. The order is that of a triple's IDs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Insert,
    Update,
    Delete,
    /// All the rows of a table went at once. Only a log tells of it.
    Truncate,
    /// The table has other columns. No source has such a change; the engine makes it.
    Schema,
}

impl Event {
    /// Those of one row.
    pub const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];

    pub fn index(self) -> usize {
        self as usize
    }

    /// The ways that a column may name it, in upper case.
    pub fn spellings(self) -> [&'static str; 3] {
        [["INSERT", "I", "1"], ["UPDATE", "U", "2"], ["DELETE", "D", "3"]][self.index()]
    }

    /// The event that `status` stands for among three values.
    pub fn among(status: &super::Value, statuses: [i64; 3]) -> Option<Self> {
        let status = status.as_integer()?;
        Self::ALL.into_iter().find(|event| statuses[event.index()] == status)
    }

    pub fn spelled(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|event| event.spellings().iter().any(|word| word.eq_ignore_ascii_case(text.trim())))
    }

    pub fn name(self) -> &'static str {
        ["insert", "update", "delete", "truncate", "schema"][self.index()]
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Rows by event. A truncation counts as one delete.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct EventCounts([u64; 3]);

impl EventCounts {
    pub fn add(&mut self, event: Event) {
        self.0[event.min(Event::Delete).index()] += 1;
    }

    pub fn of(self, event: Event) -> u64 {
        self.0[event.index()]
    }

    pub fn total(self) -> u64 {
        self.0.iter().sum()
    }
}
