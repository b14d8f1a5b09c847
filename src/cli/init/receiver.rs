//! The settings and files that `init` writes for each kind of destination.

use super::{escaped, without_password};
use crate::cli::{CommandError, usage};
use crate::config::{BrokerAddress, BucketSettings, Config, Endpoint, HttpSettings, Password};

/// The default is a script for each trigger.
#[derive(Default)]
pub struct DestinationChoice {
    /// The lines of a connection of its own.
    pub connection: Vec<String>,
    /// Each trigger's, without their prefix.
    settings: Vec<String>,
    has_topic: bool,
    /// With the name of its file.
    pub password: Option<(String, String)>,
}

impl DestinationChoice {
    pub fn settings(&self, trigger: &str, is_json: bool) -> Vec<String> {
        if !self.settings.is_empty() {
            return self
                .settings
                .iter()
                .cloned()
                .chain(self.has_topic.then(|| format!("broker.topic = {trigger}")))
                .collect();
        }
        let script = [
            "# The script, and how long it may run.".into(),
            format!("script = {trigger}.{}", super::technique::SCRIPT_EXTENSION),
            "timeout = 10m".into(),
        ];
        script.into_iter().chain(is_json.then(|| "format = json".into())).collect()
    }

    /// Whether it takes every event by default, a TRUNCATE too.
    pub fn takes_all_events(&self) -> bool {
        self.settings.iter().any(|line| line.starts_with("copy.connection") || line.starts_with("files.url"))
    }

    pub fn at(url: &str, name: &str, existing: Option<&Config>, source: &Endpoint) -> Result<Self, CommandError> {
        let wrong = |error| usage(format!("--to: {error}"));
        let scheme = url.split(':').next().unwrap_or_default().to_lowercase();
        if ["http", "https"].contains(&scheme.as_str()) {
            Self::http(url).map_err(wrong)
        } else if BrokerAddress::SCHEMES.contains(&scheme.as_str()) {
            Self::broker(url, name).map_err(wrong)
        } else if ["s3", "az", "file"].contains(&scheme.as_str()) || !url.contains([':', '=']) {
            Self::files(url).map_err(wrong)
        } else {
            let endpoint = Endpoint::parse(url, &std::env::current_dir()?).map_err(|error| {
                wrong(format!("this is not a folder or an HTTP, broker, S3 or Azure URL, and it is not a valid database URL either: {error}"))
            })?;
            Self::copy(url, &endpoint, name, existing, source)
        }
    }

    fn http(url: &str) -> Result<Self, String> {
        let (pattern, _) = HttpSettings::url(url)?;
        let settings = vec![
            format!("http.url = {}", escaped(url)),
            "format = json".into(),
            "# Whether a request has one row, or a batch.".into(),
            format!("each-row = {}", pattern.varies()),
        ];
        Ok(Self { settings, ..Self::default() })
    }

    fn files(url: &str) -> Result<Self, String> {
        let place = match BucketSettings::parse(url)? {
            Some(_) => url.into(),
            None if [".db", ".sqlite", ".sqlite3"].iter().any(|ending| url.ends_with(ending)) => {
                return Err(format!("for a copy in SQLite write sqlite:{url}, and for a folder {url}/"));
            }
            // The properties file is in another folder than the one that the command was typed in.
            None => std::path::absolute(url.trim_start_matches("file://"))
                .map_err(|error| error.to_string())?
                .display()
                .to_string(),
        };
        let settings = vec![
            format!("files.url = {}", escaped(&place)),
            "# Or jsonl or csv.".into(),
            "files.format = parquet".into(),
            "# How long changes gather for one file.".into(),
            "files.max-wait = 60s".into(),
        ];
        Ok(Self { settings, ..Self::default() })
    }

    fn broker(url: &str, name: &str) -> Result<Self, String> {
        let password = BrokerAddress::parse(url)?.password.as_ref().map(Password::read).transpose()?;
        let password = password.map(|password| (format!("{name}-broker.password"), password.expose().to_owned()));
        let url = match (url.split_once("://"), url.rsplit_once('@')) {
            (Some((scheme, rest)), Some((_, hosts))) if password.is_some() => match rest.split(':').next() {
                None | Some("") => format!("{scheme}://{hosts}"),
                Some(user) => format!("{scheme}://{user}@{hosts}"),
            },
            _ => url.into(),
        };
        let mut settings = vec!["format = json".into(), format!("broker.url = {}", escaped(&url))];
        settings.extend(password.as_ref().map(|(file, _)| format!("broker.password-file = {file}")));
        Ok(Self { settings, password, has_topic: true, connection: Vec::new() })
    }

    fn copy(
        url: &str,
        endpoint: &Endpoint,
        name: &str,
        existing: Option<&Config>,
        source: &Endpoint,
    ) -> Result<Self, CommandError> {
        if endpoint == source {
            return Err(usage("--to: the table would be copied onto itself; name another database"));
        }
        let own = format!("{name}-copy");
        let mut receiver = Self::default();
        let connections = || existing.iter().flat_map(|config| config.connections.values());
        let shared = connections()
            .find(|connection| connection.endpoint.is_same_account(endpoint))
            .map(|connection| &connection.name);
        if shared.is_none() && connections().any(|connection| connection.name == own) {
            return Err(usage(format!("the name `{own}` is in use; choose another with --name")));
        } else if shared.is_none() {
            let (url, password) = without_password(url, endpoint)?;
            receiver.password = password.map(|password| (format!("{own}.password"), password));
            receiver.connection.push(format!("connection.{own}.url = {}", escaped(&url)));
            receiver
                .connection
                .extend(receiver.password.as_ref().map(|(file, _)| format!("connection.{own}.password-file = {file}")));
        }
        receiver.settings.push(format!("copy.connection = {}", shared.unwrap_or(&own)));
        Ok(receiver)
    }
}
