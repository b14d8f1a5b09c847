use std::sync::Arc;

use bytesize::ByteSize;
use clap::builder::styling::AnsiColor;
use futures_util::StreamExt;
use serde::Serialize;

use super::{Done, Failure, output};
use crate::config::Config;
use crate::db::Database;
use crate::ledger::Ledger;
use crate::operate::{self, FailingRow, Overview, Report, State, time};
use crate::source::{self, Diagnosis, Source, diagnosis};

/// Failing rows listed for each trigger: of all triggers, and of one that is asked for.
const GLIMPSE: usize = 3;
const LISTED: usize = 1000;

/// Show what is stuck, why and since when; exit 1 if a trigger is broken
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Only these, with their failing rows [default: all]
    #[arg(value_name = "TRIGGER")]
    triggers: Vec<String>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    report: Report,
    failing_rows: Vec<FailingRow>,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> Done {
    let triggers = super::triggers(config, &args.triggers)?;
    let (databases, ledger) = (Database::all(config), Ledger::reader(config));
    // Asked once, so that a silent database costs one timeout and not one for each trigger.
    let reached = futures_util::future::join_all(databases.iter().map(async |(name, database)| {
        let is_used = triggers.iter().any(|trigger| trigger.enabled && trigger.connection == *name);
        (name, if is_used { database.session().await.err() } else { None })
    }));
    let reached: std::collections::HashMap<_, _> = reached.await.into_iter().collect();
    let counts = triggers.iter().map(async |trigger| match &reached[&trigger.connection] {
        Some(error) => Some(Err(error.clone())),
        None => operate::count(trigger, config, &databases, &ledger).await,
    });
    let counts: Vec<_> = futures_util::stream::iter(counts).buffered(4).collect().await;
    let reachable = triggers.iter().filter(|trigger| trigger.enabled && reached[&trigger.connection].is_none());
    let diagnoses = reachable
        .map(async |trigger| (&trigger.name, diagnose(&*source::of(trigger, config, &databases, &ledger)).await));
    let diagnoses: Vec<_> = futures_util::stream::iter(diagnoses).buffered(4).collect().await;
    let (mut overview, mut entries) = (Overview::read(&ledger, config).await?, Vec::new());
    for (name, diagnosis) in &diagnoses {
        diagnosis.iter().for_each(|diagnosis| overview.set_diagnosis(name, diagnosis));
    }
    for (trigger, counted) in triggers.iter().zip(&counts) {
        // Someone who may only read the ledger still gets the rest.
        overview.note_backlog(&ledger, trigger, counted.as_ref()).await.ok();
        let report = overview.report(trigger, counted.as_ref());
        let listed = if args.json || !args.triggers.is_empty() { LISTED } else { GLIMPSE };
        let failing =
            if report.parked + report.retrying > 0 { ledger.failing(&trigger.name, listed).await? } else { Vec::new() };
        entries.push(Entry { report, failing_rows: failing.into_iter().map(FailingRow::from).collect() });
    }
    if args.json { output::json(&entries) } else { print(config, &overview, &entries) }?;
    if entries.iter().any(|entry| entry.report.state == State::Broken) { Err(Failure::Reported) } else { Ok(()) }
}

/// Someone who may only read the ledger still gets the diagnosis.
async fn diagnose(source: &dyn Source) -> Option<Diagnosis> {
    match diagnosis::keep(source, None).await {
        Ok((diagnosis, _)) => Some(diagnosis),
        Err(_) => diagnosis::examine(source).await.ok().map(|(diagnosis, _)| diagnosis),
    }
}

