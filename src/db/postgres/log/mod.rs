//! Logical replication: a slot, a publication, and pgoutput.

mod identity;
mod member;
mod objections;
mod partitions;
pub(super) mod pgoutput;
mod publication;
mod sender;
mod stream;
mod wire;

use std::time::{Duration, Instant};

use async_trait::async_trait;

pub use stream::SlotStream;

use super::Postgres;
use crate::db::ddl::DdlStep;
use crate::db::log::{LogDialect, LogLag, LogPoint, LogRequirements, LogSetupSteps, ReplicationNames};
use crate::db::{Session, Sql, Table, sql};
use crate::model::{Error, Event, Finding, Identifier, Result, Value};
use member::PublishedTable;
use publication::Publication;

const END: &str = "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";

const SETTINGS: &str = "
SELECT current_setting('wal_level'), quote_ident(session_user),
       EXISTS (SELECT FROM pg_roles WHERE rolname = session_user AND (rolsuper OR rolreplication)
               OR rolname = 'rds_replication' AND pg_has_role(session_user, oid, 'MEMBER')),
       current_setting('max_wal_senders')::int > 0,
       current_setting('max_replication_slots')::int > (SELECT count(*) FROM pg_replication_slots WHERE slot_name::text <> ";

const TABLES: &str = "
SELECT relname::text, relkind = 'f', relkind <> 'f' AND relpersistence = 'p' FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'f') AND NOT relispartition
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') AND nspname::text = ";

/// The standbys' slots that are waited for in vain. A slot that follows a failover is sent only what they all have.
const AWAITED: &str = r#"
SELECT string_agg(name, ', ')
FROM unnest(string_to_array(translate(lower(current_setting('synchronized_standby_slots', true)), ' "', ''), ',')) name
LEFT JOIN pg_replication_slots s ON s.slot_name::text = name AND s.slot_type = 'physical'
WHERE CASE WHEN NOT pg_is_in_recovery() THEN coalesce(NOT s.active AND s.restart_lsn < pg_current_wal_flush_lsn(), true) END
  AND EXISTS (SELECT FROM pg_replication_slots own WHERE to_jsonb(own) ->> 'failover' = 'true' AND own.slot_name::text = "#;

const UNLIMITED: &str = "while no runner reads the slot, or the trigger is paused or failing, the server keeps all its WAL, and a full disk stops the application";
const SET_A_LIMIT: &str = "run ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf(), or set that in Amazon RDS's parameter group. If the slot exceeds that limit, rowcall reports a gap. To accept the risk instead, set `log.retention = unlimited`";

/// What `max_slot_wal_keep_size` says.
#[derive(PartialEq)]
enum SlotWalLimit {
    Bytes(u64),
    Unlimited,
    /// PostgreSQL 12 has no such setting.
    CannotBeLimited,
}

/// A slot as the catalog has it.
struct ExistingSlot {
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

async fn retention(session: &mut Session) -> Result<SlotWalLimit> {
    let query = sql!("SELECT setting::bigint FROM pg_settings WHERE name = 'max_slot_wal_keep_size'");
    Ok(match session.value(query).await?.as_integer().map(u64::try_from) {
        Some(Ok(megabytes)) => SlotWalLimit::Bytes(megabytes << 20),
        Some(Err(_)) => SlotWalLimit::Unlimited,
        None => SlotWalLimit::CannotBeLimited,
    })
}

async fn members(session: &mut Session, needs: &LogRequirements<'_>) -> Result<Vec<PublishedTable>> {
    let numbers = Vec::from_iter(needs.tables.iter().filter_map(|(table, _)| table.number));
    PublishedTable::of(session, numbers).await
}

/// The partitions of `table`, and then that itself.
fn family<'a>(members: &'a [PublishedTable], table: &Table) -> &'a [PublishedTable] {
    PublishedTable::families(members).find(|family| Some(family[0].root) == table.number).unwrap_or_default()
}

