//! What a column holds, in words that all databases share.

use crate::db::{Column, ColumnKind, jdbc_type};

/// The precision and the scale that hold any integer.
const INTEGER_DIGITS: (u32, u32) = (19, 0);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TypeClass {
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

impl TypeClass {
    pub fn of(column: &Column) -> Self {
        let declared = column.base_type.as_ref().unwrap_or(&column.declared).to_lowercase();
        let jdbc_type = column.base_type.as_deref().map_or(column.jdbc_type, jdbc_type::of);
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match column.kind {
            ColumnKind::Boolean => Self::Boolean,
            ColumnKind::Integer if has(&["bigint"]) && has(&["unsigned"]) => Self::Decimal(Some((20, 0))),
            ColumnKind::Integer if column.range.is_none() && has(&["num", "dec"]) => {
                Self::Decimal(Self::size_in(&declared))
            }
            ColumnKind::Integer => Self::Integer,
            ColumnKind::Decimal => Self::Decimal(Self::size_in(&declared)),
            ColumnKind::Float => Self::Float,
            ColumnKind::Binary => Self::Binary,
            ColumnKind::Temporal if jdbc_type == 91 => Self::Date,
            ColumnKind::Temporal if jdbc_type == 92 => Self::Time,
            ColumnKind::Temporal if jdbc_type == 93 => Self::Timestamp,
            ColumnKind::Utc if jdbc_type == 2014 => Self::Instant,
            ColumnKind::Epoch => Self::Instant,
            ColumnKind::Text | ColumnKind::Recoded if column.is_json() => Self::Json,
            ColumnKind::Text if declared == "uuid" => Self::Uuid,
            ColumnKind::Text | ColumnKind::Recoded | ColumnKind::Temporal | ColumnKind::Utc => Self::Text,
            // SQLite's rules of affinity. It enforces no size, and its times are text in any form.
            ColumnKind::Dynamic | ColumnKind::Tagged => match () {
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

    /// The precision and the scale between the brackets of a type.
    pub fn size_in(declared: &str) -> Option<(u32, u32)> {
        let size = declared.split(['(', ')']).nth(1)?;
        let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
        Some((precision.trim().parse().ok()?, scale.trim().parse().ok()?))
            .filter(|(precision, scale)| scale <= precision && *precision > 0)
    }

    /// The closest class for a column that has values of this one, and is to take those of `wanted`.
    pub fn widened_for(self, wanted: Self) -> Self {
        match (self, wanted) {
            _ if self == wanted => self,
            (Self::Any, _) | (Self::Binary, Self::Any) => self,
            (_, Self::Any | Self::Binary) => wanted,
            (Self::Decimal(Some(own)), Self::Decimal(Some(other))) => decimal_for(own, other),
            (Self::Decimal(Some(size)), Self::Integer) | (Self::Integer, Self::Decimal(Some(size))) => {
                decimal_for(size, INTEGER_DIGITS)
            }
            (Self::Decimal(_) | Self::Float, Self::Integer | Self::Decimal(_)) => Self::Decimal(None),
            (_, Self::Boolean) if self.is_number() => self,
            _ if self.is_number() && wanted.is_number() => wanted,
            // A column with a zone would take these for UTC.
            (Self::Timestamp | Self::Instant, Self::Date | Self::Timestamp) => Self::Timestamp,
            (Self::Date | Self::Timestamp, Self::Timestamp | Self::Instant) => wanted,
            _ => Self::Text,
        }
    }

    /// Whether a key of it needs a type that is made for keys.
    pub fn is_collated(self) -> bool {
        matches!(self, Self::Text | Self::Json | Self::Binary | Self::Any)
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Boolean | Self::Integer | Self::Decimal(_) | Self::Float)
    }
}

/// The decimal that holds both sizes.
fn decimal_for(one: (u32, u32), other: (u32, u32)) -> TypeClass {
    let whole = (one.0 - one.1).max(other.0 - other.1);
    let scale = one.1.max(other.1);
    TypeClass::Decimal(Some((whole + scale, scale)))
}

#[cfg(test)]
mod tests {
    use super::TypeClass::*;

    #[test]
    fn a_widened_column_holds_what_it_had_and_what_comes() {
        for (own, wanted, widened) in [
            (Decimal(Some((8, 2))), Decimal(Some((7, 4))), Decimal(Some((10, 4)))),
            (Integer, Decimal(Some((8, 2))), Decimal(Some((21, 2)))),
            (Float, Decimal(Some((8, 2))), Decimal(None)),
            (Boolean, Integer, Integer),
            (Integer, Boolean, Integer),
            (Date, Instant, Instant),
            (Instant, Date, Timestamp),
            (Instant, Timestamp, Timestamp),
            (Integer, Uuid, Text),
            (Text, Integer, Text),
            (Json, Binary, Binary),
        ] {
            assert_eq!(own.widened_for(wanted), widened, "{own:?} for {wanted:?}");
        }
    }
}
