//! A copy proves itself, and mends itself.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use super::copies::each_database;
use crate::rig::{App, Engine, Rig, until};

cases!(native_with_tools:
    a_persons_edits_are_mended_under_writes_between_any_two_databases,
    text_and_composite_keys_are_walked_whatever_their_order,
);
cases!(native:
    an_empty_source_or_a_mass_deletion_waits_for_a_person,
    a_users_table_is_only_reported_until_repair_is_set,
    nothing_is_loaded_by_surprise_and_no_parked_row_is_judged,
);
cases!(sqlite:
    rows_that_others_may_have_written_are_not_deleted,
    a_paused_trigger_is_not_mended_and_a_failed_audit_is_a_problem,
    a_copy_that_is_not_meant_to_equal_a_table_takes_no_audit,
    repair_can_be_refused_and_keys_that_repeat_prove_nothing,
);
cases!(servers: the_comparison_sees_what_a_conversion_would_hide, a_gap_is_audited_beyond_the_watched_columns);
cases!(postgres:
    a_key_or_a_time_of_another_type_is_mended,
    a_load_of_many_rows_replaces_the_few_that_the_copy_has,
    a_key_that_someone_adds_during_a_load_fails_no_row,
);
#[cfg(feature = "failpoints")]
cases!(sqlite: a_pass_resumes_after_a_crash);

/// A shadow of `orders`.
fn set(rig: &Rig, far: &str, settings: &str) {
    rig.configure(&format!(
        "script\nsource = shadow\ntable = orders\n/connection.far.url = {far}\ncopy.connection = far\ncopy.audit = 100ms\n{settings}"
    ));
}

fn load(rig: &Rig, far: &str, settings: &str) {
    set(rig, far, settings);
    rig.rowcall(&["install", "t"]).exits(0);
    rig.rowcall(&["backfill", "t"]).exits(0);
}

fn create_orders(rig: &Rig, rows: i64) {
    rig.sql("CREATE TABLE orders (id INTEGER NOT NULL PRIMARY KEY, item VARCHAR(20))");
    rig.insert("orders", (1..=rows).map(|id| format!("({id}, 'tea')")));
}

fn rows_of(url: &str) -> Vec<Vec<Option<String>>> {
    let mut rows = App::connect(url).sql("SELECT * FROM orders");
    rows.sort();
    rows
}

fn count(url: &str) -> i64 {
    App::connect(url).numbers("SELECT COUNT(*) FROM orders")[0]
}

fn differs(rig: &Rig) -> Option<Value> {
    rig.report()["problems"].as_array().unwrap().iter().find(|problem| problem["kind"] == "differs").cloned()
}

/// Single runs until one has audited.
#[track_caller]
fn audit(rig: &Rig) {
    let passed_at = || {
        let notes = rig.ledger().sql("SELECT data FROM rowcall_note WHERE name = 'audit'");
        notes.first().map_or(Value::Null, |note| {
            serde_json::from_str::<Value>(note[0].as_ref().unwrap()).unwrap()["passed_at"].take()
        })
    };
    let before = passed_at();
    until("a run has audited", || {
        rig.once();
        std::thread::sleep(std::time::Duration::from_millis(100));
        passed_at() != before
    });
}

fn mends_of(rig: &Rig, key: &str) -> usize {
    rig.rowcall(&["history", "t", "--key", key, "--json"]).out.matches("the audit mended").count()
}

fn a_key_or_a_time_of_another_type_is_mended(rig: Rig) {
    let far = rig.new_database();
    rig.sql("CREATE TABLE orders (id int PRIMARY KEY, at timestamptz); INSERT INTO orders SELECT generate_series(1, 5), now()");
    load(&rig, &far, "");
    for migration in ["ALTER at TYPE timestamp", "ALTER id TYPE uuid USING md5(id::text)::uuid"] {
        audit(&rig);
        rig.sql(&format!("ALTER TABLE orders {migration}"));
        until("the copy is right", || {
            rig.once();
            rows_of(&far) == rows_of(&rig.url)
        });
    }
}

