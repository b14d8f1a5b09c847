//! What this process has done since it started.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus::{HistogramVec, IntCounterVec, Registry, histogram_opts, opts};

use crate::ledger::Firing;
use crate::model::{Event, Outcome};

pub struct Tallies {
    pub registry: Registry,
    firings: IntCounterVec,
    rows: IntCounterVec,
    script_time: HistogramVec,
    delivered: AtomicU64,
}

impl Default for Tallies {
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
                delivered: AtomicU64::new(0),
            };
            tallies.registry.register(Box::new(tallies.firings.clone()))?;
            tallies.registry.register(Box::new(tallies.rows.clone()))?;
            tallies.registry.register(Box::new(tallies.script_time.clone()))?;
            Ok(tallies)
        };
        build().expect("the metrics are well named")
    }
}

impl Tallies {
    pub(super) fn add(&self, firing: &Firing, took: Duration) {
        let trigger = firing.trigger_name.as_str();
        self.firings.with_label_values(&[trigger, &firing.outcome]).inc();
        self.script_time.with_label_values(&[trigger]).observe(took.as_secs_f64());
        if firing.outcome == Outcome::Success.name() {
            for (event, rows) in
                Event::ALL.into_iter().zip([firing.inserts, firing.updates, firing.deletes].map(i64::unsigned_abs))
            {
                self.rows.with_label_values(&[trigger, event.name()]).inc_by(rows);
                self.delivered.fetch_add(rows, Relaxed);
            }
        }
    }

    pub fn delivered(&self) -> u64 {
        self.delivered.load(Relaxed)
    }
}
