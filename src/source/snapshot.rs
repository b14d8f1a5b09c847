//! A trigger's tables as they are now, for comparing them with their copies.

use super::{Source, TableSelection};
use crate::config::Trigger;
use crate::db::{Sql, sql};
use crate::model::{Event, Result};
use crate::spool::{MemberTable, RowLayout};

pub struct SourceTable {
    /// As a receiver is told it.
    pub name: String,
    pub selection: TableSelection,
    pub layout: RowLayout,
}

impl SourceTable {
    /// Parents first. One whose changes are not all sent is not among them, as its copy is not meant to equal it.
    pub async fn all(source: &dyn Source) -> Result<Vec<Self>> {
        let trigger = &source.context().trigger;
        let origin = trigger.origin();
        // Where someone else writes the changes, they need not have all of the table's columns.
        let is_own_capture = origin.source.has_database_triggers() || origin.log().is_some();
        let given = if is_own_capture { None } else { source.layouts().await?.pop() };
        let mut tables = Vec::new();
        for (member, selection) in source.snapshot().selections().await? {
            let is_whole =
                |member: &MemberTable| Event::ALL.iter().all(|event| trigger.table_takes(&member.name, *event));
            if !member.as_ref().is_none_or(is_whole) {
                continue;
            }
            let name = member.as_ref().map_or_else(|| trigger.table_name(), |member| member.shown.clone());
            let mut layout =
                given.clone().unwrap_or(RowLayout { member, key: selection.key.clone(), ..selection.layout() });
            if let Some(status) = origin.status() {
                layout = layout.with_status(selection.table.column(&status.column)?);
            }
            tables.push(Self { name, selection, layout });
        }
        Ok(tables)
    }

    /// The rows that are yet to be delivered, where the table itself shows that.
    pub fn undelivered_rows(&self, trigger: &Trigger) -> Result<Option<Sql>> {
        let Some(status) = trigger.origin().status() else { return Ok(None) };
        let column = &self.selection.table.column(&status.column)?.reference;
        let delivered = Sql::join([status.values.unmodified, status.values.deleted], ", ");
        Ok(Some(sql!(column, " NOT IN (", delivered, ")")))
    }
}

impl TableSelection {
    /// Leaves out the rows that a status column marks as deleted.
    pub fn living_rows(&self, trigger: &Trigger) -> Result<Sql> {
        let Some(status) = trigger.origin().status() else { return Ok(sql!("1 = 1")) };
        let column = &self.table.column(&status.column)?.reference;
        let values = status.values;
        let delivered = Some(values.deleted).filter(|deleted| *deleted != values.unmodified);
        let gone = Sql::join([values.waiting[2]].into_iter().chain(delivered), ", ");
        Ok(sql!("(", column, " IS NULL OR ", column, " NOT IN (", gone, "))"))
    }
}
