//! Diagnoses each trigger at start and again and again, tells what it finds, and repairs drift if asked to.

mod new_tables;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Runner;
use super::watch::TriggerLoop;
use crate::config::OnDrift;
use crate::db::Database;
use crate::ledger::{Gap, millis};
use crate::model::{Error, FaultKind, Result, Row, Severity};
use crate::source::{Diagnosis, diagnosis};

/// Between two diagnoses of a trigger, unless the lease is shorter.
const PERIOD: Duration = Duration::from_secs(30);
/// A broken trigger is looked at this many times as often, so that its mend shows soon.
const HASTE: u32 = 6;
/// With more triggers than this on a connection, one query a period tells whether its catalog has
/// changed. Until it has, they take turns at about one a second.
const CROWD: usize = 100;

/// What one runner has found of one trigger so far.
#[derive(Default)]
pub struct DiagnosisTracker {
    /// When nothing was last being missed, by the ledger's clock.
    verified_at: Option<i64>,
    /// The same as the ledger had it when this runner began. It stands until the runner has caught up.
    verified_earlier: Option<i64>,
    problem: Option<String>,
    warnings: Vec<String>,
    columns: Vec<String>,
    repaired: Option<Instant>,
}

impl DiagnosisTracker {
    /// Returns whether the trigger is broken.
    pub async fn examine(&mut self, watch: &TriggerLoop) -> Result<bool> {
        // First, so that the diagnosis finds the gap that this may open.
        Box::pin(protect(watch)).await;
        let began = watch.ledger().now().await?;
        // What was captured and still waited can be lost along with the capture.
        let caught_up = watch.memory().caught_up.map(|at| began - millis(at.elapsed()));
        if caught_up.or(self.verified_earlier).is_none() {
            self.verified_earlier = Box::pin(watch.ledger().diagnosed(watch.name())).await?.verified_at;
        }
        let caught_up = caught_up.or(self.verified_earlier);
        let (mut found, gaps) = Box::pin(diagnosis::keep(&*watch.source, self.verified_at.min(caught_up))).await?;
        self.tell(watch, &found, &gaps);
        if self.problem.is_some() {
            Box::pin(drop_orphans(watch)).await;
        }
        let may_repair = self.repaired.is_none_or(|last| last.elapsed() >= period(&watch.runner));
        let is_asked = found.has_drift() && watch.trigger.capture.on_drift == OnDrift::Repair;
        let is_migrated = watch.trigger.capture.follows_migrations
            && is_only_migrated(&found)
            && watch.runner.config.feeds_a_copy(&watch.trigger);
        if may_repair && (is_asked || is_migrated || Box::pin(new_tables::are_all_that_is_wrong(watch, &found)).await) {
            self.repaired = Some(Instant::now());
            match Box::pin(repair(watch)).await {
                Ok(repaired) => found = repaired,
                Err(error) => tracing::error!(trigger = watch.name(), "{}: {error}", repairing(watch)),
            }
            self.tell(watch, &found, &[]);
        }
        if found.is_verified() {
            self.verified_at = Some(began);
        }
        Ok(self.problem.is_some())
    }

    pub fn has_told(&self, error: &Error) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.contains(&error.to_string()))
    }

    /// Logs what is news.
    fn tell(&mut self, watch: &TriggerLoop, found: &Diagnosis, gaps: &[Gap]) {
        let trigger = watch.name();
        let problem = found.problem();
        match (&self.problem, &problem) {
            (before, Some(problem)) if before.as_ref() != Some(problem) => {
                tracing::error!(trigger, "broken: {problem}")
            }
            (Some(_), None) => tracing::info!(trigger, "no longer broken"),
            _ => {}
        }
        let warnings: Vec<String> = found.messages(Severity::Warning).map(String::from).collect();
        for warning in warnings.iter().filter(|warning| !self.warnings.contains(warning)) {
            tracing::warn!(trigger, "{warning}");
        }
        for gap in gaps {
            tracing::warn!(
                trigger,
                "a gap is recorded: {}; `rowcall status {trigger}` says how to close it",
                gap.cause
            );
        }
        let has_other_columns = !self.columns.is_empty() && !found.columns.is_empty() && self.columns != found.columns;
        // An audit brings a copy's old rows up to date, or says that they differ.
        let is_audited = |sender: &std::sync::Arc<crate::config::Trigger>| sender.audit_period().is_some();
        if has_other_columns && !watch.runner.config.senders_for(&watch.trigger).iter().all(is_audited) {
            let beyond = |these: &[String], those: &[String]| {
                these.iter().filter(|name| !those.contains(name)).cloned().collect::<Vec<_>>().join(", ")
            };
            let added = beyond(&found.columns, &self.columns);
            let gone = beyond(&self.columns, &found.columns);
            tracing::warn!(
                trigger,
                added,
                gone,
                "the table's columns have changed; a migration does not count as a change to any row, so rows that were already sent still have the old columns at the destination; {}",
                watch.trigger.how_to_resend()
            );
        }
        if !found.columns.is_empty() {
            self.columns.clone_from(&found.columns);
        }
        (self.problem, self.warnings) = (problem, warnings);
    }
}

