//! Changes to XML, JSON or a template's text. A payload is written whole before anyone reads it.

mod annex;
mod buffer;
mod form;
mod json;
mod link;
mod meta;
mod related;
mod schema;
mod template;
mod xml;

use std::fs::File;
use std::io::{Seek, Write};
use std::sync::Arc;

use annex::LargeValueFolder;
use buffer::PayloadBuffer;
pub use form::PayloadLayout;
use form::PayloadWriter;
pub(super) use json::{write_name as write_json_name, write_value as write_json_value};
pub use link::{RelatedLink, fitted};
use related::{ByteBudget, RelatedRows};
pub use schema::schema;

use crate::config::Trigger;
use crate::db::Database;
use crate::model::{Change, ChangeIds, ChangeIndexes, ErrorContext, Event, FaultKind, Result, Row, Value};
use crate::spool::{self, Spool};

/// Related rows may take so much, however small `max-bytes` is.
const LEAST_ROOM: u64 = 4 << 20;

/// The bytes of related rows that are read at a time. A batch may hold two such readings.
fn room_for_related(trigger: &Trigger) -> u64 {
    (trigger.max_bytes.unwrap_or(u64::MAX) / 2).max(LEAST_ROOM)
}

/// One change, as a format writes it.
struct PayloadRow<'a> {
    event: Event,
    /// Where the trigger has several.
    table: Option<&'a str>,
    values: Vec<PayloadValue<'a>>,
    /// The rows of each relation.
    related: Vec<Vec<Vec<PayloadValue<'a>>>>,
    old: Option<Vec<PayloadValue<'a>>>,
    partial: bool,
    meta: Option<meta::ChangeMetadata<'a>>,
}

enum PayloadValue<'a> {
    Inline(&'a Value),
    /// The path of the file that holds it.
    File(String),
}

/// One format.
trait Encoder: Send + Sync {
    fn start(&self, out: &mut PayloadBuffer) -> std::io::Result<()>;

    /// `number` counts from 1.
    fn row(&self, out: &mut PayloadBuffer, number: usize, entry: &PayloadRow) -> std::io::Result<()>;

    fn end(&self, out: &mut PayloadBuffer) -> std::io::Result<()>;
}

#[derive(Clone, Copy, Default)]
pub struct PayloadSize {
    pub rows: usize,
    pub bytes: u64,
}

/// In a file with no name.
pub struct Payload {
    /// Ready to be read from its start.
    pub file: File,
    pub size: PayloadSize,
    /// The files of long values, which go when the payload does.
    pub annex: LargeValueFolder,
}

impl Payload {
    pub fn empty_for_one_row() -> Result<Self> {
        let file = crate::platform::nameless_file(true)?;
        Ok(Self { file, size: PayloadSize { rows: 1, bytes: 0 }, annex: LargeValueFolder::default() })
    }
}

/// A batch, with all that its payloads hold beside its own values. A change that cannot be written
/// gives `FaultKind::Rejected`.
pub struct BatchContents<'a> {
    /// One for each of the spool's layouts. Only a trigger with one table has relations.
    pub forms: Vec<PayloadLayout>,
    pub spool: &'a Spool,
    /// The watched one.
    pub database: &'a Database,
    ids: ChangeIds<'a>,
    related: Vec<RelatedRows>,
}

impl<'a> BatchContents<'a> {
    /// Reads the related rows of the first changes at `places`, as far as `max-bytes` allows. See `ready`.
    pub async fn read(
        trigger: &Arc<Trigger>,
        database: &'a Database,
        spool: &'a Spool,
        places: &ChangeIndexes,
        ids: ChangeIds<'a>,
    ) -> Result<Self> {
        let mut forms = Vec::new();
        let mut related = Vec::new();
        for layout in &spool.layouts {
            forms.push(PayloadLayout::new(trigger, database, layout).await?);
        }
        for relation in &forms[0].relations {
            let for_all = room_for_related(trigger) / forms[0].relations.len() as u64;
            let room = ByteBudget { for_one_link: trigger.max_row_bytes, for_all };
            let rows = Box::pin(relation.read(database, spool, places, room)).await;
            related.push(rows.doing(|| format!("reading `related.{}`", relation.name))?);
        }
        Ok(Self { forms, spool, database, ids, related })
    }

    /// How many of the first changes at `places` can go in one firing: their related rows were read, and
    /// fit. One whose related rows are too large goes alone, and is rejected.
    pub fn ready(&self, places: &ChangeIndexes) -> Result<usize> {
        if self.related.is_empty() {
            return Ok(places.len());
        }
        let mut count = 0;
        let mut bytes = 0;
        self.spool.replay(places, |_, change| {
            let relations = self.forms[0].relations.iter().zip(&self.related);
            let linked: Option<Vec<_>> =
                relations.map(|(relation, related)| relation.linked(related, change)).collect();
            let Some(linked) = linked else { return Ok(false) };
            bytes += linked.iter().map(|own| own.bytes).sum::<u64>();
            let fits = bytes <= room_for_related(self.trigger()) && !linked.iter().any(|own| own.is_too_large);
            count += usize::from(fits || count == 0);
            Ok(fits)
        })?;
        Ok(count)
    }

    /// Its own, its old ones, and those of its related rows.
    pub fn values_of<'c>(&'c self, change: &'c Change) -> impl Iterator<Item = &'c Value> {
        change.all_values().chain(self.related_to(change).unwrap_or_default().into_iter().flatten().flatten())
    }

