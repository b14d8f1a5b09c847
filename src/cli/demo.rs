use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use diesel_async::SimpleAsyncConnection;

use super::{CommandError, CommandResult, output, usage};
use crate::config::{Config, ConfigInputs};
use crate::db::{Database, sql, sqlite};
use crate::engine::{self, ProcessState, RunMode, Runner};
use crate::model::{ErrorContext, Result};
use crate::platform::{self, FileAccess};

const MARK: &str = "# Written by `rowcall demo`";

const TABLE: &str = "
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item TEXT, price NUMERIC, status INTEGER NOT NULL DEFAULT 1);
CREATE INDEX IF NOT EXISTS orders_status ON orders (status);
REPLACE INTO orders VALUES (1, 'Tea', 2.5, 0), (2, 'Fish & chips', 9.75, 1), (3, 'Scone', 3.25, 2), (4, 'Marmite', NULL, 3);
";

const PROPERTIES: &str = "
connection.shop.url = sqlite:shop.db

trigger.orders.connection = shop
trigger.orders.table = orders
trigger.orders.status-column = status
trigger.orders.events = insert, update, delete
trigger.orders.interval = 1
trigger.orders.script = ";

/// Its name and its text.
const SCRIPT: (&str, &str) = if cfg!(windows) { ("on-orders.cmd", BATCH_FILE) } else { ("on-orders.sh", SHELL_SCRIPT) };

const BATCH_FILE: &str = "@echo off\r
rem The rows come as XML on standard input. Exit 0 settles them.\r
echo got %ROWCALL_ROW_COUNT% rows of %ROWCALL_TABLE%\r
";

const SHELL_SCRIPT: &str = r#"#!/bin/sh
# The rows come as XML on standard input. Exit 0 settles them.
cat > last-payload.xml || exit 1
echo "got $ROWCALL_ROW_COUNT rows of $ROWCALL_TABLE"
"#;

/// Lay out a sample table, properties and script, fire once, and show what happened
#[derive(clap::Args)]
pub struct Args {
    /// The folder for the sample
    #[arg(default_value = "rowcall-demo")]
    dir: PathBuf,
}

pub async fn execute(args: &Args) -> CommandResult {
    let dir = args.dir.display();
    let properties = args.dir.join("demo.properties");
    let is_ours = std::fs::read_to_string(&properties).is_ok_and(|text| text.starts_with(MARK));
    if let Some(name) = ["demo.properties", "shop.db", SCRIPT.0, "last-payload.xml"]
        .iter()
        .find(|name| !is_ours && args.dir.join(name).exists())
    {
        return Err(usage(format!("{dir} already has a {name} that the demo did not write; name another folder")));
    }
    lay_out(&args.dir, is_ours).await.doing(|| format!("laying out the demo in {dir}"))?;
    let config = super::load(&ConfigInputs { path: properties, overrides: Vec::new() })?;
    let trigger = super::trigger(&config, "orders")?.clone();

    output::print(format!(
        "The table before. Status 1, 2 and 3 mark a row as inserted, updated and deleted:\n\n{}\n",
        rows(&config).await?
    ))?;
    let mut xml = String::new();
    super::preview::next_payload(&config, &trigger).await?.file.read_to_string(&mut xml)?;
    output::print(format!("The script gets this on standard input:\n\n{xml}"))?;
    if !engine::run_once(Runner::new(config.clone(), &ProcessState::new(&config), RunMode::UntilDrained), vec![trigger])
        .await
    {
        return Err(CommandError::Reported);
    }
    output::print(format!(
        "\nThe table after. Status 0 is unmodified, and 4 is deleted:\n\n{}\n",
        rows(&config).await?
    ))?;
    let path = output::as_argument(&args.dir);
    output::print(format!(
        "The files are in {dir}. To keep watching while you change shop.db:\n\n  rowcall --config {path} run"
    ))
}

/// A demo that is run again keeps its files as the user has left them.
async fn lay_out(dir: &Path, again: bool) -> Result<()> {
    std::fs::create_dir_all(dir)?;
    if !again {
        let (name, script) = SCRIPT;
        platform::create_file(&dir.join(name), FileAccess::Program)?.write_all(script.as_bytes())?;
        std::fs::write(dir.join("demo.properties"), format!("{MARK}.{PROPERTIES}{name}\n"))?;
    }
    Ok(sqlite::connect(&dir.join("shop.db"), true, Duration::from_secs(5)).await?.batch_execute(TABLE).await?)
}

async fn rows(config: &Arc<Config>) -> Result<String> {
    let trigger = &config.triggers["orders"];
    let rows = Database::all(config)[&trigger.connection]
        .session()
        .await?
        .rows(sql!("SELECT id, item, price, status FROM orders ORDER BY id LIMIT 20"))
        .await?;
    Ok(output::table(
        &["id", "item", "price", "status"],
        rows.iter().map(|row| row.iter().map(|value| value.to_text().into()).collect()),
    ))
}