async fn find_slot(session: &mut Session, names: &ReplicationNames) -> Result<Option<ExistingSlot>> {
    let query = sql!(
        "SELECT plugin = 'pgoutput' AND database = current_database(), to_jsonb(s) ->> 'wal_status' = 'lost',
         (confirmed_flush_lsn - '0/0')::bigint, greatest(0, ",
        END,
        " - restart_lsn)::bigint, (SELECT application_name FROM pg_stat_activity
         WHERE pid = active_pid AND backend_type IS DISTINCT FROM 'client backend' AND application_name <> current_setting('application_name'))
         FROM pg_replication_slots s WHERE slot_name::text = ",
        Value::text(&names.slot)
    );
    Ok(session.rows(query).await?.pop().map(|row| ExistingSlot {
        is_usable: row[0].is_true(),
        is_lost: row[1].is_true(),
        confirmed: number(&row[2]),
        retained: number(&row[3]),
        stranger: row[4].as_text().map(String::from),
    }))
}

fn drop_slot(names: &ReplicationNames) -> DdlStep {
    DdlStep::lasting(format!("SELECT pg_drop_replication_slot('{}')", names.slot))
}

#[async_trait]
impl LogDialect for Postgres {
    async fn database(&self, session: &mut Session) -> Result<String> {
        Ok(session.value(sql!("SELECT current_database()::text")).await?.to_text().into())
    }

    async fn tables_in(&self, session: &mut Session, schema: &str) -> Result<Vec<String>> {
        let names = session.rows(sql!(TABLES, Value::text(schema), " ORDER BY 1")).await?;
        Ok(names.iter().filter(|row| row[2].is_true()).map(|row| row[0].to_text().into()).collect())
    }

    async fn unlogged_in(&self, session: &mut Session, schema: &str) -> Result<Vec<(String, &'static str)>> {
        let rows = session.rows(sql!(TABLES, Value::text(schema), " ORDER BY 1")).await?;
        let unlogged = rows.iter().filter(|row| !row[2].is_true());
        let why = |is_foreign: bool| if is_foreign { "a foreign table" } else { "unlogged" };
        Ok(unlogged.map(|row| (row[0].to_text().into(), why(row[1].is_true()))).collect())
    }

