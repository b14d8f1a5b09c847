//! Holds the keys that `docs/configuration.md` lists against those that the code reads.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::{Config, connection, trigger};

thread_local! {
    /// Each key that a section was asked for, with that section's prefix. A family's ends with a dot.
    pub(super) static ASKED: RefCell<BTreeSet<String>> = RefCell::default();
}

const CONNECTIONS: [&str; 3] = ["postgres://u@h/d", "mysql://u@h/d", "jdbc:h2:mem:d\nconnection.c.classpath = ."];
const SOURCES: [&str; 10] = [
    "table = a\nstatus-column = s\nstatus.failed = 9",
    "source = queue\ntable = a",
    "source = cursor\ntable = a",
    "source = compare\ntable = a",
    "source = query\nquery.sql = SELECT 1\nquery.after = SELECT 1",
    "source = shadow\ntable = a",
    "source = shadow\ntable = a\nshadow.managed = false\nshadow.table = b",
    "source = ring\ntable = a",
    "source = log\ntable = public.*",
    "source = log\ntable = a\nschedule = @daily\nmask.column = hash",
];
const DESTINATIONS: [&str; 9] = [
    "script = s\nformat = field",
    "http.url = https://h/\nhttp.oauth.token-url = https://h/\nhttp.cert-file = c\nformat = json",
    "http.url = https://h/\nhttp.aws-region = r\neach-row = true",
    "broker.url = amqps://h",
    "cache.url = rediss://h",
    "files.url = lake\nfiles.format = csv",
    "files.url = s3://bucket",
    "copy.connection = c",
    "keep = 1h",
];

/// With the prefix that the heading above it stands for.
fn listed_keys() -> Vec<String> {
    let mut prefix = "";
    let mut is_in_table = false;
    let mut keys = Vec::new();
    for line in include_str!("../../docs/configuration.md").lines() {
        match line {
            "## Connections" => prefix = "connection.c.",
            "## Triggers" => prefix = "trigger.t.",
            _ => is_in_table = line == "| Key | Default | Meaning |" || is_in_table && line.starts_with('|'),
        }
        let key = line.strip_prefix("| `").and_then(|rest| rest.split_once("` |")).filter(|_| is_in_table);
        keys.extend(key.map(|(key, _)| format!("{prefix}{}", key.to_lowercase())));
    }
    keys
}

#[test]
fn the_manual_lists_each_key_that_is_read_once_and_no_other() {
    let listed = listed_keys();
    let folder = tempfile::tempdir().unwrap();
    let load = |url: &str, own: &str, further: &str| {
        let own = String::from_iter(own.lines().map(|line| format!("trigger.t.{line}\n")));
        let text = format!("connection.c.url = {url}\ntrigger.t.connection = c\n{own}{further}");
        std::fs::write(folder.path().join("t.properties"), text).unwrap();
        Config::load(folder.path()).ok();
    };
    let plain = format!("{}\n{}", SOURCES[0], DESTINATIONS[0]);
    let by_source = SOURCES.map(|source| format!("{source}\n{}", DESTINATIONS[0]));
    let by_destination = DESTINATIONS.map(|destination| format!("{}\n{destination}", SOURCES[8]));
    let setups = by_source.iter().chain(&by_destination).map(|own| (CONNECTIONS[0], own));
    for (url, own) in setups.chain(CONNECTIONS.map(|url| (url, &plain))).chain([(CONNECTIONS[1], &by_source[8])]) {
        // Some keys are read only beside another.
        listed.iter().for_each(|key| load(url, own, &format!("{key} = a\n")));
    }
    let mut read = BTreeSet::from_iter(ASKED.take().iter().map(|key| key.replace("defaults.", "trigger.t.")));
    for (prefix, known) in [("trigger.t.", trigger::KEYS), ("connection.c.", connection::KEYS)] {
        let keys = known.iter().flat_map(|(_, keys)| keys.iter());
        read.extend(keys.map(|key| format!("{prefix}{}", key.trim_end_matches("NAME"))));
    }
    let is_listed = |key: &String| listed.iter().any(|own| own == key || key.ends_with('.') && own.starts_with(key));
    let unlisted = Vec::from_iter(read.iter().filter(|key| !is_listed(key)));
    let unread = Vec::from_iter(listed.iter().filter(|key| !read.contains(*key)));
    assert!(unlisted.is_empty() && unread.is_empty(), "not listed: {unlisted:?}; not read: {unread:?}");
    assert_eq!(BTreeSet::from_iter(&listed).len(), listed.len(), "a key is listed twice");
}
