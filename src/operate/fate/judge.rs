//! Puts what the ledger and the source have of a row into a state and a few sentences.

use std::collections::BTreeMap;

use serde::Serialize;

use super::caveats::Caveats;
use super::waiting::SourceMarks;
use super::{MOST_FIRINGS, RowFinder};
use crate::config::Trigger;
use crate::engine::UNKNOWN_CAUSE;
use crate::ledger::{Firing, HistoryFilter, TriggerState};
use crate::model::{Event, Outcome, Result, SetAsideChange, WaitsFor};
use crate::operate::{FailingRow, time};
use crate::source::named_row::{KeyShape, NamedRow};
use crate::source::roles::RowMark;

/// Of the row's newest change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RowState {
    Waiting,
    Failing,
    Parked,
    Sent,
    /// By a capture, for its followers.
    Captured,
    Discarded,
    /// Its last firing did not succeed, and it waits no more.
    Dropped,
    Unknown,
}

impl RowState {
    /// Whether the change is yet to go.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Waiting | Self::Failing | Self::Parked)
    }

    pub fn name(self) -> &'static str {
        ["waiting", "failing", "parked", "sent", "captured", "discarded", "dropped", "unknown"][self as usize]
    }
}

#[derive(Serialize)]
pub struct RowFate {
    pub trigger: String,
    /// None where the key begins with it, or the trigger has none.
    pub table: Option<String>,
    pub key: String,
    pub state: RowState,
    /// Whole sentences.
    pub answer: String,
    /// The firings that have delivered it, as far as the history goes.
    pub times_sent: usize,
    #[serde(serialize_with = "time::serialize")]
    pub last_sent_at: Option<i64>,
    /// None for a trigger that is no longer configured.
    pub destination: Option<String>,
    /// No older firing of the trigger is on record.
    #[serde(serialize_with = "time::serialize")]
    pub history_since: Option<i64>,
    /// If it can be requeued or discarded by itself.
    #[serde(skip)]
    pub failing: Option<FailingRow>,
}

#[derive(Default)]
pub struct RowEvidence {
    /// Newest first.
    pub firings: Vec<Firing>,
    /// Oldest first.
    pub set_aside: Vec<SetAsideChange>,
}

/// All that is the same for each row of one trigger.
struct TriggerFacts<'a> {
    trigger: Option<&'a Trigger>,
    state: TriggerState,
    now: i64,
    history_since: Option<i64>,
    source: SourceMarks,
    caveats: Caveats,
    /// Whether older firings were left unsearched.
    is_cut: bool,
}

impl RowFinder<'_> {
    /// One for each of the trigger's rows that something is known of, or else one that says why nothing is.
    pub(super) async fn judge(
        &self,
        name: &str,
        row: &NamedRow,
        mut evidence: BTreeMap<String, RowEvidence>,
        is_cut: bool,
        searched_at: i64,
    ) -> Result<Vec<RowFate>> {
        let trigger = self.config.triggers.get(name);
        let (mut source, caveats) = match trigger {
            Some(trigger) => {
                let source = self.source_of(trigger);
                tokio::join!(SourceMarks::of(&*source, row), self.caveats(trigger, row))
            }
            None => {
                let why = "the configuration has no such trigger now, or has a mistake in it";
                (SourceMarks::in_doubt(why), Ok(Caveats::default()))
            }
        };
        let caveats = caveats?;
        if !source.shows_parked {
            source.add_being_sent(self.ledger, name, row).await?;
        }
        self.add_firings_since(searched_at, name, row, &mut evidence).await?;
        let (state, now) = self.ledger.trigger_state(name).await?;
        let history_since = self.ledger.history_start(name).await?.or(state.last_firing_at);
        let is_cut = is_cut || evidence.values().map(|own| own.firings.len()).sum::<usize>() >= MOST_FIRINGS;
        let facts =
            TriggerFacts { trigger: trigger.map(AsRef::as_ref), state, now, history_since, source, caveats, is_cut };
        for key in facts.source.marks.keys() {
            evidence.entry(key.clone()).or_default();
        }
        // What is on record under such a key is from before the rule.
        if !evidence.is_empty() && !row.lacks_hash() {
            return Ok(evidence.iter().map(|(key, own)| facts.fate(key, own)).collect());
        }
        let mut unknown = facts.fate(&row.shown(), &RowEvidence::default());
        if let Some(why) = self.why_no_key_is_found(name, row).await? {
            unknown.answer = why;
        }
        Ok(vec![unknown])
    }

    /// A change that was delivered while the history was searched is neither there nor in its source.
    async fn add_firings_since(
        &self,
        time: i64,
        name: &str,
        row: &NamedRow,
        evidence: &mut BTreeMap<String, RowEvidence>,
    ) -> Result<()> {
        let since =
            HistoryFilter { trigger: Some(name.into()), since: Some(time), limit: MOST_FIRINGS, ..Default::default() };
        for firing in self.ledger.history(&since).await?.into_iter().rev() {
            for key in self.ledger.keys_among(&firing.id, row.fragments(), |key| row.recognise(key)).await? {
                let known = &mut evidence.entry(key).or_default().firings;
                if known.iter().all(|own| own.id != firing.id) {
                    known.insert(0, firing.clone());
                }
            }
        }
        Ok(())
    }

    async fn why_no_key_is_found(&self, name: &str, row: &NamedRow) -> Result<Option<String>> {
        let shapes = row.shapes();
        let last = HistoryFilter {
            trigger: Some(name.into()),
            outcomes: vec![Outcome::Success],
            limit: 1,
            ..Default::default()
        };
        Ok(Some(match (shapes, self.ledger.history(&last).await?.pop()) {
            ([], Some(last)) if !self.ledger.has_keys(&last.id).await? => {
                "The history has no keys of this trigger, so it cannot tell whether that row was sent. A table with no primary key needs `key-columns` for that.".into()
            }
            _ if row.lacks_hash() => {
                "A rule hashes this trigger's key, so it cannot tell whether that row was sent. Search for the hash that the receiver has.".into()
            }
            ([only], _) if !row.fits() => {
                format!("That is no key of this trigger. Give a value for: {}. Each must fit its column's type.", KeyShape::column_names(only).join(", "))
            }
            _ if !row.fits() => "That is no key of this trigger. Give the table and the key's values, as in orders,7.".into(),
            _ => return Ok(None),
        }))
    }
}

