use serde_json::Value;

use super::{CommandResult, output};
use crate::config::{Config, Trigger};

/// List the triggers and their settings, without touching a database
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with every setting
    #[arg(long)]
    json: bool,
    /// Print only the names, one on each line
    #[arg(long, conflicts_with = "json")]
    names: bool,
}

pub fn execute(config: &Config, args: &Args) -> CommandResult {
    if args.names {
        return config.triggers.keys().try_for_each(output::print);
    }
    let all: Vec<Value> = config.triggers.values().map(|trigger| trigger.settings()).collect();
    if args.json {
        return output::json(&all);
    }
    let header = [
        "NAME",
        "SOURCE",
        "FROM",
        "CONNECTION",
        "TABLE",
        "STATUS COLUMN",
        "EVENTS",
        "INTERVAL",
        "SCHEDULE",
        "END OPTION",
        "SCRIPT",
        "URL",
        "BROKER",
        "COPY",
        "KEEP",
        "ENABLED",
        "OWNER",
        "DESCRIPTION",
    ];
    let row = |settings: &Value| {
        header.iter().map(|name| Trigger::shown(&settings[name.to_lowercase().replace(' ', "_")])).collect()
    };
    output::print(output::table(&header, all.iter().map(row)))
}
