//! Several tables in one trigger.

use serde_json::json;

use super::{drain, install};
use crate::rig::{App, Broker, REJECT_BAD, Rig};

cases!(servers:
    each_change_names_its_table_and_a_new_table_makes_a_wildcard_stale,
    a_parked_row_holds_back_no_row_of_another_table,
    parents_reach_a_copy_before_their_children,
    each_table_has_its_own_topic,
);

const SCHEMA: &str = "CREATE TABLE shops (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, shop INTEGER, FOREIGN KEY (shop) REFERENCES shops (id))";

fn each_change_names_its_table_and_a_new_table_makes_a_wildcard_stale(rig: Rig) {
    rig.sql(SCHEMA);
    install(&rig, "table = *");
    rig.sql("INSERT INTO shops VALUES (1, 'a'); INSERT INTO orders VALUES (1, 1); INSERT INTO shops VALUES (2, 'b')");
    super::set(&rig, "table = *\nformat = named");
    rig.rowcall(&["preview", "t"]).exits(0).says(
        "<row event=\"insert\" table=\"orders\">\n    <column name=\"id\">1</column>\n    <column name=\"shop\">",
    );
    super::set(&rig, "table = *");
    let changes = drain(&rig);
    assert_eq!(
        (&changes[1], rig.firings().len()),
        (&json!({ "event": "insert", "table": "orders", "row": { "id": 1, "shop": 1 } }), 1)
    );
    assert_eq!(json!([&changes[0]["table"], &changes[2]["row"]["name"]]), json!(["shops", "b"]));
    rig.rowcall(&["preview", "t", "--schema"]).exits(2).says("--table");
    rig.rowcall(&["preview", "t", "--schema", "--table", "shops"]).exits(0).says("\"name\"");

    rig.sql("CREATE TABLE notes (id INTEGER PRIMARY KEY); INSERT INTO notes VALUES (1); DELETE FROM orders");
    rig.rowcall(&["status"]).exits(1).says("changes to notes are not read");
    rig.rowcall(&["install", "t"]).exits(0);
    rig.sql("INSERT INTO notes VALUES (2)");
    let changes = drain(&rig);
    assert!(changes.iter().any(|change| change["event"] == "delete") && changes.last().unwrap()["table"] == "notes");
    rig.rowcall(&["status"]).exits(0).says("with a gap");
}

fn a_parked_row_holds_back_no_row_of_another_table(rig: Rig) {
    rig.sql(SCHEMA);
    install(&rig, "table = orders, shops\npark = true\nmax-attempts = 1");
    rig.script(&format!("{REJECT_BAD} 65"));
    rig.sql("INSERT INTO shops VALUES (1, 'bad'); INSERT INTO orders VALUES (1, 1); UPDATE shops SET name = 'a'");
    rig.once().exits(1);
    assert_eq!(json!(Vec::from_iter(rig.changes().iter().map(|change| &change["table"]))), json!(["orders"]));
    rig.script("");
    rig.rowcall(&["requeue", "t", "--key", "shops,1"]).exits(0);
    assert_eq!(json!(Vec::from_iter(drain(&rig).iter().map(|change| &change["row"]["name"]))), json!(["bad", "a"]));
}

fn parents_reach_a_copy_before_their_children(rig: Rig) {
    let far = rig.new_database();
    App::connect(&far).sql(SCHEMA);
    rig.sql(&format!("{SCHEMA}; INSERT INTO shops VALUES (1, 'a'); INSERT INTO orders VALUES (1, 1)"));
    install(
        &rig,
        &format!(
            "script\nformat\ntable = orders, shops\nevents = insert, update, delete, truncate\n/connection.far.url = {far}\ncopy.connection = far"
        ),
    );
    rig.rowcall(&["backfill", "t"]).exits(0).never_says("bad-data");
    rig.sql("INSERT INTO shops VALUES (2, 'b'); UPDATE orders SET shop = 2; DELETE FROM shops WHERE id = 1; INSERT INTO shops VALUES (3, 'c'); INSERT INTO orders VALUES (2, 3)");
    rig.once().exits(0).never_says("bad-data");
    rig.rowcall(&["verify", "t"]).exits(0).says("shops: rows compared: 2;");
    rig.sql(rig.by_engine("", "TRUNCATE shops CASCADE", "TRUNCATE orders; DELETE FROM shops"));
    rig.once().exits(0).never_says("bad-data");
    assert_eq!(App::connect(&far).numbers("SELECT COUNT(*) FROM shops"), [0]);
}

fn each_table_has_its_own_topic(rig: Rig) {
    let broker = Broker::new("redis");
    rig.sql(SCHEMA);
    let template = crate::rig::repository("properties/templates/debezium.json");
    install(
        &rig,
        &format!(
            "script\nformat\ntemplate = {}\ntable = *\nbroker.url = {}\nbroker.topic = {{{{ table }}}}",
            template.display(),
            broker.url
        ),
    );
    rig.sql("INSERT INTO shops VALUES (1, 'a'); INSERT INTO orders VALUES (7, 1)");
    rig.once().exits(0);
    let (message, body) = (&broker.messages("orders")[0], &broker.changes("orders")[0]);
    assert_eq!(
        json!([message["key"], message["table"], body["source"]["table"], body["after"]]),
        json!(["7", "orders", "orders", { "id": 7, "shop": 1 }])
    );
    assert_eq!(broker.messages("shops").len(), 1);
}
