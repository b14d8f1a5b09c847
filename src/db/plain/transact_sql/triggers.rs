//! SQL Server's triggers, which run once a statement and see its rows as tables.
//!
//! A trigger that names a column which is gone would not compile, and the application's write would
//! fail. But a statement that reads a temporary table is compiled only when it is reached. So each
//! statement reads one, and is reached only while the catalog has its columns as they were.

use super::{TransactSqlDdl, is_old_large, literal};
use crate::db::ddl::{
    CaptureAction, CaptureSpec, Ddl, InstalledState, RingInsert, ShadowInsert, StatusMarking, TriggerBody,
    TriggerFingerprint, TriggerPurpose, marking_body, respelled, short_digest,
};
use crate::db::lexer::Token;
use crate::db::{Column, Table};
use crate::model::{Error, Event, Result};

/// Of a row of `sys.columns`. No copy of a text is too short, so its length is left out.
pub const SIGNATURE: &str = "CONCAT(name, ' ', TYPE_NAME(system_type_id), CASE WHEN TYPE_NAME(system_type_id) IN ('decimal', 'numeric') THEN CONCAT(' ', precision, ',', scale) END)";

/// It names the table, as a trigger that rowcall's write sets off may change another.
fn own_mark(table: &Table) -> String {
    format!("0x{}{}", hex::encode("rowcall "), short_digest(&table.reference))
}

pub fn own_write(table: &Table) -> [String; 2] {
    [format!("SET CONTEXT_INFO {}", own_mark(table)), "SET CONTEXT_INFO 0x00".into()]
}

pub fn create(capture: &CaptureSpec<'_>, site: &InstalledState) -> Result<Vec<String>> {
    let mut statements = Vec::new();
    for event in &capture.events {
        let writer = TransactSqlTriggerWriter { capture, site, event: *event, once: format!("#{}", capture.stem) };
        statements.push(writer.trigger()?);
        statements.extend(matches!(capture.work, CaptureAction::Copy(_)).then(|| writer.firing_first()));
    }
    Ok(statements)
}

struct TransactSqlTriggerWriter<'a> {
    capture: &'a CaptureSpec<'a>,
    site: &'a InstalledState,
    event: Event,
    /// The temporary table, which has one row.
    once: String,
}

fn joined(key: &[Column], one: &str, other: &str) -> String {
    Vec::from_iter(key.iter().map(|column| format!("{one}.{name} = {other}.{name}", name = column.quoted)))
        .join(" AND ")
}

