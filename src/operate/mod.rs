//! What the commands, the dashboard and the alerts share.

mod audit;
mod following;
mod gap;
mod health;
mod overview;
mod probe;
mod problem;
mod report;
mod steer;
pub mod time;

pub use gap::ShownGap;
pub use overview::{LedgerOverview, REST_FACTOR, SilentRunner, count};
pub use probe::probe;
pub use problem::{Problem, ProblemKind};
pub use report::{DisplayState, TriggerReport};
pub use steer::{discard, fire, interrupt, pause, resume};

use serde::Serialize;

use crate::ledger::{Firing, Ledger};
use crate::model::{Event, Result, SetAsideChange};

/// A row that has failed alone, as listings show it.
#[derive(Serialize)]
pub struct FailingRow {
    pub key: String,
    pub event: Event,
    pub parked: bool,
    /// Those of its failures that count towards parking it, which those in an outage do not.
    pub attempts: i32,
    pub failures: i32,
    #[serde(serialize_with = "time::serialize")]
    pub since: Option<i64>,
    pub error: String,
}

impl FailingRow {
    pub fn state(&self) -> &'static str {
        if self.parked { "parked" } else { "retrying" }
    }
}

impl From<SetAsideChange> for FailingRow {
    fn from(record: SetAsideChange) -> Self {
        let parked = record.is_parked();
        let SetAsideChange { item, attempts, failures, since, error, .. } = record;
        Self { key: item.key.to_string(), event: item.event, parked, attempts, failures, since: Some(since), error }
    }
}

/// Why a firing failed, with the script's last word.
pub fn failure_of(firing: &Firing) -> String {
    match crate::model::DestinationAnswer::listed(&firing.output).lines().rfind(|line| !line.trim().is_empty()) {
        Some(last) if !firing.reason.is_empty() => format!("{}: {last}", firing.reason),
        _ => firing.reason.clone(),
    }
}

/// Why a search of the history for a key may have found nothing.
pub async fn about_keys(ledger: &Ledger, trigger: Option<&str>) -> Result<&'static str> {
    if let Some(name) = trigger
        && ledger.trigger_state(name).await?.0.last_firing_at.is_some()
        && !ledger.has_keys(name).await?
    {
        return Ok(
            "The history has no keys of this trigger, so it cannot tell whether that row was sent. A table with no primary key needs `key-columns` for that.",
        );
    }
    Ok("A key is its values alone, as in 4711 or 7,EU, or public.orders,7 if the trigger has several tables.")
}
