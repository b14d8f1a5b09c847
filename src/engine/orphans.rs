//! Rows that carry an execution ID with no lease: the ledger was lost, or an application wrote
//! back an old status.

use tokio::time::Instant;

use super::recover::note_parked;
use super::settle::Unsettled;
use super::watch::Watch;
use crate::config::Orphans;
use crate::model::{ExecutionTriple, Result, Settlement, Verdict};
use crate::source::State;
use crate::source::status::Status;

pub fn is_due(watch: &Watch) -> bool {
    watch.memory().surveyed.is_none_or(|last| last.elapsed() >= watch.runner.config.lease * 2)
}

/// Also warns of waiting values that no trigger watches.
pub async fn survey(watch: &Watch) -> Result<()> {
    // A first position is kept at once, so that `now` does not move on while a script fails.
    if !super::position::try_placing(&watch.runner, &*watch.source, None).await? {
        return Ok(());
    }
    let mut warnings = Vec::new();
    if let Some(status) = watch.source.as_status() {
        let survey = status.survey().await?;
        warnings = survey.warnings;
        for triple in survey.triples {
            warnings.extend(adopt(watch, status, triple).await?);
        }
    }
    let mut memory = watch.memory();
    for warning in warnings.iter().filter(|warning| !memory.warnings.contains(warning)) {
        tracing::warn!(trigger = watch.name(), "{warning}");
    }
    (memory.warnings, memory.surveyed) = (warnings, Some(Instant::now()));
    Ok(())
}

/// Returns a warning for as long as the rows stay as they are.
async fn adopt(watch: &Watch, status: &Status, triple: ExecutionTriple) -> Result<Option<String>> {
    let (runner, trigger) = (&watch.runner, &watch.trigger);
    let database = &runner.databases[&trigger.connection];
    let state = State::new(trigger, database, status.terms_by_id().await?);
    let requeue = runner.config.orphans == Orphans::Requeue;
    if watch.ledger().leases().await?.iter().any(|lease| triple.overlaps(ExecutionTriple::starting_at(lease.first_id)))
    {
        return Ok(None);
    }
    // A lease would put them back if this runner died, so they are counted without one.
    if !requeue {
        let rows = status.carrying(triple).await?.rows;
        return Ok((rows > 0).then(|| format!("{rows} orphan rows carry the execution IDs {triple} with no lease; they are left, as `orphans = warn` asks")));
    }
    let Some(lease) = watch.ledger().lease_triple(state.request(trigger), triple).await? else {
        return Ok(None);
    };
    let found = status.carrying(triple).await?;
    if found.rows > 0 {
        let fate = if state.at_most_once {
            "they are parked, as their script may have run"
        } else {
            "they go back to waiting"
        };
        tracing::warn!(
            trigger = watch.name(),
            "{} orphan rows carry the execution IDs {triple} with no lease; {fate}",
            found.rows
        );
    }
    let settlement =
        if state.at_most_once { Settlement { verdict: Verdict::Park, ..found } } else { Settlement::default() };
    note_parked(runner, watch.name(), &settlement, "its lease was lost, and the script may have run").await?;
    Unsettled { lease, state: &state, settlement, tries: 0 }.settle(runner, database, None).await.map(|_| None)
}
