//! What masks make of values, and of keys.

use serde_json::json;

use super::{ANNS_HASH, SECRET, copying, drain, rows, sources};
use crate::followers::following;
use crate::rig::Rig;

cases!(native:
    every_source_sends_masked_values_and_no_excluded_column,
    a_row_whose_key_is_hashed_is_parked_requeued_and_settled_without_showing_it,
    a_copy_with_a_hashed_key_is_loaded_followed_and_mended,
    a_followers_own_mask_comes_on_top_of_its_captures,
);
cases!(servers: a_column_that_is_renamed_twice_or_replaced_stays_hidden);

const USERS: &str = "CREATE TABLE users (id INTEGER NOT NULL PRIMARY KEY, email VARCHAR(50), card BIGINT, note TEXT, born DATE, password TEXT, status INTEGER)";

fn every_source_sends_masked_values_and_no_excluded_column(mut rig: Rig) {
    let query = "source = query\ntable\nkey-columns = id\nquery.sql = SELECT * FROM users WHERE status > 0\nquery.after = UPDATE users SET status = 0 WHERE ?id";
    let mut all = vec![
        "status-column = status",
        "source = queue",
        "source = cursor\ncursor.start = beginning",
        query,
        "source = shadow",
        "source = ring",
    ];
    all.extend(rig.by_engine(None, Some("source = log"), Some("source = log")));
    for source in all {
        rig.start_afresh();
        rig.sql(USERS);
        let rules = "mask.Email = hash\nmask.users.card = last:4\nmask.note = redact\nmask.born = null\nexclude-columns = pass*";
        let rules = if source == query { rules.replace("users.", "") } else { rules.into() };
        rig.configure(&format!("table = users\n{source}\nformat = json\n{SECRET}\n{rules}"));
        rig.rowcall(&["install", "t"]).exits(0);
        rig.sql("INSERT INTO users VALUES (1, 'ann@example.com', 4111111111111234, 'hello', '1990-01-02', 'hunter2', 1), (2, NULL, 12, NULL, NULL, NULL, 1)");
        rig.rowcall(&["preview", "t"]).exits(0).says(ANNS_HASH).never_says("password");
        rig.rowcall(&["preview", "t", "--schema"]).exits(0).says("email").never_says("password");
        let wanted = [
            json!({ "id": 1, "email": ANNS_HASH, "card": "****1234", "note": "****", "born": null, "status": 1 }),
            json!({ "id": 2, "email": null, "card": "****", "note": null, "born": null, "status": 1 }),
        ];
        assert_eq!(Vec::from_iter(drain(&rig).iter().map(|change| change["row"].clone())), wanted, "{source}");
    }
}

fn a_row_whose_key_is_hashed_is_parked_requeued_and_settled_without_showing_it(mut rig: Rig) {
    let cursor = "source = cursor\ncursor.start = beginning\npark = true";
    let mut all = vec![
        "status-column = status\nstatus.failed = 9",
        "source = queue\npark = true",
        cursor,
        "source = shadow\npark = true",
    ];
    all.extend(rig.by_engine(None, Some("source = log\npark = true"), Some("source = log\npark = true")));
    for source in all {
        rig.start_afresh();
        rig.sql("CREATE TABLE users (email VARCHAR(50) NOT NULL PRIMARY KEY, item TEXT, status INTEGER)");
        rig.configure(&format!(
            "table = users\n{source}\nformat = json\nmax-attempts = 1\n{SECRET}\nmask.email = hash"
        ));
        rig.rowcall(&["install", "t"]).exits(0);
        rig.sql("INSERT INTO users VALUES ('ann@example.com', 'bad', 1), ('bob@example.com', 'tea', 1)");
        rig.script("grep -q '\"bad\"' \"$in\" && exit 65");
        rig.once().exits(1).never_says("example.com");
        rig.rowcall(&["status"]).says(ANNS_HASH).never_says("example.com");
        rig.script("");
        rig.rowcall(&["requeue", "t", "--key", ANNS_HASH]).exits(0);
        let sent = drain(&rig);
        assert_eq!((sent.len(), &sent[0]["row"]["email"]), (1, &json!(ANNS_HASH)), "{source}");
        assert!(drain(&rig).is_empty(), "{source}");
        rig.rowcall(&["history", "t", "--key", ANNS_HASH]).exits(0).says("success").never_says("example.com");
        rig.rowcall(&["status", "--json"]).never_says("example.com");
    }
}

