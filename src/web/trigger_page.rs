//! One trigger, and one of its firings.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, count, tile};
use super::{Problem, Shared, plot};
use crate::config::Trigger;
use crate::ledger::{Firing, HistoryFilter};
use crate::model::Outcome;
use crate::operate::{self, FailingRow, failure_of, time};

const FIRINGS: usize = 20;
const ERRORS: usize = 5;
const FAILING_ROWS: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    key: String,
}

pub async fn show(
    State(web): Shared,
    Path(name): Path<String>,
    Query(search): Query<Search>,
) -> Result<Markup, Problem> {
    let trigger = web.trigger(&name)?;
    let (overview, reports) = web.reports([&trigger].into_iter()).await?;
    let (now, report) = (overview.now, &reports[0]);
    let own = HistoryFilter { trigger: Some(name.clone()), limit: FIRINGS, ..HistoryFilter::default() };
    let key = Some(search.key.trim().to_owned()).filter(|key| !key.is_empty());
    let recent = web.ledger.history(&HistoryFilter { key, ..own.clone() }).await?;
    // One outcome at a time, as that is what the index finds without passing every success.
    let mut errors = Vec::new();
    for outcome in Outcome::ALL.into_iter().filter(|outcome| *outcome != Outcome::Success) {
        errors.extend(
            web.ledger.history(&HistoryFilter { outcomes: vec![outcome], limit: ERRORS, ..own.clone() }).await?,
        );
    }
    errors.sort_by_key(|firing| -firing.ended_at);
    errors.truncate(ERRORS);
    let failing: Vec<FailingRow> =
        web.ledger.failing(&name, FAILING_ROWS).await?.into_iter().map(FailingRow::from).collect();
    let body = html! {
        div.bar.title { h1 { (name) } (parts::state(report.state)) span.grow.faint { (trigger.description.as_deref().unwrap_or_default()) } (parts::buttons(report)) }
        @if let Some(error) = report.error.as_ref().filter(|_| report.state == operate::State::Broken || report.failures_in_a_row > 0) {
            p.notice.bad {
                strong { @if report.state == operate::State::Broken { "Broken since " } @else { "Failed " } (parts::ago(report.error_at, now)) ": " } (error)
                @if let Some(at) = report.retry_at { " · next try in " (time::span(at - now)) }
            }
        }
        @for gap in &report.gaps { p.notice.bad { strong { "Gap: " } (gap) "." } }
        @for warning in &report.warnings { p.notice { strong { "Warning: " } (warning) "." } }
        dl.tiles {
            @if let (Some(lag), Some(retained)) = (report.lag_bytes, report.retained_bytes) {
                (tile("Behind the log", &html! { (bytesize::ByteSize(lag)) }, false))
                (tile("Log retained", &html! { (bytesize::ByteSize(retained)) }, false))
            } @else {
                (tile("Waiting", &count(report.waiting), false))
                (tile("Claimed", &count(report.claimed), false))
            }
            @if report.backfilled_rows.is_some() { (tile("Backfilled so far", &count(report.backfilled_rows), false)) }
            (tile("Retrying", &count(Some(report.retrying)), false))
            (tile("Parked", &count(Some(report.parked)), report.parked > 0))
            (tile("Backlog", &parts::backlog(report), false))
            (tile("Last success", &parts::ago(report.last_success_at, now), false))
        }
        @if report.parked > 0 || !failing.is_empty() { (failing_rows(&name, &failing, report.parked + report.retrying, now)) }
        (plot::figure(&web.activity.day(Some(&name), now), now))
        @if !errors.is_empty() { section.card { div.bar { h2 { "Latest errors" } } (firings("error", &errors, now)) } }
        section.card {
            div.bar {
                h2 { "Firings" }
                form role="search" { input #key type="search" name="key" value=(search.key) placeholder="A row's key" aria-label="Find the firings that carried a key"; button #find { "Find" } }
            }
            @if recent.is_empty() { p.empty { "None in the history." } } @else { (firings("firing", &recent, now)) }
        }
        (settings(&trigger))
    };
    Ok(parts::page(&name, &body))
}

fn failing_rows(name: &str, rows: &[FailingRow], total: u64, now: i64) -> Markup {
    html! {
        form.card method="post" action={ (parts::path_of(name)) "/requeue" } {
            div.bar { h2 { "Parked and failing rows" } button #requeue-all { "Requeue all" } }
            div.scroll { table {
                thead { tr { th { "Key" } th { "Event" } th { "State" } th.number { "Attempts" } th { "First failed" } th { "Error" } th { span.unseen { "Actions" } } } }
                tbody { @for (place, row) in rows.iter().enumerate() {
                    tr {
                        td { a href={ "?key=" (parts::encoded(&row.key)) } { code { (row.key) } } }
                        td { (row.event) }
                        td.bad[row.parked] { @if row.parked { "parked" } @else { "retrying" } }
                        td.number { (row.attempts) }
                        td.tight { (parts::ago(row.since, now)) }
                        td.wide { (row.error) }
                        td { span.buttons { button id={ "requeue-" (place) } name="key" value=(row.key) aria-label={ "Requeue " (row.key) } { "Requeue" } } }
                    }
                } }
            } }
            @if rows.len() == FAILING_ROWS && total > FAILING_ROWS as u64 { p.empty { "And " (total - FAILING_ROWS as u64) " more." } }
        }
    }
}

fn firings(list: &str, firings: &[Firing], now: i64) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { th { "Ended" } th { "Outcome" } th.number { "Inserts" } th.number { "Updates" } th.number { "Deletes" } th.number { "Took" } th { "Error" } } }
            tbody { @for firing in firings {
                tr {
                    td.tight { a id={ (list) "-" (firing.id) } href={ "/firings/" (firing.id) } { (parts::ago(Some(firing.ended_at), now)) } }
                    td { (parts::outcome(&firing.outcome)) }
                    @for rows in [firing.inserts, firing.updates, firing.deletes] { td.number { (count(Some(rows.unsigned_abs()))) } }
                    td.number { (time::span(firing.milliseconds)) }
                    td.wide { (failure_of(firing)) }
                }
            } }
        } }
    }
}

