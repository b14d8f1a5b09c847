use serde::{Deserialize, Serialize};

use super::{Error, Event, Key, Result, Value};

/// A delivered row, as acknowledging remembers it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChangeRef {
    pub key: Key,
    pub event: Event,
    /// What the row was when it was read, for claims that leave no mark on it.
    pub version: u128,
    /// Further values that acknowledging needs.
    pub values: Vec<Value>,
}

impl ChangeRef {
    /// In the ledger, a version that stands for all of a row's.
    pub const ANY_VERSION: u128 = u128::MAX;

    pub fn new(key: Key, event: Event, version: u128) -> Self {
        Self { key, event, version, values: Vec::new() }
    }

    /// As its source knows it.
    pub fn revealed(&self) -> Self {
        Self { key: self.key.revealed(), ..self.clone() }
    }

    pub fn keys(items: &[Self]) -> Vec<Key> {
        items.iter().map(|item| item.key.clone()).collect()
    }
}

/// The rows of one batch, in compressed parts, so that millions fit in little memory.
/// A part is also what one transaction acknowledges.
#[derive(Debug, Clone, Default)]
pub struct ChangeRefs {
    parts: Vec<Vec<u8>>,
    open: Vec<u8>,
    open_count: usize,
}

impl ChangeRefs {
    /// The most rows that one transaction changes.
    pub const PART: usize = 10_000;

    pub fn from_parts(parts: Vec<Vec<u8>>) -> Self {
        Self { parts, ..Self::default() }
    }

    pub fn push(&mut self, item: &ChangeRef) {
        postcard::to_io(item, &mut self.open).expect("an item serialises into memory");
        self.open_count += 1;
        if self.open_count == Self::PART {
            self.seal();
        }
    }

    /// Ends the current part. Only sealed parts are read back.
    pub fn seal(&mut self) {
        if self.open_count > 0 {
            let mut part = lz4_flex::compress_prepend_size(&self.open);
            part.shrink_to_fit();
            self.parts.push(part);
            self.open.clear();
            self.open_count = 0;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn raw_parts(&self) -> &[Vec<u8>] {
        &self.parts
    }

    pub fn parts(&self) -> impl Iterator<Item = Result<Vec<ChangeRef>>> + Send + '_ {
        self.parts.iter().map(|part| Self::unpack(part))
    }

    pub fn unpack(part: &[u8]) -> Result<Vec<ChangeRef>> {
        let damaged = |cause: String| Error::setup(format!("a list of keys in the ledger is damaged: {cause}"));
        let bytes = lz4_flex::decompress_size_prepended(part).map_err(|e| damaged(e.to_string()))?;
        let mut rest = bytes.as_slice();
        let mut items = Vec::new();
        while !rest.is_empty() {
            let (item, tail) = postcard::take_from_bytes(rest).map_err(|e| damaged(e.to_string()))?;
            items.push(item);
            rest = tail;
        }
        Ok(items)
    }

    /// Takes the first part out.
    pub fn shift(&mut self) -> Option<Result<Vec<ChangeRef>>> {
        (!self.parts.is_empty()).then(|| Self::unpack(&self.parts.remove(0)))
    }

    /// Those whose places `keeps`, each in the part that it had.
    pub fn filtered(&self, keeps: impl Fn(usize) -> bool) -> Result<Self> {
        let mut kept = Self::default();
        let mut places = 0..;
        for part in self.parts() {
            kept.extend_part(part?.into_iter().filter(|_| places.next().is_some_and(&keeps)));
        }
        Ok(kept)
    }

    pub fn append(&mut self, other: Self) {
        self.parts.extend(other.parts);
    }

    pub fn extend_part(&mut self, items: impl IntoIterator<Item = ChangeRef>) {
        items.into_iter().for_each(|item| self.push(&item));
        self.seal();
    }
}
