//! What a source's rows look like.

use serde::{Deserialize, Serialize};

use crate::config::Trigger;
use crate::db::{Column, ColumnKind};
use crate::model::{Error, Identifier, Key, Result, TableName, Value, did_you_mean};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueCategory {
    Number,
    Boolean,
    Text,
    /// Text in a character set of which Unicode lacks a part.
    TextOrBytes,
    Binary,
    Anything,
}

impl ValueCategory {
    pub fn of(column: &Column) -> Self {
        match column.kind {
            _ if column.is_null() => Self::Anything,
            ColumnKind::Integer | ColumnKind::Decimal | ColumnKind::Float => Self::Number,
            ColumnKind::Boolean => Self::Boolean,
            ColumnKind::Binary => Self::Binary,
            ColumnKind::Text | ColumnKind::Temporal | ColumnKind::Utc | ColumnKind::Epoch => Self::Text,
            ColumnKind::Recoded => Self::TextOrBytes,
            ColumnKind::Dynamic | ColumnKind::Tagged => Self::Anything,
        }
    }
}

/// One table of a trigger that has several.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MemberTable {
    /// As a receiver is told it.
    pub shown: String,
    pub name: TableName,
}

/// A journal stores it by the names of its fields, so a new one needs a default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RowLayout {
    pub member: Option<MemberTable>,
    /// Those that are sent.
    pub columns: Vec<Column>,
    /// Those of an item's key, which need not be sent.
    pub key: Vec<Column>,
    /// The place of a status column. It tells the event, so that the `table` format need not.
    pub status: Option<usize>,
    /// Whether an update and a delete have the values from before them.
    pub has_old: bool,
    /// Whether a change can be partial, and a value absent.
    pub may_lack_values: bool,
    /// For each relation, the columns that the rules were held against. Empty if no rule is about columns.
    #[serde(skip)]
    pub vetted_related: Vec<Vec<String>>,
    /// It is that of a `schema` change, whose values are lists of the table's columns.
    #[serde(skip)]
    pub describes_columns: bool,
}

impl RowLayout {
    pub fn of(columns: &[Column]) -> Self {
        Self { columns: columns.to_vec(), ..Self::default() }
    }

    pub fn with_status(self, status: &Column) -> Self {
        Self { status: self.columns.iter().position(|column| column == status), ..self }
    }

    /// Its status column is still that, if it is among them.
    pub fn with_columns(self, columns: Vec<Column>) -> Self {
        let is_status = |column: &Column| self.status.is_some_and(|place| self.columns[place].name == column.name);
        Self { status: columns.iter().position(is_status), columns, ..self }
    }

    /// The table that its rows are from.
    pub fn table<'a>(&'a self, trigger: &'a Trigger) -> Option<&'a TableName> {
        self.member.as_ref().map(|member| &member.name).or(trigger.table().map(|table| &table.name))
    }

    /// A row's key as its item has it, which among several tables begins with its table's name.
    pub fn labelled(&self, mut key: Key) -> Key {
        self.member.iter().for_each(|member| key.0.insert(0, Value::text(&member.shown)));
        key
    }

    pub fn own_key(&self, labelled: &Key) -> Key {
        Key(labelled.0[usize::from(self.member.is_some())..].into())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// The place of a column that `setting` names.
    pub fn place_of(&self, wanted: &Identifier, setting: &str) -> Result<usize> {
        let in_any_case = || self.names().position(|name| name.to_lowercase() == wanted.text.to_lowercase());
        self.names().position(|name| name == wanted.text).or_else(in_any_case).ok_or_else(|| {
            let hint = did_you_mean(&wanted.text, self.names());
            Error::setup(format!("`{setting}` names `{wanted}`, which is not among the columns that are sent{hint}"))
        })
    }
}
