//! What the files hold, and when they are written.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use super::{die_after_sending, install, sources};
use crate::rig::{Engine, Lake, Rig, until};

cases!(native_with_tools:
    each_change_is_a_row_and_another_key_is_a_delete_and_an_insert,
    a_repeat_keeps_its_number_and_numbers_grow_across_a_lost_ledger,
    a_trickle_makes_one_file_for_each_wait_and_a_flood_does_not_wait,
);
cases!(mysql: a_value_that_its_type_cannot_hold_has_a_file_of_its_own);
cases!(tools:
    each_class_of_value_in_an_sqlite_column_comes_back_as_it_was,
    json_lines_and_csv_are_read_back_in_each_compression,
    a_tables_name_stays_one_segment_and_its_columns_keep_clear_of_the_added_ones,
    a_wrong_setting_of_files_is_refused_with_its_line,
);

cases!(native_with_tools: a_renamed_column_is_a_gap_and_two_databases_do_not_share_a_folder);

fn a_renamed_column_is_a_gap_and_two_databases_do_not_share_a_folder(rig: Rig) {
    let lake = Lake::new(&rig, "folder");
    install(&rig, &format!("source = shadow\n{}", lake.settings()));
    rig.sql("INSERT INTO orders VALUES (1, 'tea')");
    rig.once().exits(0);
    rig.sql("ALTER TABLE orders RENAME COLUMN item TO article");
    rig.rowcall(&["install", "t"]).exits(0);
    rig.once();
    rig.rowcall(&["status"]).says("had another name").says("backfill");

    let own = rig.read("t.properties");
    let of_trigger =
        String::from_iter(own.lines().filter(|line| line.starts_with("trigger.")).map(|line| format!("{line}\n")));
    let elsewhere = rig.by_engine(
        "sqlite:other.db".into(),
        rig.url.replace("127.0.0.1", "localhost"),
        rig.url.replace("127.0.0.1", "localhost"),
    );
    rig.write(
        "u.properties",
        format!("connection.far.url = {elsewhere}\n")
            + &of_trigger.replace("trigger.t.", "trigger.u.").replace("= db", "= far"),
    );
    rig.rowcall(&["list-triggers"]).exits(2).says("give each its own folder");
}

