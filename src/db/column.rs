//! What the catalog says of a column, and how its values are read and bound.

pub mod geometry;

use std::ops::RangeInclusive;

use super::charset::{self, Charset};
use super::time::{from_epoch, in_utc, iso_8601};
use super::{Dialect, Sql, sql};
use crate::model::Value;

const NULL: &str = "CAST(NULL AS CHAR(1))";

/// The type of a masked column begins so, and goes on with a label for each mask.
const MASKED: &str = "masked text,";

/// How a column's values are brought to the form that all databases share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ColumnKind {
    Integer,
    Decimal,
    Float,
    Boolean,
    Text,
    Binary,
    /// A date, a time or a timestamp, read as `2024-03-01 09:30:00.250`.
    Temporal,
    /// The same, with a zone, read in UTC.
    Utc,
    /// A timestamp with a zone, read as seconds since 1970.
    Epoch,
    /// SQLite's: each value has its own storage class.
    Dynamic,
    /// The same through a driver that hides the class, read as its first letter and the value.
    Tagged,
    /// Text in a character set that Unicode does not match, read as `charset::decode` takes it.
    Recoded,
}

/// Whether the database writes a column by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum AutoFill {
    No,
    /// MySQL's `AUTO_INCREMENT`.
    Numbered,
    /// PostgreSQL's `GENERATED ALWAYS AS IDENTITY`. An INSERT can override it, and an UPDATE cannot.
    AlwaysNumbered,
    /// Generated from other columns, and kept in the row.
    Stored,
    /// Generated from other columns when it is read.
    Virtual,
    /// MySQL's `ON UPDATE`. A statement keeps its value by assigning it, if the user may.
    OnUpdate {
        may_assign: bool,
    },
}

/// A journal stores it by the names of its fields, so a new one needs a default.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Column {
    pub name: String,
    pub quoted: String,
    /// Quoted, and qualified by its table.
    pub reference: String,
    /// The type as the catalog spells it.
    pub declared: String,
    /// PostgreSQL: the type under any domain, unless that is a decimal whose size only `declared` has.
    pub base_type: Option<String>,
    pub kind: ColumnKind,
    /// Its code in `java.sql.Types`.
    pub jdbc_type: i32,
    pub nullable: bool,
    /// What an integer column can hold.
    pub range: Option<RangeInclusive<i64>>,
    /// The expression that selects it.
    pub read: String,
    /// What goes before and after a bound value to give it the column's type.
    pub cast: (String, String),
    /// Whether some index starts with it, or covers only some of its values.
    pub indexed: bool,
    /// It is part of a primary key that two rows may share until their statement or transaction ends.
    pub is_deferred: bool,
    pub automatic: AutoFill,
    pub charset: Option<Charset>,
    /// A number that stays through a rename, where the catalog has one.
    pub number: Option<i64>,
    /// The query for a column whose values sort by their place in a list, as an ENUM's do, up to its WHERE.
    pub rank_query: Option<String>,
}

impl Column {
    /// A column that is read and bound as it is.
    pub fn new(dialect: &dyn Dialect, table: &str, name: &str, declared: &str, kind: ColumnKind) -> Self {
        let quoted = dialect.quote(name);
        let reference = format!("{}.{quoted}", dialect.quote(table));
        Self {
            name: name.into(),
            read: reference.clone(),
            quoted,
            reference,
            declared: declared.into(),
            base_type: None,
            kind,
            jdbc_type: super::jdbc_type::of(declared),
            nullable: true,
            range: None,
            cast: Default::default(),
            indexed: false,
            is_deferred: false,
            automatic: AutoFill::No,
            charset: None,
            number: None,
            rank_query: None,
        }
    }

    #[cfg(test)]
    pub fn for_tests(name: &str) -> Self {
        Self::new(&super::postgres::Postgres, "t", name, "text", ColumnKind::Text)
    }

    /// A column that the table lacks, which reads as NULL.
    pub fn null(dialect: &dyn Dialect, name: &str) -> Self {
        Self { read: NULL.into(), ..Self::new(dialect, "", name, "", ColumnKind::Text) }
    }

    /// As one that the table no longer has.
    pub fn gone(self) -> Self {
        Self { read: NULL.into(), ..self }
    }

