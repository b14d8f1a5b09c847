use async_trait::async_trait;

use super::catalog::of;
use super::dialect::Mysql;
use super::grants::{Grants, current_account, quoted};
use super::triggers::{block, body, cascades, touched};
use crate::config::MysqlAccount;
use crate::db::ddl::{
    CaptureAction, CaptureSpec, Cascade, Ddl, DdlStep, DdlType, ExistingTrigger, InstalledState, ShadowInsert,
    ShadowStorage, TriggerFingerprint, TriggerPurpose, WriteLockStatements, names, read_triggers,
};
use crate::db::{Column, ColumnKind, Dialect, Session, Table, sql};
use crate::model::{Error, Event, Finding, Result};

const TRIGGERS: &str = "
SELECT TRIGGER_NAME, ACTION_STATEMENT, EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, TRIGGER_SCHEMA, 'O', ACTION_TIMING = 'BEFORE',
       EVENT_MANIPULATION = 'UPDATE', NULLIF('', ''), DEFINER
FROM information_schema.TRIGGERS";

/// A trigger keeps the SQL mode that it was made in, and must copy whatever a row holds.
const ALLOW_ZERO_DATES: &str = "SET sql_mode = REPLACE(REPLACE(@@sql_mode, 'NO_ZERO_DATE', ''), 'NO_ZERO_IN_DATE', '')";

