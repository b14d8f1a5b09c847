//! Results to standard output: aligned tables, or JSON.

use std::io::{IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use comfy_table::{Table, presets};
use serde::Serialize;

use super::CommandResult;

/// A reader that has gone, as `head` does, is no error.
pub fn written(result: std::io::Result<()>) -> CommandResult {
    match result {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print(text: impl std::fmt::Display) -> CommandResult {
    written(writeln!(std::io::stdout(), "{text}"))
}

/// To standard error.
pub fn tell(text: &str) {
    super::progress::LogAboveProgressBar.write_all(format!("{text}\n").as_bytes()).ok();
}

/// As it is typed at this system's prompt.
pub fn as_argument(path: &std::path::Path) -> String {
    match path.to_string_lossy() {
        path if !cfg!(windows) => shell_words::quote(&path).into(),
        path if path.chars().all(|letter| letter.is_alphanumeric() || r"\/:.-_".contains(letter)) => path.into(),
        path => format!("\"{path}\""),
    }
}

pub fn json(value: &impl Serialize) -> CommandResult {
    print(serde_json::to_string_pretty(value).expect("a listing serialises"))
}

/// Colours `text` on a terminal.
pub fn paint(text: &str, colour: AnsiColor) -> String {
    let style = if colours(&std::io::stdout()) { colour.on_default() } else { Style::new() };
    format!("{style}{text}{style:#}")
}

pub fn colours(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Text that stays on one line and cannot steer a terminal.
pub fn flat(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Columns that are empty in every row are left out.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let shown: Vec<usize> =
        (0..header.len()).filter(|place| rows.is_empty() || rows.iter().any(|row| !row[*place].is_empty())).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(shown.iter().map(|place| header[*place]));
    table.add_rows(rows.iter().map(|row| shown.iter().map(|place| flat(&row[*place]))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}
