//! Each way of breaking a running system shows in `status`, on the first page and in an alert.

use nix::sys::signal::Signal;
use serde_json::Value;

use super::alerts::{ALERTING, until_alert};
use crate::rig::{Line, Proxy, Rig, Running, is_alive, until};
use crate::web::{ask, serve};

cases!(native_with_tools: a_failing_script, a_hung_script, dropped_database_triggers, a_dead_runner);
cases!(native: an_interrupt_under_at_most_once_parks_its_rows);
cases!(servers_both_claims: a_locked_row);
cases!(servers: a_stopped_database, a_silent_database_holds_up_no_other_count);
cases!(sqlite: a_wrong_configuration_leaves_status_and_pause_working, well_again_needs_a_success, a_run_that_could_not_write_is_failing_until_the_next);

fn watch(rig: &Rig, settings: &str) -> (Running, String) {
    super::alerts::record(rig);
    serve(rig, &format!("{ALERTING}\n{}{settings}", crate::runners::own_ledger(rig).0))
}

/// Waits until all three name `cause`, and returns the problem and the alert.
#[track_caller]
fn until_told(rig: &Rig, url: &str, [kind, alert_kind]: [&str; 2], cause: &str) -> (Value, Value) {
    let alert = until_alert(rig, alert_kind);
    assert!(alert["problem"] == kind && alert["error"].as_str().unwrap().contains(cause), "{alert}");
    rig.rowcall(&["status", "--strict"]).exits(1).says(&format!("t: {} since ", kind.replace('-', " "))).says(cause);
    let (page, metrics) = (ask(url, &[]).1, ask(&format!("{url}/metrics"), &[]).1);
    assert!(page.contains(cause) && page.contains(" since ") && !page.contains("state good"), "{page}");
    assert!(metrics.contains(&format!("rowcall_trigger_problem{{kind=\"{kind}\",trigger=\"t\"}} 1")), "{metrics}");
    (rig.report()["problems"][0].take(), alert)
}

fn until_recovered(rig: &Rig) {
    until_alert(rig, "recovered");
    rig.rowcall(&["status", "--strict"]).exits(0);
}

fn a_failing_script(rig: Rig) {
    rig.orders(&[1, 1, 1]);
    rig.script("[ -e mended ] || { echo 'no route to the ERP'; exit 1; }");
    let (runner, url) = watch(&rig, "");
    let (problem, alert) = until_told(&rig, &url, ["failing", "failing"], "exit 1: no route to the ERP");
    assert!(
        problem["next"].as_str().unwrap().starts_with("The next try") && alert["keys"][0].is_string(),
        "{problem} {alert}"
    );
    until("the rows fail alone", || rig.report()["retrying"] == 3);
    assert!(ask(&url, &[]).1.contains("<div class=\"tile bad\"><dt>Failing</dt><dd>1</dd>"));
    assert_ne!(rig.rowcall(&["status", "--json"]).exits(0).json()[0]["state"], "idle");
    rig.write("mended", "");
    until_recovered(&rig);
    runner.stop();
    assert_eq!(super::alerts::kinds(&rig), ["failing", "recovered"]);
}

fn a_hung_script(rig: Rig) {
    rig.orders(&[1]);
    rig.write("hold", "");
    let (runner, url) = watch(&rig, "warn-after = 2\nend-option = always");
    let (problem, alert) = until_told(&rig, &url, ["stalled", "failing"], "has not ended");
    let firing = rig.report()["under_way"][0].take();
    let pid = firing["pid"].as_u64().unwrap() as u32;
    assert!(
        is_alive(pid) && firing["id"] == rig.firings()[0].fact("FIRING_ID") && alert["keys"][0] == "1",
        "{problem}"
    );
    rig.rowcall(&["pause", "t"]).exits(0);
    rig.rowcall(&["status"]).exits(0).says("running, stalled, paused").says(&format!("process {pid}"));
    rig.rowcall(&["interrupt", "t"]).exits(0).says("Ended the firing");
    rig.until_statuses(&[1]);
    assert!(!is_alive(pid));
    rig.rowcall(&["interrupt", "t"]).exits(1).says("no firing of t");
    rig.release();
    rig.rowcall(&["resume", "t"]).exits(0);
    rig.until_statuses(&[0]);
    until_recovered(&rig);
    runner.stop();
}

