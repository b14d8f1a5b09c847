//! Holds a trigger's rules against its tables as they are now.

use std::collections::HashMap;

use super::conditions;
use super::guard::{ColumnMemory, id_of};
use crate::config::{ColumnAction, ColumnRule, Mask, SourceSettings, Trigger};
use crate::db::{Column, Dialect, GivenRows, Table};
use crate::model::{Error, ErrorContext, FaultKind, Finding, Result, TableName, Value, did_you_mean};
use crate::rules::filter;
use crate::source::Source;

/// One of a trigger's own tables, a related one, or a query's result.
#[derive(Default)]
pub(super) struct RuledTable {
    pub name: Option<TableName>,
    pub columns: Vec<Column>,
    /// Empty for a related table.
    pub key: Vec<Column>,
    /// For one of the trigger's own.
    pub own: Option<Table>,
}

async fn tables_of(source: &dyn Source) -> Result<Vec<RuledTable>> {
    let context = source.context();
    let trigger = &context.trigger;
    let mut tables = Vec::new();
    if trigger.tables().is_empty() {
        let result = |layout: crate::spool::RowLayout| RuledTable {
            columns: layout.columns,
            key: layout.key,
            ..RuledTable::default()
        };
        tables.extend(source.layouts().await?.into_iter().map(result));
    } else {
        for (member, selection) in source.snapshot().selections().await? {
            let name = member.map(|member| member.name).or(trigger.table().map(|own| own.name.clone()));
            let columns = selection.table.columns.clone();
            tables.push(RuledTable { name, columns, key: selection.key, own: Some(selection.table) });
        }
    }
    for related in &trigger.shaping.related {
        let columns = context.database.session().await?.table(&related.table).await?.columns;
        tables.push(RuledTable { name: Some(related.table.clone()), columns, ..RuledTable::default() });
    }
    Ok(tables)
}

/// Fails unless every rule fits. With `remembers`, the ledger then learns the tables' columns.
pub async fn review(source: &dyn Source, remembers: bool) -> Result<()> {
    let context = source.context();
    let trigger = &context.trigger;
    if trigger.rules.is_empty() {
        return Ok(());
    }
    let tables = match tables_of(source).await {
        // What was captured still flows once its table is gone, with the columns that are known to be sent.
        Err(error) if error.fault == FaultKind::Missing => {
            return recall(source).await.and_then(|is_known| is_known.then_some(()).ok_or(error));
        }
        tables => tables?,
    };
    let stored = stored_memories(source).await?;
    let mut memories = stored.clone();
    let dialect = context.database.session().await?.dialect();
    for table in tables.iter().filter(|_| !trigger.rules.columns.is_empty()) {
        let memory = memories.entry(id_of(table.name.as_ref())).or_default();
        *memory = memory.updated(&trigger.rules, table)?;
    }
    tables.iter().try_for_each(|table| confirm_usable(trigger, dialect, table))?;
    confirm_matched(source, &tables).await?;
    if remembers && memories != stored {
        let bytes = serde_json::to_vec(&memories).expect("names serialise");
        context.ledger.set_note(&trigger.name, NOTE, &bytes).await?;
    }
    context.vetted.lock().expect("no panic under the lock").memories = memories;
    Ok(())
}

const NOTE: &str = "ruled-columns";

async fn stored_memories(source: &dyn Source) -> Result<HashMap<String, ColumnMemory>> {
    let context = source.context();
    let Some(bytes) = context.ledger.note(&context.trigger.name, NOTE).await? else { return Ok(HashMap::new()) };
    serde_json::from_slice(&bytes)
        .map_err(|cause| Error::setup(format!("the ledger's list of masked columns is damaged: {cause}")))
}

/// Goes by the ledger alone. False if that knows too little.
async fn recall(source: &dyn Source) -> Result<bool> {
    let context = source.context();
    let memories = stored_memories(source).await?;
    let trigger = &context.trigger;
    let is_gone = match trigger.table() {
        Some(table) => context.database.session().await?.find_table(&table.name).await?.is_none(),
        None => false,
    };
    let is_known = trigger.rules.columns.is_empty() || is_gone && !memories.is_empty();
    context.vetted.lock().expect("no panic under the lock").memories = memories;
    Ok(is_known)
}

/// Refuses a rule for a column whose values rowcall has to keep, or to compare.
fn confirm_usable(trigger: &Trigger, dialect: &dyn Dialect, table: &RuledTable) -> Result<()> {
    let name = table.name.as_ref();
    let is_own = table.own.is_some() || name.is_none();
    for column in table.columns.iter().filter(|_| is_own) {
        let Some(rule) = trigger.rules.rule_for(name, &column.name).filter(|rule| rule.hides()) else { continue };
        let is_key = table.key.iter().any(|own| own.name == column.name);
        let is_named = |text: &String| text.to_lowercase().contains(&format!("?{}", column.name.to_lowercase()));
        let why = match &trigger.source {
            _ if is_key && rule.action != ColumnAction::Mask(Mask::Hash) => {
                "is part of the key, which can only be hashed; give it the mask `hash`"
            }
            _ if is_key && trigger.parks_by_plain_keys() => {
                "is part of the key, which `delivery = at-most-once` would show after a crash; hash it in a follower, or use `source = log`"
            }
            _ if is_key => continue,
            SourceSettings::Cursor(cursor)
                if cursor.columns.iter().flatten().any(|own| dialect.means(own, &column.name)) =>
            {
                "is among `cursor.columns`, whose values the ledger keeps; to leave it out of the payload, use `columns`"
            }
            SourceSettings::Query(query) if [&query.after].into_iter().chain(&query.on_failure).any(is_named) => {
                "is needed to settle its row, so its values would be stored in the ledger; identify the row by its key instead"
            }
            _ => continue,
        };
        return Err(Error::setup(format!("{}: {} {why}", rule.origin.shown, column.name)));
    }
    let Some((capture, filter)) = trigger.followed().zip(trigger.rules.filter_of(name)).filter(|_| is_own) else {
        return Ok(());
    };
    let chosen = name.and_then(|name| capture.settings_of(name).columns);
    let is_withheld = |column: &&Column| {
        capture.rules.hides(name, &column.name)
            || chosen.as_ref().is_some_and(|all| !all.iter().any(|own| dialect.means(own, &column.name)))
    };
    match table.columns.iter().filter(is_withheld).find(|column| filter::names(dialect, &filter, &column.name)) {
        Some(column) => Err(Error::setup(format!(
            "`where` names {}, which {} masks or leaves out; move that rule to the followers, or this one to the capture",
            column.name, capture.name
        ))),
        None => Ok(()),
    }
}

