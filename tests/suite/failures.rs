//! Failing scripts: back-off, splitting, parking.

use crate::rig::{REJECT_BAD, Rig, numbered, until};

cases!(everywhere_both_claims: exit_65_splits_down_to_the_bad_rows_and_parks_them);
cases!(native_both_claims:
    a_third_failure_finds_the_bad_row_and_counts_attempts_only_while_others_succeed,
    an_outage_of_the_script_parks_nothing_and_keeps_the_order,
    exit_75_never_splits_and_the_delay_grows,
    with_no_failed_status_a_bad_row_is_retried_for_ever_while_others_flow,
    a_parked_row_that_is_marked_again_is_sent_again,
    at_most_once_parks_rows_whose_script_may_have_run,
    a_run_of_bad_rows_at_the_head_is_not_taken_for_an_outage_for_ever,
    a_lone_failing_row_does_not_delay_a_new_one,
);
cases!(native: in_a_keyless_table_the_rows_before_a_bad_one_arrive);
cases!(postgres: twenty_bad_rows_among_ten_thousand_are_parked_and_the_others_arrive_once);

fn spoil(rig: &Rig, ids: &str) {
    rig.sql(&format!("UPDATE orders SET item = 'bad' WHERE id IN ({ids})"));
}

fn exit_65_splits_down_to_the_bad_rows_and_parks_them(rig: Rig) {
    rig.orders(&[1, 2, 3, 1, 1, 1, 3, 1]);
    spoil(&rig, "2, 7");
    rig.trigger("status.failed = 9\nmax-attempts = 2");
    rig.script(&format!("{REJECT_BAD} 65"));
    rig.once().exits(1).says("failed alone");
    assert_eq!(rig.statuses(), [0, 2, 4, 0, 0, 0, 3, 0]);
    rig.once().exits(1).says("parked a row (exit 65: cannot take this)");
    assert_eq!((rig.statuses(), rig.ids()), (vec![0, 9, 4, 0, 0, 0, 9, 0], vec![1, 3, 4, 5, 6, 8]));
    rig.once().exits(0);
}

fn twenty_bad_rows_among_ten_thousand_are_parked_and_the_others_arrive_once(rig: Rig) {
    rig.orders(&[1; 10_000]);
    let mut ids = numbered(10_000);
    fastrand::Rng::with_seed(3).shuffle(&mut ids);
    let mut good = ids.split_off(20);
    spoil(&rig, &ids.iter().map(i64::to_string).collect::<Vec<_>>().join(", "));
    rig.trigger("status.failed = 9");
    rig.script(&format!("{REJECT_BAD} 65"));
    let runner = rig.start();
    until("twenty are parked", || rig.numbers("SELECT COUNT(*) FROM orders WHERE status = 9 AND item = 'bad'") == [20]);
    runner.stop();
    good.sort_unstable();
    assert_eq!(rig.ids(), good);
    eprintln!("script runs: {}", rig.firings().len());
}

fn runs_of(rig: &Rig, batch: &[i64]) -> usize {
    rig.batches().iter().filter(|ids| *ids == batch).count()
}

fn a_third_failure_finds_the_bad_row_and_counts_attempts_only_while_others_succeed(rig: Rig) {
    rig.orders(&[1; 6]);
    spoil(&rig, "6");
    rig.trigger("status.failed = 9\nmax-attempts = 2");
    rig.script(&format!("{REJECT_BAD} 1"));
    let _runner = rig.start();
    until("the bad row was retried alone", || runs_of(&rig, &[6]) >= 4);
    assert_eq!((runs_of(&rig, &numbered(6)), rig.sorted_ids()), (3, numbered(5)));
    assert_ne!(rig.statuses()[5], 9);
    rig.sql("INSERT INTO orders VALUES (7, 'tea', 1)");
    rig.until_statuses(&[0, 0, 0, 0, 0, 9, 0]);
}

fn an_outage_of_the_script_parks_nothing_and_keeps_the_order(rig: Rig) {
    rig.orders(&[1; 50]);
    rig.trigger("status.failed = 9\nmax-attempts = 1\nmax-rows = 20");
    rig.script("[ -e down ] && exit 1");
    rig.write("down", "");
    let runner = rig.start();
    until("many rounds have failed", || runs_of(&rig, &numbered(20)) >= 7);
    runner.stop();
    // A round tries the oldest rows, some behind them and some fresh ones, each together and three alone.
    assert!(rig.firings().len() <= 12 * runs_of(&rig, &numbered(20)));
    eprintln!("script runs: {} in {} rounds", rig.firings().len(), runs_of(&rig, &numbered(20)));
    rig.remove("down");
    rig.once().exits(0);
    assert_eq!((rig.ids(), rig.statuses()), (numbered(50), vec![0; 50]));
}

