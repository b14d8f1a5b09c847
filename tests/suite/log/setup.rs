//! `init`, `check`, `install` and `uninstall`.

use super::{create_orders, drain, install, set, short};
use crate::connections::new_user;
use crate::rig::{Engine, Rig, shared_folder};
use crate::samples::with_sample;

cases!(servers:
    check_names_each_setting_and_right_that_is_missing,
    init_and_the_sample_work_and_uninstall_leaves_nothing,
    the_log_is_read_over_verified_tls,
    a_key_that_cannot_work_is_refused,
);
cases!(postgres: a_table_that_publishing_would_harm_is_refused, a_dba_may_run_the_sql_and_a_slot_with_no_trigger_is_named);
cases!(mysql: check_names_a_cascade);
cases!(sqlite: sqlite_has_no_log);

fn check_names_each_setting_and_right_that_is_missing(mut rig: Rig) {
    let server = rig.on_private_server_with("--skip-log-bin --binlog-row-metadata=MINIMAL").unwrap();
    if rig.engine == Engine::Postgres {
        rig.sql("ALTER SYSTEM SET wal_level = replica");
        server.act("stop");
        server.act("start");
        rig.reconnect();
    }
    create_orders(&rig);
    let (user, settings) = new_user(&rig);
    rig.sql(&format!("GRANT SELECT ON orders TO {user}"));
    set(&rig, &settings);
    let wanted = rig.by_engine(
        [""; 4],
        [
            "SET wal_level = logical",
            "rds.logical_replication = 1",
            " REPLICATION. On Amazon RDS",
            "GRANT rds_replication",
        ],
        ["add `log_bin`", "binlog_row_metadata = 'FULL'", "Amazon RDS", "GRANT REPLICATION SLAVE"],
    );
    for command in [&["check"][..], &["install", "t"]] {
        wanted.iter().fold(rig.rowcall(command).exits(1), |ended, words| ended.says(words));
    }
}

fn init_and_the_sample_work_and_uninstall_leaves_nothing(rig: Rig) {
    create_orders(&rig);
    rig.rowcall(&["init", "--url", &rig.url, "--source", "log", "--table", "*", "--name", "t"]).exits(0);
    rig.rowcall(&["check"]).exits(1).says("rowcall install t");
    let sample = |args: &[&str]| with_sample(&rig, "properties/techniques/log.properties", args).exits(0);
    sample(&["install", "orders"]);
    for _ in 0..2 {
        rig.rowcall(&["install", "t"]).exits(0).never_says("Warning");
        rig.sql("INSERT INTO orders SELECT COUNT(*), 'tea' FROM orders");
    }
    rig.rowcall(&["check"]).exits(0);
    rig.rowcall(&["uninstall", "t"]).exits(1).says("undelivered changes");
    assert_eq!(rig.once().exits(0).log.matches("insert orders").count(), 2);
    rig.rowcall(&["uninstall", "t"]).exits(0).says("Removed");
    sample(&["run", "--once"]);
    assert_eq!(rig.read("properties/techniques/orders.csv").lines().count(), 3);
    sample(&["uninstall", "orders"]);
    if rig.engine == Engine::Postgres {
        let slots = "SELECT COUNT(*) FROM pg_replication_slots WHERE database = current_database()";
        assert_eq!(rig.numbers(&format!("{slots} UNION ALL SELECT COUNT(*) FROM pg_publication")), [0, 0]);
    }
}

