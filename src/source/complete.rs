//! Gives changes the values that they lack, from their rows as those are now.

use std::collections::HashMap;

use super::SourceContext;
use crate::db::{Column, Select};
use crate::model::{Change, ErrorContext, Event, FaultKind, Identifier, Key, Result, Row, Value};
use crate::spool::RowLayout;

/// So many changes are completed together, as each may gain a large value.
pub const AT_ONCE: usize = 64;

pub fn can_gain(layout: &RowLayout, change: &Change) -> bool {
    matches!(change.item.event, Event::Insert | Event::Update)
        && !layout.key.is_empty()
        && change
            .values
            .iter()
            .zip(&layout.columns)
            .any(|(value, column)| *value == Value::Absent && can_be_read(column))
}

/// The table has a masked column's values without their mask.
fn can_be_read(column: &Column) -> bool {
    !column.is_null() && !column.is_masked()
}

/// What the table cannot tell either stays absent.
pub async fn complete(context: &SourceContext, layout: &RowLayout, mut changes: Vec<&mut Change>) -> Result<()> {
    changes.retain(|change| can_gain(layout, change));
    let Some(name) = layout.table(&context.trigger).filter(|_| !changes.is_empty()) else { return Ok(()) };
    let session = &mut context.database.session().await?;
    let Some(table) = session.find_table(name).await? else { return Ok(()) };
    let present = |column: &Column| table.column(&Identifier::exact(&column.name)).ok().cloned();
    let Some(key) = layout.key.iter().map(present).collect::<Option<Vec<_>>>() else { return Ok(()) };
    let lacking =
        (0..layout.columns.len()).filter(|place| changes.iter().any(|change| change.values[*place] == Value::Absent));
    let (places, columns): (Vec<usize>, Vec<Column>) = lacking
        .filter(|place| can_be_read(&layout.columns[*place]))
        .filter_map(|place| Some((place, present(&layout.columns[place])?)))
        .unzip();
    let keys = Vec::from_iter(
        changes
            .iter()
            .map(|change| layout.own_key(&change.item.key).revealed())
            .filter(|key| !key.0.contains(&Value::Absent)),
    );
    if keys.is_empty() || places.is_empty() {
        return Ok(());
    }
    let read = [columns, key.clone()].concat();
    let select = Select::new(&table, &read, table.dialect.keys_in(&key, &keys)).sparing(context.trigger.max_row_bytes);
    let rows: HashMap<Key, Row> = match session.select(&select).await {
        // The key is of another type by now.
        Err(error) if error.fault == FaultKind::Rejected => return Ok(()),
        rows => {
            let rows = rows.doing(|| format!("reading the values that changes to {} lack", table.name))?;
            rows.into_iter().map(|mut row| (Key(row.split_off(places.len())), row)).collect()
        }
    };
    for change in changes {
        for (place, value) in places.iter().zip(rows.get(&layout.own_key(&change.item.key)).into_iter().flatten()) {
            if change.values[*place] == Value::Absent {
                change.values[*place] = value.clone();
            }
        }
    }
    Ok(())
}
