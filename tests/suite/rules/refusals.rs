//! Rules that could not hold as they are written.

use super::{copying, drain};
use crate::followers::following;
use crate::rig::Rig;

cases!(native: a_shadow_must_capture_and_watch_what_its_where_names);
cases!(mysql: a_list_or_a_year_is_not_compared_with_a_number);
cases!(servers: a_followers_related_rows_obey_its_capture);

fn a_shadow_must_capture_and_watch_what_its_where_names(rig: Rig) {
    rig.orders(&[]);
    let (copying, _) = copying(&rig);
    for (settings, mend) in
        [("columns = id, status", "add it to `columns`"), ("watch-columns = status", "add it to `watch-columns`")]
    {
        rig.configure(&format!("source = shadow\ntable = orders\nwhere = item = 'tea'\n{copying}{settings}"));
        rig.rowcall(&["install", "t"]).exits(1).says(mend);
    }
}

fn a_list_or_a_year_is_not_compared_with_a_number(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INT PRIMARY KEY, tags SET('a', 'b'), state ENUM('new', 'open'), made YEAR)");
    let installing = |condition: &str| {
        rig.configure(&format!("source = log\ntable = orders\nwhere = {condition}"));
        rig.rowcall(&["install", "t"])
    };
    for condition in ["tags & 1", "1 < state", "state NOT IN (1, 2)", "made = 20"] {
        installing(condition).exits(1).says("as a number");
    }
    installing("FIND_IN_SET('a', tags) > 0 AND id = 1 AND state = 'open' AND made >= 2020").exits(0);
}

fn a_followers_related_rows_obey_its_capture(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INT PRIMARY KEY); CREATE TABLE notes (id INT PRIMARY KEY, order_id INT, kind TEXT, secret TEXT)");
    let capture = "source = log\ntable = orders, notes\nkeep = 0\ntables.notes.columns = id, order_id, kind\ntables.notes.where = kind <> 'private'";
    let own = following(capture)
        + "table = orders\nformat = json\nrelated.notes.table = notes\nrelated.notes.on = order_id = id\n";
    rig.configure(&own);
    rig.rowcall(&["install", "--all"]).exits(0);
    rig.sql("INSERT INTO notes VALUES (1, 1, 'public', 'x'), (2, 1, 'private', 'x'); INSERT INTO orders VALUES (1)");
    assert_eq!(drain(&rig)[0]["row"]["notes"], serde_json::json!([{ "id": 1, "order_id": 1, "kind": "public" }]));
    rig.configure(&(own + "related.notes.columns = secret"));
    rig.rowcall(&["check"]).exits(1).says("not among the capture's `columns`");
}
