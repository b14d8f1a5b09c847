//! Takes a source's rows into a payload, up to the batch's limits.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::config::Trigger;
use crate::model::{Counts, Item, Items, Result, Value};
use crate::payload::{Entry, Layout, Payload, Writer};

pub struct Sink {
    writer: Writer,
    limit: u64,
    items: Items,
    counts: Counts,
    /// Whether rows wait behind those taken.
    pub more: bool,
}

pub struct Filled {
    pub payload: Payload,
    pub items: Items,
    pub counts: Counts,
    pub more: bool,
}

impl Sink {
    pub fn new(trigger: &Arc<Trigger>, layout: &Layout, limit: Option<usize>) -> Result<Self> {
        let limit = limit.map_or(u64::MAX, |limit| limit as u64);
        Ok(Self {
            writer: Writer::new(trigger, layout)?,
            limit,
            items: Items::default(),
            counts: Counts::default(),
            more: false,
        })
    }

    /// Takes the row if there is room. `Break` says that the payload is full by its size, and
    /// the read should be broken off. Past `max-rows` a read is about to end in any case.
    pub fn push(&mut self, item: &Item, values: &[Value], old: Option<&[Value]>) -> Result<ControlFlow<()>> {
        self.push_entry(item, Entry { event: item.event, values, old, partial: false })
    }

    pub fn push_entry(&mut self, item: &Item, entry: Entry) -> Result<ControlFlow<()>> {
        if self.rows() >= self.limit {
            self.more = true;
        } else if self.writer.add(entry)? {
            self.items.push(item);
            self.counts.add(item.event);
        } else {
            (self.more, self.limit) = (true, self.rows());
            return Ok(ControlFlow::Break(()));
        }
        Ok(ControlFlow::Continue(()))
    }

    /// For rows that must all go together.
    pub fn lift_limits(&mut self) {
        self.limit = u64::MAX;
        self.writer.max_bytes = None;
    }

    /// Keeps the rows so far in a part of their own, which is settled by itself.
    pub fn seal(&mut self) {
        self.items.seal();
    }

    pub fn rows(&self) -> u64 {
        self.counts.total()
    }

    pub fn bytes(&self) -> u64 {
        self.writer.size()
    }

    pub fn finish(mut self) -> Result<Filled> {
        self.items.seal();
        Ok(Filled { payload: self.writer.finish()?, items: self.items, counts: self.counts, more: self.more })
    }
}
