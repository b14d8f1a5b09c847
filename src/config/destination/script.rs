use std::path::PathBuf;

use crate::config::section::{ConfigSection, path_in};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScriptSettings {
    /// As written: a path, or a bare name that may also be on `PATH`.
    pub name: String,
    pub path: PathBuf,
    pub args: Vec<String>,
    /// With the names of their variables, as the values may be secrets.
    pub shown_args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub run_as: Option<String>,
    pub is_worker: bool,
}

/// As a shell would, but where backslashes part a path they escape nothing.
fn split_arguments(text: &str) -> Result<Vec<String>, String> {
    let split = |text: &str| {
        shell_words::split(text).map_err(|error| format!("{error}; arguments are split as a shell would split them"))
    };
    if !std::path::is_separator('\\') {
        return split(text);
    } else if text.contains(char::is_control) {
        return Err("a backslash here was read as an escape, such as `\\n`; write `\\\\` for each".into());
    }
    Ok(split(&text.replace('\\', "\0"))?.iter().map(|argument| argument.replace('\0', "\\")).collect())
}

impl ScriptSettings {
    pub(super) fn read(section: &mut ConfigSection) -> Option<Self> {
        let folder = section.folder;
        let script = section
            .require("script", "export-orders.py")
            .parse("script", |name| path_in(folder, name).map(|path| (name.to_owned(), path)));
        let args = section.parse("args", split_arguments);
        let env = section.family("env.");
        for (name, value) in &env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                section.reject(&format!("env.{name}"), "a variable needs a name without `=`, and cannot hold a NUL");
            } else if name.starts_with("ROWCALL_") {
                section
                    .reject(&format!("env.{name}"), "rowcall sets the ROWCALL_ variables itself; choose another name");
            }
        }
        let run_as = section.value("run-as");
        let is_worker = section.flag("worker").unwrap_or(false);
        let (name, path) = script?;
        let args = args.unwrap_or_default();
        let written = section.as_written("args").map(|text| split_arguments(&text).unwrap_or(vec![text]));
        Some(Self { name, path, shown_args: written.unwrap_or(args.clone()), args, env, run_as, is_worker })
    }
}
