//! What this process has done since it started.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus::{HistogramVec, IntCounterVec, Registry, histogram_opts, opts};

use crate::model::{ChangeIndexes, DestinationAnswer, Event, Outcome, Result};
use crate::spool::Spool;

pub struct FiringMetrics {
    pub registry: Registry,
    firings: IntCounterVec,
    rows: IntCounterVec,
    script_time: HistogramVec,
    delivery_delay: HistogramVec,
    delivered: AtomicU64,
}

impl Default for FiringMetrics {
    fn default() -> Self {
        let build = || -> prometheus::Result<Self> {
            let bounds = vec![0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0];
            let tallies = Self {
                registry: Registry::new(),
                firings: IntCounterVec::new(
                    opts!("rowcall_firings_total", "Firings of this runner, by outcome."),
                    &["trigger", "outcome"],
                )?,
                rows: IntCounterVec::new(
                    opts!("rowcall_rows_total", "Rows that this runner delivered with success, by event."),
                    &["trigger", "event"],
                )?,
                script_time: HistogramVec::new(
                    histogram_opts!("rowcall_script_seconds", "How long scripts and endpoints took.", bounds),
                    &["trigger"],
                )?,
                delivery_delay: HistogramVec::new(
                    histogram_opts!(
                        "rowcall_delivery_seconds",
                        "From the commit of a firing's oldest change to its delivery.",
                        vec![0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 60.0, 600.0, 3600.0]
                    ),
                    &["trigger"],
                )?,
                delivered: AtomicU64::new(0),
            };
            tallies.registry.register(Box::new(tallies.firings.clone()))?;
            tallies.registry.register(Box::new(tallies.rows.clone()))?;
            tallies.registry.register(Box::new(tallies.script_time.clone()))?;
            tallies.registry.register(Box::new(tallies.delivery_delay.clone()))?;
            Ok(tallies)
        };
        build().expect("the metrics are well named")
    }
}

impl FiringMetrics {
    /// Counts a run of the script or a request, for the changes at `places`. Returns the time since the commit of the first
    /// that was delivered, if that is known and it `is_news` to the receiver.
    pub(super) fn add(
        &self,
        trigger: &str,
        spool: &Spool,
        places: &ChangeIndexes,
        answer: &DestinationAnswer,
        took: Duration,
        is_news: bool,
    ) -> Result<Option<Duration>> {
        self.firings.with_label_values(&[trigger, answer.outcome.name()]).inc();
        self.script_time.with_label_values(&[trigger]).observe(took.as_secs_f64());
        if answer.outcome != Outcome::Success {
            return Ok(None);
        }
        let is_taken = |row: &usize| answer.refused.binary_search_by_key(row, |refused| refused.row).is_err();
        let taken = (1..).zip(places.iter()).filter(|(row, _)| is_taken(row)).map(|(_, place)| place).collect();
        let counts = spool.counts_at(&taken)?;
        for event in Event::ALL {
            self.rows.with_label_values(&[trigger, event.name()]).inc_by(counts.of(event));
        }
        self.delivered.fetch_add(counts.total(), Relaxed);
        let mut committed_at = None;
        spool.replay(&taken, |_, first| {
            committed_at = first.commit.as_ref().and_then(|commit| commit.time);
            Ok(false)
        })?;
        // The server's clock may be ahead of this one.
        let since = |time: i64| (jiff::Timestamp::now().as_microsecond() - time).max(0).unsigned_abs();
        let delay = committed_at.filter(|_| is_news).map(since).map(Duration::from_micros);
        Ok(delay.inspect(|delay| self.delivery_delay.with_label_values(&[trigger]).observe(delay.as_secs_f64())))
    }

    pub fn delivered(&self) -> u64 {
        self.delivered.load(Relaxed)
    }
}
