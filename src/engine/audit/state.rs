//! What the ledger has of a copy's audit, and when the next pass is due.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::table::{TableAuditProgress, TableAuditResult};
use crate::config::Trigger;
use crate::ledger::{Gap, Ledger, millis};
use crate::model::{Result, backoff};

const NOTE: &str = "audit";
const MENDS_KEPT: usize = 5;

/// Why a copy is not known to equal its source.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AuditProblem {
    pub since: i64,
    pub cause: String,
    pub keys: Vec<String>,
}

/// One transaction's worth of rows that an audit has written to the copy.
#[derive(Clone, Serialize, Deserialize)]
pub struct RecordedMend {
    pub at: i64,
    /// Its entry in the history, which has the keys.
    pub firing: String,
    pub what: String,
}

/// How far a runner's pass was when it last said so.
#[derive(Debug, Clone, Serialize)]
pub struct AuditProgress {
    pub table: String,
    pub compared_rows: u64,
    pub further_tables: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TableAuditState {
    /// The start of the last pass in which it agreed.
    verified_at: Option<i64>,
    /// Whether a backfill has run, or it has been seen to need none.
    pub is_loaded: bool,
    /// It is not loaded, and the last pass found rows missing.
    lacks_load: bool,
    trouble: Option<AuditProblem>,
}

/// A gap as it was when a pass began. One that has grown since is another.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct GapVersion {
    pub id: String,
    pub ended_at: i64,
}

impl GapVersion {
    /// None while it lasts.
    pub fn of(gap: &Gap) -> Option<Self> {
        Some(Self { id: gap.id.clone(), ended_at: gap.ended_at? })
    }
}

