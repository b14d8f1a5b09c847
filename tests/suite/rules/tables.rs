//! Rules for some of a trigger's tables.

use serde_json::json;

use super::{copying, drain, rows};
use crate::followers::following;
use crate::rig::Rig;

cases!(servers: each_table_has_rules_of_its_own, a_copy_of_a_schema_leaves_tables_out_also_those_that_come_later);

fn create(rig: &Rig) {
    for table in ["orders", "users", "audit_orders"] {
        rig.sql(&format!(
            "CREATE TABLE {table} (id INTEGER NOT NULL PRIMARY KEY, region VARCHAR(9), note VARCHAR(20))"
        ));
    }
}

fn each_table_has_rules_of_its_own(mut rig: Rig) {
    let rules = "format = json\nexclude-tables = audit_*\ntables.orders.where = region = 'eu'\ntables.orders.columns = id, note\ntables.Users.events = insert, update";
    let watched = "tables.users.watch-columns = region";
    for settings in [
        format!("source = log\ntable = *\n{watched}\n"),
        following(&format!("source = log\ntable = *\nkeep = 1h\n{watched}")),
    ] {
        rig.start_afresh();
        create(&rig);
        rig.configure(&format!("{settings}{rules}"));
        rig.rowcall(&["install", "--all"]).exits(0);
        rig.rowcall(&["check"]).exits(0);
        for table in ["audit_orders", "orders", "users"] {
            rig.sql(&format!("INSERT INTO {table} VALUES (1, 'eu', 'a'), (2, 'us', 'b')"));
        }
        rig.sql("UPDATE users SET note = 'unwatched' WHERE id = 1; UPDATE users SET region = 'jp' WHERE id = 2; DELETE FROM users WHERE id = 1");
        let line = |change: &serde_json::Value| json!([change["event"], change["table"], change["row"]]);
        let users = json!({ "id": 2, "region": "jp", "note": "b" });
        let wanted = [
            json!(["insert", "orders", { "id": 1, "note": "a" }]),
            json!(["insert", "users", { "id": 1, "region": "eu", "note": "a" }]),
            json!(["insert", "users", { "id": 2, "region": "us", "note": "b" }]),
            json!(["update", "users", users]),
        ];
        assert_eq!(Vec::from_iter(drain(&rig).iter().map(line)), wanted, "{settings}");
        rig.forget_firings();
        rig.rowcall(&["backfill", "t"]).exits(0);
        assert_eq!(
            Vec::from_iter(rig.changes().iter().map(line)),
            [wanted[0].clone(), json!(["insert", "users", users])]
        );
    }
}

fn a_copy_of_a_schema_leaves_tables_out_also_those_that_come_later(rig: Rig) {
    create(&rig);
    rig.sql("CREATE TABLE tags (name VARCHAR(9) NOT NULL, uses INTEGER)");
    let (copying, mut copy) = copying(&rig);
    let rules = "exclude-tables = audit_*\ntables.users.copy.table = people\ntables.tags.key-columns = name";
    rig.configure(&format!("source = log\ntable = *\n{copying}{rules}"));
    rig.rowcall(&["install", "t"]).exits(0);
    rig.sql("CREATE TABLE audit_users (id INTEGER); INSERT INTO audit_users VALUES (1)");
    rig.sql("INSERT INTO users VALUES (1, 'eu', 'a'); INSERT INTO tags VALUES ('tea', 1); UPDATE tags SET uses = 2");
    rig.once().exits(0);
    assert_eq!(rows(&mut copy, "SELECT * FROM people"), ["1|eu|a"]);
    assert_eq!(rows(&mut copy, "SELECT * FROM tags"), ["tea|2"]);
    for table in ["users", "audit_orders", "audit_users"] {
        assert!(copy.try_sql(&format!("SELECT * FROM {table}")).is_err(), "{table}");
    }
    rig.rowcall(&["verify", "t"]).exits(0);
    rig.rowcall(&["check"]).exits(0);
}
