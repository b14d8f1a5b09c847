//! Who gets the changes, and in what form.

mod aws;
mod guard;
mod http;
mod output;
pub mod payload;
mod program;
mod report;
mod script;
mod search;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub use search::{Search, Tactics};

use crate::config::{Config, DestinationSettings, Trigger};
use crate::ledger::Lease;
use crate::model::{Answer, Places, Result};
use crate::spool::Spool;
use payload::Payload;

/// The changes of one firing.
pub struct Parcel<'a> {
    pub firing: &'a str,
    pub spool: &'a Spool,
    pub places: &'a Places,
    pub lease: &'a Lease,
    pub attempt: i32,
    /// Whether nothing waits behind them.
    pub is_last: bool,
    /// Changes whenever equal content would be a new change rather than a retry.
    pub generation: String,
    /// Cancelled when the firing must end now: at a forced stop, or when the lease is lost.
    pub abort: &'a CancellationToken,
    /// Cancelled when the runner is asked to stop.
    pub shutdown: &'a CancellationToken,
}

/// How a firing ended, for the first `rows` of its parcel.
pub struct Sent {
    pub answer: Answer,
    pub rows: usize,
    pub bytes: u64,
}

#[async_trait]
pub trait Destination: Send + Sync {
    /// Finds what would keep a firing from starting, without sending anything.
    fn check(&self) -> Result<()>;

    /// Returns only when the receiver is no longer at work on the changes, as far as can be known.
    /// An error says that none was sent.
    async fn send(&self, parcel: &Parcel<'_>) -> Result<Sent>;

    /// Ends whatever it keeps between firings.
    async fn close(&self) {}
}

pub fn of(trigger: &Arc<Trigger>, config: &Arc<Config>) -> Box<dyn Destination> {
    match &trigger.destination {
        DestinationSettings::Script(settings) => {
            let script = script::Script::new(trigger, settings, config);
            if settings.is_worker { Box::new(worker::Workers::new(script)) } else { Box::new(script) }
        }
        DestinationSettings::Http(settings) => Box::new(http::Http::new(trigger, settings)),
    }
}

impl Parcel<'_> {
    /// Also confirms the lease, which is the last thing before a receiver gets it.
    async fn payload(&self, trigger: &Trigger) -> Result<Payload> {
        let payload = Payload::write(trigger, self.spool, self.places)?;
        crate::failpoint::reach("written");
        self.lease.confirm().await.map(|()| payload)
    }

    /// What a receiver is told beside `payload`, by names such as `row_count`.
    fn facts(&self, trigger: &Trigger, payload: &Payload) -> [(&'static str, Value); 10] {
        let columns: Vec<&str> = self.spool.layout.fields.iter().map(|field| field.name.as_str()).collect();
        [
            ("trigger", json!(trigger.name)),
            ("table", json!(trigger.table().map(|table| table.name.plain()).unwrap_or_default())),
            ("firing_id", json!(self.firing)),
            ("execution_ids", json!(self.lease.triple.to_string())),
            ("columns", json!(columns)),
            ("row_count", json!(payload.rows)),
            ("payload_bytes", json!(payload.bytes)),
            ("format", json!(trigger.format.name())),
            ("attempt", json!(self.attempt)),
            ("last_batch", json!(u8::from(self.is_last && payload.rows == self.places.len()))),
        ]
    }
}

impl Sent {
    fn of(payload: &Payload, answer: Answer) -> Self {
        Self { answer, rows: payload.rows, bytes: payload.bytes }
    }
}

/// A fact as a variable or a header has it.
fn as_text(fact: &Value) -> String {
    fact.as_str().map_or_else(|| fact.to_string(), String::from)
}

async fn expiry(timeout: Option<Duration>) {
    match timeout {
        Some(timeout) => tokio::time::sleep(timeout).await,
        None => std::future::pending().await,
    }
}
