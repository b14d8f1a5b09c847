//! The variables that rowcall sets for itself, which it must do before any thread starts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tokio::process::Command;

const LOCALE: &str = "LC_ALL";

static GIVEN: OnceLock<Option<OsString>> = OnceLock::new();

fn set(name: &str, value: &str) {
    #[expect(unsafe_code, reason = "no other thread can be reading the environment yet")]
    unsafe {
        std::env::set_var(name, value);
    }
}

/// ODBC drivers take their text encoding from the locale, and rowcall's text is UTF-8.
pub fn choose_utf8() {
    GIVEN.get_or_init(|| std::env::var_os(LOCALE));
    set(LOCALE, "C.UTF-8");
}

/// Gives a script the locale that rowcall was started with.
pub fn restore_for(command: &mut Command) {
    match GIVEN.get().and_then(Option::as_ref) {
        Some(given) => command.env(LOCALE, given),
        None => command.env_remove(LOCALE),
    };
}

/// The file from which systemd gives the service its variables, if `config` is the service's.
pub fn service_file(config: &Path) -> Option<PathBuf> {
    let config = std::path::absolute(config).ok()?;
    let folder = config.ancestors().take(2).find(|folder| folder.ends_with("etc/rowcall"))?;
    Some(folder.parent()?.join("default/rowcall"))
}

/// Sets those of the file's variables that are not set.
pub fn read(file: &Path) -> std::io::Result<()> {
    for (name, value) in assignments(&std::fs::read_to_string(file)?) {
        if std::env::var_os(&name).is_none() {
            set(&name, &value);
        }
    }
    Ok(())
}

/// As systemd reads them, which expands no `$`. The last comes first.
fn assignments(text: &str) -> Vec<(String, String)> {
    let assignment = |line: &str| {
        let (name, value) = line.split_once('=').map(|(name, value)| (name.trim(), value.trim()))?;
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let value = match value.starts_with(['"', '\'']) {
            true => shell_words::split(value).ok()?.concat(),
            false => Vec::from_iter(value.split("\\\\").map(|part| part.replace('\\', ""))).join("\\"),
        };
        (is_name && !value.contains('\0')).then(|| (name.into(), value))
    };
    text.replace("\\\n", "").lines().rev().filter_map(assignment).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_reads_as_under_systemd() {
        let text = "#A=1\nB = pa$$ w'd\\\\ \r\nC=\"x \\\"y\\\" $z\"\n;D=1\nE='a\\b'\n";
        let read = Vec::from_iter(assignments(text).into_iter().map(|(name, value)| format!("{name}={value}")));
        assert_eq!(read, [r"E=a\b", r#"C=x "y" $z"#, r"B=pa$$ w'd\"]);
    }
}
