//! A capture of each kind of source, with the real journal and two real followers.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{ReceiverState, SimulatedDestination, on_paused_clock};
use crate::config::{Config, SourceSettings};
use crate::engine::watch::TriggerLoop;
use crate::engine::{ProcessState, RunMode, Runner, recover};
use crate::ledger::{BatchRecord, Ledger};
use crate::model::{Outcome, Result};
use crate::source::follower::FollowerSource;
use crate::source::simulated::{ROWS, SimulatedKind, SimulatedSource, SimulatedTable};
use crate::source::{self, SourceContext};
use crate::{destination, engine};

const SEEDS: u64 = 150;

struct FollowedRun {
    rng: Rng,
    kind: SimulatedKind,
    config: Arc<Config>,
    ledger: Ledger,
    /// The capture's, and then the followers'.
    names: [String; 3],
    receivers: [Arc<Mutex<ReceiverState>>; 2],
    /// The key of every change, by its number less one.
    written: Vec<i64>,
}

fn settings(rng: &mut Rng, [capture, followers @ ..]: &[String; 3]) -> String {
    let mut lines = "connection.db.url = sqlite:orders.db\nledger.lease-seconds = 600\n".to_owned();
    let mut add = |name: &str, own: &str, rng: &mut Rng| {
        let shared = format!("max-rows = {}\ninterval = 1\nretry-max-delay = 2", rng.choice([2, 3, 100]).unwrap());
        lines.extend(own.lines().chain(shared.lines()).map(|line| format!("trigger.{name}.{line}\n")));
    };
    let keep = rng.choice(["0", "1h"]).unwrap();
    let bytes = rng.choice(["1", "1000", "1 GiB"]).unwrap();
    add(
        capture,
        &format!(
            "source = queue\nconnection = db\ntable = orders\nevents = update\nkeep = {keep}\nkeep-bytes = {bytes}"
        ),
        rng,
    );
    for follower in followers {
        let more = rng.choice(["", "each-row = true", "order-key = customer\nconcurrency = 2"]).unwrap();
        add(follower, &format!("from = {capture}\nhttp.url = http://127.0.0.1:1\n{more}"), rng);
    }
    lines
}

impl FollowedRun {
    fn runner(&self, stay: RunMode) -> Arc<Runner> {
        Runner::new(self.config.clone(), &ProcessState::with(&self.config, self.ledger.clone()), stay)
    }

    fn context(&self, runner: &Runner, place: usize) -> SourceContext {
        SourceContext::new(&self.config.triggers[&self.names[place]], &self.config, &runner.databases, &self.ledger)
    }

    fn watch(&self, runner: &Arc<Runner>, place: usize) -> Arc<TriggerLoop> {
        let context = self.context(runner, place);
        let trigger = context.trigger.clone();
        let Some(follower) = place.checked_sub(1) else {
            let journal = destination::of(&trigger, &self.config, &runner.databases, &runner.copies);
            return TriggerLoop::of(runner, Box::new(SimulatedSource { context, kind: self.kind }), journal);
        };
        let source = source::of(&trigger, &self.config, &runner.databases, &self.ledger);
        TriggerLoop::of(runner, source, Box::new(SimulatedDestination(self.receivers[follower].clone())))
    }

    fn start(&self, runner: &Arc<Runner>, place: usize) -> AbortOnDropHandle<Result<()>> {
        AbortOnDropHandle::new(tokio::spawn(self.watch(runner, place).run(Instant::now(), Instant::now())))
    }

    /// Takes over the leases that no one holds, or all, as after a freeze.
    async fn recover(&self, runner: &Runner, all: bool) {
        for row in self.ledger.leases().await.unwrap().iter().filter(|row| all || !self.ledger.holds(row)) {
            recover::recover(runner, row).await.ok();
        }
    }

    /// Of all that the journal has, for one key or for all. Nothing happens unless the follower is free.
    async fn replay(&mut self, runner: &Runner) {
        let context = self.context(runner, 1);
        let SourceSettings::Follower(settings) = context.trigger.source.clone() else { unreachable!() };
        let follower = FollowerSource::new(context, &settings, &runner.databases);
        let keys = Vec::from_iter(self.rng.bool().then(|| self.rng.u8(..8).to_string()));
        let begin = async {
            let checkpoint = follower.begin_replay(&follower.plan_replay(0, &keys).await?).await?;
            Ok(BatchRecord { checkpoint: Some(checkpoint), ..BatchRecord::default() })
        };
        engine::exclusive::record_alone(runner, &follower, begin).await.ok();
    }

