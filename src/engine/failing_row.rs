//! The failing or parked changes of a row that a person names.

use std::collections::BTreeSet;

use crate::model::{Error, OrderingKey, Result, SetAsideChange, WaitsFor};
use crate::source::named_row::NamedRow;
use crate::source::{Source, SourceContext};

/// The error of a row that only its status column shows as parked.
pub const UNKNOWN_CAUSE: &str = "the ledger does not know why";

/// The oldest first. A row that only its status column shows as parked is given a record now.
pub async fn records_of(source: &dyn Source, row: &NamedRow) -> Result<Vec<SetAsideChange>> {
    let SourceContext { trigger, ledger, .. } = source.context();
    let recorded = || ledger.set_aside_where(&trigger.name, |record| record.failures > 0 && row.is(&record.item.key));
    let mut records = recorded().await?;
    if let Some((marks, keys)) = source.row_marks().zip(row.keys_in_table()).filter(|_| records.is_empty()) {
        let now = ledger.now().await?;
        let parked = marks.parked(Some(&keys), keys.len()).await?.into_iter().filter(|item| row.is(&item.key));
        let unrecorded = Vec::from_iter(parked.map(|item| SetAsideChange {
            ordering_keys: vec![OrderingKey::of_key(&item.key)],
            waits_for: WaitsFor::Person,
            failures: 1,
            attempts: 1,
            error: UNKNOWN_CAUSE.into(),
            ..SetAsideChange::new(item, now)
        }));
        if !unrecorded.is_empty() {
            ledger.change_set_aside(&trigger.name, &unrecorded, &[]).await?;
            records = recorded().await?;
        }
    }
    let rows = BTreeSet::from_iter(records.iter().filter_map(|record| row.recognise(&record.item.key.to_string())));
    match Vec::from_iter(rows).as_slice() {
        [one, other, ..] => Err(Error::setup(format!("that key fits both `{one}` and `{other}`; give one of those"))),
        _ => Ok(records),
    }
}

/// The error for a row that has no such change.
pub async fn unknown(source: &dyn Source, row: &NamedRow, message: String) -> Error {
    let SourceContext { trigger, ledger, .. } = source.context();
    let is_similar = |record: &SetAsideChange| record.failures > 0 && row.resembles(&record.item.key.to_string());
    Error::setup(message).advise(
        match ledger.set_aside_where(&trigger.name, is_similar).await.unwrap_or_default().first() {
            Some(similar) => format!("a row with the similar key `{}` is", similar.item.key),
            None => format!("`rowcall status {}` lists those that are", trigger.name),
        },
    )
}
