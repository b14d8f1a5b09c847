//! The real engine and ledger on a paused clock, with a source and a destination in memory. Each seed
//! draws settings, changes and faults, and then the promises are checked.
//!
//! `ROWCALL_SEED` runs one seed alone.

mod followers;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use fastrand::Rng;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::watch::TriggerLoop;
use super::{ProcessState, RunMode, Runner, recover};
use crate::config::{Config, DeliveryGuarantee, Trigger};
use crate::destination::payload::{PayloadLayout, PayloadSize};
use crate::destination::{Destination, FiringRequest, FiringResult};
use crate::ledger::Ledger;
use crate::model::Finding;
use crate::model::{DestinationAnswer, Outcome, RefusedRow, Result, WaitsFor};
use crate::source::SourceContext;
use crate::source::simulated::{ROWS, SimulatedKind, SimulatedSource, SimulatedTable, customer_of};

const SEEDS: u64 = 1000;

/// What the destination does, and what it has seen.
#[derive(Default)]
struct ReceiverState {
    bad: HashSet<i64>,
    /// How it tells of a bad change. A success does so by a report.
    refusal: Option<Outcome>,
    outage: Option<Outcome>,
    /// The changes that it has taken, in order.
    taken: Vec<i64>,
}

struct SimulatedDestination(Arc<Mutex<ReceiverState>>);

#[async_trait]
impl Destination for SimulatedDestination {
    async fn check(&self, _: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    async fn send(&self, parcel: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        sleep(Duration::from_millis(20)).await;
        parcel.lease.confirm().await?;
        let mut numbers = Vec::new();
        parcel.contents.spool.replay(parcel.places, |_, change| {
            numbers.extend(change.values[0].as_integer());
            Ok(true)
        })?;
        let answer = {
            let receiver = &mut *self.0.lock().unwrap();
            let bad = (1..).zip(&numbers).filter(|(_, number)| receiver.bad.contains(number));
            let refused: Vec<_> = bad.map(|(row, _)| RefusedRow { row, error: None, later: false }).collect();
            let outcome =
                receiver.outage.or(receiver.refusal.filter(|_| !refused.is_empty())).unwrap_or(Outcome::Success);
            if outcome == Outcome::Success {
                receiver.taken.extend(numbers.iter().filter(|number| !receiver.bad.contains(number)));
            }
            DestinationAnswer {
                refused: if outcome == Outcome::Success { refused } else { Vec::new() },
                ..DestinationAnswer::new(outcome, "")
            }
        };
        sleep(Duration::from_millis(20)).await;
        Ok(FiringResult::of(PayloadSize { rows: numbers.len(), bytes: 0 }, answer))
    }
}

struct SimulationRun {
    rng: Rng,
    kind: SimulatedKind,
    config: Arc<Config>,
    trigger: Arc<Trigger>,
    ledger: Ledger,
    receiver: Arc<Mutex<ReceiverState>>,
    /// The key of every change, by its number less one.
    written: Vec<i64>,
    has_had_fault: bool,
}

/// The source that they name is never opened.
fn settings(rng: &mut Rng, seed: u64, kind: SimulatedKind) -> String {
    let has_key = kind != SimulatedKind::Keyless;
    let park = has_key && rng.u8(..4) > 0;
    let lines = [
        Some("source = queue".into()),
        Some(format!("max-rows = {}", rng.choice([2, 3, 5, 100]).unwrap())),
        park.then(|| format!("park = true\nmax-attempts = {}", rng.u8(1..3))),
        (park && rng.u8(..5) == 0).then(|| "delivery = at-most-once".into()),
        (has_key && rng.u8(..3) == 0).then(|| format!("order-key = customer\nconcurrency = {}", rng.u8(1..4))),
        (rng.u8(..5) == 0).then(|| "each-row = true".into()),
        (rng.u8(..8) == 0).then(|| "max-rate = 20".into()),
        Some(
            "connection = db\ntable = orders\nhttp.url = http://127.0.0.1:1\ninterval = 1\nretry-max-delay = 2".into(),
        ),
    ];
    let own: String = lines
        .iter()
        .flatten()
        .flat_map(|lines| lines.lines())
        .map(|line| format!("trigger.t{seed}.{line}\n"))
        .collect();
    format!("connection.db.url = sqlite:empty.db\nledger.lease-seconds = 600\n{own}")
}

impl SimulationRun {
    fn runner(&self, stay: RunMode) -> Arc<Runner> {
        Runner::new(self.config.clone(), &ProcessState::with(&self.config, self.ledger.clone()), stay)
    }

    fn source(&self, runner: &Runner) -> Box<SimulatedSource> {
        let context = SourceContext::new(&self.trigger, &self.config, &runner.databases, &self.ledger);
        Box::new(SimulatedSource { context, kind: self.kind })
    }

