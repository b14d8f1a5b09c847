//! A follower, which reads a capture's journal in place of a database.

mod narrowing;
mod reader;
mod replay;
mod tables;
mod walk;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::watch;

use super::roles::{Diagnose, Seek, Snapshot};
use super::{Backlog, BatchReader, Diagnosis, Source, SourceContext, TableSelection};
use crate::config::{FollowerSettings, StartPosition};
use crate::db::{Column, Databases};
use crate::journal::{FollowerPosition, Journal};
use crate::ledger::{Checkpoint, Gap, JournalExtent, StoredDiagnosis};
use crate::model::{Error, Finding, Key, Result, SourceCapabilities, TableName};
use crate::spool::{MemberTable, RowLayout};
use narrowing::{Narrowing, NarrowingCache};
use walk::JournalStep;

/// For so long what the catalog has said is not asked again. Each change brings its own layout.
const LAYOUT_LASTS: Duration = Duration::from_secs(10);
/// While more changes than this wait, a backfill waits for them.
const MOST_PENDING: i64 = 50_000;

pub struct FollowerSource {
    context: SourceContext,
    settings: FollowerSettings,
    /// Only asked about its tables, and never read.
    capture: Box<dyn Source>,
    growth: tokio::sync::Mutex<watch::Receiver<()>>,
    stops_at_present: AtomicBool,
    /// The number of the last change that a single run takes.
    goal: Mutex<Option<i64>>,
    layout: Mutex<Option<(Instant, RowLayout)>>,
    narrowings: tokio::sync::Mutex<NarrowingCache>,
}

impl FollowerSource {
    pub fn new(context: SourceContext, settings: &FollowerSettings, databases: &Databases) -> Self {
        let SourceContext { config, ledger, .. } = &context;
        let name = &settings.capture.name;
        Self {
            capture: super::of(&config.triggers[name], config, databases, ledger),
            growth: ledger.journal_growth(name).subscribe().into(),
            settings: settings.clone(),
            stops_at_present: false.into(),
            goal: Mutex::default(),
            layout: Mutex::default(),
            narrowings: Default::default(),
            context,
        }
    }

    fn name(&self) -> &str {
        &self.context.trigger.name
    }

