//! Begins a backfill. A status column's rows are marked here, and for any other source the trigger's holder sends them.

use std::sync::Arc;
use std::time::Duration;

use super::Reporter;
use crate::config::Trigger;
use crate::engine::{self, Runner, audit};
use crate::ledger::{Ledger, StoredDiagnosis};
use crate::model::{Error, Result, counted};
use crate::source::backfill::{BackfillFilter, BackfillRequest};
use crate::source::roles::Diagnose;
use crate::source::status::StatusSource;
use crate::source::{self, Source, diagnosis};

pub const GAP_CLOSED: &str =
    "That closes the gap. Rows that were deleted during it are not sent, so their deletes may be missing.";

/// How often rows that the application has locked are tried again.
const TRIES: usize = 20;

/// In small transactions.
pub async fn mark(
    status: &StatusSource,
    condition: Option<&str>,
    is_dry_run: bool,
    reporter: &dyn Reporter,
) -> Result<()> {
    let trigger = &status.context().trigger;
    let ledger = &status.context().ledger;
    // A gap that has ended by now is one that this backfill covers.
    let found = if is_dry_run { None } else { diagnosis::keep(status, None).await.ok() };
    let found = match found {
        Some((found, _)) => found,
        None => status.diagnose(&StoredDiagnosis::default()).await?,
    };
    let began = ledger.now().await.ok();
    for finding in found.findings.iter().filter(|finding| finding.is_side_effect || finding.misses_changes) {
        reporter.warn(&format!("Warning: {}.", finding.message));
    }
    let mut backfill = status.backfill(condition).await?;
    if is_dry_run {
        reporter.say(&format!("{} would be marked for {}.", counted(backfill.rows, "row"), backfill.event));
        return Ok(());
    }
    reporter.progress(0, backfill.rows);
    while backfill.step().await? {
        reporter.progress(backfill.marked, backfill.rows);
    }
    for _ in 0..TRIES {
        if !backfill.locked.is_empty() {
            tokio::time::sleep(Duration::from_millis(250)).await;
            backfill.retry().await?;
        }
    }
    reporter.say(&format!("Marked {} for {}.", counted(backfill.marked, "row"), backfill.event));
    let keys: Vec<_> = backfill.locked.iter().take(10).map(ToString::to_string).collect();
    let such_as = if trigger.may_hash_its_key() { String::new() } else { format!(", such as {}", keys.join(" ")) };
    match backfill.locked.len() {
        0 => match began.filter(|_| condition.is_none()) {
            Some(_) if trigger.has_comparable_copy() => audit::note_backfill(status, None).await,
            Some(began) => close_gaps(ledger, trigger, began, reporter).await,
            None => Ok(()),
        },
        count => Err(Error::setup(format!(
            "the application kept {} locked{such_as}; backfill those later, with --where",
            counted(count, "row")
        ))),
    }
}

async fn close_gaps(ledger: &Ledger, trigger: &Trigger, began: i64, reporter: &dyn Reporter) -> Result<()> {
    // Whoever may mark rows need not be allowed to write to the ledger.
    if !ledger.gaps(Some(&trigger.name)).await?.is_empty() && ledger.dismiss_gaps(&trigger.name, began).await? > 0 {
        reporter.say(GAP_CLOSED);
    }
    Ok(())
}

/// A request that is on record.
pub struct RequestedBackfill {
    pub request: BackfillRequest,
    pub rows: u64,
    /// Whether the trigger had a gap when it was made.
    pub had_gap: bool,
}

pub async fn request(
    runner: &Arc<Runner>,
    trigger: &Arc<Trigger>,
    wish: BackfillFilter<'_>,
) -> Result<RequestedBackfill> {
    let config = &runner.config;
    let ledger = &runner.process.ledger;
    let source_of = |trigger| source::of(trigger, config, &runner.databases, ledger);
    // Changes that come during the walk must be captured, or the rows behind it would be stale.
    for own in trigger.followed().map(|capture| &config.triggers[&capture.name]).into_iter().chain([trigger]) {
        if let Some(problem) = diagnosis::keep(&*source_of(own), None).await?.0.problem() {
            return Err(Error::setup(format!("{} is broken, so no backfill was begun: {problem}", own.name)));
        }
    }
    engine::reposition(runner, trigger, None).await?;
    let had_gap = !ledger.gaps(Some(&trigger.name)).await?.is_empty();
    let source = &*source_of(trigger);
    let (request, rows) = BackfillRequest::new(source, wish).await?;
    request.record(ledger, &trigger.name, rows).await?;
    if wish.condition.is_none() && wish.keys.is_empty() {
        audit::note_backfill(source, wish.table).await?;
    }
    ledger.fire(trigger).await?;
    Ok(RequestedBackfill { request, rows, had_gap })
}
