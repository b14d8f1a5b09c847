//! `where` on the values of a change.

use fastrand::Rng;

use super::{copying, drain, rows, short, sources};
use crate::followers::following;
use crate::rig::{Engine, Rig, seed};

cases!(native:
    a_filter_chooses_the_rows_that_a_select_would,
    a_filtered_copy_equals_the_select_after_rows_have_moved_in_and_out,
    changes_that_are_left_out_hold_nothing_up_and_show_nowhere,
    only_a_copy_hears_of_a_row_that_leaves_its_captures_filter,
);
cases!(servers: a_filter_may_need_a_column_that_is_neither_sent_nor_watched);
cases!(postgres: a_delete_whose_values_are_unknown_is_always_sent, a_filter_that_fails_on_a_value_does_not_show_it);

fn pick<'a>(random: &mut Rng, among: &[&'a str]) -> &'a str {
    among[random.usize(..among.len())]
}

/// Each column's name and type, and the values that it is given and compared with.
fn columns(rig: &Rig) -> Vec<(&'static str, &'static str, Vec<&'static str>)> {
    let words = vec!["'eu'", "'EU'", "'eu '", "'Émile'", "'emile'", "'Zed'", "''", "'7'"];
    let times =
        vec!["'2024-03-01 09:30:00'", "'2024-03-01 09:30:00.25'", "'2024-02-29 23:59:59'", "'2024-03-01 10:00:00'"];
    vec![
        (
            "folded",
            rig.by_engine(
                "TEXT COLLATE NOCASE",
                "TEXT COLLATE \"und-x-icu\"",
                "VARCHAR(20) CHARACTER SET latin1 COLLATE latin1_general_ci",
            ),
            words.clone(),
        ),
        ("exact", rig.by_engine("TEXT", "VARCHAR(20) COLLATE \"C\"", "VARCHAR(20) COLLATE utf8mb4_bin"), words),
        (
            "price",
            "DECIMAL(20,3)",
            vec!["9.5", "10", "10.001", "-0.001", "'9.5'", "9007199254740993", "9007199254740992"],
        ),
        ("share", rig.by_engine("REAL", "REAL", "FLOAT"), vec!["0.1", "0.5", "16777216"]),
        ("amount", "BIGINT", vec!["2", "10", "-3", "'10'", "9007199254740993"]),
        ("seen", rig.by_engine("DATETIME", "TIMESTAMP(3)", "DATETIME(3)"), times.clone()),
        ("paid", rig.by_engine("TEXT", "TIMESTAMPTZ", "TIMESTAMP(3) NULL"), times),
        ("due", "DATE", vec!["'2024-03-01'", "'2024-02-29'", "'2023-12-31'"]),
        ("size", rig.by_engine("TEXT", "CHAR(6)", "ENUM('small', 'large')"), vec!["'small'", "'large'"]),
        ("rush", "BOOLEAN", vec!["TRUE", "FALSE"]),
    ]
}

