//! Looks at the triggers, and records the alerts that are due.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use super::message::{self, AlertKind, TriggerNews};
use super::news::{ProblemStartTimes, TriggerObservation};
use super::{PERIOD, outbox};
use crate::config::Trigger;
use crate::engine::Runner;
use crate::ledger::{AlertUpdate, AlertedState, HistoryFilter, Ledger, millis};
use crate::model::{Error, Outcome, Result};
use crate::operate::{self, LedgerOverview, Problem, ProblemKind, REST_FACTOR};
use crate::source::Backlog;

/// The rows that one alert names for one trigger.
const MOST_KEYS: usize = 100;

pub struct AlertWatcher<'a> {
    runner: &'a Runner,
    own: &'a [Arc<Trigger>],
    ledger: &'a Ledger,
    /// How long a problem, or its absence, must last to be told. Zero for a single run.
    patience: Duration,
    memory: ProblemStartTimes,
    /// The last counts that succeeded, each with the time for the next.
    counts: HashMap<String, (Option<TimedBacklog>, Instant)>,
    /// When the ledger last failed.
    failed_at: Option<Instant>,
    /// When the ledger's outage began, and whether it was told.
    outage: Option<(Instant, bool)>,
}

#[derive(Clone, Copy)]
struct TimedBacklog {
    backlog: Backlog,
    began: Instant,
}

impl<'a> AlertWatcher<'a> {
    pub fn new(runner: &'a Runner, own: &'a [Arc<Trigger>], ledger: &'a Ledger, patience: Duration) -> Self {
        Self {
            runner,
            own,
            ledger,
            patience,
            memory: ProblemStartTimes::new(millis(patience)),
            counts: HashMap::new(),
            failed_at: None,
            outage: None,
        }
    }

    pub async fn look(&mut self) -> Result<()> {
        // First, so that what another runner tells meanwhile makes this look's news void.
        let told: HashMap<_, _> =
            self.ledger.told().await?.into_iter().map(|told| (told.trigger_name.clone(), told)).collect();
        let mut overview = LedgerOverview::read(self.ledger, &self.runner.config).await?;
        self.own.iter().for_each(|trigger| overview.attend(&trigger.name));
        let all = Vec::from_iter(self.runner.config.triggers.values().filter(|trigger| trigger.enabled).cloned());
        let watched = if self.patience.is_zero() { self.own } else { &all };
        // No runner could say that it is up while the ledger was away.
        if self.failed_at.is_some_and(|at| at.elapsed() < self.runner.config.lease) {
            watched.iter().for_each(|trigger| overview.attend(&trigger.name));
            overview.silent.clear();
        }
        let needs_count = |trigger: &&Arc<Trigger>| {
            trigger.log().is_some()
                || trigger.journal().is_some()
                || self.sight(&overview, &told, trigger, None).needs_count()
        };
        self.count(Vec::from_iter(watched.iter().filter(needs_count))).await;
        let count_of = |trigger: &Trigger| self.counts.get(&trigger.name).and_then(|(count, _)| *count);
        for trigger in watched {
            count_of(trigger).inspect(|count| overview.date_count(&trigger.name, count.began.into_std()));
        }
        let sights = watched
            .iter()
            .map(|trigger| self.sight(&overview, &told, trigger, count_of(trigger).map(|count| count.backlog)));
        let sights = sights.collect();
        let (mut items, told) = self.memory.news(sights, overview.now);
        if told.is_empty() {
            return Ok(());
        }
        let mut telling = AlertUpdate { told, ..AlertUpdate::default() };
        for item in &mut items {
            self.name_rows(item, &mut telling).await?;
            if self.patience.is_zero() && item.topic == AlertKind::Failing && item.problem.kind == ProblemKind::Failing
            {
                item.problem.next = "The next try is at the next run".into();
            }
        }
        telling.alerts = outbox::rows(&self.runner.config, &message::grouped(items, overview.now), overview.now);
        self.ledger.tell(&telling).await
    }

