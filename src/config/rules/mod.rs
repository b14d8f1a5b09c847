//! Which tables, rows and columns a trigger sends, and which values it masks.

mod columns;
mod tables;

pub(super) use columns::split_path;
pub use columns::{ColumnAction, ColumnRule, Mask};
pub use tables::{TablePattern, TableRule};

use super::section::ConfigSection;
use super::{DeliveryGuarantee, DestinationSettings, Secret, SourceSettings, TableSettings, Trigger};
use crate::model::{Event, Identifier, TableName};

/// With a shorter secret, whoever has one value and its hash could find the secret by trying.
const SHORTEST_SECRET: usize = 16;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RuleSettings {
    /// The own `where` of a log or a follower. Other sources have theirs in their [`TableSettings`].
    pub filter: Option<String>,
    filter_origin: Option<RuleOrigin>,
    pub excluded_tables: Vec<(RuleOrigin, TablePattern)>,
    pub tables: Vec<TableRule>,
    pub columns: Vec<ColumnRule>,
    pub secret: Option<Secret>,
}

/// Where a rule is written.
#[derive(Debug, Clone, PartialEq)]
pub struct RuleOrigin {
    /// Like `shop.properties:12: mask.email`.
    pub shown: String,
    /// A default need not match in each trigger.
    pub is_default: bool,
}

impl RuleOrigin {
    fn of(section: &ConfigSection, key: &str) -> Self {
        Self { shown: format!("{}: {key}", section.place(key)), is_default: section.is_inherited(key) }
    }
}

impl RuleSettings {
    pub(super) fn read(
        section: &mut ConfigSection,
        source: Option<&SourceSettings>,
        destination: Option<&DestinationSettings>,
    ) -> Self {
        let mut rules = Self { columns: ColumnRule::read_all(section), ..Self::default() };
        if let Some(rule) = rules.columns.iter().find(|rule| rule.action == ColumnAction::Mask(Mask::Hash)) {
            if !section.has("mask-secret") {
                let mend = "a hash needs `mask-secret`; generate a secret with `openssl rand -hex 32`, and pass it in an environment variable";
                section.report(&rule.key, mend);
            }
            rules.secret = section.parse("mask-secret", |text| match text.len() {
                SHORTEST_SECRET.. => Ok(Secret::new(text)),
                _ => Err(format!(
                    "the secret needs at least {SHORTEST_SECRET} characters; generate one with `openssl rand -hex 32`"
                )),
            });
        }
        if matches!(source, Some(SourceSettings::Log(_) | SourceSettings::Follower(_))) {
            rules.filter = section.value("where");
            rules.filter_origin = rules.filter.as_ref().map(|_| RuleOrigin::of(section, "where"));
        }
        if let Some(source) = source.filter(|source| source.table().is_none() && !source.table_list().is_empty()) {
            rules.tables = TableRule::read_all(section, source, destination);
            if source.table_list().iter().any(TableName::is_wildcard) {
                let origin = RuleOrigin::of(section, "exclude-tables");
                let names = section.shown("exclude-tables", TableName::parse_list).unwrap_or_default();
                rules.excluded_tables = names.into_iter().map(|name| (origin.clone(), TablePattern(name))).collect();
            }
        }
        rules
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The rule that decides of a column. Leaving it out beats any mask, and a name beats a pattern. A query has no `table`.
    pub fn rule_for(&self, table: Option<&TableName>, column: &str) -> Option<&ColumnRule> {
        let matching = self.columns.iter().filter(|rule| rule.matches(table, column));
        matching.max_by_key(|rule| (rule.action == ColumnAction::Exclude, rule.exactness(), rule.hides()))
    }

    /// Whether the column is left out or masked.
    pub fn hides(&self, table: Option<&TableName>, column: &str) -> bool {
        self.rule_for(table, column).is_some_and(ColumnRule::hides)
    }

    pub fn excludes_table(&self, table: &TableName) -> bool {
        self.excluded_tables.iter().any(|(_, pattern)| pattern.matches(table))
    }

    fn of_table<'a>(&'a self, table: &TableName) -> impl Iterator<Item = &'a TableRule> {
        self.tables.iter().filter(move |rule| rule.table.matches(table))
    }

    /// What the first of the table's rules that sets it says.
    pub fn setting_of<'a, T>(&'a self, table: &TableName, get: impl Fn(&'a TableRule) -> Option<T>) -> Option<T> {
        self.of_table(table).find_map(get)
    }

    /// All that a change to the table must meet.
    pub fn filter_of(&self, table: Option<&TableName>) -> Option<String> {
        let own = table.into_iter().flat_map(|table| self.of_table(table)).filter_map(|rule| rule.filter.as_deref());
        all_of(self.filter.as_deref().into_iter().chain(own))
    }

    /// Where that is written.
    pub fn filter_origin(&self, table: Option<&TableName>) -> String {
        let own = table.into_iter().flat_map(|table| self.of_table(table)).filter(|rule| rule.filter.is_some());
        let origins = self.filter_origin.iter().chain(own.map(|rule| &rule.origin));
        Vec::from_iter(origins.map(|origin| origin.shown.as_str())).join(" and ")
    }

    /// `settings`, narrowed by these rules.
    pub(super) fn narrowed(&self, settings: TableSettings) -> TableSettings {
        let name = &settings.name;
        TableSettings {
            columns: self.setting_of(name, |rule| rule.columns.clone()).or(settings.columns),
            key_columns: self.setting_of(name, |rule| rule.key_columns.clone()).or(settings.key_columns),
            filter: all_of(settings.filter.iter().chain(&self.filter_of(Some(name))).map(String::as_str)),
            ..settings
        }
    }
}

