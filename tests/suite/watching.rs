//! `related.NAME.watch`: a change to a child or a parent sends the row that holds it.

use serde_json::Value;

use crate::followers::following;
use crate::rig::{Engine, Rig, until};

cases!(native:
    a_change_to_a_child_or_a_parent_sends_each_holder_once,
    a_parent_with_many_holders_is_sent_in_parts_through_a_failure,
    a_runner_sends_holders_at_once_and_uninstall_removes_the_watchers,
    emptying_a_related_table_sends_its_holders_or_opens_a_gap,
);
cases!(sqlite: a_watch_that_cannot_work_is_refused);

const RELATED: &str = "format = json\nrelated.lines.table = order_lines\nrelated.lines.watch = true
    related.customer.table = customers\nrelated.customer.columns = name\nrelated.customer.watch = true\n";

/// Runs `test` on each source that can watch, with the orders 1 and 2 of customer 1, and 3 of customer 2.
fn on_each(mut rig: Rig, settings: &str, test: impl Fn(&Rig)) {
    for source in rig.by_engine(&["shadow", "follower"][..], &["log", "shadow", "follower"], &["log", "shadow"]) {
        eprintln!("source = {source}");
        rig.start_afresh();
        rig.script("");
        rig.sql(
            "CREATE TABLE customers (id INTEGER PRIMARY KEY, name VARCHAR(20), visits INTEGER);
             CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, FOREIGN KEY (customer_id) REFERENCES customers (id));
             CREATE TABLE order_lines (id INTEGER PRIMARY KEY, order_id INTEGER, item VARCHAR(20),
                 FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE);
             INSERT INTO customers VALUES (1, 'Ann', 0), (2, 'Bo', 0);
             INSERT INTO orders VALUES (1, 1), (2, 1), (3, 2);
             INSERT INTO order_lines VALUES (1, 1, 'tea'), (2, 1, 'jam'), (3, 3, 'nut')",
        );
        let own = match *source {
            "follower" => {
                following(&format!("source = {}\ntable = orders\nkeep = 0", rig.by_engine("shadow", "log", "log")))
            }
            _ => format!("source = {source}\ntable = orders\nevents = insert, update, delete"),
        };
        rig.configure(&format!("{own}\n{RELATED}{settings}"));
        rig.rowcall(&["install", if *source == "follower" { "--all" } else { "t" }]).exits(0);
        test(&rig);
    }
}

/// As `update 1 Ann tea,jam`.
fn short(change: &Value) -> String {
    let row = &change["row"];
    let items = Vec::from_iter(row["lines"].as_array().unwrap().iter().map(|line| line["item"].as_str().unwrap()));
    format!("{} {} {} {}", change["event"], row["id"], row["customer"]["name"], items.join(",")).replace('"', "")
}

#[track_caller]
fn sent_after(rig: &Rig, statements: &str) -> Vec<String> {
    rig.forget_firings();
    rig.sql(statements);
    rig.rowcall(&["run", "--once"]).exits(0);
    rig.changes().iter().map(short).collect()
}

fn a_change_to_a_child_or_a_parent_sends_each_holder_once(rig: Rig) {
    on_each(rig, "metadata = true", |rig| {
        let two_lines =
            "UPDATE order_lines SET item = 'oat' WHERE order_id = 1; INSERT INTO order_lines VALUES (4, NULL, 'x')";
        assert_eq!(sent_after(rig, two_lines), ["update 1 Ann oat,oat"]);
        assert_eq!(rig.changes()[0]["meta"]["backfill"], false);
        let moved = sent_after(rig, "UPDATE order_lines SET order_id = 2 WHERE id = 2");
        assert_eq!(moved, ["update 1 Ann oat", "update 2 Ann oat"]);
        assert_eq!(sent_after(rig, "DELETE FROM order_lines WHERE id = 2"), ["update 2 Ann "]);
        assert_eq!(
            sent_after(rig, "UPDATE customers SET name = 'Al' WHERE id = 1"),
            ["update 1 Al oat", "update 2 Al "]
        );
        assert!(sent_after(rig, "UPDATE customers SET visits = 1").is_empty());
        assert_eq!(
            sent_after(rig, "DELETE FROM orders WHERE id = 1"),
            [format!("delete 1 Al {}", rig.by_engine("oat", "", ""))]
        );
        rig.rowcall(&["status", "--strict"]).never_says("gap").never_says("backfill");
    });
}

