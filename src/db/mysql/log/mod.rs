//! The binlog of MySQL and MariaDB, followed by GTID.

mod cascade;
mod clause;
mod feed;
#[cfg(any(test, feature = "failpoints"))]
pub(super) mod fuzz;
mod history;
mod json;
mod link;
mod query;
mod rows;
mod schema;
mod statement;
mod stream;
mod table_map;
mod transaction;
mod values;
mod watched;
mod words;
mod xa;

use std::collections::HashMap;

use async_trait::async_trait;

pub use stream::BinlogReader;

use self::schema::CurrentSchema;
use super::catalog;
use super::dialect::Mysql;
use super::grants::{self, Grants};
use crate::db::log::{
    BinlogPoint, ByteReader, GtidSet, LogDialect, LogLag, LogPoint, LogRequirements, LoggedTable, ReplicationNames,
};
use crate::db::{Session, Sql, Table, TableKind, sql};
use crate::model::{Error, FaultKind, Finding, Result, Row, Value};

/// From MariaDB 10.10 on, a collation has a number for each character set.
const HAS_SHARED_COLLATIONS: &str = "SELECT COUNT(*) FROM information_schema.COLLATIONS WHERE ID IS NULL";

/// Each variable that a server may have, the value that it needs, and how to give it that.
const SETTINGS: [(&str, &str, &str); 7] = [
    (
        "log_bin",
        "ON",
        "add `log_bin` and `server_id = 1` under [mysqld] in its option file, and restart it. On Amazon RDS, turn on automated backups",
    ),
    ("binlog_format", "ROW", "run SET GLOBAL binlog_format = 'ROW', and have the application connect anew"),
    ("binlog_row_image", "FULL", "run SET GLOBAL binlog_row_image = 'FULL', and have the application connect anew"),
    ("binlog_row_metadata", "FULL", "run SET GLOBAL binlog_row_metadata = 'FULL'"),
    (
        "binlog_row_value_options",
        "",
        "run SET GLOBAL binlog_row_value_options = '', and have the application connect anew",
    ),
    ("log_bin_compress", "OFF", "run SET GLOBAL log_bin_compress = OFF"),
    (
        "gtid_mode",
        "ON",
        "run SET GLOBAL enforce_gtid_consistency = ON, then SET GLOBAL gtid_mode = OFF_PERMISSIVE, then ON_PERMISSIVE, then ON",
    ),
];

async fn is_mariadb(session: &mut Session) -> Result<bool> {
    Ok(session.value(sql!("SELECT VERSION()").reusable()).await?.to_text().contains("MariaDB"))
}

/// The present file, its size, the databases that alone are logged, and those that are not.
async fn status(session: &mut Session) -> Result<Row> {
    let shown = match session.rows(sql!("SHOW MASTER STATUS")).await {
        // MySQL 8.4 has only this spelling.
        Err(error) if error.to_string().contains("SQL syntax") => session.rows(sql!("SHOW BINARY LOG STATUS")).await,
        shown => shown,
    };
    shown?.pop().ok_or_else(|| Error::setup("the server keeps no binlog; `rowcall check` says how to turn it on"))
}

/// The files that are kept, oldest first, each with its size.
async fn files(session: &mut Session) -> Result<Vec<(String, u64)>> {
    let files = session.rows(sql!("SHOW BINARY LOGS")).await?;
    Ok(files.iter().map(|row| (row[0].to_text().into(), number(&row[1]))).collect())
}

fn number(value: &Value) -> u64 {
    value.to_text().parse().unwrap_or_default()
}

async fn gtids(session: &mut Session, expression: Sql) -> Result<GtidSet> {
    GtidSet::parse(&session.value(sql!("SELECT CAST(", expression, " AS CHAR)")).await?.to_text())
        .ok_or_else(ByteReader::damaged)
}

