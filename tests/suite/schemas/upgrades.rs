//! What the first release made keeps working. `tests/format-1/` has its `install --print`, and the rows of a ledger that it wrote.

use super::{SOURCES, configure, for_each, gaps, retype, under_load};
use crate::rig::{App, Rig, numbered, repository, until};
use crate::runners::own_ledger;

cases!(native: triggers_of_format_1_work_untouched_and_are_upgraded_under_load, a_ledger_of_format_1_opens_whole, leases_in_flight_and_parked_rows_of_format_1_are_taken_up);
cases!(servers: a_migration_under_triggers_of_format_1_is_found_and_no_rounded_value_is_sent, a_half_done_install_of_format_1_is_found);

fn format_1(file: &str) -> String {
    std::fs::read_to_string(repository(&format!("tests/format-1/{file}.sql"))).unwrap()
}

fn statements(rig: &Rig, source: &str) -> Vec<String> {
    let script = format_1(&format!("{source}.{}", rig.engine.name()));
    let script = script
        .replace("`shop`", &format!("`{}`", rig.url.rsplit('/').next().unwrap()))
        .replace("DELIMITER //\n", "")
        .replace("//\nDELIMITER ;", ";");
    // An index is built concurrently only by a statement that comes alone.
    script.replace(" CONCURRENTLY", "").split("\n\n").map(String::from).collect()
}

fn install_format_1(rig: &Rig, source: &str) {
    statements(rig, source).iter().for_each(|step| drop(rig.sql(step)));
}

fn triggers_of_format_1_work_untouched_and_are_upgraded_under_load(mut rig: Rig) {
    for_each(&mut rig, &SOURCES, |rig, source| {
        install_format_1(rig, source);
        configure(rig, source, if source == "ring" { "ring.start = beginning" } else { "" });
        rig.rowcall(&["check"]).exits(0).says("`rowcall install t` upgrades them").says("1 warning");
        let _runner = rig.start();
        let insert = |app: &mut App, id| drop(app.sql(&format!("INSERT INTO orders (id) VALUES ({id})")));
        let upgrade = || {
            until("rows arrive", || !rig.ids().is_empty());
            rig.rowcall(&["install", "t"]).exits(0);
        };
        let written = under_load(rig, insert, upgrade).len();
        rig.sql(&format!("INSERT INTO orders (id) VALUES ({})", written + 1));
        until("every row has arrived once", || rig.sorted_ids() == numbered(written as i64 + 1));
        rig.rowcall(&["check"]).exits(0).says("All is well");
        assert!(gaps(rig).is_empty());
    });
}

fn a_migration_under_triggers_of_format_1_is_found_and_no_rounded_value_is_sent(mut rig: Rig) {
    for_each(&mut rig, &["shadow"], |rig, source| {
        install_format_1(rig, source);
        configure(rig, source, "shadow.when = NEW.qty > 1");
        rig.rowcall(&["check"]).exits(1).says("rowcall install t");
        configure(rig, source, "");
        rig.sql(&retype(rig, "qty", "NUMERIC(10,3)"));
        rig.app().sql("INSERT INTO orders VALUES (1, 'tea', 2.499)");
        rig.rowcall(&["check"]).exits(1).says("has changed under its shadow");
        rig.sql("ALTER TABLE orders DROP COLUMN item");
        rig.rowcall(&["check"]).exits(1).says("writes to orders fail");
        rig.rowcall(&["install", "t"]).exits(0);
        rig.once().exits(0);
        assert_eq!(rig.lines(), ["partial insert 1|2.499"]);
    });
}

fn a_half_done_install_of_format_1_is_found(mut rig: Rig) {
    for_each(&mut rig, &["status", "shadow"], |rig, source| {
        statements(rig, source).iter().rev().skip(1).rev().for_each(|step| drop(rig.sql(step)));
        configure(rig, source, "");
        rig.rowcall(&["check"]).exits(1).says("the database triggers on orders are missing");
    });
}

/// Returns its setting, and a connection to it.
fn ledger_of_format_1(rig: &Rig, rows: &str) -> (String, App) {
    let (setting, url) = own_ledger(rig);
    let mut ledger = App::connect(&url);
    ledger.sql(
        &std::fs::read_to_string(repository(&format!("migrations/{}/0001_ledger.sql", rig.engine.name()))).unwrap(),
    );
    ledger.sql("CREATE TABLE rowcall_version (version INTEGER NOT NULL PRIMARY KEY)");
    ledger.sql(&rig.by_engine(rows.into(), rows.replace("X'", "'\\x"), rows.replace('\\', "\\\\")));
    (setting, ledger)
}

fn leases_in_flight_and_parked_rows_of_format_1_are_taken_up(rig: Rig) {
    let shop = rig.path("shop.db").display().to_string();
    let (setting, mut ledger) = ledger_of_format_1(&rig, &format_1("in-flight.ledger").replace("/shop.db", &shop));
    ledger.sql("UPDATE rowcall_lease SET expires_at = 0");
    App::connect(&format!("sqlite:{shop}")).sql(&format_1("in-flight.shop"));
    let triggers = std::fs::read_to_string(repository("tests/format-1/in-flight.properties")).unwrap();
    rig.write("t.properties", format!("connection.db.url = sqlite:shop.db\n{}\n{triggers}", &setting[1..]));

    rig.once().exits(0);
    // A row that is known by its content alone may be a new one by now, and so comes again too.
    assert_eq!(rig.sorted_ids(), [13, 14, 24, 33, 34, 43, 44, 54, 63, 64, 74, 84]);
    assert_eq!(ledger.numbers("SELECT COUNT(*) FROM rowcall_lease"), [0]);
    rig.forget_firings();
    for report in rig.rowcall(&["status", "--json"]).json().as_array().unwrap() {
        assert_eq!(report["parked"], 1, "{report}");
        rig.rowcall(&["requeue", report["name"].as_str().unwrap()]).exits(0);
    }
    rig.once().exits(0);
    assert_eq!(rig.sorted_ids(), [12, 22, 32, 42, 52, 62, 72, 82]);
}

fn a_ledger_of_format_1_opens_whole(rig: Rig) {
    let (setting, mut ledger) = ledger_of_format_1(&rig, &format_1("ledger"));
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, item VARCHAR(9), qty INTEGER); INSERT INTO orders (id) VALUES (1), (2), (3), (4)");
    rig.configure(&format!("{setting}source = cursor\ntable = orders\npark = true\n/history.keep-days = 36500"));
    let report = rig.report();
    assert_eq!((&report["state"], &report["failing_rows"][0]["key"]), (&"paused".into(), &"2".into()));
    rig.rowcall(&["check"]).exits(0);
    assert_eq!(ledger.numbers("SELECT MAX(version) FROM rowcall_version"), [1], "an older runner may still be at work");
    rig.rowcall(&["resume", "t"]).exits(0);
    rig.rowcall(&["requeue", "t"]).exits(0);
    rig.once().exits(0);
    assert_eq!((rig.sorted_ids(), ledger.numbers("SELECT MAX(version) FROM rowcall_version")), (vec![2, 4], vec![6]));
    assert_eq!(rig.rowcall(&["history", "t", "--key", "3", "--json"]).exits(0).json().as_array().unwrap().len(), 3);
}
