//! A broker of one test's own, which is read with other clients than rowcall's.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::server::{open_folder, repository};

pub struct Broker {
    kind: &'static str,
    folder: TempDir,
    pub url: String,
    /// Empty for Kafka, whose stand-in has no TLS.
    pub tls_url: String,
    #[cfg(feature = "kafka")]
    pub cluster: Option<rdkafka::mocking::MockCluster<'static, rdkafka::producer::DefaultProducerContext>>,
}

pub(super) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Broker {
    pub fn new(kind: &'static str) -> Self {
        let mut broker = Self {
            kind,
            folder: open_folder(),
            url: String::new(),
            tls_url: String::new(),
            #[cfg(feature = "kafka")]
            cluster: (kind == "kafka").then(|| rdkafka::mocking::MockCluster::new(1).unwrap()),
        };
        let urls = broker.start();
        let (url, tls_url) = urls.trim().split_once(' ').unwrap_or((&urls, ""));
        (broker.url, broker.tls_url) = (url.into(), tls_url.into());
        broker
    }

    pub fn authority(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn script(&self, action: &str) -> Command {
        let mut command = Command::new(repository("scripts/dev/broker"));
        command.args([action, self.kind]).arg(self.folder.path());
        command
    }

    /// Returns its URLs.
    pub fn start(&self) -> String {
        #[cfg(feature = "kafka")]
        if let Some(cluster) = &self.cluster {
            cluster.broker_up(1).unwrap();
            return format!("kafka://{}", cluster.bootstrap_servers());
        }
        output(&mut self.script("start"))
    }

    pub fn crash(&self) {
        #[cfg(feature = "kafka")]
        if let Some(cluster) = &self.cluster {
            return cluster.broker_down(1).unwrap();
        }
        output(&mut self.script("crash"));
    }

    /// Has RabbitMQ raise its memory alarm, or clear it.
    pub fn alarm(&self, is_raised: bool) {
        output(&mut self.script(if is_raised { "alarm" } else { "calm" }));
    }

    /// See `tests/peers/broker.py`.
    pub fn peer(&self, action: &str, topic: &str) -> String {
        output(
            Command::new("/usr/bin/python3").arg(repository("tests/peers/broker.py")).args([action, &self.url, topic]),
        )
    }

    pub fn declare(&self, topic: &str) {
        #[cfg(feature = "kafka")]
        if let Some(cluster) = &self.cluster {
            return cluster.create_topic(topic, 3, 1).unwrap();
        }
        self.peer("declare", topic);
    }

    /// Each with its `id`, `key`, `event`, `table` and `body`.
    pub fn messages(&self, topic: &str) -> Vec<Value> {
        let parsed =
            |lines: String| Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        let Some(address) = self.url.strip_prefix("kafka://") else { return parsed(self.peer("read", topic)) };
        let records = parsed(output(Command::new("kcat").args(["-C", "-e", "-q", "-J", "-b", address, "-t", topic])));
        let message = |record: Value| {
            let headers = record["headers"].as_array().unwrap().chunks(2);
            let headers =
                headers.map(|pair| (pair[0].as_str().unwrap().trim_start_matches("rowcall-"), pair[1].clone()));
            let message = Value::from_iter(headers.chain([("body", record["payload"].clone())]));
            assert_eq!(record["key"], message["key"]);
            message
        };
        records.into_iter().map(message).collect()
    }

    /// What Redis holds as a cache: each key's text.
    pub fn entries(&self) -> BTreeMap<String, String> {
        self.timed_entries().into_iter().map(|(key, (text, _))| (key, text)).collect()
    }

    /// Each with its milliseconds to live, or -1.
    pub fn timed_entries(&self) -> BTreeMap<String, (String, i64)> {
        serde_json::from_str(&self.peer("entries", "-")).unwrap()
    }

    /// The same, parsed.
    pub fn cached_rows(&self) -> BTreeMap<String, Value> {
        self.entries().into_iter().map(|(key, text)| (key, serde_json::from_str(&text).unwrap())).collect()
    }

    /// The bodies, for `format = json`.
    pub fn changes(&self, topic: &str) -> Vec<Value> {
        self.messages(topic)
            .iter()
            .map(|message| serde_json::from_str(message["body"].as_str().unwrap()).unwrap())
            .collect()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.script("crash").output().ok();
    }
}