fn a_locked_row(rig: Rig) {
    rig.orders(&[1, 1]);
    let mut app = rig.app();
    let session = app.numbers(rig.by_engine("", "SELECT pg_backend_pid()", "SELECT CONNECTION_ID()"))[0];
    app.sql("BEGIN");
    app.sql("UPDATE orders SET item = 'new' WHERE id = 2");
    let (runner, url) = watch(&rig, "");
    let (problem, alert) = until_told(&rig, &url, ["locked", "failing"], "the row 2 is locked");
    assert!(problem["cause"].as_str().unwrap().contains(&session.to_string()) && alert["keys"][0] == "2", "{problem}");
    until("it is blocked", || rig.report()["state"] == "blocked");
    app.sql("COMMIT");
    rig.until_statuses(&[0, 0]);
    until_recovered(&rig);
    runner.stop();
}

fn a_stopped_database(rig: Rig) {
    rig.orders(&[]);
    rig.sql("CREATE TABLE others (id INTEGER PRIMARY KEY, status INTEGER)");
    let (proxy, other) = (Proxy::to(&rig.url), crate::firing::second_trigger("others", "insert"));
    let (runner, url) = watch(&rig, &format!("/connection.db.url = {}\ninterval = 3600\n{other}", proxy.url));
    until("its rows are counted", || {
        ask(&format!("{url}/metrics"), &[]).1.contains("rowcall_waiting_rows{trigger=\"t\"}")
    });
    proxy.set(Line::Cut);
    let alert = until_alert(&rig, "broken");
    assert_eq!((&alert["trigger"], &alert["also"][0]["trigger"]), (&"t".into(), &"u".into()), "{alert}");
    rig.rowcall(&["status"]).exits(1).says("broken since").says("connecting to db");
    let page = ask(&url, &[]).1;
    assert!(page.contains("<dt>Broken</dt><dd>2</dd>") && page.contains("connecting to db"), "{page}");
    assert!(!ask(&format!("{url}/metrics"), &[]).1.contains("rowcall_waiting_rows{"));
    proxy.set(Line::Open);
    until_recovered(&rig);
    runner.stop();
    assert_eq!(super::alerts::kinds(&rig), ["broken", "recovered"]);
}

fn a_silent_database_holds_up_no_other_count(rig: Rig) {
    rig.orders(&[]);
    rig.sql("CREATE TABLE others (id INTEGER PRIMARY KEY, status INTEGER)");
    let (proxy, other) = (Proxy::to(&rig.url), crate::firing::second_trigger("others", "insert"));
    let settings = format!("/connection.db.url = {}\n/connection.db.timeout = 10m\n{other}", proxy.url);
    let (_runner, url) =
        serve(&rig, &format!("{settings}/trigger.u.connection = well\n/connection.well.url = {}", rig.url));
    rig.rowcall(&["pause", "u"]).exits(0);
    proxy.set(Line::Silent);
    for rows in 1..=2 {
        rig.sql(&format!("INSERT INTO others VALUES ({rows}, 1)"));
        let line = format!("rowcall_waiting_rows{{trigger=\"u\"}} {rows}");
        until(&line, || ask(&format!("{url}/metrics"), &[]).1.contains(&line));
    }
}

fn an_interrupt_under_at_most_once_parks_its_rows(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("delivery = at-most-once\nstatus.failed = 9");
    let _runner = rig.start_held();
    until("it has run long enough to be ended", || rig.rowcall(&["interrupt", "t"]).code == Some(0));
    rig.until_statuses(&[9]);
    assert_eq!(rig.batches(), [[1]]);
}