fn period(runner: &Runner) -> Duration {
    PERIOD.min(runner.config.lease)
}

/// Where that fails, the diagnosis tells of the harm.
async fn protect(watch: &TriggerLoop) {
    match watch.source.installer().protect().await {
        Ok(done) => done.iter().for_each(|deed| tracing::warn!(trigger = watch.name(), "{deed}")),
        Err(error) => tracing::debug!(trigger = watch.name(), "looking after what was installed: {error}"),
    }
}

async fn drop_orphans(watch: &TriggerLoop) {
    let trigger = watch.name();
    match watch.source.context().drop_orphans().await {
        Ok(true) => tracing::warn!(trigger, "its table is gone, so its database triggers on other tables were dropped"),
        Ok(false) => {}
        Err(error) => tracing::debug!(trigger, "looking for database triggers that outlived its table: {error}"),
    }
}

/// Whether a migration has outdated the database triggers, and `install` would change nothing else.
fn is_only_migrated(found: &Diagnosis) -> bool {
    let mut drifts = found.findings.iter().filter(|finding| finding.is_drift && finding.severity == Severity::Error);
    found.findings.iter().any(|finding| finding.is_after_migration) && drifts.all(|finding| finding.is_after_migration)
}

fn repairing(watch: &TriggerLoop) -> &'static str {
    match watch.trigger.capture.on_drift {
        OnDrift::Repair => "repairing it, as `on-drift = repair` asks",
        OnDrift::Report => "following the schema, for its copy",
    }
}

async fn repair(watch: &TriggerLoop) -> Result<Diagnosis> {
    let new_tables = new_tables::make_copies(watch).await?;
    let mut plan = watch.source.installer().install().await?;
    let mut repaired = diagnosis::install(&*watch.source, &mut plan).await??;
    if super::place_installed(&watch.runner, &*watch.source).await? {
        repaired = diagnosis::keep(&*watch.source, None).await?.0;
    }
    new_tables::load(watch, &new_tables).await?;
    tracing::warn!(trigger = watch.name(), "ran `install`, {}", repairing(watch));
    watch.call.notify_one();
    Ok(repaired)
}

pub async fn keep_examining(runner: &Runner, database: &Database, watches: &[&TriggerLoop]) {
    let period = period(runner);
    let is_crowd = watches.len() > CROWD;
    let mut turns: Vec<(Instant, DiagnosisTracker)> =
        watches.iter().map(|_| (Instant::now(), DiagnosisTracker::default())).collect();
    let mut stamp = None;
    let mut next_stamp = Instant::now();
    loop {
        if is_crowd
            && next_stamp <= Instant::now()
            && let Ok(found) = catalog_stamp(database).await
        {
            next_stamp = Instant::now() + period;
            if stamp.replace(found) != stamp {
                turns.iter_mut().for_each(|(due, _)| *due = Instant::now());
            }
        }
        let now = Instant::now();
        for (watch, (due, examiner)) in watches.iter().zip(&mut turns).filter(|(_, (due, _))| *due <= now) {
            let is_well = match examiner.examine(watch).await {
                // The trigger's own polls tell of it. The others' turns would only wait as long.
                Err(error) if error.fault == FaultKind::Outage => break,
                Err(_) => continue,
                Ok(is_broken) => !is_broken,
            };
            *due = Instant::now()
                + match (is_crowd, is_well) {
                    (true, _) => Duration::from_secs(fastrand::u64(..2 * watches.len() as u64)) + period,
                    (false, true) => period,
                    (false, false) => period / HASTE,
                };
        }
        let next =
            turns.iter().map(|(due, _)| *due).chain(is_crowd.then_some(next_stamp)).min().unwrap_or(now + period);
        sleep(next.saturating_duration_since(Instant::now()).max(period / HASTE / 2)).await;
    }
}

async fn catalog_stamp(database: &Database) -> Result<Vec<Row>> {
    let mut session = database.session().await?;
    session.dialect().catalog_stamp(&mut session).await
}
