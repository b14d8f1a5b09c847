//! Real data: the Chinook sample database, from the folder that `ROWCALL_CHINOOK` names.

use std::path::PathBuf;

use crate::rig::{App, Engine, Rig, Rows, Way, repository, until};

cases!(native_with_tools: chinook_copy_of_all_eleven_tables_agrees_row_for_row_and_follows_changes);

cases!(postgres: chinook_gives_the_same_xml_over_odbc_and_jdbc);
cases!(given: chinook_gives_the_same_xml_as_postgres);

pub const TABLES: [&str; 11] = [
    "Album",
    "Artist",
    "Customer",
    "Employee",
    "Genre",
    "Invoice",
    "InvoiceLine",
    "MediaType",
    "Playlist",
    "PlaylistTrack",
    "Track",
];

pub fn load(rig: &Rig) {
    let folder = PathBuf::from(
        std::env::var_os("ROWCALL_CHINOOK").expect("ROWCALL_CHINOOK names the folder of Chinook's dumps"),
    );
    let dump =
        std::fs::read_to_string(folder.join(format!("Chinook_{}.sql", rig.by_engine("Sqlite", "PostgreSql", "MySql"))))
            .unwrap();
    // The dumps begin by making a database of their own.
    rig.sql(&dump[dump.find("CREATE TABLE").unwrap()..]);
}

/// PostgreSQL's edition has `invoice_line` for `InvoiceLine`.
pub fn named(rig: &Rig, text: &str) -> String {
    if rig.engine != Engine::Postgres {
        return text.into();
    }
    let pairs = [' '].into_iter().chain(text.chars()).zip(text.chars());
    pairs
        .flat_map(|(before, c)| {
            (before.is_lowercase() && c.is_uppercase()).then_some('_').into_iter().chain(c.to_lowercase())
        })
        .collect()
}

/// The settings of a trigger that copies `table` with the sample script.
pub fn copying(rig: &Rig, table: &str, settings: &str) -> String {
    let key = named(rig, &if table == "PlaylistTrack" { "PlaylistId,TrackId".into() } else { format!("{table}Id") });
    let script = repository("scripts/sync-sqlite.py");
    let lines = format!(
        "connection = db\ntable = {}\nevents = insert, update, delete\ninterval = 0.1\nscript = {}\nargs = copy.db --key {key}\n{settings}",
        named(rig, table),
        script.display()
    );
    lines.lines().map(|line| format!("/trigger.{table}.{line}\n")).collect()
}

/// Leaves out the rig's own trigger.
pub const NO_OTHER: &str = "connection\nscript\ninterval\nretry-max-delay\n";

/// The table's rows that meet `condition`, and the copy's.
pub fn both(rig: &Rig, table: &str, condition: &str) -> (Rows, Rows) {
    let table = named(rig, table);
    let mut copy = App::connect(&format!("sqlite:{}", rig.path("copy.db").display()))
        .try_sql(&format!("SELECT * FROM {table}"))
        .unwrap_or_default();
    let mut source = rig.sql(&format!("SELECT * FROM {table} WHERE {condition}"));
    for row in &mut source {
        row.truncate(copy.first().map_or(0, Vec::len));
        for time in row.iter_mut().flatten().filter(|cell| rig.engine != Engine::Sqlite && cell.ends_with(" 00:00:00"))
        {
            *time = time.replace(' ', "T");
        }
    }
    source.sort();
    copy.sort();
    (source, copy)
}

fn chinook_copy_of_all_eleven_tables_agrees_row_for_row_and_follows_changes(rig: Rig) {
    load(&rig);
    for table in TABLES {
        rig.sql(&named(&rig, &format!("ALTER TABLE {table} ADD status INTEGER NOT NULL DEFAULT 1")));
    }
    let triggers = TABLES.map(|table| copying(&rig, table, "status-column = status")).concat();
    // Eleven scripts at once can starve a runner for longer than the tests' usual lease allows.
    rig.configure(&format!("{NO_OTHER}{triggers}\n/ledger.lease-seconds = 30"));
    let start = std::time::Instant::now();
    rig.once().exits(0);
    let (took, mut rows) = (start.elapsed(), 0);
    for table in TABLES {
        let (source, copy) = both(&rig, table, "status = 0");
        assert!(source == copy, "{table} differs");
        rows += copy.len();
    }
    assert_eq!(rows, 15_607);
    eprintln!("{:?}: {rows} rows of 11 tables in {took:.2?}", rig.engine);

    let runner = rig.start();
    rig.sql(&named(&rig, "UPDATE Track SET Name = 'renamed', UnitPrice = 1.25, status = 2 WHERE TrackId <= 100"));
    rig.sql(&named(&rig, "UPDATE PlaylistTrack SET status = 3 WHERE TrackId <= 10"));
    for table in ["Track", "PlaylistTrack"] {
        until(
            "the copy follows",
            || matches!(both(&rig, table, "status IN (0, 2)"), (source, copy) if source == copy && source.len() > 3500),
        );
    }
    runner.stop();
    assert_eq!(rig.numbers(&named(&rig, "SELECT COUNT(*) FROM PlaylistTrack WHERE status = 4")), [28]);
}

