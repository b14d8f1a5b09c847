//! Masks for one column's values.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::config::{ColumnAction, Mask, RuleSettings};
use crate::db::Column;
use crate::model::{HashedValue, TableName, Value};

const STARS: &str = "****";

#[derive(Clone)]
struct Masker {
    mask: Mask,
    /// With the secret, for a hash.
    mac: Option<Hmac<Sha256>>,
}

impl Masker {
    fn hash_of(&self, bytes: &[u8]) -> Value {
        let mut digits = [0; 64];
        let hash = self.mac.clone().expect("a hash has its secret").chain_update(bytes).finalize().into_bytes();
        hex::encode_to_slice(hash, &mut digits).expect("the digits fit");
        Value::from_utf8(&digits)
    }

    /// Differs for a mask that gives other results. It does not tell the secret.
    fn label(&self) -> String {
        match self.mask {
            Mask::Hash => format!("hash:{:.8}", self.hash_of(b"\xFFlabel").to_text()),
            mask => ColumnAction::Mask(mask).to_string(),
        }
    }

    fn apply(&self, value: &Value) -> Value {
        match (self.mask, value) {
            (Mask::Null, _) => Value::Null,
            (_, Value::Null | Value::Absent | Value::TooLarge) => value.clone(),
            (Mask::Hash, _) => {
                value.as_bytes().map_or_else(|| self.hash_of(value.to_text().as_bytes()), |bytes| self.hash_of(bytes))
            }
            (Mask::Redact, _) | (Mask::Last(_), Value::Bytes(_) | Value::BadText(_)) => Value::text(STARS),
            (Mask::Last(count), _) => {
                let text = value.to_text();
                // A value that is no longer would be shown whole.
                let start = text.char_indices().rev().nth(count).map(|(place, before)| place + before.len_utf8());
                Value::text(format!("{STARS}{}", start.map_or("", |start| &text[start..])))
            }
        }
    }
}

/// Those that a column's values are yet to get, in order.
#[derive(Clone, Default)]
pub struct ColumnMasks(Vec<Masker>);

impl ColumnMasks {
    /// A column says which masks it has had, so that a stored change gets none twice.
    pub fn of<'a>(
        chain: impl IntoIterator<Item = &'a RuleSettings>,
        table: Option<&TableName>,
        column: &Column,
    ) -> Self {
        let mut masks = Self::default();
        for rules in chain {
            let Some(ColumnAction::Mask(mask)) = rules.rule_for(table, &column.name).map(|rule| rule.action) else {
                continue;
            };
            let keyed = |secret: &str| Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
            let masker = Masker { mask, mac: rules.secret.as_ref().map(|secret| keyed(secret.expose())) };
            if !masks.result_for(column).masks().any(|label| label == masker.label()) {
                masks.0.push(masker);
            }
        }
        masks
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What `column` is once its values have had them. NULL fits any type.
    pub fn result_for(&self, column: &Column) -> Column {
        let retyping = self.0.iter().filter(|masker| masker.mask != Mask::Null);
        retyping.fold(column.clone(), |column, masker| column.masked(&masker.label()))
    }

    pub fn apply(&self, value: &Value) -> Value {
        let Some((first, others)) = self.0.split_first() else { return value.clone() };
        others.iter().fold(first.apply(value), |value, masker| masker.apply(&value))
    }

    /// For a part of a key, which its source must still find the row by.
    pub fn apply_to_key(&self, value: &Value) -> Value {
        match self.apply(value) {
            Value::Text(hash) if !self.is_empty() => {
                Value::Hashed(Box::new(HashedValue { hash: hash.into(), original: value.revealed().clone() }))
            }
            unchanged => unchanged,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn masks(mask: &str, secret: &str, column: &Column) -> ColumnMasks {
        let lines = [format!("mask.c = {mask}"), format!("mask.other = hash\ntrigger.t.mask-secret = {secret}")];
        let config = Config::of_one_trigger(&["table = t", "source = queue", &lines[0], &lines[1]]);
        ColumnMasks::of([&config.triggers["t"].rules], None, column)
    }

    const SECRET: &str = "0123456789abcdef";

    #[test]
    fn a_short_value_is_never_shown_whole_and_null_stays_null() {
        let last = masks("last:4", SECRET, &Column::for_tests("c"));
        let masked = |text| last.apply(&Value::text(text)).to_text().into_owned();
        assert_eq!(
            ["4111 1111 1234", "東京都千代田", "1234", ""].map(masked),
            ["****1234", "****都千代田", "****", "****"]
        );
        assert_eq!([Value::Null, Value::Absent].map(|value| last.apply(&value)), [Value::Null, Value::Absent]);
    }

    #[test]
    fn a_number_has_one_hash_whatever_its_type_so_that_joins_work() {
        let hash = masks("hash", SECRET, &Column::for_tests("c"));
        let [integer, decimal, text] =
            [Value::Integer(7), Value::Number("7".into()), Value::text("7")].map(|value| hash.apply(&value));
        assert!(integer == decimal && integer == text && integer != hash.apply(&Value::Integer(8)));
    }

    #[test]
    fn a_hashed_column_is_hashed_again_only_under_another_secret() {
        let column = Column::for_tests("c");
        let hashed = masks("hash", SECRET, &column).result_for(&column);
        assert!(masks("hash", SECRET, &hashed).is_empty());
        assert!(!masks("hash", "another secret, just as long", &hashed).is_empty());
    }
}
