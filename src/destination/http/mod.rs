//! Sends the payload to an endpoint.

mod oauth;
mod request;
mod response;
mod sigv4;
mod target;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use http::header::CONNECTION;
use http::{StatusCode, Version};
use reqwest::{Client, Response};
use tokio::time::Instant;

use super::payload::{Payload, PayloadLayout};
use super::redact::without_secret;
use super::{Destination, FiringRequest, FiringResult, aws};
use crate::config::{DeliveryGuarantee, HttpSettings, Secret, TlsMode, TlsSettings, Trigger};
use crate::db::{tls, with_causes};
use crate::model::{DestinationAnswer, Error, Finding, Outcome, Result};
use oauth::AccessTokens;
use target::RequestTarget;

/// An idle connection is kept for so long, which is less than common proxies allow.
const KEPT: Duration = Duration::from_secs(50);
/// Where a request may not be repeated, it must not meet a connection that is just being closed.
const KEPT_BRIEFLY: Duration = Duration::from_secs(1);

pub struct HttpDestination {
    trigger: Arc<Trigger>,
    settings: HttpSettings,
    client: OnceLock<Client>,
    tokens: Option<AccessTokens>,
    /// `max-bytes`, or less once the endpoint has called a payload too large.
    max_bytes: AtomicU64,
    /// When a response last left its connection open.
    kept_at: Mutex<Option<Instant>>,
}

/// What one request has led to.
enum RequestResult {
    Answered(DestinationAnswer),
    /// A smaller payload is to be tried.
    TooLarge,
    /// Another token is to be tried.
    Unauthorized,
}

impl HttpDestination {
    pub fn new(trigger: &Arc<Trigger>, settings: &HttpSettings) -> Self {
        Self {
            max_bytes: trigger.max_bytes.unwrap_or(u64::MAX).into(),
            trigger: trigger.clone(),
            settings: settings.clone(),
            client: OnceLock::new(),
            tokens: settings.oauth.as_ref().map(AccessTokens::new),
            kept_at: Mutex::default(),
        }
    }

    fn may_repeat(&self) -> bool {
        self.trigger.delivery == DeliveryGuarantee::AtLeastOnce
    }

    fn client(&self) -> Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let settings = &self.settings;
        let origins =
            Vec::from_iter(settings.oauth.iter().map(|oauth| oauth.origin.as_str()).chain([&*settings.origin]));
        let (certificate, key) = settings.identity.clone().unzip();
        let files = TlsSettings { authority: settings.ca_file.clone(), certificate, key, ..TlsSettings::default() };
        let client = builder(&origins, files)?
            // Within the timeout, as no connection blames no row and a timeout may.
            .connect_timeout(self.trigger.timeout.unwrap_or(Duration::MAX).min(Duration::from_secs(20)) / 2)
            .pool_idle_timeout(if self.may_repeat() { KEPT } else { KEPT_BRIEFLY })
            .build()
            .map_err(|error| Error::setup(with_causes(&error)))?;
        Ok(self.client.get_or_init(|| client))
    }

    async fn token(&self) -> Result<Option<Secret>> {
        match &self.tokens {
            Some(tokens) => Box::pin(tokens.current(self.client()?)).await.map(Some),
            None => Ok(None),
        }
    }

    /// Repeats the request once if a kept connection gave no response, as the endpoint may close one just as it is
    /// used.
    async fn exchange(&self, build: impl Fn() -> Result<reqwest::Request>) -> Result<Response, DestinationAnswer> {
        let kept_at = || self.kept_at.lock().expect("no panic under the lock");
        let mut may_be_stale = self.may_repeat() && kept_at().is_some_and(|at| at.elapsed() < KEPT);
        loop {
            let prepared = self.client().and_then(|client| Ok((client, build()?)));
            let (client, request) =
                prepared.map_err(|error| DestinationAnswer::new(Outcome::NotStarted, error.to_string()))?;
            let sent = client.execute(request).await;
            *kept_at() = sent.as_ref().is_ok_and(stays_open).then(Instant::now);
            match sent {
                Ok(response) => return Ok(response),
                Err(error) if !error.is_connect() && std::mem::take(&mut may_be_stale) => {}
                Err(error) => {
                    let outcome = if error.is_connect() { Outcome::TryLater } else { Outcome::Failed };
                    let reason = format!("{}: {}", self.settings.origin, with_causes(&error.without_url()));
                    return Err(DestinationAnswer::new(outcome, reason));
                }
            }
        }
    }

    async fn request(
        &self,
        target: &RequestTarget,
        token: Option<&Secret>,
        may_renew: bool,
        parcel: &FiringRequest<'_>,
        payload: &Payload,
    ) -> RequestResult {
        let response = match self.exchange(|| request::build(&self.settings, target, token, parcel, payload)).await {
            Ok(response) => response,
            Err(answer) => return RequestResult::Answered(answer),
        };
        let status = response.status();
        if status == StatusCode::UNAUTHORIZED
            && let (Some(tokens), Some(token)) = (&self.tokens, token)
        {
            tokens.forget(token).await;
            if may_renew {
                return RequestResult::Unauthorized;
            }
        }
        let is_listed = self.settings.statuses.of(status.as_u16()).is_some_and(|outcome| outcome != Outcome::BadData);
        if status == StatusCode::PAYLOAD_TOO_LARGE && payload.size.rows > 1 && !is_listed {
            let refused = payload.size.bytes;
            let half = payload.size.bytes / 2;
            tracing::info!("the endpoint finds {refused} bytes too large, so payloads now stay within {half}");
            self.max_bytes.fetch_min(half, Relaxed);
            return RequestResult::TooLarge;
        }
        let mut answer = response::read(response, &self.settings, target, payload.size.rows).await;
        if let Some(token) = token {
            let refusals = answer.refused.iter_mut().flat_map(|refused| &mut refused.error);
            refusals.chain([&mut answer.output]).for_each(|words| *words = without_secret(words, token));
        }
        RequestResult::Answered(answer)
    }

    async fn send_to(&self, target: &RequestTarget, parcel: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let mut may_renew = true;
        loop {
            // Outside `timeout`, which may blame the rows.
            let token = match parcel.abort.run_until_cancelled(self.token()).await {
                Some(Ok(token)) => token,
                failed => return Ok(FiringResult::unreached(parcel, failed.and_then(Result::err))),
            };
            let payload = match target.is_bare_delete() {
                true => parcel.confirm_lease().await.and_then(|()| Payload::empty_for_one_row())?,
                false => parcel.payload_within(Some(self.max_bytes.load(Relaxed))).await?,
            };
            let request = Box::pin(self.request(target, token.as_ref(), may_renew, parcel, &payload));
            match parcel.in_time(request).await.unwrap_or_else(RequestResult::Answered) {
                RequestResult::Answered(answer) => return Ok(FiringResult::of(payload.size, answer)),
                RequestResult::TooLarge => {}
                RequestResult::Unauthorized => may_renew = false,
            }
        }
    }
}

