//! All triggers, the most urgent first.

use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use maud::{Markup, html};

use super::parameters::RequestParameters;
use super::parts::{self, count, grouped, tile};
use super::{ErrorResponse, WebServer, WebState, followers, plot, search};
use crate::config::Trigger;
use crate::ledger::HistoryFilter;
use crate::model::counted;
use crate::operate::{self, LedgerOverview, ProblemKind, TriggerReport};

const PAGE: usize = 50;

pub async fn show(State(web): WebState, parameters: RequestParameters) -> Result<Markup, ErrorResponse> {
    let config = web.runner().config.clone();
    let page = parameters.page()?;
    tokio::join!(web.activity.freshen(), web.counts.freshen());
    let (overview, all) = web.reports(config.triggers.values()).await?;
    let key = search::typed_key(&[], &parameters);
    let answer = match &key {
        Some(key) => Some(search::find(&web, key, &HistoryFilter::default()).await?),
        None => None,
    };
    let followers_of = |capture: &str| {
        let is_follower =
            |report: &&TriggerReport| config.triggers[&report.name].followed().is_some_and(|own| own.name == capture);
        if config.triggers[capture].journal().is_some() { all.iter().filter(is_follower).collect() } else { Vec::new() }
    };
    let now = overview.now;
    let tiles = tiles(&overview, &all);
    let title = match (number(&all, |report| report.has(ProblemKind::Broken)), number(&all, TriggerReport::is_failing))
    {
        (0, 0) => "Triggers".into(),
        (0, failing) => format!("{failing} failing"),
        (broken, _) => format!("{broken} broken"),
    };
    let wanted = parameters.text("q").to_lowercase();
    let mut reports = Vec::from_iter(&all);
    reports.retain(|report| {
        report.name.to_lowercase().contains(&wanted)
            || report.label().split(", ").any(|word| word == wanted)
            || report.problems.iter().any(|problem| problem.kind.words() == wanted)
            || wanted == "failing" && report.is_failing()
    });
    // Running and idle take turns too fast to sort by.
    reports.sort_by_key(|report| {
        (!report.has(ProblemKind::Broken), report.problems.is_empty(), report.state == operate::DisplayState::Disabled)
    });
    let last = reports.len().div_ceil(PAGE).max(1);
    let page = page.min(last);
    let body = html! {
        h1.unseen { "Triggers" }
        @if web.runner().process.is_stale.load(Relaxed) {
            p.notice.bad { "The last reload was refused, and the old settings stay. The log says why." }
        }
        @for trouble in overview.troubles() { p.notice.bad { (parts::prose(&trouble)) "." } }
        (tiles)
        section.card #finding {
            div.bar {
                h2 { "What became of a row?" }
                form.typed #find-row role="search" autocomplete="off" {
                    input #key type="search" name="key" value=[&key] placeholder="Its key: 4711, or 7,EU" aria-label="A row's key";
                    button #find-key { "Find" }
                }
            }
            @if let Some(answer) = &answer { (search::answer(answer)) }
        }
        section.card #triggers {
            div.bar {
                h2 { "Triggers" }
                form.typed #search role="search" autocomplete="off" { input #q type="search" name="q" value=(parameters.text("q")) placeholder="Name or state" aria-label="Find triggers by name or state"; button #find { "Find" } }
            }
            div.scroll { table {
                thead { tr {
                    th { "Trigger" } th { "State" } th.number { "Waiting" } th.number { "Parked" } th.number { "Backlog" }
                    th { "Last firing" } th { "24 hours" } th { span.unseen { "Actions" } }
                } }
                @for report in reports.iter().skip((page - 1) * PAGE).take(PAGE) { (row(&web, &config.triggers[&report.name], report, &followers_of(&report.name), now)) }
            } }
            @if reports.is_empty() { p.empty { "No trigger matches." } }
            (parts::pages(&parameters, "triggers", page, Some(last), page < last))
        }
        (plot::figure(&web.activity.day(None, now), None, now))
    };
    Ok(web.page(&title, &body))
}

fn number(reports: &[TriggerReport], is_counted: fn(&TriggerReport) -> bool) -> u64 {
    reports.iter().filter(|report| is_counted(report)).count() as u64
}

fn tiles(overview: &LedgerOverview, reports: &[TriggerReport]) -> Markup {
    let broken = number(reports, |report| report.has(ProblemKind::Broken));
    let failing = number(reports, TriggerReport::is_failing);
    let parked = reports.iter().map(|report| report.parked).sum();
    let is_unattended = number(reports, |report| report.has(ProblemKind::NoRunner)) > 0 || !overview.silent.is_empty();
    html! {
        dl.tiles {
            (tile("Triggers", &count(Some(reports.len() as u64)), false))
            (tile("Broken", &count(Some(broken)), broken > 0))
            (tile("Failing", &count(Some(failing)), failing > 0))
            (tile("Rows waiting", &waiting_rows(reports), false))
            (tile("Rows parked", &count(Some(parked)), parked > 0))
            (tile("Runners", &html! { span title=(overview.runners.join(", ")) { (overview.runners.len()) } }, is_unattended))
            (tile("Pool in use", &html! { (overview.pool_in_use) small { " of " (grouped(overview.pool_triples.unsigned_abs())) } }, false))
        }
    }
}

/// A trigger whose database is away has no count, and neither has one that is behind its log.
fn waiting_rows(reports: &[TriggerReport]) -> Markup {
    let sum = reports.iter().filter_map(TriggerReport::undelivered).reduce(|sum, rows| sum + rows);
    let uncounted = number(reports, |report| {
        report.waiting.is_none() && report.lag_bytes != Some(0) && report.state != operate::DisplayState::Disabled
    });
    html! {
        @if uncounted > 0 && sum.is_some() { "≥ " }
        (count(sum))
        @if uncounted > 0 { small.aside { (counted(uncounted, "trigger")) " not counted" } }
    }
}

fn row(web: &WebServer, trigger: &Trigger, report: &TriggerReport, followers: &[&TriggerReport], now: i64) -> Markup {
    let notices = html! { (parts::notices(trigger, report, now)) (followers::line(followers)) };
    html! {
        tbody {
            tr {
                td.whole {
                    a.name id={ "name-" (report.name) } href=(parts::path_of(&report.name)) { (report.name) }
                    @let about = trigger.description.clone().unwrap_or_else(|| trigger.route());
                    div.line title=(about) { (about) }
                }
                td.whole { (parts::state(report)) }
                @match report.lag_bytes {
                    Some(lag) => td.number data-label="Behind" title="behind the end of the log" { (bytesize::ByteSize(lag)) },
                    None => td.number data-label="Waiting" { (count(report.undelivered())) },
                }
                td.number.bad[report.parked > 0] data-label="Parked" { (count(Some(report.parked))) }
                td.number data-label="Backlog" { (parts::backlog(report)) }
                td.tight data-label="Last firing" { (parts::ago(report.last_firing_at, now)) }
                td.spark { (plot::bars(&web.activity.day(Some(&report.name), now), None)) }
                td.whole { (parts::buttons(trigger, report)) }
            }
            @if !notices.0.is_empty() { tr.notices { td.whole colspan="8" { (notices) } } }
        }
    }
}
