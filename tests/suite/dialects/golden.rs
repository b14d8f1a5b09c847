//! Each dialect's whole SQL stands in `tests/golden`, for a DBA to read. `ROWCALL_BLESS=1` writes it anew.

use super::{logged, mimicking};
use crate::rig::{Rig, repository};
use crate::sources::ring::by_hand;

cases!([modes, access]: a_firing_of_each_source_runs_the_sql_on_file);
cases!(modes: install_prints_the_sql_on_file_and_runs_none);

const EVENTS: &str = "table = orders\nevents = insert, update, delete\n";

fn orders(rig: &Rig) {
    let integer = if rig.speaks("oracle") { "NUMBER(10)" } else { "INTEGER" };
    rig.sql(&format!("CREATE TABLE orders (id {integer} NOT NULL PRIMARY KEY, item VARCHAR(200), status {integer})"));
}

/// Two connections share a firing, so the order of its statements is not compared.
fn agrees(rig: &Rig, kind: &str, sql: &str) {
    let path = repository(&format!("tests/golden/{}.{kind}.sql", rig.engine.vendor().unwrap()));
    if std::env::var_os("ROWCALL_BLESS").is_some() {
        std::fs::write(&path, sql).unwrap();
    }
    let lines = |text: &str| {
        let mut lines = Vec::from_iter(text.lines().map(String::from));
        if kind == "firing" {
            lines.sort();
        }
        lines
    };
    let on_file = std::fs::read_to_string(&path).unwrap();
    assert!(lines(&on_file) == lines(sql), "{} differs; ROWCALL_BLESS=1 writes it anew:\n{sql}", path.display());
}

fn a_firing_of_each_source_runs_the_sql_on_file(rig: Rig) {
    orders(&rig);
    rig.sql("CREATE TABLE keyless (id INTEGER, item VARCHAR(200), status INTEGER)");
    rig.sql("CREATE TABLE changes (seq INTEGER NOT NULL PRIMARY KEY, op CHAR(1), id INTEGER)");
    rig.sql("INSERT INTO changes VALUES (1, 'I', 1)");
    by_hand(&mut rig.app());
    let mut sql =
        "-- What `rowcall run --once` sends for one waiting row: each statement once, as it first came.\n".to_owned();
    for settings in [
        "status-column = status",
        "status-column = status\nclaim = optimistic",
        "status-column = status\ntable = keyless",
        "source = queue\nevents",
        "source = queue\nevents\ntable = keyless",
        "source = cursor\nevents\ncursor.columns = id\ncursor.start = beginning",
        "source = query\nevents\ntable\nquery.sql = SELECT id FROM orders WHERE status = 1\nquery.after = UPDATE orders SET status = 0 WHERE ?id",
        "source = shadow\nshadow.managed = false\nshadow.table = changes\nshadow.event-column = op",
        "source = ring\nevents\nring.size = 5\nring.start = beginning",
    ] {
        for table in ["orders", "keyless"] {
            rig.sql(&format!("DELETE FROM {table}"));
            rig.sql(&format!("INSERT INTO {table} VALUES (1, 'tea', 1)"));
        }
        rig.forget_state();
        rig.write("sql.log", "");
        rig.configure(&format!(
            "{}/ledger.lease-seconds = 60\n/max.execution.number = 3\n{EVENTS}{settings}",
            mimicking(&rig, "log=sql.log")
        ));
        rig.once().exits(0);
        assert_eq!(rig.ids()[0], 1, "{settings}");
        sql += &format!("\n-- {}\n", Vec::from_iter(settings.lines().filter(|line| line.contains('='))).join("; "));
        let statements = logged(&rig);
        let first = (0..).zip(&statements).filter(|(place, statement)| !statements[..*place].contains(statement));
        sql.extend(
            first.filter(|(_, statement)| !statement.starts_with("--")).map(|(_, statement)| format!("{statement};\n")),
        );
    }
    agrees(&rig, "firing", &sql);
}

fn install_prints_the_sql_on_file_and_runs_none(rig: Rig) {
    orders(&rig);
    let mut sql = String::new();
    for settings in
        ["status-column = mark", "source = shadow\nshadow.when = new.id > 0", "source = ring\nring.size = 5"]
    {
        rig.configure(&format!("{EVENTS}{settings}"));
        let printed = rig.rowcall(&["install", "t", "--print"]).exits(0).out;
        assert!(printed.lines().next().unwrap().ends_with("has not been run on that engine."));
        rig.rowcall(&["install", "t"]).exits(1).says("--print");
        sql += &format!("-- ===== rowcall install --print, with {}\n{printed}\n", settings.replace('\n', "; "));
    }
    assert!(rig.app().try_sql("SELECT mark FROM orders").is_err());
    agrees(&rig, "install", &sql);
}
