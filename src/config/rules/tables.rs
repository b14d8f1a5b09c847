//! `tables.NAME.KEY`, and the patterns that name tables.

use wildmatch::WildMatchPattern;

use super::RuleOrigin;
use crate::config::section::ConfigSection;
use crate::config::{DestinationSettings, SourceSettings};
use crate::model::{Event, Identifier, TableName};

const KEYS: [&str; 6] = ["where", "columns", "key-columns", "watch-columns", "events", "copy.table"];

pub(super) fn is_pattern(name: &Identifier) -> bool {
    !name.quoted && name.text.contains('*')
}

/// In any letter case, as a rule that misses would send what it was to hide.
pub(super) fn name_matches(written: &Identifier, actual: &str) -> bool {
    let actual = actual.to_lowercase();
    match is_pattern(written) {
        true => WildMatchPattern::<'*', '\0'>::new(&written.text.to_lowercase()).matches(&actual),
        false => written.text.to_lowercase() == actual,
    }
}

/// A bare `*` in it stands for any characters.
#[derive(Debug, Clone, PartialEq)]
pub struct TablePattern(pub TableName);

impl TablePattern {
    /// A schema counts only where both have one.
    pub fn matches(&self, table: &TableName) -> bool {
        let schemas = self.0.schema.as_ref().zip(table.schema.as_ref());
        name_matches(&self.0.name, &table.name.text) && schemas.is_none_or(|(own, its)| name_matches(own, &its.text))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct TableRule {
    /// Like `tables.orders.`.
    pub(super) prefix: String,
    pub origin: RuleOrigin,
    pub table: TablePattern,
    pub filter: Option<String>,
    pub columns: Option<Vec<Identifier>>,
    pub key_columns: Option<Vec<Identifier>>,
    pub watch_columns: Option<Vec<Identifier>>,
    pub events: Option<Vec<Event>>,
    pub copy_table: Option<TableName>,
}

impl TableRule {
    /// Those with a name come before those with a pattern.
    pub(super) fn read_all(
        section: &mut ConfigSection,
        source: &SourceSettings,
        destination: Option<&DestinationSettings>,
    ) -> Vec<Self> {
        let mut rules = Vec::<Self>::new();
        for (rest, _) in section.family("tables.") {
            let key = format!("tables.{rest}");
            let Some(name) = KEYS.iter().find_map(|last| rest.strip_suffix(last)?.strip_suffix('.')) else {
                section.report(&key, format!("write `tables.NAME.KEY`, where KEY is one of {}", KEYS.join(", ")));
                continue;
            };
            let prefix = format!("tables.{name}.");
            if rules.iter().all(|rule| rule.prefix != prefix)
                && let Ok(table) = name.parse().map_err(|mend: String| section.report(&key, mend))
            {
                let filter = format!("{prefix}where");
                let origin = RuleOrigin::of(section, if section.has(&filter) { &filter } else { &key });
                let rule = Self::read(section, prefix, origin, TablePattern(table));
                rule.check(section, source, destination);
                rules.push(rule);
            }
        }
        rules.sort_by_key(|rule| is_pattern(&rule.table.0.name));
        rules
    }

    fn read(section: &mut ConfigSection, prefix: String, origin: RuleOrigin, table: TablePattern) -> Self {
        let key = |last: &str| format!("{prefix}{last}");
        Self {
            filter: section.value(&key("where")),
            columns: section.names(&key("columns")),
            key_columns: section.names(&key("key-columns")),
            watch_columns: section.names(&key("watch-columns")),
            events: section.words(&key("events")),
            copy_table: section.value(&key("copy.table")),
            prefix,
            origin,
            table,
        }
    }

    fn check(&self, section: &mut ConfigSection, source: &SourceSettings, destination: Option<&DestinationSettings>) {
        let key = |last: &str| format!("{}{last}", self.prefix);
        if let SourceSettings::Follower(follower) = source {
            let why = format!("a follower gets its changes from {}; set it there", follower.capture.name);
            section.refuse([key("key-columns"), key("watch-columns")].iter().map(String::as_str), &why);
        }
        if destination.is_some_and(|destination| destination.copy().is_none()) {
            section.refuse([key("copy.table").as_str()], "it is for a trigger with `copy.connection`; remove the line");
        } else if is_pattern(&self.table.0.name) {
            section.refuse([key("copy.table").as_str()], "several tables cannot share a copy; name one table");
        }
    }
}
