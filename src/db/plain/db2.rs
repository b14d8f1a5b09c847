//! `install --print` for Db2.

use async_trait::async_trait;

use super::ddl::{TriggerCatalog, assumptions, caveat, indexes, require_readable};
use crate::db::ddl::{
    CaptureSpec, Ddl, DdlStep, DdlType, ExistingTrigger, InstalledState, RowTrigger, TriggerBody, TriggerFingerprint,
    block, differs, row_triggers,
};
use crate::db::{Column, ColumnKind, Session, Table};
use crate::model::{Event, Result};

const CATALOG: TriggerCatalog = TriggerCatalog {
    from: "FROM SYSCAT.TRIGGERS WHERE 1 = 1",
    columns: ["TRIGNAME", "TEXT", "RTRIM(TABSCHEMA)", "TABNAME"],
    conditions: ["VALID = 'X'", "TRIGTIME = 'B'", "TRIGEVENT IN ('U', 'M')"],
};

/// A trigger cannot name a transition variable of this type.
fn is_xml(column: &Column) -> bool {
    column.jdbc_type == 2009 || column.declared == "XML"
}

/// After some changes of a table, Db2 refuses every write to it until this has run (SQL0668N).
fn reorganise(table: &Table) -> String {
    format!("CALL SYSPROC.ADMIN_CMD({})", table.dialect.literal(&format!("REORG TABLE {}", table.reference)))
}

pub struct Db2Ddl;

#[async_trait]
impl Ddl for Db2Ddl {
    fn type_of(&self, kind: DdlType) -> &'static str {
        match kind {
            DdlType::Sequence => "BIGINT NOT NULL GENERATED ALWAYS AS IDENTITY (ORDER) PRIMARY KEY",
            DdlType::Integer => "BIGINT",
            DdlType::Decimal => "DECIMAL(31,10)",
            DdlType::ShortText => "VARCHAR(255)",
            DdlType::LongText => "VARCHAR(512)",
            DdlType::Now => "TIMESTAMP DEFAULT CURRENT TIMESTAMP",
        }
    }

    fn drop_column(&self, table: &Table, column: &Column) -> Vec<String> {
        vec![format!("ALTER TABLE {} DROP COLUMN {}", table.reference, column.quoted), reorganise(table)]
    }

    fn retype(&self, table: &Table, column: &Column, to: &str) -> Vec<String> {
        vec![
            format!("ALTER TABLE {} ALTER COLUMN {} SET DATA TYPE {to}", table.reference, column.quoted),
            reorganise(table),
        ]
    }

    fn written(&self, column: &Column) -> String {
        if is_xml(column) { "(1 = 0)".into() } else { self.changed(column) }
    }

    /// `<>` passes over trailing blanks, and takes no large object.
    fn changed(&self, column: &Column) -> String {
        if is_xml(column) {
            return "(1 = 1)".into();
        }
        let name = &column.quoted;
        let by_length = format!("LENGTH(NEW.{name}) <> LENGTH(OLD.{name})");
        differs(
            column,
            &match column.kind {
                _ if [2004, 2005, 2011, -1, -4, -97].contains(&column.jdbc_type) => by_length,
                ColumnKind::Text => format!("NEW.{name} <> OLD.{name} OR {by_length}"),
                _ => format!("NEW.{name} <> OLD.{name}"),
            },
        )
    }

    fn remainder(&self, dividend: &str, divisor: i64) -> String {
        format!("MOD({dividend}, {divisor})")
    }

    fn assumptions(&self, capture: &CaptureSpec<'_>, _: &InstalledState) -> String {
        assumptions(capture, |column| self.roomy_type(column))
    }

    fn create_triggers(&self, capture: &CaptureSpec<'_>, site: &InstalledState) -> Result<Vec<DdlStep>> {
        require_readable(capture, is_xml)?;
        let fingerprint = TriggerFingerprint::of(self, capture, site);
        let create = |trigger: &RowTrigger<'_>| {
            let (time, work) = match &trigger.body {
                TriggerBody::Assign(column, value) => {
                    ("NO CASCADE BEFORE", block(&[format!("SET NEW.{} = {value}", column.quoted)]))
                }
                TriggerBody::Run(statements) => ("AFTER", block(statements)),
            };
            let rows = match trigger.event {
                Event::Insert => "NEW AS NEW_ROW",
                Event::Update => "OLD AS OLD_ROW NEW AS NEW_ROW",
                Event::Delete | Event::Truncate | Event::Schema => "OLD AS OLD_ROW",
            };
            let work = trigger.resolved(&trigger.conditional(work), |row| format!("{}_ROW", row.to_uppercase()));
            let name = trigger.table.beside(&trigger.name);
            let table = &trigger.table.reference;
            let operation = trigger.operation();
            Ok(DdlStep::lasting(format!(
                "CREATE OR REPLACE TRIGGER {name} {time} {operation} ON {table}\nREFERENCING {rows} FOR EACH ROW\n{fingerprint}: BEGIN ATOMIC\n{work}END"
            )))
        };
        row_triggers(self, capture).iter().map(create).collect()
    }

    fn is_transactional(&self) -> bool {
        true
    }

    fn batches(&self, statements: Vec<String>) -> Vec<String> {
        ["SET CURRENT LOCK TIMEOUT 2".into()].into_iter().chain(statements).chain(["COMMIT".into()]).collect()
    }

    /// No commit after each statement, and a stop at the first error.
    fn directive(&self) -> Option<&'static str> {
        Some("-- After an error, run ROLLBACK.\nUPDATE COMMAND OPTIONS USING c OFF s ON;")
    }

    async fn notes(&self, _: &mut Session, capture: &CaptureSpec<'_>, _: &InstalledState) -> Result<Vec<String>> {
        Ok(vec![format!(
            "Once a column that the database triggers name is dropped or renamed, Db2 may fail every write to {} until `install` or `uninstall` runs. `source = cursor` needs no database trigger. LOAD fires none.",
            capture.table.name
        )])
    }

    fn terminated(&self, statement: &str) -> String {
        if statement.ends_with("\nEND") {
            format!("--#SET TERMINATOR @\n{statement}@\n--#SET TERMINATOR ;")
        } else {
            format!("{statement};")
        }
    }

    fn caveat(&self) -> Option<String> {
        caveat("Db2")
    }

    async fn triggers(&self, session: &mut Session, table: Option<&Table>) -> Result<Vec<ExistingTrigger>> {
        Ok(CATALOG.triggers(session, table).await?.unwrap_or_default())
    }

    async fn shows_triggers(&self, session: &mut Session, table: &Table) -> Result<bool> {
        Ok(CATALOG.triggers(session, Some(table)).await?.is_some())
    }

    async fn indexes(&self, session: &mut Session, table: &Table) -> Result<Vec<String>> {
        indexes(session, table).await
    }
}
