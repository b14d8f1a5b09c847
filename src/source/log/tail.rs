//! The changes that have been read from the log and are not acknowledged yet. They stay until the ledger's position has
//! passed them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::heading::ColumnMapping;
use super::position::{LogPosition, OffsetInTransaction};
use super::pump::LogPump;
use crate::config::Trigger;
use crate::db::log::{LogPoint, LogStream};
use crate::ledger::Checkpoint;
use crate::model::{Change, Error};

/// Most batches take at most so much, and as much again is read while one is sent.
const BATCH_BYTES: u64 = 6 << 20;
/// The ledger's position is one of so many that were offered last.
const MOST_OFFERS: usize = 8;

#[derive(Clone, PartialEq)]
pub struct LogOffset {
    pub point: Arc<LogPoint>,
    pub within: OffsetInTransaction,
}

#[derive(Clone)]
pub enum ChangeOrGap {
    Change(Arc<ColumnMapping>, Arc<Change>),
    Gap { kind: String, cause: String },
}

pub struct LogEntry {
    /// Where the log stands just before it.
    pub before: LogOffset,
    /// Its transaction's.
    pub number: Option<u32>,
    pub bytes: u64,
    pub what: ChangeOrGap,
}

pub struct LogBuffer {
    pub entries: VecDeque<LogEntry>,
    pub bytes: u64,
    /// Where the log stands after all of them.
    pub end: LogOffset,
    /// Why no more will come.
    pub failure: Option<Error>,
    /// Whether the trigger has been woken for what it has not taken yet.
    pub has_woken: bool,
    /// What one batch takes at most.
    pub batch_bytes: u64,
    batch_rows: usize,
}

impl LogBuffer {
    pub fn has_full_batch(&self) -> bool {
        self.bytes > self.batch_bytes || self.entries.len() >= self.batch_rows
    }

    fn is_full(&self) -> bool {
        self.bytes >= 2 * self.batch_bytes
    }
}

pub struct SharedLogBuffer {
    buffer: Mutex<LogBuffer>,
    wake: Arc<Notify>,
    pub room: Notify,
}

impl SharedLogBuffer {
    fn buffer(&self) -> MutexGuard<'_, LogBuffer> {
        self.buffer.lock().expect("no panic under the lock")
    }

    pub fn is_full(&self) -> bool {
        self.buffer().is_full()
    }

    pub fn extend(&self, entries: &mut Vec<LogEntry>, end: LogOffset) {
        let mut buffer = self.buffer();
        let is_news = !entries.is_empty() && !std::mem::replace(&mut buffer.has_woken, true);
        let had_full_batch = buffer.has_full_batch();
        buffer.bytes += entries.iter().map(|entry| entry.bytes).sum::<u64>();
        buffer.entries.extend(entries.drain(..));
        buffer.end = end;
        // A trigger that lets changes gather waits for that.
        if is_news || buffer.has_full_batch() && !had_full_batch {
            self.wake.notify_one();
        }
    }
}

/// A place between two entries of one tail. It stays true while entries before it go.
#[derive(Clone, Copy)]
pub struct TailMark {
    tail: u64,
    entries_before: usize,
}

pub struct LogTail {
    id: u64,
    /// How many entries it has let go of.
    passed: usize,
    shared: Arc<SharedLogBuffer>,
    /// The ledger's, when it was last looked at.
    pub position: LogPosition,
    /// The positions that a batch may record.
    offered: Vec<(LogPosition, TailMark)>,
    /// A single run takes no transaction that begins after it.
    pub goal: Option<LogPoint>,
    pub moved: Option<Instant>,
    acknowledged: watch::Sender<LogPoint>,
    stop: DropGuard,
    task: tokio::task::JoinHandle<()>,
}

