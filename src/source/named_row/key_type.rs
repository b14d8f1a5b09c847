//! How the values of one column of a key are spelt: by a database's client, and in rowcall's listings.

use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::BigDecimal;
use serde::{Deserialize, Serialize};

use crate::db::{Column, ColumnKind, time};
use crate::model::Value;

/// A number with a larger exponent is taken for text, as it would be too long to write out.
const MOST_ZEROS: u64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyType {
    Integer,
    /// A decimal, or on SQLite anything that is a number where it can be.
    Number,
    Float,
    Boolean,
    Text,
    /// Spaces at its end do not count.
    PaddedText,
    Uuid,
    Bytes,
    LocalTime,
    Instant,
    /// An instant that is printed in the server's zone.
    ServerTime,
    /// By a mask. Only the hash finds it.
    Hashed,
}

fn number(text: &str) -> Option<BigDecimal> {
    let number: BigDecimal = text.trim().parse().ok()?;
    (number.fractional_digit_count().unsigned_abs() <= MOST_ZEROS).then(|| number.normalized())
}

pub fn has_offset(text: &str) -> bool {
    text.split_once(':').is_some_and(|(_, rest)| rest.contains(['+', '-', 'Z']))
}

/// As PostgreSQL prints it, with its seconds.
fn as_printed(time: &str) -> String {
    let time = time.trim().replacen('T', " ", 1).replace('Z', "+00");
    let clock_end = time.find(':').and_then(|colon| Some(colon + time[colon..].find(['+', '-'])?));
    let (clock, offset) = time.split_at(clock_end.unwrap_or(time.len()));
    format!("{clock}{}{offset}", if clock.matches(':').count() == 1 { ":00" } else { "" })
}

fn bytes_in_hex(text: &str) -> Option<Vec<u8>> {
    let text = text.trim().to_lowercase();
    let literal = || text.strip_prefix("x'")?.strip_suffix('\'');
    let digits = text.strip_prefix("\\x").or(text.strip_prefix("0x")).or_else(literal);
    let of_uuid = || uuid::Uuid::parse_str(&text).ok().filter(|_| text.contains('-')).map(Vec::from);
    digits.and_then(|digits| hex::decode(digits).ok()).or_else(of_uuid)
}

impl KeyType {
    pub fn of(column: &Column) -> Self {
        let declared = column.base_type.as_ref().unwrap_or(&column.declared).to_lowercase();
        let base = declared.split('(').next().unwrap_or_default();
        match column.kind {
            _ if column.is_masked() => Self::Hashed,
            ColumnKind::Integer => Self::Integer,
            ColumnKind::Decimal => Self::Number,
            ColumnKind::Float => Self::Float,
            ColumnKind::Boolean => Self::Boolean,
            ColumnKind::Binary => Self::Bytes,
            ColumnKind::Temporal => Self::LocalTime,
            ColumnKind::Utc => Self::Instant,
            ColumnKind::Epoch => Self::ServerTime,
            ColumnKind::Dynamic | ColumnKind::Tagged if column.is_numeric() => Self::Number,
            ColumnKind::Dynamic | ColumnKind::Tagged if base.contains("blob") => Self::Bytes,
            ColumnKind::Dynamic | ColumnKind::Tagged => Self::Text,
            _ if ["uuid", "uniqueidentifier"].contains(&base) => Self::Uuid,
            _ if ["char", "character", "bpchar", "nchar"].contains(&base) => Self::PaddedText,
            ColumnKind::Text | ColumnKind::Recoded => Self::Text,
        }
    }

    /// How a listing may have the value that a person has typed, but for padding. Empty if it is none of this type.
    pub fn spellings(self, typed: &str) -> Vec<String> {
        let as_float = || typed.trim().parse().ok().map(|float| Value::Real(float).to_text().into_owned());
        let one = |value: Value| vec![value.to_text().into_owned()];
        match self {
            Self::Integer => {
                Vec::from_iter(number(typed).filter(BigDecimal::is_integer).map(|own| own.to_plain_string()))
            }
            Self::Number => match number(typed) {
                Some(exact) => {
                    let with_exponent =
                        as_float().filter(|text| text.contains('e') && number(text).as_ref() == Some(&exact));
                    [exact.to_plain_string()].into_iter().chain(with_exponent).collect()
                }
                None => vec![typed.into()],
            },
            Self::Float => Vec::from_iter(as_float()),
            Self::Boolean => match typed.trim().to_lowercase().as_str() {
                "t" | "true" | "1" => one(Value::Bool(true)),
                "f" | "false" | "0" => one(Value::Bool(false)),
                _ => Vec::new(),
            },
            Self::Text => vec![typed.into()],
            Self::PaddedText => vec![typed.trim_end_matches(' ').into()],
            Self::Hashed => vec![typed.trim().to_lowercase()],
            Self::Uuid => match uuid::Uuid::parse_str(typed.trim()) {
                Ok(uuid) => vec![uuid.to_string(), uuid.to_string().to_uppercase()],
                Err(_) => Vec::new(),
            },
            // Some clients print the bytes themselves.
            Self::Bytes => match bytes_in_hex(typed) {
                Some(bytes) => vec![BASE64_STANDARD.encode(bytes)],
                None => vec![typed.into(), BASE64_STANDARD.encode(typed)],
            },
            Self::LocalTime => one(time::iso_8601(&as_printed(typed), "")),
            Self::Instant | Self::ServerTime => one(time::in_utc(&as_printed(typed))),
        }
    }

    /// What follows one of those spellings where a listing has it padded.
    pub fn first_padding(self, spelling: &str) -> Option<&'static str> {
        match self {
            Self::Number => Some(if spelling.contains('.') { "0" } else { "." }),
            Self::PaddedText => Some(" "),
            _ => None,
        }
    }

    pub fn are_equal(self, spelling: &str, listed: &str) -> bool {
        match self {
            _ if spelling == listed => true,
            Self::Number => listed.trim() == listed && number(listed).is_some_and(|own| Some(own) == number(spelling)),
            Self::PaddedText => spelling == listed.trim_end_matches(' '),
            _ => false,
        }
    }

    /// What a statement finds it by.
    pub fn value(self, spelling: &str) -> Option<Value> {
        Some(match self {
            Self::Integer | Self::Number if let Ok(whole) = spelling.parse() => Value::Integer(whole),
            Self::Integer | Self::Number if number(spelling).is_some() => Value::Number(spelling.into()),
            Self::Float => Value::Real(spelling.parse().ok()?),
            Self::Boolean => Value::Bool(spelling == "true"),
            Self::Bytes if let Ok(bytes) = BASE64_STANDARD.decode(spelling) => Value::Bytes(bytes.into()),
            Self::Hashed => return None,
            _ => Value::text(spelling),
        })
    }
}
