//! `status`, `history`, `pause`, `resume`, `fire`, `requeue`, `backfill` and `init`.

mod alerts;
mod finding;
mod guides;
mod schedules;
mod states;

use serde_json::Value;

use crate::rig::{Ended, REJECT_BAD, Rig, until};

cases!(native_both_claims: a_parked_row_is_found_with_its_error_and_requeued_with_its_event);
cases!(native: backfill_marks_only_unmodified_rows, init_writes_a_trigger_that_works_and_overwrites_nothing, history_answers_whether_a_row_was_sent, init_takes_several_tables_and_chooses_a_shadow_for_deletes);
cases!(sqlite:
    status_tells_each_state,
    a_pause_holds_across_restarts_and_fire_polls_at_once,
    history_is_bounded_by_its_days,
    a_refused_row_is_no_success_in_the_history_and_fire_tries_it_at_once,
    a_timed_pause_ends_by_itself,
    completions_offer_the_triggers,
    the_manual_and_completions_cover_every_command,
);

fn status(rig: &Rig) -> Value {
    rig.rowcall(&["status", "--json"]).json()[0].take()
}

fn until_state(rig: &Rig, state: &str) {
    until(&format!("the state is {state}"), || status(rig)["state"] == state);
}

fn a_parked_row_is_found_with_its_error_and_requeued_with_its_event(rig: Rig) {
    rig.orders(&[1, 2, 3]);
    rig.sql("UPDATE orders SET item = 'bad' WHERE id > 1");
    rig.trigger("status.failed = 9\nmax-attempts = 1");
    rig.script(&format!("{REJECT_BAD} 65"));
    rig.once().exits(1);
    rig.rowcall(&["status"]).exits(0).says("exit 65: cannot take this").says("rowcall requeue t").never_says("\x1b");
    let row = &status(&rig)["failing_rows"][1];
    assert_eq!((&row["key"], &row["event"], &row["parked"]), (&"3".into(), &"delete".into(), &true.into()));
    rig.rowcall(&["requeue", "t", "--key", "1"]).exits(1).says("no row with the key `1` is parked");
    rig.rowcall(&["requeue", "t", "--key", "3"]).exits(0).says("1 row waits again");
    assert_eq!(rig.statuses(), [0, 9, 3]);
    rig.rowcall(&["requeue", "t"]).exits(0);
    assert_eq!((rig.statuses(), status(&rig)["parked"].as_u64()), (vec![0, 2, 3], Some(0)));
}

fn status_tells_each_state(rig: Rig) {
    rig.orders(&[1, 1]);
    rig.trigger("interval = 600");
    assert_eq!((status(&rig)["state"].as_str(), status(&rig)["waiting"].as_u64()), (Some("no-runner"), Some(2)));
    rig.script("[ -e down ] && exit 75");
    rig.write("down", "");
    rig.trigger("interval = 600\nretry-max-delay = 600");
    let runner = rig.start_held();
    until_state(&rig, "running");
    assert_eq!((status(&rig)["claimed"].as_u64(), status(&rig)["pool_in_use"].as_u64()), (Some(2), Some(1)));
    rig.release();
    until_state(&rig, "backing-off");
    assert!(status(&rig)["backlog_seconds"].is_number());
    rig.remove("down");
    rig.rowcall(&["fire", "t"]).exits(0).says("Asked the runners");
    rig.until_statuses(&[0, 0]);
    until_state(&rig, "idle");
    assert!(status(&rig)["backlog_seconds"].is_null());
    rig.sql("DROP TABLE orders");
    rig.rowcall(&["status"]).exits(1).says("broken").says("there is no table `orders`");
    runner.stop();
}

fn a_pause_holds_across_restarts_and_fire_polls_at_once(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("interval = 600");
    rig.rowcall(&["pause", "t"]).exits(0);
    rig.once().exits(0).says("it is paused");
    rig.rowcall(&["fire", "t"]).exits(1).says("is paused");
    let runner = rig.start();
    until("the runner has seen the row", || {
        !rig.ledger().sql("SELECT id FROM rowcall_runner").is_empty() && status(&rig)["state"] == "paused"
    });
    assert_eq!(rig.statuses(), [1]);
    rig.rowcall(&["resume", "t"]).exits(0);
    rig.until_statuses(&[0]);
    runner.stop();
    rig.sql("UPDATE orders SET status = 2");
    rig.rowcall(&["fire", "t"]).exits(0).says("1 row delivered");
    assert_eq!(rig.statuses(), [0]);
}

