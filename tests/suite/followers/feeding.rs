//! One capture, and several followers.

use super::{SCRIPT, follower, following, insert, inserts, install, report, taken_by};
use crate::rig::{App, Rig, until};

cases!(native_both_claims: a_status_column_feeds_two_scripts_and_its_rows_are_claimed_once);
cases!(native:
    a_follower_that_is_down_holds_up_no_other_and_then_gets_all_in_order,
    a_follower_gets_the_very_payload_that_a_trigger_of_its_own_would,
    a_copy_of_a_status_column_is_loaded_without_marking_a_row,
);
cases!(servers: a_renamed_column_loses_no_value_whichever_is_changed_first);
cases!(postgres: a_table_that_the_wildcard_leaves_out_cannot_be_followed);
cases!(servers: followers_narrow_a_log_of_several_tables, a_copy_gets_a_table_that_is_new_to_the_wildcard);

fn a_status_column_feeds_two_scripts_and_its_rows_are_claimed_once(rig: Rig) {
    rig.orders(&[1, 2, 3, 0]);
    let claim = if rig.optimistic { "optimistic" } else { "execution-id" };
    let capture = following(&format!("table = orders\nstatus-column = status\nclaim = {claim}\nkeep = 1h"));
    rig.configure(&format!("{capture}{}", follower("second", "script = script.sh")));
    rig.rowcall(&["install", "--all"]).exits(0);
    rig.script("[ $ROWCALL_TRIGGER = second ] && [ -e down ] && exit 1");
    rig.write("down", "");
    rig.once().exits(1);
    assert_eq!(rig.statuses(), [0, 0, 4, 0]);
    rig.remove("down");
    rig.once().exits(0);
    assert_eq!(rig.lines(), ["1|tea|1", "2|tea|2", "3|tea|3"].repeat(2));
    let captures = rig.rowcall(&["history", "u", "--json"]).json();
    assert_eq!(captures.as_array().unwrap().len(), 1, "{captures}");
}

fn a_follower_that_is_down_holds_up_no_other_and_then_gets_all_in_order(rig: Rig) {
    install(&rig, "", &follower("slow", &format!("{SCRIPT}\nmax-rows = 7")));
    rig.script("[ $ROWCALL_TRIGGER = slow ] && [ -e down ] && exit 75");
    rig.write("down", "");
    let runner = rig.start();
    for round in 0..3 {
        insert(&rig, round * 10 + 1..=round * 10 + 10);
        until("the other is current", || taken_by(&rig, "t").len() as i64 == round * 10 + 10);
    }
    until("it is told", || report(&rig, "slow")["problems"][0]["kind"] == "failing");
    assert_eq!(
        (&report(&rig, "slow")["waiting"], &report(&rig, "u")["problems"]),
        (&30.into(), &serde_json::json!([]))
    );
    rig.remove("down");
    until("it catches up", || taken_by(&rig, "slow").len() == 30);
    runner.stop();
    assert_eq!([taken_by(&rig, "t"), taken_by(&rig, "slow")], [inserts(1..=30), inserts(1..=30)]);
}

fn a_follower_gets_the_very_payload_that_a_trigger_of_its_own_would(rig: Rig) {
    let bytes = rig.by_engine("BLOB", "BYTEA", "BLOB");
    rig.sql(&format!(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, price DECIMAL(9,2), note TEXT, day DATE, raw {bytes})"
    ));
    let source = format!(
        "source = {}\ntable = orders\nevents = insert, update, delete",
        rig.by_engine("shadow", "log", "shadow")
    );
    let direct = String::from_iter(source.lines().map(|line| format!("/trigger.direct.{line}\n")));
    let set = |format: &str| {
        let shared = format!("/defaults.format = {format}\n/defaults.script = script.sh\n/defaults.connection = db");
        let root = if format == "field" { "/defaults.xml.root = orders" } else { "" };
        rig.configure(&format!("{}{direct}{shared}\n{root}", following(&format!("{source}\nkeep = 1h"))));
    };
    set("json");
    rig.rowcall(&["install", "--all"]).exits(0);
    let raw = rig.by_engine("x'00ff'", "'\\x00ff'", "x'00ff'");
    rig.sql(&format!("INSERT INTO orders VALUES (1, 1.25, '<\"é', '2024-03-01', {raw}), (2, NULL, '', NULL, NULL)"));
    rig.sql("UPDATE orders SET id = 3 WHERE id = 2; DELETE FROM orders WHERE id = 1");
    rig.rowcall(&["run", "--once", "u"]).exits(0);
    for format in ["table", "named", "field", "json"] {
        set(format);
        let [own, followed] = ["direct", "t"].map(|name| rig.rowcall(&["preview", name]).exits(0).out);
        assert!(own.contains("1.25") && own.contains("delete"), "{own}");
        assert_eq!(followed, own);
    }
}

