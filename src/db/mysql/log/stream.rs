//! Reads the binlog as a replica would.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use mysql_async::Conn;
use mysql_async::binlog::events::GtidEvent;
use mysql_async::prelude::Queryable;
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cascade::CascadeEffect;
use super::feed::{BinlogAddress, BinlogConnection, Entry, kind};
use super::history;
use super::query::QueryEvent;
use super::rows::{self, RowEventDecoder};
use super::schema::{CurrentSchema, TableNameCase, TrackedSchema};
use super::statement::{LoggedStatement, classify};
use super::table_map::{BinlogServerVersion, TableMap};
use super::transaction::{MappedTable, Transaction};
use super::watched::{BinlogStatementContext, StatementJudge};
use super::xa::{self, PreparedXaBranches, XaReplay};
use crate::config::ServerSettings;
use crate::db::log::{BinlogPoint, ByteReader, Gtid, LogPoint, LogRecord, LogStream, LogStreamOptions};
use crate::db::mysql::connect::{connect, dial, explain};
use crate::db::pool::within;
use crate::db::{Database, HostChooser, TimeLimits};
use crate::model::{Commit, Error, Event, FaultKind, Result};

/// Tables' descriptions are forgotten, between transactions, once there are so many.
const MOST_MAPS: usize = 4096;
const RECORDS_AT_ONCE: usize = 2000;
/// The catalog is read again so often, for a right or a foreign key that came with no statement in the log.
const LOOK_EVERY: Duration = Duration::from_secs(300);
/// In an event's flags: its statement depends on its session, as when it is about a temporary table.
const OF_SESSION: u16 = 0x04;
/// In an event's flags: a reader that does not know it may pass over it.
const IGNORABLE: u16 = 0x80;
/// In the flags of a row event.
const ENDS_STATEMENT: u64 = 0x01;
const IGNORES_FOREIGN_KEYS: u64 = 0x02;
/// MySQL's, from 9.6 on.
const LOGS_CASCADES: u64 = 0x10;
/// In the flags of MariaDB's GTID.
const IS_SINGLE: u8 = 0x01;
const IS_XA_PREPARE: u8 = 0x40;

pub struct BinlogReader {
    database: Arc<Database>,
    access: BinlogAddress,
    feed: BinlogConnection,
    /// The events of the XA transaction that is committing, which come before any more of the feed.
    replay: Option<XaReplay>,
    prepared: PreparedXaBranches,
    watched: StatementJudge,
    /// Those that are sent.
    events: Vec<Event>,
    /// The catalog, until the reader has come to where that was read.
    ahead: Option<SchemaLookahead>,
    looked: Instant,
    /// See [`history::identity`] and [`BinlogPoint::server`].
    identity: u64,
    server: Option<u32>,
    charsets: HashMap<usize, String>,
    /// By a table's ID.
    maps: HashMap<u64, MappedTable>,
    point: BinlogPoint,
    transaction: Option<Transaction>,
    _guard: AbortOnDropHandle<()>,
}

struct SchemaLookahead {
    catalog: CurrentSchema,
    /// Where the log ended before it was read, and after.
    from: BinlogPoint,
    to: BinlogPoint,
}

fn not_understood(what: impl std::fmt::Display) -> Error {
    Error::new(FaultKind::Halt, format!("the binlog cannot be read on, as {what}"))
        .advise("`rowcall check` names any setting to mend. Then `rowcall cursor TRIGGER --set now` skips to its end, and records a gap")
}

/// Keeps other runners out, with a lock that the server frees when this one dies or falls silent.
async fn guard(mut connection: Conn, server_id: u32, patience: Duration) -> Result<AbortOnDropHandle<()>> {
    let query = format!("SET wait_timeout = {}", patience.as_secs());
    connection.query_drop(query).await.map_err(|error| explain(&error))?;
    let lock = connection.query_first(format!("SELECT GET_LOCK('rowcall_log_{server_id}', 0) <=> 1")).await;
    if lock.map_err(|error| explain(&error))? != Some(true) {
        connection.disconnect().await.ok();
        return Err(Error::new(FaultKind::Busy, format!("another reader has the server ID {server_id}")));
    }
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while connection.ping().await.is_ok() {
            tokio::time::sleep(patience / 4).await;
        }
    })))
}

