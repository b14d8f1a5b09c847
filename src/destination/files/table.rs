//! The files that one firing makes of one table's changes: their paths, their columns and their rows.

use std::borrow::Cow;
use std::collections::HashSet;

use jiff::Timestamp;
use uuid::Uuid;

use super::cell::{Cell, CellType};
use super::draft::{FileColumn, FileDraft};
use super::text::TextFile;
use crate::config::{FileCompression, FileFormat, FilesSettings};
use crate::destination::flat::{self, ValueOrigin};
use crate::destination::payload::{BatchContents, PayloadLayout};
use crate::destination::route::percent_encoded;
use crate::destination::vacated;
use crate::model::{Change, Event, Finding, Key, Result, Value};

/// They follow the table's own.
const ADDED: [(&str, CellType); 5] = [
    ("_event", CellType::Text),
    ("_id", CellType::Text),
    ("_sequence", CellType::Integer),
    ("_committed_at", CellType::Instant),
    ("_absent", CellType::Text),
];

/// The places of a row's values that their columns' types cannot hold, each with a type that can.
type OtherTypes = Vec<(usize, CellType)>;

pub struct TableFiles<'a> {
    settings: &'a FilesSettings,
    form: &'a PayloadLayout,
    folder: String,
    /// See [`vacated::taken_again`].
    taken_again: HashSet<Key>,
    /// The table's own, each with where it finds its value.
    columns: Vec<FileColumn>,
    origins: Vec<ValueOrigin>,
    drafts: Vec<(OtherTypes, FileDraft)>,
}

/// What the added columns say of one row.
struct RowFacts {
    event: Event,
    id: Uuid,
    sequence: i64,
    committed_at: Option<i64>,
}

impl<'a> TableFiles<'a> {
    pub fn new(
        settings: &'a FilesSettings,
        form: &'a PayloadLayout,
        folder: String,
        taken_again: HashSet<Key>,
    ) -> Self {
        let is_mysql = form.layout.columns.iter().any(|column| column.quoted.starts_with('`'));
        let own = flat::own_columns(form).map(|(column, origin)| {
            let is_nested = matches!(origin, ValueOrigin::Value(place) if form.is_nested(place));
            (FileColumn { name: column.name.clone(), kind: CellType::of(column, is_mysql), is_nested }, origin)
        });
        let related = flat::related_columns(form)
            .map(|(name, origin)| (FileColumn { name: name.into(), kind: CellType::Text, is_nested: true }, origin));
        let (mut columns, origins): (Vec<_>, Vec<_>) = own.chain(related).unzip();
        for place in 0..columns.len() {
            columns[place].name = free_name(&columns[place].name, &columns);
        }
        let folder = if form.layout.describes_columns { format!("_schema/{folder}") } else { folder };
        Self { settings, form, folder, taken_again, columns, origins, drafts: Vec::new() }
    }

    /// A changed key is a delete and an insert. They are of two keys, and so can share a number.
    pub fn add(&mut self, contents: &BatchContents, change: &Change, id: Uuid, sequence: i64) -> Result<()> {
        let committed_at = change.commit.as_ref().and_then(|commit| commit.time);
        let facts = |event, id| RowFacts { event, id, sequence, committed_at };
        let is_vacated = vacated::by(change).is_some_and(|key| {
            change.has_left_filter()
                || self.taken_again.is_empty()
                || !self.taken_again.contains(&self.form.layout.own_key(key))
        });
        match (change.item.event, &change.former_key) {
            (Event::Delete, _) if !is_vacated => Ok(()),
            (Event::Update, Some(former)) => {
                if is_vacated {
                    let mut before = Change::new(change.item.clone(), change.old.clone().unwrap_or_default());
                    (before.item.key, before.table) = (former.clone(), change.table);
                    self.add_row(contents, &before, facts(Event::Delete, Uuid::from_u128(id.as_u128() ^ 1)))?;
                }
                self.add_row(contents, change, facts(Event::Insert, id))
            }
            (event, _) => self.add_row(contents, change, facts(event, id)),
        }
    }

