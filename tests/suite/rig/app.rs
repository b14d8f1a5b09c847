//! The application's connection, through drivers that share no code of rowcall's.

use std::sync::LazyLock;
use std::time::Duration;

use mysql_async::prelude::Queryable;
use rusqlite::types::ValueRef;
use tokio::runtime::Runtime;
use tokio_postgres::SimpleQueryMessage;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

pub type Rows = Vec<Vec<Option<String>>>;
type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

pub enum App {
    Sqlite(rusqlite::Connection),
    Postgres(tokio_postgres::Client),
    Mysql(mysql_async::Conn),
    Java(super::java::Connection),
    #[cfg(feature = "odbc")]
    Odbc(super::odbc::Connection),
}

impl App {
    pub fn try_connect(url: &str) -> Outcome<Self> {
        #[cfg(feature = "odbc")]
        if let Some(text) = url.strip_prefix("odbc:") {
            return Ok(Self::Odbc(super::odbc::Connection::open(text)?));
        }
        if let Some(path) = url.strip_prefix("sqlite:") {
            let connection = rusqlite::Connection::open(path)?;
            connection.busy_timeout(Duration::from_secs(20))?;
            connection
                .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF")?;
            Ok(Self::Sqlite(connection))
        } else if url.starts_with("jdbc:") {
            Ok(Self::Java(super::java::Connection::open(url)?))
        } else if url.starts_with("postgres") {
            let (client, link) = RUNTIME.block_on(tokio_postgres::connect(url, tokio_postgres::NoTls))?;
            RUNTIME.spawn(link);
            Ok(Self::Postgres(client))
        } else {
            let options = mysql_async::OptsBuilder::from_opts(mysql_async::Opts::from_url(url)?).prefer_socket(false);
            Ok(Self::Mysql(RUNTIME.block_on(mysql_async::Conn::new(options))?))
        }
    }

    pub fn connect(url: &str) -> Self {
        Self::try_connect(url).unwrap_or_else(|error| panic!("connecting to {url}: {error}"))
    }

    /// Runs a SELECT, or any other statements.
    pub fn try_sql(&mut self, sql: &str) -> Outcome<Rows> {
        Ok(match self {
            Self::Sqlite(connection) if !sql.starts_with("SELECT") => {
                connection.execute_batch(sql).map(|()| Vec::new())?
            }
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare(sql)?;
                let count = statement.column_count();
                let rows = statement
                    .query_map([], |row| (0..count).map(|place| row.get_ref(place).map(sqlite_text)).collect())?;
                rows.collect::<Result<_, _>>()?
            }
            Self::Postgres(client) => {
                let messages = RUNTIME.block_on(client.simple_query(sql)).map_err(|error| format!("{error:?}"))?;
                let rows = messages.iter().filter_map(|message| match message {
                    SimpleQueryMessage::Row(row) => {
                        Some((0..row.len()).map(|place| row.get(place).map(String::from)).collect())
                    }
                    _ => None,
                });
                rows.collect()
            }
            Self::Java(connection) => connection.sql(sql)?,
            #[cfg(feature = "odbc")]
            Self::Odbc(connection) => connection.sql(sql)?,
            Self::Mysql(connection) => {
                let rows: Vec<mysql_async::Row> = RUNTIME.block_on(connection.query(sql))?;
                rows.iter().map(|row| (0..row.len()).map(|place| row.get(place).unwrap()).collect()).collect()
            }
        })
    }

    #[track_caller]
    pub fn sql(&mut self, sql: &str) -> Rows {
        match self.try_sql(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql:.400}"),
        }
    }

    /// The first column, with -1 for NULL.
    #[track_caller]
    pub fn numbers(&mut self, sql: &str) -> Vec<i64> {
        self.sql(sql).iter().map(|row| row[0].as_ref().map_or(-1, |text| text.parse().unwrap())).collect()
    }
}

fn sqlite_text(value: ValueRef) -> Option<String> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes).into()),
    }
}
