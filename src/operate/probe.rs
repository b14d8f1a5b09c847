//! Proves an engine: takes a scratch table through what a firing does, with the code that a firing uses.

use std::time::Instant;

use crate::db::sample::Sample;
use crate::db::{Action, Column, Copies, Database, Select, Session, Table, sql};
use crate::model::{Error, Fault, Finding, Identifier, Isolation, Key, Result, Severity, TableName, Value};
use crate::source::status::Restatus;

const WAITING: [i64; 3] = [1, 2, 3];
const CLAIMED: [i64; 3] = [1000, 1001, 1002];
const DONE: [i64; 3] = [0, 0, 4];

struct Probe<'a> {
    database: &'a Database,
    /// Plays the application.
    other: &'a Database,
    name: String,
}

/// Each step's name, and how it went. After `stop` it only cleans up.
pub async fn probe(database: &Database, other: &Database, stop: impl Future<Output = ()>) -> Vec<(String, Finding)> {
    let probe = Probe { database, other, name: format!("rowcall_probe_{:08x}", fastrand::u32(..)) };
    let mut steps = Vec::new();
    let mut note = |step: &str, outcome: Result<Finding>| {
        let finding = outcome.unwrap_or_else(Finding::from);
        let went_well = finding.severity != Severity::Error;
        steps.push((step.to_owned(), finding));
        went_well
    };
    if !note("creating", probe.create().await) {
        return steps;
    }
    let trials = async {
        if note("the catalog", probe.catalog().await)
            && note("claiming", probe.claim().await)
            && note("settling", probe.settle().await)
        {
            note("a locked row", probe.locked_row().await);
            for (place, sample) in Sample::ALL.into_iter().enumerate() {
                if let Some(outcome) = probe.round_trip(place, sample).await.transpose() {
                    note("a value", outcome);
                }
            }
        }
    };
    tokio::select! {
        () = trials => (),
        () = stop => drop(note("stopping", Err(Error::setup("interrupted")))),
    }
    let dropped = probe.run(format!("DROP TABLE {}", probe.name)).await;
    note(
        "dropping",
        dropped
            .map(|()| fine(format!("dropped {}", probe.name)))
            .map_err(|error| error.advise(format!("drop {} by hand", probe.name))),
    );
    steps
}

fn fine(message: impl Into<String>) -> Finding {
    Finding::new(Severity::Ok, message)
}

fn keys() -> Vec<Key> {
    (1..=3).map(|id| Key(vec![Value::Integer(id)])).collect()
}

fn named<'a>(table: &'a Table, name: &str) -> Result<&'a Column> {
    table.column(&Identifier::bare(name))
}

