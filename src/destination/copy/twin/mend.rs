//! Writes the source's present rows into the copy, as a firing would.

use super::TablePair;
use crate::db::mirror::CopyTransaction;
use crate::db::{Column, Select};
use crate::destination::copy::columns;
use crate::destination::copy::writer::{CopyWrite, ModeWriter};
use crate::destination::payload::BatchContents;
use crate::destination::redact::redact_error;
use crate::ledger::Lease;
use crate::model::{
    Change, ChangeIds, ChangeIndexes, ChangeRef, ErrorContext, Event, Identifier, Key, Result, Row, SetAsideContext,
};
use crate::rules::ColumnMasks;
use crate::spool::Spool;

impl TablePair {
    /// In one transaction. `wanted` are keys of the source, and `surplus` of the copy.
    pub async fn mend(&self, wanted: &[Key], surplus: Vec<Key>, lease: &Lease) -> Result<()> {
        let trigger = &self.form.trigger;
        let spool = self.read_whole(wanted).await?;
        let all = ChangeIndexes::all(spool.len());
        let past = SetAsideContext::default();
        let ids = ChangeIds { trigger: &trigger.name, batch: 0, past: &past };
        let mut contents = BatchContents::read(trigger, &self.source.database, &spool, &all, ids).await?;
        let found = &self.found;
        let mut transaction = CopyTransaction::begin(self.copy.database.session().await?, found.mirror).await?;
        let largest_row = transaction.largest_row;
        let mut writer = ModeWriter::new(found, largest_row);
        let writing = async {
            for key in surplus {
                writer.write(&mut transaction, CopyWrite::Delete(key), None).await?;
            }
            let mut left = all.clone();
            while !left.is_empty() {
                if contents.ready(&left)? == 0 {
                    contents = BatchContents::read(trigger, &self.source.database, &spool, &left, ids).await?;
                }
                let ready = contents.ready(&left)?;
                for row in self.rows_to_write(&contents, &left.take(ready))? {
                    writer.write(&mut transaction, CopyWrite::Put(row, None), None).await?;
                }
            }
            writer.flush(&mut transaction).await
        };
        if let Err(error) = writing.await.doing(|| format!("mending {}", found.table.name)) {
            transaction.roll_back().await;
            return Err(redact_error(&error, &contents, &all));
        }
        lease.confirm().await?;
        transaction.commit().await.map_err(|error| redact_error(&error, &contents, &all))
    }

    fn rows_to_write(&self, contents: &BatchContents, places: &ChangeIndexes) -> Result<Vec<Row>> {
        let origins = Vec::from_iter(self.found.writable().iter().map(|(place, _)| self.found.columns.origins[*place]));
        let mut rows = Vec::new();
        contents.spool.replay(places, |_, change| {
            rows.push(columns::row(&origins, contents, change)?);
            Ok(true)
        })?;
        Ok(rows)
    }

    async fn read_whole(&self, keys: &[Key]) -> Result<Spool> {
        let source = &self.source;
        let layout = &self.form.layout;
        let present = |column: &Column| match column.is_null() {
            true => Ok(column.clone()),
            false => source.table.column(&Identifier::exact(&column.name)).cloned(),
        };
        let columns = layout.columns.iter().chain(&layout.key).map(present).collect::<Result<Vec<_>>>()?;
        let trigger = &self.form.trigger;
        let masks = Vec::from_iter(
            columns.iter().map(|column| ColumnMasks::of(trigger.rule_chain(), layout.table(trigger), column)),
        );
        let mut spool = Spool::new(trigger, layout.clone(), true)?;
        for filter in source.picking(keys, &source.filter) {
            let select = Select::new(&source.table, &columns, filter);
            for mut row in source.database.session().await?.select(&select).await? {
                for (value, masks) in row.iter_mut().zip(&masks).filter(|(_, masks)| !masks.is_empty()) {
                    *value = masks.apply(value);
                }
                let key = layout.labelled(Key(row.split_off(layout.columns.len())));
                spool.push(Change::new(ChangeRef::new(key, Event::Insert, 0), row))?;
            }
        }
        Ok(spool)
    }
}
