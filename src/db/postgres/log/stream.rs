//! Reads a slot.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::BufMut;
use postgres_protocol::message::frontend;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::pgoutput::{self, Attribute, Field, Message, Tuple};
use super::wire::{self, Incoming, Outgoing};
use crate::config::Server;
use crate::db::log::{Cursor, Point, Reading, Record, Relation, Stream, Tapped};
use crate::db::pool::within;
use crate::db::postgres::client::reach;
use crate::db::postgres::encoding::Encoding;
use crate::db::postgres::{catalog, record};
use crate::db::{Column, Database, Hosts, Kind, Limits, Session, Sql, sql};
use crate::model::{Error, Result, Row, Value};

pub struct Slot {
    database: Arc<Database>,
    incoming: Incoming,
    tables: Vec<Tapped>,
    /// By OID. None for a table that is published, but not read.
    relations: HashMap<u32, Option<Known>>,
    /// Where the server must convert each text, as some have no place in Unicode.
    encoding: Option<Encoding>,
    in_transaction: bool,
    silence: Duration,
    /// How far the server has said that it has sent. Dropping it ends the reports.
    received: watch::Sender<u64>,
    reporting: AbortOnDropHandle<Result<()>>,
}

struct Known {
    relation: Arc<Relation>,
    /// For each column: what its text is read as, and whether it is part of the replica identity.
    fields: Vec<(Kind, bool)>,
}

impl Slot {
    pub async fn open(
        database: &Arc<Database>,
        server: &Server,
        hosts: &Hosts,
        limits: Limits,
        reading: Reading,
    ) -> Result<Self> {
        let mut reached = reach(server, hosts, limits).await?;
        let facts = reached.dialled.ask("SELECT session_user, current_database(), getdatabaseencoding()").await?;
        let [user, name, encoding] = <[String; 3]>::try_from(facts).map_err(|_| Cursor::damaged())?;
        drop(reached.dialled);
        let encoding = Encoding::named(&mut database.session().await?, &encoding).await?;
        let patience = reading.patience.as_millis().min(1 << 30).to_string();
        // The zone and the style of intervals stay the user's, as they do for a SELECT.
        let mut parameters = vec![
            ("user", user.as_str()),
            ("database", &name),
            ("replication", "database"),
            ("application_name", server.application_name.as_deref().unwrap_or("rowcall")),
            ("client_encoding", if encoding.is_some() { "SQL_ASCII" } else { "UTF8" }),
            ("DateStyle", "ISO"),
            ("extra_float_digits", "3"),
            ("bytea_output", "hex"),
            ("wal_sender_timeout", &patience),
        ];
        parameters.extend(server.options.as_deref().map(|options| ("options", options)));
        parameters.extend(server.search_path.as_deref().map(|path| ("search_path", path)));
        let (names, from) = (&reading.names, &reading.from);
        let start = format!(
            "START_REPLICATION SLOT \"{}\" LOGICAL {from} (proto_version '1', publication_names '{}')",
            names.slot, names.publication
        );
        let starting = async {
            let (mut incoming, mut outgoing) = wire::connect(server, reached.host, &parameters).await?;
            outgoing.send(|out| frontend::query(&start, out)).await?;
            incoming.until(b'W').await.map(|()| (incoming, outgoing))
        };
        let (incoming, outgoing) = within(limits.silence, starting).await?;
        let received = watch::Sender::new(0);
        let reporting = tokio::spawn(report(outgoing, reading.settled, received.subscribe(), reading.patience / 4));
        Ok(Self {
            database: database.clone(),
            tables: reading.tables,
            relations: HashMap::new(),
            in_transaction: false,
            silence: limits.silence.max(reading.patience) * 2,
            reporting: AbortOnDropHandle::new(reporting),
            incoming,
            encoding,
            received,
        })
    }

    async fn text(&self, session: &mut Session, bytes: &[u8]) -> Result<String> {
        let mut value = [self.value(Kind::Text, bytes)];
        if matches!(value, [Value::BadText(_)]) {
            record::convert(session, &mut value).await?;
        }
        Ok(value[0].to_text().into())
    }

    fn value(&self, kind: Kind, bytes: &[u8]) -> Value {
        match std::str::from_utf8(bytes) {
            Ok(text) if self.encoding.is_none() || text.is_ascii() => record::parsed(kind, text),
            _ => Value::BadText(bytes.into()),
        }
    }

    /// A table that was renamed is known by its OID, and one that was made anew by its name.
    async fn describe(&self, number: u32, name: [&[u8]; 2], attributes: &[Attribute<'_>]) -> Result<Option<Known>> {
        let session = &mut self.database.session().await?;
        let (schema, name) = (self.text(session, name[0]).await?, self.text(session, name[1]).await?);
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
            let (name, declared, base) =
                (self.text(session, attribute.name).await?, row[0].to_text(), row[1].to_text());
            let same = present
                .iter()
                .flat_map(|table| &table.columns)
                .find(|own| own.name == name && own.declared == declared);
            let logged = || catalog::column(&self.tables[table].name, &name, &declared, &base, self.encoding.as_ref());
            columns.push(same.cloned().unwrap_or_else(logged));
        }
        let fields = columns.iter().zip(attributes).map(|(column, own)| (column.kind, own.is_identity)).collect();
        Ok(Some(Known { relation: Arc::new(Relation { table, columns, present }), fields }))
    }

