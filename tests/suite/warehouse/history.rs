//! `copy.mode = history` and `soft-delete`.

use std::collections::BTreeMap;

use super::{die_after_sending, install, sources};
use crate::rig::{App, Engine, Rig, Rows, Way, seed};

cases!(servers: a_history_answers_for_each_commit_time_as_the_source_stood_through_crashes_and_repeats);
cases!(native:
    a_history_only_closes_rows_and_a_backfill_or_a_mend_adds_only_what_differs,
    a_soft_delete_keeps_the_row_until_it_comes_back,
);
cases!(postgres: a_replay_adds_nothing_to_a_history);

fn copying(url: &str, mode: &str) -> String {
    format!(
        "script\n/connection.far.url = {url}\ncopy.connection = far\ncopy.mode = {mode}\n/ledger.lease-seconds = 1\n"
    )
}

#[track_caller]
fn lines(copy: &mut App, query: &str) -> Vec<String> {
    copy.sql(query)
        .into_iter()
        .map(|row| Vec::from_iter(row.into_iter().map(|own| own.unwrap_or("-".into()))).join(" "))
        .collect()
}

/// Each state in its order, as `1 tea open`.
fn states(copy: &mut App) -> Vec<String> {
    let state = "CASE WHEN _valid_to IS NULL THEN 'open' ELSE 'closed' END";
    lines(copy, &format!("SELECT id, item, {state} FROM orders ORDER BY id, _valid_from, 3, item"))
}

/// One transaction of a few changes, some of them to one row. Returns how many states it makes.
fn write_at_random(rig: &Rig, random: &mut fastrand::Rng, round: usize) -> usize {
    let mut made = 0;
    rig.sql("BEGIN");
    for step in 0..random.usize(1..5) {
        let [id, other] = [random.u8(1..5), random.u8(1..5)];
        let has = |id| !rig.numbers(&format!("SELECT id FROM orders WHERE id = {id}")).is_empty();
        let statement = match random.u8(..5) {
            _ if !has(id) => format!("INSERT INTO orders VALUES ({id}, '{round}.{step}')"),
            0 => format!("DELETE FROM orders WHERE id = {id}"),
            1 if !has(other) => format!("UPDATE orders SET id = {other} WHERE id = {id}"),
            _ => format!("UPDATE orders SET item = '{round}.{step}' WHERE id = {id}"),
        };
        made += usize::from(!statement.starts_with("DELETE"));
        rig.sql(&statement);
    }
    rig.sql(&format!("INSERT INTO marks VALUES ({round}); COMMIT"));
    made
}

fn a_history_answers_for_each_commit_time_as_the_source_stood_through_crashes_and_repeats(mut rig: Rig) {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::Mysql] {
        rig.start_afresh();
        let far = Rig::new(engine, Way::Native, false);
        let random = &mut fastrand::Rng::with_seed(seed() + engine as u64);
        rig.sql("CREATE TABLE marks (round INTEGER PRIMARY KEY)");
        install(&rig, &format!("{}table = orders, marks\nmax-rows = 7", copying(&far.url, "history")));
        let mut stood = Vec::<Rows>::new();
        let mut made = 0;
        for round in 0..18 {
            // MariaDB tells the time of a commit in whole seconds, so these have several in one.
            if rig.engine == Engine::Mysql {
                rig.sql(&format!("SET timestamp = {}", 1_700_000_000 + round / 2));
            }
            made += write_at_random(&rig, random, round);
            stood.push(rig.sql("SELECT id, item FROM orders ORDER BY id"));
            if round % 6 == 4 {
                die_after_sending(&rig);
            }
        }
        rig.rowcall(&["run", "--once", "-D", "trigger.t.max-rows=3"]).exits(0);
        assert_eq!(far.numbers("SELECT COUNT(*) FROM orders"), [made as i64]);
        // Each round's mark has the time of its commit, and the last round with a time says how the source stood then.
        let times = far.sql("SELECT _valid_from, round FROM marks ORDER BY round").into_iter();
        let times = BTreeMap::from_iter(times.map(|row| (row[0].clone().unwrap(), row[1].clone().unwrap())));
        assert!(times.len() >= 9);
        for (time, round) in times {
            let as_of = format!("_valid_from <= '{time}' AND (_valid_to IS NULL OR '{time}' < _valid_to)");
            let found = far.sql(&format!("SELECT id, item FROM orders WHERE {as_of} ORDER BY id"));
            assert_eq!(found, stood[round.parse::<usize>().unwrap()], "{engine:?} at {time}");
        }
        rig.rowcall(&["verify", "t"]).exits(0).says("differences: 0");
    }
}

