//! What can be run, and how it has ended.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use nix::sys::signal::Signal;
use tokio::process::Command;

pub fn launcher(path: &Path, _on_path: impl Fn(&str) -> Option<PathBuf>) -> Command {
    Command::new(path)
}

pub fn ending_signal(status: ExitStatus) -> Option<String> {
    Some(Signal::try_from(status.signal()?).ok()?.to_string())
}

/// For a file that exists. It goes on from "the script X".
pub fn obstacle_to_running(path: &Path, on_path: impl Fn(&str) -> Option<PathBuf>) -> Option<String> {
    if path.metadata().ok()?.permissions().mode() & 0o111 == 0 {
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
        Some(name) if on_path(name).is_none() => name,
        _ => return None,
    };
    Some(format!("needs the interpreter {missing}, which was not found; install it or change the #! line"))
}
