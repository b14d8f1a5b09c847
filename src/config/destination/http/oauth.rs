//! `http.oauth.`: where an endpoint's access tokens come from.

use serde::Deserialize;

use super::HttpSettings;
use crate::config::Secret;
use crate::config::section::ConfigSection;

const TOKEN_URL: &str = "http.oauth.token-url";

#[derive(Debug, Clone, PartialEq)]
pub struct OAuthSettings {
    pub token_url: Secret,
    /// The scheme, the host and the port of that.
    pub origin: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    pub audience: Option<String>,
    pub credentials_in: CredentialsPlace,
}

/// Where a request for a token has the client's ID and secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CredentialsPlace {
    Header,
    Body,
}

impl OAuthSettings {
    pub(super) fn read(section: &mut ConfigSection) -> Option<Self> {
        if !section.has(TOKEN_URL) {
            return None;
        }
        let url = section.parse(TOKEN_URL, |text| match text.contains("{{") {
            true => Err("this URL takes no values".into()),
            false => HttpSettings::url(text).map(|(_, origin)| (Secret::new(text), origin)),
        });
        let client_id = section.require("http.oauth.client-id", "rowcall").value("http.oauth.client-id");
        let client_secret = section
            .require("http.oauth.client-secret", "${CLIENT_SECRET}")
            .parse("http.oauth.client-secret", |text| Ok::<_, &str>(Secret::new(text)));
        let scope = section.value("http.oauth.scope");
        let audience = section.value("http.oauth.audience");
        let credentials_in = section.word("http.oauth.credentials-in").unwrap_or(CredentialsPlace::Header);
        for rival in ["http.header.authorization", "http.aws-region"].into_iter().filter(|rival| section.has(rival)) {
            let blamed = if section.is_inherited(rival) { rival } else { TOKEN_URL };
            section.reject(blamed, format!("`{TOKEN_URL}` and `{rival}` both set the Authorization header; keep one"));
        }
        let (token_url, origin) = url?;
        Some(Self {
            token_url,
            origin,
            client_id: client_id?,
            client_secret: client_secret?,
            scope,
            audience,
            credentials_in,
        })
    }
}
