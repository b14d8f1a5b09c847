//! Files, `schema` changes, and copies that keep what they had.

mod files;
mod history;
mod loading;
mod schemas;
mod shapes;
mod stores;

use crate::rig::Rig;

/// The sources that send every state.
fn sources(rig: &Rig) -> &'static [&'static str] {
    rig.by_engine(&["shadow"][..], &["log", "shadow"], &["log", "shadow"])
}

/// `orders`, under the log where there is one.
fn install(rig: &Rig, settings: &str) {
    rig.sql("CREATE TABLE IF NOT EXISTS orders (id INTEGER NOT NULL PRIMARY KEY, item VARCHAR(200))");
    rig.configure(&format!("source = {}\ntable = orders\n{settings}", sources(rig)[0]));
    rig.rowcall(&["install", "t"]).exits(0);
}

/// A single run that dies once it has sent its batch, and before the ledger knows.
fn die_after_sending(rig: &Rig) {
    let ended = rig.command(&["run", "--once"]).env("ROWCALL_FAILPOINT", "ran:kill").output().unwrap();
    assert_eq!(ended.status.code(), None);
}
