//! A script's output, into the log by line, within bounds.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;

const MAX_LINES: usize = 1000;
const MAX_LINE_BYTES: usize = 4096;
/// The end of the output, which the history keeps.
const TAIL_BYTES: usize = 4096;

pub struct ScriptOutput {
    trigger: String,
    seen: Mutex<OutputTail>,
}

#[derive(Default)]
struct OutputTail {
    firing: String,
    lines: usize,
    stdout: VecDeque<u8>,
    stderr: VecDeque<u8>,
}

impl ScriptOutput {
    pub fn new(trigger: &str, firing: &str) -> Self {
        Self {
            trigger: trigger.into(),
            seen: Mutex::new(OutputTail { firing: firing.into(), ..OutputTail::default() }),
        }
    }

    /// What follows belongs to another firing.
    pub fn begin(&self, firing: &str) {
        *self.seen.lock().expect("no panic under the lock") =
            OutputTail { firing: firing.into(), ..OutputTail::default() };
    }

    /// Reads both of a script's streams to their ends.
    pub fn follow(self: &Arc<Self>, script: &mut Child) -> impl Future<Output = ()> + use<> {
        let output = self.clone();
        let stdout = script.stdout.take().expect("piped");
        let stderr = script.stderr.take().expect("piped");
        async move {
            tokio::join!(output.read("stdout", stdout), output.read("stderr", stderr));
        }
    }

    /// Reads `pipe` to its end, so that the script never waits to write.
    async fn read(&self, stream: &'static str, mut pipe: impl AsyncRead + Unpin) {
        let mut line = OutputLine { output: self, stream, bytes: Vec::new(), cut: false };
        let mut buffer = Vec::with_capacity(16 << 10);
        while pipe.read_buf(&mut buffer).await.is_ok_and(|count| count > 0) {
            buffer.split_inclusive(|byte| *byte == b'\n').for_each(|piece| line.extend(piece));
            buffer.clear();
        }
    }

    /// Standard error comes last, as the last line is shown as a failure's cause. The order in which the two streams
    /// arrive says little, since most programs hold their standard output back until they end.
    pub fn tail(&self) -> String {
        let seen = self.seen.lock().expect("no panic under the lock");
        let both = Vec::from_iter(seen.stdout.iter().chain(&seen.stderr).copied());
        printable(&both[both.len().saturating_sub(TAIL_BYTES)..]).trim_end().into()
    }
}

struct OutputLine<'a> {
    output: &'a ScriptOutput,
    stream: &'static str,
    bytes: Vec<u8>,
    cut: bool,
}

impl OutputLine<'_> {
    fn extend(&mut self, piece: &[u8]) {
        let text = piece.strip_suffix(b"\n").unwrap_or(piece);
        let room = MAX_LINE_BYTES - self.bytes.len();
        self.bytes.extend_from_slice(&text[..text.len().min(room)]);
        self.cut |= text.len() > room;
        if text.len() < piece.len() {
            self.end();
        }
    }

    fn end(&mut self) {
        let mut seen = self.output.seen.lock().expect("no panic under the lock");
        let tail = if self.stream == "stderr" { &mut seen.stderr } else { &mut seen.stdout };
        tail.extend(self.bytes.iter().chain(b"\n"));
        tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        seen.lines += 1;
        let trigger = self.output.trigger.as_str();
        let firing = seen.firing.as_str();
        if seen.lines <= MAX_LINES {
            let cut = if self.cut { format!(" [cut at {MAX_LINE_BYTES} bytes]") } else { String::new() };
            tracing::info!(trigger, firing, stream = self.stream, "{}{cut}", printable(&self.bytes));
        } else if seen.lines == MAX_LINES + 1 {
            tracing::warn!(
                trigger,
                firing,
                "the script's output is cut at the limit of {MAX_LINES} lines; the history keeps its end"
            );
        }
        self.bytes.clear();
        self.cut = false;
    }
}

impl Drop for OutputLine<'_> {
    fn drop(&mut self) {
        if !self.bytes.is_empty() {
            self.end();
        }
    }
}

/// Text that cannot steer a terminal.
pub fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes)
        .replace('\r', "")
        .replace(|c: char| c.is_control() && !"\t\n".contains(c), "\u{FFFD}")
}
