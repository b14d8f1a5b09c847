//! Reads a slot.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::partitions::PartitionKeys;
use super::pgoutput::{self, PgoutputMessage, RelationColumn, Tuple, TupleField};
use super::sender::{self, ReplicationConnection, ReplicationLogin, SlotConnector};
use super::wire;
use crate::config::ServerSettings;
use crate::db::log::{
    ByteReader, LogPoint, LogRecord, LogStream, LogStreamOptions, LoggedColumns, LoggedKey, LoggedTable, WalTimeline,
};
use crate::db::pool::within;
use crate::db::postgres::encoding::Encoding;
use crate::db::postgres::{catalog, record};
use crate::db::{Column, ColumnKind, Database, HostChooser, Session, Sql, TableKind, TimeLimits, sql};
use crate::model::{Commit, Error, Event, Result, Row, Value};

/// In microseconds since 1970. The server counts from there.
const YEAR_2000: i64 = 946_684_800_000_000;
/// How long a reader that is closed waits for the server.
const CLOSING: Duration = Duration::from_secs(2);

/// The transaction that made a table's primary key, unless it is too old to be compared with a change's.
const KEY_MADE_BY: &str =
    "SELECT xmin::text FROM pg_constraint WHERE contype = 'p' AND age(xmin) BETWEEN 0 AND 1000000000 AND conrelid = ";

pub struct SlotStream {
    database: Arc<Database>,
    sender: SlotConnector,
    link: ReplicationConnection,
    tables: Vec<LoggedTable>,
    /// By OID. None for a table that is published, but not read.
    relations: HashMap<u32, Option<KnownRelation>>,
    /// By the OID of their table.
    partitions: HashMap<u32, PartitionKeys>,
    /// The table that was described last, if it may have partitions and no change has come since.
    just_described: Option<u32>,
    joins_moves: bool,
    /// For each partitioned table, the row that this transaction's last change to it has deleted.
    deleted: HashMap<u32, (Arc<LoggedColumns>, Row)>,
    /// Where the server must convert each text, as some have no place in Unicode.
    encoding: Option<Encoding>,
    in_transaction: bool,
    silence: Duration,
    /// All that committed before it has been read.
    passed: u64,
    connected: Instant,
    /// When the link may be renewed, once it has brought something new.
    renewable: Option<Instant>,
}

struct KnownRelation {
    relation: Arc<LoggedColumns>,
    /// What each column's text is read as.
    kinds: Vec<ColumnKind>,
}

/// An UPDATE that moves a row to another partition is logged as a delete and then an insert. Where inserts are not
/// sent, that insert is sent as the update.
pub(super) fn joins_moves(events: &[Event]) -> bool {
    events.contains(&Event::Update) && !events.contains(&Event::Insert)
}

impl SlotStream {
    pub async fn open(
        database: &Arc<Database>,
        server: &ServerSettings,
        hosts: &HostChooser,
        limits: TimeLimits,
        reading: LogStreamOptions,
    ) -> Result<Self> {
        let address = ReplicationLogin::find(server, hosts, limits).await?;
        let encoding = Encoding::named(&mut database.session().await?, &address.encoding).await?;
        let passed = sender::place(&reading.from)?;
        let tables = reading.tables.clone();
        let joins_moves = joins_moves(&reading.events);
        let sender =
            SlotConnector::new(database, address, reading, if encoding.is_some() { "SQL_ASCII" } else { "UTF8" });
        let link = Box::pin(sender.start(passed)).await?;
        Ok(Self {
            database: database.clone(),
            relations: HashMap::new(),
            partitions: HashMap::new(),
            just_described: None,
            deleted: HashMap::new(),
            in_transaction: false,
            silence: limits.silence.max(sender.patience()) * 2,
            connected: Instant::now(),
            renewable: None,
            sender,
            link,
            tables,
            joins_moves,
            encoding,
            passed,
        })
    }

    pub async fn history(server: &ServerSettings, hosts: &HostChooser, limits: TimeLimits) -> Result<WalTimeline> {
        ReplicationLogin::find(server, hosts, limits).await?.history().await
    }

    fn pass(&mut self, end: u64) {
        if end > self.passed && self.renewable.is_none() {
            // A new link decodes again from the oldest open transaction, which should take little of the time.
            let patience = self.sender.patience();
            self.renewable = Some(Instant::now() + (4 * self.connected.elapsed()).clamp(patience, 10 * patience));
        }
        self.passed = self.passed.max(end);
    }

    fn is_due_for_renewal(&self) -> bool {
        !self.in_transaction && self.link.withholds() && self.renewable.is_some_and(|time| time <= Instant::now())
    }

    async fn renew(&mut self) -> Result<()> {
        self.link.hang_up(self.silence).await;
        self.link = self.sender.start(self.passed).await?;
        self.connected = Instant::now();
        self.renewable = None;
        Ok(())
    }

