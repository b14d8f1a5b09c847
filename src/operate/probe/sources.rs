//! Fires a trigger of each source on a scratch table, with a ledger and a script of its own.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;

use super::fine;
use super::scratch::{ScratchTables, named};
use crate::config::{Config, SourceSettings, Trigger};
use crate::db::sample::UserTrigger;
use crate::db::{Select, sql};
use crate::engine::{self, ProcessState, RunMode, Runner};
use crate::ledger::{HistoryFilter, StoredDiagnosis};
use crate::model::{Error, Finding, Result, Severity, Value};
use crate::source::{self, Source};

pub struct SourceProbe {
    pub step: &'static str,
    /// Ends the names of its table and its trigger.
    suffix: &'static str,
    settings: &'static str,
    /// Those that must arrive as the table has them.
    columns: &'static [&'static str],
}

const ITEM: &[&str] = &["id", "item"];
/// Where rowcall does not write to the table, and so never sets off the touch trigger.
const ALL: &[&str] = &["id", "item", "touched"];

pub const PLAIN: [SourceProbe; 4] = [
    SourceProbe {
        step: "a status column",
        suffix: "_s",
        settings: "table = {table}\nstatus-column = status",
        columns: ITEM,
    },
    SourceProbe { step: "a queue", suffix: "_q", settings: "table = {table}\nsource = queue", columns: ITEM },
    SourceProbe {
        step: "a cursor",
        suffix: "_c",
        settings: "table = {table}\nsource = cursor\ncursor.columns = id\ncursor.start = beginning",
        columns: ITEM,
    },
    SourceProbe {
        step: "a query",
        suffix: "_u",
        settings: "source = query\nquery.sql = SELECT id, item FROM {table} WHERE status = 1 ORDER BY id\nquery.after = UPDATE {table} SET status = 0 WHERE ?id",
        columns: ITEM,
    },
];

pub const INSTALLED: [SourceProbe; 3] = [
    SourceProbe {
        step: "installing marks",
        suffix: "_m",
        settings: "table = {table}\nstatus-column = mark\nevents = insert, update",
        columns: ITEM,
    },
    SourceProbe {
        step: "installing a shadow",
        suffix: "_h",
        settings: "table = {table}\nsource = shadow\nevents = insert, update, delete",
        columns: ALL,
    },
    SourceProbe {
        step: "installing a ring",
        suffix: "_r",
        settings: "table = {table}\nsource = ring\nring.size = 16\nring.head-table = {table}_n\nring.buffer-table = {table}_b",
        columns: ALL,
    },
];

/// One trial under way.
struct SourceProbeRun<'a> {
    trial: &'a SourceProbe,
    scratch: &'a ScratchTables,
    table: String,
    runner: Arc<Runner>,
    trigger: Arc<Trigger>,
}

impl SourceProbe {
    /// With `touch`, it installs what the source needs beside that database trigger.
    pub async fn run(&self, scratch: &ScratchTables, touch: Option<UserTrigger>) -> Result<Finding> {
        let table = scratch.create(self.suffix, ", item VARCHAR(40), touched INTEGER").await?;
        let folder = tempfile::tempdir()?;
        let config = Arc::new(self.configure(scratch, &table, folder.path())?);
        let runner = Runner::new(config.clone(), &ProcessState::new(&config), RunMode::UntilDrained);
        let run = SourceProbeRun { trial: self, scratch, trigger: config.triggers[&table].clone(), table, runner };
        let Some(touch) = touch else {
            run.inserts(&[1, 2]).await?;
            run.inserts(&[3]).await?;
            run.fire(&[]).await?;
            return Ok(fine("three new rows arrived, each once"));
        };
        if let Some(warning) = scratch.add_trigger(&run.table, touch).await? {
            return Ok(warning);
        }
        let source = source::of(&run.trigger, &config, &run.runner.databases, &run.runner.process.ledger);
        let proven = run.installed(&*source).await;
        let removed = run.uninstall(&*source).await;
        proven
            .and(removed)
            .map(|()| fine("beside a touch trigger, inserts and an update arrived with their last values"))
    }

