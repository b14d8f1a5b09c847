//! The server's own log, which asks nothing of a table.
//!
//! One runner keeps a connection to it, and reads ahead into a tail. The ledger's position is the truth: a batch is
//! taken from the tail under the trigger's lease, and the server is told only what the ledger has.

mod diagnose;
mod heading;
mod history;
mod install;
mod position;
mod pump;
mod reader;
mod tables;
mod tail;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::{Notify, watch};

use super::roles::{CommitOrder, Diagnose, Install, Seek, Snapshot};
use super::selection::TableSelection;
use super::subject::SourceIdentity;
use super::{Backlog, BatchReader, Diagnosis, Source, SourceContext};
use crate::config::{LogSettings, StartPosition};
use crate::db::log::{self, LogPoint, LogStreamOptions};
use crate::db::{Column, Session};
use crate::ledger::{Checkpoint, StoredDiagnosis};
use crate::model::{Error, ErrorContext, FaultKind, Finding, Key, Result, SourceCapabilities};
use crate::source::WaitingChanges;
use crate::spool::{MemberTable, RowLayout};
use position::{InstalledLog, LogPosition};
use pump::LogPump;
use tail::{ChangeOrGap, LogTail};

/// A position that has passed no change is recorded at most so often.
const REST: Duration = Duration::from_secs(1);
/// For so long a batch's layout is not looked up again. Its changes bring their own.
const LAYOUT_LASTS: Duration = Duration::from_secs(10);

pub struct LogSource {
    context: SourceContext,
    settings: LogSettings,
    tail: tokio::sync::Mutex<Option<LogTail>>,
    wake: Arc<Notify>,
    stops_at_present: AtomicBool,
    is_hurried: AtomicBool,
    /// Whether another reader was at it, when this one last tried.
    stands_by: AtomicBool,
    /// Whether a stream was refused, as the server's history is not the position's.
    has_met_other_history: AtomicBool,
    layout: Mutex<Option<(Instant, RowLayout)>>,
    memo: tokio::sync::Mutex<String>,
}

fn log_of(session: &Session) -> &'static dyn log::LogDialect {
    session.dialect().log().expect("the configuration allows no other database")
}

impl LogSource {
    pub fn new(context: SourceContext, settings: &LogSettings) -> Self {
        Self {
            context,
            settings: settings.clone(),
            tail: Default::default(),
            wake: Arc::default(),
            stops_at_present: false.into(),
            is_hurried: false.into(),
            stands_by: false.into(),
            has_met_other_history: false.into(),
            layout: Mutex::default(),
            memo: Default::default(),
        }
    }

    fn name(&self) -> &str {
        &self.context.trigger.name
    }

    fn not_installed(&self) -> Error {
        Error::setup(format!("the log is not read yet; run `rowcall install {}`", self.name()))
    }

    async fn stored(&self) -> Result<LogPosition> {
        LogPosition::load(&self.context, self.name()).await?.ok_or_else(|| self.not_installed())
    }

    async fn installed(&self) -> Result<InstalledLog> {
        InstalledLog::load(&self.context, self.name()).await?.ok_or_else(|| self.not_installed())
    }

