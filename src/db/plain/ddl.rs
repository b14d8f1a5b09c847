//! `install --print` for Oracle and Db2, and what SQL Server's shares with them.

use async_trait::async_trait;

use super::catalog::attempt;
use crate::db::bridge::Lookup;
use crate::db::ddl::{Body, Capture, Ddl, Found, RowTrigger, Site, Step, Type, block, differs, row_triggers};
use crate::db::{Column, Kind, Session, Sql, Table, sql};
use crate::model::{Event, Result, Value};

pub fn caveat(engine: &str) -> Option<String> {
    Some(format!("This SQL was written from {engine}'s documentation, and has not been run on that engine."))
}

/// `from` ends in a condition, and `columns` are its columns for a trigger's name, its definition,
/// and its table's schema and name. A user who may not read that catalog sees none.
pub async fn triggers(
    session: &mut Session,
    from: &str,
    columns: [&str; 4],
    table: Option<&Table>,
) -> Result<Vec<Found>> {
    let own = |table: &Table| -> Sql {
        let schema = Value::text(table.schema.as_deref().unwrap_or_default());
        sql!(" AND ", columns[2], " = ", schema, " AND ", columns[3], " = ", Value::text(&table.name))
    };
    let rows = attempt(session, sql!("SELECT ", columns.join(", "), " ", from, table.map(own))).await?;
    Ok(Found::from_rows(session.dialect(), &rows.unwrap_or_default()))
}

pub async fn indexes(session: &mut Session, table: &Table) -> Result<Vec<String>> {
    let rows = session.look_up(Lookup::Indexes(table.schema.clone(), table.name.clone())).await?;
    Ok(rows.iter().map(|row| row[5].to_text().into()).collect())
}

pub struct Oracle;

#[async_trait]
impl Ddl for Oracle {
    fn type_of(&self, kind: Type) -> &'static str {
        match kind {
            // ORDER keeps a key's changes in sequence across the nodes of a cluster.
            Type::Sequence => "NUMBER(19) GENERATED ALWAYS AS IDENTITY (ORDER) PRIMARY KEY",
            Type::Integer => "NUMBER(19)",
            Type::Decimal => "NUMBER",
            Type::ShortText => "VARCHAR2(255)",
            Type::LongText => "VARCHAR2(4000)",
            Type::Now => "TIMESTAMP WITH TIME ZONE DEFAULT SYSTIMESTAMP",
        }
    }

    /// The driver gives a length in characters, which Oracle would take for bytes.
    fn roomy_type(&self, column: &Column) -> String {
        let is_sized = column.declared.starts_with("VARCHAR2(") || column.declared.starts_with("CHAR(");
        if is_sized { self.type_of(Type::LongText).into() } else { column.declared.clone() }
    }

    fn retype(&self, table: &Table, column: &Column, to: &str) -> Option<String> {
        Some(format!("ALTER TABLE {} MODIFY {} {to}", table.reference, column.quoted))
    }

    fn changed(&self, column: &Column) -> String {
        let (name, is_large) = (&column.quoted, [2004, 2005, 2011].contains(&column.jdbc_type));
        differs(
            column,
            &if is_large {
                format!("DBMS_LOB.COMPARE(NEW.{name}, OLD.{name}) <> 0")
            } else {
                format!("NEW.{name} <> OLD.{name}")
            },
        )
    }

    fn remainder(&self, dividend: &str, divisor: i64) -> String {
        format!("MOD({dividend}, {divisor})")
    }

    fn create_triggers(&self, capture: &Capture<'_>, _: &Site) -> Result<Vec<Step>> {
        let create = |trigger: &RowTrigger<'_>| {
            let (time, work) = match &trigger.body {
                Body::Assign(column, value) => ("BEFORE", block(&[format!("NEW.{} := {value}", column.quoted)])),
                Body::Run(statements) => ("AFTER", block(statements)),
            };
            let work = trigger.resolved(&trigger.conditional(work), |row| format!(":{row}"));
            let (name, table) = (trigger.table.beside(&trigger.name), &trigger.table.reference);
            Ok(Step::lasting(format!(
                "CREATE OR REPLACE TRIGGER {name} {time} {} ON {table} FOR EACH ROW\nBEGIN\n{work}END;",
                trigger.operation()
            )))
        };
        row_triggers(self, capture).iter().map(create).collect()
    }

    fn terminated(&self, statement: &str) -> String {
        format!("{statement}{}", if statement.ends_with("END;") { "\n/" } else { ";" })
    }

    fn caveat(&self) -> Option<String> {
        caveat("Oracle")
    }

    async fn triggers(&self, session: &mut Session, table: Option<&Table>) -> Result<Vec<Found>> {
        triggers(
            session,
            "FROM ALL_TRIGGERS WHERE 1 = 1",
            ["TRIGGER_NAME", "TRIGGER_BODY", "TABLE_OWNER", "TABLE_NAME"],
            table,
        )
        .await
    }

    async fn indexes(&self, session: &mut Session, table: &Table) -> Result<Vec<String>> {
        indexes(session, table).await
    }
}