fn a_gap_is_audited_beyond_the_watched_columns(rig: Rig) {
    let far = rig.new_database();
    create_orders(&rig, 3);
    load(&rig, &far, "source = log\nwatch-columns = item");
    audit(&rig);
    rig.sql("ALTER TABLE orders ADD tier INTEGER NOT NULL DEFAULT 7");
    until("the old rows have the new value", || {
        rig.once();
        rows_of(&far) == rows_of(&rig.url)
    });
    rig.sql("UPDATE orders SET tier = 8");
    audit(&rig);
    assert_eq!((App::connect(&far).numbers("SELECT tier FROM orders"), differs(&rig)), (vec![7; 3], None));
    rig.rowcall(&["verify", "t"]).exits(0).says("Columns that `watch-columns` does not list may differ");
}

fn a_persons_edits_are_mended_under_writes_between_any_two_databases(mut rig: Rig) {
    for far in each_database() {
        rig.start_afresh();
        create_orders(&rig, 900);
        load(&rig, &far.url, if rig.engine == Engine::Sqlite { "" } else { "source = log" });
        let runner = rig.start();
        let is_done = AtomicBool::new(false);
        let url = &rig.url;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut app = App::connect(url);
                for round in (0..3000).take_while(|_| !is_done.load(Relaxed)) {
                    let id = 100 + round * 37 % 700;
                    app.sql(&format!("UPDATE orders SET item = 'n{round}' WHERE id = {id}"));
                    app.sql(&format!("DELETE FROM orders WHERE id = {}", id + 1));
                    app.sql(&format!("INSERT INTO orders VALUES ({}, 'again {round}')", id + 1));
                    std::thread::sleep(std::time::Duration::from_millis(25));
                }
            });
            until("the copy has agreed", || rig.report()["verified_at"].is_string());
            far.sql("UPDATE orders SET item = 'Tea' WHERE id = 7; DELETE FROM orders WHERE id = 890; INSERT INTO orders VALUES (5000, 'x')");
            until("the copy is mended", || {
                far.numbers(
                    "SELECT id FROM orders WHERE id IN (7, 890, 5000) AND item = 'tea' OR id = 5000 ORDER BY id",
                )
                .len()
                    == 2
                    && mends_of(&rig, "5000") == 1
            });
            is_done.store(true, Relaxed);
        });
        until("the two are equal", || rows_of(&rig.url) == rows_of(&far.url));
        runner.stop().never_says("Tea");
        assert_eq!(["7", "890", "5000"].map(|key| mends_of(&rig, key)), [1; 3]);
        let mended = "SELECT SUM(inserts + updates + deletes) FROM rowcall_firing WHERE reason LIKE 'the audit%'";
        assert_eq!(rig.ledger().numbers(mended), [3], "rows that were only on their way were mended");
    }
}

fn text_and_composite_keys_are_walked_whatever_their_order(mut rig: Rig) {
    for far in each_database() {
        rig.start_afresh();
        let code = rig.by_engine("TEXT COLLATE NOCASE", "text COLLATE \"und-x-icu\"", "VARCHAR(20)");
        rig.sql(&format!(
            "CREATE TABLE orders (code {code} NOT NULL, line INTEGER NOT NULL, item TEXT, PRIMARY KEY (code, line))"
        ));
        rig.insert(
            "orders",
            (0..700).map(|n| format!("('{}{}', {}, 'tea')", ["a", "B", "c", "_"][n % 4], n / 12, n % 3)),
        );
        load(&rig, &far.url, "");
        rig.rowcall(&["verify", "t"]).exits(0).says("rows compared: 700; differences: 0");
        far.sql("UPDATE orders SET code = 'A3' WHERE code = 'a3' AND line = 1; UPDATE orders SET item = NULL WHERE code = 'B50'");
        far.sql("INSERT INTO orders VALUES ('!', 0, 'x'), ('zz', 0, 'x')");
        rig.rowcall(&["verify", "t"]).exits(1).says("orders A3,1 is only in the copy").says("differences: 7");
        audit(&rig);
        assert_eq!(rows_of(&far.url), rows_of(&rig.url), "{:?}", far.engine);
    }
}