    /// The tail, from the ledger's position on. None while another runner reads.
    async fn follow<'a>(&self, held: &'a mut Option<LogTail>) -> Result<Option<&'a mut LogTail>> {
        let position = self.stored().await?;
        if let Some(mut tail) = held.take() {
            let follows = tail.follow(&position);
            let failure = Some(tail.buffer())
                .filter(|buffer| buffer.entries.is_empty())
                .and_then(|buffer| buffer.failure.clone());
            match failure {
                None if follows => return Ok(Some(held.insert(tail))),
                Some(failure) if follows => return Err(failure).doing(|| "reading the log".into()),
                _ => tail.close().await,
            }
        }
        // The server takes a moment to notice that the last reader has gone.
        let mut tries = 0..if self.stops_at_present.load(Relaxed) { 20 } else { 0 };
        let started = loop {
            match Box::pin(self.start()).await {
                Err(error) if error.fault == FaultKind::Busy && tries.next().is_some() => {
                    tokio::time::sleep(REST / 10).await
                }
                Err(error) if error.fault == FaultKind::Busy => break None,
                started => break Some(started?),
            }
        };
        if !self.stands_by.swap(started.is_none(), Relaxed) && started.is_none() {
            tracing::info!(trigger = self.name(), "another runner is reading the log");
        }
        *held = started;
        Ok(held.as_mut())
    }

    async fn start(&self) -> Result<LogTail> {
        let SourceContext { trigger, database, config, .. } = &self.context;
        SourceIdentity::of(self, &*self.open().await?).await?.verify(self, true).await?;
        let installed = self.installed().await?;
        let mut session = database.session().await?;
        let position = self.resumable(&mut session, &installed.names).await?.ok_or_else(|| self.not_installed())?;
        let position =
            position.map_err(|why| Error::setup(why).advise(format!("run `rowcall install {}`", self.name())))?;
        // A single run would wait for as long as it lasts.
        if self.stops_at_present.load(Relaxed)
            && let Some(why) = log_of(&session).holdup(&mut session, &installed.names).await?
        {
            return Err(Error::setup(why));
        }
        let dialect = session.dialect();
        drop(session);
        let goal = if self.stops_at_present.load(Relaxed) { Some(self.end().await?) } else { None };
        let acknowledged = watch::Sender::new(position.point.clone());
        let reading = LogStreamOptions {
            names: installed.names.clone(),
            tables: installed.tables.iter().map(|listed| listed.tapped.clone()).collect(),
            events: trigger.events.clone(),
            from: position.point.clone(),
            history: position.history.clone(),
            acknowledged: acknowledged.subscribe(),
            patience: config.lease.max(Duration::from_secs(3)),
        };
        let stream = database.read_log(reading).await.doing(|| "reading the log".into());
        self.has_met_other_history
            .store(stream.as_ref().is_err_and(|error| error.fault == FaultKind::Altered), Relaxed);
        let stream = stream?;
        let pump = LogPump::new(trigger, database, dialect, installed, &position);
        let mut tail = LogTail::start(trigger, stream, pump, position, acknowledged, self.wake.clone());
        tail.goal = goal;
        Ok(tail)
    }

    /// False if a query still does not see those transactions after some seconds.
    async fn await_visible(&self, point: &LogPoint, numbers: &[u32]) -> Result<bool> {
        for pause in (0..12).map(|round| Duration::from_millis(1 << round)) {
            let mut session = self.context.database.session().await?;
            if log_of(&session).is_visible(&mut session, point, numbers).await? {
                return Ok(true);
            }
            drop(session);
            tokio::time::sleep(pause).await;
        }
        Ok(false)
    }

    /// That of the first table. What was logged still flows once that is gone.
    async fn first_layout(&self) -> Result<RowLayout> {
        if let Some((_, layout)) = self
            .layout
            .lock()
            .expect("no panic under the lock")
            .clone()
            .filter(|(since, _)| since.elapsed() < LAYOUT_LASTS)
        {
            return Ok(layout);
        }
        let mut session = self.context.database.session().await?;
        let layout = match InstalledLog::load(&self.context, self.name())
            .await
            .unwrap_or_default()
            .and_then(|installed| installed.tables.into_iter().next())
        {
            Some(listed)
                if self.settings.table.is_none() || session.find_table(&self.settings.tables[0]).await?.is_none() =>
            {
                let member = self
                    .settings
                    .table
                    .is_none()
                    .then(|| MemberTable { shown: listed.shown, name: listed.tapped.exact_name() });
                let named = |name: &String| Column::null(session.dialect(), name);
                let columns = self.context.trigger.order_key.iter().map(|name| named(&name.text)).collect();
                heading::layout(columns, listed.key.iter().map(named).collect(), member)
            }
            _ => {
                let first = self.wanted(&mut session).await?.swap_remove(0);
                heading::layout(first.selection.sent.clone(), first.selection.key.clone(), self.member(&first))
            }
        };
        Ok(self.layout.lock().expect("no panic under the lock").insert((Instant::now(), layout)).1.clone())
    }
}

#[async_trait]
impl Source for LogSource {
    fn context(&self) -> &SourceContext {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let mut held = self.tail.lock().await;
        let Some(tail) = self.follow(&mut held).await? else { return Ok(false) };
        let has_arrived = match &tail.goal {
            Some(goal) => tail.reach(goal, |buffer| !buffer.entries.is_empty()).await,
            None => true,
        };
        let has_rested = self.is_hurried.swap(false, Relaxed) || tail.moved.is_none_or(|moved| moved.elapsed() >= REST);
        Ok(tail.available() > 0 || !has_arrived || has_rested && tail.offer(tail.mark(0)).is_some())
    }

    /// Now and then too, to keep the position moving, and to take over from a runner that has gone.
    async fn woken(&self) {
        tokio::time::timeout((self.context.config.lease / 3).min(10 * REST), self.wake.notified()).await.ok();
    }

    fn hurry(&self) {
        self.is_hurried.store(true, Relaxed);
    }

    fn stop_at_present(&self) {
        self.stops_at_present.store(true, Relaxed);
    }

    fn is_standing_by(&self) -> bool {
        self.stands_by.load(Relaxed)
    }

    async fn close(&self) {
        if let Some(mut tail) = self.tail.lock().await.take() {
            if let Ok(position) = self.stored().await {
                tail.follow(&position);
            }
            tail.close().await;
        }
    }

