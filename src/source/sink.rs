//! Takes the picked rows into a spool, up to the batch's limits.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use super::pick::take_one;
use super::{BatchReader, ReadQuery, SkippedRows};
use crate::config::Trigger;
use crate::model::{Change, ChangeHeader, ChangeIdentity, ChangeRef, Event, Result, Unsendable, Value};
use crate::spool::{RowLayout, Spool};

pub struct BatchBuilder<'a> {
    spool: Spool,
    limit: usize,
    max_bytes: u64,
    max_row_bytes: u64,
    identity: ChangeIdentity,
    skip: &'a SkippedRows,
    /// How often each identity is still wanted, if only some are.
    only: Option<HashMap<u128, usize>>,
    /// What must come, in this order, for the read to go on.
    expected: Option<&'a [ChangeHeader]>,
    keeps_values: bool,
    /// Whether the changes have brought layouts of their own.
    has_own_layouts: bool,
    pub lead: LeadingSetAsideRows,
    /// Whether rows wait behind those taken.
    pub more: bool,
}

/// The first rows that were read, as long as each is set aside.
#[derive(Default)]
pub struct LeadingSetAsideRows {
    pub last: Option<ChangeRef>,
    pub rows: u64,
    pub serials: HashSet<i64>,
    is_over: bool,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(trigger: &Trigger, reader: &dyn BatchReader, pick: &ReadQuery<'a>) -> Result<Self> {
        let rules = reader.rules();
        let counted = |only: &[ChangeRef]| {
            let mut counts = HashMap::new();
            let each = if rules.identity.is_by_key() { usize::MAX } else { 1 };
            for item in only {
                let count: &mut usize = counts.entry(rules.identity.of(item)).or_default();
                *count = count.saturating_add(each);
            }
            counts
        };
        Ok(Self {
            spool: Spool::new(trigger, reader.keyed_layout(), rules.has_key)?,
            limit: pick.limit.unwrap_or(usize::MAX),
            max_bytes: trigger.max_bytes.unwrap_or(u64::MAX),
            max_row_bytes: trigger.max_row_bytes,
            identity: rules.identity,
            skip: pick.skip,
            only: pick.only.map(counted),
            expected: None,
            keeps_values: true,
            has_own_layouts: false,
            lead: LeadingSetAsideRows::default(),
            more: false,
        })
    }

    /// For a read that only learns which rows are there.
    pub fn without_values(self) -> Self {
        Self { keeps_values: false, max_bytes: u64::MAX, ..self }
    }

    /// It is full at the first row that is not the next of `expected`.
    pub fn expecting(self, expected: &'a [ChangeHeader]) -> Self {
        Self { expected: Some(expected), ..self.without_values() }
    }

    /// For changes that are not laid out as the reader says. Returns the place that they name it by.
    pub fn add_layout(&mut self, layout: RowLayout) -> Result<usize> {
        if !std::mem::replace(&mut self.has_own_layouts, true) {
            self.spool.clear_layouts();
        }
        self.spool.add_layout(layout)
    }

    /// Takes the change if it is picked and there is room. `Break` says that the read should be
    /// broken off. Past `max-rows` a read is about to end in any case.
    pub fn push(&mut self, change: impl Into<Arc<Change>>) -> Result<ControlFlow<()>> {
        let mut change = change.into();
        let item = &change.item;
        if self.skip.covers(item) {
            self.note_lead(Arc::unwrap_or_clone(change).item);
            return Ok(ControlFlow::Continue(()));
        }
        self.lead.is_over = true;
        if self.only.as_mut().is_some_and(|only| !take_one(only, &self.identity.of(item))) {
            return Ok(ControlFlow::Continue(()));
        } else if self.rows() >= self.limit {
            self.more = true;
            return Ok(ControlFlow::Continue(()));
        }
        let is_unexpected =
            self.expected.is_some_and(|expected| expected.get(self.rows()).is_none_or(|next| next.item != *item));
        // A truncation shares its batch with no row, so that none passes it.
        let is_truncation = |item: &ChangeRef| item.event == Event::Truncate;
        let is_of_another_kind = self.last().is_some_and(|last| is_truncation(last) != is_truncation(item));
        self.refuse_if_too_large(&mut change);
        if is_unexpected
            || is_of_another_kind
            || self.rows() > 0 && self.spool.bytes + Spool::size_of(&change) > self.max_bytes
        {
            (self.more, self.limit) = (true, self.rows());
            return Ok(ControlFlow::Break(()));
        }
        if !self.keeps_values {
            change = Change { table: change.table, ..Change::new(change.item.clone(), Vec::new()) }.into();
        }
        self.spool.push(change).map(ControlFlow::Continue)
    }

    fn note_lead(&mut self, item: ChangeRef) {
        match self.skip.record_of(&item).filter(|_| !self.lead.is_over) {
            Some(serial) => {
                self.lead.serials.insert(serial);
                self.lead.rows += 1;
                self.lead.last = Some(item);
            }
            None => self.lead.is_over = true,
        }
    }

    /// Keeps the short values of such a row, as `order-key` may be among them.
    fn refuse_if_too_large(&self, change: &mut Arc<Change>) {
        let length = |value: &Value| value.as_bytes().map_or(0, |bytes| bytes.len() as u64);
        let is_unread = change.all_values().any(|value| matches!(value, Value::TooLarge));
        if is_unread
            || change.unfit == Some(Unsendable::TooLarge)
            || change.all_values().map(length).sum::<u64>() > self.max_row_bytes
        {
            let change = Arc::make_mut(change);
            let values = change.values.iter_mut().chain(change.old.iter_mut().flatten());
            values.filter(|value| length(value) > 1024).for_each(|value| *value = Value::TooLarge);
            change.unfit = Some(Unsendable::TooLarge);
        }
    }

    /// For rows that must all go together.
    pub fn lift_limits(&mut self) {
        (self.limit, self.max_bytes) = (usize::MAX, u64::MAX);
    }

    /// Keeps the rows so far in a part of their own, which is acknowledged by itself.
    pub fn seal(&mut self) {
        self.spool.items.seal();
    }

    pub fn rows(&self) -> usize {
        self.spool.len()
    }

    pub fn bytes(&self) -> u64 {
        self.spool.bytes
    }

    pub fn last(&self) -> Option<&ChangeRef> {
        self.spool.last().map(|change| &change.item)
    }

    pub fn finish(mut self) -> Spool {
        self.seal();
        self.spool
    }
}