fn all_of<'a>(conditions: impl Iterator<Item = &'a str>) -> Option<String> {
    match &Vec::from_iter(conditions)[..] {
        [] => None,
        [only] => Some((*only).into()),
        // The line break ends any comment.
        several => Some(Vec::from_iter(several.iter().map(|condition| format!("({condition}\n)"))).join(" AND ")),
    }
}

impl Trigger {
    /// The rules of its capture, if it has one, and then its own.
    pub fn rule_chain(&self) -> impl Iterator<Item = &RuleSettings> {
        self.followed().into_iter().chain([self]).map(|trigger| &trigger.rules)
    }

    /// Of its one table, or of `member` among several.
    pub fn settings_of(&self, member: &TableName) -> TableSettings {
        let whole = TableSettings::whole(member.clone());
        self.table().cloned().unwrap_or_else(|| self.rule_chain().fold(whole, |all, rules| rules.narrowed(all)))
    }

    /// For a capture: what it lets through of a table that a follower reads related rows from. None if it does not read that.
    pub fn rules_for_related(&self, table: &TableName) -> Result<Option<TableSettings>, String> {
        if self.rules.excludes_table(table) {
            return Err(format!("{table} is among the `exclude-tables` of {}", self.name));
        }
        Ok(self.tables().iter().any(|own| TablePattern(own.clone()).matches(table)).then(|| self.settings_of(table)))
    }

    /// The columns that it chooses itself, where its capture may have chosen too.
    pub fn own_columns_of(&self, table: Option<&TableName>) -> Option<&[Identifier]> {
        let of_one = match &self.source {
            SourceSettings::Follower(follower) => follower.columns.as_deref(),
            _ => self.table().and_then(|settings| settings.columns.as_deref()),
        };
        of_one.or_else(|| self.rules.setting_of(table?, |rule| rule.columns.as_deref()))
    }

    /// The columns whose change counts as an update.
    pub fn watch_columns_of(&self, table: &TableName) -> Option<&[Identifier]> {
        let own = self.origin().rules.setting_of(table, |rule| rule.watch_columns.as_deref());
        own.or(self.capture.watch_columns.as_deref())
    }

    /// Whether `tables.NAME.events` lets it through. A truncation goes with the deletes.
    pub fn table_takes(&self, table: &TableName, event: Event) -> bool {
        let mut lists = self.rule_chain().filter_map(|rules| rules.setting_of(table, |rule| rule.events.as_ref()));
        lists.all(|events| events.contains(&event) || event == Event::Truncate && events.contains(&Event::Delete))
    }

