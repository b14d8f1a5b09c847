//! Goes on with a pass, range by range, and says what the ledger is to hold afterwards.

use std::collections::HashSet;

use super::ahead::LookAhead;
use super::deletes::{DeleteLimit, RangeLoss};
use super::difference::{DifferenceRules, GoneRows, MatchedRows, RangeDifference, TakeChange};
use super::ranges::{RANGE_ROWS, RangeStore};
use super::stored::{Entry, FIRST_RANGE, HEAD, Head, KeyColumn, Known, PackedKey, Pass, Range, part_of_range};
use super::table::{ComparedTable, KeySpan, RangeRows, ReadRow, masks_digest};
use crate::config::StartPosition;
use crate::ledger::{Checkpoint, Gap};
use crate::model::{Error, Event, FaultKind, Result};
use crate::source::backfill::BackfillRequest;
use crate::source::{SourceContext, stored};

pub struct Walk<'a> {
    table: ComparedTable<'a>,
    ranges: RangeStore<'a>,
    ahead: LookAhead,
    /// None if the ledger has nothing of use, so that all is written afresh.
    stored: Option<Head>,
    pub head: Head,
    pub gap: Option<Gap>,
    /// The oldest first.
    requests: Vec<BackfillRequest>,
    /// The ranges that changes were taken from, each with the pass as it stood before it.
    unsettled: Vec<(Pass, Range)>,
    /// The pass as it stood at its end, once that is reached.
    ended: Option<Pass>,
    /// What the ledger's head has once all is through.
    pub last_revision: u64,
    has_written_ranges: bool,
}

pub async fn stored_head(context: &SourceContext) -> Result<Option<Head>> {
    let name = &context.trigger.name;
    context.ledger.position(name, HEAD).await?.map(|bytes| stored::decode(&bytes, name)).transpose()
}

impl<'a> Walk<'a> {
    /// One that knows no row.
    pub fn afresh(table: ComparedTable<'a>, start: &StartPosition) -> Self {
        let key = table
            .selection
            .key
            .iter()
            .map(|column| KeyColumn::of(column, masks_digest(table.context, column)))
            .collect();
        let pass = Pass { is_silent: *start == StartPosition::Now, ..Pass::new(DeleteLimit::free(0)) };
        Self {
            ranges: RangeStore::empty(table.context),
            ahead: LookAhead::default(),
            table,
            stored: None,
            head: Head { revision: 0, key, rows: 0, unused_range: FIRST_RANGE + 1, pass },
            gap: None,
            requests: Vec::new(),
            unsettled: Vec::new(),
            ended: None,
            last_revision: fastrand::u64(..),
            has_written_ranges: false,
        }
    }

    /// From where the ledger stands. With no hashes there for this key it begins afresh, and has a gap.
    pub async fn resume(table: ComparedTable<'a>, start: &StartPosition) -> Result<Self> {
        let SourceContext { trigger, ledger, .. } = table.context;
        let stored = stored_head(table.context).await?;
        let mut walk = Self::afresh(table, if stored.is_some() { &StartPosition::Beginning } else { start });
        walk.requests = BackfillRequest::all(ledger, &trigger.name).await?;
        let key = &walk.head.key;
        let has_same_key =
            |head: &Head| head.key.len() == key.len() && head.key.iter().zip(key).all(|(old, new)| old.is_same_as(new));
        let name = walk.table.name();
        let cause = match stored {
            Some(head) if has_same_key(&head) => {
                let ranges = RangeStore::stored(walk.table.context);
                return Ok(Self {
                    ranges,
                    head: Head { key: key.clone(), ..head.clone() },
                    stored: Some(head),
                    ..walk
                });
            }
            Some(_) => format!(
                "the key of {name} has changed, so its rows are sent again, and those under the old key are not deleted"
            ),
            None => format!("the ledger had no hashes of {name}, so deletes from before may be missing"),
        };
        walk.gap = Some(Gap::ended(&trigger.name, "unplaced", None, ledger.now().await?, &cause));
        Ok(walk)
    }

    pub fn is_afresh(&self) -> bool {
        self.stored.is_none()
    }

