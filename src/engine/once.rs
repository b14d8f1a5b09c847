//! `rowcall run --once`: drains what waits, and ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::diagnose::DiagnosisTracker;
use super::turn::NextTurn;
use super::watch::TriggerLoop;
use super::{Runner, audit, recover};
use crate::config::Trigger;
use crate::journal::Journal;
use crate::ledger::{LeaseRefusal, LeaseRow};
use crate::model::{Error, FaultKind, Result};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How long rows that the application has locked are waited for at the end.
const LAST_LOOKS: usize = 20;

/// False if any trigger failed.
pub async fn run_once(runner: Arc<Runner>, triggers: Vec<Arc<Trigger>>) -> bool {
    let mut running = JoinSet::new();
    let mut followers = HashMap::<&str, Vec<Arc<Trigger>>>::new();
    let mut others = Vec::new();
    // A watcher runs with its holder.
    for trigger in triggers.iter().filter(|trigger| !triggers.iter().any(|other| trigger.is_watcher_of(other))) {
        match trigger.followed().filter(|capture| triggers.iter().any(|other| other.name == capture.name)) {
            Some(capture) => followers.entry(&capture.name).or_default().push(trigger.clone()),
            None => others.push(trigger),
        }
    }
    for trigger in others {
        let followers = followers.remove(trigger.name.as_str()).unwrap_or_default();
        running.spawn(run_with_followers(runner.clone(), trigger.clone(), followers));
    }
    let is_left_behind =
        |row: &LeaseRow| runner.config.triggers.get(&row.trigger_name).is_none_or(|trigger| !trigger.enabled);
    let recovered = outwait(&runner, is_left_behind, usize::MAX).await.inspect_err(|error| tracing::error!("{error}"));
    let drained = running.join_all().await;
    for trigger in &triggers {
        runner.captures.stop(trigger).await;
    }
    runner.ledger().prune(runner.config.history).await.ok();
    recovered.is_ok() && !drained.contains(&false)
}

/// A capture goes first. If it fills its journal, it goes again for as long as its followers make room.
async fn run_with_followers(runner: Arc<Runner>, trigger: Arc<Trigger>, followers: Vec<Arc<Trigger>>) -> bool {
    let journal = Journal::of(&trigger, &runner.config, runner.ledger());
    let mut are_served = true;
    loop {
        let ended = run_after_watchers(runner.clone(), trigger.clone()).await;
        let served =
            JoinSet::from_iter(followers.iter().map(|follower| run_after_watchers(runner.clone(), follower.clone())));
        are_served &= served.join_all().await.iter().all(|ended| matches!(ended, Ok(true)));
        let Some(journal) = journal else { return ended.unwrap_or(false) };
        journal.hand_on_gaps().await.and(journal.expire().await).ok();
        let Err(full) = ended else { return ended.unwrap_or(false) && are_served };
        runner.captures.stop(&trigger).await;
        if runner.stop.is_cancelled() || journal.make_room().await.is_err() {
            tracing::error!(trigger = trigger.name, "{full}");
            return false;
        }
    }
}

async fn run_after_watchers(runner: Arc<Runner>, trigger: Arc<Trigger>) -> Result<bool, Error> {
    let mut have_watched = true;
    for watcher in runner.config.watchers_of(&trigger) {
        have_watched &= Box::pin(run_one(runner.clone(), watcher.clone())).await.unwrap_or(false);
    }
    Ok(run_one(runner, trigger).await? && have_watched)
}

/// False if it failed. The error says that its journal is full, and is left to the caller to tell.
async fn run_one(runner: Arc<Runner>, trigger: Arc<Trigger>) -> Result<bool, Error> {
    let watch = TriggerLoop::new(&runner, &trigger);
    // What was captured flows even if the trigger is broken. An outage is the drain's to tell of.
    let mut examiner = DiagnosisTracker::default();
    let mut is_broken = Box::pin(examiner.examine(&watch)).await.unwrap_or(false);
    let result = Box::pin(drain_all(&watch)).await;
    // The drain may have begun to hold deletes back, or ceased to.
    if watch.source.row_hashes().is_some() {
        is_broken = Box::pin(examiner.examine(&watch)).await.unwrap_or(is_broken);
    }
    watch.ledger().set_trouble(watch.name(), result.as_ref().err()).await.ok();
    let is_through = match result {
        Ok(is_through) => is_through,
        Err(error) if error.fault == FaultKind::Full => return Err(error),
        Err(error) => {
            if !examiner.has_told(&error) {
                tracing::error!(trigger = watch.name(), "{error}");
            }
            false
        }
    };
    if is_through && runner.most_batches == usize::MAX {
        // Only now can it be told whether the log had a delete for a remembered key that is gone.
        if watch.source.commit_order().is_some() {
            Box::pin(examiner.examine(&watch)).await.ok();
        }
        Box::pin(audit::after_drain(&watch, &uuid::Uuid::now_v7().to_string())).await;
    }
    Ok(is_through && !is_broken)
}

