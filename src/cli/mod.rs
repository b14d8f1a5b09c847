//! The command line: one file a command.

mod adopt;
mod backfill;
mod check;
mod cursor;
mod demo;
mod dismiss;
mod fire;
mod generate;
mod history;
mod init;
mod install;
mod list_triggers;
mod logging;
mod output;
mod pause;
mod preview;
mod progress;
mod requeue;
mod run;
mod status;
mod uninstall;
mod verify;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};

use crate::config::{Config, Problems, Trigger};
use crate::db::Database;
use crate::ledger::Ledger;
use crate::model::Error;
use crate::source::{self, Source};

/// Watches database tables and runs a script with the rows that changed.
#[derive(Parser)]
#[command(
    name = "rowcall",
    version,
    after_help = "To begin: `rowcall demo`, then `rowcall init --url URL --table TABLE`.

Exit status: 0 success, 1 a failure at run time, 2 a wrong call or configuration.

The Debian package's service reads /etc/rowcall, and its manual is in /usr/share/doc/rowcall."
)]
struct Cli {
    /// A properties file, or a folder of *.properties files; also read from ROWCALL_CONFIG
    #[arg(
        long,
        short,
        global = true,
        env = "ROWCALL_CONFIG",
        hide_env = true,
        default_value = "properties",
        value_name = "PATH"
    )]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Run(run::Args),
    ListTriggers(list_triggers::Args),
    Check(check::Args),
    Preview(preview::Args),
    Install(install::Args),
    Uninstall(uninstall::Args),
    Backfill(backfill::Args),
    Verify(verify::Args),
    Status(status::Args),
    History(history::Args),
    /// Keep a trigger from firing, for all runners and across restarts
    Pause(pause::Args),
    /// Let a paused trigger fire again
    Resume(pause::Args),
    Fire(fire::Args),
    Requeue(requeue::Args),
    Adopt(adopt::Args),
    Dismiss(dismiss::Args),
    Cursor(cursor::Args),
    Demo(demo::Args),
    Generate(generate::Args),
}

/// Why a command did not succeed.
enum Failure {
    /// A wrong call or configuration.
    Usage(String),
    Runtime(Error),
    /// At run time, and already told.
    Reported,
}

type Done = Result<(), Failure>;

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Runtime(error.into())
    }
}

/// Runs the `rowcall` command with this process's arguments. It sets an environment variable, so
/// call it before any other thread starts.
pub fn main() -> ExitCode {
    crate::allocator::share_one_heap();
    crate::locale::choose_utf8();
    let cli = Cli::parse();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().expect("threads can be started");
    let result = runtime.block_on(dispatch(&cli.config, cli.command));
    // A query that cannot be interrupted must not keep the process.
    runtime.shutdown_background();
    let (message, code) = match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Reported) => return ExitCode::FAILURE,
        Err(Failure::Runtime(error)) => (format!("rowcall: {error}"), 1),
        Err(Failure::Usage(message)) => (message, 2),
    };
    output::tell(&message);
    ExitCode::from(code)
}

async fn dispatch(path: &Path, command: Command) -> Done {
    match command {
        Command::Run(args) => run::execute(path, args).await,
        Command::ListTriggers(args) => list_triggers::execute(&*load(path)?, &args),
        Command::Check(args) => check::execute(&load(path)?, &args).await,
        Command::Preview(args) => preview::execute(&load(path)?, &args).await,
        Command::Install(args) => install::execute(&load(path)?, &args).await,
        Command::Uninstall(args) => uninstall::execute(&load(path)?, &args).await,
        Command::Cursor(args) => cursor::execute(&load(path)?, &args).await,
        Command::Init(args) => init::execute(path, &args).await,
        Command::Backfill(args) => backfill::execute(&load(path)?, &args).await,
        Command::Verify(args) => verify::execute(&load(path)?, &args).await,
        Command::Status(args) => status::execute(&load(path)?, &args).await,
        Command::History(args) => history::execute(&load(path)?, &args).await,
        Command::Pause(args) => pause::execute(&*load(path)?, &args, true).await,
        Command::Resume(args) => pause::execute(&*load(path)?, &args, false).await,
        Command::Fire(args) => fire::execute(&load(path)?, &args).await,
        Command::Requeue(args) => requeue::execute(&load(path)?, &args).await,
        Command::Adopt(args) => adopt::execute(&load(path)?, &args).await,
        Command::Dismiss(args) => dismiss::execute(&load(path)?, &args).await,
        Command::Generate(args) => generate::execute(&args),
        Command::Demo(args) => demo::execute(&args).await,
    }
}

fn load(path: &Path) -> Result<Arc<Config>, Failure> {
    let config = Config::load(path).map_err(|problems: Problems| Failure::Usage(problems.to_string()))?;
    logging::start(&config);
    Ok(Arc::new(config))
}

fn trigger<'a>(config: &'a Config, name: &str) -> Result<&'a Arc<Trigger>, Failure> {
    config.trigger(name).map_err(usage)
}

/// The named triggers, or all.
fn triggers(config: &Config, names: &[String]) -> Result<Vec<Arc<Trigger>>, Failure> {
    names.iter().try_for_each(|name| trigger(config, name).map(drop))?;
    Ok(config.triggers.values().filter(|trigger| names.is_empty() || names.contains(&trigger.name)).cloned().collect())
}

/// One trigger's source and the ledger, which is not created if it is not there.
fn open_to_read(config: &Arc<Config>, trigger: &Arc<Trigger>) -> (Box<dyn Source>, Ledger) {
    let ledger = Ledger::reader(config);
    (source::of(trigger, config, &Database::all(config), &ledger), ledger)
}

fn usage(message: impl std::fmt::Display) -> Failure {
    Failure::Usage(format!("rowcall: {message}"))
}
