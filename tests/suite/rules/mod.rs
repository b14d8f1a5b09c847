//! `where`, masks, what is excluded, and the rules for each table.

mod filters;
mod markers;
mod masks;
mod refusals;
mod settings;
mod tables;

use serde_json::Value;

use crate::rig::{App, Rig};

const SECRET: &str = "mask-secret = 0123456789abcdef";
/// Of `ann@example.com`, as `openssl dgst -sha256 -hmac 0123456789abcdef` gives it.
pub const ANNS_HASH: &str = "9f70eb4f1d9f0194d58bc08c41ce2b3b2e4e580a424a246ce2484484122343df";

/// The sources that send every state, of which this database has one or two.
fn sources(rig: &Rig) -> &'static [&'static str] {
    rig.by_engine(&["shadow"][..], &["log", "shadow"], &["log", "shadow"])
}

/// The settings for a copy in a new database, and a connection to that.
fn copying(rig: &Rig) -> (String, App) {
    let url = rig.new_database();
    (format!("script\n/connection.far.url = {url}\ncopy.connection = far\n"), App::connect(&url))
}

/// What a single run delivers.
#[track_caller]
fn drain(rig: &Rig) -> Vec<Value> {
    rig.forget_firings();
    rig.once().exits(0);
    rig.changes()
}

/// As `insert 7`.
fn short(changes: &[Value]) -> Vec<String> {
    changes.iter().map(|change| format!("{} {}", change["event"].as_str().unwrap(), change["row"]["id"])).collect()
}

/// Each row as `7|tea`, with `-` for NULL.
#[track_caller]
fn rows(app: &mut App, query: &str) -> Vec<String> {
    let line =
        |row: Vec<Option<String>>| Vec::from_iter(row.into_iter().map(|value| value.unwrap_or("-".into()))).join("|");
    app.sql(query).into_iter().map(line).collect()
}
