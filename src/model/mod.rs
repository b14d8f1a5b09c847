//! The words that every layer shares: value, key, event, outcome, error.

mod error;
mod event;
mod finding;
mod ids;
mod isolation;
mod items;
mod name;
mod outcome;
mod suggest;
mod value;

pub use error::{Doing, Error, Fault, Result};
pub use event::{Counts, Event};
pub use finding::{Finding, Severity};
pub use ids::{ExecutionTriple, IdPool};
pub use isolation::Isolation;
pub use items::{Item, Items};
pub use name::{Identifier, TableName};
pub use outcome::{Answer, Outcome, Settlement, Verdict};
pub use suggest::did_you_mean;
pub use value::{Key, OneWayText, Row, Value, digest};
