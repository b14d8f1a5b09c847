//! The watched databases, behind a few primitives that the sources compose.
//!
//! A [`Driver`] moves statements and rows; a [`Dialect`] knows the catalog and the SQL. Nothing
//! above this module, but the ledger, asks which database it has.

mod bridge;
mod change;
mod charset;
pub mod checksum;
mod column;
mod database;
pub mod ddl;
mod described;
mod dialect;
mod error;
mod foreign_key;
mod gather;
mod given;
mod hosts;
mod jdbc_type;
mod keys;
pub mod lexer;
pub mod log;
pub mod mirror;
pub mod mysql;
mod origin;
mod pages;
mod plain;
pub mod pool;
pub mod postgres;
pub mod sample;
mod select;
mod session;
mod sign_in;
mod sql;
pub mod sqlite;
mod statement;
mod table;
pub mod time;
mod timed;
pub mod tls;

pub use change::{DuplicateRowWrite, RowWrite, TargetRows, WriteAction};
pub use charset::Charset;
pub use column::{AutoFill, Column, ColumnKind};
pub use database::{Database, Databases, TimeLimits};
pub use dialect::Dialect;
pub use error::with_causes;
pub use given::GivenRows;
pub use hosts::HostChooser;
pub use keys::{HANDFUL, ranges_of};
pub use origin::DatabaseIdentity;
pub use select::Select;
pub use session::{Driver, Session};
pub use sign_in::SignInGuard;
pub use sql::Sql;
pub(crate) use sql::sql;
pub use statement::Statement;
pub use table::{Table, TableKind};