    async fn obstacles(&self, session: &mut Session, needs: &LogRequirements<'_>) -> Result<Vec<Finding>> {
        let slot = &needs.names.slot;
        let facts = session.rows(sql!(SETTINGS, Value::text(slot), ")")).await?.concat();
        let level = facts[0].to_text();
        let user = facts[1].to_text();
        let found = find_slot(session, needs.names).await?;
        let stranger = found.as_ref().and_then(|found| found.stranger.as_deref());
        let is_unlimited = !needs.accepts_unlimited_retention && retention(session).await? == SlotWalLimit::Unlimited;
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
            (
                is_unlimited && found.is_none(),
                format!("the server sets no limit on what a slot retains: {UNLIMITED}; {SET_A_LIMIT}"),
            ),
        ];
        let mut findings =
            Vec::from_iter(all.into_iter().filter(|(is_so, _)| *is_so).map(|(_, message)| Finding::error(message)));
        let members = members(session, needs).await?;
        for (table, compared) in &needs.tables {
            let family = family(&members, table);
            findings.extend(family.iter().filter_map(|member| objections::against(needs, family, member, compared)));
        }
        Ok(findings)
    }

    async fn lacking_in_deletes(
        &self,
        session: &mut Session,
        needs: &LogRequirements<'_>,
        columns: &[Identifier],
        setting: &str,
    ) -> Result<Vec<Finding>> {
        let members = members(session, needs).await?;
        let version = version(session).await?;
        let mut findings = Vec::new();
        for (table, _) in &needs.tables {
            for column in columns.iter().filter_map(|name| table.column(name).ok()) {
                findings.extend(objections::to_routing(needs, family(&members, table), column, setting, version));
            }
        }
        Ok(findings)
    }

    async fn holdup(&self, session: &mut Session, names: &ReplicationNames) -> Result<Option<String>> {
        let awaited = session.value(sql!(AWAITED, Value::text(&names.slot), ")")).await?;
        Ok(awaited.as_text().map(|slots| format!(
            "the server holds changes back until the standbys in synchronized_standby_slots have them, and no standby is reading {slots}; start it, or take it out of that setting"
        )))
    }

    async fn protect(
        &self,
        session: &mut Session,
        names: &ReplicationNames,
        sets_full_identity: bool,
    ) -> Result<Vec<String>> {
        identity::protect(session, names, sets_full_identity).await
    }

    async fn drift(&self, session: &mut Session, needs: &LogRequirements<'_>) -> Result<Vec<Finding>> {
        let name = &needs.names.publication;
        let missing = |message: String| vec![Finding::error(message).missing_changes().drift()];
        let Some(found) = Publication::find(session, needs.names).await? else {
            return Ok(missing(format!("the publication {name} is gone")));
        };
        let lacking = found.lacks(needs).join(", ");
        if !lacking.is_empty() {
            return Ok(missing(format!("the publication {name} does not publish {lacking}")));
        }
        let has_moves = found.publishes(Event::Delete) && found.publishes(Event::Insert);
        let warning = Finding::warning(format!(
            "an UPDATE that moves a row to another partition is not seen unless the publication {name} publishes inserts and deletes too"
        ));
        let warning = if found.is_own { warning.drift() } else { warning };
        Ok(Vec::from_iter((publication::needs_moves(needs) && !has_moves).then_some(warning)))
    }

    async fn filter(&self, session: &mut Session, names: &ReplicationNames) -> Result<Option<(String, String)>> {
        Ok(Publication::find(session, names).await?.map(Publication::into_filter))
    }

    async fn costs(
        &self,
        session: &mut Session,
        needs: &LogRequirements<'_>,
        slots: &[String],
    ) -> Result<Vec<Finding>> {
        // With no slot yet it is an obstacle.
        let has_slot = find_slot(session, needs.names).await?.is_some();
        let mut findings = match retention(session).await? {
            _ if needs.accepts_unlimited_retention => Vec::new(),
            SlotWalLimit::CannotBeLimited => {
                vec![Finding::warning(format!("{UNLIMITED}; PostgreSQL 13 can set a limit"))]
            }
            SlotWalLimit::Unlimited if has_slot => vec![Finding::warning(format!("{UNLIMITED}; {SET_A_LIMIT}"))],
            _ => Vec::new(),
        };
        let unread = sql!(
            "SELECT slot_name::text, pg_size_pretty(",
            END,
            " - restart_lsn) FROM pg_replication_slots
             WHERE NOT active AND restart_lsn IS NOT NULL AND database = current_database()"
        );
        for row in session.rows(unread).await?.iter().filter(|row| !slots.contains(&row[0].to_text().into())) {
            let slot = row[0].to_text();
            let size = row[1].to_text();
            findings.push(Finding::warning(format!(
                "the slot {slot} retains {size} of WAL, and no trigger here owns it; if nothing else does, run SELECT pg_drop_replication_slot('{slot}')"
            )));
        }
        for (table, _) in needs.tables.iter().filter(|(table, _)| table.shape == crate::db::TableKind::Partitioned) {
            findings.push(Finding::note(format!(
                "the log does not report rows that are added or removed with a whole partition of {} (by ATTACH, DETACH, DROP or TRUNCATE)", table.name
            )));
        }
        findings.extend(objections::notes(needs, &members(session, needs).await?));
        Ok(findings)
    }

    async fn install(&self, session: &mut Session, needs: &LogRequirements<'_>) -> Result<LogSetupSteps> {
        let slot = find_slot(session, needs.names).await?;
        let found = Publication::find(session, needs.names).await?;
        let publishing = publication::steps(session, found.as_ref(), needs).await?.map_err(Error::setup)?;
        let mut steps = identity::around(session, needs, found.as_ref(), publishing).await?;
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
        let creating = [DdlStep::harmless("SET lock_timeout = 0"), DdlStep::lasting(create)];
        if !is_sound {
            steps.afterwards.extend(slot.map(|_| drop_slot(needs.names)).into_iter().chain(creating));
        }
        Ok(steps)
    }

    /// The slot goes first, so that one that is still read keeps its publication. That goes as late as it can, as it
    /// holds the replica identities to put back.
    async fn uninstall(&self, session: &mut Session, names: &ReplicationNames) -> Result<LogSetupSteps> {
        let slot = find_slot(session, names).await?.filter(|slot| slot.is_usable).map(|_| drop_slot(names));
        let mut afterwards = Vec::from_iter(slot);
        if let Some(found) = Publication::find(session, names).await? {
            let formers = found.formers().cloned().unwrap_or_default();
            let [keyed, keyless] = identity::putting_back(session, names, &formers).await?;
            afterwards.extend((!formers.is_empty()).then(|| DdlStep::harmless(identity::GIVE_WAY)));
            afterwards.extend(keyed.into_iter().chain(found.removal(names)).chain(keyless));
        }
        Ok(LogSetupSteps { afterwards, ..LogSetupSteps::default() })
    }

    async fn end(&self, session: &mut Session) -> Result<LogPoint> {
        Ok(LogPoint::Wal(number(&session.value(sql!("SELECT (", END, " - '0/0')::bigint").reusable()).await?)))
    }

    /// An asynchronous commit is seen before it is flushed, which it is within three of the WAL writer's delays.
    async fn end_of_visible(&self, session: &mut Session, memo: &mut String) -> Result<LogPoint> {
        let query = "SELECT txid_current_snapshot()::text, setting::int, CASE WHEN NOT pg_is_in_recovery() THEN (pg_current_wal_insert_lsn() - '0/0')::bigint END FROM pg_settings WHERE name = 'wal_writer_delay'";
        let facts = session.rows(sql!(query)).await?.concat();
        let began = Instant::now();
        let has_news = std::mem::replace(memo, facts[0].to_text().into()) != *memo;
        loop {
            let end = self.end(session).await?;
            if !has_news
                || end.covers(&LogPoint::Wal(number(&facts[2])))
                || began.elapsed().as_millis() > (3 * number(&facts[1])).into()
            {
                return Ok(end);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn beginning(&self, session: &mut Session, names: &ReplicationNames) -> Result<Result<LogPoint, String>> {
        let name = &names.slot;
        Ok(match find_slot(session, names).await?.filter(|slot| slot.is_usable) {
            None => Err(format!("the slot {name} is gone")),
            Some(slot) if slot.is_lost => {
                Err(format!("the server has given up the slot {name}, as at max_slot_wal_keep_size"))
            }
            Some(slot) => Ok(LogPoint::Wal(slot.confirmed)),
        })
    }

    fn keeps_place(&self) -> bool {
        true
    }

    async fn lag(&self, session: &mut Session, names: &ReplicationNames, point: &LogPoint) -> Result<LogLag> {
        let (LogPoint::Wal(end), LogPoint::Wal(own)) = (self.end(session).await?, point) else {
            return Ok(LogLag::default());
        };
        let retained = find_slot(session, names).await?.map_or(0, |slot| slot.retained);
        let limit = if let SlotWalLimit::Bytes(limit) = retention(session).await? { Some(limit) } else { None };
        Ok(LogLag { behind: end.saturating_sub(*own), retained, limit })
    }

    async fn is_visible(&self, session: &mut Session, _: &LogPoint, numbers: &[u32]) -> Result<bool> {
        let numbers =
            Value::text(format!("{{{}}}", Sql::join(numbers.iter().map(|number| i64::from(*number)), ",").text()));
        let query =
            "SELECT NOT EXISTS (SELECT FROM pg_locks WHERE mode = 'ExclusiveLock' AND transactionid::text = ANY (CAST(";
        Ok(session.value(sql!(query, numbers, " AS text[])))")).await?.is_true())
    }
}