pub struct Db2;

#[async_trait]
impl Ddl for Db2 {
    fn type_of(&self, kind: Type) -> &'static str {
        match kind {
            Type::Sequence => "BIGINT NOT NULL GENERATED ALWAYS AS IDENTITY (ORDER) PRIMARY KEY",
            Type::Integer => "BIGINT",
            Type::Decimal => "DECIMAL(31,10)",
            Type::ShortText => "VARCHAR(255)",
            Type::LongText => "VARCHAR(512)",
            Type::Now => "TIMESTAMP DEFAULT CURRENT TIMESTAMP",
        }
    }

    fn retype(&self, table: &Table, column: &Column, to: &str) -> Option<String> {
        Some(format!("ALTER TABLE {} ALTER COLUMN {} SET DATA TYPE {to}", table.reference, column.quoted))
    }

    /// `<>` passes over trailing blanks, and takes no large object.
    fn changed(&self, column: &Column) -> String {
        let name = &column.quoted;
        let by_length = format!("LENGTH(NEW.{name}) <> LENGTH(OLD.{name})");
        differs(
            column,
            &match column.kind {
                _ if [2004, 2005, 2011].contains(&column.jdbc_type) => by_length,
                Kind::Text => format!("NEW.{name} <> OLD.{name} OR {by_length}"),
                _ => format!("NEW.{name} <> OLD.{name}"),
            },
        )
    }

    fn remainder(&self, dividend: &str, divisor: i64) -> String {
        Oracle.remainder(dividend, divisor)
    }

    fn create_triggers(&self, capture: &Capture<'_>, _: &Site) -> Result<Vec<Step>> {
        let create = |trigger: &RowTrigger<'_>| {
            let (time, work) = match &trigger.body {
                Body::Assign(column, value) => {
                    ("NO CASCADE BEFORE", block(&[format!("SET NEW.{} = {value}", column.quoted)]))
                }
                Body::Run(statements) => ("AFTER", block(statements)),
            };
            let rows = match trigger.event {
                Event::Insert => "NEW AS NEW_ROW",
                Event::Update => "OLD AS OLD_ROW NEW AS NEW_ROW",
                Event::Delete => "OLD AS OLD_ROW",
            };
            let work = trigger.resolved(&trigger.conditional(work), |row| format!("{}_ROW", row.to_uppercase()));
            let (name, table, operation) =
                (trigger.table.beside(&trigger.name), &trigger.table.reference, trigger.operation());
            Ok(Step::lasting(format!(
                "CREATE OR REPLACE TRIGGER {name} {time} {operation} ON {table}\nREFERENCING {rows} FOR EACH ROW\nBEGIN ATOMIC\n{work}END"
            )))
        };
        row_triggers(self, capture).iter().map(create).collect()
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

    async fn triggers(&self, session: &mut Session, table: Option<&Table>) -> Result<Vec<Found>> {
        triggers(session, "FROM SYSCAT.TRIGGERS WHERE 1 = 1", ["TRIGNAME", "TEXT", "TABSCHEMA", "TABNAME"], table).await
    }

    async fn indexes(&self, session: &mut Session, table: &Table) -> Result<Vec<String>> {
        indexes(session, table).await
    }
}
