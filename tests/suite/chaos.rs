//! Three runners and a writing application, under seeded faults. Afterwards the application's
//! record is checked against what the script received, by each source's own promise. For a log, a shadow,
//! a ring and a follower, a backfill is under way meanwhile.
//!
//! `ROWCALL_CHAOS_FAULTS` sets the kills and freezes of each case, for a long run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::Signal;

use crate::crashes::STEPS;
use crate::rig::{App, Broker, Lake, PrivateServer, Rig, Running, as_worker, until};
use crate::runners::own_ledger;

cases!(everywhere_both_claims: a_status_column_loses_no_change);
cases!(native: a_queue_loses_no_row, a_cursor_loses_no_newest_state, a_query_loses_no_row, a_shadow_and_its_backfill_lose_no_change_and_keep_each_keys_order, a_ring_and_its_backfill_lose_no_key);
cases!(servers: the_log_and_its_backfill_lose_no_change_and_keep_each_keys_order, without_faults_the_log_sends_nothing_twice);
cases!(native_with_tools: lanes_of_workers_that_read_ahead_keep_each_keys_order);
cases!(native: a_follower_and_its_backfill_lose_no_change_and_keep_each_keys_order);
cases!(native_with_tools: a_cache_ends_true_also_of_related_rows_that_are_watched, files_lose_no_change_and_number_each_keys_in_order);
cases!(native: a_comparison_and_its_backfill_lose_no_newest_state);
cases!(native_both_claims: without_faults_nothing_arrives_twice);
cases!(postgres: nothing_is_lost_through_a_pooler, nothing_is_lost_across_a_failover);
cases!(postgres: a_broken_id_check_is_caught, a_broken_recovery_is_caught);

const STATUS: &str = "status-column = status\nevents = insert, update\n";
const CURSOR: &str = "source = cursor\ncursor.columns = stamp\ncursor.start = beginning\n";
const QUERY: &str = "source = query\ntable\nquery.sql = SELECT * FROM orders WHERE status > 0 ORDER BY id\nquery.after = UPDATE orders SET status = 0 WHERE ?id AND ?stamp\n";
const SHADOW: &str = "source = shadow\nevents = insert, update\n";
/// The rows of each writer that a backfill finds. Their stamp is 0.
const OLD_ROWS: i64 = 80;
/// A tenth of the scripts fail, in one way or another, and some kill their runner or worker.
const UNRELIABLE: &str = r#"sleep 0.02
[ -e faults ] && case $ROWCALL_FIRING_ID in *0) exit 1 ;; *[0-3]1) exit 75 ;; *[0-3]2) exit 65 ;; *[0-1]3) kill -9 $PPID; exit 1 ;; esac"#;

/// How the runners, the ledger and the application reach the database.
#[derive(Default, Clone, Copy, PartialEq)]
enum Route {
    #[default]
    Direct,
    /// PgBouncer in transaction mode.
    Pooler,
    /// Two hosts, of which the standby is promoted halfway.
    Failover,
}

#[derive(Default)]
struct Chaos {
    route: Route,
    settings: String,
    faults: usize,
    /// A safeguard to switch off.
    broken: &'static str,
    every_change: bool,
    /// Of each writer, from before `install`. Only a backfill or an update sends them.
    old_rows: i64,
    /// It takes the script's place. Its entries are those of `boxes`, each of which holds the order with its ID.
    cache: Option<Broker>,
    /// So does this. Its rows arrive in the order of their `_sequence`.
    lake: Option<Lake>,
}

/// Each committed change: the row's ID and its version.
type Record = Mutex<Vec<(i64, i64)>>;

#[derive(Debug, Default)]
struct Findings {
    /// The rows of which a change was lost.
    lost: BTreeSet<i64>,
    /// Those of them of which nothing arrived at all.
    unheard: BTreeSet<i64>,
    out_of_order: usize,
    duplicates: usize,
    claimed: BTreeSet<i64>,
}

fn faults() -> usize {
    std::env::var("ROWCALL_CHAOS_FAULTS").map_or(6, |faults| faults.parse().unwrap())
}

