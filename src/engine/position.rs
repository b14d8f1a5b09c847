//! Moves a source's position, under a lease like any batch.

use std::sync::Arc;

use super::Runner;
use super::exclusive::{record_alone, wait_a_moment};
use crate::config::{StartPosition, Trigger};
use crate::ledger::{BatchRecord, Checkpoint};
use crate::model::Result;
use crate::source::subject::SourceIdentity;
use crate::source::{self, Source};

/// Moves to `start`, or with none takes the first position if there is none yet.
pub async fn reposition(runner: &Runner, trigger: &Arc<Trigger>, start: Option<&StartPosition>) -> Result<()> {
    let source = &*source::of(trigger, &runner.config, &runner.databases, runner.ledger());
    when_free(runner, source, || try_placing(runner, source, start)).await?;
    take_hashes(runner, source).await
}

/// A change to a row whose hash is yet to be taken would pass unseen, so no command ends before all are.
async fn take_hashes(runner: &Runner, source: &dyn Source) -> Result<()> {
    let Some(hashes) = source.row_hashes() else { return Ok(()) };
    while hashes.are_being_taken().await? {
        alone(runner, source, || hashes.take_more()).await?;
    }
    Ok(())
}

/// Returns how many deletes were held back.
pub async fn confirm_deletes(runner: &Runner, trigger: &Arc<Trigger>) -> Result<u64> {
    let source = &*source::of(trigger, &runner.config, &runner.databases, runner.ledger());
    let Some(hashes) = source.row_hashes() else { return Ok(0) };
    let Some(held) = hashes.held_deletes().await? else { return Ok(0) };
    alone(runner, source, || hashes.confirm_deletes()).await?;
    source::diagnosis::keep(source, None).await.map(|_| held)
}

/// Gives a source the position that goes with what `install` has just made. False if it needs none.
pub async fn place_installed(runner: &Runner, source: &dyn Source) -> Result<bool> {
    let Some(seeker) = source.seeker() else { return Ok(false) };
    let is_needed = seeker.installed_position().await?.is_some();
    if is_needed {
        alone(runner, source, || seeker.installed_position()).await?;
    }
    take_hashes(runner, source).await?;
    seeker.after_install().await?;
    Ok(is_needed)
}

/// Does `work` while no batch of the trigger is taken, and records the advance that it gives.
pub async fn alone<F: Future<Output = Result<Option<Checkpoint>>>>(
    runner: &Runner,
    source: &dyn Source,
    work: impl Fn() -> F,
) -> Result<()> {
    when_free(runner, source, || try_alone(runner, source, true, work())).await
}

/// False if another runner holds the trigger.
pub async fn try_placing(runner: &Runner, source: &dyn Source, start: Option<&StartPosition>) -> Result<bool> {
    let Some(seeker) = source.seeker() else { return Ok(true) };
    // Asked again under the lease, as another runner may have been first.
    Ok(seeker.first_position(start).await?.is_none()
        || try_alone(runner, source, start.is_none(), seeker.first_position(start)).await?)
}

async fn try_alone(
    runner: &Runner,
    source: &dyn Source,
    keeps_position: bool,
    work: impl Future<Output = Result<Option<Checkpoint>>>,
) -> Result<bool> {
    let record = async {
        let subject = SourceIdentity::of(source, &*source.open().await?).await?;
        subject.verify(source, keeps_position).await?;
        Ok(BatchRecord {
            checkpoint: work.await?,
            subject: Some(subject.row(&source.context().trigger)),
            ..BatchRecord::default()
        })
    };
    record_alone(runner, source, record).await
}

async fn when_free<F: Future<Output = Result<bool>>>(
    runner: &Runner,
    source: &dyn Source,
    attempt: impl Fn() -> F,
) -> Result<()> {
    let name = &source.context().trigger.name;
    let mut told = false;
    while !attempt().await? {
        if !std::mem::replace(&mut told, true) {
            tracing::info!(trigger = name, "waiting for the firing under way to end");
        }
        wait_a_moment(runner, name).await?;
    }
    runner.ledger().call(name).await
}