fn exit_75_never_splits_and_the_delay_grows(rig: Rig) {
    rig.orders(&[1, 1]);
    rig.trigger("status.failed = 9\nmax-attempts = 1");
    rig.script("[ $ROWCALL_ATTEMPT -lt 5 ] && exit 75");
    let runner = rig.start();
    rig.until_statuses(&[0, 0]);
    runner.stop().says("attempt=1 retry_s=0.05").says("attempt=2 retry_s=0.1").says("attempt=4 retry_s=0.2");
    assert_eq!(rig.batches(), [[1, 2]; 5]);
}

fn with_no_failed_status_a_bad_row_is_retried_for_ever_while_others_flow(rig: Rig) {
    rig.orders(&[1, 1]);
    spoil(&rig, "1");
    rig.trigger("");
    rig.script(&format!("{REJECT_BAD} 65"));
    let _runner = rig.start();
    until("it was retried", || runs_of(&rig, &[1]) >= 3);
    rig.sql("INSERT INTO orders VALUES (3, 'tea', 1)");
    until("the new row arrives", || rig.ids() == [2, 3]);
    rig.sql("UPDATE orders SET item = 'mended', status = 2 WHERE id = 1");
    rig.until_statuses(&[0, 0, 0]);
    until("it is no longer set aside", || rig.ledger().numbers("SELECT COUNT(*) FROM rowcall_set_aside") == [0]);
}

fn a_parked_row_that_is_marked_again_is_sent_again(rig: Rig) {
    rig.orders(&[1]);
    spoil(&rig, "1");
    rig.trigger("status.failed = 9\nmax-attempts = 1");
    rig.script(&format!("{REJECT_BAD} 65"));
    rig.once().exits(1);
    assert_eq!(rig.statuses(), [9]);
    rig.sql("UPDATE orders SET item = 'mended', status = 2");
    rig.once().exits(0);
    assert_eq!(rig.lines(), ["1|mended|2"]);
}

fn at_most_once_parks_rows_whose_script_may_have_run(rig: Rig) {
    rig.orders(&[1, 3]);
    rig.trigger("delivery = at-most-once\nstatus.failed = 9");
    rig.script("exit 75");
    rig.once().exits(1);
    assert_eq!(rig.statuses(), [1, 3]);
    rig.script("exit 1");
    rig.once().exits(1);
    assert_eq!(rig.statuses(), [9, 9]);

    rig.sql("INSERT INTO orders VALUES (3, 'tea', 1)");
    drop(rig.start_held());
    rig.release();
    rig.once().exits(0).says("its rows are parked");
    assert_eq!((rig.statuses(), rig.firings().len()), (vec![9, 9, 9], 3));
}

fn a_run_of_bad_rows_at_the_head_is_not_taken_for_an_outage_for_ever(rig: Rig) {
    rig.orders(&[1; 9]);
    spoil(&rig, "1, 2, 3, 4, 5, 6");
    rig.trigger("max-rows = 2");
    rig.script(&format!("{REJECT_BAD} 1"));
    let _runner = rig.start();
    until("the good rows arrive", || rig.sorted_ids() == [7, 8, 9]);
}

fn a_lone_failing_row_does_not_delay_a_new_one(rig: Rig) {
    rig.orders(&[1]);
    spoil(&rig, "1");
    rig.trigger("");
    rig.script(&format!("{REJECT_BAD} 1"));
    let _runner = rig.start();
    rig.until_firings(5);
    rig.sql("INSERT INTO orders VALUES (2, 'tea', 1)");
    until("the new row arrives", || rig.ids() == [2]);
    assert_eq!(runs_of(&rig, &[1, 2]), 0);
}

fn in_a_keyless_table_the_rows_before_a_bad_one_arrive(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INTEGER, item VARCHAR(9), status INTEGER)");
    rig.insert("orders", (1..=8).map(|id| format!("({id}, 'tea', 1)")));
    spoil(&rig, "6");
    rig.trigger("order-by = id");
    rig.script(&format!("{REJECT_BAD} 65"));
    rig.once().exits(1);
    assert_eq!((rig.ids(), rig.statuses()), (numbered(5), vec![0, 0, 0, 0, 0, 1, 1, 1]));
}
