//! A change as one flat row, as a copy and a file hold it.

use std::borrow::Cow;

use super::payload::{BatchContents, PayloadLayout};
use crate::db::Column;
use crate::model::{Change, Result, Value};

/// Where in a change a column finds its value.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueOrigin {
    Key(usize),
    Value(usize),
    Relation(usize),
    /// Nowhere: the destination fills it.
    Destination,
}

/// The columns that are sent, less a status column, after those of the key that are not sent.
pub fn own_columns(form: &PayloadLayout) -> impl Iterator<Item = (&Column, ValueOrigin)> {
    let layout = &form.layout;
    let key_place = |name: &str| layout.key.iter().position(|column| column.name == name);
    let unsent = layout.key.iter().enumerate().filter(|(_, column)| !layout.names().any(|name| name == column.name));
    let sent = layout.columns.iter().enumerate().filter(|(place, _)| Some(*place) != layout.status);
    unsent.map(|(place, column)| (column, ValueOrigin::Key(place))).chain(sent.map(move |(place, column)| {
        (column, key_place(&column.name).map_or(ValueOrigin::Value(place), ValueOrigin::Key))
    }))
}

/// Each holds its rows as JSON.
pub fn related_columns(form: &PayloadLayout) -> impl Iterator<Item = (&str, ValueOrigin)> {
    form.related_names().zip(0..).map(|(name, place)| (name, ValueOrigin::Relation(place)))
}

impl ValueOrigin {
    pub fn value_in<'a>(self, contents: &BatchContents, change: &'a Change) -> Result<Cow<'a, Value>> {
        let found = match self {
            Self::Key(place) => {
                let label = usize::from(contents.form_of(change).layout.member.is_some());
                match change.item.key.0.get(label + place) {
                    Some(Value::Hashed(hashed)) => return Ok(Cow::Owned(Value::text(&hashed.hash))),
                    found => found,
                }
            }
            Self::Value(place) => change.values.get(place),
            Self::Relation(place) => return contents.related_as_json(place, change).map(Cow::Owned),
            Self::Destination => Some(&Value::Null),
        };
        Ok(Cow::Borrowed(found.unwrap_or(&Value::Absent)))
    }
}
