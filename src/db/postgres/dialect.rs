use async_trait::async_trait;

use super::catalog;
use crate::db::ddl::Ddl;
use crate::db::keys::{HANDFUL, alternatives, compare_rows, groups_of, ranges_of};
use crate::db::lexer::QuotingRules;
use crate::db::log::LogDialect;
use crate::db::mirror::CopyDialect;
use crate::db::sample::SampleType;
use crate::db::table::TableKind;
use crate::db::{
    Column, ColumnKind, DatabaseIdentity, Dialect, RowWrite, Select, Session, Sql, Table, TargetRows, sql,
};
use crate::model::makeup::{StoragePart, TableStructure};
use crate::model::{ChangeRefs, Finding, Identifier, Key, Result, TableName, Value};

/// FOR UPDATE would also block the application's inserts of child rows.
const SKIP_LOCKED: &str = " FOR NO KEY UPDATE SKIP LOCKED";

#[derive(Debug)]
pub struct Postgres;

#[async_trait]
impl Dialect for Postgres {
    fn name(&self) -> &'static str {
        "postgres"
    }

    async fn describe(&self, session: &mut Session, name: &TableName) -> Result<Option<Table>> {
        catalog::describe(session, name).await
    }

    fn table_stamp(&self, name: &TableName) -> Option<Sql> {
        Some(catalog::table_stamp(name))
    }

    async fn tables(&self, session: &mut Session) -> Result<Vec<Vec<Value>>> {
        session.rows(sql!(catalog::TABLES)).await
    }

    fn explain(&self) -> Option<&'static str> {
        Some("EXPLAIN ")
    }

    fn mirror(&self) -> Option<&'static dyn CopyDialect> {
        Some(&Self)
    }

    fn log(&self) -> Option<&'static dyn LogDialect> {
        Some(&Self)
    }

    fn ddl(&self) -> Option<&'static dyn Ddl> {
        Some(&Self)
    }

    fn lexis(&self) -> QuotingRules {
        QuotingRules { postgres: true, ..QuotingRules::default() }
    }

    /// The application's session may have `standard_conforming_strings` off.
    fn literal(&self, text: &str) -> String {
        let escaped = if text.contains('\\') { "E" } else { "" };
        format!("{escaped}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
    }

    fn fold(&self, written: &Identifier) -> String {
        written.folded()
    }

    async fn current_schema(&self, session: &mut Session) -> Result<Option<String>> {
        Ok(Some(session.value(sql!("SELECT current_schema()::text")).await?.to_text().into()))
    }

    async fn result_columns(&self, session: &mut Session, query: &str) -> Result<Vec<Column>> {
        catalog::result_columns(session, query).await
    }

    fn means(&self, written: &Identifier, actual: &str) -> bool {
        written.folded() == actual
    }

    /// As text, since some types have no equality and others call unlike values equal.
    fn identical(&self, column: &Column, value: &Value) -> Sql {
        match (column.kind, value) {
            (ColumnKind::Text | ColumnKind::Decimal, Value::Text(text) | Value::Number(text)) => {
                let value = Value::Text(text.clone());
                sql!(column.reference, " IS NOT NULL AND concat(", column.read, ") COLLATE \"C\" = ", value)
            }
            (ColumnKind::Recoded, _) if let (Some(charset), Some(bytes)) = (&column.charset, value.stored_bytes()) => {
                sql!("concat(", column.reference, ") COLLATE \"C\" = ", charset.literal(bytes))
            }
            (ColumnKind::Recoded, Value::Text(_)) => {
                sql!(column.reference, " IS NOT NULL AND concat(", column.reference, ") COLLATE \"C\" = ", value)
            }
            _ => self.equals(column, value),
        }
    }

    fn after(&self, columns: &[Column], values: &[Value]) -> Sql {
        compare_rows(columns, ">", values)
    }

    fn through(&self, columns: &[Column], values: &[Value]) -> Sql {
        compare_rows(columns, "<=", values)
    }

    fn length_of(&self, column: &Column) -> Option<String> {
        match column.kind {
            ColumnKind::Binary => Some(format!("octet_length({})", column.reference)),
            ColumnKind::Text | ColumnKind::Recoded if column.declared != "uuid" => {
                Some(format!("octet_length({}::text)", column.reference))
            }
            _ => None,
        }
    }

    fn keys_per_statement(&self, key: &[Column]) -> usize {
        if key.iter().any(|column| column.nullable || column.kind == ColumnKind::Recoded) {
            1000
        } else {
            ChangeRefs::PART
        }
    }

    fn keys_in(&self, key: &[Column], keys: &[Key]) -> Sql {
        if keys.len() == 1 || keys.iter().any(|key| key.0.contains(&Value::Null)) {
            return alternatives(self, key, keys);
        }
        // An array would be bound as Unicode, which cannot hold every key.
        let is_unicode = |key: &Key| key.0.iter().all(|value| value.stored_bytes().is_none());
        if key.iter().any(|column| column.kind == ColumnKind::Recoded) && !keys.iter().all(is_unicode) {
            let row = |values: &Key| {
                sql!("(", Sql::join(key.iter().zip(&values.0).map(|(column, value)| column.bind(value)), ", "), ")")
            };
            let references = Sql::join(key.iter().map(|column| &column.reference), ", ");
            return sql!("(", references, ") IN (VALUES ", Sql::join(keys.iter().map(row), ", "), ")");
        }
        let grouped = || groups_of(self, key, keys, |last, keys| self.keys_in(last, keys));
        if let Some(few) = ranges_of(key, keys).or_else(grouped) {
            return few;
        }
        if let [column @ Column { kind: ColumnKind::Integer, .. }] = key {
            // Of the column's own type, so that the server can hash the list.
            let integers = Sql::join(keys.iter().map(|key| key.0[0].as_integer()), ",");
            let array = match keys.len() {
                ..=HANDFUL => sql!(Value::text(format!("{{{}}}", integers.text()))),
                _ => sql!("'{", integers, "}'"),
            };
            return sql!(column.reference, " = ANY (CAST(", array, column.cast.1.replace(')', "[]))"));
        }
        let references = Sql::join(key.iter().map(|column| &column.reference), ", ");
        let casts = key.iter().enumerate().map(|(place, column)| sql!(column.cast.0, "k", place, column.cast.1));
        let arrays =
            (0..key.len()).map(|place| sql!("CAST(", text_array(keys.iter().map(|key| &key.0[place])), " AS text[])"));
        let names = Sql::join((0..key.len()).map(|place| sql!("k", place)), ", ");
        sql!(
            "(",
            references,
            ") IN (SELECT ",
            Sql::join(casts, ", "),
            " FROM unnest(",
            Sql::join(arrays, ", "),
            ") AS rowcall_keys (",
            names,
            "))"
        )
    }

    /// With a lone value the planner would drop the ORDER BY, and stale statistics would have it
    /// scan the table.
    fn indexed_among(&self, column: &Column, values: &[i64]) -> Sql {
        sql!(column.reference, " IN (", Sql::join(values.iter().cycle().take(values.len().max(2)), ", "), ")")
    }

    fn row_version(&self, table: &Table) -> Option<Column> {
        let mut column = Column::new(self, &table.name, "xmin", "xid", ColumnKind::Integer);
        column.read = format!("{}::text::bigint", column.reference);
        column.reference.clone_from(&column.read);
        column.cast = ("CAST(".into(), " AS bigint)".into());
        (table.shape != TableKind::View).then_some(column)
    }

    async fn change(&self, session: &mut Session, change: &RowWrite<'_>) -> Result<u64> {
        let from = sql!(" FROM ", change.table.reference, " WHERE ", change.selection(), SKIP_LOCKED, ")");
        // A ctid changes with every update and repeats across partitions: it serves one statement only.
        let filter = match (change.table.shape, change.rows) {
            (TableKind::Plain, _) => sql!("ctid = ANY (ARRAY(SELECT ctid", from, ")"),
            (_, TargetRows::Keys(key, _))
                if key.iter().all(|column| !column.nullable) || change.table.shape == TableKind::View =>
            {
                let key = Sql::join(key.iter().map(|column| &column.reference), ", ");
                sql!("(", key, ") IN (SELECT ", key, from, " AND ", change.guard)
            }
            (TableKind::Partitioned, _) => {
                let picked = sql!("WITH rowcall_picked AS (SELECT tableoid AS part, ctid AS place", from, " ");
                let filter = sql!(
                    "ctid = ANY (ARRAY(SELECT place FROM rowcall_picked)) AND (tableoid, ctid) IN (TABLE rowcall_picked)"
                );
                return session.execute(sql!(picked, change.statement(&change.table.reference, &filter))).await;
            }
            // A view has no place by which to take some of the rows that meet the guard. Its key tells them apart.
            (TableKind::View | TableKind::Query, _) => change.guard.clone(),
        };
        let is_small = matches!(change.rows, TargetRows::Keys(_, keys) if keys.len() <= HANDFUL);
        let recurs = is_small && change.table.shape == TableKind::Plain;
        session.execute(change.statement(&change.table.reference, &filter).recurring(recurs)).await
    }

    fn as_application(&self) -> Option<&'static str> {
        Some("SET LOCAL rowcall.writing = off")
    }

    /// A physical replica has its primary's system identifier, and a restored dump has another.
    async fn origin(&self, session: &mut Session, origin: DatabaseIdentity) -> Result<DatabaseIdentity> {
        if !session.value(sql!("SELECT has_function_privilege('pg_control_system()', 'EXECUTE')")).await?.is_true() {
            return Ok(origin);
        }
        let name = "SELECT system_identifier || '/' || oid FROM pg_control_system(), pg_database WHERE datname = current_database()";
        Ok(DatabaseIdentity { names: vec![session.value(sql!(name)).await?.to_text().into()], ..origin })
    }

    async fn catalog_stamp(&self, session: &mut Session) -> Result<Vec<Vec<Value>>> {
        session.rows(sql!(catalog::STAMP)).await
    }

    async fn hidden_rows(&self, session: &mut Session, table: &Table, commands: &[&str]) -> Result<Option<Finding>> {
        super::policies::hidden_rows(session, table, commands).await
    }

    /// A sequence that was never used says nothing: the application may number its rows itself.
    async fn next_number(&self, session: &mut Session, table: &Table, column: &Column) -> Result<Option<i64>> {
        let sequence =
            sql!("pg_get_serial_sequence(", Value::text(&table.reference), ", ", Value::text(&column.name), ")");
        let query = sql!(
            "SELECT pg_sequence_last_value(s::regclass) FROM ",
            sequence,
            " s WHERE has_sequence_privilege(s, 'SELECT, USAGE')"
        );
        Ok(session.value(query).await?.as_integer().and_then(|last| last.checked_add(1)))
    }

    fn foreign_keys(&self, table: &Table, parent: &Table) -> Option<Sql> {
        Some(sql!(catalog::FOREIGN_KEYS, table.number?, " AND k.confrelid = ", parent.number?, " ORDER BY 1, c.place"))
    }

    fn parents(&self, table: &Table) -> Option<Sql> {
        Some(sql!(
            "SELECT nspname::text, relname::text FROM pg_constraint JOIN pg_class c ON c.oid = confrelid",
            " JOIN pg_namespace n ON n.oid = relnamespace WHERE conrelid = ",
            table.number?
        ))
    }

    async fn makeup(&self, session: &mut Session, table: &Table) -> Result<Option<TableStructure>> {
        super::makeup::read(session, table).await
    }

    fn unaltered_since(&self, part: &StoragePart, moment: &str) -> Option<Sql> {
        super::makeup::unaltered_since(part, moment)
    }

    async fn open_transactions(&self, session: &mut Session) -> Result<Option<Vec<String>>> {
        super::transactions::open(session).await
    }

    async fn given_rows(&self, session: &mut Session, given: crate::db::GivenRows<'_>) -> Result<Sql> {
        super::given::query(session, given).await
    }

    fn longest_name(&self) -> usize {
        63
    }

    fn sample_type(&self, sample: SampleType) -> Option<&'static str> {
        Some(if sample == SampleType::Binary { "bytea" } else { sample.standard_type() })
    }

    fn locking(&self, select: &Select<'_>, _key: &[Column]) -> Sql {
        sql!(select.to_sql(), SKIP_LOCKED)
    }

    fn lock_holders(&self, table: &TableName) -> Option<Sql> {
        Some(catalog::lock_holders(table))
    }

    fn create_index(&self, table: &Table, column: &str, name: &str) -> String {
        let how = if table.shape == TableKind::Plain { " CONCURRENTLY" } else { "" };
        format!("CREATE INDEX{how} {} ON {} ({column})", self.quote(name), table.reference)
    }
}

/// An array in its text form, to be bound as one value.
pub(super) fn text_array<'a>(values: impl Iterator<Item = &'a Value>) -> Value {
    let mut text = String::from("{");
    for value in values {
        text.push_str(if text.len() == 1 { "" } else { "," });
        match value {
            Value::Null => text.push_str("NULL"),
            Value::Bytes(bytes) => text.extend(["\"\\\\x", &hex::encode(bytes), "\""]),
            _ => {
                let plain = value.to_text();
                match memchr::memchr2(b'\\', b'"', plain.as_bytes()) {
                    Some(_) => text.extend(["\"", &plain.replace('\\', "\\\\").replace('"', "\\\""), "\""]),
                    None => text.extend(["\"", &plain, "\""]),
                }
            }
        }
    }
    Value::text(text + "}")
}
