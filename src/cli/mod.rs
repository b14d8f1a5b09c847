//! The command line: one file a command.

mod adopt;
mod backfill;
mod check;
mod cursor;
mod demo;
mod discard;
mod dismiss;
mod fire;
mod generate;
mod history;
mod init;
mod install;
mod interrupt;
mod list_triggers;
mod logging;
mod output;
mod pause;
mod preview;
mod progress;
mod reload;
mod replay;
mod requeue;
mod run;
#[cfg(windows)]
mod service;
mod settings;
mod status;
mod uninstall;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::{Config, ConfigInputs, Trigger};
use crate::db::Database;
use crate::ledger::Ledger;
use crate::model::Error;
use crate::source::{self, Source};
use settings::{PartialConfig, load};

/// The ID of `-D`, and the commands that have no use for it.
const OVERRIDES: &str = "overrides";
const UNCONFIGURED: [&str; 3] = ["init", "demo", "generate"];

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
    Reload(reload::Args),
    #[cfg(windows)]
    Service(service::Args),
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
    Resume(TriggerChoice),
    Fire(fire::Args),
    Interrupt(interrupt::Args),
    Requeue(requeue::Args),
    Replay(replay::Args),
    Discard(discard::Args),
    Adopt(adopt::Args),
    Dismiss(dismiss::Args),
    Cursor(cursor::Args),
    Demo(demo::Args),
    Generate(generate::Args),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct TriggerChoice {
    /// The trigger's name, as `list-triggers` shows it
    trigger: Option<String>,
    /// Every trigger that is enabled
    #[arg(long)]
    all: bool,
}

/// Why a command did not succeed.
enum CommandError {
    /// A wrong call or configuration.
    Usage(String),
    Runtime(Error),
    /// At run time, and already told.
    Reported,
}

type CommandResult = Result<(), CommandError>;

impl<E: Into<Error>> From<E> for CommandError {
    fn from(error: E) -> Self {
        Self::Runtime(error.into())
    }
}

impl CommandError {
    /// Tells it, and returns the exit status.
    fn tell(self) -> u8 {
        let (message, code) = match self {
            Self::Reported => return 1,
            Self::Runtime(error) => (format!("rowcall: {error}"), 1),
            Self::Usage(message) => (message, 2),
        };
        output::tell(&message);
        code
    }
}

/// `-D` is not global, as one after the command would then replace those before it.
fn command() -> clap::Command {
    let overrides = Arg::new(OVERRIDES)
        .short('D')
        .value_name("KEY=VALUE")
        .action(ArgAction::Append)
        .help("Set a key for this call, over the files; with no value, remove it");
    let add = |command: clap::Command| match UNCONFIGURED.contains(&command.get_name()) {
        true => command,
        false => command.arg(&overrides),
    };
    add(Cli::command()).mut_subcommands(add)
}