    fn add_row(&mut self, contents: &BatchContents, change: &Change, facts: RowFacts) -> Result<()> {
        let value = |origin: &ValueOrigin| match (facts.event, origin) {
            (Event::Truncate, _) | (Event::Delete, ValueOrigin::Relation(_)) => Ok(Cow::Borrowed(&Value::Null)),
            _ => origin.value_in(contents, change),
        };
        let values: Vec<Cow<Value>> = self.origins.iter().map(value).collect::<Result<_>>()?;
        let absent = self.columns.iter().zip(&values).filter(|(_, value)| matches!(***value, Value::Absent));
        let absent = Vec::from_iter(absent.map(|(column, _)| &column.name));
        let absent = (!absent.is_empty()).then(|| serde_json::json!(absent).to_string());
        let id = &mut Uuid::encode_buffer();
        let id = facts.id.hyphenated().encode_lower(id);
        if self.settings.format != FileFormat::Parquet {
            let time = facts.committed_at.and_then(|time| Timestamp::from_microsecond(time).ok());
            let added = [
                Value::text(facts.event.name()),
                Value::text(&*id),
                Value::Integer(facts.sequence),
                time.map_or(Value::Null, |time| Value::text(format!("{time:.6}"))),
                absent.map_or(Value::Null, Value::text),
            ];
            let FileDraft::Text(file) = self.draft(OtherTypes::new()) else { unreachable!("a trigger has one format") };
            return Ok(file.add(values.iter().map(AsRef::as_ref).chain(&added))?);
        }
        let mut other_types = OtherTypes::new();
        let mut cells = Vec::with_capacity(values.len() + ADDED.len());
        for (place, (column, value)) in self.columns.iter().zip(&values).enumerate() {
            let (kind, cell) = column.kind.holding(value);
            other_types.extend((kind != column.kind).then_some((place, kind)));
            cells.push(cell);
        }
        cells.extend([
            Cell::Bytes(facts.event.name().as_bytes().into()),
            Cell::Bytes(id.as_bytes().into()),
            Cell::Integer(facts.sequence),
            facts.committed_at.map_or(Cell::Null, Cell::Integer),
            absent.map_or(Cell::Null, |names| Cell::Bytes(names.into_bytes().into())),
        ]);
        let FileDraft::Parquet(file) = self.draft(other_types) else { unreachable!("a trigger has one format") };
        file.add(cells);
        Ok(())
    }

    /// Rows with other types have a file of their own, so that the rest keep the table's types.
    fn draft(&mut self, other_types: OtherTypes) -> &mut FileDraft {
        let place = self.drafts.iter().position(|(own, _)| *own == other_types).unwrap_or_else(|| {
            let added = ADDED.map(|(name, kind)| FileColumn { name: name.into(), kind, is_nested: false });
            let mut columns = [&self.columns[..], &added].concat();
            other_types.iter().for_each(|(place, kind)| columns[*place].kind = *kind);
            let draft = match self.settings.format {
                FileFormat::Parquet => FileDraft::Parquet(super::parquet::ParquetFile::new(columns)),
                FileFormat::Jsonl => FileDraft::Text(TextFile::of_json_lines(&columns)),
                FileFormat::Csv => FileDraft::Text(TextFile::of_csv(&columns, self.settings.formulas)),
            };
            self.drafts.push((other_types, draft));
            self.drafts.len() - 1
        });
        &mut self.drafts[place].1
    }

    /// Each with its path. `time` is in microseconds, and grows from one firing to the next.
    pub fn into_drafts(self, time: i64) -> Vec<(String, FileDraft)> {
        let date = Timestamp::from_microsecond(time).unwrap_or_default().strftime("%Y-%m-%d");
        let ending = match (self.settings.format, self.settings.compression) {
            (FileFormat::Parquet, _) | (_, FileCompression::None) => "",
            (_, FileCompression::Gzip) => ".gz",
            (_, FileCompression::Zstd) => ".zst",
        };
        let format = ["parquet", "jsonl", "csv"][self.settings.format as usize];
        let path = |place: usize| {
            format!("{}/date={date}/{time:017}-{place:03}-{:08x}.{format}{ending}", self.folder, fastrand::u32(..))
        };
        self.drafts.into_iter().enumerate().map(|(place, (_, draft))| (path(place), draft)).collect()
    }
}

/// A schema's and a table's names as one segment of a path, with a dot between them and none in either.
pub fn segment(parts: &[String]) -> String {
    let parts = parts.iter().filter(|part| !part.is_empty()).filter_map(|part| percent_encoded(part).ok());
    Vec::from_iter(parts).join(".")
}

/// With underscores behind it, if it is the name of an added column. Readers do not tell letter cases apart.
fn free_name(name: &str, others: &[FileColumn]) -> String {
    let is_added = ADDED.iter().any(|(added, _)| added.eq_ignore_ascii_case(name));
    let mut name = name.to_owned();
    while is_added && others.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
        name.push('_');
    }
    name
}

pub fn renamed_columns(form: &PayloadLayout) -> impl Iterator<Item = Finding> {
    let clashing = form.layout.names().filter(|name| ADDED.iter().any(|(added, _)| added.eq_ignore_ascii_case(name)));
    clashing
        .map(|name| Finding::note(format!("each file adds a column {name}, so the table's own is named {name}_ there")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tables_name_stays_one_segment() {
        assert_eq!(segment(&["public".into(), "Größe".into()]), "public.Größe");
        assert_eq!(segment(&["..".into(), "a/b.c=d\\".into()]), "%2E%2E.a%2Fb%2Ec%3Dd%5C");
    }
}
