//! The columns that a copy has, and where in a change each finds its value.

use std::borrow::Cow;

use crate::config::{CopyMode, CopySettings, Endpoint};
use crate::db::Table;
use crate::db::mirror::{CopyDialect, RequiredColumn, TypeClass};
use crate::destination::flat::{self, ValueOrigin};
use crate::destination::payload::{BatchContents, PayloadLayout};
use crate::model::{Change, Error, Result, Row};

/// Among those of `history`, the one that is part of the primary key.
const OPENED_BY: &str = "_opened_by";
pub const VALID_TO: &str = "_valid_to";
const DELETED_AT: &str = "_deleted_at";

pub struct CopyColumns {
    pub mode: CopyMode,
    /// In the order of a table that is made for them.
    pub wanted: Vec<RequiredColumn>,
    pub origins: Vec<ValueOrigin>,
    /// The places of the primary key's among them.
    pub key: Vec<usize>,
    /// How many of those, from the first, are the key of the source's rows.
    pub row_key_width: usize,
}

/// The columns that a mode adds, in the order that its writer has them in.
fn added_by(mode: CopyMode) -> &'static [(&'static str, TypeClass)] {
    match mode {
        CopyMode::Mirror => &[],
        CopyMode::SoftDelete => &[(DELETED_AT, TypeClass::Instant)],
        CopyMode::History => &[
            ("_valid_from", TypeClass::Instant),
            (VALID_TO, TypeClass::Instant),
            (OPENED_BY, TypeClass::Uuid),
            ("_closed_by", TypeClass::Uuid),
        ],
    }
}

impl CopyColumns {
    pub fn of(
        form: &PayloadLayout,
        settings: &CopySettings,
        mirror: &dyn CopyDialect,
        from: &Endpoint,
        to: &Endpoint,
    ) -> Result<Self> {
        let layout = &form.layout;
        let added = added_by(settings.mode);
        if layout.key.is_empty() {
            return Err(Error::setup(
                "a copy finds its rows by their key, and these have none; give the table a primary key, or set `key-columns`. Among several tables, set `tables.NAME.key-columns`, or name it in `exclude-tables`",
            ));
        } else if let Some(name) =
            layout.names().find(|name| added.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)))
        {
            return Err(Error::setup(format!(
                "`copy.mode` adds a column {name}, and the table has one; name it in `exclude-columns`"
            )));
        }
        let (own, mut origins): (Vec<_>, Vec<_>) = flat::own_columns(form).unzip();
        let like = |(column, can_have_type)| RequiredColumn::like(column, can_have_type, from, to);
        let mut wanted = Vec::from_iter(own.iter().copied().zip(mirror.can_have_types_of(&own)).map(like));
        for (name, origin) in flat::related_columns(form) {
            wanted.push(RequiredColumn::json(name));
            origins.push(origin);
        }
        for column in &mut wanted {
            let chosen =
                settings.types.iter().filter(|own| own.matches(layout.table(&form.trigger), &column.name.text));
            column.chosen_type = chosen.max_by_key(|own| own.table.is_some()).map(|own| own.declared.clone());
        }
        let place_of = |part| origins.iter().position(|origin| *origin == ValueOrigin::Key(part));
        let mut key = Vec::from_iter((0..layout.key.len()).filter_map(place_of));
        let row_key_width = key.len();
        for (name, class) in added {
            key.extend((*name == OPENED_BY).then_some(wanted.len()));
            wanted.push(RequiredColumn::of_class(name, *class));
            origins.push(ValueOrigin::Destination);
        }
        Ok(Self { mode: settings.mode, wanted, origins, key, row_key_width })
    }

    /// The column that is NULL for a row which the source has now, if there are others.
    pub fn closed_at(&self) -> Option<&RequiredColumn> {
        let added = self.wanted.iter().zip(&self.origins).filter(|(_, origin)| **origin == ValueOrigin::Destination);
        added.map(|(column, _)| column).find(|column| [VALID_TO, DELETED_AT].contains(&column.name.text.as_str()))
    }

    /// Fails for a table that `install` made in another mode, whose closed rows this one would take for present ones.
    pub fn require_mode_of(&self, table: &Table) -> Result<()> {
        let has = |name: &str| table.columns.iter().any(|column| column.name == name);
        let is_wanted = |name: &str| self.wanted.iter().any(|column| column.name.text == name);
        let marks = [(OPENED_BY, "history"), (DELETED_AT, "soft-delete")];
        let made_for = marks.into_iter().find(|(name, _)| has(name) && !is_wanted(name)).map(|(_, mode)| mode);
        match made_for.or((self.mode == CopyMode::History && !has(OPENED_BY)).then_some("mirror")) {
            Some(mode) => Err(Error::setup(format!(
                "the table was made for `copy.mode = {mode}`; write that, or name another `copy.table`"
            ))),
            None => Ok(()),
        }
    }
}

pub fn row(origins: &[ValueOrigin], contents: &BatchContents, change: &Change) -> Result<Row> {
    origins.iter().map(|origin| origin.value_in(contents, change).map(Cow::into_owned)).collect()
}
