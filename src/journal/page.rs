//! The bytes of a page: a format number, and then postcard, compressed with LZ4. Its layouts are JSON, so that one
//! can gain a field.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::ledger::NewPage;
use crate::model::{Change, ChangeIndexes, ChangeRef, Commit, Error, Event, Key, Result, TableName, Value};
use crate::spool::{RowLayout, Spool};

const FORMAT: u8 = 1;
/// A page ends once its changes take so much, before compression.
const PAGE_BYTES: usize = 256 << 10;

/// It does not follow [`Change`], so that it stays readable.
#[derive(Serialize, Deserialize)]
struct JournalEntry<'a> {
    event: Event,
    key: Cow<'a, Key>,
    values: Cow<'a, [Value]>,
    old: Option<Cow<'a, [Value]>>,
    partial: bool,
    former_key: Option<Cow<'a, Key>>,
    entry: Option<u128>,
    has_crossed_filter: bool,
    /// Its place among the page's.
    commit: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct CapturedLayout {
    /// If the capture had one table: its name as that was written. Among several, `rows` has it.
    pub only_table: Option<TableName>,
    pub rows: RowLayout,
}

/// Only the changes that a follower wants need be decoded.
#[derive(Serialize, Deserialize)]
pub struct PageContents<'a> {
    #[serde(borrow)]
    pub layouts: Vec<&'a str>,
    /// Each with the place of its layout.
    #[serde(borrow)]
    pub changes: Vec<(usize, &'a Bytes)>,
    commits: Vec<Arc<Commit>>,
}

#[derive(Default)]
struct OpenPage {
    /// The places of its layouts in the spool.
    tables: Vec<usize>,
    bytes: Vec<u8>,
    /// Each with the place of its layout.
    changes: Vec<(usize, std::ops::Range<usize>)>,
    commits: Vec<Arc<Commit>>,
}

impl OpenPage {
    fn push(&mut self, change: &Change) {
        let layout = self.tables.iter().position(|table| *table == change.table).unwrap_or_else(|| {
            self.tables.push(change.table);
            self.tables.len() - 1
        });
        let entry = JournalEntry {
            event: change.item.event,
            key: change.item.key.concealed(),
            values: Cow::Borrowed(&change.values),
            old: change.old.as_deref().map(Cow::Borrowed),
            partial: change.partial,
            former_key: change.former_key.as_ref().map(Key::concealed),
            entry: change.entry,
            has_crossed_filter: change.has_crossed_filter,
            commit: change.commit.as_ref().map(|commit| {
                if self.commits.last().is_none_or(|last| last != commit) {
                    self.commits.push(commit.clone());
                }
                self.commits.len() - 1
            }),
        };
        let start = self.bytes.len();
        postcard::to_io(&entry, &mut self.bytes).expect("a change serialises into memory");
        self.changes.push((layout, start..self.bytes.len()));
    }

    /// `layouts` are all of the spool's.
    fn close(self, layouts: &[String]) -> NewPage {
        let contents = PageContents {
            layouts: self.tables.iter().map(|table| layouts[*table].as_str()).collect(),
            changes: self
                .changes
                .iter()
                .map(|(layout, range)| (*layout, Bytes::new(&self.bytes[range.clone()])))
                .collect(),
            commits: self.commits,
        };
        let plain = postcard::to_stdvec(&contents).expect("a page serialises into memory");
        let data = [&[FORMAT][..], &lz4_flex::compress_prepend_size(&plain)].concat();
        NewPage { changes: self.changes.len() as i64, data }
    }
}

pub fn write(spool: &Spool, places: &ChangeIndexes, only_table: Option<&TableName>) -> Result<Vec<NewPage>> {
    let describe = |rows: &RowLayout| {
        serde_json::to_string(&CapturedLayout { only_table: only_table.cloned(), rows: rows.clone() })
            .expect("a layout serialises")
    };
    let layouts = Vec::from_iter(spool.layouts.iter().map(describe));
    let mut pages = Vec::new();
    let mut open = OpenPage::default();
    spool.replay(places, |_, change| {
        if open.bytes.len() >= PAGE_BYTES {
            pages.push(std::mem::take(&mut open).close(&layouts));
        }
        open.push(change);
        Ok(true)
    })?;
    pages.extend((!open.changes.is_empty()).then(|| open.close(&layouts)));
    Ok(pages)
}

/// No cause is given, as that could quote a row.
fn unreadable<E>(_: E) -> Error {
    Error::setup("a page of the journal is damaged, or a newer rowcall wrote it")
}

