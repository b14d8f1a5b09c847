//! Each trigger's state, from the ledger and a count of its rows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::{ShownGap, time};
use crate::config::{Config, Trigger};
use crate::db::Databases;
use crate::ledger::{Diagnosed, Gap, LeaseRow, Ledger, STOPPED, SetAsideCounts, TriggerState};
use crate::model::Result;
use crate::source::backfill::Request;
use crate::source::{self, Backlog, Diagnosis};

/// The most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Broken,
    BackingOff,
    NoRunner,
    Paused,
    Running,
    Idle,
    Disabled,
}

impl State {
    pub fn name(self) -> &'static str {
        ["broken", "backing off", "no runner", "paused", "running", "idle", "disabled"][self as usize]
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Report {
    pub name: String,
    pub state: State,
    pub paused: bool,
    /// None if the rows could not be counted, as those of a log never can.
    pub waiting: Option<u64>,
    pub claimed: Option<u64>,
    /// Rows that failed alone and are tried again. They are among the waiting.
    pub retrying: u64,
    /// Rows that wait behind one of those, or behind a parked one. They are among the waiting too.
    pub held: u64,
    pub parked: u64,
    pub backlog_seconds: Option<i64>,
    /// For a log: how much of it lies past the trigger's position, and how much the server keeps.
    pub lag_bytes: Option<u64>,
    pub retained_bytes: Option<u64>,
    /// While a backfill is under way: the rows that it has passed.
    pub backfilled_rows: Option<u64>,
    pub failures_in_a_row: i32,
    #[serde(serialize_with = "time::serialize")]
    pub retry_at: Option<i64>,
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

impl Report {
    /// Whether its error is more than history.
    pub fn is_troubled(&self) -> bool {
        self.state == State::Broken || self.failures_in_a_row > 0 || self.retrying + self.parked > 0
    }
}

/// The ledger at one moment.
pub struct Overview {
    pub now: i64,
    /// Each as its host and process ID.
    pub runners: Vec<String>,
    pub pool_in_use: usize,
    pub pool_triples: i64,
    states: HashMap<String, TriggerState>,
    leases: HashMap<String, Vec<LeaseRow>>,
    attended: HashSet<String>,
    set_aside: HashMap<String, SetAsideCounts>,
    diagnoses: HashMap<String, Diagnosed>,
    gaps: Vec<Gap>,
}

pub async fn count(
    trigger: &Arc<Trigger>,
    config: &Arc<Config>,
    databases: &Databases,
    ledger: &Ledger,
) -> Option<Result<Backlog>> {
    let counting = async {
        let backlog = source::of(trigger, config, databases, ledger).backlog().await?;
        let requests =
            if trigger.takes_backfill_requests() { Request::all(ledger, &trigger.name).await? } else { Vec::new() };
        Ok(Backlog { backfilled: requests.first().map(|request| request.rows), ..backlog })
    };
    if trigger.enabled { Some(counting.await) } else { None }
}

impl Overview {
    pub async fn read(ledger: &Ledger, config: &Config) -> Result<Self> {
        let (runners, all) = (ledger.runners().await?, ledger.leases().await?);
        let (pool_in_use, mut leases) = (all.len(), HashMap::<_, Vec<_>>::new());
        all.into_iter().for_each(|lease| leases.entry(lease.trigger_name.clone()).or_default().push(lease));
        Ok(Self {
            now: ledger.now().await?,
            states: ledger.trigger_states().await?.into_iter().map(|state| (state.name.clone(), state)).collect(),
            set_aside: ledger.set_aside_counts().await?,
            diagnoses: ledger.findings().await?.into_iter().map(|found| (found.trigger_name.clone(), found)).collect(),
            gaps: ledger.gaps(None).await?,
            attended: runners.iter().flat_map(|runner| runner.triggers.split(' ')).map(String::from).collect(),
            runners: runners.into_iter().map(|runner| runner.host).collect(),
            pool_triples: config.pool.triples(),
            pool_in_use,
            leases,
        })
    }

    /// Goes by a diagnosis that is newer than the ledger's.
    pub fn set_diagnosis(&mut self, trigger: &str, diagnosis: &Diagnosis) {
        let known = self.diagnoses.entry(trigger.into()).or_default();
        known.problem = diagnosis.problem();
        known.warnings = diagnosis.warnings();
    }

    pub fn is_attended(&self, trigger: &str) -> bool {
        self.attended.contains(trigger)
    }

    pub fn report(&self, trigger: &Trigger, counted: Option<&Result<Backlog>>) -> Report {
        let (name, unknown) = (&trigger.name, TriggerState::default());
        let state = self.states.get(name).unwrap_or(&unknown);
        let live = || {
            self.leases
                .get(name)
                .into_iter()
                .flatten()
                .filter(|lease| lease.slot.is_some() && !lease.handed_over && lease.expires_at > self.now)
        };
        // With no runner to clear it, only an error that stopped the trigger still counts.
        let trouble = state.trouble.clone().filter(|trouble| self.is_attended(name) || trouble.starts_with(STOPPED));
        let trouble = trouble.map(|trouble| (trouble, state.trouble_since));
        // A diagnosis knows the cause and the mend, where a firing may have met only the effect.
        let diagnosed = self.diagnoses.get(name).filter(|_| trigger.enabled);
        let trouble = diagnosed.and_then(|found| Some((found.problem.clone()?, found.problem_since))).or(trouble);
        let trouble = trouble.or_else(|| Some((counted?.as_ref().err()?.to_string(), state.trouble_since)));
        let shown = match () {
            () if !trigger.enabled => State::Disabled,
            () if trouble.is_some() => State::Broken,
            () if live().next().is_some() => State::Running,
            () if state.paused => State::Paused,
            () if !self.is_attended(name) => State::NoRunner,
            () if state.failures > 0 && state.retry_at > self.now => State::BackingOff,
            () => State::Idle,
        };
        let SetAsideCounts { queued, retrying, held, parked } = self.set_aside.get(name).copied().unwrap_or_default();
        let backlog = counted.and_then(|counted| counted.as_ref().ok());
        let lag = backlog.and_then(|backlog| backlog.lag);
        let waiting = backlog.filter(|_| lag.is_none()).map(|backlog| match backlog.parked {
            Some(_) => backlog.waiting,
            None if backlog.holds_set_aside => backlog.waiting.saturating_sub(parked),
            None => backlog.waiting + queued + retrying + held,
        });
        let stands = waiting.is_none_or(|waiting| waiting + backlog.map_or(0, |backlog| backlog.claimed) > 0);
        let (error, error_at) =
            trouble.map_or((state.last_error.clone(), state.last_error_at), |(trouble, since)| (Some(trouble), since));
        Report {
            name: name.clone(),
            paused: state.paused,
            claimed: backlog.map(|backlog| backlog.claimed),
            parked: backlog.and_then(|backlog| backlog.parked).unwrap_or(parked),
            backlog_seconds: state.waiting_since.filter(|_| stands).map(|since| (self.now - since).max(0) / 1000),
            lag_bytes: lag.map(|lag| lag.behind),
            retained_bytes: lag.map(|lag| lag.retained),
            backfilled_rows: backlog.and_then(|backlog| backlog.backfilled),
            failures_in_a_row: state.failures,
            retry_at: Some(state.retry_at).filter(|at| *at > self.now && state.failures > 0),
            last_firing_at: state.last_firing_at,
            last_outcome: state.last_outcome.clone(),
            last_success_at: state.last_success_at,
            pool_in_use: self.pool_in_use,
            pool_triples: self.pool_triples,
            warnings: diagnosed.iter().flat_map(|found| found.warnings.lines()).map(String::from).collect(),
            gaps: self
                .gaps
                .iter()
                .filter(|gap| gap.trigger_name == *name)
                .map(|gap| ShownGap::new(gap, trigger))
                .collect(),
            state: shown,
            waiting,
            retrying,
            held,
            error,
            error_at,
        }
    }

    /// Rows carry no time, so a backlog has stood since anyone first saw it.
    pub async fn note_backlog(
        &mut self,
        ledger: &Ledger,
        trigger: &Trigger,
        counted: Option<&Result<Backlog>>,
    ) -> Result<()> {
        let Report { waiting: Some(waiting), claimed, .. } = self.report(trigger, counted) else { return Ok(()) };
        let known = &mut self.states.entry(trigger.name.clone()).or_default().waiting_since;
        let since = (waiting + claimed.unwrap_or(0) > 0).then_some(known.unwrap_or(self.now));
        if std::mem::replace(known, since) != since {
            ledger.set_waiting_since(&trigger.name, since).await
        } else {
            Ok(())
        }
    }
}