#[async_trait]
impl Ddl for Mysql {
    fn type_of(&self, kind: DdlType) -> &'static str {
        match kind {
            DdlType::Sequence => "bigint NOT NULL AUTO_INCREMENT PRIMARY KEY",
            DdlType::Integer => "bigint",
            DdlType::Decimal => "decimal(65,20)",
            DdlType::ShortText => "varchar(255) CHARACTER SET utf8mb4",
            DdlType::LongText => "longtext CHARACTER SET utf8mb4",
            DdlType::Now => "timestamp(6) NULL DEFAULT CURRENT_TIMESTAMP(6)",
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
            ColumnKind::Binary if column.read == column.reference => "longblob".into(),
            ColumnKind::Epoch => format!("{declared} NULL"),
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

    fn storage(&self) -> ShadowStorage {
        ShadowStorage::ListedCopies
    }

    fn drop_index(&self, table: &Table, name: &str) -> String {
        format!("DROP INDEX {} ON {}", self.quote(name), table.reference)
    }

    fn changed(&self, column: &Column) -> String {
        let exact = |row| {
            if matches!(column.kind, ColumnKind::Text | ColumnKind::Recoded) {
                format!("CAST({row}.{} AS BINARY)", column.quoted)
            } else {
                format!("{row}.{}", column.quoted)
            }
        };
        format!("NOT ({} <=> {})", exact("NEW"), exact("OLD"))
    }

    fn roles(&self, capture: &CaptureSpec<'_>, site: &InstalledState) -> Vec<TriggerPurpose> {
        let restore = (!touched(capture, site).is_empty()).then_some(TriggerPurpose::Restore);
        capture.events.iter().copied().map(TriggerPurpose::Row).chain(restore).collect()
    }

    fn assumptions(&self, capture: &CaptureSpec<'_>, site: &InstalledState) -> String {
        let typed = |column: &Column| format!("{} {};", column.name, self.roomy_type(column).replace("(20)", ""));
        let home =
            |table: &Table| if table.schema == capture.table.schema { None } else { capture.table.schema.clone() };
        match &capture.work {
            CaptureAction::Mark(marking) => marking.data.iter().chain(touched(capture, site)).map(typed).collect(),
            CaptureAction::Copy(copying) => {
                copying.columns.iter().map(typed).chain([copying.listed()]).chain(home(copying.shadow)).collect()
            }
            CaptureAction::Slot(slotting) => slotting
                .key_columns()
                .iter()
                .map(typed)
                .chain(home(slotting.head))
                .chain(home(slotting.slots))
                .collect(),
        }
    }

    fn create_triggers(&self, capture: &CaptureSpec<'_>, site: &InstalledState) -> Result<Vec<DdlStep>> {
        Ok(definitions(capture, site).iter().map(|definition| definition.create(site, &definition.name)).collect())
    }

    /// DDL is not transactional, and the lock ends with its session. So stand-ins do the triggers' work while those are
    /// replaced, and an `install` that is killed leaves changes captured twice, never not at all.
    fn renew_triggers(
        &self,
        old: &[ExistingTrigger],
        capture: &CaptureSpec<'_>,
        site: &InstalledState,
    ) -> Result<Vec<DdlStep>> {
        let (left, replaced): (Vec<ExistingTrigger>, Vec<ExistingTrigger>) = old.iter().cloned().partition(is_stand_in);
        let mut making = Vec::new();
        let mut dropping = self.drop_triggers(&left);
        for definition in definitions(capture, site) {
            let name = format!("{}{}", TriggerPurpose::FIRST, definition.name);
            if !replaced.is_empty() && left.iter().all(|known| known.name != name) {
                making.push(definition.create(site, &name));
                dropping.push(DdlStep::lasting(format!("DROP TRIGGER {}", definition.table.beside(&name))));
            }
        }
        Ok([making, self.drop_triggers(&replaced), self.create_triggers(capture, site)?, dropping].concat())
    }

    fn further_tables(&self, capture: &CaptureSpec<'_>, site: &InstalledState) -> Vec<Table> {
        cascades::tables(capture, site)
    }

    async fn cascades(&self, session: &mut Session, table: &Table) -> Result<Vec<Cascade>> {
        cascades::read(session, table).await
    }

    async fn own_account(&self, session: &mut Session) -> Result<Option<MysqlAccount>> {
        current_account(session).await
    }

    fn rehearsal(&self, table: &Table, site: &InstalledState) -> Vec<DdlStep> {
        let name = crate::db::ddl::stem(&["trial", &table.name]);
        let drop = format!("DROP TRIGGER IF EXISTS {}", table.beside(&name));
        let values: Vec<String> = table.columns.iter().map(|column| format!("NEW.{}", column.quoted)).collect();
        // One that is left behind by a kill must never read them.
        let body = format!("\n{}", block(&[format!("IF FALSE THEN DO {}; END IF;", values.join(", "))]));
        [drop.clone(), create_trigger(table, site, &name, "BEFORE INSERT", &body), drop].map(DdlStep::harmless).into()
    }

    fn exclusion(&self, tables: &[&Table]) -> WriteLockStatements {
        let Some(first) = tables.first() else { return WriteLockStatements::default() };
        let locks: Vec<String> = tables.iter().map(|table| format!("{} WRITE", table.reference)).collect();
        let schema = self.quote(first.schema.as_deref().unwrap_or_default());
        WriteLockStatements {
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
    async fn notes(
        &self,
        session: &mut Session,
        capture: &CaptureSpec<'_>,
        site: &InstalledState,
    ) -> Result<Vec<String>> {
        let table = &capture.table.name;
        let parents = cascades::tables(capture, site);
        if let Some(definer) = &site.definer
            && let Some(lack) = definer_lacks(capture, &parents, definer, &Grants::of(session, Some(definer)).await?)
        {
            return Err(Error::setup(format!("`install.definer`: {}", lack.message)));
        }
        let grants = Grants::of(session, None).await?;
        // A user with no such right only prints the SQL.
        if site.definer.is_none()
            && grants.allow("TRIGGER", capture.table) == Some(true)
            && grants.allow("LOCK", capture.table) == Some(true)
            && let Some(own) = current_account(session).await?
            && let Some(lack) = definer_lacks(capture, &parents, &own, &grants)
        {
            return Err(Error::setup(format!("if this user installs them, {}", lack.message)));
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
            CaptureAction::Mark(_) => None,
            CaptureAction::Copy(_) => Some(format!("After a column of {table} is added, renamed, retyped or dropped, changes arrive as partial and the trigger is broken until `install` runs again. With `on-drift = repair`, the default for a copy, rowcall runs it for you.")),
            CaptureAction::Slot(_) => Some(format!("After a key column of {table} is renamed or retyped, the trigger is broken until `install` runs again. With `on-drift = repair`, the default for a copy, rowcall runs it for you.")),
        });
        let parents: Vec<String> = parents.into_iter().map(|parent| parent.name).collect();
        notes.extend((!parents.is_empty()).then(|| {
            format!("Foreign keys cascade into {table}, so there are database triggers on {} too.", parents.join(", "))
        }));
        Ok(notes)
    }

    async fn triggers(&self, session: &mut Session, table: Option<&Table>) -> Result<Vec<ExistingTrigger>> {
        let all = || {
            sql!(
                " WHERE EVENT_OBJECT_SCHEMA = DATABASE() OR TRIGGER_NAME LIKE 'rowcall%' OR TRIGGER_NAME LIKE '_rowcall%'"
            )
        };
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
        capture: &CaptureSpec<'_>,
        site: &InstalledState,
        definer: Option<&MysqlAccount>,
    ) -> Result<Vec<Finding>> {
        let is_own = |trigger: &&ExistingTrigger| trigger.role().is_some_and(|(stem, _)| stem == capture.stem);
        let own: Vec<&ExistingTrigger> = site.triggers.iter().filter(is_own).collect();
        let mut findings = cascades::findings(session, capture, site, &own).await?;
        if let Some(definer) = definer {
            // Parents that have no triggers yet need no right.
            let is_whole = !own.is_empty() && !findings.iter().any(|finding| finding.is_drift);
            let parents = if is_whole { cascades::tables(capture, site) } else { Vec::new() };
            let grants = Grants::of(session, Some(definer)).await?;
            findings.extend(definer_lacks(capture, &parents, definer, &grants).map(Finding::drift));
        }
        if own.iter().any(|trigger| is_stand_in(trigger)) {
            let message = format!("an `install` on {} was cut short, so changes may arrive twice", capture.table.name);
            findings.push(Finding::error(message).after_migration());
        }
        if let CaptureAction::Copy(copying) = &capture.work
            && own.iter().any(|trigger| names_former_key(trigger, capture.table, copying))
        {
            let message = format!("{} has another key than its database triggers give its changes", capture.table.name);
            findings.push(Finding::error(message).missing_changes().after_migration());
        }
        Ok(findings)
    }
}

/// A trigger to be made. It has no database's name in it, so that a dump can be restored under another.
pub(super) struct TriggerDefinition {
    pub table: Table,
    pub name: String,
    /// Such as `AFTER INSERT`.
    pub time: String,
    /// Its PRECEDES, if it has one.
    pub order: String,
    pub lines: Vec<String>,
}

impl TriggerDefinition {
    fn create(&self, site: &InstalledState, name: &str) -> DdlStep {
        let rest = format!("{}\n{}", self.order, block(&self.lines));
        let drop = format!("DROP TRIGGER {}", self.table.beside(name));
        DdlStep::new(create_trigger(&self.table, site, name, &self.time, &rest), drop)
    }
}

/// The first lines of each trigger, which say what it was made from.
pub(super) fn heading(capture: &CaptureSpec<'_>, site: &InstalledState) -> Vec<String> {
    let words = [TriggerFingerprint::of(&Mysql, capture, site).to_string(), cascades::word(capture, site)];
    words.map(|word| format!("DECLARE {word} CONDITION FOR 1054;")).into()
}

fn definitions(capture: &CaptureSpec<'_>, site: &InstalledState) -> Vec<TriggerDefinition> {
    let is_marking = matches!(capture.work, CaptureAction::Mark(_));
    let definition = |role: TriggerPurpose| {
        let event = if let TriggerPurpose::Row(event) = role { event } else { Event::Update };
        // It sees the application's own statement, unless it must see what becomes of the watched columns.
        let goes_first = is_marking && role == TriggerPurpose::Row(Event::Update) && capture.watched.is_none();
        let next = site.before_updates().next().filter(|_| goes_first);
        TriggerDefinition {
            table: capture.table.clone(),
            name: role.name(&capture.stem),
            time: format!("{} {}", if is_marking { "BEFORE" } else { "AFTER" }, event.spellings()[0]),
            order: next.map(|next| format!(" PRECEDES {}", Mysql.quote(&next.name))).unwrap_or_default(),
            lines: [heading(capture, site), body(capture, site, role)].concat(),
        }
    };
    Mysql.roles(capture, site).into_iter().map(definition).chain(cascades::definitions(capture, site)).collect()
}

fn is_stand_in(trigger: &ExistingTrigger) -> bool {
    trigger.name.starts_with(TriggerPurpose::FIRST)
}

/// Whether a shadow's `trigger` gives its changes a key of columns that are still there, and are no longer the key.
fn names_former_key(trigger: &ExistingTrigger, table: &Table, copying: &ShadowInsert<'_>) -> bool {
    #[derive(serde::Deserialize)]
    struct Layout {
        copies: Vec<Vec<String>>,
        key: Vec<usize>,
    }
    let start = trigger.definition.find("{\"copies\":").unwrap_or_default();
    let Some(Ok(layout)) =
        serde_json::Deserializer::from_str(&trigger.definition[start..]).into_iter::<Layout>().next()
    else {
        return false;
    };
    let names: Vec<&String> = layout.key.iter().filter_map(|place| layout.copies.get(*place)?.first()).collect();
    let are_among =
        |columns: &[Column]| names.iter().all(|name| columns.iter().any(|own| own.name.eq_ignore_ascii_case(name)));
    let is_same = names.len() == copying.key.len() && are_among(&copying.key);
    !names.is_empty() && !copying.key.is_empty() && !is_same && are_among(&table.columns)
}

fn create_trigger(table: &Table, site: &InstalledState, name: &str, time: &str, rest: &str) -> String {
    let definer = site.definer.as_ref().map(|definer| format!(" DEFINER = {}", quoted(definer))).unwrap_or_default();
    format!("CREATE{definer} TRIGGER {} {time} ON {} FOR EACH ROW{rest}", Mysql.quote(name), Mysql.quote(&table.name))
}

/// Says so if `definer` is seen to be gone, or to lack a right that the triggers need.
fn definer_lacks(
    capture: &CaptureSpec<'_>,
    parents: &[Table],
    definer: &MysqlAccount,
    grants: &Grants,
) -> Option<Finding> {
    let table = capture.table;
    if matches!(grants, Grants::NoSuchAccount) {
        let message = format!(
            "the database triggers on {0} run as {definer}, and with no such account every write to {0} fails",
            table.name
        );
        return Some(Finding::error(message));
    }
    let further = match &capture.work {
        CaptureAction::Mark(_) => vec![("UPDATE", table)],
        CaptureAction::Copy(copying) => vec![("INSERT", copying.shadow)],
        CaptureAction::Slot(ring) => vec![
            ("SELECT", ring.head),
            ("UPDATE", ring.head),
            ("SELECT", ring.slots),
            ("INSERT", ring.slots),
            ("DELETE", ring.slots),
        ],
    };
    let on_parents = parents.iter().map(|parent| ("TRIGGER", parent));
    let mut needed = [("TRIGGER", table), ("SELECT", table)].into_iter().chain(further).chain(on_parents);
    needed.find(|(right, on)| grants.allow(right, on) == Some(false)).map(|(right, on)| {
        // The handlers swallow a refusal to read or assign the row itself.
        let is_silent = right != "TRIGGER" && on.reference == table.reference;
        let written = if right == "TRIGGER" { &on.name } else { &table.name };
        let harm = if is_silent { "changes are missed".into() } else { format!("writes to {written} fail") };
        let finding = Finding::error(format!(
            "the database triggers on {} run as {definer}, who lacks a right, so {harm}; give it with GRANT {right} ON {} TO {}",
            table.name,
            on.reference,
            quoted(definer)
        ));
        if is_silent { finding.missing_changes() } else { finding }
    })
}
