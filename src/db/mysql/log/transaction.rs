//! The transaction that is being read, and the tables that it makes suspect.

use std::collections::{BTreeMap, HashMap};

use super::cascade::CascadeEffect;
use super::feed::BinlogConnection;
use super::rows::{self, RowEventDecoder};
use super::table_map::MappedColumn;
use super::watched::StatementJudge;
use super::words::{QualifiedName, folded};
use super::xa::XaBranch;
use crate::db::log::{ByteReader, Gtid};
use crate::model::Event;

/// A table that row events are about.
pub struct MappedTable {
    /// The event that described it.
    pub data: Vec<u8>,
    pub name: QualifiedName,
    /// If it is watched.
    pub rows: Option<RowEventDecoder>,
    /// If an update of it may cascade, and they can be read.
    pub fields: Option<Vec<MappedColumn>>,
    pub is_parent: bool,
    /// MySQL says so if any foreign key refers to a table that the statement writes.
    pub is_referred_to: bool,
}

/// What it does to its child, and the table that it starts from.
type Cascade = (Event, String);

pub struct Transaction {
    pub gtid: Gtid,
    /// Where it is in the feed's file.
    pub offset: u64,
    /// If not, it is a single statement.
    pub has_begun: bool,
    /// If it ends with XA PREPARE.
    pub branch: Option<XaBranch>,
    pub changes_schema: bool,
    /// Its row events so far, and their count at each savepoint and at each watched table's last one.
    pub row_events: u64,
    pub savepoints: HashMap<String, u64>,
    pub written: BTreeMap<usize, u64>,
    /// The hidden tables that MariaDB has described for the present statement, which may so cascade to them.
    pub hidden: Vec<QualifiedName>,
    /// By table, and by cascade. They depend on the catalog, so they come after all its rows, which
    /// must be counted the same at each reading.
    pub suspects: BTreeMap<(usize, Option<Cascade>), String>,
}

impl Transaction {
    pub fn new(gtid: Gtid, offset: u64, has_begun: bool) -> Self {
        Self {
            gtid,
            offset,
            has_begun,
            branch: None,
            changes_schema: false,
            row_events: 0,
            savepoints: HashMap::new(),
            written: BTreeMap::new(),
            hidden: Vec::new(),
            suspects: BTreeMap::new(),
        }
    }

    pub fn prepare(&mut self, feed: &BinlogConnection) {
        self.has_begun = true;
        self.branch = Some(XaBranch::at(&feed.file, self.offset));
    }

    pub fn suspect(&mut self, table: usize, cascade: Option<Cascade>, cause: impl FnOnce() -> String) {
        self.suspects.entry((table, cascade)).or_insert_with(cause);
    }

    /// The server logs what is rolled back only beside a table without transactions.
    pub fn roll_back(&mut self, watched: &StatementJudge, savepoint: Option<&str>) {
        let kept = savepoint.and_then(|name| self.savepoints.get(name)).copied().unwrap_or(0);
        for (table, _) in self.written.clone().into_iter().filter(|(_, last)| *last > kept) {
            let name = &watched.tables[table].name;
            self.suspect(table, None, || format!("{name} had changes that were logged and then rolled back"));
        }
    }

    /// Notes where a delete or an update of `mapped` may have gone on unlogged. `rows` are None if they cannot be read.
    pub fn cascade(&mut self, watched: &StatementJudge, mapped: &MappedTable, event: Event, rows: Option<ByteReader>) {
        // It may be a parent of a table whose foreign keys are hidden, unless it is known to be a child of that.
        let is_hinted = |hidden: &&QualifiedName| {
            self.hidden.contains(*hidden) || mapped.is_referred_to && hidden.schema == mapped.name.schema
        };
        let hinted = watched.hidden.iter().filter(is_hinted).filter(|hidden| !watched.leads(hidden, &mapped.name));
        let hinted = Vec::from_iter(hinted);
        if !mapped.is_parent && hinted.is_empty() {
            return;
        }
        let readable = mapped.fields.as_ref().zip(rows).filter(|_| event == Event::Update);
        let changed = readable.and_then(|(fields, rows)| rows::changed(fields, rows).ok());
        let effect =
            if event == Event::Delete { CascadeEffect::Delete } else { CascadeEffect::Update(changed.as_deref()) };
        let mut reached = watched.reach(&mapped.name, effect);
        let keeps_key = changed.as_ref().zip(mapped.fields.as_ref()).is_some_and(|(changed, fields)| {
            fields.iter().all(|field| field.key_place.is_none() || !changed.contains(&folded(&field.name)))
        });
        for hidden in hinted.into_iter().filter(|_| !keeps_key) {
            reached.extend(watched.place_of(hidden).map(|place| (place, event)));
            reached.extend(
                watched.reach(hidden, if event == Event::Delete { effect } else { CascadeEffect::Update(None) }),
            );
        }
        let what = if event == Event::Delete { "was deleted" } else { "got another key" };
        for (table, event) in reached {
            let child = &watched.tables[table].name;
            let parent = &mapped.name.table;
            self.suspect(table, Some((event, parent.clone())), || {
                format!("a row of {parent} {what}, and the server does not log what a foreign key then does to {child}")
            });
        }
    }
}
