//! `source = compare`.

use std::collections::BTreeMap;

use crate::connections::new_user;
#[cfg(feature = "failpoints")]
use crate::rig::Engine;
use crate::rig::{App, Rig, Rows, numbered, until};

#[cfg(feature = "failpoints")]
cases!([native, bridged_servers, odbc_sqlite, odbc_generic, h2, access]: a_copy_equals_a_view_through_kills_in_the_middle_of_a_pass);
cases!(native:
    a_key_that_changes_its_case_is_deleted_before_it_is_inserted,
    what_may_have_arrived_is_undone_though_the_row_is_as_before,
    many_deletes_wait_for_a_word_and_the_other_changes_do_not,
    it_starts_from_now_or_the_beginning_and_a_lost_ledger_is_a_gap,
    a_receiver_ends_with_the_table_whatever_is_written_and_fails,
    a_key_that_does_not_tell_rows_apart_is_named,
);
cases!([native, odbc_sqlite]: changes_in_many_ranges_arrive_in_the_order_of_their_keys_on_a_single_connection);
cases!(servers: a_user_who_may_only_read_is_led_to_it);
cases!(postgres: another_collation_loses_no_row, a_key_that_its_type_no_longer_has_is_named_with_the_way_out);
cases!(native: another_mask_sends_the_rows_again_and_on_the_key_is_a_gap);
cases!(sqlite: an_idle_pass_writes_nothing_and_a_row_takes_little_room);
cases!(tools: a_copy_equals_a_table_in_an_access_file);

const COMPARE: &str = "source = compare\ntable = orders\n";

fn install(rig: &Rig, settings: &str) {
    rig.configure(&format!("{COMPARE}format = json\n{settings}"));
    rig.rowcall(&["install", "t"]).exits(0);
}

/// A copy that no audit mends.
fn into_a_copy(rig: &Rig) -> (String, String) {
    let url = format!("sqlite:{}", rig.path("copy.db").display());
    (
        format!("script\n/connection.far.url = {url}\ncopy.connection = far\ncopy.table = copied\ncopy.audit = off\n"),
        url,
    )
}

fn sorted(mut rows: Rows) -> Rows {
    rows.sort();
    rows
}

/// As `update 7 jam`, since the last call.
fn news(rig: &Rig) -> Vec<String> {
    let line = |change: &serde_json::Value| {
        let words = [&change["event"], &change["row"]["id"], &change["row"]["item"]].map(|word| word.to_string());
        words.join(" ").replace('"', "").replace(" null", "")
    };
    let lines = rig.changes().iter().map(line).collect();
    rig.forget_firings();
    lines
}

/// The key is a word under a collation that is blind to case, where the engine has one, and a number.
#[cfg(feature = "failpoints")]
fn a_copy_equals_a_view_through_kills_in_the_middle_of_a_pass(rig: Rig) {
    let word = match rig.engine {
        Engine::Sqlite => "VARCHAR(9) COLLATE NOCASE",
        Engine::Postgres => {
            rig.sql("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)");
            "VARCHAR(9) COLLATE blind"
        }
        Engine::Mysql => "VARCHAR(9) COLLATE utf8mb4_general_ci",
        _ => "VARCHAR_IGNORECASE(9)",
    };
    rig.sql(&format!(
        "CREATE TABLE stock (shop {word} NOT NULL, n INTEGER NOT NULL, item VARCHAR(9), PRIMARY KEY (shop, n))"
    ));
    rig.sql("CREATE VIEW orders AS SELECT shop, n, item FROM stock WHERE item <> 'hidden'");
    rig.insert("stock", (0..4500).map(|n| format!("('{}', {n}, 'tea')", ["a", "B", "c", "D"][n % 4])));
    let mut settings = format!("{COMPARE}key-columns = shop, n\nmax-rows = 700\n/ledger.lease-seconds = 1\n");
    if matches!(rig.engine, Engine::Postgres | Engine::Mysql) {
        let (user, as_user) = new_user(&rig);
        rig.sql(&format!("GRANT SELECT ON orders TO {user}"));
        settings += &format!("/connection.db.password\n{as_user}");
    }
    let (to_copy, copy) = into_a_copy(&rig);
    rig.configure(&(settings + &to_copy));
    rig.rowcall(&["install", "t"]).exits(0);
    rig.rowcall(&["check"]).exits(0).never_says("hashes");
    for (step, write) in [
        ("ran:3", "DELETE FROM stock WHERE n BETWEEN 0 AND 200"),
        ("recorded:2", "UPDATE stock SET item = 'jam' WHERE n > 1000"),
        ("claimed:2", "UPDATE stock SET shop = 'b' WHERE shop = 'B' AND n < 1500"),
        ("ran:2", "UPDATE stock SET item = 'tea' WHERE n > 2000"),
        ("ran", "UPDATE stock SET item = 'hidden' WHERE n > 4400"),
    ] {
        assert_eq!(crate::crashes::start_until(&rig, step, "kill").ended().code, None);
        rig.ledger().sql("UPDATE rowcall_lease SET expires_at = 0");
        rig.sql(write);
    }
    rig.once().exits(0);
    let copied = App::connect(&copy).sql("SELECT shop, n, item FROM copied");
    assert_eq!(copied.len(), 4200);
    assert!(sorted(copied) == sorted(rig.sql("SELECT shop, n, item FROM orders")));
}

