use std::time::Duration;

use super::BridgeSettings;
use super::endpoint::Endpoint;
use super::secret::{Password, Secret};
use super::section::{ConfigSection, KeysByPurpose};

pub const DEFAULT_LEDGER: &str = "rowcall-ledger.db";

pub const KEYS: &KeysByPurpose =
    &[("a JDBC URL with a `classpath`", &["classpath", "driver"]), ("ODBC and JDBC", &["dialect"])];

#[derive(Debug, PartialEq)]
pub struct ConnectionSettings {
    pub name: String,
    pub endpoint: Endpoint,
    pub pool_size: usize,
    /// How long the database may stay silent.
    pub timeout: Duration,
}

impl ConnectionSettings {
    pub(super) fn read(name: &str, section: &mut ConfigSection) -> Option<Self> {
        let folder = section.folder;
        let url = section.require("url", "postgres://app@localhost/shop").value::<String>("url");
        let endpoint = url.and_then(|url| {
            let has_own_jars = section.has("classpath") && url.to_lowercase().starts_with("jdbc:");
            if has_own_jars || BridgeSettings::is_needed_for(&url) {
                BridgeSettings::read(&url, section).map(Endpoint::Bridged)
            } else {
                Endpoint::parse(&url, folder).map_err(|error| section.reject("url", error)).ok()
            }
        });
        let user = section.value::<String>("user");
        let password = section.text("password").map(|text| Password::Given(Secret::new(text)));
        let from_file = password_file(section, "password-file");
        if section.has("password") && section.has("password-file") {
            section.reject("password-file", "`password` is set too; keep one of the two");
        }
        let pool_size = section.number("pool-size", 1..=1000).unwrap_or(8);
        let timeout = section.seconds("timeout", 0.1).unwrap_or(Duration::from_secs(30));

        let mut endpoint = endpoint?;
        if let Some((own_user, own_password)) = endpoint.credentials() {
            *own_user = user.or(own_user.take());
            *own_password = password.or(from_file).or(own_password.take());
        } else {
            for key in ["user", "password", "password-file"].into_iter().filter(|key| section.has(key)) {
                section.reject(key, "SQLite has no users or passwords; remove the line");
            }
        }
        Some(Self { name: name.into(), endpoint, pool_size, timeout })
    }
}

pub(super) fn password_file(section: &mut ConfigSection, key: &str) -> Option<Password> {
    let password = section.path(key).map(Password::File);
    if let Some(Err(error)) = password.as_ref().map(Password::read) {
        section.reject(key, error);
    }
    password
}

pub(super) fn ledger(section: &mut ConfigSection) -> Endpoint {
    let folder = section.folder;
    let named = section.parse("ledger.url", |url| Endpoint::parse(url, folder));
    let is_wrong = named.is_none() && section.has("ledger.url");
    let mut ledger = named.unwrap_or_else(|| Endpoint::Sqlite(folder.join(DEFAULT_LEDGER)));
    match (password_file(section, "ledger.password-file"), ledger.credentials()) {
        (Some(password), Some((_, own))) => *own = Some(password),
        (Some(_), None) if !is_wrong => {
            section.reject("ledger.password-file", "SQLite has no passwords; remove the line")
        }
        _ => {}
    }
    ledger
}