    fn journal(&self) -> Journal<'_> {
        self.context.journal().expect("a follower's capture has `keep`")
    }

    async fn stored(&self) -> Result<Option<FollowerPosition>> {
        FollowerPosition::load(&self.context.ledger, self.name()).await
    }

    /// Its position, and then the journal. In this order, the position is never past the journal's end.
    async fn standing(&self) -> Result<(FollowerPosition, JournalExtent)> {
        let stored = self.stored().await?;
        let extent = self.journal().extent().await?;
        let position = stored.filter(|position| position.is_in(&extent) && position.passed <= extent.last_number);
        Ok((position.unwrap_or_else(|| FollowerPosition::at(&extent, extent.expired_number)), extent))
    }

    /// The number of the last change that may be taken.
    fn last_wanted(&self, extent: &JournalExtent) -> i64 {
        match self.stops_at_present.load(Relaxed) {
            true => *self.goal.lock().expect("no panic under the lock").get_or_insert(extent.last_number),
            false => extent.last_number,
        }
    }

    /// At the oldest change that is kept.
    async fn begin(&self, extent: &JournalExtent) -> Result<Checkpoint> {
        let name = self.name();
        self.confirm_narrowing().await?;
        if let Some(former) = self.journal().unconfigured_follower_under_way(extent).await? {
            return Err(Error::setup(format!(
                "the follower `{former}` is no longer configured, and it already received changes that {name} would start with; if you renamed the follower, run `rowcall adopt {name} --from {former}`; otherwise run the same command with `--drop`"
            )));
        }
        let gap = self.journal().gap_after(extent, extent.expired_number).await?;
        let gaps = Vec::from_iter(gap.map(|gap| Gap { trigger_name: name.into(), ..gap }));
        Ok(Checkpoint { gaps, ..FollowerPosition::at(extent, extent.expired_number).checkpoint() })
    }

    /// That of its one table, or a stand-in for several.
    async fn first_layout(&self) -> Result<RowLayout> {
        let known = self.layout.lock().expect("no panic under the lock").clone();
        if let Some((_, layout)) = known.filter(|(since, _)| since.elapsed() < LAYOUT_LASTS) {
            return Ok(layout);
        }
        let trigger = &self.context.trigger;
        let layout = if trigger.has_several_tables() {
            let dialect = self.context.database.session().await?.dialect();
            let columns = trigger.order_key.iter().map(|name| Column::null(dialect, &name.text)).collect();
            let member = MemberTable { shown: trigger.table_name(), name: self.settings.tables[0].clone() };
            RowLayout { columns, member: Some(member), has_old: true, may_lack_values: true, ..RowLayout::default() }
        } else {
            match self.layouts().await {
                Ok(mut layouts) => layouts.swap_remove(0),
                // What was captured still flows once its table or a column is gone.
                Err(error) if error.fault.is_lasting() => self.next_narrowing().await?.ok_or(error)?.layout.clone(),
                Err(error) => return Err(error),
            }
        };
        Ok(self.layout.lock().expect("no panic under the lock").insert((Instant::now(), layout)).1.clone())
    }

    /// Those of the capture's tables that its `table` stands for.
    async fn captured_selections(&self) -> Result<Vec<(Option<MemberTable>, TableSelection)>> {
        let mut all = self.capture.snapshot().selections().await?;
        let names = self.table_names().await?;
        all.retain(|(member, _)| member.as_ref().is_some_and(|member| names.is_among(member, &self.settings.tables)));
        Ok(all)
    }

    /// That of the next change that waits.
    async fn next_narrowing(&self) -> Result<Option<Arc<Narrowing>>> {
        let (position, extent) = self.standing().await?;
        let mut found = None;
        let look = |step: JournalStep<'_>| {
            let JournalStep::Change { narrowing, .. } = step else { return Ok(ControlFlow::Continue(())) };
            found = Some(narrowing.clone());
            Ok(ControlFlow::Break(()))
        };
        self.walk(&extent, position.passed..extent.last_number, usize::MAX, look).await?;
        Ok(found)
    }
}

#[async_trait]
impl Source for FollowerSource {
    fn context(&self) -> &SourceContext {
        &self.context
    }

    async fn poll(&self) -> Result<bool> {
        let stored = self.stored().await?;
        let extent = self.journal().extent().await?;
        let last = self.last_wanted(&extent);
        Ok(stored.is_none_or(|own| !own.is_in(&extent) || !(last..=extent.last_number).contains(&own.passed)))
    }

    async fn woken(&self) {
        self.growth.lock().await.changed().await.expect("the ledger keeps the sender")
    }

    fn stop_at_present(&self) {
        self.stops_at_present.store(true, Relaxed);
    }

    async fn open(&self) -> Result<Box<dyn BatchReader + '_>> {
        let layout = self.first_layout().await?;
        let key = layout.labelled(Key(vec![crate::model::Value::Null; layout.key.len()]));
        let rules = SourceCapabilities { reads_ahead: true, ..self.context.rules_with_rows(&key.0)? };
        Ok(Box::new(reader::JournalReader::new(self, layout, rules)))
    }

    async fn layouts(&self) -> Result<Vec<RowLayout>> {
        if self.settings.capture.log().is_some() {
            return super::layouts_in_catalog(self).await;
        }
        let narrowed =
            |layout| Ok(Narrowing::new(self.settings.columns.as_deref(), layout, None, |_, error| Err(error))?.layout);
        self.capture.layouts().await?.into_iter().map(narrowed).collect()
    }

    /// Of all the journal's changes, as it cannot tell its own without reading them.
    async fn backlog(&self) -> Result<Backlog> {
        let (position, extent) = self.standing().await?;
        let is_replaying = position.replay.is_some();
        let oldest_at = self.context.ledger.captured_at(&extent.trigger_name, position.passed).await?;
        Ok(Backlog {
            waiting: extent.last_number.abs_diff(position.passed),
            oldest_at: oldest_at.filter(|_| !is_replaying),
            ..Backlog::default()
        })
    }

    fn snapshot(&self) -> &dyn Snapshot {
        self
    }

    fn capture(&self) -> Option<&dyn Source> {
        Some(&*self.capture)
    }

    fn seeker(&self) -> Option<&dyn Seek> {
        Some(self)
    }
}

