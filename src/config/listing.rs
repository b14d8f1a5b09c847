//! A trigger's settings as listings show them. No secret is among them.

use serde_json::{Value, json};

use super::rules::TableRule;
use super::{ColumnAction, CopyMode, DeliveryGuarantee, DestinationSettings, Schedule, SourceSettings, Trigger};
use crate::model::{Event, Identifier, Outcome};

impl Trigger {
    pub fn settings(&self) -> Value {
        let table = self.table();
        let mut script = None;
        let mut http = None;
        let mut broker = None;
        let mut copy = None;
        match &self.destination {
            DestinationSettings::Script(settings) => script = Some(settings),
            DestinationSettings::Http(settings) => http = Some(settings),
            DestinationSettings::Broker(settings) => broker = Some(settings),
            DestinationSettings::Copy(settings) => copy = Some(settings),
            DestinationSettings::Cache(_)
            | DestinationSettings::Files(_)
            | DestinationSettings::Journal(_)
            | DestinationSettings::Holder(_) => {}
        }
        let listed = Vec::from_iter(self.source.table_list().iter().map(ToString::to_string));
        let mut all = json!({
            "name": self.name,
            "source": self.source.name(),
            "connection": self.connection,
            "table": table.map(|table| table.name.to_string()).or((!listed.is_empty()).then(|| listed.join(","))),
            "status_column": self.status().map(|status| status.column.to_string()),
            "events": Vec::from_iter(self.events.iter().chain(self.sends_schema.then_some(&Event::Schema))),
            "interval": self.schedule.is_none().then(|| seconds(self.interval)),
            "wake": self.wake,
            "end_option": self.end_option,
            "script": script.map(|script| &script.name),
            "args": script.map(|script| &script.shown_args),
            "env": script.map(|script| script.env.iter().map(|(name, _)| name).collect::<Vec<_>>()),
            "run_as": script.map(|script| &script.run_as),
            "url": http.map(|http| &http.origin),
            "headers": http.map(|http| http.headers.iter().map(|(name, _)| name).collect::<Vec<_>>()),
            "timeout": self.timeout.map(seconds),
            "format": (copy.is_none() && self.journal().is_none() && self.holder().is_none() && self.destination.files().is_none()).then(|| self.shaping.format_name()),
            "columns": table.and_then(|table| table.columns.as_deref()).map(names),
            "key_columns": table.and_then(|table| table.key_columns.as_deref()).map(names),
            "watch_columns": self.capture.watch_columns.as_deref().map(names),
            "on_drift": (self.source.has_database_triggers() || self.log().is_some()).then_some(self.capture.on_drift).or(copy.map(|copy| copy.on_drift)),
            "install_definer": self.capture.definer.as_ref().map(ToString::to_string),
            "install_replicated": self.capture.replicated,
            "where": table.and_then(|table| table.filter.as_ref()).or(self.rules.filter.as_ref()),
            "order_by": table.and_then(|table| table.order_by.as_ref()),
            "store_in_memory": self.store_in_memory,
            "max_rows": self.max_rows.unwrap_or(0),
            "max_bytes": self.max_bytes,
            "inline_limit": self.shaping.inline_limit,
            "concurrency": self.concurrency,
            "delivery": self.delivery,
            "park": self.parks(),
            "max_attempts": self.max_attempts,
            "retry_max_delay": seconds(self.retry_max_delay),
            "log_level": self.log_level,
            "enabled": self.enabled,
            "owner": self.owner,
            "description": self.description,
        });
        let listed_as = |outcome| http.map(|http| http.statuses.meaning(outcome)).filter(|all| !all.is_empty());
        let sending = json!({
            "schedule": self.schedule.as_ref().map(Schedule::shown),
            "warn_after": seconds(self.warn_after),
            "worker": script.map(|script| script.is_worker),
            "http_report": http.map(|http| http.has_report),
            "http_method": http.map(|http| http.method.as_str()),
            "http_methods": http.filter(|http| http.by_event.iter().any(|own| own.method.is_some())).map(|http| {
                Value::from_iter(Event::ALL.map(|event| (event.name(), http.method_for(event).as_str())))
            }),
            "http_oauth": http.and_then(|http| http.oauth.as_ref()).map(|oauth| json!({
                "url": oauth.origin, "client_id": oauth.client_id, "scope": oauth.scope,
            })),
            "http_accept": listed_as(Outcome::Success),
            "http_reject": listed_as(Outcome::BadData),
            "http_retry": listed_as(Outcome::TryLater),
            "http_signed": http.map(|http| !http.signing_keys.is_empty()),
            "broker": broker.map(|broker| json!({
                "url": broker.address.origin, "topic": broker.topic.shown(),
                "exchange": Some(&broker.exchange).filter(|exchange| !exchange.is_empty()),
            })),
            "cache": self.destination.cache().map(|cache| json!({
                "url": cache.address.origin, "key": cache.key.shown(), "mode": cache.mode, "ttl": cache.ttl.map(seconds),
            })),
            "files": self.destination.files().map(|files| json!({
                "url": files.place.shown(), "format": files.format, "compression": files.compression,
                "max_wait": seconds(files.max_wait), "max_bytes": files.max_bytes,
            })),
            "copy": copy.map(|copy| json!({
                "connection": copy.connection,
                "table": copy.table.as_ref().map(ToString::to_string),
                "audit": self.audit_period().map(seconds),
                "repair": copy.repair,
                "mode": Some(copy.mode).filter(|mode| *mode != CopyMode::Mirror),
                "indexes": copy.has_indexes.then_some(true),
            })),
            "from": self.followed().map(|capture| &capture.name),
            "watches_for": self.holder().map(|holder| &holder.name),
            "keep": self.journal().map(|journal| seconds(journal.keep)),
            "keep_bytes": self.journal().map(|journal| journal.max_bytes),
            "each_row": self.each_row,
            "order_key": Some(names(&self.order_key)).filter(|names| !names.is_empty()),
            "max_rate": self.max_rate,
            "max_row_bytes": self.max_row_bytes,
        });
        let related = self.shaping.related.iter().map(|related| {
            let on = related
                .on
                .as_ref()
                .map(|on| Vec::from_iter(on.iter().map(|(theirs, own)| format!("{theirs} = {own}"))));
            let table = related.table.to_string();
            let columns = related.columns.as_deref().map(names);
            json!({ "name": related.name, "table": table, "on": on, "columns": columns, "order_by": related.order_by, "watch": related.is_watched.then_some(true) })
        });
        let shaping = json!({
            "template": self.shaping.template.as_ref().map(|template| &template.name),
            "metadata": self.shaping.has_metadata.then_some(true),
            "json_nested": self.shaping.nests_json.then_some(true),
            "related": Some(Vec::from_iter(related)).filter(|related| !related.is_empty()),
        });
        for further in [sending, shaping, self.rule_settings(), self.source_settings()] {
            if let (Value::Object(all), Value::Object(further)) = (&mut all, further) {
                all.extend(further);
            }
        }
        all
    }

