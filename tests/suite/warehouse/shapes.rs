//! A copy's types and indexes.

use super::install;
use crate::rig::{App, Rig};

cases!(native:
    a_copy_in_the_same_kind_of_database_has_its_sources_types_or_those_that_are_chosen,
    the_sources_plain_indexes_come_after_the_first_load,
);

fn copying(rig: &Rig) -> (String, App) {
    let url = rig.new_database();
    (format!("script\n/connection.far.url = {url}\ncopy.connection = far\n"), App::connect(&url))
}

fn types(rig: &Rig, app: &mut App) -> Vec<String> {
    let query = rig.by_engine(
        "SELECT type FROM pragma_table_info('orders')",
        "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum > 0 ORDER BY attnum",
        "SELECT CAST(COLUMN_TYPE AS CHAR) FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 'orders' ORDER BY ORDINAL_POSITION",
    );
    app.sql(query).into_iter().flatten().flatten().map(|declared| declared.to_lowercase()).collect()
}

fn a_copy_in_the_same_kind_of_database_has_its_sources_types_or_those_that_are_chosen(rig: Rig) {
    let (copying, copy) = &mut copying(&rig);
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, item VARCHAR(3), count SMALLINT, total DECIMAL(6,2), code INTEGER)");
    rig.configure(&format!("source = shadow\ntable = orders\n{copying}copy.types.cod = varchar(9)"));
    rig.rowcall(&["install", "t"]).exits(1).says("t.properties:").says("did you mean `code`");
    install(&rig, &format!("{copying}copy.types.Code = varchar(9)"));
    let chosen = rig.by_engine("varchar(9)", "character varying(9)", "varchar(9)");
    assert_eq!(types(&rig, copy), [&types(&rig, &mut rig.app())[..4], &[chosen.into()]].concat());

    rig.sql(rig.by_engine(
        "",
        "ALTER TABLE orders ALTER item TYPE varchar(30), ALTER count TYPE integer, ALTER total TYPE numeric(5,3)",
        "ALTER TABLE orders MODIFY item VARCHAR(30), MODIFY count INTEGER, MODIFY total DECIMAL(5,3)",
    ));
    rig.sql("INSERT INTO orders VALUES (1, 'longer than it was', 100000, 1.125, 7)");
    rig.once().exits(0);
    rig.rowcall(&["verify", "t"]).exits(0).says("rows compared: 1; differences: 0");
    assert_eq!((&types(&rig, copy)[1], types(&rig, copy)[4].as_str()), (&types(&rig, &mut rig.app())[1], chosen));
}

fn the_sources_plain_indexes_come_after_the_first_load(rig: Rig) {
    let (copying, copy) = &mut copying(&rig);
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, item VARCHAR(300), code INTEGER, secret INTEGER); INSERT INTO orders VALUES (1, 'a', 1, 1)");
    rig.sql("CREATE UNIQUE INDEX one ON orders (code, item); CREATE INDEX two ON orders (secret)");
    rig.sql(rig.by_engine(
        "CREATE INDEX three ON orders (lower(item))",
        "CREATE INDEX three ON orders (item) WHERE code > 0",
        "CREATE FULLTEXT INDEX three ON orders (item)",
    ));
    install(&rig, &format!("{copying}copy.indexes = true\nexclude-columns = secret"));
    let query = rig.by_engine(
        r#"SELECT c.name FROM pragma_index_list('orders') i, pragma_index_info(i.name) c WHERE NOT i."unique""#,
        "SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indexrelid WHERE indrelid = 'orders'::regclass AND NOT indisunique ORDER BY attnum",
        "SELECT CAST(COLUMN_NAME AS CHAR) FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() AND NON_UNIQUE ORDER BY SEQ_IN_INDEX",
    );
    let mut indexed = || Vec::from_iter(copy.sql(query).into_iter().flatten().flatten());
    rig.once().exits(0);
    assert!(indexed().is_empty());
    for _ in 0..2 {
        rig.rowcall(&["backfill", "t"]).exits(0);
        assert_eq!(indexed(), ["code", "item"]);
    }
}
