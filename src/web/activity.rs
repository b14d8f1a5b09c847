//! Rows and failures over the last day, kept up from the ledger's newest firings only.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};

use super::WebServer;
use crate::model::Result;

/// One bar of a plot, in milliseconds, and the bars of a day. The first and the last are only partly within it.
pub const STEP: i64 = 15 * 60_000;
pub const STEPS: i64 = 97;
const DAY: i64 = (STEPS - 1) * STEP;
/// A firing is recorded this long after its time at the latest.
const SETTLED: i64 = 60_000;
/// A page takes bars of this age, and waits this long for newer ones.
const FRESH: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, Default)]
pub struct ActivityBar {
    pub rows: i64,
    pub failures: i64,
}

/// By trigger, and by the start of the bar.
type ActivityBars = HashMap<String, BTreeMap<i64, ActivityBar>>;

#[derive(Default)]
pub struct ActivityCache {
    /// Those that can no longer change, and those of the day's two ends.
    bars: Mutex<[ActivityBars; 2]>,
    read_at: watch::Sender<Option<Instant>>,
    wanted: Notify,
}

impl ActivityCache {
    pub async fn freshen(&self) {
        let mut read_at = self.read_at.subscribe();
        if read_at.borrow().is_none_or(|at| at.elapsed() > FRESH) {
            self.wanted.notify_one();
            tokio::time::timeout(FRESH, read_at.changed()).await.ok();
        }
    }

    /// The last day's bars, oldest first, of one trigger or of all.
    pub fn day(&self, trigger: Option<&str>, now: i64) -> Vec<ActivityBar> {
        let all = self.bars.lock().expect("no panic under the lock");
        let mut day = vec![ActivityBar::default(); STEPS as usize];
        let chosen = |bars| -> Vec<&BTreeMap<i64, ActivityBar>> {
            trigger.map_or_else(
                || ActivityBars::values(bars).collect(),
                |name| ActivityBars::get(bars, name).into_iter().collect(),
            )
        };
        for (start, bar) in all.iter().flat_map(chosen).flatten() {
            if let Some(sum) = usize::try_from((start - first(now)) / STEP).ok().and_then(|place| day.get_mut(place)) {
                (sum.rows, sum.failures) = (sum.rows + bar.rows, sum.failures + bar.failures);
            }
        }
        day
    }
}

/// The start of a day's first bar.
pub fn first(now: i64) -> i64 {
    (now / STEP - (STEPS - 1)) * STEP
}

pub async fn keep_reading(web: &WebServer) {
    let mut settled_until = 0;
    loop {
        catch_up(web, &mut settled_until).await.ok();
        web.activity.read_at.send_replace(Some(Instant::now()));
        tokio::time::timeout(Duration::from_millis(STEP.unsigned_abs()), web.activity.wanted.notified()).await.ok();
    }
}

/// A bar's worth at a time, so that pages get their turn at the ledger.
async fn catch_up(web: &WebServer, settled_until: &mut i64) -> Result<()> {
    let now = web.ledger.now().await?;
    let second = first(now) + STEP;
    *settled_until = second.max(*settled_until);
    loop {
        let from = *settled_until;
        let is_recent = *settled_until >= now - SETTLED;
        let until = if is_recent { now + STEP } else { (from + STEP).min(now - SETTLED) };
        let mut found = web.ledger.activity(from, until, STEP).await?;
        if is_recent {
            found.extend(web.ledger.activity(now - DAY, second, STEP).await?);
        }
        let mut all = web.activity.bars.lock().expect("no panic under the lock");
        if is_recent {
            all[0].values_mut().for_each(|bars| bars.retain(|start, _| *start >= second));
            all[1].clear();
        }
        for activity in found {
            let bar = all[usize::from(is_recent)]
                .entry(activity.trigger_name)
                .or_default()
                .entry(activity.start)
                .or_default();
            (bar.rows, bar.failures) = (bar.rows + activity.delivered, bar.failures + activity.failures);
        }
        if is_recent {
            return Ok(());
        }
        *settled_until = until;
    }
}