impl TriggerFacts<'_> {
    fn when(&self, at: i64) -> String {
        format!("{} ({})", time::plain(at), time::ago(at, self.now))
    }

    fn is_capture(&self) -> bool {
        self.trigger.is_some_and(|trigger| trigger.journal().is_some())
    }

    fn fate(&self, key: &str, evidence: &RowEvidence) -> RowFate {
        let successes = Vec::from_iter(evidence.firings.iter().filter(|firing| firing.is(Outcome::Success)));
        let (state, newest) = self.newest_change(key, evidence);
        let is_done = matches!(state, RowState::Sent | RowState::Captured);
        let deliveries = match self.deliveries(&successes) {
            Some(deliveries) if is_done => format!("It was {deliveries}."),
            Some(deliveries) => format!("Before that, it was {deliveries}."),
            None => self.no_delivery(state),
        };
        let is_in_doubt = |firing: &&Firing| firing.is(Outcome::Interrupted) || firing.is(Outcome::TimedOut);
        let cut_short = evidence.firings.iter().find(is_in_doubt).map(|firing| {
            format!(
                "The receiver may also have had it at {}, in a firing that was cut short.",
                time::plain(firing.ended_at)
            )
        });
        let doubt = self
            .source
            .doubt
            .as_ref()
            .filter(|_| !state.is_pending())
            .map(|why| format!("A newer change may wait, as {why}."));
        let caveats = self.caveats.of(key, is_done).filter(|_| !state.is_pending());
        RowFate {
            trigger: self.state.name.clone(),
            table: self.trigger.and_then(Trigger::table).map(|table| table.name.plain()),
            key: key.into(),
            state,
            answer: Vec::from_iter(newest.into_iter().chain([deliveries]).chain(cut_short).chain(doubt).chain(caveats))
                .join(" "),
            times_sent: successes.len(),
            last_sent_at: successes.first().map(|firing| firing.ended_at),
            destination: self.trigger.map(Trigger::receiver),
            history_since: self.history_since,
            failing: match self.record_of(key, evidence) {
                Some(record) => (record.failures > 0).then(|| record.clone().into()),
                None => (state == RowState::Parked).then(|| FailingRow::without_record(key.into(), Event::Update)),
            },
        }
    }

    /// The first that the source does not contradict.
    fn record_of<'e>(&self, key: &str, evidence: &'e RowEvidence) -> Option<&'e SetAsideChange> {
        let mark = self.source.marks.get(key);
        let fits_mark = |own: &SetAsideChange| mark.is_some_and(|mark| own.is_parked() == (*mark == RowMark::Parked));
        evidence.set_aside.iter().find(|own| !self.source.shows_parked || fits_mark(own))
    }

    /// With a sentence, unless the deliveries say it all.
    fn newest_change(&self, key: &str, evidence: &RowEvidence) -> (RowState, Option<String>) {
        let mark = self.source.marks.get(key).copied();
        let record = self.record_of(key, evidence);
        let last = evidence.firings.first();
        let failure = last.filter(|firing| !firing.is(Outcome::Success) && !firing.is(Outcome::Discarded));
        let may_wait = mark.is_some() || self.source.doubt.is_some();
        let (state, sentence) = match (record, mark) {
            (Some(record), _) if record.is_parked() => (
                RowState::Parked,
                format!("It is parked, and first failed at {}: {}.", self.when(record.since), record.error),
            ),
            (_, Some(RowMark::Parked)) => (RowState::Parked, format!("It is parked, and {UNKNOWN_CAUSE}.")),
            (Some(record), _) if record.failures > 0 => (
                RowState::Failing,
                format!("It has been failing since {}, and is tried again: {}.", self.when(record.since), record.error),
            ),
            (Some(record), _) if record.waits_for == WaitsFor::Turn => (
                RowState::Waiting,
                "A change of it waits behind one that is failing or parked, to stay in order.".into(),
            ),
            _ if let Some(failure) = failure.filter(|_| may_wait && self.state.failures > 0) => (
                RowState::Failing,
                format!(
                    "Its batch failed at {}, and is tried again: {}.",
                    self.when(failure.ended_at),
                    failure.cause()
                ),
            ),
            (_, Some(RowMark::Claimed)) => {
                (RowState::Waiting, "A change of it is claimed by a firing that has not ended.".into())
            }
            (Some(_), _) | (_, Some(_)) => {
                (RowState::Waiting, format!("A change of it waits{}.", self.what_it_waits_for()))
            }
            _ if let Some(failure) = failure => {
                let failed = format!(
                    "Its last firing did not succeed, at {}: {}.",
                    self.when(failure.ended_at),
                    failure.cause()
                );
                match may_wait {
                    true => (RowState::Failing, failed),
                    false => (
                        RowState::Dropped,
                        format!(
                            "{failed} It waits no more: the row was deleted or reset, or `end-option = always` gave it up."
                        ),
                    ),
                }
            }
            _ => match last {
                Some(last) if last.is(Outcome::Discarded) => (
                    RowState::Discarded,
                    format!("A person discarded its last change at {}.", self.when(last.ended_at)),
                ),
                Some(_) => return (if self.is_capture() { RowState::Captured } else { RowState::Sent }, None),
                None => return (RowState::Unknown, None),
            },
        };
        (state, Some(sentence))
    }

    fn what_it_waits_for(&self) -> &'static str {
        match self.trigger {
            Some(trigger) if !trigger.enabled => ", and the trigger is disabled",
            _ if self.state.paused => ", and the trigger is paused",
            Some(trigger) if trigger.is_manual() => " until the trigger is fired",
            Some(trigger) if trigger.schedule.is_some() => " for the trigger's next run",
            _ if self.is_capture() => " to be captured",
            _ => " to be sent",
        }
    }

    /// As `sent to sync.py once, at …`.
    fn deliveries(&self, successes: &[&Firing]) -> Option<String> {
        let last = successes.first()?;
        let what = match self.trigger {
            _ if self.is_capture() => "captured for the followers".into(),
            Some(trigger) => format!("sent to {}", trigger.receiver()),
            None => "sent".into(),
        };
        let how_often = match (successes.len(), self.is_cut) {
            (1, false) => "once, at".into(),
            (1, true) => "at least once, last at".into(),
            (times, false) => format!("{times} times, last at"),
            (times, true) => format!("at least {times} times, last at"),
        };
        let occasion = if last.reason.is_empty() { String::new() } else { format!(", when {}", last.reason) };
        Some(format!("{what} {how_often} {}{occasion}", self.when(last.ended_at)))
    }

    fn no_delivery(&self, state: RowState) -> String {
        let what = if state == RowState::Unknown { "no record of it" } else { "no earlier delivery of it" };
        match self.history_since {
            _ if self.is_cut => format!("The firings that were searched have {what}, and older ones were not."),
            Some(since) => format!("The history has {what}, and goes back to {}.", self.when(since)),
            None => format!("The history has {what}, as this ledger knows of no firing of the trigger."),
        }
    }
}
