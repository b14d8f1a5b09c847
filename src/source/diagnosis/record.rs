//! Keeps a diagnosis, and the gaps that it opens or ends, in the ledger.

use std::time::Duration;

use super::{Diagnosis, examine};
use crate::ledger::{Diagnosed, Gap};
use crate::model::Result;
use crate::source::{Plan, Source};

/// Long enough for an `install` or an `uninstall` that is under way to end.
const SECOND_LOOK: Duration = Duration::from_millis(1500);

/// Examines the trigger and records what has changed. `verified_at` is when the caller last found
/// that nothing was being missed. Also returns the gaps that are new.
pub async fn keep(source: &dyn Source, verified_at: Option<i64>) -> Result<(Diagnosis, Vec<Gap>)> {
    let (ledger, name) = (&source.context().ledger, &source.context().trigger.name);
    let mut found = examine(source).await?;
    if found.0.missing().is_some() && ledger.gaps(Some(name)).await?.iter().all(|gap| gap.ended_at.is_some()) {
        tokio::time::sleep(SECOND_LOOK).await;
        found = examine(source).await?;
    }
    let gaps = record(source, &found.0, found.1, verified_at).await?;
    Ok((found.0, gaps))
}

async fn record(
    source: &dyn Source,
    diagnosis: &Diagnosis,
    before: Diagnosed,
    verified_at: Option<i64>,
) -> Result<Vec<Gap>> {
    let (ledger, name) = (&source.context().ledger, &source.context().trigger.name);
    let (problem, is_missing) = (diagnosis.problem(), diagnosis.missing().is_some());
    let seen = diagnosis.seen.as_ref().map(|seen| serde_json::to_string(seen).expect("it serialises"));
    let mut after = Diagnosed {
        capture: seen.or(before.capture.clone()),
        problem,
        warnings: diagnosis.warnings(),
        ..before.clone()
    };
    if after == before && !is_missing && diagnosis.losses.is_empty() {
        return Ok(Vec::new());
    }
    let (now, known) = (ledger.now().await?, ledger.gaps(Some(name)).await?);
    let waiting_since = ledger.trigger_state(name).await?.0.waiting_since.unwrap_or(now);
    let latest =
        Diagnosed { verified_at: verified_at.or(before.verified_at).map(|at| at.min(waiting_since)), ..before.clone() };
    let gaps = diagnosis.new_gaps(&latest, &known, now);
    for gap in &gaps {
        ledger.add_gap(gap).await?;
    }
    if !diagnosis.losses.is_empty() {
        source.forget_losses(diagnosis.losses_through).await?;
    }
    if diagnosis.is_verified() {
        ledger.close_gap(name).await?;
        after.verified_at = Some(now);
    }
    after.problem_since = after.problem.as_ref().map(|_| before.problem_since.unwrap_or(now));
    if after != before {
        ledger.set_diagnosed(&after).await?;
    }
    Ok(gaps)
}

/// Applies a plan of `install`'s. What was being missed until then is recorded as a gap, though no
/// runner may have seen it. Returns the diagnosis after it, unless the ledger cannot be reached.
pub async fn install(source: &dyn Source, plan: &Plan) -> Result<Result<Diagnosis>> {
    let look = async || {
        let (diagnosis, before) = examine(source).await?;
        record(source, &diagnosis, before, None).await.map(|_| diagnosis)
    };
    Box::pin(look()).await.ok();
    plan.apply(&source.context().database).await?;
    Ok(Box::pin(look()).await)
}
