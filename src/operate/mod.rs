//! What the commands and the dashboard both show and do.

mod gap;
mod overview;
mod probe;
mod requeue;
pub mod time;
pub mod verify;

pub use gap::ShownGap;
pub use overview::{Overview, Report, State, count};
pub use probe::probe;
pub use requeue::requeue;

use serde::Serialize;

use crate::ledger::Firing;
use crate::model::{Event, SetAside};

/// A row that has failed alone, as listings show it.
#[derive(Serialize)]
pub struct FailingRow {
    pub key: String,
    pub event: Event,
    pub parked: bool,
    pub attempts: i32,
    #[serde(serialize_with = "time::serialize")]
    pub since: Option<i64>,
    pub error: String,
}

impl From<SetAside> for FailingRow {
    fn from(record: SetAside) -> Self {
        let parked = record.is_parked();
        let SetAside { item, attempts, since, error, .. } = record;
        Self { key: item.key.to_string(), event: item.event, parked, attempts, since: Some(since), error }
    }
}

/// Why a firing failed, with the script's last word.
pub fn failure_of(firing: &Firing) -> String {
    match firing.output.lines().rfind(|line| !line.trim().is_empty()) {
        Some(last) if !firing.reason.is_empty() => format!("{}: {last}", firing.reason),
        _ => firing.reason.clone(),
    }
}
