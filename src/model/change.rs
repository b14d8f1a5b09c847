//! A change on its way, and what its source says of how it may be handled.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ChangeDigest, ChangeRef, Event, Key, Row, Value, digest};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub item: ChangeRef,
    pub values: Row,
    pub old: Option<Row>,
    /// It was captured without some of its values, so these are the row's present ones, or absent.
    pub partial: bool,
    /// The key that the row had before, if it was another.
    pub former_key: Option<Key>,
    pub unfit: Option<Unsendable>,
    /// Where the source can tell: a digest that is the same at each reading, and that no other change has.
    pub entry: Option<u128>,
    /// The place of its layout among those of its batch.
    pub table: usize,
    pub commit: Option<Arc<Commit>>,
    /// A rule keeps it from being sent. It has no values, and is only to be acknowledged.
    pub is_left_out: bool,
    /// It was an update that took its row across `where`: out, and is now a delete, or in.
    pub has_crossed_filter: bool,
}

/// What a source knows of when and how changes came about. Journals and the ledger store it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    /// In microseconds since 1970.
    pub time: Option<i64>,
    pub position: Option<String>,
    pub transaction: Option<String>,
    /// They are no changes, but rows that a backfill has read.
    pub is_backfill: bool,
}

impl Change {
    pub fn new(item: ChangeRef, values: Row) -> Self {
        Self {
            item,
            values,
            old: None,
            partial: false,
            former_key: None,
            unfit: None,
            entry: None,
            table: 0,
            commit: None,
            is_left_out: false,
            has_crossed_filter: false,
        }
    }

    /// The key at `places` in `old`, if it is all there and is not the one that `item` has.
    pub fn former_key(item: &ChangeRef, old: &[Value], places: &[usize]) -> Option<Key> {
        let is_known =
            |place: &usize| old.get(*place).is_some_and(|value| !matches!(value, Value::Absent | Value::Null));
        places.iter().all(is_known).then(|| Key::pick(old, places)).filter(|former| *former != item.key)
    }

    /// Whether it is an update that gives its row another key, or lacks the values that would tell.
    pub fn may_change_key(&self) -> bool {
        let is_unknown = || self.unfit.is_some() || self.item.key.0.contains(&Value::Absent);
        self.item.event == Event::Update && (self.former_key.is_some() || is_unknown())
    }

    pub fn has_left_filter(&self) -> bool {
        self.has_crossed_filter && self.item.event == Event::Delete
    }

    /// For an update that has brought its row into `where`. Its old values are not for this receiver.
    pub fn into_insert(self) -> Self {
        Self { item: ChangeRef { event: Event::Insert, ..self.item }, old: None, former_key: None, ..self }
    }

    pub fn all_values(&self) -> impl Iterator<Item = &Value> {
        self.values.iter().chain(self.old.iter().flatten())
    }

    pub fn stamp(&self) -> ChangeDigest {
        let key = self.item.key.concealed();
        let parts = [&key.0, &self.values].into_iter().chain(&self.old);
        let content = parts.fold(self.item.event.index() as u128, |all, part| all.rotate_left(7) ^ digest(part));
        ChangeDigest { content, entry: self.entry }
    }

    /// `order_key` has the places of the columns of `order-key`.
    pub fn ordering_keys(&self, has_key: bool, order_key: &[usize]) -> Vec<OrderingKey> {
        let keys = [&self.item.key].into_iter().chain(&self.former_key).filter(|_| has_key);
        let mut ordering_keys: Vec<OrderingKey> = keys.map(OrderingKey::of_key).collect();
        for row in [&self.values].into_iter().chain(&self.old).filter(|row| !order_key.is_empty() && !row.is_empty()) {
            // Inverted, so that a customer 7 is not taken for the row 7.
            let ordering_key = OrderingKey(!digest(&Key::pick(row, order_key).0));
            if !ordering_keys.contains(&ordering_key) {
                ordering_keys.push(ordering_key);
            }
        }
        ordering_keys
    }
}

/// Why a change cannot be sent at all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Unsendable {
    TooLarge,
    /// With the database's error.
    Unclaimable(String),
}

/// Changes that share an ordering key stay in order. Each key is one, and so is each value of `order-key`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct OrderingKey(pub u128);

impl OrderingKey {
    pub fn of_key(key: &Key) -> Self {
        Self(digest(&key.0))
    }
}

/// A change without its values.
#[derive(Debug, Clone)]
pub struct ChangeHeader {
    pub item: ChangeRef,
    /// Its key's comes first. Empty without a key.
    pub ordering_keys: Vec<OrderingKey>,
    pub stamp: ChangeDigest,
    pub unfit: Option<Unsendable>,
    /// See [`Change::is_left_out`]. It then has no ordering keys, as it need wait for nothing.
    pub is_left_out: bool,
}

/// What makes two readings the same change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeIdentity {
    /// The key. A newer state replaces one that is set aside, and is tried at once.
    #[default]
    Key,
    /// The key, whatever the row holds by now.
    KeyAlone,
    /// The key and the content. Every state is sent.
    Content,
    /// The number of a log's entry. Every state is sent.
    Sequence,
}

impl ChangeIdentity {
    pub fn of(self, item: &ChangeRef) -> u128 {
        match self {
            Self::Key | Self::KeyAlone => digest(&item.key.0),
            Self::Content => digest(&item.key.0).rotate_left(1) ^ item.version,
            Self::Sequence => item.version,
        }
    }

    pub fn is_by_key(self) -> bool {
        matches!(self, Self::Key | Self::KeyAlone)
    }

    /// Whether a record of one version stands for another of the same identity.
    pub fn covers(self, recorded: u128, read: u128) -> bool {
        self != Self::Key || recorded == read || recorded == ChangeRef::ANY_VERSION
    }
}

/// Which parts of a batch can be acknowledged without the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    PerRow,
    /// All the rows that share a key, together.
    PerKey,
    /// The changes from the first up to some point.
    Offset,
    /// All or none.
    WholeBatch,
}

/// Which of the changes that are set aside the source still reads as waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StillInSource {
    /// Its position has passed them.
    None,
    /// A parked row has a status of its own.
    Unparked,
    All,
}

#[derive(Debug, Clone, Copy)]
pub struct SourceCapabilities {
    /// Whether its items have keys that a person knows the rows by.
    pub has_key: bool,
    pub identity: ChangeIdentity,
    pub progress: Progress,
    pub remaining: StillInSource,
    /// Whether a change can be set aside, and read again by itself.
    pub can_set_aside: bool,
    /// Whether the user lets changes pass one that fails.
    pub may_pass: bool,
    /// Whether changes are read in the order of their keys or numbers, and removed once delivered.
    pub has_watermark: bool,
    /// Whether a batch can be read while those before it are yet to be acknowledged.
    pub reads_ahead: bool,
    /// Whether a change that is set aside takes its values along, as it cannot be read again.
    pub keeps_rows: bool,
}
