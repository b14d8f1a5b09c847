//! `schedule` and `time-zone`.

use crate::rig::{Rig, until};

cases!(native: a_run_is_taken_by_one_runner_and_takes_all_that_waits);
cases!(sqlite:
    missed_runs_are_made_up_once,
    a_run_that_fails_or_whose_runner_dies_is_finished,
    a_manual_trigger_runs_only_when_it_is_named,
);
cases!(servers: a_run_waits_for_a_locked_row_and_says_so);
cases!(tools: a_schedule_is_shown_in_its_zone_and_a_wrong_one_is_refused);

/// On 29 February.
const RARELY: &str = "interval\nschedule = 0 0 29 2 *";

fn until_scheduled(rig: &Rig) {
    let count = || {
        rig.ledger()
            .try_sql("SELECT 1 FROM rowcall_timer WHERE schedule <> '' AND run_by = ''")
            .map_or(0, |rows| rows.len())
    };
    until("the schedule is on record", || count() == 1);
}

fn miss_some_runs(rig: &Rig) {
    rig.ledger().sql("UPDATE rowcall_timer SET scheduled_through = scheduled_through - 20 * 366 * 86400000");
}

fn a_run_is_taken_by_one_runner_and_takes_all_that_waits(rig: Rig) {
    rig.orders(&[1; 5]);
    let ledger = crate::runners::own_ledger(&rig).0;
    rig.trigger(&format!("interval\nschedule = */2 * * * * *\nmax-rows = 2\n/log.level = debug\n{ledger}"));
    let runners = [rig.start(), rig.start(), rig.start()];
    rig.until_statuses(&[0; 5]);
    let runs = || runners.iter().map(|runner| runner.log().matches("a run begins").count()).sum::<usize>();
    let (before, began) = (runs(), std::time::Instant::now());
    until("three more runs have begun", || runs() >= before + 3);
    assert!(began.elapsed().as_secs() >= 2, "a time was run by several");
    assert_eq!(rig.batches(), [vec![1, 2], vec![3, 4], vec![5]]);
}

fn missed_runs_are_made_up_once(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger(&format!("{RARELY}\n/log.level = debug"));
    let runner = rig.start();
    until_scheduled(&rig);
    runner.stop().never_says("a run begins");
    miss_some_runs(&rig);
    rig.rowcall(&["status"]).exits(0).says("a run is due");
    let runner = rig.start();
    rig.until_statuses(&[0]);
    until_scheduled(&rig);
    rig.sql("UPDATE orders SET status = 2");
    rig.rowcall(&["status", "--strict"]).exits(0).says("the next run is at");
    assert_eq!((runner.stop().log.matches("a run begins").count(), rig.statuses()), (1, vec![2]));
}

fn a_run_that_fails_or_whose_runner_dies_is_finished(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger(RARELY);
    rig.script("[ -e mended ] || exit 75");
    let runner = rig.start();
    until_scheduled(&rig);
    runner.stop();
    miss_some_runs(&rig);
    drop(rig.start_held());
    rig.release();
    let runner = rig.start();
    rig.until_firings(3);
    rig.rowcall(&["status", "--strict"]).exits(1).says("failing since");
    rig.write("mended", "");
    rig.until_statuses(&[0]);
    runner.stop();
}

fn a_manual_trigger_runs_only_when_it_is_named(rig: Rig) {
    rig.orders(&[1, 1]);
    rig.trigger("interval\nschedule = Manual\nmax-rows = 1");
    rig.once().exits(0);
    rig.rowcall(&["status", "--strict"]).exits(0);
    assert_eq!(rig.statuses(), [1, 1]);
    for command in [&["run", "--once", "t"][..], &["fire", "t"]] {
        rig.rowcall(command).exits(0);
        assert_eq!(rig.statuses(), [0, 0]);
        rig.sql("UPDATE orders SET status = 2");
    }
    let runner = rig.start();
    until_scheduled(&rig);
    assert_eq!(rig.statuses(), [2, 2]);
    rig.rowcall(&["fire", "t"]).exits(0).says("Asked the runners");
    rig.until_statuses(&[0, 0]);
    runner.stop();
}

fn a_schedule_is_shown_in_its_zone_and_a_wrong_one_is_refused(rig: Rig) {
    rig.orders(&[]);
    rig.trigger("interval\nschedule = 0 9 * * *\ntime-zone = asia/tokyo");
    rig.rowcall(&["list-triggers"]).exits(0).says("0 9 * * * (Asia/Tokyo)");
    assert!(rig.report()["next_run_at"].as_str().unwrap().ends_with("T00:00:00Z"));
    let cases = [
        ("schedule = 0 9 * * *", "keep one of the two"),
        ("interval\nschedule = nightly", "such as `30 2 * * *`"),
        ("interval\nschedule = @daily\ntime-zone = Asia/Tokio", "did you mean `Asia/Tokyo`?"),
        ("time-zone = Asia/Tokyo", "does nothing"),
    ];
    for (settings, told) in cases {
        rig.trigger(settings);
        rig.rowcall(&["list-triggers"]).exits(2).says(told);
    }
}

fn a_run_waits_for_a_locked_row_and_says_so(rig: Rig) {
    rig.orders(&[1, 1]);
    rig.trigger(RARELY);
    let (runner, mut app) = (rig.start(), rig.app());
    runner.until_it_says("running");
    until_scheduled(&rig);
    app.sql("BEGIN");
    app.sql("SELECT id FROM orders WHERE id = 1 FOR UPDATE");
    until("a runner is asked", || rig.report()["state"] == "idle");
    rig.rowcall(&["fire", "t"]).exits(0).says("Asked the runners");
    until("the lock shows", || rig.report()["problems"][0]["kind"] == "locked");
    app.sql("COMMIT");
    rig.until_statuses(&[0, 0]);
    until("it is well", || rig.report()["state"] == "idle");
    runner.stop();
}
