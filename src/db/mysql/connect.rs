use std::panic::AssertUnwindSafe;

use diesel_async::{AsyncMysqlConnection, SimpleAsyncConnection};
use futures_util::FutureExt;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, OptsBuilder};

use super::relay::TlsRelay;
use crate::config::{Host, HostRole, Secret, ServerSettings, TlsMode};
use crate::db::error::{from_sqlstate, with_causes};
use crate::db::hosts::HostState;
use crate::db::{HostChooser, TimeLimits};
use crate::model::{Error, Result};

pub(super) async fn dial(server: &ServerSettings, host: &Host) -> Result<Conn> {
    dial_with(server, host, OptsBuilder::default()).await
}

/// An event may be larger than the server's `max_allowed_packet`, as an update holds its row twice.
pub(super) async fn dial_for_binlog(server: &ServerSettings, host: &Host) -> Result<Conn> {
    dial_with(server, host, OptsBuilder::default().max_allowed_packet(Some(1 << 30))).await
}

async fn dial_with(server: &ServerSettings, host: &Host, options: OptsBuilder) -> Result<Conn> {
    let password = server.password_for(host).map_err(Error::setup)?;
    let options = options
        .ip_or_hostname(host.address_or_name())
        .tcp_port(host.port)
        .db_name(server.database.as_ref())
        .user(server.user.as_ref())
        .pass(password.as_ref().map(Secret::expose))
        .client_found_rows(true)
        .stmt_cache_size(0)
        .prefer_socket(false);
    let over_socket = |path: &str| options.clone().socket(Some(path)).enable_cleartext_plugin(server.allows_cleartext);
    if host.is_socket() {
        return sign_in(over_socket(&host.name)).await;
    }
    let relay = if server.tls.mode == TlsMode::Disable { None } else { TlsRelay::to(host, &server.tls).await? };
    let Some(relay) = relay else { return sign_in(options).await };
    let to_relay = match &relay.address.socket {
        Some(path) => over_socket(path),
        None => options
            .clone()
            .ip_or_hostname("127.0.0.1")
            .tcp_port(relay.address.port)
            .enable_cleartext_plugin(server.allows_cleartext),
    };
    let (relayed, signed_in) =
        tokio::join!(relay.start(password.as_ref().map_or("", Secret::expose)), sign_in(to_relay));
    match relayed {
        // As the mode allows, go on in plain text if the two sides share no TLS.
        Err(error) if server.tls.mode < TlsMode::Require && error.to_string().contains("TLS handshake") => {
            sign_in(options).await
        }
        // The driver knows why it left, and the relay knows why the server did.
        Err(error) if signed_in.as_ref().is_err_and(|own| own.fault == crate::model::FaultKind::Outage) => Err(error),
        _ => signed_in,
    }
}

async fn sign_in(options: OptsBuilder) -> Result<Conn> {
    // The driver panics where a method, such as PARSEC, gets no password.
    let connected = AssertUnwindSafe(Conn::new(options)).catch_unwind().await;
    connected
        .map_err(|_| Error::setup("the driver could not sign in; check that there is a password"))?
        .map_err(|error| explain(&error))
}

/// With the host that was chosen.
pub async fn connect(
    server: &ServerSettings,
    hosts: &HostChooser,
    limits: TimeLimits,
) -> Result<(AsyncMysqlConnection, Host)> {
    let reach = |host| async move {
        let mut connection = dial(server, host).await?;
        let is_read_only = server.role != HostRole::Any
            && connection
                .query_first("SELECT CAST(@@read_only AS CHAR) NOT IN ('0', 'OFF')")
                .await
                .map_err(|error| explain(&error))?
                == Some(true);
        Ok(((connection, host), HostState { is_standby: is_read_only, is_read_only }))
    };
    let (connection, host) = hosts.connect(server, limits, reach).await?;
    let mut connection =
        AsyncMysqlConnection::try_from(connection).await.map_err(|error| Error::outage(with_causes(&error)))?;
    connection.batch_execute(&settings(limits)).await?;
    Ok((connection, host.clone()))
}

pub fn settings(limits: TimeLimits) -> String {
    // REPEATABLE READ would lock gaps against the application's inserts. Diesel sets the zone to
    // UTC, which would change NOW() in the user's conditions and triggers. A sort must see the whole
    // of a long key, as a comparison does. Errors that share a state are told apart by their words.
    let wait = limits.lock_wait.as_secs().max(1);
    format!(
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SET NAMES utf8mb4; SET lc_messages = 'en_US', max_sort_length = 8192, time_zone = DEFAULT, autocommit = 1, innodb_lock_wait_timeout = {wait}, lock_wait_timeout = {wait}
         /*!80003 , information_schema_stats_expiry = 0 */ /*M!100318 , in_predicate_conversion_threshold = 0 */")
}

pub(super) fn explain(error: &mysql_async::Error) -> Error {
    const OTHERS: &str =
        "give it mysql_native_password, caching_sha2_password, ed25519 or parsec, or connect over ODBC or JDBC";
    match error {
        mysql_async::Error::Server(error) => from_sqlstate(&error.state, &error.message),
        mysql_async::Error::Driver(DriverError::UnknownAuthPlugin { name }) => {
            Error::setup(format!("this user signs in by `{name}`, which rowcall does not speak; {OTHERS}"))
        }
        mysql_async::Error::Driver(DriverError::MysqlOldPasswordDisabled) => {
            Error::setup(format!("this user signs in by `mysql_old_password`, which is unsafe; {OTHERS}"))
        }
        mysql_async::Error::Driver(DriverError::CleartextPluginDisabled) => Error::setup(
            "the server asks for the password as it is (`mysql_clear_password`); add `allowCleartextPasswords=true` to the URL, and connect by TLS or a socket",
        ),
        _ => Error::outage(crate::db::error::plainly(&with_causes(error))),
    }
}
