//! An HTTP endpoint's settings.

mod events;
mod oauth;
mod statuses;

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use url::Url;

pub use oauth::{CredentialsPlace, OAuthSettings};

use super::AddressPattern;
use crate::config::Secret;
use crate::config::section::ConfigSection;
use crate::model::Event;
use events::EventRequest;
use statuses::StatusMeanings;

const SIGNATURE_HEADERS: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];

#[derive(Debug, Clone, PartialEq)]
pub struct HttpSettings {
    /// Its path and its query may be what grants access.
    pub url: AddressPattern,
    /// The scheme, the host and the port.
    pub origin: String,
    pub method: Method,
    /// For an insert, an update and a delete.
    pub by_event: [EventRequest; 3],
    pub statuses: StatusMeanings,
    pub oauth: Option<OAuthSettings>,
    pub headers: Vec<(String, Secret)>,
    /// In base64. There are several while one replaces another.
    pub signing_keys: Vec<Secret>,
    pub ca_file: Option<PathBuf>,
    /// The files of the client's certificate and of its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The region and the service to sign for.
    pub aws: Option<(String, String)>,
    /// Whether a 2xx answer names the rows that it refuses.
    pub has_report: bool,
}

impl HttpSettings {
    pub(super) fn read(section: &mut ConfigSection) -> Option<Self> {
        let url = section.parse("http.url", Self::url);
        let method = section.shown("http.method", |text| {
            let known = [Method::POST, Method::PUT, Method::PATCH];
            known
                .into_iter()
                .find(|method| method.as_str().eq_ignore_ascii_case(text))
                .ok_or("use POST, PUT or PATCH; DELETE is for `http.method.delete`")
        });
        let origin = url.as_ref().map(|(_, origin)| origin.as_str());
        let by_event = Event::ALL.map(|event| EventRequest::read(section, event, origin));
        let statuses = StatusMeanings::read(section);
        let oauth = OAuthSettings::read(section);
        let identity = identity(section, origin.is_none_or(|origin| origin.starts_with("https")));
        let signing_keys = section.parse("http.signing-secret", signing_keys).unwrap_or_default();
        let headers = section.family("http.header.");
        for (name, value) in &headers {
            let key = format!("http.header.{name}");
            if name.parse::<http::HeaderName>().is_err() || value.parse::<http::HeaderValue>().is_err() {
                section.reject(&key, "a header needs a plain name, and a value on one line");
            } else if name.starts_with("rowcall-")
                || ["content-length", "transfer-encoding", "idempotency-key"].contains(&name.as_str())
                || !signing_keys.is_empty() && SIGNATURE_HEADERS.contains(&name.as_str())
            {
                section.reject(&key, "rowcall sets this header itself; remove the line");
            }
        }
        let ca_file = section.path("http.ca-file");
        let region = section.value::<String>("http.aws-region");
        let service = region.as_ref().and_then(|_| section.value("http.aws-service"));
        let has_report = section.flag("http.report").unwrap_or(false);
        let (url, origin) = url?;
        let is_in_host = |service: &&str| origin.split(['/', '.']).any(|label| label == *service);
        let by_host = ["execute-api", "s3"].into_iter().find(is_in_host).unwrap_or("lambda");
        Some(Self {
            url,
            origin,
            method: method.unwrap_or(Method::POST),
            by_event,
            statuses,
            oauth,
            identity,
            headers: headers.into_iter().map(|(name, value)| (name, Secret::new(value))).collect(),
            signing_keys,
            ca_file,
            has_report,
            aws: region.map(|region| (region, service.unwrap_or(by_host.into()))),
        })
    }

    /// With its origin.
    pub fn url(text: &str) -> Result<(AddressPattern, String), String> {
        let pattern: AddressPattern = text.parse()?;
        let fixed = text.split("{{").next().unwrap_or_default();
        if fixed.len() < text.len() && fixed.matches('/').count() < 3 {
            return Err("a placeholder for a value is allowed in the path, but never in the host".into());
        }
        match Url::parse(fixed) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("give credentials in `http.header.Authorization`, from the environment".to_owned())
            }
            Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok((pattern, url.origin().ascii_serialization())),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                Err("the URL must start with http:// or https://".into())
            }
            Err(error) => Err(format!("the URL cannot be read: {error}")),
        }
    }
}

/// Without `http.key-file`, the certificate's file holds the key too.
fn identity(section: &mut ConfigSection, has_tls: bool) -> Option<(PathBuf, PathBuf)> {
    let certificate = has_tls.then(|| section.path("http.cert-file"))??;
    let key = section.path("http.key-file").unwrap_or_else(|| certificate.clone());
    Some((certificate, key))
}

fn signing_keys(text: &str) -> Result<Vec<Secret>, &'static str> {
    let key = |secret: &str| {
        let key = secret.strip_prefix("whsec_").unwrap_or(secret);
        let is_key = BASE64_STANDARD.decode(key).is_ok_and(|bytes| !bytes.is_empty());
        is_key
            .then(|| Secret::new(key))
            .ok_or("a secret is `whsec_` and then base64, as `openssl rand -base64 32` makes")
    };
    text.split_whitespace().map(key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_can_choose_the_host() {
        assert_eq!(HttpSettings::url("https://a.example/{{ row.id }}?e={{event}}").unwrap().1, "https://a.example");
        for text in ["https://{{ row.host }}/a", "https://a.example{{ row.rest }}", "https://a:{{ row.port }}/"] {
            assert!(HttpSettings::url(text).unwrap_err().contains("never in the host"), "{text}");
        }
        assert!(HttpSettings::url("https:///{{ row.host }}").is_err());
    }
}
