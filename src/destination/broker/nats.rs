//! NATS JetStream. Core NATS keeps nothing, so only a stream's acknowledgement counts.

use std::error::Error as _;
use std::time::{Duration, Instant};

use async_nats::ConnectOptions;
use async_nats::connection::State;
use async_nats::jetstream::context::{ContextBuilder, GetStreamByNameErrorKind, PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{Info, RetentionPolicy, StorageType};
use async_nats::jetstream::{self, ErrorCode};
use async_trait::async_trait;
use futures_util::TryStreamExt;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{BrokerClient, BrokerLogin, BrokerMessage, BrokerReply, CONNECT_TIMEOUT};
use crate::db::with_causes;
use crate::model::{Error, Finding, Result};

/// Its headers are lines of text.
const IN_HEADER: &AsciiSet = &CONTROLS.add(b'%');

/// A user who may not list the streams gets no answer.
const LISTING_TIMEOUT: Duration = Duration::from_secs(2);
/// While no stream depends on its consumers, the streams are listed this seldom.
const LISTING_REST: Duration = Duration::from_secs(60);

pub struct NatsClient {
    client: async_nats::Client,
    streams: jetstream::Context,
    /// A larger message would cost the connection.
    max_bytes: usize,
    next_listing: Instant,
}

pub async fn connect(access: &BrokerLogin<'_>, host: &str, port: u16) -> Result<NatsClient> {
    let password = access.password.as_ref().map(|password| password.expose().to_owned());
    let options = ConnectOptions::new().name("rowcall").connection_timeout(CONNECT_TIMEOUT).max_reconnects(1);
    let options = match (access.settings.address.user.clone(), password) {
        (Some(user), Some(password)) => options.user_and_password(user, password),
        (Some(token), None) | (None, Some(token)) => options.token(token),
        (None, None) => options,
    };
    let options = match access.tls.clone() {
        Some(tls) => options.tls_client_config(tls).require_tls(true),
        None => options,
    };
    let client =
        options.connect(format!("nats://{host}:{port}")).await.map_err(|error| Error::outage(error.to_string()))?;
    let streams = ContextBuilder::new().timeout(access.timeout).ack_timeout(access.timeout).build(client.clone());
    Ok(NatsClient { max_bytes: client.server_info().max_payload, client, streams, next_listing: Instant::now() })
}

fn verdict(error: PublishError) -> Result<BrokerReply> {
    let refusal = error.source().and_then(|cause| cause.downcast_ref::<jetstream::Error>());
    let too_large = [ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM, ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM];
    match (error.kind(), refusal) {
        (PublishErrorKind::StreamNotFound, _) => {
            Ok(BrokerReply::Later("no JetStream stream takes the subject; add one".into()))
        }
        (_, Some(refusal)) if too_large.contains(&refusal.error_code()) => {
            Ok(BrokerReply::Rejected(refusal.to_string()))
        }
        (_, Some(refusal)) => Ok(BrokerReply::Later(refusal.to_string())),
        (_, None) => Err(Error::outage(with_causes(&error))),
    }
}

/// Such a stream acknowledges a message and drops it.
fn drops_all(stream: &Info) -> bool {
    stream.config.retention == RetentionPolicy::Interest && stream.state.consumer_count == 0
}

fn about_dropping(stream: &Info) -> String {
    format!("the stream `{}` has interest retention and no consumer, so it keeps nothing; add one", stream.config.name)
}

fn is_matched(subject: &str, filter: &str) -> bool {
    let mut own = subject.split('.');
    for wanted in filter.split('.') {
        match own.next() {
            Some(_) if wanted == ">" => return true,
            Some(token) if wanted == "*" || wanted == token => {}
            _ => return false,
        }
    }
    own.next().is_none()
}

impl NatsClient {
    /// The streams that would drop a message now, as far as this user may know.
    async fn dropping(&mut self) -> Vec<Info> {
        if Instant::now() < self.next_listing {
            return Vec::new();
        }
        let listed = tokio::time::timeout(LISTING_TIMEOUT, self.streams.streams().try_collect::<Vec<_>>()).await;
        let streams = listed.ok().and_then(Result::ok).unwrap_or_default();
        if !streams.iter().any(|stream| stream.config.retention == RetentionPolicy::Interest) {
            self.next_listing = Instant::now() + LISTING_REST;
        }
        streams.into_iter().filter(drops_all).collect()
    }

    async fn publish_all(&self, messages: &[BrokerMessage], dropping: &[Info]) -> Result<Vec<BrokerReply>> {
        let mut waiting = Vec::with_capacity(messages.len());
        for message in messages {
            let mut publish = PublishMessage::build().payload(message.body.clone());
            let mut bytes = message.body.len() + 12;
            // By `Nats-Msg-Id` a stream drops a repeat within its window for duplicates.
            for (name, value) in message.headers().into_iter().chain([("Nats-Msg-Id", message.id.as_str())]) {
                let value = utf8_percent_encode(value, IN_HEADER).to_string();
                bytes += name.len() + value.len() + 4;
                publish = publish.header(name, value);
            }
            let takes_it = |stream: &&Info| stream.config.subjects.iter().any(|own| is_matched(&message.topic, own));
            waiting.push(match dropping.iter().find(takes_it) {
                Some(stream) => Err(BrokerReply::Later(about_dropping(stream))),
                None if bytes <= self.max_bytes => Ok(self.streams.send_publish(message.topic.clone(), publish).await),
                None => Err(BrokerReply::Rejected(format!(
                    "its message has {bytes} bytes, and the server's max_payload is {}",
                    self.max_bytes
                ))),
            });
        }
        let mut verdicts = Vec::with_capacity(messages.len());
        for queued in waiting {
            verdicts.push(match queued {
                Ok(Ok(acknowledgement)) => acknowledgement.await.map_or_else(verdict, |_| Ok(BrokerReply::Taken))?,
                Ok(Err(error)) => verdict(error)?,
                Err(unsent) => unsent,
            });
        }
        Ok(verdicts)
    }

    /// The client would connect again in silence, and leave the acknowledgements to time out.
    async fn loss(&self) {
        let connects = || self.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed);
        let before = connects();
        while self.client.connection_state() == State::Connected && connects() == before {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }
}

#[async_trait]
impl BrokerClient for NatsClient {
    async fn is_alive(&mut self) -> bool {
        self.client.connection_state() == State::Connected
    }

    async fn publish(&mut self, messages: &[BrokerMessage]) -> Result<Vec<BrokerReply>> {
        let dropping = self.dropping().await;
        tokio::select! {
            verdicts = self.publish_all(messages, &dropping) => verdicts,
            () = self.loss() => Err(Error::outage("the connection was lost")),
        }
    }

    async fn check(&mut self, topic: Option<&str>) -> Result<Vec<Finding>> {
        let no_jetstream = |error: &dyn std::error::Error| {
            Error::setup(format!(
                "JetStream does not answer ({error}); without it NATS keeps nothing, so start the server with -js"
            ))
        };
        let Some(subject) = topic else {
            // The client cannot read an older server's answer about the account.
            let streams: Vec<Info> =
                self.streams.streams().try_collect().await.map_err(|error| no_jetstream(&error))?;
            let dropping = streams.iter().filter(|stream| drops_all(stream));
            return Ok(dropping.map(|stream| Finding::warning(about_dropping(stream))).collect());
        };
        let name = self.streams.stream_by_subject(subject).await.map_err(|error| match error.kind() {
            GetStreamByNameErrorKind::NotFound => {
                Error::setup(format!("no JetStream stream takes the subject `{subject}`; add one"))
            }
            _ => no_jetstream(&error),
        })?;
        let stream = self.streams.get_stream(&name).await.map_err(|error| no_jetstream(&error))?;
        if drops_all(stream.cached_info()) {
            return Err(Error::setup(about_dropping(stream.cached_info())));
        }
        let is_in_memory = stream.cached_info().config.storage == StorageType::Memory;
        let warning =
            format!("the stream `{name}` keeps nothing on disk, so a restart loses its messages; give it file storage");
        Ok(Vec::from_iter(is_in_memory.then(|| Finding::warning(warning))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_matched_token_by_token() {
        assert!(["a.b", "a.*", "a.>", ">"].iter().all(|filter| is_matched("a.b", filter)));
        assert!(!["a", "a.b.>", "a.b.*", "*.c"].iter().any(|filter| is_matched("a.b", filter)));
    }
}
