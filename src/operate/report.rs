//! All that there is to say of one trigger, as `status`, the dashboard, the metrics and the alerts say it.

use serde::Serialize;

use super::{Problem, ProblemKind, ShownGap, time};
use crate::engine::audit::AuditProgress;
use crate::model::counted;

/// A count of more milliseconds ago is shown with its age.
const OLD_COUNT: i64 = 15_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DisplayState {
    Broken,
    BackingOff,
    Failing,
    Blocked,
    NoRunner,
    Paused,
    Running,
    Idle,
    Disabled,
}

impl DisplayState {
    pub fn name(self) -> &'static str {
        ["broken", "backing off", "failing", "blocked", "no runner", "paused", "running", "idle", "disabled"]
            [self as usize]
    }
}

/// A firing that has been running for some seconds.
#[derive(Debug, Clone, Serialize)]
pub struct LongFiring {
    pub id: String,
    pub runner: String,
    /// The script's.
    pub pid: Option<i64>,
    #[serde(serialize_with = "time::serialize")]
    pub began_at: Option<i64>,
}

impl std::fmt::Display for LongFiring {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let process = self.pid.map(|pid| format!("process {pid}, ")).unwrap_or_default();
        write!(f, "the firing {} ({process}runner {})", self.id, self.runner)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct ShownMend {
    #[serde(serialize_with = "time::serialize")]
    pub at: Option<i64>,
    pub firing: String,
    pub what: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct TriggerReport {
    pub name: String,
    pub state: DisplayState,
    /// The most urgent first.
    pub problems: Vec<Problem>,
    pub paused: bool,
    #[serde(serialize_with = "time::serialize")]
    pub paused_until: Option<i64>,
    /// By its schedule.
    #[serde(serialize_with = "time::serialize")]
    pub next_run_at: Option<i64>,
    pub under_way: Vec<LongFiring>,
    /// None if the rows could not be counted, as those of a log never can.
    pub waiting: Option<u64>,
    pub claimed: Option<u64>,
    /// For a count that was taken earlier, as the dashboard's are.
    #[serde(skip)]
    pub counted_at: Option<i64>,
    /// Rows that failed alone and are tried again. They are among the waiting.
    pub retrying: u64,
    /// Rows that wait behind one of those, or behind a parked one. They are among the waiting too.
    pub held: u64,
    pub parked: u64,
    pub backlog_seconds: Option<i64>,
    /// For a log: how much of it lies past the trigger's position, and how much the server keeps.
    pub lag_bytes: Option<u64>,
    pub retained_bytes: Option<u64>,
    /// For a capture: what its journal holds.
    pub journal_bytes: Option<u64>,
    /// While a backfill is under way: the rows that it has passed.
    pub backfilled_rows: Option<u64>,
    /// About how many it has in all.
    pub backfill_total_rows: Option<u64>,
    /// Where the source knows when a change was committed: how long the last batch took from there to its delivery.
    pub delivery_seconds: Option<f64>,
    #[serde(serialize_with = "time::serialize")]
    pub delivered_at: Option<i64>,
    /// For a copy: a runner's audit that is under way, and the last few mends.
    pub audit: Option<AuditProgress>,
    pub mends: Vec<ShownMend>,
    /// Whether rows wait that only `fire` sends.
    #[serde(skip)]
    pub waits_to_be_fired: bool,
    /// For a copy: when all of it last agreed with its source.
    #[serde(serialize_with = "time::serialize")]
    pub verified_at: Option<i64>,
    /// For a copy that lacks rows, as no backfill has run: a sentence that says so.
    pub lack_of_load: Option<String>,
    pub failures_in_a_row: i32,
    /// For a whole batch.
    #[serde(serialize_with = "time::serialize")]
    pub retry_at: Option<i64>,
    /// For a batch, or for a row that failed alone.
    #[serde(serialize_with = "time::serialize")]
    pub next_try_at: Option<i64>,
    #[serde(serialize_with = "time::serialize")]
    pub last_firing_at: Option<i64>,
    pub last_outcome: Option<String>,
    #[serde(serialize_with = "time::serialize")]
    pub last_success_at: Option<i64>,
    /// What has broken it, or else the last error.
    pub error: Option<String>,
    #[serde(serialize_with = "time::serialize")]
    pub error_at: Option<i64>,
    pub pool_in_use: usize,
    pub pool_triples: i64,
    /// What the diagnosis warns of.
    pub warnings: Vec<String>,
    pub gaps: Vec<ShownGap>,
}

impl TriggerReport {
    pub fn has(&self, kind: ProblemKind) -> bool {
        self.problems.iter().any(|problem| problem.kind == kind)
    }

    /// Whether rows do not get through, though the trigger itself works.
    pub fn is_failing(&self) -> bool {
        [ProblemKind::Stalled, ProblemKind::Locked, ProblemKind::Failing, ProblemKind::Parked]
            .into_iter()
            .any(|kind| self.has(kind))
    }

    /// Its state, with what that alone would hide: `running, stalled`.
    pub fn label(&self) -> String {
        let is_told = matches!(self.state, DisplayState::Broken | DisplayState::BackingOff | DisplayState::Failing);
        let further = [
            ("stalled", self.has(ProblemKind::Stalled)),
            ("failing", !is_told && (self.has(ProblemKind::Failing) || self.has(ProblemKind::Parked))),
            ("paused", self.paused && self.state != DisplayState::Paused),
            ("waits to be fired", self.waits_to_be_fired && self.state == DisplayState::Idle),
            ("differs", self.has(ProblemKind::Differs)),
            ("lagging", self.has(ProblemKind::Lagging)),
            ("with a gap", self.has(ProblemKind::Gap)),
        ];
        let further = further.into_iter().filter(|(_, holds)| *holds).map(|(word, _)| word);
        Vec::from_iter([self.state.name()].into_iter().chain(further)).join(", ")
    }

    /// The rows that are yet to be delivered, and are not parked.
    pub fn undelivered(&self) -> Option<u64> {
        Some(self.waiting? + self.claimed.unwrap_or(0))
    }

    /// How long rows have been waiting.
    pub fn backlog(&self) -> Option<String> {
        self.backlog_seconds.map(|seconds| if seconds == 0 { "new".into() } else { time::span(seconds * 1000) })
    }

    /// Sentences on what it is at, or waits for, where that is no problem.
    pub fn notes(&self, now: i64) -> Vec<String> {
        let when = |at: i64| format!("{}, in {}", time::plain(at), time::span(at - now));
        let old_count = self.counted_at.filter(|at| now - at > OLD_COUNT);
        let running = self.under_way.iter().filter(|_| !self.has(ProblemKind::Stalled));
        let running = running.map(|firing| {
            format!("{firing} has been running for {}", time::span(now - firing.began_at.unwrap_or(now)))
        });
        let backfill = self.backfilled_rows.map(|rows| {
            let total = self.backfill_total_rows.map(|total| format!(" of about {total}")).unwrap_or_default();
            format!("a backfill is under way, and has passed {}{total}", counted(rows, "row"))
        });
        let audit = self.audit.as_ref().map(|AuditProgress { table, compared_rows, further_tables }| {
            let further =
                (*further_tables > 0).then(|| format!(", with {} to go", counted(further_tables, "more table")));
            format!(
                "an audit is under way, and has compared {} of {table}{}",
                counted(compared_rows, "row"),
                further.unwrap_or_default()
            )
        });
        running
            .chain(
                self.waits_to_be_fired
                    .then(|| format!("its schedule is manual, so its rows wait for `rowcall fire {}`", self.name)),
            )
            .chain(backfill)
            .chain(audit)
            .chain(old_count.map(|at| format!("its rows were counted {}", time::ago(at, now))))
            .chain(self.verified_at.map(|at| format!("the copy last agreed with its source {}", time::ago(at, now))))
            .chain(self.lack_of_load.clone())
            .chain(self.journal_bytes.map(|bytes| format!("its journal holds {}", bytesize::ByteSize(bytes))))
            .chain(self.paused_until.map(|until| format!("paused until {}", when(until))))
            .chain(
                self.next_run_at.map(|at| {
                    if at > now { format!("the next run is at {}", when(at)) } else { "a run is due".into() }
                }),
            )
            .collect()
    }
}
