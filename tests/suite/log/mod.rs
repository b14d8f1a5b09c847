//! `source = log`. What it does as every source does is in `conformance/` and `chaos.rs`.

mod binlog;
mod changes;
mod harm;
mod jobs;
mod losses;
mod metadata;
mod postgres;
mod setup;
mod tables;
mod values;

use serde_json::Value;

use crate::rig::{Engine, Rig};

/// The trigger `t` on `orders`, in JSON.
fn set(rig: &Rig, settings: &str) {
    rig.configure(&format!("source = log\ntable = orders\nformat = json\n{settings}"));
}

fn install(rig: &Rig, settings: &str) {
    set(rig, settings);
    rig.rowcall(&["install", "t"]).exits(0);
}

fn create_orders(rig: &Rig) {
    rig.sql("CREATE TABLE orders (id INTEGER NOT NULL PRIMARY KEY, item TEXT)");
}

pub fn log_old_values(rig: &Rig, table: &str) {
    if rig.engine == Engine::Postgres {
        rig.sql(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL"));
    }
}

fn is_mariadb(rig: &Rig) -> bool {
    rig.engine == Engine::Mysql && rig.sql("SELECT VERSION()")[0][0].as_ref().unwrap().contains("MariaDB")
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
