//! What a script's end means for its rows and for the trigger. Nothing here does any I/O.

use std::collections::HashSet;
use std::time::Duration;

use super::fire::Role;
use crate::config::{Delivery, EndOption, Trigger};
use crate::ledger::{Backoff, Conclusion, Suspect, TriggerState, millis};
use crate::model::{Answer, Counts, Item, Items, Key, Outcome, Result, Verdict};
use crate::source::Passing;

/// No more rows than this are set aside while their failure could as well be an outage.
const MAX_UNPROVEN: usize = 16;

pub struct Delivered {
    pub ending: Answer,
    pub items: Items,
    /// The row, if it went alone.
    pub lone: Option<Item>,
    pub counts: Counts,
    pub more: bool,
    pub bytes: u64,
    pub attempt: i32,
    pub took: Duration,
}

pub struct Judge<'a> {
    pub trigger: &'a Trigger,
    pub role: Role,
    pub standing: &'a TriggerState,
    pub now: i64,
    pub suspects: &'a [Suspect],
    pub passing: Passing,
    pub has_key: bool,
}

impl<'a> Judge<'a> {
    pub fn of_delivery(&self, delivered: &Delivered) -> Result<(Verdict, Conclusion)> {
        let Delivered { ending, items, lone, more, .. } = delivered;
        let (trigger, outcome) = (self.trigger, ending.outcome);
        let error = (outcome != Outcome::Success).then(|| ending.summary());
        let mut conclusion = Conclusion { error, ..Conclusion::default() };
        let to_blame = lone.as_ref().filter(|item| outcome.may_blame_rows() && self.blames(item, outcome));

        let verdict =
            if outcome == Outcome::Success || outcome.may_blame_rows() && trigger.end_option == EndOption::Always {
                (conclusion.done, conclusion.clear) = (true, self.suspects_among(items)?);
                Verdict::Done
            } else if trigger.delivery == Delivery::AtMostOnce
                && (outcome.may_blame_rows() || outcome == Outcome::Interrupted)
            {
                if self.has_key {
                    conclusion.blame = parked(items, &ending.summary(), self.standing.successes, self.now)?;
                }
                Verdict::Park
            } else if let Some(item) = to_blame {
                let proven = matches!(self.role, Role::Part { proven: true, .. });
                conclusion.blame.push(self.charge(item, ending.summary(), outcome == Outcome::BadData, proven));
                if conclusion.blame[0].parked { Verdict::Park } else { Verdict::Back }
            } else {
                Verdict::Back
            };

        let failures = self.standing.failures;
        conclusion.pace = match self.role {
            // Keeps other firings away from the rest of the batch.
            Role::Part { .. } => Some(Backoff {
                failures,
                delay: trigger.interval.clamp(Duration::from_secs(1), Duration::from_secs(5)),
            }),
            _ if conclusion.done => Some(Backoff::CLEAR),
            _ if to_blame.is_some() || outcome == Outcome::Interrupted => None,
            _ => {
                let delay = trigger.retry_delay(failures.unsigned_abs() + 1);
                Some(Backoff {
                    failures: failures.saturating_add(1),
                    delay: delay.max(ending.retry_after.unwrap_or_default()),
                })
            }
        };
        conclusion.waiting_since = match (self.role, self.standing.waiting_since) {
            (Role::Batch { .. }, _) if !more && verdict != Verdict::Back => Some(None),
            (Role::Batch { .. }, None) => Some(Some(self.now - millis(delivered.took))),
            _ => None,
        };
        Ok((verdict, conclusion))
    }

    /// Whether a row that failed alone is set aside for it.
    fn blames(&self, item: &Item, outcome: Outcome) -> bool {
        match self.role {
            _ if self.passing == Passing::Never => false,
            Role::Retry => true,
            _ if outcome == Outcome::BadData => true,
            Role::Part { blame, proven } => blame && (proven || self.may_set_aside(&item.key)),
            Role::Batch { .. } => false,
        }
    }

    /// For a row that is not known to be to blame.
    pub fn may_set_aside(&self, key: &Key) -> bool {
        self.suspect(key).is_some() || self.room_for_unproven() > 0
    }

    pub fn room_for_unproven(&self) -> usize {
        MAX_UNPROVEN
            .saturating_sub(self.suspects.iter().filter(|suspect| suspect.attempts == 0 && !suspect.parked).count())
    }

    pub fn suspect(&self, key: &Key) -> Option<&'a Suspect> {
        self.suspects.iter().find(|suspect| !suspect.parked && suspect.item.key == *key)
    }

    /// Counts a failure against a row. It counts as an attempt if it is `sure`, or if another
    /// row has succeeded since the row's last; `proven` says that of a row with no record yet.
    pub fn charge(&self, item: &Item, error: String, sure: bool, proven: bool) -> Suspect {
        let (successes, known) = (self.standing.successes, self.suspect(&item.key));
        let counts = sure || known.map_or(proven, |suspect| successes > suspect.successes_seen);
        let before = known.cloned().unwrap_or_else(|| Suspect::new(item.clone(), successes, self.now));
        let (failures, attempts) = (before.failures.saturating_add(1), before.attempts.saturating_add(counts.into()));
        Suspect {
            item: item.clone(),
            successes_seen: successes,
            due_at: self.now + millis(self.trigger.retry_delay(failures.unsigned_abs())),
            parked: self.trigger.parks() && attempts.unsigned_abs() >= self.trigger.max_attempts,
            failures,
            attempts,
            error,
            ..before
        }
    }

    fn suspects_among(&self, items: &Items) -> Result<Vec<Key>> {
        let suspects: HashSet<&Key> = self.suspects.iter().map(|suspect| &suspect.item.key).collect();
        let mut found = Vec::new();
        for part in items.parts().take_while(|_| !suspects.is_empty()) {
            found.extend(part?.into_iter().map(|item| item.key).filter(|key| suspects.contains(key)));
        }
        Ok(found)
    }
}

/// The records for rows that are parked without further attempts.
pub fn parked(items: &Items, error: &str, successes: i64, now: i64) -> Result<Vec<Suspect>> {
    let mut all = Vec::new();
    for part in items.parts() {
        let park = |item| Suspect {
            failures: 1,
            attempts: 1,
            parked: true,
            error: error.into(),
            ..Suspect::new(item, successes, now)
        };
        all.extend(part?.into_iter().map(park));
    }
    Ok(all)
}
