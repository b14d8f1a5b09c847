//! Rows to XML or JSON. A payload is written whole, to a file with no name, before anyone reads it.

mod json;
mod schema;
mod spool;
mod xml;

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::sync::Arc;

use crate::config::{Format, Trigger};
use crate::model::{Doing, Event, Result, Value};
pub use schema::schema;
use spool::Annex;

#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    pub jdbc_type: i32,
    pub holds: Holds,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Number,
    Boolean,
    Text,
    /// Text in a character set of which Unicode lacks a part.
    TextOrBytes,
    Binary,
    Anything,
}

/// What a source's rows look like.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub fields: Vec<Field>,
    /// Whether a status column tells the event, so that the `table` format need not.
    pub event_in_status: bool,
    /// Whether a change can be partial, and a value absent.
    pub may_lack_values: bool,
}

/// One change, as a source gives it.
#[derive(Clone, Copy)]
pub struct Entry<'a, V = Value> {
    pub event: Event,
    pub values: &'a [V],
    pub old: Option<&'a [V]>,
    /// It was captured without some of its values, so these are the row's present ones, or absent.
    pub partial: bool,
}

/// A value as a format writes it.
enum Cell<'a> {
    Inline(&'a Value),
    /// The path of the file that holds it.
    File(String),
}

/// One format. It appends to memory, which cannot fail.
trait Encoder: Send + Sync {
    fn start(&self, out: &mut Vec<u8>) -> std::io::Result<()>;

    /// `number` counts from 1.
    fn row(&self, out: &mut Vec<u8>, number: u64, entry: &Entry<Cell>) -> std::io::Result<()>;

    fn end(&self, out: &mut Vec<u8>) -> std::io::Result<()>;
}

pub struct Writer {
    trigger: Arc<Trigger>,
    encoder: Box<dyn Encoder>,
    file: BufWriter<File>,
    annex: Annex,
    row: Vec<u8>,
    ending: Vec<u8>,
    rows: u64,
    bytes: u64,
    pub max_bytes: Option<u64>,
}

pub struct Payload {
    /// Ready to be read from its start.
    pub file: File,
    pub bytes: u64,
    /// The files of long values, which go when the payload does.
    pub annex: Annex,
}

impl Writer {
    pub fn new(trigger: &Arc<Trigger>, layout: &Layout) -> Result<Self> {
        let encoder: Box<dyn Encoder> = match trigger.format {
            Format::Json => Box::new(json::Json::new(layout)),
            format => Box::new(xml::Xml::new(format, &trigger.xml_root, layout)),
        };
        let (mut start, mut ending) = (Vec::new(), Vec::new());
        encoder.start(&mut start)?;
        encoder.end(&mut ending)?;
        let mut file =
            BufWriter::with_capacity(128 << 10, spool::create(trigger.store_in_memory).doing(|| writing(trigger))?);
        file.write_all(&start)?;
        let bytes = (start.len() + ending.len()) as u64;
        Ok(Self {
            trigger: trigger.clone(),
            encoder,
            file,
            annex: Annex::default(),
            row: Vec::new(),
            ending,
            rows: 0,
            bytes,
            max_bytes: trigger.max_bytes,
        })
    }

    /// Adds a row, unless that would pass `max-bytes`. The first row always fits.
    pub fn add(&mut self, entry: Entry) -> Result<bool> {
        self.try_add(entry).doing(|| writing(&self.trigger))
    }

    fn try_add(&mut self, Entry { event, values, old, partial }: Entry) -> std::io::Result<bool> {
        let cells = self.cells(values)?;
        let old = old.map(|old| self.cells(old)).transpose()?;
        self.row.clear();
        self.encoder.row(
            &mut self.row,
            self.rows + 1,
            &Entry { event, values: &cells, old: old.as_deref(), partial },
        )?;
        let bytes = self.bytes + self.row.len() as u64;
        if self.rows > 0 && self.max_bytes.is_some_and(|max| bytes + self.annex.bytes > max) {
            return Ok(false);
        }
        self.file.write_all(&self.row)?;
        (self.rows, self.bytes) = (self.rows + 1, bytes);
        Ok(true)
    }

    fn cells<'a>(&mut self, values: &'a [Value]) -> std::io::Result<Vec<Cell<'a>>> {
        let limit = self.trigger.inline_limit.unwrap_or(u64::MAX);
        let mut cells = Vec::with_capacity(values.len());
        for value in values {
            cells.push(match value.as_bytes().filter(|bytes| bytes.len() as u64 > limit) {
                Some(bytes) => Cell::File(self.annex.add(bytes)?),
                None => Cell::Inline(value),
            });
        }
        Ok(cells)
    }

    /// What the rows so far take up, long values included.
    pub fn size(&self) -> u64 {
        self.bytes + self.annex.bytes
    }

    pub fn finish(self) -> Result<Payload> {
        let Self { mut file, ending, bytes, annex, trigger, .. } = self;
        file.write_all(&ending).and_then(|()| file.rewind()).doing(|| writing(&trigger))?;
        Ok(Payload { file: file.into_parts().0, bytes, annex })
    }
}

fn writing(trigger: &Trigger) -> String {
    if trigger.store_in_memory && trigger.inline_limit.is_none() {
        return "writing the payload".into();
    }
    format!("writing the payload in {} (set TMPDIR for another place)", std::env::temp_dir().display())
}
