//! The `table`, `named` and `field` formats.

use std::borrow::Cow;
use std::fmt::Write;
use std::io::Result;

use base64::prelude::{BASE64_STANDARD, Engine};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesEnd, BytesStart, BytesText, Event as Markup};

use super::buffer::PayloadBuffer;
use super::related::RelatedTable;
use super::{Encoder, PayloadRow, PayloadValue};
use crate::config::Format;
use crate::db::Column;
use crate::model::Value;
use crate::spool::RowLayout;

type XmlOutput<'a, 'p> = Writer<&'a mut PayloadBuffer<'p>>;
/// Each column's start tag.
type ColumnTags = Vec<BytesStart<'static>>;

pub struct XmlEncoder {
    format: Format,
    root: String,
    shows_event: bool,
    tags: ColumnTags,
    /// Each relation's element, and whether it is a parent.
    related: Vec<(String, bool, ColumnTags)>,
}

impl XmlEncoder {
    pub fn new(format: Format, root: &str, layout: &RowLayout, relations: &[RelatedTable]) -> Self {
        let tag = |column: &Column| match format {
            Format::Field => BytesStart::new(element_name(&column.name))
                .with_attributes([("type", column.jdbc_type.to_string().as_str())]),
            Format::Named => BytesStart::new("column")
                .with_attributes([("name", column.name.replace(is_forbidden, "\u{FFFD}").as_str())]),
            _ => BytesStart::new("column"),
        };
        let related = |own: &RelatedTable| {
            (element_name(&own.name), own.is_parent, own.fields.iter().map(|field| tag(&field.column)).collect())
        };
        Self {
            format,
            root: if format == Format::Field { element_name(root) } else { "table".into() },
            shows_event: format == Format::Named || layout.status.is_none(),
            tags: layout.columns.iter().map(tag).collect(),
            related: relations.iter().map(related).collect(),
        }
    }

    /// `cells` in an element of their own.
    fn group(
        &self,
        out: &mut XmlOutput,
        name: &str,
        tags: &ColumnTags,
        cells: &[PayloadValue],
        indent: &str,
    ) -> Result<()> {
        space(out, indent);
        out.write_event(Markup::Start(BytesStart::new(name)))?;
        self.cells(out, tags, cells, &format!("{indent}  "))?;
        space(out, indent);
        out.write_event(Markup::End(BytesEnd::new(name)))
    }

    fn related(&self, out: &mut XmlOutput, entry: &PayloadRow) -> Result<()> {
        for ((name, is_parent, tags), rows) in self.related.iter().zip(&entry.related) {
            if let Some(parent) = rows.first().filter(|_| *is_parent) {
                self.group(out, name, tags, parent, "\n    ")?;
                continue;
            }
            space(out, "\n    ");
            let start = BytesStart::new(name).with_attributes(is_parent.then_some(("null", "true")));
            if rows.is_empty() {
                out.write_event(Markup::Empty(start))?;
                continue;
            }
            out.write_event(Markup::Start(start))?;
            rows.iter().try_for_each(|row| self.group(out, "row", tags, row, "\n      "))?;
            space(out, "\n    ");
            out.write_event(Markup::End(BytesEnd::new(name)))?;
        }
        Ok(())
    }

    fn cells(&self, out: &mut XmlOutput, tags: &ColumnTags, cells: &[PayloadValue], indent: &str) -> Result<()> {
        for (tag, cell) in tags.iter().zip(cells) {
            space(out, indent);
            let with = |name, value| tag.borrow().with_attributes([(name, value)]);
            let (start, text) = match cell {
                PayloadValue::File(path) => (with("file", path.as_str()), None),
                PayloadValue::Inline(Value::Null) => (with("null", "true"), None),
                PayloadValue::Inline(Value::Absent) => (with("absent", "true"), None),
                PayloadValue::Inline(value) => match (as_base64(value), self.format) {
                    (Some(encoded), Format::Field) => (tag.borrow(), Some(format!("base64({encoded})").into())),
                    (Some(encoded), _) => (with("encoding", "base64"), Some(encoded.into())),
                    (None, _) => (tag.borrow(), Some::<Cow<str>>(value.to_text())),
                },
            };
            let Some(text) = text else {
                out.write_event(Markup::Empty(start))?;
                continue;
            };
            out.write_event(Markup::Start(start))?;
            out.write_event(Markup::Text(BytesText::from_escaped(quick_xml::escape::partial_escape(text))))?;
            out.write_event(Markup::End(tag.to_end()))?;
        }
        Ok(())
    }
}

