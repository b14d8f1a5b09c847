//! The ledger at one moment, as far as it bears on the triggers' states.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::health::TriggerHealth;
use super::{TriggerReport, time};
use crate::config::{Config, DeliveryGuarantee, Trigger};
use crate::db::Databases;
use crate::engine::audit::AuditState;
use crate::ledger::{AlertRow, DeliveryDelay, Ledger, RunnerRow};
use crate::model::{AckAction, Result};
use crate::source::backfill::BackfillRequest;
use crate::source::{self, Backlog, Diagnosis};

/// Whoever counts again and again rests for this many times as long as the counting took.
pub const REST_FACTOR: u32 = 20;
/// How long a runner is missed whose triggers others have.
const SILENCE_SHOWN: i64 = 86_400_000;

pub struct LedgerOverview {
    pub now: i64,
    /// `now`, by this process's clock.
    read_at: Instant,
    /// Each as its host and process ID.
    pub runners: Vec<String>,
    /// Runners that stopped answering, and after which no other has started.
    pub silent: Vec<SilentRunner>,
    pub pool_in_use: usize,
    pub pool_triples: i64,
    pub failed_alerts: Vec<AlertRow>,
    healths: HashMap<String, TriggerHealth>,
}

#[derive(Clone)]
pub struct SilentRunner {
    pub runner: RunnerRow,
    pub since: i64,
}

impl SilentRunner {
    fn of(runner: RunnerRow, lease: Duration) -> Self {
        Self { since: runner.seen_at(lease), runner }
    }

    pub fn cause(&self) -> String {
        format!("the runner {} has died or frozen, or cannot reach the ledger", self.runner.host)
    }
}

pub async fn count(
    trigger: &Arc<Trigger>,
    config: &Arc<Config>,
    databases: &Databases,
    ledger: &Ledger,
) -> Option<Result<Backlog>> {
    let counting = async {
        let source = source::of(trigger, config, databases, ledger);
        let mut backlog = source.backlog().await?;
        if let Some(journal) = source.context().journal().filter(|_| trigger.journal().is_some()) {
            backlog.journal = Some(journal.usage().await?);
        }
        let requests = if trigger.takes_backfill_requests() {
            BackfillRequest::all(ledger, &trigger.name).await?
        } else {
            Vec::new()
        };
        if trigger.has_watchers() {
            let records = ledger.related_changes(&trigger.name, 1000).await?;
            backlog.waiting += records.iter().map(|(_, changes)| changes.links.len() as u64).sum::<u64>();
        }
        // Such a position passes its rows before they are sent.
        if trigger.delivery == DeliveryGuarantee::AtMostOnce && source.seeker().is_some() {
            let leases = ledger.leases_of(&trigger.name).await?;
            let unsettled =
                leases.iter().filter(|lease| lease.verdict == AckAction::Park.name() && lease.slot.is_some());
            backlog.claimed += unsettled.map(|lease| lease.row_count.unsigned_abs()).sum::<u64>();
        }
        if let Some(request) = requests.first() {
            backlog.backfilled = Some(request.rows);
            backlog.backfill_total = request.total(ledger, &trigger.name).await?;
        }
        Ok(backlog)
    };
    if trigger.enabled { Some(counting.await) } else { None }
}

impl LedgerOverview {
    pub async fn read(ledger: &Ledger, config: &Config) -> Result<Self> {
        let (runners, silent) = ledger.runners().await?;
        let leases = ledger.leases().await?;
        let silent = Vec::from_iter(silent.into_iter().map(|runner| SilentRunner::of(runner, config.lease)));
        let mut overview = Self {
            now: ledger.now().await?,
            read_at: Instant::now(),
            // During a reload a runner has two rows.
            runners: BTreeSet::from_iter(runners.iter().map(|runner| runner.host.clone())).into_iter().collect(),
            silent: Vec::new(),
            pool_in_use: leases.len(),
            pool_triples: config.pool.triples(),
            failed_alerts: ledger.failed_alerts().await?,
            healths: HashMap::new(),
        };
        runners.iter().flat_map(|runner| runner.triggers.split(' ')).for_each(|name| overview.attend(name));
        let recent = overview.now - SILENCE_SHOWN;
        let last_start = runners.iter().filter_map(RunnerRow::started_at).max();
        for silence in silent.into_iter().map(Arc::new) {
            for name in silence.runner.triggers.split(' ') {
                overview.of(name).silence.get_or_insert_with(|| silence.clone());
            }
            overview
                .silent
                .extend((last_start < Some(silence.since) && silence.since > recent).then(|| (*silence).clone()));
        }
        let now = overview.now;
        let live = Vec::from_iter(leases.into_iter().filter(|lease| !lease.handed_over && lease.expires_at > now));
        for lease in live.iter().filter(|lease| lease.slot.is_some()) {
            overview.of(&lease.trigger_name).is_running = true;
        }
        for firing in ledger.underway().await? {
            if live.iter().any(|lease| lease.token == firing.lease_token) {
                overview.of(&firing.trigger_name.clone()).under_way.push(firing);
            }
        }
        overview.read_records(ledger).await.map(|()| overview)
    }

