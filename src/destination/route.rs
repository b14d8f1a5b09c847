//! Fills a topic, a URL or a cache's key with a change's values.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::payload::PayloadLayout;
use crate::config::{AddressPattern, PatternPiece};
use crate::model::{Change, Error, Event, Result, Value};

enum RoutePart<'a> {
    Text(String),
    Column { place: usize, name: &'a str },
    Event,
}

impl RoutePart<'_> {
    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// Makes a value one segment, or says why it cannot be one.
pub type SegmentEscaper = fn(&str) -> Result<String, &'static str>;

pub struct AddressBuilder<'a> {
    parts: Vec<RoutePart<'a>>,
    setting: &'static str,
    escape: SegmentEscaper,
}

impl<'a> AddressBuilder<'a> {
    pub fn new(
        pattern: &AddressPattern,
        setting: &'static str,
        form: &'a PayloadLayout,
        escape: SegmentEscaper,
    ) -> Result<Self> {
        let part = |piece: &PatternPiece| {
            Ok(match piece {
                PatternPiece::Text(text) => RoutePart::Text(text.expose().into()),
                PatternPiece::Event => RoutePart::Event,
                PatternPiece::Table => RoutePart::Text(
                    segment(&form.table_name(), escape)
                        .map_err(|why| Error::setup(format!("`{setting}` holds the table's name, which {why}")))?,
                ),
                PatternPiece::Column(name) => {
                    let place = form.layout.place_of(name, setting)?;
                    RoutePart::Column { place, name: &form.layout.columns[place].name }
                }
            })
        };
        Ok(Self { parts: pattern.0.iter().map(part).collect::<Result<_>>()?, setting, escape })
    }

    /// The text, if it is the same for every change.
    pub fn fixed(&self) -> Option<String> {
        self.parts.iter().map(RoutePart::text).collect()
    }

    /// With a harmless value in each place.
    pub fn sample(&self) -> String {
        self.parts.iter().map(|part| part.text().unwrap_or("x")).collect()
    }

    pub fn of(&self, change: &Change) -> Result<String> {
        self.filled(change.item.event, &change.values)
    }

    /// Gives `FaultKind::Rejected` for a value that cannot stand there.
    pub fn filled(&self, event: Event, values: &[Value]) -> Result<String> {
        let mut filled = String::new();
        for part in &self.parts {
            match part {
                RoutePart::Text(text) => filled += text,
                RoutePart::Event => filled += event.name(),
                RoutePart::Column { place, name } => {
                    filled += &segment(&values[*place].to_text(), self.escape)
                        .map_err(|why| Error::rejected(format!("`{}` holds its `{name}`, which {why}", self.setting)))?
                }
            }
        }
        Ok(filled)
    }
}

/// The places of the columns in a `pattern` by which a receiver knows a row. It fails for one that could not be trusted with that.
pub fn identifying_places(pattern: &AddressPattern, setting: &str, form: &PayloadLayout) -> Result<Vec<usize>> {
    let layout = &form.layout;
    let watched = layout.table(&form.trigger).and_then(|table| form.trigger.watch_columns_of(table));
    let place_of = |name| {
        let place = layout.place_of(name, setting)?;
        let column = &layout.columns[place];
        let is_unwatched =
            watched.is_some_and(|all| !all.iter().any(|own| own.text.eq_ignore_ascii_case(&column.name)));
        let why = match () {
            () if column.masks().any(|mask| !mask.starts_with("hash")) => {
                "whose mask makes rows alike; give it the mask `hash`"
            }
            () if is_unwatched && !layout.key.iter().any(|own| own.name == column.name) => {
                "whose updates are not sent, so a row would stay under its old value; add it to `watch-columns`"
            }
            () => return Ok(place),
        };
        Err(Error::setup(format!("`{setting}` holds {}, {why}", column.name)))
    };
    pattern.columns().map(place_of).collect()
}

/// Leaves only letters, digits, `-` and `_` as they are.
pub fn percent_encoded(value: &str) -> Result<String, &'static str> {
    let encoded = |c: char| match c.is_alphanumeric() || "-_".contains(c) {
        true => c.to_string(),
        false => utf8_percent_encode(&c.to_string(), NON_ALPHANUMERIC).to_string(),
    };
    Ok(value.chars().map(encoded).collect())
}

fn segment(value: &str, escape: SegmentEscaper) -> Result<String, &'static str> {
    if value.is_empty() { Err("is empty or NULL") } else { escape(value) }
}
