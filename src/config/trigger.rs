use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::following::Captures;
use super::section::{ConfigSection, KeysByPurpose};
use super::shaping::PayloadSettings;
use super::sources::{self, SourceKind};
use super::{
    CaptureSettings, ClaimMode, Config, DestinationSettings, Endpoint, FollowerSettings, LogLevel, LogSettings,
    RuleSettings, Schedule, SourceSettings, StatusSettings,
};
use crate::model::{Event, Identifier, TableName, backoff};

/// The keys that any trigger may have.
#[rustfmt::skip]
pub const COMMON_KEYS: [&str; 26] = [
    "connection", "source", "from", "keep", "events", "interval", "schedule", "wake", "end-option", "delivery", "store-in-memory", "max-rows",
    "max-bytes", "max-row-bytes", "order-key", "max-rate", "timeout", "warn-after", "concurrency", "retry-max-delay", "enabled",
    "log-level", "owner", "description", "script", "exclude-columns",
];

/// The keys that only some triggers use.
#[rustfmt::skip]
pub const KEYS: &KeysByPurpose = &[
    ("a source that reads tables; a query has `query.sql` for that", &["table", "columns", "where"]),
    ("a `table` with a wildcard", &["exclude-tables"]),
    ("a trigger with several tables", &["tables.NAME"]),
    ("a trigger with the mask `hash`", &["mask-secret"]),
    ("a `schedule` with a cron expression", &["time-zone"]),
    ("a source with a key", &["key-columns"]),
    ("`source = status` or `queue`", &["order-by"]),
    ("a trigger with `keep`", &["keep-bytes"]),
    ("a source other than `status`", &["park"]),
    ("a trigger that parks rows, by `status.failed` or `park = true`", &["max-attempts"]),
    ("a source that `install` gives database triggers: `status`, a managed `shadow`, or a `ring` beside its table", &[
        "install.definer", "install.replicated",
    ]),
    ("the `log`, or a source that `install` gives database triggers: `status`, a managed `shadow`, or a `ring` beside its table", &["watch-columns"]),
    ("a `copy`, the `log`, or a source that `install` gives database triggers: `status`, a managed `shadow`, or a `ring` beside its table", &["on-drift"]),
    ("a payload, which a `copy` and files have not, nor a cache that is only invalidated", &["template"]),
    ("a payload that no `template` writes, and not for a cache or files", &["format", "inline-limit", "metadata"]),
    ("`format = field`", &["xml.root"]),
    ("`format = json`, a `template` or `files.format = jsonl`", &["json.nested"]),
    ("a .csv `template` or `files.format = csv`", &["csv.formulas"]),
    ("a trigger without `http.url`, `broker.url`, `cache.url`, `files.url` or `copy.connection`", &["script", "args", "run-as", "env.NAME", "worker"]),
    ("a trigger with `http.url`", &[
        "http.url", "http.method", "http.header.NAME", "http.signing-secret", "http.ca-file", "http.aws-region", "http.report",
        "http.method.insert", "http.method.update", "http.method.delete", "http.url.insert", "http.url.update", "http.url.delete",
        "http.accept", "http.reject", "http.retry", "http.oauth.token-url",
    ]),
    ("a trigger with `http.oauth.token-url`", &[
        "http.oauth.client-id", "http.oauth.client-secret", "http.oauth.scope", "http.oauth.audience", "http.oauth.credentials-in",
    ]),
    ("an `http.url` with https://", &["http.cert-file"]),
    ("a trigger with `http.cert-file`", &["http.key-file"]),
    ("a trigger without `http.url`", &["broker.url"]),
    ("a trigger with `broker.url`", &["broker.topic", "broker.password", "broker.password-file"]),
    ("a `broker.url` of AMQP", &["broker.exchange"]),
    ("a `broker.url` with TLS: amqps://, tls://, rediss:// or kafkas://", &["broker.ca-file"]),
    ("a trigger without `http.url` or `broker.url`", &["cache.url"]),
    ("a trigger with `cache.url`", &["cache.key", "cache.mode", "cache.password", "cache.password-file"]),
    ("a cache with `cache.mode = set`", &["cache.ttl"]),
    ("a `cache.url` with rediss://", &["cache.ca-file"]),
    ("a trigger without `http.url`, `broker.url` or `cache.url`", &["files.url"]),
    ("a trigger with `files.url`", &["files.format", "files.compression", "files.max-wait", "files.max-bytes"]),
    ("a `files.url` that is a folder", &["files.readers"]),
    ("a `files.url` with s3:// or az://", &["files.endpoint", "files.ca-file"]),
    ("a `files.url` with s3://", &["files.region"]),
    ("a trigger without `http.url`, `broker.url`, `cache.url` or `files.url`", &["copy.connection"]),
    ("a trigger with `copy.connection`", &["copy.table", "copy.audit", "copy.repair", "copy.mode", "copy.types.NAME", "copy.indexes"]),
    ("a script or `http.url`; a broker always gets a message for each row", &["each-row"]),
    ("a trigger with `http.aws-region`", &["http.aws-service"]),
    ("`source = status`", &[
        "status-column", "claim", "status.unmodified", "status.waiting-insert", "status.waiting-update",
        "status.waiting-delete", "status.deleted", "status.failed",
    ]),
    ("`source = queue`", &["queue.event-column"]),
    ("`source = cursor`", &["cursor.columns", "cursor.start", "cursor.late-window", "cursor.table"]),
    ("`source = compare`", &["compare.start"]),
    ("`source = query`", &["query.sql", "query.after", "query.on-failure", "query.isolation", "query.independent"]),
    ("`source = shadow`", &["shadow.table", "shadow.managed", "shadow.sequence-column", "shadow.event-column", "shadow.table-column", "shadow.old-prefix"]),
    ("`source = shadow` with `shadow.managed = true`", &["shadow.when"]),
    ("`source = shadow` with `shadow.managed = false`", &["shadow.polled-column"]),
    ("`source = log`", &["log.slot", "log.publication", "log.server-id"]),
    ("`source = ring`", &["ring.head-table", "ring.buffer-table", "ring.connection", "ring.task", "ring.start", "ring.on-overrun", "ring.size"]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EndOption {
    OnSuccess,
    Always,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeliveryGuarantee {
    AtLeastOnce,
    AtMostOnce,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WakeMode {
    Poll,
    Notify,
}

/// Which rows and columns of a table a trigger takes.
#[derive(Debug, Clone, PartialEq)]
pub struct TableSettings {
    pub name: TableName,
    pub columns: Option<Vec<Identifier>>,
    pub key_columns: Option<Vec<Identifier>>,
    pub filter: Option<String>,
    pub order_by: Option<String>,
}

impl TableSettings {
    pub(super) fn whole(name: TableName) -> Self {
        Self { name, columns: None, key_columns: None, filter: None, order_by: None }
    }

    pub(super) fn read(section: &mut ConfigSection) -> Option<Self> {
        let order_by = section.value("order-by");
        Some(Self { order_by, ..Self::read_unordered(section)? })
    }

    /// For a source that has an order of its own.
    pub(super) fn read_unordered(section: &mut ConfigSection) -> Option<Self> {
        let name = section.require("table", "orders").value("table");
        let columns = section.names("columns");
        let key_columns = section.names("key-columns");
        let filter = section.value("where");
        Some(Self { name: name?, columns, key_columns, filter, order_by: None })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Trigger {
    pub name: String,
    /// The file and line where its settings begin.
    pub place: String,
    pub connection: String,
    pub source: SourceSettings,
    pub capture: CaptureSettings,
    pub destination: DestinationSettings,
    pub rules: RuleSettings,
    pub shaping: PayloadSettings,
    pub events: Vec<Event>,
    /// `events` is written out, and leaves out one of insert, update and delete.
    pub events_are_narrowed: bool,
    /// Whether `events` has `schema`, which is not among them here, as no source captures it.
    pub sends_schema: bool,
    /// Those that earlier releases read from the same settings, and made their database triggers for.
    pub(super) earlier_events: Vec<Event>,

    /// With a schedule it is only the first delay after a failure.
    pub interval: Duration,
    pub schedule: Option<Schedule>,
    pub wake: WakeMode,
    pub end_option: EndOption,
    pub delivery: DeliveryGuarantee,
    pub store_in_memory: bool,
    /// `None` takes all that wait.
    pub max_rows: Option<usize>,
    pub max_bytes: Option<u64>,
    pub max_row_bytes: u64,
    pub each_row: bool,
    /// Empty if it is not set.
    pub order_key: Vec<Identifier>,
    /// Rows a second.
    pub max_rate: Option<f64>,
    pub timeout: Option<Duration>,
    /// A firing that takes longer counts as stalled.
    pub warn_after: Duration,
    pub concurrency: u16,
    /// Sets bad rows aside in the ledger, for a source with no status to park them in.
    pub park: bool,
    pub max_attempts: u32,
    pub retry_max_delay: Duration,
    pub enabled: bool,
    pub log_level: Option<LogLevel>,
    pub owner: Option<String>,
    pub description: Option<String>,
}

impl Trigger {
    pub(super) const DEFAULT_MAX_ROWS: usize = 10_000;
    const ROWS_OF_A_FILE: usize = 100_000;
    pub const DEFAULT_MAX_ROW_BYTES: u64 = 1 << 30;

    /// The connection and the source, each None if it has mistakes. None if the other keys cannot be judged.
    fn read_source(
        name: &str,
        section: &mut ConfigSection,
        config: &Config,
        connections: &[String],
        captures: &Captures,
    ) -> Option<(Option<String>, Option<SourceSettings>)> {
        if section.has("from") {
            let follower = FollowerSettings::read(section, captures, config)?;
            return Some((Some(follower.capture.connection.clone()), Some(SourceSettings::Follower(follower))));
        }
        let example = connections.first().map_or("shop", String::as_str);
        let connection = section
            .require("connection", example)
            .shown("connection", |wanted| sources::connection(wanted, connections));
        let kind = section.word("source").or((!section.has("source")).then_some(SourceKind::Status))?;
        Some((connection, SourceSettings::read(kind, name, section, config.pool, connections)))
    }

    /// `connections` also names those that had mistakes of their own.
    pub(super) fn read(
        name: &str,
        section: &mut ConfigSection,
        config: &Config,
        connections: &[String],
        captures: &Captures,
    ) -> Option<Self> {
        let Some((connection, mut source)) = Self::read_source(name, section, config, connections, captures) else {
            section.give_up();
            return None;
        };
        let followed = if let Some(SourceSettings::Follower(own)) = &source { Some(own.capture.clone()) } else { None };
        let is_status =
            followed.is_none() && section.word("source").is_none_or(|kind: SourceKind| kind == SourceKind::Status);
        let park = !is_status && section.flag("park").unwrap_or(false);
        let capture = CaptureSettings::read(section, source.as_ref());
        let destination = DestinationSettings::read(name, section, source.as_ref(), connections);
        let rules = RuleSettings::read(section, source.as_ref(), destination.as_ref());
        source.iter_mut().for_each(|source| source.narrow(&rules));
        let takes_all = source.as_ref().is_some_and(SourceSettings::is_fed_by_others);
        let is_mirror = destination.as_ref().is_some_and(DestinationSettings::mirrors_rows);
        let wants_all = is_mirror || matches!(destination, Some(DestinationSettings::Journal(_)));
        let mut written: Option<Vec<Event>> = section.words("events");
        let sends_schema = written.as_ref().is_some_and(|written| written.contains(&Event::Schema));
        written.iter_mut().for_each(|written| written.retain(|event| *event != Event::Schema));
        let events_are_narrowed =
            written.as_ref().is_some_and(|written| Event::ALL.iter().any(|event| !written.contains(event)));
        let written = written.or(followed
            .as_ref()
            .map(|capture| capture.events.iter().copied().filter(|event| *event != Event::Truncate).collect()));
        let copies_all = written.is_none() && wants_all && source.as_ref().is_some_and(SourceSettings::tells_events);
        let mut earlier_events = written.unwrap_or(if takes_all { Event::ALL.into() } else { vec![Event::Insert] });
        earlier_events.sort();
        earlier_events.dedup();
        let events = if copies_all { Event::ALL.into() } else { earlier_events.clone() };
        let files = destination.as_ref().and_then(DestinationSettings::files);
        let usual_rows = if files.is_some() { Self::ROWS_OF_A_FILE } else { Self::DEFAULT_MAX_ROWS };
        let max_rows =
            Some(section.number("max-rows", 0..=1_000_000_000).unwrap_or(usual_rows)).filter(|rows| *rows > 0);
        let shaping = PayloadSettings::read(name, section, destination.as_ref());
        let interval = section.seconds("interval", 0.001).unwrap_or(Duration::from_secs(10));
        let schedule = Schedule::read(section);
        let wake = section.word("wake").unwrap_or(WakeMode::Poll);
        let end_option = section.word("end-option").unwrap_or(EndOption::OnSuccess);
        let delivery = section.word("delivery").unwrap_or(DeliveryGuarantee::AtLeastOnce);
        let store_in_memory = section.flag("store-in-memory").unwrap_or(true);
        let max_bytes =
            files.map(|files| files.max_bytes).or_else(|| section.bytes("max-bytes")).or(max_rows.map(|_| 64 << 20));
        let max_row_bytes = section.bytes("max-row-bytes").unwrap_or(Self::DEFAULT_MAX_ROW_BYTES);
        let has_choice = !is_mirror && !matches!(destination, Some(DestinationSettings::Broker(_)));
        let each_row = has_choice && section.flag("each-row").unwrap_or(false);
        let order_key = section.names("order-key").unwrap_or_default();
        let max_rate = section.shown("max-rate", |text| {
            let rate = text.parse().ok().filter(|rate| (0.001..=1e9).contains(rate));
            rate.ok_or("give rows a second as a plain number, such as 5 or 0.5, from 0.001 up")
        });
        let timeout =
            section.seconds("timeout", 0.001).or(destination.as_ref().and_then(DestinationSettings::default_timeout));
        let warn_after = section.seconds("warn-after", 2.0).unwrap_or(Duration::from_secs(30));
        let concurrency = section.number("concurrency", 1..=1000).unwrap_or(1);
        let parks = park || section.has("status.failed");
        let max_attempts = parks.then(|| section.number("max-attempts", 1..=1_000_000)).flatten().unwrap_or(5);
        let retry_max_delay = section.seconds("retry-max-delay", 0.001).unwrap_or(Duration::from_secs(300));
        let enabled = section.flag("enabled").unwrap_or(true);
        let log_level = section.word("log-level");
        let owner = section.text("owner");
        let description = section.text("description");
        let mut trigger = Self {
            name: name.into(),
            place: section.place("events").into(),
            connection: connection?,
            source: source?,
            destination: destination?,
            capture,
            park,
            rules,
            shaping,
            events,
            events_are_narrowed,
            sends_schema,
            earlier_events,
            interval,
            schedule,
            wake,
            end_option,
            delivery,
            store_in_memory,
            max_rows,
            max_bytes,
            max_row_bytes,
            each_row,
            order_key,
            max_rate,
            timeout,
            warn_after,
            concurrency,
            max_attempts,
            retry_max_delay,
            enabled,
            log_level,
            owner,
            description,
        };
        trigger.check_combinations(section, config);
        trigger.check_destination(section, config);
        trigger.check_audit(section);
        trigger.check_following(section);
        trigger.check_rules(section);
        trigger.check_watching(section);
        trigger.check_schema_events(section);
        let takes_truncations = trigger.tells_truncations(config) && trigger.copies_truncations();
        if takes_truncations && !trigger.events_are_narrowed && !trigger.events.contains(&Event::Truncate) {
            trigger.events.push(Event::Truncate);
        }
        trigger.events_are_narrowed |= followed.is_some_and(|capture| capture.events_are_narrowed);
        Some(trigger)
    }

    /// Only PostgreSQL has database triggers on TRUNCATE.
    fn tells_truncations(&self, config: &Config) -> bool {
        if let Some(capture) = self.followed() {
            return capture.events.contains(&Event::Truncate);
        }
        let endpoint = config.connections.get(&self.connection).map(|connection| &connection.endpoint);
        let is_shadow = matches!(&self.source, SourceSettings::Shadow(shadow) if shadow.managed);
        self.log().is_some() || is_shadow && matches!(endpoint, Some(Endpoint::Postgres(_)))
    }

    /// Whether it keeps its changes in a copy, in files or in a journal. A TRUNCATE goes there even past rows that are parked.
    pub fn keeps_changes(&self) -> bool {
        self.destination.copy().is_some() || self.destination.files().is_some() || self.journal().is_some()
    }

    /// The bytes of changes that a source reads for one batch, where it holds a second batch beside it. A file is to be large.
    pub fn bytes_to_read(&self, usual: u64) -> u64 {
        self.destination.files().map_or(usual, |files| files.max_bytes / 2)
    }

    fn check_schema_events(&self, section: &ConfigSection) {
        let has_row_values =
            self.destination.address_for(Event::Schema).is_some_and(|(own, _)| own.columns().next().is_some());
        let mend = match &self.destination {
            _ if !self.sends_schema => return,
            _ if !matches!(self.source.origin(), SourceSettings::Log(_) | SourceSettings::Shadow(_)) => {
                "only `source = log` and `shadow` send `schema`; leave it out"
            }
            _ if self.events.is_empty() => {
                "a `schema` change is only sent ahead of changed rows; add a row event too, such as `insert`"
            }
            DestinationSettings::Journal(_) => {
                "a capture does not send `schema` itself; add it to the `events` of the followers that need it"
            }
            DestinationSettings::Copy(_) | DestinationSettings::Cache(_) => {
                "a copy or a cache has no use for `schema`; leave it out"
            }
            _ if self.shaping.template.is_some() => {
                "a `schema` change has no row to fill the `template` with; remove either `schema` or `template`"
            }
            _ if has_row_values => "a `schema` change has no row to fill the URL or the topic with; leave it out",
            _ => return,
        };
        section.reject("events", mend);
    }

    /// Whether such a one can take a TRUNCATE in its turn.
    fn copies_truncations(&self) -> bool {
        self.keeps_changes() && self.order_key.is_empty() && self.delivery == DeliveryGuarantee::AtLeastOnce
    }

    /// As earlier releases read it, if they made its database triggers for fewer events.
    pub fn with_earlier_events(&self) -> Option<Self> {
        let has_more = self.events != self.earlier_events
            && self.source.has_database_triggers()
            && self.destination.copy().is_some();
        let mut earlier = has_more.then(|| Self { events: self.earlier_events.clone(), ..self.clone() })?;
        if let SourceSettings::Status(status) = &mut earlier.source {
            status.unwatched = vec![Event::Update, Event::Delete];
        }
        Some(earlier)
    }

    fn check_combinations(&self, section: &ConfigSection, config: &Config) {
        if self.delivery == DeliveryGuarantee::AtMostOnce && !self.parks() {
            section.reject(
                "delivery",
                format!(
                    "at-most-once parks rows, so it needs {}",
                    if self.status().is_some() {
                        "`status.failed`; add it with a free value, such as 9"
                    } else {
                        "`park = true`"
                    }
                ),
            );
        }
        if self.slots() > 1 && self.status().is_none_or(|status| status.claim == ClaimMode::Optimistic) {
            section.reject(
                "concurrency",
                "with this source, rows can be split between parallel scripts only by `order-key`; set `order-key` to the columns that group the rows which must stay in order (such as a customer ID), or set `concurrency` to 1",
            );
        }
        let may_wait = self.park || !self.order_key.is_empty();
        let can_truncate = self.origin().log().is_some() || self.tells_truncations(config) && self.copies_truncations();
        if self.events.contains(&Event::Truncate) && !can_truncate {
            section.reject(
                "events",
                "only `source = log` can send a `truncate` (or a shadow table on PostgreSQL, when it feeds a copy); remove `truncate` from `events`",
            );
        } else if self.events.contains(&Event::Truncate) && may_wait && !self.copies_truncations() {
            section.reject(
                "events",
                "with `park` or `order-key`, a row could wait and then arrive after the `truncate` that removed it; remove that setting, or remove `truncate` from `events`",
            );
        } else if self.events.len() > 1 && !self.source.tells_events() {
            section.reject(
                "events",
                "this source cannot tell an insert from an update, so every row is sent as the same event; give just one, such as `insert`",
            );
        }
        let endpoint = config.connections.get(&self.connection).map(|connection| &connection.endpoint);
        self.capture.check(section, &self.events, endpoint);
        self.log().into_iter().for_each(|log| log.check(section, endpoint));
        if let SourceSettings::Query(query) = &self.source {
            if self.park && !query.independent {
                section.reject("park", "`query.after` could move past a parked row; if rows may be delivered out of order, set `query.independent = true`");
            }
            if !self.order_key.is_empty() && !query.independent {
                section.reject("order-key", "`query.after` could move past a row that is still waiting; if rows may be delivered out of order, set `query.independent = true`");
            }
            if query.isolation.is_some() && matches!(endpoint, Some(Endpoint::Sqlite(_))) {
                section.reject("query.isolation", "SQLite is always serializable; remove the line");
            }
        }
        if self.wake == WakeMode::Notify && endpoint.is_some_and(|endpoint| !matches!(endpoint, Endpoint::Postgres(_)))
        {
            section.reject(
                "wake",
                "only PostgreSQL, without ODBC or JDBC, sends notifications; remove the line and shorten `interval`",
            );
        }
    }

    fn check_destination(&self, section: &ConfigSection, config: &Config) {
        match &self.destination {
            DestinationSettings::Http(http) => http.check(self, section),
            DestinationSettings::Cache(cache) => cache.check(self, section),
            DestinationSettings::Copy(copy) => {
                let endpoint = |name| config.connections.get(name).map(|connection| &connection.endpoint);
                let is_own_table = self.table().is_some_and(|table| Some(&table.name) == copy.table.as_ref());
                if matches!(endpoint(&copy.connection), Some(Endpoint::Bridged(_))) {
                    section
                        .reject("copy.connection", "a copy goes to SQLite, PostgreSQL or MySQL, without ODBC or JDBC");
                } else if is_own_table && endpoint(&copy.connection) == endpoint(&self.connection) {
                    section.reject(
                        "copy.connection",
                        "the table would be copied onto itself; name another in `copy.table`",
                    );
                }
            }
            _ => {}
        }
        if self.destination.mirrors_rows() && self.destination.files().is_none() && self.slots() > 1 {
            section.reject("concurrency", "two versions of a row could pass each other and reach the copy or cache in the wrong order; set `order-key` to the row's key columns, or set `concurrency` to 1");
        }
    }

    pub fn status(&self) -> Option<&StatusSettings> {
        if let SourceSettings::Status(status) = &self.source { Some(status) } else { None }
    }

    pub fn log(&self) -> Option<&LogSettings> {
        if let SourceSettings::Log(log) = &self.source { Some(log) } else { None }
    }

    pub fn is_manual(&self) -> bool {
        self.schedule.as_ref().is_some_and(Schedule::is_manual)
    }

    pub fn has_several_tables(&self) -> bool {
        self.table().is_none() && !self.source.table_list().is_empty()
    }

    pub fn has_wildcard(&self) -> bool {
        self.source.table_list().iter().any(TableName::is_wildcard)
    }

    /// Whether its holder sends a table's rows when `backfill` asks.
    pub fn takes_backfill_requests(&self) -> bool {
        let has_rows = self.has_several_tables() || self.table().is_some();
        has_rows
            && self.holder().is_none()
            && self.status().is_none()
            && !matches!(self.source.origin(), SourceSettings::Queue(_))
    }

    /// None if it has no table, or several.
    pub fn table(&self) -> Option<&TableSettings> {
        self.source.table()
    }

    /// All its tables, as written.
    pub fn tables(&self) -> &[TableName] {
        self.table().map_or(self.source.table_list(), |table| std::slice::from_ref(&table.name))
    }

    /// The table's name as a receiver is told it. Empty for a query.
    pub fn table_name(&self) -> String {
        let listed = || Vec::from_iter(self.source.table_list().iter().map(TableName::plain)).join(",");
        self.table().map_or_else(listed, |table| table.name.plain())
    }

    /// Whether its receiver, or that of some follower, may be told of a change's commit.
    pub fn needs_commits(&self) -> bool {
        self.shaping.has_metadata || self.shaping.template.is_some() || self.journal().is_some()
    }

    /// Whether each payload is one change.
    pub fn sends_singly(&self) -> bool {
        self.each_row || matches!(self.destination, DestinationSettings::Broker(_) | DestinationSettings::Cache(_))
    }

    /// Whether a row that keeps failing is set aside in the end.
    pub fn parks(&self) -> bool {
        self.park || self.status().is_some_and(|status| status.values.failed.is_some())
    }

    /// How many batches may be under way at once, across all runners. With `order-key` it is one
    /// batch whose ordering keys go side by side.
    pub fn slots(&self) -> u16 {
        if self.order_key.is_empty() { self.concurrency } else { 1 }
    }

    /// The wait after `failures` in a row: the interval, doubled for each further one.
    pub fn retry_delay(&self, failures: u32) -> Duration {
        backoff(self.interval, self.retry_max_delay, failures.saturating_sub(1))
    }
}