impl Encoder for XmlEncoder {
    fn start(&self, out: &mut PayloadBuffer) -> Result<()> {
        let out = &mut Writer::new(out);
        out.write_event(Markup::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        space(out, "\n");
        out.write_event(Markup::Start(BytesStart::new(&self.root)))
    }

    fn row(&self, out: &mut PayloadBuffer, number: usize, entry: &PayloadRow) -> Result<()> {
        let out = &mut Writer::new(out);
        let mut start = BytesStart::new("row");
        if self.format == Format::Field {
            start.push_attribute(("row", itoa::Buffer::new().format(number)));
        }
        if self.shows_event {
            start.push_attribute(("event", entry.event.name()));
        }
        if let Some(table) = entry.table {
            start.push_attribute(("table", table.replace(is_forbidden, "\u{FFFD}").as_str()));
        }
        if entry.partial {
            start.push_attribute(("partial", "true"));
        }
        for (name, text) in entry.meta.iter().flat_map(|meta| meta.attributes()) {
            start.push_attribute((name, text.replace(is_forbidden, "\u{FFFD}").as_str()));
        }
        space(out, "\n  ");
        out.write_event(Markup::Start(start))?;
        self.cells(out, &self.tags, &entry.values, "\n    ")?;
        self.related(out, entry)?;
        if let Some(old) = &entry.old {
            self.group(out, "old", &self.tags, old, "\n    ")?;
        }
        space(out, "\n  ");
        out.write_event(Markup::End(BytesEnd::new("row")))
    }

    fn end(&self, out: &mut PayloadBuffer) -> Result<()> {
        let out = &mut Writer::new(out);
        space(out, "\n");
        out.write_event(Markup::End(BytesEnd::new(&self.root)))?;
        space(out, "\n");
        Ok(())
    }
}

fn space(out: &mut XmlOutput, space: &str) {
    out.get_mut().bytes.extend_from_slice(space.as_bytes());
}

/// The value's bytes, if XML 1.0 cannot hold it as text.
fn as_base64(value: &Value) -> Option<String> {
    // Without a branch, so that it is vectorised. 0xEF starts U+FFFE and U+FFFF.
    let suspicious = |text: &str| text.bytes().fold(false, |any, byte| any | (byte < 0x20) | (byte == 0xEF));
    match value.as_text() {
        Some(text) if !suspicious(text) || !text.contains(is_forbidden) => None,
        _ => value.as_bytes().map(|bytes| BASE64_STANDARD.encode(bytes)),
    }
}

pub(super) fn is_forbidden(c: char) -> bool {
    matches!(c, '\0'..='\x08' | '\x0B' | '\x0C' | '\x0E'..='\x1F' | '\u{FFFE}' | '\u{FFFF}')
}

/// Escapes a name as SQL/XML's fully escaped mapping does: `2nd price` is `_x0032_nd_x0020_price`.
pub(super) fn element_name(name: &str) -> String {
    let reserved = name.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("xml"));
    let mut escaped = String::new();
    for (place, c) in name.char_indices() {
        let allowed = match c {
            _ if place == 0 && reserved => false,
            '_' => !name[place..].starts_with("_x"),
            '0'..='9' | '-' | '.' | 'ー' | '々' => place > 0,
            // Letters that every edition of XML 1.0 allows.
            'A'..='Z' | 'a'..='z' | 'À'..='Ö' | 'Ø'..='ö' | 'ø'..='ı' | 'Ĵ'..='ľ' | 'Ł'..='ň' | 'Ŋ'..='ž' => {
                true
            }
            'Α'..='Ρ' | 'Σ'..='ώ' | 'Ё' | 'А'..='я' | 'ё' | 'ぁ'..='ゔ' | 'ァ'..='ヺ' | '一'..='龥' | '가'..='힣' => {
                true
            }
            _ => false,
        };
        match c {
            _ if allowed => escaped.push(c),
            '\0'..='\u{FFFF}' => write!(escaped, "_x{:04X}_", u32::from(c)).expect("writing to a string"),
            _ => write!(escaped, "_x{:06X}_", u32::from(c)).expect("writing to a string"),
        }
    }
    if escaped.is_empty() { "_".into() } else { escaped }
}