fn a_filter_chooses_the_rows_that_a_select_would(mut rig: Rig) {
    let columns = columns(&rig);
    let random = &mut Rng::with_seed(seed());
    let comparison = |random: &mut Rng, place: usize| {
        let (name, _, values) = &columns[place % columns.len()];
        match random.u8(..8) {
            0 => format!("{name} IS NULL"),
            1 => format!("things.{name} NOT IN ({}, {})", pick(random, values), pick(random, values)),
            _ => format!("{name} {} {}", pick(random, &["=", "=", "<", ">=", "<>"]), pick(random, values)),
        }
    };
    for source in sources(&rig) {
        rig.start_afresh();
        let declared = String::from_iter(columns.iter().map(|(name, kind, _)| format!(", {name} {kind}")));
        rig.sql(&format!("CREATE TABLE things (id INTEGER NOT NULL PRIMARY KEY{declared})"));
        let condition = |place: usize| {
            let other = random.usize(..columns.len());
            match place < 2 * columns.len() {
                true => comparison(random, place),
                false => format!(
                    "NOT ({} {} {})",
                    comparison(random, place),
                    pick(random, &["AND", "OR"]),
                    comparison(random, other)
                ),
            }
        };
        let mut filters = Vec::from_iter((0..3 * columns.len()).map(condition));
        filters.extend(
            ["folded LIKE 'e%'", "folded = 'EU'", "folded > 'F'", "exact = 'EU'", "amount * price > 20 -- enough"]
                .map(String::from),
        );
        // The first filter is the source's own. The others are on followers of a second such source.
        let follower = |(place, filter): (usize, &String)| {
            let lines =
                ["from = u", "script = script.sh", "format = json", "columns = id", &format!("where = {filter}")];
            String::from_iter(lines.map(|line| format!("/trigger.f{place}.{line}\n")))
        };
        let capture = ["connection = db", &format!("source = {source}"), "table = things", "keep = 1h"]
            .map(|line| format!("/trigger.u.{line}\n"));
        let followers = String::from_iter(filters.iter().enumerate().map(follower));
        let own = "folded = 'EU' OR price > 10 AND paid < '2024-03-01 10:00:00'";
        rig.configure(&format!(
            "source = {source}\ntable = things\nformat = json\nwhere = {own}\n{}{followers}",
            capture.concat()
        ));
        for trigger in ["t", "u"] {
            rig.rowcall(&["install", trigger]).exits(0);
        }
        let row = |id| {
            let values =
                columns.iter().map(|(.., values)| if random.u8(..6) == 0 { "NULL" } else { pick(random, values) });
            format!("({id}, {})", Vec::from_iter(values).join(", "))
        };
        rig.insert("things", (1..=80).map(row));
        rig.once().exits(0);
        let triggers = (0..).map(|place| format!("f{place}")).zip(filters.iter().map(String::as_str));
        let firings = rig.firings();
        for (trigger, filter) in triggers.chain([("t".into(), own)]) {
            let payloads = firings.iter().filter(|firing| firing.fact("TRIGGER") == trigger);
            let changes =
                payloads.flat_map(|firing| serde_json::from_str::<Vec<serde_json::Value>>(&firing.payload).unwrap());
            let sent = Vec::from_iter(changes.map(|change| change["row"]["id"].as_i64().unwrap()));
            assert_eq!(
                sent,
                rig.numbers(&format!("SELECT id FROM things WHERE {filter}\nORDER BY id")),
                "{source}: {filter}"
            );
        }
    }
}

const ORDERS: &str = "CREATE TABLE orders (id INTEGER NOT NULL PRIMARY KEY, region VARCHAR(9), item VARCHAR(20))";

fn a_filtered_copy_equals_the_select_after_rows_have_moved_in_and_out(mut rig: Rig) {
    let filter = "region = 'eu'";
    let random = &mut Rng::with_seed(seed());
    let first = format!("source = {}\ntable = orders\nkeep = 1h", sources(&rig)[0]);
    let mut setups =
        vec![format!("{}where = {filter}", following(&first)), following(&format!("{first}\nwhere = {filter}"))];
    setups.extend(sources(&rig).iter().map(|source| format!("source = {source}\ntable = orders\nwhere = {filter}")));
    for settings in setups {
        rig.start_afresh();
        rig.sql(ORDERS);
        let region = |random: &mut Rng| pick(random, &["'eu'", "'eu'", "'us'", "NULL"]);
        rig.insert("orders", (1..=20).map(|id| format!("({id}, {}, 'old')", region(random))));
        let (copying, mut copy) = copying(&rig);
        // With no audit to mend what the changes get wrong.
        rig.configure(&format!("{settings}\n{copying}copy.audit = off\nmax-rows = 7"));
        rig.rowcall(&["install", "--all"]).exits(0);
        rig.rowcall(&["backfill", "t"]).exits(0);
        for step in 21..100 {
            let id = random.i64(1..step);
            rig.sql(&match random.u8(..6) {
                0 => format!("INSERT INTO orders VALUES ({step}, {}, 'new')", region(random)),
                1 => format!("DELETE FROM orders WHERE id = {id}"),
                2 => format!("UPDATE orders SET id = {step}, region = {} WHERE id = {id}", region(random)),
                _ => format!(
                    "UPDATE orders SET region = {}, item = 'step {step}' WHERE id % 9 = {}",
                    region(random),
                    id % 9
                ),
            });
        }
        rig.once().exits(0);
        let wanted = rows(&mut rig.app(), &format!("SELECT * FROM orders WHERE {filter} ORDER BY id"));
        assert_eq!(rows(&mut copy, "SELECT * FROM orders ORDER BY id"), wanted, "{settings}");
        let outside = rig.numbers("SELECT MIN(id) FROM orders WHERE region = 'us'")[0];
        copy.sql(&format!("INSERT INTO orders VALUES ({outside}, 'eu', 'left behind')"));
        rig.rowcall(&["verify", "t", "--repair"]).exits(0).says("differences: 1");
        assert_eq!(rows(&mut copy, "SELECT * FROM orders ORDER BY id"), wanted, "{settings}");
    }
}