/// One turn of one trigger, for `rowcall fire` when no runner is up. False if it failed.
pub async fn poll_once(runner: &Arc<Runner>, trigger: &Arc<Trigger>) -> Result<bool> {
    let mut is_flawless = true;
    for trigger in runner.config.watchers_of(trigger).chain([trigger]) {
        let polled = drain_all(&TriggerLoop::new(runner, trigger)).await;
        runner.captures.stop(trigger).await;
        runner.ledger().set_trouble(&trigger.name, polled.as_ref().err()).await?;
        is_flawless &= polled?;
    }
    Ok(is_flawless)
}

pub async fn drain_all(watch: &Arc<TriggerLoop>) -> Result<bool> {
    let runner = &watch.runner;
    let is_own = |row: &LeaseRow| row.trigger_name == watch.name();
    outwait(runner, is_own, usize::MAX).await?;
    watch.ledger().end_timed_pauses().await?;
    watch.source.stop_at_present();
    watch.ledger().hurry(watch.name(), false).await?;
    watch.clone().run(Instant::now(), Instant::now()).await?;
    if !outwait(runner, |row| is_own(row) && row.handed_over, LAST_LOOKS).await? {
        tracing::warn!(
            trigger = watch.name(),
            "the application has locked some delivered rows; the next run settles them, without sending them again"
        );
    }
    Ok(!watch.has_failed.load(Relaxed))
}

/// Decides when a single run of a trigger is over.
#[derive(Default)]
pub struct SingleRunLimit {
    last_batches: usize,
}

impl SingleRunLimit {
    /// None ends it.
    pub async fn instead_of(&mut self, watch: &TriggerLoop, next: Result<NextTurn>) -> Result<Option<NextTurn>> {
        let next = next?;
        let ledger = watch.ledger();
        self.last_batches += usize::from(next == NextTurn::CaughtUp);
        Ok(match next {
            _ if watch.memory().fresh_batches >= watch.runner.most_batches => None,
            NextTurn::Now { .. } | NextTurn::Paced(_) => Some(next),
            NextTurn::CaughtUp if self.last_batches < watch.runner.last_batches => {
                Some(NextTurn::Now { resume: false })
            }
            NextTurn::Refused(LeaseRefusal::PoolExhausted) if holds_any(&watch.runner).await? => {
                Some(NextTurn::Paced(LOOK_EVERY))
            }
            NextTurn::Refused(LeaseRefusal::Busy) if ledger.holds_any(|name| name == watch.name()) => {
                Some(NextTurn::Paced(LOOK_EVERY))
            }
            NextTurn::Refused(LeaseRefusal::PoolExhausted) => {
                watch.has_failed.store(true, Relaxed);
                None
            }
            NextTurn::Paused | NextTurn::Refused(_) => {
                let why = if next == NextTurn::Paused { "it is paused" } else { "another runner is at work on it" };
                tracing::info!(trigger = watch.name(), "left alone: {why}");
                None
            }
            NextTurn::CaughtUp | NextTurn::Idle | NextTurn::Failing(_) | NextTurn::Soon(_) => None,
        })
    }
}

/// Whether a triple may soon be free by this runner's own doing.
async fn holds_any(runner: &Runner) -> Result<bool> {
    let leases = runner.ledger().leases().await?;
    Ok(leases.iter().any(|row| runner.ledger().holds(row)) || (leases.len() as i64) < runner.config.pool.triples())
}

/// Watches the wanted leases until each has been renewed, which shows that its runner lives, or
/// has lapsed and been recovered. False if some row is still unacknowledged after that.
pub async fn outwait(runner: &Runner, wanted: impl Fn(&LeaseRow) -> bool, looks: usize) -> Result<bool> {
    let ledger = runner.ledger();
    let mut watched: HashMap<i64, LeaseRow> = ledger
        .leases()
        .await?
        .into_iter()
        .filter(|row| wanted(row) && !ledger.holds(row))
        .map(|row| (row.first_id, row))
        .collect();
    let mut acknowledged = true;
    for _ in 0..looks {
        if watched.is_empty() || runner.stop.is_cancelled() {
            return Ok(acknowledged);
        }
        let now = ledger.now().await?;
        let mut still = HashMap::new();
        for row in ledger.leases().await? {
            let unchanged = watched
                .get(&row.first_id)
                .is_some_and(|seen| (&seen.token, seen.expires_at) == (&row.token, row.expires_at));
            if !unchanged {
                continue;
            } else if row.expires_at > now && !row.handed_over {
                still.insert(row.first_id, row);
            } else if let Err(error) = recover::resolve(runner, &row).await? {
                tracing::warn!(trigger = row.trigger_name, "a lease has lapsed; {error}");
                ledger.free_slot(&row).await?;
            } else if !recover::recover(runner, &row).await? {
                // At the end of a run, a lock is given a moment to go.
                let again = ledger
                    .leases()
                    .await?
                    .into_iter()
                    .find(|again| again.first_id == row.first_id && again.handed_over && looks < usize::MAX);
                acknowledged &= again.is_some();
                still.extend(again.map(|again| (again.first_id, again)));
            }
        }
        watched = still;
        if !watched.is_empty() {
            sleep(LOOK_EVERY).await;
        }
    }
    Ok(watched.is_empty() && acknowledged)
}