    pub fn is_over(&self) -> bool {
        self.ended.is_some()
    }

    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.ranges.unwritten_bytes()
    }

    /// Whether it has more to record than how far it is.
    pub fn has_news(&self) -> bool {
        let has_other_head = self.is_over() && self.stored.as_ref() != Some(&self.head);
        self.ranges.has_unwritten() || !self.unsettled.is_empty() || self.served().is_some() || has_other_head
    }

    /// Whether the pass that has ended leaves work for the next.
    pub fn wants_another_pass(&self) -> bool {
        let is_released = |ended: &Pass| ended.deletes.held().is_some() && self.head.pass.deletes.held().is_none();
        self.ended.as_ref().is_some_and(is_released) || self.requests.len() > usize::from(self.served().is_some())
    }

    fn request_of(&self, pass: &Pass) -> Option<&BackfillRequest> {
        self.requests.iter().find(|request| Some(request.asked_at()) == pass.backfill)
    }

    /// The backfill that is complete with the pass that has ended.
    fn served(&self) -> Option<&BackfillRequest> {
        self.request_of(self.ended.as_ref()?)
    }

    /// Compares the next range. False if some change has found no room.
    pub async fn step(&mut self, take: &mut TakeChange<'_>) -> Result<bool> {
        let name = &self.table.context.trigger.name;
        self.compare_range(take).await.map_err(|error| match error.fault {
            FaultKind::Rejected => error.advise(format!(
                "if the key's type no longer has a value that it had, `rowcall cursor {name} --set beginning` sends every row again"
            )),
            _ => error,
        })
    }

    async fn compare_range(&mut self, take: &mut TakeChange<'_>) -> Result<bool> {
        if self.head.pass.is_at_start() && !self.head.pass.is_silent && self.request_of(&self.head.pass).is_none() {
            self.head.pass.backfill = self.requests.first().map(BackfillRequest::asked_at);
            self.head.pass.backfilled_rows = 0;
        }
        let before = self.head.pass.clone();
        let range = self.ranges.range(before.range, before.backfill).await?;
        let span = KeySpan { after: before.after.as_ref(), last: range.last.as_ref() };
        let asked = match self.request_of(&before).filter(|_| range.backfill != before.backfill) {
            Some(request) => {
                let filter = request.filter(&self.table.selection, &self.table.context.trigger)?;
                self.table.keys_meeting(span, &filter, 2 * RANGE_ROWS).await?
            }
            None => HashSet::new(),
        };
        let read = match asked.is_empty() {
            true => self.ahead.rows_if_changed(&self.table, &self.ranges, &before, &range).await?,
            false => Some(self.table.rows_of(span, &range).await?),
        };
        let Some(RangeRows { rows, is_whole }) = read else {
            return self.pass_over(&range).await.map(|()| true);
        };
        let entries = self.ranges.entries(before.range).await?;
        let matched = self.matched(rows, &range, &entries)?;
        let (found, gone) = self.look_for_unmet(&matched).await?;
        let events = if before.is_silent { &[][..] } else { &self.table.context.trigger.events };
        let difference = RangeDifference::find(
            matched,
            &DifferenceRules { is_whole, found: &found, gone, events, asked: &asked },
            take,
        )?;
        let has_room = !difference.is_cut;
        let backfill = if asked.is_empty() { range.backfill } else { before.backfill };
        let (now, is_passed) = self.store(&range, &entries, difference, is_whole, backfill);
        if is_passed {
            self.pass_over(&now).await?;
        }
        self.unsettled.extend((!now.doubts.is_empty()).then_some((before, now)));
        Ok(has_room)
    }

    fn matched(&self, rows: Vec<ReadRow>, range: &Range, entries: &[Entry]) -> Result<MatchedRows> {
        let matched = MatchedRows::of(rows, entries.iter().chain(&range.doubts).cloned());
        match matched.repeated_key() {
            None => Ok(matched),
            Some(_) => Err(Error::setup(format!(
                "two rows of {} have the same {}, so one would be taken for the other; set `key-columns` that tell the rows apart",
                self.table.name(),
                Vec::from_iter(self.table.selection.key.iter().map(|column| column.name.as_str())).join(", ")
            ))),
        }
    }

    /// A row counts as gone only once a search by its key has not found it either.
    async fn look_for_unmet(&mut self, matched: &MatchedRows) -> Result<(HashSet<PackedKey>, GoneRows)> {
        let pass = &mut self.head.pass;

        let found =
            self.table.keys_equal_to(&Vec::from_iter(matched.unmet.iter().map(|entry| entry.key.unpacked()))).await?;
        let gone = matched.unmet.iter().filter(|entry| !found.contains(&entry.key)).count() as u64;
        let loss = RangeLoss { gone, left: matched.rows.len() as u64 };
        let fate = match () {
            () if gone == 0 || pass.is_silent || !self.table.context.trigger.events.contains(&Event::Delete) => {
                GoneRows::Forget
            }
            () if pass.deletes.holds(&self.table, loss, self.head.rows).await? => GoneRows::Hold,
            () => GoneRows::Send,
        };
        Ok((found, fate))
    }

    /// A range that is only dealt with up to some row is split there. Returns it as it now is, and whether the pass has passed it.
    fn store(
        &mut self,
        old: &Range,
        old_entries: &[Entry],
        difference: RangeDifference,
        is_whole: bool,
        backfill: Option<i64>,
    ) -> (Range, bool) {
        let number = self.head.pass.range;
        let is_done = is_whole && !difference.is_cut;
        let split_at = difference.passed.last().filter(|_| !is_done).map(|row| row.key.clone());
        let is_passed = is_done || split_at.is_some();
        let held = if is_passed { difference.held.len() as u64 } else { 0 };
        self.head.pass.deletes.note(difference.count_taken(|attempt| attempt.event == Event::Delete), held);
        self.head.pass.backfilled_rows += difference.count_taken(|attempt| attempt.is_backfill);

        let RangeDifference { passed, taken, held, mut left, .. } = difference;
        let mut range = Range {
            bytes: passed.iter().map(|row| row.bytes).sum(),
            backfill: if is_passed { backfill } else { old.backfill },
            doubts: taken,
            ..old.clone()
        };
        if let Some(last) = split_at {
            let (rest, entries) = (self.head.unused_range, std::mem::take(&mut left));
            self.ranges.put_range(rest, &Range { rows: entries.len(), sum: None, doubts: Vec::new(), ..old.clone() });
            self.ranges.put_entries(rest, &entries);
            (range.last, range.next) = (Some(last), Some(rest));
            self.head.unused_range += 1;
            self.head.rows += entries.len() as u64;
        }
        range.sum = (is_passed && held.is_empty() && left.is_empty()).then(|| self.table.sum_of(&passed));
        let sent = passed.into_iter().map(|row| Entry { key: row.packed, known: Known::Sent(row.hash) });
        let entries = Vec::from_iter(sent.chain(held).chain(left));
        range.rows = entries.len();
        self.head.rows = (self.head.rows + range.rows as u64).saturating_sub(old.rows as u64);
        if entries != old_entries {
            self.ranges.put_entries(number, &entries);
        }
        if range != *old && range.doubts.is_empty() {
            self.ranges.put_range(number, &range);
        }
        (range, is_passed)
    }

    async fn pass_over(&mut self, range: &Range) -> Result<()> {
        let pass = &mut self.head.pass;
        match range.next {
            Some(next) => (pass.range, pass.after) = (next, range.last.clone()),
            None => {
                let next = Pass::new(pass.deletes.next(&self.table, self.head.rows).await?);
                self.ended = Some(std::mem::replace(pass, next));
            }
        }
        Ok(())
    }

    /// What must be on record before its changes are sent: that each is in doubt. A row that then goes back to what
    /// it was, or goes, is sent again whatever becomes of this batch.
    pub fn before_sending(&mut self) -> Option<Checkpoint> {
        let checkpoint = (!self.unsettled.is_empty()).then(|| self.checkpoint_after(0))?;
        self.has_written_ranges = true;
        Some(checkpoint)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.checkpoint_after(usize::MAX)
    }

    /// Once the first `through` of its changes are. The pass goes back to the range of the next.
    pub fn checkpoint_after(&self, mut through: usize) -> Checkpoint {
        let mut checkpoint = match self.has_written_ranges {
            true => Checkpoint::default(),
            false => Checkpoint {
                afresh: self.is_afresh(),
                gaps: Vec::from_iter(self.gap.clone()),
                ..self.ranges.checkpoint()
            },
        };
        let mut stopped = None;
        for (before, range) in &self.unsettled {
            let doubts = range.doubts.get(through..).unwrap_or_default().to_vec();
            through = through.saturating_sub(range.doubts.len());
            stopped = stopped.or((!doubts.is_empty()).then_some(before));
            let part = part_of_range(before.range);
            checkpoint.put.retain(|(own, _)| *own != part);
            checkpoint.put.push((part, stored::encode(&Range { doubts, ..range.clone() })));
        }
        let head = match stopped {
            Some(pass) => Head { revision: fastrand::u64(..), pass: pass.clone(), ..self.head.clone() },
            None => Head { revision: self.last_revision, ..self.head.clone() },
        };
        let of_backfill = match self.served().filter(|_| stopped.is_none()) {
            Some(request) => request.completion(),
            None => self
                .request_of(&head.pass)
                .map(|request| request.progress(head.pass.backfilled_rows))
                .unwrap_or_default(),
        };
        checkpoint.put.extend([(HEAD, stored::encode(&head))].into_iter().chain(of_backfill.put));
        checkpoint.remove.extend(of_backfill.remove);
        Checkpoint { closes_gaps: of_backfill.closes_gaps, ..checkpoint }
    }
}