    fn start(&self, runner: &Arc<Runner>) -> AbortOnDropHandle<Result<()>> {
        let watch = TriggerLoop::of(runner, self.source(runner), Box::new(SimulatedDestination(self.receiver.clone())));
        AbortOnDropHandle::new(tokio::spawn(watch.run(Instant::now(), Instant::now())))
    }

    fn sends_every_state(&self) -> bool {
        matches!(self.kind, SimulatedKind::Shadow | SimulatedKind::Log)
    }

    /// Whether a good change shares the fate of a bad one that it is sent with.
    fn binds_rows(&self) -> bool {
        matches!(self.kind, SimulatedKind::SharedKeys | SimulatedKind::Keyless)
    }

    fn write(&mut self) {
        let key = self.rng.i64(..).rem_euclid(8);
        self.written.push(key);
        let number = self.written.len() as i64;
        if self.rng.u8(..8) == 0 {
            self.receiver.lock().unwrap().bad.insert(number);
        }
        ROWS.with_borrow_mut(|rows| rows.write(self.kind, &self.written));
    }

    /// Takes over the leases that no one holds, or all, as after a freeze.
    async fn recover(&self, runner: &Runner, all: bool) {
        for row in self.ledger.leases().await.unwrap().iter().filter(|row| all || !self.ledger.holds(row)) {
            recover::recover(runner, row).await.ok();
        }
    }

    async fn wreak(&mut self) {
        let runner = self.runner(RunMode::UntilStopped(None));
        let is_calm = self.rng.u8(..4) == 0;
        let mut running: Vec<_> = (0..self.rng.usize(1..3)).map(|_| self.start(&runner)).collect();
        for _ in 0..4 {
            (0..self.rng.u8(..8)).for_each(|_| self.write());
            sleep(Duration::from_millis(self.rng.u64(..1500))).await;
            let fault = if is_calm { u8::MAX } else { self.rng.u8(..6) };
            self.has_had_fault |= fault < 4;
            let outage = self.rng.choice([Outcome::Failed, Outcome::TryLater, Outcome::TimedOut, Outcome::Interrupted]);
            self.receiver.lock().unwrap().outage = outage.filter(|_| fault == 2);
            ROWS.with_borrow_mut(|rows| rows.is_down = fault == 3);
            if fault == 0 {
                let crashed = std::mem::replace(&mut running[0], self.start(&runner));
                crashed.abort();
                crashed.await.ok();
            }
            self.recover(&runner, fault == 1).await;
        }
        runner.stop.cancel();
        futures_util::future::join_all(running).await;
        self.receiver.lock().unwrap().outage = None;
        ROWS.with_borrow_mut(|rows| rows.is_down = false);
    }

    /// Single runs, until `is_done`.
    async fn drain(&self, is_done: impl AsyncFn() -> bool) -> bool {
        let runner = self.runner(RunMode::UntilDrained);
        for _ in 0..12 {
            self.recover(&runner, false).await;
            if is_done().await {
                return true;
            }
            self.ledger.hurry(&self.trigger.name, false).await.unwrap();
            self.start(&runner).await.unwrap().unwrap();
        }
        false
    }

    fn ordering_key_of(&self, number: i64) -> i64 {
        let key = self.written[number as usize - 1];
        if self.trigger.order_key.is_empty() { key } else { customer_of(key) }
    }

    /// The changes that must arrive: all, or the newest of each key.
    fn owed(&self) -> Vec<i64> {
        let is_newest = |number: &i64| !self.written[*number as usize..].contains(&self.written[*number as usize - 1]);
        (1..=self.written.len() as i64).filter(|number| self.kind.keeps_every_write() || is_newest(number)).collect()
    }

    fn has_taken(&self, numbers: &[i64]) -> bool {
        numbers.iter().all(|number| self.receiver.lock().unwrap().taken.contains(number))
    }