fn an_empty_source_or_a_mass_deletion_waits_for_a_person(rig: Rig) {
    let far = rig.new_database();
    create_orders(&rig, 1300);
    load(&rig, &far, "");
    rig.sql("DROP TABLE orders");
    create_orders(&rig, 0);
    rig.rowcall(&["install", "t"]).exits(0);
    audit(&rig);
    assert_eq!(count(&far), 1300);
    assert!(differs(&rig).unwrap()["cause"].as_str().unwrap().contains("the source is empty"));
    rig.rowcall(&["check"]).never_says("All is well");
    rig.sql("INSERT INTO orders VALUES (1, 'jam')");
    audit(&rig);
    assert_eq!(count(&far), 1300);
    assert!(differs(&rig).unwrap()["cause"].as_str().unwrap().contains("more than a tenth"));
    assert_ne!(rig.report()["gaps"], json!([]));
    rig.rowcall(&["verify", "t", "--repair"]).exits(0);
    assert_eq!(rows_of(&far), rows_of(&rig.url));
    assert_eq!((differs(&rig), &rig.report()["gaps"]), (None, &json!([])));

    // More than a thousand may go, if that is less than a tenth.
    if rig.engine == Engine::Sqlite {
        rig.insert("orders", (2..=12_000).map(|id| format!("({id}, 'tea')")));
        rig.once().exits(0);
        App::connect(&far).sql("INSERT INTO orders SELECT -id, item FROM orders WHERE id <= 1100");
        audit(&rig);
        assert_eq!((count(&far), differs(&rig)), (12_000, None));
    }
}

fn a_users_table_is_only_reported_until_repair_is_set(rig: Rig) {
    let far = rig.new_database();
    create_orders(&rig, 3);
    App::connect(&far).sql("CREATE TABLE orders (id INTEGER NOT NULL PRIMARY KEY, item VARCHAR(20))");
    load(&rig, &far, "");
    rig.rowcall(&["check"]).exits(0).says("counts as yours").says("copy.repair = true");
    App::connect(&far).sql("UPDATE orders SET item = 'secret' WHERE id = 2; INSERT INTO orders VALUES (9, 'own')");
    let edited = rows_of(&far);
    audit(&rig);
    assert_eq!((rows_of(&far), &differs(&rig).unwrap()["keys"]), (edited, &json!(["2", "9"])));
    rig.rowcall(&["status"]).says("differs").never_says("secret");
    set(&rig, &far, "copy.repair = true");
    audit(&rig);
    assert_eq!((rows_of(&far), differs(&rig)), (rows_of(&rig.url), None));
    rig.rowcall(&["status"]).says("last agreed with its source");
}

fn a_load_of_many_rows_replaces_the_few_that_the_copy_has(rig: Rig) {
    let far = rig.new_database();
    create_orders(&rig, 8000);
    set(&rig, &far, "");
    rig.rowcall(&["install", "t"]).exits(0);
    // The last key of one write, and the first of another. The writes between them meet no row.
    App::connect(&far).sql("INSERT INTO orders VALUES (2500, 'stale'), (5001, 'stale')");
    rig.rowcall(&["backfill", "t"]).exits(0);
    assert_eq!(App::connect(&far).numbers("SELECT COUNT(*) FROM orders WHERE item = 'tea'"), [8000]);
    assert_eq!(rig.ledger().numbers("SELECT COUNT(*) FROM rowcall_firing WHERE outcome <> 'success'"), [0]);
}

