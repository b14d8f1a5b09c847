//! What `install` or `uninstall` would do in a database, and doing all of it or none.

use std::time::{Duration, Instant};

use crate::db::ddl::{Ddl, DdlStep, ExistingTrigger, Undo, WriteLockStatements};
use crate::db::{Database, Session, Sql, Table};
use crate::model::{Error, ErrorContext, FaultKind, Result};

/// A step gives way to the application's locks, and is tried this often.
const TRIES: u32 = 20;
/// Before that, it looks for this long for a moment in which it need not wait at all.
const LOOKING: Duration = Duration::from_secs(5);

pub struct InstallPlan {
    pub ddl: &'static dyn Ddl,
    /// What the database triggers need to be there first.
    pub preparing: Vec<DdlStep>,
    /// What no write of the application's may come between.
    pub exclusive: Vec<DdlStep>,
    /// What runs beside the application's writes, after those.
    pub finishing: Vec<DdlStep>,
    locked: Vec<Table>,
    /// The watched table, and the database triggers on it that the steps replace, as they were found.
    pub(super) replaced: Option<(Table, Vec<ExistingTrigger>)>,
    pub notes: Vec<String>,

    /// For `uninstall`: where undelivered changes would be, which the steps would drop.
    pub undelivered: Option<(Table, Sql)>,
}

/// Steps that run on one connection.
struct StepGroup<'a> {
    steps: Vec<&'a DdlStep>,
    exclusion: Option<WriteLockStatements>,
}

impl InstallPlan {
    pub fn new(session: &Session) -> Result<Self> {
        let ddl = session.dialect().ddl().ok_or_else(|| {
            Error::setup(format!(
                "rowcall cannot write database triggers in the dialect {}; see docs/databases.md",
                session.dialect().name()
            ))
        })?;
        Ok(Self::written_by(ddl))
    }

    /// For a source that needs nothing in a database whose triggers rowcall cannot write.
    pub fn nothing() -> Self {
        Self::written_by(crate::db::sqlite::plainest_ddl())
    }

    fn written_by(ddl: &'static dyn Ddl) -> Self {
        Self {
            ddl,
            preparing: Vec::new(),
            exclusive: Vec::new(),
            finishing: Vec::new(),
            locked: Vec::new(),
            replaced: None,
            notes: Vec::new(),

            undelivered: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.groups().is_empty()
    }

    /// Keeps writers out of `table` during the exclusive steps. The watched table comes first.
    pub fn lock(&mut self, table: &Table) {
        if !self.locked.iter().any(|known| known.reference == table.reference) {
            self.locked.push(table.clone());
        }
    }

    fn groups(&self) -> Vec<StepGroup<'_>> {
        let (alone, within) =
            self.preparing.split_at(if self.ddl.is_transactional() { 0 } else { self.preparing.len() });
        let exclusion = self.ddl.exclusion(&self.locked.iter().collect::<Vec<_>>());
        let groups = [
            StepGroup { steps: alone.iter().collect(), exclusion: None },
            StepGroup { steps: within.iter().chain(&self.exclusive).collect(), exclusion: Some(exclusion) },
            StepGroup { steps: self.finishing.iter().collect(), exclusion: None },
        ];
        groups.into_iter().filter(|group| !group.steps.is_empty()).collect()
    }

    fn batches(&self, StepGroup { steps, exclusion }: StepGroup<'_>) -> Vec<String> {
        let WriteLockStatements { open, close } = exclusion.unwrap_or_default();
        self.ddl.batches(open.into_iter().chain(steps.iter().map(|step| step.sql.clone())).chain(close).collect())
    }

    /// The SQL, for a person to read and the database's own client to run.
    pub fn script(&self) -> String {
        let group =
            |group| Vec::from_iter(self.batches(group).iter().map(|batch| self.ddl.terminated(batch))).join("\n");
        let notes = self.ddl.caveat().into_iter().chain(self.notes.iter().cloned());
        let notes = notes.map(|note| format!("-- {}", note.replace(char::is_control, " ")));
        let heading = notes.chain(self.ddl.directive().map(String::from));
        heading.chain(self.groups().into_iter().map(group)).collect::<Vec<_>>().join("\n\n")
    }

    /// For a scratch table. It also runs SQL that is otherwise only printed, and as it is printed.
    pub async fn try_out(&self, database: &Database) -> Result<()> {
        if self.ddl.caveat().is_none() {
            return self.apply(database).await;
        }
        let batches = Vec::from_iter(self.groups().into_iter().flat_map(|group| self.batches(group)));
        run_all(&mut database.session().await?, &batches).await
    }

    /// Whether the steps would drop a change that is not delivered.
    pub async fn drops_changes(&self, session: &mut Session) -> Result<bool> {
        let Some((table, filter)) = &self.undelivered else { return Ok(false) };
        Ok(!session.select(&Session::existence(table, filter.clone(), None).reusable()).await?.is_empty())
    }

    async fn refuse_to_drop_changes(&self, session: &mut Session) -> Result<()> {
        if self.drops_changes(session).await? { Err(Self::undelivered_changes()) } else { Ok(()) }
    }

    pub fn undelivered_changes() -> Error {
        Error::setup("there are undelivered changes; deliver them with `rowcall run --once`, or drop them with --force")
    }

