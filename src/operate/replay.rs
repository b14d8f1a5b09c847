//! Has a follower get the changes in its journal again.

use std::sync::{Arc, OnceLock};

use super::{Reporter, ShownGap, time};
use crate::config::{Config, DeliveryGuarantee, FollowerSettings, SourceSettings, Trigger};
use crate::engine::{self, Runner, audit};
use crate::model::{Error, Result, counted};
use crate::source::SourceContext;
use crate::source::follower::FollowerSource;

/// The error says why the trigger has no replay.
pub fn settings_of<'a>(config: &Config, trigger: &'a Trigger) -> Result<&'a FollowerSettings, String> {
    let name = &trigger.name;
    match (&trigger.source, config.followers_of(name).next()) {
        (SourceSettings::Follower(_), _) if trigger.delivery == DeliveryGuarantee::AtMostOnce => {
            Err(format!("{name} has `delivery = at-most-once`, so no change may be sent to it again"))
        }
        (SourceSettings::Follower(settings), _) => Ok(settings),
        (_, Some(follower)) => {
            Err(format!("{name} only captures; name one of its followers, such as {}", follower.name))
        }
        (_, None) => Err(format!("only a trigger with `from` has a journal to replay, and {name} is none")),
    }
}

pub async fn begin(
    runner: &Runner,
    trigger: &Arc<Trigger>,
    since: i64,
    keys: &[String],
    reporter: &dyn Reporter,
) -> Result<()> {
    let name = &trigger.name;
    let ledger = &runner.process.ledger;
    let settings = settings_of(&runner.config, trigger).map_err(Error::setup)?;
    let context = SourceContext::new(trigger, &runner.config, &runner.databases, ledger);
    context.hand_on_gaps().await?;
    let follower = FollowerSource::new(context, settings, &runner.databases);
    let planned = OnceLock::new();
    let begin = || async {
        let plan = follower.plan_replay(since, keys).await?;
        let plan = planned.get_or_init(|| plan);
        if plan.changes == 0 { Ok(None) } else { follower.begin_replay(plan).await.map(Some) }
    };
    engine::alone(runner, &follower, begin).await?;
    let plan = planned.get().expect("it was made under the lease");
    if let Some(beginning) = plan.journal_begins_at {
        reporter.say(&format!("That time is older than the journal, which begins at {}.", time::plain(beginning)));
    }
    if plan.follows_truncation {
        reporter.say("The table was truncated since then, and only the changes after that are sent.");
    }
    if plan.changes == 0 {
        reporter.say(&format!("The journal has no change since then that was sent to {name}."));
        return Ok(());
    }
    audit::ask_for_pass(ledger, trigger).await?;
    ledger.fire(trigger).await?;
    let at_most = if trigger.rules.filter.is_some() || !trigger.rules.tables.is_empty() { "At most " } else { "" };
    reporter.say(&format!("{at_most}{} will be sent to {name} again.", counted(plan.changes, "change")));
    if plan.ends_with_backfill() {
        reporter.say("A backfill of their keys follows, as a gap, a mend or a backfill has come since.");
    }
    if let Some(gap) = &plan.gap {
        reporter.say(&format!("Warning: {}.", ShownGap::new(gap, trigger)));
    }
    if !ledger.has_runner(name).await? {
        reporter.say(&format!("No runner is up; `rowcall run --once {name}` sends them."));
    }
    Ok(())
}