fn a_copy_of_a_status_column_is_loaded_without_marking_a_row(rig: Rig) {
    rig.orders(&[0, 4, 0]);
    let far = rig.new_database();
    let capture = following("table = orders\nstatus-column = status\nkeep = 0");
    rig.configure(&format!("{capture}/connection.far.url = {far}\n{}", follower("copy", "copy.connection = far")));
    rig.rowcall(&["install", "--all"]).exits(0);
    rig.rowcall(&["backfill", "copy"]).exits(0);
    assert_eq!((App::connect(&far).numbers("SELECT id FROM orders ORDER BY id"), rig.firings().len()), (vec![1, 3], 0));
    rig.rowcall(&["verify", "copy"]).exits(0);
    rig.rowcall(&["backfill", "u"]).exits(0).says("-- copy").says("-- t");
    assert_eq!((rig.lines(), rig.statuses()), (vec!["1|tea|1".to_owned(), "3|tea|1".into()], vec![0, 4, 0]));
}

fn followers_narrow_a_log_of_several_tables(rig: Rig) {
    rig.sql("CREATE TABLE lines_of (id INTEGER PRIMARY KEY, item TEXT)");
    let one = follower("one", &format!("{SCRIPT}\ntable = orders\ncolumns = id\nevents = update, delete"));
    install(&rig, "table = *", &format!("{one}{}", follower("typo", &format!("{SCRIPT}\ntable = orders, line_of"))));
    insert(&rig, [1, 2]);
    rig.sql(
        "INSERT INTO lines_of VALUES (5, 'jam'); UPDATE orders SET item = 'jam' WHERE id = 2; DELETE FROM lines_of",
    );
    rig.once().exits(1).says("u captures no table `line_of`").says("lines_of");
    let all = ["insert 1 tea", "insert 2 tea", "insert 5 jam", "update 2 jam", "delete 5 jam"];
    assert_eq!((taken_by(&rig, "t"), taken_by(&rig, "one")), (all.map(String::from).into(), vec!["update 2 -".into()]));
    assert!(rig.firings().iter().all(|firing| firing.payload.contains("\"table\"") == (firing.fact("TRIGGER") == "t")));
    rig.rowcall(&["history", "one", "--key", "2"]).exits(0).says("success");
    // Nothing was passed over while the name was wrong.
    rig.write("t.properties", rig.read("t.properties").replace("line_of", "lines_of"));
    rig.once().exits(0);
    assert_eq!(taken_by(&rig, "typo"), all);
}

fn a_renamed_column_loses_no_value_whichever_is_changed_first(rig: Rig) {
    install(&rig, "", "columns = id, item");
    insert(&rig, [1]);
    rig.rowcall(&["run", "--once", "u"]).exits(0);
    rig.sql("ALTER TABLE orders RENAME COLUMN item TO thing");
    rig.sql("INSERT INTO orders VALUES (2, 'jam')");
    rig.once().exits(1).says("item");
    super::set(&rig, "", "columns = id, thing");
    rig.once().exits(0);
    let values = Vec::from_iter(rig.changes().iter().map(|change| change["row"].to_string()));
    assert_eq!(values, [r#"{"id":1,"thing":"tea"}"#, r#"{"id":2,"thing":"jam"}"#]);
}

fn a_table_that_the_wildcard_leaves_out_cannot_be_followed(rig: Rig) {
    rig.sql("CREATE UNLOGGED TABLE scratch (id INTEGER PRIMARY KEY)");
    install(&rig, "table = *", "table = scratch");
    rig.once().exits(1).says("u captures no table `scratch`");
}

fn a_copy_gets_a_table_that_is_new_to_the_wildcard(rig: Rig) {
    let far = rig.new_database();
    install(&rig, "table = *", &format!("script\nformat\n/connection.far.url = {far}\ncopy.connection = far"));
    let _runner = rig.start();
    rig.sql("CREATE TABLE notes (id INTEGER PRIMARY KEY)");
    rig.sql("INSERT INTO notes VALUES (1)");
    let has = |rows: usize| App::connect(&far).try_sql("SELECT id FROM notes").is_ok_and(|found| found.len() == rows);
    until("the table is copied", || has(1));
    rig.sql("INSERT INTO notes VALUES (2)");
    until("its changes follow, and all is well", || has(2) && rig.rowcall(&["status", "--strict"]).code == Some(0));
}
