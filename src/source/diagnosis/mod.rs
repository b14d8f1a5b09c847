//! The one routine that finds what is wrong with a trigger, for `check`, `status`, `install` and the runner.

mod record;
mod signs;
mod triggers;

pub use record::{install, keep};

pub(super) use signs::follow_batch;
pub(super) use triggers::{InstallEvidence, TriggerInspection};

use super::Source;
use crate::ledger::{Gap, StoredDiagnosis};
use crate::model::{FaultKind, Finding, Result, Severity};

#[derive(Default)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    /// The table's columns with their types, where changes are captured from one.
    pub columns: Vec<String>,
    /// The database triggers, if they were seen at work.
    seen: Option<triggers::SeenCapture>,
    /// Why changes may have been missed at some time since the last diagnosis, though none are now.
    interruption: Option<String>,
    /// It could not be seen whether changes are being captured.
    is_unverified: bool,
    /// Gaps that the database triggers have noted themselves, and the sequence number of the last note.
    pub(super) losses: Vec<Gap>,
    pub(super) losses_through: i64,
    /// Each table as it is now, for the next diagnosis to compare with.
    observed: Vec<signs::TableObservation>,
}

impl Diagnosis {
    pub fn of(findings: impl IntoIterator<Item = Finding>) -> Self {
        Self { findings: findings.into_iter().collect(), ..Self::default() }
    }

    /// See [`Gap::suspect`].
    pub fn suspect(&mut self, trigger: &str, table: Option<&str>, began_at: Option<i64>, now: i64, cause: &str) {
        self.losses.push(Gap::suspect(trigger, table, began_at, now, cause));
    }

    pub fn messages(&self, severity: Severity) -> impl Iterator<Item = &str> {
        self.findings.iter().filter(move |finding| finding.severity == severity).map(|finding| finding.message.as_str())
    }

    /// What has broken the trigger.
    pub fn problem(&self) -> Option<String> {
        Some(self.messages(Severity::Error).collect::<Vec<_>>().join(". Also, ")).filter(|problem| !problem.is_empty())
    }

    /// One on each line.
    pub fn warnings(&self) -> String {
        self.messages(Severity::Warning)
            .map(|warning| warning.replace(char::is_control, " "))
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn has_drift(&self) -> bool {
        self.findings.iter().any(|finding| finding.is_drift)
    }

    /// Whether it has seen that nothing is being missed.
    pub fn is_verified(&self) -> bool {
        !self.is_unverified && self.missing().is_none()
    }

    fn missing(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.misses_changes)
    }

    /// The gaps that it has found and that `keep` would record. `known` are those in the ledger.
    pub fn new_gaps(&self, before: &StoredDiagnosis, known: &[Gap], now: i64) -> Vec<Gap> {
        let trigger = &before.trigger_name;
        let is_open = known.iter().any(|gap| gap.ended_at.is_none());
        let lasting = self.missing().map(|finding| Gap::open(trigger, before.verified_at, cause_in(&finding.message)));
        let passed =
            self.interruption.as_ref().map(|cause| Gap::ended(trigger, "interrupted", before.verified_at, now, cause));
        lasting.or(passed).filter(|_| !is_open).into_iter().chain(self.losses.iter().cloned()).collect()
    }
}

/// A finding's words up to its mend, which is no longer wanted once the gap has ended.
fn cause_in(message: &str) -> &str {
    message.split("; ").next().unwrap_or(message)
}

/// Changes nothing. Also returns what the ledger had. It fails only for what passes, such as an outage.
pub async fn examine(source: &dyn Source) -> Result<(Diagnosis, StoredDiagnosis)> {
    let context = source.context();
    let before = context.ledger.diagnosed(&context.trigger.name).await?;
    let diagnosed = Box::pin(super::earlier::diagnose(source, &before)).await;
    let has_failed = diagnosed.is_err();
    let mut diagnosis = match diagnosed {
        Err(error) if matches!(error.fault, FaultKind::Outage | FaultKind::Busy) => return Err(error),
        Err(error) => Diagnosis { is_unverified: true, ..Diagnosis::of([error.into()]) },
        Ok(diagnosis) => diagnosis,
    };
    let of_subject = match Box::pin(super::subject::findings(source)).await {
        Err(error) if matches!(error.fault, FaultKind::Outage | FaultKind::Busy) => return Err(error),
        // Any other error is the diagnosis's own too.
        found => found.unwrap_or_default(),
    };
    let is_foreign = of_subject.iter().any(|finding| finding.severity == Severity::Error);
    diagnosis.findings.splice(..0, of_subject);
    if let Some(journal) = context.journal().filter(|_| context.trigger.journal().is_some()) {
        diagnosis.findings.extend(journal.findings().await?);
    }
    if !has_failed {
        diagnosis.findings.extend(Box::pin(super::rules::findings(source)).await?);
    }
    if !has_failed && !is_foreign {
        Box::pin(signs::read(source, &mut diagnosis)).await?;
    }
    for finding in diagnosis.findings.iter_mut().filter(|finding| finding.is_drift) {
        finding.message.push_str(&format!("; run `rowcall install {}`", context.trigger.name));
    }
    Ok((diagnosis, before))
}
