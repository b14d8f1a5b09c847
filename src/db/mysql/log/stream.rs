//! Reads the binlog as a replica would.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use mysql_async::binlog::BinlogChecksumAlg;
use mysql_async::binlog::events::{Event as Entry, GtidEvent};
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Conn, Sid};
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64;

use super::rows::{self, Rows};
use super::statement::{Statement, classify};
use super::table_map::TableMap;
use crate::config::Server;
use crate::db::log::{Binlog, Cursor, Gtid, Point, Reading, Record, Stream, Tapped};
use crate::db::mysql::connect::{connect, dial, explain};
use crate::db::pool::within;
use crate::db::{Database, Hosts, Limits, sql};
use crate::model::{Error, Event, Fault, Result};

/// Tables' descriptions are forgotten, between transactions, once there are so many.
const MOST_MAPS: usize = 4096;
const RECORDS_AT_ONCE: usize = 2000;
/// In an event's flags: a reader that does not know it may pass over it.
const IGNORABLE: u16 = 0x80;

pub struct Dump {
    database: Arc<Database>,
    entries: BinlogStream,
    tables: Vec<Tapped>,
    is_mariadb: bool,
    charsets: HashMap<usize, String>,
    /// By a table's ID: the event that described it, and its rows if it is read.
    maps: HashMap<u64, (Vec<u8>, Option<Rows>)>,
    point: Binlog,
    transaction: Option<Transaction>,
    /// Until the server has said whether events end in a checksum: the length of a file's name.
    name_length: Option<usize>,
    silence: Duration,
    _guard: AbortOnDropHandle<()>,
}

struct Transaction {
    gtid: Gtid,
    /// If not, it is a single statement.
    has_begun: bool,
    has_rows: bool,
    /// Its events came in one compressed whole, and have no checksums or places of their own.
    is_compressed: bool,
}

fn not_understood(what: impl std::fmt::Display) -> Error {
    Error::new(Fault::Halt, format!("the binlog cannot be read on, as {what}"))
        .advise("`rowcall check` names any setting to mend. Then `rowcall cursor TRIGGER --set now` skips to its end, and records a gap")
}

fn failed(error: &mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(refusal) if refusal.code == 1236 => {
            Error::setup(format!("the server cannot send its binlog: {}", refusal.message))
        }
        // Not the password, which has served already.
        mysql_async::Error::Server(refusal) if [1045, 1227].contains(&refusal.code) => {
            Error::setup("this user may not read the binlog; grant it REPLICATION SLAVE ON *.*")
        }
        _ => explain(error),
    }
}

/// Keeps other runners out, with a lock that the server frees when this one dies or falls silent.
async fn guard(mut connection: Conn, server_id: u32, patience: Duration) -> Result<AbortOnDropHandle<()>> {
    let query = format!("SET wait_timeout = {}", patience.as_secs());
    connection.query_drop(query).await.map_err(|error| explain(&error))?;
    let lock = connection.query_first(format!("SELECT GET_LOCK('rowcall_log_{server_id}', 0) <=> 1")).await;
    if lock.map_err(|error| explain(&error))? != Some(true) {
        connection.disconnect().await.ok();
        return Err(Error::new(Fault::Busy, format!("another reader has the server ID {server_id}")));
    }
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while connection.ping().await.is_ok() {
            tokio::time::sleep(patience / 4).await;
        }
    })))
}

impl Dump {
    pub async fn open(
        database: &Arc<Database>,
        server: &Server,
        hosts: &Hosts,
        limits: Limits,
        reading: Reading,
    ) -> Result<Self> {
        let Point::Binlog(point) = reading.from else { return Err(Cursor::damaged()) };
        let (server_id, host) = (reading.names.server_id, connect(server, hosts, limits).await?.1);
        let guard =
            within(limits.silence, async { guard(dial(server, &host).await?, server_id, reading.patience).await })
                .await?;
        let session = &mut database.session().await?;
        let (is_mariadb, name_length) =
            (super::is_mariadb(session).await?, super::status(session).await?[0].to_text().len());
        let collations = match is_mariadb && session.value(sql!(super::HAS_SHARED_COLLATIONS)).await?.is_true() {
            true => "COLLATION_CHARACTER_SET_APPLICABILITY",
            false => "COLLATIONS",
        };
        let charsets = session
            .rows(sql!("SELECT ID, CAST(CHARACTER_SET_NAME AS CHAR) FROM information_schema.", collations))
            .await?;
        let charsets =
            charsets.iter().filter_map(|row| Some((row[0].as_integer()? as usize, row[1].to_text().into()))).collect();

        // A slow script must not cost the connection.
        let mut settings =
            format!("SET net_write_timeout = 31536000, @master_heartbeat_period = {}", (limits.silence / 2).as_nanos());
        let mut request = BinlogStreamRequest::new(server_id);
        if is_mariadb {
            settings += &format!(", @mariadb_slave_capability = 4, @slave_connect_state = '{}'", point.gtids);
        } else {
            let seen: Vec<Sid> = point.gtids.series().map(|series| series.parse()).collect::<Result<_, _>>()?;
            request = request.with_gtid().with_gtid_set(seen);
        }
        let starting = async {
            let mut connection = dial(server, &host).await?;
            connection.query_drop(settings).await.map_err(|error| explain(&error))?;
            connection.get_binlog_stream(request).await.map_err(|error| failed(&error))
        };
        Ok(Self {
            entries: within(limits.silence, starting).await?,
            database: database.clone(),
            tables: reading.tables,
            maps: HashMap::new(),
            transaction: None,
            name_length: Some(name_length),
            silence: limits.silence * 2,
            _guard: guard,
            is_mariadb,
            charsets,
            point,
        })
    }

