//! A store that refuses.

use std::process::Command;

use crate::rig::{Lake, Rig, until};

cases!(tools:
    s3_holds_the_rows_until_its_keys_are_renewed,
    azure_holds_the_rows_under_a_wrong_key,
    a_full_disk_holds_the_rows_and_shows_no_part_of_a_file,
    init_writes_a_folder_a_bucket_and_a_container,
);

fn s3_holds_the_rows_until_its_keys_are_renewed(rig: Rig) {
    let lake = Lake::new(&rig, "s3");
    rig.orders(&[1]);
    rig.trigger(&format!("{}files.url = s3://other/raw", lake.settings()));
    rig.rowcall(&["check"]).exits(1).says("NoSuchBucket");
    rig.trigger(&format!("{}files.max-wait = 0\nstatus.failed = 9\nmax-attempts = 1", lake.settings()));
    rig.rowcall(&["check"]).exits(0);
    assert!(lake.files().is_empty());

    let keys = |more: &str| {
        rig.write("keys", format!("[default]\naws_access_key_id = admin\naws_secret_access_key = {more}\n"))
    };
    rig.set_variable("AWS_ACCESS_KEY_ID", "");
    rig.set_variable("AWS_SHARED_CREDENTIALS_FILE", "keys");
    keys("hunter2-wrong");
    rig.rowcall(&["check"]).exits(1).says("SignatureDoesNotMatch").never_says("hunter2");
    keys("secret-of-the-store\naws_session_token = hunter2-expired");
    let runner = rig.start();
    until("it says why", || rig.rowcall(&["status"]).out.contains("token"));
    keys("secret-of-the-store");
    rig.until_statuses(&[0]);
    runner.stop().never_says("hunter2");
    assert_eq!(lake.changes(), ["insert 1 tea"]);
}

fn azure_holds_the_rows_under_a_wrong_key(rig: Rig) {
    let lake = Lake::new(&rig, "az");
    rig.orders(&[1]);
    rig.trigger(&format!("{}status.failed = 9\nmax-attempts = 1", lake.settings()));
    rig.set_variable("AZURE_STORAGE_KEY", "aHVudGVyMg==");
    rig.rowcall(&["check"]).exits(1).says("AuthorizationFailure").never_says("aHVudGVyMg");
    rig.once().exits(1).says("AuthorizationFailure");
    assert_eq!(rig.statuses(), [1]);
    rig.set_variable("AZURE_STORAGE_CONNECTION_STRING", "AccountName=shop;AccountKey=c2VjcmV0LW9mLXRoZS1zdG9yZQ==");
    rig.rowcall(&["check"]).exits(0);
    rig.once().exits(0);
    assert_eq!((lake.changes(), lake.files().len()), (vec!["insert 1 tea".into()], 1));
}

/// A limit on a file's size fails a write halfway, as a full disk does.
fn a_full_disk_holds_the_rows_and_shows_no_part_of_a_file(rig: Rig) {
    let lake = Lake::new(&rig, "folder");
    rig.orders(&[1]);
    rig.sql("UPDATE orders SET item = hex(randomblob(4000000))");
    rig.configure(&format!(
        "source = cursor\ntable = orders\ncursor.start = beginning\npark = true\nmax-attempts = 1\n{}",
        lake.settings()
    ));
    let own = rig.command(&["run", "--once"]);
    let mut limited = Command::new("bash");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 2000; exec \"$@\"", "-"]).arg(own.get_program()).args(own.get_args());
    limited.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
    crate::rig::Ended::from(limited.output().unwrap()).exits(1).says("File too large");
    assert!(lake.files().is_empty() && lake.fetched().join(".incomplete").read_dir().unwrap().next().is_none());
    rig.once().exits(0);
    assert_eq!(lake.rows()[0].get("item").len(), 8_000_000);
}

fn init_writes_a_folder_a_bucket_and_a_container(rig: Rig) {
    for (name, to, written) in
        [("a", "lake", "/lake\n"), ("b", "s3://lake/raw", "= s3://lake/raw"), ("c", "az://lake", "= az://lake")]
    {
        rig.sql(&format!("CREATE TABLE {name} (id INTEGER PRIMARY KEY); INSERT INTO {name} VALUES (1)"));
        rig.rowcall(&["init", "--url", &rig.url, "--table", name, "--deletes", "--to", to]).exits(0);
        assert!(rig.read(&format!("{name}.properties")).contains(written));
    }
    rig.rowcall(&["install", "a"]).exits(0);
    rig.rowcall(&["backfill", "a"]).exits(0);
    assert_eq!(
        Lake::query(&format!("SELECT id FROM '{}'", rig.path("lake/main.a/*/*.parquet").display())),
        [[Some("1".into())]]
    );
    rig.rowcall(&["init", "--url", &rig.url, "--table", "a", "--name", "d", "--to", "copy.db"])
        .exits(2)
        .says("sqlite:copy.db");
}
