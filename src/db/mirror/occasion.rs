//! When, and by which change, a row is written into a copy that keeps what it had.

use jiff::Timestamp;
use jiff::civil::DateTime;
use uuid::Uuid;

use crate::model::{Error, Result, Value};

#[derive(Debug, Clone, Copy)]
pub struct WriteOccasion {
    /// In microseconds since 1970.
    pub time: i64,
    /// Whether that is the time of the commit, and so the same for a repeat.
    pub is_committed_then: bool,
    pub id: Uuid,
    /// It is no change as it was captured, but a reading of the row, which may be as it was.
    pub is_reading: bool,
}

impl WriteOccasion {
    pub fn reading_now() -> Self {
        Self { time: Timestamp::now().as_microsecond(), is_committed_then: false, id: Uuid::now_v7(), is_reading: true }
    }
}

/// With all six digits, so that times sort as text where they are text.
pub(super) fn time_as_value(time: i64) -> Value {
    Value::text(format!("{:.6}", Timestamp::from_microsecond(time).unwrap_or_default()))
}

/// Of one that a copy has.
pub(super) fn time_of(value: &Value) -> Result<i64> {
    let text = value.to_text();
    let civil = text.trim_end_matches('Z').parse::<DateTime>();
    let instant = civil.and_then(|civil| jiff::tz::Offset::UTC.to_timestamp(civil));
    instant
        .map(|instant| instant.as_microsecond())
        .map_err(|_| Error::setup(format!("the copy has `{text}` for a time")))
}
