//! What can be run, and by which interpreter.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use tokio::process::Command;

struct Interpreter {
    extension: &'static str,
    /// The first that is on PATH serves.
    programs: [&'static str; 2],
    options: &'static [&'static str],
}

const INTERPRETERS: [Interpreter; 2] = [
    Interpreter {
        extension: "ps1",
        programs: ["pwsh", "powershell"],
        options: &["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"],
    },
    Interpreter { extension: "py", programs: ["py", "python"], options: &["-X", "utf8"] },
];

/// The standard library gives a batch file to `cmd`, and quotes its arguments so that none is run or expanded.
const RUN_DIRECTLY: [&str; 4] = ["exe", "com", "cmd", "bat"];

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn interpreter_of(path: &Path) -> Option<&'static Interpreter> {
    INTERPRETERS.iter().find(|interpreter| has_extension(path, interpreter.extension))
}

pub fn launcher(path: &Path, on_path: impl Fn(&str) -> Option<PathBuf>) -> Command {
    // `cmd` takes a `/` for the start of an option.
    let path = PathBuf::from_iter(path.components());
    let Some(Interpreter { programs, options, .. }) = interpreter_of(&path) else { return Command::new(path) };
    let mut command = Command::new(programs.iter().find_map(|name| on_path(name)).unwrap_or(programs[1].into()));
    command.args(*options).arg(path);
    command
}

pub fn ending_signal(_status: ExitStatus) -> Option<String> {
    None
}

/// For a file that exists. It goes on from "the script X".
pub fn obstacle_to_running(path: &Path, on_path: impl Fn(&str) -> Option<PathBuf>) -> Option<String> {
    match interpreter_of(path).map(|interpreter| interpreter.programs) {
        Some([first, second]) => on_path(first)
            .or_else(|| on_path(second))
            .is_none()
            .then(|| format!("needs {first} or {second}, and neither is on PATH; install one for all users")),
        None if RUN_DIRECTLY.iter().any(|extension| has_extension(path, extension)) => None,
        None => {
            Some("is no .exe, .cmd, .bat, .ps1 or .py; name its interpreter in `script`, and the file in `args`".into())
        }
    }
}
