//! A gap as listings show it, and the ways to close it.

use serde::Serialize;

use super::{Problem, ProblemKind, Reporter, time};
use crate::config::Trigger;
use crate::ledger::Gap;
use crate::model::{Error, Result, counted};
use crate::source::{Source, SourceContext, diagnosis};

#[derive(Debug, Clone, Serialize)]
pub struct ShownGap {
    /// None if no one knows.
    #[serde(serialize_with = "time::serialize")]
    pub from: Option<i64>,
    /// None while it lasts.
    #[serde(serialize_with = "time::serialize")]
    pub until: Option<i64>,
    pub cause: String,
    pub mend: String,
}

impl ShownGap {
    pub fn new(gap: &Gap, trigger: &Trigger) -> Self {
        Self::of(gap, Some(trigger))
    }

    pub(super) fn of(gap: &Gap, trigger: Option<&Trigger>) -> Self {
        let close =
            trigger.map_or("mend the configuration, and look again".into(), |trigger| how_to_close(gap, trigger));
        let mend = if gap.ended_at.is_some() { close } else { format!("once the cause is mended, {close}") };
        Self { from: gap.began_at, until: gap.ended_at, cause: gap.cause.clone(), mend }
    }

    pub fn problem(&self) -> Problem {
        let when = match (self.from.map(time::plain), self.until.map(time::plain)) {
            (Some(from), _) if self.from == self.until => format!("at {from}"),
            (Some(from), Some(until)) => format!("between {from} and {until}"),
            (Some(from), None) => format!("since {from}"),
            (None, Some(until)) => format!("before {until}"),
            (None, None) => "since an unknown time".into(),
        };
        let cause = format!("changes may be missing {when}, as {}", self.cause);
        Problem::new(ProblemKind::Gap, self.from, cause, format!("To close the gap: {}", self.mend))
    }
}

fn how_to_close(gap: &Gap, trigger: &Trigger) -> String {
    let name = &trigger.name;
    let resend = trigger.how_to_resend();
    match (gap.id.as_str(), trigger.status().is_some() || trigger.takes_backfill_requests()) {
        _ if trigger.journal().is_some() => "each follower has it too, and it closes once theirs are closed".into(),
        _ if trigger.holder().is_some() => format!("{resend}; then run `rowcall dismiss {name}`"),
        _ if trigger.audit_period().is_some() => {
            format!(
                "a runner audits the copy and closes it once that agrees, and so does `rowcall verify {name} --repair`"
            )
        }
        _ if trigger.has_comparable_copy() => format!("`rowcall verify {name} --repair` mends the copy and closes it"),
        (Gap::TRUNCATED, _) => format!("remove those rows at the receiver, and run `rowcall dismiss {name}`"),
        _ if gap.is_suspect() => {
            format!("{resend}; remove at the receiver the rows that are gone, and run `rowcall dismiss {name}`")
        }
        (_, true) => format!("{resend} and closes it; `rowcall dismiss {name}` closes it as it is"),
        (_, false) => format!("{resend}, though not those that were deleted; `rowcall dismiss {name}` then closes it"),
    }
}

impl std::fmt::Display for ShownGap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Problem { cause, next, .. } = self.problem();
        write!(f, "{cause}. {next}")
    }
}

/// Closes the gaps that have ended. Fails if one lasts.
pub async fn dismiss(source: &dyn Source, reporter: &dyn Reporter) -> Result<()> {
    let SourceContext { trigger, ledger, .. } = source.context();
    let name = &trigger.name;
    // A gap may have ended, or begun, since anyone last looked. Those on record can go without the database.
    let found = diagnosis::keep(source, None).await.ok().map(|(found, _)| found);
    source.context().hand_on_gaps().await?;
    let dismissed = ledger.dismiss_gaps(name, i64::MAX).await?;
    let lasting = ledger.gaps(Some(name)).await?.pop();
    match (dismissed, &lasting) {
        (0, Some(_)) => {}
        (0, None) => reporter.say(&format!("{name} has no gap.")),
        (count, _) => reporter.say(&format!("Dismissed {} of {name}.", counted(count, "gap"))),
    }
    let Some(lasting) = lasting else { return Ok(()) };
    let why = found.and_then(|found| found.problem()).unwrap_or(lasting.cause);
    Err(Error::setup(format!("{name} is still missing changes, so that gap stays: {why}")))
}
