//! What a column holds, in words that all databases share.

use crate::db::{Column, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Boolean,
    Integer,
    /// With its precision and scale, if it has them.
    Decimal(Option<(u32, u32)>),
    Float,
    Date,
    Time,
    Timestamp,
    /// A timestamp with a zone.
    Instant,
    Uuid,
    Json,
    Text,
    Binary,
    /// SQLite's column with no type.
    Any,
}

impl Class {
    pub fn of(column: &Column) -> Self {
        let declared = column.declared.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match column.kind {
            Kind::Boolean => Self::Boolean,
            Kind::Integer if has(&["bigint"]) && has(&["unsigned"]) => Self::Decimal(Some((20, 0))),
            Kind::Integer if column.range.is_none() && has(&["num", "dec"]) => Self::Decimal(digits(&declared)),
            Kind::Integer => Self::Integer,
            Kind::Decimal => Self::Decimal(digits(&declared)),
            Kind::Float => Self::Float,
            Kind::Binary => Self::Binary,
            Kind::Temporal if column.jdbc_type == 91 => Self::Date,
            Kind::Temporal if column.jdbc_type == 92 => Self::Time,
            Kind::Temporal if column.jdbc_type == 93 => Self::Timestamp,
            Kind::Utc if column.jdbc_type == 2014 => Self::Instant,
            Kind::Epoch => Self::Instant,
            Kind::Text | Kind::Recoded if column.is_json() => Self::Json,
            Kind::Text if declared == "uuid" => Self::Uuid,
            Kind::Text | Kind::Recoded | Kind::Temporal | Kind::Utc => Self::Text,
            // SQLite's rules of affinity. It enforces no size, and its times are text in any form.
            Kind::Dynamic | Kind::Tagged => match () {
                () if has(&["int", "bool"]) => Self::Integer,
                () if has(&["char", "clob", "text"]) => Self::Text,
                () if has(&["blob"]) => Self::Binary,
                () if has(&["real", "floa", "doub"]) => Self::Float,
                () if has(&["num", "dec"]) => Self::Decimal(None),
                () if has(&["date", "time", "json", "uuid"]) => Self::Text,
                () => Self::Any,
            },
        }
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Boolean | Self::Integer | Self::Decimal(_) | Self::Float)
    }
}

fn digits(declared: &str) -> Option<(u32, u32)> {
    let size = declared.split(['(', ')']).nth(1)?;
    let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
    Some((precision.trim().parse().ok()?, scale.trim().parse().ok()?))
        .filter(|(precision, scale)| scale <= precision && *precision > 0)
}
