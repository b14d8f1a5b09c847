//! One batch of a follower: the journal's changes after its position.

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;

use super::FollowerSource;
use super::narrowing::Narrowing;
use super::walk::JournalStep;
use crate::db::Column;
use crate::journal::FollowerPosition;
use crate::ledger::{Checkpoint, Gap};
use crate::model::{Change, Event, Result, SourceCapabilities};
use crate::source::complete::{self, complete};
use crate::source::rules::RulesApplied;
use crate::source::{AckPlan, BatchBuilder, BatchReader, ReadQuery};
use crate::spool::{RowLayout, Spool};

/// A batch ends once it has so much. Several followers each hold two at a time.
const BATCH_BYTES: u64 = 2 << 20;
/// Or once it has looked through so many pages, which may be all of other tables.
const MOST_PAGES: usize = 500;

pub struct JournalReader<'a> {
    source: &'a FollowerSource,
    layout: RowLayout,
    rules: SourceCapabilities,
    /// Of each change that was taken.
    numbers: Vec<i64>,
    /// Each with the number of changes before it.
    gaps: Vec<(usize, Gap)>,
    /// Where it began and how far it got, if that is news to the ledger.
    moved: Option<(FollowerPosition, i64)>,
}

impl<'a> JournalReader<'a> {
    pub fn new(source: &'a FollowerSource, layout: RowLayout, rules: SourceCapabilities) -> Self {
        Self { source, layout, rules, numbers: Vec::new(), gaps: Vec::new(), moved: None }
    }

    /// Returns the number of the first change that does not fit.
    async fn fill(
        &mut self,
        sink: &mut BatchBuilder<'_>,
        changes: Vec<(i64, Change)>,
        narrowings: &[Arc<Narrowing>],
    ) -> Result<Option<i64>> {
        let mut changes = changes.into_iter().peekable();
        while changes.peek().is_some() {
            let mut part = Vec::from_iter(changes.by_ref().take(complete::AT_ONCE));
            for (table, narrowing) in narrowings.iter().enumerate().filter(|(_, own)| own.lacks_columns()) {
                let own = part.iter_mut().map(|(_, change)| change).filter(|change| change.table == table);
                complete(&self.source.context, &narrowing.layout, own.collect()).await?;
            }
            for (number, change) in part {
                if sink.push(change)?.is_break() {
                    return Ok(Some(number));
                }
                self.numbers.push(number);
            }
        }
        Ok(None)
    }

    fn checkpoint_at(&self, passed: i64, changes_before: usize) -> Option<Checkpoint> {
        let gaps = self.gaps.iter().filter(|(before, _)| *before <= changes_before).map(|(_, gap)| gap.clone());
        Some(Checkpoint { gaps: gaps.collect(), ..self.moved.as_ref()?.0.moved_to(passed).checkpoint() })
    }
}

/// The place of the narrowing's layout in the batch. None if the batch has another for that table.
fn place_of(
    narrowing: &Arc<Narrowing>,
    known: &mut Vec<Arc<Narrowing>>,
    sink: &mut BatchBuilder<'_>,
) -> Result<Option<usize>> {
    let layout = &narrowing.layout;
    if let Some(place) = known.iter().position(|own| Arc::ptr_eq(own, narrowing)) {
        Ok(Some(place))
    } else if let Some(place) = known.iter().position(|own| own.layout.member == layout.member) {
        let is_same = *known[place] == **narrowing;
        if is_same {
            known[place] = narrowing.clone();
        }
        Ok(is_same.then_some(place))
    } else {
        known.push(narrowing.clone());
        sink.add_layout(layout.clone()).map(Some)
    }
}