fn each_change_is_a_row_and_another_key_is_a_delete_and_an_insert(mut rig: Rig) {
    for source in sources(&rig) {
        rig.start_afresh();
        let lake = Lake::new(&rig, "folder");
        install(&rig, &format!("source = {source}\nwhere = item <> 'gone'\n{}", lake.settings()));
        rig.sql(
            "INSERT INTO orders VALUES (1, 'tea'), (2, 'jam'), (3, 'nut'); UPDATE orders SET item = 'oat' WHERE id = 1",
        );
        rig.sql("UPDATE orders SET id = 4 WHERE id = 2; DELETE FROM orders WHERE id = 1; UPDATE orders SET item = 'gone' WHERE id = 3");
        rig.once().exits(0);
        let changes = [
            "insert 1 tea",
            "insert 2 jam",
            "insert 3 nut",
            "update 1 oat",
            "delete 2 jam",
            "insert 4 jam",
            "delete 1 oat",
            "delete 3 nut",
        ];
        assert_eq!(lake.changes(), changes);
        let rows = lake.rows();
        assert_eq!(std::collections::HashSet::<_>::from_iter(rows.iter().map(|row| row.get("_id"))).len(), 8);
        assert!(
            rows.iter().all(|row| (row.get("_committed_at") != "-") == (*source == "log") && row.get("_absent") == "-")
        );
        let schema = rig.by_engine("main", "public", rig.url.rsplit('/').next().unwrap());
        let today = jiff::Timestamp::now().strftime("%Y-%m").to_string();
        let [file] = &lake.files()[..] else { panic!("{:?}", lake.files()) };
        assert!(file.starts_with(&format!("{schema}.orders/date={today}")), "{file}");
        assert_eq!(lake.fetched().join(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        if rig.engine == Engine::Postgres || *source == "log" {
            rig.sql("TRUNCATE orders");
            rig.once().exits(0);
            assert_eq!(lake.changes()[8..], ["truncate - -"]);
        }
    }
}

fn a_repeat_keeps_its_number_and_numbers_grow_across_a_lost_ledger(rig: Rig) {
    let lake = Lake::new(&rig, "folder");
    install(&rig, &format!("/ledger.lease-seconds = 1\n{}", lake.settings()));
    rig.sql("INSERT INTO orders VALUES (1, 'a'); UPDATE orders SET item = 'b'");
    die_after_sending(&rig);
    rig.sql("UPDATE orders SET item = 'c'");
    // Now in other batches than the first time.
    rig.rowcall(&["run", "--once", "-D", "trigger.t.max-rows=1"]).exits(0);
    let rows = lake.rows();
    assert_eq!(lake.changes(), ["insert 1 a", "insert 1 a", "update 1 b", "update 1 b", "update 1 c"]);
    for pair in rows.chunks_exact(2) {
        assert_eq!((pair[0].sequence(), pair[0].get("_id")), (pair[1].sequence(), pair[1].get("_id")));
    }

    rig.rowcall(&["uninstall", "t"]).exits(0);
    rig.forget_state();
    rig.sql("UPDATE orders SET item = 'd'");
    rig.rowcall(&["install", "t"]).exits(0);
    rig.rowcall(&["backfill", "t"]).exits(0);
    let rows = lake.rows();
    assert_eq!(lake.changes()[5..], ["insert 1 d"]);
    assert_eq!(&rows[5].file, lake.files().last().unwrap());
}

fn a_trickle_makes_one_file_for_each_wait_and_a_flood_does_not_wait(mut rig: Rig) {
    for source in rig.by_engine(&["status"][..], &["status", "log"], &["log"]) {
        rig.start_afresh();
        let lake = Lake::new(&rig, "folder");
        rig.orders(&[]);
        let own = if *source == "status" { "status-column = status" } else { "" };
        let settings = format!("source = {source}\n{own}\nmax-rows = 500\n{}", lake.settings());
        install(&rig, &format!("{settings}files.max-wait = 2"));
        let runner = rig.start();
        let began = Instant::now();
        for id in 1..=50 {
            rig.sql(&format!("INSERT INTO orders VALUES ({id}, 'tea', 1)"));
            std::thread::sleep(Duration::from_millis(100));
        }
        until("all have arrived", || lake.rows().len() == 50);
        let files = lake.files().len() as u64;
        assert!((1..=began.elapsed().as_secs() / 2 + 1).contains(&files), "{files} files in {:?}", began.elapsed());
        runner.stop();

        install(&rig, &format!("{settings}files.max-wait = 1h"));
        let runner = rig.start();
        rig.insert("orders", (51..=650).map(|id| format!("({id}, 'tea', 1)")));
        until("a full batch has gone", || lake.rows().len() >= 550);
        assert_eq!(lake.rows().len(), 550);
        rig.rowcall(&["status", "--strict"]).exits(0);
        rig.rowcall(&["fire", "t"]).exits(0);
        until("the rest has gone", || lake.rows().len() == 650);
        runner.stop();
    }
}

/// Each value of `column` with its type.
fn typed(lake: &Lake, column: &str) -> Vec<String> {
    lake.rows().iter().map(|row| format!("{} {}", row.types[column], row.get(column))).collect()
}

fn a_value_that_its_type_cannot_hold_has_a_file_of_its_own(rig: Rig) {
    let lake = Lake::new(&rig, "folder");
    rig.sql("CREATE TABLE orders (id BIGINT UNSIGNED PRIMARY KEY, due DATE, narrow DECIMAL(38,2), wide DECIMAL(39,2))");
    install(&rig, &lake.settings());
    let nines = format!("{}.99", "9".repeat(36));
    rig.sql(&format!("SET sql_mode = ''; INSERT INTO orders VALUES (1, '2024-02-29', -{nines}, 9{nines}), (18446744073709551615, '0000-00-00', 0, 0)"));
    rig.once().exits(0);
    assert_eq!(typed(&lake, "id"), ["DECIMAL(20,0) 1", "DECIMAL(20,0) 18446744073709551615"]);
    assert_eq!(typed(&lake, "due"), ["DATE 2024-02-29", "VARCHAR 0000-00-00"]);
    assert_eq!(typed(&lake, "narrow")[0], format!("DECIMAL(38,2) -{nines}"));
    assert_eq!(typed(&lake, "wide")[0], format!("VARCHAR 9{nines}"));
    assert_eq!(lake.files().len(), 2);
}

fn each_class_of_value_in_an_sqlite_column_comes_back_as_it_was(rig: Rig) {
    let lake = Lake::new(&rig, "folder");
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, untyped, whole INTEGER)");
    install(&rig, &lake.settings());
    rig.sql("INSERT INTO orders VALUES (1, '1', 1), (2, 1, 1.5), (3, 1.0, 'one'), (4, x'31', x'ff')");
    rig.once().exits(0);
    assert_eq!(typed(&lake, "untyped"), ["VARCHAR 1", "BIGINT 1", "DOUBLE 1.0", "BLOB 31"]);
    assert_eq!(typed(&lake, "whole"), ["BIGINT 1", "VARCHAR 1.5", "VARCHAR one", "BLOB FF"]);
}

fn json_lines_and_csv_are_read_back_in_each_compression(rig: Rig) {
    rig.orders(&[0; 4]);
    rig.sql("UPDATE orders SET item = CASE id WHEN 1 THEN 'a,\"b\"' || char(10) || '茶' WHEN 2 THEN '' WHEN 3 THEN '=1+1' END");
    let csv = "read_csv('FILES', allow_quoted_nulls = false)";
    for (settings, ending, reader, third) in [
        ("files.compression = gzip", "parquet", "read_parquet('FILES')", "=1+1"),
        ("files.format = jsonl", "jsonl", "read_json('FILES')", "=1+1"),
        ("files.format = JSONL\nfiles.compression = gzip", "jsonl.gz", "read_json('FILES')", "=1+1"),
        ("files.format = csv", "csv", csv, "'=1+1"),
        ("files.format = csv\ncsv.formulas = keep\nfiles.compression = zstd", "csv.zst", csv, "=1+1"),
    ] {
        let lake = Lake::new(&rig, "folder");
        rig.trigger(&(lake.settings() + settings));
        rig.sql("UPDATE orders SET status = 2");
        rig.once().exits(0);
        let files = format!("{}/main.orders/*/*.{ending}", lake.fetched().display());
        let query =
            format!("SELECT item FROM {} WHERE _event = 'update' ORDER BY _sequence", reader.replace("FILES", &files));
        let items = [Some("a,\"b\"\n茶"), Some(""), Some(third), None].map(|item| vec![item.map(String::from)]);
        assert_eq!(Lake::query(&query), items, "{settings}");
    }
}

fn a_tables_name_stays_one_segment_and_its_columns_keep_clear_of_the_added_ones(rig: Rig) {
    let lake = Lake::new(&rig, "folder");
    rig.sql(r#"CREATE TABLE "../a/b" (_ID INTEGER PRIMARY KEY, status INTEGER); INSERT INTO "../a/b" VALUES (7, 1)"#);
    rig.trigger(&format!("table = \"../a/b\"\n{}", lake.settings()));
    rig.rowcall(&["check"]).exits(0).says("is named _ID_ there");
    rig.once().exits(0);
    assert!(lake.files()[0].starts_with("main.%2E%2E%2Fa%2Fb/date="), "{:?}", lake.files());
    assert_eq!((lake.rows()[0].get("_ID_"), lake.rows()[0].values.contains_key("status")), ("7", false));
}

fn a_wrong_setting_of_files_is_refused_with_its_line(rig: Rig) {
    for (settings, words) in [
        ("files.url = gs://lake", "give a folder, s3://"),
        ("files.url = az://lake/a?sig=hunter2", "AZURE_STORAGE_SAS_TOKEN"),
        ("files.format = avro", "choose from parquet"),
        ("files.endpoint = http://127.0.0.1:1", "s3:// or az://"),
        ("csv.formulas = keep", "`files.format = csv`"),
        ("max-bytes = 1 MiB", "`files.max-bytes`"),
        ("order-key = id\nconcurrency = 2", "one firing at a time"),
        ("events = insert, schema", "only `source = log` and `shadow`"),
    ] {
        rig.trigger(&format!("script\nfiles.url = lake\n{settings}"));
        rig.rowcall(&["check"]).exits(2).says("t.properties:").says(words).never_says("hunter2");
    }
}
