use async_trait::async_trait;

use super::triggers::row_identity;
use crate::db::ddl::Ddl;
use crate::db::dialect::RESULT;
use crate::db::keys::{compare_rows, groups_of, one_of, ranges_of};
use crate::db::lexer::QuotingRules;
use crate::db::mirror::CopyDialect;
use crate::db::sample::SampleType;
use crate::db::table::TableKind;
use crate::db::{
    AutoFill, Column, ColumnKind, Dialect, RowWrite, Select, Session, Sql, Table, TargetRows, WriteAction, sql,
};
use crate::model::makeup::{ColumnStructure, DefaultFill, StoragePart, TableStructure, TypeCapacity};
use crate::model::{ChangeRefs, Key, Result, TableName, Value};

#[derive(Debug)]
pub enum Sqlite {
    Bundled,
    /// Through a driver, which types a value by its column and rounds floats.
    Bridged,
}

impl Sqlite {
    fn column(&self, table: &str, name: &Value, declared: &Value) -> Column {
        let column = Column::new(self, table, &name.to_text(), &declared.to_text(), ColumnKind::Dynamic);
        let Self::Bridged = self else { return column };
        let name = &column.reference;
        let read = format!(
            "CASE typeof({name}) WHEN 'integer' THEN 'i' || {name} WHEN 'real' THEN 'r' || quote({name}) WHEN 'text' THEN 't' || hex({name}) WHEN 'blob' THEN 'b' || hex({name}) END"
        );
        Column { kind: ColumnKind::Tagged, read, ..column }
    }
}

pub fn untagged(text: &str) -> Value {
    let bytes = |hex| hex::decode(hex).unwrap_or_default();
    match text.split_at_checked(1).unwrap_or_default() {
        ("i", digits) => Value::Integer(digits.parse().unwrap_or_default()),
        ("r", digits) => Value::Real(digits.parse().unwrap_or_default()),
        ("t", hex) => Value::from_utf8(&bytes(hex)),
        (_, hex) => Value::Bytes(bytes(hex).into()),
    }
}

/// One row a column of the table whose name follows. Hidden columns are those of virtual tables.
const COLUMNS: &str = r#"
SELECT t.name, t.type,
       EXISTS (SELECT 1 FROM sqlite_master g WHERE g.type = 'trigger' AND g.tbl_name = t.name COLLATE NOCASE),
       c.name, c.type, c.pk,
       c."notnull",
       c.pk = 1 OR EXISTS (
           SELECT 1 FROM pragma_index_list(t.name) i, pragma_index_info(i.name) f
           WHERE f.seqno = 0 AND f.name = c.name OR i.partial AND EXISTS (
               SELECT 1 FROM sqlite_master d WHERE d.name = i.name AND d.sql LIKE '%WHERE%' || c.name || '%')),
       c.pk = 1 AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk'),
       c.hidden,
       (SELECT max(g.name GLOB 'rowcall_*_update' AND g.sql LIKE '%UPDATE % SET %') AND max(g.name NOT GLOB 'rowcall_*')
        FROM sqlite_master g WHERE g.type = 'trigger' AND g.tbl_name = t.name COLLATE NOCASE),
       NOT EXISTS (SELECT 1 FROM pragma_index_info(t.name))
FROM sqlite_master t, pragma_table_xinfo(t.name) c
WHERE t.type IN ('table', 'view') AND c.hidden <> 1 AND t.name = "#;

