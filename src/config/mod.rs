//! Properties files to checked, typed settings. A wrong configuration gets no further than here.

mod alert;
mod audit;
mod backslashes;
mod bridge;
mod capture;
mod connection;
mod defaults;
mod destination;
mod endpoint;
mod files;
mod following;
mod interpolate;
mod listing;
mod log;
#[cfg(test)]
mod manual;
mod problem;
mod rules;
mod schedule;
mod secret;
mod section;
mod shaping;
mod sharing;
mod sources;
mod status;
mod trigger;
mod variables;
mod watchers;
mod web;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use alert::{AlertChannel, AlertUrl};
pub use bridge::{BridgeSettings, DialectName, DriverApi};
pub use capture::{CaptureSettings, MysqlAccount, OnDrift};
pub use connection::ConnectionSettings;
pub use destination::{
    AddressPattern, BrokerAddress, BrokerProtocol, BrokerSettings, BucketSettings, CacheMode, CacheSettings, Cloud,
    CopyMode, CopySettings, CredentialsPlace, CsvFormulas, DestinationSettings, FileCompression, FileFormat,
    FileReaders, FilesPlace, FilesSettings, HttpSettings, OAuthSettings, PatternPiece, ScriptSettings,
};
pub use endpoint::{ChannelBinding, Endpoint, Host, HostRole, ServerSettings, TlsMode, TlsSettings};
pub use files::ConfigInputs;
pub use following::{FollowerSettings, JournalSettings};
pub use log::LogSettings;
pub use problem::SettingErrors;
pub use rules::{ColumnAction, ColumnRule, Mask, RuleSettings};
pub use schedule::Schedule;
pub use secret::{Password, Secret};
pub use shaping::{Format, RelatedSettings, TemplateSettings, TemplateSyntax};
pub use sources::{
    CompareSettings, CursorSettings, OverrunPolicy, QuerySettings, QueueSettings, RingSettings, ShadowSettings,
    SourceSettings, StartPosition,
};
pub use status::{ClaimMode, StatusSettings, StatusValues};
pub use trigger::{DeliveryGuarantee, EndOption, TableSettings, Trigger, WakeMode};

pub use watchers::HolderSettings;
pub use web::WebSettings;

use crate::model::{IdPool, did_you_mean};
use defaults::Defaults;
use section::ConfigSection;

const MAX_TRIGGERS: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Off,
    Error,
    #[serde(alias = "warning", alias = "notice")]
    Warn,
    #[serde(alias = "finfo")]
    Info,
    #[serde(alias = "finest")]
    Debug,
    Trace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OrphanPolicy {
    Requeue,
    Warn,
}

#[derive(Debug)]
pub struct Config {
    /// Relative paths count from here, and scripts run here.
    pub folder: PathBuf,
    pub pool: IdPool,
    pub ledger: Endpoint,
    pub lease: Duration,
    /// How long firings stay in the history.
    pub history: Duration,
    pub orphans: OrphanPolicy,
    pub shutdown_timeout: Duration,
    pub max_scripts: usize,
    pub log_level: LogLevel,
    pub log_format: LogFormat,
    pub web: Option<WebSettings>,
    pub alerts: Vec<AlertChannel>,
    pub heartbeat: Option<AlertUrl>,
    pub connections: BTreeMap<String, Arc<ConnectionSettings>>,
    pub triggers: BTreeMap<String, Arc<Trigger>>,
    /// The variables that passwords and tokens were read from. Scripts do not get them.
    pub secret_variables: BTreeSet<String>,
}

