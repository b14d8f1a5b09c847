//! Keys of any type, collation and character set page in the database's order, and find their rows.

use crate::rig::{Cell, Engine, Rig, numbered, text};

cases!(native_both_claims: rows_with_random_keys_each_arrive_once);
cases!(native: backfill_reaches_rows_with_null_in_their_key);
cases!(mysql: text_that_unicode_lacks_arrives_as_bytes_on_mysql);
cases!([postgres, bridged_postgres]: text_that_unicode_lacks_arrives_as_bytes_on_postgres);
cases!(postgres: floats_are_exact_whatever_the_servers_settings);

/// A column's type, and values for it that its collation tells apart.
type KeyType = (&'static str, &'static [&'static str]);

const WORDS: &[&str] = &["'a'", "'B'", "'é1'", "'_z'", "'10'", "'9'", "''", "' x'", "'a''\\\\,\"'"];

const SQLITE: &[KeyType] = &[
    ("TEXT", WORDS),
    ("TEXT COLLATE NOCASE", WORDS),
    ("TEXT COLLATE RTRIM", WORDS),
    ("TEXT", &["CAST(x'ff' AS TEXT)", "'a'", "CAST(x'61e9' AS TEXT)"]),
    ("", &["1", "1.5", "'1'", "x'01'", "-9e999", "'a'"]),
    ("NUMERIC", &["1", "0.1", "'x'", "9007199254740993"]),
    ("BLOB", &["x''", "x'00'", "x'ff'"]),
];

const POSTGRES: &[KeyType] = &[
    ("text COLLATE linguistic", WORDS),
    ("char(9)", WORDS),
    ("colour", &["'red'", "'green'", "'blue'"]),
    ("numeric", &["'NaN'", "1.50", "-2", "1e30"]),
    ("real", &["'NaN'", "0.1", "'-Infinity'", "1e-40"]),
    ("timetz", &["'09:30+02'", "'01:00+09'", "'23:00-05'"]),
    ("timestamptz", &["'infinity'", "'0044-03-15 12:00 BC'", "'2024-03-01 09:30:00.25'", "'12345-01-01'"]),
    ("date", &["'-infinity'", "'0044-03-15 BC'", "'2024-03-01'"]),
    ("interval", &["'1 mon'", "'-1 day 2 hours'", "'25 hours'"]),
    ("inet", &["'10.0.0.1'", "'9.0.0.0/8'", "'::1'"]),
    ("int[]", &["'{10}'", "'{9,NULL}'", "'{}'"]),
    ("bit varying", &["B'1'", "B'01'", "B'010'"]),
    ("bytea", &["''", "'\\x00'", "'\\xff5c'"]),
    ("boolean", &["true", "false"]),
    ("money", &["'10'", "'-9.5'"]),
    ("jsonb", &["'10'", "'9'", "'\"a\"'", "'{\"a\": [1]}'"]),
];

/// In a database in EUC-JP: a user-defined character, two codes for one symbol, and plain text.
const POSTGRES_EUC_JP: &[KeyType] = &[(
    "text",
    &[
        "convert_from('\\xf5a1', 'EUC_JP')",
        "convert_from('\\xadf0', 'EUC_JP')",
        "convert_from('\\xa2e2', 'EUC_JP')",
        "'茶'",
        "'a'",
    ],
)];

const POSTGRES_SQL_ASCII: &[KeyType] =
    &[("varchar(9)", &["convert_from('\\x636166e9', 'SQL_ASCII')", "'café'", "'a'"])];

const MYSQL: &[KeyType] = &[
    ("VARCHAR(9) COLLATE utf8mb4_unicode_ci", WORDS),
    ("CHAR(9) CHARACTER SET latin1 COLLATE latin1_german2_ci", WORDS),
    ("VARCHAR(9) CHARACTER SET utf16", WORDS),
    ("VARCHAR(9) CHARACTER SET cp932", &["x'ed40'", "x'fa5c'", "x'8790'", "x'81e0'", "'茶'", "'a'"]),
    ("VARCHAR(9) CHARACTER SET sjis COLLATE sjis_bin", &["x'fbfc8740'", "'??'", "x'815f'", "x'5c'", "'茶'"]),
    ("VARCHAR(9) CHARACTER SET eucjpms", &["x'adf0'", "x'a2e2'", "x'f5a1'", "'a'"]),
    ("ENUM('red','green','it''s','blue')", &["'red'", "'green'", "'it''s'", "'blue'"]),
    ("ENUM('🍵','🍚','a') COLLATE utf8mb4_bin", &["'🍵'", "'🍚'", "'a'"]),
    ("SET('z','y','x')", &["''", "'z'", "'x'", "'z,y'"]),
    ("BIT(9)", &["b'1'", "b'100000000'", "b'10'"]),
    ("BIGINT UNSIGNED", &["18446744073709551615", "18446744073709551614", "1"]),
    ("DECIMAL(30,2)", &["1234567890123456789012345.01", "1234567890123456789012345.02", "-1"]),
    ("FLOAT", &["0.1", "1234567", "1234568", "-1e30"]),
    ("TIME(2)", &["'-838:59:58'", "'100:00:00'", "'09:00:00.25'"]),
    ("TIMESTAMP(3)", &["'2024-03-01 09:30:00.25'", "'2024-03-01 09:30:00'", "'1980-01-01'"]),
    ("YEAR", &["0", "1999", "2024"]),
    ("VARBINARY(9)", &["x''", "x'00'", "x'ff5c'", "x'20'"]),
];

fn use_encoding(rig: &mut Rig, encoding: &str) {
    rig.move_to(rig.new_database_with(&format!("TEMPLATE template0 ENCODING '{encoding}'")));
}

/// Each type leads a key once, with a random other after it.
fn rows_with_random_keys_each_arrive_once(mut rig: Rig) {
    let mut rng = fastrand::Rng::with_seed(crate::rig::seed());
    if rig.engine != Engine::Postgres {
        let types = rig.by_engine(SQLITE, &[], MYSQL);
        return types.iter().for_each(|first| each_arrives_once(&rig, *first, types, &mut rng));
    }
    for (encoding, types) in [("UTF8", POSTGRES), ("EUC_JP", POSTGRES_EUC_JP), ("SQL_ASCII", POSTGRES_SQL_ASCII)] {
        use_encoding(&mut rig, encoding);
        rig.sql("CREATE TYPE colour AS ENUM ('red', 'green', 'blue')");
        // Not every build has ICU.
        rig.sql(
            r#"DO $$ BEGIN CREATE COLLATION linguistic FROM "und-x-icu";
               EXCEPTION WHEN undefined_object THEN CREATE COLLATION linguistic FROM "C"; END $$"#,
        );
        types.iter().for_each(|first| each_arrives_once(&rig, *first, types, &mut rng));
    }
}

fn each_arrives_once(rig: &Rig, first: KeyType, types: &[KeyType], rng: &mut fastrand::Rng) {
    // More than one page of a backfill.
    const ROWS: i64 = 1100;
    let second = types[rng.usize(..types.len())];
    let what = format!("a key of {} and {}", first.0, second.0);
    rig.sql(&format!(
        "CREATE TABLE orders (n INTEGER NOT NULL, a {} NOT NULL, b {} NOT NULL, status INTEGER, PRIMARY KEY (a, b, n))",
        first.0, second.0
    ));
    let mut value = |values: &[&'static str]| values[rng.usize(..values.len())];
    rig.insert("orders", (1..=ROWS).map(|n| format!("({n}, {}, {}, 0)", value(first.1), value(second.1))));
    let arrives_once = |source: &str| {
        rig.once().exits(0);
        assert_eq!(rig.sorted_ids(), numbered(ROWS), "{source} with {what}");
        rig.forget_firings();
    };
    rig.trigger("max-rows = 300\ncolumns = n");
    rig.rowcall(&["backfill", "t"]).exits(0).says(&format!("Marked {ROWS} rows"));
    arrives_once("status");
    assert_eq!(rig.numbers("SELECT COUNT(*) FROM orders WHERE status <> 0"), [0], "{what}");
    if !rig.optimistic {
        let ledger = format!("/ledger.url = sqlite:{}.db", fastrand::u64(..));
        // A cursor that begins with a time holds back the rows that are dated far ahead.
        let columns = if first.0 == "timestamptz" { "cursor.columns = status, a" } else { "" };
        let cursor = "source = cursor\ntable = orders\ncursor.start = beginning\nmax-rows = 300";
        rig.configure(&format!("{cursor}\n{columns}\n{ledger}"));
        arrives_once("cursor");
        rig.configure("source = queue\ntable = orders\nmax-rows = 300");
        arrives_once("queue");
        assert_eq!(rig.numbers("SELECT COUNT(*) FROM orders"), [0], "{what}");
    }
    rig.sql("DROP TABLE orders");
}

fn backfill_reaches_rows_with_null_in_their_key(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INTEGER, part INTEGER, status INTEGER)");
    rig.insert("orders", (1..=2500).map(|id| format!("({id}, {}, 0)", if id % 2 == 0 { "NULL" } else { "1" })));
    rig.trigger("key-columns = part, id");
    rig.rowcall(&["backfill", "t"]).exits(0).says("Marked 2500 rows");
    rig.once().exits(0);
    assert_eq!(rig.sorted_ids(), numbered(2500));
}

/// `values` go through a status column, a queue with no key, and a query.
fn arrive_everywhere(rig: &Rig, declared: &str, values: &[(&str, Cell)]) {
    let query = "query.sql = SELECT * FROM orders WHERE status = 1 ORDER BY id\nquery.after = UPDATE orders SET status = 0 WHERE ?note";
    let sources =
        ["table = orders\nstatus-column = status\nkey-columns = note", "source = queue\ntable = orders\norder-by = id"];
    for settings in sources.map(String::from).into_iter().chain([format!("source = query\n{query}")]) {
        rig.sql(&format!("CREATE TABLE orders (id INTEGER, note {declared}, status INTEGER)"));
        rig.insert("orders", (0..).zip(values).map(|(id, (value, _))| format!("({id}, {value}, 1)")));
        rig.configure(&settings);
        rig.once().exits(0);
        let mut rows = rig.delivered();
        rows.sort_by_key(crate::rig::Row::id);
        let notes: Vec<&Cell> = rows.iter().map(|row| &row.cells[1]).collect();
        assert_eq!(notes, values.iter().map(|(_, cell)| cell).collect::<Vec<_>>(), "{settings}");
        assert_eq!(rig.numbers("SELECT COUNT(*) FROM orders WHERE status <> 0"), [0], "{settings}");
        rig.sql("DROP TABLE orders");
        rig.forget_firings();
    }
}

fn text_that_unicode_lacks_arrives_as_bytes_on_mysql(rig: Rig) {
    let sjis =
        [("x'fbfc8740'", Cell::Bytes(vec![0xfb, 0xfc, 0x87, 0x40])), ("'茶?'", text("茶?")), ("NULL", Cell::Null)];
    arrive_everywhere(&rig, "VARCHAR(9) CHARACTER SET sjis", &sjis);
    arrive_everywhere(&rig, "VARCHAR(9) CHARACTER SET cp932", &[("x'ed40'", text("纊")), ("x'fa5c'", text("纊"))]);
}

fn text_that_unicode_lacks_arrives_as_bytes_on_postgres(mut rig: Rig) {
    for (encoding, lacking) in [("SQL_ASCII", "636166e9"), ("EUC_JP", "61f5a1"), ("WIN1252", "6181")] {
        use_encoding(&mut rig, encoding);
        let literal = format!("convert_from('\\x{lacking}', '{encoding}')");
        let values =
            [(&*literal, Cell::Bytes(hex::decode(lacking).unwrap())), ("'é'", text("é")), ("NULL", Cell::Null)];
        arrive_everywhere(&rig, "text", &values);
    }
}

fn floats_are_exact_whatever_the_servers_settings(rig: Rig) {
    let database = rig.url.rsplit('/').next().unwrap();
    rig.sql(&format!("ALTER DATABASE {database} SET extra_float_digits = 0"));
    arrive_everywhere(&rig, "float8[]", &[("'{0.6000000000000001}'", text("{0.6000000000000001}"))]);
}
