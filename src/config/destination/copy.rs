//! `copy.`: a table in another database.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::rivals;
use crate::config::rules::{TablePattern, split_path};
use crate::config::section::ConfigSection;
use crate::config::{OnDrift, SourceSettings, sources};
use crate::model::{Identifier, TableName};

/// What becomes of a row's earlier states.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CopyMode {
    #[default]
    Mirror,
    SoftDelete,
    History,
}

/// `copy.types.COLUMN`.
#[derive(Debug, Clone, PartialEq)]
pub struct ChosenType {
    /// Like `shop.properties:12: copy.types.total`.
    pub origin: String,
    /// None stands for every table.
    pub table: Option<TablePattern>,
    pub column: Identifier,
    pub declared: String,
}

impl ChosenType {
    fn read_all(section: &mut ConfigSection) -> Vec<Self> {
        let mut all = Vec::new();
        for (name, _) in section.family("copy.types.") {
            let key = format!("copy.types.{name}");
            let path =
                Identifier::parse_list(&name, '.').and_then(split_path).map_err(|mend| section.report(&key, mend));
            let declared = section.shown(&key, |text| match text.contains(';') || text.contains("--") {
                true => Err("give a type alone, such as numeric(12, 2)"),
                false => Ok(text.to_owned()),
            });
            let origin = format!("{}: {key}", section.place(&key));
            all.extend(path.ok().zip(declared).map(|((table, column), declared)| Self {
                origin,
                table,
                column,
                declared,
            }));
        }
        all
    }

    pub fn is_about(&self, table: Option<&TableName>) -> bool {
        self.table.as_ref().is_none_or(|own| table.is_some_and(|table| own.matches(table)))
    }

    pub fn matches(&self, table: Option<&TableName>, column: &str) -> bool {
        self.is_about(table) && self.column.text.to_lowercase() == column.to_lowercase()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct CopySettings {
    pub connection: String,
    /// None where the trigger has several, each of which keeps its name.
    pub table: Option<TableName>,
    /// Whether `copy.table` is written out.
    pub is_table_named: bool,
    pub on_drift: OnDrift,
    /// How often a whole pass of the audit begins. None leaves only `verify`.
    pub audit: Option<Duration>,
    /// None where it is not written out, and depends on whose the table is.
    pub repair: Option<bool>,
    /// Whether a table that `install` made is altered as its source is. Only `on-drift = report`, written out, says no.
    pub follows_source: bool,
    pub rivals: Vec<rivals::CopySharer>,
    pub mode: CopyMode,
    pub types: Vec<ChosenType>,
    /// Whether it gets its source's plain indexes.
    pub has_indexes: bool,
}

impl CopySettings {
    pub(super) fn read(
        section: &mut ConfigSection,
        source: Option<&SourceSettings>,
        connections: &[String],
    ) -> Option<Self> {
        let connection = section.shown("copy.connection", |wanted| sources::connection(wanted, connections));
        let own = source.and_then(SourceSettings::table).map(|table| TableName { schema: None, ..table.name.clone() });
        if source.is_some_and(|source| source.table_list().is_empty()) && own.is_none() {
            section.require("copy.table", "orders");
        }
        let audit = match section.text("copy.audit") {
            Some(text) if text.eq_ignore_ascii_case("off") => None,
            _ => section.seconds("copy.audit", 0.1).or(Some(Duration::from_secs(3600))),
        };
        let repair = section.flag("copy.repair");
        let named: Option<TableName> = section.value("copy.table");
        let on_drift = section.word("on-drift");
        let mode = section.word("copy.mode").unwrap_or_default();
        let types = ChosenType::read_all(section);
        let has_indexes = section.flag("copy.indexes").unwrap_or(false);
        Some(Self {
            connection: connection?,
            is_table_named: named.is_some(),
            table: named.or(own),
            on_drift: on_drift.unwrap_or_default(),
            follows_source: on_drift != Some(OnDrift::Report),
            rivals: Vec::new(),
            audit,
            repair,
            mode,
            types,
            has_indexes,
        })
    }
}
