//! What a copy's audit adds to a trigger's report.

use super::report::ShownMend;
use super::{Problem, ProblemKind, TriggerReport};
use crate::config::Trigger;
use crate::engine::audit::{AuditProblem, AuditState};

/// `note` is what the ledger has of the audit.
pub fn add_to(report: &mut TriggerReport, trigger: &Trigger, note: Option<&[u8]>) {
    if !trigger.has_comparable_copy() || !trigger.enabled {
        return;
    }
    let name = &trigger.name;
    let state = AuditState::of(trigger, note);
    report.verified_at = state.verified_at();
    report.lack_of_load = state.lack_of_load(name);
    report.audit = state.progress().filter(|_| !report.paused && !report.has(ProblemKind::NoRunner));
    let mends = state.mends.iter().cloned();
    report.mends = mends.map(|mend| ShownMend { at: Some(mend.at), firing: mend.firing, what: mend.what }).collect();
    let problem = |trouble: &AuditProblem, next: String| Problem {
        keys: trouble.keys.clone(),
        ..Problem::new(ProblemKind::Differs, Some(trouble.since), &trouble.cause, next)
    };
    let mend =
        || format!("Once you are sure of the source, `rowcall verify {name} --repair` makes the copy equal to it");
    let differences = state.differences().map(|trouble| problem(trouble, mend()));
    // The trigger's own trouble is the audit's too.
    let is_told =
        report.has(ProblemKind::Broken) || report.has(ProblemKind::Failing) || trigger.audit_period().is_none();
    let failure = state.failure().filter(|_| !is_told);
    let failure = failure.map(|trouble| problem(trouble, "A runner tries the audit again".into()));
    report.problems.extend(differences.chain(failure));
    report.problems.sort_by_key(|problem| problem.kind);
}