impl TransactSqlTriggerWriter<'_> {
    fn name(&self) -> String {
        self.capture.table.beside(&TriggerPurpose::Row(self.event).name(&self.capture.stem))
    }

    fn trigger(&self) -> Result<String> {
        let table = self.capture.table;
        let once = &self.once;
        let lexis = self.capture.table.dialect.lexis();
        let ([whole, reduced], lost) = match &self.capture.work {
            CaptureAction::Mark(marking) => ([self.mark(marking, true)?, self.mark(marking, false)?], None),
            CaptureAction::Copy(copying) => {
                let lost = copying.insert(&copying.shadow.reference, ShadowInsert::LOST, []) + ";";
                ([self.copy(copying, true)?, self.copy(copying, false)?], Some(lost))
            }
            CaptureAction::Slot(slotting) => {
                let lost = slotting.fill(slotting.references(), RingInsert::LOST, &[], None).join(";\n") + ";";
                ([self.slot(slotting, true), self.slot(slotting, false)], slotting.counter.as_ref().map(|_| lost))
            }
        };
        let mut lines = vec![
            format!("DECLARE @{} bit;", TriggerFingerprint::of(&TransactSqlDdl, self.capture, self.site)),
            "SET NOCOUNT ON;".into(),
            format!(
                "IF NOT EXISTS (SELECT 1 FROM {}) RETURN;",
                if self.event == Event::Delete { "deleted" } else { "inserted" }
            ),
        ];
        if self.event == Event::Update {
            lines.push(format!(
                "IF SUBSTRING(CONTEXT_INFO(), 1, 12) = {} RETURN; /* rowcall's own write */",
                own_mark(table)
            ));
            lines.push(format!("IF OBJECT_ID('tempdb..{once}') IS NOT NULL RETURN; /* this trigger's own */"));
        }
        lines.push(format!("SELECT 1 AS rowcall_once INTO {once};"));
        // A writer that may not see the catalog cannot tell.
        lines.push(format!(
            "IF OBJECT_NAME(@@PROCID) IS NULL OR {} BEGIN\n{}\nEND",
            self.has_columns(&whole),
            lexis.indented(&whole)
        ));
        if reduced != whole && !reduced.is_empty() {
            lines.push(format!("ELSE IF {} BEGIN\n{}\nEND", self.has_columns(&reduced), lexis.indented(&reduced)));
        }
        lines.extend(lost.map(|lost| format!("ELSE BEGIN\n{}\nEND", lexis.indented(&lost))));
        lines.push(format!("DROP TABLE {once};"));
        let name = self.name();
        let operation = self.event.name().to_uppercase();
        Ok(format!(
            "CREATE TRIGGER {name} ON {} AFTER {operation} AS\nBEGIN\n{}\nEND",
            table.reference,
            lexis.indented(&lines.join("\n"))
        ))
    }

    /// Before a trigger that writes to the row again, unless another has that place.
    fn firing_first(&self) -> String {
        let table = literal(&self.capture.table.reference);
        let event = ["Insert", "Update", "Delete"][self.event.index()];
        let call = format!("EXEC sp_settriggerorder {}, 'First', '{}'", literal(&self.name()), event.to_uppercase());
        // As a string, since Babelfish refuses a batch that so much as names it.
        format!(
            "IF OBJECT_ID('sys.sp_settriggerorder') IS NOT NULL AND NOT EXISTS (SELECT 1 FROM sys.triggers\n  WHERE parent_id = OBJECT_ID({table}) AND OBJECTPROPERTY(object_id, 'ExecIsFirst{event}Trigger') = 1)\n  EXEC ({})",
            literal(&call)
        )
    }

    /// The condition that the table still has the columns that `statements` read. A mark takes any type.
    fn has_columns(&self, statements: &str) -> String {
        let table = self.capture.table;
        let signatures = &self.site.signatures;
        let tokens = table.dialect.lexis().tokens(statements);
        let names = Vec::from_iter(tokens.iter().filter_map(|token: &Token| token.name()));
        let read =
            table.columns.iter().filter(|column| names.iter().any(|name| name.eq_ignore_ascii_case(&column.name)));
        let signature =
            |column: &Column| signatures.iter().find(|(name, _)| *name == column.name).map(|(_, it)| literal(it));
        let (described, wanted): (_, Vec<String>) = match &self.capture.work {
            CaptureAction::Mark(StatusMarking { column: status, .. }) => (
                "name",
                read.filter(|column| *column != status).chain([status]).map(|column| literal(&column.name)).collect(),
            ),
            _ if signatures.is_empty() => ("name", read.map(|column| literal(&column.name)).collect()),
            _ => (SIGNATURE, read.filter_map(signature).collect()),
        };
        format!(
            "{} = (SELECT COUNT(*) FROM sys.columns WHERE object_id = OBJECT_ID({})\n  AND {described}\n  IN ({}))",
            wanted.len(),
            literal(&table.reference),
            wanted.join(", ")
        )
    }

    fn primary_key(&self) -> Result<&[Column]> {
        let table = self.capture.table;
        if table.primary_key.is_empty() {
            return Err(Error::setup(format!(
                "{} has no primary key, by which SQL Server's triggers must find a changed row",
                table.name
            )));
        }
        Ok(&table.primary_key)
    }

    fn spelled(&self, sql: &str) -> String {
        respelled(self.capture.table, self.event, sql, str::to_uppercase)
    }

    fn counts(&self) -> Option<String> {
        self.capture.watched_for(self.event).map(|columns| TransactSqlDdl.any_changed(columns))
    }

    /// Unless it is `whole`, every update counts. Even an UPDATE of no row would fire the other triggers.
    fn mark(&self, marking: &StatusMarking, whole: bool) -> Result<String> {
        let key = self.primary_key()?;
        let status = &marking.column.quoted;
        let (condition, value) = match marking_body(&TransactSqlDdl, marking, self.event, self.counts()) {
            (condition, TriggerBody::Assign(_, value)) if whole || self.event == Event::Insert => (condition, value),
            _ => (None, marking.on_update.clone()),
        };
        let old = if self.event == Event::Update {
            format!(" LEFT JOIN deleted OLD ON {}", joined(key, "OLD", "NEW"))
        } else {
            String::new()
        };
        let rows = format!(
            "FROM {} CROSS JOIN inserted NEW{old}\n  JOIN {} marked ON {}\n  WHERE {}(marked.{status} IS NULL OR marked.{status} <> {value})",
            self.once,
            self.capture.table.reference,
            joined(key, "marked", "NEW"),
            condition.map(|condition| condition + "\n    AND ").unwrap_or_default(),
        );
        Ok(self.spelled(&format!("IF EXISTS (SELECT 1 {rows})\nUPDATE marked SET {status} = {value}\n  {rows};")))
    }

    /// Unless it is `whole`, it keeps only the key, and rowcall looks the rest up. The new values are the
    /// table's own, so that they are the last ones whichever trigger has fired before.
    fn copy(&self, copying: &ShadowInsert<'_>, whole: bool) -> Result<String> {
        let table = self.capture.table;
        let once = &self.once;
        if !whole && copying.key.is_empty() {
            return Ok(String::new());
        }
        let key = if self.event == Event::Update { self.primary_key()? } else { &table.primary_key };
        let new = match key {
            [] => format!("{once} CROSS JOIN inserted NEW"),
            _ => format!(
                "{once} CROSS JOIN inserted changed JOIN {} NEW ON {}",
                table.reference,
                joined(key, "NEW", "changed")
            ),
        };
        let deleted = format!("{once} CROSS JOIN deleted OLD");
        let when = |event: Event, counts: Option<String>| {
            copying
                .condition(counts)
                .filter(|_| whole)
                .map(|condition| respelled(table, event, &condition, str::to_uppercase))
        };
        let insert = |event: Event, old: &str, rows: &str, conditions: [Option<String>; 2]| {
            let is_known = |column: &Column, value: &str| match whole {
                true => !is_old_large(column) || value.starts_with("NEW.") && !key.is_empty(),
                false => copying.key.contains(column),
            };
            let filled = copying.filled(event).into_iter().map(|(copy, name, value)| {
                let value = value.strip_prefix("OLD.").map_or(value.clone(), |column| format!("{old}.{column}"));
                is_known(&copy.column, &value).then_some((name, value))
            });
            let filled = Vec::from_iter(filled);
            let unknown: String = filled.iter().map(|known| if known.is_some() { '0' } else { '1' }).collect();
            let own = [
                (ShadowInsert::LAYOUT.into(), copying.listed()),
                (ShadowInsert::UNKNOWN.into(), format!("'{unknown}'")),
            ];
            let (names, values) =
                copying.lists(event.spellings()[0], own.into_iter().chain(filled.into_iter().flatten()));
            let filter = conditions.into_iter().flatten().reduce(|one, other| format!("{one} AND {other}"));
            let filter = filter.map(|filter| format!("\n  WHERE {filter}")).unwrap_or_default();
            format!("INSERT INTO {} ({names})\n  SELECT {values}\n  FROM {rows}{filter};", copying.shadow.reference)
        };
        if self.event != Event::Update {
            return Ok(insert(
                self.event,
                "OLD",
                if self.event == Event::Insert { &new } else { &deleted },
                [when(self.event, None), None],
            ));
        }
        // Nothing pairs the old and the new row once the key has changed: one has gone, and one is there.
        let unpaired = |rows: &str, row: &str| {
            Some(format!("NOT EXISTS (SELECT 1 FROM {rows} other WHERE {})", joined(key, "other", row)))
        };
        let paired = format!("{new} JOIN deleted OLD ON {}", joined(key, "OLD", "NEW"));
        let gone = self
            .capture
            .events
            .contains(&Event::Delete)
            .then(|| insert(Event::Delete, "OLD", &deleted, [unpaired("inserted", "OLD"), None]));
        let statements = gone.into_iter().chain([
            insert(Event::Update, "OLD", &paired, [when(Event::Update, self.counts()), None]),
            insert(Event::Update, "NEW", &new, [unpaired("deleted", "NEW"), None]),
        ]);
        Ok(Vec::from_iter(statements).join("\n"))
    }

    /// Unless it is `whole`, every update counts.
    fn slot(&self, slotting: &RingInsert<'_>, whole: bool) -> String {
        let key = slotting.key_columns();
        let once = &self.once;
        let each_row = |event: Event, rows: String| {
            let row = ShadowInsert::rows(event)[0];
            let cursor = format!("{}_{}", event.name(), if whole { "rows" } else { "keys" });
            let variables = Vec::from_iter((1..=key.len()).map(|part| format!("@{cursor}_{part}")));
            let places = slotting.key.iter().zip(&variables);
            let declared = places.clone().map(|(place, variable)| match place.column.is_numeric() {
                true => format!("{variable} {}", place.column.declared),
                false => format!("{variable} nvarchar(max)"),
            });
            let read = key.iter().map(|column| TransactSqlDdl.in_slot(column, format!("{row}.{}", column.quoted)));
            let values = Vec::from_iter(places.map(|(place, variable)| (place.fitting().into(), variable.clone())));
            let fill = slotting.fill(slotting.references(), event.index() + 1, &values, None).join(";\n  ");
            let fetch = format!("FETCH NEXT FROM {cursor} INTO {};", variables.join(", "));
            format!(
                "DECLARE {};\nDECLARE {cursor} CURSOR LOCAL FAST_FORWARD FOR SELECT {}\n  FROM {once} CROSS JOIN {rows};\nOPEN {cursor};\n{fetch}\nWHILE @@FETCH_STATUS = 0 BEGIN\n  {fill};\n  {fetch}\nEND;\nCLOSE {cursor};\nDEALLOCATE {cursor};",
                Vec::from_iter(declared).join(", "),
                Vec::from_iter(read).join(", "),
            )
        };
        match (self.event, self.counts()) {
            (_, None) if !whole => String::new(),
            (Event::Insert, _) => each_row(Event::Insert, "inserted NEW".into()),
            (Event::Delete | Event::Truncate | Event::Schema, _) => each_row(Event::Delete, "deleted OLD".into()),
            (Event::Update, counts) => {
                let pairing = joined(&key, "OLD", "NEW");
                let gone = format!("deleted OLD WHERE NOT EXISTS (SELECT 1 FROM inserted NEW WHERE {pairing})");
                let counted = counts.filter(|_| whole).map(|counts| {
                    format!(" LEFT JOIN deleted OLD ON {pairing} WHERE OLD.{} IS NULL OR {counts}", key[0].quoted)
                });
                [
                    each_row(Event::Delete, gone),
                    each_row(Event::Update, format!("inserted NEW{}", counted.unwrap_or_default())),
                ]
                .join("\n")
            }
        }
    }
}
