//! Database triggers that an earlier release made for a copy, when that took fewer events by default.

use std::sync::Arc;

use super::roles::Diagnose;
use super::{Diagnosis, Source, SourceContext, shadow, status};
use crate::config::SourceSettings;
use crate::ledger::StoredDiagnosis;
use crate::model::{Event, Finding, Result};

/// The source's diagnosis. Such triggers go on as they are, and it says so, until `install` runs again.
pub async fn diagnose(source: &dyn Source, before: &StoredDiagnosis) -> Result<Diagnosis> {
    let found = source.diagnose(before).await?;
    let own = source.context();
    let Some(trigger) = own.trigger.with_earlier_events().filter(|_| found.has_drift()).map(Arc::new) else {
        return Ok(found);
    };
    let context = SourceContext {
        trigger: trigger.clone(),
        config: own.config.clone(),
        database: own.database.clone(),
        ledger: own.ledger.clone(),
        former_name: None,
        vetted: Default::default(),
    };
    let mut earlier = match &trigger.source {
        SourceSettings::Status(settings) => status::StatusSource::new(context, settings).diagnose(before).await?,
        SourceSettings::Shadow(settings) => shadow::ShadowSource::new(context, settings).diagnose(before).await?,
        _ => return Ok(found),
    };
    let drifts = |diagnosis: &Diagnosis| diagnosis.findings.iter().filter(|finding| finding.is_drift).count();
    if earlier.problem().is_some() || found.problem().is_none() && drifts(&earlier) >= drifts(&found) {
        return Ok(found);
    }
    let install = format!("run `rowcall install {}`", trigger.name);
    earlier.findings.push(match trigger.events.contains(&Event::Delete) {
        true => Finding::note(format!("a TRUNCATE is recorded as a gap, and does not empty the copy; to make it empty the copy, {install}")),
        false => Finding::warning(format!(
            "the database triggers capture inserts alone, so the copy misses updates and deletes; {install} to capture those too, or set `events = insert`"
        )),
    });
    Ok(earlier)
}
