//! The `json` format.

use std::io::{Result, Write};

use serde::de::IgnoredAny;
use serde_json::json;

use super::buffer::PayloadBuffer;
use super::form::PayloadColumn;
use super::related::RelatedTable;
use super::{Encoder, PayloadRow, PayloadValue};
use crate::config::Trigger;
use crate::model::Value;
use crate::spool::RowLayout;

pub struct JsonEncoder {
    own: JsonFieldNames,
    /// Each relation's name as a JSON string, and whether it is a parent.
    related: Vec<(String, bool, JsonFieldNames)>,
    shape: JsonShape,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JsonShape {
    ArrayOfChanges,
    OneChange,
    /// The row of one change, as a cache holds it: without its status column, if it has one at this place.
    OneRow {
        status: Option<usize>,
    },
}

impl JsonShape {
    pub fn of(trigger: &Trigger, layout: &RowLayout) -> Self {
        if trigger.destination.cache().is_some() && trigger.shaping.template.is_none() {
            Self::OneRow { status: layout.status }
        } else if trigger.sends_singly() {
            Self::OneChange
        } else {
            Self::ArrayOfChanges
        }
    }
}

/// Each column's name as a JSON string, and whether it is nested.
pub struct JsonFieldNames(Vec<(String, bool)>);

impl JsonFieldNames {
    pub fn new(fields: &[PayloadColumn]) -> Self {
        Self(fields.iter().map(|field| (json!(field.column.name).to_string(), field.is_nested)).collect())
    }

    /// An object, but for its closing brace.
    fn open(&self, out: &mut PayloadBuffer, cells: &[PayloadValue], left_out: Option<usize>) -> Result<()> {
        out.bytes.push(b'{');
        for (place, ((name, is_nested), cell)) in self.0.iter().zip(cells).enumerate() {
            if Some(place) == left_out || matches!(cell, PayloadValue::Inline(Value::Absent)) {
                continue;
            }
            write_name(&mut out.bytes, name);
            match cell {
                PayloadValue::File(path) => serde_json::to_writer(&mut *out, &json!({ "file": path }))?,
                PayloadValue::Inline(value) => write_value(out, value, *is_nested)?,
            }
        }
        Ok(())
    }

    /// An object or null for a parent, and else a list.
    pub fn related(&self, out: &mut PayloadBuffer, rows: &[Vec<PayloadValue>], is_parent: bool) -> Result<()> {
        out.bytes.extend_from_slice(if !is_parent {
            b"["
        } else if rows.is_empty() {
            b"null"
        } else {
            b""
        });
        for (place, row) in rows.iter().enumerate().take(if is_parent { 1 } else { usize::MAX }) {
            out.bytes.extend_from_slice(if place == 0 { b"" } else { b"," });
            self.open(out, row, None)?;
            out.bytes.push(b'}');
        }
        out.bytes.extend_from_slice(if is_parent { b"" } else { b"]" });
        Ok(())
    }
}

impl JsonEncoder {
    pub fn new(fields: &[PayloadColumn], relations: &[RelatedTable], shape: JsonShape) -> Self {
        let related =
            |own: &RelatedTable| (json!(own.name).to_string(), own.is_parent, JsonFieldNames::new(&own.fields));
        Self { own: JsonFieldNames::new(fields), related: relations.iter().map(related).collect(), shape }
    }

    /// With its related rows.
    fn new_row(&self, out: &mut PayloadBuffer, entry: &PayloadRow, left_out: Option<usize>) -> Result<()> {
        self.own.open(out, &entry.values, left_out)?;
        for ((name, is_parent, members), rows) in self.related.iter().zip(&entry.related) {
            write_name(&mut out.bytes, name);
            members.related(out, rows, *is_parent)?;
        }
        out.bytes.push(b'}');
        Ok(())
    }
}

/// `name` is a JSON string.
pub fn write_name(out: &mut Vec<u8>, name: &str) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    out.extend_from_slice(name.as_bytes());
    out.push(b':');
}

pub fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

pub fn write_value(out: &mut impl Write, value: &Value, is_nested: bool) -> Result<()> {
    let text = value.to_text();
    match value {
        Value::Null | Value::Absent | Value::TooLarge => out.write_all(b"null")?,
        Value::Bytes(_) | Value::BadText(_) => serde_json::to_writer(out, &json!({ "base64": text }))?,
        // JSON has no number for NaN or infinity.
        Value::Real(_) | Value::Number(_) if !text.ends_with(|c: char| c.is_ascii_digit()) => {
            serde_json::to_writer(out, &text)?
        }
        // As it is, so that its numbers keep their digits. A line break can only be between its tokens.
        Value::Text(_) if is_nested && is_json(&text) => out.write_all(text.replace(['\n', '\r'], " ").as_bytes())?,
        Value::Text(_) | Value::OneWayText(_) | Value::Hashed(_) => serde_json::to_writer(out, &text)?,
        Value::Bool(_) | Value::Integer(_) | Value::Real(_) | Value::Number(_) => out.write_all(text.as_bytes())?,
    }
    Ok(())
}

impl Encoder for JsonEncoder {
    fn start(&self, out: &mut PayloadBuffer) -> Result<()> {
        out.bytes.extend_from_slice(if self.shape == JsonShape::ArrayOfChanges { b"[\n" } else { b"" });
        Ok(())
    }

    fn row(&self, out: &mut PayloadBuffer, number: usize, entry: &PayloadRow) -> Result<()> {
        if let JsonShape::OneRow { status } = self.shape {
            return self.new_row(out, entry, status);
        }
        let start = [if number == 1 { "" } else { ",\n" }, "{\"event\":\"", entry.event.name(), "\""];
        start.iter().for_each(|piece| out.bytes.extend_from_slice(piece.as_bytes()));
        if let Some(table) = entry.table {
            write_name(&mut out.bytes, "\"table\"");
            serde_json::to_writer(&mut *out, table)?;
        }
        if let Some(meta) = &entry.meta {
            write_name(&mut out.bytes, "\"meta\"");
            serde_json::to_writer(&mut *out, meta)?;
        }
        out.bytes.extend_from_slice(if entry.partial { b",\"partial\":true,\"row\":" } else { b",\"row\":" });
        self.new_row(out, entry, None)?;
        if let Some(old) = &entry.old {
            out.bytes.extend_from_slice(b",\"old\":");
            self.own.open(out, old, None)?;
            out.bytes.push(b'}');
        }
        out.bytes.push(b'}');
        Ok(())
    }

    fn end(&self, out: &mut PayloadBuffer) -> Result<()> {
        out.bytes.extend_from_slice(match self.shape {
            JsonShape::ArrayOfChanges => b"\n]\n",
            JsonShape::OneChange => b"\n",
            JsonShape::OneRow { .. } => b"",
        });
        Ok(())
    }
}
