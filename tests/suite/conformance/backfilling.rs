//! `backfill` by request, and `verify`.

use std::collections::HashMap;

use super::{Watched, on_each};
use crate::rig::{App, REJECT_BAD, Rig, numbered, until};

cases!(native:
    a_backfill_sends_all_or_a_part_and_resumes,
    no_old_state_follows_a_newer_one_and_no_deleted_row_comes_back,
    a_bad_row_of_a_backfill_is_parked_and_found_again,
    verify_names_each_kind_of_difference_and_mends_it,
);

const BY_REQUEST: [&str; 6] = ["cursor", "compare", "shadow", "ring", "log", "follower"];

/// Rows whose changes are through.
fn with_rows(on: &Watched, count: i64) {
    on.put(1..=count, "old");
    on.once().exits(0);
    on.forget_firings();
}

fn a_backfill_sends_all_or_a_part_and_resumes(rig: Rig) {
    on_each(rig, &BY_REQUEST, |on| {
        with_rows(on, 10);
        on.set("max-rows = 3");
        on.rowcall(&["backfill", "t", "--dry-run"]).exits(0).says("10 rows would be sent");
        on.rowcall(&["backfill", "t", "--where", "no_such > 1"]).exits(1).says("no_such");
        on.rowcall(&["backfill", "t", "--key", "x"]).exits(1).says("whole numbers");
        on.script("grep -q '>7<' \"$in\" && exit 75");
        on.rowcall(&["backfill", "t"]).exits(1).says("The request stays");
        assert_eq!((on.ids(), &on.report()["backfilled_rows"]), (numbered(6), &6.into()));
        on.script("");
        on.once().exits(0);
        assert_eq!((on.ids(), &on.report()["backfilled_rows"]), (numbered(10), &serde_json::Value::Null));
        on.forget_firings();
        let runner = on.start();
        runner.until_it_says("running");
        on.rowcall(&["backfill", "t", "--where", "customer = 0"]).exits(0);
        on.rowcall(&["backfill", "t", "--key", "8", "--key", "2"]).exits(0);
        on.rowcall(&["pause", "t"]).exits(0);
        on.rowcall(&["backfill", "t"]).exits(1).says("is paused");
        on.rowcall(&["backfill", "t", "--cancel"]).exits(0).says("Dropped");
        on.rowcall(&["resume", "t"]).exits(0);
        runner.stop();
        on.once().exits(0);
        assert_eq!(on.ids(), [3, 6, 9, 2, 8]);
    });
}

fn no_old_state_follows_a_newer_one_and_no_deleted_row_comes_back(rig: Rig) {
    on_each(rig, &["compare", "shadow", "ring", "log", "follower"], |on| {
        with_rows(on, 300);
        on.set("max-rows = 10\nformat = json");
        let (mut backfill, mut random) = (on.spawn(&mut on.command(&["backfill", "t"])), fastrand::Rng::with_seed(1));
        until("the backfill ends", || {
            // The rows just ahead of it, twice, so that a chunk meets changes that wait.
            let next =
                on.changes().iter().filter(|change| change["event"] == "insert").count() as i64 + random.i64(1..20);
            on.sql(&format!("UPDATE orders SET stamp = stamp + 1 WHERE id = {next};").repeat(2));
            on.sql(&format!("DELETE FROM orders WHERE id = {}", next + 1));
            backfill.has_ended()
        });
        backfill.ended().exits(0);
        on.once().exits(0);
        let mut newest = HashMap::new();
        for change in on.changes() {
            let stamp = if change["event"] == "delete" { i64::MAX } else { change["row"]["stamp"].as_i64().unwrap() };
            assert!(newest.insert(change["row"]["id"].as_i64().unwrap(), stamp) <= Some(stamp), "{change}");
        }
        newest.retain(|_, stamp| *stamp < i64::MAX);
        let table = on
            .numbers("SELECT id FROM orders ORDER BY id")
            .into_iter()
            .zip(on.numbers("SELECT stamp FROM orders ORDER BY id"));
        assert_eq!(newest, table.collect());
    });
}

fn a_bad_row_of_a_backfill_is_parked_and_found_again(rig: Rig) {
    on_each(rig, &BY_REQUEST, |on| {
        on.put([4], "bad");
        with_rows(on, 3);
        on.put([5], "old");
        on.once().exits(0);
        on.forget_firings();
        on.set("park = true\nmax-attempts = 1");
        on.script(&format!("{REJECT_BAD} 65"));
        on.rowcall(&["backfill", "t"]).says("parked");
        on.once().exits(0);
        assert_eq!((on.sorted_ids(), on.parked()), (vec![1, 2, 3, 5], 1));
        on.mend();
        assert_eq!(on.arrivals().last().unwrap(), "4 bad");
    });
}

fn verify_names_each_kind_of_difference_and_mends_it(rig: Rig) {
    on_each(rig, &["status", "cursor", "compare", "shadow", "ring", "log", "follower"], |on| {
        let far = on.new_database();
        on.set(&format!(
            "script\n/connection.far.url = {far}\ncopy.connection = far\non-drift = repair\ncopy.audit = off"
        ));
        on.put(1..=5, "tea");
        on.once().exits(0);
        on.rowcall(&["verify", "t"]).exits(0).says("rows compared: 5; differences: 0");
        on.put([5], "jam");
        on.rowcall(&["verify", "t"]).exits(1).says("no runner is up").never_says("differs in");
        let runner = on.start();
        runner.until_it_says("fired");
        App::connect(&far).sql("UPDATE orders SET item = 'tea ' WHERE id = 1; UPDATE orders SET id = 9 WHERE id = 2");
        let found = [
            "orders 1 differs in item",
            "orders 2 is missing from the copy",
            "orders 9 is only in the copy",
            "differences: 3",
        ];
        found.iter().fold(on.rowcall(&["verify", "t"]).exits(1), |ended, words| ended.says(words)).never_says("tea");
        runner.stop();
        on.rowcall(&["verify", "t", "--repair"]).exits(0).says("is mended");
        on.rowcall(&["verify", "t"]).exits(0);
    });
}