    async fn read_records(&mut self, ledger: &Ledger) -> Result<()> {
        for state in ledger.trigger_states().await? {
            let own = self.of(&state.name);
            own.state = state;
        }
        for found in ledger.findings().await? {
            let own = self.of(&found.trigger_name);
            own.diagnosed = found;
        }
        for timer in ledger.timers().await? {
            let own = self.of(&timer.trigger_name);
            own.timer = timer;
        }
        for lock in ledger.locks().await? {
            self.of(&lock.trigger_name).lock = Some(lock.clone());
        }
        for (name, cause) in ledger.notes_named(Ledger::LISTEN_FAILURE).await? {
            self.of(&name).listen_failure = Some(String::from_utf8_lossy(&cause).into());
        }
        for gap in ledger.gaps(None).await? {
            self.of(&gap.trigger_name).gaps.push(gap.clone());
        }
        for (name, counts) in ledger.set_aside_counts().await? {
            self.of(&name).set_aside = counts;
        }
        for (name, note) in AuditState::notes(ledger).await? {
            self.of(&name).audit = Some(note);
        }
        for (name, delay) in DeliveryDelay::all(ledger).await? {
            self.of(&name).delivery_delay = Some(delay);
        }
        for (name, since) in ledger.failing_since().await? {
            self.of(&name).failing_since = since;
        }
        Ok(())
    }

    fn of(&mut self, trigger: &str) -> &mut TriggerHealth {
        self.healths.entry(trigger.into()).or_default()
    }

    /// For a runner that knows that it has the trigger, whatever the ledger says yet.
    pub fn attend(&mut self, trigger: &str) {
        self.of(trigger).is_attended = true;
    }

    /// For a count of the trigger's rows that was not taken just now.
    pub fn date_count(&mut self, trigger: &str, began: Instant) {
        let age = self.read_at.saturating_duration_since(began);
        self.of(trigger).counted_at = Some(self.now - crate::ledger::millis(age));
    }

    /// Goes by a diagnosis that is newer than the ledger's.
    pub fn set_diagnosis(&mut self, trigger: &str, diagnosis: &Diagnosis) {
        let known = &mut self.of(trigger).diagnosed;
        known.problem = diagnosis.problem();
        known.warnings = diagnosis.warnings();
    }

    pub fn is_attended(&self, trigger: &str) -> bool {
        self.healths.get(trigger).is_some_and(|own| own.is_attended)
    }

    /// Whether rows are parked that no alert has named.
    pub fn has_untold(&self, trigger: &str) -> bool {
        self.healths.get(trigger).is_some_and(|own| own.set_aside.has_untold)
    }

    pub fn report(&self, trigger: &Trigger, counted: Option<&Result<Backlog>>) -> TriggerReport {
        self.report_on(&trigger.name, Some(trigger), counted)
    }

    /// Without `trigger` it goes by the ledger alone.
    pub fn report_on(&self, name: &str, trigger: Option<&Trigger>, counted: Option<&Result<Backlog>>) -> TriggerReport {
        let mut report =
            self.healths.get(name).unwrap_or(&TriggerHealth::default()).report(name, trigger, counted, self.now);
        if let Some(capture) = trigger.filter(|trigger| trigger.enabled).and_then(Trigger::followed) {
            super::following::add_capture(&mut report, &self.report(capture, None));
        }
        TriggerReport { pool_in_use: self.pool_in_use, pool_triples: self.pool_triples, ..report }
    }

    /// Sentences on what is wrong and is no one trigger's.
    pub fn troubles(&self) -> Vec<String> {
        let silent = self.silent.iter().filter(|_| !self.runners.is_empty());
        let silent = silent.map(|silence| format!("Since {}, {}", time::ago(silence.since, self.now), silence.cause()));
        let alerts = self.failed_alerts.iter().map(|alert| {
            let made = time::ago(alert.made_at, self.now);
            let error = alert.error.as_deref().unwrap_or_default();
            format!("An alert from {made} has not reached `{}`, and is tried again: {error}", alert.channel)
        });
        silent.chain(alerts).collect()
    }

    /// Rows carry no time, so a backlog has stood since anyone first saw it.
    pub async fn note_backlog(
        &mut self,
        ledger: &Ledger,
        trigger: &Trigger,
        counted: Option<&Result<Backlog>>,
    ) -> Result<()> {
        let TriggerReport { waiting: Some(waiting), claimed, .. } = self.report(trigger, counted) else {
            return Ok(());
        };
        let now = self.now;
        let known = &mut self.of(&trigger.name).state.waiting_since;
        let since = (waiting + claimed.unwrap_or(0) > 0).then_some(known.unwrap_or(now));
        if std::mem::replace(known, since) != since {
            ledger.set_waiting_since(&trigger.name, since).await
        } else {
            Ok(())
        }
    }
}
