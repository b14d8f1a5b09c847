//! Keeps a diagnosis, and the gaps that it opens or ends, in the ledger.

use std::time::{Duration, Instant};

use super::{Diagnosis, examine, signs};
use crate::failpoint;
use crate::ledger::{Gap, StoredDiagnosis, millis};
use crate::model::{FaultKind, Result};
use crate::source::{InstallPlan, Source};

/// Long enough for an `install` or an `uninstall` that is under way to end.
const SECOND_LOOK: Duration = Duration::from_millis(1500);
/// How often `install` plans anew, when migrations keep coming between its plan and its lock.
const REPLANS: u32 = 5;

/// A diagnosis, and what the ledger had.
struct DiagnosisUpdate {
    diagnosis: Diagnosis,
    before: StoredDiagnosis,
    /// A migration may have come at any time after this, and not been seen.
    began: Instant,
}

impl DiagnosisUpdate {
    async fn at(source: &dyn Source) -> Result<Self> {
        let began = Instant::now();
        let (diagnosis, before) = examine(source).await?;
        Ok(Self { diagnosis, before, began })
    }
}

/// Examines the trigger and records what has changed. `verified_at` is when the caller last found
/// that nothing was being missed. Also returns the gaps that are new.
pub async fn keep(source: &dyn Source, verified_at: Option<i64>) -> Result<(Diagnosis, Vec<Gap>)> {
    let ledger = &source.context().ledger;
    let name = &source.context().trigger.name;
    let mut look = DiagnosisUpdate::at(source).await?;
    if look.diagnosis.missing().is_some() && ledger.gaps(Some(name)).await?.iter().all(|gap| gap.ended_at.is_some()) {
        tokio::time::sleep(SECOND_LOOK).await;
        look = DiagnosisUpdate::at(source).await?;
    }
    let gaps = record(source, &look, verified_at).await?;
    Ok((look.diagnosis, gaps))
}

/// The gaps go first, so that a crash in between finds their signs again.
async fn record(source: &dyn Source, look: &DiagnosisUpdate, verified_at: Option<i64>) -> Result<Vec<Gap>> {
    let gaps = record_findings(source, look, verified_at).await?;
    Box::pin(signs::keep(source, &look.diagnosis.observed)).await?;
    // The diagnosis has told of a rule that does not fit.
    Box::pin(crate::source::rules::review(source, true)).await.ok();
    Box::pin(source.context().hand_on_gaps()).await?;
    Ok(gaps)
}

async fn record_findings(source: &dyn Source, look: &DiagnosisUpdate, verified_at: Option<i64>) -> Result<Vec<Gap>> {
    let DiagnosisUpdate { diagnosis, before, began } = look;
    let ledger = &source.context().ledger;
    let name = &source.context().trigger.name;
    let problem = diagnosis.problem();
    let is_missing = diagnosis.missing().is_some();
    let seen = diagnosis.seen.as_ref().map(|seen| serde_json::to_string(seen).expect("it serialises"));
    let mut after = StoredDiagnosis {
        capture: seen.or(before.capture.clone()),
        problem,
        warnings: diagnosis.warnings(),
        ..before.clone()
    };
    if after == *before && !is_missing && diagnosis.losses.is_empty() {
        return Ok(Vec::new());
    }
    let now = ledger.now().await?;
    let known = ledger.gaps(Some(name)).await?;
    let waiting_since = ledger.trigger_state(name).await?.0.waiting_since.unwrap_or(now);
    let latest = StoredDiagnosis {
        verified_at: verified_at.or(before.verified_at).map(|at| at.min(waiting_since)),
        ..before.clone()
    };
    let gaps = diagnosis.new_gaps(&latest, &known, now);
    for gap in &gaps {
        ledger.add_gap(gap).await?;
    }
    if diagnosis.losses_through > 0 {
        source.forget_losses(diagnosis.losses_through).await?;
    }
    if diagnosis.is_verified() {
        ledger.close_gap(name).await?;
        after.verified_at = Some(now - millis(began.elapsed()));
    }
    after.problem_since = after.problem.as_ref().map(|_| before.problem_since.unwrap_or(now));
    if after != *before {
        ledger.set_diagnosed(&after).await?;
    }
    Ok(gaps)
}

/// Applies a plan of `install`'s, or a new one if a migration has outdated it. What was being missed
/// until then is recorded as a gap, though no runner may have seen it. Returns the diagnosis after
/// it, unless the ledger cannot be reached.
pub async fn install(source: &dyn Source, plan: &mut InstallPlan) -> Result<Result<Diagnosis>> {
    let look = async || {
        let look = DiagnosisUpdate::at(source).await?;
        record(source, &look, None).await.map(|_| look.diagnosis)
    };
    let mut replans = 0..REPLANS;
    loop {
        Box::pin(look()).await.ok();
        failpoint::reach("examined");
        match plan.apply(&source.context().database).await {
            Err(error) if error.fault == FaultKind::Altered && replans.next().is_some() => {
                *plan = source.installer().install().await?
            }
            applied => break applied?,
        }
    }
    Ok(Box::pin(look()).await)
}
