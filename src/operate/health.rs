//! Works out a trigger's state and its problems, from what the ledger has of it and a count of its rows.
//! Nothing here does any I/O.

use std::sync::Arc;

use bytesize::ByteSize;

use super::report::LongFiring;
use super::{DisplayState, Problem, ProblemKind, ShownGap, SilentRunner, TriggerReport, time};
use crate::config::{Trigger, WakeMode};
use crate::db::log::LogLag;
use crate::engine::UNKNOWN_CAUSE;
use crate::ledger::{
    DeliveryDelay, Gap, LockRow, RunningFiring, STOPPED, SetAsideSummary, StoredDiagnosis, TriggerState, TriggerTimers,
    unpacked_keys,
};
use crate::model::{Result, counted};
use crate::source::Backlog;

/// A log that is this far behind is lagging.
const LAG_BYTES: u64 = 256 << 20;
/// A runner that has not tried a failed batch this long after its time has found its rows gone.
const RETRIED_WITHIN: i64 = 10_000;

#[derive(Default)]
pub struct TriggerHealth {
    pub state: TriggerState,
    pub is_attended: bool,
    pub is_running: bool,
    /// The last runner that had it and fell silent.
    pub silence: Option<Arc<SilentRunner>>,
    pub diagnosed: StoredDiagnosis,
    pub timer: TriggerTimers,
    pub lock: Option<LockRow>,
    pub under_way: Vec<RunningFiring>,
    pub gaps: Vec<Gap>,
    pub set_aside: SetAsideSummary,
    pub failing_since: Option<i64>,
    /// Why the last runner that tried could not listen for its notifications.
    pub listen_failure: Option<String>,
    /// What the ledger has of its copy's audit.
    pub audit: Option<Vec<u8>>,
    pub delivery_delay: Option<DeliveryDelay>,
    /// When the count of its rows began, unless that was just now.
    pub counted_at: Option<i64>,
}

