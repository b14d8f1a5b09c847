//! Sending a trigger's rows again and proving its copy: the buttons, how far that is, and what was mended.

use maud::{Markup, html};

use super::WebServer;
use super::commands::Command;
use super::jobs::JobState;
use super::parts::{self, grouped};
use crate::config::Trigger;
use crate::operate::{self, TriggerReport};

pub fn card(web: &WebServer, trigger: &Trigger, report: &TriggerReport, now: i64) -> Markup {
    let has_copy = operate::verify::obstacle(trigger).is_none();
    let offered = [
        (Command::Dismiss, !report.gaps.is_empty()),
        (Command::Backfill, Command::Backfill.is_for(trigger)),
        (Command::Verify, has_copy),
        (Command::Repair, has_copy),
    ];
    let commands =
        Vec::from_iter(offered.into_iter().filter(|(_, is_offered)| *is_offered).map(|(command, _)| command));
    let has_replay = operate::replay::settings_of(&web.runner().config, trigger).is_ok();
    let path = parts::path_of(&trigger.name);
    html! {
        @if trigger.enabled && (has_replay || !commands.is_empty()) {
            section.card #upkeep {
                div.bar {
                    h2 { @if has_copy { "Load and check the copy" } @else { "Send again" } }
                    form.buttons method="post" { @for command in commands { (command.button(trigger, "")) } }
                }
                @if has_replay {
                    form.bar.typed #replay-form method="post" action={ (path) "/replay" } autocomplete="off" {
                        label { "Replay the changes since (UTC)" input #replay-since name="since" required placeholder="2h, 14:30 or a date"; }
                        label { "Only this key" input #replay-key name="key" placeholder="All rows"; }
                        button id={ "replay-" (trigger.name) } data-confirm={ "Send those changes to " (trigger.receiver()) " again?" } { "Replay" }
                    }
                }
                @if let Some(rows) = report.backfilled_rows { (progress("Backfill", rows, report.backfill_total_rows)) }
                @if let Some(audit) = &report.audit { (progress(&format!("Audit of {}", audit.table), audit.compared_rows, None)) }
                @if let Some(state) = web.jobs.last_of(&trigger.name) { (job(&state, now)) }
                @if !report.mends.is_empty() {
                    div.entry #mends { h3 { "Last mended" } ul { @for mend in &report.mends {
                        li { a href={ "/firings/" (mend.firing) "#keys" } { (parts::ago(mend.at, now)) } ": " (mend.what) }
                    } } }
                }
            }
        }
    }
}

fn progress(title: &str, rows: u64, total: Option<u64>) -> Markup {
    let total = total.filter(|total| *total > 0);
    html! {
        div.entry {
            h3 { (title) small { " " (grouped(rows)) @if let Some(total) = total { " of about " (grouped(total)) } " rows" } }
            progress aria-label=(title) max=[total] value=[total.map(|total| rows.min(total))] {}
        }
    }
}

fn job(state: &JobState, now: i64) -> Markup {
    html! {
        div #job {
            @match state.end {
                None => (progress(state.title, state.rows, Some(state.total))),
                Some((at, is_well)) => div.entry { h3.bad[!is_well] { (state.title) small { " ended " (parts::ago(Some(at), now)) } } },
            }
            @if !state.lines.is_empty() { pre { (state.lines.join("\n")) } }
        }
    }
}