    fn row(&self, known: &Known, tuple: Tuple<'_>) -> Result<Row> {
        if tuple.fields.len() != known.fields.len() {
            return Err(Cursor::damaged());
        }
        let value = |(field, (kind, is_identity)): (&Field, &(Kind, bool))| match field {
            Field::Text(bytes) => self.value(*kind, bytes),
            Field::Null if *is_identity || !tuple.is_identity_alone => Value::Null,
            Field::Null | Field::Unchanged => Value::Absent,
        };
        Ok(tuple.fields.iter().zip(&known.fields).map(value).collect())
    }

    fn known(&self, table: u32) -> Result<Option<&Known>> {
        self.relations.get(&table).map(Option::as_ref).ok_or_else(Cursor::damaged)
    }

    async fn decode(&mut self, bytes: &[u8], into: &mut Vec<Record>) -> Result<()> {
        match pgoutput::parse(bytes)? {
            Message::Begin { commit, number } => {
                self.in_transaction = true;
                into.push(Record::Begin { id: commit, number: Some(number) });
            }
            Message::Commit { end } => {
                self.in_transaction = false;
                into.push(Record::Commit(Point::Wal(end)));
            }
            Message::Relation { table, schema, name, columns } => {
                let known = Box::pin(self.describe(table, [schema, name], &columns)).await?;
                self.relations.insert(table, known);
            }
            Message::Row { table, event, new, old } => {
                let Some(known) = self.known(table)? else { return Ok(()) };
                let row = |tuple: Option<Tuple>| tuple.map(|tuple| self.row(known, tuple)).transpose();
                let (mut new, mut old) = (row(new)?, row(old)?);
                for row in new.iter_mut().chain(&mut old).filter(|_| self.encoding.is_some()) {
                    if row.iter().any(|value| matches!(value, Value::BadText(_))) {
                        Box::pin(async { record::convert(&mut self.database.session().await?, row).await }).await?;
                    }
                }
                into.push(Record::Row { relation: known.relation.clone(), event, new, old });
            }
            Message::Truncate(tables) => {
                let mut places = Vec::new();
                for table in tables {
                    places.extend(self.known(table)?.map(|known| known.relation.table));
                }
                // Parents come first among the tables, and must be emptied last.
                places.sort_unstable_by_key(|place| std::cmp::Reverse(*place));
                into.extend(places.into_iter().map(|table| Record::Truncate { table }));
            }
            Message::Remark => {}
        }
        Ok(())
    }
}

#[async_trait]
impl Stream for Slot {
    async fn read(&mut self, into: &mut Vec<Record>) -> Result<()> {
        loop {
            while let Some((tag, body)) = self.incoming.arrived()? {
                let mut body = Cursor(&body);
                match (tag, body.byte().ok()) {
                    (b'd', Some(b'w')) => self.decode(body.take(24).map(|_| body.0)?, into).await?,
                    (b'd', Some(b'k')) => {
                        let (end, wants_answer) = (body.big(8)?, body.take(8).and(body.byte())? == 1);
                        self.received.send_if_modified(|received| {
                            *received = end;
                            wants_answer
                        });
                        into.extend((!self.in_transaction).then_some(Record::Passed(Point::Wal(end))));
                    }
                    (b'c' | b'C', _) => return Err(Error::outage("the server is shutting down")),
                    // PostgreSQL 18 goes on without it, and so sends nothing.
                    (b'N', _) if String::from_utf8_lossy(body.0).contains("skipped loading publication") => {
                        return Err(Error::setup("the publication was dropped").advise("run `rowcall install`"));
                    }
                    _ => {}
                }
            }
            if !into.is_empty() {
                return Ok(());
            }
            within(self.silence, self.incoming.receive()).await?;
        }
    }

    async fn close(self: Box<Self>) {
        let Self { received, reporting, mut incoming, .. } = *self;
        drop(received);
        // The slot is free once the server has hung up.
        let closed = async { reporting.await.is_ok() && incoming.until(0).await.is_ok() };
        tokio::time::timeout(Duration::from_secs(2), closed).await.ok();
    }
}

/// Tells the server what is settled, and that the reader lives, however long a firing takes.
async fn report(
    mut outgoing: Outgoing,
    mut settled: watch::Receiver<Point>,
    mut received: watch::Receiver<u64>,
    every: Duration,
) -> Result<()> {
    let (mut is_last, mut wants_answer) = (false, true);
    loop {
        let Point::Wal(flushed) = *settled.borrow_and_update() else { return Err(Cursor::damaged()) };
        let written = *received.borrow_and_update();
        // The last word names nothing as flushed. Otherwise the server would wait for rowcall when it shuts
        // down, and could take it for a synchronous standby.
        let statuses = |out: &mut bytes::BytesMut| {
            for (flushed, wants_answer) in [(flushed, false), (0, wants_answer)] {
                let mut status = vec![b'r'];
                [written, flushed, 0, 0].into_iter().for_each(|number| status.put_u64(number));
                status.push(wants_answer.into());
                frontend::CopyData::new(status.as_slice())?.write(out);
            }
            if is_last {
                frontend::terminate(out);
            }
            Ok(())
        };
        outgoing.send(statuses).await?;
        if is_last {
            return Ok(());
        }
        (is_last, wants_answer) = tokio::select! {
            changed = settled.changed() => (changed.is_err(), false),
            changed = received.changed() => (changed.is_err(), false),
            () = tokio::time::sleep(every) => (false, true),
        };
    }
}