/// The name of each collation's character set, by its number.
async fn charsets(session: &mut Session) -> Result<HashMap<usize, String>> {
    let collations = match is_mariadb(session).await? && session.value(sql!(HAS_SHARED_COLLATIONS)).await?.is_true() {
        true => "COLLATION_CHARACTER_SET_APPLICABILITY",
        false => "COLLATIONS",
    };
    let rows =
        session.rows(sql!("SELECT ID, CAST(CHARACTER_SET_NAME AS CHAR) FROM information_schema.", collations)).await?;
    Ok(rows.iter().filter_map(|row| Some((row[0].as_integer()? as usize, row[1].to_text().into()))).collect())
}

/// See [`BinlogPoint::server`].
async fn mariadb_id(session: &mut Session) -> Result<Option<u32>> {
    let facts = session.rows(sql!("SELECT VERSION(), @@GLOBAL.server_id").reusable()).await?.concat();
    Ok(facts[0].to_text().contains("MariaDB").then(|| number(&facts[1]) as u32))
}

async fn end(session: &mut Session) -> Result<BinlogPoint> {
    let server = mariadb_id(session).await?;
    let status = status(session).await?;
    let variable = if server.is_some() { "@@GLOBAL.gtid_binlog_pos" } else { "@@GLOBAL.gtid_executed" };
    let gtids = gtids(session, sql!(variable)).await?;
    Ok(BinlogPoint {
        gtids,
        file: status[0].to_text().into(),
        offset: number(&status[1]),
        server,
        ..BinlogPoint::default()
    })
}

async fn beginning(session: &mut Session) -> Result<BinlogPoint> {
    let server = mariadb_id(session).await?;
    let file = files(session).await?.into_iter().next().unwrap_or_default().0;
    let purged = match server {
        Some(_) => sql!("BINLOG_GTID_POS(", Value::text(&file), ", 4)"),
        None => sql!("@@GLOBAL.gtid_purged"),
    };
    Ok(BinlogPoint { gtids: gtids(session, purged).await?, file, server, ..BinlogPoint::default() })
}

async fn variables(session: &mut Session) -> Result<HashMap<String, String>> {
    let names = SETTINGS.iter().map(|(name, ..)| *name).chain([
        "server_id",
        "log_slave_updates",
        "gtid_slave_pos",
        "binlog_expire_logs_seconds",
        "innodb_native_foreign_keys",
    ]);
    let names = Sql::join(names.map(|name| format!("'{name}'")), ", ");
    let rows = session.rows(sql!("SHOW GLOBAL VARIABLES WHERE Variable_name IN (", names, ")")).await?;
    Ok(rows.iter().map(|row| (row[0].to_text().into(), row[1].to_text().into())).collect())
}

/// Why the changes of `table` cannot be read.
async fn objection(session: &mut Session, table: &Table, status: Option<&Row>) -> Result<Option<Finding>> {
    let name = &table.name;
    let schema = table.schema.as_deref().unwrap_or_default();
    let lists = |place: usize| {
        status
            .map(|status| status[place].to_text())
            .filter(|list| !list.is_empty())
            .map(|list| list.split(',').any(|own| own == schema))
    };
    if lists(2) == Some(false) || lists(3) == Some(true) {
        let message = format!(
            "the server's binlog_do_db or binlog_ignore_db leaves {schema} out of the binlog; change that in the server's option file, and restart the server"
        );
        return Ok(Some(Finding::error(message).missing_changes()));
    }
    let kind = sql!(
        "SELECT CAST(TABLE_TYPE AS CHAR) FROM information_schema.TABLES",
        catalog::of(table, "TABLE_SCHEMA", "TABLE_NAME")
    );
    let odd = table
        .columns
        .iter()
        .find(|column| ["COMPRESSED*/", "mariadb-5.3"].iter().any(|mark| column.declared.contains(mark)));
    Ok(match odd {
        _ if table.shape == TableKind::View => Some(format!("{name} is a view, so its changes are not in the binlog")),
        Some(column) => Some(format!(
            "{name}.{} ({}) is logged in a form that rowcall cannot read; use `source = shadow`",
            column.name, column.declared
        )),
        None if session.value(kind).await?.to_text() == "SYSTEM VERSIONED" => Some(format!(
            "{name} is system-versioned, so the binlog has its history among its rows; use `source = shadow`"
        )),
        None => None,
    }
    .map(Finding::error))
}

