//! Work that a button begins and that can outlast its request: a backfill, a verification or a replay.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use crate::model::{Error, Result};
use crate::operate::Reporter;

/// The button's answer has the job's own words if it ends within this time.
const QUICK: Duration = Duration::from_secs(2);
/// Of a job's words, the last so many lines are kept.
const MOST_LINES: usize = 200;

#[derive(Clone, Default)]
pub struct JobState {
    pub title: &'static str,
    pub rows: u64,
    pub total: u64,
    pub lines: Vec<String>,
    /// When it ended, and whether all was well.
    pub end: Option<(i64, bool)>,
}

#[derive(Default)]
pub struct Job(Mutex<JobState>);

impl Job {
    pub fn state(&self) -> MutexGuard<'_, JobState> {
        self.0.lock().expect("no panic under the lock")
    }
}

impl Reporter for Job {
    fn say(&self, line: &str) {
        let lines = &mut self.state().lines;
        lines.push(line.into());
        lines.drain(..lines.len().saturating_sub(MOST_LINES));
    }

    fn warn(&self, line: &str) {
        self.say(line);
    }

    fn shows_progress(&self) -> bool {
        true
    }

    fn progress(&self, rows: u64, total: u64) {
        let mut state = self.state();
        state.rows = rows;
        state.total = total;
    }
}

/// Each trigger's last. They end with the process.
#[derive(Default)]
pub struct Jobs(Mutex<HashMap<String, Arc<Job>>>);

impl Jobs {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Arc<Job>>> {
        self.0.lock().expect("no panic under the lock")
    }

    pub fn last_of(&self, trigger: &str) -> Option<JobState> {
        self.all().get(trigger).map(|job| job.state().clone())
    }

    fn add(&self, trigger: &str, title: &'static str) -> Result<Arc<Job>> {
        let mut all = self.all();
        if let Some(running) = all.get(trigger).map(|job| job.state()).filter(|state| state.end.is_none()) {
            return Err(Error::setup(format!("the last job of {trigger} has not ended yet: {}", running.title)));
        }
        let job = Arc::new(Job(Mutex::new(JobState { title, ..JobState::default() })));
        all.insert(trigger.into(), job.clone());
        Ok(job)
    }

    /// Returns the button's answer. `work` gives false if it has found something amiss.
    pub async fn run(
        &self,
        trigger: &str,
        title: &'static str,
        work: impl FnOnce(Arc<Job>) -> LocalBoxFuture<'static, Result<bool>> + Send + 'static,
    ) -> Result<String> {
        let job = self.add(trigger, title)?;
        let own = job.clone();
        // On a thread of its own, as a command would have, so that it holds up no firing.
        let working = tokio::task::spawn_blocking(move || tokio::runtime::Handle::current().block_on(work(own)));
        let own = job.clone();
        let ending = tokio::spawn(async move {
            let result = working.await.unwrap_or_else(|panic| Err(Error::outage(format!("a bug in rowcall: {panic}"))));
            if let Err(error) = &result {
                own.say(&format!("Not done: {error}."));
            }
            own.state().end = Some((jiff::Timestamp::now().as_millisecond(), matches!(result, Ok(true))));
            result
        });
        match tokio::time::timeout(QUICK, ending).await {
            Ok(Ok(result)) => result.map(|_| job.state().lines.last().cloned().unwrap_or_default()),
            _ => Ok(format!("{title} of {trigger} has begun. Its page shows how far it is.")),
        }
    }
}