    fn rule_settings(&self) -> Value {
        let rules = &self.rules;
        let (excluded, masked): (Vec<_>, Vec<_>) =
            rules.columns.iter().partition(|rule| rule.action == ColumnAction::Exclude);
        let of_table = |rule: &TableRule| {
            json!({
                "table": rule.table.0.to_string(), "where": rule.filter, "columns": rule.columns.as_deref().map(names),
                "key_columns": rule.key_columns.as_deref().map(names), "watch_columns": rule.watch_columns.as_deref().map(names),
                "events": rule.events, "copy_table": rule.copy_table.as_ref().map(ToString::to_string),
            })
        };
        let unless_empty = |all: Vec<Value>| Some(all).filter(|all| !all.is_empty());
        json!({
            "exclude_tables": unless_empty(rules.excluded_tables.iter().map(|(_, table)| json!(table.0.to_string())).collect()),
            "exclude_columns": unless_empty(excluded.iter().map(|rule| json!(rule.subject())).collect()),
            "masks": unless_empty(masked.iter().map(|rule| json!({ "column": rule.subject(), "mask": rule.action.to_string() })).collect()),
            "tables": unless_empty(rules.tables.iter().map(of_table).collect()),
        })
    }

    fn source_settings(&self) -> Value {
        let name = |name: &Option<Identifier>| name.as_ref().map(ToString::to_string);
        match &self.source {
            SourceSettings::Queue(queue) => json!({ "queue": { "event_column": name(&queue.event_column) } }),
            SourceSettings::Cursor(cursor) => json!({ "cursor": {
                "columns": cursor.columns.as_deref().map(names), "start": cursor.start.shown(),
                "late_window": seconds(cursor.late_window), "table": cursor.control.as_ref().map(ToString::to_string),
            }}),
            SourceSettings::Compare(compare) => json!({ "compare": { "start": compare.start.shown() } }),
            SourceSettings::Query(query) => json!({ "key_columns": query.key_columns.as_deref().map(names), "query": {
                "sql": query.sql, "after": query.after, "on_failure": query.on_failure,
                "isolation": query.isolation, "independent": query.independent,
            }}),
            SourceSettings::Shadow(shadow) => json!({ "shadow": {
                "table": shadow.shadow.to_string(), "managed": shadow.managed, "when": shadow.when,
                "sequence_column": name(&shadow.sequence_column), "event_column": name(&shadow.event_column),
                "table_column": name(&shadow.table_column), "polled_column": name(&shadow.polled_column),
                "old_prefix": shadow.old_prefix,
            }}),
            SourceSettings::Ring(ring) => json!({ "ring": {
                "head_table": ring.head.to_string(), "buffer_table": ring.buffer.to_string(), "task": ring.table.is_none(),
                "connection": ring.connection, "start": ring.start.shown(), "on_overrun": ring.on_overrun,
            }}),
            SourceSettings::Log(log) => {
                json!({ "log": { "slot": log.slot, "publication": log.publication, "server_id": log.server_id } })
            }
            SourceSettings::Follower(_) => Value::Null,
            SourceSettings::Status(status) => {
                let values = status.values;
                let [insert, update, delete] = status.values.waiting;
                json!({
                    "claim": status.claim,
                    "status": {
                        "unmodified": values.unmodified, "waiting_insert": insert, "waiting_update": update,
                        "waiting_delete": delete, "deleted": values.deleted, "failed": values.failed,
                    },
                })
            }
        }
    }