fn a_key_that_changes_its_case_is_deleted_before_it_is_inserted(rig: Rig) {
    let collation = rig.by_engine("COLLATE NOCASE", "", "COLLATE utf8mb4_general_ci");
    rig.sql(&format!("CREATE TABLE orders (id VARCHAR(9) {collation} NOT NULL PRIMARY KEY, item VARCHAR(9))"));
    rig.sql("INSERT INTO orders VALUES ('abc', 'tea'), ('x', 'jam')");
    install(&rig, "max-rows = 1");
    rig.once().exits(0);
    assert_eq!(news(&rig), ["insert abc tea", "insert x jam"]);
    rig.sql("UPDATE orders SET id = 'ABC' WHERE id = 'abc'; UPDATE orders SET item = 'JAM' WHERE id = 'x'");
    rig.once().exits(0);
    assert_eq!(news(&rig), ["delete abc", "insert ABC tea", "update x JAM"]);
}

fn what_may_have_arrived_is_undone_though_the_row_is_as_before(rig: Rig) {
    rig.orders(&[0, 0, 0]);
    install(&rig, "");
    rig.once().exits(0);
    rig.sql("DELETE FROM orders WHERE id = 1; UPDATE orders SET item = 'jam' WHERE id = 2; INSERT INTO orders VALUES (4, 'nut', 0)");
    rig.forget_firings();
    rig.script("exit 1");
    rig.once().exits(1);
    rig.once().exits(1);
    let [first, again] = &rig.firings()[..] else { panic!("not two firings") };
    assert_eq!(first.payload, again.payload, "a change keeps its ID");

    rig.sql("INSERT INTO orders VALUES (1, 'tea', 0); UPDATE orders SET item = 'tea' WHERE id = 2; DELETE FROM orders WHERE id = 4");
    rig.script("");
    rig.once().exits(0);
    assert_eq!(news(&rig), ["delete 4", "insert 1 tea", "update 2 tea"]);
    rig.once().exits(0);
    assert!(rig.firings().is_empty());
}

fn many_deletes_wait_for_a_word_and_the_other_changes_do_not(rig: Rig) {
    rig.orders(&[0; 6000]);
    install(&rig, "compare.start = now");
    rig.rowcall(&["fire", "t", "--confirm-deletes"]).exits(1).says("nothing to confirm");
    // So few of each range that only the table's size tells.
    rig.sql("DELETE FROM orders WHERE id % 4 = 0; UPDATE orders SET item = 'jam' WHERE id = 5999");
    rig.once().exits(1).says("1500 rows are held back").says("rowcall fire t --confirm-deletes");
    assert_eq!(news(&rig), ["update 5999 jam"]);
    rig.rowcall(&["status"]).says("--confirm-deletes");
    rig.rowcall(&["check"]).exits(1);

    // It was a reload, which brings all back but one.
    rig.insert("orders", (2..=1500).map(|n| format!("({}, 'tea', 0)", 4 * n)));
    rig.once().exits(0);
    assert_eq!(news(&rig), ["delete 4"]);

    rig.sql("DELETE FROM orders WHERE id > 3");
    rig.once().exits(1);
    rig.rowcall(&["pause", "t"]).exits(0);
    rig.rowcall(&["fire", "t", "--confirm-deletes"]).exits(1).says("nothing was confirmed");
    rig.rowcall(&["resume", "t"]).exits(0);
    rig.once().exits(1);
    rig.rowcall(&["fire", "t", "--confirm-deletes"]).exits(0).says("5996 rows delivered");
    rig.forget_firings();
    rig.sql("DELETE FROM orders");
    let runner = rig.start();
    runner.until_it_says("3 rows are held back");
    assert!(rig.firings().is_empty());
    rig.rowcall(&["fire", "t", "--confirm-deletes"]).exits(0);
    until("they arrive", || rig.changes().len() == 3);
    runner.stop();
    assert_eq!(
        rig.report()["problems"].as_array().unwrap().iter().filter(|problem| problem["kind"] == "broken").count(),
        0
    );
}

