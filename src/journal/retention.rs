//! Which changes leave a journal: only those that every follower has passed, after `keep` or to make room.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::Journal;
use crate::ledger::millis;
use crate::model::{Error, FaultKind, Result};

/// The capture's note of when its changes were passed.
const PASSED: &str = "passed";
/// So many such times are kept at most. A change then stays for a hundredth of `keep` longer.
const MOST_TIMES: i64 = 100;

#[derive(Debug, Clone, Copy, Default)]
pub struct JournalUsage {
    pub bytes: u64,
    /// Those that some follower has yet to pass.
    pub unsent_bytes: u64,
    pub limit: u64,
}

/// When all followers were seen to have passed a number, the oldest first.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct PassingTimes {
    journal: String,
    times: Vec<(i64, i64)>,
}

impl PassingTimes {
    /// Notes how far all are now, and returns the number up to which they were `keep` ago.
    fn advance(&mut self, passed: i64, now: i64, keep: i64) -> Option<i64> {
        // A replay, or a new follower, needs some of them again.
        self.times.retain(|(number, _)| *number <= passed);
        if self.times.last().is_none_or(|(number, time)| *number < passed && now - time >= keep / MOST_TIMES) {
            self.times.push((passed, now));
        }
        let old = self.times.partition_point(|(_, time)| time + keep <= now);
        self.times.drain(..old).next_back().map(|(number, _)| number)
    }
}

impl Journal<'_> {
    /// How seldom `expire` may run.
    pub fn expiry_period(&self) -> std::time::Duration {
        self.settings.keep / MOST_TIMES as u32
    }

    /// Removes what every follower has passed at least `keep` ago.
    pub async fn expire(&self) -> Result<()> {
        let Self { capture, ledger, .. } = self;
        let Some(extent) = ledger.journal(capture).await?.filter(|extent| extent.bytes() > 0) else { return Ok(()) };
        let Some(slowest) = self.slowest(&extent).await? else { return Ok(()) };
        let noted = ledger.note(capture, PASSED).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let before = noted.filter(|noted: &PassingTimes| noted.journal == extent.id);
        let before = before.unwrap_or(PassingTimes { journal: extent.id, times: Vec::new() });
        let mut times = before.clone();
        if let Some(through) = times.advance(slowest.passed, ledger.now().await?, millis(self.settings.keep)) {
            ledger.expire_pages(capture, through, i64::MAX).await?;
        }
        if times != before {
            ledger.set_note(capture, PASSED, &serde_json::to_vec(&times).expect("they serialise")).await?;
        }
        Ok(())
    }

    /// Makes room by removing what all have passed. `FaultKind::Full` says that this is not enough.
    pub async fn make_room(&self) -> Result<()> {
        let limit = self.settings.max_bytes;
        let extent = self.extent().await?;
        if extent.bytes() < limit {
            return Ok(());
        }
        if let Some(slowest) = self.slowest(&extent).await? {
            self.ledger.expire_pages(self.capture, slowest.passed, extent.written_bytes - limit as i64).await?;
        }
        self.confirm_room().await
    }

    /// Like `make_room`, but changes nothing.
    pub async fn confirm_room(&self) -> Result<()> {
        let JournalUsage { unsent_bytes, limit, .. } = self.usage().await?;
        if unsent_bytes < limit {
            return Ok(());
        }
        let why = match self.slowest(&self.extent().await?).await? {
            Some(slowest) => format!("the follower {} has yet to pass its oldest changes", slowest.name),
            None => "no trigger follows it".into(),
        };
        let message = format!(
            "the journal is full at `keep-bytes` ({}), as {why}; nothing is lost, and new changes wait in the source",
            ByteSize(limit)
        );
        Err(Error::new(FaultKind::Full, message))
    }

    pub async fn usage(&self) -> Result<JournalUsage> {
        let extent = self.extent().await?;
        let passed = self.slowest(&extent).await?.map_or(extent.expired_number, |slowest| slowest.passed);
        let unsent_bytes = self.ledger.journal_bytes_after(&extent, passed).await?;
        Ok(JournalUsage { bytes: extent.bytes(), unsent_bytes, limit: self.settings.max_bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_stays_for_keep_after_it_was_passed_and_not_after_it_was_written() {
        let mut times = PassingTimes::default();
        let steps = [(0, 0), (0, 5000), (7, 5100), (9, 5200), (9, 6099), (9, 6100), (9, 6200)];
        let expired = steps.map(|(passed, now)| times.advance(passed, now, 1000));
        assert_eq!(expired, [None, Some(0), None, None, None, Some(7), Some(9)]);
    }

    #[test]
    fn a_replay_keeps_its_changes_however_long_ago_they_were_passed() {
        let mut times = PassingTimes::default();
        assert_eq!([times.advance(9, 0, 1000), times.advance(3, 5000, 1000)], [None, None]);
    }

    #[test]
    fn with_no_keep_a_change_goes_once_it_is_passed() {
        assert_eq!(PassingTimes::default().advance(9, 5, 0), Some(9));
    }
}