#[async_trait]
impl Snapshot for FollowerSource {
    async fn selections(&self) -> Result<Vec<(Option<MemberTable>, TableSelection)>> {
        if !self.context.trigger.has_several_tables() {
            return self.context.selections().await;
        }
        let rules = &self.context.trigger.rules;
        let mut all = self.captured_selections().await?;
        all.retain(|(member, _)| member.as_ref().is_some_and(|member| !rules.excludes_table(&member.name)));
        for (member, selection) in all.iter_mut().filter(|_| !rules.is_empty()) {
            *selection = self.context.selection(member.as_ref()).await?;
        }
        Ok(all)
    }

    async fn tables_before_rules(&self) -> Result<Vec<TableName>> {
        Ok(self.captured_selections().await?.into_iter().filter_map(|(member, _)| Some(member?.name)).collect())
    }

    async fn is_ready_for_chunk(&self) -> Result<bool> {
        let Some(log) = self.capture.commit_order() else { return Ok(true) };
        Ok(log.visible_point().await?.is_some())
    }

    /// Of the journal alone, so the capture must have caught up since the chunk was read.
    async fn pending_keys(&self) -> Result<Option<HashSet<Key>>> {
        let (position, extent) = self.standing().await?;
        self.goal.lock().expect("no panic under the lock").iter_mut().for_each(|goal| *goal = extent.last_number);
        if extent.last_number - position.passed > MOST_PENDING {
            return Ok(None);
        }
        self.journal().note_overtaken(self.name()).await?;
        let mut keys = HashSet::new();
        let note = |step: JournalStep<'_>| {
            if let JournalStep::Change { number, change, .. } = step
                && !position.leaves_out(number, &change.item.key)
            {
                keys.extend([change.item.key].into_iter().chain(change.former_key));
            }
            Ok(ControlFlow::Continue(()))
        };
        self.walk(&extent, position.passed..extent.last_number, usize::MAX, note).await?;
        Ok(Some(keys))
    }
}

#[async_trait]
impl Diagnose for FollowerSource {
    /// What is wrong with the capture is the capture's to find.
    async fn diagnose(&self, _: &StoredDiagnosis) -> Result<Diagnosis> {
        if let Some(absence) = self.journal().absence().await? {
            return Ok(Diagnosis::of([absence.missing_changes()]));
        }
        self.confirm_narrowing().await.map(|()| Diagnosis::default())
    }

    async fn check(&self) -> Result<Vec<Finding>> {
        self.open().await.map(|_| Vec::new())
    }
}

#[async_trait]
impl Seek for FollowerSource {
    async fn position(&self) -> Result<Option<String>> {
        Ok(self.stored().await?.map(|position| position.passed.to_string()))
    }

    async fn first_position(&self, start: Option<&StartPosition>) -> Result<Option<Checkpoint>> {
        let name = self.name();
        let extent = self.journal().extent().await?;
        match start {
            None if self.context.ledger.has_position(name).await? => Ok(None),
            None => self.begin(&extent).await.map(Some),
            Some(StartPosition::Now) => {
                let now = self.context.ledger.now().await?;
                let gaps =
                    vec![Gap::ended(name, "skipped", None, now, "the position was set to the end of the journal")];
                Ok(Some(Checkpoint { gaps, ..FollowerPosition::at(&extent, extent.last_number).checkpoint() }))
            }
            Some(_) => Err(Error::setup("a follower's position can only be set to `now`")
                .advise(format!("`rowcall replay {name} --since TIME` sends changes again"))),
        }
    }

    async fn installed_position(&self) -> Result<Option<Checkpoint>> {
        Ok(None)
    }
}
