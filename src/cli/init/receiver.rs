//! The settings and files that `init` writes for each kind of destination.

use super::{escaped, without_password};
use crate::cli::{Failure, usage};
use crate::config::{BrokerAddress, Config, Endpoint, HttpSettings, Password};

#[derive(Default)]
pub struct Receiver {
    pub lines: Vec<String>,
    /// Each with the name of its file.
    pub script: Option<(String, String)>,
    pub password: Option<(String, String)>,
}

impl Receiver {
    pub fn script(name: &str, text: String) -> Self {
        let lines = vec![
            "# The script, and the seconds that it may run.".into(),
            format!("trigger.{name}.script = {name}.py"),
            format!("trigger.{name}.timeout = 600"),
        ];
        Self { lines, script: Some((format!("{name}.py"), text)), password: None }
    }

    pub fn at(url: &str, name: &str, existing: Option<&Config>, source: &Endpoint) -> Result<Self, Failure> {
        let wrong = |error| usage(format!("--to: {error}"));
        let scheme = url.split(':').next().unwrap_or_default().to_lowercase();
        if ["http", "https"].contains(&scheme.as_str()) {
            Self::http(url, name).map_err(wrong)
        } else if BrokerAddress::SCHEMES.contains(&scheme.as_str()) {
            Self::broker(url, name).map_err(wrong)
        } else {
            let endpoint = Endpoint::parse(url, &std::env::current_dir()?)
                .map_err(|error| wrong(format!("it is no URL of HTTP or of a broker; as a database's, {error}")))?;
            Self::copy(url, &endpoint, name, existing, source)
        }
    }

    fn http(url: &str, name: &str) -> Result<Self, String> {
        let (pattern, _) = HttpSettings::url(url)?;
        let lines = vec![
            format!("trigger.{name}.http.url = {}", escaped(url)),
            format!("trigger.{name}.format = json"),
            "# Whether a request has one row, or a batch.".into(),
            format!("trigger.{name}.each-row = {}", pattern.varies()),
        ];
        Ok(Self { lines, ..Self::default() })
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
        let mut lines = vec![format!("trigger.{name}.broker.url = {}", escaped(&url))];
        lines.extend(password.as_ref().map(|(file, _)| format!("trigger.{name}.broker.password-file = {file}")));
        lines.extend([format!("trigger.{name}.broker.topic = {name}"), format!("trigger.{name}.format = json")]);
        Ok(Self { lines, password, script: None })
    }

    fn copy(
        url: &str,
        endpoint: &Endpoint,
        name: &str,
        existing: Option<&Config>,
        source: &Endpoint,
    ) -> Result<Self, Failure> {
        if endpoint == source {
            return Err(usage("--to: the table would be copied onto itself; name another database"));
        }
        let (own, mut receiver) = (format!("{name}-copy"), Self::default());
        let connections = || existing.iter().flat_map(|config| config.connections.values());
        let shared =
            connections().find(|connection| connection.endpoint == *endpoint).map(|connection| &connection.name);
        if shared.is_none() && connections().any(|connection| connection.name == own) {
            return Err(usage(format!("the name `{own}` is in use; choose another with --name")));
        } else if shared.is_none() {
            let (url, password) = without_password(url, endpoint)?;
            receiver.password = password.map(|password| (format!("{own}.password"), password));
            receiver.lines.push(format!("connection.{own}.url = {}", escaped(&url)));
            receiver
                .lines
                .extend(receiver.password.as_ref().map(|(file, _)| format!("connection.{own}.password-file = {file}")));
        }
        receiver.lines.push(format!("trigger.{name}.copy.connection = {}", shared.unwrap_or(&own)));
        Ok(receiver)
    }
}