    /// Where its rows go, in a few words.
    pub fn receiver(&self) -> String {
        match &self.destination {
            DestinationSettings::Script(script) => script.name.clone(),
            DestinationSettings::Http(http) => http.origin.clone(),
            DestinationSettings::Broker(broker) => broker.address.origin.clone(),
            DestinationSettings::Cache(cache) => format!("a cache on {}", cache.address.origin),
            DestinationSettings::Files(files) => format!("files in {}", files.place.shown()),
            DestinationSettings::Copy(copy) => format!("a copy on {}", copy.connection),
            DestinationSettings::Journal(_) => "a journal".into(),
            DestinationSettings::Holder(settings) => format!("the trigger {}", settings.holder.name),
        }
    }

    /// From where to where, in a few words.
    pub fn route(&self) -> String {
        let destination = self.receiver();
        let source = self.followed().map_or(self.source.name().into(), |capture| format!("from {}", capture.name));
        format!("{} ({source}) → {destination}", self.table_name()).trim_start().into()
    }

    /// What becomes of the rows of a firing that is ended.
    pub fn fate_of_interrupted_rows(&self) -> &'static str {
        match self.delivery {
            DeliveryGuarantee::AtLeastOnce => "wait again",
            DeliveryGuarantee::AtMostOnce => "are parked",
        }
    }

    /// How the rows that the table has now are all sent.
    pub fn how_to_resend(&self) -> String {
        let name = &self.holder().unwrap_or(self).name;
        match self.source.origin() {
            SourceSettings::Queue(_) => "every row in a queue is sent, so insert the rows that you want".into(),
            SourceSettings::Query(_) => {
                "undo what `query.after` did, so that `query.sql` returns the rows again".into()
            }
            _ if self.table_name().is_empty() => "a task has no rows, so fill its slot again".into(),
            _ => format!("`rowcall backfill {name}` sends every row again"),
        }
    }

    /// One of the settings, for people.
    pub fn shown(setting: &Value) -> String {
        match setting {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Array(all) => all.iter().map(Self::shown).collect::<Vec<_>>().join(","),
            Value::Object(all) => {
                let set = all.iter().filter(|(_, value)| !value.is_null());
                set.map(|(name, value)| format!("{name}={}", Self::shown(value))).collect::<Vec<_>>().join(" ")
            }
            other => other.to_string(),
        }
    }
}

fn names(names: &[Identifier]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

fn seconds(duration: std::time::Duration) -> Value {
    if duration.subsec_nanos() == 0 { duration.as_secs().into() } else { duration.as_secs_f64().into() }
}