pub fn unpack(data: &[u8]) -> Result<Vec<u8>> {
    lz4_flex::decompress_size_prepended(data.strip_prefix(&[FORMAT]).ok_or_else(|| unreadable(()))?).map_err(unreadable)
}

impl<'a> PageContents<'a> {
    /// Of what `unpack` gave.
    pub fn read(plain: &'a [u8]) -> Result<Self> {
        postcard::from_bytes(plain).map_err(unreadable)
    }
}

pub fn read_layout(text: &str) -> Result<CapturedLayout> {
    serde_json::from_str(text).map_err(unreadable)
}

pub fn read_change(page: &PageContents, bytes: &[u8], version: u128) -> Result<Change> {
    let JournalEntry { event, key, values, old, partial, former_key, entry, has_crossed_filter, commit } =
        postcard::from_bytes(bytes).map_err(unreadable)?;
    Ok(Change {
        old: old.map(Cow::into_owned),
        former_key: former_key.map(Cow::into_owned),
        entry: entry.or(Some(version)),
        commit: commit.and_then(|place| page.commits.get(place).cloned()),
        has_crossed_filter,
        partial,
        ..Change::new(ChangeRef::new(key.into_owned(), event, version), values.into_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::db::Column;

    fn change(id: i64, text: &str) -> Change {
        let item = ChangeRef::new(Key(vec![Value::Integer(id)]), Event::Update, 0);
        Change { old: Some(vec![Value::Absent]), partial: true, ..Change::new(item, vec![Value::text(text)]) }
    }

    #[test]
    fn changes_come_back_in_order_over_several_pages_with_their_layout() {
        let config = Config::of_one_trigger(&["table = t", "source = queue"]);
        let layout = RowLayout::of(&[Column::for_tests("note")]);
        let mut spool = Spool::new(&config.triggers["t"], layout.clone(), true).unwrap();
        let text = "x".repeat(PAGE_BYTES / 2);
        (0..5).for_each(|id| spool.push(change(id, &text)).unwrap());
        let pages = write(&spool, &ChangeIndexes::all(5), None).unwrap();
        assert_eq!(Vec::from_iter(pages.iter().map(|page| page.changes)), [2, 2, 1]);
        let mut ids = 0..;
        for page in pages {
            let plain = unpack(&page.data).unwrap();
            let contents = PageContents::read(&plain).unwrap();
            for (place, bytes) in contents.changes.iter().copied() {
                let read = read_change(&contents, bytes, 0).unwrap();
                assert_eq!(read_layout(contents.layouts[place]).unwrap().rows, layout);
                assert_eq!(read.stamp().content, change(ids.next().unwrap(), &text).stamp().content);
            }
        }
    }

    /// A journal outlives an upgrade, so no field of a layout or of an entry may be renamed or moved.
    #[test]
    fn what_the_first_format_wrote_is_read() {
        let column = r#"{"name":"id","quoted":"\"id\"","reference":"\"t\".\"id\"","declared":"integer","base_type":null,
            "kind":"integer","jdbc_type":4,"nullable":false,"range":{"start":-9,"end":9},"read":"\"t\".\"id\"","cast":["",""],
            "indexed":true,"is_deferred":false,"automatic":"Numbered","charset":null,"number":1,"rank_query":null}"#;
        let layout = format!(
            r#"{{"member":null,"columns":[{column}],"key":[],"status":0,"has_old":true,"may_lack_values":false}}"#
        );
        let layout =
            format!(r#"{{"only_table":{{"schema":null,"name":{{"text":"t","quoted":false}}}},"rows":{layout}}}"#);
        assert_eq!(read_layout(&layout).unwrap().rows.columns[0].range, Some(-9..=9));
        let page = PageContents::read(&[0, 0, 1, 1, 4, 0, 1, 1, b'9', 0]).unwrap();
        let read = read_change(&page, &[1, 1, 2, 14, 1, 5, 1, b'a', 1, 1, 9, 1, 0, 0, 0, 1, 0], 3).unwrap();
        let commit = Commit { time: Some(2), transaction: Some("9".into()), ..Commit::default() };
        assert_eq!(read.commit.as_deref(), Some(&commit));
        assert_eq!(read.stamp().content, change(7, "a").stamp().content);
        assert_eq!((read.partial, read.entry), (true, Some(3)));
    }

    #[test]
    fn a_damaged_page_is_an_error() {
        assert!(unpack(&[2, 0, 0, 0, 0]).is_err() && unpack(&[FORMAT, 9, 0, 0, 0, 0xF0]).is_err());
    }
}