    fn begin(&mut self, gtid: Gtid, has_begun: bool, into: &mut Vec<Record>) -> Result<()> {
        if self.transaction.is_some() {
            return Err(not_understood("a transaction has no end"));
        } else if self.maps.len() > MOST_MAPS {
            self.maps.clear();
        }
        into.push(Record::Begin { id: xxh3_64(gtid.series.as_bytes()).wrapping_add(gtid.number), number: None });
        self.transaction = Some(Transaction { gtid, has_begun, has_rows: false, is_compressed: false });
        Ok(())
    }

    fn commit(&mut self, into: &mut Vec<Record>) {
        if let Some(transaction) = self.transaction.take() {
            self.point.gtids.add(transaction.gtid);
            into.push(Record::Commit(Point::Binlog(self.point.clone())));
        }
    }

    async fn describe(&mut self, data: &[u8]) -> Result<()> {
        let map = TableMap::parse(data)?;
        if self.maps.get(&map.id).is_some_and(|(known, _)| known == data) {
            return Ok(());
        }
        let mut rows = None;
        if let Some(place) = self
            .tables
            .iter()
            .position(|table| table.schema.as_bytes() == map.schema && table.name.as_bytes() == map.name)
        {
            let table = &self.tables[place];
            let fields = map.fields(self.is_mariadb)?.map_err(|why| not_understood(format!("{} {why}", table.name)))?;
            let present =
                Box::pin(async { self.database.session().await?.find_table(&table.exact_name()).await }).await?;
            rows = Some(Rows::new(place, &table.name, fields, present, &self.charsets));
        }
        self.maps.insert(map.id, (data.into(), rows));
        Ok(())
    }

    /// `event` says why not, for a form that cannot be read. Those of version 2 have further data.
    async fn rows(
        &mut self,
        data: &[u8],
        event: Result<Event, &str>,
        has_further: bool,
        into: &mut Vec<Record>,
    ) -> Result<()> {
        let mut input = Cursor(data);
        let (id, _flags) = (input.little(6)?, input.take(2)?);
        let rows = match self.maps.get(&id) {
            Some((_, Some(rows))) => rows,
            // The second only ends a statement.
            known => {
                return if known.is_some() || id & 0xFF_FFFF == 0xFF_FFFF { Ok(()) } else { Err(Cursor::damaged()) };
            }
        };
        let event = event
            .map_err(|why| not_understood(format!("a change to {} {why}", self.tables[rows.relation.table].name)))?;
        if has_further {
            input.little(2).and_then(|length| input.take((length as usize).saturating_sub(2)))?;
        }
        let mut images = rows.parse(event, input)?;
        let (mut questions, database) = (rows.questions(&mut images), &self.database);
        if !questions.is_empty() {
            Box::pin(async { rows::ask(&mut database.session().await?, &mut questions).await }).await?;
        }
        into.extend(images.into_iter().map(|(old, new)| Record::Row {
            relation: rows.relation.clone(),
            event,
            new,
            old,
        }));
        self.transaction.iter_mut().for_each(|transaction| transaction.has_rows = true);
        Ok(())
    }

    /// LOAD DATA has `further` bytes before its variables.
    fn statement(&mut self, data: &[u8], further: usize, into: &mut Vec<Record>) -> Result<()> {
        let mut input = Cursor(data);
        let (schema_length, variables) = (input.take(8).and(input.byte())?, input.take(2).and(input.little(2))?);
        let schema = input.take(further + variables as usize).and(input.take(schema_length.into()))?;
        let (schema, text) =
            (String::from_utf8_lossy(schema), String::from_utf8_lossy(input.take(1).map(|_| input.0)?));
        let Some(transaction) = &mut self.transaction else { return Ok(()) };
        let mut is_end = !transaction.has_begun;
        let mut gap = |kind, cause: String| into.push(Record::Gap { kind, cause });
        match classify(&text, &schema, &self.tables) {
            Statement::Begin => (transaction.has_begun, is_end) = (true, false),
            Statement::Commit => is_end = true,
            Statement::Rollback { is_end: is_whole } => {
                is_end = is_whole;
                if transaction.has_rows {
                    gap(
                        "rolled-back",
                        "changes were logged and then rolled back, beside a table without transactions".into(),
                    );
                }
            }
            Statement::XaRollback => {
                gap("rolled-back", "an XA transaction was rolled back after its changes were logged".into())
            }
            Statement::Truncate(table) => into.push(Record::Truncate { table }),
            Statement::Replaces(table) => gap(
                "replaced",
                format!(
                    "{} or a partition of it was dropped, renamed or exchanged, or altered with IGNORE",
                    self.tables[table].name
                ),
            ),
            Statement::Writes(table) => {
                return Err(not_understood(format!(
                    "a change to {} was logged as a statement, by a session whose binlog_format is not ROW",
                    self.tables[table].name
                )));
            }
            Statement::MayWrite => {
                gap("statement", "a session whose binlog_format is not ROW wrote to the database".into())
            }
            Statement::Other => {}
        }
        if is_end {
            self.commit(into);
        }
        Ok(())
    }

