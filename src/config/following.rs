//! A capture, which writes its changes to a journal, and the followers that read that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::log::refuse_keys_of_one_table;
use super::section::ConfigSection;
use super::{ClaimMode, Config, DeliveryGuarantee, DestinationSettings, SourceSettings, TableSettings, Trigger};
use crate::model::{Identifier, TableName, did_you_mean};

/// The triggers with `keep` that have been read. None for one that has mistakes of its own.
pub(super) type Captures = BTreeMap<String, Option<Arc<Trigger>>>;

/// What says where changes go, in what form and when.
#[rustfmt::skip]
const KEYS_OF_SENDING: [&str; 15] = [
    "script", "http.url", "broker.url", "cache.url", "files.url", "copy.connection", "format", "template", "each-row", "order-key", "concurrency",
    "end-option", "schedule", "timeout", "warn-after",
];

#[derive(Debug, Clone, PartialEq)]
pub struct JournalSettings {
    /// How long a change stays after every follower has passed it.
    pub keep: Duration,
    pub max_bytes: u64,
}

impl JournalSettings {
    pub(super) fn read(trigger: &str, section: &mut ConfigSection) -> Option<Self> {
        let keep = section.seconds("keep", 0.0);
        let max_bytes = section.bytes("keep-bytes").unwrap_or(10 << 30);
        let why = format!("a trigger with `keep` only captures; give this to one with `from = {trigger}`");
        let related = Vec::from_iter(section.keys().filter(|key| key.starts_with("related.")).map(String::from));
        section.refuse(KEYS_OF_SENDING.into_iter().chain(related.iter().map(String::as_str)), &why);
        Some(Self { keep: keep?, max_bytes })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct FollowerSettings {
    pub capture: Arc<Trigger>,
    /// Where the capture is a log: those of its tables that are followed, each with the schema that it writes.
    pub tables: Vec<TableName>,
    /// If it follows one table by its name. These settings narrow the capture's.
    pub table: Option<TableSettings>,
    /// Its own `columns`.
    pub columns: Option<Vec<Identifier>>,
}

impl FollowerSettings {
    pub(super) fn read(section: &mut ConfigSection, captures: &Captures, config: &Config) -> Option<Self> {
        let find = |name: &str| {
            captures.get(name).cloned().ok_or_else(|| match did_you_mean(name, captures.keys()) {
                hint if hint.is_empty() => {
                    format!("name a trigger that captures, by a line such as `trigger.{name}.keep = 3d`")
                }
                hint => format!("no trigger with `keep` has this name{hint}"),
            })
        };
        let capture = section.shown("from", find)??;
        let why = format!("a follower gets its changes from {}; set it there, or remove the line", capture.name);
        section.refuse(["connection", "source", "key-columns", "watch-columns", "order-by", "wake"], &why);
        section.refuse(["keep"], "a follower has no journal of its own; point other followers at its capture instead");
        let listed = capture.source.table_list();
        let default_schema = config.connections.get(&capture.connection)?.endpoint.default_schema();
        let chosen = section.shown("table", |text| {
            let chosen =
                TableName::parse_list(text)?.into_iter().map(|wanted| among(&wanted, capture.tables(), default_schema));
            chosen.collect::<Result<Vec<_>, _>>().map(|chosen| chosen.concat())
        });
        let tables = chosen.filter(|_| capture.has_several_tables()).unwrap_or_else(|| listed.into());
        let table = match &tables[..] {
            [name] if capture.has_several_tables() && !name.is_wildcard() => Some(capture.settings_of(name)),
            _ => capture.table().cloned(),
        };
        if table.is_none() && !tables.is_empty() {
            refuse_keys_of_one_table(section);
            return Some(Self { capture, tables, table, columns: None });
        }
        let columns = section.names("columns");
        if let Some(captured) = table.as_ref().and_then(|table| table.columns.as_ref())
            && let Some(other) = columns.iter().flatten().find(|own| !captured.iter().any(|it| is_alike(it, own)))
        {
            section.reject("columns", format!("`{other}` is not among the `columns` of {}", capture.name));
        }
        let table = table.map(|table| TableSettings { columns: columns.clone().or(table.columns.clone()), ..table });
        Some(Self { capture, tables, table, columns })
    }
}

fn is_alike(one: &Identifier, other: &Identifier) -> bool {
    one.text.to_lowercase() == other.text.to_lowercase()
}

/// What `wanted` stands for among a capture's tables.
fn among(wanted: &TableName, listed: &[TableName], default_schema: &str) -> Result<Vec<TableName>, String> {
    let default_schema = Identifier::bare(default_schema);
    let is_in_schema = |own: &&TableName| {
        wanted.schema.as_ref().is_none_or(|schema| is_alike(schema, own.schema.as_ref().unwrap_or(&default_schema)))
    };
    let candidates = || listed.iter().filter(is_in_schema);
    let mut found =
        Vec::from_iter(candidates().filter(|own| wanted.is_wildcard() || is_alike(&own.name, &wanted.name)).cloned());
    if found.is_empty() {
        let named = |own: &TableName| TableName { schema: own.schema.clone(), name: wanted.name.clone() };
        found.extend(candidates().filter(|own| own.is_wildcard()).map(named));
    }
    let shown = |names: &[TableName]| Vec::from_iter(names.iter().map(ToString::to_string)).join(", ");
    match found.len() {
        0 if listed.is_empty() => Err("the capture reads no table of its own; remove the line".into()),
        0 => Err(format!("the capture does not read {wanted}, but {}", shown(listed))),
        _ if wanted.is_wildcard() => Ok(found),
        _ if found.contains(wanted) => Ok(vec![wanted.clone()]),
        1 => Ok(found),
        _ => Err(format!("write one of {}", shown(&found))),
    }
}

impl Trigger {
    /// Some for a capture.
    pub fn journal(&self) -> Option<&JournalSettings> {
        if let DestinationSettings::Journal(journal) = &self.destination { Some(journal) } else { None }
    }

    /// The capture that it follows.
    pub fn followed(&self) -> Option<&Trigger> {
        if let SourceSettings::Follower(follower) = &self.source { Some(&follower.capture) } else { None }
    }

    /// The trigger that reads its changes from the database: its capture, or else itself.
    pub fn origin(&self) -> &Trigger {
        self.followed().unwrap_or(self)
    }

    pub(super) fn check_following(&self, section: &ConfigSection) {
        let Some(capture) = self.followed() else { return };
        let name = &capture.name;
        if let Some(event) = self.events.iter().find(|event| !capture.events.contains(event)) {
            section.reject(
                "events",
                format!("{name} does not capture `{event}`; add it to its `events`, or leave it out here"),
            );
        }
        // After a crash, these cannot tell which of their rows they had settled.
        let may_capture_twice = match &capture.source {
            SourceSettings::Queue(_) | SourceSettings::Query(_) => true,
            SourceSettings::Status(status) => status.claim == ClaimMode::Optimistic,
            _ => false,
        };
        if may_capture_twice && self.delivery == DeliveryGuarantee::AtMostOnce && capture.delivery != self.delivery {
            section.reject(
                "delivery",
                format!(
                    "after a crash {name} may capture a row twice; set `delivery = at-most-once` on that trigger too"
                ),
            );
        }
    }
}

impl Config {
    /// Those that are disabled too.
    pub fn followers_of<'a>(&'a self, capture: &'a str) -> impl Iterator<Item = &'a Arc<Trigger>> {
        self.triggers.values().filter(move |trigger| trigger.followed().is_some_and(|own| own.name == capture))
    }

    /// The triggers that send what `trigger` reads: its followers, or else itself.
    pub fn senders_for(&self, trigger: &Arc<Trigger>) -> Vec<Arc<Trigger>> {
        match trigger.journal() {
            Some(_) => self.followers_of(&trigger.name).filter(|follower| follower.enabled).cloned().collect(),
            None => vec![trigger.clone()],
        }
    }

    /// Whether some receiver keeps its rows under their columns' names.
    pub fn feeds_columns(&self, trigger: &Arc<Trigger>) -> bool {
        self.feeds_a_copy(trigger)
            || self.senders_for(trigger).iter().any(|sender| sender.destination.files().is_some())
    }

    pub fn feeds_a_copy(&self, trigger: &Arc<Trigger>) -> bool {
        self.senders_for(trigger).iter().any(|sender| sender.destination.copy().is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(wanted: &str, listed: &str) -> Result<String, String> {
        let found = among(&wanted.parse().unwrap(), &TableName::parse_list(listed).unwrap(), "public")?;
        Ok(Vec::from_iter(found.iter().map(ToString::to_string)).join(" "))
    }

    #[test]
    fn a_followers_table_is_spelt_as_its_capture_spells_it() {
        assert_eq!(chosen("products", "public.*").unwrap(), "public.products");
        assert_eq!(chosen("public.Orders", "orders, lines").unwrap(), "orders");
        assert_eq!(chosen("orders", "orders, old.orders").unwrap(), "orders");
        assert_eq!(chosen("old.*", "orders, old.a, old.b").unwrap(), "old.a old.b");
    }

    #[test]
    fn a_table_that_is_not_captured_or_is_in_doubt_is_refused() {
        assert!(chosen("lines", "orders").unwrap_err().contains("does not read lines"));
        assert!(chosen("old.orders", "public.*").is_err());
        assert_eq!(chosen("orders", "a.*, b.*").unwrap_err(), "write one of a.orders, b.orders");
    }
}
