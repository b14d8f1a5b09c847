//! Who gets the changes, and in what form.

mod aws;
mod azure;
mod broker;
mod cache;
mod copy;
mod csv;
mod files;
mod flat;

mod holder;
mod hosts;
mod http;
mod journal;
pub mod notice;
mod output;
pub mod payload;
mod program;
mod redact;
mod redis;
mod report;
mod route;
mod script;
mod vacated;
mod worker;

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use copy::{ComparableRow, ComparedTable, SourceScope, TableCopy, TablePair};
pub use redact::redact;

use crate::config::{Config, DestinationSettings, Trigger};
use crate::db::Databases;
use crate::ledger::{Lease, Ledger, NewPage};
use crate::model::{ChangeIndexes, DestinationAnswer, Error, Finding, Outcome, Result};
use payload::{BatchContents, Payload, PayloadLayout, PayloadSize};

/// For so long after a lease was confirmed, it is not confirmed again. The shortest lease is a second.
const CONFIRMED: Duration = Duration::from_millis(20);

/// The changes of one firing.
pub struct FiringRequest<'a> {
    pub firing: &'a str,
    pub contents: &'a BatchContents<'a>,
    pub places: &'a ChangeIndexes,
    pub lease: &'a Lease,
    /// When the batch last confirmed it.
    pub confirmed: &'a Mutex<Option<Instant>>,
    pub attempt: i32,
    /// Whether nothing waits behind them.
    pub is_last: bool,
    /// Changes whenever equal content would be a new change rather than a retry.
    pub generation: String,
    /// The ID of the script's process, once it has one. Else 0.
    pub process: AtomicU32,
    /// Cancelled when the firing must end now: at a forced stop, when the lease is lost, or at a person's word.
    pub abort: &'a CancellationToken,
    /// Cancelled when the runner is asked to stop.
    pub shutdown: &'a CancellationToken,
}

/// How a firing ended, for the next rows of its parcel.
pub struct FiringResult {
    pub answer: DestinationAnswer,
    pub size: PayloadSize,
    /// What a journal is to get, in the transaction that records the firing.
    pub pages: Vec<NewPage>,
}

#[async_trait]
pub trait Destination: Send + Sync {
    /// Finds what would keep a firing from starting, without sending anything. There is no `form` if
    /// the source cannot be read.
    async fn check(&self, form: Option<&PayloadLayout>) -> Result<Vec<Finding>>;

    /// Comes before a batch is taken. With an error its changes stay in the source, untouched.
    async fn make_room(&self, _ledger: &Ledger) -> Result<()> {
        Ok(())
    }

    /// Sends the parcel's first changes, or all. Each but the last of the endings is a success.
    /// Returns only when the receiver is no longer at work on the changes, as far as can be known.
    /// An error says that none was sent, and `Fault::Rejected` that one of them is to blame.
    async fn send(&self, parcel: &FiringRequest<'_>) -> Result<Vec<FiringResult>>;

    /// Ends whatever it keeps between firings.
    async fn close(&self) {}
}

/// `copies` are the connections for copies to write through.
pub fn of(
    trigger: &Arc<Trigger>,
    config: &Arc<Config>,
    databases: &Databases,
    copies: &Databases,
) -> Box<dyn Destination> {
    match &trigger.destination {
        DestinationSettings::Script(settings) => {
            let script = script::ScriptDestination::new(trigger, settings, config);
            if settings.is_worker { Box::new(worker::WorkerPool::new(script)) } else { Box::new(script) }
        }
        DestinationSettings::Http(settings) => Box::new(http::HttpDestination::new(trigger, settings)),
        DestinationSettings::Broker(settings) => Box::new(broker::BrokerDestination::new(trigger, settings)),
        DestinationSettings::Cache(settings) => Box::new(cache::CacheDestination::new(settings)),
        DestinationSettings::Copy(settings) => Box::new(TableCopy::new(trigger, settings, copies)),
        DestinationSettings::Files(settings) => {
            Box::new(files::FilesDestination::new(settings, databases[&trigger.connection].clone()))
        }
        DestinationSettings::Holder(settings) => {
            let database = databases[&trigger.connection].clone();
            Box::new(holder::HolderDestination { settings: settings.clone(), database })
        }
        DestinationSettings::Journal(_) => {
            Box::new(journal::JournalDestination { trigger: trigger.clone(), config: config.clone() })
        }
    }
}

impl FiringRequest<'_> {
    fn note_process(&self, group: &crate::platform::ProcessGroup) {
        self.process.store(group.leader.id().unwrap_or(0), std::sync::atomic::Ordering::Relaxed);
    }