/// Inserts rows, and updates recent and old ones. Its commits come out of the order of its stamps.
/// It slows down after each `sprint` of inserts, so that runners on a busy machine are not left ever further behind.
fn write(url: &str, writer: i64, old_rows: i64, sprint: u64, clock: &AtomicI64, record: &Record, done: &AtomicBool) {
    let (mut rng, mut app, mut newest) = (fastrand::Rng::with_seed(writer.unsigned_abs()), None::<App>, 0);
    while !done.load(Relaxed) {
        let (stamp, is_new) = (clock.fetch_add(1, Relaxed), newest == 0 || rng.bool());
        newest += i64::from(is_new);
        let place = match is_new {
            true => old_rows + newest,
            false if old_rows > 0 && rng.bool() => rng.i64(1..=old_rows),
            false => old_rows + rng.i64((newest - 5).max(1)..=newest),
        };
        let id = 2 * place + writer;
        let change = match is_new {
            true => format!("INSERT INTO orders VALUES ({id}, {stamp}, 1)"),
            false => format!("UPDATE orders SET stamp = {stamp}, status = 2 WHERE id = {id}"),
        };
        let committed = app.take().map_or_else(|| App::try_connect(url), Ok).and_then(|mut app| {
            app.try_sql("BEGIN")?;
            app.try_sql(&change)?;
            let is_there = !app.try_sql(&format!("SELECT id FROM orders WHERE id = {id}"))?.is_empty();
            std::thread::sleep(Duration::from_millis(rng.u64(..4)));
            app.try_sql("COMMIT")?;
            record.lock().unwrap().extend(is_there.then_some((id, stamp)));
            Ok(app)
        });
        app = committed.ok();
        std::thread::sleep(Duration::from_millis(rng.u64(10..30) * (1 + newest.unsigned_abs() / sprint)));
    }
}

impl Chaos {
    fn of(settings: &str) -> Self {
        Self { settings: settings.into(), faults: faults(), ..Self::default() }
    }

    fn with_backfill(self) -> Self {
        Self { old_rows: OLD_ROWS, ..self }
    }

    fn old_ids(&self) -> std::ops::Range<i64> {
        2..2 * (self.old_rows + 1)
    }

    /// The command dies at its first chunk, and leaves the rest to the runners.
    fn begin_backfill(rig: &Rig) {
        let ended = rig.command(&["backfill", "t"]).env("ROWCALL_FAILPOINT", "settled:kill").output().unwrap();
        assert_eq!(ended.status.code(), None, "{}", String::from_utf8_lossy(&ended.stderr));
        assert!(rig.ids().len() < OLD_ROWS as usize);
    }

    fn runner(&self, rig: &Rig, rng: &mut fastrand::Rng) -> Running {
        // These change no row.
        let writes =
            !["cursor", "compare", "ring", "= log", "from = "].iter().any(|source| self.settings.contains(source));
        let steps: Vec<_> = STEPS
            .into_iter()
            .filter(|step| !step.contains(':') && (writes || !["changed", "fenced"].contains(step)))
            .collect();
        let step = steps[rng.usize(..steps.len())];
        let failpoint = format!("{step}:{}:{}", if rng.bool() { "kill" } else { "freeze" }, rng.u8(1..4));
        let mut command = rig.command(&["run"]);
        rig.spawn(
            command
                .env("ROWCALL_BREAK", self.broken)
                .env("ROWCALL_FAILPOINT", if self.faults > 0 { &failpoint } else { "" }),
        )
    }