impl TriggerHealth {
    pub fn report(
        &self,
        name: &str,
        trigger: Option<&Trigger>,
        counted: Option<&Result<Backlog>>,
        now: i64,
    ) -> TriggerReport {
        let state = &self.state;
        let is_enabled = trigger.is_none_or(|trigger| trigger.enabled);
        let SetAsideSummary { queued, retrying, held, parked, .. } = self.set_aside;
        let backlog = counted.and_then(|counted| counted.as_ref().ok());
        let lag = backlog.and_then(|backlog| backlog.lag);
        let journal = backlog.and_then(|backlog| backlog.journal);
        let waiting = backlog.filter(|_| lag.is_none()).map(|backlog| match backlog.parked {
            Some(_) => backlog.waiting,
            None if backlog.holds_set_aside => backlog.waiting.saturating_sub(parked),
            None => backlog.waiting + queued + retrying + held,
        });
        // That no row stood, or none was parked, before the last firing says nothing of the present.
        let is_outdated = self.counted_at.is_some_and(|at| Some(at) <= state.last_firing_at.max(state.last_error_at));
        let waiting = waiting.filter(|rows| *rows > 0 || !is_outdated || state.failures == 0);
        let has_other_work = backlog.is_some_and(|backlog| backlog.claimed > 0 || backlog.backfilled.is_some());
        let stands = waiting.map(|waiting| waiting > 0 || has_other_work);
        let counted_parked = backlog.and_then(|backlog| backlog.parked).filter(|rows| !is_outdated || *rows > parked);
        let paused = state.paused && self.timer.paused_until.is_none_or(|until| until > now);
        let schedule = trigger.and_then(|trigger| trigger.schedule.as_ref()).filter(|_| is_enabled);
        let served = if self.timer.schedule.is_empty() { now } else { self.timer.scheduled_through };
        let breakage = self.breakage(counted).filter(|_| is_enabled);
        let is_manual = trigger.is_some_and(Trigger::is_manual);
        let first_seen = backlog.and_then(|backlog| backlog.oldest_at).or(state.waiting_since);
        let waiting_since = first_seen.into_iter().chain(self.set_aside.retrying_since).min();
        let mut report = TriggerReport {
            name: name.into(),
            state: DisplayState::Disabled,
            problems: Vec::new(),
            paused_until: self.timer.paused_until.filter(|_| paused),
            next_run_at: schedule.and_then(|schedule| schedule.next_after(served)),
            under_way: self.under_way.iter().map(long_firing).collect(),
            claimed: backlog.map(|backlog| backlog.claimed),
            parked: counted_parked.unwrap_or(parked),
            counted_at: self.counted_at.filter(|_| backlog.is_some()),
            backlog_seconds: waiting_since.filter(|_| stands != Some(false)).map(|since| (now - since).max(0) / 1000),
            lag_bytes: lag.map(|lag| lag.behind),
            retained_bytes: lag.map(|lag| lag.retained),
            journal_bytes: journal.map(|journal| journal.bytes),
            backfilled_rows: backlog.and_then(|backlog| backlog.backfilled),
            backfill_total_rows: backlog.and_then(|backlog| backlog.backfill_total),
            delivery_seconds: self.delivery_delay.map(|delay| delay.milliseconds as f64 / 1000.0),
            delivered_at: self.delivery_delay.map(|delay| delay.delivered_at),
            audit: None,
            mends: Vec::new(),
            waits_to_be_fired: is_manual && !self.is_running && waiting > Some(0),
            verified_at: None,
            lack_of_load: None,
            failures_in_a_row: state.failures,
            retry_at: Some(state.retry_at).filter(|at| *at > now && state.failures > 0),
            next_try_at: None,
            last_firing_at: state.last_firing_at,
            last_outcome: state.last_outcome.clone(),
            last_success_at: state.last_success_at,
            error: breakage.as_ref().map(|problem| problem.cause.clone()).or(state.last_error.clone()),
            error_at: breakage.as_ref().map_or(state.last_error_at, |problem| problem.since),
            pool_in_use: 0,
            pool_triples: 0,
            warnings: self.diagnosed.warnings.lines().filter(|_| is_enabled).map(String::from).collect(),
            gaps: self.gaps.iter().map(|gap| ShownGap::of(gap, trigger)).collect(),
            paused,
            waiting,
            retrying,
            held,
        };
        if is_enabled {
            let is_untried = self.is_running || paused || !self.is_attended || schedule.is_some();
            let is_recent = state.retry_at.max(state.called_at) + RETRIED_WITHIN > now;
            let has_failed = state.failures > 0 && stands.unwrap_or(is_untried || is_recent);
            let of_rows = self
                .set_aside
                .next_try_at
                .and_then(|at| if schedule.is_some() { report.next_run_at } else { Some(at) });
            report.next_try_at = report.retry_at.or(of_rows).filter(|at| *at > now && self.is_attended && !paused);
            let absence = self.absence().filter(|_| !is_manual);
            let last_run = self.last_run().filter(|_| breakage.is_none() && stands != Some(false));
            let failure = last_run.or(self.failure(&report, has_failed, is_manual, now));
            let parked = self.parked(&report);
            report.problems.extend(breakage.into_iter().chain(self.stall(name, trigger, now)).chain(self.locked()));
            report.problems.extend(failure.into_iter().chain(parked).chain(absence));
            report.state = self.state_of(&report);
        }
        let gaps = Vec::from_iter(report.gaps.iter().map(ShownGap::problem));
        let lagging = lag.and_then(near_limit).or(far_behind(&report)).or(self.unwoken(trigger));
        let lagging = lagging.or(journal.and_then(super::following::near_limit));
        report.problems.extend(gaps.into_iter().chain(lagging));
        if let Some(trigger) = trigger {
            super::audit::add_to(&mut report, trigger, self.audit.as_deref());
        }
        report
    }

    fn state_of(&self, report: &TriggerReport) -> DisplayState {
        match () {
            () if report.has(ProblemKind::Broken) => DisplayState::Broken,
            () if self.is_running => DisplayState::Running,
            () if report.paused => DisplayState::Paused,
            () if report.has(ProblemKind::NoRunner) => DisplayState::NoRunner,
            () if report.has(ProblemKind::Failing) && report.retry_at.is_some() && self.is_attended => {
                DisplayState::BackingOff
            }
            () if report.has(ProblemKind::Failing) || report.has(ProblemKind::Parked) => DisplayState::Failing,
            () if report.has(ProblemKind::Locked) => DisplayState::Blocked,
            () => DisplayState::Idle,
        }
    }