    async fn check(&mut self) -> Result<(), String> {
        self.wreak().await;
        let name = &self.trigger.name;
        let owed = self.owed();
        let bad = self.receiver.lock().unwrap().bad.clone();
        let is_at_most_once = self.trigger.delivery == DeliveryGuarantee::AtMostOnce;
        let parked = async || self.ledger.set_aside(name, Some(WaitsFor::Person), 0, 1000).await.unwrap();
        // A good change may be parked if a fault has hit it at each of its few attempts.
        let is_free = |number: &i64, parked: &[i64]| {
            let is_before = |other: &i64| other <= number || !self.sends_every_state();
            !bad.iter()
                .chain(parked)
                .any(|other| is_before(other) && self.ordering_key_of(*other) == self.ordering_key_of(*number))
        };
        let have_free_arrived = async || {
            let parked: Vec<i64> = parked().await.iter().map(|record| record.item.version as i64).collect();
            self.has_taken(&Vec::from_iter(owed.iter().copied().filter(|number| is_free(number, &parked))))
        };
        if self.trigger.park && !self.drain(have_free_arrived).await {
            return Err("a good change starves behind bad ones".into());
        }
        let taken = self.receiver.lock().unwrap().taken.clone();
        let is_reported = self.receiver.lock().unwrap().refusal == Some(Outcome::Success);
        let may_repeat = self.has_had_fault || (is_reported || self.binds_rows()) && !bad.is_empty();
        let key_of = |number: i64| self.written[number as usize - 1];
        let is_to_blame = |number: i64| {
            bad.contains(&number) || self.binds_rows() && bad.iter().any(|bad| key_of(*bad) == key_of(number))
        };
        if (is_at_most_once || !may_repeat) && HashSet::<&i64>::from_iter(&taken).len() < taken.len() {
            return Err("a change has arrived twice".into());
        } else if !is_at_most_once
            && !self.has_had_fault
            && parked().await.iter().any(|record| !is_to_blame(record.item.version as i64))
        {
            return Err("a good change is parked".into());
        }

        self.receiver.lock().unwrap().bad.clear();
        let source = self.source(&self.runner(RunMode::UntilDrained));
        let is_empty = async || {
            let is_set_aside = self.ledger.trigger_state(name).await.unwrap().0.has_set_aside;
            if is_set_aside {
                super::requeue(&*source, &[]).await.unwrap();
            }
            !is_set_aside && !crate::source::Source::poll(&*source).await.unwrap()
        };
        if !self.drain(is_empty).await || !self.has_taken(&owed) {
            return Err("a change is lost".into());
        }
        // What counts is the last time that each arrived.
        let mut seen = HashSet::new();
        let mut later = HashMap::new();
        for number in self.receiver.lock().unwrap().taken.iter().rev().filter(|number| seen.insert(**number)) {
            let ordering_key = if self.sends_every_state() {
                self.ordering_key_of(*number)
            } else {
                self.written[*number as usize - 1]
            };
            if later.insert(ordering_key, *number).is_some_and(|later| later < *number) && !is_at_most_once {
                return Err("the changes of a lane are out of order".into());
            }
        }
        Ok(())
    }
}

async fn simulate(folder: &Path, seeds: Range<u64>) -> Result<(), String> {
    let mut ledger = None;
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let kind = rng.choice(SimulatedKind::ALL).unwrap();
        let settings = settings(&mut rng, seed, kind);
        std::fs::write(folder.join("t.properties"), &settings).unwrap();
        let config = Arc::new(Config::load(folder).unwrap_or_else(|problems| panic!("{problems}")));
        let receiver = ReceiverState {
            refusal: rng.choice([Outcome::BadData, Outcome::Failed, Outcome::Success]),
            ..ReceiverState::default()
        };
        ROWS.set(SimulatedTable::default());
        let mut run = SimulationRun {
            trigger: config.triggers.values().next().unwrap().clone(),
            ledger: ledger.get_or_insert_with(|| Ledger::new(&config)).clone(),
            receiver: Arc::new(Mutex::new(receiver)),
            written: Vec::new(),
            has_had_fault: false,
            kind,
            config,
            rng,
        };
        if let Err(broken) = run.check().await {
            let ReceiverState { bad, refusal, taken, .. } = &*run.receiver.lock().unwrap();
            return Err(format!(
                "seed {seed}, like a {kind:?}: {broken}\n{settings}keys {:?}\nbad {bad:?} by {refusal:?}\ntaken {taken:?}",
                run.written
            ));
        }
    }
    Ok(())
}

fn run(seeds: Range<u64>, broken: &'static str) -> Result<(), String> {
    on_paused_clock(broken, async |folder| simulate(folder, seeds).await)
}

/// `broken` names a safeguard to switch off.
fn on_paused_clock<T>(broken: &'static str, simulation: impl AsyncFnOnce(&Path) -> T) -> T {
    crate::failpoint::BROKEN.set(broken);
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    std::fs::write(folder.path().join("empty.db"), "").unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    runtime.block_on(simulation(folder.path()))
}

#[test]
fn a_thousand_seeds_keep_the_promises() {
    let halves = match std::env::var("ROWCALL_SEED").map(|seed| seed.parse().expect("ROWCALL_SEED is a number")) {
        Ok(seed) => [seed..seed + 1, 0..0],
        Err(_) => [0..SEEDS / 2, SEEDS / 2..SEEDS],
    };
    for half in halves.map(|seeds| std::thread::spawn(|| run(seeds, ""))) {
        half.join().unwrap().unwrap_or_else(|broken| panic!("{broken}"));
    }
}

#[test]
fn each_break_of_the_policy_is_caught() {
    let disorder = &["out of order"][..];
    let loss = &["is lost", "starves"][..];
    for (broken, symptoms) in [("lanes", disorder), ("order", disorder), ("unknown", loss), ("position", loss)] {
        let found = run(0..SEEDS, broken).expect_err(broken);
        assert!(symptoms.iter().any(|symptom| found.contains(symptom)), "{broken}: {found}");
    }
}
