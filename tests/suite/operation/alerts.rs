//! `alert.script` and `alert.url`.

use serde_json::{Value, json};

use crate::rig::{Line, Partner, Proxy, REJECT_BAD, Rig, until};

cases!(native: parked_rows_are_named_once_across_runners);
cases!(tools: an_alert_is_kept_until_its_url_takes_it, the_heartbeat_comes_only_while_the_runner_is_well);
cases!(sqlite: a_hung_alert_script_holds_up_no_firing, an_interrupted_script_has_not_recovered, single_runs_tell_each_thing_once, a_wrong_alert_setting_is_named);
cases!(postgres: an_outage_of_the_ledger_is_told_without_it);

pub const ALERTING: &str = "/alert.script = alert.sh";

pub fn record(rig: &Rig) {
    rig.executable("alert.sh", "#!/bin/sh\nwhile [ -e hold-alerts ]; do sleep 0.02; done\ncat >>alerts.jsonl\n");
}

fn alerts(rig: &Rig) -> Vec<Value> {
    let lines = rig.read("alerts.jsonl");
    lines
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn kinds(rig: &Rig) -> Vec<String> {
    alerts(rig).iter().map(|alert| alert["kind"].as_str().unwrap().into()).collect()
}

#[track_caller]
pub fn until_alert(rig: &Rig, kind: &str) -> Value {
    let find = || alerts(rig).into_iter().rfind(|alert| alert["kind"] == kind);
    until(&format!("an alert says `{kind}`"), || find().is_some());
    find().unwrap()
}

fn with_bad_rows(rig: &Rig, settings: &str) {
    rig.orders(&[1, 1, 1]);
    rig.sql("UPDATE orders SET item = 'bad' WHERE id > 1");
    rig.script(&format!("[ ! -e mended ] && {REJECT_BAD} 65"));
    rig.trigger(&format!("status.failed = 9\nmax-attempts = 1\n{settings}"));
    record(rig);
}

fn parked_rows_are_named_once_across_runners(rig: Rig) {
    with_bad_rows(&rig, &format!("{ALERTING}\n{}", crate::runners::own_ledger(&rig).0));
    let runners = [rig.start(), rig.start(), rig.start()];
    let keys = || Value::from_iter(alerts(&rig).iter().flat_map(|alert| alert["keys"].as_array().unwrap().clone()));
    until("both rows are named", || keys() == json!(["2", "3"]));
    let alert = until_alert(&rig, "parked");
    assert_eq!((&alert["trigger"], &alert["error"]), (&json!("t"), &json!("exit 65: cannot take this")));
    rig.sql("INSERT INTO orders VALUES (4, 'bad', 1)");
    until("the new one is named alone", || keys() == json!(["2", "3", "4"]));
    rig.write("mended", "");
    rig.rowcall(&["requeue", "t"]).exits(0);
    until_alert(&rig, "recovered");
    drop(runners.map(|runner| runner.stop()));
    assert_eq!((keys(), kinds(&rig).iter().filter(|kind| *kind != "parked").count()), (json!(["2", "3", "4"]), 1));
}

fn an_alert_is_kept_until_its_url_takes_it(rig: Rig) {
    let partner = Partner::start(&rig);
    with_bad_rows(&rig, &format!("/alert.url = {}/hooks/hunter2", partner.url));
    rig.write("down", "");
    rig.once().exits(1).says("sending an alert to `alert.url`").never_says("hunter2");
    rig.rowcall(&["status"]).exits(0).says("has not reached `alert.url`").says("503").never_says("hunter2");
    rig.remove("down");
    let runner = rig.start();
    until("it has arrived", || !partner.documents().is_empty());
    until("that is known", || !rig.rowcall(&["status"]).out.contains("has not reached"));
    runner.stop();
    let (requests, alert) = (partner.requests(), partner.documents().remove(0));
    assert_eq!((&alert["kind"], &alert["keys"]), (&json!("parked"), &json!(["2", "3"])));
    assert!(requests.len() > 1 && requests.iter().all(|request| request["idempotency-key"] == alert["id"]));
}

fn a_hung_alert_script_holds_up_no_firing(rig: Rig) {
    with_bad_rows(&rig, &format!("{ALERTING}\n/max-scripts = 1"));
    rig.write("hold-alerts", "");
    let runner = rig.start();
    rig.until_statuses(&[0, 9, 9]);
    until("the alert is being sent", || {
        rig.ledger().numbers("SELECT COUNT(*) FROM rowcall_alert WHERE due_at > made_at") == [1]
    });
    rig.sql("INSERT INTO orders VALUES (4, 'tea', 1)");
    rig.until_statuses(&[0, 9, 9, 0]);
    assert!(alerts(&rig).is_empty());
    rig.remove("hold-alerts");
    until_alert(&rig, "parked");
    runner.stop();
}

fn single_runs_tell_each_thing_once(rig: Rig) {
    with_bad_rows(&rig, ALERTING);
    rig.script("[ -e mended ] || exit 75");
    rig.once().exits(1);
    rig.once().exits(1);
    rig.write("mended", "");
    rig.once().exits(0);
    rig.once().exits(0);
    assert_eq!(
        (kinds(&rig), &alerts(&rig)[0]["keys"]),
        (vec!["failing".into(), "recovered".into()], &json!(["1", "2", "3"]))
    );
}

fn a_wrong_alert_setting_is_named(rig: Rig) {
    rig.orders(&[]);
    rig.trigger("/alert.script = nonesuch.sh");
    rig.rowcall(&["check"]).exits(1).says("alert.script").says("nonesuch.sh");
    rig.trigger("/alert.url = ftp://127.0.0.1/hunter2");
    rig.rowcall(&["check"]).exits(2).says("alert.url").never_says("hunter2");
}

fn an_outage_of_the_ledger_is_told_without_it(rig: Rig) {
    rig.orders(&[1]);
    let ledger = Proxy::to(&rig.new_database());
    rig.trigger(&format!("{ALERTING}\n/ledger.url = {}", ledger.url));
    record(&rig);
    let runner = rig.start();
    rig.until_statuses(&[0]);
    ledger.set(Line::Cut);
    assert!(until_alert(&rig, "broken")["error"].as_str().unwrap().contains("the ledger fails"));
    ledger.set(Line::Open);
    until_alert(&rig, "recovered");
    runner.stop();
}

fn an_interrupted_script_has_not_recovered(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger(&format!("{ALERTING}\nwarn-after = 3"));
    record(&rig);
    let runner = rig.start_held();
    until_alert(&rig, "failing");
    rig.rowcall(&["interrupt", "t"]).exits(0);
    until("it has stalled again", || rig.report()["problems"][0]["kind"] == "stalled");
    assert_eq!(kinds(&rig), ["failing"]);
    rig.release();
    until_alert(&rig, "recovered");
    runner.stop();
}

/// Each line of the log of Python's own server is one call.
fn the_heartbeat_comes_only_while_the_runner_is_well(rig: Rig) {
    let port = crate::rig::free_port().to_string();
    let mut server = std::process::Command::new("python3");
    let monitor =
        rig.spawn(server.args(["-u", "-m", "http.server", "-b", "127.0.0.1", &port]).current_dir(rig.path("firings")));
    monitor.until_it_says("Serving HTTP");
    let beats = || monitor.log().matches("GET /?token=hunter2 ").count();
    rig.orders(&[1]);
    rig.trigger(&format!("/ledger.lease-seconds = 1\n/alert.heartbeat-url = http://127.0.0.1:{port}/?token=hunter2"));
    rig.script("exit 1");
    rig.rowcall(&["check"]).exits(0).says("alert.heartbeat-url");
    rig.once().exits(1);
    assert_eq!(beats(), 0);
    rig.script("");
    rig.once().exits(0);
    until("a single run has called", || beats() == 1);
    let runner = rig.start();
    until("the runner calls again and again", || beats() >= 3);
    rig.sql("ALTER TABLE orders RENAME TO gone");
    let pauses = || runner.log().matches("no heartbeat is sent, as a trigger is broken").count();
    until("it keeps silent", || pauses() >= 1);
    let before = beats();
    until("it keeps silent again", || pauses() >= 2);
    assert_eq!(beats(), before);
    rig.sql("ALTER TABLE gone RENAME TO orders");
    until("it calls once more", || beats() > before);
    drop(monitor);
    runner.until_it_says("calling `alert.heartbeat-url`");
    runner.stop().never_says("hunter2");
}
