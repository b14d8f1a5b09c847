//! The samples in `properties/` and `scripts/`.

use crate::rig::{App, Ended, Rig, repository};

cases!(sqlite: the_sample_properties_append_to_a_csv_file_whose_cells_stay_text, the_sample_copy_follows_upserts_deletes_and_new_columns, the_starter_and_the_copy_report_bad_rows_also_as_workers, the_csv_sample_is_a_worker_too);

/// Runs rowcall on a copy of a sample, laid out as in the repository.
pub fn with_sample(rig: &Rig, sample: &str, args: &[&str]) -> Ended {
    if !rig.path("scripts").exists() {
        assert!(
            std::process::Command::new("cp")
                .arg("-r")
                .args([repository("properties"), repository("scripts"), rig.path("")])
                .status()
                .unwrap()
                .success()
        );
    }
    rig.command(args).env("ROWCALL_CONFIG", rig.path(sample)).env("SHOP_URL", &rig.url).output().unwrap().into()
}

fn the_sample_properties_append_to_a_csv_file_whose_cells_stay_text(rig: Rig) {
    rig.orders(&[1]);
    with_sample(&rig, "properties", &["run", "--once"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (-2, '=1+1', 2), (3, 'a,\"b\"', 3)");
    with_sample(&rig, "properties", &["run", "--once"]).exits(0);
    assert_eq!(rig.read("properties/orders.csv"), "id,item,status\r\n1,tea,1\r\n-2,'=1+1,2\r\n3,\"a,\"\"b\"\"\",3\r\n");
}

fn the_sample_copy_follows_upserts_deletes_and_new_columns(rig: Rig) {
    rig.orders(&[1, 1, 1]);
    rig.trigger(&format!("script = {}\nargs = copy.db --key id", repository("scripts/sync-sqlite.py").display()));
    rig.once().exits(0);
    rig.sql("ALTER TABLE orders ADD note TEXT; UPDATE orders SET note = 'new', status = id WHERE id > 1");
    rig.once().exits(0);
    let copy =
        App::connect(&format!("sqlite:{}", rig.path("copy.db").display())).sql("SELECT * FROM orders ORDER BY id");
    assert_eq!(copy, rig.sql("SELECT id, item, note FROM orders WHERE id < 3"));
}

fn the_starter_and_the_copy_report_bad_rows_also_as_workers(rig: Rig) {
    rig.orders(&[0, 0, 0]);
    rig.sql("UPDATE orders SET item = 'bad' WHERE id = 2");
    let mut init = rig.command(&["init", "--url", &rig.url, "--table", "orders", "--status-column", "status"]);
    Ended::from(init.env_remove("ROWCALL_CONFIG").output().unwrap()).exits(0);
    let refusing = "    if row['item'] == 'bad':\n        raise BadRow('CHECK failed')\n    # Your work";
    rig.executable("starter.py", &rig.read("properties/orders.py").replace("    # Your work", refusing));
    let mut copy = App::connect(&format!("sqlite:{}", rig.path("copy.db").display()));
    copy.sql("CREATE TABLE orders (id PRIMARY KEY, item CHECK (item <> 'bad'))");
    let sample = format!("{}\nargs = copy.db --key id", repository("scripts/sync-sqlite.py").display());
    for (script, worker) in [("starter.py", false), ("starter.py", true), (&sample, false), (&sample, true)] {
        rig.sql("UPDATE orders SET status = 1");
        rig.trigger(&format!(
            "script = {script}\nworker = {worker}\nmax-rows = 2\nstatus.failed = 9\nmax-attempts = 1"
        ));
        rig.once().exits(1).says("parked a row (CHECK").never_says("bad-data");
        assert_eq!(rig.statuses(), [0, 9, 0]);
    }
    assert_eq!(copy.numbers("SELECT id FROM orders ORDER BY id"), [1, 3]);
}

fn the_csv_sample_is_a_worker_too(rig: Rig) {
    rig.orders(&[1, 2]);
    let script = repository("scripts/append-csv.py");
    rig.trigger(&format!("script = {}\nargs = orders.csv\nworker = true\nmax-rows = 1", script.display()));
    rig.once().exits(0);
    assert_eq!(rig.read("orders.csv"), "id,item,status\r\n1,tea,1\r\n2,tea,2\r\n");
}
