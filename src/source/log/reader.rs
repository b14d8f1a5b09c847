//! One batch of the log: the first entries of the tail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::Log;
use super::heading::Heading;
use super::tail::{BATCH_BYTES, Buffer, Tail, What};
use crate::db::Column;
use crate::ledger::{Advance, Gap};
use crate::model::{Change, Error, Event, Fault, Result, Rules};
use crate::source::complete::{self, can_gain, complete};
use crate::source::{Pick, Reader, Sink, Terms};
use crate::spool::Layout;

/// While changes pour in, a batch waits up to so long to be full, as a firing has a fixed cost.
const LINGER: Duration = Duration::from_millis(100);
/// So many that wait are taken for pouring in.
const FLOOD: usize = 200;

pub struct Step<'a> {
    source: &'a Log,
    layout: Layout,
    rules: Rules,
    /// For each change that was taken, its place among the entries.
    places: Vec<usize>,
    gaps: Vec<(usize, Gap)>,
    /// The entries that are dealt with, once any were read.
    taken: Option<usize>,
}

impl<'a> Step<'a> {
    pub fn new(source: &'a Log, layout: Layout, rules: Rules) -> Self {
        Self { source, layout, rules, places: Vec::new(), gaps: Vec::new(), taken: None }
    }

    /// Returns whether all up to the goal has arrived, if there is one.
    async fn gather(tail: &Tail, limit: usize) -> bool {
        let began = Instant::now();
        let is_enough = |buffer: &Buffer| {
            buffer.entries.len() > limit
                || buffer.bytes > BATCH_BYTES
                || !buffer.entries.is_empty() && began.elapsed() > LINGER
        };
        if let Some(goal) = &tail.goal {
            return tail.reach(goal, is_enough).await;
        }
        let mut before = FLOOD;
        loop {
            match tail.buffer() {
                buffer if is_enough(&buffer) || buffer.entries.len() <= before => return true,
                buffer => before = buffer.entries.len(),
            }
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
    }

    /// How many entries make a batch. It has one heading for each table, and a truncation shares it with no row.
    fn extent(tail: &Tail, limit: usize) -> (usize, Vec<Arc<Heading>>) {
        let (available, mut headings, mut bytes, mut truncates) =
            (tail.available(), Vec::<Arc<Heading>>::new(), 0, None);
        let mut buffer = tail.buffer();
        buffer.has_woken = false;
        let fits = |entry: &&super::tail::Entry| {
            let What::Change(heading, change) = &entry.what else { return true };
            let (known, is_truncation) =
                (headings.iter().find(|own| own.table == heading.table), change.item.event == Event::Truncate);
            if bytes > BATCH_BYTES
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
        let count = buffer.entries.iter().take(available.min(limit)).take_while(fits).count();
        (count, headings)
    }

    /// The changes among some entries, each with its place.
    fn changes(
        &mut self,
        tail: &Tail,
        range: std::ops::Range<usize>,
        headings: &[Arc<Heading>],
    ) -> Vec<(usize, Change)> {
        let mut changes = Vec::with_capacity(range.len());
        for (place, entry) in range.clone().zip(tail.buffer().entries.range(range)) {
            match &entry.what {
                What::Change(heading, change) => {
                    let table = headings.iter().position(|own| own.table == heading.table).unwrap_or_default();
                    changes.push((place, Change { table, ..change.clone() }));
                }
                What::Gap { kind, cause } => {
                    let now = jiff::Timestamp::now().as_millisecond();
                    self.gaps.push((place, Gap::ended(&self.source.context.trigger.name, kind, None, now, cause)));
                }
            }
        }
        changes
    }

    /// A query must see these changes before it can tell what they lack.
    async fn complete(&self, tail: &Tail, changes: &mut [(usize, Change)], headings: &[Arc<Heading>]) -> Result<()> {
        let lacking =
            changes.iter().rfind(|(_, change)| change.partial && can_gain(&headings[change.table].layout, change));
        let Some((last, _)) = lacking else { return Ok(()) };
        let (point, numbers) = {
            let buffer = tail.buffer();
            let numbers = Vec::from_iter(changes.iter().filter_map(|(place, _)| buffer.entries[*place].number));
            (buffer.entries.get(last + 1).map_or(&buffer.end, |next| &next.before).point.clone(), numbers)
        };
        if !self.source.await_visible(&point, &numbers).await? {
            return Err(Error::new(
                Fault::Busy,
                "a transaction is in the log, but waits for a replica to finish its commit",
            ));
        }
        for (table, heading) in headings.iter().enumerate() {
            let own = changes.iter_mut().map(|(_, change)| change).filter(|change| change.table == table);
            complete(&self.source.context, &heading.layout, own.collect()).await?;
        }
        Ok(())
    }

    fn advance_to(&self, count: usize) -> Option<Advance> {
        let position = self.source.tail.try_lock().ok()?.as_mut()?.offer(count)?;
        let gaps = self.gaps.iter().filter(|(place, _)| *place < count).map(|(_, gap)| gap.clone());
        Some(Advance { gaps: gaps.collect(), ..position.advance() })
    }
}

#[async_trait]
impl Reader for Step<'_> {
    fn layout(&self) -> Layout {
        self.layout.clone()
    }

    fn terms(&self) -> Terms {
        Terms::Position { control: None }
    }

    /// Several tables share none.
    fn key(&self) -> Vec<Column> {
        if self.layout.member.is_some() { Vec::new() } else { self.layout.key.clone() }
    }

    fn rules(&self) -> Rules {
        self.rules
    }

    async fn read(&mut self, pick: &Pick<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let (source, limit) = (self.source, pick.limit.unwrap_or(usize::MAX));
        let mut held = source.tail.lock().await;
        let Some(tail) = source.follow(&mut held).await? else { return Ok(()) };
        let has_arrived = Self::gather(tail, limit).await;
        let (mut count, headings) = Self::extent(tail, limit);
        if count == 0
            && !has_arrived
            && let Some(failure) = tail.buffer().failure.clone()
        {
            return Err(failure);
        }
        headings.iter().try_for_each(|heading| sink.add_layout(heading.layout.clone()).map(drop))?;
        let mut next = 0;
        while next < count {
            let mut changes = self.changes(tail, next..count.min(next + complete::AT_ONCE), &headings);
            self.complete(tail, &mut changes, &headings).await?;
            next += complete::AT_ONCE;
            for (place, change) in changes {
                if sink.push(change)?.is_break() {
                    count = place;
                    break;
                }
                self.places.push(place);
            }
        }
        sink.more = count < tail.available() || !has_arrived;
        self.taken = Some(count);
        Ok(())
    }

    fn advance(&mut self) -> Option<Advance> {
        self.advance_to(self.taken?)
    }

    fn advance_over(&mut self, count: usize) -> Option<Advance> {
        self.advance_to(self.places[count])
    }
}
