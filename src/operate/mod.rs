//! What the commands, the dashboard and the alerts share.

mod audit;
pub mod backfill;
mod failing_rows;
mod fate;
mod following;
mod gap;
mod health;
mod overview;
mod probe;
mod problem;
mod readiness;
pub mod replay;
mod report;
mod steer;
pub mod time;
pub mod verify;

pub use failing_rows::{FailingRow, FailingRows};
pub use fate::{RowAnswer, RowFate, RowFinder, RowState};
pub use gap::{ShownGap, dismiss};
pub use overview::{LedgerOverview, REST_FACTOR, SilentRunner, count};
pub use probe::probe;
pub use problem::{Problem, ProblemKind};
pub use readiness::why_not_ready;
pub use report::{DisplayState, TriggerReport};
pub use steer::{discard, fire, interrupt, pause, resume};

/// Tells a person how some work that they have asked for is going: at a terminal, or on the dashboard.
pub trait Reporter: Send + Sync {
    fn say(&self, line: &str);

    fn warn(&self, line: &str);

    /// If not, nothing is counted just to show progress.
    fn shows_progress(&self) -> bool;

    fn progress(&self, rows: u64, total: u64);
}
