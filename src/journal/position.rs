//! How far a follower is.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Journal;
use crate::ledger::{Checkpoint, JournalExtent, Ledger};
use crate::model::{Key, Result, Value, digest};

const PART: i64 = 0;
/// The follower's note of the last change that its receiver may have a newer state for than the journal has.
const OVERTAKEN: &str = "overtaken";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FollowerPosition {
    /// Its ID.
    journal: String,
    /// The number of the last change that it has passed.
    pub passed: i64,
    pub replay: Option<Replay>,
}

/// The changes that a follower has been put back over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// How far it was.
    pub through: i64,
    /// The digests of the keys that are sent again. None for all.
    pub keys: Option<BTreeSet<u128>>,
}

/// What the ledger knows all the followers of one capture by.
pub fn followers_digest(capture: &str) -> String {
    format!("{:032x}", digest(&[Value::text("follower"), Value::text(capture)]))
}

impl FollowerPosition {
    pub fn at(journal: &JournalExtent, passed: i64) -> Self {
        Self { journal: journal.id.clone(), passed, replay: None }
    }

    /// None too for the position of another kind of source.
    pub async fn load(ledger: &Ledger, follower: &str) -> Result<Option<Self>> {
        Ok(ledger.position(follower, PART).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    pub fn in_checkpoint(checkpoint: &Checkpoint) -> Option<Self> {
        serde_json::from_slice(checkpoint.part(PART)?).ok()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let bytes = serde_json::to_vec(self).expect("a position serialises");
        Checkpoint { put: vec![(PART, bytes)], ..Checkpoint::default() }
    }

    /// False if it was taken in another journal.
    pub fn is_in(&self, journal: &JournalExtent) -> bool {
        self.journal == journal.id
    }

    /// The number of the last change that it has ever passed.
    pub fn furthest(&self) -> i64 {
        self.replay.as_ref().map_or(self.passed, |replay| replay.through)
    }

    pub fn moved_to(&self, passed: i64) -> Self {
        Self { journal: self.journal.clone(), passed, replay: self.replay.clone().filter(|own| own.through > passed) }
    }

    /// Put back to `passed`, while no replay is under way.
    pub fn rewound(&self, passed: i64, keys: Option<BTreeSet<u128>>) -> Self {
        let replay = Some(Replay { through: self.passed, keys });
        Self { replay, ..self.clone() }.moved_to(passed.min(self.passed))
    }

    /// Whether a change was sent before, and is not among those that are to be sent again. A truncation never is
    /// among chosen keys.
    pub fn leaves_out(&self, number: i64, key: &Key) -> bool {
        let Some(Replay { through, keys: Some(keys) }) = &self.replay else { return false };
        number <= *through && !keys.contains(&digest(&key.0))
    }
}

impl Journal<'_> {
    /// After a gap, a mend or a chunk of a backfill, a replay of what the journal has now could end on an old state.
    pub async fn note_overtaken(&self, follower: &str) -> Result<()> {
        let Some(extent) = self.ledger.journal(self.capture).await? else { return Ok(()) };
        let end = FollowerPosition::at(&extent, extent.last_number);
        if self.overtaken_through(follower, &extent).await? < end.passed {
            self.ledger.set_note(follower, OVERTAKEN, &serde_json::to_vec(&end).expect("it serialises")).await?;
        }
        Ok(())
    }

    /// The journal's last number when that was last noted.
    pub async fn overtaken_through(&self, follower: &str, extent: &JournalExtent) -> Result<i64> {
        let note = self.ledger.note(follower, OVERTAKEN).await?;
        let noted = note.and_then(|bytes| serde_json::from_slice::<FollowerPosition>(&bytes).ok());
        Ok(noted.filter(|noted| noted.is_in(extent)).map_or(0, |noted| noted.passed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: i64) -> Key {
        Key(vec![Value::Integer(number)])
    }

    fn only(number: i64) -> Option<BTreeSet<u128>> {
        Some([digest(&key(number).0)].into())
    }

    #[test]
    fn a_replay_of_one_key_leaves_the_others_out_only_as_far_as_they_were_sent() {
        let position = FollowerPosition::at(&JournalExtent::default(), 10).rewound(3, only(7));
        let left_out = [(4, 7), (10, 8), (11, 8)].map(|(number, own)| position.leaves_out(number, &key(own)));
        assert_eq!(left_out, [false, true, false]);
        assert_eq!(position.moved_to(10), FollowerPosition::at(&JournalExtent::default(), 10));
    }
}