    /// Returns when each fault came.
    fn wreak(&self, rig: &Rig, server: Option<&PrivateServer>, standby: Option<&PrivateServer>) -> Vec<SystemTime> {
        let (mut rng, mut times) = (fastrand::Rng::with_seed(42), Vec::new());
        // Each runner, with the times to wake it and then to replace it, once it has frozen.
        let mut runners: Vec<(Running, Option<Instant>)> = (0..3).map(|_| (self.runner(rig, &mut rng), None)).collect();
        let mut restart_at = self.faults / 2;
        while times.len() < self.faults || self.faults == 0 && rig.firings().len() < 40 {
            let before = times.len();
            until("the next fault", || {
                for (runner, thaw) in &mut runners {
                    let has_ended = runner.has_ended();
                    if has_ended || thaw.is_none() && runner.is_frozen() {
                        times.push(SystemTime::now());
                        *thaw = Some(Instant::now() + Duration::from_millis(rng.u64(100..2000)));
                    }
                    match thaw.map(|thaw| Instant::now().saturating_duration_since(thaw)) {
                        Some(awake) if has_ended || awake > Duration::from_millis(500) => {
                            (*runner, *thaw) = (self.runner(rig, &mut rng), None)
                        }
                        Some(awake) if !awake.is_zero() => runner.signal(Signal::SIGCONT),
                        _ => {}
                    }
                }
                times.len() > before || self.faults == 0
            });
            if let Some(server) = server.filter(|_| times.len() >= restart_at) {
                server.act("crash");
                match standby {
                    Some(standby) => standby.promote(),
                    None => drop(server.act("start")),
                }
                rig.reconnect();
                restart_at = if standby.is_some() { usize::MAX } else { restart_at + 25 };
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        if self.faults == 0 {
            runners.into_iter().for_each(|(runner, _)| drop(runner.stop()));
        }
        times
    }

    fn run(&self, mut rig: Rig) -> Findings {
        let restarts = self.faults > 0
            && self.broken.is_empty()
            && (self.settings == STATUS
                || self.settings.contains("= log")
                || self.faults > 20
                || self.route == Route::Failover)
            && rig.is_native();
        let server = restarts.then(|| rig.on_private_server()).flatten();
        rig.sql("CREATE TABLE orders (id INTEGER NOT NULL PRIMARY KEY, stamp INTEGER, status INTEGER)");
        rig.insert("orders", self.old_ids().map(|id| format!("({id}, 0, 0)")));
        if self.cache.is_some() {
            rig.sql("CREATE TABLE boxes (id INTEGER NOT NULL PRIMARY KEY)");
            rig.insert("boxes", (0..3000).map(|id| format!("({id})")));
        }
        let ledger = rig.is_native().then(|| own_ledger(&rig).1);
        let standby = server.as_ref().filter(|_| self.route == Route::Failover).map(PrivateServer::with_standby);
        let pooler = (self.route == Route::Pooler).then(|| rig.pgbouncer("transaction"));
        let routed = |url: &str| match (&standby, &pooler) {
            (Some(standby), _) => standby.before(url),
            (_, Some((_, pooled))) => {
                format!("{}/{}", pooled.rsplit_once('/').unwrap().0, url.rsplit_once('/').unwrap().1)
            }
            _ => url.into(),
        };
        let url = routed(&rig.url);
        let mut ledger = ledger.map(|ledger| format!("/ledger.url = {}\n", routed(&ledger))).unwrap_or_default();
        if self.route != Route::Direct {
            ledger += &format!("/connection.db.url = {url}\n");
        }
        let (claim, lease) =
            (if rig.optimistic { "claim = optimistic" } else { "" }, if self.faults > 0 { 1 } else { 30 });
        rig.configure(&format!(
            "table = orders\nmax-rows = 20\n/ledger.lease-seconds = {lease}\n{claim}\n{ledger}{}",
            self.settings
        ));
        rig.script(UNRELIABLE);
        if !self.settings.contains(STATUS) {
            rig.rowcall(&["install", "--all"]).exits(0);
        }
        if self.settings.contains("from = ") {
            // It takes its first position under a lease, which is not to be the one that the backfill dies with.
            rig.once().exits(0);
        }
        if self.old_rows > 0 {
            Self::begin_backfill(&rig);
        }
        if self.faults > 0 {
            rig.write("faults", "");
        }
        let (record, clock, done) = (Record::default(), AtomicI64::new(1), AtomicBool::new(false));
        // A long run keeps up its pace. So does one with a broken safeguard, which shows only in a rare race.
        let sprint = if self.faults <= 20 && self.broken.is_empty() { 25 } else { u64::MAX };
        let times = std::thread::scope(|scope| {
            for writer in 0..2 {
                let (url, clock, record, done) = (url.clone(), &clock, &record, &done);
                let old_rows = self.old_rows;
                scope.spawn(move || write(&url, writer, old_rows, sprint, clock, record, done));
            }
            let times = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                self.wreak(&rig, server.as_ref(), standby.as_ref())
            }));
            done.store(true, Relaxed);
            times.unwrap()
        });
        if let Some((server, standby)) = server.as_ref().zip(standby.as_ref()) {
            rig.move_to(rig.url.replace(&server.url, &standby.url));
        }
        std::fs::remove_file(rig.path("faults")).ok();
        for _ in 0..2 {
            until("the rest is drained", || {
                rig.command(&["run", "--once"]).env("ROWCALL_BREAK", self.broken).output().unwrap().status.success()
            });
        }
        let findings = self.judge(&rig, &record.into_inner().unwrap());
        let recovery = recoveries(&rig, &times);
        let [median, longest] = [recovery.len() / 2, recovery.len().saturating_sub(1)]
            .map(|place| recovery.get(place).copied().unwrap_or_default());
        eprintln!(
            "chaos: faults={} arrivals={} {findings:?} recovery: median {median:.2?}, longest {longest:.2?}",
            times.len(),
            rig.delivered().len()
        );
        findings
    }

    fn judge(&self, rig: &Rig, record: &[(i64, i64)]) -> Findings {
        let (mut findings, mut arrived, mut newest) = (Findings::default(), HashSet::new(), HashMap::new());
        let stamped = |row: &crate::rig::Row| (row.id(), row.line().split('|').nth(1).unwrap().parse::<i64>().unwrap());
        let cached = self.cache.iter().flat_map(|cache| cache.cached_rows().into_values());
        let cached = cached.map(|row| (row["id"].as_i64().unwrap(), row["content"]["stamp"].as_i64().unwrap()));
        let filed = self
            .lake
            .iter()
            .flat_map(Lake::rows)
            .map(|row| (row.get("id").parse().unwrap(), row.get("stamp").parse().unwrap()));
        for (id, stamp) in rig.delivered().iter().map(stamped).chain(cached).chain(filed) {
            if !arrived.insert((id, stamp)) {
                findings.duplicates += 1;
                findings.out_of_order += usize::from(self.lake.is_some() && newest[&id] > stamp);
            } else if newest.get(&id).is_some_and(|newest| *newest > stamp) {
                findings.out_of_order += 1;
            } else {
                newest.insert(id, stamp);
            }
        }
        assert!(record.len() > 20, "the application wrote too little to prove anything");
        let is_missing = |(id, stamp): &&(i64, i64)| {
            if self.every_change { !arrived.contains(&(*id, *stamp)) } else { newest.get(id) < Some(stamp) }
        };
        findings.lost = record.iter().filter(is_missing).map(|(id, _)| *id).collect();
        findings.lost.extend(self.old_ids().filter(|id| !newest.contains_key(id)));
        findings.unheard = findings.lost.iter().copied().filter(|id| !newest.contains_key(id)).collect();
        findings.claimed = rig.numbers("SELECT id FROM orders WHERE status >= 1000").into_iter().collect();
        findings
    }

    fn loses_nothing(&self, rig: Rig) -> Findings {
        let findings = self.run(rig);
        assert!(findings.lost.is_empty() && findings.claimed.is_empty(), "{findings:?}");
        findings
    }
}

