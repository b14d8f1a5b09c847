//! The Parquet type of a column, and a value in that type. No value is ever altered to fit: it gets another type.

use std::borrow::Cow;

use jiff::civil::{Date, DateTime, Time};

use crate::db::mirror::TypeClass;
use crate::db::{Column, ColumnKind};
use crate::model::Value;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const MOST_DIGITS: u32 = 38;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CellType {
    Boolean,
    Integer,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Float,
    Date,
    Time,
    Timestamp,
    Instant,
    Text,
    /// Text, in an SQLite column that also tells the number 1 from the text `1`.
    UntypedText,
    Binary,
}

/// Days, microseconds and a decimal's digits are all whole numbers.
#[derive(Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Integer(i64),
    WideInteger(i128),
    Float(f64),
    Bytes(Cow<'a, [u8]>),
}

impl CellType {
    pub fn of(column: &Column, is_mysql: bool) -> Self {
        let is_untyped = matches!(column.kind, ColumnKind::Dynamic | ColumnKind::Tagged);
        let decimal = |size: Option<(u32, u32)>| match size {
            Some((precision @ ..=MOST_DIGITS, scale)) => Self::Decimal { precision, scale },
            _ => Self::Text,
        };
        match TypeClass::of(column) {
            TypeClass::Boolean => Self::Boolean,
            TypeClass::Integer => Self::Integer,
            TypeClass::Decimal(None) if is_untyped => decimal(TypeClass::size_in(&column.declared)),
            TypeClass::Decimal(size) => decimal(size),
            TypeClass::Float => Self::Float,
            TypeClass::Date => Self::Date,
            // MySQL's is a span of up to 838 hours.
            TypeClass::Time if is_mysql => Self::Text,
            TypeClass::Time => Self::Time,
            TypeClass::Timestamp => Self::Timestamp,
            TypeClass::Instant => Self::Instant,
            TypeClass::Binary => Self::Binary,
            TypeClass::Any => Self::UntypedText,
            TypeClass::Uuid | TypeClass::Json | TypeClass::Text => Self::Text,
        }
    }

    /// This type if it holds the value exactly, or else another that does.
    pub fn holding(self, value: &Value) -> (Self, Cell<'_>) {
        if let Some(cell) = self.cell(value) {
            return (self, cell);
        }
        let other = match (self, value) {
            (_, Value::Bytes(_) | Value::BadText(_)) => Self::Binary,
            (Self::UntypedText | Self::Binary, Value::Integer(_)) => Self::Integer,
            (Self::UntypedText | Self::Binary, Value::Real(_)) => Self::Float,
            _ => Self::Text,
        };
        (other, other.cell(value).expect("each of those holds its own kind of value"))
    }

    fn cell(self, value: &Value) -> Option<Cell<'_>> {
        Some(match (self, value) {
            (_, Value::Null | Value::Absent | Value::TooLarge) => Cell::Null,
            (Self::Binary, Value::Bytes(bytes) | Value::BadText(bytes)) => Cell::Bytes(Cow::Borrowed(bytes)),
            (Self::Binary, _) | (_, Value::Bytes(_) | Value::BadText(_)) => return None,
            (Self::UntypedText, Value::Integer(_) | Value::Real(_)) => return None,
            (Self::Text | Self::UntypedText, _) => Cell::Bytes(match value.to_text() {
                Cow::Borrowed(text) => Cow::Borrowed(text.as_bytes()),
                Cow::Owned(text) => Cow::Owned(text.into_bytes()),
            }),
            (Self::Boolean, _) => Cell::Integer(value.as_integer().filter(|flag| matches!(flag, 0 | 1))?),
            (Self::Integer, _) => Cell::Integer(value.as_integer()?),
            (Self::Float, Value::Real(number)) => Cell::Float(*number),
            (Self::Float, Value::Integer(_) | Value::Number(_)) => {
                let text = value.to_text();
                Cell::Float(text.parse().ok().filter(|number| Value::Real(*number).to_text() == text)?)
            }
            (Self::Decimal { precision, scale }, Value::Integer(_) | Value::Real(_) | Value::Number(_)) => {
                Cell::WideInteger(unscaled(&value.to_text(), precision, scale)?)
            }
            (Self::Date, Value::Text(text)) if text.len() == 10 => {
                Cell::Integer(text.parse::<Date>().ok()?.duration_since(EPOCH.date()).as_hours() / 24)
            }
            (Self::Time, Value::Text(text)) if is_plain_time(text) => {
                Cell::Integer(micros(text.parse::<Time>().ok()?.duration_since(Time::midnight()))?)
            }
            (Self::Timestamp, Value::Text(text)) => Cell::Integer(since_epoch(text)?),
            (Self::Instant, Value::Text(text)) => Cell::Integer(since_epoch(text.strip_suffix('Z')?)?),
            _ => return None,
        })
    }
}

/// With no zone, which a parser would drop, and no leap second, which it would alter.
fn is_plain_time(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte)) && text.get(6..8) != Some("60")
}

fn micros(span: jiff::SignedDuration) -> Option<i64> {
    span.as_micros().try_into().ok().filter(|_| span.subsec_nanos() % 1000 == 0)
}

fn since_epoch(text: &str) -> Option<i64> {
    let time = text.parse::<DateTime>().ok().filter(|_| text.get(11..).is_some_and(is_plain_time))?;
    micros(time.duration_since(EPOCH))
}

/// The digits of a plain decimal, with `scale` of them behind the point.
fn unscaled(text: &str, precision: u32, scale: u32) -> Option<i128> {
    let (is_negative, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let fraction = fraction.trim_end_matches('0');
    let missing = scale.checked_sub(fraction.len().try_into().ok()?)?;
    let add = |number: i128, digit: char| number.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
    let number = whole.chars().chain(fraction.chars()).try_fold(0, add)?.checked_mul(10_i128.pow(missing))?;
    (number < 10_i128.pow(precision)).then_some(if is_negative { -number } else { number })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_held_digit_for_digit_or_not_at_all() {
        assert_eq!(unscaled("-12.5", 4, 2), Some(-1250));
        assert_eq!(unscaled(&"9".repeat(38), 38, 0), Some(10_i128.pow(38) - 1));
        assert_eq!(["100", "0.125", "NaN", "1e2"].map(|text| unscaled(text, 4, 2)), [None; 4]);
    }

    #[test]
    fn a_time_that_its_type_cannot_hold_stays_text() {
        let held = |kind: CellType, text: &str| kind.holding(&Value::text(text)).0;
        assert_eq!(CellType::Date.holding(&Value::text("1969-12-31")).1, Cell::Integer(-1));
        assert_eq!(CellType::Instant.holding(&Value::text("1970-01-01T00:00:01.5Z")).1, Cell::Integer(1_500_000));
        assert_eq!(held(CellType::Instant, "9999-12-31T23:59:59Z"), CellType::Instant);
        for text in ["0000-00-00 00:00:00", "infinity", "2024-03-01T09:30:00.1234567", "2024-03-01T09:30:00+02:00"] {
            assert_eq!(held(CellType::Timestamp, text), CellType::Text, "{text}");
        }
        assert_eq!(held(CellType::Time, "24:00:00"), CellType::Text);
    }
}
