//! Splits a batch that failed, to find the rows to blame, or to learn that none is.
//!
//! Each part is an ordinary firing. Parts go from left to right, so where rows must go in turn,
//! the next so many rows are that very part.

use std::time::Duration;

use super::fire::{Ask, Fired, Hold, Report, Role, fire};
use super::judge::Judge;
use super::watch::Watch;
use crate::ledger::{Backoff, Refusal, Suspect, millis};
use crate::model::{Item, Outcome, Result};
use crate::source::Passing;

/// Failures in a row after which a batch is split.
const PATIENCE: i32 = 3;
/// Single rows of the batch that must all fail for an outage, and then rows beyond it.
const PROBES: usize = 4;
const PROBES_BEYOND: usize = 2;
const MAX_DOUBTED: usize = 10_000;

/// Does what a failed batch calls for, and returns the trigger's pace after that.
pub async fn follow_up(watch: &Watch, failed: &Report) -> Result<Backoff> {
    let due = failed.outcome == Outcome::BadData || failed.pace.failures >= PATIENCE;
    if !failed.outcome.may_blame_rows() || !due || failed.rows == 1 && failed.passing == Passing::Never {
        return Ok(failed.pace);
    }
    let mut split = Split { watch, passing: failed.passing, proven: false, in_a_row: 0, retry_after: Duration::ZERO };
    let pace = match split.all(failed).await? {
        End::Resolved => Backoff::CLEAR,
        End::SetAside => Backoff { failures: failed.pace.failures, delay: Duration::ZERO },
        End::Stopped => Backoff::after_failure(watch, failed.pace.failures),
    };
    watch.ledger().set_pace(watch.name(), Backoff { delay: pace.delay.max(split.retry_after), ..pace }).await?;
    Ok(pace)
}

enum End {
    Resolved,
    /// Nothing succeeded, but the few rows that there are no longer stand in the way of new ones.
    SetAside,
    /// An outage, or a row that holds up the rest.
    Stopped,
}

#[derive(PartialEq, Eq)]
enum Tried {
    Succeeded,
    /// Set aside, or no longer waiting.
    Gone,
    Failed(Outcome),
    /// The split cannot go on.
    Stop,
}

struct Split<'a> {
    watch: &'a Watch,
    passing: Passing,
    /// Whether a part has succeeded since a row last failed alone.
    proven: bool,
    /// Rows that failed alone, not by exit 65, since the last success.
    in_a_row: usize,
    retry_after: Duration,
}

