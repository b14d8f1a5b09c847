//! Points a user who may only read to the source that needs no more.

use super::Source;
use crate::config::SourceSettings;
use crate::db::sql;
use crate::model::FaultKind;

/// None unless this user can read the trigger's table, cannot write to it, and has chosen a source that needs more.
pub async fn advice(source: &dyn Source) -> Option<String> {
    let context = source.context();
    if matches!(
        context.trigger.source,
        SourceSettings::Compare(_) | SourceSettings::Cursor(_) | SourceSettings::Follower(_)
    ) {
        return None;
    }
    let selection = context.selection(None).await.ok()?;
    let (table, column) = (&selection.table, selection.sent.last()?);
    let session = &mut context.database.session().await.ok()?;
    selection.try_reading(session).await.ok()?;
    let write = sql!("UPDATE ", table.aliased(), " SET ", column.quoted, " = ", column.reference, " WHERE 1 = 0");
    let refusal = session
        .try_statement(write)
        .await
        .err()
        .filter(|error| error.fault == FaultKind::Setup)?
        .to_string()
        .to_lowercase();
    ["denied", "permission", "privilege", "rights", "readonly", "read-only", "read only", "view"]
        .iter()
        .any(|word| refusal.contains(word))
        .then(|| {
            format!(
                "This user may only read {}; `source = compare` finds inserts, updates and deletes with SELECT alone",
                table.name
            )
        })
}
