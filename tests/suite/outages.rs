//! Databases, ledgers and disks that fail.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::firing::second_trigger;
use crate::rig::{Ended, Line, Proxy, Rig, numbered, until};

cases!(servers_both_claims:
    a_database_that_is_down_cut_or_silent_is_retried_and_logged_once,
    a_database_that_is_down_at_settling_does_not_run_the_script_again,
);
cases!(servers: a_ledger_that_is_away_stops_firings_and_loses_no_outcome, a_restarted_server_is_used_again);
cases!(servers: a_crowd_polls_together_and_a_dropped_or_locked_table_stops_no_other);
cases!(native: one_broken_trigger_stops_no_other);
cases!(sqlite: a_full_disk_for_the_payload_loses_nothing_and_leaves_no_file, a_full_disk_for_the_ledger_loses_nothing);

fn through_proxy(rig: &Rig) -> Proxy {
    let proxy = Proxy::to(&rig.url);
    rig.trigger(&format!("/connection.db.url = {}\n/connection.db.timeout = 2", proxy.url));
    proxy
}

fn a_database_that_is_down_cut_or_silent_is_retried_and_logged_once(rig: Rig) {
    rig.orders(&[]);
    let proxy = through_proxy(&rig);
    proxy.set(Line::Cut);
    rig.once().exits(1).says("connecting to db").never_says("secret");
    let runner = rig.start();
    let count = |words| runner.log().matches(words).count();
    for (round, line) in (1..).zip([Line::Cut, Line::Cut, Line::Silent]) {
        proxy.set(line);
        rig.sql(&format!("INSERT INTO orders VALUES ({round}, 'tea', 1)"));
        until("the failure is logged", || count("ERROR") >= round);
        proxy.set(Line::Open);
        rig.until_statuses(&vec![0; round]);
        until("the recovery is logged", || count("recovered after") >= round && rig.leases() == 0);
    }
    assert_eq!((count("ERROR"), rig.ids()), (3, numbered(3)));
}

fn a_database_that_is_down_at_settling_does_not_run_the_script_again(rig: Rig) {
    rig.orders(&[1, 3]);
    let proxy = through_proxy(&rig);
    let runner = rig.start_held();
    proxy.set(Line::Cut);
    rig.release();
    runner.until_it_says("settling");
    proxy.set(Line::Open);
    rig.until_statuses(&[0, 4]);
    assert_eq!(rig.firings().len(), 1);
}

fn a_ledger_that_is_away_stops_firings_and_loses_no_outcome(rig: Rig) {
    rig.orders(&[1]);
    let proxy = Proxy::to(&rig.new_database());
    rig.trigger(&format!("/ledger.url = {}", proxy.url));
    rig.write("hold", "");
    proxy.set(Line::Cut);
    let runner = rig.start();
    runner.until_it_says("opening the ledger");
    assert_eq!(rig.statuses(), [1]);
    proxy.set(Line::Open);
    rig.until_firings(1);
    proxy.set(Line::Cut);
    rig.release();
    let is_told = |line: &str| line.contains("the ledger") && line.contains("trigger=\"t\"");
    crate::rig::until("the record fails", || {
        runner.log().lines().skip_while(|line| !line.contains("fired")).any(is_told)
    });
    proxy.set(Line::Open);
    rig.until_statuses(&[0]);
    assert_eq!(rig.firings().len(), 1);
}

fn a_restarted_server_is_used_again(mut rig: Rig) {
    let server = rig.on_private_server().unwrap();
    rig.orders(&[1]);
    rig.trigger(&format!("/ledger.url = {}", rig.new_database()));
    let runner = rig.start_held();
    server.act("crash");
    rig.release();
    runner.until_it_says("ERROR");
    server.act("start");
    rig.reconnect();
    rig.sql("INSERT INTO orders VALUES (2, 'tea', 1)");
    rig.until_statuses(&[0, 0]);
    assert_eq!(rig.ids(), [1, 2]);
}