fn it_starts_from_now_or_the_beginning_and_a_lost_ledger_is_a_gap(rig: Rig) {
    rig.orders(&[0, 0, 0]);
    install(&rig, "compare.start = now\nevents = update, delete");
    rig.sql("UPDATE orders SET item = 'jam' WHERE id = 2; INSERT INTO orders VALUES (4, 'nut', 0)");
    rig.rowcall(&["install", "t"]).exits(0);
    rig.rowcall(&["preview", "t"]).exits(0).says("jam");
    rig.once().exits(0);
    rig.sql("DELETE FROM orders WHERE id = 4; ALTER TABLE orders ADD paid INTEGER");
    rig.once().exits(0);
    assert_eq!(news(&rig), ["update 2 jam", "delete 4"]);
    rig.rowcall(&["status"]).never_says("may be missing");
    rig.rowcall(&["cursor", "t"]).says("hashes of 3 rows");

    rig.forget_state();
    rig.configure(COMPARE);
    rig.rowcall(&["check"]).says("rowcall install t");
    rig.once();
    assert_eq!(rig.ids(), numbered(3));
    rig.rowcall(&["status"]).says("deletes from before may be missing");
}

/// Ranges grow, split, empty and merge, and a third of the firings fail after their changes have arrived.
fn a_receiver_ends_with_the_table_whatever_is_written_and_fails(rig: Rig) {
    let mut random = fastrand::Rng::with_seed(crate::rig::seed());
    rig.orders(&[]);
    rig.sql("INSERT INTO orders VALUES (0, 'stays', 0)");
    install(&rig, "");
    let mut received = BTreeMap::new();
    let mut receive = || {
        for firing in rig.firings() {
            for change in serde_json::from_str::<Vec<serde_json::Value>>(&firing.payload).unwrap() {
                let id = change["row"]["id"].as_i64().unwrap();
                match change["row"]["item"].as_str() {
                    Some(item) => received.insert(id, item.to_owned()),
                    None => received.remove(&id),
                };
            }
        }
        rig.forget_firings();
    };
    for round in 0..12 {
        let first = random.i64(1..6000);
        let span = format!("id BETWEEN {first} AND {}", first + 900);
        match round % 3 {
            0 => {
                let step = random.i64(1..4);
                let taken = std::collections::HashSet::<i64>::from_iter(rig.numbers("SELECT id FROM orders"));
                let ids = (0..2500).map(|n| first / 2 + n * step).filter(|id| !taken.contains(id));
                rig.insert("orders", ids.map(|id| format!("({id}, 'tea', 0)")));
            }
            1 => {
                drop(rig.sql(&format!(
                    "UPDATE orders SET item = '{}' WHERE {span} OR id % 97 = 1",
                    ["jam", "tea"][round % 2]
                )))
            }
            _ => drop(rig.sql(&format!("DELETE FROM orders WHERE {span}"))),
        }
        rig.configure(&format!("{COMPARE}format = json\nmax-rows = {}", [300, 1100, 10_000][random.usize(..3)]));
        rig.script(&format!("[ $(ls firings/*.in | wc -l) -ge {} ] && exit 1", random.u8(1..6)));
        rig.once();
        receive();
    }
    rig.script("");
    if rig.once().code != Some(0) {
        rig.rowcall(&["fire", "t", "--confirm-deletes"]).exits(0);
    }
    receive();
    let rows = received.into_iter().map(|(id, item)| vec![Some(id.to_string()), Some(item)]);
    assert!(Vec::from_iter(rows) == rig.sql("SELECT id, item FROM orders ORDER BY id"));
    rig.once().exits(0);
    assert!(rig.firings().is_empty());
}