#[async_trait]
impl BatchReader for JournalReader<'_> {
    fn layout(&self) -> RowLayout {
        self.layout.clone()
    }

    fn terms(&self) -> AckPlan {
        AckPlan::Position { control: None }
    }

    /// Each change has the key that it was captured with.
    fn key(&self) -> Vec<Column> {
        Vec::new()
    }

    fn rules(&self) -> SourceCapabilities {
        self.rules
    }

    fn rules_applied(&self) -> RulesApplied {
        RulesApplied::BeforeOwn
    }

    async fn read(&mut self, pick: &ReadQuery<'_>, sink: &mut BatchBuilder<'_>) -> Result<()> {
        let source = self.source;
        let trigger = &source.context.trigger;
        let stored = source.stored().await?;
        let (position, extent) = source.standing().await?;
        let ahead = pick.after.and_then(FollowerPosition::in_checkpoint).filter(|ahead| ahead.is_in(&extent));
        let is_lost =
            ahead.is_none() && stored.is_some_and(|own| !own.is_in(&extent) || own.passed > extent.last_number);
        let position = ahead.unwrap_or(position);
        let capture = &extent.trigger_name;
        let last = source.last_wanted(&extent);
        let limit = pick.limit.unwrap_or(usize::MAX);
        let mut known = Vec::new();
        let mut losses = Vec::from_iter(
            is_lost.then(|| (0, "lost", format!("its position was taken in another journal than {capture} has now"))),
        );
        let mut changes = Vec::<(i64, Change)>::new();
        let mut bytes = 0;
        let take = |step: JournalStep<'_>| {
            match step {
                JournalStep::Missing { through } if through <= position.furthest() => {}
                JournalStep::Missing { .. } => {
                    let cause = format!("changes left the journal of {capture} before they were sent");
                    losses.push((changes.len(), "lost", cause));
                }
                JournalStep::OfFormerTable { number, .. } if number <= position.furthest() => {}
                JournalStep::OfFormerTable { table, .. } => {
                    let cause = format!("changes of {table} were passed over, as {capture} no longer reads that");
                    let loss = (changes.len(), "passed-over", cause);
                    if losses.last() != Some(&loss) {
                        losses.push(loss);
                    }
                }
                JournalStep::Change { number, change, .. } if position.leaves_out(number, &change.item.key) => {}
                JournalStep::Change { narrowing, change, .. } if !trigger.events.contains(&change.item.event) => {
                    debug_assert_eq!(change.item.event, Event::Truncate);
                    let table = narrowing.layout.member.as_ref().map_or(trigger.table_name(), |own| own.shown.clone());
                    let cause = format!("{table} was truncated, and none of its rows was sent as deleted");
                    losses.push((changes.len(), Gap::TRUNCATED, cause));
                }
                JournalStep::Change { .. } if changes.len() >= limit || bytes > trigger.bytes_to_read(BATCH_BYTES) => {
                    return Ok(ControlFlow::Break(()));
                }
                JournalStep::Change { number, narrowing, change } => {
                    let Some(table) = place_of(narrowing, &mut known, sink)? else { return Ok(ControlFlow::Break(())) };
                    bytes += Spool::size_of(&change);
                    changes.push((number, Change { table, ..change }));
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        let walked = source.walk(&extent, position.passed..last, MOST_PAGES, take).await?;
        let passed = self.fill(sink, changes, &known).await?.map_or(walked, |left| left - 1);
        let now = if losses.is_empty() { 0 } else { source.context.ledger.now().await? };
        let mut kinds = std::collections::HashSet::new();
        for (before, kind, cause) in losses.into_iter().filter(|(_, kind, _)| kinds.insert(*kind)) {
            self.gaps.push((before, Gap::ended(&trigger.name, kind, None, now, &cause)));
        }
        sink.more = passed < last;
        self.moved = (passed > position.passed || is_lost).then_some((position, passed));
        Ok(())
    }

    fn is_replaying(&self) -> bool {
        self.moved.as_ref().is_some_and(|(began, _)| began.passed < began.furthest())
    }

    fn checkpoint(&mut self) -> Option<Checkpoint> {
        self.checkpoint_at(self.moved.as_ref()?.1, self.numbers.len())
    }

    fn checkpoint_after(&mut self, count: usize) -> Option<Checkpoint> {
        self.checkpoint_at(self.numbers[count] - 1, count)
    }
}
