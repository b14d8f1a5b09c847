//! Changes to XML or JSON. A payload is written whole, to a file with no name, before anyone reads it.

mod annex;
mod json;
mod schema;
mod xml;

use std::fs::File;
use std::io::{Seek, Write};

use annex::Annex;
pub use schema::schema;

use crate::config::{Format, Trigger};
use crate::model::{Change, Doing, Event, Places, Result, Value};
use crate::spool::{self, Layout, Spool};

/// Encoded rows are written to the file once they are this large together.
const BUFFER: usize = 128 << 10;

/// One change, as a format writes it.
struct Entry<'a> {
    event: Event,
    values: Vec<Cell<'a>>,
    old: Option<Vec<Cell<'a>>>,
    partial: bool,
}

enum Cell<'a> {
    Inline(&'a Value),
    /// The path of the file that holds it.
    File(String),
}

/// One format. It appends to memory, which cannot fail.
trait Encoder {
    fn start(&self, out: &mut Vec<u8>) -> std::io::Result<()>;

    /// `number` counts from 1.
    fn row(&self, out: &mut Vec<u8>, number: usize, entry: &Entry) -> std::io::Result<()>;

    fn end(&self, out: &mut Vec<u8>) -> std::io::Result<()>;
}

pub struct Payload {
    /// Ready to be read from its start.
    pub file: File,
    pub bytes: u64,
    pub rows: usize,
    /// The files of long values, which go when the payload does.
    pub annex: Annex,
}

impl Payload {
    /// Of the changes at `places`, as many as `max-bytes` allows. The first always fits.
    pub fn write(trigger: &Trigger, spool: &Spool, places: &Places) -> Result<Self> {
        let in_memory = trigger.store_in_memory && trigger.inline_limit.is_none();
        Self::try_write(trigger, spool, places).doing(|| spool::writing(in_memory))
    }

    fn try_write(trigger: &Trigger, spool: &Spool, places: &Places) -> Result<Self> {
        let encoder: Box<dyn Encoder> = match trigger.format {
            Format::Json => Box::new(json::Json::new(&spool.layout, trigger.each_row)),
            format => Box::new(xml::Xml::new(format, &trigger.xml_root, &spool.layout)),
        };
        let (mut buffer, mut ending) = (Vec::new(), Vec::new());
        encoder.start(&mut buffer)?;
        encoder.end(&mut ending)?;
        let (file, bytes) = (spool::nameless_file(trigger.store_in_memory)?, (buffer.len() + ending.len()) as u64);
        let mut payload = Self { file, bytes, rows: 0, annex: Annex::default() };
        spool.replay(places, |change| {
            let start = buffer.len();
            encoder.row(&mut buffer, payload.rows + 1, &payload.entry(change, trigger.inline_limit)?)?;
            let bytes = payload.bytes + (buffer.len() - start) as u64;
            if payload.rows > 0 && trigger.max_bytes.is_some_and(|max| bytes + payload.annex.bytes > max) {
                buffer.truncate(start);
                return Ok(false);
            }
            payload.rows += 1;
            payload.bytes = bytes;
            if buffer.len() >= BUFFER {
                payload.file.write_all(&buffer)?;
                buffer.clear();
            }
            Ok(true)
        })?;
        buffer.extend(ending);
        payload.file.write_all(&buffer)?;
        payload.file.rewind()?;
        Ok(payload)
    }

    fn entry<'a>(&mut self, change: &'a Change, inline_limit: Option<u64>) -> std::io::Result<Entry<'a>> {
        let limit = inline_limit.unwrap_or(u64::MAX);
        let mut cells = |values: &'a [Value]| {
            let mut cells = Vec::with_capacity(values.len());
            for value in values {
                cells.push(match value.as_bytes().filter(|bytes| bytes.len() as u64 > limit) {
                    Some(bytes) => Cell::File(self.annex.add(bytes)?),
                    None => Cell::Inline(value),
                });
            }
            Ok::<_, std::io::Error>(cells)
        };
        let (values, old) = (cells(&change.values)?, change.old.as_deref().map(&mut cells).transpose()?);
        Ok(Entry { event: change.item.event, values, old, partial: change.partial })
    }
}