#[cfg(test)]
impl Config {
    /// With the trigger `t`, which has a connection, a script and `settings`.
    pub fn of_one_trigger(settings: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let own = ["connection = db", "script = s"].iter().chain(settings);
        let lines: String = own.map(|line| format!("trigger.t.{line}\n")).collect();
        std::fs::write(folder.path().join("t.properties"), format!("connection.db.url = sqlite:a.db\n{lines}"))
            .unwrap();
        Self::load(folder.path()).unwrap()
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, SettingErrors> {
        Self::load_from(&ConfigInputs { path: path.into(), overrides: Vec::new() })
    }

    /// Of a configuration with mistakes: the settings that are no trigger's or connection's, and the triggers'
    /// names. None if a mistake leaves the ledger in doubt.
    pub fn salvage(inputs: &ConfigInputs) -> Option<(Self, Vec<String>)> {
        let problems = SettingErrors::default();
        let tree = files::read(inputs, &problems)?;
        let mut global = ConfigSection::new(String::new(), tree.global, &tree.folder, &problems);
        let config = Self::read_global(&mut global, &tree.folder);
        global.finish(&[]);
        let defaults = Defaults::new(tree.defaults);
        let named = tree.triggers.into_iter().filter(|(_, values)| defaults.has_several_own(values));
        (!problems.has_key_under("ledger.")).then(|| (config, named.map(|(name, _)| name).collect()))
    }

    /// Whether some connection goes through ODBC or JDBC. A pipe is left unread, for `load_from`.
    pub fn names_a_driver(inputs: &ConfigInputs) -> bool {
        let can_be_read_twice = inputs.path.is_dir() || inputs.path.is_file();
        let problems = SettingErrors::default();
        let Some(tree) = can_be_read_twice.then(|| files::read(inputs, &problems)).flatten() else { return false };
        let url_in = |values| ConfigSection::new(String::new(), values, &tree.folder, &problems).text("url");
        tree.connections.into_values().filter_map(url_in).any(|url| BridgeSettings::is_needed_for(&url))
    }

    /// Reads a properties file, or all of them in a folder, and reports every mistake in one pass.
    pub fn load_from(inputs: &ConfigInputs) -> Result<Self, SettingErrors> {
        let problems = SettingErrors::default();
        let path = &inputs.path;
        // With a file unread, most of what the rest would report follows from that alone.
        let Some(tree) = files::read(inputs, &problems).filter(|tree| tree.is_whole) else {
            return Err(problems);
        };
        let section = |prefix: String, values| ConfigSection::new(prefix, values, &tree.folder, &problems);

        let mut global = section(String::new(), tree.global);
        let mut config = Self::read_global(&mut global, &tree.folder);

        let names: Vec<String> = tree.connections.keys().cloned().collect();
        for (name, values) in tree.connections {
            let mut section = section(format!("connection.{name}."), values);
            if let Some(connection) = ConnectionSettings::read(&name, &mut section) {
                if connection.endpoint.is_same_file(&config.ledger) {
                    section.reject("url", "this file is also the ledger; give `ledger.url` a file of its own");
                }
                config.connections.insert(name, Arc::new(connection));
            }
            section.finish(connection::KEYS);
        }

        let endpoints = config.connections.values().map(|connection| &connection.endpoint).chain([&config.ledger]);
        config.secret_variables = tree.variables.secret_among(&Vec::from_iter(endpoints));

        if tree.triggers.len() > MAX_TRIGGERS {
            let count = tree.triggers.len();
            problems.add(
                path.display(),
                None,
                format!("{count} triggers are more than the limit of {MAX_TRIGGERS}; split them between runners"),
            );
            return Err(problems);
        }
        let mut defaults = Defaults::new(tree.defaults);
        let mut triggers = Vec::new();
        let whole = tree.triggers.iter().filter(|(_, values)| defaults.has_several_own(values));
        let whole = Vec::from_iter(whole.map(|(name, _)| name.clone()));
        let has_triggers = !tree.triggers.is_empty();
        let mut captures = following::Captures::new();
        let mut unread = Vec::from_iter(tree.triggers);
        unread.sort_by_cached_key(|(_, values)| defaults.turn_of(values));
        for (name, values) in unread {
            let inherited = defaults.inherited(&values);
            let own = Vec::from_iter(values.keys().filter(|key| !inherited.contains(*key)).cloned());
            // Under defaults, a table or a capture may be all that a trigger needs.
            if let [only] = &own[..]
                && (only != "table" && only != "from" || inherited.is_empty())
                && !problems.is_full()
                && let hint = did_you_mean(&name, &whole)
                && !hint.is_empty()
            {
                section(format!("trigger.{name}."), values)
                    .reject(only, format!("no other key names a trigger `{name}`{hint}"));
                continue;
            }
            let has_keep = values.contains_key("keep");
            let trigger = defaults.read_trigger(&name, values, &config, &names, &captures, &problems);
            if trigger.as_ref().map_or(has_keep, |trigger| trigger.journal().is_some()) {
                captures.insert(name, trigger.clone().map(Arc::new));
            }
            triggers.extend(trigger);
        }
        if has_triggers {
            defaults.finish(&config, &problems);
        }
        watchers::add(&mut triggers, &problems);
        sharing::check(&mut triggers, &config.connections, &problems);
        config.triggers = triggers.into_iter().map(|trigger| (trigger.name.clone(), Arc::new(trigger))).collect();

        global.finish(&[]);
        if problems.is_empty() { Ok(config) } else { Err(problems) }
    }

    fn read_global(section: &mut ConfigSection, folder: &Path) -> Self {
        let pool = IdPool {
            min: section.number("min.execution.id", 1..=1 << 40).unwrap_or(IdPool::DEFAULT.min),
            size: section.number("max.execution.number", 3..=1 << 30).unwrap_or(IdPool::DEFAULT.size),
        };
        let ledger = connection::ledger(section);
        Self {
            folder: folder.into(),
            pool,
            ledger,
            lease: section.seconds("ledger.lease-seconds", 1.0).unwrap_or(Duration::from_secs(30)),
            history: Duration::from_secs(86_400 * section.number("history.keep-days", 1..=36_500).unwrap_or(30)),
            orphans: section.word("orphans").unwrap_or(OrphanPolicy::Requeue),
            shutdown_timeout: section.seconds("shutdown-timeout", 0.0).unwrap_or(Duration::from_secs(60)),
            max_scripts: section.number("max-scripts", 1..=10_000).unwrap_or(64),
            log_level: section.word("log.level").unwrap_or(LogLevel::Info),
            log_format: section.word("log.format").unwrap_or(LogFormat::Text),
            web: WebSettings::read(section),
            alerts: AlertChannel::read_all(section),
            heartbeat: AlertUrl::read(section, AlertUrl::HEARTBEAT),
            connections: BTreeMap::new(),
            triggers: BTreeMap::new(),
            secret_variables: BTreeSet::new(),
        }
    }

    /// False if the watched tables themselves show all that a power cut could take from the
    /// ledger, so that an SQLite ledger need not sync each write.
    pub fn relies_on_every_ledger_write(&self) -> bool {
        let self_contained = |trigger: &Arc<Trigger>| {
            trigger.status().is_some()
                && trigger.journal().is_none()
                && trigger.delivery == DeliveryGuarantee::AtLeastOnce
        };
        self.orphans == OrphanPolicy::Warn || !self.triggers.values().all(self_contained)
    }

    /// A key that differs in `other`, and that a running process cannot take up.
    pub fn change_that_needs_restart(&self, other: &Self) -> Option<&'static str> {
        let changes = [
            ("ledger.url", self.ledger != other.ledger),
            ("ledger.lease-seconds", self.lease != other.lease),
            ("max-scripts", self.max_scripts != other.max_scripts),
            ("shutdown-timeout", self.shutdown_timeout != other.shutdown_timeout),
            ("web.*", self.web != other.web),
            ("log.format", self.log_format != other.log_format),
        ];
        changes.into_iter().find(|(_, changed)| *changed).map(|(key, _)| key)
    }

    pub fn trigger(&self, name: &str) -> Result<&Arc<Trigger>, String> {
        self.triggers.get(name).ok_or_else(|| no_such_trigger(name, self.triggers.keys()))
    }
}

pub fn no_such_trigger<'a>(name: &str, known: impl IntoIterator<Item = &'a String>) -> String {
    let hint = did_you_mean(name, known);
    let hint = if hint.is_empty() { "; `rowcall list-triggers` shows them all".into() } else { hint };
    format!("there is no trigger `{name}`{hint}")
}
