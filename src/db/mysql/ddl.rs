use async_trait::async_trait;

use super::catalog::of;
use super::dialect::Mysql;
use super::grants::{Grants, current_account, quoted};
use super::triggers::{block, body, touched};
use crate::config::Account;
use crate::db::ddl::{
    Capture, Ddl, Exclusion, Fingerprint, Found, Role, Site, Step, Storage, Type, Work, names, read_triggers,
};
use crate::db::{Column, Dialect, Kind, Session, Table, sql};
use crate::model::{Error, Event, Finding, Result};

const TRIGGERS: &str = "
SELECT TRIGGER_NAME, ACTION_STATEMENT, EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, TRIGGER_SCHEMA, 'O', ACTION_TIMING = 'BEFORE',
       EVENT_MANIPULATION = 'UPDATE', NULLIF('', ''), DEFINER
FROM information_schema.TRIGGERS";

/// A trigger keeps the SQL mode that it was made in, and must copy whatever a row holds.
const ALLOW_ZERO_DATES: &str = "SET sql_mode = REPLACE(REPLACE(@@sql_mode, 'NO_ZERO_DATE', ''), 'NO_ZERO_IN_DATE', '')";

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
    /// An integer gets the room that a migration is likely to give it.
    fn roomy_type(&self, column: &Column) -> String {
        let declared = &column.declared;
        match column.kind {
            _ if let Some(charset) = &column.charset => format!("longtext CHARACTER SET {}", charset.name),
            _ if column.range.is_some() && !declared.contains("zerofill") && !declared.starts_with("bigint") => {
                "bigint".into()
            }
            Kind::Binary if column.read == column.reference => "longblob".into(),
            Kind::Epoch => format!("{declared} NULL"),
            _ => declared.clone(),
        }
    }

    fn holds(&self, copy: &Column, column: &Column) -> bool {
        match (&copy.range, &column.range) {
            _ if copy.declared.contains("zerofill") || column.declared.contains("zerofill") => {
                copy.declared == column.declared
            }
            (Some(room), Some(needed)) if !column.declared.starts_with("bigint") => {
                room.contains(needed.start()) && room.contains(needed.end())
            }
            (Some(_), Some(_)) => copy.range == column.range,
            _ => self.roomy_type(copy) == self.roomy_type(column),
        }
    }

    fn storage(&self) -> Storage {
        Storage::ListedCopies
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

    fn roles(&self, capture: &Capture<'_>, site: &Site) -> Vec<Role> {
        let restore = (!touched(capture, site).is_empty()).then_some(Role::Restore);
        capture.events.iter().copied().map(Role::Row).chain(restore).collect()
    }

    fn assumptions(&self, capture: &Capture<'_>, site: &Site) -> String {
        let typed = |column: &Column| format!("{} {};", column.name, self.roomy_type(column).replace("(20)", ""));
        let home =
            |table: &Table| if table.schema == capture.table.schema { None } else { capture.table.schema.clone() };
        match &capture.work {
            Work::Mark(marking) => marking.data.iter().chain(touched(capture, site)).map(typed).collect(),
            Work::Copy(copying) => {
                copying.columns.iter().map(typed).chain([copying.listed()]).chain(home(copying.shadow)).collect()
            }
            Work::Slot(slotting) => slotting
                .key_columns()
                .iter()
                .map(typed)
                .chain(home(slotting.head))
                .chain(home(slotting.slots))
                .collect(),
        }
    }

    /// With no database's name in them, so that a dump can be restored under another.
    fn create_triggers(&self, capture: &Capture<'_>, site: &Site) -> Result<Vec<Step>> {
        let heading = format!("DECLARE {} CONDITION FOR 1054;", Fingerprint::of(self, capture, site));
        let create = |role: Role| {
            let (name, is_marking) = (role.name(&capture.stem), matches!(capture.work, Work::Mark(_)));
            let event = if let Role::Row(event) = role { event } else { Event::Update };
            let time = format!("{} {}", if is_marking { "BEFORE" } else { "AFTER" }, event.spellings()[0]);
            // It sees the application's own statement, unless it must see what becomes of the watched columns.
            let goes_first = is_marking && role == Role::Row(Event::Update) && capture.watched.is_none();
            let order = site
                .before_updates()
                .next()
                .filter(|_| goes_first)
                .map(|first| format!(" PRECEDES {}", self.quote(&first.name)));
            let lines: Vec<String> = [heading.clone()].into_iter().chain(body(capture, site, role)).collect();
            let rest = format!("{}\n{}", order.unwrap_or_default(), block(&lines));
            Step::new(
                create_trigger(capture.table, site, &name, &time, &rest),
                format!("DROP TRIGGER {}", capture.table.beside(&name)),
            )
        };
        Ok(self.roles(capture, site).into_iter().map(create).collect())
    }

    fn rehearsal(&self, table: &Table, site: &Site) -> Vec<Step> {
        let name = crate::db::ddl::stem(&["trial", &table.name]);
        let drop = format!("DROP TRIGGER IF EXISTS {}", table.beside(&name));
        let values: Vec<String> = table.columns.iter().map(|column| format!("NEW.{}", column.quoted)).collect();
        [drop.clone(), create_trigger(table, site, &name, "BEFORE INSERT", &format!(" DO {}", values.join(", "))), drop]
            .map(Step::harmless)
            .into()
    }

    fn exclusion(&self, tables: &[&Table]) -> Exclusion {
        let Some(first) = tables.first() else { return Exclusion::default() };
        let locks: Vec<String> = tables.iter().map(|table| format!("{} WRITE", table.reference)).collect();
        let schema = self.quote(first.schema.as_deref().unwrap_or_default());
        Exclusion {
            open: vec![format!("USE {schema}"), ALLOW_ZERO_DATES.into(), format!("LOCK TABLES {}", locks.join(", "))],
            close: vec!["UNLOCK TABLES".into()],
        }
    }

    /// A transaction that has read the table, and writes to it while DDL queues, dies of a deadlock.
    /// MySQL, unlike MariaDB, waits for at least a second.
    fn impatience(&self) -> Option<&'static str> {
        Some("SET @rowcall_writing = NULL /*M! , lock_wait_timeout = 0 */")
    }

    fn terminated(&self, statement: &str) -> String {
        if statement.ends_with("\nEND") {
            format!("DELIMITER //\n{statement}//\nDELIMITER ;")
        } else {
            format!("{statement};")
        }
    }

    /// The server would take a definer that cannot run the triggers, and then fail every write.
    async fn notes(&self, session: &mut Session, capture: &Capture<'_>, site: &Site) -> Result<Vec<String>> {
        let table = &capture.table.name;
        if let Some(definer) = &site.definer
            && let Some(lack) = definer_lacks(session, capture, definer).await?
        {
            return Err(Error::setup(format!("`install.definer`: {}", lack.message)));
        }
        let definer = match &site.definer {
            Some(definer) => definer.to_string(),
            None => format!(
                "the account that creates them (this one is {})",
                current_account(session).await?.map(|own| own.to_string()).unwrap_or_default()
            ),
        };
        let mut notes = vec![format!(
            "The database triggers run as {definer}. If that account is dropped or loses its TRIGGER right, every write to {table} fails; `install.definer` chooses another."
        )];
        notes.extend(match capture.work {
            Work::Mark(_) => None,
            Work::Copy(_) => Some(format!("After a column of {table} is added, renamed, retyped or dropped, changes arrive as partial and the trigger is broken until `install` runs again; `on-drift = repair` does that. A TRUNCATE is not seen.")),
            Work::Slot(_) => Some(format!("After a key column of {table} is renamed or retyped, the trigger is broken until `install` runs again; `on-drift = repair` does that. A TRUNCATE is not seen.")),
        });
        Ok(notes)
    }

    async fn triggers(&self, session: &mut Session, table: Option<&Table>) -> Result<Vec<Found>> {
        let all = || sql!(" WHERE EVENT_OBJECT_SCHEMA = DATABASE() OR TRIGGER_NAME LIKE 'rowcall%'");
        let scope = table.map_or_else(all, |table| of(table, "EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE"));
        read_triggers(session, sql!(TRIGGERS, scope, " ORDER BY ACTION_ORDER").reusable()).await
    }

    async fn shows_triggers(&self, session: &mut Session, table: &Table) -> Result<bool> {
        let grants = Grants::of(session, None).await?;
        Ok(grants.allow("TRIGGER", table) == Some(true))
    }

    async fn indexes(&self, session: &mut Session, table: &Table) -> Result<Vec<String>> {
        names(
            session,
            sql!("SELECT INDEX_NAME FROM information_schema.STATISTICS", of(table, "TABLE_SCHEMA", "TABLE_NAME"))
                .reusable(),
        )
        .await
    }

    async fn hazards(
        &self,
        session: &mut Session,
        capture: &Capture<'_>,
        _: &Site,
        definer: Option<&Account>,
    ) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if let Some(definer) = definer {
            findings.extend(definer_lacks(session, capture, definer).await?.map(Finding::drift));
        }
        // A status column would not tell of a deleted row in any case.
        let passive = if matches!(capture.work, Work::Mark(_)) {
            "'RESTRICT', 'NO ACTION', 'CASCADE'"
        } else {
            "'RESTRICT', 'NO ACTION'"
        };
        let cascades = sql!(
            "SELECT CONSTRAINT_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS",
            of(capture.table, "CONSTRAINT_SCHEMA", "TABLE_NAME"),
            format!(" AND (DELETE_RULE NOT IN ({passive}) OR UPDATE_RULE NOT IN ('RESTRICT', 'NO ACTION'))")
        );
        findings.extend(names(session, cascades.reusable()).await?.iter().map(|name| {
            Finding::warning(format!(
                "the foreign key {name} cascades into {}, and such changes fire no database trigger, so they are missed",
                capture.table.name
            ))
        }));
        Ok(findings)
    }
}

