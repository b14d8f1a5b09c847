//! Workers, `each-row`, `order-key` and `max-rate`.

use super::{ALL, REPORT_BAD, on_each};
use crate::rig::{REJECT_BAD, Rig, as_worker, is_alive, numbered, until};

cases!(native_with_tools: one_worker_takes_firing_after_firing_and_names_its_bad_rows);
cases!(native:
    each_row_goes_alone_and_is_an_object_in_json,
    lanes_go_side_by_side_and_each_keeps_its_order,
    a_parked_row_holds_back_its_lane_and_no_other,
    the_rate_is_shared_by_all_runners,
    a_batch_that_was_read_ahead_is_put_back_at_a_pause,
);

fn one_worker_takes_firing_after_firing_and_names_its_bad_rows(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.write("workers", "");
        (1..=6).for_each(|id| on.put([id], if id == 3 { "bad" } else { "tea" }));
        on.set(&format!("{}park = true\nmax-attempts = 1\nmax-rows = 2", as_worker()));
        on.script(REPORT_BAD);
        on.once().exits(1).says("parked a row (no good)");
        assert_eq!((on.batches(), on.parked()), (vec![vec![1, 2], vec![3, 4], vec![5, 6]], 1));
        assert!(!is_alive(on.read("workers").trim().parse().expect("one worker")));
    });
}

fn each_row_goes_alone_and_is_an_object_in_json(rig: Rig) {
    on_each(rig, &ALL, |on| {
        (1..=4).for_each(|id| on.put([id], if id == 2 { "bad" } else { "tea" }));
        on.set("each-row = true\nformat = json\npark = true\nmax-attempts = 1");
        on.script(&format!("{REJECT_BAD} 65"));
        on.once().exits(1);
        let id =
            |payload: &str| serde_json::from_str::<serde_json::Value>(payload).unwrap()["row"]["id"].as_i64().unwrap();
        let mut sent = Vec::from_iter(on.firings().iter().map(|firing| id(&firing.payload)));
        sent.sort_unstable();
        assert_eq!((sent, on.parked()), (numbered(4), 1));
    });
}

fn lanes_go_side_by_side_and_each_keeps_its_order(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put(1..=30, "tea");
        on.set("order-key = customer\nconcurrency = 3\nmax-rows = 12");
        let runner = on.start_held();
        on.until_firings(3);
        assert!(on.batches().iter().all(|ids| ids.iter().all(|id| id % 3 == ids[0] % 3)), "{:?}", on.batches());
        on.release();
        until("all arrive", || on.sorted_ids() == numbered(30));
        runner.stop();
        assert!((0..3).all(|customer| on.ids().iter().filter(|id| *id % 3 == customer).is_sorted()));
    });
}

fn a_parked_row_holds_back_its_lane_and_no_other(rig: Rig) {
    on_each(rig, &ALL, |on| {
        (1..=9).for_each(|id| on.put([id], if id == 4 { "bad" } else { "tea" }));
        on.set("order-key = customer\nconcurrency = 2\npark = true\nmax-attempts = 1");
        on.script(&format!("{REJECT_BAD} 65"));
        on.once().exits(1);
        on.put(10..=11, "tea");
        on.once().exits(0);
        assert_eq!((on.sorted_ids(), &on.report()["held"]), (vec![1, 2, 3, 5, 6, 8, 9, 11], &2.into()));
        on.mend();
        assert_eq!(on.ids()[8..], [4, 7, 10]);
    });
}

fn the_rate_is_shared_by_all_runners(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put(1..=30, "tea");
        on.set("max-rate = 0.2");
        let runners = [on.start(), on.start()];
        until("ten seconds' worth arrives", || on.ids() == [1, 2]);
        std::thread::sleep(std::time::Duration::from_millis(500));
        runners.into_iter().for_each(|runner| drop(runner.stop()));
        assert_eq!((on.ids(), on.leases()), (vec![1, 2], 0));
    });
}

fn a_batch_that_was_read_ahead_is_put_back_at_a_pause(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put(1..=10, "tea");
        on.set("max-rows = 2");
        on.script(&format!("grep -q '>4<' \"$in\" && {} pause t", env!("CARGO_BIN_EXE_rowcall")));
        on.once();
        assert_eq!(
            (on.ids(), on.leases(), &on.report()["waiting"]),
            (numbered(4), 0, &(on.source != "log").then_some(6).into())
        );
        on.script("");
        on.rowcall(&["resume", "t"]).exits(0);
        on.once().exits(0);
        assert_eq!(on.ids(), numbered(10));
    });
}
