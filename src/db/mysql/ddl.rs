use async_trait::async_trait;

use super::dialect::Mysql;
use crate::db::ddl::{Ddl, Installed, RowTrigger, Type, Work, block, installed};
use crate::db::{Column, Dialect, Kind, Session, Sql, Table, sql};
use crate::model::{Result, Value};

#[async_trait]
impl Ddl for Mysql {
    fn type_of(&self, kind: Type) -> &'static str {
        match kind {
            Type::Sequence => "bigint NOT NULL AUTO_INCREMENT PRIMARY KEY",
            Type::Integer => "bigint",
            Type::Decimal => "decimal(65,20)",
            Type::ShortText => "varchar(255) CHARACTER SET utf8mb4",
            Type::LongText => "longtext CHARACTER SET utf8mb4",
            Type::Now => "timestamp(6) NULL DEFAULT CURRENT_TIMESTAMP(6)",
        }
    }

    /// Texts are kept off the row, which with each column twice would pass the limit on its size.
    fn roomy_type(&self, column: &Column) -> String {
        match column.kind {
            _ if let Some(charset) = &column.charset => format!("longtext CHARACTER SET {}", charset.name),
            Kind::Binary if column.read == column.reference => "longblob".into(),
            Kind::Epoch => format!("{} NULL", column.declared),
            _ => column.declared.clone(),
        }
    }

    fn retype(&self, table: &Table, column: &Column, to: &str) -> Option<String> {
        Some(format!("ALTER TABLE {} MODIFY {} {to}", table.reference, column.quoted))
    }

    fn drop_index(&self, table: &Table, name: &str) -> String {
        format!("DROP INDEX {} ON {}", self.quote(name), table.reference)
    }

    fn changed(&self, column: &Column) -> String {
        let exact = |row| {
            if matches!(column.kind, Kind::Text | Kind::Recoded) {
                format!("CAST({row}.{} AS BINARY)", column.quoted)
            } else {
                format!("{row}.{}", column.quoted)
            }
        };
        format!("NOT ({} <=> {})", exact("NEW"), exact("OLD"))
    }

    fn by_others(&self) -> Option<&'static str> {
        Some("@rowcall_writing IS NULL")
    }

    fn create_trigger(&self, trigger: &RowTrigger<'_>) -> Result<Vec<String>> {
        let (time, work) = match &trigger.work {
            Work::Assign(column, value) => ("BEFORE", block(&[format!("SET NEW.{} = {value}", column.quoted)])),
            Work::Run(statements) => ("AFTER", block(statements)),
        };
        let work = trigger.conditional(work);
        let (name, table, work) =
            (trigger.table.beside(&trigger.name), &trigger.table.reference, trigger.resolved(&work, str::to_owned));
        Ok(vec![format!(
            "CREATE TRIGGER {name} {time} {} ON {table} FOR EACH ROW\nBEGIN\n{work}END",
            trigger.operation()
        )])
    }

    fn atomically(&self, table: &Table, statements: Vec<String>) -> Vec<String> {
        [vec![format!("LOCK TABLES {} WRITE", table.reference)], statements, vec!["UNLOCK TABLES".into()]].concat()
    }

    fn terminated(&self, statement: &str) -> String {
        if statement.ends_with("\nEND") {
            format!("DELIMITER //\n{statement}//\nDELIMITER ;")
        } else {
            format!("{statement};")
        }
    }

    async fn triggers(&self, session: &mut Session, table: Option<&Table>) -> Result<Vec<Installed>> {
        installed(
            session,
            sql!(
                "SELECT TRIGGER_NAME, ACTION_STATEMENT FROM information_schema.TRIGGERS",
                table.map_or_else(
                    || sql!(" WHERE EVENT_OBJECT_SCHEMA = DATABASE() OR TRIGGER_NAME LIKE 'rowcall%'"),
                    |table| of(table, "EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE")
                )
            ),
        )
        .await
    }

    async fn indexes(&self, session: &mut Session, table: &Table) -> Result<Vec<Installed>> {
        installed(
            session,
            sql!("SELECT INDEX_NAME FROM information_schema.STATISTICS", of(table, "TABLE_SCHEMA", "TABLE_NAME")),
        )
        .await
    }

    async fn silent_cascades(&self, session: &mut Session, table: &Table) -> Result<Vec<Installed>> {
        let acts =
            " AND (DELETE_RULE NOT IN ('RESTRICT', 'NO ACTION') OR UPDATE_RULE NOT IN ('RESTRICT', 'NO ACTION'))";
        installed(
            session,
            sql!(
                "SELECT CONSTRAINT_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS",
                of(table, "CONSTRAINT_SCHEMA", "TABLE_NAME"),
                acts
            ),
        )
        .await
    }
}

fn of(table: &Table, schema: &str, name: &str) -> Sql {
    sql!(
        " WHERE ",
        schema,
        " = ",
        Value::text(table.schema.as_deref().unwrap_or_default()),
        " AND ",
        name,
        " = ",
        Value::text(&table.name)
    )
}
