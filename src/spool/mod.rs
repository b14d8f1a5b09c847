//! A batch of changes that can be read again and again, in memory or in a file.

mod layout;

use std::fs::File;
use std::io::{self, Write};

use std::sync::{Arc, Mutex, OnceLock};

pub use layout::{MemberTable, RowLayout, ValueCategory};

use crate::config::Trigger;
use crate::model::{
    Change, ChangeHeader, ChangeIndexes, ChangeRef, ChangeRefs, Error, ErrorContext, Event, EventCounts, Identifier,
    OrderingKey, Result, Value,
};
use crate::platform;

/// A page is written out once it is this large, where the batch is kept in memory and where it is not.
const LARGE_PAGE: u64 = 64 << 20;
const SMALL_PAGE: u64 = 1 << 20;

/// A page that was written out.
struct SpoolPage {
    /// The place after its last change.
    end: usize,
    offset: u64,
    bytes: usize,
}

#[derive(Default)]
pub struct Spool {
    /// One for each of its tables.
    pub layouts: Vec<RowLayout>,
    /// As their source knows them.
    pub items: ChangeRefs,
    /// As they may be shown, once rules have been applied.
    shown_items: Option<ChangeRefs>,
    /// The places of the changes that are to be sent, and of those that are left out.
    pub sent: ChangeIndexes,
    pub left_out: ChangeIndexes,
    pub counts: EventCounts,
    /// About what it takes in a payload.
    pub bytes: u64,
    pub has_unfit: bool,
    /// See [`Change::may_change_key`].
    pub may_change_keys: bool,
    in_memory: bool,
    has_key: bool,
    order_key: Vec<Identifier>,
    /// Where each layout has those.
    order_places: Vec<Vec<usize>>,
    file: Option<File>,
    pages: Vec<SpoolPage>,
    /// The page that was last read back, with its offset.
    last_read: Mutex<Option<(u64, Arc<[Change]>)>>,
    /// The changes after the last page, which for most batches is all of them. A log's tail shares them.
    rest: Vec<Arc<Change>>,
    rest_bytes: u64,
    labels: OnceLock<Vec<ChangeHeader>>,
}

impl Spool {
    pub fn new(trigger: &Trigger, layout: RowLayout, has_key: bool) -> Result<Self> {
        let mut spool = Self {
            order_key: trigger.order_key.clone(),
            in_memory: trigger.store_in_memory,
            has_key,
            ..Self::default()
        };
        spool.add_layout(layout).map(|_| spool)
    }

    /// Returns its place.
    pub fn add_layout(&mut self, layout: RowLayout) -> Result<usize> {
        self.order_places
            .push(self.order_key.iter().map(|name| layout.place_of(name, "order-key")).collect::<Result<_>>()?);
        self.layouts.push(layout);
        Ok(self.layouts.len() - 1)
    }

    pub fn clear_layouts(&mut self) {
        (self.layouts, self.order_places) = Default::default();
    }

    pub fn len(&self) -> usize {
        self.counts.total() as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn last(&self) -> Option<&Change> {
        self.rest.last().map(Arc::as_ref)
    }

    /// Frees all but `items`.
    pub fn forget_values(&mut self) {
        *self = Self { items: std::mem::take(&mut self.items), ..Self::default() };
    }

    /// What `change` would add to `bytes`.
    pub fn size_of(change: &Change) -> u64 {
        change.all_values().map(|value| Value::size(value) as u64 + 8).sum::<u64>() + 24
    }

    pub fn push(&mut self, change: impl Into<Arc<Change>>) -> Result<()> {
        let change = change.into();
        if self.rest_bytes > if self.in_memory { LARGE_PAGE } else { SMALL_PAGE } {
            self.write_page().doing(|| writing(self.in_memory))?;
        }
        let size = Self::size_of(&change);
        self.bytes += size;
        self.rest_bytes += size;
        self.has_unfit |= change.unfit.is_some();
        self.may_change_keys |= change.may_change_key();
        self.items.push(&change.item);
        let place = self.len();
        if change.is_left_out { &mut self.left_out } else { &mut self.sent }.push(place);
        self.counts.add(change.item.event);
        self.rest.push(change);
        Ok(())
    }

    /// With what `rewrite` makes of each change in its place, laid out by `layouts`.
    pub fn rewritten(
        mut self,
        layouts: Vec<RowLayout>,
        mut rewrite: impl FnMut(usize, &Change) -> Change,
    ) -> Result<Self> {
        let order_key = self.order_key.clone();
        let mut new = Self { order_key, in_memory: self.in_memory, has_key: self.has_key, ..Self::default() };
        layouts.into_iter().try_for_each(|layout| new.add_layout(layout).map(drop))?;
        self.replay(&ChangeIndexes::all(self.len()), |place, change| new.push(rewrite(place, change)).map(|()| true))?;
        new.items.seal();
        new.shown_items = Some(std::mem::replace(&mut new.items, std::mem::take(&mut self.items)));
        Ok(new)
    }

    fn write_page(&mut self) -> io::Result<()> {
        let bytes = postcard::to_stdvec(&Vec::from_iter(self.rest.iter().map(Arc::as_ref)))
            .expect("changes serialise into memory");
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(platform::nameless_file(self.in_memory)?),
        };
        file.write_all(&bytes)?;
        let offset = self.pages.last().map_or(0, |page| page.offset + page.bytes as u64);
        self.pages.push(SpoolPage { end: self.len(), offset, bytes: bytes.len() });
        self.rest.clear();
        self.rest_bytes = 0;
        Ok(())
    }

