//! From parameters to a [`ServerSettings`]: the environment's first, then a service's, then the URL's own.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::libpq::{self, Environment};
use super::parameters::{pass_over, plain};
use super::url::{ServerKind, Url};
use super::{ChannelBinding, Host, HostRole, ServerSettings, TlsMode};
use crate::config::secret::{Password, Secret};
use crate::config::section::path_in;

#[derive(Default)]
struct ServerUrlParser {
    server: ServerSettings,
    /// Lists with commas.
    names: String,
    addresses: String,
    ports: String,
    role: Option<HostRole>,
    mode: Option<TlsMode>,
    /// What older switches, such as `useSSL`, ask for. Of several, the strongest counts.
    implied_mode: Option<TlsMode>,
    trusts_system: bool,
    trusts_any: bool,
    sends_no_certificate: bool,
}

pub fn server(url: &Url, folder: &Path, environment: &Environment) -> Result<ServerSettings, String> {
    let mut reading = ServerUrlParser::default();
    let product = url.product;
    if product == ServerKind::Postgres {
        let here = std::env::current_dir().unwrap_or_default();
        let service = url.get("service").map(String::from).or(environment("PGSERVICE"));
        let service = service.map(|name| libpq::service(&name, environment)).transpose()?.unwrap_or_default();
        let is_given = |name: &str| url.parameters.iter().chain(&service).any(|(given, _)| plain(given) == plain(name));
        for (variable, name) in libpq::VARIABLES.into_iter().filter(|(_, name)| !is_given(name)) {
            let Some(value) = environment(variable) else { continue };
            reading.set(product, name, &value, &here).map_err(|error| format!("the variable {variable} {error}"))?;
        }
        reading.layer(product, &service, &here, "the service's")?;
    }
    reading.layer(product, &url.parameters, folder, "the URL's")?;
    reading.finish(product, environment)
}

fn flag(word: &str) -> Result<bool, String> {
    match word {
        "true" | "1" | "yes" | "on" | "" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err("must be true or false".into()),
    }
}

fn choice<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(names, _)| names.split(' ').any(|name| plain(name) == word));
    found.map(|(_, chosen)| *chosen).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().filter_map(|(names, _)| names.split(' ').next()));
        format!("must be one of {}", names.join(", "))
    })
}

const MODES: [(&str, TlsMode); 6] = [
    ("disable disabled", TlsMode::Disable),
    ("allow", TlsMode::Allow),
    ("prefer preferred", TlsMode::Prefer),
    ("require required trust no-verify skip-verify", TlsMode::Require),
    ("verify-ca", TlsMode::VerifyCa),
    ("verify-full verify-identity", TlsMode::VerifyFull),
];
const ROLES: [(&str, HostRole); 7] = [
    ("any", HostRole::Any),
    ("read-write", HostRole::ReadWrite),
    ("read-only", HostRole::ReadOnly),
    ("primary master", HostRole::Primary),
    ("standby secondary slave", HostRole::Standby),
    ("prefer-primary", HostRole::PreferPrimary),
    ("prefer-standby prefer-secondary prefer-slave", HostRole::PreferStandby),
];
const VERSIONS: [(&str, u8); 4] = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];

impl ServerUrlParser {
    fn layer(
        &mut self,
        product: ServerKind,
        pairs: &[(String, String)],
        folder: &Path,
        whose: &str,
    ) -> Result<(), String> {
        let below = (self.mode.take(), self.implied_mode.take());
        let mut follows_password = false;
        for (name, value) in pairs {
            // It may be the rest of a password that has an `&`.
            let which = if follows_password { "after the password".into() } else { format!("`{name}`") };
            self.set(product, name, value, folder).map_err(|error| format!("{whose} parameter {which} {error}"))?;
            follows_password = name == "password";
        }
        if self.mode.or(self.implied_mode).is_none() {
            (self.mode, self.implied_mode) = below;
        }
        Ok(())
    }

