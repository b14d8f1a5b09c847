use std::ffi::OsString;
use std::path::{Path, PathBuf};

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};

use super::{CommandResult, load, output, progress, run, usage};
use crate::config::ConfigInputs;
use crate::model::ErrorContext;
use crate::platform::{self, FileAccess, service};

const LOG_BYTES: usize = 10 << 20;
const OLD_LOGS: usize = 9;

/// Make a Windows service of `rowcall run`, or remove it
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: ServiceAction,
    /// The service's name
    #[arg(long, global = true, default_value = "rowcall")]
    name: String,
}

#[derive(clap::Subcommand)]
enum ServiceAction {
    /// Have Windows run this configuration, from its next start or from `sc start`
    Install,
    /// Stop the service gracefully, and remove it
    Uninstall,
    /// What Windows starts
    #[command(hide = true)]
    Run,
}

fn log_path(config: &Path, name: &str) -> PathBuf {
    let folder = if config.is_dir() { config } else { config.parent().unwrap_or(config) };
    folder.join("logs").join(format!("{name}.log"))
}

pub async fn execute(inputs: &ConfigInputs, args: &Args) -> CommandResult {
    let name = &args.name;
    let config = std::path::absolute(&inputs.path)?;
    let log = log_path(&config, name);
    if !inputs.overrides.is_empty() {
        return Err(usage("-D is not saved with a service; put the key in a properties file"));
    }
    match args.action {
        ServiceAction::Install => {
            load(inputs)?;
            let arguments = ["service", "run", "--name", name, "--config"].map(OsString::from);
            service::install(name, [&arguments[..], &[config.into()]].concat())
                .doing(|| format!("installing the service {name}"))?;
            output::print(format!(
                "Installed the service {name}. It starts with Windows, or now with:\n\n  sc.exe start {name}\n\nIts log is {}.",
                log.display()
            ))
        }
        ServiceAction::Uninstall => {
            service::uninstall(name).doing(|| format!("removing the service {name}"))?;
            output::print(format!("Removed the service {name}."))
        }
        ServiceAction::Run => {
            let work =
                async { Box::pin(run_with_log(inputs, &log)).await.map_or_else(|failure| failure.tell(), |()| 0) };
            Ok(service::serve(name.clone(), work).await.doing(|| "only Windows starts `service run`".into())?)
        }
    }
}

async fn run_with_log(inputs: &ConfigInputs, log: &Path) -> CommandResult {
    let folder = log.parent().expect("it is in a folder");
    if !folder.exists() {
        platform::create_folder(folder, FileAccess::Owner)?;
    }
    let limit = ContentLimit::BytesSurpassed(LOG_BYTES);
    progress::divert_log(FileRotate::new(log, AppendCount::new(OLD_LOGS), limit, Compression::None, None));
    run::execute(inputs, run::Args::default()).await
}
