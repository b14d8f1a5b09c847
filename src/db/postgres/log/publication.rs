//! The publication, and the replica identities without which it fails the application's writes.

use crate::db::ddl::Step;
use crate::db::log::{Names, Needs};
use crate::db::{Column, Session, Shape, Sql, Table, sql};
use crate::model::{Event, Finding, Result, Value};

/// The comment by which `install` knows its own.
const MARK: &str = "rowcall";

/// For each partition, or the table itself: its name, its kind, whether all columns are its replica identity, and
/// else which are.
const IDENTITIES: &str = "
SELECT c.oid::regclass::text, c.relkind::text || c.relpersistence::text, c.relreplident = 'f',
       (SELECT json_agg(a.attname)::text FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
        WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
          AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END),
       c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
       current_setting('server_version_num')::int >= 180000
           AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)
FROM pg_class c WHERE c.relkind <> 'p' AND c.oid IN (SELECT relid FROM pg_partition_tree(";

pub struct Publication {
    is_own: bool,
    /// Its row of the catalog, whose columns differ by version.
    facts: serde_json::Value,
    /// The OIDs of the tables of which it has every row and column.
    tables: Vec<i64>,
    /// Differs once it is altered, or a table has left it and come back.
    version: String,
}

fn operations(needs: &Needs<'_>) -> Vec<&'static str> {
    let all = Event::ALL.into_iter().filter(|event| needs.events.contains(event)).chain([Event::Truncate]);
    all.map(Event::name).collect()
}

fn changes_rows(needs: &Needs<'_>) -> bool {
    needs.events.iter().any(|event| matches!(event, Event::Update | Event::Delete))
}

impl Publication {
    pub async fn find(session: &mut Session, names: &Names) -> Result<Option<Self>> {
        let name = Value::text(&names.publication);
        let query = "SELECT (to_jsonb(p) - 'oid')::text, obj_description(oid, 'pg_publication'),
             xmin::text || ARRAY(SELECT r.oid FROM pg_publication_rel r WHERE prpubid = p.oid ORDER BY 1)::text
             FROM pg_publication p WHERE pubname::text = ";
        let Some(row) = session.rows(sql!(query, name)).await?.pop() else { return Ok(None) };
        let tables = sql!(
            "SELECT c.oid::bigint FROM pg_publication_tables t JOIN pg_namespace n ON n.nspname = t.schemaname
             JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename
             WHERE NOT EXISTS (SELECT FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
                 WHERE p.pubname = t.pubname AND r.prrelid = c.oid AND COALESCE(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
             AND t.pubname::text = ",
            name
        );
        Ok(Some(Self {
            is_own: row[1].to_text() == MARK,
            version: row[2].to_text().into(),
            facts: serde_json::from_str(&row[0].to_text()).unwrap_or_default(),
            tables: session.rows(tables).await?.concat().iter().filter_map(Value::as_integer).collect(),
        }))
    }

    /// In words.
    pub fn lacks(&self, needs: &Needs<'_>) -> Vec<String> {
        let is_in = |table: &Table| table.number.is_some_and(|number| self.tables.contains(&number));
        let tables =
            needs.tables.iter().filter(|(table, _)| !is_in(table)).map(|(table, _)| format!("all of {}", table.name));
        let operations = operations(needs).into_iter().filter(|name| self.facts[format!("pub{name}")] != true);
        tables.chain(operations.map(|name| format!("each {name}"))).collect()
    }

    pub fn into_filter(mut self) -> (String, String) {
        self.tables.sort_unstable();
        (format!("{} {:?}", self.facts, self.tables), self.version)
    }

    pub fn removal(&self, names: &Names) -> Option<Step> {
        self.is_own.then(|| Step::lasting(format!("DROP PUBLICATION \"{}\"", names.publication)))
    }
}

/// The statements that give the publication what is needed. One of the DBA's own is never altered.
pub async fn steps(
    session: &mut Session,
    found: Option<&Publication>,
    needs: &Needs<'_>,
) -> Result<Result<Vec<Step>, String>> {
    let (name, version) = (&needs.names.publication, super::version(session).await?);
    let only = |table: &Table| format!("{}{}", if table.shape == Shape::Plain { "ONLY " } else { "" }, table.reference);
    let tables = Vec::from_iter(needs.tables.iter().map(|(table, _)| only(table))).join(", ");
    let mut options = format!("publish = '{}'", operations(needs).join(", "));
    options.extend((version >= 13).then_some(", publish_via_partition_root = true"));
    // Without it, 18 refuses updates where such a column is part of the replica identity.
    options.extend((version >= 18).then_some(", publish_generated_columns = stored"));
    let published =
        |found: &Publication| Event::ALL.iter().filter(|event| found.facts[format!("pub{event}")] == true).count();
    Ok(Ok(match found {
        None => vec![
            Step::new(
                format!("CREATE PUBLICATION \"{name}\" FOR TABLE {tables} WITH ({options})"),
                format!("DROP PUBLICATION \"{name}\""),
            ),
            Step::harmless(format!("COMMENT ON PUBLICATION \"{name}\" IS '{MARK}'")),
        ],
        Some(found) if !found.is_own => match found.lacks(needs).join(", ") {
            lacking if lacking.is_empty() => Vec::new(),
            lacking => {
                return Ok(Err(format!(
                    "the publication {name} is not rowcall's, and does not publish {lacking}; alter it, or name another in `log.publication`"
                )));
            }
        },
        Some(found)
            if found.lacks(needs).is_empty()
                && found.tables.len() == needs.tables.len()
                && published(found) + 1 == operations(needs).len() =>
        {
            Vec::new()
        }
        Some(_) => vec![
            Step::lasting(format!("ALTER PUBLICATION \"{name}\" SET TABLE {tables}")),
            Step::lasting(format!("ALTER PUBLICATION \"{name}\" SET ({options})")),
        ],
    }))
}

async fn identities(session: &mut Session, table: &Table) -> Result<Vec<Vec<Value>>> {
    let number = table.number.unwrap_or_default();
    session.rows(sql!(IDENTITIES, number, "::oid) UNION SELECT ", number, "::oid)")).await
}

/// Why `table` cannot be published, or its changes would lack the old values of `compared`.
pub async fn objections(
    session: &mut Session,
    needs: &Needs<'_>,
    table: &Table,
    compared: &[Column],
) -> Result<Vec<Finding>> {
    let objection = |row: &Vec<Value>| {
        let (name, is_full) = (row[0].to_text(), row[2].is_true());
        let identity: Vec<String> = serde_json::from_str(&row[3].to_text()).unwrap_or_default();
        let unlogged = compared.iter().find(|column| !identity.contains(&column.name));
        let full = format!("ALTER TABLE {name} REPLICA IDENTITY FULL");
        Some(match () {
            () if row[1].to_text() != "rp" => {
                format!("{name} is a view, a foreign table or unlogged, so its changes are not in the log")
            }
            () if row[4].is_true() => {
                format!(
                    "other tables inherit from {name}, and the log tells their changes as their own; list those in `table`, and leave {name} out"
                )
            }
            () if !changes_rows(needs) => return None,
            () if is_full && row[5].is_true() => format!(
                "once it is published, the application's UPDATE and DELETE on {name} fail, as its replica identity has a virtual column; run ALTER TABLE {name} REPLICA IDENTITY DEFAULT"
            ),
            () if is_full => return None,
            () if identity.is_empty() => format!(
                "once it is published, the application's UPDATE and DELETE on {name} fail, as it has no replica identity; give it a primary key that is not deferrable, or run {full}"
            ),
            () => format!(
                "the log lacks the old values of {name}.{}, which this trigger goes by; run {full}",
                unlogged?.name
            ),
        })
    };
    Ok(identities(session, table).await?.iter().filter_map(objection).map(Finding::error).collect())
}

/// Offers the replica identity that no migration can take away.
pub async fn offer_full(session: &mut Session, needs: &Needs<'_>) -> Result<Option<Finding>> {
    let mut by_key = Vec::new();
    for (table, _) in needs.tables.iter().filter(|_| changes_rows(needs)) {
        let rows = identities(session, table).await?.into_iter().filter(|row| !row[2].is_true());
        by_key.extend(rows.map(|row| sql!("ALTER TABLE ", row[0].to_text().into_owned(), " REPLICA IDENTITY FULL")));
    }
    let more = if by_key.len() > 3 { format!(", and so on for {} more", by_key.len() - 3) } else { String::new() };
    Ok((!by_key.is_empty()).then(|| {
        Finding::note(format!(
            "if a migration drops a table's primary key, the application's UPDATE and DELETE on it fail while it is published. To prevent that, and to get old values, at the cost of more WAL, run {}{more}",
            Sql::join(by_key.iter().take(3), "; ").text()
        ))
    }))
}