/// Each column's name, type and default, and whether a row that is older than the column has a value in it.
const MAKEUP: &str = "
SELECT name, upper(type), COALESCE(dflt_value, 'NULL'), hidden > 1 OR upper(COALESCE(dflt_value, 'NULL')) <> 'NULL'
FROM pragma_table_xinfo(";

#[async_trait]
impl Dialect for Sqlite {
    fn name(&self) -> &'static str {
        "sqlite"
    }

    async fn describe(&self, session: &mut Session, name: &TableName) -> Result<Option<Table>> {
        if name.schema.as_ref().is_some_and(|schema| !self.means(schema, "main")) {
            return Ok(None);
        }
        let rows = session
            .rows(sql!(COLUMNS, Value::text(&name.name.text), " COLLATE NOCASE ORDER BY c.cid").reusable())
            .await?;
        let Some(first) = rows.first() else { return Ok(None) };
        let mut table = Table::new(session.dialect(), None, &first[0].to_text());
        table.may_rewrite = first[2].is_true();
        table.is_retouched = first[10].is_true();
        table.has_row_id = first[11].is_true();
        if first[1].to_text() == "view" {
            table.shape = TableKind::View;
            table.unwritable = Some("it is a view; name the table under it".into());
        }
        let columns = rows.iter().map(|row| {
            let mut column = self.column(&table.name, &row[3], &row[4]);
            column.range = column.declared.to_ascii_uppercase().contains("INT").then_some(i64::MIN..=i64::MAX);
            // Only a name for the rowid is sure to hold nothing but integers.
            let is_rowid = row[8].is_true();
            if is_rowid && column.kind == ColumnKind::Dynamic && column.range.is_some() {
                column.kind = ColumnKind::Integer;
            }
            column.nullable = !row[6].is_true() && !is_rowid;
            column.indexed = row[7].is_true();
            column.automatic = match row[9].as_integer() {
                Some(2) => AutoFill::Virtual,
                Some(3) => AutoFill::Stored,
                _ => AutoFill::No,
            };
            (column, row[5].as_integer().unwrap_or(0))
        });
        table.set_columns(columns.collect());
        Ok(Some(table))
    }

    async fn tables(&self, session: &mut Session) -> Result<Vec<Vec<Value>>> {
        session.rows(sql!("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")).await
    }

    fn explain(&self) -> Option<&'static str> {
        Some("EXPLAIN QUERY PLAN ")
    }

    fn mirror(&self) -> Option<&'static dyn CopyDialect> {
        Some(&Self::Bundled)
    }

    fn ddl(&self) -> Option<&'static dyn Ddl> {
        Some(&Self::Bundled)
    }

    fn lexis(&self) -> QuotingRules {
        QuotingRules { brackets: true, ..QuotingRules::default() }
    }

    /// Through a view that only this connection sees.
    async fn result_columns(&self, session: &mut Session, query: &str) -> Result<Vec<Column>> {
        let failed = |error: crate::model::Error| crate::model::Error::setup(error.to_string());
        session.execute(sql!("DROP VIEW IF EXISTS temp.", RESULT)).await?;
        session.execute(sql!("CREATE TEMP VIEW ", RESULT, " AS ", query)).await.map_err(failed)?;
        let rows = session.rows(sql!("SELECT name, type FROM pragma_table_info('", RESULT, "', 'temp')")).await;
        session.execute(sql!("DROP VIEW temp.", RESULT)).await?;
        Ok(rows?.iter().map(|row| self.column(RESULT, &row[0], &row[1])).collect())
    }

    fn identical(&self, column: &Column, value: &Value) -> Sql {
        let name = &column.reference;
        sql!(name, " IS ", value, " COLLATE BINARY AND typeof(", name, ") = typeof(", value, ")")
    }

    fn after(&self, columns: &[Column], values: &[Value]) -> Sql {
        compare_rows(columns, ">", values)
    }

    fn through(&self, columns: &[Column], values: &[Value]) -> Sql {
        compare_rows(columns, "<=", values)
    }

    fn length_of(&self, column: &Column) -> Option<String> {
        // A driver's SQLite may be older than `octet_length`, which does not load the value.
        let length = if column.kind == ColumnKind::Dynamic { "octet_length(#)" } else { "length(CAST(# AS BLOB))" };
        Some(length.replace('#', &column.reference))
    }

    fn keys_per_statement(&self, key: &[Column]) -> usize {
        if key.len() == 1 && key[0].range.is_some() && !key[0].nullable {
            ChangeRefs::PART
        } else {
            500 / key.len() + 1
        }
    }

    fn keys_in(&self, key: &[Column], keys: &[Key]) -> Sql {
        let grouped = || groups_of(self, key, keys, |last, keys| self.keys_in(last, keys));
        ranges_of(key, keys).or_else(grouped).unwrap_or_else(|| one_of(self, key, keys))
    }

    fn unindexed(&self, column: &Column) -> String {
        format!("+{}", column.reference)
    }

    /// The transaction holds the whole file, so no row is locked by anyone else.
    async fn change(&self, session: &mut Session, change: &RowWrite<'_>) -> Result<u64> {
        let table = change.table;
        let filter = match change.rows {
            TargetRows::Keys(..) => change.selection(),
            TargetRows::First(..) => {
                let free = |name: &&str| !table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
                let rowid = ["rowid", "_rowid_"].into_iter().find(free).unwrap_or("oid");
                sql!(rowid, " IN (SELECT ", rowid, " FROM ", table.reference, " WHERE ", change.selection(), ")")
            }
        };
        let statement = change.statement(&table.reference, &filter);
        match change.action {
            WriteAction::Set(column, _) if table.is_retouched => untouched(session, table, column, statement).await,
            _ => session.execute(statement).await,
        }
    }

    fn sample_type(&self, sample: SampleType) -> Option<&'static str> {
        matches!(sample, SampleType::Integer | SampleType::Double | SampleType::Text | SampleType::Binary)
            .then(|| sample.standard_type())
    }

    fn locking(&self, select: &Select<'_>, _key: &[Column]) -> Sql {
        select.to_sql()
    }

    async fn catalog_stamp(&self, session: &mut Session) -> Result<Vec<Vec<Value>>> {
        session.rows(sql!("PRAGMA schema_version")).await
    }

    async fn next_number(&self, session: &mut Session, table: &Table, column: &Column) -> Result<Option<i64>> {
        if column.kind != ColumnKind::Integer {
            return Ok(None);
        }
        let name = Value::text(&table.name);
        let declared = session.value(sql!("SELECT sql FROM sqlite_master WHERE name = ", name)).await?;
        if !self.lexis().tokens(&declared.to_text()).iter().any(|token| token.is_word("AUTOINCREMENT")) {
            // The application may number its rows itself.
            return Ok(None);
        }
        let last = session.value(sql!("SELECT seq FROM sqlite_sequence WHERE name = ", name)).await?;
        Ok(last.as_integer().unwrap_or(0).checked_add(1))
    }

    fn parents(&self, table: &Table) -> Option<Sql> {
        Some(sql!(r#"SELECT NULL, "table" FROM pragma_foreign_key_list("#, Value::text(&table.name), ")"))
    }

    fn foreign_keys(&self, table: &Table, parent: &Table) -> Option<Sql> {
        Some(sql!(
            r#"SELECT id, "from", coalesce("to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1))"#,
            " FROM pragma_foreign_key_list(",
            Value::text(&table.name),
            r#") k WHERE "table" = "#,
            Value::text(&parent.name),
            " COLLATE NOCASE ORDER BY id, seq"
        ))
    }

    async fn makeup(&self, session: &mut Session, table: &Table) -> Result<Option<TableStructure>> {
        let rows = session.rows(sql!(MAKEUP, Value::text(&table.name), ") WHERE hidden <> 1 ORDER BY cid")).await?;
        let field = |row: &Vec<Value>| ColumnStructure {
            name: row[0].to_text().into(),
            declared: row[1].to_text().into(),
            holding: TypeCapacity { family: row[1].to_text().into(), ..TypeCapacity::default() },
            default: row[2].to_text().into(),
            filling: if row[3].is_true() { DefaultFill::Yes } else { DefaultFill::No },
            ..ColumnStructure::default()
        };
        let fields: Vec<ColumnStructure> = rows.iter().map(field).collect();
        Ok((!fields.is_empty()).then(|| TableStructure {
            fields,
            parts: vec![StoragePart::whole(&table.reference)],
            ..TableStructure::default()
        }))
    }

    /// It has one writer at a time, so no row commits behind another.
    async fn open_transactions(&self, _: &mut Session) -> Result<Option<Vec<String>>> {
        Ok(Some(Vec::new()))
    }

    async fn given_rows(&self, _: &mut Session, given: crate::db::GivenRows<'_>) -> Result<Sql> {
        Ok(super::given::query(given))
    }

    fn most_given_rows(&self, columns: usize) -> usize {
        super::given::MOST_VALUES / columns.max(1)
    }

    async fn remarks(&self, session: &mut Session) -> Result<Vec<String>> {
        let remark = "in this journal mode, rowcall's reads block the application's writes; to avoid that, run PRAGMA journal_mode = WAL";
        let wal = session.value(sql!("PRAGMA journal_mode")).await?.to_text() == "wal";
        Ok(if wal { Vec::new() } else { vec![remark.into()] })
    }
}

/// Runs a write of `status` within a transaction, passing over any further update of the same row
/// that the user's database triggers make. Only this connection has the means.
async fn untouched(session: &mut Session, table: &Table, status: &Column, statement: Sql) -> Result<u64> {
    let row =
        row_identity(table).iter().map(|name| format!("quote(OLD.{name})")).collect::<Vec<_>>().join(" || ',' || ");
    let keeps_status = format!("NEW.{0} IS OLD.{0}", status.quoted);
    session.execute(sql!("CREATE TEMP TABLE rowcall_written AS SELECT NULL AS identity")).await?;
    let watch = format!(
        "CREATE TEMP TRIGGER rowcall_untouched BEFORE UPDATE ON main.{} BEGIN
           SELECT RAISE(IGNORE) FROM rowcall_written WHERE {keeps_status} AND identity = {row};
           UPDATE rowcall_written SET identity = {row} WHERE NOT {keeps_status};
         END",
        table.reference
    );
    session.execute(sql!(watch)).await?;
    // After an error, the rollback removes the two.
    let changed = session.execute(statement).await?;
    session.execute(sql!("DROP TRIGGER temp.rowcall_untouched")).await?;
    session.execute(sql!("DROP TABLE temp.rowcall_written")).await?;
    Ok(changed)
}
