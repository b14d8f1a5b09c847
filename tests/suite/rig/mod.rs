//! A folder, a fresh database and a recording script, for one test.

#[macro_use]
mod cases;
mod app;
mod broker;
mod given;
mod java;
mod lake;
#[cfg(feature = "odbc")]
mod odbc;
mod partner;
mod pooler;
mod process;
mod proxy;
mod received;
mod server;
mod way;

use std::cell::{Cell as Counter, RefCell};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub use app::{App, Rows};
pub use broker::Broker;
pub use lake::{Lake, LakeRow};
pub use partner::Partner;
pub use process::{Ended, Running, is_alive, until};
pub use proxy::{Line, Proxy};
pub use received::{Cell, Firing, Row, parse, text};
pub use server::{PrivateServer, free_port, repository, shared_folder};
pub use way::{Engine, Way};

/// Keeps each payload and environment. `$in` is the payload, and a file named `hold` holds the script.
const RECORDER: &str = r#"#!/bin/sh
f=firings/$ROWCALL_FIRING_ID n=1000
while [ -e "$f.env" ]; do n=$((n + 1)) f=firings/${ROWCALL_FIRING_ID}_$n; done
in=$f.in
env >"$f.env"; cat >"$f.part" && mv "$f.part" "$in" || exit 1
while [ -e hold ]; do sleep 0.02; done
"#;

/// Rejects a payload that holds the word `bad`, with the exit code that follows.
pub const REJECT_BAD: &str = "grep -q bad \"$in\" && echo 'cannot take this' && exit";

pub struct Rig {
    pub engine: Engine,
    pub way: Way,
    pub optimistic: bool,
    /// The application's URL.
    pub url: String,
    app: RefCell<Option<App>>,
    /// Databases to drop at the end.
    made: RefCell<Vec<String>>,
    server: String,
    runs: Counter<u32>,
    /// What its commands have in their environment.
    variables: RefCell<Vec<(&'static str, String)>>,
    folder: TempDir,
}

impl Rig {
    pub fn new(engine: Engine, way: Way, optimistic: bool) -> Self {
        let server =
            if matches!(engine, Engine::Postgres | Engine::Mysql) { server::shared_url(engine) } else { String::new() };
        let folder = server::open_folder();
        let mut rig = Self {
            engine,
            way,
            optimistic,
            url: String::new(),
            app: RefCell::default(),
            made: RefCell::default(),
            server,
            runs: Counter::new(0),
            variables: RefCell::default(),
            folder,
        };
        rig.url = rig.new_database();
        std::fs::create_dir(rig.path("firings")).unwrap();
        rig.script("");
        rig
    }

    /// Moves to a server of its own, which the test may crash.
    pub fn on_private_server(&mut self) -> Option<PrivateServer> {
        self.on_private_server_with("")
    }

    /// `options` are for MySQL's command line.
    pub fn on_private_server_with(&mut self, options: &'static str) -> Option<PrivateServer> {
        let server = matches!(self.engine, Engine::Postgres | Engine::Mysql)
            .then(|| PrivateServer::new(self.engine, options))?;
        self.drop_databases();
        self.server.clone_from(&server.url);
        self.url = self.new_database();
        self.made.borrow_mut().clear();
        Some(server)
    }

    /// Returns its URL.
    pub fn new_database(&self) -> String {
        self.new_database_with("")
    }

    pub fn move_to(&mut self, url: String) {
        self.url = url;
        self.reconnect();
    }

    /// A new database, no ledger and no firings.
    pub fn start_afresh(&mut self) {
        self.move_to(self.new_database());
        self.forget_state();
    }

    /// No ledger and no firings.
    pub fn forget_state(&self) {
        self.forget_firings();
        for side_file in ["", "-wal", "-shm"] {
            std::fs::remove_file(self.path(&format!("rowcall-ledger.db{side_file}"))).ok();
        }
    }

    pub fn new_database_with(&self, options: &str) -> String {
        let name = format!("t{:016x}", fastrand::u64(..));
        if self.engine == Engine::Sqlite {
            return format!("sqlite:{}", self.path(&format!("{name}.db")).display());
        } else if self.engine.is_java() {
            return java::url(self.engine, &name);
        } else if self.engine == Engine::Given {
            self.drop_databases();
            return given::url();
        }
        App::connect(&self.administration()).sql(&format!("CREATE DATABASE {name} {options}"));
        self.made.borrow_mut().push(name.clone());
        format!("{}/{name}", self.server)
    }

