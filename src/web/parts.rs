//! The pieces that pages share. maud escapes all text.

use maud::{DOCTYPE, Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::commands::advice;
use super::parameters::RequestParameters;
use crate::config::Trigger;
use crate::operate::{DisplayState, Problem, ProblemKind, TriggerReport, time};

pub fn page(title: &str, body: &Markup, can_sign_out: bool) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · rowcall" }
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="/icon.svg";
                script src="/refresh.js" defer {}
            }
            body {
                div.banners {
                    p #stale role="alert" hidden {}
                    div #feedback hidden { ul role="status" {} button #close type="button" { "Close" } }
                }
                header {
                    a.brand href="/" { img src="/icon.svg" alt="" width="22" height="22"; "rowcall" }
                    @if can_sign_out { form.plain method="post" action="/sign-out" { button #sign-out { "Sign out" } } }
                }
                main #rowcall { (body) }
            }
        }
    }
}

pub fn encoded(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn path_of(trigger: &str) -> String {
    format!("/triggers/{}", encoded(trigger))
}

/// With commas between the thousands.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

pub fn count(number: Option<u64>) -> Markup {
    html! { @match number { Some(number @ 1..) => (grouped(number)), Some(_) => span.faint { "0" }, None => span.faint title="not counted" { "–" } } }
}

pub fn state(report: &TriggerReport) -> Markup {
    let tone = match report.state {
        DisplayState::Disabled => "",
        _ if report.has(ProblemKind::Broken) || report.is_failing() => "bad",
        _ if report.paused || report.waits_to_be_fired || !report.problems.is_empty() => "warn",
        DisplayState::Running => "busy",
        _ => "good",
    };
    html! { span class={ "state " (tone) } { (report.label()) } }
}

pub fn outcome(outcome: &str) -> Markup {
    let tone = match outcome {
        "success" => "good",
        "discarded" => "warn",
        _ => "bad",
    };
    html! { span class={ "outcome " (tone) } { (outcome) } }
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Shows what stands between backticks as code.
pub fn prose(text: &str) -> Markup {
    prose_with(text, |code| html! { code { (code) } })
}

pub fn prose_with(text: &str, show_code: impl Fn(&str) -> Markup) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! { @if is_paired { @for (place, part) in text.split('`').enumerate() { @if place % 2 == 1 { (show_code(part)) } @else { (part) } } } @else { (text) } }
}

fn problem(trigger: &Trigger, place: usize, problem: &Problem, now: i64) -> Markup {
    let next = advice(&problem.next, trigger, &format!("{}-{place}-", problem.kind.name()));
    html! { form.notice.bad method="post" { strong { (capitalised(&problem.heading(now))) ": " } (prose(&problem.cause)) span.next { (next) "." } } }
}

/// Its problems, its warnings, and what it is at or waits for.
pub fn notices(trigger: &Trigger, report: &TriggerReport, now: i64) -> Markup {
    html! {
        @for (place, own) in report.problems.iter().enumerate() { (problem(trigger, place, own, now)) }
        @for warning in &report.warnings { p.notice.warn { strong { "Warning: " } (prose(warning)) "." } }
        @for note in report.notes(now) { form.notice.faint method="post" { (advice(&capitalised(&note), trigger, "note-")) "." } }
    }
}

/// Links to the pages before and after this one of the list `anchor`.
pub fn pages(parameters: &RequestParameters, anchor: &str, page: usize, last: Option<usize>, has_more: bool) -> Markup {
    let link = |page: usize| format!("{}#{anchor}", parameters.link("page", page));
    html! {
        @if page > 1 || has_more {
            nav.bar aria-label="Pages" {
                span.faint { "Page " (page) @if let Some(last) = last { " of " (last) } }
                span.links {
                    @if page > 1 { a #previous href=(link(page - 1)) { "Previous" } }
                    @if has_more { a #next href=(link(page + 1)) { "Next" } }
                }
            }
        }
    }
}

pub fn ago(at: Option<i64>, now: i64) -> Markup {
    html! { @match at { Some(at) => time datetime=(time::iso(at)) title=(time::plain(at)) { (time::ago(at, now)) }, None => span.faint { "never" } } }
}

pub fn backlog(report: &TriggerReport) -> Markup {
    html! { @match report.backlog() { Some(age) => (age), None => span.faint { "–" } } }
}

pub fn delivery_delay(report: &TriggerReport) -> Markup {
    html! { @match report.delivery_seconds.zip(report.delivered_at) {
        Some((seconds, at)) => span title={ "of the changes that were delivered at " (time::plain(at)) } { (time::span((seconds * 1000.0) as i64)) },
        None => span.faint { "–" },
    } }
}

pub fn tile(label: &str, value: &Markup, is_bad: bool) -> Markup {
    html! { div.tile.bad[is_bad] { dt { (label) } dd { (value) } } }
}

/// The buttons for one trigger. Each has an ID that says what it does and to what, so that neither the focus
/// nor a second click passes to another.
pub fn buttons(trigger: &Trigger, report: &TriggerReport) -> Markup {
    let name = &report.name;
    let path = path_of(&report.name);
    let (switch, label) = if report.paused { ("resume", "Resume") } else { ("pause", "Pause") };
    html! {
        @if report.state != DisplayState::Disabled {
            form.buttons id={ "buttons-" (name) } method="post" {
                @for firing in &report.under_way {
                    button id={ "interrupt-" (firing.id) } formaction={ (path) "/interrupt" } name="firing" value=(firing.id)
                        data-confirm={ "End " (firing) "? Its rows " (trigger.fate_of_interrupted_rows()) "." } { "Interrupt" }
                }
                button id={ (switch) "-" (name) } formaction={ (path) "/" (switch) } aria-label={ (label) " " (name) } { (label) }
                button id={ "fire-" (name) } formaction={ (path) "/fire" } aria-label={ "Fire " (name) " now" } disabled[report.paused] { "Fire now" }
            }
        }
    }
}
