//! Logical replication: a slot, a publication, and pgoutput.

mod pgoutput;
mod publication;
mod stream;
mod wire;

use std::time::{Duration, Instant};

use async_trait::async_trait;

pub use stream::Slot;

use super::Postgres;
use crate::db::ddl::Step;
use crate::db::log::{Lag, Log, Names, Needs, Point, Steps};
use crate::db::{Session, Sql, sql};
use crate::model::{Error, Finding, Result, Value};
use publication::Publication;

const END: &str = "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";

const SETTINGS: &str = "
SELECT current_setting('wal_level'), quote_ident(session_user),
       EXISTS (SELECT FROM pg_roles WHERE rolname = session_user AND (rolsuper OR rolreplication)
               OR rolname = 'rds_replication' AND pg_has_role(session_user, oid, 'MEMBER')),
       current_setting('max_wal_senders')::int > 0,
       current_setting('max_replication_slots')::int > (SELECT count(*) FROM pg_replication_slots WHERE slot_name::text <> ";

const TABLES: &str = "
SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND NOT relispartition
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') AND nspname::text = ";

/// A slot as the catalog has it.
struct Found {
    /// Whether it is one of pgoutput's in this database.
    is_usable: bool,
    is_lost: bool,
    confirmed: u64,
    retained: u64,
    /// The application that reads it, if that is another than this session's.
    stranger: Option<String>,
}

fn number(value: &Value) -> u64 {
    value.as_integer().unwrap_or_default().unsigned_abs()
}

async fn version(session: &mut Session) -> Result<u64> {
    Ok(number(&session.value(sql!("SELECT current_setting('server_version_num')::int / 10000")).await?))
}

async fn find_slot(session: &mut Session, names: &Names) -> Result<Option<Found>> {
    let query = sql!(
        "SELECT plugin = 'pgoutput' AND database = current_database(), to_jsonb(s) ->> 'wal_status' = 'lost',
         (confirmed_flush_lsn - '0/0')::bigint, greatest(0, ",
        END,
        " - restart_lsn)::bigint, (SELECT application_name FROM pg_stat_activity
         WHERE pid = active_pid AND backend_type IS DISTINCT FROM 'client backend' AND application_name <> current_setting('application_name'))
         FROM pg_replication_slots s WHERE slot_name::text = ",
        Value::text(&names.slot)
    );
    Ok(session.rows(query).await?.pop().map(|row| Found {
        is_usable: row[0].is_true(),
        is_lost: row[1].is_true(),
        confirmed: number(&row[2]),
        retained: number(&row[3]),
        stranger: row[4].as_text().map(String::from),
    }))
}

fn drop_slot(names: &Names) -> Step {
    Step::lasting(format!("SELECT pg_drop_replication_slot('{}')", names.slot))
}

#[async_trait]
impl Log for Postgres {
    async fn database(&self, session: &mut Session) -> Result<String> {
        Ok(session.value(sql!("SELECT current_database()::text")).await?.to_text().into())
    }

    async fn tables_in(&self, session: &mut Session, schema: &str) -> Result<Vec<String>> {
        let names = session.rows(sql!(TABLES, Value::text(schema), " ORDER BY 1")).await?;
        Ok(names.iter().map(|row| row[0].to_text().into()).collect())
    }

    async fn obstacles(&self, session: &mut Session, needs: &Needs<'_>) -> Result<Vec<Finding>> {
        let slot = &needs.names.slot;
        let facts = session.rows(sql!(SETTINGS, Value::text(slot), ")")).await?.concat();
        let (level, user, found) = (facts[0].to_text(), facts[1].to_text(), find_slot(session, needs.names).await?);
        let stranger = found.as_ref().and_then(|found| found.stranger.as_deref());
        let all = [
            (
                level != "logical",
                format!(
                    "the server has wal_level = {level}; run ALTER SYSTEM SET wal_level = logical and restart it. On Amazon RDS, set rds.logical_replication = 1 in the parameter group and reboot"
                ),
            ),
            (
                !facts[2].is_true(),
                format!(
                    "this user may not read the log; run ALTER ROLE {user} REPLICATION. On Amazon RDS, run GRANT rds_replication TO {user}"
                ),
            ),
            (
                !facts[3].is_true(),
                "the server has max_wal_senders = 0; run ALTER SYSTEM SET max_wal_senders = 10 and restart it".into(),
            ),
            (
                !facts[4].is_true(),
                "all of the server's slots are taken; drop one, or raise max_replication_slots and restart it".into(),
            ),
            (
                found.as_ref().is_some_and(|found| !found.is_usable),
                format!("the slot {slot} belongs to another database or plugin; name another in `log.slot`"),
            ),
            (
                stranger.is_some(),
                format!(
                    "another program ({}) is reading the slot {slot}; stop it, or name another in `log.slot`",
                    stranger.unwrap_or_default()
                ),
            ),
        ];
        let mut findings =
            Vec::from_iter(all.into_iter().filter(|(is_so, _)| *is_so).map(|(_, message)| Finding::error(message)));
        for (table, compared) in &needs.tables {
            findings.extend(publication::objections(session, needs, table, compared).await?);
        }
        Ok(findings)
    }

    async fn drift(&self, session: &mut Session, needs: &Needs<'_>) -> Result<Vec<Finding>> {
        let name = &needs.names.publication;
        let message = match Publication::find(session, needs.names).await?.map(|found| found.lacks(needs).join(", ")) {
            None => format!("the publication {name} is gone"),
            Some(lacking) if lacking.is_empty() => return Ok(Vec::new()),
            Some(lacking) => format!("the publication {name} does not publish {lacking}"),
        };
        Ok(vec![Finding::error(message).missing_changes().drift()])
    }

    async fn filter(&self, session: &mut Session, names: &Names) -> Result<Option<(String, String)>> {
        Ok(Publication::find(session, names).await?.map(Publication::into_filter))
    }

    async fn costs(&self, session: &mut Session, needs: &Needs<'_>, slots: &[String]) -> Result<Vec<Finding>> {
        let limit = session.value(sql!("SELECT current_setting('max_slot_wal_keep_size', true)")).await?;
        let harm = "while no runner reads the slot, or the trigger is paused or failing, the server keeps all its WAL, and a full disk stops the application";
        let mut findings = match limit.as_text() {
            None => vec![Finding::warning(format!("{harm}; PostgreSQL 13 can set a limit"))],
            Some("-1") => vec![Finding::warning(format!(
                "{harm}; run ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf(), or set that in Amazon RDS's parameter group. Past it, rowcall reports a gap"
            ))],
            Some(_) => Vec::new(),
        };
        let unread = sql!(
            "SELECT slot_name::text, pg_size_pretty(",
            END,
            " - restart_lsn) FROM pg_replication_slots
             WHERE NOT active AND restart_lsn IS NOT NULL AND database = current_database()"
        );
        for row in session.rows(unread).await?.iter().filter(|row| !slots.contains(&row[0].to_text().into())) {
            let (slot, size) = (row[0].to_text(), row[1].to_text());
            findings.push(Finding::warning(format!(
                "the slot {slot} retains {size} of WAL, and no trigger here owns it; if nothing else does, run SELECT pg_drop_replication_slot('{slot}')"
            )));
        }
        for (table, _) in needs.tables.iter().filter(|(table, _)| table.shape == crate::db::Shape::Partitioned) {
            findings.push(Finding::note(format!(
                "the log does not tell of rows that come or go with a whole partition of {}, by ATTACH, DETACH, DROP or TRUNCATE", table.name
            )));
        }
        findings.extend(publication::offer_full(session, needs).await?);
        Ok(findings)
    }

    async fn install(&self, session: &mut Session, needs: &Needs<'_>) -> Result<Steps> {
        let (slot, found) = (find_slot(session, needs.names).await?, Publication::find(session, needs.names).await?);
        let in_transaction = publication::steps(session, found.as_ref(), needs).await?.map_err(Error::setup)?;
        // A slot cannot be read across a time without its publication.
        let is_sound = slot.as_ref().is_some_and(|slot| !slot.is_lost && found.is_some());
        let follows =
            version(session).await? >= 17 && !session.value(sql!("SELECT pg_is_in_recovery()")).await?.is_true();
        let create = format!(
            "SELECT slot_name FROM pg_create_logical_replication_slot('{}', 'pgoutput'{})",
            needs.names.slot,
            if follows { ", failover => true" } else { "" }
        );
        // It waits for the transactions that are open, and holds up none.
        let steps = slot
            .map(|_| drop_slot(needs.names))
            .into_iter()
            .chain([Step::harmless("SET lock_timeout = 0"), Step::lasting(create)]);
        Ok(Steps { in_transaction, afterwards: steps.filter(|_| !is_sound).collect() })
    }

    /// The slot goes first, so that one that is still read keeps its publication.
    async fn uninstall(&self, session: &mut Session, names: &Names) -> Result<Steps> {
        let slot = find_slot(session, names).await?.filter(|slot| slot.is_usable).map(|_| drop_slot(names));
        let publication = Publication::find(session, names).await?.and_then(|found| found.removal(names));
        Ok(Steps { afterwards: slot.into_iter().chain(publication).collect(), ..Steps::default() })
    }

    async fn end(&self, session: &mut Session) -> Result<Point> {
        Ok(Point::Wal(number(&session.value(sql!("SELECT (", END, " - '0/0')::bigint").reusable()).await?)))
    }

    /// An asynchronous commit is seen before it is flushed, which it is within three of the WAL writer's delays.
    async fn end_of_visible(&self, session: &mut Session, memo: &mut String) -> Result<Point> {
        let query = "SELECT txid_current_snapshot()::text, setting::int, CASE WHEN NOT pg_is_in_recovery() THEN (pg_current_wal_insert_lsn() - '0/0')::bigint END FROM pg_settings WHERE name = 'wal_writer_delay'";
        let (facts, began) = (session.rows(sql!(query)).await?.concat(), Instant::now());
        let has_news = std::mem::replace(memo, facts[0].to_text().into()) != *memo;
        loop {
            let end = self.end(session).await?;
            if !has_news
                || end.covers(&Point::Wal(number(&facts[2])))
                || began.elapsed().as_millis() > (3 * number(&facts[1])).into()
            {
                return Ok(end);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn beginning(&self, session: &mut Session, names: &Names) -> Result<Result<Point, String>> {
        let name = &names.slot;
        Ok(match find_slot(session, names).await?.filter(|slot| slot.is_usable) {
            None => Err(format!("the slot {name} is gone")),
            Some(slot) if slot.is_lost => {
                Err(format!("the server has given up the slot {name}, as at max_slot_wal_keep_size"))
            }
            Some(slot) => Ok(Point::Wal(slot.confirmed)),
        })
    }

    fn keeps_place(&self) -> bool {
        true
    }

    async fn lag(&self, session: &mut Session, names: &Names, point: &Point) -> Result<Lag> {
        let (Point::Wal(end), Point::Wal(own)) = (self.end(session).await?, point) else { return Ok(Lag::default()) };
        let retained = find_slot(session, names).await?.map_or(0, |slot| slot.retained);
        Ok(Lag { behind: end.saturating_sub(*own), retained })
    }

    async fn is_visible(&self, session: &mut Session, _: &Point, numbers: &[u32]) -> Result<bool> {
        let numbers =
            Value::text(format!("{{{}}}", Sql::join(numbers.iter().map(|number| i64::from(*number)), ",").text()));
        let query =
            "SELECT NOT EXISTS (SELECT FROM pg_locks WHERE mode = 'ExclusiveLock' AND transactionid::text = ANY (CAST(";
        Ok(session.value(sql!(query, numbers, " AS text[])))")).await?.is_true())
    }
}
