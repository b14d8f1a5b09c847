//! When a runner audits: at once after a gap or a backfill, and on a timer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Audit;
use super::pass::{AuditObserver, PassDriver, concerned};
use super::permits::AuditRequester;
use super::state::{AuditPass, AuditProblem, AuditState, AuditUrgency, GapVersion};
use crate::engine::Runner;
use crate::engine::delivery::DeliveringRunner;
use crate::engine::watch::TriggerLoop;
use crate::ledger::{Gap, millis};
use crate::model::{Error, FaultKind, Result};
use crate::source::SourceTable;

/// How often the ledger is asked which passes are due, unless the lease is short.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A routine pass rests for this many times as long as it works.
const REST_FACTOR: u32 = 9;
/// The passes of each urgency that a runner has under way.
const AT_ONCE: usize = 2;
/// Trouble that may pass by itself, such as an outage, is told once it has ended so many tries in a row.
const TRIES: u32 = 3;

/// Never returns. A trigger with a schedule is audited after each of its runs instead.
pub async fn keep_auditing(runner: &Runner, watches: Vec<Arc<TriggerLoop>>, auditor: &str) {
    let is_audited =
        |watch: &Arc<TriggerLoop>| watch.trigger.audit_period().is_some() && watch.trigger.schedule.is_none();
    let watches = Vec::from_iter(watches.into_iter().filter(is_audited));
    let mut passes = JoinSet::new();
    let mut running: HashMap<tokio::task::Id, (&str, AuditUrgency)> = HashMap::new();
    while !watches.is_empty() {
        for (watch, urgency) in due_among(runner, &watches).await.unwrap_or_default() {
            let has_room = running.values().filter(|(_, other)| *other == urgency).count() < AT_ONCE;
            if has_room && running.values().all(|(name, _)| *name != watch.name()) {
                let own = watch.clone();
                let auditor = auditor.to_owned();
                let pass =
                    passes.spawn(async move { serve(&own, DeliveringRunner::Beside(&own), urgency, &auditor).await });
                running.insert(pass.id(), (watch.name(), urgency));
            }
        }
        sleep(LOOK_EVERY.min(runner.config.lease / 4)).await;
        while let Some(ended) = passes.try_join_next_with_id() {
            running.remove(&ended.map_or_else(|panic| panic.id(), |(id, ())| id));
        }
    }
    std::future::pending().await
}

/// The pass that is due, at the end of a single run. Nothing rests there, as the run would not end.
pub async fn after_drain(watch: &Arc<TriggerLoop>, auditor: &str) {
    if watch.trigger.audit_period().is_some()
        && let Ok(due) = due_among(&watch.runner, std::slice::from_ref(watch)).await
        && let Some((_, urgency)) = due.first()
    {
        let pass = Box::pin(serve(watch, DeliveringRunner::Drain(watch), *urgency, auditor));
        watch.runner.stop.run_until_cancelled(pass).await;
    }
}

async fn due_among<'a>(
    runner: &Runner,
    watches: &'a [Arc<TriggerLoop>],
) -> Result<Vec<(&'a Arc<TriggerLoop>, AuditUrgency)>> {
    let ledger = runner.ledger();
    let notes = AuditState::notes(ledger).await?;
    let gaps = ledger.gaps(None).await?;
    let now = ledger.now().await?;
    let mut due = Vec::new();
    for watch in watches {
        let state = AuditState::of(&watch.trigger, notes.get(watch.name()).map(Vec::as_slice));
        let gaps = Vec::from_iter(gaps.iter().filter(|gap| gap.trigger_name == watch.name()).cloned());
        let urgency = watch.trigger.audit_period().and_then(|period| state.due(&gaps, period, now));
        if let Some(urgency) = urgency
            && !is_held_up(watch).await?
        {
            due.push((watch, urgency));
        }
    }
    Ok(due)
}

/// A paused trigger is not mended, and a copy that is being loaded differs anyway.
async fn is_held_up(watch: &TriggerLoop) -> Result<bool> {
    let ledger = watch.ledger();
    Ok(ledger.trigger_state(watch.name()).await?.0.paused || !ledger.backfills(watch.name()).await?.is_empty())
}

/// A pass in a runner's hands.
struct RunnerPass<'a> {
    watch: &'a TriggerLoop,
    urgency: AuditUrgency,
    auditor: &'a str,
    period: Duration,
    is_throttled: bool,
    rested: Duration,
    looked: Instant,
}

async fn serve(watch: &TriggerLoop, courier: DeliveringRunner<'_>, urgency: AuditUrgency, auditor: &str) {
    let is_throttled = urgency == AuditUrgency::Routine && matches!(courier, DeliveringRunner::Beside(_));
    let period = watch.trigger.audit_period().unwrap_or_default();
    let mut duty =
        RunnerPass { watch, urgency, auditor, period, is_throttled, rested: Duration::ZERO, looked: Instant::now() };
    let audit = Audit::new(&watch.runner, &watch.trigger, courier);
    match Box::pin(duty.run(&audit)).await {
        Err(error) if error.fault != FaultKind::LeaseLost => drop(duty.note_failure(&error).await),
        _ => {}
    }
    audit.source.close().await;
}

