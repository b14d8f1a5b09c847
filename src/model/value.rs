use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// One cell, in the form that is the same for every database.
///
/// The ledger stores keys by variant number: add variants at the end only.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Real(f64),
    /// An exact number, digit for digit.
    Number(CompactString),
    Text(CompactString),
    /// Text that Unicode cannot hold, as the bytes that the database has.
    BadText(#[serde(with = "serde_bytes")] Box<[u8]>),
    Bytes(#[serde(with = "serde_bytes")] Box<[u8]>),
    /// Text that would turn into other bytes on its way back, so that only its own find its row.
    OneWayText(Box<OneWayText>),
    /// Not known: the change was captured without it.
    Absent,
    /// Not read, as its row is larger than `max-row-bytes`.
    TooLarge,
    /// A part of a key that a rule has hashed. It is shown as its hash, and is equal to its original in a key.
    Hashed(Box<HashedValue>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HashedValue {
    pub hash: String,
    /// What its source finds the row by.
    pub original: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OneWayText {
    pub text: String,
    /// In the column's own character set.
    #[serde(with = "serde_bytes")]
    pub stored: Vec<u8>,
}

pub type Row = Vec<Value>;

impl Value {
    pub fn text(text: impl Into<CompactString>) -> Self {
        Self::Text(text.into())
    }

    pub fn from_utf8(bytes: &[u8]) -> Self {
        std::str::from_utf8(bytes).map_or_else(|_| Self::BadText(bytes.into()), Self::text)
    }

    /// Widens a 4-byte float through its shortest text, so that 0.1 stays 0.1.
    pub fn from_f32(number: f32) -> Self {
        let text = ryu::Buffer::new().format(number).parse();
        Self::Real(text.unwrap_or(number.into()))
    }

    /// As its source has it.
    pub fn revealed(&self) -> &Self {
        if let Self::Hashed(hashed) = self { &hashed.original } else { self }
    }

    fn is_hashed(&self) -> bool {
        matches!(self, Self::Hashed(_))
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            Self::Bool(flag) => Some(i64::from(*flag)),
            Self::Number(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    /// The bytes of a text or a binary value.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::OneWayText(value) => Some(value.text.as_bytes()),
            Self::BadText(bytes) | Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::OneWayText(value) => Some(&value.text),
            _ => None,
        }
    }

    /// The database's own bytes of a text that cannot be given back to it as Unicode.
    pub fn stored_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::BadText(bytes) => Some(bytes),
            Self::OneWayText(value) => Some(&value.stored),
            _ => None,
        }
    }

    /// About how many bytes it takes in a payload.
    pub fn size(&self) -> usize {
        24 + match self {
            Self::Number(text) | Self::Text(text) => text.len(),
            Self::OneWayText(value) => value.text.len(),
            Self::BadText(bytes) | Self::Bytes(bytes) => bytes.len() * 4 / 3,
            _ => 0,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            // As some drivers give a boolean.
            Self::Text(text) => text.starts_with(['1', 't', 'T']),
            _ => self.as_integer().is_some_and(|number| number != 0),
        }
    }

    /// The text that a script sees: base64 for bytes, and nothing for NULL.
    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Null | Self::Absent | Self::TooLarge => "".into(),
            Self::Bool(flag) => if *flag { "true" } else { "false" }.into(),
            Self::Integer(number) => itoa::Buffer::new().format(*number).to_owned().into(),
            Self::Real(f64::INFINITY) => "Infinity".into(),
            Self::Real(f64::NEG_INFINITY) => "-Infinity".into(),
            Self::Real(number) => {
                let mut buffer = ryu::Buffer::new();
                buffer.format(*number).trim_end_matches(".0").to_owned().into()
            }
            Self::Number(text) | Self::Text(text) => text.as_str().into(),
            Self::OneWayText(value) => value.text.as_str().into(),
            Self::Hashed(value) => value.hash.as_str().into(),
            Self::BadText(bytes) | Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        }
    }
}

/// The values that tell a row from the others.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Key(pub Vec<Value>);

