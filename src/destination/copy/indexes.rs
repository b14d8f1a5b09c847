//! `copy.indexes`: the source's plain indexes, on the copy.

use super::TableCopy;
use crate::db::mirror::{TypeClass, index_on, plain_indexes};
use crate::db::{Column, sql};
use crate::destination::payload::PayloadLayout;
use crate::model::{Error, ErrorContext, Result};

impl TableCopy {
    /// The statements for those that it lacks. None while it has no rows, as a load is quicker without them.
    pub(super) async fn lacking_indexes(&self, form: &PayloadLayout) -> Result<Option<Vec<String>>> {
        let found = self.find(form).await?;
        let name = form
            .layout
            .table(&self.trigger)
            .ok_or_else(|| Error::setup("a query has no indexes; remove `copy.indexes`"))?;
        let wanted = {
            let session = &mut self.watched.session().await?;
            let unknown = || Error::setup("rowcall cannot list this database's indexes; remove `copy.indexes`");
            let mirror = session.dialect().mirror().ok_or_else(unknown)?;
            let table = session.table(name).await?;
            plain_indexes(session, mirror, &table).await?
        };
        if !found.exists() {
            return Ok(None);
        }
        let session = &mut self.database.session().await?;
        if !session.exists(&found.table, sql!("1 = 1"), None).await? {
            return Ok(None);
        }
        let mut present = plain_indexes(session, found.mirror, &found.table).await?;
        let in_copy = |name: &String| {
            let own = found.columns.wanted.iter().find(|own| own.name.text == *name)?.find_in(&found.table)?;
            // PostgreSQL cannot compare `json`.
            Some(own).filter(|own| TypeClass::of(own) != TypeClass::Json || own.declared != "json")
        };
        let mut statements = Vec::new();
        for columns in wanted.iter().filter_map(|names| names.iter().map(in_copy).collect::<Option<Vec<&Column>>>()) {
            let names = Vec::from_iter(columns.iter().map(|column| column.name.clone()));
            if !present.iter().any(|index| index.starts_with(&names)) {
                statements.push(index_on(found.mirror, &found.table, &columns));
                present.push(names);
            }
        }
        Ok(Some(statements))
    }

    /// False if it has no rows yet.
    pub async fn make_indexes(&self, form: &PayloadLayout) -> Result<bool> {
        let Some(statements) = self.lacking_indexes(form).await.doing(|| self.doing(form))? else { return Ok(false) };
        self.install(&statements).await?;
        if !statements.is_empty() {
            tracing::info!(
                trigger = self.trigger.name,
                indexes = statements.len(),
                "{}: made its source's indexes",
                self.doing(form)
            );
        }
        Ok(true)
    }
}