    fn sight(
        &self,
        overview: &LedgerOverview,
        told: &HashMap<String, AlertedState>,
        trigger: &Trigger,
        count: Option<Backlog>,
    ) -> TriggerObservation {
        let name = &trigger.name;
        let outage = self.runner.outage_of(trigger);
        let report = overview.report(trigger, outage.clone().map(Err).or(count.map(Ok)).as_ref());
        let silence =
            overview.silent.iter().find(|silence| silence.runner.has(name)).filter(|_| overview.is_attended(name));
        TriggerObservation {
            told: told
                .get(name)
                .cloned()
                .unwrap_or(AlertedState { trigger_name: name.clone(), ..AlertedState::default() }),
            has_untold: overview.has_untold(name),
            is_cut_off: outage.is_some(),
            silence: silence.map(|silence| {
                Problem::new(
                    ProblemKind::NoRunner,
                    Some(silence.since),
                    silence.cause(),
                    "The other runners go on without it",
                )
            }),
            report,
        }
    }

    /// Forgets the counts of all other triggers.
    async fn count(&mut self, triggers: Vec<&Arc<Trigger>>) {
        let runner = self.runner;
        let began = Instant::now();
        let counts = triggers.into_iter().map(async |trigger| {
            let (last, due) = self.counts.get(&trigger.name).copied().unwrap_or((None, began));
            if due > began || runner.outage_of(trigger).is_some() {
                return (trigger.name.clone(), (last, due));
            }
            let counted =
                timeout(PERIOD, operate::count(trigger, &runner.config, &runner.databases, self.ledger)).await;
            (
                trigger.name.clone(),
                (
                    counted.ok().flatten().and_then(Result::ok).map(|backlog| TimedBacklog { backlog, began }).or(last),
                    began + began.elapsed() * REST_FACTOR,
                ),
            )
        });
        self.counts = join_all(counts).await.into_iter().collect();
    }

    async fn name_rows(&self, item: &mut TriggerNews, telling: &mut AlertUpdate) -> Result<()> {
        let ledger = self.ledger;
        let name = &item.trigger;
        let records = match item.problem.kind {
            _ if item.topic == AlertKind::Recovered => return Ok(()),
            ProblemKind::Parked => ledger.untold(name, MOST_KEYS + 1).await?,
            ProblemKind::Failing => Vec::from_iter(
                ledger.failing(name, 0, 10 * MOST_KEYS).await?.into_iter().filter(|own| !own.is_parked()),
            ),
            _ => return Ok(()),
        };
        item.problem.keys = records.iter().take(MOST_KEYS).map(|record| record.item.key.to_string()).collect();
        if item.problem.kind == ProblemKind::Parked {
            let serials = (records.len() <= MOST_KEYS).then(|| records.iter().map(|record| record.serial).collect());
            telling.parked.push((name.clone(), serials));
            records.first().inspect(|first| item.problem.cause.clone_from(&first.error));
        } else if records.is_empty() {
            let outcomes = Outcome::ALL.into_iter().filter(|outcome| outcome.is_error()).collect();
            let last = HistoryFilter {
                trigger: Some(name.clone()),
                outcomes,
                since: item.problem.since,
                limit: 1,
                ..Default::default()
            };
            if let Some(firing) = ledger.history(&last).await?.pop() {
                item.problem.keys = ledger.keys_of(&firing.id, 0, MOST_KEYS).await?;
            }
        }
        Ok(())
    }

    /// The ledger cannot record its own outage, so each runner tells of it.
    pub fn about_the_ledger(&mut self, error: Option<Error>) -> Option<(AlertKind, Problem)> {
        let problem = |cause: String, next| Problem::new(ProblemKind::Broken, None, cause, next);
        let Some(error) = error else {
            let was_told = self.outage.take().is_some_and(|(_, was_told)| was_told);
            return was_told.then(|| (AlertKind::Recovered, problem(String::new(), "The ledger answers again")));
        };
        self.failed_at = Some(Instant::now());
        let (since, was_told) = self.outage.get_or_insert((Instant::now(), false));
        let is_news = since.elapsed() >= self.patience && !std::mem::replace(was_told, true);
        is_news.then(|| {
            (AlertKind::Broken, problem(format!("the ledger fails: {error}"), "Nothing is sent until it is back"))
        })
    }
}