fn unmatched(rule: &ColumnRule, tables: &[RuledTable]) -> Option<Error> {
    let its_tables = Vec::from_iter(tables.iter().filter(|table| rule.is_about(table.name.as_ref())));
    let columns =
        || its_tables.iter().flat_map(|table| table.columns.iter().map(|column| (table.name.as_ref(), &column.name)));
    if rule.origin.is_default || !rule.hides() || columns().any(|(table, column)| rule.matches(table, column)) {
        return None;
    }
    let hint = match rule.table.as_ref().filter(|_| its_tables.is_empty()) {
        Some(pattern) => did_you_mean(&pattern.0.name.text, table_names(tables)),
        None => did_you_mean(&rule.column.text, columns().map(|(_, column)| column)),
    };
    let mend = if hint.is_empty() {
        "; if it was renamed, give its new name, and if it is gone, remove it".into()
    } else {
        hint
    };
    Some(Error::setup(format!("{}: `{}` matches no column, so the rows wait{mend}", rule.origin.shown, rule.subject())))
}

fn table_names(tables: &[RuledTable]) -> impl Iterator<Item = &String> {
    tables.iter().filter_map(|table| Some(&table.name.as_ref()?.name.text))
}

async fn confirm_matched(source: &dyn Source, tables: &[RuledTable]) -> Result<()> {
    let rules = &source.context().trigger.rules;
    if let Some(error) = rules.columns.iter().find_map(|rule| unmatched(rule, tables)) {
        return Err(error);
    }
    for rule in rules.tables.iter().filter(|rule| !rule.origin.is_default) {
        if !tables.iter().filter_map(|table| table.name.as_ref()).any(|name| rule.table.matches(name)) {
            let hint = did_you_mean(&rule.table.0.name.text, table_names(tables));
            let mend = if hint.is_empty() { "; correct the name, or remove the line".into() } else { hint };
            return Err(Error::setup(format!(
                "{}: the trigger has no table `{}`{mend}",
                rule.origin.shown, rule.table.0
            )));
        }
    }
    Ok(())
}

/// For a diagnosis. It also has the database read each `where` that is tried on changes.
pub async fn findings(source: &dyn Source) -> Result<Vec<Finding>> {
    let context = source.context();
    let trigger = &context.trigger;
    let mut findings = Vec::new();
    let is_filtered_shadow = matches!(&trigger.source, SourceSettings::Shadow(shadow) if shadow.table.filter.is_some());
    if trigger.rules.is_empty() && !is_filtered_shadow {
        return Ok(findings);
    }
    let trying = async {
        // A table that cannot be found is told of below, or by the source's own diagnosis.
        let tables = tables_of(source).await.unwrap_or_default();
        for (name, table) in tables.iter().filter_map(|table| table.name.as_ref().zip(table.own.as_ref())) {
            conditions::confirm_triable(context, name, table)?;
        }
        if trigger.rules.is_empty() {
            return Ok(());
        }
        review(source, false).await?;
        for table in tables_of(source).await? {
            let Some(filter) =
                trigger.rules.filter_of(table.name.as_ref()).filter(|_| table.own.is_some() || table.name.is_none())
            else {
                continue;
            };
            let session = &mut context.database.session().await?;
            let dialect = session.dialect();
            let columns = Vec::from_iter(
                table.columns.into_iter().filter(|column| filter::names(dialect, &filter, &column.name)),
            );
            let alias = table.own.as_ref().map_or("result", |own| &own.name);
            let given = GivenRows {
                table: table.own.as_ref(),
                alias,
                columns: &columns,
                rows: &[vec![Value::Null; columns.len()]],
            };
            let origin = trigger.rules.filter_origin(table.name.as_ref());
            given.meeting(session, &filter).await.doing(|| format!("{origin}: trying it on {alias}"))?;
        }
        if !trigger.rules.excluded_tables.is_empty() {
            let all = source.snapshot().tables_before_rules().await?;
            let idle = trigger
                .rules
                .excluded_tables
                .iter()
                .filter(|(origin, pattern)| !origin.is_default && !all.iter().any(|name| pattern.matches(name)));
            findings.extend(idle.map(|(origin, pattern)| {
                let hint = did_you_mean(&pattern.0.name.text, all.iter().map(|name| &name.name.text));
                let mend = if hint.is_empty() { "; mend it, or remove it".into() } else { hint };
                Finding::error(format!("{}: `{}` matches no table{mend}", origin.shown, pattern.0))
            }));
        }
        Ok::<_, Error>(())
    };
    match trying.await {
        Err(error) if matches!(error.fault, FaultKind::Outage | FaultKind::Busy) => return Err(error),
        tried => findings.extend(tried.err().map(Finding::from)),
    }
    Ok(findings)
}