    fn set(&mut self, product: ServerKind, name: &str, value: &str, folder: &Path) -> Result<(), String> {
        let server = &mut self.server;
        let word = plain(value);
        let is_postgres = product == ServerKind::Postgres;
        let text = || Some(value.to_owned()).filter(|value| !value.is_empty());
        match plain(name).as_str() {
            "user" | "username" => server.user = text(),
            "password" => server.password = text().map(|text| Password::Given(Secret::new(text))),
            "dbname" | "database" => server.database = text(),
            "host" | "socket" | "unixsocket" | "localsocket" | "socketpath" => self.names = value.into(),
            "hostaddr" => self.addresses = value.into(),
            "port" => self.ports = value.into(),
            "targetsessionattrs" | "targetservertype" => self.role = Some(choice(&word, &ROLES)?),
            "loadbalancehosts" => {
                server.shuffles_hosts = choice(&word, &[("disable false", false), ("random true", true)])?;
            }
            "connecttimeout" | "logintimeout" | "timeout" => {
                let number: f64 = value.trim().trim_end_matches('s').parse().map_err(|_| "must be a number")?;
                let is_in_milliseconds = !is_postgres && name == "connectTimeout";
                let seconds = if is_in_milliseconds { number / 1000.0 } else { number };
                server.connect_timeout = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
            }
            "readonly" if flag(&word)? => {
                return Err("is not supported: rowcall needs to write when it acknowledges rows".into());
            }
            "readonly" => {}
            "allowcleartextpasswords" | "enablecleartextplugin" if !is_postgres => {
                server.allows_cleartext = flag(&word)?
            }
            "passfile" if is_postgres => server.passfile = Some(path_in(folder, value)?),
            "service" if is_postgres => {}
            "applicationname" if is_postgres => server.application_name = text(),
            "fallbackapplicationname" if is_postgres => {
                server.application_name = server.application_name.take().or(text())
            }
            "options" if is_postgres => server.options = text(),
            "currentschema" | "searchpath" | "schemasearchpath" if is_postgres => server.search_path = text(),
            "schema" if is_postgres => server.search_path = Some(format!("\"{}\"", value.replace('"', "\"\""))),
            "pgbouncer" if is_postgres => server.is_pooled = flag(&word)?,
            _ => return self.set_security(product, name, value, folder),
        }
        Ok(())
    }

    fn set_security(&mut self, product: ServerKind, name: &str, value: &str, folder: &Path) -> Result<(), String> {
        let tls = &mut self.server.tls;
        let word = plain(value);
        let is_postgres = product == ServerKind::Postgres;
        let path = || (!value.is_empty()).then(|| path_in(folder, value)).transpose();
        let mut imply = |mode: Option<TlsMode>| self.implied_mode = self.implied_mode.max(mode);
        match plain(name).as_str() {
            "sslmode" => {
                let mode = choice(&word, &MODES)?;
                if self.mode.replace(mode).is_some_and(|earlier| earlier != mode) {
                    return Err("is given twice, with different values".into());
                }
            }
            "ssl" | "tls" => imply(Some(match word.replace(['"', ' '], "").as_str() {
                "{rejectunauthorized:true}" => TlsMode::VerifyFull,
                "{rejectunauthorized:false}" => TlsMode::Require,
                word => match flag(word) {
                    Ok(true) => TlsMode::VerifyFull,
                    Ok(false) => TlsMode::Disable,
                    Err(_) => choice(word, &MODES)?,
                },
            })),
            "usessl" => imply(Some(if flag(&word)? { TlsMode::Require } else { TlsMode::Disable })),
            "requiressl" => imply(flag(&word)?.then_some(TlsMode::Require)),
            "verifyservercertificate" | "sslverifycert" => imply(flag(&word)?.then_some(TlsMode::VerifyCa)),
            "sslverifyidentity" | "sslverifyservercert" => imply(flag(&word)?.then_some(TlsMode::VerifyFull)),
            "sslaccept" => {
                imply(Some(choice(
                    &word,
                    &[("strict", TlsMode::VerifyFull), ("accept_invalid_certs", TlsMode::Require)],
                )?));
            }
            "trustservercertificate" => self.trusts_any = flag(&word)?,
            "sslfactory" if is_postgres => match word.rsplit('.').next().unwrap_or_default() {
                "nonvalidatingfactory" => self.trusts_any = true,
                "defaultjavasslfactory" => imply(Some(TlsMode::VerifyFull)),
                "libpqfactory" => {}
                _ => return Err("is not supported: it names a Java class; give the driver's `classpath`".into()),
            },
            "sslrootcert" | "sslca" | "serversslcert" => {
                self.trusts_system = value == "system";
                tls.authority = if self.trusts_system { None } else { path()? };
            }
            "sslcrl" => tls.revocations = path()?,
            "sslcert" => tls.certificate = path()?,
            "sslkey" => tls.key = path()?,
            "sslcertmode" => self.sends_no_certificate = choice(&word, &[("disable", true), ("allow", false)])?,
            "sslsni" => tls.without_sni = !flag(&word)?,
            "sslminprotocolversion" => tls.without_1_2 = choice(&word, &VERSIONS)? > 2,
            "sslmaxprotocolversion" => tls.without_1_3 = choice(&word, &VERSIONS[2..])? < 3,
            "enabledtlsprotocols" | "tlsversions" | "tlsversion" | "enabledsslprotocolsuites" => {
                (tls.without_1_2, tls.without_1_3) = (!word.contains("1.2"), !word.contains("1.3"));
            }
            "sslnegotiation" if is_postgres => tls.is_direct = choice(&word, &[("postgres", false), ("direct", true)])?,
            "channelbinding" if is_postgres => {
                use ChannelBinding::{Disable, Prefer, Require};
                tls.channel_binding = choice(&word, &[("disable", Disable), ("prefer", Prefer), ("require", Require)])?;
            }
            "gssencmode" if word == "require" => return Err("is not supported: rowcall has no GSSAPI; use TLS".into()),
            "gssencmode" => choice(&word, &[("disable", ()), ("prefer allow", ())])?,
            _ => pass_over(name, product)?,
        }
        Ok(())
    }

