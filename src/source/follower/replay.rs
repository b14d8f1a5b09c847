//! Puts a follower back in the journal. It then goes on in order up to the present, so that no key ends on an old state.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::{ControlFlow, Range};

use super::FollowerSource;
use super::walk::JournalStep;
use crate::journal::FollowerPosition;
use crate::ledger::{Checkpoint, Gap, JournalExtent};
use crate::model::{Change, Error, Event, Key, Result, digest};
use crate::source::Source;
use crate::source::backfill::BackfillRequest;
use crate::source::named_row::NamedRow;
use crate::spool::{MemberTable, RowLayout};

/// Of a table with more keys than this, all rows are backfilled.
const MOST_KEYS: usize = 50_000;

pub struct ReplayPlan {
    extent: JournalExtent,
    position: FollowerPosition,
    /// The number of the change before its first.
    after: i64,
    keys: Option<BTreeSet<u128>>,
    pub changes: u64,
    /// When the oldest change that is kept was captured, if that is later than was asked for.
    pub journal_begins_at: Option<i64>,
    /// Whether it starts later than was asked for, behind a truncation of its keys' table.
    pub follows_truncation: bool,
    /// If it may bring back rows that were deleted with no change captured.
    pub gap: Option<Gap>,
    /// For each table, the keys that the receiver may have newer states of than the journal has. None for all.
    backfills: Vec<(Option<MemberTable>, Option<HashSet<Key>>)>,
}

impl ReplayPlan {
    pub fn ends_with_backfill(&self) -> bool {
        !self.backfills.is_empty()
    }

    fn count(&mut self, layout: &RowLayout, change: &Change, is_overtaken: bool) {
        if self.keys.as_ref().is_some_and(|keys| !keys.contains(&digest(&change.item.key.0))) {
            return;
        }
        self.changes += 1;
        if !is_overtaken || layout.key.is_empty() {
            return;
        }
        let place = self.backfills.iter().position(|(member, _)| *member == layout.member).unwrap_or_else(|| {
            self.backfills.push((layout.member.clone(), Some(HashSet::new())));
            self.backfills.len() - 1
        });
        let keys = &mut self.backfills[place].1;
        let own = [&change.item.key].into_iter().chain(&change.former_key).map(|key| layout.own_key(key));
        keys.iter_mut().for_each(|keys| keys.extend(own.clone()));
        // No row is found by the hash of its key.
        let is_hashed = layout.key.iter().any(crate::db::Column::is_masked);
        keys.take_if(|keys| keys.len() > MOST_KEYS || is_hashed || change.item.event == Event::Truncate);
    }
}

/// `keys`, and every key that a row has moved to or from one of them.
fn with_moves(mut keys: BTreeSet<u128>, moves: &[(u128, u128)]) -> BTreeSet<u128> {
    let mut neighbours = HashMap::<u128, Vec<u128>>::new();
    for (from, to) in moves {
        neighbours.entry(*from).or_default().push(*to);
        neighbours.entry(*to).or_default().push(*from);
    }
    let mut open = Vec::from_iter(keys.iter().copied());
    while let Some(key) = open.pop() {
        open.extend(neighbours.remove(&key).into_iter().flatten().filter(|other| keys.insert(*other)));
    }
    keys
}

/// A copy would be altered back to that key, and lose its rows meanwhile.
fn refuse_former_key(layout: &RowLayout, copied: &[RowLayout], follower: &str) -> Result<()> {
    let has_same_key =
        |now: &RowLayout| now.key.iter().map(|column| &column.name).eq(layout.key.iter().map(|column| &column.name));
    match copied.iter().find(|now| now.member == layout.member).is_none_or(has_same_key) {
        true => Ok(()),
        false => Err(Error::setup(format!(
            "a table has had another key since then; choose a later time, or mend the copy with `rowcall verify {follower} --repair`"
        ))),
    }
}

