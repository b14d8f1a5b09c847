//! What every destination does alike.

use std::collections::BTreeMap;

use super::{ALL, Watched, on_each};
use crate::rig::{App, Broker, Lake, LakeRow, Partner, Rig};

broker_cases!([http, copy, cache, files]: every_source_reaches_it_through_an_outage_and_past_a_row_that_is_too_large);

enum Sink<'a> {
    Broker(&'a Broker),
    Cache(&'a Broker),
    Files(Lake),
    Http(Partner<'a>),
    /// With the URL of its database.
    Copy(String),
}

impl Sink<'_> {
    fn settings(&self, watched: &Watched) -> String {
        match self {
            Self::Broker(broker) => {
                broker.declare(watched.source);
                format!("broker.url = {}\nbroker.topic = {}\nformat = json", broker.url, watched.source)
            }
            Self::Cache(redis) => {
                redis.peer("flush", "-");
                format!("cache.url = {}\ncache.key = order:{{{{ row.id }}}}", redis.url)
            }
            // No row is too large for a file.
            Self::Files(lake) => lake.settings() + "max-row-bytes = 1 MiB",
            Self::Http(partner) => {
                watched.write("requests", "");
                format!("http.url = {}\neach-row = true\nformat = json", partner.url)
            }
            Self::Copy(url) => {
                App::connect(url).sql(
                    "CREATE TABLE orders (id int PRIMARY KEY, item varchar(9), customer int, stamp int, status int)",
                );
                format!("/connection.far.url = {url}\ncopy.connection = far\ncopy.table = orders")
            }
        }
    }

    /// Runs `act` while it takes nothing.
    fn while_down(&self, watched: &Watched, act: impl Fn()) {
        match self {
            Self::Broker(broker) | Self::Cache(broker) => {
                broker.crash();
                act();
                broker.start();
            }
            Self::Files(lake) => {
                lake.stop();
                act();
                lake.start();
            }
            Self::Http(_) => {
                watched.write("down", "");
                act();
                watched.remove("down");
            }
            Self::Copy(url) => {
                let mut holder = App::connect(url);
                holder.sql("BEGIN; LOCK TABLE orders");
                act();
                holder.sql("COMMIT");
            }
        }
    }

    /// The last item that it got for each ID.
    fn state(&self, watched: &Watched) -> Vec<String> {
        let changes = match self {
            Self::Broker(broker) => broker.changes(watched.source),
            Self::Cache(redis) => {
                redis.cached_rows().into_values().map(|row| serde_json::json!({ "row": row })).collect()
            }
            Self::Files(lake) => {
                let change = |row: &LakeRow| serde_json::json!({ "row": { "id": row.get("id").parse::<i64>().unwrap(), "item": row.get("item") } });
                lake.rows().iter().map(change).collect()
            }
            Self::Http(partner) => partner.documents(),
            Self::Copy(url) => {
                return App::connect(url)
                    .sql("SELECT id || ' ' || item FROM orders ORDER BY id")
                    .into_iter()
                    .flatten()
                    .flatten()
                    .collect();
            }
        };
        let last =
            BTreeMap::from_iter(changes.iter().map(|change| (change["row"]["id"].as_i64(), &change["row"]["item"])));
        last.iter().map(|(id, item)| format!("{} {}", id.unwrap(), item.as_str().unwrap())).collect()
    }
}

fn every_source_reaches_it_through_an_outage_and_past_a_row_that_is_too_large(rig: Rig, kind: &'static str) {
    let broker =
        (!["http", "copy", "files"].contains(&kind)).then(|| Broker::new(if kind == "cache" { "redis" } else { kind }));
    on_each(rig, &ALL, |watched| {
        let sink = match (&broker, kind) {
            (Some(redis), "cache") => Sink::Cache(redis),
            (Some(broker), _) => Sink::Broker(broker),
            (None, "files") => Sink::Files(Lake::new(watched, "folder")),
            (None, "http") => Sink::Http(Partner::start(watched)),
            (None, _) => Sink::Copy(watched.new_database()),
        };
        watched.set(&format!("script\npark = true\nmax-attempts = 1\n{}", sink.settings(watched)));
        watched.put(1..=3, "tea");
        // A broker takes seconds to start, and what the engine does of an outage is the same for every source.
        if broker.is_none() || watched.source == "shadow" {
            sink.while_down(watched, || drop(watched.once().exits(1).says("try-later").never_says("secret")));
            assert_eq!(watched.parked(), 0);
        }
        watched.rowcall(&["check"]).exits(0);
        watched.once().exits(0);
        assert_eq!(sink.state(watched), ["1 tea", "2 tea", "3 tea"]);

        // Kafka's stand-in has no limit. The brokers' own tests make it refuse.
        if kind != "kafka" {
            watched.put([1], "jam");
            watched.put([2], &"x".repeat(1_100_000));
            watched.put([3, 4], "jam");
            watched.once().exits(1).never_says("xxxx");
            assert_eq!(watched.parked(), 1);
            // A cache has no entry, rather than a stale one.
            let state = ["1 jam", "2 tea", "3 jam", "4 jam"].into_iter();
            assert_eq!(sink.state(watched), Vec::from_iter(state.filter(|row| kind != "cache" || *row != "2 tea")));
        }
    });
}
