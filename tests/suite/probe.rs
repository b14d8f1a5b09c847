//! `check --probe`.

use nix::sys::signal::Signal;
use serde_json::Value as Json;

use crate::rig::{Engine, Rig, Way, until};
use crate::sources::shadow::schema;

cases!(everywhere: the_probe_proves_the_engine_and_leaves_nothing);
cases!(native: the_probe_cleans_up_after_an_interrupt);

fn the_probe_proves_the_engine_and_leaves_nothing(rig: Rig) {
    rig.orders(&[]);
    rig.trigger("/connection.db.timeout = 4");
    let before = rig.is_native().then(|| schema(&rig));
    let probed = rig.rowcall(&["check", "--probe", "db", "--json"]).never_says("secret");
    let steps: Vec<Json> = serde_json::from_str(&probed.out).unwrap();
    let told = Vec::from_iter(steps.iter().filter(|step| step["severity"] != "ok").map(Json::to_string)).join("\n");
    assert_eq!(probed.code, Some(0), "{told}");
    let of = |subject: &str| {
        Vec::from_iter(
            steps.iter().filter(|step| step["subject"] == subject).map(|step| step["severity"].as_str().unwrap()),
        )
    };
    let always = ["versions", "claiming", "settling", "a status column", "a queue", "a cursor", "a query", "dropping"];
    assert_eq!(always.map(of).concat(), ["ok"; 8], "{told}");
    if !rig.engine.is_java() && rig.way != Way::OdbcGeneric && !rig.speaks("generic") {
        let with_triggers = ["a trigger that fails", "installing marks", "installing a shadow", "installing a ring"];
        assert_eq!(with_triggers.map(of).concat(), ["ok"; 4], "{told}");
    }
    if rig.engine != Engine::Given {
        let skips = matches!(rig.engine, Engine::Postgres | Engine::Mysql) && rig.way != Way::OdbcGeneric;
        assert_eq!(of("a locked row"), [if skips { "ok" } else { "warning" }], "{told}");
    }
    assert!(of("a value").iter().filter(|severity| **severity == "ok").count() >= 4, "{told}");
    assert!(rig.way == Way::OdbcGeneric || !of("a value").contains(&"warning"), "{told}");
    let name = steps.last().unwrap()["message"].as_str().unwrap().trim_start_matches("dropped ");
    assert!(rig.app().try_sql(&format!("SELECT * FROM {name}")).is_err());
    assert_eq!(rig.is_native().then(|| schema(&rig)), before);
    assert!(!rig.path("rowcall-ledger.db").exists());
}

fn the_probe_cleans_up_after_an_interrupt(rig: Rig) {
    rig.orders(&[]);
    rig.trigger("");
    let before = schema(&rig);
    for signal in [Signal::SIGINT, Signal::SIGHUP] {
        let probe = rig.spawn(&mut rig.command(&["check", "--probe", "db"]));
        until("it has made a table", || schema(&rig) != before);
        probe.signal(signal);
        probe.ended().exits(1).says("interrupted").says("dropped");
        assert_eq!(schema(&rig), before);
    }
}