impl FollowerSource {
    /// Under the follower's lease. `since` is by the ledger's clock, and `keys` are as listings show them.
    pub async fn plan_replay(&self, since: i64, keys: &[String]) -> Result<ReplayPlan> {
        let trigger = &self.context.trigger;
        let (position, extent) = self.standing().await?;
        if position.replay.is_some() {
            return Err(Error::setup(format!(
                "a replay of {} is under way; try again once it is through",
                trigger.name
            )));
        }
        let first = self.context.ledger.first_change_since(&extent.trigger_name, since).await?;
        let after = first.map_or(extent.last_number, |(number, _)| number - 1);
        let journal_begins_at = match first {
            Some((_, time)) => Some(time).filter(|time| after == extent.expired_number && *time > since),
            None if extent.bytes() == 0 => Some(self.context.ledger.now().await?),
            None => None,
        };
        let mut plan = ReplayPlan {
            extent: extent.clone(),
            position: position.clone(),
            gap: None,
            after,
            keys: None,
            changes: 0,
            journal_begins_at,
            follows_truncation: false,
            backfills: Vec::new(),
        };
        if !keys.is_empty() {
            self.choose_keys(&mut plan, after..position.furthest(), keys).await?;
        }
        let overtaken = self.journal().overtaken_through(self.name(), &extent).await?;
        let numbers = plan.after..position.furthest();
        let copied = if trigger.destination.copy().is_some() { self.layouts().await? } else { Vec::new() };
        let count = |step: JournalStep<'_>| {
            if let JournalStep::Change { number, narrowing, change } = step
                && trigger.events.contains(&change.item.event)
            {
                refuse_former_key(&narrowing.layout, &copied, &trigger.name)?;
                plan.count(&narrowing.layout, &change, number <= overtaken && trigger.takes_backfill_requests());
            }
            Ok(ControlFlow::Continue(()))
        };
        self.walk(&extent, numbers, usize::MAX, count).await?;
        // A copy may also have been mended, and its audit closes the gap.
        let crosses_gap = self.journal().gap_after(&extent, plan.after).await?.is_some();
        if plan.ends_with_backfill() && (crosses_gap || trigger.has_comparable_copy()) {
            let cause = "a replay may have brought back rows that were deleted with no change captured";
            plan.gap = Some(Gap::suspect(&trigger.name, None, None, self.context.ledger.now().await?, cause));
        }
        Ok(plan)
    }

    /// A truncation cannot be sent for some keys alone, so their replay begins behind it.
    async fn choose_keys(&self, plan: &mut ReplayPlan, numbers: Range<i64>, wanted: &[String]) -> Result<()> {
        let mut rows = Vec::new();
        for key in wanted {
            rows.push(NamedRow::in_source(self, key).await);
        }
        let mut are_found = vec![false; rows.len()];
        let mut keys = BTreeSet::new();
        let mut tables = Vec::new();
        let mut moves = Vec::new();
        let look = |step: JournalStep<'_>| {
            let JournalStep::Change { number, narrowing, change } = step else { return Ok(ControlFlow::Continue(())) };
            let layout = &narrowing.layout;
            if change.item.event == Event::Truncate {
                if tables.contains(&layout.member) {
                    plan.after = number;
                    plan.follows_truncation = true;
                }
                return Ok(ControlFlow::Continue(()));
            }
            moves.extend(change.former_key.iter().map(|former| (digest(&former.0), digest(&change.item.key.0))));
            for key in [&change.item.key].into_iter().chain(&change.former_key) {
                for (_, is_found) in rows.iter().zip(&mut are_found).filter(|(row, _)| row.is(key)) {
                    *is_found = true;
                    keys.insert(digest(&key.0));
                    if !tables.contains(&layout.member) {
                        tables.push(layout.member.clone());
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        self.walk(&plan.extent.clone(), numbers, usize::MAX, look).await?;
        if let Some((key, _)) = wanted.iter().zip(are_found).find(|(_, is_found)| !is_found) {
            return Err(Error::setup(format!(
                "the journal has no change with the key `{key}` that was sent to {} since then",
                self.name()
            )));
        }
        plan.keys = Some(with_moves(keys, &moves));
        Ok(())
    }

    /// To be recorded under the same lease.
    pub async fn begin_replay(&self, plan: &ReplayPlan) -> Result<Checkpoint> {
        if self.journal().extent().await?.expired_number > plan.after {
            return Err(Error::setup("some of those changes have just left the journal; try again"));
        }
        let mut checkpoint = plan.position.rewound(plan.after, plan.keys.clone()).checkpoint();
        checkpoint.gaps.extend(plan.gap.clone());
        checkpoint.put.extend(BackfillRequest::after_replay(&self.context, &plan.backfills).await?.put);
        Ok(checkpoint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_takes_along_all_that_rows_have_moved_between() {
        assert_eq!(with_moves([7].into(), &[(8, 9), (5, 7), (7, 8), (1, 2)]), [5, 7, 8, 9].into());
    }
}