    async fn wreak(&mut self) {
        let runner = self.runner(RunMode::UntilStopped(None));
        let mut running = Vec::from_iter([0, 1, 2, 0, 1].map(|place| (place, self.start(&runner, place))));
        for _ in 0..5 {
            for _ in 0..self.rng.u8(..8) {
                self.written.push(self.rng.i64(0..8));
                ROWS.with_borrow_mut(|rows| rows.write(self.kind, &self.written));
            }
            sleep(Duration::from_millis(self.rng.u64(..1500))).await;
            let fault = self.rng.u8(..6);
            self.receivers[1].lock().unwrap().outage = (fault == 2).then_some(Outcome::TryLater);
            ROWS.with_borrow_mut(|rows| rows.is_down = fault == 3);
            if fault == 0 {
                let (place, task) = &mut running[self.rng.usize(..3)];
                let crashed = std::mem::replace(task, self.start(&runner, *place));
                crashed.abort();
                crashed.await.ok();
            } else if fault == 4 {
                self.replay(&runner).await;
            }
            self.recover(&runner, fault == 1).await;
            self.context(&runner, 0).journal().unwrap().expire().await.unwrap();
        }
        runner.stop.cancel();
        futures_util::future::join_all(running.into_iter().map(|(_, task)| task)).await;
        self.receivers[1].lock().unwrap().outage = None;
        ROWS.with_borrow_mut(|rows| rows.is_down = false);
    }

    async fn drain(&self) -> Result<(), String> {
        let runner = self.runner(RunMode::UntilDrained);
        for _ in 0..60 {
            self.recover(&runner, false).await;
            let mut waits = false;
            for place in 0..3 {
                let watch = self.watch(&runner, place);
                if watch.source.poll().await.unwrap()
                    || self.ledger.with_set_aside().await.unwrap().contains(&self.names[place])
                {
                    waits = true;
                    self.ledger.hurry(watch.name(), false).await.unwrap();
                    watch.run(Instant::now(), Instant::now()).await.ok();
                }
            }
            if !waits {
                return Ok(());
            }
        }
        Err("changes still wait".into())
    }

    async fn check(&mut self) -> Result<(), String> {
        self.ledger.create_journal(&self.names[0]).await.unwrap();
        self.wreak().await;
        self.drain().await?;
        let key_of = |number: i64| self.written[number as usize - 1];
        let newest: HashMap<i64, i64> =
            (1..=self.written.len() as i64).map(|number| (key_of(number), number)).collect();
        for receiver in &self.receivers {
            let taken = &receiver.lock().unwrap().taken;
            let last: HashMap<i64, i64> = taken.iter().map(|number| (key_of(*number), *number)).collect();
            let has_all = (1..=self.written.len() as i64).all(|number| taken.contains(&number));
            if self.kind.keeps_every_write() && !has_all || last.len() < newest.len() {
                return Err("a change is lost".into());
            } else if last != newest {
                return Err("a key ends on an old state".into());
            }
        }
        match self.ledger.gaps(None).await.unwrap().first() {
            Some(gap) => Err(format!("a gap was opened, as {}", gap.cause)),
            None => Ok(()),
        }
    }
}

async fn simulate(folder: &Path) -> Result<(), String> {
    let database = rusqlite::Connection::open(folder.join("orders.db")).unwrap();
    database.execute("CREATE TABLE orders (number INTEGER PRIMARY KEY, customer INTEGER)", []).unwrap();
    let mut ledger = None;
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let kind = rng.choice(SimulatedKind::ALL).unwrap();
        let names = ["capture", "first", "second"].map(|name| format!("{name}{seed}"));
        let settings = settings(&mut rng, &names);
        std::fs::write(folder.join("t.properties"), &settings).unwrap();
        let config = Arc::new(Config::load(folder).unwrap_or_else(|problems| panic!("{problems}")));
        ROWS.set(SimulatedTable::default());
        let ledger = ledger.get_or_insert_with(|| Ledger::new(&config)).clone();
        let mut run =
            FollowedRun { rng, kind, config, ledger, names, receivers: Default::default(), written: Vec::new() };
        if let Err(broken) = run.check().await {
            let taken = run.receivers.map(|receiver| receiver.lock().unwrap().taken.clone());
            return Err(format!(
                "seed {seed}, like a {kind:?}: {broken}\n{settings}keys {:?}\ntaken {taken:?}",
                run.written
            ));
        }
    }
    Ok(())
}

#[test]
fn every_follower_gets_every_change_through_faults_replays_and_a_full_journal() {
    on_paused_clock("", simulate).unwrap_or_else(|broken| panic!("{broken}"));
}

#[test]
fn a_journal_that_drops_what_is_unsent_is_caught() {
    let found = on_paused_clock("retention", simulate).unwrap_err();
    assert!(found.contains("a change is lost") || found.contains("ends on an old state"), "{found}");
}