fn the_log_is_read_over_verified_tls(rig: Rig) {
    create_orders(&rig);
    let authority = shared_folder(rig.engine).join("ca.pem");
    let options =
        rig.by_engine("", "sslmode=verify-full&channel_binding=require&sslrootcert", "ssl-mode=VERIFY_IDENTITY&ssl-ca");
    install(
        &rig,
        &format!(
            "/connection.db.url = {}?{options}={}",
            rig.url.replace("127.0.0.1", "localhost"),
            authority.display()
        ),
    );
    let (user, settings) = new_user(&rig);
    rig.sql(&format!("GRANT SELECT ON orders TO {user}"));
    rig.sql(&rig.by_engine(
        String::new(),
        format!("ALTER ROLE {user} REPLICATION"),
        format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}"),
    ));
    rig.sql("INSERT INTO orders VALUES (1, 'tea')");
    assert_eq!(short(&drain(&rig)), ["insert 1"]);
    // And with no more rights than `check` asks for.
    set(&rig, &settings);
    rig.sql("DELETE FROM orders");
    assert_eq!(short(&drain(&rig)), ["delete 1"]);
    rig.rowcall(&["status"]).exits(0).says("behind the end of the log");
}

fn a_key_that_cannot_work_is_refused(rig: Rig) {
    let foreign = rig.by_engine("", "log.server-id = 7", "log.slot = a");
    for (settings, cause) in [
        ("order-by = id", "order of their commits"),
        ("wake = notify", "wakes its trigger"),
        ("install.replicated = true", "does nothing"),
        ("table = a, b\ncolumns = id", "it is for one table"),
        ("log.publication = a-b", "letters, digits"),
        (foreign, "another kind of database"),
        ("source = shadow\nevents = truncate", "only `source = log`"),
    ] {
        set(&rig, settings);
        rig.rowcall(&["check"]).exits(2).says(cause);
    }
}

fn sqlite_has_no_log(rig: Rig) {
    set(&rig, "");
    rig.rowcall(&["check"]).exits(2).says("the log of PostgreSQL, MySQL and MariaDB");
}

fn a_table_that_publishing_would_harm_is_refused(rig: Rig) {
    rig.sql("CREATE TABLE orders (id int, item text)");
    for (change, settings, cause) in [
        ("SELECT", "", "no replica identity"),
        ("ALTER TABLE orders ADD PRIMARY KEY (id) DEFERRABLE", "", "no replica identity"),
        (
            "ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id)",
            "watch-columns = item",
            "old values of orders.item",
        ),
        ("SELECT", "key-columns = item", "REPLICA IDENTITY FULL"),
        ("ALTER TABLE orders SET UNLOGGED", "", "unlogged"),
    ] {
        rig.sql(change);
        set(&rig, &format!("log.replica-identity = keep\n{settings}"));
        rig.rowcall(&["install", "t"]).exits(1).says(cause);
        rig.sql("DELETE FROM orders");
    }
    rig.sql("ALTER TABLE orders SET LOGGED, DROP CONSTRAINT orders_pkey");
    install(&rig, "events = insert");
    rig.sql("INSERT INTO orders VALUES (1, 'tea'); DELETE FROM orders");
    assert_eq!(short(&drain(&rig)), ["insert 1"]);
}

fn a_dba_may_run_the_sql_and_a_slot_with_no_trigger_is_named(rig: Rig) {
    create_orders(&rig);
    set(&rig, "");
    let script = rig
        .rowcall(&["install", "t", "--print"])
        .exits(0)
        .says("SET lock_timeout = 500")
        .says("ALTER TABLE public.orders REPLICA IDENTITY FULL")
        .out;
    script.split(";\n").for_each(|statement| drop(rig.sql(statement)));
    rig.sql("INSERT INTO orders VALUES (1, 'tea')");
    assert_eq!(short(&drain(&rig)), ["insert 1"]);
    let slot = format!("left_{:x}", fastrand::u64(..));
    rig.sql(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    assert_eq!(rig.rowcall(&["check"]).exits(0).says(&slot).out.matches("no trigger here owns it").count(), 1);
}

fn check_names_a_cascade(rig: Rig) {
    rig.sql("CREATE TABLE shops (id INTEGER PRIMARY KEY); CREATE TABLE orders (id INTEGER PRIMARY KEY, FOREIGN KEY (id) REFERENCES shops (id) ON DELETE CASCADE)");
    install(&rig, "");
    let is_logged = !rig.sql("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'").is_empty();
    assert_eq!(rig.rowcall(&["check"]).exits(0).out.contains("deleting a row of shops"), !is_logged);
}
