//! Rows and their values as a template sees them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use minijinja::Value as Object;
use minijinja::value::{Enumerator, Object as Dynamic, ObjectRepr};

use crate::destination::payload::form::Field;
use crate::model::{Row, Value};

/// In a made-up row: JSON that has whatever member is asked for. No row that is sent has this value.
pub const ANY_DOCUMENT: Value = Value::TooLarge;

thread_local! {
    /// MiniJinja can only reckon with floats. One that was a decimal is printed with that decimal's
    /// digits, such as 12.50, which are kept here by its bits while a template runs.
    static DIGITS: RefCell<HashMap<u64, String>> = RefCell::default();
}

pub fn digits_of(number: f64) -> String {
    DIGITS
        .with_borrow(|digits| digits.get(&number.to_bits()).cloned())
        .unwrap_or_else(|| Value::Real(number).to_text().into())
}

pub fn forget_digits() {
    DIGITS.take();
}

#[derive(Debug)]
pub struct Record {
    pub fields: Arc<[Field]>,
    pub values: Row,
    pub related: Vec<(Arc<str>, Object)>,
}

impl Record {
    pub fn object(fields: &Arc<[Field]>, values: &Row, related: Vec<(Arc<str>, Object)>) -> Object {
        Object::from_object(Self { fields: fields.clone(), values: values.clone(), related })
    }

    pub fn known(&self) -> impl Iterator<Item = (&Field, &Value)> {
        self.fields.iter().zip(&self.values).filter(|(_, value)| **value != Value::Absent)
    }
}

impl Dynamic for Record {
    fn get_value(self: &Arc<Self>, key: &Object) -> Option<Object> {
        let name = key.as_str()?;
        match self.known().find(|(field, _)| field.column.name == name) {
            Some((field, value)) => Some(converted(value, field.is_nested)),
            None => self.related.iter().find(|(own, _)| **own == *name).map(|(_, rows)| rows.clone()),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let columns = self.known().map(|(field, _)| Object::from(&field.column.name));
        Enumerator::Values(columns.chain(self.related.iter().map(|(name, _)| name.into())).collect())
    }
}

/// A value that is printed as `text` has it, since MiniJinja's own kinds would alter it.
#[derive(Debug)]
pub struct Exact {
    pub text: String,
    /// The JSON object or list that it is. None for a number that no float can hold.
    document: Option<Object>,
}

impl Dynamic for Exact {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.document.as_ref().and_then(Object::as_object).map_or(ObjectRepr::Plain, |own| own.repr())
    }

    fn get_value(self: &Arc<Self>, key: &Object) -> Option<Object> {
        self.document.as_ref()?.as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.document.as_ref().and_then(Object::as_object).map_or(Enumerator::NonEnumerable, |own| own.enumerate())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Debug)]
struct AnyDocument;

impl Dynamic for AnyDocument {
    fn get_value(self: &Arc<Self>, _: &Object) -> Option<Object> {
        Some(Object::from_object(Self))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Empty
    }
}

fn converted(value: &Value, is_nested: bool) -> Object {
    match value {
        Value::Null | Value::Absent => ().into(),
        Value::TooLarge => Object::from_object(AnyDocument),
        Value::Bool(flag) => (*flag).into(),
        Value::Integer(number) => (*number).into(),
        Value::Real(_) | Value::Number(_) => number(&value.to_text()),
        // Parsing it whole first refuses what is nested too deep for the stack.
        Value::Text(text) if is_nested && serde_json::from_str::<serde_json::Value>(text).is_ok() => {
            document(text).into()
        }
        _ => value.to_text().into(),
    }
}

/// The filter that multiplies without a float's error.
pub fn times(value: &Object, factor: &Object) -> Result<Object, minijinja::Error> {
    let exact = |number: &Object| {
        let unfit = |_| minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, "`times` takes numbers");
        number.to_string().parse::<BigDecimal>().map_err(unfit)
    };
    if value.is_none() {
        return Ok(value.clone());
    }
    Ok(number(&(exact(value)? * exact(factor)?).normalized().to_plain_string()))
}

fn number(digits: &str) -> Object {
    if let Ok(whole) = digits.parse::<i128>() {
        return i64::try_from(whole).map_or_else(|_| whole.into(), Object::from);
    }
    let (Ok(exact), Ok(float)) = (digits.parse::<BigDecimal>(), digits.parse::<f64>()) else { return digits.into() };
    if Value::Real(float).to_text().parse() != Ok(exact) {
        return Object::from_object(Exact { text: digits.into(), document: None });
    }
    DIGITS.with_borrow_mut(|all| all.insert(float.to_bits(), digits.into()));
    float.into()
}

/// None if `text` is not JSON.
fn document(text: &str) -> Option<Object> {
    type Raw<'a> = &'a serde_json::value::RawValue;
    let text = text.trim();
    let members = match text.as_bytes().first()? {
        b'{' => {
            let members: std::collections::BTreeMap<String, Raw> = serde_json::from_str(text).ok()?;
            Object::from_pairs(members.into_iter().map(|(name, member)| (name, document(member.get()))))
        }
        b'[' => serde_json::from_str::<Vec<Raw>>(text).ok()?.into_iter().map(|item| document(item.get())).collect(),
        _ => {
            return Some(match serde_json::from_str(text).ok()? {
                serde_json::Value::String(text) => text.into(),
                serde_json::Value::Bool(flag) => flag.into(),
                serde_json::Value::Number(_) => number(text),
                _ => ().into(),
            });
        }
    };
    Some(Object::from_object(Exact { text: text.replace(['\n', '\r'], " "), document: Some(members) }))
}
