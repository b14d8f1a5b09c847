use diesel_async::{AsyncMysqlConnection, SimpleAsyncConnection};
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts};

use crate::config::{Server, Tls, TlsMode};
use crate::db::error::{from_sqlstate, with_causes};
use crate::db::{Limits, tls};
use crate::model::{Error, Result};

pub(super) async fn dial(server: &Server) -> Result<Conn> {
    let socket = server.host.starts_with('/').then_some(&server.host);
    let options = OptsBuilder::default()
        .ip_or_hostname(&server.host)
        .tcp_port(server.port)
        .socket(socket)
        .db_name(server.database.as_ref())
        .user(server.user.as_ref())
        .pass(server.password.as_ref().map(|password| password.expose()))
        .client_found_rows(true)
        .stmt_cache_size(0)
        .prefer_socket(false);
    let secure =
        (server.tls.mode != TlsMode::Disable && socket.is_none()).then(|| ssl_options(&server.tls)).transpose()?;
    let mut result = Conn::new(options.clone().ssl_opts(secure.clone())).await;
    match (&result, server.tls.mode) {
        (Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)), TlsMode::Prefer | TlsMode::Allow) => {
            result = Conn::new(options).await
        }
        // The driver's own switch for passing over the host name has no effect. Asking for a name
        // that the certificate has comes to the same: its chain is checked again.
        (Err(error), TlsMode::VerifyCa) => {
            if let Some(name) = presented_name(&with_causes(error)) {
                result = Conn::new(
                    options.ssl_opts(secure.map(|secure| secure.with_danger_tls_hostname_override(Some(name)))),
                )
                .await;
            }
        }
        _ => {}
    }
    result.map_err(|error| explain(&error))
}

pub async fn connect(server: &Server, limits: Limits) -> Result<AsyncMysqlConnection> {
    let connection = dial(server).await?;
    let mut connection =
        AsyncMysqlConnection::try_from(connection).await.map_err(|error| Error::outage(with_causes(&error)))?;
    connection.batch_execute(&settings(limits)).await?;
    Ok(connection)
}

pub fn settings(limits: Limits) -> String {
    // REPEATABLE READ would lock gaps against the application's inserts. Diesel sets the zone to
    // UTC, which would change NOW() in the user's conditions and triggers. A sort must see the whole
    // of a long key, as a comparison does.
    let wait = limits.lock_wait.as_secs().max(1);
    format!(
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SET NAMES utf8mb4; SET max_sort_length = 8192, time_zone = DEFAULT, autocommit = 1, innodb_lock_wait_timeout = {wait}, lock_wait_timeout = {wait}
         /*!80003 , information_schema_stats_expiry = 0 */ /*M!100318 , in_predicate_conversion_threshold = 0 */")
}

fn ssl_options(tls: &Tls) -> Result<SslOpts> {
    let identity = tls
        .certificate
        .clone()
        .zip(tls.key.clone())
        .map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into()));
    let options = SslOpts::default().with_client_identity(identity);
    if !tls::verifies(tls) {
        return Ok(options.with_danger_accept_invalid_certs(true));
    }
    let roots = tls::authorities(tls)?.into_iter().map(|certificate| certificate.to_vec().into()).collect();
    Ok(options.with_root_certs(roots).with_disable_built_in_roots(true))
}

/// A name from rustls's "certificate is only valid for DnsName("db.example")".
fn presented_name(error: &str) -> Option<String> {
    let (_, names) = error.split_once("only valid for ")?;
    let (name, _) = names.split_once('(')?.1.split_once(')')?;
    Some(name.trim_matches('"').replace('*', "any"))
}

pub(super) fn explain(error: &mysql_async::Error) -> Error {
    match (error, with_causes(error)) {
        (mysql_async::Error::Server(error), _) => from_sqlstate(&error.state, &error.message),
        (mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer), _) => {
            Error::setup("the server does not offer TLS, which `ssl-mode` asks for")
        }
        (_, text) if text.contains("certificate") => Error::setup(text).advise("check `ssl-ca` and the host name"),
        (_, text) => Error::outage(crate::db::error::plainly(&text)),
    }
}
