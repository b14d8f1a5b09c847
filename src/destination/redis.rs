//! A connection to a Redis that takes writes, for a stream or a cache.

use std::collections::HashMap;
use std::path::Path;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, InfoDict, IntoConnectionInfo, RedisConnectionInfo, RedisError, TlsCertificates, Value,
};

use super::hosts::{CONNECT_TIMEOUT, first_host};
use crate::config::{BrokerAddress, BrokerProtocol, TlsMode, TlsSettings};
use crate::db::tls;
use crate::model::{Error, Result};

/// Its default, which is assumed where CONFIG is not allowed.
const MAX_BYTES: usize = 512 << 20;

pub struct RedisClient {
    pub connection: MultiplexedConnection,
    /// A larger value would cost the connection.
    pub max_bytes: usize,
}

impl RedisClient {
    pub async fn connect(address: &BrokerAddress, ca_file: Option<&Path>) -> Result<Self> {
        let BrokerProtocol::Redis { database } = address.protocol else { unreachable!("only Redis comes here") };
        let mut login = RedisConnectionInfo::default().set_db(database);
        if let Some(user) = &address.user {
            login = login.set_username(user);
        }
        if let Some(password) = &address.password {
            login = login.set_password(password.read().map_err(Error::setup)?.expose());
        }
        if address.is_tls {
            // The client sets up TLS itself. This gives it its cryptography, and names a file that cannot be read.
            let authority = ca_file.map(Into::into);
            tls::client_config(&TlsSettings { mode: TlsMode::VerifyFull, authority, ..TlsSettings::default() })?;
        }
        let scheme = if address.is_tls { "rediss" } else { "redis" };
        first_host(address, |host, port| Self::connect_to(format!("{scheme}://{host}:{port}"), &login, ca_file)).await
    }

    async fn connect_to(url: String, login: &RedisConnectionInfo, ca_file: Option<&Path>) -> Result<Self> {
        let address = url.as_str().into_connection_info().map_err(failed)?.set_redis_settings(login.clone());
        let client = match ca_file {
            Some(path) => redis::Client::build_with_tls(
                address,
                TlsCertificates { client_tls: None, root_cert: Some(std::fs::read(path)?) },
            ),
            None => redis::Client::open(address),
        };
        let timeouts =
            AsyncConnectionConfig::new().set_connection_timeout(Some(CONNECT_TIMEOUT)).set_response_timeout(None);
        let mut connection =
            client.map_err(failed)?.get_multiplexed_async_connection_with_config(&timeouts).await.map_err(failed)?;
        if is_read_only(&mut connection).await {
            return Err(Error::outage(format!("{url} is a replica, which takes no entries; name its primary")));
        }
        let mut limit = redis::cmd("CONFIG");
        let limit = limit.arg("GET").arg("proto-max-bulk-len").query_async::<(String, usize)>(&mut connection).await;
        Ok(Self { connection, max_bytes: limit.map_or(MAX_BYTES, |(_, bytes)| bytes) })
    }

    pub async fn ping(&mut self) -> Result<()> {
        redis::cmd("PING").exec_async(&mut self.connection).await.map_err(failed)
    }

    /// None if this user may not ask.
    pub async fn info(&mut self) -> Option<InfoDict> {
        redis::cmd("INFO").query_async(&mut self.connection).await.ok()
    }
}

async fn is_read_only(connection: &mut MultiplexedConnection) -> bool {
    if let Ok(info) = redis::cmd("INFO").arg("replication").query_async::<InfoDict>(connection).await {
        return info.get::<String>("slave_read_only").is_some_and(|flag| flag == "1");
    }
    // Any user may ask this.
    let hello = redis::cmd("HELLO").arg(2).query_async::<HashMap<String, Value>>(connection).await;
    hello.is_ok_and(|facts| facts.get("role") == Some(&Value::BulkString(b"replica".into())))
}

pub fn failed(error: RedisError) -> Error {
    Error::outage(error.to_string())
}