fn changes_that_are_left_out_hold_nothing_up_and_show_nowhere(mut rig: Rig) {
    for (source, more) in sources(&rig).iter().flat_map(|source| ["", "park = true"].map(|more| (source, more))) {
        rig.start_afresh();
        rig.sql(ORDERS);
        rig.configure(&format!("source = {source}\ntable = orders\nevents = insert, update, delete\nformat = json\nwhere = region = 'eu'\n{more}"));
        rig.rowcall(&["install", "t"]).exits(0);
        rig.insert("orders", (1..=6).map(|id| format!("({id}, '{}', 'tea')", ["eu", "us"][id % 2])));
        rig.rowcall(&["preview", "t"]).says("The rules leave out 3 of the next 6 changes").never_says("\"us\"");
        rig.script("exit 75");
        rig.once().exits(1);
        assert_eq!(rig.ledger().numbers("SELECT COUNT(*) FROM rowcall_set_aside"), [0]);
        rig.script("");
        rig.sql("UPDATE orders SET region = 'us' WHERE id = 2; DELETE FROM orders WHERE id IN (3, 4); INSERT INTO orders VALUES (7, 'us', 'jam')");
        assert_eq!(short(&drain(&rig)), ["insert 2", "insert 4", "insert 6", "delete 4"], "{source} {more}");
        rig.rowcall(&["history", "t", "--key", "5"]).never_says("success");
        assert!(drain(&rig).is_empty());
        if *source == "shadow" {
            assert_eq!(rig.numbers("SELECT COUNT(*) FROM rowcall_t"), [0]);
        }
    }
}

fn only_a_copy_hears_of_a_row_that_leaves_its_captures_filter(rig: Rig) {
    rig.sql(ORDERS);
    let capture =
        following(&format!("source = {}\ntable = orders\nkeep = 1h\nwhere = region = 'eu'", sources(&rig)[0]));
    rig.configure(&format!("{capture}format = json"));
    rig.rowcall(&["install", "--all"]).exits(0);
    rig.sql(
        "INSERT INTO orders VALUES (1, 'eu', 'tea'); UPDATE orders SET region = 'us'; UPDATE orders SET region = 'eu'",
    );
    assert_eq!(short(&drain(&rig)), ["insert 1", "update 1"]);
}

fn a_filter_may_need_a_column_that_is_neither_sent_nor_watched(rig: Rig) {
    rig.sql(ORDERS);
    rig.configure(
        "source = log\ntable = orders\nformat = json\ncolumns = id, item\nwatch-columns = item\nwhere = region = 'eu'",
    );
    rig.rowcall(&["install", "t"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (1, 'us', 'tea'); UPDATE orders SET region = 'eu'");
    let sent = drain(&rig);
    assert_eq!(
        (short(&sent), &sent[0]["row"]),
        (vec!["update 1".into()], &serde_json::json!({ "id": 1, "item": "tea" }))
    );
}

fn a_delete_whose_values_are_unknown_is_always_sent(rig: Rig) {
    assert_eq!(rig.engine, Engine::Postgres);
    rig.sql(ORDERS);
    rig.configure("source = log\ntable = orders\nformat = json\nlog.replica-identity = keep\nwhere = region = 'eu'");
    rig.rowcall(&["install", "t"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (1, 'us', 'tea'); DELETE FROM orders");
    assert_eq!(short(&drain(&rig)), ["delete 1"]);
}

fn a_filter_that_fails_on_a_value_does_not_show_it(rig: Rig) {
    rig.sql(ORDERS);
    rig.configure("source = log\ntable = orders\nformat = json\nwhere = item::integer > 0");
    rig.rowcall(&["install", "t"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (1, 'us', 'hunter2')");
    rig.once().exits(1).says("trying `where` on orders: it fails on the values of some row").never_says("hunter2");
}
