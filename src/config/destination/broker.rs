use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::Url;

use super::AddressPattern;
use crate::config::connection::password_file;
use crate::config::section::ConfigSection;
use crate::config::{Password, Secret};

#[derive(Debug, Clone, PartialEq)]
pub enum BrokerProtocol {
    Amqp { virtual_host: String },
    Nats,
    Redis { database: i64 },
    Kafka { mechanism: &'static str },
}

/// What `broker.url` or `cache.url` says.
#[derive(Debug, Clone, PartialEq)]
pub struct BrokerAddress {
    pub protocol: BrokerProtocol,
    pub is_tls: bool,
    /// Each with its port. An IPv6 address is in brackets.
    pub hosts: Vec<(String, u16)>,
    pub user: Option<String>,
    pub password: Option<Password>,
    /// The scheme, the hosts and the ports.
    pub origin: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct BrokerSettings {
    pub address: BrokerAddress,
    pub topic: AddressPattern,
    /// Empty for AMQP's default, which routes to the queue of the topic's name.
    pub exchange: String,
    pub ca_file: Option<PathBuf>,
}

impl BrokerSettings {
    pub(super) fn read(trigger: &str, section: &mut ConfigSection) -> Option<Self> {
        let address = section.parse("broker.url", BrokerAddress::parse);
        let topic = section.value("broker.topic").or_else(|| trigger.parse().ok());
        let applies = |is_so: fn(&BrokerAddress) -> bool| address.as_ref().is_none_or(is_so);
        let exchange = applies(|address| matches!(address.protocol, BrokerProtocol::Amqp { .. }))
            .then(|| section.text("broker.exchange"));
        let ca_file = applies(|address| address.is_tls).then(|| section.path("broker.ca-file"));
        let address = BrokerAddress::with_password(address, section, "broker")?;
        let exchange = exchange.flatten().unwrap_or_default();
        if exchange.len() > 255 {
            section.reject("broker.exchange", "AMQP takes a name of at most 255 bytes");
        }
        Some(Self { address, topic: topic?, exchange, ca_file: ca_file.flatten() })
    }
}

impl BrokerAddress {
    pub const SCHEMES: [&str; 8] = ["amqp", "amqps", "nats", "tls", "redis", "rediss", "kafka", "kafkas"];

    /// No error quotes `text`, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        let schemes = "the URL must start with amqp://, nats://, redis:// or kafka://, or for TLS with amqps://, tls://, rediss:// or kafkas://";
        let unreadable =
            "the URL cannot be read; in a password, write / as %2F, ? as %3F and # as %23, or use `broker.password`";
        let (scheme, rest) = text.split_once("://").ok_or(schemes)?;
        let scheme = scheme.to_lowercase();
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let urls = hosts.split(',').map(|host| Url::parse(&format!("{scheme}://{credentials}{}{tail}", host.trim())));
        let urls: Vec<Url> =
            urls.collect::<Result<_, _>>().ok().filter(|_| !tail.contains(['@', '#'])).ok_or(unreadable)?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let url = &urls[0];
        let path = decoded(urls[0].path().strip_prefix('/').unwrap_or_default());

        let (protocol, port) = match scheme.as_str() {
            "amqp" | "amqps" => {
                let virtual_host = if path.is_empty() { "/".into() } else { path };
                (BrokerProtocol::Amqp { virtual_host }, if scheme == "amqp" { 5672 } else { 5671 })
            }
            "redis" | "rediss" => {
                let database = if path.is_empty() { Ok(0) } else { path.parse() };
                (
                    BrokerProtocol::Redis {
                        database: database.map_err(
                            |_| "after the host comes a database's number; name the stream in `broker.topic`",
                        )?,
                    },
                    6379,
                )
            }
            "nats" | "tls" | "kafka" | "kafkas" if !path.is_empty() => {
                return Err("the URL takes no path; name the topic in `broker.topic`".into());
            }
            "nats" | "tls" => (BrokerProtocol::Nats, 4222),
            "kafka" | "kafkas" if !cfg!(feature = "kafka") => {
                return Err("this rowcall was built without Kafka; build it with `--features kafka`".into());
            }
            "kafka" | "kafkas" => (BrokerProtocol::Kafka { mechanism: mechanism(url)? }, 9092),
            _ => return Err(schemes.into()),
        };
        if url.query().is_some() && !matches!(protocol, BrokerProtocol::Kafka { .. }) {
            return Err("the URL takes no parameters; remove the ? and what follows".into());
        }
        let host =
            |url: &Url| Some((url.host_str().filter(|host| !host.is_empty())?.to_owned(), url.port().unwrap_or(port)));
        let hosts: Vec<_> = urls.iter().map(host).collect::<Option<_>>().ok_or("the URL names no host")?;
        let mut address = Self {
            is_tls: ["amqps", "tls", "rediss", "kafkas"].contains(&scheme.as_str()),
            user: Some(decoded(url.username())).filter(|user| !user.is_empty()),
            password: url.password().map(|password| Password::Given(Secret::new(decoded(password)))),
            origin: String::new(),
            protocol,
            hosts,
        };
        address.origin = format!("{scheme}://{}", address.host_list());
        Ok(address)
    }

    /// Gives `address` the password that the keys of `group` name, if its URL has none.
    pub(super) fn with_password(address: Option<Self>, section: &mut ConfigSection, group: &str) -> Option<Self> {
        let given = section.text(&format!("{group}.password")).map(|text| Password::Given(Secret::new(text)));
        let in_file = password_file(section, &format!("{group}.password-file"));
        let mut address = address?;
        let mut passwords = [address.password.take(), given, in_file].into_iter().flatten();
        address.password = passwords.next();
        if passwords.next().is_some() {
            section.reject(
                &format!("{group}.url"),
                format!(
                    "the password is given twice; keep the one in the URL, `{group}.password` or `{group}.password-file`"
                ),
            );
        }
        Some(address)
    }

    /// Like `a:9092,b:9092`.
    pub fn host_list(&self) -> String {
        Vec::from_iter(self.hosts.iter().map(|(host, port)| format!("{host}:{port}"))).join(",")
    }
}

fn mechanism(url: &Url) -> Result<&'static str, String> {
    let known = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
    let named = url.query_pairs().try_fold(known[0], |_, (name, value)| {
        known.into_iter().find(|known| name.eq_ignore_ascii_case("mechanism") && value.eq_ignore_ascii_case(known))
    });
    named.ok_or_else(|| format!("the only parameter is `mechanism`, with one of {}", known.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_hosts_and_credentials() {
        let address = BrokerAddress::parse("AMQPS://me:p%2Fa@ss@one, two:1/%2Fshop").unwrap();
        assert_eq!(address.origin, "amqps://one:5671,two:1");
        assert_eq!(address.protocol, BrokerProtocol::Amqp { virtual_host: "/shop".into() });
        assert_eq!(
            (address.user.unwrap(), address.password),
            ("me".into(), Some(Password::Given(Secret::new("p/a@ss"))))
        );
        assert_eq!(
            BrokerAddress::parse("redis://:pw@[::1]/3").unwrap().protocol,
            BrokerProtocol::Redis { database: 3 }
        );
    }

    #[test]
    fn a_wrong_url_is_refused_unquoted() {
        for text in [
            "mqtt://u:hunter2@h",
            "amqp://u:12/hunter2@h",
            "nats://h/hunter2",
            "redis://h?password=hunter2",
            "hunter2",
            "nats://",
        ] {
            assert!(!BrokerAddress::parse(text).unwrap_err().contains("hunter2"), "{text}");
        }
    }
}
