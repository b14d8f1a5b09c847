//! Keeps a hidden column hidden when it is renamed.
//!
//! The ledger remembers each table's columns, and which of them a rule hid. A new name that may be one of those stops
//! the trigger until a rule says what it is. A change from before or between migrations may have a name that the table
//! no longer has, and that goes only if it is known to have been sent.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::review::{RuledTable, review};
use crate::config::RuleSettings;
use crate::db::Column;
use crate::model::{Error, Result, TableName};
use crate::rules::ColumnPlan;
use crate::source::Source;
use crate::spool::RowLayout;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RememberedColumn {
    name: String,
    /// See [`Column::number`].
    number: Option<i64>,
    is_hidden: bool,
}

/// A table as it was when its rules last fitted.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ColumnMemory {
    columns: Vec<RememberedColumn>,
    /// Every name that it has had and that no rule has hidden.
    sent: BTreeSet<String>,
}

impl ColumnMemory {
    /// A hidden column, and one that no rule is about and that may be the same under another name.
    fn possible_rename<'a>(&'a self, rules: &RuleSettings, table: &'a RuledTable) -> Option<(&'a str, &'a str)> {
        let now = &table.columns;
        let place_now = |name: &str| now.iter().position(|column| column.name == name);
        let has_no_rule = |column: &&Column| rules.rule_for(table.name.as_ref(), &column.name).is_none();
        let is_new = |column: &&Column| self.columns.iter().all(|known| known.name != column.name);
        self.columns.iter().enumerate().filter(|(_, known)| known.is_hidden).find_map(|(place, hidden)| {
            let has_its_number = |column: &&Column| {
                hidden.number.is_some() && column.number == hidden.number && column.name != hidden.name
            };
            // As when it is renamed, and a new column gets its name.
            let its_place = self.columns[..place]
                .iter()
                .rev()
                .find_map(|before| place_now(&before.name))
                .map_or(0, |before| before + 1);
            let candidates = if place_now(&hidden.name).is_some() {
                &now[its_place.min(now.len())..now.len().min(its_place + 1)]
            } else {
                &now[..]
            };
            let by_number = now.iter().filter(has_its_number).find(has_no_rule);
            let renamed = by_number.or_else(|| candidates.iter().filter(is_new).find(has_no_rule))?;
            Some((hidden.name.as_str(), renamed.name.as_str()))
        })
    }

    /// What to remember of the table as it is now, unless a hidden column may have got another name.
    pub(super) fn updated(&self, rules: &RuleSettings, table: &RuledTable) -> Result<Self> {
        if let Some((hidden, new)) = self.possible_rename(rules, table) {
            let prefix = table.name.as_ref().map(|name| format!("{}.", name.name.text)).unwrap_or_default();
            return Err(Error::setup(format!(
                "{prefix}{hidden} is masked or excluded, and may have been renamed to {new}, so the rows wait; give {prefix}{new} the same rule, or if it may be sent, add `mask.{prefix}{new} = none`"
            )));
        }
        let remembered = |column: &Column| RememberedColumn {
            name: column.name.clone(),
            number: column.number,
            is_hidden: rules.hides(table.name.as_ref(), &column.name),
        };
        let mut updated = Self { columns: table.columns.iter().map(remembered).collect(), sent: self.sent.clone() };
        for column in &updated.columns {
            match column.is_hidden {
                true => updated.sent.remove(&column.name),
                false => updated.sent.insert(column.name.clone()),
            };
        }
        Ok(updated)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }
}

/// What the last review has found, so that a batch with no news needs none.
#[derive(Default)]
pub struct VettedTables {
    /// By `id_of`.
    pub(super) memories: HashMap<String, ColumnMemory>,
    /// The tables and columns that a review was made for.
    seen: HashSet<(String, Vec<String>)>,
}

/// The same for a table however it is written.
pub(super) fn id_of(name: Option<&TableName>) -> String {
    name.map(TableName::plain).unwrap_or_default().to_lowercase()
}

/// Makes sure that the ledger's memory of the table is no older than `names`.
async fn vet(
    source: &dyn Source,
    table: Option<&TableName>,
    names: Vec<String>,
    remembers: bool,
) -> Result<ColumnMemory> {
    let vetted = || source.context().vetted.lock().expect("no panic under the lock");
    let sight = (id_of(table), names);
    let is_current = vetted().memories.get(&sight.0).is_some_and(|memory| memory.names().eq(&sight.1));
    if !is_current && !vetted().seen.contains(&sight) {
        Box::pin(review(source, remembers)).await?;
        vetted().seen.insert(sight.clone());
    }
    Ok(vetted().memories.get(&sight.0).cloned().unwrap_or_default())
}

/// For the first `chosen` columns of `layout`.
pub(super) async fn plan(
    source: &dyn Source,
    layout: &RowLayout,
    chosen: usize,
    remembers: bool,
) -> Result<ColumnPlan> {
    let context = source.context();
    let trigger = &context.trigger;
    let rules = &trigger.rules;
    let table = layout.table(trigger);
    if rules.is_empty() {
        return Ok(ColumnPlan::new(&[], table, layout, |place, _| place < chosen));
    }
    let memory = vet(source, table, layout.names().map(String::from).collect(), remembers).await?;
    let has_rules = rules.columns.iter().any(|rule| rule.is_about(table));
    let is_accounted_for =
        |name: &str| !has_rules || memory.sent.contains(name) || rules.rule_for(table, name).is_some();
    if let Some(column) = layout
        .key
        .iter()
        .find(|column| !is_accounted_for(&column.name) && memory.columns.iter().any(|own| own.is_hidden))
    {
        return Err(Error::setup(format!(
            "some changes have the key {}, which their table no longer has and which may have been hashed; give it a rule, or add `mask.{0} = none`",
            column.name
        )));
    }
    let mut plan =
        ColumnPlan::new(&[rules], table, layout, |place, column| place < chosen && is_accounted_for(&column.name));
    for related in trigger.shaping.related.iter().filter(|_| !rules.columns.is_empty()) {
        let columns = context.database.session().await?.table(&related.table).await?.columns;
        let names = Vec::from_iter(columns.into_iter().map(|column| column.name));
        plan.layout
            .vetted_related
            .push(Vec::from_iter(vet(source, Some(&related.table), names, remembers).await?.names().map(String::from)));
    }
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    /// Whether the table may go from `id ssn note` to `after`, where every `ssn` is excluded.
    fn may_become(after: &str) -> bool {
        let config = Config::of_one_trigger(&["table = t", "source = queue", "exclude-columns = *.ssn"]);
        let rules = &config.triggers["t"].rules;
        let table = |names: &str| RuledTable {
            columns: names.split(' ').map(Column::for_tests).collect(),
            ..RuledTable::default()
        };
        ColumnMemory::default().updated(rules, &table("id ssn note")).unwrap().updated(rules, &table(after)).is_ok()
    }

    #[test]
    fn a_new_name_passes_unless_it_may_be_that_of_a_hidden_column() {
        for after in ["id ssn note new", "id ssn remark", "new id ssn note", "id note", "ssn note"] {
            assert!(may_become(after), "{after}");
        }
        for after in ["id social note", "id note social", "id ssn_old note ssn", "id ssn_old ssn"] {
            assert!(!may_become(after), "{after}");
        }
    }
}
