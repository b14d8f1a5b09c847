use std::time::Duration;

use super::settings::PartialConfig;
use super::{CommandError, CommandResult, TriggerChoice, output, usage};
use crate::ledger::{Ledger, millis};
use crate::model::parse_duration;
use crate::operate::{self, LedgerOverview, time};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: TriggerChoice,
    /// Resume by itself after so long: 90s, 2h or 3d
    #[arg(long = "for", value_name = "TIME", value_parser = length)]
    length: Option<Duration>,
    /// Resume by itself at this time: 06:30 or 2024-03-01T09:30 in UTC, or 2024-03-01T09:30+09:00
    #[arg(long, value_name = "TIME", conflicts_with = "length")]
    until: Option<String>,
}

fn length(text: &str) -> Result<Duration, &'static str> {
    let is_sensible = |length: &Duration| (Duration::from_millis(1)..Duration::from_secs(1 << 32)).contains(length);
    parse_duration(text.trim()).filter(is_sensible).ok_or("give a length of time, such as 90s, 2h or 3d")
}

pub async fn pause(settings: &PartialConfig, args: &Args) -> CommandResult {
    let names = chosen(settings, &args.which)?;
    let ledger = Ledger::new(&settings.config);
    let now = ledger.now().await?;
    let until = match args.until.as_deref().map(|text| time::coming(text.trim(), now)) {
        Some(None) => return Err(usage("--until: give a time such as 06:30 or 2024-03-01T09:30, or use --for 2h")),
        Some(Some(past)) if past <= now => return Err(usage(format!("--until: {} has passed", time::plain(past)))),
        until => until.flatten().or(args.length.map(|length| now + millis(length))),
    };
    for name in &names {
        output::print(operate::pause(&ledger, name, until).await?)?;
    }
    note_absence(settings, &ledger, &names).await
}

pub async fn resume(settings: &PartialConfig, which: &TriggerChoice) -> CommandResult {
    let names = chosen(settings, which)?;
    let ledger = Ledger::new(&settings.config);
    for name in &names {
        output::print(operate::resume(&ledger, name).await?)?;
    }
    note_absence(settings, &ledger, &names).await
}

fn chosen(settings: &PartialConfig, which: &TriggerChoice) -> Result<Vec<String>, CommandError> {
    let mut names = settings.names(which.trigger.as_slice())?;
    names.retain(|name| !which.all || settings.config.triggers.get(name).is_none_or(|trigger| trigger.enabled));
    Ok(names)
}

async fn note_absence(settings: &PartialConfig, ledger: &Ledger, names: &[String]) -> CommandResult {
    let overview = LedgerOverview::read(ledger, &settings.config).await?;
    if names.iter().any(|name| overview.is_attended(name)) {
        return Ok(());
    }
    let what = if let [name] = names { name } else { "any of them" };
    let ledger = &settings.config.ledger;
    output::print(format!(
        "Note: no runner has {what} on the ledger {ledger}. If a runner is up, repeat this command with the same --config as that runner."
    ))
}