impl BinlogReader {
    pub async fn open(
        database: &Arc<Database>,
        server: &ServerSettings,
        hosts: &HostChooser,
        limits: TimeLimits,
        reading: LogStreamOptions,
    ) -> Result<Self> {
        let LogPoint::Binlog(mut point) = reading.from else { return Err(ByteReader::damaged()) };
        let server_id = reading.names.server_id;
        let host = connect(server, hosts, limits).await?.1;
        let guard =
            within(limits.silence, async { guard(dial(server, &host).await?, server_id, reading.patience).await })
                .await?;
        let mut session = database.session().await?;
        let is_mariadb = super::is_mariadb(&mut session).await?;
        let charsets = super::charsets(&mut session).await?;
        let watched = StatementJudge::new(
            reading.tables,
            TableNameCase::of(&mut session).await?,
            TrackedSchema::decode(&point.schema),
        );
        let identity = history::identity(&mut session).await?;
        let end = super::end(&mut session).await?;
        if point.witness.is_none() && point.file == end.file {
            history::find_witness(&mut session, &mut point).await?;
        }
        let is_exact = point.server.is_some()
            && point.server == end.server
            && point.offset <= u32::MAX.into()
            && super::files(&mut session).await?.iter().any(|(file, _)| *file == point.file);
        drop(session);

        let access = BinlogAddress { server: server.clone(), host, is_mariadb, silence: limits.silence };
        let feed = match is_exact {
            true => access.read_at(server_id, &point.file, point.offset).await?,
            false => access.read_after(server_id, &point.gtids, &end.file).await?,
        };
        let mut dump = Self {
            database: database.clone(),
            replay: None,
            prepared: PreparedXaBranches::default(),
            events: reading.events,
            ahead: None,
            looked: Instant::now(),
            server: end.server,
            maps: HashMap::new(),
            transaction: None,
            _guard: guard,
            access,
            feed,
            watched,
            identity,
            charsets,
            point,
        };
        dump.look().await?;
        dump.catch_up();
        Ok(dump)
    }

    /// Reads the catalog. Its foreign keys count at once, beside those that it may have lost.
    async fn look(&mut self) -> Result<()> {
        let session = &mut self.database.session().await?;
        let from = super::end(session).await?;
        let catalog = CurrentSchema::read(session, &self.watched.tables).await?;
        let to = super::end(session).await?;
        catalog.schema.links.iter().for_each(|link| self.watched.schema.add_link(link.clone()));
        self.watched.hidden.clone_from(&catalog.hidden);
        self.ahead = Some(SchemaLookahead { catalog, from, to });
        self.looked = Instant::now();
        self.note_schema();
        Ok(())
    }

    fn catch_up(&mut self) {
        if let Some(ahead) = self.ahead.take_if(|ahead| self.point.covers(&ahead.to)) {
            self.watched.schema.catch_up(&ahead.catalog);
            self.note_schema();
        }
    }

    fn note_schema(&mut self) {
        self.point.schema = self.watched.schema.encode();
        self.maps.clear();
    }

    /// `time` is that of its commit, in microseconds.
    fn begin(&mut self, gtid: Gtid, time: u64, has_begun: bool, into: &mut Vec<LogRecord>) -> Result<()> {
        if self.transaction.is_some() {
            return Err(not_understood("a transaction has no end"));
        } else if self.maps.len() > MOST_MAPS {
            self.maps.clear();
        }
        self.point.rewinds += u64::from(self.point.gtids.has_passed(&gtid));
        let id = xxh3_64_with_seed(gtid.series.as_bytes(), self.point.rewinds).wrapping_add(gtid.number);
        let offset = self.feed.start.unwrap_or(self.feed.offset);
        let commit = Commit {
            time: time.try_into().ok(),
            position: Some(format!("{}:{offset}", self.feed.file)),
            transaction: Some(gtid.to_string()),
            is_backfill: false,
        };
        into.push(LogRecord::Begin { id, number: None, commit });
        self.transaction = Some(Transaction::new(gtid, offset, has_begun));
        Ok(())
    }

    /// `xid` is that of the event that ends it.
    async fn commit(&mut self, xid: Option<u64>, into: &mut Vec<LogRecord>) -> Result<()> {
        let Some(transaction) = self.transaction.take() else { return Ok(()) };
        self.point.gtids.add(transaction.gtid);
        self.point.file.clone_from(&self.feed.file);
        self.point.offset = self.feed.offset;
        self.point.server = self.server.filter(|_| self.feed.start.is_some());
        if let Some((offset, xid)) = self.feed.start.zip(xid) {
            self.point.see(self.identity, offset, xid);
        }
        let is_foreseen = self.ahead.as_ref().is_some_and(|ahead| ahead.from.covers(&self.point));
        if transaction.changes_schema && !is_foreseen || self.looked.elapsed() > LOOK_EVERY {
            Box::pin(self.look()).await?;
        } else if transaction.changes_schema {
            self.note_schema();
        }
        self.catch_up();
        for ((table, cascaded), cause) in transaction.suspects {
            let (event, cascade_from) = cascaded.unzip();
            if event.is_none_or(|event| self.events.contains(&event)) {
                into.push(LogRecord::Suspect { table, cause, cascade_from });
            }
        }
        into.push(LogRecord::Commit(LogPoint::Binlog(self.point.clone())));
        Ok(())
    }

