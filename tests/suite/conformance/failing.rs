//! Bad rows, parking, at-most-once and `end-option`.

use super::{ALL, REPORT_BAD, on_each};
use crate::rig::{REJECT_BAD, Rig, numbered, until};

cases!(native:
    a_run_of_bad_rows_holds_up_no_other_whatever_the_exit_status,
    a_bad_row_that_is_written_again_holds_up_no_other,
    a_new_good_row_passes_a_backlog_of_bad_ones,
    at_most_once_sends_nothing_twice,
    the_end_option_gives_up_a_failed_batch_but_not_a_declined_one,
    a_report_rejects_its_rows_alone_and_splits_nothing,
    a_report_that_asks_for_later_blames_nothing,
    a_split_that_delivers_everything_is_a_success,
    a_size_that_times_out_is_not_tried_again,
    a_row_past_the_size_limit_is_refused_by_key_and_the_others_flow,
    a_parked_row_that_is_removed_by_hand_is_no_longer_listed,
    a_parked_change_holds_back_those_of_its_old_and_new_key,
    a_requeued_row_that_was_written_again_comes_once,
    rows_that_are_marked_again_and_again_starve_no_other,
    a_query_that_counts_its_tries_in_the_row_is_still_at_most_once,
);
cases!(sqlite: a_record_that_the_ledger_rejects_is_not_taken_for_made);

fn a_run_of_bad_rows_holds_up_no_other_whatever_the_exit_status(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put(1..=20, "tea");
        on.put(21..=32, "bad");
        on.put(33..=60, "tea");
        on.set("park = true\nmax-attempts = 1\nmax-rows = 10");
        on.script(&format!("{REJECT_BAD} 1"));
        let runner = on.start();
        until("the good rows arrive", || on.sorted_ids() == Vec::from_iter((1..=20).chain(33..=60)));
        on.until_parked(12);
        runner.stop();
        on.mend();
        assert_eq!(on.sorted_ids(), numbered(60));
    });
}

fn a_bad_row_that_is_written_again_holds_up_no_other(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put([1], "bad");
        on.put([1], "bad too");
        on.put(2..=4, "tea");
        on.set("park = true\nmax-attempts = 2");
        on.script(&format!("{REJECT_BAD} 65"));
        let runner = on.start();
        on.until_parked(1);
        assert_eq!(on.ids(), [2, 3, 4]);
        assert!(on.firings().len() < 10, "{:?}", on.batches());
        on.put([1], "mended");
        on.put([5], "tea");
        until("the next row arrives", || on.ids().contains(&5));
        runner.stop();
        // Elsewhere the newer state replaces the parked one.
        let is_held = on.keeps_failed_states();
        assert_eq!((on.parked(), on.ids().contains(&1)), (is_held.into(), !is_held));
        on.mend();
        let of_key = Vec::from_iter(on.arrivals().into_iter().filter(|line| line.starts_with("1 ")));
        assert_eq!(
            of_key,
            ["1 bad", "1 bad too", "1 mended"][2 - usize::from(is_held) - usize::from(on.sends_every_state())..]
        );
    });
}

fn a_new_good_row_passes_a_backlog_of_bad_ones(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put(1..=3000, "bad");
        on.set("park = true\nmax-rows = 1000");
        on.script(&format!("{REJECT_BAD} 1"));
        on.put([3001], "tea");
        let _runner = on.start();
        until("it arrives", || on.ids() == [3001]);
    });
}

fn at_most_once_sends_nothing_twice(rig: Rig) {
    on_each(rig, &ALL, |on| {
        ["one", "two", "three"].iter().for_each(|item| on.put([1], item));
        on.set("park = true\ndelivery = at-most-once");
        on.script("exit 75");
        on.once().exits(1);
        assert_eq!(on.parked(), 0);
        on.script("exit 1");
        on.once().exits(1);
        on.script("");
        on.put([2], "tea");
        on.once().exits(0);
        on.once().exits(0);
        assert_eq!((on.ids(), on.firings().len()), (vec![2], 3));
        on.mend();
        assert_eq!(on.arrivals().last().unwrap(), "1 three");
    });
}

fn the_end_option_gives_up_a_failed_batch_but_not_a_declined_one(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put(1..=3, "tea");
        on.set("end-option = always");
        on.script("exit 75");
        on.once().exits(1);
        on.script("exit 65");
        on.once().exits(1).says("given up");
        on.script("");
        on.put([4], "tea");
        on.once().exits(0);
        assert_eq!(on.batches(), [vec![1, 2, 3], vec![1, 2, 3], vec![4]]);
    });
}

fn a_report_rejects_its_rows_alone_and_splits_nothing(rig: Rig) {
    on_each(rig, &ALL, |on| {
        (1..=6).for_each(|id| on.put([id], if id % 3 == 2 { "bad" } else { "tea" }));
        on.set("park = true\nmax-attempts = 1");
        on.script("echo 'row 2' >\"$ROWCALL_REPORT\"");
        on.once().exits(1).says("the report cannot be understood: line 1");
        on.script(REPORT_BAD);
        on.once().exits(1).says("parked a row (no good)");
        on.once().exits(0);
        assert_eq!((on.batches(), on.parked()), (vec![numbered(6); 2], 2));
        on.forget_firings();
        on.mend();
        assert_eq!(on.ids(), [2, 5]);
    });
}

fn a_report_that_asks_for_later_blames_nothing(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put([1], "bad");
        on.put([2], "tea");
        on.set("park = true\nmax-attempts = 1");
        on.script(&format!("{REPORT_BAD} ', \"later\": true'"));
        (0..3).for_each(|_| drop(on.once().exits(1)));
        on.script("");
        on.once().exits(0);
        assert_eq!((on.batches(), on.parked()), (vec![vec![1, 2], vec![1], vec![1], vec![1]], 0));
    });
}

