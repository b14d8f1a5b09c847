//! `status` for people.

use bytesize::ByteSize;
use clap::builder::styling::AnsiColor;

use super::StatusEntry;
use crate::cli::{CommandResult, output};
use crate::config::Config;
use crate::operate::{DisplayState, FailingRow, LedgerOverview, Problem, ProblemKind, TriggerReport, time};

pub fn print(config: &Config, overview: &LedgerOverview, entries: &[StatusEntry]) -> CommandResult {
    let now = overview.now;
    table(entries, now)?;
    shared_problems(entries, now)?;
    for entry @ StatusEntry { report, .. } in entries {
        for problem in report.problems.iter().filter(|problem| !is_shared(problem)) {
            tell(&report.name, problem, now)?;
        }
        failing_rows(entry, now)?;
        for note in notes(report, entries.len() == 1, now) {
            output::print(format!("\n{}: {}.", report.name, output::flat(&note)))?;
        }
    }
    for trouble in overview.troubles() {
        output::print(format!("\n{}.", output::flat(&trouble)))?;
    }
    let runners = match &overview.runners[..] {
        [] => format!("No runner is up on the ledger {}", config.ledger),
        runners => format!("Runners: {}", runners.join(", ")),
    };
    let LedgerOverview { pool_in_use, pool_triples, .. } = overview;
    output::print(format!("\n{}. Pool: {pool_in_use} of {pool_triples} triples in use.", output::flat(&runners)))
}

fn table(entries: &[StatusEntry], now: i64) -> CommandResult {
    let number = |count: Option<u64>| count.map_or("-".into(), |count| count.to_string());
    let rows = entries.iter().map(|StatusEntry { report, .. }| {
        let last = report.last_firing_at.zip(report.last_outcome.as_ref());
        let last = last.map_or("never".into(), |(at, outcome)| format!("{outcome}, {}", time::ago(at, now)));
        let counts = [report.waiting, report.claimed, Some(report.retrying), Some(report.parked)].map(number);
        [vec![report.name.clone(), report.label()], counts.into(), vec![report.backlog().unwrap_or("-".into()), last]]
            .concat()
    });
    let table = output::table(
        &["TRIGGER", "STATE", "WAITING", "CLAIMED", "RETRYING", "PARKED", "BACKLOG", "LAST FIRING"],
        rows,
    );
    let reports = [None].into_iter().chain(entries.iter().map(|entry| Some(&entry.report)));
    table.lines().zip(reports).try_for_each(|(line, report)| {
        output::print(match report {
            Some(report) if report.state == DisplayState::Broken => output::paint(line, AnsiColor::Red),
            Some(report) if report.paused || !report.problems.is_empty() => output::paint(line, AnsiColor::Yellow),
            _ => line.into(),
        })
    })
}

/// Whether many triggers are apt to have it for one cause.
fn is_shared(problem: &Problem) -> bool {
    matches!(problem.kind, ProblemKind::Broken | ProblemKind::NoRunner)
}

fn shared_problems(entries: &[StatusEntry], now: i64) -> CommandResult {
    let mut groups: Vec<(&Problem, Vec<&str>)> = Vec::new();
    for StatusEntry { report, .. } in entries {
        for own in report.problems.iter().filter(|problem| is_shared(problem)) {
            match groups.iter_mut().find(|(first, _)| (&first.cause, &first.next) == (&own.cause, &own.next)) {
                Some((_, names)) => names.push(&report.name),
                None => groups.push((own, vec![&report.name])),
            }
        }
    }
    groups.into_iter().try_for_each(|(problem, names)| {
        let more = if names.len() > 10 { format!(" and {} more", names.len() - 10) } else { String::new() };
        tell(&(names[..names.len().min(10)].join(", ") + &more), problem, now)
    })
}

fn tell(who: &str, problem: &Problem, now: i64) -> CommandResult {
    output::print(format!(
        "\n{who}: {}: {}\n  {}.",
        problem.heading(now),
        output::flat(&problem.cause),
        output::flat(&problem.next)
    ))
}

fn failing_rows(StatusEntry { report, failing_rows }: &StatusEntry, now: i64) -> CommandResult {
    if failing_rows.is_empty() {
        return Ok(());
    }
    let cells = |row: &FailingRow| {
        let since = row.since.map(|since| time::ago(since, now)).unwrap_or_default();
        vec![
            row.key.clone(),
            row.event.to_string(),
            row.state().into(),
            row.failures.to_string(),
            since,
            row.error.clone(),
        ]
    };
    let table =
        output::table(&["KEY", "EVENT", "STATE", "TRIES", "FIRST FAILED", "ERROR"], failing_rows.iter().map(cells));
    table.lines().try_for_each(|line| output::print(format!("  {line}")))?;
    match (report.parked + report.retrying).saturating_sub(failing_rows.len() as u64) {
        0 => {}
        more => output::print(format!("  And {more} more."))?,
    }
    match report.held {
        0 => Ok(()),
        1 => output::print("  1 later change waits behind these, to stay in order."),
        held => output::print(format!("  {held} later changes wait behind these, to stay in order.")),
    }
}

fn notes(report: &TriggerReport, is_alone: bool, now: i64) -> Vec<String> {
    let mut notes = report.notes(now);
    let is_told = report.state == DisplayState::Broken || report.is_failing();
    if let Some((error, at)) = report.error.as_ref().zip(report.error_at).filter(|_| is_alone && !is_told) {
        let what = if report.last_success_at > Some(at) {
            "well again; its last error was"
        } else {
            "nothing has been sent since its last error,"
        };
        notes.push(format!("{what} {}: {error}", time::ago(at, now)));
    }
    if let (Some(lag), Some(retained)) = (report.lag_bytes.map(ByteSize), report.retained_bytes.map(ByteSize)) {
        notes.push(format!("{lag} behind the end of the log, of which the server keeps {retained}"));
    }
    if let Some((seconds, at)) = report.delivery_seconds.zip(report.delivered_at).filter(|_| is_alone) {
        let delay = time::span((seconds * 1000.0) as i64);
        notes.push(format!("its last changes took {delay} from commit to delivery, {}", time::ago(at, now)));
    }
    notes.extend(report.warnings.iter().map(|warning| format!("warning: {warning}")));
    notes
}
