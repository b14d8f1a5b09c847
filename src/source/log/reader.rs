//! One batch of the log: the first entries of the tail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::LogSource;
use super::heading::ColumnMapping;
use super::tail::{ChangeOrGap, LogBuffer, LogTail, TailMark};
use crate::db::Column;
use crate::ledger::{Checkpoint, Gap};
use crate::model::{Change, Error, Event, FaultKind, Result, SourceCapabilities};
use crate::source::complete::{self, can_gain, complete};
use crate::source::rules::RulesApplied;
use crate::source::{AckPlan, BatchBuilder, BatchReader, ReadQuery};
use crate::spool::RowLayout;

/// While changes pour in, a batch waits up to so long to be full, as a firing has a fixed cost.
const LINGER: Duration = Duration::from_millis(100);
const LINGER_FOR_A_FILE: Duration = Duration::from_secs(2);
/// So many that wait are taken for pouring in.
const FLOOD: usize = 200;

pub struct LogBatchReader<'a> {
    source: &'a LogSource,
    layout: RowLayout,
    rules: SourceCapabilities,
    /// Before each change that was taken.
    marks: Vec<TailMark>,
    /// Each with the number of changes before it.
    gaps: Vec<(usize, Gap)>,
    /// After the entries that are dealt with, once any were read.
    end: Option<TailMark>,
}

impl<'a> LogBatchReader<'a> {
    pub fn new(source: &'a LogSource, layout: RowLayout, rules: SourceCapabilities) -> Self {
        Self { source, layout, rules, marks: Vec::new(), gaps: Vec::new(), end: None }
    }

    /// Returns whether all up to the goal has arrived, if there is one.
    async fn gather(tail: &LogTail, start: usize, limit: usize, linger: Duration) -> bool {
        let began = Instant::now();
        let bytes_before: u64 = tail.buffer().entries.range(..start).map(|entry| entry.bytes).sum();
        let is_enough = |buffer: &LogBuffer| {
            buffer.entries.len() - start > limit
                || buffer.bytes - bytes_before > buffer.batch_bytes
                || !buffer.entries.is_empty() && began.elapsed() > linger
        };
        if let Some(goal) = &tail.goal {
            return tail.reach(goal, is_enough).await;
        }
        let mut before = start + FLOOD;
        loop {
            match tail.buffer() {
                buffer if is_enough(&buffer) || buffer.entries.len() <= before => return true,
                buffer => before = buffer.entries.len(),
            }
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
    }

    /// How many entries make a batch. It has one heading for each table, and a truncation shares it with no row.
    fn extent(tail: &LogTail, start: usize, limit: usize) -> (usize, Vec<Arc<ColumnMapping>>) {
        let available = tail.available().saturating_sub(start);
        let mut headings = Vec::<Arc<ColumnMapping>>::new();
        let mut bytes = 0;
        let mut truncates = None;
        let mut buffer = tail.buffer();
        buffer.has_woken = false;
        let most_bytes = buffer.batch_bytes;
        let fits = |entry: &&super::tail::LogEntry| {
            let ChangeOrGap::Change(heading, change) = &entry.what else { return true };
            let known = headings.iter().find(|own| own.table == heading.table);
            let is_truncation = change.item.event == Event::Truncate;
            if bytes > most_bytes
                || *truncates.get_or_insert(is_truncation) != is_truncation
                || known.is_some_and(|own| !Arc::ptr_eq(own, heading))
            {
                return false;
            } else if known.is_none() {
                headings.push(heading.clone());
            }
            bytes += entry.bytes;
            true
        };
        let count = buffer.entries.range(start..).take(available.min(limit)).take_while(fits).count();
        (count, headings)
    }

    /// The changes among some entries, each with its place.
    fn changes(
        &mut self,
        tail: &LogTail,
        range: std::ops::Range<usize>,
        headings: &[Arc<ColumnMapping>],
    ) -> Vec<(usize, Arc<Change>)> {
        let mut changes = Vec::with_capacity(range.len());
        for (place, entry) in range.clone().zip(tail.buffer().entries.range(range)) {
            match &entry.what {
                ChangeOrGap::Change(heading, change) => {
                    let table = headings.iter().position(|own| own.table == heading.table).unwrap_or_default();
                    let mut change = change.clone();
                    if change.table != table {
                        Arc::make_mut(&mut change).table = table;
                    }
                    changes.push((place, change));
                }
                ChangeOrGap::Gap { kind, cause } => {
                    let now = jiff::Timestamp::now().as_millisecond();
                    let gap = Gap::ended(&self.source.context.trigger.name, kind, None, now, cause);
                    self.gaps.push((self.marks.len() + changes.len(), gap));
                }
            }
        }
        changes
    }

    /// A query must see these changes before it can tell what they lack, or find the rows that are related to them.
    async fn complete(
        &self,
        tail: &LogTail,
        changes: &mut [(usize, Arc<Change>)],
        headings: &[Arc<ColumnMapping>],
    ) -> Result<()> {
        let lacking =
            changes.iter().rfind(|(_, change)| change.partial && can_gain(&headings[change.table].layout, change));
        let trigger = &self.source.context.trigger;
        let is_related = trigger.holder().is_some() || !trigger.shaping.related.is_empty();
        let Some((last, _)) = changes.last().filter(|_| is_related).or(lacking) else { return Ok(()) };
        let (point, numbers) = {
            let buffer = tail.buffer();
            let numbers = Vec::from_iter(changes.iter().filter_map(|(place, _)| buffer.entries[*place].number));
            (buffer.entries.get(last + 1).map_or(&buffer.end, |next| &next.before).point.clone(), numbers)
        };
        if !self.source.await_visible(&point, &numbers).await? {
            return Err(Error::new(
                FaultKind::Busy,
                "a transaction is in the log, but waits for a replica to finish its commit",
            ));
        }
        for (table, heading) in headings.iter().enumerate() {
            let own = changes.iter_mut().map(|(_, change)| change).filter(|change| change.table == table);
            complete(&self.source.context, &heading.layout, own.map(Arc::make_mut).collect()).await?;
        }
        Ok(())
    }

    fn checkpoint_at(&self, mark: TailMark, changes_before: usize) -> Option<Checkpoint> {
        let position = self.source.tail.try_lock().ok()?.as_mut()?.offer(mark)?;
        let gaps = self.gaps.iter().filter(|(before, _)| *before <= changes_before).map(|(_, gap)| gap.clone());
        Some(Checkpoint { gaps: gaps.collect(), ..position.checkpoint() })
    }
}

#[async_trait]
impl BatchReader for LogBatchReader<'_> {
    fn layout(&self) -> RowLayout {
        self.layout.clone()
    }

