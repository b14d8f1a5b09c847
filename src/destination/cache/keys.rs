//! The keys that a table's rows have in a cache.

use crate::config::{CacheMode, CacheSettings};
use crate::destination::payload::PayloadLayout;
use crate::destination::route::{AddressBuilder, percent_encoded};
use crate::model::{Change, Error, Event, Finding, Result, Row, Value};
use crate::spool::RowLayout;

const SETTING: &str = "cache.key";

pub struct CacheKeys<'a> {
    builder: AddressBuilder<'a>,
    layout: &'a RowLayout,
    /// The place of each column that a key holds, and its place in the row's own key if it has one there.
    places: Vec<(usize, Option<usize>)>,
}

impl<'a> CacheKeys<'a> {
    pub fn new(settings: &CacheSettings, form: &'a PayloadLayout) -> Result<Self> {
        let layout = &form.layout;
        let mut places = Vec::new();
        for column in settings.key.columns() {
            let place = layout.place_of(column, SETTING)?;
            let name = &layout.columns[place].name;
            let in_key = layout.key.iter().position(|own| own.name == *name);
            if in_key.is_none() && !layout.key.is_empty() && !layout.has_old {
                return Err(Error::setup(format!(
                    "`{SETTING}` holds {name}, and this source does not tell what that was before an update, so an old entry would stay; use the row's key, or `source = log` or `shadow`"
                )));
            }
            places.push((place, in_key));
        }
        // One value stays as it is, as an application would write the key. Several must not run into each other.
        let escape = if places.len() == 1 { |value: &str| Ok(value.to_owned()) } else { percent_encoded };
        Ok(Self { builder: AddressBuilder::new(&settings.key, SETTING, form, escape)?, layout, places })
    }

    /// That of an inserted or updated row.
    pub fn new_key(&self, change: &Change) -> Result<String> {
        self.builder.of(change)
    }

    /// That of the row before the change. None if it had none.
    pub fn old_key(&self, change: &Change) -> Result<Option<String>> {
        let old = match change.item.event {
            Event::Update => change.old.as_ref(),
            Event::Delete => change.old.as_ref().or(Some(&change.values)),
            Event::Insert | Event::Truncate => return Ok(None),
        };
        let own_key = self.layout.own_key(change.former_key.as_ref().unwrap_or(&change.item.key));
        let mut values: Row = vec![Value::Absent; self.layout.columns.len()];
        for (place, in_key) in &self.places {
            let known = old.and_then(|old| old.get(*place)).filter(|value| **value != Value::Absent);
            values[*place] = match known.or_else(|| own_key.0.get((*in_key)?)) {
                Some(value) if *value != Value::Absent => value.clone(),
                // With no key, the source has no earlier state of the row.
                _ if self.layout.key.is_empty() => return Ok(None),
                _ => {
                    let name = &self.layout.columns[*place].name;
                    return Err(Error::rejected(format!(
                        "`{SETTING}` holds its `{name}`, whose old value is not known"
                    )));
                }
            };
        }
        // A row that could have no key has never had an entry.
        Ok(self.builder.filled(change.item.event, &values).ok())
    }

    pub fn remark(&self, mode: CacheMode) -> Option<Finding> {
        let held = self.places.iter().filter(|(_, in_key)| in_key.is_some()).count();
        let is_part_of_key = held == self.places.len() && held < self.layout.key.len();
        (mode == CacheMode::Set && is_part_of_key).then(|| {
            Finding::warning(format!("`{SETTING}` holds only a part of the rows' key, so several rows share an entry"))
        })
    }
}
