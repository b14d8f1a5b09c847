//! The rows that fail or are parked, as listings show them.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;

use super::{TriggerReport, time};
use crate::db::pool::within;
use crate::engine::UNKNOWN_CAUSE;
use crate::ledger::Ledger;
use crate::model::{ChangeRef, Event, Key, Result, SetAsideChange};
use crate::source::Source;
use crate::source::roles::{RowMark, RowMarks};

/// After this long the list goes by the ledger alone.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize)]
pub struct FailingRow {
    pub key: String,
    pub event: Event,
    pub parked: bool,
    /// Those of its failures that count towards parking it, which those in an outage do not.
    pub attempts: i32,
    pub failures: i32,
    #[serde(serialize_with = "time::serialize")]
    pub since: Option<i64>,
    pub error: String,
}

#[derive(Default)]
pub struct FailingRows {
    pub rows: Vec<FailingRow>,
    /// What the next page begins after.
    pub next: Option<i64>,
}

impl FailingRow {
    pub fn state(&self) -> &'static str {
        if self.parked { "parked" } else { "retrying" }
    }

    pub(super) fn without_record(key: String, event: Event) -> Self {
        Self { key, event, parked: true, attempts: 0, failures: 0, since: None, error: UNKNOWN_CAUSE.into() }
    }
}

impl From<SetAsideChange> for FailingRow {
    fn from(record: SetAsideChange) -> Self {
        let parked = record.is_parked();
        let SetAsideChange { item, attempts, failures, since, error, .. } = record;
        Self { key: item.key.to_string(), event: item.event, parked, attempts, failures, since: Some(since), error }
    }
}

impl FailingRows {
    /// Where rows are parked in a status column, that has the last word, as it has for their count.
    pub async fn list(
        ledger: &Ledger,
        source: Option<&dyn Source>,
        report: &TriggerReport,
        after: i64,
        limit: usize,
    ) -> Result<Self> {
        if report.parked + report.retrying == 0 {
            return Ok(Self::default());
        }
        let mut records = ledger.failing(&report.name, after, limit + 1).await?;
        let next = records.get(limit).map(|_| records[limit - 1].serial);
        records.truncate(limit);
        let mut unrecorded = Vec::new();
        if let Some(marks) = source.and_then(Source::row_marks).filter(|_| report.claimed.is_some()) {
            let asking = async {
                keep_still_parked(marks, &mut records).await?;
                if next.is_none() {
                    unrecorded = parked_without_record(marks, ledger, &report.name, limit - records.len()).await?;
                }
                Ok(())
            };
            within(PATIENCE, asking).await.ok();
        }
        let unrecorded =
            unrecorded.into_iter().map(|item| FailingRow::without_record(item.key.to_string(), item.event));
        let rows = records.into_iter().map(FailingRow::from).chain(unrecorded);
        Ok(Self { rows: rows.collect(), next })
    }
}

/// The application may have deleted a parked row, or given it another status.
async fn keep_still_parked(marks: &dyn RowMarks, records: &mut Vec<SetAsideChange>) -> Result<()> {
    let keys = Vec::from_iter(records.iter().filter(|own| own.is_parked()).map(|own| own.item.key.revealed()));
    let marked = marks.marks_of(&keys).await?.into_iter();
    let parked: HashSet<Key> = marked.filter(|(_, mark)| *mark == RowMark::Parked).map(|(key, _)| key).collect();
    records.retain(|record| !record.is_parked() || parked.contains(&record.item.key));
    Ok(())
}

/// As after a lost ledger.
async fn parked_without_record(
    marks: &dyn RowMarks,
    ledger: &Ledger,
    name: &str,
    limit: usize,
) -> Result<Vec<ChangeRef>> {
    let recorded = ledger.set_aside_where(name, |record| record.failures > 0).await?;
    let recorded: HashSet<Key> = recorded.into_iter().map(|record| record.item.key).collect();
    let parked = marks.parked(None, recorded.len() + limit).await?;
    Ok(parked.into_iter().filter(|item| !recorded.contains(&item.key)).take(limit).collect())
}