impl RunnerPass<'_> {
    async fn update<T>(&self, change: impl Fn(&mut AuditState) -> Result<T>) -> Result<T> {
        AuditState::update(self.watch.ledger(), &self.watch.trigger, change).await
    }

    fn confirm(&self, state: &AuditState) -> Result<()> {
        match state.auditor == self.auditor {
            true => Ok(()),
            false => Err(Error::new(FaultKind::LeaseLost, "another runner has the audit")),
        }
    }

    async fn run(&mut self, audit: &Audit<'_>) -> Result<()> {
        let runners = audit.ledger().runners().await?.0;
        let take = |state: &mut AuditState| {
            if runners.iter().all(|runner| runner.id != state.auditor) {
                state.auditor = self.auditor.into();
            }
            self.confirm(state).map(|()| state.clone())
        };
        let mut state = self.update(take).await?;
        if matches!(audit.courier, DeliveringRunner::Beside(_)) {
            Box::pin(audit.await_delivery()).await?;
        }
        let began = Instant::now();
        let gaps = audit.ledger().gaps(Some(audit.name())).await?;
        // Only now, so that they are as they were after those gaps.
        let tables = SourceTable::all(&*audit.source).await?;
        let mut pass = match state.pass(self.urgency).take() {
            Some(pass) => pass,
            None => self.plan(audit, &tables, &gaps, &state).await?,
        };
        if audit.see_through(&tables, &mut pass, self).await? {
            self.conclude(&pass, began.elapsed().saturating_sub(self.rested)).await?;
        }
        Ok(())
    }

    async fn plan(
        &self,
        audit: &Audit<'_>,
        tables: &[SourceTable],
        gaps: &[Gap],
        state: &AuditState,
    ) -> Result<AuditPass> {
        let is_new = |gap: &&Gap| GapVersion::of(gap).is_some_and(|gap| !state.known_gaps.contains(&gap));
        let new_gaps = Vec::from_iter(gaps.iter().filter(is_new));
        let is_whole = self.urgency == AuditUrgency::Routine || state.is_asked_for;
        let only = (!is_whole).then(|| new_gaps.iter().flat_map(|gap| concerned(tables, gap)).collect());
        let why = match new_gaps.first() {
            Some(gap) => format!("as {}", gap.cause),
            None if state.is_asked_for => "after a backfill or a replay".into(),
            None => "in a routine pass".into(),
        };
        let pass = AuditPass { why, ..audit.plan(tables, only, gaps).await? };
        let begin = |stored: &mut AuditState| {
            stored.is_asked_for &= !state.is_asked_for;
            stored.known_gaps = pass.gaps.iter().map(|(gap, _)| gap.clone()).collect();
            self.keep(stored, &pass)
        };
        self.update(begin).await.map(|()| pass)
    }

    async fn conclude(&self, pass: &AuditPass, worked: Duration) -> Result<()> {
        let now = self.watch.ledger().now().await?;
        let conclude = |state: &mut AuditState| {
            self.confirm(state)?;
            state.auditor.clear();
            state.failure = None;
            *state.pass(self.urgency) = None;
            if pass.is_whole {
                *state.pass(AuditUrgency::Routine) = None;
                state.passed_at = Some(pass.began_at);
            }
            if self.urgency == AuditUrgency::Urgent && !self.watch.runner.once {
                // A table that is suspect again and again is not read without end.
                state.rests_until = now + millis(worked);
            } else if !self.is_throttled {
                state.routine_rests_until = now + millis(worked * REST_FACTOR);
            }
            state.plan_repeat(pass, now, self.watch.runner.config.lease.max(worked * REST_FACTOR), self.period);
            Ok(Vec::from_iter(state.differences().filter(|trouble| trouble.since >= pass.began_at).cloned()))
        };
        for news in self.update(conclude).await? {
            tracing::error!(trigger = self.watch.name(), "{}", news.cause);
        }
        Ok(())
    }

    async fn note_failure(&self, error: &Error) -> Result<()> {
        if is_held_up(self.watch).await? {
            return Ok(());
        }
        let now = self.watch.ledger().now().await?;
        let fail = |state: &mut AuditState| {
            self.confirm(state)?;
            state.auditor.clear();
            state.rests_until = now + state.back_off(LOOK_EVERY, self.period.min(self.watch.trigger.retry_max_delay));
            let known = state.failure.take();
            if known.is_some() || error.fault.is_lasting() || state.setbacks >= TRIES {
                let since = known.as_ref().map_or(now, |known| known.since);
                state.failure =
                    Some(AuditProblem { since, cause: format!("the audit has failed: {error}"), keys: Vec::new() });
            }
            Ok(state.failure.clone().filter(|failure| Some(failure) != known.as_ref()))
        };
        match self.update(fail).await? {
            Some(news) => tracing::error!(trigger = self.watch.name(), "{}", news.cause),
            None => tracing::debug!(trigger = self.watch.name(), "the audit is tried again: {error}"),
        }
        Ok(())
    }
}

impl AuditObserver for RunnerPass<'_> {}

#[async_trait]
impl PassDriver for RunnerPass<'_> {
    fn asker(&self) -> AuditRequester {
        AuditRequester::Runner
    }

    /// A routine pass also makes way for an urgent one.
    async fn rest(&mut self, worked: Duration) -> Result<bool> {
        let mut left = if self.is_throttled { worked * REST_FACTOR } else { Duration::ZERO };
        loop {
            if self.looked.elapsed() >= LOOK_EVERY {
                self.looked = Instant::now();
                let ledger = self.watch.ledger();
                let state = AuditState::load(ledger, &self.watch.trigger).await?;
                let gaps = ledger.gaps(Some(self.watch.name())).await?;
                let must_yield =
                    self.is_throttled && state.due(&gaps, self.period, i64::MAX) == Some(AuditUrgency::Urgent);
                if must_yield || is_held_up(self.watch).await? {
                    return Ok(false);
                }
            }
            if left.is_zero() {
                return Ok(true);
            }
            let pause = left.min(LOOK_EVERY);
            sleep(pause).await;
            self.rested += pause;
            left -= pause;
        }
    }

    fn keep(&self, state: &mut AuditState, pass: &AuditPass) -> Result<()> {
        self.confirm(state)?;
        *state.pass(self.urgency) = Some(pass.clone());
        Ok(())
    }
}
