//! The two stages of a stop, and reloading.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::rig::{Rig, until};

cases!(native_both_claims: a_first_signal_lets_the_script_finish_and_a_second_stops_it);
cases!(sqlite:
    the_shutdown_timeout_stops_a_script,
    a_script_that_dies_of_a_signal_during_shutdown_is_not_settled,
    a_reload_takes_new_settings_and_keeps_the_old_if_they_are_wrong,
);

fn a_first_signal_lets_the_script_finish_and_a_second_stops_it(rig: Rig) {
    rig.orders(&[1, 2]);
    rig.trigger("max-rows = 1\nend-option = always");
    let runner = rig.start_held();
    runner.signal(Signal::SIGTERM);
    runner.until_it_says("stopping");
    rig.release();
    runner.ended().exits(0);
    assert_eq!(rig.statuses(), [0, 2]);

    let runner = rig.start_held();
    runner.signal(Signal::SIGINT);
    runner.until_it_says("stopping");
    runner.signal(Signal::SIGINT);
    runner.ended().exits(0).says("interrupted");
    assert_eq!((rig.statuses(), rig.leases()), (vec![0, 2], 0));
}

fn the_shutdown_timeout_stops_a_script(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("/shutdown-timeout = 0.2");
    rig.start_held().stop().says("interrupted");
    assert_eq!(rig.statuses(), [1]);
}

fn a_script_that_dies_of_a_signal_during_shutdown_is_not_settled(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("end-option = always");
    rig.script("echo $$ > pid; exec sleep 600");
    let runner = rig.start();
    until("the script runs", || rig.read("pid").ends_with('\n'));
    runner.signal(Signal::SIGTERM);
    runner.until_it_says("stopping");
    kill(Pid::from_raw(rig.read("pid").trim().parse().unwrap()), Signal::SIGTERM).unwrap();
    runner.ended().exits(0);
    assert_eq!(rig.statuses(), [1]);
}

fn the_reload_command_reaches_every_runner_and_tells_who_refuses(rig: Rig) {
    rig.orders(&[1, 2]);
    rig.trigger("events = insert");
    rig.rowcall(&["reload"]).exits(1).says("no runner is up");
    let runners = [rig.start(), rig.start()];
    until("both are up", || {
        rig.statuses() == [0, 2] && rig.ledger().numbers("SELECT COUNT(*) FROM rowcall_runner") == [2]
    });
    rig.trigger("intervall = 1");
    rig.rowcall(&["reload"]).exits(1).says("keeps its old settings").never_says("has reloaded");
    rig.trigger("");
    assert_eq!(rig.rowcall(&["reload"]).exits(0).out.matches("has reloaded").count(), 2);
    rig.until_statuses(&[0, 0]);
    runners.into_iter().for_each(|runner| drop(runner.stop()));
}

cases!(sqlite: the_reload_command_reaches_every_runner_and_tells_who_refuses);

fn a_reload_takes_new_settings_and_keeps_the_old_if_they_are_wrong(rig: Rig) {
    rig.orders(&[1, 2]);
    rig.trigger("events = insert");
    let runner = rig.start_held();
    rig.trigger("");
    runner.signal(Signal::SIGHUP);
    runner.until_it_says("reloaded the configuration");
    rig.release();
    rig.until_statuses(&[0, 0]);

    rig.trigger("intervall = 1");
    runner.signal(Signal::SIGHUP);
    runner.until_it_says("did you mean `interval`?");
    rig.sql("INSERT INTO orders VALUES (3, 'tea', 3)");
    rig.until_statuses(&[0, 0, 4]);
    runner.stop();
    assert_eq!(rig.ids(), [1, 2, 3]);
}