    fn terms(&self) -> AckPlan {
        AckPlan::Position { control: None }
    }

    /// Several tables share none.
    fn key(&self) -> Vec<Column> {
        if self.layout.member.is_some() { Vec::new() } else { self.layout.key.clone() }
    }

    fn rules(&self) -> SourceCapabilities {
        self.rules
    }

    fn rules_applied(&self) -> RulesApplied {
        RulesApplied::BeforeOwn
    }

    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        let source = self.source;
        let limit = pick.limit.unwrap_or(usize::MAX);
        let mut held = source.tail.lock().await;
        let Some(tail) = source.follow(&mut held).await? else { return Ok(()) };
        let start = pick.after.map_or(Some(0), |before| tail.place_after(before));
        let start = start.ok_or_else(|| Error::new(FaultKind::Altered, "the log is read anew"))?;
        let linger = if source.context.trigger.destination.files().is_some() { LINGER_FOR_A_FILE } else { LINGER };
        let has_arrived = Self::gather(tail, start, limit, linger).await;
        let (count, headings) = Self::extent(tail, start, limit);
        if count == 0
            && !has_arrived
            && let Some(failure) = tail.buffer().failure.clone()
        {
            return Err(failure);
        }
        headings.iter().try_for_each(|heading| sink.add_layout(heading.layout.clone()).map(drop))?;
        let mut next = start;
        let mut end = start + count;
        while next < end {
            let mut changes = self.changes(tail, next..end.min(next + complete::AT_ONCE), &headings);
            self.complete(tail, &mut changes, &headings).await?;
            next += complete::AT_ONCE;
            for (place, change) in changes {
                if sink.push(change)?.is_break() {
                    end = place;
                    break;
                }
                self.marks.push(tail.mark(place));
            }
        }
        sink.more = end < tail.available() || !has_arrived;
        self.end = Some(tail.mark(end));
        Ok(())
    }

    fn checkpoint(&mut self) -> Option<Checkpoint> {
        self.checkpoint_at(self.end?, self.marks.len())
    }

    fn checkpoint_after(&mut self, count: usize) -> Option<Checkpoint> {
        self.checkpoint_at(self.marks[count], count)
    }
}
