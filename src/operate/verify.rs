//! An audit that a person asks for, and what they are told of it.

use std::sync::Arc;

use super::Reporter;
use crate::config::{SourceSettings, Trigger};
use crate::engine::Runner;
use crate::engine::audit::{self, AuditCounts, AuditObserver, DifferenceKind, RowDifference};
use crate::model::Result;
use crate::source::{self, SourceTable};

/// So many rows are named for each table.
const NAMED: u64 = 100;

/// Why the trigger has nothing to compare.
pub fn obstacle(trigger: &Trigger) -> Option<String> {
    let name = &trigger.name;
    let lack = if trigger.destination.copy().is_none() {
        format!("{name} has no `copy.connection`")
    } else if matches!(trigger.source.origin(), SourceSettings::Queue(_)) || trigger.table_name().is_empty() {
        format!("the source of {name} keeps no table of the rows that it has sent")
    } else {
        return None;
    };
    Some(format!("{lack}, so there is nothing to compare"))
}

/// Of `table`, or of all. Returns whether the copy now equals its source.
pub async fn run(
    runner: &Runner,
    trigger: &Arc<Trigger>,
    table: Option<&str>,
    repairs: bool,
    reporter: &dyn Reporter,
) -> Result<bool> {
    let name = &trigger.name;
    let total = if reporter.shows_progress() { count_rows(runner, trigger, table).await.unwrap_or(0) } else { 0 };
    reporter.progress(0, total);
    let mut teller = DifferenceTeller { reporter, total, compared: 0, found: 0, left: 0, mended: 0, held: 0 };
    audit::verify(runner, trigger, table, repairs, &mut teller).await?;
    let DifferenceTeller { left, mended, held, .. } = teller;
    let unwatched = match trigger.has_watch_columns() {
        true => " Columns that `watch-columns` does not list may differ, as they are compared only after a gap.",
        false => "",
    };
    reporter.say(&match (left, mended) {
        (0, _) if held > 0 => {
            format!("The copy differs in rows whose changes are not through. `rowcall status {name}` says why.")
        }
        (0, 0) => format!("No difference was found.{unwatched}"),
        (0, _) => format!("All that differed is mended.{unwatched}"),
        _ if repairs => format!("The copy refuses {left} of the rows."),
        _ => format!("The copy differs. `rowcall verify {name} --repair` mends it."),
    });
    Ok(left + held == 0)
}

async fn count_rows(runner: &Runner, trigger: &Arc<Trigger>, only: Option<&str>) -> Result<u64> {
    let source = source::of(trigger, &runner.config, &runner.databases, &runner.process.ledger);
    let all = SourceTable::all(&*source).await?.into_iter();
    let mut tables = Vec::from_iter(all.map(|table| (table.layout.member, table.selection)));
    if let Some(wanted) = only {
        tables = vec![source::choose(tables, wanted)?];
    }
    let session = &mut source.context().database.session().await?;
    let mut rows = 0;
    for (_, selection) in tables {
        rows += session.count(&selection.table, &selection.narrowed(selection.living_rows(trigger)?)).await?;
    }
    Ok(rows)
}

struct DifferenceTeller<'a> {
    reporter: &'a dyn Reporter,
    /// The rows of all tables, and of those that have ended.
    total: u64,
    compared: u64,
    /// In the table at hand.
    found: u64,
    left: u64,
    mended: u64,
    held: u64,
}

impl AuditObserver for DifferenceTeller<'_> {
    fn has_compared(&mut self, rows: u64) {
        self.reporter.progress(self.compared + rows, self.total);
    }

    fn differs(&mut self, table: &str, difference: &RowDifference) {
        self.found += 1;
        if self.found <= NAMED {
            self.reporter.say(&format!("{table} {}", described(difference)));
        }
    }

    fn table_ended(&mut self, table: &str, tally: &AuditCounts) {
        let found = std::mem::take(&mut self.found);
        self.compared += tally.rows;
        self.left += tally.left();
        self.mended += tally.mended;
        self.held += tally.held;
        let unjudged = [(tally.restless, "they kept changing"), (tally.held, "their changes are failing or parked")];
        let unjudged = unjudged.iter().filter(|(count, _)| *count > 0);
        let unjudged = String::from_iter(unjudged.map(|(count, why)| format!("; not judged, as {why}: {count}")));
        let line = format!("{table}: rows compared: {}; differences: {found}{unjudged}", tally.rows);
        self.reporter.say(&line);
    }
}

fn described(difference: &RowDifference) -> String {
    let key = difference.key();
    let what = match &difference.discrepancy {
        DifferenceKind::Missing => "is missing from the copy".into(),
        DifferenceKind::Changed(columns) => format!("differs in {}", columns.join(", ")),
        DifferenceKind::Surplus => "is only in the copy".into(),
    };
    match &difference.mended {
        None => format!("{key} {what}"),
        Some(Ok(())) => format!("{key} {what}: mended"),
        Some(Err(error)) => format!("{key} {what}, and cannot be mended: {error}"),
    }
}
