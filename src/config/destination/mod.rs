//! Who gets a trigger's changes.

mod broker;
mod cache;
mod http;
mod pattern;
pub(super) mod rivals;
mod script;

use std::time::Duration;

pub use broker::{BrokerAddress, BrokerProtocol, BrokerSettings};
pub use cache::{CacheMode, CacheSettings};
pub use http::{CredentialsPlace, HttpSettings, OAuthSettings};
pub use pattern::{AddressPattern, PatternPiece};
pub use script::ScriptSettings;

use super::section::ConfigSection;
use super::{HolderSettings, JournalSettings, OnDrift, SourceSettings, sources};
use crate::model::{Event, TableName};

#[derive(Debug, Clone, PartialEq)]
pub enum DestinationSettings {
    Script(ScriptSettings),
    Http(Box<HttpSettings>),
    Broker(BrokerSettings),
    Cache(CacheSettings),
    Copy(CopySettings),
    Journal(JournalSettings),
    Holder(HolderSettings),
}

impl DestinationSettings {
    pub(super) fn read(
        trigger: &str,
        section: &mut ConfigSection,
        source: Option<&SourceSettings>,
        connections: &[String],
    ) -> Option<Self> {
        if section.has("keep") && !section.has("from") {
            JournalSettings::read(trigger, section).map(Self::Journal)
        } else if section.has("http.url") {
            HttpSettings::read(section).map(Box::new).map(Self::Http)
        } else if section.has("broker.url") {
            BrokerSettings::read(trigger, section).map(Self::Broker)
        } else if section.has("cache.url") {
            CacheSettings::read(section).map(Self::Cache)
        } else if section.has("copy.connection") {
            CopySettings::read(section, source, connections).map(Self::Copy)
        } else {
            ScriptSettings::read(section).map(Self::Script)
        }
    }

    /// A script ends by itself. One that stays up, or a server, could stay silent for ever.
    pub(super) fn default_timeout(&self) -> Option<Duration> {
        match self {
            Self::Script(script) => script.is_worker.then_some(Duration::from_secs(300)),
            Self::Copy(_) => Some(Duration::from_secs(300)),
            Self::Journal(_) | Self::Holder(_) => None,
            Self::Http(_) | Self::Broker(_) | Self::Cache(_) => Some(Duration::from_secs(60)),
        }
    }

    /// Whether it stands for the table's rows, and so needs every event, and each row's changes in order.
    pub fn mirrors_rows(&self) -> bool {
        matches!(self, Self::Copy(_) | Self::Cache(_))
    }

    /// What a change's values are filled into, with the key that sets it.
    pub fn address_for(&self, event: Event) -> Option<(&AddressPattern, &'static str)> {
        match self {
            Self::Http(http) => Some((http.url_for(event), "http.url")),
            Self::Broker(broker) => Some((&broker.topic, "broker.topic")),
            Self::Cache(cache) => Some((&cache.key, "cache.key")),
            Self::Script(_) | Self::Copy(_) | Self::Journal(_) | Self::Holder(_) => None,
        }
    }

    pub fn cache(&self) -> Option<&CacheSettings> {
        if let Self::Cache(cache) = self { Some(cache) } else { None }
    }

    pub fn copy(&self) -> Option<&CopySettings> {
        if let Self::Copy(copy) = self { Some(copy) } else { None }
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
}

impl CopySettings {
    fn read(section: &mut ConfigSection, source: Option<&SourceSettings>, connections: &[String]) -> Option<Self> {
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
        Some(Self {
            connection: connection?,
            is_table_named: named.is_some(),
            table: named.or(own),
            on_drift: on_drift.unwrap_or_default(),
            follows_source: on_drift != Some(OnDrift::Report),
            rivals: Vec::new(),
            audit,
            repair,
        })
    }
}
