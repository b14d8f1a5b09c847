use std::sync::{Arc, OnceLock};

use super::{CommandResult, output, usage};
use crate::config::{Config, DeliveryGuarantee, SourceSettings};
use crate::engine::{self, ProcessState, RunMode, Runner, audit};
use crate::model::counted;
use crate::operate::{ShownGap, time};
use crate::source::SourceContext;
use crate::source::follower::FollowerSource;

/// Send a follower the changes in the journal again, in order and with their first IDs
///
/// It goes on up to the present, so that no key ends on an old state. Newer changes wait behind it.
#[derive(clap::Args)]
pub struct Args {
    /// The follower's name, as `list-triggers` shows it
    trigger: String,
    /// The changes that were captured from this time on: 90m, 2d, 2024-03-01 or 2024-03-01T09:30 (UTC)
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: i64,
    /// Only those of the row with this key, with commas between its parts; may be repeated
    #[arg(long = "key", value_name = "KEY", allow_hyphen_values = true)]
    keys: Vec<String>,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let trigger = super::trigger(config, &args.trigger)?;
    let name = &trigger.name;
    let SourceSettings::Follower(settings) = &trigger.source else {
        return Err(usage(match config.followers_of(name).next() {
            Some(follower) => format!("{name} only captures; name one of its followers, such as {}", follower.name),
            None => format!("only a trigger with `from` has a journal to replay, and {name} is none"),
        }));
    };
    if trigger.delivery == DeliveryGuarantee::AtMostOnce {
        return Err(usage(format!("{name} has `delivery = at-most-once`, so no change may be sent to it again")));
    }
    let runner = Runner::new(config.clone(), &ProcessState::new(config), RunMode::UntilDrained);
    let ledger = &runner.process.ledger;
    let context = SourceContext::new(trigger, config, &runner.databases, ledger);
    context.hand_on_gaps().await?;
    let follower = FollowerSource::new(context, settings, &runner.databases);
    let planned = OnceLock::new();
    let begin = || async {
        let plan = follower.plan_replay(args.since, &args.keys).await?;
        let plan = planned.get_or_init(|| plan);
        if plan.changes == 0 { Ok(None) } else { follower.begin_replay(plan).await.map(Some) }
    };
    engine::alone(&runner, &follower, begin).await?;
    let plan = planned.get().expect("it was made under the lease");
    if let Some(beginning) = plan.journal_begins_at {
        output::print(format!("That time is older than the journal, which begins at {}.", time::plain(beginning)))?;
    }
    if plan.follows_truncation {
        output::print("The table was truncated since then, and only the changes after that are sent.")?;
    }
    if plan.changes == 0 {
        return output::print(format!("The journal has no change since then that was sent to {name}."));
    }
    audit::ask_for_pass(ledger, trigger).await?;
    ledger.fire(trigger).await?;
    output::print(format!("{} will be sent to {name} again.", counted(plan.changes, "change")))?;
    if plan.ends_with_backfill() {
        output::print("A backfill of their keys follows, as a gap, a mend or a backfill has come since.")?;
    }
    if let Some(gap) = &plan.gap {
        output::print(format!("Warning: {}.", ShownGap::new(gap, trigger)))?;
    }
    match ledger.has_runner(name).await? {
        true => Ok(()),
        false => output::print(format!("No runner is up; `rowcall run --once {name}` sends them.")),
    }
}
