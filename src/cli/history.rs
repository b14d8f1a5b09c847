use std::sync::Arc;

use serde_json::{Value, json};

use super::{CommandResult, output, usage};
use crate::config::Config;
use crate::db::Database;
use crate::ledger::{Firing, HistoryFilter, Ledger};
use crate::model::{DestinationAnswer, Error, Outcome, counted};
use crate::operate::{RowAnswer, RowFinder, time};

/// List firings, newest first, or show one with the end of its script's output
#[derive(clap::Args)]
pub struct Args {
    /// Only this trigger's; or a firing's ID, to show that one
    #[arg(value_name = "TRIGGER|FIRING")]
    subject: Option<String>,
    /// Say what became of the row with this key, and list only its firings. Put commas between the values of several columns: 7,EU
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// With --key: print only what became of the row
    #[arg(long, requires = "key", conflicts_with_all = ["outcome", "since", "until", "limit"])]
    answer: bool,
    /// Only these: success, failed, timed-out, bad-data, try-later, not-started, interrupted, discarded, or error for
    /// every failure
    #[arg(long, value_delimiter = ',', value_parser = Outcome::named)]
    outcome: Vec<Vec<Outcome>>,
    /// From this time on: 90m, 2d, 14:30, 2024-03-01 or 2024-03-01T09:30 (UTC)
    #[arg(long, value_name = "TIME", value_parser = time::since)]
    since: Option<i64>,
    /// Up to the end of this day, minute or second
    #[arg(long, value_name = "TIME", value_parser = time::until)]
    until: Option<i64>,
    /// At most this many
    #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn execute(config: &Arc<Config>, args: &Args) -> CommandResult {
    let ledger = Ledger::reader(config);
    if let Some(id) = args.subject.as_ref().and_then(|subject| uuid::Uuid::parse_str(subject).ok()) {
        let found = ledger.firing(&id.to_string()).await?;
        let firing = found.ok_or_else(|| Error::setup(format!("the history has no firing {id}")))?;
        return show(
            &firing,
            &ledger.keys_of(&firing.id, 0, if args.json { usize::MAX } else { 51 }).await?,
            args.json,
        );
    }
    // A trigger that was removed still has its history.
    if let Some(name) = &args.subject
        && ledger.trigger_state(name).await?.0.created_at == 0
    {
        config.trigger(name).map_err(usage)?;
    }
    let filter = HistoryFilter {
        trigger: args.subject.clone(),
        outcomes: args.outcome.concat(),
        since: args.since,
        until: args.until,
        before: None,
        limit: args.limit as usize,
    };
    let firings = match &args.key {
        None => ledger.history(&filter).await?,
        Some(key) => {
            let answer =
                RowFinder { config, databases: &Database::all(config), ledger: &ledger }.find(key, &filter).await?;
            match (args.json, args.answer) {
                (true, true) => return output::json(&answer),
                (true, false) => {}
                (false, _) => tell(&answer, filter.trigger.is_none())?,
            }
            if !args.json && (args.answer || answer.firings.is_empty()) {
                return Ok(());
            } else if !args.json {
                output::print("")?;
            }
            answer.firings
        }
    };
    if args.json {
        return output::json(&firings.iter().map(as_json).collect::<Vec<_>>());
    }
    if firings.is_empty() {
        let failed = if args.outcome.contains(&vec![Outcome::Failed]) {
            " `--outcome error` finds every kind of failure."
        } else {
            ""
        };
        let days = counted(config.history.as_secs() / 86_400, "day");
        return output::print(format!("No firing matches. The history keeps {days}.{failed}"));
    }
    let row = |firing: &Firing| {
        let counts = [firing.inserts, firing.updates, firing.deletes].map(|count| count.to_string());
        let error = firing.cause().chars().take(160).collect();
        [
            vec![time::plain(firing.ended_at), firing.trigger_name.clone(), firing.outcome.clone()],
            counts.into(),
            vec![time::span(firing.milliseconds), firing.id.clone(), error],
        ]
        .concat()
    };
    output::print(output::table(
        &["ENDED", "TRIGGER", "OUTCOME", "INSERTS", "UPDATES", "DELETES", "TOOK", "FIRING", "ERROR"],
        firings.iter().map(row),
    ))
}

/// `names_tables`, as among all triggers one key may be that of several tables.
fn tell(answer: &RowAnswer, names_tables: bool) -> CommandResult {
    let rows = answer.rows.iter().map(|row| {
        let table = row.table.as_ref().filter(|_| names_tables).map(|table| format!(" of {table}")).unwrap_or_default();
        format!("{}, key `{}`{table}: {}. {}", row.trigger, row.key, row.state.name(), row.answer)
    });
    let similar = answer.similar.iter().map(|other| {
        format!("The history of {} has the similar key `{}`, which is not exactly the same.", other.trigger, other.key)
    });
    rows.chain(similar).chain(answer.remarks.iter().cloned()).try_for_each(|line| output::print(output::flat(&line)))
}

fn as_json(firing: &Firing) -> Value {
    json!({
        "id": firing.id, "trigger": firing.trigger_name, "ended_at": time::iso(firing.ended_at), "outcome": firing.outcome,
        "inserts": firing.inserts, "updates": firing.updates, "deletes": firing.deletes, "bytes": firing.bytes,
        "milliseconds": firing.milliseconds, "attempt": firing.attempt, "reason": firing.reason,
        "output": DestinationAnswer::listed(&firing.output),
    })
}

fn show(firing: &Firing, keys: &[String], json: bool) -> CommandResult {
    let mut facts = as_json(firing);
    if json {
        facts["output"] = firing.output.as_str().into();
        facts["keys"] = keys.into();
        return output::json(&facts);
    }
    for (name, value) in
        facts.as_object().into_iter().flatten().filter(|(name, value)| *name != "output" && *value != "")
    {
        output::print(format!("{name:13}{}", output::flat(&crate::config::Trigger::shown(value))))?;
    }
    if !keys.is_empty() {
        output::print(format!(
            "{:13}{}{}",
            "keys",
            output::flat(&keys[..keys.len().min(50)].join(" ")),
            if keys.len() > 50 { " …" } else { "" }
        ))?;
    }
    output::print(if firing.output.is_empty() {
        "\nIt printed nothing.".into()
    } else {
        format!("\nThe end of its output:\n{}", firing.output)
    })
}