    pub fn trigger(&self) -> &Trigger {
        &self.forms[0].trigger
    }

    pub fn form_of(&self, change: &Change) -> &PayloadLayout {
        &self.forms[change.table]
    }

    pub fn id_of(&self, place: usize, change: &Change) -> String {
        self.uuid_of(place, change).to_string()
    }

    pub fn uuid_of(&self, place: usize, change: &Change) -> uuid::Uuid {
        self.ids.of(place, change.stamp()).uuid()
    }

    /// The rows of each relation.
    fn related_to<'c>(&'c self, change: &'c Change) -> Result<Vec<&'c [Row]>> {
        let relations = self.forms[0].relations.iter().zip(&self.related);
        relations.map(|(relation, related)| relation.among(related, change)).collect()
    }

    /// The rows of the relation at `place`.
    pub fn related_as_json(&self, place: usize, change: &Change) -> Result<Value> {
        let relation = &self.forms[0].relations[place];
        let mut text = Vec::new();
        let rows = relation
            .among(&self.related[place], change)?
            .iter()
            .map(|row| row.iter().map(PayloadValue::Inline).collect());
        let buffer = &mut PayloadBuffer::new(&mut text);
        json::JsonFieldNames::new(&relation.fields).related(buffer, &Vec::from_iter(rows), relation.is_parent)?;
        buffer.flush()?;
        Ok(if text == b"null" { Value::Null } else { Value::from_utf8(&text) })
    }

    /// Of the changes at `places`, as many as fit in `max_bytes`. The first always fits.
    pub fn payload(&self, places: &ChangeIndexes, max_bytes: Option<u64>) -> Result<Payload> {
        let trigger = self.trigger();
        let write = || -> Result<Payload> {
            let mut file = crate::platform::nameless_file(trigger.store_in_memory)?;
            let mut annex = LargeValueFolder::default();
            let size = self.write(places, max_bytes, &mut file, &mut annex)?;
            file.rewind()?;
            Ok(Payload { file, size, annex })
        };
        match write() {
            Err(error) if error.fault == FaultKind::Outage => {
                Err(error).doing(|| spool::writing(trigger.store_in_memory && trigger.shaping.inline_limit.is_none()))
            }
            written => written,
        }
    }

    /// The payload of one change, in memory.
    pub fn body(&self, place: usize) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        self.write(&ChangeIndexes::from_iter([place]), None, &mut body, &mut LargeValueFolder::default()).map(|_| body)
    }

    fn write(
        &self,
        places: &ChangeIndexes,
        max_bytes: Option<u64>,
        out: &mut dyn Write,
        annex: &mut LargeValueFolder,
    ) -> Result<PayloadSize> {
        let max_bytes = max_bytes.unwrap_or(u64::MAX);
        let encoder = match &self.forms[0].writer {
            PayloadWriter::Encoder(encoder) => encoder,
            PayloadWriter::Template(template) => return template.write(self, places, max_bytes, out),
        };
        let mut nowhere = std::io::sink();
        let mut ending = PayloadBuffer::new(&mut nowhere);
        encoder.end(&mut ending)?;
        let mut buffer = PayloadBuffer::new(out);
        encoder.start(&mut buffer)?;
        let mut size = PayloadSize { rows: 0, bytes: buffer.written() + ending.written() };
        self.spool.replay(places, |_, change| {
            let start = buffer.written();
            let PayloadWriter::Encoder(own) = &self.form_of(change).writer else {
                unreachable!("a trigger has one format")
            };
            own.row(&mut buffer, size.rows + 1, &self.entry(change, annex)?)?;
            let bytes = size.bytes + buffer.written() - start;
            if size.rows > 0 && bytes + annex.bytes > max_bytes {
                buffer.take_back(start);
                return Ok(false);
            }
            size = PayloadSize { rows: size.rows + 1, bytes };
            buffer.keep()?;
            Ok(true)
        })?;
        encoder.end(&mut buffer)?;
        buffer.flush()?;
        Ok(size)
    }

    fn entry<'c>(&'c self, change: &'c Change, annex: &mut LargeValueFolder) -> Result<PayloadRow<'c>> {
        let limit = self.trigger().shaping.inline_limit.unwrap_or(u64::MAX);
        let mut cells = |values: &'c Row| {
            let mut cells = Vec::with_capacity(values.len());
            for value in values {
                cells.push(match value.as_bytes().filter(|bytes| bytes.len() as u64 > limit) {
                    Some(bytes) => PayloadValue::File(annex.add(bytes)?),
                    None => PayloadValue::Inline(value),
                });
            }
            Ok::<_, std::io::Error>(cells)
        };
        let values = cells(&change.values)?;
        let old = change.old.as_ref().map(&mut cells).transpose()?;
        let related = self.related_to(change)?.into_iter().map(|rows| rows.iter().map(&mut cells).collect());
        let related = related.collect::<std::io::Result<_>>()?;
        let table = self.form_of(change).layout.member.as_ref().map(|member| member.shown.as_str());
        let meta =
            self.trigger().shaping.has_metadata.then(|| meta::ChangeMetadata::of(change, &self.form_of(change).layout));
        Ok(PayloadRow { event: change.item.event, table, values, related, old, partial: change.partial, meta })
    }
}
