//! POSTs the payload to an endpoint.

use std::io::{Read, Seek};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use reqwest::{Client, Request, Response};
use sha2::{Digest, Sha256};

use super::output::printable;
use super::payload::Payload;
use super::{Destination, Parcel, Sent, as_text, aws, expiry, report};
use crate::config::{Format, HttpSettings, Tls, TlsMode, Trigger};
use crate::db::{tls, with_causes};
use crate::model::{Answer, Error, Outcome, Result};

/// No more of an answer is read.
const MAX_ANSWER_BYTES: usize = 4096;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(86_400);

const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b'%');

pub struct Http {
    trigger: Arc<Trigger>,
    settings: HttpSettings,
    client: OnceLock<Client>,
}

impl Http {
    pub fn new(trigger: &Arc<Trigger>, settings: &HttpSettings) -> Self {
        Self { trigger: trigger.clone(), settings: settings.clone(), client: OnceLock::new() }
    }

    fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let mode = if self.settings.origin.starts_with("https") { TlsMode::VerifyFull } else { TlsMode::Disable };
        let client = Client::builder()
            .tls_backend_preconfigured(tls::client_config(&Tls {
                mode,
                authority: self.settings.ca_file.clone(),
                ..Tls::default()
            })?)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // Within the timeout, as no connection blames no row and a timeout may.
            .connect_timeout(self.trigger.timeout.unwrap_or(Duration::MAX).min(Duration::from_secs(20)) / 2)
            // A server that closes an idle connection just as it is used would look like a failure.
            .pool_idle_timeout(Duration::from_secs(1))
            .build()
            .map_err(|error| Error::setup(with_causes(&error)))?;
        Ok(self.client.get_or_init(|| client))
    }

    fn request(&self, parcel: &Parcel<'_>, payload: &Payload) -> Result<Request> {
        let mut file = payload.file.try_clone()?;
        let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        file.rewind()?;
        let digest = hex::encode(hasher.finalize());
        let key = Sha256::digest(format!("{} {} {digest}", self.trigger.name, parcel.generation));
        let key = uuid::Builder::from_custom_bytes(std::array::from_fn(|place| key[place])).into_uuid();

        let mut headers = HeaderMap::new();
        let kind =
            if self.trigger.format == Format::Json { "application/json" } else { "application/xml; charset=utf-8" };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("rowcall/", env!("CARGO_PKG_VERSION"))));
        let facts = parcel
            .facts(&self.trigger, payload)
            .into_iter()
            .map(|(name, value)| (format!("rowcall-{}", name.replace('_', "-")), in_ascii(name, &as_text(&value))));
        let own = self.settings.headers.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        for (name, value) in facts.chain(own).chain([("idempotency-key".into(), key.to_string())]) {
            let unfit = || Error::setup(format!("the header {name} cannot be sent"));
            headers.insert(name.parse::<HeaderName>().map_err(|_| unfit())?, value.parse().map_err(|_| unfit())?);
        }
        if let Some((region, service)) = &self.settings.aws {
            aws::sign(self.settings.url.expose(), &mut headers, digest, region, service)?;
        }
        headers.insert(CONTENT_LENGTH, payload.bytes.into());
        let request =
            self.client()?.post(self.settings.url.expose()).headers(headers).body(tokio::fs::File::from_std(file));
        request.build().map_err(|error| Error::setup(with_causes(&error.without_url())))
    }

    async fn post(&self, parcel: &Parcel<'_>, payload: &Payload) -> Answer {
        let prepared = tokio::task::block_in_place(|| Ok::<_, Error>((self.client()?, self.request(parcel, payload)?)));
        let sent = match prepared {
            Ok((client, request)) => client.execute(request).await,
            Err(error) => return Answer::new(Outcome::NotStarted, error.to_string()),
        };
        match sent {
            Ok(response) if self.settings.has_report && response.status().is_success() => {
                reported(response, payload.rows).await
            }
            Ok(response) => answered(response).await,
            Err(error) => {
                let outcome = if error.is_connect() { Outcome::TryLater } else { Outcome::Failed };
                Answer::new(outcome, format!("{}: {}", self.settings.origin, with_causes(&error.without_url())))
            }
        }
    }
}

/// A header holds only ASCII. The list of columns stays JSON; other text is percent-encoded.
fn in_ascii(name: &str, value: &str) -> String {
    if name != "columns" {
        return utf8_percent_encode(value, ESCAPED).to_string();
    }
    let escaped = |unit: u16| {
        char::from_u32(unit.into())
            .filter(|c| matches!(c, ' '..='~'))
            .map_or_else(|| format!("\\u{unit:04x}"), String::from)
    };
    value.encode_utf16().map(escaped).collect()
}

async fn reported(mut response: Response, rows: usize) -> Answer {
    let mut lines = Vec::new();
    while lines.len() as u64 <= report::MAX_BYTES {
        match response.chunk().await {
            Ok(Some(chunk)) => lines.extend_from_slice(&chunk),
            Ok(None) => break,
            Err(error) => return report::not_understood(with_causes(&error.without_url())),
        }
    }
    report::read(&lines, rows)
}

async fn answered(mut response: Response) -> Answer {
    let status = response.status();
    let outcome = match status.as_u16() {
        200..300 => return Answer::new(Outcome::Success, ""),
        400 | 413 | 422 => Outcome::BadData,
        300..400 | 401 | 403 | 404 | 429 | 503 => Outcome::TryLater,
        _ => Outcome::Failed,
    };
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?));
    let mut body = Vec::new();
    let reading = async {
        while let (..MAX_ANSWER_BYTES, Ok(Some(chunk))) = (body.len(), response.chunk().await) {
            body.extend_from_slice(&chunk);
        }
    };
    // The status has decided already; a slow body must not turn it into a timeout.
    tokio::time::timeout(Duration::from_millis(500), reading).await.ok();
    body.truncate(MAX_ANSWER_BYTES);
    let advice = if status.is_redirection() { " (never followed; give the new address in `http.url`)" } else { "" };
    Answer { output: printable(&body), retry_after, ..Answer::new(outcome, format!("HTTP {status}{advice}")) }
}

/// Seconds, or a date.
fn delay(text: &str) -> Option<Duration> {
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        u64::try_from(date.as_millisecond() - jiff::Timestamp::now().as_millisecond()).ok().map(Duration::from_millis)
    };
    text.trim().parse().ok().map(Duration::from_secs).or_else(until_date).map(|delay| delay.min(MAX_RETRY_AFTER))
}

#[async_trait]
impl Destination for Http {
    fn check(&self) -> Result<()> {
        self.client()?;
        self.settings.aws.as_ref().map_or(Ok(()), |_| aws::credentials().map(drop))
    }

    async fn send(&self, parcel: &Parcel<'_>) -> Result<Sent> {
        let payload = parcel.payload(&self.trigger).await?;
        let answer = tokio::select! {
            answer = Box::pin(self.post(parcel, &payload)) => answer,
            () = parcel.abort.cancelled() => Answer::new(Outcome::Interrupted, "stopped by rowcall"),
            () = expiry(self.trigger.timeout) => {
                Answer::new(Outcome::TimedOut, format!("no answer within {} s", self.trigger.timeout.unwrap_or_default().as_secs_f64()))
            }
        };
        Ok(Sent::of(&payload, answer))
    }
}
