//! Which changes of a batch may go, and what their receipts mean for them and for the trigger.
//! Nothing in this folder talks to a database or a destination, or reads a clock.

pub mod ordering_keys;
mod search;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub use search::{BadRowSearch, SearchTactics};

use crate::config::{DeliveryGuarantee, EndOption, Trigger};
use crate::failpoint::broken;
use crate::ledger::{Backoff, TriggerState, millis};
use crate::model::{
    AckAction, ChangeHeader, ChangeIds, ChangeIndexes, ChangeRef, OrderingKey, Progress, Receipt, Receipts, Rejection,
    SetAsideChange, SetAsideContext, SourceCapabilities, StillInSource, StopReason, Unsendable, WaitsFor,
};

/// Failures in a row after which a batch is split, and single changes that then tell an outage.
const PATIENCE: i32 = 3;
/// So many single changes may fail in a row if others have gone through since they last did.
const PATIENCE_AFTER_NEWS: usize = 32;

pub struct BatchPolicy<'a> {
    pub trigger: &'a Trigger,
    pub rules: SourceCapabilities,
    pub trigger_state: &'a TriggerState,
    pub past: &'a SetAsideContext,
    /// See [`ChangeIds::batch`].
    pub batch: u128,
    /// The batch is of changes that were set aside.
    pub is_retry: bool,
    /// Whether changes wait behind it.
    pub more: bool,
}

/// How sending a batch has ended.
#[derive(Default)]
pub struct SendOutcome {
    pub receipts: Receipts,
    pub stop: Option<StopReason>,
    pub successes: i64,
    /// The last failure, and the delay that it asked for.
    pub error: Option<String>,
    pub retry_after: Option<Duration>,
    /// The source's position has passed the batch already.
    pub is_passed: bool,
    /// The ledger takes no more changes that only wait for their turn.
    pub is_crowded: bool,
    pub now: i64,
}

#[derive(Debug, Default)]
pub struct BatchDecision {
    /// One for each change. Empty if all are done.
    pub verdicts: Vec<AckAction>,
    /// The first change that is left to the source, to be read again. A position stops before it.
    pub first_left: Option<usize>,
    pub set_aside: Vec<SetAsideChange>,
    /// The places in `set_aside` of those that have just failed.
    pub blamed: Vec<usize>,
    pub cleared: Vec<i64>,
    pub given_up: usize,
    /// The error of the first change that has failed and is left to the source, with its key.
    pub obstacle: Option<String>,
    /// Whether some change has failed, and has not gone through after all.
    pub has_failure: bool,
    /// Whether some change has failed alone in what could as well be an outage.
    pub has_doubt: bool,
    pub backoff: Option<Backoff>,
}

enum ChangeFate {
    Done,
    /// The record that it has stands.
    Kept,
    Aside(Box<SetAsideChange>),
    Left,
}

impl ChangeFate {
    fn aside(record: SetAsideChange) -> Self {
        Self::Aside(Box::new(record))
    }
}

