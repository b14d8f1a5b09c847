//! When so many rows are gone that a person must say whether that was meant.

/// So many may always be deleted, unless the source is empty.
pub const FEW_DELETIONS: u64 = 1000;

pub fn may_be_many_deletions(count: u64) -> bool {
    count > FEW_DELETIONS
}

pub fn are_many_deletions(count: u64, of_rows: u64) -> bool {
    may_be_many_deletions(count) && count > of_rows / 10
}
