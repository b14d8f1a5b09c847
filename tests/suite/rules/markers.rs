//! A marker is planted in every hidden column, and then looked for wherever rowcall writes.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::SECRET;
use crate::rig::{App, Rig, until};
use crate::web::ask;

cases!(native_with_tools: a_hidden_value_is_found_nowhere_behind_a_capture, a_hidden_value_is_found_nowhere_without_a_capture);
cases!(postgres: without_the_rules_the_same_search_finds_the_marker);

const MARKER: &str = "MARKERxyzzy";

/// Bytes, and what they decode to as a page of a journal or a list of keys.
fn decoded(bytes: &[u8]) -> Vec<u8> {
    let unpacked = |start: usize| {
        let (size, packed) = bytes.get(start..)?.split_first_chunk::<4>()?;
        lz4_flex::decompress(packed, Some(u32::from_le_bytes(*size) as usize).filter(|size| *size < 1 << 24)?).ok()
    };
    [Some(bytes.to_vec()), unpacked(0), unpacked(1)].into_iter().flatten().flatten().collect()
}

fn has_marker(bytes: &[u8]) -> bool {
    let in_base64 = (0..3).map(|start| BASE64_STANDARD.encode(&MARKER[start..start + 9]));
    let mut spellings = [MARKER.to_owned(), hex::encode(MARKER)].into_iter().chain(in_base64);
    spellings.any(|spelling| memchr::memmem::find(bytes, spelling.as_bytes()).is_some())
}

struct Search<'a> {
    rig: &'a Rig,
    copy: App,
    dashboard: String,
    found: BTreeSet<String>,
}

impl Search<'_> {
    fn look_at(&mut self, place: &str, bytes: &[u8]) {
        self.found.extend(has_marker(bytes).then(|| place.to_owned()));
    }

    fn look_everywhere(&mut self) {
        let rig = self.rig;
        let files = ["", "firings"].into_iter().flat_map(|folder| rig.path(folder).read_dir().unwrap());
        for path in files.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
            let name = path.file_name().unwrap().to_string_lossy().into_owned();
            // Opening a database's file would take this process's locks on it away.
            if !name.contains(".db") {
                let place = if name.ends_with(".in") { "payload" } else { &name };
                self.look_at(place, &std::fs::read(&path).unwrap_or_default());
            }
        }
        let mut copying = std::process::Command::new("sh");
        self.look_at(
            "ledger file",
            &copying.args(["-c", "cat rowcall-ledger.db*"]).current_dir(rig.path("")).output().unwrap().stdout,
        );
        let blobs = "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE c.type = 'BLOB'";
        let mut ledger = rig.ledger();
        for [table, column] in ledger.sql(blobs).into_iter().map(|row| [0, 1].map(|place| row[place].clone().unwrap()))
        {
            for digits in ledger.sql(&format!("SELECT hex({column}) FROM {table}")).into_iter().flatten().flatten() {
                self.look_at(&table, &decoded(&hex::decode(digits).unwrap()));
            }
        }
        let copied = format!("{:?}", self.copy.sql("SELECT * FROM people"));
        self.look_at("copy", copied.as_bytes());
        let history = rig.rowcall(&["history", "--json"]).json();
        let firings =
            history.as_array().unwrap().iter().map(|firing| format!("/firings/{}", firing["id"].as_str().unwrap()));
        for page in
            ["/", "/triggers/t", "/triggers/c", "/metrics"].map(String::from).into_iter().chain(firings.take(12))
        {
            let (status, body) = ask(&format!("{}{page}", self.dashboard), &[]);
            assert_eq!(status, 200, "{page}");
            self.look_at("page", body.as_bytes());
        }
        for command in ["status", "check", "history --json", "list-triggers --json", "preview t", "verify c"] {
            let ended = rig.rowcall(&Vec::from_iter(command.split(' ')));
            self.look_at(command, (ended.out + &ended.log).as_bytes());
        }
    }
}

/// A script and a copy, each behind a source of its own or both behind one capture.
fn properties(rig: &Rig, copy: &str, rules: &str, has_capture: bool) -> String {
    let lines =
        |name: &str, settings: &str| String::from_iter(settings.lines().map(|line| format!("trigger.{name}.{line}\n")));
    let source = |kind| {
        format!(
            "connection = db\nsource = {kind}\ntable = people\nevents = insert, update, delete\non-drift = repair\n{rules}"
        )
    };
    let log = rig.by_engine("shadow", "log", "log");
    let of_related = if rules.is_empty() { "" } else { "mask.notes.body = redact" };
    let (of_script, of_copy, capture) = match has_capture {
        true => ("from = u".into(), "from = u".into(), lines("u", &format!("{}\nkeep = 1h", source(log)))),
        false => (source(log), source("shadow"), String::new()),
    };
    let script = "script = script.sh\nformat = json\nmetadata = true\npark = true\nmax-attempts = 1\nrelated.notes.table = notes\nrelated.notes.on = person = id";
    let global = "web.listen = 127.0.0.1:0\nalert.script = alert.sh\nlog.level = debug\nledger.lease-seconds = 3\ndefaults.interval = 0.05\ndefaults.retry-max-delay = 0.2";
    let script = lines("t", format!("{}\n{script}\n{of_related}", of_script.trim()).trim());
    let copying = lines("c", &format!("{}\ncopy.connection = far\ncopy.audit = 1s", of_copy.trim()));
    format!(
        "connection.db.url = {}\nconnection.far.url = {copy}\n{global}\n{}{script}{copying}",
        rig.url,
        capture.replace("trigger.u.\n", "")
    )
}

