//! When a stretch that the cursor has passed needs watching no longer.
//!
//! Its window must have ended, and so must every transaction that ran then. Those are known by name and not by their
//! age, which a server hides from most users.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::position::{CursorPosition, LateCommitRange};
use super::view::CursorTable;
use super::{CursorSource, time};
use crate::model::{FaultKind, Finding, Result};
use crate::source::stored;

const NOTE: &str = "transactions";
/// Where transactions cannot be seen, so many stretches with holes in an integer key outlast their window.
pub const KEPT_HOLES: usize = 200;
/// While a transaction holds the window open, or none can be seen, the server is asked so often.
const HELD_PAUSE: Duration = Duration::from_secs(1);
const UNSEEN_PAUSE: Duration = Duration::from_secs(60);
/// A transaction that holds the window open for more milliseconds is warned of.
const LONG: i64 = 3_600_000;

/// The transactions that are being waited for. It is in the ledger, as a single run seldom sees their end.
#[derive(Default, Serialize, Deserialize)]
struct AwaitedTransactions {
    /// All that ran at this time have ended.
    horizon: i64,
    /// When `running` ran.
    at: i64,
    running: Vec<String>,
}

/// The last answer of [`CursorSource::horizon`], and until when it stands.
pub type CachedHorizon = Option<(Instant, Option<i64>)>;

impl CursorSource {
    /// The serial numbers of the stretches that are due their last look. To be asked before that look.
    pub(super) async fn closing(
        &self,
        view: &CursorTable,
        position: &CursorPosition,
        now: i64,
    ) -> Result<HashSet<i64>> {
        let end = |stretch: &LateCommitRange| stretch.expires + time::repeated_for(&stretch.through.0[0]);
        let mut ended: Vec<&LateCommitRange> =
            position.stretches.iter().filter(|stretch| stretch.expires <= now && end(stretch) <= now).collect();
        if !ended.is_empty() {
            match Box::pin(self.horizon(now)).await? {
                Some(horizon) => ended.retain(|stretch| end(stretch) <= horizon),
                None if view.is_numbered() => ended.truncate(ended.len().saturating_sub(KEPT_HOLES)),
                None => {}
            }
        }
        Ok(ended.iter().map(|stretch| stretch.serial).collect())
    }

    /// A time by now at which no transaction ran that still does. None if they cannot be seen.
    async fn horizon(&self, now: i64) -> Result<Option<i64>> {
        let asked = *self.asked.lock().expect("no panic under the lock");
        if let Some((_, horizon)) = asked.filter(|(until, _)| Instant::now() < *until) {
            return Ok(horizon);
        }
        let (pause, horizon) = match self.transactions().await? {
            None => (UNSEEN_PAUSE, None),
            Some(running) if running.is_empty() => return Ok(Some(now)),
            Some(running) => {
                let mut awaited = self.awaited().await?;
                if !awaited.running.iter().any(|own| running.contains(own)) {
                    awaited = AwaitedTransactions { horizon: awaited.at, at: now, running };
                    // A command that may only read the ledger leaves the window open.
                    self.context
                        .ledger
                        .set_note(&self.context.trigger.name, NOTE, &stored::encode(&awaited))
                        .await
                        .ok();
                }
                (HELD_PAUSE, Some(awaited.horizon))
            }
        };
        *self.asked.lock().expect("no panic under the lock") = Some((Instant::now() + pause, horizon));
        Ok(horizon)
    }

    /// None if this user cannot see them.
    pub(super) async fn transactions(&self) -> Result<Option<Vec<String>>> {
        let session = &mut self.context.database.session().await?;
        match session.dialect().open_transactions(session).await {
            Err(error) if matches!(error.fault, FaultKind::Outage | FaultKind::Busy) => Err(error),
            found => Ok(found.unwrap_or_default()),
        }
    }

    async fn awaited(&self) -> Result<AwaitedTransactions> {
        let name = &self.context.trigger.name;
        let bytes = self.context.ledger.note(name, NOTE).await?;
        Ok(bytes.and_then(|bytes| stored::decode(&bytes, name).ok()).unwrap_or_default())
    }

    pub(super) async fn long_transaction(&self) -> Result<Option<Finding>> {
        let awaited = self.awaited().await?;
        if awaited.running.is_empty() || self.context.ledger.now().await? - awaited.at < LONG {
            return Ok(None);
        }
        let running = self.transactions().await?.unwrap_or_default();
        Ok(awaited.running.iter().find(|own| running.contains(own)).map(|name| {
            Finding::warning(format!(
                "the transaction {name} has been open for over an hour; it could still commit a row behind the cursor, so until it ends the ledger keeps a digest of every row that is sent"
            ))
        }))
    }
}