    async fn describe(&mut self, entry: &Entry) -> Result<()> {
        let data = entry.data();
        let map = TableMap::parse(data)?;
        if self.maps.get(&map.id).is_none_or(|known| known.data != data) {
            let writer =
                BinlogServerVersion { is_mariadb: self.access.is_mariadb, version: entry.fde().split_version() };
            let name = self.watched.case.name(&String::from_utf8_lossy(map.schema), &String::from_utf8_lossy(map.name));
            let mut rows = None;
            if let Some(place) = self.watched.place_of(&name) {
                let table = &self.watched.tables[place];
                let fields = map.fields(writer)?.map_err(|why| not_understood(format!("{} {why}", table.name)))?;
                let database = &self.database;
                let present =
                    Box::pin(async { database.session().await?.find_table(&table.exact_name()).await }).await?;
                let known = self.watched.schema.columns.get(&name);
                rows = Some(RowEventDecoder::new(place, &table.name, fields, present, known, &self.charsets));
            }
            let may_cascade = !self.watched.reach(&name, CascadeEffect::Update(None)).is_empty();
            let mapped = MappedTable {
                data: data.into(),
                fields: (may_cascade || !self.watched.hidden.is_empty())
                    .then(|| map.fields(writer).ok()?.ok())
                    .flatten(),
                is_parent: may_cascade || !self.watched.reach(&name, CascadeEffect::Delete).is_empty(),
                is_referred_to: !writer.is_mariadb && map.is_referred_to,
                name,
                rows,
            };
            self.maps.insert(map.id, mapped);
        }
        let name = &self.maps[&map.id].name;
        if let Some(transaction) = self.transaction.as_mut().filter(|_| self.watched.hidden.contains(name)) {
            transaction.hidden.push(name.clone());
        }
        Ok(())
    }

    /// `form` says why its rows cannot be read, if so. Those of version 2 have further data.
    async fn rows(
        &mut self,
        data: &[u8],
        event: Event,
        form: Result<(), &str>,
        has_further: bool,
        into: &mut Vec<LogRecord>,
    ) -> Result<()> {
        let mut input = ByteReader(data);
        let id = input.little(6)?;
        let flags = input.little(2)?;
        let Some((mapped, transaction)) = self.maps.get(&id).zip(self.transaction.as_mut()) else {
            // It only ends a statement.
            return if id & 0xFF_FFFF == 0xFF_FFFF { Ok(()) } else { Err(ByteReader::damaged()) };
        };
        if has_further {
            input.little(2).and_then(|length| input.take((length as usize).saturating_sub(2)))?;
        }
        let unlogged = if self.access.is_mariadb { IGNORES_FOREIGN_KEYS } else { IGNORES_FOREIGN_KEYS | LOGS_CASCADES };
        if event != Event::Insert && flags & unlogged == 0 {
            transaction.cascade(&self.watched, mapped, event, form.ok().map(|()| input));
        }
        if flags & ENDS_STATEMENT != 0 {
            transaction.hidden.clear();
        }
        let Some(rows) = &mapped.rows else { return Ok(()) };
        let table = rows.relation.table;
        form.map_err(|why| not_understood(format!("a change to {} {why}", self.watched.tables[table].name)))?;
        transaction.row_events += 1;
        transaction.written.insert(table, transaction.row_events);
        let mut images = rows.parse(event, input)?;
        let mut questions = rows.questions(&mut images);
        let database = &self.database;
        if !questions.is_empty() {
            Box::pin(async { rows::ask(&mut database.session().await?, &mut questions).await }).await?;
        }
        into.extend(images.into_iter().map(|(old, new)| LogRecord::Row {
            relation: rows.relation.clone(),
            event,
            new,
            old,
        }));
        Ok(())
    }