    async fn text(&self, session: &mut Session, bytes: &[u8]) -> Result<String> {
        let mut value = [self.value(ColumnKind::Text, bytes)];
        if matches!(value, [Value::BadText(_)]) {
            record::convert(session, &mut value).await?;
        }
        Ok(value[0].to_text().into())
    }

    fn value(&self, kind: ColumnKind, bytes: &[u8]) -> Value {
        match std::str::from_utf8(bytes) {
            Ok(text) if self.encoding.is_none() || text.is_ascii() => record::parsed(kind, text),
            _ => Value::BadText(bytes.into()),
        }
    }

    /// A table that was renamed is known by its OID, and one that was made anew by its name.
    async fn describe(
        &self,
        number: u32,
        name: [&[u8]; 2],
        attributes: &[RelationColumn<'_>],
    ) -> Result<Option<KnownRelation>> {
        let session = &mut self.database.session().await?;
        let schema = self.text(session, name[0]).await?;
        let name = self.text(session, name[1]).await?;
        let by_number = self.tables.iter().position(|table| table.number == Some(number.into()));
        let by_name = || self.tables.iter().position(|table| table.schema == schema && table.name == name);
        let Some(table) = by_number.or_else(by_name) else { return Ok(None) };
        let present = session.find_table(&self.tables[table].exact_name()).await?;
        let types = attributes.iter().map(|own| format!("({}::oid, {})", own.type_number, own.modifier));
        let types = match attributes.is_empty() {
            true => Vec::new(),
            false => session.rows(sql!(catalog::TYPES, Sql::join(types, ", "), ") a (number, modifier)")).await?,
        };
        let mut columns: Vec<Column> = Vec::new();
        for (attribute, row) in attributes.iter().zip(types) {
            let name = self.text(session, attribute.name).await?;
            let declared = row[0].to_text();
            let base = row[1].to_text();
            let same = present
                .iter()
                .flat_map(|table| &table.columns)
                .find(|own| own.name == name && own.declared == declared);
            let logged = || catalog::column(&self.tables[table].name, &name, &declared, &base, self.encoding.as_ref());
            columns.push(same.cloned().unwrap_or_else(logged));
        }
        let kinds = columns.iter().map(|column| column.kind).collect();
        let identity = columns.iter().zip(attributes).filter(|(_, own)| own.is_identity);
        let mut former = Vec::from_iter(identity.map(|(column, _)| column.name.clone()));
        // REPLICA IDENTITY FULL tells no key.
        if former.len() == columns.len() {
            former.clear();
        }
        let key = match session.value(sql!(KEY_MADE_BY, i64::from(number))).await?.to_text().parse() {
            Ok(number) => LoggedKey::Before { number, key: former },
            Err(_) => LoggedKey::Unknown,
        };
        Ok(Some(KnownRelation { relation: Arc::new(LoggedColumns { table, columns, key, present }), kinds }))
    }

    /// A table that is not read, right after one that is, is its partition.
    fn note_partitions(&mut self, number: u32, known: Option<&KnownRelation>, columns: &[RelationColumn]) {
        let before = self.just_described.take();
        match (known, before) {
            (Some(known), _) if known.relation.present.as_ref().is_none_or(|table| table.shape != TableKind::Plain) => {
                self.partitions.entry(number).or_default().describe_table(columns);
                self.just_described = Some(number);
            }
            (None, Some(table)) => self.partitions.entry(table).or_default().describe_partition(number, columns),
            _ => {}
        }
    }

    /// No key has a NULL, so in a key alone each NULL is a value that was not logged.
    fn row(&self, known: &KnownRelation, tuple: &Tuple<'_>, is_key_alone: bool) -> Result<Row> {
        if tuple.fields.len() != known.kinds.len() {
            return Err(ByteReader::damaged());
        }
        let value = |(field, kind): (&TupleField, &ColumnKind)| match field {
            TupleField::Text(bytes) => self.value(*kind, bytes),
            TupleField::Null if !is_key_alone => Value::Null,
            TupleField::Null | TupleField::Unchanged => Value::Absent,
        };
        Ok(tuple.fields.iter().zip(&known.kinds).map(value).collect())
    }

    fn old_row(&self, table: u32, known: &KnownRelation, tuple: &Tuple<'_>) -> Result<Row> {
        let is_mislabelled = self.partitions.get(&table).is_some_and(|own| own.may_be_key_alone(&tuple.fields));
        self.row(known, tuple, tuple.is_identity_alone || is_mislabelled)
    }

    /// The row that a change has moved from another partition, if it is an insert that follows a delete.
    fn moved(&mut self, table: u32, relation: &Arc<LoggedColumns>, event: Event, old: Option<&Row>) -> Option<Row> {
        if !self.joins_moves || self.partitions.get(&table).is_none_or(PartitionKeys::is_empty) {
            return None;
        }
        let before = self.deleted.remove(&table);
        self.deleted.extend(old.filter(|_| event == Event::Delete).map(|old| (table, (relation.clone(), old.clone()))));
        before.filter(|(then, _)| event == Event::Insert && then.columns == relation.columns).map(|(_, row)| row)
    }

    fn known(&self, table: u32) -> Result<Option<&KnownRelation>> {
        self.relations.get(&table).map(Option::as_ref).ok_or_else(ByteReader::damaged)
    }

    async fn decode(&mut self, bytes: &[u8], into: &mut Vec<LogRecord>) -> Result<()> {
        match pgoutput::parse(bytes)? {
            PgoutputMessage::Begin { commit: place, time, number } => {
                self.in_transaction = true;
                let commit = Commit {
                    time: time.checked_add(YEAR_2000),
                    position: Some(LogPoint::Wal(place).to_string()),
                    transaction: Some(number.to_string()),
                    is_backfill: false,
                };
                into.push(LogRecord::Begin { id: place, number: Some(number), commit });
            }
            PgoutputMessage::Commit { end } => {
                self.in_transaction = false;
                self.deleted.clear();
                self.pass(end);
                into.push(LogRecord::Commit(LogPoint::Wal(end)));
            }
            PgoutputMessage::Relation { table, schema, name, columns } => {
                let known = Box::pin(self.describe(table, [schema, name], &columns)).await?;
                self.note_partitions(table, known.as_ref(), &columns);
                self.relations.insert(table, known);
            }
            PgoutputMessage::Row { table, event, new, old } => {
                self.just_described = None;
                let Some(known) = self.known(table)? else { return Ok(()) };
                let relation = known.relation.clone();
                let mut new = new.map(|tuple| self.row(known, &tuple, false)).transpose()?;
                let mut old = old.map(|tuple| self.old_row(table, known, &tuple)).transpose()?;
                for row in new.iter_mut().chain(&mut old).filter(|_| self.encoding.is_some()) {
                    if row.iter().any(|value| matches!(value, Value::BadText(_))) {
                        Box::pin(async { record::convert(&mut self.database.session().await?, row).await }).await?;
                    }
                }
                into.push(match self.moved(table, &relation, event, old.as_ref()) {
                    Some(old) => LogRecord::Row { relation, event: Event::Update, new, old: Some(old) },
                    None => LogRecord::Row { relation, event, new, old },
                });
            }
            PgoutputMessage::Truncate(tables) => {
                self.just_described = None;
                let mut places = Vec::new();
                for table in tables {
                    places.extend(self.known(table)?.map(|known| known.relation.table));
                }
                // Parents come first among the tables, and must be emptied last.
                places.sort_unstable_by_key(|place| std::cmp::Reverse(*place));
                into.extend(places.into_iter().map(|table| LogRecord::Truncate { table }));
            }
            PgoutputMessage::Remark => {}
        }
        Ok(())
    }
}

#[async_trait]
impl LogStream for SlotStream {
    async fn read(&mut self, into: &mut Vec<LogRecord>) -> Result<()> {
        loop {
            while !self.is_due_for_renewal()
                && let Some((tag, message)) = self.link.incoming.arrived()?
            {
                let mut body = ByteReader(&message);
                match (tag, body.byte().ok()) {
                    (b'd', Some(b'w')) => self.decode(body.take(24).map(|_| body.0)?, into).await?,
                    (b'd', Some(b'k')) => {
                        let end = body.big(8)?;
                        let wants_answer = body.take(8).and(body.byte())? == 1;
                        self.link.note_received(end, wants_answer);
                        if !self.in_transaction {
                            self.pass(end);
                            into.push(LogRecord::Passed(LogPoint::Wal(end)));
                        }
                    }
                    (b'c' | b'C', _) => return Err(Error::outage("the server is shutting down")),
                    // PostgreSQL 18 goes on without it, and so sends nothing. Its words may be in any language.
                    (b'N', _) if wire::field(&message, b'R') == "LoadPublications" => {
                        return Err(Error::setup("the publication was dropped").advise("run `rowcall install`"));
                    }
                    _ => {}
                }
            }
            if !into.is_empty() {
                return Ok(());
            } else if self.is_due_for_renewal() {
                Box::pin(self.renew()).await?;
            } else {
                within(self.silence, self.link.incoming.receive()).await?;
            }
        }
    }

    async fn close(mut self: Box<Self>) {
        self.link.hang_up(CLOSING).await;
        if self.link.withholds()
            && let Ok(acknowledged) = self.sender.acknowledged()
            && let Ok(mut last) = within(CLOSING, Box::pin(self.sender.start(acknowledged))).await
        {
            last.hang_up(CLOSING).await;
        }
    }
}
