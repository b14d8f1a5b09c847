//! A walk through the journal, which shows a follower its own changes.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::FollowerSource;
use super::narrowing::{Narrowing, Relevance};
use crate::journal::page::{self, PageContents};
use crate::ledger::JournalExtent;
use crate::model::{Change, Event, Result, Value, digest};

#[expect(clippy::large_enum_variant, reason = "nearly all are changes, and none is kept")]
pub enum JournalStep<'a> {
    /// Of one of its tables and events. A truncation comes whether it is among those or not.
    Change { number: i64, narrowing: &'a Arc<Narrowing>, change: Change },
    /// The changes from here up to this number are no longer in the journal.
    Missing { through: i64 },
    /// See [`Relevance::Former`].
    OfFormerTable { number: i64, table: &'a str },
}

impl FollowerSource {
    /// From the change after the start of `numbers` up to and with its end, or for `most_pages`. `Break` stops before a
    /// step. Returns the number of the last change that it has passed.
    pub(super) async fn walk(
        &self,
        extent: &JournalExtent,
        numbers: Range<i64>,
        most_pages: usize,
        mut visit: impl FnMut(JournalStep<'_>) -> Result<ControlFlow<()>> + Send,
    ) -> Result<i64> {
        let events = &self.context.trigger.events;
        // Its two highest bits stay clear, as a backfill's versions have one of them.
        let stamp = digest(&[Value::text(&extent.id)]) >> 66 << 64;
        let mut passed = numbers.start;
        for _ in 0..most_pages {
            if passed >= numbers.end {
                break;
            }
            let stored = self.context.ledger.page_after(&extent.trigger_name, passed).await?;
            let through = stored.as_ref().map_or(numbers.end, |stored| (stored.first_number - 1).min(numbers.end));
            if through > passed {
                if visit(JournalStep::Missing { through })?.is_break() {
                    break;
                }
                passed = through;
            }
            let Some(stored) = stored else { break };
            let plain = page::unpack(&stored.data)?;
            let contents = PageContents::read(&plain)?;
            let relevances = self.relevances(&contents.layouts).await?;
            for (number, (layout, bytes)) in (stored.first_number..).zip(&contents.changes) {
                let step = match &relevances[*layout] {
                    _ if number <= passed || number > numbers.end => continue,
                    Relevance::Others => continue,
                    Relevance::Former(table) => JournalStep::OfFormerTable { number, table },
                    Relevance::Own(narrowing) => {
                        let mut change =
                            page::read_change(&contents, bytes, stamp | u128::from(number.unsigned_abs()))?;
                        let is_other_event =
                            change.item.event != Event::Truncate && !events.contains(&change.item.event);
                        if is_other_event || change.has_left_filter() && !self.context.trigger.deletes_rows_that_leave()
                        {
                            continue;
                        }
                        let has_entered = change.has_crossed_filter && change.item.event == Event::Update;
                        if has_entered && self.context.trigger.inserts_rows_that_enter() {
                            change = change.into_insert();
                        }
                        narrowing.apply(&mut change);
                        JournalStep::Change { number, narrowing, change }
                    }
                };
                if visit(step)?.is_break() {
                    return Ok(number - 1);
                }
            }
            passed = stored.last_number.min(numbers.end);
        }
        Ok(passed)
    }
}
