//! Health, metrics and the dashboard.

mod browser;
mod keys;
mod pages;

use std::process::Command;

use nix::sys::signal::Signal;

use crate::rig::{Ended, Line, Proxy, Rig, Running, repository, until};

cases!(tools: lost_capture_and_its_gap_show_everywhere, a_refused_reload_shows_until_one_succeeds, metrics_pass_promtool, the_guards_keep_out_other_sites_and_strangers);
cases!(postgres: readiness_follows_the_database_and_the_ledger);

pub fn serve(rig: &Rig, settings: &str) -> (Running, String) {
    rig.trigger(&format!("/web.listen = 127.0.0.1:0\n{settings}"));
    start_serving(rig)
}

/// For properties that have `web.listen`.
fn start_serving(rig: &Rig) -> (Running, String) {
    let runner = rig.start();
    runner.until_it_says("running");
    let url = runner
        .log()
        .split_once("the dashboard is at ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .trim_end_matches('/')
        .to_owned();
    (runner, url)
}

/// The status and the body.
pub fn ask(url: &str, args: &[&str]) -> (u16, String) {
    let answer = Ended::from(
        Command::new("curl").args(["-s", "--noproxy", "*", "-w", "%{http_code}", url]).args(args).output().unwrap(),
    )
    .out;
    let (body, status) = answer.split_at(answer.len() - 3);
    (status.parse().unwrap(), body.into())
}

fn with_parked_rows(rig: &Rig) {
    rig.orders(&[1, 2, 3]);
    rig.sql("UPDATE orders SET item = 'bad' WHERE id > 1");
    rig.script("grep -q bad \"$in\" && [ ! -e mended ] && echo '<b>cannot</b> take this' && exit 65");
}

const PARKING: &str = "status.failed = 9\nmax-attempts = 1\ninterval = 600\n";

fn metrics_pass_promtool(rig: Rig) {
    with_parked_rows(&rig);
    let (_runner, url) = serve(&rig, PARKING);
    let wanted = [
        "rowcall_parked_rows{trigger=\"t\"} 2",
        "rowcall_waiting_rows{trigger=\"t\"} 0",
        "rowcall_rows_total{event=\"insert\",trigger=\"t\"} 1",
    ];
    until("the metrics show it", || wanted.iter().all(|line| ask(&format!("{url}/metrics"), &[]).1.contains(line)));
    rig.write("metrics", ask(&format!("{url}/metrics"), &[]).1);
    let metrics = std::fs::File::open(rig.path("metrics")).unwrap();
    Ended::from(Command::new("promtool").args(["check", "metrics"]).stdin(metrics).output().unwrap()).exits(0);
    Ended::from(
        Command::new("promtool").args(["check", "rules"]).arg(repository("packaging/alerts.yml")).output().unwrap(),
    )
    .exits(0);
}

fn the_guards_keep_out_other_sites_and_strangers(rig: Rig) {
    rig.orders(&[]);
    rig.trigger("/web.listen = 0.0.0.0:0");
    rig.rowcall(&["check"]).exits(2).says("web.token");
    let (_runner, url) = serve(&rig, "/web.token = hunter2\n/web.hosts = rowcall.example");
    let code = |path: &str, args: &[&str]| ask(&format!("{url}{path}"), args).0;
    let with_token = |path: &str, args: &[&str]| code(path, &[&["-H", "Authorization: Bearer hunter2"], args].concat());
    assert_eq!(
        ["/healthz", "/readyz", "/", "/metrics", "/triggers/t"].map(|path| code(path, &[])),
        [200, 200, 401, 401, 401]
    );
    assert_eq!(
        [code("/", &["-H", "Authorization: Bearer hunter"]), code("/triggers/t/pause", &["-d", ""])],
        [401, 401]
    );
    assert_eq!(["Host: rowcall.example", "Host: other.example"].map(|host| with_token("/", &["-H", host])), [200, 403]);
    assert_eq!(with_token("/triggers/t/pause", &[]), 405);
    assert_eq!(with_token("/triggers/t/pause", &["-d", "", "-H", "Origin: http://other.example"]), 403);
    assert_eq!(with_token("/triggers/t/pause", &["-d", &"x".repeat(20_000)]), 413);
    assert_eq!(rig.rowcall(&["status", "--json"]).json()[0]["paused"], false);
    assert_eq!(with_token("/triggers/t/pause", &["-d", ""]), 303);
    assert_eq!(rig.rowcall(&["status", "--json"]).json()[0]["paused"], true);
}

fn readiness_follows_the_database_and_the_ledger(rig: Rig) {
    rig.orders(&[]);
    let [database, ledger] = [rig.url.clone(), rig.new_database()].map(|url| Proxy::to(&url));
    let (_runner, url) = serve(&rig, &format!("/connection.db.url = {}\n/ledger.url = {}", database.url, ledger.url));
    let until_it_says = |words: &str| until(words, || ask(&format!("{url}/readyz"), &[]).1.starts_with(words));
    for (proxy, words) in [(database, "not ready: a database"), (ledger, "not ready: the ledger")] {
        until_it_says("ready");
        proxy.set(Line::Cut);
        until_it_says(words);
        assert_eq!([ask(&format!("{url}/readyz"), &[]).0, ask(&format!("{url}/healthz"), &[]).0], [503, 200]);
        proxy.set(Line::Open);
    }
    rig.sql("DROP TABLE orders");
    until_it_says("not ready: a trigger is broken");
}

fn a_refused_reload_shows_until_one_succeeds(rig: Rig) {
    rig.orders(&[]);
    let (runner, url) = serve(&rig, "");
    let good = rig.read("t.properties");
    for (text, is_refused) in [(format!("{good}\ntrigger.t.fromat = json"), true), (good, false)] {
        rig.write("t.properties", text);
        runner.signal(Signal::SIGHUP);
        let metric = format!("\nrowcall_reload_refused {}", u8::from(is_refused));
        until(&metric, || ask(&format!("{url}/metrics"), &[]).1.contains(&metric));
        assert_eq!(ask(&url, &[]).1.contains("reload was refused"), is_refused);
    }
}

fn lost_capture_and_its_gap_show_everywhere(rig: Rig) {
    rig.orders(&[]);
    rig.trigger("");
    rig.rowcall(&["install", "t"]).exits(0);
    let (runner, url) = serve(&rig, "");
    let get = |path: &str| ask(&format!("{url}{path}"), &[]);
    until("it is ready", || get("/readyz").0 == 200);
    rig.sql("DROP TRIGGER rowcall_orders_status_insert");
    runner.until_it_says("lacks the database trigger rowcall_orders_status_insert");
    assert_eq!(get("/readyz").0, 503);
    assert!(get("/metrics").1.contains("rowcall_trigger_broken{trigger=\"t\"} 1"));
    assert!(get("/").1.contains("lacks the database trigger") && get("/triggers/t").1.contains("rowcall install t"));
    rig.rowcall(&["install", "t"]).exits(0);
    until("it is ready again", || get("/readyz").0 == 200);
    assert!(get("/metrics").1.contains("rowcall_trigger_gaps{trigger=\"t\"} 1"));
    assert!(get("/").1.contains("Gap: ") && get("/triggers/t").1.contains("rowcall backfill t"));
    rig.rowcall(&["dismiss", "t"]).exits(0);
    assert!(get("/metrics").1.contains("rowcall_trigger_gaps{trigger=\"t\"} 0"));
}
