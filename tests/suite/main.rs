//! One suite that drives the built binary, as a user would, on every database.
//!
//! The tests that need a server are ignored by a plain `cargo test`; `scripts/test` runs them.

#[macro_use]
mod rig;

#[cfg(feature = "failpoints")]
mod chaos;
mod chinook;
mod commands;
mod configuration;
mod conformance;
mod connections;
#[cfg(feature = "failpoints")]
mod crashes;
mod destinations;
mod dialects;
#[cfg(feature = "failpoints")]
mod drawn;
mod drivers;
mod failures;
mod firing;
mod followers;
mod format_2;
mod formats;
mod http;
mod keys;
mod layers;
mod limits;
mod locks;
mod log;
mod manual;
mod operation;
mod outages;
mod probe;
mod rules;
mod runners;
mod samples;
mod schemas;
mod scripts;
mod shaping;
mod sources;
mod stopping;
mod traps;
mod values;
mod warehouse;
mod watching;
mod web;
mod workers;
