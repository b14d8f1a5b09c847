//! Sets a cursor's or a ring's position, under a lease like any batch.

use std::sync::Arc;
use std::time::Duration;

use super::Runner;
use super::once::outwait;
use super::settle::record_alone;
use crate::config::{Start, Trigger};
use crate::ledger::Record;
use crate::model::Result;
use crate::source::subject::Subject;
use crate::source::{self, Source};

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
    let place = async {
        let subject = Subject::of(source, &*source.open().await?).await?;
        subject.verify(source, start.is_none()).await?;
        // Asked again, as another runner may have been first.
        let advance = source.first_position(start).await?;
        Ok(Record { advance, subject: Some(subject.row(&source.context().trigger)), ..Record::default() })
    };
    record_alone(runner, source, place).await
}