    fn read_page(&self, page: &SpoolPage) -> Result<Arc<[Change]>> {
        let mut last_read = self.last_read.lock().expect("no panic under the lock");
        if let Some(last) = last_read.take().filter(|(offset, _)| *offset == page.offset) {
            return Ok(last_read.insert(last).1.clone());
        }
        let mut bytes = vec![0; page.bytes];
        self.file.iter().try_for_each(|file| platform::read_at(file, &mut bytes, page.offset))?;
        let changes: Vec<Change> =
            postcard::from_bytes(&bytes).map_err(|error| Error::outage(format!("reading a batch back: {error}")))?;
        Ok(last_read.insert((page.offset, changes.into())).1.clone())
    }

    /// Hands `take` the changes at `places`, each with its place, for as long as it returns true.
    pub fn replay(&self, places: &ChangeIndexes, mut take: impl FnMut(usize, &Change) -> Result<bool>) -> Result<()> {
        for place in places.iter() {
            let number = self.pages.partition_point(|page| page.end <= place);
            let start = number.checked_sub(1).map_or(0, |before| self.pages[before].end);
            let page = self.pages.get(number).map(|page| self.read_page(page)).transpose()?;
            if !take(place, page.as_ref().map_or_else(|| &*self.rest[place - start], |page| &page[place - start]))? {
                break;
            }
        }
        Ok(())
    }

    pub fn ordering_keys_of(&self, change: &Change) -> Vec<OrderingKey> {
        change.ordering_keys(self.has_key, &self.order_places[change.table])
    }

    /// Made when first asked for, as a batch that simply succeeds needs none.
    pub fn labels(&self) -> Result<&[ChangeHeader]> {
        if let Some(labels) = self.labels.get() {
            return Ok(labels);
        }
        let mut labels = Vec::with_capacity(self.len());
        self.replay(&ChangeIndexes::all(self.len()), |_, change| {
            let item = change.item.clone();
            let unfit = change.unfit.clone();
            labels.push(ChangeHeader {
                item,
                ordering_keys: if change.is_left_out { Vec::new() } else { self.ordering_keys_of(change) },
                is_left_out: change.is_left_out,
                stamp: change.stamp(),
                unfit,
            });
            Ok(true)
        })?;
        Ok(self.labels.get_or_init(|| labels))
    }

    /// As they may be shown.
    pub fn items_at(&self, places: &ChangeIndexes) -> Result<ChangeRefs> {
        if places.len() == self.len() {
            return Ok(self.shown_items.as_ref().unwrap_or(&self.items).clone());
        }
        let mut items = ChangeRefs::default();
        self.replay(places, |_, change| {
            items.push(&change.item);
            Ok(true)
        })?;
        items.seal();
        Ok(items)
    }

    /// The same, and a delete of each key that an update has left.
    pub fn rows_touched(&self, places: &ChangeIndexes) -> Result<ChangeRefs> {
        if !self.may_change_keys {
            return self.items_at(places);
        }
        let mut items = ChangeRefs::default();
        self.replay(places, |_, change| {
            if let Some(former) = &change.former_key {
                items.push(&ChangeRef { key: former.clone(), event: Event::Delete, ..change.item.clone() });
            }
            items.push(&change.item);
            Ok(true)
        })?;
        items.seal();
        Ok(items)
    }

    pub fn counts_at(&self, places: &ChangeIndexes) -> Result<EventCounts> {
        if places.len() == self.len() {
            return Ok(self.counts);
        }
        let mut counts = EventCounts::default();
        self.replay(places, |_, change| {
            counts.add(change.item.event);
            Ok(true)
        })?;
        Ok(counts)
    }
}

/// What was being done, for an error.
pub fn writing(in_memory: bool) -> String {
    if in_memory {
        return "writing the payload".into();
    }
    format!(
        "writing the payload in {} (set {} for another place)",
        std::env::temp_dir().display(),
        platform::TEMPORARY_VARIABLE
    )
}
