//! Finds a script and its user, and names what would keep it from starting.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::{User, geteuid};

use crate::config::ScriptSettings;
use crate::model::{Error, Result, did_you_mean};

pub struct Program {
    pub path: PathBuf,
    /// None if it runs as rowcall's own user.
    pub user: Option<User>,
}

impl Program {
    pub fn find(settings: &ScriptSettings) -> Result<Self> {
        let search = settings.env.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path.into());
        let search = search.or_else(|| std::env::var_os("PATH"));
        let on_path = |name: &str| which::which_in(name, search.as_ref(), "/").ok();
        let path = match settings.path.exists() || settings.name.contains('/') {
            true => settings.path.clone(),
            false => on_path(&settings.name).unwrap_or(settings.path.clone()),
        };
        if let Some(cause) = obstacle(&path, |name| on_path(name).is_some()) {
            return Err(Error::setup(format!("the script {} {cause}", path.display())));
        }
        Ok(Self { path, user: settings.run_as.as_deref().map(user).transpose()?.flatten() })
    }

    /// What was being done, for an error.
    pub fn starting(&self) -> String {
        let who = self.user.as_ref().map(|user| format!(" as {}", user.name)).unwrap_or_default();
        format!("starting {}{who}", self.path.display())
    }
}

fn user(name: &str) -> Result<Option<User>> {
    let found = name.parse::<u32>().map_or_else(|_| User::from_name(name), |id| User::from_uid(id.into()));
    let user = found
        .ok()
        .flatten()
        .ok_or_else(|| Error::setup(format!("`run-as`: there is no user `{name}` on this host")))?;
    match geteuid() {
        own if own == user.uid => Ok(None),
        own if own.is_root() => Ok(Some(user)),
        _ => Err(Error::setup(format!(
            "`run-as`: only root may run a script as `{name}`; run rowcall as root or as that user"
        ))),
    }
}

fn obstacle(path: &Path, is_on_path: impl Fn(&str) -> bool) -> Option<String> {
    let metadata = match path.metadata() {
        Ok(metadata) => metadata,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            return Some(format!("does not exist{}", hint(path)));
        }
        Err(error) => return Some(format!("cannot be reached: {error}")),
    };
    if !metadata.is_file() {
        return Some("is not a file".into());
    }
    if metadata.permissions().mode() & 0o111 == 0 {
        return Some(format!(
            "is not executable; give it the run bit with chmod +x {}",
            shell_words::quote(&path.to_string_lossy())
        ));
    }
    // A program may be executable without being readable.
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(256).read_to_end(&mut start)).ok()?;
    if start.starts_with(b"\xEF\xBB\xBF") {
        return Some(
            "starts with a byte-order mark (BOM), which hides its #! line; save it as UTF-8 without one".into(),
        );
    }
    let Some(line) = start.strip_prefix(b"#!").and_then(|rest| rest.split(|byte| *byte == b'\n').next()) else {
        return (!start.contains(&0)).then(|| "has no #! line; start it with one such as #!/bin/sh".into());
    };
    if line.ends_with(b"\r") {
        return Some(
            "has Windows line ends (CRLF), which break its #! line; save it with LF, or run dos2unix on it".into(),
        );
    }
    let line = String::from_utf8_lossy(line);
    let mut words = line.split_whitespace();
    let interpreter = words.next().unwrap_or_default();
    let missing = match words.next().filter(|word| interpreter.ends_with("/env") && !word.starts_with('-')) {
        _ if interpreter.starts_with('/') && !Path::new(interpreter).exists() => interpreter,
        Some(name) if !is_on_path(name) => name,
        _ => return None,
    };
    Some(format!("needs the interpreter {missing}, which was not found; install it or change the #! line"))
}

fn hint(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if path.to_string_lossy().contains(' ') {
        return "; if part of this is an argument, move it to `args`".into();
    }
    let neighbours = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten().take(2000);
    match did_you_mean(&name, neighbours.map(|entry| entry.file_name().to_string_lossy().into_owned())) {
        hint if hint.is_empty() => {
            "; a relative path counts from the properties file's folder, and a bare name is also looked for on PATH"
                .into()
        }
        hint => hint,
    }
}