/// Each table's XML, once all its rows are marked.
fn payloads(rig: &Rig, postgres: &Rig) -> [String; 11] {
    rig.executable("keep.sh", "#!/bin/sh\ncat >\"$ROWCALL_TRIGGER.xml\"\n");
    for table in TABLES {
        rig.sql(&named(postgres, &format!("UPDATE {table} SET status = 1")));
        rig.write(&format!("{table}.xml"), "");
    }
    let triggers = TABLES.map(|table| copying(postgres, table, "status-column = status\nscript = keep.sh")).concat();
    rig.configure(&format!("{NO_OTHER}{triggers}\n/ledger.lease-seconds = 30"));
    rig.once().exits(0);
    let payloads = TABLES.map(|table| rig.read(&format!("{table}.xml")));
    assert_eq!(payloads.concat().matches("<row>").count(), 15_607);
    payloads
}

fn load_with_statuses(rig: &Rig) {
    load(rig);
    for table in TABLES {
        rig.sql(&named(rig, &format!("ALTER TABLE {table} ADD status INTEGER")));
    }
}

fn chinook_gives_the_same_xml_over_odbc_and_jdbc(mut rig: Rig) {
    load_with_statuses(&rig);
    let native = payloads(&rig, &rig);
    for way in
        [Way::Jdbc].into_iter().chain([Way::Odbc, Way::OdbcGeneric].into_iter().filter(|_| cfg!(feature = "odbc")))
    {
        rig.way = way;
        assert!(payloads(&rig, &rig) == native, "{way:?} differs");
    }
}

/// Makes PostgreSQL's `table` in the given database, with its key and its rows.
fn carry_over(postgres: &Rig, rig: &Rig, table: &str) {
    let ask = |query: &str| Vec::from_iter(postgres.sql(query).into_iter().flatten().flatten());
    let (text, time) = match rig.engine.vendor().unwrap().as_str() {
        "sqlserver" => ("nvarchar", "datetime2"),
        "oracle" => ("nvarchar2", "timestamp"),
        _ => ("varchar", "timestamp"),
    };
    let columns = ask(&format!(
        "SELECT attname || ' ' || format_type(atttypid, atttypmod) || CASE WHEN attnotnull THEN ' NOT NULL' ELSE '' END FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum"
    ));
    let key = ask(&format!(
        "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = '{table}'::regclass AND contype = 'p'"
    ));
    let definition = columns.join(", ").replace("character varying", text).replace("timestamp without time zone", time);
    rig.sql(&format!("CREATE TABLE {table} ({definition}, {})", key[0]));
    let literal = |(column, cell): (&String, Option<String>)| match cell {
        None => "NULL".into(),
        Some(cell) if column.contains("varying") => format!("N'{}'", cell.replace('\'', "''")),
        Some(cell) if column.contains("timestamp") => {
            format!("{} '{cell}'", if time == "timestamp" { time } else { "" })
        }
        Some(number) => number,
    };
    let rows = postgres.sql(&format!("SELECT * FROM {table}")).into_iter();
    rig.insert(table, rows.map(|row| format!("({})", Vec::from_iter(columns.iter().zip(row).map(literal)).join(", "))));
}

fn chinook_gives_the_same_xml_as_postgres(rig: Rig) {
    let postgres = Rig::new(Engine::Postgres, Way::Native, false);
    load_with_statuses(&postgres);
    for table in TABLES {
        carry_over(&postgres, &rig, &named(&postgres, table));
    }
    for ((given, wanted), table) in payloads(&rig, &postgres).iter().zip(payloads(&postgres, &postgres)).zip(TABLES) {
        assert!(*given == wanted, "{table} differs");
    }
}
