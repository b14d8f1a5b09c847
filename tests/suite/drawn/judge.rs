//! What must hold, and the waiting for it.

use std::fmt;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::setup::{Sabotage, Temper};
use super::state::{self, Cell, State};
use super::world::World;
use super::{receiver, runner};

/// For rows that a sabotage is expected to leave wrong, once later changes have arrived. It spans several diagnoses.
const SHORT_PATIENCE: Duration = Duration::from_secs(4);
const MENDED: &str = "the audit mended";

pub enum Wrong {
    /// The last writes have not arrived.
    Stuck(String),
    /// They have, and other rows differ.
    Rows(String),
    /// The rows are right, and rowcall says what is not so.
    Told(String),
}

impl fmt::Display for Wrong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stuck(how) => write!(f, "the last writes have not arrived: {how}"),
            Self::Rows(how) => write!(f, "rows differ: {how}"),
            Self::Told(what) => write!(f, "the rows are right, but {what}"),
        }
    }
}

fn patience() -> Duration {
    Duration::from_secs(std::env::var("ROWCALL_PATIENCE").map_or(60, |seconds| seconds.parse().unwrap()))
}

fn list<'a>(report: &'a Value, name: &str) -> &'a [Value] {
    report[name].as_array().unwrap()
}

impl World {
    fn reports(&self) -> Vec<Value> {
        self.rig().rowcall(&["status", "--json"]).json().as_array().unwrap().clone()
    }

    /// Those of the triggers that have a destination.
    fn reports_of_senders(&self) -> Vec<Value> {
        self.reports().into_iter().filter(|report| report["journal_bytes"].is_null()).collect()
    }

    /// The only commands that a seed gives.
    pub fn load(&mut self) -> Result<(), Wrong> {
        self.timed(|_| ());
        self.rig().rowcall(&["install", "--all"]).exits(0);
        // A copy's gaps close by themselves, so a later look would miss them.
        self.rig().ledger().sql(
            "CREATE TABLE opened (cause TEXT);
             CREATE TRIGGER opened AFTER INSERT ON rowcall_gap BEGIN INSERT INTO opened VALUES (NEW.cause); END",
        );
        self.rig().rowcall(&["backfill", "--all"]).exits(0);
        self.note("-- installed and loaded");
        self.runner.keep_up(&self.source.rig);
        // The audit after the backfill would mend what a step leaves unnoticed. Among ordinary writes it may run.
        if self.copy.is_none() || self.setup.temper == Temper::Ordinary || self.setup.sabotage == Sabotage::NoAudit {
            return Ok(());
        }
        self.wait_until(|world| {
            match world.reports_of_senders().iter().all(|report| report["verified_at"].is_string()) {
                true => Ok(()),
                false => Err(Wrong::Told("no audit has agreed after the backfill".into())),
            }
        })
    }

    fn wait_until(&mut self, mut look: impl FnMut(&mut Self) -> Result<(), Wrong>) -> Result<(), Wrong> {
        let began = Instant::now();
        let mut flowing_since = None;
        loop {
            self.runner.keep_up(&self.source.rig);
            // Ever more seldom, as each look takes time from the runner.
            std::thread::sleep(Duration::from_millis(80) + began.elapsed() / 10);
            let Err(wrong) = look(self) else { return Ok(()) };
            let is_expected = self.setup.sabotage != Sabotage::None && matches!(wrong, Wrong::Rows(_));
            let has_lasted = is_expected && flowing_since.get_or_insert_with(Instant::now).elapsed() > SHORT_PATIENCE;
            if has_lasted || began.elapsed() > patience() {
                let status = self.rig().rowcall(&["status"]).out;
                self.note(&format!("-- status:\n{}", status.split_whitespace().collect::<Vec<_>>().join(" ")));
                return Err(wrong);
            }
        }
    }

    /// Writes a last row to each table, and waits until all is right.
    pub fn settle(&mut self) -> Result<(), Wrong> {
        let last_rows =
            self.timed(|world| Vec::from_iter((0..world.tables.len()).flat_map(|table| world.insert(table, 1))));
        let source = self.source_state();
        self.wait_until(|world| world.look(&source, &last_rows))?;
        self.note("-- all is right");
        Ok(())
    }

