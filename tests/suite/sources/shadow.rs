use crate::chinook::{self, named};
use crate::connections::new_user;
use crate::rig::{REJECT_BAD, Rig, Rows, until};

cases!(native:
    every_change_arrives_in_order_with_its_old_values,
    a_parked_key_holds_back_its_later_changes,
    a_group_of_tables_shares_one_shadow,
    when_filters_and_a_wrong_one_is_refused,
);
cases!(everywhere: hand_made_shadow_tables_are_adopted);
cases!(servers: a_change_that_commits_late_arrives_once, the_application_needs_no_right_on_the_shadow);

cases!(native_with_tools: chinook_invoices_stay_in_step_and_uninstall_leaves_the_schema_as_it_was);

const SHADOW: &str = "source = shadow\ntable = orders\nevents = insert, update, delete\n";

fn installed(rig: &Rig, settings: &str) {
    rig.configure(&format!("{SHADOW}{settings}"));
    rig.rowcall(&["install", "t"]).exits(0);
}

/// The tables' columns, and the indexes, triggers and functions.
pub fn schema(rig: &Rig) -> Rows {
    let mut rows = rig.sql(rig.by_engine(
        "SELECT m.name || coalesce(c.name, '') FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c WHERE m.name <> 'sqlite_sequence'",
        "SELECT table_name || column_name FROM information_schema.columns WHERE table_schema = 'public'
         UNION ALL SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace
         UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace UNION ALL SELECT tgname FROM pg_trigger",
        "SELECT concat(table_name, column_name) FROM information_schema.columns WHERE table_schema = database()
         UNION ALL SELECT index_name FROM information_schema.statistics WHERE table_schema = database()
         UNION ALL SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = database()",
    ));
    rows.sort();
    rows
}

fn every_change_arrives_in_order_with_its_old_values(rig: Rig) {
    rig.orders(&[]);
    let before = schema(&rig);
    rig.configure(SHADOW);
    rig.once().exits(1).says("`rowcall install t` creates it");
    rig.rowcall(&["install", "t", "--print"]).exits(0).says("CREATE TRIGGER");
    assert_eq!(schema(&rig), before);
    installed(&rig, "");
    rig.sql("INSERT INTO orders VALUES (1, 'a', 0); UPDATE orders SET item = 'b'; UPDATE orders SET item = NULL; DELETE FROM orders");
    installed(&rig, "");
    rig.rowcall(&["uninstall", "t"]).exits(1).says("undelivered changes");
    rig.once().exits(0);
    assert_eq!(
        rig.lines(),
        ["insert 1|a|0", "update 1|b|0 was 1|a|0", "update 1|NULL|0 was 1|b|0", "delete 1|NULL|0 was 1|NULL|0"]
    );
    rig.sql("INSERT INTO orders VALUES (2, 'a', 0)");
    rig.rowcall(&["uninstall", "t", "--force"]).exits(0);
    rig.rowcall(&["uninstall", "t"]).exits(0).says("Nothing is installed");
    assert_eq!(schema(&rig), before);
}

fn a_parked_key_holds_back_its_later_changes(rig: Rig) {
    rig.orders(&[]);
    installed(&rig, "park = true\nmax-attempts = 1\ncolumns = id, item");
    rig.sql("INSERT INTO orders VALUES (1, 'bad', 0); UPDATE orders SET item = 'a'; UPDATE orders SET item = 'b'; INSERT INTO orders VALUES (2, 'a', 0)");
    rig.script(&format!("{REJECT_BAD} 65"));
    rig.once().exits(1);
    rig.once().exits(0);
    assert_eq!(rig.lines(), ["insert 2|a"]);
    rig.script("");
    rig.rowcall(&["requeue", "t"]).exits(0);
    rig.once().exits(0);
    assert_eq!(rig.lines()[1..], ["insert 1|bad", "update 1|a was 1|bad", "update 1|b was 1|a"]);
}

fn other_trigger(settings: &str) -> String {
    format!("source = shadow\nconnection = db\nscript = script.sh\n{settings}")
        .lines()
        .map(|line| format!("/trigger.u.{line}\n"))
        .collect()
}

fn lines_of(rig: &Rig, trigger: &str) -> Vec<String> {
    rig.firings()
        .iter()
        .filter(|firing| firing.fact("TRIGGER") == trigger)
        .flat_map(|firing| firing.rows())
        .map(|row| row.line())
        .collect()
}