    fn administration(&self) -> String {
        format!("{}/{}", self.server, self.engine.name())
    }

    fn drop_databases(&self) {
        self.app.take();
        if self.engine == Engine::Given && !self.url.is_empty() {
            given::empty(&self.url);
        }
        for name in self.made.take() {
            let force = if self.engine == Engine::Postgres { " WITH (FORCE)" } else { "" };
            App::try_connect(&self.administration())
                .and_then(|mut app| app.try_sql(&format!("DROP DATABASE {name}{force}")))
                .ok();
        }
    }

    pub fn is_native(&self) -> bool {
        self.way == Way::Native
    }

    pub fn speaks(&self, vendor: &str) -> bool {
        self.engine.vendor().as_deref() == Some(vendor)
    }

    /// The type of a date with its time of day.
    pub fn timestamp(&self) -> &'static str {
        if self.speaks("sqlserver") { "DATETIME2" } else { "TIMESTAMP" }
    }

    /// The one of three spellings that is this database's.
    pub fn by_engine<T>(&self, sqlite: T, postgres: T, mysql: T) -> T {
        match self.engine {
            Engine::Sqlite => sqlite,
            Engine::Postgres => postgres,
            Engine::Mysql => mysql,
            other => panic!("this test has no spelling for {other:?}"),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
    }

    /// Through a process of its own: a file that this one had open for writing while another test
    /// forks could not be run.
    pub fn executable(&self, name: &str, content: &str) {
        self.write("draft", content);
        assert!(Command::new("cp").args(["draft", "copy"]).current_dir(self.folder.path()).status().unwrap().success());
        std::fs::set_permissions(self.path("copy"), std::fs::Permissions::from_mode(0o755)).unwrap();
        std::fs::rename(self.path("copy"), self.path(name)).unwrap();
    }

    /// The recording script, which succeeds unless `body` exits.
    pub fn script(&self, body: &str) {
        self.executable("script.sh", &format!("{RECORDER}{body}\n: >\"$f.ok\"\n"));
    }

    /// Another connection of the application's.
    pub fn app(&self) -> App {
        App::connect(&self.url)
    }

    /// After the server was restarted.
    pub fn reconnect(&self) {
        self.app.take();
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> Rows {
        self.app.borrow_mut().get_or_insert_with(|| self.app()).sql(sql)
    }

    #[track_caller]
    pub fn numbers(&self, sql: &str) -> Vec<i64> {
        self.app.borrow_mut().get_or_insert_with(|| self.app()).numbers(sql)
    }

    /// The table `orders`, with a row for each status, numbered from 1.
    pub fn orders(&self, statuses: &[i64]) {
        self.sql("CREATE TABLE orders (id INTEGER NOT NULL PRIMARY KEY, item VARCHAR(200), status INTEGER)");
        self.sql("CREATE INDEX orders_status ON orders (status)");
        self.insert("orders", (1..).zip(statuses).map(|(id, status)| format!("({id}, 'tea', {status})")));
    }

    pub fn insert(&self, table: &str, rows: impl IntoIterator<Item = String>) {
        let at_once = if self.engine == Engine::Given && self.speaks("oracle") { 1 } else { 200 };
        for rows in rows.into_iter().collect::<Vec<_>>().chunks(at_once) {
            self.sql(&format!("INSERT INTO {table} VALUES {}", rows.join(", ")));
        }
    }

    pub fn statuses(&self) -> Vec<i64> {
        self.statuses_by("id")
    }

    pub fn statuses_by(&self, key: &str) -> Vec<i64> {
        self.numbers(&format!("SELECT status FROM orders ORDER BY {key}"))
    }

    #[track_caller]
    pub fn until_statuses(&self, wanted: &[i64]) {
        until(&format!("the statuses are {:.200}", format!("{wanted:?}")), || self.statuses() == wanted);
    }

    /// The status trigger `t` on `orders`, for all events. See `configure`.
    pub fn trigger(&self, settings: &str) {
        let claim = if self.optimistic { "claim = optimistic" } else { "" };
        self.configure(&format!(
            "table = orders\nstatus-column = status\nevents = insert, update, delete\n{claim}\n{settings}"
        ));
    }

    /// Writes the properties, with the connection `db`. A key is under `trigger.t.` unless it
    /// starts with `/`. A later line replaces an earlier one, and a key alone removes it.
    pub fn configure(&self, settings: &str) {
        let base = format!(
            "{}\n/ledger.lease-seconds = 3\nconnection = db\nscript = script.sh\ninterval = 0.05\nretry-max-delay = 0.2",
            self.way.settings(self.engine, &self.url)
        );
        let mut lines: Vec<(String, &str)> = Vec::new();
        for line in base.lines().chain(settings.lines()).map(str::trim).filter(|line| !line.is_empty()) {
            let (key, value) = line.split_once('=').map_or((line, None), |(key, value)| (key.trim(), Some(value)));
            let key = key.strip_prefix('/').map_or_else(|| format!("trigger.t.{key}"), String::from);
            lines.retain(|(known, _)| *known != key);
            lines.extend(value.map(|value| (key, value)));
        }
        self.write("t.properties", lines.iter().map(|(key, value)| format!("{key} ={value}\n")).collect::<String>());
    }

    pub fn set_variable(&self, name: &'static str, value: &str) {
        self.variables.borrow_mut().push((name, value.into()));
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rowcall"));
        command
            .args(args)
            .envs(self.variables.borrow().iter().cloned())
            .env("NO_PROXY", "*")
            // As under cron.
            .env("LC_ALL", "C")
            .env("ROWCALL_CONFIG", self.folder.path())
            .current_dir(self.folder.path());
        command
    }

    pub fn rowcall(&self, args: &[&str]) -> Ended {
        self.command(args).output().unwrap().into()
    }

    pub fn once(&self) -> Ended {
        self.rowcall(&["run", "--once"])
    }

    pub fn start(&self) -> Running {
        self.spawn(&mut self.command(&["run"]))
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        Running::start(command, self.path(&format!("runner-{}.log", self.runs.replace(self.runs.get() + 1))))
    }

    /// Starts a runner, and returns once its first script has the payload and is being held.
    pub fn start_held(&self) -> Running {
        let before = self.firings().len();
        self.write("hold", "");
        let runner = self.start();
        self.until_firings(before + 1);
        runner
    }

    pub fn release(&self) {
        self.remove("hold");
    }

    pub fn firings(&self) -> Vec<Firing> {
        Firing::all_in(&self.path("firings"))
    }

    pub fn forget_firings(&self) {
        std::fs::remove_dir_all(self.path("firings")).unwrap();
        std::fs::create_dir(self.path("firings")).unwrap();
    }

    #[track_caller]
    pub fn until_firings(&self, count: usize) {
        until(&format!("{count} scripts have started"), || self.firings().len() >= count);
    }

    /// The rows of the scripts that succeeded.
    pub fn delivered(&self) -> Vec<Row> {
        self.firings().iter().filter(|firing| firing.succeeded).flat_map(Firing::rows).collect()
    }

    /// Like `delivered`, for `format = json`.
    pub fn changes(&self) -> Vec<serde_json::Value> {
        let payloads = self.firings().into_iter().filter(|firing| firing.succeeded);
        payloads.flat_map(|firing| serde_json::from_str::<Vec<serde_json::Value>>(&firing.payload).unwrap()).collect()
    }

    /// What `status` says of the first trigger.
    pub fn report(&self) -> serde_json::Value {
        self.rowcall(&["status", "--json"]).json()[0].take()
    }

    pub fn lines(&self) -> Vec<String> {
        self.delivered().iter().map(Row::line).collect()
    }

    pub fn ids(&self) -> Vec<i64> {
        self.delivered().iter().map(Row::id).collect()
    }

    pub fn sorted_ids(&self) -> Vec<i64> {
        let mut ids = self.ids();
        ids.sort_unstable();
        ids
    }

    /// The IDs of each firing, whatever its end.
    pub fn batches(&self) -> Vec<Vec<i64>> {
        self.firings().iter().map(Firing::ids).collect()
    }

    /// The default ledger.
    pub fn ledger(&self) -> App {
        App::connect(&format!("sqlite:{}", self.path("rowcall-ledger.db").display()))
    }

    pub fn leases(&self) -> i64 {
        self.ledger().numbers("SELECT COUNT(*) FROM rowcall_lease")[0]
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.drop_databases();
    }
}

/// The settings that put a worker in front of the recording script.
pub fn as_worker() -> String {
    format!("worker = true\nscript = /usr/bin/python3\nargs = {}\n", repository("tests/peers/worker.py").display())
}

pub fn numbered(count: i64) -> Vec<i64> {
    (1..=count).collect()
}

/// For the random tests. `ROWCALL_SEED` chooses another.
pub fn seed() -> u64 {
    std::env::var("ROWCALL_SEED").map_or(1, |seed| seed.parse().expect("ROWCALL_SEED is a number"))
}
