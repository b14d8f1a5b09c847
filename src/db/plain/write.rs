//! Writes that pass over locked rows where the engine can, and that change no row too many.

use super::Vendor;
use super::vendors::Limit;
use crate::db::{Action, Change, Copies, Dialect, Rows, Select, Session, Sql, sql};
use crate::model::{Error, Fault, Result, digest};

pub async fn change(vendor: &Vendor, session: &mut Session, change: &Change<'_>) -> Result<u64> {
    let (table, guard) = (&change.table.reference, change.guard);
    let statement = match (change.rows, vendor.limit) {
        (Rows::Keys(key, _), _) if change.table.is_lockable => {
            let locked = session.lock_keys(change, key).await?;
            if !locked.is_empty() {
                session.execute(change.statement(table, &sql!(vendor.keys_in(key, &locked), " AND ", guard))).await?;
            }
            // A driver may give the count of a database trigger's statement.
            return Ok(locked.len() as u64);
        }
        (Rows::Keys(..), _) => change.statement(table, &change.selection()),
        (Rows::First(limit, _), Limit::Top) => match change.action {
            Action::Set(..) => change.statement(&format!("TOP ({limit}) {table}"), guard),
            Action::Delete => sql!("DELETE TOP (", limit, ") FROM ", table, " WHERE ", guard),
        },
        (Rows::First(limit, _), Limit::Rownum) => change.statement(table, &sql!(guard, " AND ROWNUM <= ", limit)),
        (Rows::First(limit, _), Limit::FetchFirst) => {
            change.statement(table, &sql!(guard, " FETCH FIRST ", limit, " ROWS ONLY"))
        }
        (Rows::First(..), Limit::None) => change.statement(table, guard),
    };
    session.execute(statement).await
}

/// Plain SQL can neither compare byte for byte nor tell twins apart. So all rows that compare
/// equal are deleted, and those that should stay are inserted again.
pub async fn change_copies(vendor: &Vendor, session: &mut Session, copies: &Copies<'_>) -> Result<u64> {
    let (table, condition) = (copies.table, copies.condition());
    let equal = session.lock(&Select::new(table, copies.columns, condition.clone()), &[]).await?;
    let (wanted, mut taken, all) = (digest(copies.values), 0, equal.len() as u64);
    let mut staying = equal;
    staying.retain(|row| {
        let goes = taken < copies.count && digest(row) == wanted;
        taken += usize::from(goes);
        !goes
    });
    if taken == 0 {
        return Ok(0);
    }
    let change = Change { table, action: copies.action, rows: Rows::First(0, None), guard: &condition };
    if session.execute(change.statement(&table.reference, &condition)).await? > all {
        return Err(Error::new(Fault::Busy, "a twin came in while a row was being settled"));
    }
    for row in staying.iter().filter(|_| matches!(copies.action, Action::Delete)) {
        let names = Sql::join(copies.columns.iter().map(|column| &column.quoted), ", ");
        let values = Sql::join(copies.columns.iter().zip(row).map(|(column, value)| vendor.bound(column, value)), ", ");
        session.execute(sql!("INSERT INTO ", table.reference, " (", names, ") VALUES (", values, ")")).await?;
    }
    Ok(taken as u64)
}
