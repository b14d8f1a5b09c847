//! The words that every layer shares: value, key, change, receipt, error.

mod backoff;
mod change;
mod change_id;
mod deletions;
mod duration;
mod error;
mod event;
mod finding;
mod ids;
mod isolation;
mod items;
pub mod makeup;
mod name;
mod outcome;
mod places;
mod plural;
mod receipt;
mod set_aside;
mod suggest;
mod value;

pub use backoff::backoff;
pub use change::{
    Change, ChangeHeader, ChangeIdentity, Commit, OrderingKey, Progress, SourceCapabilities, StillInSource, Unsendable,
};
pub use change_id::{ChangeDigest, ChangeIds, SentChangeId};
pub use deletions::{FEW_DELETIONS, are_many_deletions, may_be_many_deletions};
pub use duration::parse_duration;
pub use error::{Error, ErrorContext, FaultKind, Result, Retry};
pub use event::{Event, EventCounts};
pub use finding::{Finding, Severity};
pub use ids::{ExecutionTriple, IdPool};
pub use isolation::Isolation;
pub use items::{ChangeRef, ChangeRefs};
pub use name::{Identifier, TableName};
pub use outcome::{AckAction, AckGroup, Acknowledgement, DestinationAnswer, Outcome, RefusedRow};
pub use places::ChangeIndexes;
pub use plural::counted;
pub use receipt::{Receipt, Receipts, Rejection, StopReason};
pub use set_aside::{SetAsideChange, SetAsideContext, WaitsFor};
pub use suggest::did_you_mean;
pub use value::{HashedValue, Key, OneWayText, Row, Value, digest};
