//! What needs an engine that runs Transact-SQL triggers, or has SQL Server's own types.

use crate::rig::Rig;

cases!(given_sqlserver:
    marks_work_beside_a_touch_trigger_and_uninstall_leaves_nothing,
    a_shadows_last_state_is_the_tables_beside_a_touch_trigger,
    a_migration_fails_no_write,
    a_script_that_fails_leaves_nothing,
    a_triggers_count_is_not_taken_for_the_claims,
    a_triggers_late_error_is_not_lost,
    a_value_that_cannot_be_matched_is_never_resent_as_a_success,
    a_cursor_moves_by_a_time_with_a_zone,
    text_and_early_dates_find_their_row_again,
);

/// A statement that first compiles the database triggers may outlast a short lease's time limit.
const EVENTS: &str = "table = orders\nevents = insert, update, delete\n/ledger.lease-seconds = 30\n";

fn touched_orders(rig: &Rig) {
    rig.sql("CREATE TABLE orders (id int NOT NULL PRIMARY KEY, item nvarchar(200), touched int NOT NULL DEFAULT 0)");
    rig.sql("CREATE TRIGGER a_touch ON orders AFTER UPDATE AS UPDATE orders SET touched = touched + 1 WHERE id IN (SELECT id FROM inserted)");
}

/// Runs what `install` or `uninstall` prints, as sqlcmd does. False if a batch failed.
fn apply(rig: &Rig, script: &str) -> bool {
    let mut app = rig.app();
    app.sql("SET QUOTED_IDENTIFIER OFF");
    let batches = script.split("\nGO").filter(|batch| !batch.trim().is_empty());
    batches.filter_map(|batch| app.try_sql(batch).err()).inspect(|error| eprintln!("{error}")).count() == 0
}

fn run(rig: &Rig, command: &str) {
    assert!(apply(rig, &rig.rowcall(&[command, "t", "--print"]).exits(0).out));
}

/// Without the user's own database triggers, which Babelfish drops along with any column.
fn objects(rig: &Rig) -> Vec<i64> {
    let counted =
        ["sys.triggers WHERE name LIKE 'rowcall%'", "sys.tables", "sys.columns WHERE object_id = OBJECT_ID('orders')"];
    counted.map(|objects| rig.numbers(&format!("SELECT COUNT(*) FROM {objects}"))[0]).into()
}

/// The column's name is short, as Babelfish cuts that of a longer index.
fn marks_work_beside_a_touch_trigger_and_uninstall_leaves_nothing(rig: Rig) {
    touched_orders(&rig);
    let before = objects(&rig);
    rig.configure(&format!("{EVENTS}events = insert, update\nstatus-column = st\ncolumns = id, item"));
    run(&rig, "install");
    rig.rowcall(&["check"]).exits(0).says("a_touch");
    rig.sql("INSERT INTO orders (id, item) VALUES (1, 'tea'), (2, 'tea')");
    let marks = || rig.numbers("SELECT st FROM orders ORDER BY id");
    assert_eq!(marks(), [1, 1]);
    rig.once().exits(0);
    rig.sql("UPDATE orders SET item = 'coffee' WHERE id = 2");
    assert_eq!(marks(), [0, 2]);
    rig.once().exits(0);
    rig.once().exits(0);
    assert_eq!(
        (rig.lines(), marks()),
        (["insert 1|tea", "insert 2|tea", "update 2|coffee"].map(String::from).into(), vec![0, 0])
    );
    run(&rig, "install");
    run(&rig, "uninstall");
    assert_eq!(objects(&rig), before);
}

fn a_shadows_last_state_is_the_tables_beside_a_touch_trigger(rig: Rig) {
    touched_orders(&rig);
    let before = objects(&rig);
    rig.configure(&format!("{EVENTS}source = shadow"));
    run(&rig, "install");
    rig.rowcall(&["check"]).exits(0);
    rig.sql("INSERT INTO orders (id, item) VALUES (1, N'茶'), (2, 'tea')");
    rig.sql("UPDATE orders SET item = 'coffee' WHERE id = 1");
    rig.sql("DELETE FROM orders WHERE id = 2");
    rig.once().exits(0);
    let (lines, touched) = (rig.lines(), rig.numbers("SELECT touched FROM orders")[0]);
    let last = lines.iter().rfind(|line| line.starts_with("update 1|")).unwrap();
    assert!(touched > 0 && last.starts_with(&format!("update 1|coffee|{touched} was")), "{lines:?}");
    assert!(
        ["insert 1|茶|0", "delete 2|tea|0"].iter().all(|line| lines.iter().any(|got| got.starts_with(line))),
        "{lines:?}"
    );
    run(&rig, "uninstall");
    assert_eq!(objects(&rig), before);
}

