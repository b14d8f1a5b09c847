use std::fmt;

use serde::{Deserialize, Serialize};

use super::Gtids;

/// A place in a log, between two transactions. The ledger stores it by variant number.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Point {
    Wal(u64),
    Binlog(Binlog),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Binlog {
    pub(in crate::db) gtids: Gtids,
    /// These two hold on one server alone, and only serve to tell the lag.
    pub(in crate::db) file: String,
    pub(in crate::db) offset: u64,
}

impl Point {
    /// Whether all that is before `other` is before this one too.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Wal(own), Self::Wal(other)) => own >= other,
            (Self::Binlog(own), Self::Binlog(other)) => own.gtids.covers(&other.gtids),
            _ => false,
        }
    }
}

/// As the server spells it.
impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wal(place) => write!(f, "{:X}/{:X}", place >> 32, *place as u32),
            Self::Binlog(binlog) => binlog.gtids.fmt(f),
        }
    }
}
