//! What a runner does for captures, beyond firing them: it looks after their journals, and lets a follower wait for one.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::delivery::{DeliveringRunner, await_delivery};
use super::watch::TriggerLoop;
use super::{Runner, once};
use crate::config::Trigger;
use crate::model::{Error, Result};
use crate::source;

/// How often a journal's gaps are looked for, and how seldom its old changes are.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const LONGEST_EXPIRY_PERIOD: Duration = Duration::from_secs(60);

/// The captures that are at work in this process, by name.
#[derive(Default)]
pub struct RunningCaptures {
    /// A single run starts a capture that it must wait for, if no runner has it.
    starts_them: bool,
    loops: Mutex<HashMap<String, RunningCapture>>,
}

struct RunningCapture {
    watch: Weak<TriggerLoop>,
    /// If it was started here.
    task: Option<JoinHandle<Result<()>>>,
}

impl RunningCaptures {
    pub fn new(starts_them: bool) -> Self {
        Self { starts_them, loops: Mutex::default() }
    }

    pub async fn add(&self, watch: &Arc<TriggerLoop>) {
        self.loops
            .lock()
            .await
            .insert(watch.name().into(), RunningCapture { watch: Arc::downgrade(watch), task: None });
    }

    async fn find(&self, runner: &Runner, capture: &Arc<Trigger>, may_start: bool) -> Result<Option<Arc<TriggerLoop>>> {
        let mut loops = self.loops.lock().await;
        let name = &capture.name;
        if let Some(running) = loops.get(name) {
            return Ok(running.watch.upgrade());
        } else if !(may_start && self.starts_them && capture.enabled) || runner.ledger().has_runner(name).await? {
            return Ok(None);
        }
        once::outwait(runner, |row| row.trigger_name == *name, usize::MAX).await?;
        let watch = TriggerLoop::new(&runner.beside(), capture);
        let task = Some(tokio::spawn(watch.clone().run(Instant::now(), Instant::now())));
        loops.insert(name.clone(), RunningCapture { watch: Arc::downgrade(&watch), task });
        Ok(Some(watch))
    }

    /// Ends the capture of `trigger`, if a single run has started it.
    pub async fn stop(&self, trigger: &Trigger) {
        let mut loops = self.loops.lock().await;
        if let Some(RunningCapture { watch, task: Some(task) }) = loops.remove(&trigger.origin().name) {
            watch.upgrade().inspect(|watch| watch.runner.stop.cancel());
            task.await.ok();
        }
    }
}

/// For a follower: waits until all that has changed so far is in the journal. The inner error says why it is not.
pub fn await_capture<'a>(
    runner: &'a Runner,
    follower: &'a Trigger,
    may_start: bool,
) -> BoxFuture<'a, Result<Result<(), String>>> {
    async move {
        let Some(capture) = follower.followed().map(|capture| &runner.config.triggers[&capture.name]) else {
            return Ok(Ok(()));
        };
        let watch = runner.captures.find(runner, capture, may_start).await?;
        let courier = watch.as_deref().map_or(DeliveringRunner::Others, DeliveringRunner::Beside);
        let source = source::of(capture, &runner.config, &runner.databases, runner.ledger());
        let waited = runner.stop.run_until_cancelled(await_delivery(&*source, &courier)).await;
        waited.unwrap_or_else(|| Ok(Err("the runner is stopping".into())))
    }
    .boxed()
}

/// After a chunk of a backfill is read. False puts the chunk off.
pub async fn await_capture_of_chunk(watch: &TriggerLoop) -> Result<bool> {
    let Err(why) = await_capture(&watch.runner, &watch.trigger, true).await? else { return Ok(true) };
    if watch.runner.stop.is_cancelled() || watch.source.poll().await? {
        return Ok(false);
    }
    let capture = &watch.trigger.origin().name;
    Err(Error::setup(format!("the backfill goes on once {capture} has captured the changes that wait, and {why}")))
}

/// Never returns. What fails here is tried again, and a ledger in trouble is told of elsewhere.
pub async fn keep_journals(watches: impl Iterator<Item = &Arc<TriggerLoop>>) {
    let captures = watches.filter(|watch| watch.trigger.journal().is_some());
    let keep = |watch: &Arc<TriggerLoop>| {
        let watch = watch.clone();
        async move {
            let Some(journal) = watch.source.context().journal() else { return };
            let mut expiry_due = Instant::now();
            loop {
                journal.hand_on_gaps().await.ok();
                if expiry_due <= Instant::now() && journal.expire().await.is_ok() {
                    expiry_due = Instant::now() + journal.expiry_period().min(LONGEST_EXPIRY_PERIOD);
                }
                sleep(LOOK_EVERY).await;
            }
        }
    };
    join_all(Vec::from_iter(captures.map(keep))).await;
    std::future::pending().await
}
