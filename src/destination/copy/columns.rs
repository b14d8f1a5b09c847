//! The columns that a copy has, and where in a change each finds its value.

use crate::config::Endpoint;
use crate::db::mirror::RequiredColumn;
use crate::destination::payload::{BatchContents, PayloadLayout};
use crate::model::{Change, Error, Result, Row, Value};

#[derive(Clone, Copy)]
pub enum ValueOrigin {
    Key(usize),
    Value(usize),
    Relation(usize),
}

pub struct CopyColumns {
    /// In the order of a table that is made for them.
    pub wanted: Vec<RequiredColumn>,
    pub origins: Vec<ValueOrigin>,
    /// The places of the key's among them.
    pub key: Vec<usize>,
}

impl CopyColumns {
    pub fn of(form: &PayloadLayout, from: &Endpoint, to: &Endpoint) -> Result<Self> {
        let layout = &form.layout;
        if layout.key.is_empty() {
            return Err(Error::setup(
                "a copy finds its rows by their key, and these have none; give the table a primary key, or set `key-columns`. Among several tables, set `tables.NAME.key-columns`, or name it in `exclude-tables`",
            ));
        }
        let key_place = |name: &str| layout.key.iter().position(|column| column.name == name);
        let unsent =
            layout.key.iter().enumerate().filter(|(_, column)| !layout.names().any(|name| name == column.name));
        let sent = layout.columns.iter().enumerate().filter(|(place, _)| Some(*place) != layout.status);
        let own = unsent
            .map(|(place, column)| (column, ValueOrigin::Key(place)))
            .chain(sent.map(|(place, column)| {
                (column, key_place(&column.name).map_or(ValueOrigin::Value(place), ValueOrigin::Key))
            }))
            .map(|(column, origin)| (RequiredColumn::like(column, from, to), origin));
        let related = form.trigger.shaping.related.iter().enumerate();
        let (wanted, origins): (Vec<_>, Vec<_>) = own
            .chain(related.map(|(place, related)| (RequiredColumn::json(&related.name), ValueOrigin::Relation(place))))
            .unzip();
        let place_of = |part| origins.iter().position(|origin| matches!(origin, ValueOrigin::Key(own) if *own == part));
        Ok(Self { key: (0..layout.key.len()).filter_map(place_of).collect(), wanted, origins })
    }
}

pub fn row(origins: &[ValueOrigin], contents: &BatchContents, change: &Change) -> Result<Row> {
    let key = &change.item.key.concealed().0;
    let value = |origin: &ValueOrigin| match *origin {
        ValueOrigin::Key(place) => Ok(key[key.len() - contents.form_of(change).layout.key.len() + place].clone()),
        ValueOrigin::Value(place) => Ok(change.values.get(place).cloned().unwrap_or(Value::Absent)),
        ValueOrigin::Relation(place) => contents.related_as_json(place, change),
    };
    origins.iter().map(value).collect()
}