fn a_key_that_someone_adds_during_a_load_fails_no_row(rig: Rig) {
    let far = rig.new_database();
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT)");
    rig.configure(&format!("script\nsource = log\ntable = orders\n/connection.far.url = {far}\ncopy.connection = far"));
    rig.rowcall(&["install", "t"]).exits(0);
    rig.insert("orders", (1..=1000).map(|id| format!("({id}, 'tea')")));
    let mut person = App::connect(&far);
    person.sql("BEGIN; INSERT INTO orders VALUES (7, 'added')");
    let _runner = rig.start();
    let mut observer = App::connect(&far);
    let waiting =
        "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    until("the load waits for that row", || observer.numbers(waiting) != [0]);
    person.sql("COMMIT");
    until("all is copied", || observer.numbers("SELECT COUNT(*) FROM orders WHERE item = 'tea'") == [1000]);
    let firings = |outcome: &str| {
        rig.ledger().numbers(&format!("SELECT COUNT(*) FROM rowcall_firing WHERE outcome = '{outcome}'"))[0]
    };
    until("the batch is recorded", || firings("success") > 0);
    assert_eq!(firings("bad-data"), 0);
}

fn repair_can_be_refused_and_keys_that_repeat_prove_nothing(rig: Rig) {
    let far = rig.new_database();
    rig.sql("CREATE TABLE orders (id INTEGER NOT NULL, item TEXT); INSERT INTO orders VALUES (1, 'tea'), (2, 'jam')");
    load(&rig, &far, "key-columns = id\ncopy.repair = false");
    App::connect(&far).sql("DELETE FROM orders WHERE id = 2");
    audit(&rig);
    assert_eq!((count(&far), &differs(&rig).unwrap()["keys"]), (1, &json!(["2"])));
    rig.sql("INSERT INTO orders VALUES (2, 'jam')");
    rig.once();
    rig.rowcall(&["verify", "t"]).exits(1).says("share their id");
}

fn nothing_is_loaded_by_surprise_and_no_parked_row_is_judged(rig: Rig) {
    let far = rig.new_database();
    create_orders(&rig, 3);
    App::connect(&far)
        .sql("CREATE TABLE orders (id INTEGER NOT NULL PRIMARY KEY, item VARCHAR(20) CHECK (item <> 'bad'))");
    set(&rig, &far, "copy.repair = true\npark = true\nmax-attempts = 1");
    rig.rowcall(&["install", "t"]).exits(0);
    audit(&rig);
    assert_eq!((count(&far), differs(&rig), &rig.report()["verified_at"]), (0, None, &Value::Null));
    rig.rowcall(&["status"]).says("was never loaded");
    rig.rowcall(&["backfill", "t"]).exits(0);
    rig.sql("UPDATE orders SET item = 'bad' WHERE id = 1; UPDATE orders SET item = 'jam' WHERE id = 2");
    rig.once().exits(1);
    App::connect(&far).sql("DELETE FROM orders WHERE id = 3");
    audit(&rig);
    assert_eq!((count(&far), differs(&rig), &rig.report()["parked"]), (3, None, &json!(1)));
    rig.rowcall(&["verify", "t"]).exits(1).says("their changes are failing or parked: 1").never_says("never loaded");
}

fn rows_that_others_may_have_written_are_not_deleted(mut rig: Rig) {
    let other = "copy.table = orders\n/trigger.u.connection = db\n/trigger.u.source = shadow\n/trigger.u.table = others\n/trigger.u.copy.connection = far\n/trigger.u.copy.table = orders\n/trigger.u.copy.audit = off";
    let cursor = "source = cursor\ncursor.columns = id\ncursor.start = beginning";
    for (settings, told) in
        [(cursor, None), ("source\nstatus-column = status", Some("an archive")), (other, Some("writes it too"))]
    {
        rig.start_afresh();
        let far = rig.new_database();
        create_orders(&rig, 3);
        rig.sql("CREATE TABLE others (id INTEGER NOT NULL PRIMARY KEY, item VARCHAR(20))");
        load(&rig, &far, settings);
        rig.rowcall(&["install", "--all"]).exits(0);
        rig.once().exits(0);
        App::connect(&far).sql("UPDATE orders SET id = 9 WHERE id = 3");
        audit(&rig);
        assert_eq!(App::connect(&far).numbers("SELECT id FROM orders ORDER BY id"), [1, 2, 3, 9]);
        let cause = differs(&rig).map(|problem| problem["cause"].to_string());
        assert!(cause.as_ref().map(|cause| cause.contains(told.unwrap())) == told.map(|_| true), "{cause:?}");
        set(&rig, &far, &format!("{settings}\ncopy.repair = true"));
        audit(&rig);
        assert_eq!((count(&far), differs(&rig)), (3, None));
    }
}

