//! The dialects of SQL Server, Oracle, Db2 and Access.

mod golden;
mod mimicked;
mod sql_server;

use crate::rig::Rig;

/// The connection's settings, with `options` for the driver that plays the vendor's.
fn mimicking(rig: &Rig, options: &str) -> String {
    let vendor = format!("mimic:{}", rig.engine.vendor().unwrap());
    rig.way.settings(rig.engine, &rig.url).replace(&vendor, &format!("{vendor},{options}"))
}

/// What that driver has logged with `log=sql.log`.
fn logged(rig: &Rig) -> Vec<String> {
    rig.read("sql.log").split_terminator('\0').map(String::from).collect()
}