/// From each fault to the start of the next script, shortest first.
fn recoveries(rig: &Rig, faults: &[SystemTime]) -> Vec<Duration> {
    let files = rig.path("firings").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let starts: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|end| end == "env"))
        .map(|path| path.metadata().unwrap().modified().unwrap())
        .collect();
    let mut waits: Vec<_> = faults
        .iter()
        .filter_map(|fault| starts.iter().filter_map(|start| start.duration_since(*fault).ok()).min())
        .collect();
    waits.sort();
    waits
}

fn a_status_column_loses_no_change(rig: Rig) {
    Chaos::of(STATUS).loses_nothing(rig);
}

fn a_queue_loses_no_row(rig: Rig) {
    Chaos::of("source = queue\npark = true\nmax-attempts = 1000").loses_nothing(rig);
}

fn a_cursor_loses_no_newest_state(rig: Rig) {
    Chaos::of(&format!("{CURSOR}park = true\nmax-attempts = 1000")).loses_nothing(rig);
}

fn a_comparison_and_its_backfill_lose_no_newest_state(rig: Rig) {
    Chaos::of("source = compare\ncompare.start = now").with_backfill().loses_nothing(rig);
}

fn a_query_loses_no_row(rig: Rig) {
    Chaos::of(QUERY).loses_nothing(rig);
}

fn a_shadow_and_its_backfill_lose_no_change_and_keep_each_keys_order(rig: Rig) {
    let chaos = Chaos { every_change: true, ..Chaos::of(&format!("{SHADOW}park = true\nmax-attempts = 1000")) };
    assert_eq!(chaos.with_backfill().loses_nothing(rig).out_of_order, 0);
}

fn the_log_and_its_backfill_lose_no_change_and_keep_each_keys_order(rig: Rig) {
    let lanes = format!("{}order-key = id\nconcurrency = 3", as_worker());
    for settings in ["", "park = true\nmax-attempts = 1000", &lanes] {
        let chaos = Chaos { every_change: true, ..Chaos::of(&format!("source = log\n{settings}")) };
        assert_eq!(chaos.with_backfill().loses_nothing(Rig::new(rig.engine, rig.way, false)).out_of_order, 0);
    }
}

