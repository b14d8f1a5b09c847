//! Progress on standard error, only on a terminal, with the log going on above it.

use std::io::Write;
use std::sync::{Mutex, OnceLock};

use indicatif::{ProgressBar, ProgressStyle};

static SHOWN: OnceLock<ProgressBar> = OnceLock::new();

static DIVERTED_LOG: OnceLock<Mutex<Box<dyn Write + Send>>> = OnceLock::new();

/// For a service, which has no standard error.
#[cfg(windows)]
pub fn divert_log(file: impl Write + Send + 'static) {
    DIVERTED_LOG.get_or_init(|| Mutex::new(Box::new(file)));
}

fn show(bar: ProgressBar, template: &str) -> ProgressBar {
    SHOWN
        .get_or_init(|| bar.with_style(ProgressStyle::with_template(template).expect("the template is well formed")))
        .clone()
}

pub fn bar(rows: u64) -> ProgressBar {
    show(ProgressBar::new(rows), "{wide_bar} {human_pos} of {human_len} rows, {eta} left")
}

/// For rows whose number is not known.
pub fn counter() -> ProgressBar {
    show(ProgressBar::new_spinner(), "{spinner} {human_pos} rows delivered in {elapsed}")
}

/// Standard error, for the log.
pub struct LogAboveProgressBar;

impl Write for LogAboveProgressBar {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        if let Some(file) = DIVERTED_LOG.get() {
            return file.lock().expect("no panic under the lock").write(line);
        }
        let write = || std::io::stderr().write_all(line).map(|()| line.len());
        SHOWN.get().map_or_else(write, |bar| bar.suspend(write))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
