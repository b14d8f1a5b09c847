//! The configuration as commands get it: whole, or as much as a wrong one still gives.

use std::sync::{Arc, OnceLock};

use super::{CommandError, logging, output, usage};
use crate::config::{Config, ConfigInputs, no_such_trigger};
use crate::environment;
use crate::ledger::Ledger;

/// Why the service's variables could not be read. Under systemd that is as it should be.
static UNREAD: OnceLock<String> = OnceLock::new();

pub fn read_service_variables(inputs: &ConfigInputs) {
    if let Some(file) = environment::service_file(&inputs.path)
        && let Err(error) = environment::read(&file)
        && error.kind() != std::io::ErrorKind::NotFound
    {
        UNREAD.get_or_init(|| format!("\nThe service's variables were not read from {}: {error}", file.display()));
    }
}

fn try_loading(inputs: &ConfigInputs) -> Result<Config, String> {
    Config::load_from(inputs).map_err(|problems| format!("{problems}{}", UNREAD.get().map_or("", String::as_str)))
}

pub fn load(inputs: &ConfigInputs) -> Result<Arc<Config>, CommandError> {
    let config = try_loading(inputs).map_err(CommandError::Usage)?;
    logging::start(&config);
    Ok(Arc::new(config))
}

/// For the commands that need only the ledger. A runner goes on with its old settings, so they must work too.
pub struct PartialConfig {
    /// It has no triggers if the files have mistakes.
    pub config: Arc<Config>,
    pub is_whole: bool,
    names: Vec<String>,
}

impl PartialConfig {
    pub async fn load(inputs: &ConfigInputs) -> Result<Self, CommandError> {
        let (config, names, is_whole) = match try_loading(inputs) {
            Ok(config) => {
                let names = config.triggers.keys().cloned().collect();
                (config, names, true)
            }
            Err(mistakes) => {
                let Some((config, names)) = Self::salvage(inputs).await else {
                    return Err(CommandError::Usage(mistakes));
                };
                let ledger = &config.ledger;
                output::tell(&format!(
                    "{mistakes}\nWarning: because of those mistakes, this command uses only the ledger {ledger} and not the triggers' settings.\n"
                ));
                (config, names, false)
            }
        };
        logging::start(&config);
        Ok(Self { config: Arc::new(config), is_whole, names })
    }

    /// With the names in the files, and those that runners have.
    async fn salvage(inputs: &ConfigInputs) -> Option<(Config, Vec<String>)> {
        let (config, mut names) = Config::salvage(inputs)?;
        Ledger::exists(&config).await.ok().filter(|exists| *exists)?;
        let (runners, _) = Ledger::reader(&config).runners().await.ok()?;
        names.extend(runners.iter().flat_map(|runner| runner.triggers.split_whitespace()).map(String::from));
        names.sort();
        names.dedup();
        Some((config, names))
    }

    /// The named triggers, or all.
    pub fn names(&self, wanted: &[String]) -> Result<Vec<String>, CommandError> {
        if let Some(unknown) = wanted.iter().find(|name| !self.names.contains(name)) {
            return Err(usage(no_such_trigger(unknown, &self.names)));
        }
        let holder = |name: &String| Some(&self.config.triggers.get(name)?.holder()?.name);
        let is_wanted = |name: &&String| wanted.contains(name) || holder(name).is_some_and(|own| wanted.contains(own));
        Ok(self.names.iter().filter(|name| wanted.is_empty() || is_wanted(name)).cloned().collect())
    }
}