fn a_copy_with_a_hashed_key_is_loaded_followed_and_mended(mut rig: Rig) {
    let source = sources(&rig)[0];
    let rules = format!("source = {source}\ntable = users\n{SECRET}\nmask.email = hash\nmask.card = last:2");
    for settings in [rules.clone(), following(&format!("{rules}\nkeep = 1h"))] {
        rig.start_afresh();
        rig.sql("CREATE TABLE users (email VARCHAR(50) NOT NULL PRIMARY KEY, card INTEGER)");
        rig.sql(
            "INSERT INTO users VALUES ('ann@example.com', 1001), ('bob@example.com', 1002), ('cy@example.com', 1003)",
        );
        let (copying, mut copy) = copying(&rig);
        rig.configure(&format!("{settings}\n{copying}"));
        rig.rowcall(&["install", "--all"]).exits(0);
        rig.rowcall(&["backfill", "t"]).exits(0);
        rig.sql("UPDATE users SET email = 'di@example.com', card = 1004 WHERE card = 1002; DELETE FROM users WHERE card = 1003");
        rig.once().exits(0);
        assert_eq!(rows(&mut copy, "SELECT card FROM users ORDER BY card"), ["****01", "****04"]);
        rig.rowcall(&["verify", "t"]).exits(0);
        copy.sql("UPDATE users SET card = 'x' WHERE card = '****01'; DELETE FROM users WHERE card = '****04'; INSERT INTO users VALUES ('stray', 'y')");
        rig.rowcall(&["verify", "t"]).exits(1).says("differences: 3").says(ANNS_HASH).never_says("example.com");
        rig.rowcall(&["verify", "t", "--repair"]).exits(0).never_says("example.com");
        assert_eq!(rows(&mut copy, "SELECT card FROM users ORDER BY card"), ["****01", "****04"]);
        assert_eq!(rows(&mut copy, "SELECT email FROM users WHERE card = '****01'"), [ANNS_HASH]);
    }
}

fn a_followers_own_mask_comes_on_top_of_its_captures(rig: Rig) {
    rig.sql(USERS);
    let capture = following(&format!(
        "source = {}\ntable = users\nkeep = 1h\n{SECRET}\nmask.email = hash\nexclude-columns = password",
        sources(&rig)[0]
    ));
    rig.configure(&format!("{capture}format = json\nmask.email = last:6"));
    rig.rowcall(&["install", "--all"]).exits(0);
    rig.sql("INSERT INTO users (id, email, password) VALUES (1, 'ann@example.com', 'hunter2')");
    let live = drain(&rig)[0]["row"].take();
    assert_eq!(live["email"], format!("****{}", &ANNS_HASH[58..]));
    rig.forget_firings();
    rig.rowcall(&["backfill", "t"]).exits(0);
    assert_eq!(rig.changes()[0]["row"], live);

    rig.configure(&format!("{capture}format = json\ncolumns = id, password"));
    rig.sql("UPDATE users SET note = 'again'");
    rig.once().exits(1).says("`columns` names `password`");
    rig.configure(&format!("{capture}format = json\nwhere = email LIKE 'a%'"));
    rig.rowcall(&["check"]).exits(1).says("`where` names email, which u masks or leaves out");
}

fn a_column_that_is_renamed_twice_or_replaced_stays_hidden(rig: Rig) {
    for table in ["users", "staff"] {
        rig.sql(&format!("CREATE TABLE {table} (id INTEGER NOT NULL PRIMARY KEY, ssn TEXT, note TEXT)"));
    }
    let set = |rules: &str| rig.configure(&format!("source = log\ntable = users, staff\nformat = json\n{rules}"));
    set("exclude-columns = *.ssn");
    rig.rowcall(&["install", "t"]).exits(0);
    for (id, rename) in [(1, "ssn TO passing"), (2, "passing TO social"), (3, "note TO remark")] {
        rig.sql(&format!(
            "INSERT INTO users VALUES ({id}, 'hunter2', 'tea'); ALTER TABLE users RENAME COLUMN {rename}"
        ));
    }
    rig.once().exits(1).says("users.ssn is masked or excluded, and may have been renamed to social");
    // It is what people run after a migration, and so must not be what lets the column through.
    rig.rowcall(&["install", "t"]).exits(1).says("may have been renamed");
    assert!(rig.firings().is_empty());
    set("exclude-columns = *.ssn, social\nmask.users.remark = none");
    let sent = drain(&rig);
    assert_eq!(
        Vec::from_iter(sent.iter().map(|change| change["row"].clone())),
        [1, 2, 3].map(|id| json!({ "id": id, "note": "tea" }))
    );

    rig.sql("ALTER TABLE staff ADD team TEXT; INSERT INTO staff VALUES (1, 'hunter2', 'tea', 'blue')");
    assert_eq!(drain(&rig)[0]["row"], json!({ "id": 1, "note": "tea", "team": "blue" }));
    rig.sql(
        "ALTER TABLE staff RENAME COLUMN ssn TO ssn_old; ALTER TABLE staff ADD ssn TEXT; UPDATE staff SET note = 'jam'",
    );
    rig.once().exits(1).says("may have been renamed to ssn_old");
}
