//! Small things that are remembered of a trigger, each under a name. The bytes are their writer's own, and hold no row
//! values but keys.

use diesel::{ExpressionMethods, QueryDsl};
use diesel_async::RunQueryDsl;

use super::Ledger;
use super::link::{LedgerConnection, inserted, run};
use super::schema::rowcall_note::dsl as notes;
use crate::model::Result;

/// The ledger's format that brought notes.
const FORMAT: usize = 5;

pub(super) async fn set(link: &mut LedgerConnection, trigger: &str, name: &str, data: &[u8]) -> Result<()> {
    let own = notes::rowcall_note.find((trigger, name));
    if run!(link, |c| diesel::update(own).set(notes::data.eq(data)).execute(c))? == 0 {
        let row = (notes::trigger_name.eq(trigger), notes::name.eq(name), notes::data.eq(data));
        inserted(run!(link, |c| diesel::insert_into(notes::rowcall_note).values(row).execute(c)))?;
    }
    Ok(())
}

impl Ledger {
    pub async fn note(&self, trigger: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else { return Ok(None) };
        let own = notes::rowcall_note.find((trigger, name)).select(notes::data);
        Ok(run!(link, |c| own.load::<Vec<u8>>(c))?.pop())
    }

    /// Those of every trigger that have this name, each with its trigger's.
    pub async fn notes_named(&self, name: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else { return Ok(Vec::new()) };
        let named = notes::rowcall_note.filter(notes::name.eq(name));
        run!(link, |c| named.select((notes::trigger_name, notes::data)).load(c))
    }

    pub async fn set_note(&self, trigger: &str, name: &str, data: &[u8]) -> Result<()> {
        set(&mut self.link().await?, trigger, name, data).await
    }

    /// False, with nothing written, unless the note is still `before`.
    pub async fn replace_note(&self, trigger: &str, name: &str, before: Option<&[u8]>, data: &[u8]) -> Result<bool> {
        let mut link = self.link().await?;
        let Some(before) = before else {
            let row = (notes::trigger_name.eq(trigger), notes::name.eq(name), notes::data.eq(data));
            return inserted(run!(link, |c| diesel::insert_into(notes::rowcall_note).values(row).execute(c)));
        };
        let unchanged = notes::rowcall_note.find((trigger, name)).filter(notes::data.eq(before));
        Ok(run!(link, |c| diesel::update(unchanged).set(notes::data.eq(data)).execute(c))? > 0)
    }

    pub async fn remove_note(&self, trigger: &str, name: &str) -> Result<()> {
        let mut link = self.link().await?;
        run!(link, |c| diesel::delete(notes::rowcall_note.find((trigger, name))).execute(c)).map(drop)
    }

    /// Like `set_note`, for one that others write too. False, with nothing written, if it is no longer `before`. A
    /// ledger that is yet to be migrated keeps nothing.
    pub async fn swap_note(&self, trigger: &str, name: &str, before: Option<&[u8]>, data: &[u8]) -> Result<bool> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else { return Ok(true) };
        let Some(before) = before else {
            let row = (notes::trigger_name.eq(trigger), notes::name.eq(name), notes::data.eq(data));
            return inserted(run!(link, |c| diesel::insert_into(notes::rowcall_note).values(row).execute(c)));
        };
        let own = notes::rowcall_note.find((trigger, name)).filter(notes::data.eq(before));
        Ok(run!(link, |c| diesel::update(own).set(notes::data.eq(data)).execute(c))? > 0)
    }
}