    fn configure(&self, scratch: &ScratchTables, table: &str, folder: &Path) -> Result<Config> {
        let connection = &scratch.database.settings;
        let common =
            format!("connection = {}\nformat = json\nscript = /bin/sh\nargs = -c 'cat >>delivered'", connection.name);
        let settings = self.settings.replace("{table}", table);
        let lines: String =
            common.lines().chain(settings.lines()).map(|line| format!("trigger.{table}.{line}\n")).collect();
        // The real connection, with its password, is never written to a file.
        std::fs::write(
            folder.join("probe.properties"),
            format!("connection.{}.url = sqlite:none\n{lines}", connection.name),
        )?;
        let mut config = Config::load(folder).map_err(|problems| Error::setup(problems.to_string()))?;
        config.connections.insert(connection.name.clone(), connection.clone());
        Ok(config)
    }
}

impl SourceProbeRun<'_> {
    async fn installed(&self, source: &dyn Source) -> Result<()> {
        source.installer().install().await?.try_out(&self.scratch.database).await?;
        if matches!(self.trigger.source, SourceSettings::Ring(_)) {
            engine::reposition(&self.runner, &self.trigger, None).await?;
        }
        if let Some(problem) = source.diagnose(&StoredDiagnosis::default()).await?.messages(Severity::Error).next() {
            return Err(Error::setup(problem));
        }
        self.inserts(&[1, 2]).await?;
        self.scratch.run(&format!("UPDATE {} SET item = 'coffee' WHERE id = 1", self.table)).await?;
        self.fire(&[1]).await?;
        self.fire(&[]).await
    }

    async fn uninstall(&self, source: &dyn Source) -> Result<()> {
        let mut plan = source.installer().uninstall().await?;
        plan.undelivered = None;
        let removed = plan.try_out(&self.scratch.database).await;
        removed.map_err(|error| error.advise(format!("drop by hand what is named after {}", self.table)))
    }

    async fn inserts(&self, ids: &[i64]) -> Result<()> {
        for id in ids {
            let statement =
                format!("INSERT INTO {} (id, status, item, touched) VALUES ({id}, 1, 'tea', 0)", self.table);
            self.scratch.run(&statement).await?;
        }
        self.fire(ids).await
    }

    /// Only these rows may arrive, and the last that is said of each must be what the table holds.
    async fn fire(&self, ids: &[i64]) -> Result<()> {
        let mut wanted = self.rows().await?;
        wanted.retain(|row| ids.iter().any(|id| id.to_string() == row[0]));
        if !engine::poll_once(&self.runner, &self.trigger).await? {
            let history =
                self.runner.process.ledger.history(&HistoryFilter { limit: 1, ..HistoryFilter::default() }).await?;
            return Err(Error::setup(format!(
                "the firing failed: {}",
                history.first().map(crate::ledger::Firing::cause).unwrap_or_default()
            )));
        }
        let mut arrived = self.take_delivered()?;
        // The touch trigger's update may be a change of its own.
        if matches!(self.trigger.source, SourceSettings::Shadow(_) | SourceSettings::Ring(_)) {
            arrived = arrived.chunk_by(|one, next| one[0] == next[0]).filter_map(|same| same.last().cloned()).collect();
        }
        match arrived == wanted && wanted.len() == ids.len() {
            true => Ok(()),
            false => Err(Error::setup(format!("the script got {arrived:?}, and not {wanted:?}"))),
        }
    }

    async fn rows(&self) -> Result<Vec<Vec<String>>> {
        let (mut session, table) = self.scratch.open(&self.table).await?;
        let columns: Vec<_> =
            self.trial.columns.iter().map(|name| named(&table, name).cloned()).collect::<Result<_>>()?;
        let rows = session
            .select(&Select::new(&table, &columns, sql!("1 = 1")).order(Some(columns[0].reference.clone())))
            .await?;
        Ok(rows.iter().map(|row| row.iter().map(|value: &Value| value.to_text().into()).collect()).collect())
    }

    fn take_delivered(&self) -> Result<Vec<Vec<String>>> {
        let path = self.runner.config.folder.join("delivered");
        let payloads = std::fs::read_to_string(&path).unwrap_or_default();
        std::fs::write(path, "")?;
        let cell = |change: &Json, name: &str| {
            let found = change["row"].as_object()?.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?.1;
            Some(found.as_str().map_or(found.to_string(), String::from))
        };
        let changes = serde_json::Deserializer::from_str(&payloads).into_iter::<Vec<Json>>().flatten().flatten();
        Ok(changes
            .map(|change| self.trial.columns.iter().map(|name| cell(&change, name).unwrap_or_default()).collect())
            .collect())
    }
}
