//! The engines, and the ways that rowcall reaches them.

use super::given;
use super::java::{JARS, MIMIC, PASSWORD, USER};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    Mysql,
    H2,
    Hsqldb,
    Derby,
    /// These four go through the driver in `tests/peers/Mimic.java`.
    H2AsSqlServer,
    H2AsOracle,
    H2AsDb2,
    H2AsAccess,
    /// The server that `ROWCALL_TEST_URL` names.
    Given,
}

impl Engine {
    pub fn name(self) -> &'static str {
        ["sqlite", "postgres", "mysql", "h2", "hsqldb", "derbyclient", "h2", "h2", "h2", "h2", "given"][self as usize]
    }

    /// Its dialect, if it is or plays one of the vendors' engines.
    pub fn vendor(self) -> Option<String> {
        match self {
            Self::H2AsSqlServer => Some("sqlserver".into()),
            Self::H2AsOracle => Some("oracle".into()),
            Self::H2AsDb2 => Some("db2".into()),
            Self::H2AsAccess => Some("access".into()),
            Self::Given => Some(given::dialect()),
            _ => None,
        }
    }

    pub fn is_java(self) -> bool {
        !matches!(self, Self::Sqlite | Self::Postgres | Self::Mysql | Self::Given)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Native,
    Odbc,
    /// With the dialect `generic`, which reads the catalog through the driver.
    OdbcGeneric,
    Jdbc,
    /// As its URL says.
    Given,
}

impl Way {
    /// The settings of the connection `db`, for the database at the application's `url`.
    pub fn settings(self, engine: Engine, url: &str) -> String {
        let lines = match engine.vendor() {
            _ if self == Self::Given => given::settings(),
            Some(vendor) => format!(
                "url = {}\nclasspath = {JARS}/h2.jar:{}\ndriver = Mimic\nuser = {USER}\npassword = {PASSWORD}",
                url.replace("jdbc:", &format!("jdbc:mimic:{vendor}:")),
                *MIMIC
            ),
            None => self.lines(engine, url),
        };
        lines.lines().map(|line| format!("/connection.db.{line}\n")).collect()
    }

    fn lines(self, engine: Engine, url: &str) -> String {
        let parsed = url::Url::parse(url).unwrap();
        let (port, name) = (parsed.port().unwrap_or(0), parsed.path());
        let (user, password) = if engine.is_java() {
            (USER, PASSWORD)
        } else {
            (parsed.username(), parsed.password().unwrap_or_default())
        };
        let server =
            format!("Server=127.0.0.1;Port={port};Database={};UID={user};PWD={password}", name.trim_start_matches('/'));
        let jdbc = |url: &str, jar: &str| {
            format!("url = {url}\nclasspath = {JARS}/{jar}.jar\nuser = {user}\npassword = {password}")
        };
        let lines = match (self, engine) {
            (Self::Native, Engine::Sqlite) => format!("url = {url}"),
            (Self::Native, Engine::Postgres) => format!("url = {url}?sslmode=disable"),
            (Self::Native, _) => format!("url = {url}?ssl-mode=DISABLED"),
            (Self::Jdbc, Engine::Postgres) => {
                jdbc(&format!("jdbc:postgresql://127.0.0.1:{port}{name}?sslmode=disable"), "postgresql")
            }
            (Self::Jdbc, _) => jdbc(url, engine.name()),
            (_, Engine::Sqlite) => format!("url = odbc:Driver=SQLite3;Database={name}"),
            (_, Engine::Postgres) => format!("url = odbc:Driver={{PostgreSQL Unicode}};{server};SSLmode=disable"),
            _ => format!("url = odbc:Driver={{MariaDB Unicode}};{server}"),
        };
        if self == Self::OdbcGeneric { lines + "\ndialect = generic" } else { lines }
    }
}
