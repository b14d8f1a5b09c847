//! A folder, a bucket or a container of one test's own, which DuckDB reads.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;
use tempfile::TempDir;

use super::broker::output;
use super::server::{open_folder, repository};
use super::{Rig, Rows};

pub struct Lake {
    /// `folder`, `s3` or `az`.
    kind: &'static str,
    folder: TempDir,
    endpoint: String,
}

/// One row of a Parquet file, as DuckDB spells it.
#[derive(Debug, Deserialize)]
pub struct LakeRow {
    pub file: String,
    pub types: BTreeMap<String, String>,
    pub values: BTreeMap<String, Option<String>>,
}

impl LakeRow {
    /// `-` for NULL.
    pub fn get(&self, column: &str) -> &str {
        self.values.get(column).and_then(Option::as_deref).unwrap_or("-")
    }

    pub fn sequence(&self) -> i64 {
        self.get("_sequence").parse().unwrap()
    }

    #[cfg(feature = "failpoints")]
    pub fn table(&self) -> &str {
        self.file.split('/').next().unwrap().rsplit('.').next().unwrap()
    }
}

fn peer(arguments: &[&str]) -> String {
    let mut command = Command::new(repository("target/peers/bin/python"));
    output(command.arg(repository("tests/peers/lake.py")).args(arguments).env("NO_PROXY", "*").env("no_proxy", "*"))
}

impl Lake {
    /// Gives the rig's commands the store's keys.
    pub fn new(rig: &Rig, kind: &'static str) -> Self {
        let mut lake = Self { kind, folder: open_folder(), endpoint: String::new() };
        if kind != "folder" {
            lake.endpoint = lake.start().trim().into();
            peer(&["create", kind, &lake.endpoint]);
        }
        rig.set_variable("AWS_ACCESS_KEY_ID", "admin");
        rig.set_variable("AWS_SECRET_ACCESS_KEY", "secret-of-the-store");
        rig.set_variable("AZURE_STORAGE_ACCOUNT", "shop");
        rig.set_variable("AZURE_STORAGE_KEY", "c2VjcmV0LW9mLXRoZS1zdG9yZQ==");
        lake
    }

    pub fn settings(&self) -> String {
        match self.kind {
            "folder" => format!("script\nfiles.url = {}\n", self.local().display()),
            kind => format!("script\nfiles.url = {kind}://lake/raw\nfiles.endpoint = {}\n", self.endpoint),
        }
    }

    fn local(&self) -> PathBuf {
        self.folder.path().join("raw")
    }

    fn server(&self, action: &str) -> Command {
        let mut command = Command::new(repository("scripts/dev/store"));
        command.args([action, self.kind]).arg(self.folder.path().join("server"));
        command
    }

    /// Returns its URL.
    pub fn start(&self) -> String {
        if self.kind != "folder" {
            return output(&mut self.server("start"));
        }
        std::fs::remove_file(self.local().join(".incomplete")).unwrap();
        String::new()
    }

    /// A folder gets a file in the way of its writer.
    pub fn stop(&self) {
        if self.kind != "folder" {
            return drop(output(&mut self.server("crash")));
        }
        let incomplete = self.local().join(".incomplete");
        std::fs::create_dir_all(self.local()).unwrap();
        while std::fs::write(&incomplete, "").is_err() {
            std::fs::remove_dir_all(&incomplete).ok();
        }
    }

    /// A folder that has all its files.
    pub fn fetched(&self) -> PathBuf {
        if self.kind != "folder" {
            peer(&["fetch", self.kind, &self.endpoint, self.folder.path().to_str().unwrap()]);
        }
        self.local()
    }

    /// Their paths within it, in order.
    pub fn files(&self) -> Vec<String> {
        let root = self.fetched();
        let mut files = Vec::new();
        let mut folders = vec![root.clone()];
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
                match path.is_dir() {
                    _ if path.ends_with(".incomplete") => {}
                    true => folders.push(path),
                    false => files.push(path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned()),
                }
            }
        }
        files.sort();
        files
    }

    /// In the order of `_sequence`.
    pub fn rows(&self) -> Vec<LakeRow> {
        let lines = peer(&["rows", self.fetched().to_str().unwrap()]);
        let mut rows = Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<LakeRow>(line).unwrap()));
        rows.sort_by_key(LakeRow::sequence);
        rows
    }

    /// Each as `insert 7 tea`, for the columns `id` and `item`.
    pub fn changes(&self) -> Vec<String> {
        self.rows().iter().map(|row| ["_event", "id", "item"].map(|column| row.get(column)).join(" ")).collect()
    }

    pub fn query(sql: &str) -> Rows {
        serde_json::from_str(&peer(&["query", sql])).unwrap()
    }
}

impl Drop for Lake {
    fn drop(&mut self) {
        if self.kind != "folder" {
            self.server("crash").output().ok();
        }
    }
}
