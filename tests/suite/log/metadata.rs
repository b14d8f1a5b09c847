//! `metadata = true`, and `meta` in a template.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{create_orders, drain, install, set};
use crate::followers::following;
use crate::rig::Rig;

cases!(servers:
    a_change_tells_its_commit_its_transaction_and_its_changed_columns,
    a_commit_outlasts_the_journal_and_parking,
    xml_has_it_in_attributes_and_a_template_always,
);
cases!(native: a_shadow_leaves_out_what_it_cannot_know);

fn a_change_tells_its_commit_its_transaction_and_its_changed_columns(rig: Rig) {
    create_orders(&rig);
    install(&rig, "metadata = true");
    rig.sql("BEGIN; INSERT INTO orders VALUES (1, 'tea'); UPDATE orders SET item = 'jam'");
    // A commit's time is not that of its statements, even in whole seconds.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let is_mariadb = super::is_mariadb(&rig);
    let number = rig.by_engine(None, Some("SELECT txid_current()"), None).map(|query| rig.sql(query));
    let before = Timestamp::now();
    rig.sql("COMMIT");
    let after = Timestamp::now();
    let transaction = number.or(is_mariadb.then(|| rig.sql("SELECT @@last_gtid")));
    rig.sql("DELETE FROM orders");
    let metas = Vec::from_iter(drain(&rig).into_iter().map(|mut change| change["meta"].take()));
    let committed: Timestamp = metas[0]["committed_at"].as_str().unwrap().parse().unwrap();
    assert!((before - SignedDuration::from_secs(1)..=after).contains(&committed), "{committed} is not near {before}");
    transaction.iter().for_each(|rows| assert_eq!(metas[0]["transaction"], json!(rows[0][0])));
    for fact in ["transaction", "position"] {
        assert!(
            metas[0][fact].is_string() && metas[0][fact] == metas[1][fact] && metas[1][fact] != metas[2][fact],
            "{metas:?}"
        );
    }
    assert_eq!(Vec::from_iter(metas.iter().map(|meta| meta.get("changed"))), [None, Some(&json!(["item"])), None]);
    assert_eq!(metas[0]["backfill"], false);
    rig.sql("INSERT INTO orders VALUES (2, 'tea')");
    drain(&rig);
    rig.forget_firings();
    rig.rowcall(&["backfill", "t"]).exits(0);
    assert_eq!(rig.changes()[0]["meta"], json!({ "backfill": true }));
}

fn a_commit_outlasts_the_journal_and_parking(rig: Rig) {
    create_orders(&rig);
    let capture = following("source = log\ntable = orders\nkeep = 1h");
    rig.configure(&format!("{capture}format = json\nmetadata = true\npark = true\nmax-attempts = 1"));
    rig.rowcall(&["install", "--all"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (1, 'tea'), (2, 'bad')");
    rig.script("grep -q '\"bad\"' \"$in\" && exit 65");
    rig.once().exits(1);
    let first = rig.changes()[0]["meta"].take();
    rig.script("");
    rig.rowcall(&["requeue", "t"]).exits(0);
    assert!(first["committed_at"].is_string() && drain(&rig)[0]["meta"] == first, "{first}");
}

fn xml_has_it_in_attributes_and_a_template_always(rig: Rig) {
    create_orders(&rig);
    install(&rig, "format = named\nmetadata = true");
    rig.sql("INSERT INTO orders VALUES (1, 'tea'); UPDATE orders SET item = 'jam'");
    let payload = rig.rowcall(&["preview", "t"]).exits(0).out;
    let document = roxmltree::Document::parse(&payload).unwrap();
    let update = document.descendants().find(|row| row.attribute("event") == Some("update")).unwrap();
    assert_eq!((update.attribute("changed"), update.attribute("backfill")), (Some("[\"item\"]"), Some("false")));
    assert!(update.attribute("committed_at").unwrap().parse::<Timestamp>().is_ok());
    rig.rowcall(&["preview", "t", "--schema"]).says(r#"name="committed_at""#);
    rig.write("m.json", "[{% for one in rows %}[{{ one.meta.changed }}, {{ one.meta.transaction }}]{{ ',' | safe if not loop.last }}{% endfor %}]");
    set(&rig, "format\ntemplate = m.json");
    rig.rowcall(&["check"]).exits(0);
    let sent = drain(&rig);
    assert_eq!((&sent[0][0], &sent[1][0], sent[1][1].is_string()), (&json!(null), &json!(["item"]), true));
}

fn a_shadow_leaves_out_what_it_cannot_know(rig: Rig) {
    create_orders(&rig);
    install(&rig, "source = shadow\nevents = update\nmetadata = true");
    rig.sql("INSERT INTO orders VALUES (1, 'tea'); UPDATE orders SET item = 'jam'");
    assert_eq!(drain(&rig)[0]["meta"], json!({ "position": "1", "changed": ["item"], "backfill": false }));
}
