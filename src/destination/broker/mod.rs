//! Publishes a message for each change, and waits until the broker has taken responsibility for it.

mod amqp;
#[cfg(feature = "kafka")]
mod kafka;
mod nats;
mod redis;
mod topic;
mod wave;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use rustls::ClientConfig;

use super::hosts::{CONNECT_TIMEOUT, first_host};
use super::payload::{PayloadLayout, PayloadSize};
use super::redis::RedisClient;
use super::{Destination, FiringRequest, FiringResult, report};
use crate::config::{BrokerProtocol, BrokerSettings, Secret, TlsMode, TlsSettings, Trigger};
use crate::db::tls;
use crate::model::{DestinationAnswer, Error, Finding, Outcome, RefusedRow, Result};
use wave::MessageGroup;

struct BrokerMessage {
    topic: String,
    id: String,
    key: String,
    event: &'static str,
    table: Arc<str>,
    body: Bytes,
}

impl BrokerMessage {
    fn headers(&self) -> [(&'static str, &str); 4] {
        [
            ("rowcall-id", &self.id),
            ("rowcall-key", &self.key),
            ("rowcall-event", self.event),
            ("rowcall-table", &self.table),
        ]
    }
}

/// What a broker says of one message.
#[derive(Clone)]
enum BrokerReply {
    Taken,
    Later(String),
    /// The message itself is to blame.
    Rejected(String),
}

/// One connection.
#[async_trait]
trait BrokerClient: Send {
    async fn is_alive(&mut self) -> bool;

    /// Why the broker reads nothing from this connection for now. Another would only queue the same messages again.
    fn blockage(&self) -> Option<Error> {
        None
    }

    /// A verdict for each message, in their order. After an error any of them may have arrived.
    async fn publish(&mut self, messages: &[BrokerMessage]) -> Result<Vec<BrokerReply>>;

    /// Publishes nothing. There is no `topic` if it depends on the rows.
    async fn check(&mut self, topic: Option<&str>) -> Result<Vec<Finding>>;
}

/// What a connection is made from.
struct BrokerLogin<'a> {
    settings: &'a BrokerSettings,
    password: Option<Secret>,
    tls: Option<ClientConfig>,
    content_type: &'static str,
    /// No client may give up on an answer sooner.
    timeout: Duration,
}

pub struct BrokerDestination {
    trigger: Arc<Trigger>,
    settings: BrokerSettings,
    /// One that has failed, or was cut short, is put back only if it is blocked.
    idle: Mutex<Vec<Box<dyn BrokerClient>>>,
}