impl Split<'_> {
    async fn all(&mut self, failed: &Report) -> Result<End> {
        let whole = failed.items.raw_parts().len() == 1;
        for (place, part) in failed.items.parts().enumerate() {
            let mut items = part?;
            let mut known_bad = whole;
            // Where a bad row holds up the others, it is most likely the first, as the last time.
            if place == 0 && (failed.outcome != Outcome::BadData || self.passing == Passing::Never) {
                if let Some(end) = self.probe(&mut items, Some(failed)).await? {
                    return Ok(end);
                }
                known_bad &= items.len() > 1;
            }
            if !self.halve(items, known_bad).await? {
                return Ok(End::Stopped);
            }
        }
        Ok(End::Resolved)
    }

    /// False if it had to stop.
    async fn halve(&mut self, items: Vec<Item>, known_bad: bool) -> Result<bool> {
        let mut pending = vec![(items, known_bad)];
        while let Some((mut items, known_bad)) = pending.pop() {
            if self.in_a_row >= PATIENCE as usize {
                items.extend(pending.drain(..).rev().flat_map(|(items, _)| items));
                if self.probe(&mut items, None).await?.is_some() {
                    return Ok(false);
                }
            }
            let tried = match items.len() {
                0 => Tried::Gone,
                2.. if known_bad => Tried::Failed(Outcome::Failed),
                _ => self.try_part(&items, true).await?,
            };
            match tried {
                Tried::Succeeded | Tried::Gone => {}
                Tried::Failed(_) if items.len() > 1 => {
                    let right = items.split_off(items.len() / 2);
                    pending.extend([(right, false), (items, false)]);
                }
                Tried::Failed(_) | Tried::Stop => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Tries single rows until one succeeds, and takes those out of `items` that are dealt with.
    /// Returns an end if none does.
    async fn probe(&mut self, items: &mut Vec<Item>, batch: Option<&Report>) -> Result<Option<End>> {
        let (free, count) = (self.passing == Passing::Free, items.len());
        let mut places: Vec<usize> =
            (0..PROBES.min(count)).map(|probe| probe * (count - 1) / (PROBES.min(count) - 1).max(1)).collect();
        places.retain(|_| !free || batch.is_none_or(|batch| batch.rows > 1));
        let mut taken = 0;
        for place in places {
            let place = if free { place - taken } else { 0 };
            match self.try_part(&items[place..=place], !free).await? {
                Tried::Failed(_) if free => continue,
                Tried::Failed(_) | Tried::Stop => return Ok(Some(End::Stopped)),
                tried => {
                    items.remove(place);
                    taken += 1;
                    if tried == Tried::Succeeded {
                        return Ok(None);
                    }
                }
            }
        }
        match batch {
            Some(batch) if free => self.probe_beyond(items, batch).await,
            _ if items.is_empty() && batch.is_none_or(|batch| !batch.more) => Ok(Some(End::SetAside)),
            _ => Ok(Some(End::Stopped)),
        }
    }

    /// A batch of nothing but bad rows looks like an outage. The rows behind it can tell.
    async fn probe_beyond(&mut self, items: &[Item], batch: &Report) -> Result<Option<End>> {
        for probe in 0..PROBES_BEYOND {
            let except = [items, &self.watch.memory().doubted].concat();
            let ask = Ask { except: &except, ..Ask::next(Some(1), Role::Part { blame: false, proven: false }) };
            match self.fire(ask).await? {
                (Tried::Succeeded, _) => return Ok(None),
                (Tried::Failed(_), Some(item)) if except.len() < items.len() + MAX_DOUBTED => {
                    self.watch.memory().doubted.push(item)
                }
                (Tried::Gone, None) if probe == 0 && except.len() == items.len() && items.len() <= PROBES => {
                    return self.set_aside(items, batch).await.map(Some);
                }
                (Tried::Gone, Some(_)) => {}
                (Tried::Gone, None) => self.watch.memory().doubted.clear(),
                _ => break,
            }
        }
        Ok(Some(End::Stopped))
    }

    /// These few rows are all there is, and each has failed alone. Whether that is an outage or
    /// their own fault, a new row should not have to wait for them.
    async fn set_aside(&self, items: &[Item], batch: &Report) -> Result<End> {
        let (ledger, trigger) = (self.watch.ledger(), &self.watch.trigger);
        let ((standing, now), suspects) =
            (ledger.trigger_state(&trigger.name).await?, ledger.suspects(&trigger.name).await?);
        let judge = Judge {
            trigger,
            role: Role::Retry,
            standing: &standing,
            now,
            suspects: &suspects,
            passing: self.passing,
            has_key: true,
        };
        if judge.room_for_unproven() < items.len() {
            return Ok(End::Stopped);
        }
        let (failures, due_at) = (batch.pace.failures, now + millis(batch.pace.delay));
        let blame = |(since, item)| Suspect {
            failures,
            since,
            due_at,
            ..judge.charge(item, batch.summary.clone(), false, false)
        };
        ledger.change_suspects(&trigger.name, &(now..).zip(items).map(blame).collect::<Vec<_>>(), &[]).await?;
        self.watch.has_suspects.store(true, std::sync::atomic::Ordering::Relaxed);
        Ok(End::SetAside)
    }

    async fn try_part(&mut self, items: &[Item], blame: bool) -> Result<Tried> {
        let role = Role::Part { blame, proven: self.proven };
        let ask =
            if self.passing == Passing::Free { Ask::only(items, role) } else { Ask::next(Some(items.len()), role) };
        Ok(self.fire(ask).await?.0)
    }

    /// Also returns the part's first row.
    async fn fire(&mut self, ask: Ask<'_>) -> Result<(Tried, Option<Item>)> {
        let mut waits = 0..20;
        let report = loop {
            match fire(self.watch, ask).await? {
                Fired::Ran(report) => break report,
                Fired::Nothing { .. } => return Ok((Tried::Gone, None)),
                Fired::Held(Hold::Refused(Refusal::Busy | Refusal::PoolExhausted)) if waits.next().is_some() => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                Fired::Held(_) => return Ok((Tried::Stop, None)),
            }
        };
        if report.succeeded {
            (self.proven, self.in_a_row) = (true, 0);
            self.watch.memory().doubted.clear();
        } else if report.rows == 1 && report.outcome != Outcome::BadData {
            (self.proven, self.in_a_row) = (false, self.in_a_row + 1);
        }
        self.retry_after = report.retry_after;
        let tried = match report.outcome {
            Outcome::Success => Tried::Succeeded,
            _ if report.flows => Tried::Gone,
            outcome if outcome.may_blame_rows() => Tried::Failed(outcome),
            _ => Tried::Stop,
        };
        Ok((tried, report.items.parts().next().transpose()?.and_then(|part| part.into_iter().next())))
    }
}
