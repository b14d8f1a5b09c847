//! All triggers, the most urgent first.

use std::sync::atomic::Ordering::Relaxed;

use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, count, grouped, tile};
use super::{Problem, Shared, plot};
use crate::operate::{self, Report};

const PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    page: usize,
}

pub async fn show(State(web): Shared, Query(search): Query<Search>) -> Result<Markup, Problem> {
    let config = web.runner().config.clone();
    let (overview, mut reports) = web.reports(config.triggers.values()).await?;
    let (now, total) = (overview.now, |of: fn(&Report) -> u64| reports.iter().map(of).sum::<u64>());
    let (broken, parked) =
        (total(|report| (report.state == operate::State::Broken).into()), total(|report| report.parked));
    let tiles = html! {
        dl.tiles {
            (tile("Triggers", &count(Some(reports.len() as u64)), false))
            (tile("Broken", &count(Some(broken)), broken > 0))
            (tile("Rows waiting", &count(Some(total(|report| report.waiting.unwrap_or(0)))), false))
            (tile("Rows parked", &count(Some(parked)), parked > 0))
            (tile("Runners", &html! { span title=(overview.runners.join(", ")) { (overview.runners.len()) } }, false))
            (tile("Pool in use", &html! { (overview.pool_in_use) small { " of " (grouped(overview.pool_triples.unsigned_abs())) } }, false))
        }
    };
    let wanted = search.q.trim().to_lowercase();
    reports.retain(|report| report.name.to_lowercase().contains(&wanted) || report.state.name() == wanted);
    // Running and idle take turns too fast to sort by.
    reports.sort_by_key(|report| {
        (
            report.state != operate::State::Broken,
            !report.is_troubled() && report.gaps.is_empty(),
            report.state == operate::State::Disabled,
        )
    });
    let pages = reports.len().div_ceil(PAGE).max(1);
    let page = search.page.clamp(1, pages);
    let link = |page: usize| format!("/?q={}&page={page}", parts::encoded(&search.q));
    let body = html! {
        h1.unseen { "Triggers" }
        @if web.runner().process.is_stale.load(Relaxed) {
            p.notice.bad { "The last reload was refused, and the old settings stay. The log says why." }
        }
        (tiles)
        (plot::figure(&web.activity.day(None, now), now))
        section.card {
            div.bar {
                h2 { "Triggers" }
                form role="search" { input #q type="search" name="q" value=(search.q) placeholder="Name or state" aria-label="Find triggers by name or state"; button #find { "Find" } }
            }
            div.scroll { table {
                thead { tr {
                    th { "Trigger" } th { "State" } th.number { "Waiting" } th.number { "Parked" } th.number { "Backlog" }
                    th { "Last firing" } th { "24 hours" } th { span.unseen { "Actions" } }
                } }
                tbody { @for report in reports.iter().skip((page - 1) * PAGE).take(PAGE) {
                    tr {
                        td {
                            a.name id={ "name-" (report.name) } href=(parts::path_of(&report.name)) { (report.name) }
                            @match headline(report) {
                                Some(error) => div.line.bad title=(error) { (error) },
                                None => div.line { (config.triggers[&report.name].description.as_deref().unwrap_or_default()) },
                            }
                        }
                        td { (parts::state(report.state)) }
                        td.number { (count(report.waiting)) }
                        td.number.bad[report.parked > 0] { (count(Some(report.parked))) }
                        td.number { (parts::backlog(report)) }
                        td.tight { (parts::ago(report.last_firing_at, now)) }
                        td.spark { (plot::bars(&web.activity.day(Some(&report.name), now), None)) }
                        td { (parts::buttons(report)) }
                    }
                } }
            } }
            @if reports.is_empty() { p.empty { "No trigger matches." } }
            @if pages > 1 {
                nav.bar aria-label="Pages" {
                    span.faint { "Page " (page) " of " (pages) }
                    span.buttons {
                        @if page > 1 { a #previous href=(link(page - 1)) { "Previous" } }
                        @if page < pages { a #next href=(link(page + 1)) { "Next" } }
                    }
                }
            }
        }
    };
    Ok(parts::page(&if broken > 0 { format!("{broken} broken") } else { "Triggers".into() }, &body))
}

/// The worst that there is to say of a trigger.
fn headline(report: &Report) -> Option<String> {
    let error = report.error.clone().filter(|_| report.is_troubled());
    let gap = || report.gaps.first().map(|gap| format!("Gap: {gap}"));
    error.or_else(gap).or_else(|| report.warnings.first().map(|warning| format!("Warning: {warning}")))
}