    fn look(&mut self, source: &State, last_rows: &[i64]) -> Result<(), Wrong> {
        let arrived = match &mut self.copy {
            Some(copy) => state::of_copy(&mut copy.reader, copy.rig.engine, self.setup.engine, &self.tables)
                .map_err(Wrong::Stuck)?,
            None => match (&self.cache, &self.lake) {
                (Some(cache), _) => receiver::cached_state(cache, &self.tables),
                (_, Some(lake)) => super::lake::state(lake, &self.tables),
                _ => receiver::state(self.rig(), &self.tables),
            },
        };
        let mut differing = state::differing(source, &arrived);
        if self.copy.is_none() && !differing.is_empty() && self.setup.temper != Temper::Ordinary {
            let reports = self.reports_of_senders();
            let gaps = Vec::from_iter(
                reports.iter().flat_map(|report| list(report, "gaps").iter().map(move |gap| (report, gap))),
            );
            differing.retain(|cell| !gaps.iter().any(|(report, gap)| self.lies_in(cell, report, gap)));
        }
        if differing.is_empty() {
            return self.check_status();
        }
        let is_last_row = |cell: &Cell| {
            cell.column == "n" && source.get(cell).is_some_and(|n| last_rows.contains(&n.parse().unwrap()))
        };
        let shown = |state: &State, cell| state.get(cell).map_or("nothing".into(), |value| format!("`{value:.80}`"));
        let lines = differing.iter().take(6).map(|cell| {
            let Cell { table, key, column } = cell;
            format!("\n  {table} {key}: {column} is {}, and {} arrived", shown(source, cell), shown(&arrived, cell))
        });
        let how = format!("{} values{}", differing.len(), lines.collect::<String>());
        Err(if differing.iter().any(is_last_row) { Wrong::Stuck(how) } else { Wrong::Rows(how) })
    }

    /// Whether the gap is about the cell's table, and meets the step that last changed the cell.
    fn lies_in(&self, cell: &Cell, report: &Value, gap: &Value) -> bool {
        let cause = gap["cause"].as_str().unwrap();
        let is_of_table = match self.setup.is_log() {
            true => cause.contains(&cell.table) || !self.tables.iter().any(|table| cause.contains(&table.name)),
            false => report["name"] == self.setup.sender_for(&cell.table),
        };
        let time = |end: &str| gap[end].as_str().map(|time| time.parse::<Timestamp>().unwrap().as_millisecond());
        // A row that came and went within one step has no time of its own.
        let meets = self.changed.get(cell).is_none_or(|step| {
            time("from").is_none_or(|from| from <= step.end().as_millisecond())
                && time("until").is_none_or(|until| until >= step.start().as_millisecond())
        });
        is_of_table && meets
    }

    /// No row is held back, and a copy that is right is not said to be wrong.
    fn check_status(&self) -> Result<(), Wrong> {
        let is_audited = self.copy.is_some() && self.setup.sabotage != Sabotage::NoAudit;
        let must_be_over = |kind: &str| match kind {
            "parked" | "failing" => true,
            "differs" => is_audited,
            "gap" => is_audited || self.setup.temper == Temper::Ordinary,
            _ => false,
        };
        for report in self.reports() {
            if let Some(problem) =
                list(&report, "problems").iter().find(|own| must_be_over(own["kind"].as_str().unwrap()))
            {
                return Err(Wrong::Told(format!("the problem stays: {problem}")));
            }
        }
        Ok(())
    }

    /// So that the audit cannot hide a capture that is broken.
    pub fn check_for_false_alarms(&mut self) -> Result<(), Wrong> {
        if self.setup.temper != Temper::Ordinary {
            return Ok(());
        }
        let gaps = self.rig().ledger().sql("SELECT cause FROM opened");
        if !gaps.is_empty() {
            return Err(Wrong::Told(format!("ordinary steps opened gaps: {gaps:?}")));
        }
        let told = self.rig().rowcall(&["history", "--json"]).exits(0).out + &runner::logs(self.rig());
        match told.lines().find(|line| line.contains(MENDED)) {
            Some(line) => Err(Wrong::Told(format!("ordinary steps needed a mend: {line:.400}"))),
            None => Ok(()),
        }
    }
}