/// Ranges are looked at ahead of their turn, and on the way one is split and two are merged.
fn changes_in_many_ranges_arrive_in_the_order_of_their_keys_on_a_single_connection(rig: Rig) {
    rig.orders(&[]);
    rig.insert("orders", (1..=16_000).map(|n| format!("({}, 'tea', 0)", 10 * n)));
    install(&rig, "compare.start = now\n/connection.db.pool-size = 1\nevents = update");
    rig.insert("orders", (0..2500).map(|n| format!("({}, 'new', 0)", 60_001 + 2 * n)));
    rig.sql("DELETE FROM orders WHERE id > 100000 AND id <= 140000 AND id % 100 <> 0");
    for item in ["jam", "nut"] {
        rig.sql(&format!("UPDATE orders SET item = '{item}' WHERE id % 10000 = 0"));
        rig.once().exits(0);
        assert_eq!(news(&rig), Vec::from_iter((1..=16).map(|n| format!("update {n}0000 {item}"))));
    }
    // Two rows swap their values, which leaves the range with the same values.
    rig.sql("UPDATE orders SET item = CASE id WHEN 150000 THEN 'tea' ELSE 'nut' END WHERE id IN (149990, 150000)");
    rig.once().exits(0);
    assert_eq!(news(&rig), ["update 149990 nut", "update 150000 tea"]);
}

fn a_key_that_does_not_tell_rows_apart_is_named(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INTEGER, item VARCHAR(9)); INSERT INTO orders VALUES (1, 'tea'), (1, 'jam')");
    rig.configure(COMPARE);
    rig.rowcall(&["check"]).exits(1).says("key-columns");
    install(&rig, "key-columns = id");
    rig.once().exits(1).says("two rows of orders have the same id");
    rig.sql("UPDATE orders SET id = NULL WHERE item = 'jam'");
    rig.once().exits(1).says("have no id, and so are not sent");
    assert_eq!(news(&rig), ["insert 1 tea"]);
}

fn a_user_who_may_only_read_is_led_to_it(rig: Rig) {
    rig.orders(&[0]);
    let (user, as_user) = new_user(&rig);
    rig.sql("CREATE VIEW sold AS SELECT id, item FROM orders");
    rig.sql(&format!("GRANT SELECT ON orders TO {user}; GRANT SELECT ON sold TO {user}"));
    for source in ["status-column = status", "source = shadow"] {
        rig.configure(&format!("table = orders\n{source}\n{as_user}"));
        rig.rowcall(&["install", "t"]).exits(1).says("`source = compare`");
        rig.rowcall(&["check"]).exits(1).says("`source = compare`");
    }
    rig.remove("t.properties");
    let init = ["init", "--url", &rig.url, "--table", "sold", "--source", "compare"];
    rig.rowcall(&init).exits(2).says("--key-columns");
    rig.rowcall(&[&init[..], &["--key-columns", "id"]].concat()).exits(0).never_says("backfill");
    rig.rowcall(&["install", "sold"]).exits(0);
    rig.once().exits(0).says("insert id=1");
}

fn another_collation_loses_no_row(rig: Rig) {
    rig.sql("CREATE TABLE orders (id TEXT COLLATE \"C\" PRIMARY KEY, item TEXT)");
    rig.sql(
        "INSERT INTO orders SELECT (ARRAY['a', 'B', 'c', 'D'])[1 + n % 4] || n, 'tea' FROM generate_series(1, 7000) n",
    );
    let (to_copy, copy) = into_a_copy(&rig);
    rig.configure(&format!("{COMPARE}{to_copy}"));
    rig.rowcall(&["install", "t"]).exits(0);
    rig.once().exits(0);
    rig.sql("ALTER TABLE orders ALTER id TYPE TEXT COLLATE \"und-x-icu\"");
    for round in 1..=4 {
        rig.sql(&format!(
            "DELETE FROM orders WHERE id LIKE '%{round}7'; UPDATE orders SET item = '{round}' WHERE id LIKE '%33'"
        ));
        rig.once().exits(0);
        assert!(
            sorted(App::connect(&copy).sql("SELECT id, item FROM copied"))
                == sorted(rig.sql("SELECT id, item FROM orders"))
        );
    }
}