impl LogTail {
    pub fn start(
        trigger: &Trigger,
        mut stream: Box<dyn LogStream>,
        pump: LogPump,
        position: LogPosition,
        acknowledged: watch::Sender<LogPoint>,
        wake: Arc<Notify>,
    ) -> Self {
        let end = LogOffset { point: position.point.clone().into(), within: position.within };
        let buffer = LogBuffer {
            entries: VecDeque::new(),
            bytes: 0,
            end,
            failure: None,
            has_woken: false,
            batch_bytes: trigger.bytes_to_read(BATCH_BYTES),
            batch_rows: trigger.max_rows.unwrap_or(usize::MAX),
        };
        let shared = Arc::new(SharedLogBuffer { buffer: buffer.into(), wake, room: Notify::new() });
        let stop = CancellationToken::new();
        let own = shared.clone();
        let stopped = stop.clone();
        let task = tokio::spawn(async move {
            let pumping =
                futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(pump.run(&mut *stream, &own)));
            let ended = stopped.run_until_cancelled(pumping).await;
            let failure = ended.and_then(|ended| {
                ended.unwrap_or_else(|_| Err(Error::outage("a bug in rowcall's reader of the log"))).err()
            });
            stream.close().await;
            // Its trigger tries again in its own time.
            own.buffer().failure = failure;
        });
        Self {
            id: fastrand::u64(..),
            passed: 0,
            shared,
            position,
            offered: Vec::new(),
            goal: None,
            moved: None,
            acknowledged,
            stop: stop.drop_guard(),
            task,
        }
    }

    pub fn buffer(&self) -> MutexGuard<'_, LogBuffer> {
        self.shared.buffer()
    }

    /// Lets go of what `position` has passed, and tells the server. False if another hand has put it there.
    pub fn follow(&mut self, position: &LogPosition) -> bool {
        if *position == self.position {
            return true;
        }
        let Some(count) = self.place_of_offer(|offered| offered == position) else { return false };
        let mut buffer = self.shared.buffer();
        buffer.bytes -= buffer.entries.drain(..count).map(|entry| entry.bytes).sum::<u64>();
        drop(buffer);
        self.passed += count;
        self.shared.room.notify_one();
        self.acknowledged.send_replace(position.point.clone());
        self.position = position.clone();
        self.moved = Some(Instant::now());
        true
    }

    /// Just before the entry at `place`.
    pub fn mark(&self, place: usize) -> TailMark {
        TailMark { tail: self.id, entries_before: self.passed + place }
    }

    /// None if it is of another tail, or has been passed.
    fn place_of(&self, mark: TailMark) -> Option<usize> {
        mark.entries_before.checked_sub(self.passed).filter(|_| mark.tail == self.id)
    }

    fn place_of_offer(&self, is_wanted: impl Fn(&LogPosition) -> bool) -> Option<usize> {
        self.place_of(self.offered.iter().rfind(|(offered, _)| is_wanted(offered))?.1)
    }

    /// The place of the first entry that `checkpoint` does not pass.
    pub fn place_after(&self, checkpoint: &Checkpoint) -> Option<usize> {
        self.place_of_offer(|offered| offered.checkpoint().put == checkpoint.put)
    }

    /// The position at `mark`, unless that is the ledger's.
    pub fn offer(&mut self, mark: TailMark) -> Option<LogPosition> {
        let count = self.place_of(mark)?;
        let buffer = self.shared.buffer();
        let LogOffset { point, within } = buffer.entries.get(count).map_or(&buffer.end, |next| &next.before);
        let mut position = LogPosition { point: LogPoint::clone(point), within: *within, ..self.position.clone() };
        position.note(buffer.entries.range(..count).filter_map(|entry| entry.number));
        drop(buffer);
        self.offered.drain(..self.offered.len().saturating_sub(MOST_OFFERS));
        (position != self.position).then(|| self.offered.push((position.clone(), mark))).map(|()| position)
    }

    /// How many of the entries may be taken.
    pub fn available(&self) -> usize {
        let is_wanted = |entry: &LogEntry| self.goal.as_ref().is_none_or(|goal| !entry.before.point.covers(goal));
        self.buffer().entries.partition_point(is_wanted)
    }

    /// Waits until the log is read up to `goal`, or `is_enough`, or no more can come. True for the first.
    pub async fn reach(&self, goal: &LogPoint, is_enough: impl Fn(&LogBuffer) -> bool) -> bool {
        loop {
            match self.buffer() {
                buffer if buffer.end.point.covers(goal) => return true,
                buffer if is_enough(&buffer) || buffer.failure.is_some() || buffer.is_full() => {
                    return false;
                }
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    pub async fn close(self) {
        drop(self.stop);
        self.task.await.ok();
    }
}
