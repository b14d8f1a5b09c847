mod request;
mod restarts;

use std::sync::Arc;

use super::progress::Terminal;
use super::{CommandResult, TriggerChoice, output, usage};
use crate::config::{Config, Trigger};
use crate::db::Database;
use crate::ledger::Ledger;
use crate::operate;
use crate::source::SourceContext;
use crate::source::status::StatusSource;

/// Send the rows that a table has now, beside the live changes
///
/// In a status column it marks the rows that are unmodified or have no status: as inserted, or as updated if the
/// trigger does not watch inserts.
///
/// For a capture it serves each follower in turn.
///
/// For a log, a shadow, a ring, a cursor, a comparison or a follower it records a request and waits. A runner sends the rows as inserts, or
/// this command does if none is up. The request outlives both.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: TriggerChoice,
    /// Only the rows that meet this SQL condition
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<String>,
    /// Only the row with this key, with commas between its parts; may be repeated
    #[arg(long = "key", value_name = "KEY", allow_hyphen_values = true, conflicts_with = "all")]
    keys: Vec<String>,
    /// Only this one, of a trigger with several
    #[arg(long, conflicts_with = "all")]
    table: Option<String>,
    /// Only count them
    #[arg(long)]
    dry_run: bool,
    /// Instead, drop the requests that are under way
    #[arg(long, conflicts_with_all = ["condition", "keys", "table", "dry_run"])]
    cancel: bool,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let each = async |trigger: &Arc<Trigger>| match trigger.journal() {
        Some(_) if args.which.all => output::print("It only captures, and each follower is loaded by itself."),
        Some(_) => backfill_followers(config, trigger, args).await,
        None => backfill(config, trigger, args).await,
    };
    args.which.each(config, each).await
}

async fn backfill_followers(config: &Arc<Config>, capture: &Arc<Trigger>, args: &Args) -> CommandResult {
    let name = &capture.name;
    let followers = config.senders_for(capture);
    let is_narrowed = args.table.is_some() || args.condition.is_some() || !args.keys.is_empty();
    match followers.first() {
        None => return Err(usage(format!("{name} only captures, and no enabled trigger has `from = {name}`"))),
        Some(first) if is_narrowed && capture.has_several_tables() => {
            return Err(usage(format!(
                "the followers of {name} may take other tables; name one, such as {}",
                first.name
            )));
        }
        Some(_) => {}
    }
    super::each_of(&followers, async |follower| backfill(config, follower, args).await).await
}

async fn backfill(config: &Arc<Config>, trigger: &Arc<Trigger>, args: &Args) -> CommandResult {
    let name = &trigger.name;
    match trigger.status() {
        Some(_) if args.cancel && args.which.all => output::print("No backfill is under way."),
        Some(_) if args.cancel || args.table.is_some() || !args.keys.is_empty() => {
            Err(usage(format!("{name} has a status column, whose rows are marked at once; choose them with --where")))
        }
        Some(settings) => {
            let context = SourceContext::new(trigger, config, &Database::all(config), &Ledger::reader(config));
            let status = StatusSource::new(context, settings);
            Ok(operate::backfill::mark(&status, args.condition.as_deref(), args.dry_run, &Terminal::default()).await?)
        }
        None if trigger.takes_backfill_requests() => request::execute(config, trigger, args).await,
        None if args.which.all => output::print("It has no table of its own to send."),
        None => Err(usage(format!("{name} has no table of its own to send; {}", trigger.how_to_resend()))),
    }
}