fn a_history_only_closes_rows_and_a_backfill_or_a_mend_adds_only_what_differs(mut rig: Rig) {
    for source in sources(&rig) {
        rig.start_afresh();
        let url = rig.new_database();
        let copy = &mut App::connect(&url);
        rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, item VARCHAR(20)); INSERT INTO orders VALUES (1, 'a'), (2, 'a'), (3, 'a')");
        install(&rig, &format!("source = {source}\nwhere = item <> 'gone'\n{}", copying(&url, "history")));
        rig.rowcall(&["backfill", "t"]).exits(0);
        rig.sql("UPDATE orders SET item = 'b' WHERE id = 1; UPDATE orders SET item = 'gone' WHERE id = 2");
        die_after_sending(&rig);
        rig.once().exits(0);
        rig.rowcall(&["backfill", "t"]).exits(0);
        assert_eq!(states(copy), ["1 a closed", "1 b open", "2 a closed", "3 a open"]);

        copy.sql("UPDATE orders SET item = 'A' WHERE id = 3; UPDATE orders SET _valid_to = NULL WHERE id = 2");
        rig.rowcall(&["verify", "t"]).exits(1).says("differences: 2");
        rig.rowcall(&["verify", "t", "--repair"]).exits(0);
        assert_eq!(states(copy)[2..], ["2 a closed", "3 A closed", "3 a open"]);

        rig.sql(rig.by_engine(
            "DELETE FROM orders",
            "TRUNCATE orders",
            if *source == "log" { "TRUNCATE orders" } else { "DELETE FROM orders" },
        ));
        rig.once().exits(0);
        assert_eq!(copy.numbers("SELECT COUNT(*) FROM orders WHERE _valid_to >= _valid_from"), [5]);

        rig.configure(&format!("source = {source}\ntable = orders\n{}", copying(&url, "mirror")));
        rig.rowcall(&["install", "t"]).exits(1).says("was made for `copy.mode = history`");
    }
}

fn a_soft_delete_keeps_the_row_until_it_comes_back(rig: Rig) {
    let url = rig.new_database();
    let copy = &mut App::connect(&url);
    install(&rig, &copying(&url, "soft-delete"));
    let rows = |copy: &mut App| {
        lines(copy, "SELECT id, item, CASE WHEN _deleted_at IS NULL THEN 'there' END FROM orders ORDER BY id")
    };
    rig.sql("INSERT INTO orders VALUES (1, 'a'), (2, 'a'), (3, 'a'); DELETE FROM orders WHERE id < 3");
    rig.sql("INSERT INTO orders VALUES (2, 'b'); UPDATE orders SET id = 4 WHERE id = 3");
    rig.once().exits(0);
    assert_eq!(rows(copy), ["1 a -", "2 b there", "3 a -", "4 a there"]);
    rig.rowcall(&["verify", "t"]).exits(0).says("rows compared: 2");

    copy.sql("UPDATE orders SET _deleted_at = NULL WHERE id = 1");
    rig.rowcall(&["verify", "t", "--repair"]).exits(0);
    rig.sql(rig.by_engine("DELETE FROM orders", "TRUNCATE orders", "TRUNCATE orders"));
    rig.sql("INSERT INTO orders VALUES (3, 'c')");
    rig.once().exits(0);
    assert_eq!(rows(copy), ["1 a -", "2 b -", "3 c there", "4 a -"]);
}

fn a_replay_adds_nothing_to_a_history(rig: Rig) {
    let url = rig.new_database();
    let copy = &mut App::connect(&url);
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT)");
    rig.configure(
        &(crate::followers::following("source = log\ntable = orders\nkeep = 1h") + &copying(&url, "history")),
    );
    rig.rowcall(&["install", "--all"]).exits(0);
    for statement in [
        "INSERT INTO orders VALUES (1, 'a')",
        "TRUNCATE orders",
        "INSERT INTO orders VALUES (1, 'b')",
        "UPDATE orders SET item = 'c'",
    ] {
        rig.sql(statement);
    }
    rig.once().exits(0);
    let before = copy.sql("SELECT * FROM orders ORDER BY item");
    assert_eq!(states(copy), ["1 a closed", "1 b closed", "1 c open"]);
    rig.rowcall(&["replay", "t", "--since", "1h"]).exits(0);
    rig.rowcall(&["run", "--once", "-D", "trigger.t.max-rows=1"]).exits(0).says("updates=1");
    assert_eq!(copy.sql("SELECT * FROM orders ORDER BY item"), before);
}
