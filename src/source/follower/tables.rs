//! Which tables of a journal are a follower's. Its capture's `table` may have been changed since a page was written.

use super::FollowerSource;
use crate::db::Dialect;
use crate::model::{Error, FaultKind, Identifier, Result, TableName, did_you_mean};
use crate::spool::MemberTable;

/// Compares names as the watched database does.
pub struct TableNames {
    pub dialect: &'static dyn Dialect,
    current_schema: Option<String>,
}

impl TableNames {
    /// For the table of a capture that has only one, as that wrote its name.
    pub fn member(&self, written: &TableName) -> MemberTable {
        let name = Identifier::exact(self.dialect.fold(&written.name));
        MemberTable { shown: written.plain(), name: TableName { name, ..written.clone() } }
    }

    fn schema_of(&self, table: &TableName) -> Option<String> {
        table.schema.as_ref().map(|schema| self.dialect.fold(schema)).or(self.current_schema.clone())
    }

    fn stands_for(&self, wanted: &TableName, member: &MemberTable) -> bool {
        let name = &member.name.name;
        // A search path may have led a name without a schema to another than the current one.
        let is_spelt_alike = member.shown == TableName { schema: wanted.schema.clone(), name: name.clone() }.plain();
        let is_in_schema = is_spelt_alike || self.schema_of(wanted) == self.schema_of(&member.name);
        member.shown == wanted.plain()
            || is_in_schema && (wanted.is_wildcard() || self.dialect.means(&wanted.name, &name.text))
    }

    pub fn is_among(&self, member: &MemberTable, tables: &[TableName]) -> bool {
        tables.iter().any(|wanted| self.stands_for(wanted, member))
    }
}

impl FollowerSource {
    pub(super) async fn table_names(&self) -> Result<TableNames> {
        let session = &mut self.context.database.session().await?;
        let dialect = session.dialect();
        Ok(TableNames { dialect, current_schema: dialect.current_schema(session).await? })
    }

    /// Fails unless the capture reads each table and column that the follower names. It would pass all changes over.
    pub(super) async fn confirm_narrowing(&self) -> Result<()> {
        let capture = &self.settings.capture;
        if self.settings.tables != capture.source.table_list() {
            let all = self.capture.snapshot().selections().await?;
            let members = Vec::from_iter(all.into_iter().filter_map(|(member, _)| member));
            let names = self.table_names().await?;
            let is_captured = |wanted: &&TableName| members.iter().any(|member| names.stands_for(wanted, member));
            if let Some(wanted) = self.settings.tables.iter().find(|wanted| !is_captured(wanted)) {
                let hint = did_you_mean(&wanted.plain(), members.iter().map(|member| &member.shown));
                return Err(Error::new(
                    FaultKind::Missing,
                    format!("{} captures no table `{wanted}`{hint}", capture.name),
                ));
            }
        }
        if self.settings.columns.is_some() {
            crate::source::Source::layouts(self).await?;
        }
        Ok(())
    }
}