impl Probe<'_> {
    async fn run(&self, statement: String) -> Result<()> {
        self.database.session().await?.run(&statement).await
    }

    async fn open(&self) -> Result<(Session, Table)> {
        let mut session = self.database.session().await?;
        let table = session.table(&TableName { schema: None, name: Identifier::bare(&self.name) }).await?;
        Ok((session, table))
    }

    async fn create(&self) -> Result<Finding> {
        let dialect = self.database.session().await?.dialect();
        self.run(format!("CREATE TABLE {} (id INTEGER NOT NULL PRIMARY KEY, status INTEGER)", self.name)).await?;
        Ok(fine(format!("created {}, in the dialect {}", self.name, dialect.name())))
    }

    async fn catalog(&self) -> Result<Finding> {
        let (mut session, table) = self.open().await?;
        for id in WAITING {
            session.execute(sql!("INSERT INTO ", table.reference, " VALUES (", id, ", ", id, ")")).await?;
        }
        if named(&table, "status")?.range.is_none() {
            return Err(Error::setup("the driver does not call an INTEGER column an integer"));
        }
        Ok(match table.primary_key.is_empty() {
            true => Finding::warning("the driver shows no primary key; give each trigger `key-columns`"),
            false => fine("it shows the columns and the primary key"),
        })
    }

    async fn change(&self, from: [i64; 3], to: [i64; 3], commit: bool) -> Result<u64> {
        let (mut session, table) = self.open().await?;
        let (key, status) = ([named(&table, "id")?.clone()], named(&table, "status")?);
        session.begin().await?;
        let changed = Restatus::new(&table, &key, status, from, to).by_key(&mut session, &keys()).await;
        if commit && changed.is_ok() { session.commit().await } else { session.rollback().await }.and(changed)
    }

    async fn expect(&self, statuses: &[i64], otherwise: &str) -> Result<()> {
        let (mut session, table) = self.open().await?;
        let (status, order) = ([named(&table, "status")?.clone()], named(&table, "id")?.reference.clone());
        let select = Select::new(&table, &status, sql!("1 = 1")).order(Some(order)).limit(statuses.len());
        let found: Vec<_> = session.select(&select).await?.concat().iter().filter_map(Value::as_integer).collect();
        if found == statuses {
            Ok(())
        } else {
            Err(Error::setup(format!("{otherwise}: the statuses read {found:?}, not {statuses:?}")))
        }
    }

    async fn claim(&self) -> Result<Finding> {
        self.expect(&WAITING[..2], "a read of the first two rows went wrong").await?;
        self.change(WAITING, CLAIMED, false).await?;
        self.expect(&WAITING, "a claim that was rolled back took effect").await?;
        let changed = self.change(WAITING, CLAIMED, true).await?;
        self.expect(&CLAIMED, "the claim did not take").await?;
        if changed != 3 {
            return Err(Error::setup(format!("the driver counts {changed} changed rows, not 3")));
        }
        Ok(fine("three rows took their execution IDs, and a rolled-back claim left no trace"))
    }

    async fn settle(&self) -> Result<Finding> {
        self.other.session().await?.execute(sql!("UPDATE ", self.name, " SET status = 2 WHERE id = 1")).await?;
        self.change(CLAIMED, DONE, true).await?;
        self.expect(&[2, 0, 4], "settling went wrong").await?;
        Ok(fine("two rows were settled, and the one that was marked again still waits"))
    }

    async fn locked_row(&self) -> Result<Finding> {
        let mut application = self.other.session().await?;
        application.execute(sql!("UPDATE ", self.name, " SET status = 1")).await?;
        application.begin().await?;
        application.execute(sql!("UPDATE ", self.name, " SET status = 2 WHERE id = 1")).await?;
        let began = Instant::now();
        let changed = self.change(WAITING, CLAIMED, true).await;
        let seconds = began.elapsed().as_secs_f64();
        application.rollback().await.ok();
        match changed {
            Ok(2) => self
                .expect(&[1, 1000, 1000], "the wrong rows were claimed")
                .await
                .map(|()| fine("it was passed over, and the others were claimed")),
            Ok(changed) => Err(Error::setup(format!("{changed} rows were claimed, of which one was locked"))),
            Err(error) if matches!(error.fault, Fault::Busy | Fault::Outage) => Ok(Finding::warning(format!(
                "it delays its whole trigger; rowcall gave way after {seconds:.1} s, and would try again"
            ))),
            Err(error) => Err(error),
        }
    }

    /// Binds a value, reads it back, and finds its row by it as a queue does. None if the dialect
    /// has no such type.
    async fn round_trip(&self, place: usize, sample: Sample) -> Result<Option<Finding>> {
        let dialect = self.database.session().await?.dialect();
        let Some(declared) = dialect.sample_type(sample) else { return Ok(None) };
        let name = format!("value_{place}");
        match self.run(format!("ALTER TABLE {} ADD {name} {declared}", self.name)).await {
            Err(error) if error.fault != Fault::Outage => {
                return Ok(Some(Finding::note(format!("{declared} is not tried, as the engine refuses it"))));
            }
            added => added?,
        }
        let ((mut session, table), value) = (self.open().await?, sample.value());
        let columns = &[named(&table, &name)?.clone()];
        let trip = async {
            let set = sql!(columns[0].quoted, " = ", dialect.bound(&columns[0], &value));
            session.execute(sql!("UPDATE ", table.reference, " SET ", set, " WHERE id = 2")).await?;
            let read =
                session.select(&Select::new(&table, columns, sql!("id <= 2")).order(Some("id".into()))).await?.concat();
            if read != [Value::Null, value.clone()] {
                return Ok(Finding::warning(format!(
                    "{declared} does not come back exactly: {read:?} for {:?}",
                    [&Value::Null, &value]
                )));
            }
            let (action, guard) = (&Action::set(named(&table, "status")?, sql!(10 + place)), &sql!("1 = 1"));
            session
                .begin_at((!table.is_lockable && dialect.has_isolation()).then_some(Isolation::Serializable))
                .await?;
            let found = session
                .change_copies(&Copies { table: &table, action, guard, columns, values: &read[1..], count: 1 })
                .await?;
            session.rollback().await?;
            Ok::<_, Error>(match found {
                1 => fine(format!("{declared} comes back exactly, and finds its row")),
                _ => Finding::warning(format!(
                    "{declared} comes back exactly, but does not find its row; keep it out of keys and keyless queues"
                )),
            })
        };
        trip.await.map(Some).map_err(|error| Error::new(error.fault, format!("{declared}: {error}")))
    }
}
