//! The capture techniques beside the status column.

mod compare;
mod cursor;
mod marking;
mod query;
mod queue;
pub mod ring;
pub mod shadow;

use crate::rig::{REJECT_BAD, Rig, numbered};
use crate::samples::with_sample;

cases!(native: each_techniques_sample_delivers_a_new_row_once, a_bad_row_holds_up_those_behind_it_unless_it_may_be_parked);

const TECHNIQUES: [&str; 6] = ["queue", "cursor", "query", "shadow", "ring", "compare"];

fn each_techniques_sample_delivers_a_new_row_once(rig: Rig) {
    for technique in TECHNIQUES {
        rig.orders(&[]);
        let rowcall =
            |args: &[&str]| with_sample(&rig, &format!("properties/techniques/{technique}.properties"), args).exits(0);
        rowcall(&["install", "orders"]);
        rig.sql("INSERT INTO orders VALUES (1, 'tea', 1)");
        assert_eq!(rowcall(&["list-triggers", "--json"]).json()[0]["source"], technique);
        rowcall(&["check"]).never_says("warning");
        rowcall(&["preview", "orders"]).says("<row event=\"insert\">");
        rowcall(&["run", "--once"]);
        rowcall(&["run", "--once"]);
        let csv = rig.read("properties/techniques/orders.csv");
        assert!(
            csv.lines().count() == 2 && csv.contains("\n1,tea,") && csv.ends_with(",insert\r\n"),
            "{technique}: {csv}"
        );
        rowcall(&["uninstall", "orders"]);
        rig.sql("DROP TABLE orders");
        rig.remove("properties/techniques/orders.csv");
        rig.remove("properties/techniques/rowcall-ledger.db");
    }
}

fn a_bad_row_holds_up_those_behind_it_unless_it_may_be_parked(rig: Rig) {
    let query = "table\nkey-columns = id\nquery.sql = SELECT * FROM orders WHERE status = 1 ORDER BY id\nquery.after = UPDATE orders SET status = 0 WHERE ?id";
    for (technique, own) in TECHNIQUES.into_iter().zip(["", "cursor.start = beginning", query, "", "", ""]) {
        let settings = format!("source = {technique}\ntable = orders\n/ledger.url = sqlite:{technique}.db\n{own}\n");
        let before = rig.ids().len();
        rig.orders(&[]);
        rig.configure(&settings);
        rig.rowcall(&["install", "t"]).exits(0);
        rig.insert("orders", (1..=8).map(|id| format!("({id}, '{}', 1)", if id == 4 { "bad" } else { "tea" })));
        rig.script(&format!("{REJECT_BAD} 65"));
        rig.once().exits(1);
        rig.once().exits(1);
        assert_eq!(rig.ids()[before..], numbered(3), "{technique}");

        let independent = if technique == "query" { "query.independent = true" } else { "" };
        rig.configure(&format!("{settings}park = true\nmax-attempts = 2\n{independent}"));
        rig.once().exits(1);
        rig.once().exits(1).says("parked a row");
        rig.once().exits(0);
        assert_eq!(rig.ids()[before..], [1, 2, 3, 5, 6, 7, 8], "{technique}");
        let status = &rig.rowcall(&["status", "--json"]).exits(0).json()[0];
        assert_eq!((&status["parked"], &status["waiting"]), (&1.into(), &0.into()), "{technique}");

        rig.script("");
        rig.rowcall(&["requeue", "t", "--key", "4"]).exits(0);
        rig.once().exits(0);
        assert_eq!(rig.ids()[before..], [1, 2, 3, 5, 6, 7, 8, 4], "{technique}");
        rig.rowcall(&["uninstall", "t"]).exits(0);
        rig.sql("DROP TABLE orders");
    }
}
