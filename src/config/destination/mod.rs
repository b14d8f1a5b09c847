//! Who gets a trigger's changes.

mod broker;
mod cache;
mod copy;
mod files;
mod http;
mod pattern;
pub(super) mod rivals;
mod script;

use std::time::Duration;

pub use broker::{BrokerAddress, BrokerProtocol, BrokerSettings};
pub use cache::{CacheMode, CacheSettings};
pub use copy::{CopyMode, CopySettings};
pub use files::{
    BucketSettings, Cloud, CsvFormulas, FileCompression, FileFormat, FileReaders, FilesPlace, FilesSettings,
};
pub use http::{CredentialsPlace, HttpSettings, OAuthSettings};
pub use pattern::{AddressPattern, PatternPiece};
pub use script::ScriptSettings;

use super::section::ConfigSection;
use super::{HolderSettings, JournalSettings, SourceSettings};
use crate::model::Event;

#[derive(Debug, Clone, PartialEq)]
pub enum DestinationSettings {
    Script(ScriptSettings),
    Http(Box<HttpSettings>),
    Broker(BrokerSettings),
    Cache(CacheSettings),
    Files(FilesSettings),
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
        } else if section.has("files.url") {
            FilesSettings::read(section).map(Self::Files)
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
            Self::Copy(_) | Self::Files(_) => Some(Duration::from_secs(300)),
            Self::Journal(_) | Self::Holder(_) => None,
            Self::Http(_) | Self::Broker(_) | Self::Cache(_) => Some(Duration::from_secs(60)),
        }
    }

    /// Whether it stands for the table's rows, and so needs every event, and each row's changes in order.
    pub fn mirrors_rows(&self) -> bool {
        matches!(self, Self::Copy(_) | Self::Cache(_) | Self::Files(_))
    }

    /// What a change's values are filled into, with the key that sets it.
    pub fn address_for(&self, event: Event) -> Option<(&AddressPattern, &'static str)> {
        match self {
            Self::Http(http) => Some((http.url_for(event), "http.url")),
            Self::Broker(broker) => Some((&broker.topic, "broker.topic")),
            Self::Cache(cache) => Some((&cache.key, "cache.key")),
            Self::Script(_) | Self::Files(_) | Self::Copy(_) | Self::Journal(_) | Self::Holder(_) => None,
        }
    }

    pub fn files(&self) -> Option<&FilesSettings> {
        if let Self::Files(files) = self { Some(files) } else { None }
    }

    pub fn cache(&self) -> Option<&CacheSettings> {
        if let Self::Cache(cache) = self { Some(cache) } else { None }
    }

    pub fn copy(&self) -> Option<&CopySettings> {
        if let Self::Copy(copy) = self { Some(copy) } else { None }
    }
}