/// What is to be said of the foreign keys that change the rows of `tables`, on a server that does not log that.
fn cascades(catalog: &CurrentSchema, tables: &[LoggedTable]) -> Vec<Finding> {
    let is_watched =
        |link: &&link::TrackedForeignKey| tables.iter().any(|table| table.name.eq_ignore_ascii_case(&link.child.table));
    let note = |link: &link::TrackedForeignKey| {
        Finding::note(format!(
            "the server does not log what a foreign key does to {child}, so deleting a row of {}, or changing its key, may make {child} suspect. MySQL logs it from 9.6 on",
            link.parent.table,
            child = link.child.table
        ))
    };
    catalog.schema.links.iter().filter(is_watched).map(note).collect()
}

fn hidden_keys(table: &words::QualifiedName) -> Finding {
    Finding::warning(format!(
        "this user may not see the foreign keys of {}, so what cascades through them can only be guessed; grant it SELECT on {}",
        table.table,
        Table::new(&Mysql, Some(&table.schema), &table.table).reference
    ))
}

/// None where the server logs what cascades.
async fn unlogged_keys(
    session: &mut Session,
    needs: &LogRequirements<'_>,
) -> Result<Option<(CurrentSchema, Vec<LoggedTable>)>> {
    if variables(session).await?.get("innodb_native_foreign_keys").is_some_and(|value| value == "OFF") {
        return Ok(None);
    }
    let tables = Vec::from_iter(needs.tables.iter().map(|(table, _)| LoggedTable::of(table)));
    Ok(Some((CurrentSchema::read_links(session, &tables).await?, tables)))
}

#[async_trait]
impl LogDialect for Mysql {
    async fn database(&self, session: &mut Session) -> Result<String> {
        Ok(session.dialect().current_schema(session).await?.unwrap_or_default())
    }

    async fn tables_in(&self, session: &mut Session, schema: &str) -> Result<Vec<String>> {
        let query = "SELECT CAST(TABLE_NAME AS CHAR) FROM information_schema.TABLES WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') AND TABLE_SCHEMA = ";
        Ok(session
            .rows(sql!(query, Value::text(schema), " ORDER BY 1"))
            .await?
            .iter()
            .map(|row| row[0].to_text().into())
            .collect())
    }

    async fn obstacles(&self, session: &mut Session, needs: &LogRequirements<'_>) -> Result<Vec<Finding>> {
        let found = variables(session).await?;
        let mut findings = Vec::new();
        let has = |name: &str, value: &str| found.get(name).is_some_and(|own| own == value);
        for (name, needed, mend) in SETTINGS {
            let Some(value) = found.get(name).filter(|value| *value != needed) else { continue };
            let message = format!("the server has {name} = {value}; {mend}");
            findings.push(match name {
                "log_bin" => Finding::error(message).missing_changes(),
                _ => Finding::error(format!(
                    "{message}. Keep `{name} = {needed}` in its option file, or in Amazon RDS's parameter group"
                )),
            });
        }
        if has("log_slave_updates", "OFF") && found.get("gtid_slave_pos").is_some_and(|replayed| !replayed.is_empty()) {
            findings.push(Finding::warning("this server has been a replica, and logs none of what it replays; if it still is one, add `log_slave_updates` to its option file"));
        }
        if has("server_id", &needs.names.server_id.to_string()) {
            findings.push(Finding::error("`log.server-id` is the server's own; choose another"));
        }
        let status = match status(session).await {
            Err(error) if error.fault != FaultKind::Setup => return Err(error),
            status => status.ok(),
        };
        let own = Grants::of(session, None).await?;
        let anywhere = Table::new(&Mysql, Some(""), "");
        if status.is_none() && has("log_bin", "ON") || own.allow("SLAVE", &anywhere) == Some(false) {
            let account = grants::current_account(session).await?.as_ref().map(grants::quoted).unwrap_or_default();
            findings.push(Finding::error(format!(
                "this user may not read the binlog; run GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {account}"
            )));
        }
        for (table, _) in &needs.tables {
            findings.extend(objection(session, table, status.as_ref()).await?);
        }
        let keys = unlogged_keys(session, needs).await?;
        findings.extend(keys.iter().flat_map(|(catalog, _)| &catalog.hidden).map(hidden_keys));
        if status.is_some_and(|status| status[2..4].iter().any(|list| !list.to_text().is_empty())) {
            findings.push(Finding::warning("the server's binlog_do_db or binlog_ignore_db leaves out each ALTER, DROP and TRUNCATE whose session uses such a database, whichever table it names; remove that from its option file, or have migrations USE the table's own database"));
        }
        Ok(findings)
    }