    async fn open(&self) -> Result<Box<dyn BatchReader + '_>> {
        let layout = self.first_layout().await?;
        // Where there are several tables, each key begins with its table's name.
        let key = layout.labelled(Key(vec![crate::model::Value::Null; layout.key.len()]));
        let rules = SourceCapabilities { reads_ahead: true, ..self.context.rules_with_rows(&key.0)? };
        Ok(Box::new(reader::LogBatchReader::new(self, layout, rules)))
    }

    async fn layouts(&self) -> Result<Vec<RowLayout>> {
        super::layouts_in_catalog(self).await
    }

    async fn waiting(&self) -> Result<WaitingChanges> {
        let mut held = self.tail.lock().await;
        Ok(match self.follow(&mut held).await?.map(|tail| tail.buffer()) {
            Some(buffer) if buffer.has_full_batch() => WaitingChanges::FullBatch,
            Some(buffer) if !buffer.entries.is_empty() => WaitingChanges::Some,
            _ => WaitingChanges::None,
        })
    }

    async fn backlog(&self) -> Result<Backlog> {
        let position = self.stored().await?;
        let installed = self.installed().await?;
        let session = &mut self.context.database.session().await?;
        Ok(Backlog {
            lag: Some(log_of(session).lag(session, &installed.names, &position.point).await?),
            ..Backlog::default()
        })
    }

    fn snapshot(&self) -> &dyn Snapshot {
        self
    }

    fn installer(&self) -> &dyn Install {
        self
    }

    fn seeker(&self) -> Option<&dyn Seek> {
        Some(self)
    }

    fn commit_order(&self) -> Option<&dyn CommitOrder> {
        Some(self)
    }
}

#[async_trait]
impl Snapshot for LogSource {
    async fn selections(&self) -> Result<Vec<(Option<MemberTable>, TableSelection)>> {
        let wanted = self.wanted(&mut self.context.database.session().await?).await?;
        Ok(wanted.into_iter().map(|wanted| (self.member(&wanted), wanted.selection)).collect())
    }

    async fn tables_before_rules(&self) -> Result<Vec<crate::model::TableName>> {
        self.wildcard_tables(&mut self.context.database.session().await?).await
    }

    async fn is_ready_for_chunk(&self) -> Result<bool> {
        let Some(position) = self.follow(&mut *self.tail.lock().await).await?.map(|tail| tail.position.clone()) else {
            return Ok(false);
        };
        self.await_visible(&position.point, &position.recent).await
    }

    async fn pending_keys(&self) -> Result<Option<HashSet<Key>>> {
        let end = self.end().await?;
        let mut held = self.tail.lock().await;
        let Some(tail) = held.as_mut() else { return Ok(None) };
        tail.goal.iter_mut().for_each(|goal| *goal = end.clone());
        if !tail.reach(&end, |_| false).await {
            return Ok(None);
        }
        let buffer = tail.buffer();
        let changes = buffer
            .entries
            .iter()
            .filter_map(|entry| if let ChangeOrGap::Change(_, change) = &entry.what { Some(change) } else { None });
        Ok(Some(changes.flat_map(|change| [&change.item.key].into_iter().chain(&change.former_key)).cloned().collect()))
    }
}

#[async_trait]
impl Diagnose for LogSource {
    async fn diagnose(&self, before: &StoredDiagnosis) -> Result<Diagnosis> {
        self.diagnosis(before).await
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        self.open().await?;
        self.remarks().await
    }
}

#[async_trait]
impl Seek for LogSource {
    async fn position(&self) -> Result<Option<String>> {
        Ok(LogPosition::load(&self.context, self.name()).await?.map(|position| position.point.to_string()))
    }

    async fn first_position(&self, start: Option<&StartPosition>) -> Result<Option<Checkpoint>> {
        match start {
            Some(StartPosition::Now) => self.skip_to_end().await.map(Some),
            Some(_) => {
                Err(Error::setup("a log's position can only be set to `now`")
                    .advise(self.context.trigger.how_to_resend()))
            }
            None => match LogPosition::load(&self.context, self.name()).await? {
                Some(position) => Box::pin(self.rejoin(position)).await,
                None if log_of(&self.context.database.session().await?).keeps_place() => self.settle_in().await,
                // Starting from now would hide a ledger that was lost.
                None => Err(self.not_installed()),
            },
        }
    }

    async fn installed_position(&self) -> Result<Option<Checkpoint>> {
        self.settle_in().await
    }
}

#[async_trait]
impl CommitOrder for LogSource {
    async fn end(&self) -> Result<LogPoint> {
        let session = &mut self.context.database.session().await?;
        log_of(session).end_of_visible(session, &mut *self.memo.lock().await).await
    }

    async fn has_passed(&self, point: &LogPoint) -> Result<bool> {
        Ok(self.stored().await?.point.covers(point))
    }

    async fn visible_point(&self) -> Result<Option<LogPoint>> {
        let position = self.stored().await?;
        let session = &mut self.context.database.session().await?;
        let is_visible = log_of(session).is_visible(session, &position.point, &position.recent).await?;
        Ok(is_visible.then_some(position.point))
    }
}
