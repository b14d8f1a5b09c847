//! Gives a copy its source's indexes, when its trigger has caught up and no backfill is under way.

use std::time::Duration;

use tokio::time::Instant;

use super::watch::TriggerLoop;
use crate::destination::TableCopy;
use crate::destination::payload::PayloadLayout;
use crate::model::Result;
use crate::source;

/// The source may get further indexes.
const LOOK_EVERY: Duration = Duration::from_secs(3600);
/// While some table has no rows.
const LOOK_SOON: Duration = Duration::from_secs(60);

pub fn are_due(watch: &TriggerLoop) -> bool {
    let is_wanted = watch.trigger.destination.copy().is_some_and(|copy| copy.has_indexes);
    is_wanted && watch.memory().indexes_due.is_none_or(|due| due <= Instant::now())
}

/// A failure holds up no change. `check` names the indexes that are lacking.
pub async fn make(watch: &TriggerLoop) {
    let made = try_making(watch).await;
    if let Err(error) = &made {
        tracing::warn!(trigger = watch.name(), "the copy lacks some of its source's indexes: {error}");
    }
    watch.memory().indexes_due = Some(Instant::now() + if matches!(made, Ok(false)) { LOOK_SOON } else { LOOK_EVERY });
}

/// False if some table is yet to be loaded.
async fn try_making(watch: &TriggerLoop) -> Result<bool> {
    let Some(settings) = watch.trigger.destination.copy() else { return Ok(true) };
    if !watch.ledger().backfills(watch.name()).await?.is_empty() {
        return Ok(false);
    }
    let copy = TableCopy::new(&watch.trigger, settings, &watch.runner.copies);
    let mut are_loaded = true;
    for layout in source::rules::sent_layouts(&*watch.source).await? {
        are_loaded &= copy.make_indexes(&PayloadLayout::new(&watch.trigger, watch.database(), &layout).await?).await?;
    }
    Ok(are_loaded)
}