fn history_answers_whether_a_row_was_sent(rig: Rig) {
    rig.orders(&[1; 12]);
    rig.trigger(&format!("max-rows = 10\n{}", crate::runners::own_ledger(&rig).0));
    rig.script("echo 'first words'; [ $ROWCALL_ATTEMPT = 1 -a $ROWCALL_ROW_COUNT = 2 ] && exit 3");
    rig.once().exits(1);
    rig.once().exits(0);
    let outcomes = |args: &[&str]| -> Vec<String> {
        let found = rig.rowcall(&[&["history", "--json"], args].concat()).exits(0).json();
        found
            .as_array()
            .unwrap()
            .iter()
            .map(|firing| format!("{} {}", firing["outcome"].as_str().unwrap(), firing["inserts"]))
            .collect()
    };
    assert_eq!(outcomes(&["t", "--key", "11"]), ["success 2", "failed 2"]);
    assert_eq!(outcomes(&["--key", "1", "--since", "1h"]), ["success 10"]);
    assert_eq!(outcomes(&["--outcome", "error"]), ["failed 2"]);
    assert!(outcomes(&["--key", "13"]).is_empty() && outcomes(&["--until", "2020-01-01"]).is_empty());
    rig.rowcall(&["history", rig.firings()[1].fact("FIRING_ID")])
        .exits(0)
        .says("exit 3")
        .says("11 12")
        .says("first words");
    rig.rowcall(&["history", "tt"]).exits(2);
}

fn history_is_bounded_by_its_days(rig: Rig) {
    rig.orders(&[1, 1]);
    rig.trigger("max-rows = 1\n/history.keep-days = 2");
    rig.once().exits(0);
    rig.ledger().sql(
        "UPDATE rowcall_firing SET ended_at = ended_at - 3 * 86400000 WHERE id = (SELECT MIN(id) FROM rowcall_firing)",
    );
    rig.once().exits(0);
    assert_eq!(
        rig.ledger().numbers("SELECT COUNT(*) FROM rowcall_firing UNION ALL SELECT COUNT(*) FROM rowcall_firing_keys"),
        [1, 1]
    );
}

fn backfill_marks_only_unmodified_rows(rig: Rig) {
    rig.orders(&[[2, 3, 4, 1001, 9].as_slice(), &[0; 2500]].concat());
    rig.sql("UPDATE orders SET status = NULL WHERE id = 6");
    rig.trigger("");
    rig.rowcall(&["backfill", "t", "--dry-run"]).exits(0).says("2500 rows would be marked");
    rig.rowcall(&["backfill", "t", "--where", "id < 2500 OR id = 1"]).exits(0).says("Marked 2494 rows");
    assert_eq!(rig.statuses(), [[2, 3, 4, 1001, 9].as_slice(), &[1; 2494], &[0; 6]].concat());
    rig.configure("source = queue\ntable = orders");
    rig.rowcall(&["backfill", "t"]).exits(2).says("queue");
}

fn init_writes_a_trigger_that_works_and_overwrites_nothing(rig: Rig) {
    rig.orders(&[7]);
    let rowcall = |args: &[&str]| Ended::from(rig.command(args).env_remove("ROWCALL_CONFIG").output().unwrap());
    rowcall(&["init", "--url", &rig.url, "--table", "ordres"]).exits(1).says("did you mean `orders`?");
    rowcall(&["init", "--url", &rig.url, "--table", "orders"])
        .exits(0)
        .says("rowcall install orders")
        .says("a plain DELETE");
    let written = rig.read("properties/orders.properties");
    rowcall(&["init", "--url", &rig.url, "--table", "orders"]).exits(2).says("exists already");
    assert!(rig.read("properties/orders.properties") == written && !written.contains("secret"));
    rowcall(&["install", "orders"]).exits(0);
    rowcall(&["backfill", "orders"]).exits(0);
    rowcall(&["run", "--once"]).exits(0).says("insert id=1");
    assert_eq!(rig.statuses(), [7]);
    rowcall(&["pause", "orders"]).exits(0).says("no runner has orders on the ledger");
    rig.sql("UPDATE orders SET status = 2");
    rowcall(&["init", "--url", &rig.url, "--table", "orders", "--name", "own", "--status-column", "status"])
        .exits(0)
        .says("orders.status exists already")
        .says("(1 now)");
    assert!(rig.read("properties/own.properties").contains("trigger.own.connection = orders"));
}

