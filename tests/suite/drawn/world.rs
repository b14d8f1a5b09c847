//! One seed at play: its databases, its runner, and the journal of its steps.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;

use super::runner::{self, Runner};
use super::setup::{Setup, pick};
use super::state::{self, Cell, State};
use super::tables::{Column, Table};
use super::types::{self, Type};
use crate::rig::{App, Broker, Engine, Lake, Rig, Way};

/// Acts on the table at that place. Returns None, having done nothing, where it does not apply.
pub type Step = fn(&mut World, usize) -> Option<()>;

/// A database, and a connection that reads it in UTC.
pub struct Database {
    pub reader: App,
    pub rig: Rig,
}

pub struct World {
    pub setup: Setup,
    pub random: Rng,
    pub is_mariadb: bool,
    pub types: Vec<Type>,
    pub tables: Vec<Table>,
    pub runner: Runner,
    /// The application's connection.
    app: App,
    pub source: Database,
    pub copy: Option<Database>,
    pub cache: Option<Broker>,
    pub lake: Option<Lake>,
    /// For all but a copy: when the step that last changed each cell began and ended.
    pub changed: HashMap<Cell, RangeInclusive<Timestamp>>,
    last_state: State,
    last_number: i64,
    journal: Vec<String>,
}

impl Database {
    fn new(engine: Engine) -> Self {
        let rig = Rig::new(engine, Way::Native, false);
        let mut reader = rig.app();
        reader.sql(rig.by_engine("", "SET TIME ZONE 'UTC'", "SET time_zone = '+00:00'"));
        Self { reader, rig }
    }

    pub fn name(&self) -> &str {
        self.rig.url.rsplit('/').next().unwrap()
    }
}

impl World {
    pub fn new(setup: Setup) -> Self {
        let mut world = Self::empty(setup);
        world.create_tables();
        world.configure();
        world
    }

    /// With one table, which has a column of each of the server's types.
    pub fn with_every_type(setup: Setup) -> Self {
        let mut world = Self::empty(setup);
        let mut table = world.draw_table("item");
        let columns = world.types.iter().enumerate().map(|(place, kind)| Column::new(&format!("c{place}"), *kind));
        table.columns.splice(3.., columns);
        table.partitions.clear();
        world.add_table(table);
        world.configure();
        world
    }

    fn empty(setup: Setup) -> Self {
        let engine = setup.engine;
        let source = Database::new(engine);
        let mut app = source.rig.app();
        app.sql(source.rig.by_engine("PRAGMA foreign_keys = ON", types::POSTGRES_OWN, "SET sql_mode = ''"));
        let is_mariadb = engine == Engine::Mysql && app.numbers("SELECT VERSION() LIKE '%MariaDB%'") == [1];
        Self {
            lake: setup.has_files.then(|| Lake::new(&source.rig, "folder")),
            setup,
            random: Rng::with_seed(setup.seed),
            is_mariadb,
            types: types::of_server(engine, is_mariadb, &mut app),
            tables: Vec::new(),
            runner: Runner::new(setup.sabotage),
            app,
            source,
            copy: setup.copy.map(Database::new),
            cache: setup.has_cache.then(|| Broker::new("redis")),
            changed: HashMap::new(),
            last_state: State::new(),
            last_number: 0,
            journal: Vec::new(),
        }
    }

    fn create_tables(&mut self) {
        let count = pick(&mut self.random, &[1, 2, 2, 3]);
        for name in ["item", "line", "note"].into_iter().take(count) {
            let mut table = self.draw_table(name);
            let on_delete = pick(&mut self.random, &["CASCADE", "CASCADE", "SET NULL"]);
            if let Some(parent) = self.tables.last_mut().filter(|_| self.random.u8(..4) > 0) {
                table.refer_to(parent, on_delete);
            }
            self.add_table(table);
        }
    }

    pub fn draw_table(&mut self, name: &str) -> Table {
        Table::draw(&mut self.random, name, self.setup.engine, self.is_mariadb, &self.types)
    }

    /// Creates it, with a few rows.
    pub fn add_table(&mut self, table: Table) {
        self.sql(&table.creation(self.setup.engine, self.tables.last().map_or("", |parent| &parent.name)));
        self.tables.push(table);
        self.insert(self.tables.len() - 1, 7);
    }

