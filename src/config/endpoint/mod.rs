//! Where a database is. No error here repeats its URL, which may hold a password.

mod libpq;
mod parameters;
mod reading;
mod server;
#[cfg(test)]
mod tests;
mod url;

use std::fmt;
use std::path::{Path, PathBuf};

pub use server::{ChannelBinding, Host, HostRole, ServerSettings, TlsMode, TlsSettings};
pub(super) use url::after;

use super::BridgeSettings;
use super::secret::{Password, Secret};
use super::section::path_in;
use url::{ServerKind, Url};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Endpoint {
    Sqlite(PathBuf),
    Postgres(ServerSettings),
    Mysql(ServerSettings),
    Bridged(BridgeSettings),
}

impl Endpoint {
    /// One of the databases that need no driver of the user's.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        Self::parse_in(text, folder, &|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }

    /// Equal, wherever each has its password from.
    pub fn is_same_account(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Postgres(own), Self::Postgres(other)) | (Self::Mysql(own), Self::Mysql(other)) => {
                ServerSettings { password: other.password.clone(), ..own.clone() } == *other
            }
            _ => self == other,
        }
    }

    fn parse_in(text: &str, folder: &Path, environment: &libpq::Environment) -> Result<Self, String> {
        if BridgeSettings::is_needed_for(text) {
            return Err("this URL must be for SQLite, PostgreSQL or MySQL; ODBC and JDBC work only in `connection.C.url` in a properties file".into());
        }
        if let Some(rest) = after(after(text, "jdbc:").unwrap_or(text), "sqlite:") {
            return match rest.strip_prefix("//").unwrap_or(rest).trim() {
                "" | ":memory:" => Err("name a file, as in `sqlite:shop.db`".into()),
                path if path.contains('?') => Err("an SQLite URL takes no parameters; remove all from `?` on".into()),
                path => path_in(folder, path).map(Self::Sqlite),
            };
        }
        let url = Url::parse(text)?;
        let server = reading::server(&url, folder, environment)?;
        Ok(if url.product == ServerKind::Postgres { Self::Postgres(server) } else { Self::Mysql(server) })
    }

    /// A server's URL without its password, and the password.
    pub fn split_off_password(text: &str) -> Result<(String, Option<Secret>), String> {
        Url::parse(text).map(|url| (url.without_password.clone(), url.get("password").map(Secret::new)))
    }

    pub(super) fn credentials(&mut self) -> Option<(&mut Option<String>, &mut Option<Password>)> {
        match self {
            Self::Sqlite(_) => None,
            Self::Postgres(ServerSettings { user, password, .. })
            | Self::Mysql(ServerSettings { user, password, .. })
            | Self::Bridged(BridgeSettings { user, password, .. }) => Some((user, password)),
        }
    }

    /// Each password that a sign-in might use now.
    pub fn passwords(&self) -> Vec<Secret> {
        match self {
            Self::Sqlite(_) => Vec::new(),
            Self::Postgres(server) | Self::Mysql(server) => {
                server.hosts.iter().filter_map(|host| server.password_for(host).ok()?).collect()
            }
            Self::Bridged(bridge) => bridge.password.iter().filter_map(|password| password.read().ok()).collect(),
        }
    }

    /// Whether `text` is part of what listings show of it, and of no password.
    pub(super) fn shows(&self, text: &str) -> bool {
        let is_user =
            matches!(self, Self::Postgres(server) | Self::Mysql(server) if server.user.as_deref() == Some(text));
        (is_user || self.to_string().contains(text))
            && self.passwords().iter().all(|password| !password.expose().contains(text))
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Sqlite(_), Self::Sqlite(_))) && self.to_string() == other.to_string()
    }

    /// The schema that a name without one usually means.
    pub fn default_schema(&self) -> &str {
        match self {
            Self::Sqlite(_) => "main",
            Self::Postgres(_) => "public",
            Self::Bridged(_) => "",
            Self::Mysql(server) => server.database.as_deref().unwrap_or_default(),
        }
    }
}

/// Where the database is, without user or password.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, server) = match self {
            Self::Sqlite(path) => {
                let path = path.canonicalize().as_ref().unwrap_or(path).display().to_string();
                // Windows puts this before a path that is to be taken as it is.
                return write!(f, "sqlite:{}", path.trim_start_matches(r"\\?\"));
            }
            Self::Bridged(bridge) => return f.write_str(&bridge.place()),
            Self::Postgres(server) => ("postgres", server),
            Self::Mysql(server) => ("mysql", server),
        };
        let hosts = Vec::from_iter(server.hosts.iter().map(Host::to_string)).join(",");
        write!(f, "{scheme}://{hosts}/{}", server.database.as_deref().unwrap_or_default())
    }
}
