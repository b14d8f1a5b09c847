//! The search finds a key as the database's own client prints it, and no other.

use std::process::Command;

use serde_json::Value;

use super::{ask, start_serving};
use crate::rig::{Ended, Engine, Rig, seed};

cases!(native_with_tools: a_status_column_finds_each_sent_key_and_no_twin, a_shadow_finds_each_sent_key_and_no_twin);
cases!(servers: the_log_finds_each_sent_key_and_no_twin);

const PAIRS: usize = 4;

/// A key's columns, and pairs of literals for it: one that is sent, and one near it that is not.
struct DrawnTable {
    columns: Vec<&'static str>,
    pairs: Vec<[String; 2]>,
}

fn draw(rig: &Rig) -> Vec<DrawnTable> {
    let mut random = fastrand::Rng::with_seed(seed());
    let mut table = |columns: &[&'static str], pair: &dyn Fn(usize, u32) -> [String; 2]| DrawnTable {
        columns: columns.into(),
        pairs: (0..PAIRS).map(|n| pair(n, 1000 * (n as u32 + 1) + random.u32(..900))).collect(),
    };
    let text = rig.by_engine("TEXT", "TEXT", "VARCHAR(40) COLLATE utf8mb4_nopad_bin");
    let text = if is_mysql_itself(rig) { "VARCHAR(40) COLLATE utf8mb4_0900_bin" } else { text };
    let near_text = |n: usize, number: u32| match n {
        0 => [format!("'abc{number}'"), format!("'abc{number} '")],
        1 => [format!("'PIPE-{number}\"'"), format!("'PIPE-{number}'")],
        2 => [format!("'\"é,{number}\"'"), format!("'é,{number}'")],
        _ => [format!("'00{number}'"), format!("'{number}'")],
    };
    let time = |n: usize, number: u32| {
        let second = format!("2024-03-0{} 09:{:02}:00", n + 1, number % 60);
        let [sent, twin] = if n.is_multiple_of(2) { [".25", ".025"] } else { ["", ".001"] };
        [format!("'{second}{sent}'"), format!("'{second}{twin}'")]
    };
    let bytes =
        |number: u32| rig.by_engine(format!("x'41{number}'"), format!("'\\x41{number}'"), format!("x'41{number}'"));
    let mut tables = vec![
        table(&["BIGINT"], &|_, number| [format!("{number}"), format!("{number}0")]),
        table(&[text], &near_text),
        table(&["INTEGER", text], &|n, number| near_text(n, number).map(|text| format!("7, {text}"))),
        table(&["DECIMAL(12, 2)"], &|n, number| [format!("{number}.{}", n % 2 * 5), format!("{number}.0{}", n + 1)]),
        table(&[rig.by_engine("REAL", "DOUBLE PRECISION", "DOUBLE")], &|n, number| {
            [format!("{number}e{}", 9 * n), format!("{number}.5e{}", 9 * n)]
        }),
        table(&["CHAR(9)", "DATE"], &|_, number| [1, 2].map(|day| format!("'a{number}', '2024-03-0{day}'"))),
        table(&[rig.by_engine("TIMESTAMP", "TIMESTAMP", "DATETIME(6)")], &time),
        table(&["BOOLEAN", "INTEGER"], &|_, number| ["TRUE", "FALSE"].map(|flag| format!("{flag}, {number}"))),
    ];
    if rig.engine != Engine::Sqlite {
        tables.push(table(&[rig.by_engine("", "TIMESTAMPTZ", "TIMESTAMP(6)")], &time));
        tables.push(table(&[rig.by_engine("", "BYTEA", "VARBINARY(9)")], &|_, number| {
            [bytes(number), bytes(number + 1)]
        }));
    }
    if rig.engine == Engine::Postgres {
        let uuid = |number: u32, last| format!("'0b7e{number}-5d2f-4c8e-9a71-6f1c7c3e9b1{last}'");
        tables.push(table(&["UUID"], &|_, number| [uuid(number, 'a'), uuid(number, 'b')]));
        tables.push(table(&["NUMERIC"], &|_, number| [format!("{number}.000"), format!("{number}.001")]));
        tables.push(table(&["INET"], &|n, number| [32, 24].map(|bits| format!("'10.{n}.{}.0/{bits}'", number % 250))));
    }
    tables
}

fn is_mysql_itself(rig: &Rig) -> bool {
    rig.engine == Engine::Mysql && !rig.sql("SELECT VERSION()")[0][0].as_ref().unwrap().contains("MariaDB")
}