    /// Whether its receiver holds rows, and so is told to delete one that stops meeting `where`.
    pub fn deletes_rows_that_leave(&self) -> bool {
        let holds_rows = match &self.destination {
            DestinationSettings::Script(_) | DestinationSettings::Broker(_) | DestinationSettings::Holder(_) => false,
            DestinationSettings::Http(http) => http.removes_rows(),
            DestinationSettings::Copy(_)
            | DestinationSettings::Cache(_)
            | DestinationSettings::Files(_)
            | DestinationSettings::Journal(_) => true,
        };
        holds_rows && self.events.contains(&Event::Delete)
    }

    /// Whether its receiver holds rows and would not know one that comes to meet `where`, unless it came as an insert.
    pub fn inserts_rows_that_enter(&self) -> bool {
        let is_endpoint = matches!(self.destination, DestinationSettings::Http(_));
        is_endpoint && self.deletes_rows_that_leave() && self.events.contains(&Event::Insert)
    }

    /// If so, no message names a key as its source has it.
    pub fn may_hash_its_key(&self) -> bool {
        self.rule_chain().any(|rules| rules.secret.is_some())
    }

    /// Whether an update may go unsent for the columns that it changes.
    pub fn has_watch_columns(&self) -> bool {
        let origin = self.origin();
        origin.capture.watch_columns.is_some() || origin.rules.tables.iter().any(|rule| rule.watch_columns.is_some())
    }

    /// The settings by which it sends only some of a row's changes.
    pub fn narrowing_settings(&self) -> Vec<&'static str> {
        let table_rules = || self.rule_chain().flat_map(|rules| &rules.tables);
        let has_filter = self.table().is_some_and(|table| table.filter.is_some())
            || self.rule_chain().any(|rules| rules.filter.is_some())
            || table_rules().any(|rule| rule.filter.is_some());
        let source = self.source.origin();
        // For the others, `events` says what to call a row.
        let tells_events =
            !matches!(source, SourceSettings::Queue(_) | SourceSettings::Cursor(_) | SourceSettings::Query(_));
        let lacks_events = tells_events && Event::ALL.iter().any(|event| !self.events.contains(event))
            || table_rules().any(|rule| rule.events.is_some());
        let has_condition = matches!(source, SourceSettings::Shadow(shadow) if shadow.when.is_some());
        let all = [
            ("where", has_filter),
            ("events", lacks_events),
            ("watch-columns", self.has_watch_columns()),
            ("shadow.when", has_condition),
        ];
        all.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key).collect()
    }

    pub(super) fn check_rules(&self, section: &ConfigSection) {
        for rule in &self.rules.tables {
            if let Some(event) = rule.events.iter().flatten().find(|event| !self.events.contains(event)) {
                let mend = format!("the trigger does not take `{event}`; add it to its `events`, or leave it out here");
                section.reject(&format!("{}events", rule.prefix), mend);
            }
        }
    }

    /// After a crash such a one parks its rows by the keys that their source knows, which could then be seen.
    pub fn parks_by_plain_keys(&self) -> bool {
        self.delivery == DeliveryGuarantee::AtMostOnce && self.log().is_none() && self.followed().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn leaving_out_beats_a_mask_and_a_name_beats_a_pattern() {
        let config = Config::of_one_trigger(&[
            "table = users",
            "source = queue",
            "exclude-columns = *.Pass*, other.note",
            "mask.*_at = null",
            "mask.users.made_at = none",
            "mask.password = redact",
        ]);
        let rules = &config.triggers["t"].rules;
        let users = "main.Users".parse().unwrap();
        let action = |column| rules.rule_for(Some(&users), column).map(|rule| rule.action);
        assert_eq!(action("PASSWORD"), Some(ColumnAction::Exclude));
        assert_eq!(action("born_at"), Some(ColumnAction::Mask(Mask::Null)));
        assert_eq!(action("made_at"), Some(ColumnAction::Send));
        assert_eq!(action("note"), None);
    }
}
