//! Chinook into each kind of store, while much goes wrong.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::chinook::{TABLES, load, named};
use crate::rig::{App, Engine, Lake, Rig, Rows, repository, until};

cases!(native_with_tools: chinook_in_a_folder_ends_equal_to_its_source);
cases!(postgres: chinook_in_s3_ends_equal_to_its_source);
cases!(mysql: chinook_in_azure_ends_equal_to_its_source);

fn chinook_in_a_folder_ends_equal_to_its_source(rig: Rig) {
    ends_equal(&rig, "folder");
}

fn chinook_in_s3_ends_equal_to_its_source(rig: Rig) {
    ends_equal(&rig, "s3");
}

fn chinook_in_azure_ends_equal_to_its_source(rig: Rig) {
    ends_equal(&rig, "az");
}

fn write_until(rig: &Rig, done: &AtomicBool) -> impl FnOnce() + Send {
    let statements = [
        "UPDATE Track SET Name = 'take #', UnitPrice = 1.25 WHERE TrackId = #",
        "DELETE FROM PlaylistTrack WHERE TrackId = #",
        "INSERT INTO Artist VALUES (1000 + #, 'née #')",
        "UPDATE InvoiceLine SET InvoiceLineId = 9000 + # WHERE InvoiceLineId = #",
    ];
    let statements = statements.map(|statement| named(rig, statement));
    let url = rig.url.clone();
    move || {
        let mut app = App::connect(&url);
        for number in (1..).take_while(|_| !done.load(Relaxed)) {
            app.sql(&statements[number % 4].replace('#', &(number / 4 + 1).to_string()));
            std::thread::sleep(Duration::from_millis(25));
        }
    }
}

/// The query under "Read the newest state" in the guide, for another table.
fn newest_state(files: &str, key: &str) -> String {
    let guide = std::fs::read_to_string(repository("docs/guides/warehouse.md")).unwrap();
    let query = guide.split("```sql\n").nth(1).unwrap().split("```").next().unwrap().trim_end().trim_end_matches(';');
    query.replace("lake/*.orders", files).replace("PARTITION BY id", &format!("PARTITION BY {key}"))
}

fn sorted(rig: &Rig, mut rows: Rows) -> Rows {
    for cell in rows.iter_mut().flatten().flatten().filter(|_| rig.engine == Engine::Sqlite) {
        // SQLite prints a price as the float that it holds.
        *cell = cell.parse::<f64>().map_or(cell.clone(), |number| number.to_string());
    }
    rows.sort();
    rows
}

fn ends_equal(rig: &Rig, kind: &'static str) {
    load(rig);
    let lake = Lake::new(rig, kind);
    let defaults = lake.settings().replace("script\n", "").replace("files.", "/defaults.files.")
        + "/defaults.connection = db\n/defaults.max-rows = 700\n/defaults.files.max-wait = 0.3\n/defaults.interval = 0.2\n/defaults.retry-max-delay = 0.5\n";
    let triggers = match rig.engine {
        Engine::Sqlite => {
            TABLES.map(|table| format!("/trigger.{table}.source = shadow\n/trigger.{table}.table = {table}\n")).concat()
        }
        _ => "/trigger.all.source = log\n/trigger.all.table = *\n".into(),
    };
    rig.configure(&format!("{}{defaults}{triggers}/ledger.lease-seconds = 2", crate::chinook::NO_OTHER));
    rig.rowcall(&["install", "--all"]).exits(0);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(write_until(rig, &done));
        let trouble = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| load_through_trouble(rig, &lake, kind)));
        done.store(true, Relaxed);
        trouble.unwrap();
    });
    until("the rest is drained", || rig.once().code == Some(0));
    let root = lake.fetched();
    for table in TABLES {
        let key =
            named(rig, &if table == "PlaylistTrack" { "PlaylistId, TrackId".into() } else { format!("{table}Id") });
        let table = named(rig, table);
        let arrived = Lake::query(&newest_state(&format!("{}/*.{table}", root.display()), &key));
        let source = rig.sql(&format!("SELECT * FROM {table}"));
        assert!(sorted(rig, arrived) == sorted(rig, source), "{table} differs");
    }
    rig.rowcall(&["status"]).exits(0).never_says("gap");
}

fn load_through_trouble(rig: &Rig, lake: &Lake, kind: &str) {
    let look = || {
        for file in lake.files().iter().filter(|_| kind == "folder") {
            assert!(std::fs::read(lake.fetched().join(file)).unwrap().ends_with(b"PAR1"), "{file}");
        }
    };
    let mut runner = rig.start();
    let mut backfill = rig.spawn(&mut rig.command(&["backfill", "--all"]));
    until("the first file is there", || !lake.files().is_empty());
    for round in 0..4 {
        std::thread::sleep(Duration::from_millis(700));
        runner.signal(Signal::SIGKILL);
        runner = rig.start();
        look();
        if round == 1 {
            lake.stop();
            until("it says why", || rig.rowcall(&["status"]).out.contains("writing to"));
            lake.start();
        } else if round == 2 {
            rig.sql(&named(rig, "ALTER TABLE Album ADD Mood INTEGER"));
            rig.rowcall(&["install", "--all"]);
            rig.sql(&named(rig, "UPDATE Album SET Mood = AlbumId WHERE AlbumId < 9"));
        }
    }
    // If the outage has ended it, its requests stay.
    until("the command has ended", || backfill.has_ended());
    look();
    runner.stop();
}
