//! `schema` in `events`.

use serde_json::Value;

use super::{install, sources};
use crate::rig::{Lake, Rig};

cases!(native: a_change_to_the_columns_arrives_ahead_of_the_first_row_that_has_them);
cases!(tools: files_have_the_columns_of_each_table_in_a_folder_of_their_own);

const EVENTS: &str = "events = insert, update, delete, schema\n";

/// As `schema id,item > id,item,note`, or `insert 7`.
fn short(change: &Value) -> String {
    let names = |columns: &Value| {
        Vec::from_iter(columns.as_array().into_iter().flatten().map(|own| own["name"].as_str().unwrap())).join(",")
    };
    match change["event"].as_str().unwrap() {
        "schema" => format!("schema {} > {}", names(&change["row"]["before"]), names(&change["row"]["after"])),
        event => format!("{event} {}", change["row"]["id"]),
    }
}

fn a_change_to_the_columns_arrives_ahead_of_the_first_row_that_has_them(mut rig: Rig) {
    for source in sources(&rig) {
        rig.start_afresh();
        rig.script("");
        install(&rig, &format!("source = {source}\n{EVENTS}format = json\nexclude-columns = item"));
        let sent = || Vec::from_iter(rig.changes().iter().map(short));
        rig.sql("INSERT INTO orders VALUES (1, 'tea')");
        rig.once().exits(0);
        rig.rowcall(&["backfill", "t"]).exits(0);
        assert_eq!(sent(), ["schema  > id", "insert 1", "insert 1"]);
        assert_eq!(rig.changes()[0]["row"]["after"][0]["key"], true);

        rig.forget_firings();
        rig.sql("ALTER TABLE orders ADD note VARCHAR(9)");
        rig.rowcall(&["install", "t"]).exits(0);
        rig.sql("INSERT INTO orders VALUES (2, 'tea', 'a'), (3, 'tea', 'b')");
        rig.script("grep -q schema \"$in\" && exit 65");
        rig.once().exits(1).says("telling of the columns of orders");
        assert!(sent().is_empty());
        rig.script("");
        rig.once().exits(0);
        assert_eq!(sent(), ["schema id > id,note", "insert 2", "insert 3"]);
    }
}

fn files_have_the_columns_of_each_table_in_a_folder_of_their_own(rig: Rig) {
    let lake = Lake::new(&rig, "folder");
    install(&rig, &format!("{EVENTS}{}", lake.settings()));
    rig.sql("INSERT INTO orders VALUES (1, 'tea')");
    rig.once().exits(0);
    let rows = lake.rows();
    assert_eq!(lake.changes(), ["schema - -", "insert 1 tea"]);
    assert!(rows[0].file.starts_with("_schema/main.orders/date=") && rows[0].get("after").contains("VARCHAR(200)"));
}
