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
        let server = rig.spawn(
            command
                .env("NO_PROXY", "*")
                .env("no_proxy", "*")
                .arg(repository("tests/peers/partner.py"))
                .current_dir(rig.path("")),
        );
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

    /// Each as `PUT /orders/7 200`.
    pub fn calls(&self) -> Vec<String> {
        let call = |request: &Value| format!("{} {} {}", request["method"], request["path"], request["status"]);
        self.requests().iter().map(|request| call(request).replace('"', "")).collect()
    }

    /// From now on it keeps the rows that it gets, and begins with those in `orders`.
    pub fn keep_orders(&self, orders: &str) {
        self.rig.write("orders", orders);
    }

    /// By ID.
    pub fn orders(&self) -> serde_json::Map<String, Value> {
        serde_json::from_str(&self.rig.read("orders")).unwrap()
    }

    /// Starts the token server of `tests/peers/tokens.mjs`, whose tokens it wants from now on. Returns its token URL too.
    pub fn want_tokens(&self) -> (Running, String) {
        let rig = self.rig;
        let mut command = Command::new("node");
        command.arg(repository("tests/peers/tokens.mjs")).arg(repository("target/peers/"));
        let server = rig.spawn(command.current_dir(rig.path("")));
        until("the token server listens", || rig.read("token-port").ends_with('\n'));
        let url = format!("http://127.0.0.1:{}", rig.read("token-port").trim());
        rig.write("jwks", format!("{url}/jwks"));
        (server, format!("{url}/token"))
    }

    /// The bodies that it has taken, for `format = json`.
    pub fn documents(&self) -> Vec<Value> {
        let taken = self.requests().into_iter().filter(|request| request["status"] == 200);
        taken.map(|request| serde_json::from_str(request["body"].as_str().unwrap()).unwrap()).collect()
    }
}
