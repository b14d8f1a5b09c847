//! `history --key`, which says what became of a row.

use serde_json::Value;

use super::{ALL, REPORT_BAD, Watched, on_each};
use crate::rig::{Rig, until};

cases!(native:
    the_answer_follows_a_row_from_waiting_to_sent_parked_and_discarded,
    a_change_of_a_key_is_found_by_the_old_key_too,
    a_sent_row_that_is_gone_is_said_to_be,
);
cases!(sqlite:
    a_firing_whose_runner_is_killed_is_listed_as_interrupted,
    a_row_that_is_being_sent_at_most_once_still_waits,
);
cases!(postgres: a_firing_of_the_log_whose_runner_is_killed_is_listed_too);

fn fate(on: &Watched, key: &str) -> Value {
    let answer = on.rowcall(&["history", "t", "--key", key, "--answer", "--json"]).exits(0).json();
    answer["rows"].as_array().unwrap().iter().find(|row| row["trigger"] == "t").unwrap().clone()
}

fn the_answer_follows_a_row_from_waiting_to_sent_parked_and_discarded(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.set("park = true\nmax-attempts = 1");
        on.script(REPORT_BAD);
        on.put([1], "tea");
        on.put([2], "bad");
        if on.source == "follower" {
            on.rowcall(&["history", "t", "--key", "1"]).says("u, key `1`: waiting").says("u is yet to capture one");
            on.rowcall(&["run", "--once", "u"]).exits(0);
        }
        match on.source {
            "compare" => assert!(fate(on, "1")["answer"].as_str().unwrap().contains("A newer change may wait")),
            _ => assert_eq!(fate(on, "1")["state"], "waiting"),
        }
        on.once().exits(1);
        let [sent, parked] = ["1", "2"].map(|key| fate(on, key));
        assert_eq!(
            (&sent["state"], &sent["times_sent"], &sent["destination"]),
            (&"sent".into(), &1.into(), &"script.sh".into())
        );
        assert!(parked["state"] == "parked" && parked["answer"].as_str().unwrap().contains("no good"), "{parked}");
        on.rowcall(&["discard", "t", "--key", "2"]).exits(0);
        on.rowcall(&["history", "t", "--key", "2"]).says("t, key `2`: discarded");
        on.rowcall(&["history", "t", "--key", "11"]).says("t, key `11`: unknown").says("goes back to");
    });
}

fn a_change_of_a_key_is_found_by_the_old_key_too(rig: Rig) {
    on_each(rig, &["shadow", "log"], |on| {
        on.set("park = true\nmax-attempts = 1");
        on.script(REPORT_BAD);
        on.put([1], "tea");
        on.once().exits(0);
        on.sql("UPDATE orders SET id = 2, item = 'bad'");
        assert_eq!(fate(on, "1")["state"], "waiting");
        on.once().exits(1);
        assert_eq!(fate(on, "1")["state"], "parked");
        on.mend();
        let old = fate(on, "1");
        assert_eq!((&old["state"], &old["times_sent"]), (&"sent".into(), &2.into()));
    });
}

fn a_sent_row_that_is_gone_is_said_to_be(rig: Rig) {
    on_each(rig, &["status", "cursor", "compare", "shadow", "ring", "log", "follower"], |on| {
        on.put([1, 2], "tea");
        on.once().exits(0);
        on.sql("DELETE FROM orders WHERE id = 1");
        on.once().exits(0);
        let [gone, kept] = ["1", "2"].map(|key| fate(on, key)["answer"].to_string());
        assert!(gone.contains("no such row") && !kept.contains("no such row"), "{gone} {kept}");
        assert_eq!(gone.contains("may still have it"), ["status", "cursor"].contains(&on.source));
    });
}

fn a_row_that_is_being_sent_at_most_once_still_waits(rig: Rig) {
    on_each(rig, &["status", "queue", "cursor", "compare", "shadow", "ring", "follower"], |on| {
        on.set("park = true\ndelivery = at-most-once");
        on.put([1], "tea");
        let _runner = on.start_held();
        assert_eq!(fate(on, "1")["state"], "waiting");
        assert!(on.report()["waiting"].as_u64().unwrap() + on.report()["claimed"].as_u64().unwrap() > 0);
        on.release();
        until("it is sent", || fate(on, "1")["state"] == "sent");
    });
}

fn is_listed_as_interrupted(on: &Watched) {
    on.set("/ledger.lease-seconds = 1");
    on.put([1, 2], "tea");
    let runner = on.start_held();
    until("the ledger has the keys", || on.ledger().numbers("SELECT COUNT(*) FROM rowcall_lease_part") != [0]);
    drop(runner);
    on.release();
    on.once().exits(0);
    let history = on.rowcall(&["history", "t", "--key", "2", "--json"]).json();
    let outcomes = Vec::from_iter(history.as_array().unwrap().iter().map(|firing| firing["outcome"].as_str().unwrap()));
    assert_eq!(outcomes, ["success", "interrupted"]);
    assert!(fate(on, "2")["answer"].as_str().unwrap().contains("may also have had it"));
}

fn a_firing_whose_runner_is_killed_is_listed_as_interrupted(rig: Rig) {
    on_each(rig, &ALL, is_listed_as_interrupted);
}

fn a_firing_of_the_log_whose_runner_is_killed_is_listed_too(rig: Rig) {
    on_each(rig, &["log", "status"], is_listed_as_interrupted);
}
