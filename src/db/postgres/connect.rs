use std::time::Duration;

use diesel_async::{AsyncPgConnection, SimpleAsyncConnection};
use tokio::sync::OnceCell;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, SimpleQueryMessage, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::{Server, TlsMode};
use crate::db::error::{from_sqlstate, with_causes};
use crate::db::{Limits, tls};
use crate::model::{Error, Result};

const LEAST_VERSION: u32 = 12;

type Link = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

#[derive(Default)]
pub struct Connector {
    /// Set once the server is known to give each client a session of its own.
    has_sessions: OnceCell<()>,
}

impl Connector {
    pub async fn connect(&self, server: &Server, limits: Limits) -> Result<AsyncPgConnection> {
        self.has_sessions.get_or_try_init(|| refuse_unsupported(server, limits)).await?;
        open(server, limits).await
    }
}

pub(super) async fn open(server: &Server, limits: Limits) -> Result<AsyncPgConnection> {
    let (client, link) = dial(server, limits).await?;
    let mut connection = AsyncPgConnection::try_from_client_and_connection(client, link)
        .await
        .map_err(|error| Error::outage(with_causes(&error)))?;
    connection.batch_execute(&settings(limits)).await?;
    // Makes the server drop a query that rowcall gave up on. Not every version and system can.
    connection.batch_execute("SET client_connection_check_interval = 5000").await.ok();
    Ok(connection)
}

pub fn settings(limits: Limits) -> String {
    let (hold, lock_wait) = (limits.hold.as_millis(), limits.lock_wait.as_millis());
    // Diesel sets the zone to UTC, which would change now() in the user's conditions and triggers.
    // The settings that older servers lack are set only where they exist.
    format!(
        "RESET TIME ZONE; SET DateStyle = ISO; SET extra_float_digits = 3; SET bytea_output = hex;
         SET lock_timeout = {lock_wait};
         SET idle_in_transaction_session_timeout = {hold};
         SET default_transaction_isolation = 'read committed';
         SELECT set_config(name, value, false)
         FROM (VALUES ('jit', 'off'), ('tcp_user_timeout', '{user_timeout}')) AS wanted (name, value)
         WHERE current_setting(name, true) IS NOT NULL",
        user_timeout = hold.max(5000),
    )
}

async fn dial(server: &Server, limits: Limits) -> Result<(Client, Link)> {
    let mut config = Config::new();
    config
        .host(&server.host)
        .port(server.port)
        .tcp_user_timeout(limits.silence)
        .keepalives_idle(limits.silence.max(Duration::from_secs(1)));
    config.application_name(server.application_name.as_deref().unwrap_or("rowcall"));
    server.database.as_ref().map(|database| config.dbname(database));
    server.user.as_ref().map(|user| config.user(user));
    server.password.as_ref().map(|password| config.password(password.expose()));
    if !server.options.is_empty() {
        config.options(server.options.join(" "));
    }
    let (first, second) = match server.tls.mode {
        _ if server.host.starts_with('/') => (SslMode::Disable, None),
        TlsMode::Disable => (SslMode::Disable, None),
        TlsMode::Allow => (SslMode::Disable, Some(SslMode::Require)),
        TlsMode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
        TlsMode::Require | TlsMode::VerifyCa | TlsMode::VerifyFull => (SslMode::Require, None),
    };
    let tls = MakeRustlsConnect::new(tls::client_config(&server.tls)?);
    let error = match config.ssl_mode(first).connect(tls.clone()).await {
        Ok(pair) => return Ok(pair),
        Err(error) => error,
    };
    // As libpq does, try the other way if the handshake failed or pg_hba.conf refused this one.
    let refused_this_way = error.code().is_some_and(|code| code.code() == "28000") || error.to_string().contains("TLS");
    match second.filter(|_| refused_this_way) {
        Some(mode) => config.ssl_mode(mode).connect(tls).await.map_err(|_| explain(&error)),
        None => Err(explain(&error)),
    }
}

fn explain(error: &tokio_postgres::Error) -> Error {
    let text = with_causes(error);
    match error.as_db_error() {
        Some(error) => from_sqlstate(error.code().code(), error.message()),
        None if text.contains("password missing") => {
            Error::setup("the server asks for a password; set `password` or `password-file`")
        }
        None if text.contains("certificate") => Error::setup(text).advise("check `sslrootcert` and the host name"),
        None => Error::outage(text),
    }
}

/// Refuses a server that is too old, and a pooler that shares sessions, before anything is set.
///
/// Such a pooler would mix up prepared statements between clients, and would pass
/// rowcall's session settings on to the application. It shows itself by serving two clients from
/// one server process, or one client from two.
async fn refuse_unsupported(server: &Server, limits: Limits) -> Result<()> {
    let client = async || {
        let (client, link) = dial(server, limits).await?;
        tokio::spawn(link);
        Ok::<_, Error>(client)
    };
    let first = client().await?;
    let version = first_value(&first, "SHOW server_version_num").await?.and_then(|number| number.parse::<u32>().ok());
    if let Some(major) = version.map(|number| number / 10_000).filter(|major| *major < LEAST_VERSION) {
        return Err(Error::setup(format!("the server is PostgreSQL {major}; upgrade it to {LEAST_VERSION} or later")));
    }
    let backend =
        async |client: &Client, before: &str| first_value(client, &format!("{before} SELECT pg_backend_pid()")).await;
    let mut seen = vec![backend(&first, "").await?];
    let compare = async {
        let second = client().await?;
        for _ in 0..3 {
            if seen.contains(&backend(&second, "BEGIN;").await?) {
                return Ok(true);
            }
            seen.push(backend(&first, "").await?);
            second.batch_execute("COMMIT").await.map_err(|error| explain(&error))?;
        }
        Ok::<_, Error>(seen.iter().any(|pid| *pid != seen[0]))
    };
    let mode = match tokio::time::timeout(limits.silence / 4, compare).await {
        Ok(Ok(true)) => "transaction",
        Ok(Err(error)) if error.to_string().contains("statement pooling") => "statement",
        // A server with no room for a second client has not mixed up two.
        _ => return Ok(()),
    };
    Err(Error::setup(format!(
        "this is a pooler in {mode} mode, such as PgBouncer, which shares sessions between clients; connect to the server itself, or to a pool in session mode"
    )))
}

async fn first_value(client: &Client, query: &str) -> Result<Option<String>> {
    let messages = client.simple_query(query).await.map_err(|error| explain(&error))?;
    Ok(messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
        _ => None,
    }))
}
