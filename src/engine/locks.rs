//! Tells of rows that stay locked, and of who holds the lock. It takes no lock to find out.

use std::time::Duration;

use tokio::time::Instant;

use super::Runner;
use super::turn::NextTurn;
use super::watch::TriggerLoop;
use crate::db::Database;
use crate::ledger::{LockRow, millis, packed_keys};
use crate::model::{Key, Result};

/// A lock that is gone sooner is no news.
pub const LASTING: Duration = Duration::from_secs(3);
/// A locked row is tried again after this, if the interval is longer.
pub const RETRY: Duration = Duration::from_secs(5);
const RECORD_EVERY: Duration = Duration::from_secs(2);
const SHOWN_FOR: Duration = Duration::from_secs(15);

/// The rows that a trigger's claims have passed over.
#[derive(Default)]
pub struct SkippedLockedRows {
    /// In this turn.
    pub latest: Vec<Key>,
    /// At the end of a single run.
    pub left: Vec<Key>,
    /// In the turn before, and since when one of them has been.
    before: Option<(Vec<Key>, Instant)>,
    recorded: Option<Instant>,
}

/// After a turn. A row that is locked brings the next one forward.
pub async fn review(watch: &TriggerLoop, next: NextTurn) -> NextTurn {
    let is_through = matches!(next, NextTurn::Idle | NextTurn::CaughtUp);
    let mut locked = std::mem::take(&mut watch.memory().locked);
    let keys = std::mem::take(&mut locked.latest);
    if keys.is_empty() {
        if !is_through {
            watch.memory().locked = locked;
        } else if locked.recorded.is_some() {
            Box::pin(watch.ledger().forget_lock(watch.name())).await.ok();
        }
        return next;
    } else if watch.runner.once {
        let named = rows(if watch.trigger.may_hash_its_key() { &[] } else { &keys });
        tracing::warn!(trigger = watch.name(), "{named} left for the next run, as the application has a lock");
        watch.memory().locked.left = keys;
        return next;
    }
    let same = locked.before.take().filter(|(before, _)| keys.iter().any(|key| before.contains(key)));
    let since = same.map_or_else(Instant::now, |(_, since)| since);
    if since.elapsed() >= LASTING && locked.recorded.is_none_or(|at| at.elapsed() >= RECORD_EVERY) {
        let recorded = Box::pin(record(&watch.runner, watch.name(), watch.database(), &keys, since.elapsed())).await;
        if let (Ok(cause), None) = (recorded, locked.recorded.replace(Instant::now())) {
            tracing::warn!(trigger = watch.name(), "{cause}");
        }
    }
    watch.memory().locked = SkippedLockedRows { before: Some((keys, since)), ..locked };
    if is_through { NextTurn::Soon(RETRY) } else { next }
}

fn rows(keys: &[Key]) -> String {
    let named = Vec::from_iter(keys.iter().filter(|key| !key.0.is_empty()).take(5).map(Key::to_string));
    match named.len() {
        0 => "rows are".into(),
        1 => format!("the row {} is", named[0]),
        count => format!("the rows {}{} are", named.join(" "), if keys.len() > count { " …" } else { "" }),
    }
}

/// Returns what it has recorded as the cause.
pub async fn record(
    runner: &Runner,
    trigger: &str,
    database: &Database,
    keys: &[Key],
    lasted: Duration,
) -> Result<String> {
    // These are as their source has them.
    let may_be_secret = runner.config.triggers.get(trigger).is_some_and(|own| own.may_hash_its_key());
    let keys = if may_be_secret { &[] } else { keys };
    let cause = format!("{} locked; {}", rows(keys), holders(runner, trigger, database).await);
    let now = runner.ledger().now().await?;
    let lock = LockRow {
        trigger_name: trigger.into(),
        since: now - millis(lasted),
        expires_at: now + millis(SHOWN_FOR),
        cause: cause.clone(),
        row_keys: packed_keys(keys.iter()),
    };
    runner.ledger().note_lock(lock).await.map(|()| cause)
}

/// Who holds the lock, as far as the database tells.
pub async fn holders(runner: &Runner, trigger: &str, database: &Database) -> String {
    let asking = async {
        let mut session = database.session().await?;
        let table = runner.config.triggers.get(trigger).and_then(|trigger| trigger.table());
        match table.and_then(|table| session.dialect().lock_holders(&table.name)) {
            Some(query) => session.rows(query).await,
            None => Ok(Vec::new()),
        }
    };
    match asking.await.map(|rows| Vec::from_iter(rows.iter().flatten().map(|holder| holder.to_text().into_owned()))) {
        Ok(holders) if holders.is_empty() => "the database does not tell who holds the lock".into(),
        Ok(holders) => format!("the lock is held by {}", holders.join(" or ")),
        Err(error) => format!("who holds the lock cannot be seen: {error}"),
    }
}
