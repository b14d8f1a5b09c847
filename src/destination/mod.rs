//! Who gets the payload.

mod aws;
mod guard;
mod http;
mod output;
mod program;
mod script;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, DestinationSettings, Trigger};
use crate::model::{Answer, Result};
use crate::payload::Payload;

/// One firing's payload, with its facts.
pub struct Parcel<'a> {
    pub firing: &'a str,
    pub payload: Payload,
    /// By name, such as `ROW_COUNT`.
    pub facts: Vec<(&'static str, String)>,
    /// Changes whenever equal content would be a new change rather than a retry.
    pub generation: String,
    /// Cancelled when the delivery must end now: at a forced stop, or when the lease is lost.
    pub abort: &'a CancellationToken,
    /// Cancelled when the runner is asked to stop.
    pub shutdown: &'a CancellationToken,
}

#[async_trait]
pub trait Destination: Send + Sync {
    /// Finds what would keep a delivery from starting, without delivering.
    fn check(&self) -> Result<()>;

    /// Returns only when the receiver is no longer at work on the payload, as far as can be known.
    async fn deliver(&self, parcel: Parcel<'_>) -> Answer;
}

pub fn of(trigger: &Arc<Trigger>, config: &Arc<Config>) -> Box<dyn Destination> {
    match &trigger.destination {
        DestinationSettings::Script(settings) => Box::new(script::Script::new(trigger, settings, config)),
        DestinationSettings::Http(settings) => Box::new(http::Http::new(trigger, settings)),
    }
}

async fn expiry(timeout: Option<Duration>) {
    match timeout {
        Some(timeout) => tokio::time::sleep(timeout).await,
        None => std::future::pending().await,
    }
}