    /// As one whose values have had a mask, and are text from then on.
    pub fn masked(self, label: &str) -> Self {
        let before = if self.is_masked() { &self.declared } else { MASKED };
        Self {
            declared: format!("{before} {label}"),
            kind: ColumnKind::Text,
            jdbc_type: super::jdbc_type::of("varchar"),
            base_type: None,
            range: None,
            cast: Default::default(),
            charset: None,
            rank_query: None,
            ..self
        }
    }

    pub fn is_masked(&self) -> bool {
        self.declared.starts_with(MASKED)
    }

    /// The labels of the masks that its values have had.
    pub fn masks(&self) -> impl Iterator<Item = &str> {
        self.declared.strip_prefix(MASKED).unwrap_or_default().split_whitespace()
    }

    pub fn is_null(&self) -> bool {
        self.read == NULL
    }

    pub fn is_generated(&self) -> bool {
        matches!(self.automatic, AutoFill::Stored | AutoFill::Virtual)
    }

    pub fn with_type(&self) -> String {
        format!("{} {}", self.name, self.declared)
    }

    /// What it can hold as a status column. Oracle's plain NUMBER is no integer, but holds any.
    pub fn room(&self) -> Option<RangeInclusive<i64>> {
        self.range.clone().or((self.declared == "NUMBER").then_some(i64::MIN..=i64::MAX))
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.kind, ColumnKind::Integer | ColumnKind::Decimal | ColumnKind::Float)
            || matches!(self.kind, ColumnKind::Dynamic | ColumnKind::Tagged)
                && (self.range.is_some() || (2..=8).contains(&self.jdbc_type))
    }

    /// The cast names the type under a domain.
    pub fn is_json(&self) -> bool {
        let base = self.cast.1.strip_prefix(" AS ").map_or(&*self.declared, |base| base.trim_end_matches(')'));
        ["json", "jsonb"].iter().any(|name| base.eq_ignore_ascii_case(name))
    }

    pub fn cannot_be_found_again(&self) -> String {
        format!(
            "a row cannot be found again by the value that was read from {} ({}), so it would be sent for ever; choose other `key-columns` or `cursor.columns`, or another driver",
            self.name, self.declared
        )
    }

    /// A key that was kept while the column held numbers, for a column that may hold text by now.
    pub fn adapted(&self, value: Value) -> Value {
        match (self.kind, &value) {
            (ColumnKind::Text | ColumnKind::Recoded, Value::Integer(_) | Value::Number(_)) => {
                Value::text(value.to_text())
            }
            _ => value,
        }
    }

    pub fn bind(&self, value: &Value) -> Sql {
        match value {
            Value::Integer(_) | Value::Null => sql!(value),
            _ => self.placeholder(value),
        }
    }

    /// Like `bind`, but an integer is bound too.
    pub(super) fn placeholder(&self, value: &Value) -> Sql {
        if let (Some(charset), Some(bytes)) = (&self.charset, value.stored_bytes()) {
            return sql!(self.cast.0, charset.literal(bytes), self.cast.1);
        }
        if let Some(geometry) = geometry::with_srid(self, value) {
            return geometry;
        }
        let is_typed = matches!(self.kind, ColumnKind::Temporal | ColumnKind::Utc | ColumnKind::Float);
        let value =
            if *value == Value::Null { sql!(value) } else { Sql::typed(value, is_typed.then_some(self.jdbc_type)) };
        sql!(self.cast.0, value, self.cast.1)
    }

    /// Brings a value from what `read` gave to its shared form.
    pub fn finish(&self, value: &mut Value) {
        *value = match (self.kind, &mut *value) {
            (ColumnKind::Integer | ColumnKind::Decimal, Value::Text(digits)) => Value::Number(std::mem::take(digits)),
            (ColumnKind::Boolean, text @ Value::Text(_)) => Value::Bool(text.is_true()),
            (ColumnKind::Tagged, Value::Text(text)) => super::sqlite::untagged(text),
            (ColumnKind::Text, Value::Bytes(bytes)) => Value::from_utf8(bytes),
            (ColumnKind::Temporal, Value::Text(text)) => iso_8601(text, ""),
            (ColumnKind::Utc, Value::Text(text)) => in_utc(text),
            (ColumnKind::Recoded, Value::Text(_) | Value::Bytes(_)) => {
                charset::decode(value.as_bytes().unwrap_or_default())
            }
            (ColumnKind::Epoch, Value::Text(_) | Value::Number(_) | Value::Integer(_)) => from_epoch(&value.to_text()),
            _ => return,
        };
    }
}
