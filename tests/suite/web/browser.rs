//! The dashboard in Chromium. `tests/peers/browser.py` has the steps.

use std::process::Command;

use nix::sys::signal::Signal;

use super::{PARKING, ask, serve, start_serving, with_parked_rows};
use crate::rig::{App, Ended, Line, Proxy, Rig, Running, free_port, repository, until};

cases!(tools: every_button_does_only_what_was_chosen, a_page_behind_nginx_says_when_it_is_stale);
cases!(tools: the_controls_answer_and_keep_their_place);
cases!(mysql: the_search_answers_for_a_status_column_a_shadow_and_a_cursor);
cases!(servers: a_logs_followers_and_its_copy_are_shown_and_steered);
cases!(postgres: a_page_stays_and_names_the_ledger_when_that_is_down);

/// Runs one of the browser's scenes. It may ask for steps, each in the file `step`, which is emptied once that is done.
fn watch(rig: &Rig, args: &[&str], take_step: impl Fn(&str)) {
    std::thread::scope(|scope| {
        let mut browser = browser(rig, args);
        let browser = scope.spawn(move || browser.output().unwrap());
        while !browser.is_finished() {
            if let Some(step) = rig.read("step").strip_suffix('\n') {
                take_step(step);
                rig.write("step", "");
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        Ended::from(browser.join().unwrap()).exits(0);
    });
}

fn the_search_answers_for_a_status_column_a_shadow_and_a_cursor(rig: Rig) {
    rig.sql(
        "CREATE TABLE orders (id DECIMAL(9, 2), part VARCHAR(20) COLLATE utf8mb4_bin, stamp INTEGER, status INTEGER, PRIMARY KEY (id, part))",
    );
    let other = |name: &str, own: &str| {
        let lines = format!("connection = db\ntable = orders\nscript = true\ninterval = 0.1\nsource = {name}\n{own}");
        String::from_iter(lines.lines().map(|line| format!("/trigger.{name}.{line}\n")))
    };
    let cursor = other("cursor", "cursor.columns = stamp\ncursor.start = beginning");
    rig.trigger(&format!("/web.listen = 127.0.0.1:0\n{}{cursor}", other("shadow", "")));
    rig.rowcall(&["install", "shadow"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (4711, 'PIPE-12\"', 1, 1)");
    rig.once().exits(0);
    rig.rowcall(&["pause", "--all"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (4712, 'tea', 2, 1)");
    let (_runner, url) = start_serving(&rig);
    watch(&rig, &["search", &url, "t", "shadow", "cursor"], |_| ());
}

fn the_controls_answer_and_keep_their_place(rig: Rig) {
    rig.sql("CREATE TABLE orders (id TEXT PRIMARY KEY, status INTEGER)");
    rig.insert(
        "orders",
        (0..300).map(|n| format!("('{}{n:03}', 9)", if n == 0 { "a".repeat(137) } else { "k".into() })),
    );
    let (_runner, url) = serve(&rig, "status.failed = 9\ndelivery = at-most-once");
    watch(&rig, &["controls", &url], |_| ());
    assert_eq!(rig.numbers("SELECT status FROM orders WHERE id IN ('k001', 'k002', 'k003') ORDER BY id"), [0, 9, 0]);
}

fn a_logs_followers_and_its_copy_are_shown_and_steered(rig: Rig) {
    rig.orders(&[0, 0, 0]);
    let copy_url = format!("sqlite:{}", rig.path("copy.db").display());
    let follower = crate::followers::following("source = log\ntable = orders\nkeep = 1h");
    let copy = format!("/connection.far.url = {copy_url}\n/trigger.copy.from = u\n/trigger.copy.copy.connection = far");
    rig.configure(&format!("/web.listen = 127.0.0.1:0\n{follower}{copy}"));
    rig.rowcall(&["install", "--all"]).exits(0);
    rig.rowcall(&["pause", "t"]).exits(0);
    let (_runner, url) = start_serving(&rig);
    rig.sql("INSERT INTO orders VALUES (4, 'jam', 0)");
    watch(&rig, &["followers", &url], |step| match step {
        "edit the copy" => drop(App::connect(&copy_url).sql("UPDATE orders SET item = 'odd' WHERE id = 2")),
        _ => drop(rig.rowcall(&["cursor", "t", "--set", "now"]).exits(0)),
    });
    until("the row has come twice", || rig.ids() == [4, 4]);
    assert_eq!(
        App::connect(&copy_url).sql("SELECT item FROM orders ORDER BY id"),
        rig.sql("SELECT item FROM orders ORDER BY id")
    );
    let metrics = ask(&format!("{url}/metrics"), &[]).1;
    assert!(metrics.contains("rowcall_delivery_seconds_count{trigger=\"t\"} 1"), "{metrics}");
}

fn a_page_stays_and_names_the_ledger_when_that_is_down(rig: Rig) {
    rig.orders(&[]);
    let ledger = Proxy::to(&rig.new_database());
    let (_runner, url) = serve(&rig, &format!("/ledger.url = {}", ledger.url));
    let line = |step: &str| match step {
        "freeze" => Line::Silent,
        "stop" => Line::Cut,
        _ => Line::Open,
    };
    watch(&rig, &["ledger", &url], |step| ledger.set(line(step)));
}

fn browser(rig: &Rig, args: &[&str]) -> Command {
    let mut browser = Command::new("/usr/bin/python3");
    browser.arg(repository("tests/peers/browser.py")).args(args).env("no_proxy", "*").current_dir(rig.path(""));
    browser
}

fn every_button_does_only_what_was_chosen(rig: Rig) {
    with_parked_rows(&rig);
    rig.insert("orders", (4..=7).map(|id| format!("({id}, 'bad', 1)")));
    let (runner, url) = serve(&rig, &format!("{PARKING}/web.token = hunter2"));
    rig.until_statuses(&[0, 9, 9, 9, 9, 9, 9]);
    rig.write("mended", "");
    Ended::from(browser(&rig, &["buttons", &url, "hunter2"]).output().unwrap()).exits(0);
    rig.until_statuses(&[0, 0, 4, 0, 0, 0, 0]);
    assert_eq!(rig.sorted_ids(), [1, 2, 3, 5, 6, 7]);
    let log = runner.stop().never_says("hunter2").log;
    let times = |action: &str| log.matches(&format!("{action}, from the dashboard")).count();
    assert_eq!(["pause", "resume", "fire", "requeue", "discard", "interrupt"].map(times), [1, 1, 1, 3, 1, 1]);
}

fn nginx(rig: &Rig, upstream: &str) -> (Running, String) {
    let (port, folder) = (free_port(), rig.path(""));
    let temporary: String =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let server =
        format!("listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; proxy_set_header Host $http_host; }}");
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {temporary} server {{ {server} }} }}"
    );
    rig.write("nginx.conf", settings);
    let proxy = rig.spawn(Command::new("/usr/sbin/nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder));
    let url = format!("http://127.0.0.1:{port}");
    until("nginx passes requests on", || ask(&url, &[]).0 == 200);
    (proxy, url)
}

fn a_page_behind_nginx_says_when_it_is_stale(rig: Rig) {
    with_parked_rows(&rig);
    let (runner, url) = serve(&rig, PARKING);
    let (_proxy, url) = nginx(&rig, &url);
    watch(&rig, &["stale", &url], |step| runner.signal(step.parse::<Signal>().unwrap()));
}
