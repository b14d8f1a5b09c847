//! The copy of a table that a wildcard has brought in, and that no person has asked for by name.

use super::TableCopy;
use crate::db::mirror::OwnershipMark;
use crate::destination::payload::PayloadLayout;
use crate::model::{Error, ErrorContext, Result, did_you_mean};

impl TableCopy {
    /// Creates it. A table of its name that is there already may be anything, and is an error.
    pub async fn make_own(&self, form: &PayloadLayout) -> Result<()> {
        let found = self.find(form).await.doing(|| self.doing(form))?;
        if !found.exists() {
            return self.install(&found.creation(&self.mark(form).await?).statements).await;
        }
        let mark = OwnershipMark::of(&mut self.database.session().await?, found.mirror, &found.table).await?;
        if mark.is_some_and(|mark| mark.trigger == self.trigger.name) {
            return Ok(());
        }
        Err(Error::setup(format!(
            "{}: a table with that name already exists, and rowcall did not make it for this copy; rename it, or run `rowcall install {}` to write into it",
            self.doing(form),
            self.trigger.name
        )))
    }

    /// Fails for a line of `copy.types` that names no column. Unless `are_all`, other tables may have that.
    pub fn require_types_matched(&self, forms: &[PayloadLayout], are_all: bool) -> Result<()> {
        let are_all = are_all || !self.trigger.has_several_tables();
        for chosen in &self.settings.types {
            let tables = || forms.iter().map(|form| (form, form.layout.table(&self.trigger)));
            let has_it = |(form, table): (&PayloadLayout, _)| {
                form.layout.names().chain(form.related_names()).any(|name| chosen.matches(table, name))
            };
            let is_judged = are_all || chosen.table.is_some() && tables().any(|(_, table)| chosen.is_about(table));
            if is_judged && !tables().any(has_it) {
                let hint = did_you_mean(&chosen.column.text, forms.iter().flat_map(|form| form.layout.names()));
                return Err(Error::setup(format!("{}: no such column is sent{hint}", chosen.origin)));
            }
        }
        Ok(())
    }

    /// Fails if two of the trigger's tables have one name.
    pub fn require_apart(&self, forms: &[PayloadLayout]) -> Result<()> {
        let mut names = std::collections::HashSet::new();
        for name in forms.iter().map(|form| self.name_of(form).plain().to_lowercase()) {
            if let Some(name) = names.replace(name) {
                return Err(Error::setup(format!(
                    "two of the tables would share the copy {name}; give one a trigger of its own, with `copy.table`"
                )));
            }
        }
        Ok(())
    }
}
