use async_trait::async_trait;

use super::catalog;
use super::members::rank;
use super::server::{LOGS_STATEMENTS, statement_logging};
use crate::db::ddl::Ddl;
use crate::db::dialect::{RESULT, equals};
use crate::db::keys::{HANDFUL, alternatives, groups_of, list_of, ranges_of};
use crate::db::lexer::{QuotingRules, Token};
use crate::db::log::LogDialect;
use crate::db::mirror::CopyDialect;
use crate::db::sample::SampleType;
use crate::db::{
    AutoFill, Column, ColumnKind, DatabaseIdentity, Dialect, RowWrite, Select, Session, Sql, Table, TargetRows,
    WriteAction, sql,
};
use crate::model::makeup::TableStructure;
use crate::model::{Key, Result, TableName, Value};

#[derive(Debug)]
pub struct Mysql;

#[async_trait]
impl Dialect for Mysql {
    fn name(&self) -> &'static str {
        "mysql"
    }

    async fn describe(&self, session: &mut Session, name: &TableName) -> Result<Option<Table>> {
        catalog::describe(session, name).await
    }

    async fn tables(&self, session: &mut Session) -> Result<Vec<Vec<Value>>> {
        session.rows(sql!(catalog::TABLES)).await
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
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
        QuotingRules { mysql: true, ..QuotingRules::default() }
    }

    async fn current_schema(&self, session: &mut Session) -> Result<Option<String>> {
        Ok(Some(session.value(sql!("SELECT CAST(DATABASE() AS CHAR)")).await?.to_text().into()))
    }

    /// A derived table's ORDER BY counts only if it has a LIMIT.
    fn derived(&self, query: &str, limit: Option<usize>) -> Option<String> {
        let mut depth = 0;
        let has_limit = self.lexis().tokens(query).into_iter().any(|token| {
            depth += i32::from(token == Token::Symbol("(")) - i32::from(token == Token::Symbol(")"));
            depth == 0 && (token.is_word("LIMIT") || token.is_word("FETCH"))
        });
        let limit = if has_limit { String::new() } else { format!(" LIMIT {}", limit.unwrap_or(usize::MAX / 2)) };
        Some(format!("({query}\n{limit}) {RESULT}"))
    }

    /// In hexadecimal if it has a backslash, whose meaning depends on the SQL mode.
    fn literal(&self, text: &str) -> String {
        if text.contains('\\') {
            return format!("_utf8mb4 x'{}'", hex::encode(text));
        }
        format!("'{}'", text.replace('\'', "''"))
    }

    fn bound(&self, column: &Column, value: &Value) -> Sql {
        match (epoch_seconds(column, value), value) {
            (Some(seconds), _) => sql!("FROM_UNIXTIME(CAST(", Value::text(seconds), " AS DECIMAL(20,6)))"),
            (_, Value::Integer(_)) => Sql::bound(value),
            _ => column.bind(value),
        }
    }

    async fn given_rows(&self, session: &mut Session, given: crate::db::GivenRows<'_>) -> Result<Sql> {
        super::given::query(session, given).await
    }

    fn in_upper_case(&self, column: &Column) -> String {
        format!("UPPER(TRIM({}))", column.reference)
    }

    fn up_to(&self, column: &Column, value: &Value) -> Sql {
        if let Some(rank) = rank(column, value) {
            return sql!(column.reference, " + 0 <= ", rank);
        }
        match epoch_seconds(column, value) {
            Some(seconds) => sql!(format!(
                "{} <= FROM_UNIXTIME({seconds}) + INTERVAL 1 HOUR AND {} <= {seconds}",
                column.reference, column.read
            )),
            None => sql!(column.reference, " <= ", column.bind(value)),
        }
    }

    fn equals(&self, column: &Column, value: &Value) -> Sql {
        let Some(seconds) = epoch_seconds(column, value) else {
            return equals(self, column, value);
        };
        // A local time is ambiguous when the clocks go back: the range finds the row, the seconds decide.
        let local = format!("FROM_UNIXTIME({seconds})");
        sql!(format!(
            "{} BETWEEN {local} - INTERVAL 1 HOUR AND {local} + INTERVAL 1 HOUR AND {} = {seconds}",
            column.reference, column.read
        ))
    }

    fn identical(&self, column: &Column, value: &Value) -> Sql {
        match (column.kind, value) {
            (ColumnKind::Text, Value::Text(_)) => {
                sql!("CAST(CONVERT(", column.read, " USING utf8mb4) AS BINARY) = CAST(", value, " AS BINARY)")
            }
            (ColumnKind::Recoded, Value::Text(_) | Value::BadText(_) | Value::OneWayText(_)) => {
                let charset = column.charset.as_ref().map(|charset| &charset.name);
                let stored = sql!("CONVERT(", column.bind(value), " USING ", charset, ")");
                sql!("CAST(", column.reference, " AS BINARY) = CAST(", stored, " AS BINARY)")
            }
            _ => self.equals(column, value),
        }
    }

    fn above(&self, column: &Column, value: &Value) -> Sql {
        if let Some(rank) = rank(column, value) {
            return sql!(column.reference, " + 0 > ", rank);
        }
        match epoch_seconds(column, value) {
            Some(seconds) => sql!(format!(
                "{} > FROM_UNIXTIME({seconds}) - INTERVAL 1 HOUR AND {} > {seconds}",
                column.reference, column.read
            )),
            None => sql!(column.reference, " > ", column.bind(value)),
        }
    }

    fn length_of(&self, column: &Column) -> Option<String> {
        let can_be_long = ["text", "blob", "json"].iter().any(|kind| column.declared.to_lowercase().contains(kind));
        can_be_long.then(|| format!("LENGTH({})", column.reference))
    }

    fn keys_per_statement(&self, key: &[Column]) -> usize {
        if matches!(key, [Column { kind: ColumnKind::Integer, .. }]) { 5000 } else { 2000 / key.len() + 1 }
    }

    fn keys_in(&self, key: &[Column], keys: &[Key]) -> Sql {
        let grouped = || groups_of(self, key, keys, |last, keys| self.keys_in(last, keys));
        ranges_of(key, keys).or_else(grouped).unwrap_or_else(|| each_of(key, keys))
    }

    async fn change(&self, session: &mut Session, change: &RowWrite<'_>) -> Result<u64> {
        Ok(self.lock_and_change(session, change).await?.1)
    }

    /// An UPDATE cannot pass over locked rows, and one by status deadlocks with the application:
    /// lock by key first, then write by key.
    async fn lock_and_change(&self, session: &mut Session, change: &RowWrite<'_>) -> Result<(Option<u64>, u64)> {
        let TargetRows::Keys(key, _) = change.rows else {
            return Ok((None, session.execute(change.statement(&change.table.reference, &change.selection())).await?));
        };
        let locked = session.lock_keys(change, key).await?;
        let count = Some(locked.len() as u64);
        if locked.is_empty() {
            return Ok((count, 0));
        }

        // The row behind a range is locked too, so a range stops before a row that is rowcall's already.
        let (inner, ends) = if key == change.table.primary_key { before_another(locked) } else { (Vec::new(), locked) };
        let parts = [(!inner.is_empty()).then(|| self.keys_in(key, &inner)), Some(each_of(key, &ends))];
        let table = by_key(change.table, key);
        let mut changed = 0;
        for filter in parts.into_iter().flatten().map(|keys| sql!(keys, " AND ", change.guard)) {
            let statement = match change.action {
                // Only this form of DELETE takes an index hint.
                WriteAction::Delete => sql!("DELETE ", change.table.reference, " FROM ", table, " WHERE ", filter),
                WriteAction::Set(..) => change.statement(&table, &filter),
            };
            changed += session.execute(statement).await?;
        }
        Ok((count, changed))
    }

    fn locking(&self, select: &Select<'_>, key: &[Column]) -> Sql {
        sql!(select.to_sql_from(&by_key(select.table, key)), " FOR UPDATE SKIP LOCKED")
    }

    /// InnoDB tells which transactions have locked rows, and not in which table.
    fn lock_holders(&self, _table: &TableName) -> Option<Sql> {
        Some(sql!(
            "SELECT CONCAT('connection ', p.id, ' (user ', p.user, ', from ', p.host, ')')
             FROM information_schema.innodb_trx t JOIN information_schema.processlist p ON p.id = t.trx_mysql_thread_id
             WHERE t.trx_rows_locked > 0 AND p.id <> CONNECTION_ID() AND (p.db IS NULL OR p.db = DATABASE())
             ORDER BY t.trx_started LIMIT 3"
        ))
    }

    fn as_application(&self) -> Option<&'static str> {
        Some("SET @rowcall_writing = NULL")
    }

    fn sample_type(&self, sample: SampleType) -> Option<&'static str> {
        match sample {
            SampleType::Single => Some("FLOAT"),
            SampleType::Timestamp => Some("DATETIME(6)"),
            SampleType::Text => Some("VARCHAR(40) CHARACTER SET utf8mb4"),
            SampleType::Boolean | SampleType::Zoned => None,
            _ => Some(sample.standard_type()),
        }
    }

    async fn refuses_writes(&self, session: &mut Session) -> Result<Option<String>> {
        Ok(statement_logging(&session.value(sql!("SELECT ", LOGS_STATEMENTS).reusable()).await?))
    }

    /// Reading the catalog itself would open every table on MariaDB.
    /// A replica is known by the transactions that it has replayed, or else by taking over the address.
    async fn origin(&self, session: &mut Session, mut origin: DatabaseIdentity) -> Result<DatabaseIdentity> {
        let own =
            session.rows(sql!("SELECT DATABASE(), VERSION(), CONCAT(@@hostname, ':', @@port, ':', @@datadir)")).await?;
        let [database, version, place] = [0, 1, 2].map(|column| own[0][column].to_text());
        let is_mariadb = version.contains("MariaDB");
        let ids =
            if is_mariadb { "@@server_id, @@GLOBAL.gtid_slave_pos" } else { "@@server_uuid, @@GLOBAL.gtid_executed" };
        let ids = session.rows(sql!("SELECT ", ids)).await?;
        let within = |server: &str| format!("{}/{database}", server.trim());
        let server_of = |gtid: &str| {
            if is_mariadb { gtid.split('-').nth(1) } else { gtid.split_once(':').map(|parts| parts.0) }.map(within)
        };
        origin.follows = ids[0][1].to_text().split(',').filter_map(server_of).collect();
        origin.id = Some(within(&ids[0][0].to_text()));
        origin.names.extend(if is_mariadb { Some(within(&place)) } else { origin.id.clone() });
        Ok(origin)
    }

    async fn catalog_stamp(&self, session: &mut Session) -> Result<Vec<Vec<Value>>> {
        let statements = "alter_table create_table drop_table rename_table truncate create_trigger drop_trigger drop_user rename_user grant revoke revoke_all";
        let names = Sql::join(statements.split(' ').map(|statement| format!("'Com_{statement}'")), ", ");
        session.rows(sql!("SHOW GLOBAL STATUS WHERE Variable_name IN (", names, ")")).await
    }

    async fn next_number(&self, session: &mut Session, table: &Table, column: &Column) -> Result<Option<i64>> {
        if column.automatic != AutoFill::Numbered {
            return Ok(None);
        }
        let query = sql!(
            "SELECT AUTO_INCREMENT FROM information_schema.TABLES",
            catalog::of(table, "TABLE_SCHEMA", "TABLE_NAME")
        );
        Ok(session.value(query).await?.as_integer())
    }

    fn foreign_keys(&self, table: &Table, parent: &Table) -> Option<Sql> {
        Some(sql!(
            "SELECT CAST(CONSTRAINT_NAME AS CHAR), CAST(COLUMN_NAME AS CHAR), CAST(REFERENCED_COLUMN_NAME AS CHAR) FROM information_schema.KEY_COLUMN_USAGE",
            catalog::of(table, "TABLE_SCHEMA", "TABLE_NAME"),
            " AND REFERENCED_TABLE_SCHEMA = ",
            Value::text(parent.schema.as_deref()?),
            " AND REFERENCED_TABLE_NAME = ",
            Value::text(&parent.name),
            " ORDER BY 1, ORDINAL_POSITION"
        ))
    }

    fn parents(&self, table: &Table) -> Option<Sql> {
        Some(sql!(
            "SELECT CAST(UNIQUE_CONSTRAINT_SCHEMA AS CHAR), CAST(REFERENCED_TABLE_NAME AS CHAR) FROM information_schema.REFERENTIAL_CONSTRAINTS",
            catalog::of(table, "CONSTRAINT_SCHEMA", "TABLE_NAME")
        ))
    }

    /// MariaDB's JSON is LONGTEXT with a check.
    async fn disguised_json(&self, session: &mut Session, table: &Table) -> Result<Vec<String>> {
        let texts = Vec::from_iter(table.columns.iter().filter(|column| column.declared == "longtext"));
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let shown = session.rows(sql!("SHOW CREATE TABLE ", table.reference)).await?;
        let definition = shown.first().and_then(|row| row.get(1)?.as_bytes()).unwrap_or_default();
        let definition = String::from_utf8_lossy(definition);
        let checked = texts.into_iter().filter(|column| definition.contains(&format!("json_valid({})", column.quoted)));
        Ok(checked.map(|column| column.name.clone()).collect())
    }

    async fn makeup(&self, session: &mut Session, table: &Table) -> Result<Option<TableStructure>> {
        super::makeup::read(session, table).await
    }

    async fn open_transactions(&self, session: &mut Session) -> Result<Option<Vec<String>>> {
        super::transactions::open(session).await
    }

    fn longest_name(&self) -> usize {
        64
    }

    fn keyless_drawback(&self) -> Option<&'static str> {
        Some(
            "rowcall cannot skip locked rows here, so one delays the whole trigger and can deadlock with the application",
        )
    }
}

