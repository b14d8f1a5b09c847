//! `schema` in `events`: a change that tells of a table's columns, ahead of the first row that has them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::watch::TriggerLoop;
use crate::db::{Column, ColumnKind};
use crate::model::{Change, ChangeRef, Event, Key, Result, Value, digest};
use crate::spool::{RowLayout, Spool};

const NOTE: &str = "columns-told";

/// By table.
#[derive(Default, Serialize, Deserialize)]
pub struct ToldColumns(BTreeMap<String, ToldTable>);

#[derive(Default, Serialize, Deserialize)]
struct ToldTable {
    columns: Json,
    /// How often it has been told of, so that equal changes have different IDs.
    times: i64,
}

impl ToldColumns {
    pub async fn load(watch: &TriggerLoop) -> Result<Self> {
        let stored = watch.ledger().note(watch.name(), NOTE).await?;
        Ok(stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    pub async fn store(&self, watch: &TriggerLoop) -> Result<()> {
        watch.ledger().set_note(watch.name(), NOTE, json!(self).to_string().as_bytes()).await
    }

    /// A batch of one change, if the receiver does not know these columns yet. It counts as told from here on.
    pub fn news_of(&mut self, layout: &RowLayout) -> Result<Option<Spool>> {
        let told =
            self.0.entry(layout.member.as_ref().map(|member| member.shown.clone()).unwrap_or_default()).or_default();
        let described = |column: &Column| {
            let is_key = layout.key.iter().any(|own| own.name == column.name);
            json!({ "name": column.name, "type": if column.is_masked() { "text" } else { &column.declared }, "key": is_key })
        };
        let after = Json::from_iter(layout.columns.iter().map(described));
        let Some(model) = layout.columns.first().filter(|_| after != told.columns) else { return Ok(None) };
        let text = |columns: &Json| if columns.is_null() { Value::Null } else { Value::text(columns.to_string()) };
        let values = vec![text(&told.columns), text(&after)];
        *told = ToldTable { columns: after, times: told.times + 1 };
        let column = |name: &str| Column {
            name: name.into(),
            declared: "json".into(),
            base_type: None,
            kind: ColumnKind::Text,
            ..model.clone()
        };
        let own = RowLayout {
            member: layout.member.clone(),
            describes_columns: true,
            ..RowLayout::of(&[column("before"), column("after")])
        };
        let item = ChangeRef::new(own.labelled(Key::default()), Event::Schema, 0);
        let mut spool = Spool::default();
        spool.add_layout(own)?;
        spool.push(Change { entry: Some(digest(&[Value::Integer(told.times)])), ..Change::new(item, values) })?;
        Ok(Some(spool))
    }
}
