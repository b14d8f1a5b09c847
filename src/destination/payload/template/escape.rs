//! What `{{ value }}` prints, so that no value is ever read as syntax.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value as Object};
use serde_json::json;

use super::values::{ExactValue, NullText, TemplateRow, digits_of};
use crate::config::{CsvFormulas, TemplateSyntax};
use crate::destination::csv;
use crate::destination::payload::json::{write_name, write_value};
use crate::destination::payload::xml::is_forbidden;

pub fn escaped(state: &State, syntax: TemplateSyntax, formulas: CsvFormulas, value: &Object) -> Result<String, Error> {
    let text = match value.kind() {
        _ if value.is_safe() => return Ok(value.to_string()),
        // As an `if` with no `else` gives.
        ValueKind::Undefined => return Ok(String::new()),
        _ if value.downcast_object_ref::<NullText>().is_some() => {
            return escaped(state, syntax, formulas, &Object::from(()));
        }
        _ if syntax == TemplateSyntax::Json => return to_json(state, value),
        ValueKind::None => return Ok(String::new()),
        ValueKind::Bool | ValueKind::Number | ValueKind::Plain => return to_json(state, value),
        ValueKind::String => value.to_string(),
        _ => to_json(state, value)?,
    };
    if syntax == TemplateSyntax::Csv {
        return Ok(csv::quoted(&text, formulas));
    } else if text.contains(is_forbidden) {
        return Err(Error::new(ErrorKind::InvalidOperation, "a value has a control character, which XML cannot hold"));
    }
    // In an attribute, a parser would turn these into spaces.
    Ok(quick_xml::escape::escape(text).replace('\n', "&#10;").replace('\t', "&#9;").replace('\r', "&#13;"))
}

pub fn to_json(state: &State, value: &Object) -> Result<String, Error> {
    let mut out = Vec::new();
    // A list can hold another many times over, at no cost until it is written.
    let room = state.fuel_levels().map_or(u64::MAX, |(_, steps)| steps.saturating_mul(BYTES_A_STEP));
    write_json(&mut out, value, OutputLimits { room, depth: 0 })?;
    Ok(String::from_utf8(out).expect("JSON is UTF-8"))
}

/// What MiniJinja charges for writing a list or a map.
const BYTES_A_STEP: u64 = 4;
const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy)]
struct OutputLimits {
    room: u64,
    depth: usize,
}

fn write_json(out: &mut Vec<u8>, value: &Object, bounds: OutputLimits) -> Result<(), Error> {
    if out.len() as u64 > bounds.room || bounds.depth > MAX_DEPTH {
        return Err(ErrorKind::OutOfFuel.into());
    }
    let bounds = OutputLimits { depth: bounds.depth + 1, ..bounds };
    if let Some(exact) = value.downcast_object_ref::<ExactValue>() {
        out.extend(exact.text.bytes());
        return Ok(());
    }
    match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => out.extend(b"null"),
        ValueKind::Bool => out.extend(value.is_true().to_string().bytes()),
        ValueKind::Number if value.is_integer() => out.extend(value.to_string().bytes()),
        ValueKind::Number => match f64::try_from(value.clone())? {
            number if number.is_finite() => out.extend(digits_of(number).bytes()),
            number => out.extend(json!(digits_of(number)).to_string().bytes()),
        },
        ValueKind::Map => write_object(out, value, bounds)?,
        ValueKind::Seq | ValueKind::Iterable => {
            out.push(b'[');
            for (place, item) in value.try_iter()?.enumerate() {
                out.extend((place > 0).then_some(b','));
                write_json(out, &item, bounds)?;
            }
            out.push(b']');
        }
        _ => out.extend(json!(value.to_string()).to_string().bytes()),
    }
    Ok(())
}

/// A row is written as the `json` format writes it.
fn write_object(out: &mut Vec<u8>, value: &Object, bounds: OutputLimits) -> Result<(), Error> {
    out.push(b'{');
    let record = value.downcast_object_ref::<TemplateRow>();
    for (field, value) in record.into_iter().flat_map(TemplateRow::known) {
        write_name(out, &json!(field.column.name).to_string());
        write_value(out, value, field.is_nested).expect("writing to memory");
    }
    for name in value.try_iter()?.skip(record.map_or(0, |record| record.known().count())) {
        write_name(out, &json!(name.to_string()).to_string());
        write_json(out, &value.get_item(&name)?, bounds)?;
    }
    out.push(b'}');
    Ok(())
}