    /// New database triggers would hide that a migration has just dropped or disabled the old ones.
    async fn refuse_if_altered(&self, session: &mut Session) -> Result<()> {
        let Some((table, replaced)) = &self.replaced else { return Ok(()) };
        let present = self.ddl.triggers(session, Some(table)).await?;
        if replaced.iter().all(|earlier| present.iter().any(|trigger| trigger.is_still(earlier))) {
            return Ok(());
        }
        Err(Error::new(FaultKind::Altered, format!("the database triggers of {} were altered meanwhile", table.name)))
    }

    /// After a failure it takes back what it can, and the error says what is left.
    pub async fn apply(&self, database: &Database) -> Result<()> {
        if let Some(caveat) = self.ddl.caveat().filter(|_| !self.is_empty()) {
            return Err(Error::setup(format!("{caveat} Use --print, and have it reviewed and run by hand")));
        }
        // Asked again under the lock. This spares the application that wait in the usual case.
        self.refuse_to_drop_changes(&mut database.session().await?).await?;
        let mut done = Vec::new();
        for group in self.groups() {
            if let Err(error) = self.run_group(database, &group, &mut done).await {
                return Err(Error::new(error.fault, format!("{error}. {}", take_back(database, done).await)));
            }
        }
        Ok(())
    }

    /// Adds the steps that have taken effect to `done`.
    async fn run_group<'a>(
        &self,
        database: &Database,
        group: &StepGroup<'a>,
        done: &mut Vec<&'a DdlStep>,
    ) -> Result<()> {
        let before = done.len();
        let is_atomic = group.exclusion.is_some() && self.ddl.is_transactional();
        // Between a dropped trigger and its successor, only the lock keeps a write from being missed.
        let must_hold_lock = group.exclusion.is_some() && !is_atomic;
        let attempt = async |done: &mut Vec<&'a DdlStep>, impatience: Option<&str>| {
            let mut session = database.session().await?;
            run_all(&mut session, impatience.map(String::from).as_slice()).await?;
            if let Some(exclusion) = &group.exclusion {
                run_all(&mut session, &exclusion.open).await?;
                self.refuse_to_drop_changes(&mut session).await?;
                self.refuse_if_altered(&mut session).await?;
            }
            for step in &group.steps[done.len() - before..] {
                run_step(&mut session, step, must_hold_lock).await?;
                done.push(step);
                crate::failpoint::reach("installing");
            }
            run_all(&mut session, group.exclusion.as_ref().map_or(&[], |exclusion| &exclusion.close)).await
        };
        let mut tries = 1..TRIES;
        let began = Instant::now();
        loop {
            let impatience = self.ddl.impatience().filter(|_| began.elapsed() < LOOKING);
            let Err(error) = Box::pin(attempt(done, impatience)).await else { return Ok(()) };
            if is_atomic {
                done.truncate(before);
            } else if must_hold_lock && done[before..].iter().any(|step| step.undo != Undo::Unneeded) {
                return Err(error);
            }
            if impatience.is_some() && error.fault == FaultKind::Busy {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..20))).await;
            } else if !pause_after(&error, &mut tries).await {
                let is_busy = error.fault == FaultKind::Busy;
                return Err(if is_busy {
                    error.advise("the application keeps the table busy; try again later")
                } else {
                    error
                });
            }
        }
    }
}

async fn run_all(session: &mut Session, statements: &[String]) -> Result<()> {
    for statement in statements {
        let verb = || Vec::from_iter(statement.split_whitespace().take(2)).join(" ");
        session.run(statement).await.doing(|| format!("changing the schema with {}", verb()))?;
    }
    Ok(())
}

/// With `insists`, a step that finds the table busy is tried again on this session, which keeps its locks.
async fn run_step(session: &mut Session, step: &DdlStep, insists: bool) -> Result<()> {
    let began = Instant::now();
    loop {
        match run_all(session, std::slice::from_ref(&step.sql)).await {
            Err(error) if insists && error.fault == FaultKind::Busy && began.elapsed() < LOOKING => {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            result => return result,
        }
    }
}

/// False if it is no use trying again.
async fn pause_after(error: &Error, tries: &mut std::ops::Range<u32>) -> bool {
    let goes_on = error.fault == FaultKind::Busy && tries.next().is_some();
    if goes_on {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    goes_on
}

async fn undo(database: &Database, statements: &[String]) -> Result<()> {
    let mut tries = 1..TRIES;
    loop {
        match run_all(&mut database.session().await?, statements).await {
            Err(error) if pause_after(&error, &mut tries).await => {}
            result => return result,
        }
    }
}

/// Undoes `done` from its end, and says how that went. What replaced older triggers stays, as those are gone.
async fn take_back(database: &Database, mut done: Vec<&DdlStep>) -> String {
    done.retain(|step| step.undo != Undo::Unneeded);
    while done.iter().all(|step| step.undo != Undo::Impossible)
        && let Some(DdlStep { undo: Undo::By(statements), .. }) = done.last()
        && undo(database, statements).await.is_ok()
    {
        done.pop();
    }
    let heading = |step: &&DdlStep| {
        step.sql.lines().next().unwrap_or_default().split(" RETURNS ").next().unwrap_or_default().to_owned()
    };
    match done.as_slice() {
        [] => "Nothing was changed.".into(),
        left => format!(
            "Run the command again once the problem is mended. These steps were applied and have not been undone: {}",
            left.iter().map(heading).collect::<Vec<_>>().join("; ")
        ),
    }
}