    async fn costs(&self, session: &mut Session, needs: &LogRequirements<'_>, _: &[String]) -> Result<Vec<Finding>> {
        let hours =
            variables(session).await?.get("binlog_expire_logs_seconds").and_then(|seconds| seconds.parse::<u64>().ok());
        let kept = hours
            .filter(|seconds| *seconds > 0)
            .map_or("when it is told to".into(), |seconds| format!("after {} hours", seconds / 3600));
        let mut findings = vec![Finding::note(format!(
            "the server purges its binlog {kept}, even if rowcall has not read it yet, in which case rowcall reports a gap. On Amazon RDS, set how long it is kept with CALL mysql.rds_set_configuration('binlog retention hours', 168)"
        ))];
        if let Some((catalog, tables)) = unlogged_keys(session, needs).await? {
            findings.extend(cascades(&catalog, &tables));
        }
        Ok(findings)
    }

    async fn end(&self, session: &mut Session) -> Result<LogPoint> {
        end(session).await.map(LogPoint::Binlog)
    }

    async fn beginning(&self, session: &mut Session, _: &ReplicationNames) -> Result<Result<LogPoint, String>> {
        Ok(Ok(LogPoint::Binlog(beginning(session).await?)))
    }

    async fn starting_at(&self, session: &mut Session, point: LogPoint, tables: &[LoggedTable]) -> Result<LogPoint> {
        let LogPoint::Binlog(mut point) = point else { return Err(ByteReader::damaged()) };
        history::find_witness(session, &mut point).await?;
        point.schema = CurrentSchema::read(session, tables).await?.schema.encode();
        Ok(LogPoint::Binlog(point))
    }

    async fn continues(&self, session: &mut Session, point: &LogPoint) -> Result<bool> {
        let LogPoint::Binlog(point) = point else { return Ok(false) };
        history::continues(session, point).await
    }

    fn keeps_place(&self) -> bool {
        false
    }

    async fn lag(&self, session: &mut Session, _: &ReplicationNames, point: &LogPoint) -> Result<LogLag> {
        let (LogPoint::Binlog(own), files) = (point, files(session).await?) else { return Ok(LogLag::default()) };
        let total = |files: &[(String, u64)]| files.iter().map(|(_, size)| size).sum::<u64>();
        let behind = match files.iter().position(|(name, _)| *name == own.file) {
            _ if point.covers(&self.end(session).await?) => 0,
            Some(place) => total(&files[place..]).saturating_sub(own.offset),
            None => total(&files),
        };
        Ok(LogLag { behind, retained: total(&files), limit: None })
    }

    async fn is_visible(&self, session: &mut Session, point: &LogPoint, _: &[u32]) -> Result<bool> {
        let LogPoint::Binlog(own) = point else { return Ok(false) };
        if !is_mariadb(session).await? {
            return Ok(self.end(session).await?.covers(point));
        }
        // The last transaction that the engine has committed. A point from another server is ahead of the present file.
        let committed = session.rows(sql!("SHOW STATUS LIKE 'Binlog_snapshot_%'")).await?;
        let [file, offset] = [0, 1].map(|place| committed.get(place).map_or(&Value::Null, |row| &row[1]));
        Ok(file.to_text() != own.file
            || number(offset) >= own.offset
            || number(offset) >= number(&status(session).await?[1]))
    }
}