fn a_split_that_delivers_everything_is_a_success(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put(1..=8, "tea");
        on.script("[ $ROWCALL_ROW_COUNT -gt 3 ] && exit 65");
        on.once().exits(0);
        assert_eq!(on.ids(), numbered(8));
    });
}

fn a_size_that_times_out_is_not_tried_again(rig: Rig) {
    on_each(rig, &["status", "shadow", "cursor"], |on| {
        on.put(1..=32, "tea");
        on.set("max-rows = 8\ntimeout = 1");
        on.script("[ $ROWCALL_ROW_COUNT -gt 4 ] && sleep 5; sleep 0.3");
        let _runner = on.start();
        until("all arrive", || on.ids().len() >= 32);
        assert_eq!(on.batches().iter().filter(|ids| ids.len() > 4 && ids[0] > 8).count(), 0, "{:?}", on.batches());
    });
}

fn a_row_past_the_size_limit_is_refused_by_key_and_the_others_flow(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put([1], "tea");
        on.put([2], &"x".repeat(20_000));
        on.put([3], "tea");
        on.set("park = true\nmax-attempts = 1\nmax-row-bytes = 10 KiB");
        if on.source == "follower" {
            on.rowcall(&["run", "--once", "u"]).exits(0);
        }
        on.rowcall(&["preview", "t"]).exits(0).says("The row 2 is left out");
        on.once().exits(1).says("larger than `max-row-bytes`").says("key=\"2\"");
        assert_eq!((on.batches(), on.parked()), (vec![vec![1, 3]], 1));
        on.set("park = true");
        on.mend();
        assert_eq!(on.arrivals()[2].len(), 20_002);
    });
}

fn a_parked_row_that_is_removed_by_hand_is_no_longer_listed(rig: Rig) {
    on_each(rig, &["status", "queue", "cursor", "query", "shadow"], |on| {
        on.put([1], "bad");
        on.set("park = true\nmax-attempts = 1");
        on.script(&format!("{REJECT_BAD} 65"));
        on.once().exits(1);
        assert_eq!(on.parked(), 1);
        if on.source == "shadow" {
            on.put([1], "mended");
            on.once();
            assert_eq!(on.report()["held"], 1);
            on.sql("DELETE FROM rowcall_t WHERE rowcall_seq = 1");
        } else {
            on.sql("DELETE FROM orders");
        }
        on.script("");
        on.once().exits(0).says("deleted or reset by hand");
        assert_eq!((on.parked(), &on.report()["failing_rows"]), (0, &serde_json::json!([])));
        assert_eq!(on.arrivals(), ["1 mended"][..usize::from(on.source == "shadow")]);
    });
}

fn a_parked_change_holds_back_those_of_its_old_and_new_key(rig: Rig) {
    on_each(rig, &["shadow", "log", "follower"], |on| {
        on.put([1], "bad");
        on.put([1], "tea");
        on.sql("UPDATE orders SET id = 2; DELETE FROM orders");
        on.put([3], "tea");
        on.set("park = true\nmax-attempts = 1");
        on.script(&format!("{REJECT_BAD} 65"));
        on.once().exits(1);
        on.once().exits(0);
        assert_eq!(on.ids(), [3]);
        on.mend();
        assert_eq!(on.arrivals(), ["3 tea", "1 bad", "1 tea", "2 tea", "2 tea"]);
    });
}

fn a_requeued_row_that_was_written_again_comes_once(rig: Rig) {
    on_each(rig, &["status", "queue", "cursor", "query"], |on| {
        on.put([1], "bad");
        on.set("park = true\nmax-attempts = 1");
        on.script(&format!("{REJECT_BAD} 65"));
        on.once().exits(1);
        on.put([1], "mended");
        on.mend();
        assert_eq!(on.arrivals(), ["1 mended"]);
    });
}

fn rows_that_are_marked_again_and_again_starve_no_other(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put(1..=15, "tea");
        on.set("max-rows = 10");
        on.script("while [ ! -e $f.go ]; do sleep 0.02; done");
        let _runner = on.start();
        for round in 1..=4 {
            on.until_firings(round);
            on.put(1..=10, "tea");
            on.write(&format!("firings/{}.go", on.firings()[round - 1].fact("FIRING_ID")), "");
        }
        assert!(on.batches().concat().contains(&15), "{:?}", on.batches());
    });
}

fn a_query_that_counts_its_tries_in_the_row_is_still_at_most_once(rig: Rig) {
    on_each(rig, &["query"], |on| {
        on.put([1], "tea");
        on.set("park = true\ndelivery = at-most-once\nquery.on-failure = UPDATE orders SET customer = customer + 1 WHERE ?id");
        on.script("exit 1");
        on.once().exits(1);
        on.once().exits(0);
        assert_eq!((on.firings().len(), on.parked()), (1, 1));
    });
}

fn a_record_that_the_ledger_rejects_is_not_taken_for_made(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.once().exits(0);
        on.put([1], "tea");
        on.rowcall(&["resume", "t"]).exits(0);
        let refusal =
            "BEFORE INSERT ON rowcall_firing WHEN NEW.trigger_name = 't' BEGIN SELECT RAISE(ABORT, 'full up'); END";
        on.ledger().sql(&format!("CREATE TRIGGER refusal {refusal}"));
        on.once().exits(1).says("recording the firing").says("full up");
        on.ledger().sql("DROP TRIGGER refusal; UPDATE rowcall_lease SET expires_at = 0");
        on.once().exits(0);
        assert_eq!(on.ids(), [1, 1]);
    });
}