fn dropped_database_triggers(rig: Rig) {
    rig.orders(&[]);
    super::alerts::record(&rig);
    rig.trigger("");
    rig.rowcall(&["install", "t"]).exits(0);
    let (runner, url) = serve(&rig, ALERTING);
    let name = rig.sql(rig.by_engine(
        "SELECT name FROM sqlite_master WHERE type = 'trigger'",
        "SELECT tgname || ' ON orders' FROM pg_trigger WHERE NOT tgisinternal",
        "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()",
    ));
    name.iter().for_each(|name| drop(rig.sql(&format!("DROP TRIGGER {}", name[0].as_ref().unwrap()))));
    until_told(&rig, &url, ["broken", "broken"], "database trigger");
    rig.rowcall(&["install", "t"]).exits(0);
    assert!(until_alert(&rig, "gap")["next"].as_str().unwrap().contains("rowcall backfill t"));
    assert!(until_alert(&rig, "recovered")["next"].as_str().unwrap().contains("Still open is gap"));
    runner.stop();
}

fn a_dead_runner(rig: Rig) {
    rig.orders(&[]);
    let (first, url) = watch(&rig, "");
    let second = rig.start();
    until("both are up", || {
        rig.rowcall(&["status"]).out.split_once("Runners: ").is_some_and(|(_, rest)| rest.contains(", "))
    });
    second.signal(Signal::SIGKILL);
    let alert = until_alert(&rig, "broken");
    let cause = alert["error"].as_str().unwrap();
    assert!(cause.contains("has died or frozen") && ask(&url, &[]).1.contains(cause), "{alert}");
    rig.rowcall(&["status", "--strict"]).exits(0).says(cause);
    let third = rig.start();
    assert_eq!(until_alert(&rig, "recovered")["problem"], "no-runner");
    third.stop();
    drop(first);
    until("no runner is left", || rig.report()["state"] == "no-runner");
    rig.rowcall(&["status"]).exits(0).says("t: no runner since ").says("has died or frozen");
    rig.rowcall(&["status", "--strict"]).exits(1);
    assert_eq!(super::alerts::kinds(&rig), ["broken", "recovered"]);
}

fn a_wrong_configuration_leaves_status_and_pause_working(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("fromat = json");
    rig.rowcall(&["status"]).exits(2).says("did you mean `format`");
    rig.trigger("");
    let runner = rig.start();
    rig.until_statuses(&[0]);
    rig.trigger("fromat = json");
    rig.rowcall(&["pause", "t"]).exits(0).says("did you mean `format`").says("Paused t");
    until("it shows as paused", || rig.rowcall(&["status", "--json"]).exits(0).json()[0]["state"] == "paused");
    rig.rowcall(&["status", "--strict"]).exits(1);
    rig.rowcall(&["history", "t"]).exits(0).says("success");
    rig.rowcall(&["resume", "--all"]).exits(0).says("Resumed t");
    rig.rowcall(&["requeue", "t"]).exits(2);
    rig.trigger("/ledger.ulr = sqlite:other.db");
    rig.rowcall(&["pause", "t"]).exits(2);
    runner.stop();
}

fn well_again_needs_a_success(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("");
    rig.script("[ -e mended ] || exit 1");
    rig.once().exits(1);
    rig.sql("DELETE FROM orders");
    rig.rowcall(&["status"]).exits(0).says("nothing has been sent since its last error").never_says("well again");
    rig.write("mended", "");
    rig.sql("INSERT INTO orders VALUES (2, 'tea', 1)");
    rig.once().exits(0);
    rig.rowcall(&["status"]).exits(0).says("well again");
}

fn a_run_that_could_not_write_is_failing_until_the_next(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("interval\nschedule = manual");
    let mut app = rig.app();
    app.sql("BEGIN IMMEDIATE");
    rig.rowcall(&["fire", "t"]).exits(1);
    app.sql("COMMIT");
    rig.rowcall(&["status", "--strict"]).exits(1).says("t: failing since").says("locked");
    rig.rowcall(&["fire", "t"]).exits(0);
    rig.rowcall(&["status", "--strict"]).exits(0);
}
