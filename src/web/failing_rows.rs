//! A trigger's parked and failing rows, with their buttons.

use maud::{Markup, html};

use super::parameters::RequestParameters;
use super::{ErrorResponse, WebServer, parts};
use crate::model::counted;
use crate::operate::{FailingRow, FailingRows, RowAnswer, TriggerReport};
use crate::source::Source;

const PAGE: usize = 100;

/// After a search, only the rows of its `answer`.
pub async fn table(
    web: &WebServer,
    source: &dyn Source,
    report: &TriggerReport,
    answer: Option<&RowAnswer>,
    parameters: &RequestParameters,
    now: i64,
) -> Result<Markup, ErrorResponse> {
    let name = &report.name;
    let total = report.parked + report.retrying;
    let after = parameters.number("after")?.cast_signed();
    let FailingRows { rows, next } = match answer {
        None => FailingRows::list(&web.ledger, Some(source), report, after, PAGE).await?,
        Some(answer) => {
            let own = answer.rows.iter().filter(|row| row.trigger == *name);
            FailingRows { rows: own.filter_map(|row| row.failing.clone()).collect(), next: None }
        }
    };
    if rows.is_empty() && (total == 0 || answer.is_some()) {
        return Ok(html! {});
    }
    let path = parts::path_of(name);
    Ok(html! {
        form.card #failing method="post" action={ (path) "/requeue" } {
            div.bar { h2 { "Parked and failing rows" } @if answer.is_none() { button #requeue-all { "Requeue all " (parts::grouped(total)) } } }
            @if rows.is_empty() { p.empty { "None is listed here, of " (counted(total, "row")) "." } } @else {
                div.scroll { table {
                    thead { tr { th { "Key" } th { "Event" } th { "State" } th.number { "Tries" } th { "First failed" } th { "Error" } th { span.unseen { "Actions" } } } }
                    @for row in &rows { (failing_row(&path, row, now)) }
                } }
            }
            @if after > 0 || next.is_some() {
                nav.bar aria-label="Pages of rows" { span {} span.links {
                    @if after > 0 { a #first-rows href={ (parameters.link("after", 0)) "#failing" } { "First" } }
                    @if let Some(next) = next { a #next-rows href={ (parameters.link("after", next)) "#failing" } { "Next" } }
                } }
            }
        }
    })
}

fn failing_row(path: &str, row: &FailingRow, now: i64) -> Markup {
    let key = &row.key;
    let id = parts::encoded(&row.key);
    html! {
        tbody { tr {
            td.whole.long { a id={ "key-" (id) } href={ "?key=" (id) } { code.key { (key) } } }
            td data-label="Event" { (row.event) }
            td.bad[row.parked] data-label="State" { (row.state()) }
            td.number data-label="Tries" { (parts::count(row.since.map(|_| row.failures.unsigned_abs().into()))) }
            td.tight data-label="First failed" { @if row.since.is_some() { (parts::ago(row.since, now)) } @else { span.faint { "unknown" } } }
            td.wide.whole { (row.error) }
            td.whole { span.buttons {
                button id={ "requeue-row-" (id) } name="key" value=(key) aria-label={ "Requeue " (key) } { "Requeue" }
                button id={ "discard-row-" (id) } formaction={ (path) "/discard" } name="key" value=(key) aria-label={ "Discard " (key) }
                    data-confirm={ "Give up the " (row.event) " of " (key) "? It will never be sent." } { "Discard" }
            } }
        } }
    }
}
