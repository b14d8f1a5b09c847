//! Holds back deletes that are so many that the table may be in the middle of a reload, or hidden from this user.

use serde::{Deserialize, Serialize};

use super::table::ComparedTable;
use crate::model::{Result, are_many_deletions, counted, may_be_many_deletions};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum DeleteState {
    Free,
    /// With how many the last pass has held.
    Held(u64),
    /// For one pass.
    Confirmed,
}

/// For one pass.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DeleteLimit {
    state: DeleteState,
    /// The rows that were known when it began.
    known: u64,
    sent: u64,
    held: u64,
    has_counted: bool,
}

/// What one range has lost.
pub struct RangeLoss {
    pub gone: u64,
    /// Those that it still has.
    pub left: u64,
}

impl DeleteLimit {
    pub fn free(known: u64) -> Self {
        Self { state: DeleteState::Free, known, sent: 0, held: 0, has_counted: false }
    }

    pub fn confirmed(known: u64) -> Self {
        Self { state: DeleteState::Confirmed, ..Self::free(known) }
    }

    /// How many deletes wait for a person, as far as it has seen.
    pub fn held(&self) -> Option<u64> {
        if let DeleteState::Held(before) = self.state { Some(before.max(self.held)) } else { None }
    }

    /// Whether they must wait. `known_now` is the number of all entries.
    pub async fn holds(&mut self, table: &ComparedTable<'_>, loss: RangeLoss, known_now: u64) -> Result<bool> {
        if self.state == DeleteState::Free {
            let mut expected = self.sent + loss.gone;
            // The table's size tells what is yet to come, before the first of many has gone.
            let is_ominous = may_be_many_deletions(expected) || loss.gone > loss.left / 10;
            if is_ominous && may_be_many_deletions(self.known) && !std::mem::replace(&mut self.has_counted, true) {
                expected = expected.max(self.sent + known_now.saturating_sub(table.count().await?));
            }
            if are_many_deletions(expected, self.known) || loss.left == 0 && table.is_empty().await? {
                self.state = DeleteState::Held(0);
            }
        }
        Ok(self.held().is_some())
    }

    pub fn note(&mut self, sent: u64, held: u64) {
        (self.sent, self.held) = (self.sent + sent, self.held + held);
    }

    /// For the next pass. Deletes are free again once the rows have come back.
    pub async fn next(&self, table: &ComparedTable<'_>, known: u64) -> Result<Self> {
        let still_holds =
            self.held > 0 && (are_many_deletions(self.sent + self.held, self.known) || table.is_empty().await?);
        Ok(Self {
            // A whole pass has counted them, which the table's size cannot better.
            has_counted: self.held > 0 && !still_holds,
            state: if still_holds { DeleteState::Held(self.held) } else { DeleteState::Free },
            ..Self::free(known)
        })
    }

    pub fn problem(&self, trigger: &str, table: &str) -> Option<String> {
        self.held().map(|held| {
            format!(
                "{table} has lost all or much of its rows, so the deletes of {} are held back; if they are meant, run `rowcall fire {trigger} --confirm-deletes`",
                counted(held as usize, "row")
            )
        })
    }
}
