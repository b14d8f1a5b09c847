//! Workers that do not keep to the protocol.

use crate::rig::{Rig, is_alive, until};

cases!(tools:
    a_worker_that_misbehaves_is_named_and_loses_nothing,
    a_worker_is_started_anew_and_does_not_outlive_its_runner,
    a_worker_may_retire_after_any_answer,
);

const READING: &str = r#"#!/usr/bin/python3
import json, os, sys
answers = open(3, "w")
open("pid", "w").write(f"{os.getpid()}\n")
for firing in map(json.loads, sys.stdin.buffer):
    sys.stdin.buffer.read(firing["payload_bytes"])
    right = {"firing_id": firing["firing_id"], "exit": 0}
"#;

fn worker(rig: &Rig, answering: &str) {
    rig.executable("worker.py", &format!("{READING}    {answering}\n"));
}

fn answering(answer: &str) -> String {
    format!("print(json.dumps({answer}), file=answers, flush=True)")
}

fn a_worker_that_misbehaves_is_named_and_loses_nothing(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("script = worker.py\nworker = true\ntimeout = 2");
    for (does, named) in [
        ("print(json.dumps(right), file=answers)".into(), "and flush it"),
        ("print(json.dumps(right), flush=True)".into(), "descriptor 3"),
        ("sys.exit(0)".into(), "ended without answering (exit 0)"),
        ("os.kill(os.getpid(), 9)".into(), "ended without answering"),
        ("print('ok', file=answers, flush=True)".into(), "answered a line that is not like"),
        (answering("{'firing_id': firing['firing_id']}"), "missing field `exit`"),
        (answering("right | {'firing_id': 'x'}"), "the ID of another firing"),
        (answering("right | {'refused': [{'row': 1}]}"), "unknown field `refused`"),
        (answering("right | {'rejected': [{'row': 0}]}"), "the rows count from 1 to 1"),
        (answering("right | {'exit': 75}"), "try-later"),
    ] {
        worker(&rig, &does);
        rig.once().exits(1).says(named);
        assert_eq!(rig.statuses(), [1], "{does}");
    }
    worker(&rig, &answering("right"));
    rig.once().exits(0);
    assert_eq!(rig.statuses(), [0]);
}

fn a_worker_is_started_anew_and_does_not_outlive_its_runner(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("script = worker.py\nworker = true");
    worker(&rig, &answering("right"));
    let (runner, pid) = (rig.start(), || rig.read("pid").trim().parse::<u32>().unwrap());
    rig.until_statuses(&[0]);
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid() as i32), nix::sys::signal::SIGKILL).unwrap();
    until("it has died", || !is_alive(pid()));
    worker(&rig, &format!("{}; __import__('time').sleep(600)", answering("right")));
    rig.sql("UPDATE orders SET status = 2");
    rig.until_statuses(&[0]);
    runner.until_it_says("has ended between firings");
    drop(runner);
    until("it is gone", || !is_alive(pid()));
}

fn a_worker_may_retire_after_any_answer(rig: Rig) {
    rig.orders(&[1; 4]);
    rig.trigger("script = worker.py\nworker = true\neach-row = true");
    worker(&rig, &format!("{}; __import__('time').sleep(0.2); break", answering("right")));
    rig.once().exits(0).never_says("without answering");
    assert_eq!(rig.statuses(), [0; 4]);
}
