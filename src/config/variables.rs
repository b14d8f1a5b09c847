//! Tells which of the variables that the configuration has read may hold a secret.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Endpoint;

#[rustfmt::skip]
const SECRET_KEYS: [&str; 9] = [
    "http.url", "http.signing-secret", "http.oauth.token-url", "http.oauth.client-secret", "broker.url", "broker.password",
    "cache.url", "cache.password", "mask-secret",
];
const SECRET_FAMILIES: [&str; 2] = ["http.header.", "http.url."];

#[derive(Default)]
pub struct SecretVariables {
    secret: BTreeSet<String>,
    /// With their values. They may be the password, or only the host.
    in_urls: BTreeMap<String, String>,
}

impl SecretVariables {
    pub fn note(&mut self, group: &str, key: &str, name: &str, value: &str) {
        match (group, key) {
            ("connection", "url") | ("global", "ledger.url") => drop(self.in_urls.insert(name.into(), value.into())),
            ("connection", "password") | ("global", "web.token" | "alert.url" | "alert.heartbeat-url") => {
                self.secret.insert(name.into());
            }
            ("trigger" | "defaults", _)
                if SECRET_KEYS.contains(&key) || SECRET_FAMILIES.iter().any(|start| key.starts_with(start)) =>
            {
                self.secret.insert(name.into());
            }
            _ => {}
        }
    }

    pub fn secret_among(mut self, endpoints: &[&Endpoint]) -> BTreeSet<String> {
        let is_plain = |value: &str| {
            value.starts_with('/') && Path::new(value).exists()
                || endpoints.iter().any(|endpoint| endpoint.shows(value))
        };
        self.secret.extend(self.in_urls.into_iter().filter(|(_, value)| !is_plain(value)).map(|(name, _)| name));
        // Every process has these, and scripts break without them.
        self.secret.retain(|name| !["HOME", "USER", "LOGNAME", "HOSTNAME", "PATH", "TMPDIR"].contains(&name.as_str()));
        self.secret
    }
}
