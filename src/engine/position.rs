//! Sets a cursor's or a ring's position, under a lease like any firing.

use std::sync::Arc;
use std::time::Duration;

use super::Runner;
use super::once::outwait;
use super::settle::Unsettled;
use crate::config::{Start, Trigger};
use crate::ledger::Conclusion;
use crate::model::{Result, Settlement};
use crate::source::{self, Source, State};

/// Moves to `start`, or with none takes the first position if there is none yet.
pub async fn reposition(runner: &Runner, trigger: &Arc<Trigger>, start: Option<&Start>) -> Result<()> {
    let source = source::of(trigger, &runner.config, &runner.databases, runner.ledger());
    let mut told = false;
    while !try_placing(runner, &*source, start).await? {
        if !std::mem::replace(&mut told, true) {
            tracing::info!(trigger = trigger.name, "waiting for the firing under way to end");
        }
        outwait(runner, |row| row.trigger_name == trigger.name, usize::MAX).await?;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    runner.ledger().call(&trigger.name).await
}

/// False if another runner holds the trigger.
pub async fn try_placing(runner: &Runner, source: &dyn Source, start: Option<&Start>) -> Result<bool> {
    if source.first_position(start).await?.is_none() {
        return Ok(true);
    }
    let source::Context { trigger, database, .. } = source.context();
    let state = State::new(trigger, database, source.open().await?.terms());
    let Ok(lease) = runner.ledger().lease(state.request(trigger), runner.config.pool, 1).await? else {
        return Ok(false);
    };
    // Asked again, as another runner may have been first.
    let placed = async {
        lease
            .record(
                &Settlement::default(),
                &Conclusion { advance: source.first_position(start).await?, ..Conclusion::default() },
            )
            .await
    };
    let placed = placed.await;
    let settled = Unsettled { lease, state: &state, settlement: Settlement::default(), tries: 0 }
        .settle(runner, database, None)
        .await;
    placed.and(settled).map(|_| true)
}