fn the_manual_and_completions_cover_every_command(rig: Rig) {
    rig.rowcall(&["generate", "made"]).exits(0);
    assert!(
        rig.read("made/rowcall.1").contains(".SH FILES") && rig.read("made/_rowcall").contains(":_rowcall_triggers'")
    );
    for command in ["run", "requeue", "list-triggers"] {
        assert!(
            rig.read(&format!("made/rowcall-{command}.1")).contains(".SH SYNOPSIS")
                && rig.read("made/rowcall.bash").contains(command)
        );
    }
}

fn completions_offer_the_triggers(rig: Rig) {
    rig.trigger(&crate::firing::second_trigger("others", "insert"));
    rig.rowcall(&["generate", "made"]).exits(0);
    let offered = |words: &str| {
        let ask = r#"_rowcall_with_triggers "$0" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        let script =
            format!(". made/rowcall.bash; COMP_WORDS=($0 {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); {ask}");
        let mut bash = std::process::Command::new("bash");
        Ended::from(
            bash.args(["-c", &script, env!("CARGO_BIN_EXE_rowcall")]).current_dir(rig.path("")).output().unwrap(),
        )
        .out
    };
    assert_eq!(["--config . pause ''", "status -c . u", "disc"].map(offered), ["t u\n", "u\n", "discard\n"]);
}

fn a_timed_pause_ends_by_itself(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger(&format!(
        "interval = 10m\n{}/trigger.u.enabled = false",
        crate::firing::second_trigger("others", "insert")
    ));
    rig.rowcall(&["pause"]).exits(2);
    rig.rowcall(&["pause", "t", "--until", "2020-01-01"]).exits(2).says("has passed");
    rig.rowcall(&["pause", "t", "--for", "soon"]).exits(2).says("such as 90s");
    rig.rowcall(&["pause", "--all", "--until", "2999-01-01T09:00+09:00"]).exits(0).never_says("Paused u");
    assert_eq!(status(&rig)["paused_until"], "2999-01-01T00:00:00Z");
    let runner = rig.start();
    runner.until_it_says("running");
    rig.rowcall(&["status"]).exits(0).says("paused until 2999-01-01");
    assert_eq!(rig.statuses(), [1]);
    rig.rowcall(&["pause", "t", "--for", "300ms"]).exits(0);
    rig.until_statuses(&[0]);
    assert_eq!(status(&rig)["paused"], false);
    runner.stop();
}

fn init_takes_several_tables_and_chooses_a_shadow_for_deletes(rig: Rig) {
    rig.orders(&[0]);
    rig.sql("CREATE TABLE customers (id INTEGER PRIMARY KEY); INSERT INTO customers VALUES (5)");
    let rowcall = |args: &[&str]| Ended::from(rig.command(args).env_remove("ROWCALL_CONFIG").output().unwrap());
    let init = |more: &[&str]| rowcall(&[&["init", "--url", &rig.url], more].concat());
    init(&["--table", "orders, nonesuch"]).exits(1).says("nonesuch");
    init(&["--table", "orders", "--deletes", "--source", "status"]).exits(2).says("cannot see a DELETE");
    assert!(!rig.path("properties").exists());
    init(&["--table", "orders, customers", "--deletes"])
        .exits(0)
        .says("rowcall install --all")
        .never_says("a plain DELETE");
    rowcall(&["install", "--all"]).exits(0);
    rowcall(&["backfill", "--all"]).exits(0).says("insert id=1").says("insert id=5");
    rig.sql("DELETE FROM orders; DELETE FROM customers");
    rowcall(&["run", "--once"]).exits(0).says("delete id=1").says("delete id=5");
    rig.sql("DROP TABLE customers");
    rowcall(&["install", "--all"]).exits(1).says("there is no table `customers`").says("Installed what orders needs");
}

fn a_refused_row_is_no_success_in_the_history_and_fire_tries_it_at_once(rig: Rig) {
    rig.orders(&[1, 1]);
    rig.trigger("interval = 10m\nretry-max-delay = 10m");
    rig.script(r#"[ -e mended ] || echo '{"row": 1, "error": "no address"}' >"$ROWCALL_REPORT""#);
    let runner = rig.start();
    until_state(&rig, "failing");
    rig.rowcall(&["history", "--key", "1"]).exits(0).says("bad-data").says("no address").never_says("success");
    rig.rowcall(&["history", "--key", "2"]).exits(0).says("success").never_says("bad-data");
    rig.write("mended", "");
    rig.rowcall(&["fire", "t"]).exits(0);
    rig.until_statuses(&[0, 0]);
    runner.stop();
}
