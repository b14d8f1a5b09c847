//! Keeps each row under a key in Redis. Where a row cannot be set, its entry is deleted: a miss is better than a stale hit.

mod keys;

use std::sync::Mutex;

use async_trait::async_trait;
use redis::Pipeline;

use super::hosts::CONNECT_TIMEOUT;
use super::payload::{BatchContents, PayloadLayout, PayloadSize};
use super::redis::{RedisClient, failed};
use super::{Destination, FiringRequest, FiringResult, report};
use crate::config::{CacheMode, CacheSettings};
use crate::model::{Change, ChangeIndexes, Error, Event, FaultKind, Finding, RefusedRow, Result};
use keys::CacheKeys;

/// Redis serves nobody else while it runs a transaction, so one takes no more changes than this, or bytes.
const MAX_CHANGES: usize = 1000;
const MAX_BYTES: u64 = 4 << 20;

pub struct CacheDestination {
    settings: CacheSettings,
    idle: Mutex<Vec<RedisClient>>,
}

/// The commands for some changes, which take effect together and in their order.
struct CacheTransaction {
    commands: Pipeline,
    size: PayloadSize,
    /// Why the last of the changes is bad, if it is.
    mistake: Option<Error>,
}

impl CacheDestination {
    pub fn new(settings: &CacheSettings) -> Self {
        Self { settings: settings.clone(), idle: Mutex::default() }
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<RedisClient>> {
        self.idle.lock().expect("no panic under the lock")
    }

    fn named(&self, error: impl std::fmt::Display) -> String {
        format!("{}: {error}", self.settings.address.origin)
    }

    async fn client(&self) -> Result<RedisClient> {
        let idle = self.idle().pop();
        if let Some(mut client) = idle
            && matches!(tokio::time::timeout(CONNECT_TIMEOUT, client.ping()).await, Ok(Ok(())))
        {
            return Ok(client);
        }
        let connected = RedisClient::connect(&self.settings.address, self.settings.ca_file.as_deref()).await;
        connected.map_err(|error| Error::new(error.fault, self.named(error)))
    }

    /// For the first of `places`, up to one that is bad.
    fn transaction(
        &self,
        contents: &BatchContents,
        keys: &[CacheKeys],
        places: &ChangeIndexes,
        max_value_bytes: usize,
    ) -> Result<CacheTransaction> {
        let mut all = CacheTransaction { commands: redis::pipe(), size: PayloadSize::default(), mistake: None };
        all.commands.atomic();
        contents.spool.replay(places, |place, change| {
            let value = || match contents.body(place)? {
                body if body.len() > max_value_bytes => Err(Error::rejected(format!(
                    "its value has {} bytes, and the server's proto-max-bulk-len is {max_value_bytes}",
                    body.len()
                ))),
                body => Ok(body),
            };
            match self.add(&mut all.commands, &keys[change.table], change, value) {
                Ok(bytes) => all.size.bytes += bytes as u64,
                Err(error) if error.fault == FaultKind::Rejected => all.mistake = Some(error),
                Err(error) => return Err(error),
            }
            all.size.rows += 1;
            Ok(all.mistake.is_none() && all.size.rows < MAX_CHANGES && all.size.bytes < MAX_BYTES)
        })?;
        Ok(all)
    }

    /// Returns the bytes of its value. Also after an error, the entries that it outdates are deleted.
    fn add(
        &self,
        commands: &mut Pipeline,
        keys: &CacheKeys,
        change: &Change,
        value: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<usize> {
        let old_key = keys.old_key(change);
        let new_key = (change.item.event != Event::Delete).then(|| keys.new_key(change)).transpose();

        let sets = self.settings.mode == CacheMode::Set && matches!((&old_key, &new_key), (Ok(_), Ok(Some(_))));
        let value = sets.then(value).transpose();
        let new = new_key.as_ref().ok().and_then(Option::as_ref);
        if let Some(old) = old_key.iter().flatten().find(|old| Some(*old) != new) {
            commands.del(old).ignore();
        }
        match (new, &value) {
            (Some(key), Ok(Some(value))) => {
                commands.cmd("SET").arg(key).arg(value).ignore();
                if let Some(ttl) = self.settings.ttl {
                    commands.arg("PX").arg(ttl.as_millis() as u64);
                }
            }
            (Some(key), _) => drop(commands.del(key).ignore()),
            (None, _) => {}
        }
        old_key.and(new_key).and(value).map(|value| value.map_or(0, |value| value.len()))
    }
}

#[async_trait]
impl Destination for CacheDestination {
    async fn check(&self, form: Option<&PayloadLayout>) -> Result<Vec<Finding>> {
        let keys = form.map(|form| CacheKeys::new(&self.settings, form)).transpose()?;
        let mut client = self.client().await?;
        client.ping().await.map_err(|error| Error::outage(self.named(error)))?;
        if client.info().await.is_some_and(|info| info.get("cluster_enabled") == Some(1)) {
            return Err(Error::setup(self.named("a cache cannot be a Redis cluster; name a single server")));
        }
        Ok(Vec::from_iter(keys.and_then(|keys| keys.remark(self.settings.mode))))
    }

    async fn send(&self, firing: &FiringRequest<'_>) -> Result<Vec<FiringResult>> {
        let contents = firing.contents;
        let mut keys = Vec::new();
        for (table, form) in contents.forms.iter().enumerate() {
            keys.push(CacheKeys::new(&self.settings, form)?);
            if self.settings.mode == CacheMode::Set {
                keys[table].spare_taken(firing, table).await?;
            }
        }
        let mut client = match firing.abort.run_until_cancelled(self.client()).await {
            Some(Ok(client)) => client,
            failed => return Ok(FiringResult::unreached(firing, failed.and_then(Result::err))),
        };
        let mut left = firing.places.clone();
        let mut taken = PayloadSize::default();
        let mut refused = Vec::new();
        let mut failure = Vec::new();
        while !left.is_empty() && refused.is_empty() && failure.is_empty() {
            let next = async {
                let transaction = self.transaction(contents, &keys, &left, client.max_bytes)?;
                firing.confirm_lease().await.map(|()| transaction)
            };
            let CacheTransaction { commands, size, mistake } = match next.await {
                Err(_) if taken.rows > 0 => break,
                next => next?,
            };
            let running = async {
                if commands.is_empty() {
                    Ok(())
                } else {
                    commands.exec_async(&mut client.connection).await.map_err(failed)
                }
            };
            match firing.in_time_or_unknown(running, |reason| self.named(reason)).await {
                Ok(()) => {
                    left.take(size.rows);
                    taken = PayloadSize { rows: taken.rows + size.rows, bytes: taken.bytes + size.bytes };
                    let error = mistake.map(|mistake| mistake.to_string());
                    refused.extend(error.is_some().then_some(RefusedRow { row: taken.rows, error, later: false }));
                }
                Err(answer) => failure = FiringResult::of(size, answer),
            }
        }
        if failure.is_empty() {
            self.idle().push(client);
        }
        let successes = (taken.rows > 0).then(|| FiringResult::of(taken, report::success_but(refused, taken.rows)));
        Ok(successes.into_iter().flatten().chain(failure).collect())
    }

    async fn close(&self) {
        self.idle().clear();
    }
}
