//! `install --print` for SQL Server, whose triggers run once a statement and see its rows as tables.

use async_trait::async_trait;

use super::ddl::{caveat, indexes, triggers};
use crate::db::ddl::{
    Body, Capture, Ddl, Exclusion, Found, RowTrigger, Site, Step, Type, block, differs, row_triggers,
};
use crate::db::{Column, Kind, Session, Table};
use crate::model::{Error, Event, Result};

/// A longer length is a driver's way to say MAX.
const MAX_LENGTH: u32 = 8000;

pub struct TransactSql;

impl TransactSql {
    /// The changed rows, as NEW and OLD.
    fn rows(trigger: &RowTrigger<'_>) -> Result<String> {
        Ok(match trigger.event {
            Event::Insert => "inserted NEW".into(),
            Event::Delete => "deleted OLD".into(),
            Event::Update => format!("inserted NEW LEFT JOIN deleted OLD ON {}", Self::same_row(trigger.table, "OLD")?),
        })
    }

    fn same_row(table: &Table, other: &str) -> Result<String> {
        let parts: Vec<_> = table
            .primary_key
            .iter()
            .map(|column| format!("{other}.{name} = NEW.{name}", name = column.quoted))
            .collect();
        if parts.is_empty() {
            return Err(Error::setup(format!(
                "{} has no primary key, by which SQL Server's triggers must find a changed row",
                table.name
            )));
        }
        Ok(parts.join(" AND "))
    }

    /// Runs `statements` for each row, with its values in variables.
    fn for_each_row(&self, trigger: &RowTrigger<'_>, statements: &[String], from: &str) -> String {
        let (mut work, mut used) = (trigger.resolved(&block(statements), str::to_uppercase), Vec::new());
        for (row, (place, column)) in ["NEW", "OLD"]
            .into_iter()
            .flat_map(|row| trigger.table.columns.iter().enumerate().map(move |column| (row, column)))
        {
            let (value, variable) = (format!("{row}.{}", column.quoted), format!("@{}_{place}", row.to_lowercase()));
            if work.contains(&value) {
                work = work.replace(&value, &variable);
                used.push([format!("{variable} {}", self.roomy_type(column)), value, variable]);
            }
        }
        let [declared, values, variables] =
            [0, 1, 2].map(|part| used.iter().map(|parts| parts[part].as_str()).collect::<Vec<_>>().join(", "));
        let fetch = format!("FETCH NEXT FROM changed INTO {variables};");
        format!(
            "  DECLARE {declared};\n  DECLARE changed CURSOR LOCAL FAST_FORWARD FOR SELECT {values}\n    FROM {from};\n  OPEN changed;\n  {fetch}\n  WHILE @@FETCH_STATUS = 0 BEGIN\n{work}    {fetch}\n  END;\n  CLOSE changed;\n  DEALLOCATE changed;\n"
        )
    }
}

#[async_trait]
impl Ddl for TransactSql {
    fn type_of(&self, kind: Type) -> &'static str {
        match kind {
            Type::Sequence => "bigint IDENTITY PRIMARY KEY",
            Type::Integer => "bigint",
            Type::Decimal => "decimal(38,10)",
            Type::ShortText => "nvarchar(255)",
            Type::LongText => "nvarchar(max)",
            Type::Now => "datetimeoffset DEFAULT SYSDATETIMEOFFSET()",
        }
    }

    fn roomy_type(&self, column: &Column) -> String {
        let mut parts = column.declared.split(['(', ')']);
        let (name, length) = (
            parts.next().unwrap_or_default().to_lowercase(),
            parts.next().and_then(|length| length.parse::<u32>().ok()),
        );
        match column.kind {
            Kind::Text if name.contains("char") || name.ends_with("text") => self.type_of(Type::LongText).into(),
            // A rowversion too, which could not be written.
            Kind::Binary if length.is_none_or(|length| length > MAX_LENGTH) || !name.contains("binary") => {
                "varbinary(max)".into()
            }
            _ => column.declared.clone(),
        }
    }

    fn retype(&self, table: &Table, column: &Column, to: &str) -> Option<String> {
        Some(format!("ALTER TABLE {} ALTER COLUMN {} {to}", table.reference, column.quoted))
    }

    fn drop_index(&self, table: &Table, name: &str) -> String {
        format!("DROP INDEX {} ON {}", table.dialect.quote(name), table.reference)
    }

    fn changed(&self, column: &Column) -> String {
        let name = &column.quoted;
        differs(
            column,
            &match column.kind {
                // A rowversion changes with rowcall's own writes.
                Kind::Binary if column.declared.starts_with("timestamp") => "1 = 0".into(),
                Kind::Text => format!("CAST(NEW.{name} AS varbinary(max)) <> CAST(OLD.{name} AS varbinary(max))"),
                _ => format!("NEW.{name} <> OLD.{name}"),
            },
        )
    }

    fn create_triggers(&self, capture: &Capture<'_>, _: &Site) -> Result<Vec<Step>> {
        let create = |trigger: &RowTrigger<'_>| {
            let (table, rows) = (trigger.table, Self::rows(trigger)?);
            let condition = trigger.resolved(trigger.condition.as_deref().unwrap_or("1 = 1"), str::to_uppercase);
            let work = match &trigger.body {
                Body::Run(statements) => self.for_each_row(trigger, statements, &format!("{rows} WHERE {condition}")),
                Body::Assign(column, value) => format!(
                    "  UPDATE marked SET {name} = {value}\n  FROM {rows} JOIN {} marked ON {}\n  WHERE {condition}\n    AND (marked.{name} IS NULL OR marked.{name} <> {value});\n",
                    table.reference,
                    Self::same_row(table, "marked")?,
                    name = column.quoted
                ),
            };
            let (name, operation) = (table.beside(&trigger.name), trigger.operation());
            Ok(Step::lasting(format!(
                "CREATE TRIGGER {name} ON {} AFTER {operation} AS\nBEGIN\n  SET NOCOUNT ON;\n{work}END",
                table.reference
            )))
        };
        row_triggers(self, capture).iter().map(create).collect()
    }

    fn exclusion(&self, _: &[&Table]) -> Exclusion {
        Exclusion { open: vec!["BEGIN TRANSACTION".into()], close: vec!["COMMIT".into()] }
    }

    /// CREATE TRIGGER must be alone in its batch.
    fn terminated(&self, statement: &str) -> String {
        format!("{statement};\nGO")
    }

    fn caveat(&self) -> Option<String> {
        caveat("SQL Server")
    }

    async fn triggers(&self, session: &mut Session, table: Option<&Table>) -> Result<Vec<Found>> {
        let query = "FROM sys.triggers WHERE parent_class = 1";
        triggers(
            session,
            query,
            ["name", "OBJECT_DEFINITION(object_id)", "OBJECT_SCHEMA_NAME(parent_id)", "OBJECT_NAME(parent_id)"],
            table,
        )
        .await
    }

    async fn indexes(&self, session: &mut Session, table: &Table) -> Result<Vec<String>> {
        indexes(session, table).await
    }
}
