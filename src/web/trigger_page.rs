//! One trigger.

use axum::extract::{Path, State};
use maud::{Markup, html};

use super::parameters::RequestParameters;
use super::parts::{self, count, tile};
use super::{ErrorResponse, WebServer, WebState, failing_rows, firings, followers, plot, search, upkeep};
use crate::config::Trigger;
use crate::model::Result;
use crate::operate::{RowAnswer, TriggerReport};
use crate::source::named_row::KeyShape;
use crate::source::{self, Source};

pub async fn show(
    State(web): WebState,
    Path(name): Path<String>,
    parameters: RequestParameters,
) -> Result<Markup, ErrorResponse> {
    let trigger = web.trigger(&name)?;
    let runner = web.runner();
    tokio::join!(web.activity.freshen(), web.counts.freshen());
    let (overview, reports) = web.reports([&trigger].into_iter().chain(runner.config.followers_of(&name))).await?;
    let now = overview.now;
    let (report, of_followers) = reports.split_first().expect("there is one for each trigger");
    let source = &*source::of(&trigger, &runner.config, &runner.databases, &web.ledger);
    let shapes = key_shapes(&web, source, report).await?;
    let key = search::typed_key(&shapes, &parameters);
    let (answer, listed) = match (firings::filter(&name, &parameters), &key) {
        (Err(mistake), _) => (None, html! { p.notice.bad { (mistake) } }),
        (Ok(filter), None) => (None, firings::list(&web.ledger.history(&filter).await?, &parameters, now)),
        (Ok(filter), Some(key)) => {
            let answer: RowAnswer = search::find(&web, key, &filter).await?;
            let listed = firings::list(&answer.firings, &parameters, now);
            (Some(answer), listed)
        }
    };
    let is_searched = key.is_some() || firings::is_filtered(&parameters);
    let body = html! {
        div.bar.title #title { h1 { (name) } (parts::state(report)) span.grow.faint { (trigger.route()) } (parts::buttons(&trigger, report)) }
        @if let Some(description) = &trigger.description { p.faint.about { (description) } }
        (parts::notices(&trigger, report, now))
        section.card #finding {
            div.bar { h2 { "What became of a row?" } (search::form(&shapes, &parameters)) }
            @if let Some(answer) = &answer { (search::answer(answer)) }
        }
        @if is_searched { (listed) }
        (tiles(&trigger, report, now))
        (followers::table(&runner.config, of_followers))
        (failing_rows::table(&web, source, report, answer.as_ref(), &parameters, now).await?)
        (upkeep::card(&web, &trigger, report, now))
        (plot::figure(&web.activity.day(Some(&name), now), Some(&name), now))
        (firings::latest_errors(&web, &name, now).await?)
        @if !is_searched { (listed) }
        (settings(&trigger))
    };
    Ok(web.page(&name, &body))
}

/// The catalog is asked only while the ledger has no note, and only if the last count has reached the database.
async fn key_shapes(web: &WebServer, source: &dyn Source, report: &TriggerReport) -> Result<Vec<KeyShape>> {
    let noted = KeyShape::noted(&web.ledger, &report.name).await?;
    Ok(if noted.is_empty() && report.claimed.is_some() { KeyShape::in_catalog(source).await } else { noted })
}

fn tiles(trigger: &Trigger, report: &TriggerReport, now: i64) -> Markup {
    html! {
        dl.tiles {
            @if let (Some(lag), Some(retained)) = (report.lag_bytes, report.retained_bytes) {
                (tile("Behind the log", &html! { (bytesize::ByteSize(lag)) }, false))
                (tile("Log retained", &html! { (bytesize::ByteSize(retained)) }, false))
            } @else {
                (tile("Waiting", &html! {
                    (count(report.undelivered()))
                    @if let Some(claimed @ 1..) = report.claimed { small { " " (parts::grouped(claimed)) " being sent" } }
                }, false))
            }
            (tile("Retrying", &count(Some(report.retrying)), report.retrying > 0))
            @if report.held > 0 { (tile("Held behind those", &count(Some(report.held)), false)) }
            (tile("Parked", &count(Some(report.parked)), report.parked > 0))
            (tile("Backlog", &parts::backlog(report), false))
            @if report.delivery_seconds.is_some() {
                (tile(if trigger.journal().is_some() { "Commit to journal" } else { "Commit to delivery" }, &parts::delivery_delay(report), false))
            }
            (tile("Last success", &parts::ago(report.last_success_at, now), false))
            @if trigger.has_comparable_copy() { (tile("Copy last agreed", &parts::ago(report.verified_at, now), false)) }
        }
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