fn create_trigger(table: &Table, site: &Site, name: &str, time: &str, rest: &str) -> String {
    let definer = site.definer.as_ref().map(|definer| format!(" DEFINER = {}", quoted(definer))).unwrap_or_default();
    format!("CREATE{definer} TRIGGER {} {time} ON {} FOR EACH ROW{rest}", Mysql.quote(name), Mysql.quote(&table.name))
}

/// Says so if `definer` is seen to be gone, or to lack a right that the triggers need.
async fn definer_lacks(session: &mut Session, capture: &Capture<'_>, definer: &Account) -> Result<Option<Finding>> {
    let (grants, table) = (Grants::of(session, Some(definer)).await?, capture.table);
    if matches!(grants, Grants::NoSuchAccount) {
        let message = format!(
            "the database triggers on {0} run as {definer}, and with no such account every write to {0} fails",
            table.name
        );
        return Ok(Some(Finding::error(message)));
    }
    let further = match &capture.work {
        Work::Mark(_) => vec![("UPDATE", table)],
        Work::Copy(copying) => vec![("INSERT", copying.shadow)],
        Work::Slot(ring) => vec![
            ("SELECT", ring.head),
            ("UPDATE", ring.head),
            ("SELECT", ring.slots),
            ("INSERT", ring.slots),
            ("DELETE", ring.slots),
        ],
    };
    let mut needed = [("TRIGGER", table), ("SELECT", table)].into_iter().chain(further);
    Ok(needed.find(|(right, on)| grants.allow(right, on) == Some(false)).map(|(right, on)| {
        // The handlers swallow a refusal to read or assign the row itself.
        let is_silent = right != "TRIGGER" && on.reference == table.reference;
        let harm = if is_silent { "changes are missed".into() } else { format!("writes to {} fail", table.name) };
        let finding = Finding::error(format!(
            "the database triggers on {} run as {definer}, who lacks a right, so {harm}; give it with GRANT {right} ON {} TO {}",
            table.name,
            on.reference,
            quoted(definer)
        ));
        if is_silent { finding.missing_changes() } else { finding }
    }))
}