fn parse() -> (ConfigInputs, Command) {
    let matches = command().get_matches();
    let Cli { config, command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let (name, own) = matches.subcommand().expect("a command is required");
    let given = [&matches, own].map(|matches| matches.try_get_many::<String>(OVERRIDES).ok().flatten());
    let overrides = Vec::from_iter(given.into_iter().flatten().flatten().cloned());
    if UNCONFIGURED.contains(&name) && !overrides.is_empty() {
        self::command().error(clap::error::ErrorKind::ArgumentConflict, format!("`{name}` has no use for -D")).exit();
    }
    (ConfigInputs { path: config, overrides }, command)
}

/// Runs the `rowcall` command with this process's arguments. It sets environment variables, so
/// call it before any other thread starts.
pub fn main() -> ExitCode {
    crate::platform::run_main(run_command)
}

fn run_command() -> ExitCode {
    let (inputs, command) = parse();
    settings::read_service_variables(&inputs);
    crate::environment::choose_utf8();
    // A driver allocates for each value on threads of its own, which would wait for each other.
    if !matches!(command, Command::Run(_)) || !Config::names_a_driver(&inputs) {
        crate::platform::keep_threads_on_one_heap();
    }
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    // As much as the main thread has: unoptimised futures come near tokio's 2 MiB. What is not used costs nothing.
    let runtime = runtime.thread_stack_size(8 << 20).enable_all().build().expect("threads can be started");
    let result = runtime.block_on(dispatch(&inputs, command));
    // A query that cannot be interrupted must not keep the process.
    runtime.shutdown_background();
    result.map_or_else(|failure| failure.tell().into(), |()| ExitCode::SUCCESS)
}

async fn dispatch(inputs: &ConfigInputs, command: Command) -> CommandResult {
    match command {
        Command::Run(args) => run::execute(inputs, args).await,
        Command::Reload(_) => reload::execute(&PartialConfig::load(inputs).await?).await,
        #[cfg(windows)]
        Command::Service(args) => service::execute(inputs, &args).await,
        Command::ListTriggers(args) => list_triggers::execute(&*load(inputs)?, &args),
        Command::Check(args) => check::execute(&load(inputs)?, &args).await,
        Command::Preview(args) => preview::execute(&load(inputs)?, &args).await,
        Command::Install(args) => install::execute(&load(inputs)?, &args).await,
        Command::Uninstall(args) => uninstall::execute(&load(inputs)?, &args).await,
        Command::Cursor(args) => cursor::execute(&load(inputs)?, &args).await,
        Command::Init(args) => init::execute(&inputs.path, &args).await,
        Command::Backfill(args) => backfill::execute(&load(inputs)?, &args).await,
        Command::Verify(args) => verify::execute(&load(inputs)?, &args).await,
        Command::Status(args) => status::execute(&PartialConfig::load(inputs).await?, &args).await,
        Command::History(args) => history::execute(&PartialConfig::load(inputs).await?.config, &args).await,
        Command::Pause(args) => pause::pause(&PartialConfig::load(inputs).await?, &args).await,
        Command::Resume(args) => pause::resume(&PartialConfig::load(inputs).await?, &args).await,
        Command::Interrupt(args) => interrupt::execute(&PartialConfig::load(inputs).await?, &args).await,
        Command::Fire(args) => fire::execute(&load(inputs)?, &args).await,
        Command::Requeue(args) => requeue::execute(&load(inputs)?, &args).await,
        Command::Replay(args) => replay::execute(&load(inputs)?, &args).await,
        Command::Discard(args) => discard::execute(&load(inputs)?, &args).await,
        Command::Adopt(args) => adopt::execute(&load(inputs)?, &args).await,
        Command::Dismiss(args) => dismiss::execute(&load(inputs)?, &args).await,
        Command::Generate(args) => generate::execute(&args),
        Command::Demo(args) => demo::execute(&args).await,
    }
}

impl TriggerChoice {
    async fn each(&self, config: &Config, work: impl AsyncFn(&Arc<Trigger>) -> CommandResult) -> CommandResult {
        if let Some(name) = &self.trigger {
            return work(trigger(config, name)?).await;
        }
        // A follower needs its capture.
        let mut triggers = run::enabled(config, &[])?;
        triggers.sort_by_key(|trigger| trigger.followed().is_some());
        each_of(&triggers, work).await
    }
}

/// One that fails is told of, and keeps no other from its turn.
async fn each_of(triggers: &[Arc<Trigger>], work: impl AsyncFn(&Arc<Trigger>) -> CommandResult) -> CommandResult {
    let mut done = Ok(());
    for trigger in triggers {
        output::print(format!("-- {}", trigger.name))?;
        if let Err(failure) = work(trigger).await {
            failure.tell();
            done = Err(CommandError::Reported);
        }
    }
    done
}

fn trigger<'a>(config: &'a Config, name: &str) -> Result<&'a Arc<Trigger>, CommandError> {
    config.trigger(name).map_err(usage)
}

/// The named triggers and their watchers, or all.
fn triggers(config: &Config, names: &[String]) -> Result<Vec<Arc<Trigger>>, CommandError> {
    names.iter().try_for_each(|name| trigger(config, name).map(drop))?;
    let is_named = |trigger: &Trigger| names.is_empty() || names.contains(&trigger.name);
    let is_wanted = |trigger: &&Arc<Trigger>| is_named(trigger) || trigger.holder().is_some_and(is_named);
    Ok(config.triggers.values().filter(is_wanted).cloned().collect())
}

/// One trigger's source and the ledger, which is not created if it is not there.
fn open_to_read(config: &Arc<Config>, trigger: &Arc<Trigger>) -> (Box<dyn Source>, Ledger) {
    let ledger = Ledger::reader(config);
    (source::of(trigger, config, &Database::all(config), &ledger), ledger)
}

fn usage(message: impl std::fmt::Display) -> CommandError {
    CommandError::Usage(format!("rowcall: {message}"))
}
