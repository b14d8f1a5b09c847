//! `cache.`: Redis as a cache of the rows.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{AddressPattern, BrokerAddress, PatternPiece};
use crate::config::Trigger;
use crate::config::section::ConfigSection;
use crate::model::Event;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheMode {
    Set,
    Invalidate,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CacheSettings {
    pub address: BrokerAddress,
    pub ca_file: Option<PathBuf>,
    pub key: AddressPattern,
    pub mode: CacheMode,
    pub ttl: Option<Duration>,
}

impl CacheSettings {
    pub(super) fn read(section: &mut ConfigSection) -> Option<Self> {
        let address = section.parse("cache.url", |text| {
            let scheme = text.split("://").next().unwrap_or_default().to_lowercase();
            if !["redis", "rediss"].contains(&scheme.as_str()) {
                return Err("the URL must start with redis://, or for TLS with rediss://".into());
            }
            let in_cache_words =
                |why: String| why.replace("; name the stream in `broker.topic`", "").replace("broker.", "cache.");
            BrokerAddress::parse(text).map_err(in_cache_words)
        });
        let ca_file = address.as_ref().is_none_or(|address| address.is_tls).then(|| section.path("cache.ca-file"));
        let address = BrokerAddress::with_password(address, section, "cache");
        let key = section.require("cache.key", "product:{{ row.id }}").shown("cache.key", key);
        let mode = section.word("cache.mode").unwrap_or(CacheMode::Set);
        let ttl = (mode == CacheMode::Set).then(|| section.seconds("cache.ttl", 0.001)).flatten();
        Some(Self { address: address?, ca_file: ca_file.flatten(), key: key?, mode, ttl })
    }

    pub(in crate::config) fn check(&self, trigger: &Trigger, section: &ConfigSection) {
        if trigger.has_several_tables() && self.mode == CacheMode::Set && !self.key.0.contains(&PatternPiece::Table) {
            section.reject("cache.key", "the tables' rows would overwrite each other; add `{{ table }}` to the key");
        }
        if trigger.events.contains(&Event::Truncate) {
            section.reject("events", "a `truncate` names no key to delete from the cache, so rowcall records it as a gap instead; remove `truncate` from `events`");
        }
    }
}

fn key(text: &str) -> Result<AddressPattern, String> {
    let key: AddressPattern = text.parse()?;
    let starts_with_column = text.starts_with("{{") && matches!(key.0[1], PatternPiece::Column(_));
    if key.columns().next().is_none() {
        Err("all rows would have one key; add a value, as in `product:{{ row.id }}`".into())
    } else if key.0.contains(&PatternPiece::Event) {
        Err("a delete would use a different key from the insert, so the entry would stay; leave `{{ event }}` out"
            .into())
    } else if starts_with_column {
        Err("a row could overwrite any key in Redis; begin with a word, as in `product:{{ row.id }}`".into())
    } else {
        Ok(key)
    }
}