    fn configure(&mut self) {
        let connection = |name: &str, rig: &Rig| {
            Way::Native.settings(rig.engine, &rig.url).replace("/connection.db.", &format!("connection.{name}."))
        };
        let mut properties = format!("ledger.lease-seconds = 1\n{}", connection("db", self.rig()));
        properties.extend(self.copy.as_ref().map(|copy| connection("far", &copy.rig)));
        properties.extend(self.cache.as_ref().map(|cache| format!("defaults.cache.url = {}\n", cache.url)));
        properties
            .extend(self.lake.as_ref().map(|lake| format!("defaults.files.url = {}\n", lake.fetched().display())));
        for (name, table) in self.setup.triggers(&Vec::from_iter(self.tables.iter().map(|table| table.name.as_str()))) {
            properties.push_str(&self.setup.properties_of(&name, &table));
        }
        self.rig().write("t.properties", properties);
    }

    pub fn rig(&self) -> &Rig {
        &self.source.rig
    }

    pub fn is(&self, engine: Engine) -> bool {
        self.setup.engine == engine
    }

    /// One that was not given before, for a key, a version or a name.
    pub fn next_number(&mut self) -> i64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn note(&mut self, step: &str) {
        self.journal.push(format!("{:.12} {step:.900}", format!("{:.3}", Timestamp::now()).split_off(11)));
    }

    /// As the application, none of whose statements may fail.
    pub fn sql(&mut self, sql: &str) {
        self.note(sql);
        self.app.sql(sql);
    }

    /// The `n` of each row, as the application sees them.
    pub fn rows(&mut self, table: usize) -> Vec<i64> {
        self.app.numbers(&format!("SELECT n FROM {} ORDER BY n", self.tables[table].name))
    }

    pub fn any_row(&mut self, table: usize) -> Option<i64> {
        let rows = self.rows(table);
        self.random.choice(rows)
    }

    pub fn source_state(&mut self) -> State {
        state::of_source(&mut self.source.reader, self.setup.engine, &self.tables)
    }

    /// Does `work`, and notes which cells it changed.
    pub fn timed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let began = Timestamp::now();
        let result = work(self);
        let ended = Timestamp::now();
        if self.copy.is_none() {
            let state = self.source_state();
            self.changed
                .extend(state::differing(&self.last_state, &state).into_iter().map(|cell| (cell, began..=ended)));
            self.last_state = state;
        }
        result
    }

    pub fn take_some(&mut self, steps: &[Step], count: RangeInclusive<usize>) {
        for _ in 0..self.random.usize(count) {
            self.timed(|world| {
                while world.try_one(steps).is_none() {}
                world.refill();
            });
            // So that the runner meets the steps now one by one, and now many at once.
            std::thread::sleep(Duration::from_millis(pick(&mut self.random, &[0, 0, 0, 10, 60])));
        }
    }

    pub fn try_one(&mut self, steps: &[Step]) -> Option<()> {
        let table = self.random.usize(..self.tables.len());
        pick(&mut self.random, steps)(self, table)
    }

    /// The audit deletes nothing while its source is empty, so no table is left so.
    fn refill(&mut self) {
        for table in 0..self.tables.len() {
            if self.rows(table).len() < 3 {
                self.insert(table, 3);
            }
        }
    }

    pub fn perhaps_kill(&mut self) {
        self.runner.keep_up(&self.source.rig);
        let step = pick(&mut self.random, &["leased", "claimed", "ran", "recorded", "settled"]);
        match self.random.u8(..8) {
            0 => {
                self.note("-- the runner is killed, and stays down for this round");
                self.runner.kill();
            }
            1 => {
                self.note("-- the runner is killed and started");
                self.runner.start(&self.source.rig, "");
            }
            2 => {
                self.note(&format!("-- the runner is killed, and the next one dies at `{step}`"));
                self.runner.start(&self.source.rig, &format!("{step}:kill"));
            }
            _ => {}
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = runner::logs(self.rig());
            let last_logs = &logs[logs.ceil_char_boundary(logs.len().saturating_sub(8000))..];
            eprintln!("=== {:?}\n{}\n--- the runners\n{last_logs}", self.setup, self.journal.join("\n"));
        }
        self.runner.kill();
        if self.is(Engine::Postgres) {
            // A database cannot be dropped while its slot is read.
            let end_readers = "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots
                WHERE active AND database = current_database()";
            self.source.reader.try_sql(end_readers).ok();
        }
    }
}
