//! Access tokens, by OAuth 2's client-credentials grant.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use reqwest::Client;
use serde_json::Value as Json;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::response::read_body;
use crate::config::{CredentialsPlace, OAuthSettings, Secret};
use crate::db::with_causes;
use crate::destination::output::printable;
use crate::destination::redact::without_secret;
use crate::model::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(30);
/// A token is given up so long before it ends, or after three quarters of a short life.
const MARGIN: Duration = Duration::from_secs(60);
const MAX_ERROR_BYTES: usize = 300;

pub struct AccessTokens {
    settings: OAuthSettings,
    /// It stays locked while a token is fetched, so that requests side by side share one.
    held: Mutex<Option<HeldToken>>,
}

struct HeldToken {
    token: Secret,
    /// None if the server has not said when it ends.
    good_until: Option<Instant>,
}

fn as_in_a_form(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}

impl AccessTokens {
    pub fn new(settings: &OAuthSettings) -> Self {
        Self { settings: settings.clone(), held: Mutex::default() }
    }

    pub async fn current(&self, client: &Client) -> Result<Secret> {
        let mut held = self.held.lock().await;
        if let Some(held) = held.as_ref().filter(|held| held.good_until.is_none_or(|end| Instant::now() < end)) {
            return Ok(held.token.clone());
        }
        let fetched = self.fetch(client).await.map_err(|why| {
            let why = self.without_secrets(&why);
            Error::outage(format!("no token from {}: {why}", self.settings.origin))
        })?;
        Ok(held.insert(fetched).token.clone())
    }

    pub async fn forget(&self, refused: &Secret) {
        self.held.lock().await.take_if(|held| held.token == *refused);
    }

    async fn fetch(&self, client: &Client) -> Result<HeldToken, String> {
        let began = Instant::now();
        let response = self.request(client).send().await.map_err(|error| with_causes(&error.without_url()))?;
        let status = response.status();
        let answer: Json = serde_json::from_slice(&read_body(response, TIMEOUT).await).unwrap_or_default();
        let is_fit = |token: &&str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let Some(token) = answer["access_token"].as_str().filter(is_fit).filter(|_| status.is_success()) else {
            return Err(format!("HTTP {status}{}", self.refusal(&answer, status.is_success())));
        };
        // Some servers write the number as text.
        let seconds = answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let good_until = life.and_then(|life| began.checked_add(life - MARGIN.min(life / 4)));
        Ok(HeldToken { token: Secret::new(token), good_until })
    }

    fn request(&self, client: &Client) -> reqwest::RequestBuilder {
        let settings = &self.settings;
        let mut request = client.post(settings.token_url.expose()).timeout(TIMEOUT);
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs(settings.scope.iter().map(|scope| ("scope", scope)));
        form.extend_pairs(settings.audience.iter().map(|audience| ("audience", audience)));
        match settings.credentials_in {
            CredentialsPlace::Header => {
                request = request.header(AUTHORIZATION, format!("Basic {}", self.basic_credentials()));
            }
            CredentialsPlace::Body => {
                form.append_pair("client_id", &settings.client_id);
                form.append_pair("client_secret", settings.client_secret.expose());
            }
        }
        request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json")
            .body(form.finish())
    }

    /// RFC 6749 has the ID and the secret encoded as in a form first, in its section 2.3.1.
    fn basic_credentials(&self) -> String {
        let [id, secret] = [&self.settings.client_id, self.settings.client_secret.expose()].map(as_in_a_form);
        BASE64_STANDARD.encode(format!("{id}:{secret}"))
    }

    /// In each form that a request has the secret in.
    fn without_secrets(&self, text: &str) -> String {
        let secret = self.settings.client_secret.expose();
        let forms = [self.basic_credentials(), as_in_a_form(secret), secret.into()];
        forms.into_iter().fold(text.into(), |text, form| without_secret(&text, &Secret::new(form)))
    }

    /// What follows the status in a message.
    fn refusal(&self, answer: &Json, is_success: bool) -> String {
        let words = ["error", "error_description"].into_iter().filter_map(|member| answer[member].as_str());
        let words = self.without_secrets(&Vec::from_iter(words).join(": "));
        let words = printable(words.lines().next().unwrap_or_default().as_bytes());
        let words = words[..words.floor_char_boundary(MAX_ERROR_BYTES)].trim_end();
        match (words, self.settings.credentials_in) {
            ("", _) if is_success => ", with no `access_token` in JSON; check `http.oauth.token-url`".into(),
            ("", _) => String::new(),
            (_, CredentialsPlace::Header) if answer["error"] == "invalid_client" => {
                format!(": {words}; check the client's ID and secret, or try `http.oauth.credentials-in = body`")
            }
            _ => format!(": {words}"),
        }
    }
}