    /// What it does. There are two answers where the server may have written it in UTF-8 for a client that does not.
    async fn understand(&mut self, query: &QueryEvent<'_>) -> Result<Vec<LoggedStatement>> {
        let is_mariadb = self.access.is_mariadb;
        let classify = |text: &str| classify(text, &query.schema, query.mode, is_mariadb);
        let charset = query.collation.and_then(|number| self.charsets.get(&number));
        let is_foreign =
            |charset: &&String| !query.text.is_ascii() && !charset.starts_with("utf8") && *charset != "binary";
        let Some(charset) = charset.filter(is_foreign) else {
            return Ok(vec![classify(&String::from_utf8_lossy(query.text))]);
        };
        let converted = super::query::convert(&mut self.database.session().await?, query.text, charset).await?;
        let mut readings = Vec::from_iter(std::str::from_utf8(query.text).map(classify));
        readings.push(classify(&converted));
        readings.dedup();
        Ok(readings)
    }

    async fn statement(&mut self, entry: &Entry, further: usize, into: &mut Vec<LogRecord>) -> Result<()> {
        let query = QueryEvent::parse(entry.data(), further)?;
        let readings = self.understand(&query).await?;
        let Some(transaction) = &mut self.transaction else { return Ok(()) };
        let mut is_end = false;
        for statement in readings {
            match statement {
                LoggedStatement::Begin => transaction.has_begun = true,
                LoggedStatement::XaStart if self.replay.is_none() => transaction.prepare(&self.feed),
                LoggedStatement::XaCommit(xid) => return Box::pin(self.commit_prepared(&xid, into)).await,
                LoggedStatement::XaRollback(xid) => drop(self.prepared.take(&xid)),
                LoggedStatement::Commit => is_end = true,
                LoggedStatement::Savepoint(name) => drop(transaction.savepoints.insert(name, transaction.row_events)),
                LoggedStatement::RollbackTo(name) => transaction.roll_back(&self.watched, Some(&name)),
                LoggedStatement::Rollback => {
                    transaction.roll_back(&self.watched, None);
                    is_end = true;
                }
                statement => {
                    let is_doubtful = query.has_failed || entry.header().flags_raw() & OF_SESSION != 0;
                    let circumstances = BinlogStatementContext { is_strict: query.mode.is_strict(), is_doubtful };
                    let verdict = self.watched.judge(statement, circumstances);
                    transaction.changes_schema |= verdict.changes_schema;
                    for record in verdict.records {
                        match record {
                            LogRecord::Suspect { table, cause, .. } => transaction.suspect(table, None, || cause),
                            record => into.push(record),
                        }
                    }
                }
            }
        }
        if is_end || !transaction.has_begun {
            self.commit(None, into).await?;
        }
        Ok(())
    }

    async fn commit_prepared(&mut self, xid: &str, into: &mut Vec<LogRecord>) -> Result<()> {
        let Some(transaction) = &mut self.transaction else { return Ok(()) };
        transaction.has_begun = true;
        let mut branch = self.prepared.take(xid);
        if branch.is_none() {
            let files = super::files(&mut self.database.session().await?).await?;
            branch = self.prepared.find(xid, &self.access, &files, &self.feed.file, transaction.offset).await?;
        }
        if let Some(branch) = branch {
            self.replay = Some(branch.replay(&self.access).await?);
            return Ok(());
        }
        for (place, table) in self.watched.tables.iter().enumerate() {
            let cause = "may have been written by an XA transaction whose rows are no longer in the binlog";
            transaction.suspect(place, None, || format!("{} {cause}", table.name));
        }
        self.commit(None, into).await
    }

    /// One from the feed.
    async fn decode(&mut self, entry: Entry, into: &mut Vec<LogRecord>) -> Result<()> {
        let header = entry.header();
        let seconds = u64::from(header.timestamp());
        let mut input = ByteReader(entry.data());
        let branch = self.transaction.as_mut().and_then(|transaction| transaction.branch.as_mut());
        match (header.event_type_raw(), branch) {
            (kind::GTID | kind::TAGGED_GTID, _) => {
                let event: GtidEvent = entry.read_event().map_err(|_| ByteReader::damaged())?;
                let tag = event.tag().map(|tag| format!(":{}", tag.as_str())).unwrap_or_default();
                let series = format!("{}{tag}", uuid::Uuid::from_bytes(event.sid())).into();
                let time =
                    Some(event.immediate_commit_timestamp()).filter(|time| *time > 0).unwrap_or(seconds * 1_000_000);
                self.begin(Gtid { series, server: None, number: event.gno() }, time, false, into)
            }
            (kind::MARIADB_GTID, _) => {
                let number = input.little(8)?;
                let series = input.little(4)?.to_string().into();
                let flags = input.byte()?;
                self.begin(
                    Gtid { series, server: Some(header.server_id()), number },
                    seconds * 1_000_000,
                    flags & IS_SINGLE == 0,
                    into,
                )?;
                if let Some(transaction) = self.transaction.as_mut().filter(|_| flags & IS_XA_PREPARE != 0) {
                    transaction.prepare(&self.feed);
                }
                Ok(())
            }
            (kind::NO_GTID, _) => Err(not_understood("a transaction has no GTID, as gtid_mode was not ON")),
            (kind::XID, None) => self.commit(input.little(8).ok(), into).await,
            (kind::XA_PREPARE, Some(_)) => Box::pin(self.end_branch(entry, into)).await,
            (kind::XA_PREPARE, None) | (kind::XID, Some(_)) => Err(not_understood("an XA transaction is not whole")),
            (_, Some(branch)) => self.prepared.hold(branch, entry),
            (_, None) => self.decode_content(&entry, into).await,
        }
    }

