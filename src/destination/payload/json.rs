//! The `json` format.

use std::io::Result;

use serde_json::json;

use super::{Cell, Encoder, Entry, Layout};
use crate::model::Value;

pub struct Json {
    /// Each column's name, as a JSON string.
    names: Vec<String>,
    /// The payload is one change, with no array around it.
    is_bare: bool,
}

impl Json {
    pub fn new(layout: &Layout, is_bare: bool) -> Self {
        Self { names: layout.fields.iter().map(|field| json!(field.name).to_string()).collect(), is_bare }
    }

    fn object(&self, out: &mut Vec<u8>, cells: &[Cell]) -> Result<()> {
        out.push(b'{');
        let known = self.names.iter().zip(cells).filter(|(_, cell)| !matches!(cell, Cell::Inline(Value::Absent)));
        for (place, (name, cell)) in known.enumerate() {
            out.extend([if place == 0 { "" } else { "," }, name, ":"].map(str::bytes).into_iter().flatten());
            match cell {
                Cell::File(path) => serde_json::to_writer(&mut *out, &json!({ "file": path }))?,
                Cell::Inline(value) => write_value(out, value)?,
            }
        }
        out.push(b'}');
        Ok(())
    }
}

fn write_value(out: &mut Vec<u8>, value: &Value) -> Result<()> {
    let text = value.to_text();
    match value {
        Value::Null | Value::Absent | Value::TooLarge => out.extend_from_slice(b"null"),
        Value::Bytes(_) | Value::BadText(_) => serde_json::to_writer(out, &json!({ "base64": text }))?,
        // JSON has no number for NaN or infinity.
        Value::Real(_) | Value::Number(_) if !text.ends_with(|c: char| c.is_ascii_digit()) => {
            serde_json::to_writer(out, &text)?
        }
        Value::Text(_) | Value::OneWayText(_) => serde_json::to_writer(out, &text)?,
        Value::Bool(_) | Value::Integer(_) | Value::Real(_) | Value::Number(_) => {
            out.extend_from_slice(text.as_bytes())
        }
    }
    Ok(())
}

impl Encoder for Json {
    fn start(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(if self.is_bare { b"" } else { b"[\n" });
        Ok(())
    }

    fn row(&self, out: &mut Vec<u8>, number: usize, entry: &Entry) -> Result<()> {
        let partial = if entry.partial { "\"partial\":true," } else { "" };
        let start =
            [if number == 1 { "" } else { ",\n" }, "{\"event\":\"", entry.event.name(), "\",", partial, "\"row\":"];
        start.iter().for_each(|piece| out.extend_from_slice(piece.as_bytes()));
        self.object(out, &entry.values)?;
        if let Some(old) = &entry.old {
            out.extend_from_slice(b",\"old\":");
            self.object(out, old)?;
        }
        out.push(b'}');
        Ok(())
    }

    fn end(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(if self.is_bare { b"\n" } else { b"\n]\n" });
        Ok(())
    }
}
