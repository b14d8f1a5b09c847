//! A truncation takes the changes of its table along that were set aside before it. Sent later, they would bring rows
//! back.

use crate::engine::watch::TriggerLoop;
use crate::model::{AckAction, AckGroup, ChangeIdentity, ChangeRefs, Event, Result};
use crate::policy::BatchDecision;
use crate::source::kept;
use crate::spool::Spool;

/// Each record may hold a row.
const AT_ONCE: usize = 50;

#[derive(Default)]
pub struct OutdatedChanges {
    pub serials: Vec<i64>,
    /// Those of them that also wait in the source.
    pub portion: Option<AckGroup>,
}

/// What the truncations that `spool` has delivered leave no use for.
pub async fn outdated(watch: &TriggerLoop, spool: &Spool, decision: &BatchDecision) -> Result<OutdatedChanges> {
    // A truncation shares its batch with no row. Only a copy or a journal takes one past changes that are set aside.
    let is_truncation = spool.last().is_some_and(|change| change.item.event == Event::Truncate);
    if !is_truncation || !watch.trigger.keeps_changes() {
        return Ok(OutdatedChanges::default());
    }
    let is_done = |place: &usize| decision.verdicts.get(*place).is_none_or(|verdict| *verdict == AckAction::Done);
    let labels = spool.labels()?;
    // Among several tables, a key begins with its table's name.
    let width = usize::from(watch.trigger.has_several_tables());
    let emptied = Vec::from_iter((0..labels.len()).filter(is_done).map(|place| &labels[place].item.key.0[..width]));
    let mut serials = Vec::new();
    let mut items = ChangeRefs::default();
    let mut rows = 0;
    let mut after = Some(0);
    while let Some(serial) = after {
        let page = watch.ledger().set_aside(watch.name(), None, serial, AT_ONCE).await?;
        after = page.get(AT_ONCE - 1).map(|last| last.serial);
        for record in page.iter().filter(|record| emptied.iter().any(|table| record.item.key.0.starts_with(table))) {
            serials.push(record.serial);
            if !kept::is_kept(&record.item, ChangeIdentity::Sequence) {
                items.push(&record.item);
                rows += 1;
            }
        }
    }
    items.seal();
    if !serials.is_empty() {
        tracing::info!(
            trigger = watch.name(),
            changes = serials.len(),
            "a TRUNCATE also removed changes that were parked or waiting for a retry"
        );
    }
    Ok(OutdatedChanges { serials, portion: (rows > 0).then_some(AckGroup { verdict: AckAction::Done, items, rows }) })
}
