//! Redis Streams. A pipeline fails command by command.

use async_trait::async_trait;
use redis::{RedisError, Value};

use super::{BrokerClient, BrokerMessage, BrokerReply};
use crate::destination::redis::{RedisClient, failed};
use crate::model::{Error, Finding, Result};

#[async_trait]
impl BrokerClient for RedisClient {
    async fn is_alive(&mut self) -> bool {
        self.ping().await.is_ok()
    }

    async fn publish(&mut self, messages: &[BrokerMessage]) -> Result<Vec<BrokerReply>> {
        let mut pipeline = redis::Pipeline::with_capacity(messages.len());
        let max_bytes = self.max_bytes;
        let fits = |message: &BrokerMessage| message.body.len() <= max_bytes;
        for message in messages.iter().filter(|message| fits(message)) {
            pipeline.cmd("XADD").arg(&message.topic).arg("*");
            for (name, value) in message.headers() {
                pipeline.arg(name.trim_start_matches("rowcall-")).arg(value);
            }
            pipeline.arg("body").arg(&message.body[..]);
        }
        let replies: Vec<Value> = match pipeline.is_empty() {
            true => Vec::new(),
            false => pipeline.ignore_errors().query_async(&mut self.connection).await.map_err(failed)?,
        };
        let mut replies = replies.into_iter();
        let verdict = |message: &BrokerMessage| match fits(message).then(|| replies.next()) {
            Some(Some(Value::BulkString(_))) => Ok(BrokerReply::Taken),
            // It has become a replica. The next connection looks for the primary.
            Some(Some(Value::ServerError(error))) if error.code() == "READONLY" => Err(failed(error.into())),
            Some(Some(Value::ServerError(error))) => Ok(BrokerReply::Later(RedisError::from(error).to_string())),
            Some(_) => Err(Error::outage("XADD gave no entry's ID")),
            None => Ok(BrokerReply::Rejected(format!(
                "its message has {} bytes, and the server's proto-max-bulk-len is {max_bytes}",
                message.body.len()
            ))),
        };
        messages.iter().map(verdict).collect()
    }

    async fn check(&mut self, topic: Option<&str>) -> Result<Vec<Finding>> {
        self.ping().await?;
        if let Some(stream) = topic {
            let length = redis::cmd("XLEN").arg(stream).exec_async(&mut self.connection).await;
            if let Some(error) = length.err().filter(|error| error.code() != Some("NOPERM")) {
                return Err(Error::setup(format!("`{stream}` cannot be used as a stream: {error}")));
            }
        }
        let Some(info) = self.info().await else {
            return Ok(vec![Finding::note(
                "this user may not run INFO, so it is not known whether Redis keeps entries on disk",
            )]);
        };
        let starts = |name, start| info.get::<String>(name).is_some_and(|value| value.starts_with(start));
        let findings = [
            (
                starts("role", "slave"),
                Finding::error("this Redis is a replica, which takes no entries; name its primary"),
            ),
            (
                starts("cluster_enabled", "1"),
                Finding::warning("rowcall does not follow a cluster's redirections; name the node that has the stream"),
            ),
            (
                starts("aof_enabled", "0"),
                Finding::warning(
                    "Redis keeps nothing on disk between snapshots, so a restart loses entries; set `appendonly yes`",
                ),
            ),
            (
                starts("maxmemory_policy", "allkeys"),
                Finding::warning("Redis may evict the whole stream; set `maxmemory-policy noeviction`"),
            ),
        ];
        Ok(findings.into_iter().filter_map(|(is_so, finding)| is_so.then_some(finding)).collect())
    }
}