impl BrokerDestination {
    pub fn new(trigger: &Arc<Trigger>, settings: &BrokerSettings) -> Self {
        Self { trigger: trigger.clone(), settings: settings.clone(), idle: Mutex::default() }
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Box<dyn BrokerClient>>> {
        self.idle.lock().expect("no panic under the lock")
    }

    fn named(&self, error: impl std::fmt::Display) -> String {
        format!("{}: {error}", self.settings.address.origin)
    }

    async fn client(&self) -> Result<Box<dyn BrokerClient>> {
        let idle = self.idle().pop();
        if let Some(mut client) = idle
            && tokio::time::timeout(CONNECT_TIMEOUT, client.is_alive()).await.unwrap_or(false)
        {
            if let Some(error) = client.blockage() {
                self.idle().push(client);
                return Err(Error::outage(self.named(error)));
            }
            return Ok(client);
        }
        self.connect().await.map_err(|error| Error::new(error.fault, self.named(error)))
    }

    async fn connect(&self) -> Result<Box<dyn BrokerClient>> {
        let settings = &self.settings;
        let address = &self.settings.address;
        let verified =
            TlsSettings { mode: TlsMode::VerifyFull, authority: settings.ca_file.clone(), ..TlsSettings::default() };
        let access = BrokerLogin {
            settings,
            password: address.password.as_ref().map(|password| password.read()).transpose().map_err(Error::setup)?,
            tls: address.is_tls.then(|| tls::client_config(&verified)).transpose()?,
            content_type: self.trigger.shaping.content_type(),
            timeout: self.trigger.timeout.unwrap_or(CONNECT_TIMEOUT),
        };
        match &address.protocol {
            BrokerProtocol::Amqp { virtual_host } => {
                Ok(Box::new(first_host(address, |host, port| amqp::connect(&access, host, port, virtual_host)).await?))
            }
            BrokerProtocol::Nats => {
                Ok(Box::new(first_host(address, |host, port| nats::connect(&access, host, port)).await?))
            }
            BrokerProtocol::Redis { .. } => {
                Ok(Box::new(RedisClient::connect(address, settings.ca_file.as_deref()).await?))
            }
            #[cfg(feature = "kafka")]
            BrokerProtocol::Kafka { mechanism } => kafka::connect(&access, mechanism).await,
            #[cfg(not(feature = "kafka"))]
            BrokerProtocol::Kafka { .. } => unreachable!("the configuration refuses Kafka in such a build"),
        }
    }

    /// Those of the wave's changes that the broker has not taken, or why none counts as sent.
    async fn publish(
        &self,
        client: &mut dyn BrokerClient,
        wave: MessageGroup,
        parcel: &FiringRequest<'_>,
    ) -> Result<Vec<RefusedRow>, DestinationAnswer> {
        let verdicts = parcel.in_time_or_unknown(client.publish(&wave.messages), |reason| self.named(reason)).await?;
        let is_later = |verdict: &BrokerReply| matches!(verdict, BrokerReply::Later(_));
        match verdicts.first() {
            Some(BrokerReply::Later(reason)) if wave.has_one_topic && verdicts.iter().all(is_later) => {
                Err(DestinationAnswer::new(Outcome::TryLater, self.named(reason)))
            }
            _ => Ok(wave.refused(verdicts)),
        }
    }
}

#[async_trait]
impl Destination for BrokerDestination {
    async fn check(&self, form: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        let route = form.map(|form| topic::route(&self.settings, form)).transpose()?;
        let mut client = self.client().await?;
        let topic = route.and_then(|route| route.fixed());
        let findings = tokio::time::timeout(2 * CONNECT_TIMEOUT, client.check(topic.as_deref())).await;
        let findings = findings.unwrap_or_else(|_| Err(Error::outage("no answer")));
        findings.map_err(|error| Error::new(error.fault, self.named(error)))
    }

    /// Goes on wave after wave, until one leaves a change behind.
    async fn send(&self, parcel: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let routes: Vec<_> =
            parcel.contents.forms.iter().map(|form| topic::route(&self.settings, form)).collect::<Result<_>>()?;
        let mut client = match parcel.abort.run_until_cancelled(self.client()).await {
            Some(Ok(client)) => client,
            failed => return Ok(FiringResult::unreached(parcel, failed.and_then(Result::err))),
        };
        let mut left = parcel.places.clone();
        let mut taken = PayloadSize::default();
        let mut refused = Vec::new();
        let mut failure = None;
        let began = Instant::now();
        let mut succeeding = Duration::ZERO;
        while !left.is_empty() && refused.is_empty() && failure.is_none() {
            let next = async {
                let wave = MessageGroup::take(&mut left, parcel.contents, &routes, &self.settings.address.protocol)?;
                parcel.confirm_lease().await.map(|()| wave)
            };
            let wave = match next.await {
                Err(_) if taken.rows > 0 => break,
                wave => wave?,
            };
            let size = wave.size;
            match self.publish(&mut *client, wave, parcel).await {
                Ok(own) => {
                    succeeding = began.elapsed();
                    refused.extend(own.into_iter().map(|own| RefusedRow { row: taken.rows + own.row, ..own }));
                    taken = PayloadSize { rows: taken.rows + size.rows, bytes: taken.bytes + size.bytes };
                }
                Err(answer) => {
                    let took = Some(began.elapsed() - succeeding);
                    failure =
                        Some(FiringResult { answer: DestinationAnswer { took, ..answer }, size, pages: Vec::new() });
                }
            }
        }
        if failure.is_none() || client.blockage().is_some() {
            self.idle().push(client);
        }
        let answer = DestinationAnswer { took: Some(succeeding), ..report::success_but(refused, taken.rows) };
        let success = (taken.rows > 0).then_some(FiringResult { answer, size: taken, pages: Vec::new() });
        Ok(success.into_iter().chain(failure).collect())
    }

    async fn close(&self) {
        self.idle().clear();
    }
}
