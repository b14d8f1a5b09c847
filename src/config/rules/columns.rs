//! `exclude-columns` and `mask.COLUMN`.

use std::str::FromStr;

use super::RuleOrigin;
use super::tables::{TablePattern, is_pattern, name_matches};
use crate::config::section::ConfigSection;
use crate::model::{Identifier, TableName};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mask {
    Redact,
    Null,
    /// So many characters stay.
    Last(usize),
    Hash,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnAction {
    Exclude,
    Mask(Mask),
    /// As it is, though a pattern would mask it or it looks like a renamed one.
    Send,
}

impl FromStr for ColumnAction {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let word = text.to_lowercase().replace(' ', "");
        let count = word.strip_prefix("last:").and_then(|count| count.parse().ok()).filter(|count| *count > 0);
        Ok(match (word.as_str(), count) {
            ("redact", _) => Self::Mask(Mask::Redact),
            ("null", _) => Self::Mask(Mask::Null),
            ("hash", _) => Self::Mask(Mask::Hash),
            ("none", _) => Self::Send,
            (_, Some(count)) => Self::Mask(Mask::Last(count)),
            _ => return Err("choose from redact, null, hash, none, and last:N as in last:4"),
        })
    }
}

impl std::fmt::Display for ColumnAction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exclude => f.write_str("exclude"),
            Self::Send => f.write_str("none"),
            Self::Mask(Mask::Redact) => f.write_str("redact"),
            Self::Mask(Mask::Null) => f.write_str("null"),
            Self::Mask(Mask::Hash) => f.write_str("hash"),
            Self::Mask(Mask::Last(count)) => write!(f, "last:{count}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ColumnRule {
    pub(super) key: String,
    pub origin: RuleOrigin,
    /// None stands for every table, related ones too.
    pub table: Option<TablePattern>,
    pub column: Identifier,
    pub action: ColumnAction,
}

impl ColumnRule {
    pub(super) fn read_all(section: &mut ConfigSection) -> Vec<Self> {
        let mut rules = Vec::new();
        let excluded = section.shown("exclude-columns", |text| {
            Identifier::parse_paths(text)?.into_iter().map(split_path).collect::<Result<Vec<_>, _>>()
        });
        let mut add = |section: &ConfigSection, key: &str, (table, column), action| {
            rules.push(Self { key: key.into(), origin: RuleOrigin::of(section, key), table, column, action });
        };
        for path in excluded.unwrap_or_default() {
            add(section, "exclude-columns", path, ColumnAction::Exclude);
        }
        for (name, _) in section.family("mask.") {
            let key = format!("mask.{name}");
            let path = Identifier::parse_list(&name, '.').and_then(split_path);
            if let Some((path, action)) = path.map_err(|mend| section.report(&key, mend)).ok().zip(section.value(&key))
            {
                add(section, &key, path, action);
            }
        }
        rules
    }

    pub fn matches(&self, table: Option<&TableName>, column: &str) -> bool {
        self.is_about(table) && name_matches(&self.column, column)
    }

    pub fn is_about(&self, table: Option<&TableName>) -> bool {
        match (&self.table, table) {
            (Some(pattern), Some(table)) => pattern.matches(table),
            (Some(pattern), None) => pattern.0.is_wildcard(),
            (None, _) => true,
        }
    }

    pub fn hides(&self) -> bool {
        self.action != ColumnAction::Send
    }

    /// Higher for a rule that is about fewer columns.
    pub(super) fn exactness(&self) -> (bool, bool) {
        (!is_pattern(&self.column), self.table.as_ref().is_some_and(|table| !is_pattern(&table.0.name)))
    }

    /// Like `users.email`.
    pub fn subject(&self) -> String {
        self.table.as_ref().map_or_else(|| self.column.to_string(), |table| format!("{}.{}", table.0, self.column))
    }
}

pub(in crate::config) fn split_path(mut parts: Vec<Identifier>) -> Result<(Option<TablePattern>, Identifier), String> {
    match (parts.pop(), parts.pop(), parts.pop(), parts.pop()) {
        (Some(column), table, schema, None) => Ok((table.map(|name| TablePattern(TableName { schema, name })), column)),
        _ => Err("write `column`, `table.column` or `schema.table.column`, and quote a name that holds a dot".into()),
    }
}
