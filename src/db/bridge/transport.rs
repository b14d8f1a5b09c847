//! What ODBC and JDBC have in common.

use super::{Class, Failure, Parameter};
use crate::model::{Isolation, Row};

pub struct Statement {
    /// With `?` for each parameter.
    pub text: String,
    pub parameters: Vec<Parameter>,
    /// No more rows are read.
    pub most: Option<usize>,
    /// The driver's own time limit, or 0.
    pub seconds: u16,
    /// Whether the driver would hold the whole result if it were read outside a transaction.
    pub needs_transaction: bool,
}

pub struct Product {
    pub name: String,
    pub quote: Option<char>,
    /// For people.
    pub driver: String,
}

/// A catalog call. Both APIs give each one's columns in the same order.
#[derive(Debug, Clone)]
pub enum Lookup {
    /// One row with the schema of a bare name, or none if the driver does not say.
    Schema,
    /// By a LIKE pattern, in every schema.
    Tables(String),
    Columns(Option<String>, String),
    PrimaryKey(Option<String>, String),
    Indexes(Option<String>, String),
}

impl Lookup {
    /// How many of its columns are read. Later ones can be awkward, such as Oracle's LONG defaults.
    pub(super) fn width(&self) -> usize {
        match self {
            Self::Schema => 1,
            Self::Tables(_) => 4,
            Self::Columns(..) => 11,
            Self::PrimaryKey(..) => 5,
            Self::Indexes(..) => 9,
        }
    }
}

/// A column, in the driver's words.
pub struct Described {
    pub name: String,
    /// As in `java.sql.Types`, which ODBC's codes agree with.
    pub code: i32,
    pub type_name: String,
    pub size: i64,
    pub scale: i64,
}

impl Described {
    pub fn class(&self) -> Class {
        match (self.code, self.size) {
            // No binary float has so many digits or bits, but Oracle's NUMBER does.
            (6, 38 | 126) => Class::Decimal(super::NO_SCALE),
            _ => Class::of(self.code, &self.type_name, self.scale),
        }
    }
}

/// One connection. Every call blocks, and dropping it rolls back and closes.
pub trait Transport {
    fn product(&mut self) -> Result<Product, Failure>;

    /// Reads on for as long as `take` returns true.
    fn query(&mut self, statement: &Statement, take: &mut dyn FnMut(Row) -> bool) -> Result<(), Failure>;

    /// Takes every result, and returns the last count. A database trigger's counts come before the
    /// statement's own, and its error may come after them.
    fn execute(&mut self, statement: &Statement) -> Result<u64, Failure>;

    /// Runs a statement unprepared, and drops any result.
    fn run(&mut self, statement: &str) -> Result<(), Failure>;

    fn describe(&mut self, query: &str) -> Result<Vec<Described>, Failure>;

    fn look_up(&mut self, lookup: &Lookup) -> Result<Vec<Row>, Failure>;

    /// `as_sql` is for an API that has no call to set the isolation.
    fn begin(&mut self, isolation: Option<Isolation>, as_sql: fn(Isolation) -> String) -> Result<(), Failure>;

    fn end(&mut self, commit: bool) -> Result<(), Failure>;

    fn is_alive(&mut self) -> bool;
}