    async fn end_branch(&mut self, prepare: Entry, into: &mut Vec<LogRecord>) -> Result<()> {
        let Some(mut branch) = self.transaction.as_mut().and_then(|own| own.branch.take()) else { return Ok(()) };
        let commits = xa::commits_at_once(&prepare);
        self.prepared.hold(&mut branch, prepare)?;
        if commits {
            self.replay = Some(branch.replay(&self.access).await?);
            return Ok(());
        }
        self.prepared.add(branch);
        self.commit(None, into).await
    }

    /// One from the replay.
    async fn decode_again(&mut self, entry: Entry, into: &mut Vec<LogRecord>) -> Result<()> {
        match entry.header().event_type_raw() {
            kind::GTID | kind::TAGGED_GTID | kind::MARIADB_GTID => Ok(()),
            kind::XA_PREPARE => {
                if let Some(replay) = self.replay.take() {
                    replay.close().await;
                }
                self.commit(None, into).await
            }
            _ => self.decode_content(&entry, into).await,
        }
    }

    /// One that neither begins a transaction nor is sure to end it.
    async fn decode_content(&mut self, entry: &Entry, into: &mut Vec<LogRecord>) -> Result<()> {
        const COMPRESSED: &str = "was logged with log_bin_compress";
        const PARTIAL: &str = "was logged with binlog_row_value_options = PARTIAL_JSON";
        let data = entry.data();
        let code = entry.header().event_type_raw();
        let event = |first: u8| Event::ALL[usize::from(code - first)];
        match code {
            kind::QUERY => self.statement(entry, 0, into).await?,
            kind::LOAD => self.statement(entry, 13, into).await?,
            kind::TABLE_MAP => self.describe(entry).await?,
            23..=25 => self.rows(data, event(23), Ok(()), false, into).await?,
            30..=32 => self.rows(data, event(30), Ok(()), true, into).await?,
            39 => self.rows(data, Event::Update, Err(PARTIAL), true, into).await?,
            166..=168 => self.rows(data, event(166), Err(COMPRESSED), false, into).await?,
            169..=171 => self.rows(data, event(169), Err(COMPRESSED), true, into).await?,
            165 => return Err(not_understood(format!("a statement {COMPRESSED}"))),
            kind::INCIDENT => {
                into.push(LogRecord::Gap {
                    kind: "incident",
                    cause: "the server has noted in its binlog that it lost events".into(),
                });
                if self.transaction.as_ref().is_some_and(|transaction| !transaction.has_begun) {
                    self.commit(None, into).await?;
                }
            }
            // The feed has seen to these.
            kind::ROTATE | kind::FORMAT | kind::COMPRESSED_TRANSACTION => {}
            // Heartbeats, lists of GTIDs, a statement's variables, and notes for other readers.
            3 | 5 | 9 | 11 | 13 | 14 | 17 | 27..=29 | 35..=37 | 41 | 160 | 161 | 163 | 164 => {}
            _ if entry.header().flags_raw() & IGNORABLE != 0 => {}
            _ => {
                return Err(not_understood(format!("it has an event of the type {code}, which rowcall does not know")));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl LogStream for BinlogReader {
    async fn read(&mut self, into: &mut Vec<LogRecord>) -> Result<()> {
        let mut bytes = 0;
        while into.len() < RECORDS_AT_ONCE && bytes < 256 << 10 || into.is_empty() {
            if let Some(replay) = &mut self.replay {
                let entry = replay.next().await?;
                bytes += entry.data().len();
                Box::pin(self.decode_again(entry, into)).await?;
                continue;
            }
            let entry = match self.feed.arrived()? {
                Some(entry) => entry,
                None if into.is_empty() => self.feed.next().await?.ok_or_else(BinlogConnection::ended)?,
                None => break,
            };
            bytes += entry.data().len();
            self.decode(entry, into).await?;
        }
        Ok(())
    }

    async fn close(self: Box<Self>) {
        self.feed.close().await;
    }
}