fn a_migration_fails_no_write(mut rig: Rig) {
    for source in
        ["status-column = st\nevents = insert, update", "source = shadow", "source = ring\nring.start = beginning"]
    {
        rig.start_afresh();
        rig.sql("CREATE TABLE orders (id int NOT NULL PRIMARY KEY, item nvarchar(200), note varchar(9))");
        rig.configure(&format!("{EVENTS}{source}"));
        run(&rig, "install");
        rig.sql("INSERT INTO orders (id, item) VALUES (1, 'tea')");
        rig.once().exits(0);
        rig.sql("EXEC sp_rename 'orders.note', 'memo', 'COLUMN'");
        rig.sql("INSERT INTO orders (id, item) VALUES (2, 'tea')");
        rig.sql("UPDATE orders SET item = 'coffee' WHERE id = 1");
        rig.once();
        run(&rig, "install");
        rig.once().exits(0);
        let lines = rig.lines();
        assert!(
            ["2|tea", "1|coffee"].iter().all(|row| lines.iter().any(|line| line.contains(row))),
            "{source}: {lines:?}"
        );
    }
}

fn a_script_that_fails_leaves_nothing(rig: Rig) {
    touched_orders(&rig);
    rig.configure(&format!("{EVENTS}source = shadow"));
    let (script, before) = (rig.rowcall(&["install", "t", "--print"]).exits(0).out, objects(&rig));
    assert!(!apply(&rig, &script.replace("AFTER DELETE", "AFTER NOTHING")));
    assert_eq!(objects(&rig), before);
}

fn a_triggers_count_is_not_taken_for_the_claims(rig: Rig) {
    rig.sql("CREATE TABLE orders (id int, status int); CREATE TABLE other (n int)");
    rig.sql("CREATE TRIGGER counting ON orders AFTER UPDATE AS UPDATE other SET n = n + 1");
    rig.sql("INSERT INTO orders VALUES (1, 1), (2, 1)");
    rig.trigger("");
    rig.once().exits(0);
    assert_eq!((rig.sorted_ids(), rig.statuses()), (vec![1, 2], vec![0, 0]));
}

fn a_triggers_late_error_is_not_lost(rig: Rig) {
    rig.orders(&[1]);
    rig.sql("CREATE TABLE other (n int)");
    rig.sql("CREATE TRIGGER refusing ON orders AFTER DELETE AS BEGIN INSERT INTO other VALUES (1); THROW 50001, 'not today', 1; END");
    rig.configure("table = orders\nsource = queue");
    rig.once().exits(1).says("not today");
    assert_eq!((rig.ids(), rig.statuses()), (vec![1], vec![1]));
}

fn a_value_that_cannot_be_matched_is_never_resent_as_a_success(rig: Rig) {
    rig.sql("CREATE TABLE orders (id int, anything sql_variant)");
    rig.sql("INSERT INTO orders VALUES (1, CAST(7 AS int))");
    rig.configure("table = orders\nsource = queue");
    let ended = rig.once();
    assert_eq!(ended.code == Some(0), rig.numbers("SELECT id FROM orders").is_empty(), "{}", ended.log);
    assert!(rig.firings().len() <= 1);
}

fn a_cursor_moves_by_a_time_with_a_zone(rig: Rig) {
    rig.sql("CREATE TABLE orders (id int NOT NULL PRIMARY KEY, changed datetimeoffset)");
    rig.sql("INSERT INTO orders VALUES (1, '2024-03-01 09:30:00.123456 +09:00'), (2, '2024-03-01 09:30:00.5 -05:00')");
    rig.configure("table = orders\nsource = cursor\ncursor.columns = changed\ncursor.start = beginning\nmax-rows = 1");
    rig.once().exits(0);
    rig.once().exits(0);
    assert_eq!(rig.lines(), ["insert 1|2024-03-01T00:30:00.123456Z", "insert 2|2024-03-01T14:30:00.5Z"]);
}

fn text_and_early_dates_find_their_row_again(rig: Rig) {
    rig.sql("CREATE TABLE orders (item varchar(9), since date)");
    rig.sql("INSERT INTO orders VALUES (N'café €', '0001-01-01')");
    rig.configure("table = orders\nsource = queue");
    rig.once().exits(0);
    assert_eq!(
        (rig.lines(), rig.sql("SELECT item FROM orders")),
        (vec!["insert café €|0001-01-01".to_owned()], vec![])
    );
}
