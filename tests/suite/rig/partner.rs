//! A partner's API. `tests/peers/partner.py` says which files of the rig's steer it.

use std::process::Command;

use serde_json::Value;

use super::{Rig, Running, repository, until};

pub struct Partner<'a> {
    rig: &'a Rig,
    pub url: String,
    _server: Running,
}

impl<'a> Partner<'a> {
    pub fn start(rig: &'a Rig) -> Self {
        let mut command = Command::new(repository("target/peers/bin/python"));
        rig.write("port", "");
        let server = rig.spawn(command.arg(repository("tests/peers/partner.py")).current_dir(rig.path("")));
        until("the partner listens", || rig.read("port").ends_with('\n'));
        Self { rig, url: format!("http://127.0.0.1:{}", rig.read("port").trim()), _server: server }
    }

    pub fn requests(&self) -> Vec<Value> {
        let lines = self.rig.read("requests");
        lines
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The bodies that it has taken, for `format = json`.
    pub fn documents(&self) -> Vec<Value> {
        let taken = self.requests().into_iter().filter(|request| request["status"] == 200);
        taken.map(|request| serde_json::from_str(request["body"].as_str().unwrap()).unwrap()).collect()
    }
}
