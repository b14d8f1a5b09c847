//! `/metrics`, for Prometheus.

use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Gauge, GaugeVec, TextEncoder, opts};

use super::WebState;
use crate::operate::{self, TriggerReport};

type MetricGetter = fn(&TriggerReport) -> Option<f64>;

const OF_TRIGGERS: [(&str, &str, MetricGetter); 17] = [
    ("rowcall_count_timestamp_seconds", "When the trigger's rows were last counted.", |report| {
        report.counted_at.map(|at| at as f64 / 1000.0)
    }),
    ("rowcall_waiting_rows", "Rows that wait.", |report| report.waiting.map(|rows| rows as f64)),
    ("rowcall_claimed_rows", "Rows that carry an execution ID.", |report| report.claimed.map(|rows| rows as f64)),
    ("rowcall_retrying_rows", "Rows that failed alone and are tried again.", |report| Some(report.retrying as f64)),
    ("rowcall_parked_rows", "Rows that are parked.", |report| Some(report.parked as f64)),
    ("rowcall_backlog_age_seconds", "How long the backlog has stood.", |report| {
        Some(report.backlog_seconds.unwrap_or(0) as f64)
    }),
    ("rowcall_log_lag_bytes", "How much of the server's log lies past the trigger's position.", |report| {
        report.lag_bytes.map(|bytes| bytes as f64)
    }),
    ("rowcall_journal_bytes", "What the journal of a capture holds.", |report| {
        report.journal_bytes.map(|bytes| bytes as f64)
    }),
    ("rowcall_log_retained_bytes", "How much of its log the server keeps for the trigger.", |report| {
        report.retained_bytes.map(|bytes| bytes as f64)
    }),
    ("rowcall_failures_in_a_row", "Failed firings since the last success.", |report| {
        Some(report.failures_in_a_row.into())
    }),
    ("rowcall_last_success_timestamp_seconds", "When a firing last succeeded.", |report| {
        report.last_success_at.map(|at| at as f64 / 1000.0)
    }),
    (
        "rowcall_trigger_broken",
        "1 if the trigger is stopped, cannot reach its database, or has lost its capture.",
        |report| Some((report.state == operate::DisplayState::Broken).into()),
    ),
    ("rowcall_trigger_failing", "1 if rows of the trigger are failing, parked, stalled or locked.", |report| {
        Some(report.is_failing().into())
    }),
    ("rowcall_trigger_gaps", "Times in which changes may have been missed, until they are dismissed.", |report| {
        Some(report.gaps.len() as f64)
    }),
    ("rowcall_trigger_warnings", "What the trigger's diagnosis warns of.", |report| Some(report.warnings.len() as f64)),
    ("rowcall_copy_verified_timestamp_seconds", "When the trigger's copy last agreed with its source.", |report| {
        report.verified_at.map(|at| at as f64 / 1000.0)
    }),
    ("rowcall_trigger_paused", "1 if the trigger is paused.", |report| Some(report.paused.into())),
];

pub async fn show(State(web): WebState) -> impl IntoResponse {
    let (runner, triggers) = web.current.borrow().clone();
    let mut families = runner.process.tallies.registry.gather();
    web.counts.freshen().await;
    let read = web.reports(triggers.iter()).await;
    families.extend(gauge("rowcall_ledger_up", "1 if the ledger answers.", read.is_ok().into()));
    let is_stale = runner.process.is_stale.load(Relaxed);
    families.extend(gauge("rowcall_reload_refused", "1 if the last reload was refused.", is_stale.into()));
    if let Ok((overview, reports)) = read {
        families.extend(gauge(
            "rowcall_pool_leased_triples",
            "Triples of execution IDs that are leased.",
            overview.pool_in_use as f64,
        ));
        families.extend(gauge(
            "rowcall_pool_triples",
            "Triples of execution IDs in the pool.",
            overview.pool_triples as f64,
        ));
        families.extend(gauge("rowcall_runners", "Runners that are up on the ledger.", overview.runners.len() as f64));
        families.extend(gauge(
            "rowcall_alerts_failing",
            "1 if an alert could not be delivered.",
            (!overview.failed_alerts.is_empty()).into(),
        ));
        families.extend(problems(&reports));
        for (name, help, reading) in OF_TRIGGERS {
            let gauges = GaugeVec::new(opts!(name, help), &["trigger"]).expect("the metric is well named");
            reports
                .iter()
                .filter_map(|report| Some((&report.name, reading(report)?)))
                .for_each(|(name, value)| gauges.with_label_values(&[name]).set(value));
            families.extend(gauges.collect().into_iter().filter(|family| !family.get_metric().is_empty()));
        }
    }
    (
        [(CONTENT_TYPE, prometheus::TEXT_FORMAT)],
        TextEncoder::new().encode_to_string(&families).expect("every family has a metric"),
    )
}

fn problems(reports: &[TriggerReport]) -> Option<MetricFamily> {
    let options = opts!("rowcall_trigger_problem", "1 for each kind of problem that `rowcall status` shows.");
    let gauges = GaugeVec::new(options, &["trigger", "kind"]).expect("the metric is well named");
    for report in reports {
        report
            .problems
            .iter()
            .for_each(|problem| gauges.with_label_values(&[&report.name, problem.kind.name()]).set(1.0));
    }
    gauges.collect().pop().filter(|family| !family.get_metric().is_empty())
}

fn gauge(name: &str, help: &str, value: f64) -> Vec<MetricFamily> {
    let gauge = Gauge::new(name, help).expect("the metric is well named");
    gauge.set(value);
    gauge.collect()
}