    /// The last thing before a receiver gets changes.
    async fn confirm_lease(&self) -> Result<()> {
        crate::failpoint::reach("written");
        let confirmed = || self.confirmed.lock().expect("no panic under the lock");
        let now = Instant::now();
        if confirmed().is_none_or(|at| now - at > CONFIRMED) {
            self.lease.confirm().await?;
            *confirmed() = Some(now);
        }
        Ok(())
    }

    /// Also confirms the lease.
    async fn payload(&self) -> Result<Payload> {
        self.payload_within(self.contents.trigger().max_bytes).await
    }

    async fn payload_within(&self, max_bytes: Option<u64>) -> Result<Payload> {
        let payload = self.contents.payload(self.places, max_bytes)?;
        self.confirm_lease().await.map(|()| payload)
    }

    /// That of all its changes. None if they may be from several tables.
    fn form(&self) -> Option<&PayloadLayout> {
        let trigger = self.contents.trigger();
        let mut table = 0;
        if trigger.has_several_tables() && trigger.each_row {
            self.contents
                .spool
                .replay(self.places, |_, change| {
                    table = change.table;
                    Ok(false)
                })
                .ok()?;
        }
        (!trigger.has_several_tables() || trigger.each_row).then(|| &self.contents.forms[table])
    }

    /// What a receiver is told beside a payload, by names such as `row_count`.
    fn facts(&self, size: PayloadSize) -> [(&'static str, Value); 10] {
        let trigger = self.contents.trigger();
        let form = self.form();
        [
            ("trigger", json!(trigger.name)),
            ("table", json!(form.map_or_else(|| trigger.table_name(), PayloadLayout::table_name))),
            ("firing_id", json!(self.firing)),
            ("execution_ids", json!(self.lease.triple.to_string())),
            ("columns", form.iter().flat_map(|form| form.layout.names()).collect()),
            ("row_count", json!(size.rows)),
            ("payload_bytes", json!(size.bytes)),
            ("format", json!(trigger.shaping.format_name())),
            ("attempt", json!(self.attempt)),
            ("last_batch", json!(u8::from(self.is_last && size.rows == self.places.len()))),
        ]
    }

    /// For a server that blames no row by failing, and may have taken the changes all the same.
    async fn in_time_or_unknown<T>(
        &self,
        work: impl Future<Output = Result<T>>,
        named: impl Fn(String) -> String,
    ) -> Result<T, DestinationAnswer> {
        let unknown = |reason| DestinationAnswer {
            may_have_arrived: true,
            ..DestinationAnswer::new(Outcome::TryLater, named(reason))
        };
        match self.in_time(work).await {
            Ok(done) => done.map_err(|error| unknown(error.to_string())),
            Err(answer) if answer.outcome == Outcome::TimedOut => Err(unknown(answer.reason)),
            Err(answer) => Err(answer),
        }
    }

    /// What `work` gives, unless the firing is ended or `timeout` passes first.
    async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, DestinationAnswer> {
        let timeout = self.contents.trigger().timeout;
        tokio::select! {
            done = work => Ok(done),
            () = self.abort.cancelled() => Err(DestinationAnswer::new(Outcome::Interrupted, "stopped by rowcall")),
            () = expiry(timeout) => {
                Err(DestinationAnswer::new(Outcome::TimedOut, format!("no answer within {} s", timeout.unwrap_or_default().as_secs_f64())))
            }
        }
    }
}

impl FiringResult {
    /// The only ending of a firing.
    pub fn of(size: PayloadSize, answer: DestinationAnswer) -> Vec<Self> {
        vec![Self { answer, size, pages: Vec::new() }]
    }

    /// For a firing that has sent nothing, because of `error` or else because it was ended.
    fn unreached(parcel: &FiringRequest<'_>, error: Option<Error>) -> Vec<Self> {
        let reason = error.map_or("stopped by rowcall".into(), |error| error.to_string());
        let size = PayloadSize { rows: parcel.places.len(), bytes: 0 };
        Self::of(size, DestinationAnswer::new(Outcome::TryLater, reason))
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