fn a_key_that_its_type_no_longer_has_is_named_with_the_way_out(rig: Rig) {
    rig.sql("CREATE TYPE size AS ENUM ('s', 'm'); CREATE TABLE orders (id size PRIMARY KEY, item TEXT)");
    rig.sql("INSERT INTO orders VALUES ('s', 'tea'), ('m', 'jam')");
    install(&rig, "compare.start = now");
    rig.sql("ALTER TYPE size RENAME VALUE 's' TO 'small'");
    rig.once().exits(1).says("--set beginning");
    rig.rowcall(&["check"]).exits(1).says("--set beginning");
    rig.rowcall(&["cursor", "t", "--set", "beginning"]).exits(0);
    rig.once();
    assert_eq!(news(&rig), ["insert small tea", "insert m jam"]);
    rig.rowcall(&["status"]).says("the hashes were dropped");
}

fn another_mask_sends_the_rows_again_and_on_the_key_is_a_gap(rig: Rig) {
    rig.orders(&[0]);
    install(&rig, "compare.start = now\nmask.item = redact");
    install(&rig, "");
    rig.once().exits(0);
    assert_eq!(news(&rig), ["update 1 tea"]);
    rig.configure(&format!("{COMPARE}format = json\nmask.id = hash\nmask-secret = 0123456789abcdef0123456789abcdef"));
    rig.once();
    assert!(matches!(&news(&rig)[..], [row] if row.starts_with("insert ") && row != "insert 1 tea"));
    rig.rowcall(&["status"]).says("those under the old key are not deleted");
}

fn an_idle_pass_writes_nothing_and_a_row_takes_little_room(rig: Rig) {
    rig.orders(&[0; 9000]);
    install(&rig, "compare.start = now");
    rig.once().exits(0);
    let stored = || rig.ledger().sql("SELECT part, hex(data) FROM rowcall_position ORDER BY part");
    let before = stored();
    rig.once().exits(0);
    assert!(before == stored() && rig.firings().is_empty());
    assert!(rig.ledger().numbers("SELECT SUM(LENGTH(data)) / 9000 FROM rowcall_position")[0] <= 20);
}

/// One process at a time can have the file open.
fn a_copy_equals_a_table_in_an_access_file(rig: Rig) {
    let jars = std::env::var("ROWCALL_UCANACCESS").expect("ROWCALL_UCANACCESS names the folder of its jars") + "/*";
    let url = format!("jdbc:ucanaccess://{}", rig.path("shop.accdb").display());
    let access = |statements: &[&str]| {
        let mut java = std::process::Command::new("java");
        java.args(["-cp", &jars]).arg(crate::rig::repository("tests/peers/Statements.java"));
        let output = java.arg(format!("{url};newDatabaseVersion=V2010")).args(statements).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Rows::from_iter(
            String::from_utf8(output.stdout)
                .unwrap()
                .lines()
                .map(|row| row.split('|').map(|cell| Some(cell.into())).collect()),
        )
    };
    let inserts = Vec::from_iter(
        (0..2100).map(|n| format!("INSERT INTO stock VALUES ('{}', {n}, 'tea')", ["a", "B", "c"][n % 3])),
    );
    let mut statements =
        vec!["CREATE TABLE stock (shop TEXT(9) NOT NULL, n LONG NOT NULL, item TEXT(9), PRIMARY KEY (shop, n))"];
    statements.extend(inserts.iter().map(String::as_str));
    access(&statements);
    let (to_copy, copy) = into_a_copy(&rig);
    rig.configure(&format!(
        "/connection.db.url = {url}\n/connection.db.classpath = {jars}\n{COMPARE}table = stock\n{to_copy}"
    ));
    rig.rowcall(&["install", "t"]).exits(0);
    rig.once().exits(0);
    let wanted = access(&[
        "DELETE FROM stock WHERE n < 10",
        "UPDATE stock SET item = 'jam' WHERE n > 2050",
        "INSERT INTO stock VALUES ('A', 0, 'nut')",
        "SELECT shop, n, item FROM stock",
    ]);
    rig.once().exits(0);
    assert_eq!(wanted.len(), 2091);
    assert!(sorted(App::connect(&copy).sql("SELECT shop, n, item FROM copied")) == sorted(wanted));
}
