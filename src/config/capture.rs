//! The settings of what `install` creates.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::section::ConfigSection;
use super::{Endpoint, SourceSettings};
use crate::model::{Event, Identifier};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnDrift {
    #[default]
    Report,
    Repair,
}

/// A MySQL account.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MysqlAccount {
    pub user: String,
    pub host: String,
}

impl FromStr for MysqlAccount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bare = |part: &str| part.trim().trim_matches(['\'', '`', '"']).to_owned();
        let (user, host) = text.rsplit_once('@').unwrap_or((text, "%"));
        let account = Self { user: bare(user), host: bare(host) };
        if account.user.is_empty() { Err("give an account such as rowcall@localhost") } else { Ok(account) }
    }
}

impl std::fmt::Display for MysqlAccount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.user, self.host)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CaptureSettings {
    /// The columns whose change counts as an update. Without them any update counts.
    pub watch_columns: Option<Vec<Identifier>>,
    pub on_drift: OnDrift,
    /// Whether the runner renews database triggers that a migration has outdated, if they feed a copy. It does unless
    /// `on-drift` is written out.
    pub follows_migrations: bool,
    /// MySQL: whose rights the database triggers run with.
    pub definer: Option<MysqlAccount>,
    /// PostgreSQL: whether they also fire under `session_replication_role = replica`. By default they do, if the user
    /// who installs them may have it so.
    pub replicated: Option<bool>,
}

impl CaptureSettings {
    pub(super) fn read(section: &mut ConfigSection, source: Option<&SourceSettings>) -> Self {
        if let Some(SourceSettings::Follower(follower)) = source {
            return Self { watch_columns: follower.capture.capture.watch_columns.clone(), ..Self::default() };
        } else if source
            .is_some_and(|source| !source.has_database_triggers() && !matches!(source, SourceSettings::Log(_)))
        {
            return Self::default();
        }
        let shared = Self {
            watch_columns: section.names("watch-columns"),
            on_drift: section.word("on-drift").unwrap_or_default(),
            ..Self::default()
        };
        if let Some(SourceSettings::Log(_)) = source {
            return shared;
        }
        Self {
            definer: section.value("install.definer"),
            replicated: section.flag("install.replicated"),
            follows_migrations: !section.has("on-drift"),
            ..shared
        }
    }

    pub(super) fn check(&self, section: &ConfigSection, events: &[Event], endpoint: Option<&Endpoint>) {
        if section.has("watch-columns") && self.watch_columns.is_some() && !events.contains(&Event::Update) {
            section.reject(
                "watch-columns",
                "this key applies only to updates, and the trigger does not watch updates; add `update` to `events`",
            );
        }
        if self.definer.is_some() && matches!(endpoint, Some(Endpoint::Postgres(_) | Endpoint::Sqlite(_))) {
            section.reject("install.definer", "only MySQL and MariaDB have definers; remove the line");
        }
        if section.has("install.replicated") && matches!(endpoint, Some(Endpoint::Mysql(_) | Endpoint::Sqlite(_))) {
            section.reject("install.replicated", "only PostgreSQL can fire on replicated writes; remove the line");
        }
    }
}