    fn breakage(&self, counted: Option<&Result<Backlog>>) -> Option<Problem> {
        let state = &self.state;
        let found = &self.diagnosed;
        let is_stopped = state.trouble.as_ref().is_some_and(|trouble| trouble.starts_with(STOPPED));
        let next = match () {
            () if is_stopped => format!("Once that is mended, `rowcall fire {}` goes on", state.name),
            () if self.is_attended => "The runner goes on by itself once that is mended".into(),
            () => "Once that is mended, the next run goes on".into(),
        };
        // With no runner to clear it, only an error that stopped the trigger still counts.
        let trouble = state.trouble.clone().filter(|_| self.is_attended || is_stopped);
        let trouble = trouble.or_else(|| Some(counted?.as_ref().err()?.to_string()));
        // A diagnosis knows the cause and the mend, where a firing may have met only the effect.
        let diagnosed = found.problem.clone().map(|problem| (problem, found.problem_since));
        let (cause, since) = diagnosed.or(trouble.map(|trouble| (trouble, state.trouble_since)))?;
        Some(Problem::new(ProblemKind::Broken, since, cause, next))
    }

    /// The error that the last run ended with, while there is no runner to try again.
    fn last_run(&self) -> Option<Problem> {
        let trouble = self.state.trouble.as_ref().filter(|_| !self.is_attended)?;
        Some(Problem::new(ProblemKind::Failing, self.state.trouble_since, trouble, "The next try is at the next run"))
    }

    fn stall(&self, name: &str, trigger: Option<&Trigger>, now: i64) -> Option<Problem> {
        let firing = self.under_way.iter().find(|firing| firing.stalls_at <= now)?;
        let cause = format!("{} has not ended", long_firing(firing));
        let limit = match trigger.and_then(|trigger| trigger.timeout) {
            Some(timeout) => format!("It times out after {}", time::span(crate::ledger::millis(timeout))),
            None => "It has no `timeout`".into(),
        };
        let fate = trigger.map(|own| format!(", and its rows {}", own.fate_of_interrupted_rows())).unwrap_or_default();
        let next = format!("{limit}. `rowcall interrupt {name}` ends it now{fate}");
        Some(Problem {
            keys: unpacked_keys(&firing.row_keys),
            ..Problem::new(ProblemKind::Stalled, Some(firing.began_at), cause, next)
        })
    }

    fn locked(&self) -> Option<Problem> {
        let lock = self.lock.as_ref()?;
        let next = "It goes on by itself once that transaction ends, and the other rows are not held up";
        Some(Problem {
            keys: unpacked_keys(&lock.row_keys),
            ..Problem::new(ProblemKind::Locked, Some(lock.since), &lock.cause, next)
        })
    }

    fn failure(&self, report: &TriggerReport, has_failed: bool, is_manual: bool, now: i64) -> Option<Problem> {
        let state = &self.state;
        let rows = &self.set_aside;
        let (cause, count) = match () {
            () if has_failed => (state.last_error.clone()?, String::new()),
            () if rows.retrying > 0 => (rows.retrying_error.clone(), format!(" of {}", counted(rows.retrying, "row"))),
            () => return None,
        };
        let when = match report.next_try_at {
            Some(at) => format!("is in {}", time::span(at - now)),
            None if self.is_running => "is under way".into(),
            None if report.paused => "is when it is resumed".into(),
            None if !self.is_attended => "is at the next run".into(),
            None if is_manual && !has_failed => "is when it is fired".into(),
            None => "is at the next poll".into(),
        };
        let of_batch = self.failing_since.or(state.last_error_at).filter(|_| has_failed);
        let since = of_batch.into_iter().chain(rows.retrying_since).min();
        Some(Problem::new(ProblemKind::Failing, since, cause, format!("The next try{count} {when}")))
    }

    fn parked(&self, report: &TriggerReport) -> Option<Problem> {
        let TriggerReport { name, parked: parked @ 1.., .. } = report else { return None };
        let cause = match (parked, self.set_aside.parked, &self.set_aside.parked_error) {
            (_, 0, _) => format!("{}, and {UNKNOWN_CAUSE}", counted(*parked, "row")),
            (1, _, error) => format!("1 row: {error}"),
            (_, _, error) => format!("{parked} rows. One of them failed with: {error}"),
        };
        let next = format!(
            "Once the cause is mended, `rowcall requeue {name}` sends parked rows again, and `rowcall discard {name} --key KEY` gives one up"
        );
        Some(Problem::new(ProblemKind::Parked, self.set_aside.parked_since, cause, next))
    }

