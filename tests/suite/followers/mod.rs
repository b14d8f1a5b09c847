//! `keep`, `from` and `replay`. What a follower does as every source does is in `conformance/`, `chaos.rs` and `drawn/`.

mod feeding;
mod gaps;
mod journal;
mod replaying;
mod settings;

use serde_json::Value;

use crate::rig::Rig;

/// The lines that make `t` a follower of the capture `u`, which has `capture` for its own.
pub fn following(capture: &str) -> String {
    let own = ["connection = db", "interval = 0.05"].into_iter().chain(capture.lines());
    format!(
        "connection\nsource\ntable\nfrom = u\n{}",
        String::from_iter(own.map(|line| format!("/trigger.u.{line}\n")))
    )
}

/// The lines of a further follower of `u`.
fn follower(name: &str, settings: &str) -> String {
    let own = ["from = u", "interval = 0.05", "retry-max-delay = 0.2"].into_iter().chain(settings.lines());
    own.map(|line| format!("/trigger.{name}.{line}\n")).collect()
}

/// `orders`, captured by the log where there is one and else by a shadow. `t` gets JSON, and has `settings` too.
fn set(rig: &Rig, capture: &str, settings: &str) {
    let source = rig.by_engine("shadow", "log", "log");
    let following = following(&format!("source = {source}\ntable = orders\nkeep = 1h\n{capture}"));
    rig.configure(&format!("{following}format = json\n{settings}"));
}

fn install(rig: &Rig, capture: &str, settings: &str) {
    rig.sql("CREATE TABLE orders (id INTEGER NOT NULL PRIMARY KEY, item TEXT)");
    set(rig, capture, settings);
    rig.rowcall(&["install", "--all"]).exits(0);
}

fn insert(rig: &Rig, ids: impl IntoIterator<Item = i64>) {
    rig.insert("orders", ids.into_iter().map(|id| format!("({id}, 'tea')")));
}

/// What the trigger's script has taken, each as `insert 7 tea`.
fn taken_by(rig: &Rig, trigger: &str) -> Vec<String> {
    let own = rig.firings().into_iter().filter(|firing| firing.succeeded && firing.fact("TRIGGER") == trigger);
    let changes = own.flat_map(|firing| serde_json::from_str::<Vec<Value>>(&firing.payload).unwrap());
    let short = |change: Value| {
        let row = &change["row"];
        format!("{} {} {}", change["event"].as_str().unwrap(), row["id"], row["item"].as_str().unwrap_or("-"))
    };
    changes.map(short).collect()
}

fn inserts(ids: impl IntoIterator<Item = i64>) -> Vec<String> {
    ids.into_iter().map(|id| format!("insert {id} tea")).collect()
}

fn report(rig: &Rig, trigger: &str) -> Value {
    rig.rowcall(&["status", "--json", trigger]).json()[0].take()
}

fn gaps(rig: &Rig, trigger: &str) -> usize {
    report(rig, trigger)["gaps"].as_array().unwrap().len()
}

fn pages(rig: &Rig) -> i64 {
    rig.ledger().numbers("SELECT COUNT(*) FROM rowcall_journal_page")[0]
}

const SCRIPT: &str = "script = script.sh\nformat = json";