fn settings(trigger: &Trigger) -> Markup {
    let settings = trigger.settings();
    let shown =
        settings.as_object().into_iter().flatten().map(|(name, value)| (name.replace('_', "-"), Trigger::shown(value)));
    html! {
        section.card {
            div.bar { h2 { "Settings" } }
            dl.facts { @for (name, value) in shown.filter(|(_, value)| !value.is_empty()) { div { dt { (name) } dd { (value) } } } }
        }
    }
}

pub async fn firing(State(web): Shared, Path(id): Path<String>) -> Result<Markup, Problem> {
    let found = if uuid::Uuid::parse_str(&id).is_ok() { web.ledger.firing(&id).await? } else { None };
    let (firing, keys) =
        found.ok_or_else(|| Problem(StatusCode::NOT_FOUND, "The history has no such firing.".into()))?;
    let facts = [
        ("firing", firing.id.clone()),
        ("ended", time::plain(firing.ended_at)),
        ("took", time::span(firing.milliseconds)),
        ("attempt", firing.attempt.to_string()),
        ("rows", format!("{} inserts, {} updates, {} deletes", firing.inserts, firing.updates, firing.deletes)),
        ("payload", bytesize::ByteSize(firing.bytes.unsigned_abs()).to_string()),
    ];
    let body = html! {
        div.bar.title { h1 { "A firing of " a href=(parts::path_of(&firing.trigger_name)) { (firing.trigger_name) } } span.grow { (parts::outcome(&firing.outcome)) } }
        @if !firing.reason.is_empty() { p.notice.bad { (firing.reason) } }
        section.card { dl.facts { @for (name, value) in facts { div { dt { (name) } dd { (value) } } } } }
        section.card { div.bar { h2 { "The end of its output" } } @if firing.output.is_empty() { p.empty { "It printed nothing." } } @else { pre { (firing.output) } } }
        @if !keys.is_empty() {
            section.card { div.bar { h2 { "Keys" } } pre { (keys[..keys.len().min(1000)].join("  ")) @if keys.len() > 1000 { " …" } } }
        }
    };
    Ok(parts::page("A firing", &body))
}