fn a_follower_and_its_backfill_lose_no_change_and_keep_each_keys_order(rig: Rig) {
    let source = rig.by_engine("shadow", "log", "log");
    let settings = crate::followers::following(&format!("source = {source}\ntable = orders\nkeep = 0\nmax-rows = 10"));
    let chaos = Chaos { every_change: true, faults: 2 * faults(), ..Chaos::of(&settings) };
    assert_eq!(chaos.with_backfill().loses_nothing(rig).out_of_order, 0);
}

fn a_cache_ends_true_also_of_related_rows_that_are_watched(rig: Rig) {
    let cache = Broker::new("redis");
    let settings = format!(
        "source = {}\ntable = boxes\nscript\ncache.url = {}\ncache.key = box:{{{{ row.id }}}}
         related.content.table = orders\nrelated.content.on = id = id\nrelated.content.watch = true",
        rig.by_engine("shadow", "log", "log"),
        cache.url
    );
    Chaos { cache: Some(cache), faults: 2 * faults(), ..Chaos::of(&settings) }.loses_nothing(rig);
}

fn files_lose_no_change_and_number_each_keys_in_order(rig: Rig) {
    let lake = Lake::new(&rig, "folder");
    let settings =
        format!("source = {}\n{}files.max-wait = 0.1", rig.by_engine("shadow", "log", "log"), lake.settings());
    let chaos = Chaos { lake: Some(lake), every_change: true, ..Chaos::of(&settings) };
    assert_eq!(chaos.with_backfill().loses_nothing(rig).out_of_order, 0);
}

fn without_faults_the_log_sends_nothing_twice(rig: Rig) {
    let findings = Chaos { faults: 0, every_change: true, ..Chaos::of("source = log") }.loses_nothing(rig);
    assert_eq!((findings.duplicates, findings.out_of_order), (0, 0));
}

fn a_ring_and_its_backfill_lose_no_key(rig: Rig) {
    assert_eq!(Chaos::of("source = ring").with_backfill().loses_nothing(rig).out_of_order, 0);
}

/// The batches are small, so that there is always one to read ahead.
fn lanes_of_workers_that_read_ahead_keep_each_keys_order(rig: Rig) {
    let query = format!("{QUERY}key-columns = id\nquery.independent = true\n");
    for source in [STATUS, SHADOW, "source = queue\n", CURSOR, &query, "source = ring\n"] {
        let chaos = Chaos::of(&format!("{source}{}order-key = id\nconcurrency = 3\nmax-rows = 8", as_worker()));
        eprintln!("{}", source.lines().next().unwrap());
        let chaos = Chaos { every_change: source == SHADOW, ..chaos };
        assert_eq!(chaos.loses_nothing(Rig::new(rig.engine, rig.way, false)).out_of_order, 0);
    }
}

fn nothing_is_lost_by(route: Route, rig: Rig) {
    Chaos { route, ..Chaos::of(STATUS) }.loses_nothing(Rig::new(rig.engine, rig.way, false));
    assert_eq!(Chaos { route, every_change: true, ..Chaos::of(SHADOW) }.loses_nothing(rig).out_of_order, 0);
}

fn nothing_is_lost_through_a_pooler(rig: Rig) {
    nothing_is_lost_by(Route::Pooler, rig);
}

fn nothing_is_lost_across_a_failover(rig: Rig) {
    nothing_is_lost_by(Route::Failover, rig);
}

fn without_faults_nothing_arrives_twice(rig: Rig) {
    assert_eq!(Chaos { faults: 0, ..Chaos::of(STATUS) }.loses_nothing(rig).duplicates, 0);
}

fn a_broken_id_check_is_caught(rig: Rig) {
    let findings = Chaos { faults: 0, broken: "id-check", ..Chaos::of(STATUS) }.run(rig);
    // It loses an update that came while an earlier state of the row was being sent, and nothing else.
    assert!(!findings.lost.is_empty() && findings.unheard.is_empty() && findings.claimed.is_empty(), "{findings:?}");
}

fn a_broken_recovery_is_caught(rig: Rig) {
    // The search for orphans would mend what a broken recovery leaves.
    let findings = Chaos { faults: 12, broken: "recovery", ..Chaos::of(&format!("{STATUS}/orphans = warn")) }.run(rig);
    // It loses the changes of rows that a dead runner left claimed, and no others.
    assert!(!findings.lost.is_empty() && findings.lost.is_subset(&findings.claimed), "{findings:?}");
}
