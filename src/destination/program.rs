//! Finds a script and its user, and names what would keep it from starting.

use std::ffi::OsString;
use std::path::{Path, PathBuf, is_separator};

use tokio::process::Command;

use crate::config::ScriptSettings;
use crate::model::{Error, Result, did_you_mean};
use crate::platform::{self, ScriptUser};

pub struct Program {
    path: PathBuf,
    /// The PATH that it gets.
    search: Option<OsString>,
    /// None if it runs as rowcall's own user.
    pub user: Option<ScriptUser>,
}

impl Program {
    pub fn find(settings: &ScriptSettings) -> Result<Self> {
        let search = settings.env.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path.into());
        let search = search.or_else(|| std::env::var_os("PATH"));
        let mut program = Self { path: settings.path.clone(), search, user: None };
        if !settings.path.exists() && !settings.name.contains(is_separator) {
            program.path = program.on_path(&settings.name).unwrap_or(program.path);
        }
        if let Some(cause) = program.obstacle() {
            return Err(Error::setup(format!("the script {} {cause}", program.path.display())));
        }
        let user = settings.run_as.as_deref().map(ScriptUser::named).transpose();
        Ok(Self { user: user.map_err(|why| Error::setup(format!("`run-as`: {why}")))?.flatten(), ..program })
    }

    fn on_path(&self, name: &str) -> Option<PathBuf> {
        which::which_in(name, self.search.as_ref(), "/").ok()
    }

    fn obstacle(&self) -> Option<String> {
        match self.path.metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Some(format!("does not exist{}", hint(&self.path)))
            }
            Err(error) => Some(format!("cannot be reached: {error}")),
            Ok(found) if !found.is_file() => Some("is not a file".into()),
            Ok(_) => platform::obstacle_to_running(&self.path, |name| self.on_path(name)),
        }
    }

    pub fn command(&self) -> Command {
        platform::launcher(&self.path, |name| self.on_path(name))
    }

    /// What was being done, for an error.
    pub fn starting(&self) -> String {
        let who = self.user.as_ref().map(|user| format!(" as {}", user.name())).unwrap_or_default();
        format!("starting {}{who}", self.path.display())
    }
}

fn hint(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if path.to_string_lossy().contains(' ') {
        return "; if part of this is an argument, move it to `args`".into();
    }
    let neighbours = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten().take(2000);
    match did_you_mean(&name, neighbours.map(|entry| entry.file_name().to_string_lossy().into_owned())) {
        hint if hint.is_empty() => {
            "; a relative path starts from the properties file's folder, and a bare name is also looked up on PATH"
                .into()
        }
        hint => hint,
    }
}
