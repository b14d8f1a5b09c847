//! What a production database does to an unwary poller.

use crate::rig::{Engine, Rig, until};

cases!(native_both_claims: a_database_trigger_that_marks_every_update_stops_the_trigger, a_dropped_column_is_named_and_the_trigger_comes_back_with_it);
cases!(native: a_row_that_breaks_a_constraint_is_parked_and_the_others_arrive, a_constraint_that_refuses_all_ids_is_told_plainly);
cases!(sqlite: a_file_that_is_restored_under_a_runner_is_followed);
cases!(postgres: a_view_or_a_foreign_table_serves_as_a_queue);
cases!(mysql: a_binary_log_of_statements_is_refused_before_any_delivery);
cases!(servers: now_keeps_the_servers_own_zone, a_key_that_is_widened_while_running_stops_nothing);

fn a_database_trigger_that_marks_every_update_stops_the_trigger(rig: Rig) {
    rig.orders(&[1]);
    rig.sql(rig.by_engine(
        "CREATE TRIGGER mark AFTER UPDATE ON orders BEGIN UPDATE orders SET status = 2 WHERE id = NEW.id; END",
        "CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.status := 2; RETURN NEW; END';
         CREATE TRIGGER mark BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION mark()",
        "CREATE TRIGGER mark BEFORE UPDATE ON orders FOR EACH ROW SET NEW.status = 2",
    ));
    rig.trigger("");
    let runner = rig.start();
    runner.until_it_says("stopped: ");
    runner.stop().says("NEW.status = OLD.status");
    assert_eq!((rig.statuses(), rig.firings().len()), (vec![1], usize::from(rig.optimistic)));
}

fn constrained(rig: &Rig, check: &str) {
    rig.sql(&format!("CREATE TABLE orders (id INTEGER PRIMARY KEY, item VARCHAR(9), status INTEGER, CHECK ({check}))"));
    rig.insert("orders", (1..=5).map(|id| format!("({id}, 'tea', 1)")));
}

fn a_row_that_breaks_a_constraint_is_parked_and_the_others_arrive(rig: Rig) {
    constrained(&rig, "status < 100 OR id <> 2");
    rig.trigger("status.failed = 9\nmax-attempts = 1");
    rig.once().says("the database refuses to claim it");
    assert_eq!((rig.ids(), rig.statuses()), (vec![1, 3, 4, 5], vec![0, 9, 0, 0, 0]));
}

fn a_constraint_that_refuses_all_ids_is_told_plainly(rig: Rig) {
    constrained(&rig, "status < 10");
    rig.trigger("status.failed = 9\nmax-attempts = 1");
    rig.once().exits(1).says("claim = optimistic");
    assert_eq!(rig.statuses(), [1; 5]);
    rig.trigger("claim = optimistic");
    rig.once().exits(0);
    assert_eq!(rig.statuses(), [0; 5]);
}

fn a_dropped_column_is_named_and_the_trigger_comes_back_with_it(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("");
    let runner = rig.start();
    rig.until_statuses(&[0]);
    rig.sql("ALTER TABLE orders RENAME COLUMN status TO state");
    runner.until_it_says("has no column `status`");
    rig.sql("ALTER TABLE orders RENAME COLUMN state TO status; ALTER TABLE orders DROP COLUMN item; UPDATE orders SET status = 2");
    until("it fires again", || rig.lines() == ["1|tea|1", "1|2"]);
}

fn now_keeps_the_servers_own_zone(rig: Rig) {
    rig.sql(&format!(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, due {}, status INTEGER)",
        rig.by_engine("", "TIMESTAMP", "DATETIME(6)")
    ));
    rig.sql("INSERT INTO orders VALUES (1, LOCALTIMESTAMP, 1)");
    rig.trigger("where = due <= LOCALTIMESTAMP");
    rig.once().exits(0);
    assert_eq!(rig.ids(), [1]);
}

fn a_key_that_is_widened_while_running_stops_nothing(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("");
    let runner = rig.start();
    rig.until_statuses(&[0]);
    let change = if rig.engine == Engine::Postgres { "ALTER id TYPE BIGINT" } else { "MODIFY id BIGINT NOT NULL" };
    rig.sql(&format!("ALTER TABLE orders {change}"));
    rig.sql("INSERT INTO orders VALUES (5000000000, 'tea', 1)");
    rig.until_statuses(&[0, 0]);
    runner.stop();
    assert_eq!(rig.lines(), ["1|tea|1", "5000000000|tea|1"]);
}

fn a_file_that_is_restored_under_a_runner_is_followed(mut rig: Rig) {
    let (live, backup) = (rig.url.clone(), rig.new_database());
    for (url, statuses) in [(&backup, [0, 1]), (&live, [1, 0])] {
        rig.move_to(url.clone());
        rig.orders(&statuses);
    }
    rig.trigger("");
    let _runner = rig.start();
    rig.until_statuses(&[0, 0]);
    rig.reconnect();
    let path = |url: &str| url.trim_start_matches("sqlite:").to_owned();
    for side_file in ["", "-wal", "-shm"] {
        std::fs::remove_file(path(&live) + side_file).ok();
    }
    std::fs::rename(path(&backup), path(&live)).unwrap();
    until("the restored file's row arrives", || rig.ids() == [1, 2]);
}

fn a_view_or_a_foreign_table_serves_as_a_queue(rig: Rig) {
    rig.orders(&[]);
    let url = url::Url::parse(&rig.url).unwrap();
    rig.sql(&format!(
        "CREATE VIEW seen AS SELECT * FROM orders; CREATE EXTENSION postgres_fdw;
         CREATE SERVER own FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '{}', dbname '{}');
         CREATE USER MAPPING FOR admin SERVER own OPTIONS (user 'admin', password 'secret');
         CREATE FOREIGN TABLE far (id integer, item varchar(200), status integer) SERVER own OPTIONS (table_name 'orders')",
        url.port().unwrap(),
        &url.path()[1..]
    ));
    for table in ["seen", "far"] {
        rig.sql("INSERT INTO orders VALUES (1, 'tea', 0), (2, NULL, 0)");
        rig.configure(&format!("source = queue\ntable = {table}"));
        rig.once().exits(1).says("set `key-columns`");
        assert!(rig.firings().is_empty());
        rig.configure(&format!("source = queue\ntable = {table}\nkey-columns = id"));
        rig.rowcall(&["check"]).exits(0);
        rig.once().exits(0);
        assert_eq!((rig.ids(), rig.statuses()), (vec![1, 2], vec![]), "{table}");
        rig.forget_firings();
    }
}

fn a_binary_log_of_statements_is_refused_before_any_delivery(mut rig: Rig) {
    let _server = rig.on_private_server_with("--log-bin=binlog --server-id=1 --binlog-format=STATEMENT");
    rig.orders(&[1]);
    let query = "source = query\nquery.sql = SELECT * FROM orders\nquery.after = DELETE FROM orders WHERE ?id";
    for settings in ["table = orders\nstatus-column = status", "source = queue\ntable = orders", query] {
        rig.configure(settings);
        rig.rowcall(&["check"]).exits(1).says("binlog_format = 'MIXED'");
        rig.once().exits(1).says("binlog_format = 'MIXED'");
    }
    assert!(rig.firings().is_empty());
    rig.sql("SET GLOBAL binlog_format = 'MIXED'");
    rig.once().exits(0);
    assert_eq!(rig.ids(), [1]);
}