    async fn decode(&mut self, entry: &Entry, into: &mut Vec<Record>) -> Result<()> {
        const COMPRESSED: &str = "was logged with log_bin_compress";
        let (header, data) = (entry.header(), entry.data());
        let (kind, mut input) = (header.event_type_raw(), Cursor(data));
        if !self.transaction.as_ref().is_some_and(|transaction| transaction.is_compressed) {
            let checksum = entry.checksum().filter(|_| kind != 15).map(u32::from_le_bytes);
            if checksum.is_some_and(|given| given != entry.calc_checksum(BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32))
            {
                return Err(Error::outage(format!("an event in {} does not match its checksum", self.point.file)));
            }
            self.point.offset = self.point.offset.max(header.log_pos().into());
        }
        match kind {
            2 => self.statement(data, 0, into)?,
            18 => self.statement(data, 13, into)?,
            4 => {
                self.point.offset = input.little(8)?;
                self.point.file =
                    String::from_utf8_lossy(input.0.get(..self.name_length.unwrap_or(usize::MAX)).unwrap_or(input.0))
                        .into();
            }
            15 => self.name_length = None,
            16 | 38 => self.commit(into),
            19 => self.describe(data).await?,
            23..=25 => self.rows(data, Ok(Event::ALL[usize::from(kind - 23)]), false, into).await?,
            30..=32 => self.rows(data, Ok(Event::ALL[usize::from(kind - 30)]), true, into).await?,
            39 => self.rows(data, Err("was logged with binlog_row_value_options = PARTIAL_JSON"), true, into).await?,
            166..=171 => self.rows(data, Err(COMPRESSED), false, into).await?,
            165 => return Err(not_understood(format!("a statement {COMPRESSED}"))),
            26 => {
                into.push(Record::Gap {
                    kind: "incident",
                    cause: "the server has noted in its binlog that it lost events".into(),
                });
                if self.transaction.as_ref().is_some_and(|transaction| !transaction.has_begun) {
                    self.commit(into);
                }
            }
            33 | 42 => {
                let event: GtidEvent = entry.read_event().map_err(|_| Cursor::damaged())?;
                let tag = event.tag().map(|tag| format!(":{}", tag.as_str())).unwrap_or_default();
                let series = format!("{}{tag}", uuid::Uuid::from_bytes(event.sid())).into();
                self.begin(Gtid { series, server: None, number: event.gno() }, false, into)?;
            }
            34 => return Err(not_understood("a transaction has no GTID, as gtid_mode was not ON")),
            40 => self.transaction.iter_mut().for_each(|transaction| transaction.is_compressed = true),
            162 => {
                let (number, domain, is_single) = (input.little(8)?, input.little(4)?, input.byte()? & 1 == 1);
                self.begin(
                    Gtid { series: domain.to_string().into(), server: Some(header.server_id()), number },
                    !is_single,
                    into,
                )?;
            }
            // Heartbeats, lists of GTIDs, a statement's variables, and notes for other readers.
            3 | 5 | 9 | 11 | 13 | 14 | 17 | 27..=29 | 35..=37 | 41 | 160 | 161 | 163 | 164 => {}
            _ if header.flags_raw() & IGNORABLE != 0 => {}
            _ => {
                return Err(not_understood(format!("it has an event of the type {kind}, which rowcall does not know")));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Stream for Dump {
    async fn read(&mut self, into: &mut Vec<Record>) -> Result<()> {
        let mut bytes = 0;
        while into.len() < RECORDS_AT_ONCE && bytes < 256 << 10 || into.is_empty() {
            let next = match self.entries.next().now_or_never() {
                Some(next) => next,
                None if into.is_empty() => within(self.silence, self.entries.next().map(Ok)).await?,
                None => break,
            };
            let entry = next
                .ok_or_else(|| Error::outage("the server has ended its binlog"))?
                .map_err(|error| failed(&error))?;
            bytes += entry.data().len();
            self.decode(&entry, into).await?;
        }
        Ok(())
    }

    async fn close(self: Box<Self>) {
        self.entries.close().await.ok();
    }
}
