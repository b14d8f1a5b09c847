//! Progress on standard error, only on a terminal, with the log going on above it.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, OnceLock};

use indicatif::{ProgressBar, ProgressStyle};

use super::output;
use crate::operate::Reporter;

static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

static DIVERTED_LOG: OnceLock<Mutex<Box<dyn Write + Send>>> = OnceLock::new();

/// For a service, which has no standard error.
#[cfg(windows)]
pub fn divert_log(file: impl Write + Send + 'static) {
    DIVERTED_LOG.get_or_init(|| Mutex::new(Box::new(file)));
}

fn show(bar: ProgressBar, template: &str) -> ProgressBar {
    let bar = bar.with_style(ProgressStyle::with_template(template).expect("the template is well formed"));
    SHOWN.lock().expect("no panic under the lock").insert(bar).clone()
}

fn above_the_bar<T>(write: impl FnOnce() -> T) -> T {
    let shown = SHOWN.lock().expect("no panic under the lock").clone();
    match shown {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// For rows whose number is not known.
pub fn counter() -> ProgressBar {
    show(ProgressBar::new_spinner(), "{spinner} {human_pos} rows delivered in {elapsed}")
}

/// Its bar appears with the first progress, and goes when it is dropped.
#[derive(Default)]
pub struct Terminal(OnceLock<ProgressBar>);

impl Reporter for Terminal {
    fn say(&self, line: &str) {
        above_the_bar(|| output::print(output::flat(line)).ok());
    }

    fn warn(&self, line: &str) {
        output::tell(&output::flat(line));
    }

    fn shows_progress(&self) -> bool {
        std::io::stderr().is_terminal()
    }

    fn progress(&self, rows: u64, total: u64) {
        let bar = self
            .0
            .get_or_init(|| show(ProgressBar::new(total), "{wide_bar} {human_pos} of {human_len} rows, {eta} left"));
        bar.set_position(rows);
        bar.tick();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.0.get().inspect(|bar| bar.finish_and_clear());
    }
}

/// Standard error, for the log.
pub struct LogAboveProgressBar;

impl Write for LogAboveProgressBar {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        if let Some(file) = DIVERTED_LOG.get() {
            return file.lock().expect("no panic under the lock").write(line);
        }
        above_the_bar(|| std::io::stderr().write_all(line).map(|()| line.len()))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
