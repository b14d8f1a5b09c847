//! The search for a row, and its answer.

use maud::{Markup, html};

use super::parameters::RequestParameters;
use super::parts;
use super::{WebServer, firings};
use crate::ledger::HistoryFilter;
use crate::model::{Key, Result};
use crate::operate::{RowAnswer, RowFate, RowFinder, RowState};
use crate::source::named_row::KeyShape;

/// The fields' values as one key, as a listing would show it. Spaces count, as they may be part of a key.
pub fn typed_key(shapes: &[KeyShape], parameters: &RequestParameters) -> Option<String> {
    let table = parameters.text("table");
    let has_one_column = shapes.iter().any(|shape| shape.is_named(table) && shape.column_names().len() == 1);
    let parts = parameters.all("key");
    if parts.iter().all(String::is_empty) {
        return None;
    }
    let own = match &parts[..] {
        [whole] if !has_one_column => whole.clone(),
        _ => Vec::from_iter(parts.iter().map(|part| Key::quoted(part))).join(","),
    };
    Some(match table {
        "" => own,
        table => format!("{},{own}", Key::quoted(table)),
    })
}

pub async fn find(web: &WebServer, key: &str, filter: &HistoryFilter) -> Result<RowAnswer> {
    let runner = web.runner();
    Box::pin(RowFinder { config: &runner.config, databases: &runner.databases, ledger: &web.ledger }.find(key, filter))
        .await
}

/// A field for each column of the key. `shapes` are those of the trigger's tables.
pub fn form(shapes: &[KeyShape], parameters: &RequestParameters) -> Markup {
    let table = parameters.text("table");
    let shape = match shapes {
        [only] if !only.is_labelled => Some(only),
        _ => shapes.iter().find(|shape| shape.table == table),
    };
    let given = parameters.all("key");
    let names = shape.map_or(vec!["Key"], KeyShape::column_names);
    let values = match (&given[..], names.len()) {
        (given, width) if given.len() == width => Some(given.to_vec()),
        ([whole], width) => Key::split(whole, width),
        _ => None,
    };
    let values = values.unwrap_or_else(|| vec![given.join(",")]);
    html! {
        // A browser would put what was typed last back into the page before.
        form.typed #search role="search" autocomplete="off" {
            @if shapes.iter().any(|shape| shape.is_labelled) {
                label { "Table" select #table name="table" {
                    option value="" { "Any" }
                    @for shape in shapes {
                        option value=(shape.table) selected[shape.table == table] { (shape.table) " (" (shape.column_names().join(", ")) ")" }
                    }
                } }
            }
            @for (place, name) in names.iter().enumerate() {
                label { (name) input id={ "key" @if place > 0 { "-part-" (place + 1) } } type="search" name="key" value=[values.get(place)]; }
            }
            (firings::filter_fields(parameters))
            button #find { "Find" }
        }
    }
}

fn link_to(trigger: &str, key: &str) -> String {
    format!("{}?key={}", parts::path_of(trigger), parts::encoded(key))
}

fn fate(row: &RowFate) -> Markup {
    let tone = match row.state {
        RowState::Sent | RowState::Captured => "good",
        RowState::Waiting => "busy",
        RowState::Failing | RowState::Parked | RowState::Dropped => "bad",
        RowState::Discarded => "warn",
        RowState::Unknown => "faint",
    };
    html! {
        li.fate data-trigger=(row.trigger) {
            span class={ "state " (tone) } { (row.state.name()) }
            div {
                a.name href=(link_to(&row.trigger, &row.key)) { (row.trigger) } " " code.key { (row.key) }
                @if let Some(table) = &row.table { small { " in the table " (table) } }
                p { (parts::prose(&row.answer)) }
            }
        }
    }
}

pub fn answer(answer: &RowAnswer) -> Markup {
    html! {
        ul #answer {
            @for row in &answer.rows { (fate(row)) }
            @for other in &answer.similar {
                li.similar {
                    "The history of " (other.trigger) " has the similar key "
                    a href=(link_to(&other.trigger, &other.key)) { code.key { (other.key) } } ", which is not exactly the same."
                }
            }
            @for remark in &answer.remarks { li.faint { (remark) } }
        }
    }
}
