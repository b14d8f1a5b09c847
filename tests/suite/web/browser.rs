//! The dashboard in Chromium. `tests/peers/browser.py` has the steps.

use std::process::Command;

use nix::sys::signal::Signal;

use super::{PARKING, ask, serve, with_parked_rows};
use crate::rig::{Ended, Rig, Running, free_port, repository, until};

cases!(tools: every_button_does_only_what_was_chosen, a_page_behind_nginx_says_when_it_is_stale);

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
    std::thread::scope(|scope| {
        let mut browser = browser(&rig, &["stale", &url]);
        let browser = scope.spawn(move || browser.output().unwrap());
        for signal in [Signal::SIGSTOP, Signal::SIGCONT, Signal::SIGKILL] {
            until(&format!("the browser asks for {signal}"), || {
                rig.read("signal") == signal.as_str() || browser.is_finished()
            });
            runner.signal(signal);
        }
        Ended::from(browser.join().unwrap()).exits(0);
    });
}