impl<'a> BatchPolicy<'a> {
    pub fn ids(&self) -> ChangeIds<'a> {
        ChangeIds { trigger: &self.trigger.name, batch: self.batch, past: self.past }
    }

    fn is_at_most_once(&self) -> bool {
        self.trigger.delivery == DeliveryGuarantee::AtMostOnce
    }

    fn gives_up(&self) -> bool {
        self.trigger.end_option == EndOption::Always
    }

    /// Whether a change that fails ends the batch there, so that all behind it are read and sent again.
    pub fn cuts_at_failure(&self) -> bool {
        self.rules.progress == Progress::Offset && !self.rules.can_set_aside
    }

    /// `error`, for a change that no record will name.
    pub fn naming(&self, error: &str, label: &ChangeHeader) -> String {
        if self.rules.has_key { format!("{error} (the row {})", label.item.key) } else { error.into() }
    }

    /// Whether the last batch failed at this change. It then goes alone, or those behind it would arrive at every try.
    pub fn was_cut_at(&self, first: &ChangeHeader) -> bool {
        let is_named = |error: &String| error.ends_with(&self.naming("", first));
        self.rules.has_key && self.trigger_state.last_error.as_ref().is_some_and(is_named)
    }

    /// Whether the batches before have failed often enough to look for a change to blame.
    pub fn doubts(&self) -> bool {
        self.is_retry || self.trigger_state.failures + 1 >= PATIENCE
    }

    pub fn tactics(&self) -> SearchTactics {
        let has_news = self.past.own.values().any(|own| own.successes_seen < self.trigger_state.successes);
        SearchTactics {
            most: if self.trigger.each_row { 1 } else { usize::MAX },
            splits: !self.gives_up() && !self.is_at_most_once() && self.rules.progress != Progress::WholeBatch,
            doubts: self.doubts(),
            passes: self.gives_up() || !self.is_at_most_once() && (self.rules.may_pass || self.is_retry),
            patience: if has_news { PATIENCE_AFTER_NEWS } else { PATIENCE as usize },
        }
    }

    /// The record of the change at `place`, unless its row was parked in a status column and marked anew.
    pub fn record(&self, place: usize) -> Option<&SetAsideChange> {
        self.past.own.get(&place).filter(|own| !own.is_parked() || self.rules.remaining != StillInSource::Unparked)
    }

    /// The changes that may go, and the receipts of the others.
    pub fn screen(&self, labels: &[ChangeHeader]) -> (ChangeIndexes, Receipts) {
        let mut free = ChangeIndexes::default();
        let mut receipts = Receipts::default();
        let mut blocked = HashSet::<OrderingKey>::new();
        for place in self.past.order(labels.len()) {
            let ChangeHeader { item, ordering_keys, unfit, is_left_out, .. } = &labels[place];
            if *is_left_out {
                receipts.add_one(place, Receipt::LeftOut);
                continue;
            }
            let serial = self.past.own.get(&place).map_or(i64::MAX, |own| own.serial);
            let is_behind = |ordering_key| {
                blocked.contains(ordering_key) || self.past.heads.get(ordering_key).is_some_and(|head| *head < serial)
            };
            let is_covered =
                |own: &SetAsideChange| !self.is_retry && self.rules.identity.covers(own.item.version, item.version);
            let receipt = match unfit {
                _ if self.record(place).is_some_and(is_covered) => Receipt::Covered,
                _ if ordering_keys.iter().any(is_behind) && !broken("lanes") => Receipt::Held,
                Some(unfit) => Receipt::Unfit(self.rejection_of(unfit)),
                None => {
                    free.push(place);
                    continue;
                }
            };
            blocked.extend(ordering_keys);
            receipts.add_one(place, receipt);
            match self.rules.progress {
                Progress::WholeBatch => return (ChangeIndexes::default(), receipts),
                _ if self.cuts_at_failure() => break,
                _ => {}
            }
        }
        (free, receipts)
    }

    fn rejection_of(&self, unfit: &Unsendable) -> Rejection {
        let error = match unfit {
            Unsendable::TooLarge => {
                format!("it is larger than `max-row-bytes`, which is {} bytes", self.trigger.max_row_bytes)
            }
            Unsendable::Unclaimable(error) => format!("the database refuses to claim it: {error}"),
        };
        Rejection { error, is_sure: *unfit == Unsendable::TooLarge, after_successes: 0 }
    }

    /// For a batch that was all delivered at the first try, and of which the ledger has no record.
    pub fn flawless() -> BatchDecision {
        BatchDecision { backoff: Some(Backoff::CLEAR), ..BatchDecision::default() }
    }

    pub fn decide(&self, labels: &[ChangeHeader], ending: &SendOutcome) -> BatchDecision {
        let receipts = ending.receipts.each(labels.len());
        let mut decision = BatchDecision { verdicts: vec![AckAction::Back; labels.len()], ..BatchDecision::default() };
        let queued_before = self.queued_before(&receipts, ending);
        let due_again = ending.now + millis(self.delay_of_stall());
        let mut aside = HashSet::<OrderingKey>::new();
        let mut left = HashSet::<OrderingKey>::new();
        let mut is_cut = false;
        // Where a key is one change, it has one record: by its ordering key, the record's place.
        let mut recorded = HashMap::<OrderingKey, usize>::new();
        let mut has_left_failure = false;
        for place in self.past.order(labels.len()) {
            let label = &labels[place];
            let receipt = receipts[place];
            let key = label.ordering_keys.first().filter(|_| self.rules.identity.is_by_key());
            let is_in = |ordering_keys: &HashSet<OrderingKey>| {
                label.ordering_keys.iter().any(|ordering_key| ordering_keys.contains(ordering_key))
            };
            let must_wait = !self.is_at_most_once()
                || !matches!(receipt, Receipt::Delivered | Receipt::Failed | Receipt::Unknown | Receipt::Rejected(_));
            let fate = match receipt {
                _ if is_cut || is_in(&left) && must_wait => ChangeFate::Left,
                Receipt::Delivered if is_in(&aside) && must_wait && !broken("order") => {
                    match self.fate(place, label, &Receipt::Held, ending) {
                        ChangeFate::Aside(held) => ChangeFate::aside(SetAsideChange {
                            sent_as: held.sent_as.map(|sent| self.ids().anew(sent)),
                            ..*held
                        }),
                        fate => fate,
                    }
                }
                _ => self.fate(place, label, receipt, ending),
            };
            let fate = match (fate, self.record(place)) {
                (ChangeFate::Left, Some(own)) if self.is_retry && ending.stop == Some(StopReason::Stalled) => {
                    let sent_as = Some(self.ids().of(place, label.stamp));
                    ChangeFate::aside(SetAsideChange {
                        due_at: due_again,
                        ordering_keys: label.ordering_keys.clone(),
                        sent_as,
                        ..own.clone()
                    })
                }
                (ChangeFate::Left, Some(_)) if self.is_retry => ChangeFate::Kept,
                (ChangeFate::Left, _) if place < queued_before && !is_in(&left) && !label.is_left_out => {
                    let queued = SetAsideChange {
                        waits_for: WaitsFor::Time,
                        due_at: 0,
                        ..self.record_for(place, label, ending)
                    };
                    ChangeFate::aside(queued)
                }
                (fate, _) => fate,
            };
            let has_failed =
                matches!(receipt, Receipt::Failed | Receipt::Rejected(_) | Receipt::Unfit(_) | Receipt::Later(_));
            decision.has_failure |= has_failed;
            decision.has_doubt |= matches!(receipt, Receipt::Rejected(Rejection { is_sure: false, .. }));
            let was_refused = matches!(receipt, Receipt::Failed | Receipt::Rejected(_));
            let mut verdict = if was_refused { AckAction::Failed } else { AckAction::Back };
            match fate {
                ChangeFate::Done if key.is_some_and(|key| recorded.contains_key(key)) => verdict = AckAction::Done,
                ChangeFate::Done => {
                    verdict = AckAction::Done;
                    decision.given_up += usize::from(has_failed);
                    decision.cleared.extend(self.past.own.get(&place).map(|own| own.serial));
                }
                ChangeFate::Kept => aside.extend(&label.ordering_keys),
                ChangeFate::Aside(record) => {
                    aside.extend(&label.ordering_keys);
                    let next = decision.set_aside.len();
                    let at = key.map_or(next, |key| *recorded.entry(*key).or_insert(next));
                    if at == next {
                        let is_blamed = record.failures > self.record(place).map_or(0, |own| own.failures);
                        decision.blamed.extend(is_blamed.then_some(next));
                        decision.set_aside.push(*record);
                    } else {
                        decision.set_aside[at].item = record.item;
                    }
                    verdict = if decision.set_aside[at].is_parked() { AckAction::Park } else { verdict };
                }
                ChangeFate::Left => {
                    left.extend(&label.ordering_keys);
                    is_cut |= self.cuts_at_failure();
                    if decision.obstacle.is_none() {
                        decision.obstacle = receipt.error().map(|error| self.naming(error, label));
                    }
                    has_left_failure |= has_failed && *receipt != Receipt::Failed;
                    decision.first_left = Some(decision.first_left.map_or(place, |first| first.min(place)));
                }
            }
            decision.verdicts[place] = verdict;
        }
        self.bind(labels, &receipts, &mut decision);
        let stop = if has_left_failure { ending.stop.max(Some(StopReason::Failed)) } else { ending.stop };
        // An answer that refuses the one change that all wait for is no success.
        let is_stuck = is_cut && has_left_failure && decision.first_left == Some(0);
        let is_up = ending.successes > 0 && !is_stuck || decision.given_up > 0;
        decision.backoff = self.backoff(stop, ending, decision.has_doubt, is_up);
        decision
    }

    fn fate(&self, place: usize, label: &ChangeHeader, receipt: &Receipt, ending: &SendOutcome) -> ChangeFate {
        let record = || self.record_for(place, label, ending);
        let error = || ending.error.clone().unwrap_or_default();
        let parked =
            |error| SetAsideChange { waits_for: WaitsFor::Person, ..self.charged(record(), error, true, 0, ending) };
        match receipt {
            Receipt::Delivered | Receipt::LeftOut => ChangeFate::Done,
            Receipt::Failed | Receipt::Rejected(_) if self.gives_up() => ChangeFate::Done,
            Receipt::Covered => ChangeFate::Kept,
            _ if !self.rules.can_set_aside => ChangeFate::Left,
            Receipt::Failed | Receipt::Unknown if self.is_at_most_once() => ChangeFate::aside(parked(error())),
            Receipt::Rejected(rejection) if self.is_at_most_once() => {
                ChangeFate::aside(parked(rejection.error.clone()))
            }
            Receipt::Unknown if broken("unknown") => ChangeFate::Done,
            Receipt::Unsent | Receipt::Failed | Receipt::Unknown => ChangeFate::Left,
            Receipt::Held => ChangeFate::aside(SetAsideChange { waits_for: WaitsFor::Turn, due_at: 0, ..record() }),
            Receipt::Later(error) => {
                ChangeFate::aside(self.charged(record(), error.clone(), false, ending.successes, ending))
            }
            Receipt::Rejected(Rejection { error, is_sure, after_successes })
            | Receipt::Unfit(Rejection { error, is_sure, after_successes }) => {
                let successes = if matches!(receipt, Receipt::Unfit(_)) { ending.successes } else { *after_successes };
                // It could be an outage unless another change has gone through since its last failure.
                let record = record();
                let counts = *is_sure || self.trigger_state.successes + successes > record.successes_seen;
                ChangeFate::aside(self.charged(record, error.clone(), counts, successes, ending))
            }
        }
    }

    /// What the change's record is before this batch counts.
    fn record_for(&self, place: usize, label: &ChangeHeader, ending: &SendOutcome) -> SetAsideChange {
        let item = label.item.clone();
        let ordering_keys = label.ordering_keys.clone();
        let sent_as = Some(self.ids().of(place, label.stamp));
        match self.record(place) {
            Some(own) if !own.is_parked() => SetAsideChange { item, ordering_keys, sent_as, ..own.clone() },
            _ => SetAsideChange {
                serial: self.past.own.get(&place).map_or(0, |own| own.serial),
                successes_seen: self.trigger_state.successes,
                ordering_keys,
                sent_as,
                ..SetAsideChange::new(item, ending.now)
            },
        }
    }

    /// Adds a failure, which `counts` as an attempt if the change is to blame.
    fn charged(
        &self,
        mut record: SetAsideChange,
        error: String,
        counts: bool,
        successes: i64,
        ending: &SendOutcome,
    ) -> SetAsideChange {
        record.successes_seen = self.trigger_state.successes + successes;
        if record.failures == 0 {
            record.successes_before = record.successes_seen;
        }
        record.failures = record.failures.saturating_add(1);
        record.attempts = record.attempts.saturating_add(counts.into());
        record.due_at = ending.now + millis(self.trigger.retry_delay(record.failures.unsigned_abs()));
        let parks = self.trigger.parks() && record.attempts.unsigned_abs() >= self.trigger.max_attempts;
        // A row that is written again and again has had its new chance, and waits out its delay.
        if record.failures > 1
            && !self.is_retry
            && !parks
            && !self.is_at_most_once()
            && self.rules.remaining != StillInSource::None
        {
            record.item.version =
                if self.rules.identity.is_by_key() { ChangeRef::ANY_VERSION } else { record.item.version };
        }
        SetAsideChange { waits_for: if parks { WaitsFor::Person } else { WaitsFor::Time }, error, ..record }
    }

    /// Changes before this place that are not through wait in the ledger rather than in the source.
    fn queued_before(&self, receipts: &[&Receipt], ending: &SendOutcome) -> usize {
        let has_rejection = receipts.iter().any(|receipt| matches!(receipt, Receipt::Rejected(_)));
        let is_in_the_way = matches!(ending.stop, Some(StopReason::Stalled | StopReason::OutOfTime)) && has_rejection;
        let is_own = |receipt: &&Receipt| {
            !matches!(
                receipt,
                Receipt::Unsent
                    | Receipt::Failed
                    | Receipt::Unknown
                    | Receipt::Held
                    | Receipt::Covered
                    | Receipt::LeftOut
                    | Receipt::Unfit(_)
            )
        };
        match self.rules.progress {
            _ if !self.rules.can_set_aside => 0,
            _ if ending.is_passed || is_in_the_way && self.rules.may_pass && !ending.is_crowded => usize::MAX,
            // The position must get past what was sent out of turn.
            Progress::Offset => receipts.iter().rposition(is_own).unwrap_or(0),
            _ => 0,
        }
    }

    fn delay_of_stall(&self) -> Duration {
        let failures: i64 = self.past.own.values().map(|own| i64::from(own.failures)).sum();
        self.trigger.retry_delay((failures / i64::from(PATIENCE) + 1).try_into().unwrap_or(u32::MAX))
    }

    /// Gives rows that cannot be acknowledged apart one verdict.
    fn bind(&self, labels: &[ChangeHeader], receipts: &[&Receipt], decision: &mut BatchDecision) {
        let verdicts = &mut decision.verdicts;
        match self.rules.progress {
            Progress::WholeBatch if verdicts.iter().any(|verdict| *verdict != AckAction::Done) => {
                let may_have_run =
                    receipts.iter().any(|receipt| !matches!(receipt, Receipt::Unsent | Receipt::Unfit(_)));
                verdicts.fill(if self.is_at_most_once() && may_have_run { AckAction::Park } else { AckAction::Back });
            }
            Progress::PerKey => {
                let others = labels.iter().zip(&*verdicts).filter(|(_, verdict)| **verdict != AckAction::Done);
                let others: HashMap<OrderingKey, AckAction> =
                    others.map(|(label, verdict)| (label.ordering_keys[0], *verdict)).collect();
                for (label, verdict) in labels.iter().zip(verdicts) {
                    *verdict = others.get(&label.ordering_keys[0]).copied().unwrap_or(*verdict);
                }
            }
            _ => {}
        }
        // A record that an earlier change of its key has cleared lives on for a later one.
        let kept: HashSet<i64> = decision.set_aside.iter().map(|record| record.serial).collect();
        decision.cleared.retain(|serial| !kept.contains(serial));
    }

    fn backoff(&self, stop: Option<StopReason>, ending: &SendOutcome, has_doubt: bool, is_up: bool) -> Option<Backoff> {
        let failures = if is_up { 1 } else { self.trigger_state.failures.saturating_add(1) };
        let shortest = self.trigger.interval.min(Duration::from_secs(1));
        let delay =
            ending.retry_after.map_or(self.trigger.retry_delay(failures.unsigned_abs()), |asked| asked.max(shortest));
        match stop {
            Some(StopReason::Declined | StopReason::Failed) => Some(Backoff { failures, delay }),
            // Changes that are set aside have delays of their own, and keep no other waiting.
            Some(StopReason::Stalled) if !self.is_retry || ending.retry_after.is_some() => {
                Some(Backoff { failures, delay })
            }
            _ if is_up => Some(Backoff::CLEAR),
            _ if has_doubt && !self.is_retry => {
                Some(Backoff { failures, delay: if self.more { delay } else { Duration::ZERO } })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
