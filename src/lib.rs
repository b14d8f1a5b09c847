//! rowcall watches database tables and runs a script with the rows that changed.
//!
//! The product is the `rowcall` command; the library offers only its entry point, and in a build for tests the
//! fuzzers'. `docs/architecture.md` explains the modules.

mod alert;

mod cli;
mod config;
mod db;
mod destination;
mod engine;
mod environment;
mod failpoint;
#[cfg(feature = "failpoints")]
pub mod fuzz;
mod journal;
mod ledger;
mod model;
mod operate;
mod platform;
mod policy;
mod rules;
mod source;
mod spool;
mod web;

pub use cli::main;