fn one_broken_trigger_stops_no_other(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger(&second_trigger("later", "insert"));
    let runner = rig.start();
    runner.until_it_says("there is no table `later`");
    rig.until_statuses(&[0]);
    rig.sql("CREATE TABLE later (id INTEGER PRIMARY KEY, status INTEGER); INSERT INTO later VALUES (2, 1)");
    until("the mended trigger fires", || rig.ids() == [1, 2]);
}

fn a_crowd_polls_together_and_a_dropped_or_locked_table_stops_no_other(rig: Rig) {
    rig.orders(&[1]);
    let mut settings = String::new();
    for name in (0..110).map(|number| format!("crowd_{number}")) {
        rig.sql(&format!("CREATE TABLE {name} (id INTEGER PRIMARY KEY, status INTEGER)"));
        settings += &second_trigger(&name, "insert").replace(".u.", &format!(".{name}.")).replace("0.05", "0.5");
    }
    rig.trigger(&settings);
    let runner = rig.start();
    rig.until_statuses(&[0]);
    let seen = rig.by_engine(
        "",
        "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND query",
        "information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID() AND info",
    );
    let together = format!("SELECT COUNT(*) FROM {seen} LIKE '%) p UNION ALL%'");
    until("polls go together", || (0..100).any(|_| rig.numbers(&together)[0] > 0));
    rig.sql("INSERT INTO crowd_50 VALUES (2, 1)");
    until("one of the crowd fires", || rig.ids() == [1, 2]);

    let mut app = rig.app();
    app.sql(rig.by_engine("", "BEGIN; LOCK TABLE crowd_51", "LOCK TABLES crowd_51 WRITE"));
    app.sql("INSERT INTO crowd_51 VALUES (5, 1)");
    rig.sql("DROP TABLE crowd_53; INSERT INTO crowd_52 VALUES (3, 1); INSERT INTO crowd_54 VALUES (4, 1)");
    runner.until_it_says("there is no table `crowd_53`");
    until("the neighbours fire", || rig.sorted_ids() == numbered(4));
    app.sql(rig.by_engine("", "COMMIT", "UNLOCK TABLES"));
    until("the locked one fires", || rig.sorted_ids() == numbered(5));
}

/// To a process, a limit on the size of its files is a disk that fills up.
fn once_with_room_for(rig: &Rig, kilobytes: u32) -> Ended {
    let mut command = Command::new("bash");
    command.arg("-c").arg(format!("ulimit -f {kilobytes}; exec \"$0\" run --once")).arg(env!("CARGO_BIN_EXE_rowcall"));
    command.env("ROWCALL_CONFIG", rig.path("")).env("TMPDIR", rig.path("tmp")).process_group(0).output().unwrap().into()
}

fn a_full_disk_for_the_payload_loses_nothing_and_leaves_no_file(rig: Rig) {
    rig.orders(&[1; 1000]);
    rig.trigger(&format!("store-in-memory = false\ncolumns = id{}", ", item".repeat(100)));
    std::fs::create_dir(rig.path("tmp")).unwrap();
    once_with_room_for(&rig, 1000).exits(1).says("writing the payload in");
    assert_eq!(
        (rig.statuses(), rig.firings().len(), rig.path("tmp").read_dir().unwrap().count()),
        (vec![1; 1000], 0, 0)
    );
}

fn a_full_disk_for_the_ledger_loses_nothing(rig: Rig) {
    rig.orders(&[1; 40]);
    rig.trigger("max-rows = 1\n/ledger.lease-seconds = 1");
    rig.sql("PRAGMA wal_checkpoint(TRUNCATE)");
    once_with_room_for(&rig, 400).exits(1).says("ledger");
    assert!(rig.ids().len() < 40);
    rig.once().exits(0);
    let mut ids = rig.sorted_ids();
    ids.dedup();
    assert_eq!((ids, rig.statuses()), (numbered(40), vec![0; 40]));
}
