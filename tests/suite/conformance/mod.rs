//! What the engine does alike for every source, on every built-in database.

mod backfilling;
#[cfg(feature = "failpoints")]
mod crashing;
mod destinations;
mod discarding;
mod failing;
mod finding;
mod sending;
mod subjects;

use std::cell::Cell;
use std::ops::Deref;

use crate::rig::{Engine, Rig, until};

const ALL: [&str; 9] = ["status", "queue", "cursor", "compare", "query", "shadow", "ring", "log", "follower"];

/// Names the rows of a payload that hold the word `bad`. What follows it is added to each line.
const REPORT_BAD: &str = r#"report() {
    awk -v more="$1" '/<row/ { row++ } />bad/ { print "{\"row\": " row ", \"error\": \"no good\"" more "}" }' "$in" >"$ROWCALL_REPORT"
}; report"#;

/// The table `orders`, under the trigger `t` of one source.
struct Watched<'a> {
    rig: &'a Rig,
    source: &'a str,
    stamp: Cell<i64>,
}

impl Deref for Watched<'_> {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        self.rig
    }
}

/// Runs `test` for each of `sources`, on a new database and a new ledger. `ROWCALL_TEST_SOURCE` chooses one.
fn on_each(mut rig: Rig, sources: &[&str], test: impl Fn(&Watched)) {
    let has_log = rig.engine != Engine::Sqlite;
    let is_chosen = |source: &str| std::env::var("ROWCALL_TEST_SOURCE").ok().is_none_or(|chosen| chosen == source);
    for source in sources.iter().filter(|source| is_chosen(source) && (has_log || **source != "log")) {
        eprintln!("source = {source}");
        rig.start_afresh();
        rig.script("");
        let watched = Watched { rig: &rig, source, stamp: Cell::new(0) };
        watched.create("orders");
        test(&watched);
    }
}

impl Watched<'_> {
    /// Creates a table, and installs the trigger on it.
    fn create(&self, table: &str) {
        self.sql(&format!(
            "CREATE TABLE {table} (id INTEGER NOT NULL PRIMARY KEY, item TEXT, customer INTEGER, stamp INTEGER, status INTEGER)"
        ));
        self.set_on(table, "");
        if self.source == "log" {
            crate::log::log_old_values(self, table);
        }
        if ["compare", "shadow", "ring", "log", "follower"].contains(&self.source) {
            self.rowcall(&["install", "--all"]).exits(0);
        }
    }

    /// See `Rig::configure`. `park = true` is spelt as the source needs it.
    fn set(&self, settings: &str) {
        self.set_on("orders", settings);
    }

    fn set_on(&self, table: &str, settings: &str) {
        let own = match self.source {
            "status" => "status-column = status\nevents = insert, update".into(),
            "cursor" => "cursor.columns = stamp\ncursor.start = beginning".into(),
            "shadow" => "events = insert, update, delete".into(),
            "ring" => "ring.start = beginning".into(),
            "query" => format!(
                "table\nkey-columns = id\nquery.independent = true\nquery.sql = SELECT * FROM {table} WHERE status > 0 ORDER BY id\nquery.after = UPDATE {table} SET status = 0 WHERE ?id AND ?stamp"
            ),
            "follower" => crate::followers::following(&format!("source = shadow\ntable = {table}\nkeep = 0")),
            _ => String::new(),
        };
        let park = if self.source == "status" { "status.failed = 9" } else { "park = true" };
        let settings = settings.replace("park = true", park);
        self.configure(&format!("source = {}\ntable = {table}\n{own}\n{settings}", self.source));
    }

    /// Inserts or updates, as an application would. Every third ID has the same customer.
    fn put(&self, ids: impl IntoIterator<Item = i64>, item: &str) {
        self.put_in("orders", ids, item);
    }

    fn put_in(&self, table: &str, ids: impl IntoIterator<Item = i64>, item: &str) {
        let row =
            |id: i64| format!("({id}, '{item}', {}, {}, 1)", id % 3, self.stamp.replace(self.stamp.get() + 1) + 1);
        let rows: Vec<_> = ids.into_iter().map(row).collect();
        let standard = "ON CONFLICT (id) DO UPDATE SET item = excluded.item, stamp = excluded.stamp, status = 2";
        let mysql = "ON DUPLICATE KEY UPDATE item = VALUES(item), stamp = VALUES(stamp), status = 2";
        self.sql(&format!(
            "INSERT INTO {table} VALUES {} {}",
            rows.join(", "),
            self.by_engine(standard, standard, mysql)
        ));
    }

    fn sends_every_state(&self) -> bool {
        ["shadow", "log", "follower"].contains(&self.source)
    }

    /// Whether a change that is set aside keeps its values, so that a newer one waits behind it.
    fn keeps_failed_states(&self) -> bool {
        self.sends_every_state() || self.source == "compare"
    }

    /// What has arrived, as `7 tea`.
    fn arrivals(&self) -> Vec<String> {
        let short = |row: &crate::rig::Row| format!("{} {}", row.id(), row.line().split('|').nth(1).unwrap());
        self.delivered().iter().map(short).collect()
    }

    fn parked(&self) -> u64 {
        self.report()["parked"].as_u64().unwrap_or(0)
    }

    #[track_caller]
    fn until_parked(&self, rows: u64) {
        until(&format!("{rows} rows are parked"), || self.parked() == rows);
    }

    /// Lets the script take all, and sends the parked rows again.
    fn mend(&self) {
        self.script("");
        self.rowcall(&["requeue", "t"]).exits(0);
        self.once().exits(0);
        assert_eq!(self.ledger().numbers("SELECT COUNT(*) FROM rowcall_set_aside"), [0]);
    }
}
