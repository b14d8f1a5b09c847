//! What the recording script got, read with a parser other than the writer's.

use std::collections::HashMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

#[derive(Debug, Clone, PartialEq)]
pub enum Cell {
    Null,
    Absent,
    Text(String),
    Bytes(Vec<u8>),
}

pub fn text(text: &str) -> Cell {
    Cell::Text(text.into())
}

#[derive(Debug, Clone)]
pub struct Row {
    pub event: Option<String>,
    pub partial: bool,
    pub cells: Vec<Cell>,
    pub old: Option<Vec<Cell>>,
}

impl Row {
    pub fn id(&self) -> i64 {
        joined(&self.cells[..1]).parse().unwrap()
    }

    /// As `update 7|tea|2 was 7|coffee|0`, with only the parts that it has.
    pub fn line(&self) -> String {
        let event = self.event.as_ref().map(|event| format!("{event} ")).unwrap_or_default();
        let old = self.old.as_ref().map(|old| format!(" was {}", joined(old))).unwrap_or_default();
        let partial = if self.partial { "partial " } else { "" };
        format!("{partial}{event}{}{old}", joined(&self.cells))
    }
}

fn joined(cells: &[Cell]) -> String {
    let texts = cells.iter().map(|cell| match cell {
        Cell::Null => "NULL".into(),
        Cell::Absent => "?".into(),
        Cell::Text(text) => text.clone(),
        Cell::Bytes(bytes) => format!("{bytes:?}"),
    });
    texts.collect::<Vec<_>>().join("|")
}

pub fn parse(xml: &str) -> Vec<Row> {
    let document = roxmltree::Document::parse(xml).unwrap_or_else(|error| panic!("{error} in {xml:.500}"));
    assert_eq!(document.root_element().tag_name().name(), "table");
    let cells = |parent: roxmltree::Node| -> Vec<Cell> {
        let columns = parent.children().filter(|node| node.has_tag_name("column"));
        let cell = |column: roxmltree::Node| match (column.attribute("null"), column.attribute("encoding")) {
            _ if column.attribute("absent") == Some("true") => Cell::Absent,
            (Some("true"), None) => Cell::Null,
            (None, Some("base64")) => Cell::Bytes(BASE64_STANDARD.decode(column.text().unwrap_or_default()).unwrap()),
            (None, None) => text(column.text().unwrap_or_default()),
            other => panic!("{other:?}"),
        };
        columns.map(cell).collect()
    };
    let rows = document.root_element().children().filter(|node| node.has_tag_name("row"));
    let row = |row: roxmltree::Node| Row {
        event: row.attribute("event").map(String::from),
        partial: row.attribute("partial") == Some("true"),
        cells: cells(row),
        old: row.children().find(|node| node.has_tag_name("old")).map(cells),
    };
    rows.map(row).collect()
}

#[derive(Debug)]
pub struct Firing {
    pub payload: String,
    pub env: HashMap<String, String>,
    /// The script got to its end.
    pub succeeded: bool,
}

impl Firing {
    /// In the order in which they began.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "in"));
        paths.sort();
        let read = |path: std::path::PathBuf| {
            let env = std::fs::read_to_string(path.with_extension("env")).unwrap();
            let env =
                env.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into()));
            Self {
                env: env.collect(),
                succeeded: path.with_extension("ok").exists(),
                payload: std::fs::read_to_string(path).unwrap(),
            }
        };
        paths.into_iter().map(read).collect()
    }

    pub fn rows(&self) -> Vec<Row> {
        parse(&self.payload)
    }

    pub fn ids(&self) -> Vec<i64> {
        self.rows().iter().map(Row::id).collect()
    }

    pub fn fact(&self, name: &str) -> &str {
        &self.env[&format!("ROWCALL_{name}")]
    }
}
