//! `rowcall run`: the triggers, and the upkeep beside them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::failures::FailureTracker;
use super::watch::TriggerLoop;
use super::{Runner, audit, captures, diagnose, listen, reach, recover, schedule};
use crate::config::Trigger;
use crate::ledger::{LeaseRow, RunnerRow};
use crate::model::{FaultKind, Result};

/// How often the ledger is asked for lapsed leases and for calls.
const TICK: Duration = Duration::from_millis(500);
/// Between two triggers' first polls, at most.
const STAGGER: Duration = Duration::from_millis(3);
/// Polls that are due within this time of each other go together, as waking up costs more than a poll.
const TOGETHER: Duration = Duration::from_millis(100);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

type TriggerLoops = HashMap<String, Arc<TriggerLoop>>;

/// Returns when the runner has stopped and its scripts have ended.
pub async fn run(runner: Arc<Runner>, triggers: Vec<Arc<Trigger>>) {
    let start = Instant::now();
    let count = triggers.len() as u32;
    let mut running = JoinSet::new();
    let mut watches = TriggerLoops::new();
    let own = Arc::new(RunnerRow::new(triggers.iter().map(|trigger| trigger.name.as_str())));
    for (place, trigger) in (0..).zip(&triggers) {
        let watch = TriggerLoop::new(&runner, trigger);
        if trigger.journal().is_some() {
            runner.captures.add(&watch).await;
        }
        let step = trigger.interval / count;
        let phase = TOGETHER * (step * place).div_duration_f64(TOGETHER) as u32;
        match trigger.schedule.clone() {
            Some(schedule) => running.spawn(schedule::keep(watch.clone(), schedule, own.clone())),
            None => running.spawn(watch.clone().run(start + step.min(STAGGER) * place, start + phase)),
        };
        watches.insert(trigger.name.clone(), watch);
    }
    let watches = Arc::new(watches);
    let upkeep = async {
        tokio::join!(
            tend(&runner, &watches),
            look_for_set_aside(&runner, &watches),
            prune(&runner),
            captures::keep_journals(watches.values()),
            follow_connections(&runner, &watches),
            audit::keep_auditing(&runner, watches.values().cloned().collect(), &own.id),
            listen::all(&runner, &watches)
        )
    };
    let work = async {
        runner.stop.run_until_cancelled(upkeep).await;
        running.join_all().await;
    };
    // Also while its last scripts finish, or the others would take it for dead.
    tokio::select! { () = work => (), () = announce(&runner, &own) => () }
    tokio::time::timeout(Duration::from_secs(2), runner.ledger().withdraw(&own)).await.ok();
}

/// Each goes by itself, so that one that is down holds up no other.
async fn follow_connections(runner: &Runner, watches: &TriggerLoops) {
    let mut connections: BTreeMap<&str, Vec<&TriggerLoop>> = BTreeMap::new();
    for watch in watches.values() {
        connections.entry(&watch.trigger.connection).or_default().push(watch);
    }
    let each = connections.iter().map(|(name, watches)| {
        join(reach::follow(runner, name, watches), diagnose::keep_examining(runner, &runner.databases[*name], watches))
    });
    join_all(each).await;
}

/// Recovers lapsed leases, ends timed pauses, and passes on the calls of `rowcall fire`.
async fn tend(runner: &Arc<Runner>, watches: &Arc<TriggerLoops>) {
    let mut monitor = LeaseMonitor { runner, watches, called: None };
    let mut failures = FailureTracker::of("recovery");
    loop {
        let wait = match monitor.look().await {
            Err(error) => failures.failed(runner.ledger(), &error).await.min(runner.config.lease / 3),
            Ok(_) if failures.mended(runner.ledger()).await => {
                // No one could renew while the ledger was away: let the living do so first.
                sleep(runner.config.lease / 3).await;
                continue;
            }
            Ok((leases, now)) => monitor.recover(&leases, now),
        };
        tokio::time::timeout(wait, runner.process.handed_over.notified()).await.ok();
    }
}

struct LeaseMonitor<'a> {
    runner: &'a Arc<Runner>,
    watches: &'a Arc<TriggerLoops>,
    /// The time of the last call that was passed on.
    called: Option<i64>,
}

impl LeaseMonitor<'_> {
    async fn look(&mut self) -> Result<(Vec<LeaseRow>, i64)> {
        let ledger = self.runner.ledger();
        let now = ledger.now().await?;
        let called = *self.called.get_or_insert(now - 1);
        ledger.end_timed_pauses().await?;
        for (name, time) in ledger.called_after(called).await? {
            self.watches.get(&name).inspect(|watch| watch.call.notify_one());
            self.called = self.called.max(Some(time));
        }
        Ok((ledger.leases().await?, now))
    }

    /// Returns the time until the next lease may lapse.
    fn recover(&self, leases: &[LeaseRow], now: i64) -> Duration {
        let ledger = self.runner.ledger();
        let mut wait = TICK;
        for row in leases.iter().filter(|row| !ledger.holds(row)) {
            let trigger = row.trigger_name.as_str();
            if row.expires_at > now {
                wait = wait.min(Duration::from_millis(row.expires_at.abs_diff(now) + 1));
            } else {
                // A task each, so that a database that is down holds up no other.
                tokio::spawn(recover_and_wake(self.runner.clone(), self.watches.get(trigger).cloned(), row.clone()));
            }
        }
        wait
    }
}

async fn recover_and_wake(runner: Arc<Runner>, watch: Option<Arc<TriggerLoop>>, row: LeaseRow) {
    let trigger = row.trigger_name.as_str();
    if let Ok(Err(error)) = recover::resolve(&runner, &row).await {
        if runner.process.unacknowledged.lock().expect("no panic under the lock").insert(row.token.clone()) {
            tracing::warn!(trigger, "a lease has lapsed; {error}");
        }
        if row.slot.is_some() && watch.is_some() {
            runner.ledger().free_slot(&row).await.ok();
        }
        return;
    }
    match recover::recover(&runner, &row).await {
        // Its trigger has logged an outage already. Anything else would otherwise pass in silence.
        Err(error)
            if row.tries == 0 || error.fault != FaultKind::Outage && row.tries.unsigned_abs().is_power_of_two() =>
        {
            tracing::warn!(trigger, "{error} (retrying)")
        }
        Ok(true) if row.tries > 5 => tracing::info!(trigger, "settled the rows that had to wait"),
        _ => {}
    }
    if let Some(watch) = watch.filter(|_| row.slot.is_some() || row.verdict == crate::model::AckAction::Back.name()) {
        watch.wake.notify_one();
    }
}

/// Another runner may have set rows aside, and died.
async fn look_for_set_aside(runner: &Runner, watches: &TriggerLoops) {
    loop {
        sleep(runner.config.lease).await;
        for name in runner.ledger().with_set_aside().await.unwrap_or_default() {
            watches.get(&name).inspect(|watch| watch.has_set_aside.store(true, Relaxed));
        }
    }
}

async fn announce(runner: &Runner, own: &RunnerRow) {
    loop {
        runner.ledger().announce(own).await.ok();
        sleep(runner.config.lease / 3).await;
    }
}

async fn prune(runner: &Runner) {
    loop {
        let pruned = runner.ledger().prune(runner.config.history).await;
        sleep(if pruned.is_ok() { PRUNE_EVERY } else { runner.config.lease }).await;
    }
}