/// A pass that is under way.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AuditPass {
    pub began_at: i64,
    /// Its occasion, as the history has it.
    pub why: String,
    /// Each with the tables that must agree for it to close.
    pub gaps: Vec<(GapVersion, Vec<String>)>,
    /// Those that are left. `progress` is the first one's.
    pub tables: Vec<String>,
    pub progress: TableAuditProgress,
    pub agreeing: Vec<String>,
    pub is_whole: bool,
    /// Whether another pass may get further at once, as when a foreign key refused a row that another now allows.
    pub has_mended: bool,
    pub has_refusal: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AuditUrgency {
    /// After a gap or a backfill. It is not throttled.
    Urgent,
    Routine,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditState {
    /// The connection and the table that all this is about.
    copy: String,
    /// The runner that is at work on it.
    pub(super) auditor: String,
    /// Whether all tables are, those too that the trigger gets later.
    pub(super) is_loaded: bool,
    pub(super) tables: BTreeMap<String, TableAuditState>,
    /// A backfill or a replay has asked for a pass.
    pub(super) is_asked_for: bool,
    /// The gaps that a pass has looked into, and could not close.
    pub(super) known_gaps: Vec<GapVersion>,
    urgent: Option<AuditPass>,
    routine: Option<AuditPass>,
    /// The start of the last whole pass.
    pub(super) passed_at: Option<i64>,
    /// When a pass that left trouble is repeated.
    repeat_at: Option<i64>,
    /// No pass begins or goes on before the first, and no routine one before the second.
    pub(super) rests_until: i64,
    pub(super) routine_rests_until: i64,
    /// Passes in a row that failed or left trouble.
    pub(super) setbacks: u32,
    pub(super) failure: Option<AuditProblem>,
    /// The last few, newest first.
    pub mends: Vec<RecordedMend>,
}

impl AuditState {
    /// What was recorded of another copy says nothing of this one.
    pub fn of(trigger: &Trigger, note: Option<&[u8]>) -> Self {
        let copy = trigger.destination.copy().map(|copy| {
            let table = copy.table.as_ref().map(ToString::to_string).unwrap_or_default();
            format!("{} {table}", copy.connection)
        });
        let copy = copy.unwrap_or_default();
        let known = note.and_then(|note| serde_json::from_slice::<Self>(note).ok());
        known.filter(|known| known.copy == copy).unwrap_or(Self { copy, ..Self::default() })
    }

    /// Each trigger's, for [`Self::of`].
    pub async fn notes(ledger: &Ledger) -> Result<HashMap<String, Vec<u8>>> {
        Ok(ledger.notes_named(NOTE).await?.into_iter().collect())
    }

    pub(super) async fn load(ledger: &Ledger, trigger: &Trigger) -> Result<Self> {
        Ok(Self::of(trigger, ledger.note(&trigger.name, NOTE).await?.as_deref()))
    }

    /// Runners and commands may all write it, so `change` runs again if another has come between.
    pub(super) async fn update<T>(
        ledger: &Ledger,
        trigger: &Trigger,
        change: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<T> {
        loop {
            let before = ledger.note(&trigger.name, NOTE).await?;
            let mut state = Self::of(trigger, before.as_deref());
            let result = change(&mut state)?;
            let after = serde_json::to_vec(&state).expect("it serialises");
            if before.as_ref() == Some(&after)
                || ledger.replace_note(&trigger.name, NOTE, before.as_deref(), &after).await?
            {
                return Ok(result);
            }
        }
    }

    /// When all of the copy last agreed with its source.
    pub fn verified_at(&self) -> Option<i64> {
        self.tables.values().map(|table| table.verified_at).min().flatten()
    }

    /// Says so if tables lack rows, as no backfill has run.
    pub fn lack_of_load(&self, trigger: &str) -> Option<String> {
        let lacking = self.tables.iter().filter(|(_, table)| table.lacks_load && !table.is_loaded && !self.is_loaded);
        let names = Vec::from_iter(lacking.map(|(name, _)| name.as_str())).join(", ");
        let load = format!("`rowcall backfill {trigger}` sends the rows that it lacks");
        (!names.is_empty()).then(|| format!("the copy of {names} was never loaded; {load}"))
    }

    pub fn progress(&self) -> Option<AuditProgress> {
        let pass = self.urgent.as_ref().or(self.routine.as_ref())?;
        let (table, further) = pass.tables.split_first()?;
        Some(AuditProgress { table: table.clone(), compared_rows: pass.progress.rows(), further_tables: further.len() })
    }

    pub(super) fn note_mend(&mut self, mend: RecordedMend) {
        self.mends.insert(0, mend);
        self.mends.truncate(MENDS_KEPT);
    }

    pub fn failure(&self) -> Option<&AuditProblem> {
        self.failure.as_ref()
    }

    pub fn differences(&self) -> impl Iterator<Item = &AuditProblem> {
        self.tables.values().filter_map(|table| table.trouble.as_ref())
    }

    pub(super) fn pass(&mut self, urgency: AuditUrgency) -> &mut Option<AuditPass> {
        match urgency {
            AuditUrgency::Urgent => &mut self.urgent,
            AuditUrgency::Routine => &mut self.routine,
        }
    }

    /// `gaps` are the trigger's.
    pub(super) fn due(&self, gaps: &[Gap], period: Duration, now: i64) -> Option<AuditUrgency> {
        let has_new_gap = gaps.iter().filter_map(GapVersion::of).any(|gap| !self.known_gaps.contains(&gap));
        let by_timer = self.passed_at.map_or(0, |passed| passed + millis(period));
        let routine_at = by_timer.min(self.repeat_at.unwrap_or(i64::MAX)).max(self.routine_rests_until);
        if now < self.rests_until {
            None
        } else if self.urgent.is_some() || self.is_asked_for || has_new_gap {
            Some(AuditUrgency::Urgent)
        } else {
            (self.routine.is_some() || now >= routine_at).then_some(AuditUrgency::Routine)
        }
    }

    /// The trigger has these tables now.
    pub(super) fn set_tables(&mut self, names: &[String]) {
        self.tables.retain(|name, _| names.contains(name));
        for name in names {
            self.tables.entry(name.clone()).or_default();
        }
    }

    pub(super) fn set_loaded(&mut self, names: &[String]) {
        for (name, table) in &mut self.tables {
            table.is_loaded |= names.contains(name);
        }
        self.is_loaded |= self.tables.values().all(|table| table.is_loaded);
    }

    pub(super) fn note_ending(&mut self, name: &str, ending: &TableAuditResult, began_at: i64) {
        let table = self.tables.entry(name.into()).or_default();

        table.lacks_load = !ending.is_loaded;
        if ending.problem.is_none() && ending.is_loaded && ending.tally.held == 0 {
            table.verified_at = table.verified_at.max(Some(began_at));
        }
        self.set_trouble(name, ending.problem.clone(), began_at);
        if ending.is_loaded {
            self.set_loaded(&[name.into()]);
        }
    }

    pub(super) fn set_trouble(&mut self, name: &str, problem: Option<(String, Vec<String>)>, now: i64) {
        let table = self.tables.entry(name.into()).or_default();
        let since = table.trouble.as_ref().map_or(now, |trouble| trouble.since);
        table.trouble = problem.map(|(cause, keys)| AuditProblem { since, cause, keys });
    }

    /// After `pass`. Only a whole pass calls a repeat off, as a gap may be waiting for several tables to agree.
    pub(super) fn plan_repeat(&mut self, pass: &AuditPass, now: i64, least: Duration, period: Duration) {
        if self.differences().next().is_some() {
            let can_get_further = pass.has_mended && pass.has_refusal;
            self.repeat_at = Some(if can_get_further { now } else { now + self.back_off(least, period) });
        } else {
            self.setbacks = 0;
            self.repeat_at = self.repeat_at.filter(|_| !pass.is_whole).map(|_| now);
        }
    }

    /// Counts a setback, and returns how long to wait after it: `least`, doubled for each one before it.
    pub(super) fn back_off(&mut self, least: Duration, period: Duration) -> i64 {
        let wait = backoff(least, period, self.setbacks);
        self.setbacks += 1;
        millis(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn trouble_that_a_pass_over_one_table_ends_is_followed_by_a_whole_pass() {
        let whole = AuditPass { is_whole: true, ..AuditPass::default() };
        let mut state = AuditState { passed_at: Some(0), ..AuditState::default() };
        state.set_trouble("a", Some(("it differs".into(), Vec::new())), 0);
        state.plan_repeat(&whole, 1, HOUR / 2, HOUR);
        assert!(state.due(&[], HOUR, 9).is_none());
        state.set_trouble("a", None, 2);
        state.plan_repeat(&AuditPass::default(), 2, HOUR / 2, HOUR);
        assert!(state.due(&[], HOUR, 9) == Some(AuditUrgency::Routine));
        state.plan_repeat(&whole, 3, HOUR / 2, HOUR);
        assert!(state.due(&[], HOUR, 9).is_none());
    }

    #[test]
    fn a_gap_is_looked_into_once_and_again_when_it_has_grown() {
        let gap = |ended_at| Gap::suspect("t", None, None, ended_at, "cause");
        let mut state = AuditState { passed_at: Some(0), ..AuditState::default() };
        assert!(state.due(&[Gap::open("t", None, "cause")], HOUR, 9).is_none());
        assert!(state.due(&[gap(5)], HOUR, 9) == Some(AuditUrgency::Urgent));
        state.known_gaps.extend(GapVersion::of(&gap(5)));
        assert!(state.due(&[gap(5)], HOUR, 9).is_none());
        assert!(state.due(&[gap(7)], HOUR, 9) == Some(AuditUrgency::Urgent));
        assert!(state.due(&[gap(5)], HOUR, millis(HOUR)) == Some(AuditUrgency::Routine));
    }
}