fn print(config: &Config, overview: &Overview, entries: &[Entry]) -> Done {
    let (now, number) = (overview.now, |count: Option<u64>| count.map_or("-".into(), |count| count.to_string()));
    let rows = entries.iter().map(|Entry { report, .. }| {
        let last = report
            .last_firing_at
            .zip(report.last_outcome.as_ref())
            .map(|(at, outcome)| format!("{outcome}, {}", time::ago(at, now)));
        let backlog = report
            .backlog_seconds
            .map_or("-".into(), |seconds| if seconds == 0 { "new".into() } else { time::span(seconds * 1000) });
        let counts = [report.waiting, report.claimed, Some(report.retrying), Some(report.parked)].map(number);
        let state = format!("{}{}", report.state.name(), if report.gaps.is_empty() { "" } else { ", with a gap" });
        [vec![report.name.clone(), state], counts.into(), vec![backlog, last.unwrap_or("never".into())]].concat()
    });
    let table = output::table(
        &["TRIGGER", "STATE", "WAITING", "CLAIMED", "RETRYING", "PARKED", "BACKLOG", "LAST FIRING"],
        rows,
    );
    for (line, state) in
        table.lines().zip([None].into_iter().chain(entries.iter().map(|entry| Some(entry.report.state))))
    {
        output::print(match state {
            Some(State::Broken) => output::paint(line, AnsiColor::Red),
            Some(State::BackingOff | State::NoRunner | State::Paused) => output::paint(line, AnsiColor::Yellow),
            _ => line.into(),
        })?;
    }
    for entry in entries.iter().filter(|entry| entry.report.is_troubled() || entries.len() == 1) {
        explain(entry, now)?;
    }
    for report @ Report { name, warnings, gaps, .. } in entries.iter().map(|entry| &entry.report) {
        if let (Some(lag), Some(retained)) = (report.lag_bytes.map(ByteSize), report.retained_bytes.map(ByteSize)) {
            output::print(format!("\n{name}: {lag} behind the end of the log, of which the server keeps {retained}."))?;
        }
        if let Some(rows) = report.backfilled_rows {
            output::print(format!("\n{name}: a backfill is under way, and has passed {rows} rows."))?;
        }
        for warning in warnings {
            output::print(format!("\n{name}: warning: {}.", output::flat(warning)))?;
        }
        for gap in gaps {
            output::print(format!("\n{name}: gap: {}.", output::flat(&gap.to_string())))?;
        }
    }
    let runners = if overview.runners.is_empty() {
        format!("No runner is up on the ledger {}", config.ledger)
    } else {
        format!("Runners: {}", overview.runners.join(", "))
    };
    output::print(format!(
        "\n{}. Pool: {} of {} triples in use.",
        output::flat(&runners),
        overview.pool_in_use,
        overview.pool_triples
    ))
}

fn explain(Entry { report, failing_rows }: &Entry, now: i64) -> Done {
    let name = &report.name;
    if let Some(error) = &report.error {
        let what = match report.state {
            State::Broken => "broken",
            _ if report.is_troubled() || report.waiting != Some(0) && report.last_success_at < report.error_at => {
                "last error"
            }
            _ => "well again; its last error was",
        };
        let when = report
            .error_at
            .map(|at| format!(" {}{}", if report.state == State::Broken { "since " } else { "" }, time::ago(at, now)));
        let retry = report.retry_at.map(|at| {
            format!(" (failure {} in a row; next try in {})", report.failures_in_a_row, time::span(at - now))
        });
        output::print(format!(
            "\n{name}: {what}{}: {}{}",
            when.unwrap_or_default(),
            output::flat(error),
            retry.unwrap_or_default()
        ))?;
    }
    if failing_rows.is_empty() {
        let unknown = format!(
            "\n{name}: the ledger knows nothing of its parked rows; `rowcall requeue {name}` sends them again."
        );
        return if report.parked > 0 { output::print(unknown) } else { Ok(()) };
    }
    let rows = failing_rows.iter().map(|row| {
        let (state, since) = (
            if row.parked { "parked" } else { "retrying" },
            row.since.map(|since| time::ago(since, now)).unwrap_or_default(),
        );
        vec![row.key.clone(), row.event.to_string(), state.into(), row.attempts.to_string(), since, row.error.clone()]
    });
    output::table(&["KEY", "EVENT", "STATE", "ATTEMPTS", "FIRST FAILED", "ERROR"], rows)
        .lines()
        .try_for_each(|line| output::print(format!("  {line}")))?;
    if report.held > 0 {
        let wait = if report.held == 1 { "change waits" } else { "changes wait" };
        output::print(format!("  {} later {wait} behind these, to stay in order.", report.held))?;
    }
    let more = (report.parked + report.retrying).saturating_sub(failing_rows.len() as u64);
    let more = if more > 0 { format!("And {more} more. ") } else { String::new() };
    output::print(format!("  {more}Once the cause is mended, `rowcall requeue {name}` sends them again."))
}