    fn finish(mut self, product: ServerKind, environment: &Environment) -> Result<ServerSettings, String> {
        self.server.hosts = self.hosts(product)?;
        // MySQL's drivers take the first of several for the one that can write.
        let is_mysql_list = product == ServerKind::Mysql && self.server.hosts.len() > 1;
        self.server.role = self.role.unwrap_or(if is_mysql_list { HostRole::ReadWrite } else { HostRole::Any });
        if product == ServerKind::Postgres {
            self.take_files_at_home(environment);
        }
        self.server.tls.mode = self.tls_mode(product)?;
        let tls = &mut self.server.tls;
        if self.sends_no_certificate {
            (tls.certificate, tls.key) = (None, None);
        }
        let conflicts = [
            (tls.certificate.is_some() != tls.key.is_some(), "a client certificate and its key must be given together"),
            (
                tls.without_1_2 && tls.without_1_3,
                "rowcall supports only TLS 1.2 and 1.3, and these settings allow neither",
            ),
            (tls.is_direct && tls.mode < TlsMode::Require, "`sslnegotiation=direct` needs `sslmode=require` or more"),
        ];
        conflicts.into_iter().find(|(is_so, _)| *is_so).map_or(Ok(self.server), |(_, conflict)| Err(conflict.into()))
    }

    fn take_files_at_home(&mut self, environment: &Environment) {
        let found = |name: &str| libpq::at_home(environment, name).filter(|path: &PathBuf| path.exists());
        let ServerSettings { tls, passfile, .. } = &mut self.server;
        *passfile = passfile.take().or(libpq::at_home(environment, ".pgpass"));
        tls.authority = tls.authority.take().or(found(".postgresql/root.crt").filter(|_| !self.trusts_system));
        tls.revocations = tls.revocations.take().or(found(".postgresql/root.crl").filter(|_| tls.authority.is_some()));
        tls.certificate = tls.certificate.take().or(found(".postgresql/postgresql.crt"));
        tls.key = tls.key.take().or(found(".postgresql/postgresql.key").filter(|_| tls.certificate.is_some()));
    }

    fn tls_mode(&self, product: ServerKind) -> Result<TlsMode, String> {
        let implied = self.implied_mode.map(|mode| if self.trusts_any { mode.min(TlsMode::Require) } else { mode });
        let has_authority = self.server.tls.authority.is_some();
        // Each client's own rule for an authority that is named without a verifying mode.
        Ok(match (self.mode, product) {
            (None, _) if self.trusts_system => TlsMode::VerifyFull,
            (Some(mode), _) if self.trusts_system && mode < TlsMode::VerifyFull => {
                return Err(
                    "`sslrootcert=system` would take any host's certificate in this `sslmode`; use verify-full".into(),
                );
            }
            (None, ServerKind::Mysql) if has_authority => implied.unwrap_or_default().max(TlsMode::VerifyCa),
            (mode, ServerKind::Postgres) if has_authority && mode.or(implied) == Some(TlsMode::Require) => {
                TlsMode::VerifyCa
            }
            (mode, _) => mode.or(implied).unwrap_or_default(),
        })
    }

    fn hosts(&self, product: ServerKind) -> Result<Vec<Host>, String> {
        let [names, addresses, ports] =
            [&self.names, &self.addresses, &self.ports].map(|list| Vec::from_iter(list.split(',').map(str::trim)));
        let count = names.len().max(addresses.len());
        let is_short = |list: &[&str]| list != [""] && list.len() != count;
        if is_short(&names) || is_short(&addresses) || ports.len() > 1 && ports.len() != count {
            return Err("the lists of hosts, addresses and ports must be equally long".into());
        }
        let host = |place: usize| {
            let [name, address, port] = [&names, &addresses, &ports]
                .map(|list| Some(*list.get(place).unwrap_or(&list[0])).filter(|item| !item.is_empty()));
            let usual_port = if product == ServerKind::Postgres { 5432 } else { 3306 };
            Ok(Host {
                name: name.or(address).unwrap_or("localhost").into(),
                port: port.map_or(Ok(usual_port), str::parse).map_err(
                    |_| "a port must be a number up to 65535; if this is part of the password, percent-encode that",
                )?,
                address: address.map(str::parse).transpose().map_err(|_| "`hostaddr` must be an IP address")?,
            })
        };
        (0..count).map(host).collect()
    }
}
