//! What the ledger holds for a comparison: a head, and a chain of ranges that between them cover every key.

use serde::{Deserialize, Serialize};

use super::deletes::DeleteLimit;
use crate::db::{Column, ColumnKind};
use crate::model::{Event, Key};

/// The part of the trigger's position that has the head.
pub const HEAD: i64 = 0;
/// A range keeps its number when it is split, or takes in the next. So the chain always begins here.
pub const FIRST_RANGE: i64 = 1;

pub fn part_of_range(range: i64) -> i64 {
    2 * range
}

pub fn part_of_entries(range: i64) -> i64 {
    2 * range + 1
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// Drawn anew at each write.
    pub revision: u64,
    pub key: Vec<KeyColumn>,
    /// The entries of all ranges.
    pub rows: u64,
    pub unused_range: i64,
    pub pass: Pass,
}

/// How far the walk through the ranges is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    pub range: i64,
    /// Where the range before it ends.
    pub after: Option<Key>,
    /// It only takes hashes, for `compare.start = now`.
    pub is_silent: bool,
    /// The request that it serves, by its time, and the rows that it has sent for that.
    pub backfill: Option<i64>,
    pub backfilled_rows: u64,
    pub deletes: DeleteLimit,
}

impl Pass {
    pub fn new(deletes: DeleteLimit) -> Self {
        Self { range: FIRST_RANGE, after: None, is_silent: false, backfill: None, backfilled_rows: 0, deletes }
    }

    pub fn is_at_start(&self) -> bool {
        self.range == FIRST_RANGE
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyColumn {
    name: String,
    number: Option<i64>,
    /// Its type, but for what a migration can change and leave each value as it is.
    family: String,
    masks: u64,
}

impl KeyColumn {
    pub fn of(column: &Column, masks: u64) -> Self {
        let declared = column.declared.to_lowercase();
        let family = match column.kind {
            ColumnKind::Integer => "integer",
            ColumnKind::Dynamic | ColumnKind::Tagged => "any",
            _ if declared.contains("char") || declared.contains("text") => "text",
            _ => declared.split('(').next().unwrap_or_default(),
        };
        Self { name: column.name.clone(), number: column.number, family: family.into(), masks }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_renamed = self.number.is_some() && self.number == other.number;
        (&self.family, self.masks) == (&other.family, other.masks)
            && (is_renamed || self.name.eq_ignore_ascii_case(&other.name))
    }
}

/// The keys after those of the range before it, as the database sorts them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Range {
    /// Both are None for the last range.
    pub last: Option<Key>,
    pub next: Option<i64>,
    /// The number of its entries, and the size of their rows.
    pub rows: usize,
    pub bytes: usize,
    /// Set if its entries are just the rows that it had when it was last read.
    pub sum: Option<RangeSum>,
    /// The last backfill that has been here.
    pub backfill: Option<i64>,
    /// The changes that are not known to be through, in the order of their batch. They stand in for the entries of their keys.
    pub doubts: Vec<Entry>,
}

impl Range {
    /// None while a change of it is in doubt.
    pub fn settled_sum(&self) -> Option<RangeSum> {
        self.sum.filter(|_| self.doubts.is_empty())
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RangeSum {
    /// A digest of the columns that were summed.
    pub columns: u64,
    pub total: i128,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub key: PackedKey,
    pub known: Known,
}

/// Equal only byte for byte, whatever the collation.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PackedKey(#[serde(with = "serde_bytes")] Vec<u8>);

impl PackedKey {
    pub fn of(key: &Key) -> Self {
        Self(postcard::to_stdvec(key).expect("a key serialises"))
    }

    pub fn hash_with(&self, seed: u64) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.0, seed)
    }

    pub fn unpacked(&self) -> Key {
        postcard::from_bytes(&self.0).expect("it was packed from a key")
    }
}

/// What the receiver has of a row.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Known {
    /// The values with this hash.
    Sent(u64),
    /// This change, or what was before it.
    InDoubt(Attempt),
    /// Some state of it.
    Unsure,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub event: Event,
    pub is_backfill: bool,
    pub hash: u64,
    /// Drawn when the change is first seen, so that it keeps its ID for as long as it keeps its values.
    pub occasion: u64,
}

impl Attempt {
    pub fn after(known: Option<Known>, event: Event, is_backfill: bool, hash: u64) -> Self {
        let occasion = match known {
            Some(Known::InDoubt(before)) if (before.event, before.hash) == (event, hash) => before.occasion,
            _ => fastrand::u64(..),
        };
        Self { event, is_backfill, hash, occasion }
    }
}