/// Returns where the marker was found.
fn plant_and_search(rig: &Rig, has_rules: bool, has_capture: bool) -> BTreeSet<String> {
    let rules = |hashed: &str| match has_rules {
        true => format!(
            "mask.{hashed} = hash\n{SECRET}\nmask.card = last:4\nmask.remark = redact\nmask.born = null\nexclude-columns = password"
        ),
        false => String::new(),
    };
    let person = |id: i64, item: &str| format!("({id}, '{item}'{})", format!(", '{MARKER} {id} 4242'").repeat(5));
    rig.sql("CREATE TABLE people (id INTEGER NOT NULL PRIMARY KEY, item TEXT, email TEXT, card TEXT, remark TEXT, born TEXT, password TEXT)");
    rig.sql(&format!(
        "CREATE TABLE notes (person INTEGER NOT NULL PRIMARY KEY, body TEXT); INSERT INTO notes VALUES (2, '{MARKER}')"
    ));
    rig.insert("people", [person(1, "old")]);
    let copy_url = rig.new_database();
    rig.write("t.properties", properties(rig, &copy_url, &rules("email"), has_capture));
    rig.executable("alert.sh", "#!/bin/sh\ncat >>alerts.jsonl\n");
    // It repeats all that it is given, as a careless receiver does.
    rig.script("[ -e mended ] || ! grep -q '\"bad\"' \"$in\" || { tr -d '\\n' <\"$in\" >&2; exit 65; }");
    rig.rowcall(&["install", "--all"]).exits(0);
    let start = || {
        let runner = rig.start();
        runner.until_it_says("running");
        let address = runner
            .log()
            .split_once("the dashboard is at ")
            .unwrap()
            .1
            .lines()
            .next()
            .unwrap()
            .trim_end_matches('/')
            .to_owned();
        (runner, address)
    };
    let (runner, dashboard) = start();
    let mut search = Search { rig, copy: App::connect(&copy_url), dashboard, found: BTreeSet::new() };
    let until_copied =
        |query: &str| until(query, || App::connect(&copy_url).try_sql(query).is_ok_and(|rows| rows == rig.sql(query)));
    let has_sent = |id: i64| rig.changes().iter().any(|change| change["row"]["id"] == id);

    rig.insert("people", [person(2, "tea"), person(3, "bad"), person(4, "jam")]);
    rig.sql(&format!("UPDATE people SET email = '{MARKER} new', password = '{MARKER} new' WHERE id IN (2, 3)"));
    rig.sql("UPDATE people SET id = 5 WHERE id = 4; DELETE FROM people WHERE id = 2");
    for trigger in ["t", "c"] {
        rig.rowcall(&["backfill", trigger]).exits(0);
    }
    until("a parked row is told of", || rig.read("alerts.jsonl").contains("\"parked\"") && has_sent(1));
    until_copied("SELECT id, item FROM people ORDER BY id");
    search.copy.sql("DELETE FROM people WHERE id = 1; UPDATE people SET item = 'edited', card = 'edited' WHERE id = 5");
    until_copied("SELECT id, item FROM people ORDER BY id");
    search.look_everywhere();

    rig.sql("ALTER TABLE people RENAME COLUMN email TO mail");
    rig.insert("people", [person(6, "tea")]);
    if has_rules {
        until("it says why the rows wait", || rig.rowcall(&["status"]).out.contains("may have been renamed to mail"));
        rig.rowcall(&["verify", "c", "--repair"]).exits(1).never_says(MARKER);
        search.look_everywhere();
        assert!(!has_sent(6));
    }
    runner.stop();
    rig.write("t.properties", properties(rig, &copy_url, &rules("mail"), has_capture));
    rig.write("mended", "");
    let (_runner, dashboard) = start();
    search.dashboard = dashboard;
    rig.rowcall(&["requeue", "t"]).exits(0);
    until("all is sent", || has_sent(6) && has_sent(3));
    until_copied("SELECT id, item FROM people ORDER BY id");
    search.look_everywhere();
    search.found
}

fn a_hidden_value_is_found_nowhere_behind_a_capture(rig: Rig) {
    assert_eq!(plant_and_search(&rig, true, true), BTreeSet::new());
}

fn a_hidden_value_is_found_nowhere_without_a_capture(rig: Rig) {
    assert_eq!(plant_and_search(&rig, true, false), BTreeSet::new());
}

fn without_the_rules_the_same_search_finds_the_marker(rig: Rig) {
    let found = plant_and_search(&rig, false, true);
    for place in [
        "payload",
        "copy",
        "ledger file",
        "rowcall_journal_page",
        "rowcall_set_aside",
        "page",
        "runner-0.log",
        "alerts.jsonl",
    ] {
        assert!(found.contains(place), "{place} is not among {found:?}");
    }
}
