//! What keeps new rows from coming after a cursor.

use super::view::CursorTable;
use super::{CursorSource, time};
use crate::db::{Column, Select, Session, sql};
use crate::model::{Finding, Key, Result, Value};
use crate::source::selection::order_of;
use crate::source::{Diagnosis, SourceContext};

/// Rows that are looked at, and rows that are named.
const SAMPLE: usize = 20;
const NAMED: usize = 3;

impl CursorSource {
    pub(super) async fn diagnosis(&self) -> Result<Diagnosis> {
        let view = self.view().await?;
        let at = self.stored(&view).await?.and_then(|position| position.at);
        let long_transaction = self.long_transaction().await?;
        let session = &mut self.context.database.session().await?;
        let table = &view.selection.table;
        let first = &view.order[0];
        let mut findings = Vec::from_iter(table.dialect.hidden_rows(session, table, &["SELECT"]).await?);
        let highest = Select::new(table, std::slice::from_ref(first), sql!(first.reference, " IS NOT NULL"));
        let highest =
            session.select(&highest.order(Some(format!("{} DESC", first.reference))).limit(SAMPLE)).await?.concat();
        if is_random(first, &highest) {
            findings.push(Finding::error(format!(
                "the cursor follows {}, which holds random UUIDs, so nearly every new row falls behind it; set `cursor.columns` to a column that grows, such as a time of creation",
                first.name
            )).missing_changes());
        }
        if let Some(at) = &at {
            findings.extend(self.ahead_of_rows(session, &view, at, highest.first()).await?);
        }
        if highest.first().is_some_and(time::is_beyond_any_clock) {
            findings.extend(dated_ahead(session, &self.context, &view).await?);
        }
        findings.extend(long_transaction);
        Ok(Diagnosis::of(findings))
    }

    async fn ahead_of_rows(
        &self,
        session: &mut Session,
        view: &CursorTable,
        at: &Key,
        highest: Option<&Value>,
    ) -> Result<Option<Finding>> {
        let table = &view.selection.table;
        let column = &view.order[0];
        let trigger = &self.context.trigger.name;
        let shown = self.context.as_shown(&view.order);
        let number = |number: i64| shown(Key(vec![Value::Integer(number)]));
        let stands_at = shown(at.clone());
        let blind = |why: String| {
            let message = format!(
                "the cursor stands at {stands_at}, {why}, so new rows fall behind it; move it back with `rowcall cursor {trigger} --set VALUE`"
            );
            Some(Finding::error(message).missing_changes())
        };
        if time::is_beyond_any_clock(&at.0[0]) {
            return Ok(blind("which is in the future".into()));
        }
        let Some(position) = at.0[0].as_integer().filter(|_| column.range.is_some()) else { return Ok(None) };
        if let Some(next) = table.dialect.next_number(session, table, column).await? {
            return Ok(if next <= position {
                blind(format!("but {} numbers its next row {}", table.name, number(next)))
            } else {
                None
            });
        }
        // The newest rows may just have been deleted. If the highest then rises, new ones are being missed.
        let highest = highest.and_then(Value::as_integer).filter(|highest| *highest < position);
        let mut lowest = self.lowest_behind.lock().expect("no panic under the lock");
        *lowest = highest.map(|highest| {
            (position, lowest.filter(|(at, _)| *at == position).map_or(highest, |(_, lowest)| lowest.min(highest)))
        });
        Ok(match highest.zip(*lowest) {
            Some((highest, (_, lowest))) if highest > lowest => {
                blind(format!("but rows are being added at {}", number(highest)))
            }
            Some((highest, _)) => Some(Finding::warning(format!(
                "the cursor stands at {stands_at}, but the highest {} is {highest}; if the numbering was reset, new rows are missed until you run `rowcall cursor {trigger} --set {highest}`",
                column.name,
                highest = number(highest)
            ))),
            None => None,
        })
    }
}

/// Names the rows that the cursor leaves until their time comes.
async fn dated_ahead(session: &mut Session, context: &SourceContext, view: &CursorTable) -> Result<Option<Finding>> {
    let selection = &view.selection;
    let column = &view.order[0];
    let Some(ahead) = view.dated_ahead() else { return Ok(None) };
    let ahead = Select::new(&selection.table, &selection.key, ahead).order(order_of(&view.order)).limit(NAMED);
    let keys = Vec::from_iter(session.keys(&ahead).await?.into_iter().map(context.as_shown(&selection.key)));
    let named = keys.iter().filter(|_| !selection.key.is_empty()).map(Key::to_string).collect::<Vec<_>>().join(" ");
    let such_as = if named.is_empty() { String::new() } else { format!(", such as the row {named},") };
    Ok((!keys.is_empty()).then(|| {
        Finding::warning(format!(
            "rows with {} in the future{such_as} are not sent until that time is near; correct their {0}",
            column.name
        ))
    }))
}

/// Whether the `highest` values of a column are UUIDs of a kind that is not ordered by time.
fn is_random(column: &Column, highest: &[Value]) -> bool {
    // MariaDB's own type sorts version 1 by its time.
    let versions =
        if column.declared == "uuid" && column.number.is_none() { [3, 4, 5].as_slice() } else { &[1, 3, 4, 5] };
    // Some ordered kinds begin with the time in milliseconds, and yet call themselves version 4.
    let tomorrow = (jiff::Timestamp::now().as_millisecond() + 86_400_000).unsigned_abs();
    let is_random = |value: &Value| {
        let uuid = match value {
            Value::Bytes(bytes) => uuid::Uuid::from_slice(bytes).ok(),
            _ => value.as_text().and_then(|text| text.parse().ok()),
        };
        uuid.is_some_and(|uuid| versions.contains(&uuid.get_version_num()) && uuid.as_u64_pair().0 >> 16 > tomorrow)
    };
    highest.iter().filter(|value| is_random(value)).count() * 2 > highest.len()
}
