//! The rows that a receiver would have, had it applied each change that the script got, and those that a cache has.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::state::{self, State};
use super::tables::{Column, Table};
use crate::rig::{Broker, Rig};

/// Raw, so that no digit of a number is lost.
type Sent = HashMap<String, Box<RawValue>>;

#[derive(Deserialize)]
struct Change {
    event: String,
    table: Option<String>,
    row: Option<Sent>,
    old: Option<Sent>,
}

/// None if the value is absent.
fn sent_value<'a>(sent: &'a Sent, column: &Column) -> Option<&'a RawValue> {
    column.names.iter().rev().find_map(|name| sent.get(name)).map(Box::as_ref)
}

/// None for NULL.
fn plain(column: &Column, value: &RawValue) -> Option<String> {
    let text = match serde_json::from_str(value.get()) {
        Ok(Value::Null) => return None,
        Ok(Value::String(text)) => text,
        Ok(Value::Object(bytes)) => hex::encode(BASE64_STANDARD.decode(bytes["base64"].as_str().unwrap()).unwrap()),
        _ => value.get().into(),
    };
    Some(state::plain(column.kind.form, &text))
}

fn key_of(table: &Table, sent: &Sent) -> Vec<Option<String>> {
    table.key_columns.iter().map(|column| plain(column, sent_value(sent, column)?)).collect()
}

/// By key.
type Rows = BTreeMap<Vec<Option<String>>, Vec<Option<String>>>;

fn apply(rows: &mut Rows, table: &Table, change: &Change) {
    if change.event == "truncate" {
        return rows.clear();
    }
    let sent = change.row.as_ref().unwrap();
    let before = rows.remove(&key_of(table, change.old.as_ref().unwrap_or(sent)));
    if change.event != "delete" {
        let before = before.filter(|_| change.event == "update");
        let value = |(place, column)| match sent_value(sent, column) {
            Some(value) => plain(column, value),
            None => before.as_ref().and_then(|before: &Vec<Option<String>>| Option::clone(&before[place])),
        };
        rows.insert(key_of(table, sent), table.all_columns().enumerate().map(value).collect());
    }
}

pub fn cached_state(cache: &Broker, tables: &[Table]) -> State {
    let mut state = State::new();
    for (key, text) in cache.entries() {
        let name = key.split(':').next().unwrap().rsplit('.').next().unwrap();
        let Some(table) = tables.iter().find(|table| table.name == name) else { continue };
        let sent: Sent = serde_json::from_str(&text).unwrap();
        let row = table.all_columns().map(|column| plain(column, sent_value(&sent, column)?)).collect();
        state::add_row(&mut state, table, row);
    }
    state
}

pub fn state(rig: &Rig, tables: &[Table]) -> State {
    let mut all = vec![Rows::new(); tables.len()];
    for firing in rig.firings().into_iter().filter(|firing| firing.succeeded) {
        for change in serde_json::from_str::<Vec<Change>>(&firing.payload).unwrap() {
            let name = change.table.as_deref().unwrap_or(firing.fact("TABLE")).rsplit('.').next().unwrap();
            // Under `table = *`, a migration's scratch table is sent too.
            if let Some(place) = tables.iter().position(|table| table.name == name) {
                apply(&mut all[place], &tables[place], &change);
            }
        }
    }
    let mut state = State::new();
    for (table, rows) in tables.iter().zip(all) {
        rows.into_values().for_each(|row| state::add_row(&mut state, table, row));
    }
    state
}