/// For a client of `origins` that verifies the server, and neither follows a redirect nor repeats a request.
pub fn builder(origins: &[&str], files: TlsSettings) -> Result<reqwest::ClientBuilder> {
    let has_tls = origins.iter().any(|origin| origin.starts_with("https"));
    let mode = if has_tls { TlsMode::VerifyFull } else { TlsMode::Disable };
    let tls = tls::client_config(&TlsSettings { mode, ..files })?;
    Ok(Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never()))
}

fn stays_open(response: &Response) -> bool {
    let closes =
        response.headers().get(CONNECTION).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"close"));
    response.version() > Version::HTTP_10 && !closes
}

#[async_trait]
impl Destination for HttpDestination {
    async fn check(&self, form: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        self.client()?;
        let mut invokes_lambda = false;
        for event in &self.trigger.events {
            let route = form.map(|form| target::route(&self.settings, form, *event)).transpose()?;
            invokes_lambda |= route.is_some_and(|route| route.sample().contains("/2015-03-31/functions/"));
        }
        if invokes_lambda && self.trigger.shaping.format_name() != "json" {
            return Err(Error::setup("Lambda's Invoke takes only JSON; set `format = json`, or a .json template"));
        }
        self.settings.aws.as_ref().map(|_| aws::credentials()).transpose()?;
        self.token().await?;
        let origin = &self.settings.origin;
        let mut findings = vec![Finding::note(format!(
            "{origin} was not contacted, because the endpoint could treat any request as a real change"
        ))];
        let accepted = self.settings.statuses.meaning(Outcome::Success);
        if let Some(status) = accepted.iter().find(|status| **status >= 400).filter(|_| !self.trigger.each_row) {
            findings.push(Finding::warning(format!(
                "with `http.accept`, a {status} settles all rows of its request; if it may be about one of them, set `each-row = true`"
            )));
        }
        Ok(findings)
    }

    async fn send(&self, parcel: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let mut results = Vec::new();
        for target in RequestTarget::all(&self.settings, parcel).await? {
            results = self.send_to(&target, parcel).await?;
            if results.iter().any(|result| result.answer.outcome.is_error() || !result.answer.refused.is_empty()) {
                break;
            }
        }
        Ok(results)
    }
}
