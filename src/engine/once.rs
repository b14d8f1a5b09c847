//! `rowcall run --once`: drains what waits, and ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;

use super::diagnose::Examiner;
use super::fire::{Fired, Hold};
use super::pass::{next_batch, retry_suspects};
use super::watch::Watch;
use super::{Runner, recover, split};
use crate::config::Trigger;
use crate::ledger::{LeaseRow, Refusal};
use crate::model::{Key, Result};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// A table that never falls quiet is left after this many firings that each took all there was.
const LAST_BATCHES: usize = 3;
/// How long rows that the application has locked are waited for at the end.
const LAST_LOOKS: usize = 20;

/// False if any trigger failed.
pub async fn run_once(runner: Arc<Runner>, triggers: Vec<Arc<Trigger>>) -> bool {
    let mut running = JoinSet::new();
    for trigger in &triggers {
        let watch = Watch::new(&runner, trigger);
        running.spawn(async move {
            // What was captured flows even if the trigger is broken. An outage is the drain's to tell of.
            let mut examiner = Examiner::default();
            let is_broken = Box::pin(examiner.examine(&watch)).await.unwrap_or(false);
            let result = Box::pin(drain_all(&watch)).await;
            if let Some(error) = result.as_ref().err().filter(|error| !examiner.has_told(error)) {
                tracing::error!(trigger = watch.name(), "{error}");
            }
            watch.ledger().set_trouble(watch.name(), result.as_ref().err()).await.ok();
            result.unwrap_or(false) && !is_broken
        });
    }
    let is_left_behind =
        |row: &LeaseRow| runner.config.triggers.get(&row.trigger_name).is_none_or(|trigger| !trigger.enabled);
    let recovered = outwait(&runner, is_left_behind, usize::MAX).await.inspect_err(|error| tracing::error!("{error}"));
    let drained = running.join_all().await;
    runner.ledger().prune(runner.config.history).await.ok();
    recovered.is_ok() && !drained.contains(&false)
}

/// One poll of one trigger, for `rowcall fire` when no runner is up. False if it failed.
pub async fn poll_once(runner: &Arc<Runner>, trigger: &Arc<Trigger>) -> Result<bool> {
    let watch = Watch::new(runner, trigger);
    outwait(runner, |row| row.trigger_name == trigger.name, usize::MAX).await?;
    let polled = drain(&watch, 1).await;
    runner.ledger().set_trouble(&trigger.name, polled.as_ref().err()).await?;
    Ok(polled? && !retry_suspects(&watch, None).await?.failed)
}

async fn drain_all(watch: &Arc<Watch>) -> Result<bool> {
    let (runner, is_own) = (&watch.runner, |row: &LeaseRow| row.trigger_name == watch.name());
    outwait(runner, is_own, usize::MAX).await?;
    let known = |suspects: Vec<crate::ledger::Suspect>| {
        suspects.into_iter().map(|suspect| suspect.item.key).collect::<Vec<Key>>()
    };
    let before = known(watch.ledger().suspects(watch.name()).await?);
    let workers = (0..watch.trigger.concurrency).map(|_| drain(watch, usize::MAX));
    let mut succeeded =
        !futures_util::future::join_all(workers).await.into_iter().collect::<Result<Vec<_>>>()?.contains(&false);
    if succeeded && !before.is_empty() {
        let mut fresh = known(watch.ledger().suspects(watch.name()).await?);
        fresh.retain(|key| !before.contains(key));
        let retried = retry_suspects(watch, Some(&fresh)).await?;
        succeeded = !retried.failed && (!retried.more || drain(watch, usize::MAX).await?);
    }
    if !outwait(runner, |row| is_own(row) && row.handed_over, LAST_LOOKS).await? {
        tracing::warn!(
            trigger = watch.name(),
            "the application has locked some delivered rows; the next run settles them, without sending them again"
        );
    }
    Ok(succeeded)
}

/// False at the first failure.
async fn drain(watch: &Watch, mut firings: usize) -> Result<bool> {
    let (mut resume, mut last_batches) = (false, 0);
    while firings > 0 && last_batches < LAST_BATCHES {
        resume = match next_batch(watch, resume).await? {
            Fired::Ran(report) if report.succeeded => {
                last_batches += usize::from(!report.more);
                report.more
            }
            Fired::Ran(report) if report.flows => return Ok(false),
            Fired::Ran(report) => return split::follow_up(watch, &report).await.map(|_| false),
            Fired::Nothing { more: true } => false,
            Fired::Held(Hold::Refused(Refusal::PoolExhausted)) if holds_any(&watch.runner).await? => {
                sleep(LOOK_EVERY).await;
                continue;
            }
            Fired::Held(Hold::Refused(Refusal::PoolExhausted)) => return Ok(false),
            Fired::Held(hold @ (Hold::Paused | Hold::Refused(_))) => {
                let why = if hold == Hold::Paused { "it is paused" } else { "another runner is at work on it" };
                tracing::info!(trigger = watch.name(), "left alone: {why}");
                break;
            }
            Fired::Held(_) | Fired::Nothing { .. } => break,
        };
        firings -= 1;
    }
    Ok(true)
}

/// Whether a triple may soon be free by this runner's own doing.
async fn holds_any(runner: &Runner) -> Result<bool> {
    let leases = runner.ledger().leases().await?;
    Ok(leases.iter().any(|row| runner.ledger().holds(row)) || (leases.len() as i64) < runner.config.pool.triples())
}

/// Watches the wanted leases until each has been renewed, which shows that its runner lives, or
/// has lapsed and been recovered. False if some row is still unsettled after that.
pub async fn outwait(runner: &Runner, wanted: impl Fn(&LeaseRow) -> bool, looks: usize) -> Result<bool> {
    let ledger = runner.ledger();
    let mut watched: HashMap<i64, LeaseRow> = ledger
        .leases()
        .await?
        .into_iter()
        .filter(|row| wanted(row) && !ledger.holds(row))
        .map(|row| (row.first_id, row))
        .collect();
    let mut settled = true;
    for _ in 0..looks {
        if watched.is_empty() || runner.stop.is_cancelled() {
            return Ok(settled);
        }
        let (now, mut still) = (ledger.now().await?, HashMap::new());
        for row in ledger.leases().await? {
            let unchanged = watched
                .get(&row.first_id)
                .is_some_and(|seen| (&seen.token, seen.expires_at) == (&row.token, row.expires_at));
            if !unchanged {
                continue;
            } else if row.expires_at > now && !row.handed_over {
                still.insert(row.first_id, row);
            } else if let Err(error) = recover::resolve(runner, &row) {
                tracing::warn!(trigger = row.trigger_name, "a lease has lapsed; {error}");
                ledger.free_slot(&row).await?;
            } else if !recover::recover(runner, &row).await? {
                // At the end of a run, a lock is given a moment to go.
                let again = ledger
                    .leases()
                    .await?
                    .into_iter()
                    .find(|again| again.first_id == row.first_id && again.handed_over && looks < usize::MAX);
                settled &= again.is_some();
                still.extend(again.map(|again| (again.first_id, again)));
            }
        }
        watched = still;
        if !watched.is_empty() {
            sleep(LOOK_EVERY).await;
        }
    }
    Ok(watched.is_empty() && settled)
}
