//! What a source's rows look like.

use crate::model::{Error, Identifier, Result, did_you_mean};

#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    pub jdbc_type: i32,
    pub holds: Holds,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Number,
    Boolean,
    Text,
    /// Text in a character set of which Unicode lacks a part.
    TextOrBytes,
    Binary,
    Anything,
}

#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub fields: Vec<Field>,
    /// Whether a status column tells the event, so that the `table` format need not.
    pub event_in_status: bool,
    /// Whether a change can be partial, and a value absent.
    pub may_lack_values: bool,
}

impl Layout {
    /// The places of the columns of `order-key`.
    pub fn places_of(&self, order_key: &[Identifier]) -> Result<Vec<usize>> {
        let names = || self.fields.iter().map(|field| &field.name);
        let place = |wanted: &Identifier| {
            let in_any_case = || names().position(|name| name.to_lowercase() == wanted.text.to_lowercase());
            names().position(|name| *name == wanted.text).or_else(in_any_case).ok_or_else(|| {
                let hint = did_you_mean(&wanted.text, names());
                Error::setup(format!(
                    "`order-key` names `{wanted}`, which is not among the columns that are sent{hint}"
                ))
            })
        };
        order_key.iter().map(place).collect()
    }
}