fn a_paused_trigger_is_not_mended_and_a_failed_audit_is_a_problem(rig: Rig) {
    let far = rig.new_database();
    create_orders(&rig, 3);
    load(&rig, &far, "on-drift = report");
    rig.rowcall(&["pause", "t"]).exits(0);
    App::connect(&far).sql("DELETE FROM orders WHERE id = 1");
    rig.once();
    assert_eq!(count(&far), 2);
    rig.rowcall(&["resume", "t"]).exits(0);
    let runner = rig.start();
    until("it is mended", || count(&far) == 3);
    App::connect(&far).sql("ALTER TABLE orders RENAME TO spare");
    until("the failure is told", || differs(&rig).is_some());
    rig.rowcall(&["status", "--strict"]).exits(1).says("cannot be audited");
    App::connect(&far).sql("ALTER TABLE spare RENAME TO orders");
    until("all is well", || rig.rowcall(&["status", "--strict"]).code == Some(0));
    runner.stop();
}

fn a_copy_that_is_not_meant_to_equal_a_table_takes_no_audit(rig: Rig) {
    let far = rig.new_database();
    create_orders(&rig, 3);
    set(&rig, &far, "events = insert");
    rig.rowcall(&["check"]).exits(2).says("not audited, as `events` leaves some changes out");
    set(&rig, &far, "copy.audit = OFF\ncopy.repair = true");
    rig.rowcall(&["check"]).exits(2).says("`copy.audit` is off");
    load(&rig, &far, "events = insert\ncopy.audit");
    rig.sql("DELETE FROM orders WHERE id = 1");
    rig.once().exits(0);
    assert_eq!((count(&far), differs(&rig)), (3, None));
}

fn the_comparison_sees_what_a_conversion_would_hide(rig: Rig) {
    let far = rig.new_database();
    let [kind, value, alike] = rig.by_engine(
        ["", "", ""],
        ["timetz", "'01:00+05:30'", "'19:30+00'"],
        ["GEOMETRY", "ST_GeomFromText('POINT(1 1)', 4326)", "ST_GeomFromText('POINT(1 1)')"],
    );
    for (url, value) in [(&rig.url, value), (&far, alike)] {
        App::connect(url).sql(&format!(
            "CREATE TABLE orders (id INT PRIMARY KEY, v {kind}); INSERT INTO orders VALUES (1, {value})"
        ));
    }
    set(&rig, &far, "");
    rig.rowcall(&["install", "t"]).exits(0);
    rig.rowcall(&["verify", "t"]).exits(1).says("orders 1 differs in v");
    rig.rowcall(&["verify", "t", "--repair"]).exits(0);
    rig.rowcall(&["verify", "t"]).exits(0);
}

#[cfg(feature = "failpoints")]
fn a_pass_resumes_after_a_crash(rig: Rig) {
    let far = rig.new_database();
    create_orders(&rig, 3000);
    load(&rig, &far, "copy.audit = 1h");
    App::connect(&far).sql("DELETE FROM orders WHERE id = 3000");
    rig.spawn(
        rig.command(&["run"]).env("ROWCALL_FAILPOINT", "audited:kill").env("ROWCALL_BREAK", "audit-saves-rarely"),
    )
    .ended();
    App::connect(&far).sql("DELETE FROM orders WHERE id = 1");
    let runner = rig.start();
    until("the pass has ended", || rig.report()["verified_at"].is_string());
    runner.stop();
    let ends = App::connect(&far).numbers("SELECT id FROM orders WHERE id IN (1, 3000)");
    assert_eq!(ends, [3000], "the rows that it had passed are not read again");
}