/// Parts many keys into those that the next whole number follows, and the others.
fn before_another(keys: Vec<Key>) -> (Vec<Key>, Vec<Key>) {
    let is_many = keys.len() > HANDFUL;
    let mut inner = Vec::new();
    let mut ends = Vec::new();
    let mut keys = keys.into_iter().peekable();
    while let Some(key) = keys.next() {
        let is_followed = match (key.0.split_last(), keys.peek().and_then(|next| next.0.split_last())) {
            (Some((Value::Integer(own), shared)), Some((Value::Integer(next), theirs))) => {
                own.checked_add(1) == Some(*next) && shared == theirs
            }
            _ => false,
        };
        if is_many && is_followed { inner.push(key) } else { ends.push(key) }
    }
    (inner, ends)
}

fn each_of(key: &[Column], keys: &[Key]) -> Sql {
    match key {
        [column] if column.kind != ColumnKind::Epoch && keys.iter().all(|key| key.0[0] != Value::Null) => {
            list_of(column, keys)
        }
        _ => groups_of(&Mysql, key, keys, each_of).unwrap_or_else(|| alternatives(&Mysql, key, keys)),
    }
}

/// The table, with a hint against any scan that would meet other rows' locks.
fn by_key(table: &Table, key: &[Column]) -> String {
    let hint = if key == table.primary_key { " FORCE INDEX (PRIMARY)" } else { "" };
    format!("{}{hint}", table.reference)
}

pub(super) fn epoch_seconds(column: &Column, value: &Value) -> Option<String> {
    let instant: jiff::Timestamp = (column.kind == ColumnKind::Epoch).then(|| value.to_text().parse().ok())??;
    Some(format!("{}.{:06}", instant.as_second(), instant.subsec_microsecond()))
}