impl Key {
    pub fn pick(row: &[Value], places: &[usize]) -> Self {
        Self(places.iter().map(|place| row[*place].clone()).collect())
    }

    /// As its source has it.
    pub fn revealed(&self) -> Self {
        Self(self.0.iter().map(|value| value.revealed().clone()).collect())
    }

    /// As a receiver gets it.
    pub fn concealed(&self) -> Cow<'_, Self> {
        let concealed = |value: &Value| if value.is_hashed() { Value::text(value.to_text()) } else { value.clone() };
        match self.0.iter().any(Value::is_hashed) {
            true => Cow::Owned(Self(self.0.iter().map(concealed).collect())),
            false => Cow::Borrowed(self),
        }
    }

    /// One of several parts, as it is displayed.
    pub fn quoted(part: &str) -> Cow<'_, str> {
        if part.contains([',', '"']) { format!("\"{}\"", part.replace('"', "\"\"")).into() } else { part.into() }
    }

    /// The `count` parts of a key, as it is displayed or as a person has put commas between its values. There, the last
    /// part takes all further commas, and a quote is part of its value.
    pub fn split(text: &str, count: usize) -> Option<Vec<String>> {
        let mut parts = vec![String::new()];
        let mut is_quoted = false;
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match character {
                '"' if !is_quoted || characters.next_if_eq(&'"').is_none() => is_quoted = !is_quoted,
                ',' if !is_quoted => parts.push(String::new()),
                other => parts.last_mut().expect("there is a first").push(other),
            }
        }
        let is_as_displayed = Vec::from_iter(parts.iter().map(|part| Self::quoted(part))).join(",") == text;
        if count == 1 || parts.len() != count || !is_as_displayed {
            parts = text.splitn(count, ',').map(String::from).collect();
        }
        (parts.len() == count).then_some(parts)
    }
}

// By digest rather than by value, so that a NaN equals itself.
impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        digest(&self.0) == digest(&other.0)
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        digest(&self.0).hash(state);
    }
}

/// The values between commas, quoted as in CSV where that would be ambiguous.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, value) in self.0.iter().enumerate() {
            f.write_str(if place == 0 { "" } else { "," })?;
            match value {
                Value::Integer(number) => f.write_str(itoa::Buffer::new().format(*number))?,
                _ if self.0.len() > 1 => f.write_str(&Self::quoted(&value.to_text()))?,
                _ => f.write_str(&value.to_text())?,
            }
        }
        Ok(())
    }
}

/// Tells values apart byte for byte, whatever a database's collation calls equal.
pub fn digest(values: &[Value]) -> u128 {
    if values.iter().any(Value::is_hashed) {
        return digest(&Row::from_iter(values.iter().map(|value| value.revealed().clone())));
    }
    let mut small = [0; 256];
    match postcard::to_slice(values, &mut small) {
        Ok(bytes) => xxhash_rust::xxh3::xxh3_128(bytes),
        Err(_) => xxhash_rust::xxh3::xxh3_128(&postcard::to_stdvec(values).expect("values serialise")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_float_reads_back_as_the_same_number() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let double = f64::from_bits(rng.u64(..));
            let single = f32::from_bits(rng.u32(..));
            if double.is_nan() || single.is_nan() {
                continue;
            }
            assert_eq!(Value::Real(double).to_text().parse(), Ok(double));
            assert_eq!(Value::from_f32(single).to_text().parse(), Ok(single));
        }
    }

    #[test]
    fn a_key_is_split_as_it_is_displayed() {
        let parts = ["7", "a,\"b\"", ""];
        assert_eq!(Key::split(&Key(parts.map(Value::text).into()).to_string(), 3).unwrap(), parts);
    }

    #[test]
    fn floats_are_written_short() {
        assert_eq!(Value::Real(100.0).to_text(), "100");
        assert_eq!(Value::Real(1e300).to_text(), "1e300");
        assert_eq!(Value::from_f32(0.1).to_text(), "0.1");
    }
}