    fn unwoken(&self, trigger: Option<&Trigger>) -> Option<Problem> {
        let is_listening = self.is_attended && trigger.is_some_and(|trigger| trigger.wake == WakeMode::Notify);
        let cause = format!("its runner cannot LISTEN: {}", self.listen_failure.as_ref().filter(|_| is_listening)?);
        Some(Problem::new(ProblemKind::Lagging, None, cause, "Until that is mended, it polls only at its `interval`"))
    }

    /// It has a time only if a runner fell silent.
    fn absence(&self) -> Option<Problem> {
        let cause = self.silence.as_ref().map_or("no `rowcall run` has it".into(), |silence| silence.cause());
        let since = self.silence.as_ref().map(|silence| silence.since);
        (!self.is_attended)
            .then(|| Problem::new(ProblemKind::NoRunner, since, cause, "Changes wait until a runner is started"))
    }
}

fn long_firing(row: &RunningFiring) -> LongFiring {
    LongFiring {
        id: row.firing_id.clone(),
        runner: row.runner.clone(),
        pid: row.process_id,
        began_at: Some(row.began_at),
    }
}

fn near_limit(lag: LogLag) -> Option<Problem> {
    let retained = lag.retained;
    let limit = lag.limit.filter(|limit| retained >= limit / 2)?;
    let cause = format!("its slot retains {}, and max_slot_wal_keep_size is {}", ByteSize(retained), ByteSize(limit));
    let next = "Past that limit the server gives the slot up, and changes are lost. Let the trigger catch up, end any long transaction, or raise the limit";
    Some(Problem::new(ProblemKind::Lagging, None, cause, next))
}

fn far_behind(report: &TriggerReport) -> Option<Problem> {
    let cause =
        format!("it is {} behind the end of the log", ByteSize(report.lag_bytes.filter(|lag| *lag >= LAG_BYTES)?));
    Some(Problem::new(
        ProblemKind::Lagging,
        None,
        cause,
        "Until it catches up, PostgreSQL's disk fills, and MySQL may purge what is unread",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_000_000;

    fn failed_at(time: i64) -> TriggerHealth {
        let state = TriggerState {
            failures: 2,
            retry_at: time + 1000,
            last_error: Some("exit 1".into()),
            ..TriggerState::default()
        };
        TriggerHealth { state, is_attended: true, ..TriggerHealth::default() }
    }

    fn label(health: &TriggerHealth, backlog: Option<Backlog>) -> String {
        health.report("t", None, backlog.map(Ok).as_ref(), NOW).label()
    }

    #[test]
    fn a_failed_batch_counts_until_a_success_or_until_its_rows_are_gone() {
        let waiting = |waiting| Some(Backlog { waiting, ..Backlog::default() });
        assert_eq!(label(&failed_at(NOW), None), "backing off");
        assert_eq!(label(&failed_at(NOW - 2000), None), "failing");
        assert_eq!([waiting(1), waiting(0), None].map(|rows| label(&failed_at(0), rows)), ["failing", "idle", "idle"]);
        assert_eq!(label(&TriggerHealth { is_running: true, ..failed_at(0) }, None), "running, failing");
        assert_eq!(label(&TriggerHealth { is_attended: false, ..failed_at(0) }, None), "no runner, failing");
    }

    #[test]
    fn a_count_from_before_the_last_firing_hides_no_failure() {
        let nothing = Some(Backlog { parked: Some(0), ..Backlog::default() });
        let mut health = TriggerHealth { counted_at: Some(NOW - 30_000), ..failed_at(NOW) };
        health.state.last_firing_at = Some(NOW - 40_000);
        assert_eq!(label(&health, nothing), "idle");
        health.state.last_firing_at = Some(NOW);
        assert_eq!(label(&health, nothing), "backing off");
        let report = health.report("t", None, nothing.map(Ok).as_ref(), NOW);
        assert!(report.waiting.is_none() && report.notes(NOW)[0].contains("were counted"));
        health.state.failures = 0;
        health.set_aside.parked = 1;
        assert_eq!(label(&health, nothing), "failing");
    }

    #[test]
    fn a_log_that_is_far_behind_is_lagging() {
        let behind = |behind| {
            Some(Backlog { lag: Some(LogLag { behind, retained: behind, limit: None }), ..Backlog::default() })
        };
        let attended = TriggerHealth { is_attended: true, ..TriggerHealth::default() };
        assert_eq!([LAG_BYTES - 1, LAG_BYTES].map(|lag| label(&attended, behind(lag))), ["idle", "idle, lagging"]);
    }
}