/// The rows of `query`, as the database's own client prints their cells.
fn as_printed(rig: &Rig, query: &str) -> Vec<Vec<String>> {
    let url = url::Url::parse(&rig.url).unwrap();
    let mut client = Command::new(rig.by_engine("sqlite3", "psql", "mariadb"));
    match rig.engine {
        Engine::Sqlite => client.args(["-separator", "\t", url.path(), query]),
        Engine::Postgres => client.env("PGTZ", "Asia/Tokyo").args(["-AtF", "\t", &rig.url, "-c", query]),
        _ => client
            .args(["--no-defaults", "--default-character-set=utf8mb4", "--binary-as-hex", "-NBr", "-h127.0.0.1"])
            .args([format!("-P{}", url.port().unwrap()), format!("-u{}", url.username())])
            .args([&format!("--password={}", url.password().unwrap_or_default()), &url.path()[1..], "-e", query]),
    };
    let printed = Ended::from(client.output().unwrap()).exits(0).out;
    printed.lines().map(|line| line.split('\t').map(String::from).collect()).collect()
}

/// `settings` are those of the triggers, and `trigger_of` names the one that has a table.
fn finds_each_sent_key_and_no_twin(rig: &Rig, settings: impl Fn(&str) -> String, trigger_of: impl Fn(&str) -> String) {
    let tables = draw(rig);
    let name = |number: usize| format!("k{number}");
    let key_of = |table: &DrawnTable| ["a", "b"][..table.columns.len()].join(", ");
    let insert = |which: usize| {
        for (number, table) in tables.iter().enumerate() {
            let status = 1 - which;
            rig.insert(&name(number), table.pairs.iter().map(|pair| format!("({}, {which}, {status})", pair[which])));
        }
    };
    for (number, table) in tables.iter().enumerate() {
        let columns = String::from_iter(
            ["a", "b"].iter().zip(&table.columns).map(|(name, own)| format!("{name} {own} NOT NULL, ")),
        );
        rig.sql(&format!(
            "CREATE TABLE {} ({columns}twin INTEGER, status INTEGER, PRIMARY KEY ({}))",
            name(number),
            key_of(table)
        ));
    }
    insert(1);
    let all = String::from_iter((0..tables.len()).map(|number| settings(&name(number))));
    rig.configure(&format!("connection\nscript\ninterval\nretry-max-delay\n/defaults.connection = db\n/defaults.script = script.sh\n/web.listen = 127.0.0.1:0\n{all}"));
    rig.rowcall(&["install", "--all"]).exits(0);
    insert(0);
    rig.once().exits(0);
    let (_runner, url) = start_serving(rig);
    for (number, table) in tables.iter().enumerate() {
        let table_name = name(number);
        let trigger = trigger_of(&table_name);
        let rows = as_printed(rig, &format!("SELECT twin, {} FROM {table_name} ORDER BY twin", key_of(table)));
        assert_eq!(rows.len(), 2 * PAIRS);
        for (place, row) in rows.iter().enumerate() {
            let wanted = if row[0] == "0" { "sent" } else { "unknown" };
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            query.extend_pairs(row[1..].iter().map(|cell| ("key", cell)));
            query.extend_pairs((trigger != table_name).then_some(("table", &table_name)));
            let page = ask(&format!("{url}/triggers/{trigger}?{}", query.finish()), &[]).1;
            let answer = page.split_once("id=\"answer\"").unwrap().1.split_once("</ul>").unwrap().0;
            let is_right =
                answer.matches("class=\"fate\"").count() == 1 && answer.contains(&format!(">{wanted}</span>"));
            let is_right = is_right && !answer.contains("no such row");
            assert!(is_right, "{:?} {row:?}: {answer}", table.columns);
            if place % PAIRS == 1 {
                let key = if trigger == table_name {
                    row[1..].join(",")
                } else {
                    format!("{table_name},{}", row[1..].join(","))
                };
                let answer: Value = rig.rowcall(&["history", &trigger, "--key", &key, "--answer", "--json"]).json();
                assert_eq!(answer["rows"][0]["state"], wanted, "{key}: {answer}");
            }
        }
    }
}

fn a_status_column_finds_each_sent_key_and_no_twin(rig: Rig) {
    let settings = |name: &str| format!("/trigger.{name}.table = {name}\n/trigger.{name}.status-column = status\n");
    finds_each_sent_key_and_no_twin(&rig, settings, str::to_owned);
}

fn a_shadow_finds_each_sent_key_and_no_twin(rig: Rig) {
    let settings = |name: &str| format!("/trigger.{name}.table = {name}\n/trigger.{name}.source = shadow\n");
    finds_each_sent_key_and_no_twin(&rig, settings, str::to_owned);
}

fn the_log_finds_each_sent_key_and_no_twin(mut rig: Rig) {
    // MySQL's client prints a TIMESTAMP in the server's zone.
    let _server = (rig.engine == Engine::Mysql).then(|| rig.on_private_server_with("--default-time-zone=+09:00"));
    let schema = rig.by_engine("", "public", rig.url.rsplit('/').next().unwrap());
    finds_each_sent_key_and_no_twin(&rig, |_| format!("source = log\ntable = {schema}.*\n"), |_| "t".into());
}
