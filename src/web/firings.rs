//! A trigger's lists of firings.

use maud::{Markup, html};

use super::WebServer;
use super::parameters::RequestParameters;
use super::parts::{self, count};
use crate::ledger::{Firing, HistoryFilter};
use crate::model::{Outcome, Result};
use crate::operate::time;

const PAGE: usize = 20;
const ERRORS: usize = 5;
const FILTERS: [&str; 4] = ["outcome", "since", "until", "before"];

pub fn is_filtered(parameters: &RequestParameters) -> bool {
    FILTERS.into_iter().any(|name| !parameters.text(name).is_empty())
}

/// It asks for one more than a page has, to learn whether older ones follow.
pub fn filter(name: &str, parameters: &RequestParameters) -> Result<HistoryFilter, String> {
    let place = |text: &str| {
        let (ended_at, id) = text.split_once('_')?;
        Some((ended_at.parse().ok()?, id.into()))
    };
    Ok(HistoryFilter {
        trigger: Some(name.into()),
        outcomes: parameters.read("outcome", Outcome::named)?.unwrap_or_default(),
        since: parameters.read("since", time::since)?,
        until: parameters.read("until", time::until)?,
        before: parameters.read("before", |text| place(text).ok_or("follow a link of the list".to_owned()))?,
        limit: PAGE + 1,
    })
}

pub fn filter_fields(parameters: &RequestParameters) -> Markup {
    let time = |name, label: &str| html! { label { (label) input id=(name) name=(name) value=(parameters.text(name)) size="16" placeholder="2h, 14:30 or a date"; } };
    html! {
        label { "Outcome" select #outcome name="outcome" {
            option value="" { "Any" }
            @for word in ["error"].into_iter().chain(Outcome::ALL.map(Outcome::name)) {
                option value=(word) selected[word == parameters.text("outcome")] {
                    @match word { "error" => "any error", "failed" => "failed (another exit or answer)", _ => (word) }
                }
            }
        } }
        (time("since", "Since (UTC)")) (time("until", "Until (UTC)"))
    }
}

/// A page goes by its place in the history, so that new firings do not shift it.
pub fn list(found: &[Firing], parameters: &RequestParameters, now: i64) -> Markup {
    let shown = &found[..found.len().min(PAGE)];
    let older = shown.last().filter(|_| found.len() > PAGE).map(|last| format!("{}_{}", last.ended_at, last.id));
    let is_later_page = !parameters.text("before").is_empty();
    html! {
        section.card #firings {
            div.bar { h2 { "Firings" } }
            @if shown.is_empty() { p.empty { "No firing matches." } } @else { (table("firing", shown, now)) }
            @if is_later_page || older.is_some() {
                nav.bar aria-label="Pages" { span {} span.links {
                    @if is_later_page { a #newest href={ (parameters.link("before", "")) "#firings" } { "Newest" } }
                    @if let Some(older) = older { a #next href={ (parameters.link("before", older)) "#firings" } { "Older" } }
                } }
            }
        }
    }
}

pub async fn latest_errors(web: &WebServer, name: &str, now: i64) -> Result<Markup> {
    // One outcome at a time, as that is what the index finds without passing every success.
    let mut errors = Vec::new();
    for outcome in Outcome::ALL.into_iter().filter(|outcome| outcome.is_error()) {
        let own =
            HistoryFilter { trigger: Some(name.into()), outcomes: vec![outcome], limit: ERRORS, ..Default::default() };
        errors.extend(web.ledger.history(&own).await?);
    }
    errors.sort_by_key(|firing| -firing.ended_at);
    errors.truncate(ERRORS);
    Ok(
        html! { @if !errors.is_empty() { section.card { div.bar { h2 { "Latest errors" } } (table("error", &errors, now)) } } },
    )
}

fn table(list: &str, firings: &[Firing], now: i64) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { th { "Ended" } th { "Outcome" } th.number { "Inserts" } th.number { "Updates" } th.number { "Deletes" } th.number { "Took" } th { "Error or remark" } } }
            @for firing in firings {
                tbody { tr {
                    td.tight.half { a id={ (list) "-" (firing.id) } href={ "/firings/" (firing.id) } { (parts::ago(Some(firing.ended_at), now)) } }
                    td.half { (parts::outcome(&firing.outcome)) }
                    @for (label, rows) in [("Inserts", firing.inserts), ("Updates", firing.updates), ("Deletes", firing.deletes)] {
                        td.number data-label=(label) { (count(Some(rows.unsigned_abs()))) }
                    }
                    td.number data-label="Took" { (time::span(firing.milliseconds)) }
                    td.wide.whole { (firing.cause()) }
                } }
            }
        } }
    }
}
