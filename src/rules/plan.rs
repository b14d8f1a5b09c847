//! What `exclude-columns` and the masks make of the rows of one layout.

use super::ColumnMasks;
use crate::config::{ColumnAction, RuleSettings};
use crate::db::Column;
use crate::model::{Change, ChangeRef, Key, Row, TableName, Value};
use crate::spool::RowLayout;

pub struct ColumnPlan {
    /// Of the rows that it makes.
    pub layout: RowLayout,
    /// For each of those columns, its place in the rows that it is given.
    sent: Vec<(usize, ColumnMasks)>,
    key: Vec<ColumnMasks>,
}

impl ColumnPlan {
    /// Of the columns that no rule leaves out, it takes those that `is_wanted`, which is told each one's place too.
    pub fn new(
        chain: &[&RuleSettings],
        table: Option<&TableName>,
        given: &RowLayout,
        is_wanted: impl Fn(usize, &Column) -> bool,
    ) -> Self {
        let masks_of = |column: &Column| ColumnMasks::of(chain.iter().copied(), table, column);
        let is_excluded = |column: &Column| {
            let mut rules = chain.iter().filter_map(|rules| rules.rule_for(table, &column.name));
            rules.any(|rule| rule.action == ColumnAction::Exclude)
        };
        let kept = given
            .columns
            .iter()
            .enumerate()
            .filter(|(place, column)| is_wanted(*place, column) && !is_excluded(column));
        let sent = Vec::from_iter(kept.map(|(place, column)| (place, masks_of(column))));
        let key = Vec::from_iter(given.key.iter().map(masks_of));
        let columns = sent.iter().map(|(place, masks)| masks.result_for(&given.columns[*place])).collect();
        let key_columns = key.iter().zip(&given.key).map(|(masks, column)| masks.result_for(column)).collect();
        Self { layout: RowLayout { key: key_columns, ..given.clone().with_columns(columns) }, sent, key }
    }

    pub fn hashes_key(&self) -> bool {
        self.key.iter().any(|masks| !masks.is_empty())
    }

    /// A row that was read without its values stays so.
    pub fn row(&self, row: &[Value]) -> Row {
        self.sent.iter().filter_map(|(place, masks)| Some(masks.apply(row.get(*place)?))).collect()
    }

    /// Of an item, which among several tables begins with its table's name. A truncation's has no more.
    pub fn key(&self, key: &Key) -> Key {
        let mut key = key.clone();
        let own = key.0.iter_mut().skip(usize::from(self.layout.member.is_some()));
        for (value, masks) in own.zip(&self.key).filter(|(_, masks)| !masks.is_empty()) {
            *value = masks.apply_to_key(value);
        }
        key
    }

    pub fn change(&self, change: &Change) -> Change {
        let values = self.row(&change.values);
        let item = &change.item;
        Change {
            item: ChangeRef { key: self.key(&item.key), values: item.values.clone(), ..*item },
            old: change.old.as_deref().map(|old| self.row(old)),
            former_key: change.former_key.as_ref().map(|key| self.key(key)),
            unfit: change.unfit.clone(),
            commit: change.commit.clone(),
            values,
            ..*change
        }
    }
}
