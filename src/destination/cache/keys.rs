//! The keys that a table's rows have in a cache.

use std::collections::HashSet;

use crate::config::{CacheMode, CacheSettings};
use crate::destination::payload::PayloadLayout;
use crate::destination::route::{AddressBuilder, identifying_places, percent_encoded};
use crate::destination::{FiringRequest, vacated};
use crate::model::{Change, Error, Event, Finding, Key, Result, Row, Value};
use crate::spool::RowLayout;

const SETTING: &str = "cache.key";

pub struct CacheKeys<'a> {
    builder: AddressBuilder<'a>,
    layout: &'a RowLayout,
    /// The place of each column that a key holds, and its place in the row's own key if it has one there.
    places: Vec<(usize, Option<usize>)>,
    /// The values of those columns that a change gives up, and that another row has by now.
    taken_again: HashSet<Key>,
}

impl<'a> CacheKeys<'a> {
    pub fn new(settings: &CacheSettings, form: &'a PayloadLayout) -> Result<Self> {
        let layout = &form.layout;
        let mut places = Vec::new();
        for place in identifying_places(&settings.key, SETTING, form)? {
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
        Ok(Self {
            builder: AddressBuilder::new(&settings.key, SETTING, form, escape)?,
            layout,
            places,
            taken_again: HashSet::new(),
        })
    }

    /// Has [`Self::old_key`] spare the entries that another row may have set already, as when two rows swap their values.
    pub async fn spare_taken(&mut self, firing: &FiringRequest<'_>, table: usize) -> Result<()> {
        let places = Vec::from_iter(self.places.iter().map(|(place, _)| *place));
        let mut given_up = Vec::new();
        firing.contents.spool.replay(firing.places, |_, change| {
            let old = (change.table == table)
                .then(|| self.old_values(change).ok()?)
                .flatten()
                .map(|old| Key::pick(&old, &places));
            let is_given_up =
                |old: &Key| change.item.event == Event::Delete || *old != Key::pick(&change.values, &places);
            given_up.extend(old.filter(|old| is_given_up(old) && !old.0.contains(&Value::Null)));
            Ok(true)
        })?;
        self.taken_again =
            vacated::held_by_others(firing.contents, &firing.contents.forms[table], &places, &given_up).await?;
        Ok(())
    }

    /// That of an inserted or updated row.
    pub fn new_key(&self, change: &Change) -> Result<String> {
        self.builder.of(change)
    }

    /// That of the row before the change. None if it had none.
    pub fn old_key(&self, change: &Change) -> Result<Option<String>> {
        let is_taken = |old: &Row| {
            self.taken_again.contains(&Key(self.places.iter().map(|(place, _)| old[*place].clone()).collect()))
        };
        let old = self.old_values(change)?.filter(|old| self.taken_again.is_empty() || !is_taken(old));
        // A row that could have no key has never had an entry.
        Ok(old.and_then(|old| self.builder.filled(change.item.event, &old).ok()))
    }

    /// A row that has only the values of the key.
    fn old_values(&self, change: &Change) -> Result<Option<Row>> {
        let old = match change.item.event {
            Event::Update => change.old.as_ref(),
            Event::Delete => change.old.as_ref().or(Some(&change.values)),
            Event::Insert | Event::Truncate | Event::Schema => return Ok(None),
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
        Ok(Some(values))
    }

    pub fn remark(&self, mode: CacheMode) -> Option<Finding> {
        let held = self.places.iter().filter(|(_, in_key)| in_key.is_some()).count();
        let is_part_of_key = held == self.places.len() && held < self.layout.key.len();
        (mode == CacheMode::Set && is_part_of_key).then(|| {
            Finding::warning(format!("`{SETTING}` holds only a part of the rows' key, so several rows share an entry"))
        })
    }
}