fn a_parent_with_many_holders_is_sent_in_parts_through_a_failure(rig: Rig) {
    on_each(rig, "max-rows = 10\nwhere = id <> 2", |rig| {
        rig.insert("orders", (4..=35).map(|id| format!("({id}, 1)")));
        rig.once().exits(0);
        rig.forget_firings();
        rig.script("grep -q '\"id\":20,' \"$in\" && exit 75");
        rig.sql("UPDATE customers SET name = 'Al' WHERE id = 1");
        rig.once().exits(1);
        rig.rowcall(&["uninstall", "t"]).exits(1).says("undelivered");
        rig.rowcall(&["backfill", "t", "--cancel"]).says("No backfill");
        rig.script("");
        rig.once().exits(0);
        let ids = Vec::from_iter(rig.changes().iter().map(|change| change["row"]["id"].as_i64().unwrap()));
        assert_eq!(ids, Vec::from_iter([1].into_iter().chain(4..=35)));
    });
}

fn a_runner_sends_holders_at_once_and_uninstall_removes_the_watchers(rig: Rig) {
    on_each(rig, "", |rig| {
        rig.rowcall(&["check", "t"]).exits(0).says("t-lines").says("t-customer");
        rig.rowcall(&["preview", "t-lines"]).exits(2).says("only watches for t");
        let runner = rig.start();
        rig.sql("INSERT INTO order_lines VALUES (9, 2, 'bun')");
        until("the order is sent", || rig.changes().iter().any(|change| short(change) == "update 2 Ann bun"));
        runner.stop().exits(0);
        rig.rowcall(&["uninstall", "t"]).exits(0);
        let left = rig.by_engine(
            "SELECT COUNT(*) FROM sqlite_master WHERE name LIKE 'rowcall_t_%'",
            "SELECT COUNT(*) FROM (SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
             UNION ALL SELECT relname FROM pg_class) AS own (name) WHERE name LIKE '%lines%' AND name LIKE 'rowcall%'",
            "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE 'rowcall_t%'",
        );
        assert_eq!(rig.numbers(left), [0]);
    });
}

fn emptying_a_related_table_sends_its_holders_or_opens_a_gap(rig: Rig) {
    on_each(rig, "", |rig| {
        rig.once().exits(0);
        if rig.engine == Engine::Sqlite {
            return assert_eq!(sent_after(rig, "DELETE FROM order_lines"), ["update 1 Ann ", "update 3 Bo "]);
        }
        rig.sql("TRUNCATE order_lines");
        rig.once();
        rig.rowcall(&["status", "--strict"]).exits(1).says("`rowcall backfill t`").says("rowcall dismiss t-lines");
    });
}

fn a_watch_that_cannot_work_is_refused(rig: Rig) {
    let shadow = "source = shadow\ntable = orders\nevents = insert, update";
    for (settings, words) in [
        ("source = queue\nevents", "only `source = log`"),
        ("events = insert", "add that to `events`"),
        (
            "/trigger.t-lines.connection = db\n/trigger.t-lines.source = queue\n/trigger.t-lines.table = a\n/trigger.t-lines.script = s",
            "is taken",
        ),
    ] {
        rig.configure(&format!("{shadow}\n{RELATED}{settings}"));
        rig.rowcall(&["check"]).exits(2).says("t.properties:").says(words);
    }
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY); CREATE TABLE tags (tag TEXT PRIMARY KEY, order_id INTEGER REFERENCES orders)");
    rig.configure(&format!("{shadow}\nrelated.tags.table = tags\nrelated.tags.watch = true\nmask.tags.tag = redact"));
    rig.rowcall(&["install", "t"]).exits(1).says("known by tag, which is masked");
}