fn a_group_of_tables_shares_one_shadow(rig: Rig) {
    rig.orders(&[]);
    rig.sql("CREATE TABLE parts (id INTEGER PRIMARY KEY, weight INTEGER)");
    installed(&rig, &format!("shadow.table = changes\n{}", other_trigger("table = parts\nshadow.table = changes")));
    rig.rowcall(&["install", "u"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (1, 'tea', 0); INSERT INTO parts VALUES (1, 50)");
    rig.once().exits(0);
    rig.rowcall(&["uninstall", "t"]).exits(0).says("stays");
    rig.sql("INSERT INTO parts VALUES (2, 60)");
    rig.rowcall(&["run", "--once", "u"]).exits(0);
    assert_eq!(
        (lines_of(&rig, "t"), lines_of(&rig, "u")),
        (vec!["insert 1|tea|0".into()], vec!["insert 1|50".into(), "insert 2|60".into()])
    );
}

fn when_filters_and_a_wrong_one_is_refused(rig: Rig) {
    rig.orders(&[]);
    rig.configure(&format!("{SHADOW}shadow.when = NEW.nonesuch > 1"));
    rig.rowcall(&["install", "t"]).exits(1).says("nonesuch");

    installed(&rig, "shadow.when = NEW.status > 5 OR old.status > 5\ncolumns = id");
    rig.sql("INSERT INTO orders VALUES (1, 'tea', 0), (2, 'tea', 9); DELETE FROM orders");
    rig.once().exits(0);
    assert_eq!(rig.lines(), ["insert 2", "delete 2 was 2"]);
}

fn hand_made_shadow_tables_are_adopted(rig: Rig) {
    rig.sql(&format!("CREATE TABLE orders_BEA_SDW (id INTEGER, item VARCHAR(9), OLD_id INTEGER, OLD_item VARCHAR(9), BEA_SEQ_ID INTEGER, BEA_POLLED_AT {})", rig.timestamp()));
    rig.sql("INSERT INTO orders_BEA_SDW (id, item, OLD_id, OLD_item, BEA_SEQ_ID) VALUES (1, 'c', 1, 'b', 20), (1, 'b', 1, 'a', 10)");
    rig.sql("CREATE TABLE control (seq INTEGER NOT NULL PRIMARY KEY, tab VARCHAR(9), op CHAR(1), id INTEGER)");
    rig.sql("INSERT INTO control VALUES (1, 'PARTS', 'I', 7), (2, 'other', 'I', 8), (3, 'parts', 'D', 7)");
    let group = other_trigger(
        "table = parts\nshadow.managed = false\nshadow.table = control\nshadow.table-column = tab\nshadow.event-column = op",
    );
    let weblogic = "shadow.managed = false\nshadow.table = orders_BEA_SDW\nshadow.sequence-column = BEA_SEQ_ID\nshadow.polled-column = BEA_POLLED_AT";
    rig.configure(&format!("{SHADOW}events = update\n{weblogic}\n{group}"));
    rig.rowcall(&["install", "t"]).exits(1).says("never alters it");
    rig.once().exits(0);
    assert_eq!(lines_of(&rig, "t"), ["update 1|b was 1|a", "update 1|c was 1|b"]);
    assert_eq!(lines_of(&rig, "u"), ["insert 7", "delete 7"]);
    assert_eq!(
        (rig.numbers("SELECT id FROM control"), rig.numbers("SELECT id FROM orders_BEA_SDW")),
        (vec![8], vec![])
    );
}

fn a_change_that_commits_late_arrives_once(rig: Rig) {
    rig.orders(&[]);
    installed(&rig, "");
    let mut slow = rig.app();
    slow.sql("BEGIN; INSERT INTO orders VALUES (1, 'slow', 0)");
    rig.sql("INSERT INTO orders VALUES (2, 'tea', 0)");
    rig.once().exits(0);
    slow.sql("COMMIT");
    rig.once().exits(0);
    rig.once().exits(0);
    assert_eq!(rig.ids(), [2, 1]);
}

fn the_application_needs_no_right_on_the_shadow(rig: Rig) {
    rig.orders(&[]);
    installed(&rig, "");
    let (user, _) = new_user(&rig);
    rig.sql(&format!("GRANT INSERT ON orders TO {user}"));
    crate::rig::App::connect(&rig.url.replace("admin:secret", &format!("{user}:p%40ss%20word")))
        .sql("INSERT INTO orders VALUES (1, 'tea', 0)");
    rig.once().exits(0);
    assert_eq!(rig.ids(), [1]);
}

fn chinook_invoices_stay_in_step_and_uninstall_leaves_the_schema_as_it_was(rig: Rig) {
    chinook::load(&rig);
    let (before, tables) = (schema(&rig), ["Invoice", "InvoiceLine"]);
    let configure = |settings| {
        rig.configure(
            &(chinook::NO_OTHER.to_owned() + &tables.map(|table| chinook::copying(&rig, table, settings)).concat()),
        )
    };
    // A cursor from the beginning makes the first copy.
    configure("source = cursor\ncursor.start = beginning\nevents = insert");
    rig.once().exits(0);
    configure("source = shadow");
    tables.iter().for_each(|table| drop(rig.rowcall(&["install", table]).exits(0)));
    let runner = rig.start();
    rig.sql(&named(
        &rig,
        "INSERT INTO Invoice (InvoiceId, CustomerId, InvoiceDate, Total) VALUES (500, 1, '2024-03-01 00:00:00', 1.25);
         INSERT INTO InvoiceLine VALUES (5000, 500, 1, 1.25, 1);
         UPDATE Invoice SET BillingCity = 'zürich', Total = 9.99 WHERE InvoiceId <= 100;
         UPDATE InvoiceLine SET InvoiceLineId = 6000, Quantity = 3 WHERE InvoiceLineId = 2000;
         DELETE FROM InvoiceLine WHERE InvoiceId <= 20; DELETE FROM Invoice WHERE InvoiceId <= 20",
    ));
    for (table, rows) in tables.into_iter().zip([393, 2129]) {
        until(
            "the copy follows",
            || matches!(chinook::both(&rig, table, "1 = 1"), (source, copy) if source == copy && copy.len() == rows),
        );
    }
    runner.stop();
    tables.iter().for_each(|table| drop(rig.rowcall(&["uninstall", table]).exits(0)));
    assert_eq!(schema(&rig), before);
}
