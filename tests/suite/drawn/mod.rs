//! Tables, writes, migrations and kills that are drawn from a seed. Whatever is drawn, a copy must come to equal its
//! source with no command, and any other destination must get each key's newest state or be told of a gap.
//!
//! `ROWCALL_SEEDS` chooses the seeds, as `7`, `1-200` or `3,8-11`. A seed that fails prints its steps, once it has
//! waited for a minute, or for the seconds in `ROWCALL_PATIENCE`.

mod harmless;
mod judge;
mod lake;
mod receiver;
mod runner;
mod setup;
mod signless;
mod spelling;
mod state;
mod suspect;
mod tables;
mod types;
mod world;
mod writes;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crate::rig::{Engine, Rig};
use judge::Wrong;
use setup::{Sabotage, Setup, Temper};
use world::World;

cases!(native_with_tools: whatever_is_drawn_ends_right, whatever_is_drawn_a_cache_ends_right, whatever_is_drawn_files_end_right);
cases!(native_with_tools: whatever_is_drawn_a_comparison_ends_right);
cases!(servers: it_fails_without_the_audit, it_fails_without_the_suspect_rule);

const QUICK_SEEDS: &str = "1-6";
/// A seed mostly waits, for a lease to lapse or for a diagnosis.
const AT_ONCE: usize = 3;

fn seeds(quick: &str) -> Vec<u64> {
    let chosen = std::env::var("ROWCALL_SEEDS").unwrap_or(quick.into());
    let number = |text: &str| text.trim().parse::<u64>().expect("ROWCALL_SEEDS is like 7, 1-200 or 3,8-11");
    let ranges = chosen.split(',').map(|part| part.split_once('-').unwrap_or((part, part)));
    ranges.flat_map(|(first, last)| number(first)..=number(last)).collect()
}

fn play(world: &mut World) -> Result<(), Wrong> {
    world.load()?;
    let rounds = world.random.usize(2..=3);
    for round in 1..=rounds {
        world.perhaps_kill();
        world.take_some(&writes::STEPS, 1..=4);
        world.take_some(&harmless::STEPS, 0..=1);
        match world.setup.temper {
            Temper::Ordinary => world.take_some(&harmless::STEPS, 1..=1),
            Temper::Suspect => world.take_some(&suspect::STEPS, 1..=1),
            Temper::Signless => {
                world.take_some(&suspect::STEPS, 0..=1);
                world.take_some(&signless::STEPS, 1..=2);
            }
        }
        world.take_some(&writes::STEPS, 0..=2);
        // Without a look in between, the audit that one step causes could mend what another left unnoticed.
        if round == rounds || world.random.u8(..3) == 0 {
            world.settle()?;
        }
    }
    world.check_for_false_alarms()
}

fn passes(setup: Setup) -> bool {
    let played = catch_unwind(AssertUnwindSafe(|| {
        if let Err(wrong) = play(&mut World::new(setup)) {
            panic!("seed {}: {wrong}", setup.seed);
        }
    }));
    played.is_ok()
}

fn whatever_is_drawn_ends_right(rig: Rig) {
    play_all(seeds(QUICK_SEEDS).into_iter().map(|seed| Setup::draw(rig.engine, seed, Sabotage::None)).collect());
}

/// No audit looks at a cache, so it gets no step that leaves no sign.
fn whatever_is_drawn_a_cache_ends_right(rig: Rig) {
    let setups = seeds("1-3").into_iter().map(|seed| Setup::draw(rig.engine, seed, Sabotage::None));
    let setups = setups.filter(|setup| setup.temper != Temper::Signless);
    play_all(setups.map(|setup| Setup { copy: None, has_cache: true, ..setup }).collect());
}

fn whatever_is_drawn_files_end_right(rig: Rig) {
    let setups = seeds("5-7").into_iter().map(|seed| Setup::draw(rig.engine, seed, Sabotage::None));
    let setups = setups.filter(|setup| setup.temper != Temper::Signless);
    play_all(setups.map(|setup| Setup { copy: None, has_files: true, ..setup }).collect());
}

/// It holds back the deletes of a table that is emptied, so it gets only the ordinary steps.
fn whatever_is_drawn_a_comparison_ends_right(rig: Rig) {
    let setups = seeds("1-3").into_iter().map(|seed| Setup::draw(rig.engine, seed, Sabotage::None));
    let compared =
        |setup| Setup { source: setup::Source::Compare, temper: Temper::Ordinary, reinstalls: false, ..setup };
    play_all(setups.map(compared).collect());
}

fn play_all(setups: Vec<Setup>) {
    let waiting = Mutex::new(setups.into_iter());
    let next = || waiting.lock().unwrap().next();
    let failures = || Vec::from_iter(std::iter::from_fn(next).filter(|setup| !passes(*setup)).map(|setup| setup.seed));
    let failed: Vec<u64> = std::thread::scope(|scope| {
        let players = Vec::from_iter((0..AT_ONCE).map(|_| scope.spawn(failures)));
        players.into_iter().flat_map(|player| player.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

/// Plays the first few seeds that `applies` to, until one leaves rows wrong though later changes have arrived.
fn assert_caught(engine: Engine, sabotage: Sabotage, applies: fn(&Setup) -> bool) {
    let setups = (1..).map(|seed| Setup::draw(engine, seed, sabotage)).filter(applies);
    let is_caught = |setup| matches!(play(&mut World::new(setup)), Err(Wrong::Rows(_)));
    assert!(setups.take(8).any(is_caught), "no seed left a row wrong, with {sabotage:?}");
}

fn it_fails_without_the_audit(rig: Rig) {
    assert_caught(rig.engine, Sabotage::NoAudit, |setup| setup.temper == Temper::Signless);
}

fn it_fails_without_the_suspect_rule(rig: Rig) {
    assert_caught(rig.engine, Sabotage::NoSuspects, |setup| setup.temper == Temper::Suspect && setup.copy.is_some());
}
