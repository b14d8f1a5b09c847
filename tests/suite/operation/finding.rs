//! What the history and the listings say of rows and their failures.

use std::process::Command;

use crate::rig::{Ended, REJECT_BAD, Rig, as_worker};

cases!(sqlite:
    a_key_is_read_by_its_columns_and_a_similar_one_is_only_named,
    a_search_of_many_triggers_reads_the_key_by_each_ones_columns,
    a_row_that_was_given_up_or_pruned_is_not_taken_for_sent_or_never_sent,
    an_answer_names_what_may_have_kept_a_change_off_the_record,
    a_hashed_key_is_named_by_no_message_and_found_only_by_its_hash,
    until_takes_in_all_of_its_day,
);
cases!(native: the_status_column_has_the_last_word_on_parked_rows);
cases!(tools: the_cause_is_the_last_line_of_standard_error, a_terminal_gets_a_progress_bar);

const PARKING: &str = "status.failed = 9\nmax-attempts = 1";

fn history(rig: &Rig, trigger: &str, key: &str) -> Ended {
    rig.rowcall(&["history", trigger, "--key", key]).exits(0)
}

fn a_key_is_read_by_its_columns_and_a_similar_one_is_only_named(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INTEGER, region TEXT, status INTEGER, PRIMARY KEY (id, region))");
    rig.sql("INSERT INTO orders VALUES (7, 'EU', 1), (8, 'AB12  ', 1); CREATE TABLE notes AS SELECT * FROM orders");
    rig.sql("INSERT INTO orders VALUES (9, 'bad ', 1)");
    rig.script(&format!("{REJECT_BAD} 65"));
    rig.trigger(&format!("{PARKING}\n{}", crate::firing::second_trigger("notes", "insert")));
    rig.once().exits(1);
    for key in ["7,EU", " 07 ,EU", "8,AB12  "] {
        history(&rig, "t", key).says(": sent. It was sent to script.sh once").says("success");
    }
    for (key, similar) in [("7, EU", "7,EU"), ("7,eu", "7,EU"), ("8,AB12", "8,AB12  ")] {
        history(&rig, "t", key).says(": unknown.").says(&format!("the similar key `{similar}`")).never_says("success");
    }
    history(&rig, "t", "7").says("Give a value for: id, region");
    history(&rig, "u", "7").says("cannot tell whether that row was sent");
    for command in ["requeue", "discard"] {
        rig.rowcall(&[command, "t", "--key", "9,bad"]).exits(1).says("the similar key `9,bad `");
    }
    rig.rowcall(&["discard", "t", "--key", "9.0,bad "]).exits(0);
}

fn a_search_of_many_triggers_reads_the_key_by_each_ones_columns(rig: Rig) {
    rig.orders(&[0, 0, 0, 0, 0, 0, 1]);
    let mut settings =
        String::from("/defaults.connection = db\n/defaults.script = true\n/defaults.source = queue\nsource = status\n");
    for number in 0..22 {
        rig.sql(&format!(
            "CREATE TABLE q{number} (id TEXT PRIMARY KEY); INSERT INTO q{number} VALUES ('{number:03}'), ('all')"
        ));
        settings += &format!("/trigger.q{number}.table = q{number}\n");
    }
    rig.trigger(&settings);
    rig.once().exits(0);
    let search = |key| rig.rowcall(&["history", "--key", key, "--answer"]).exits(0);
    search("007")
        .says("t, key `7` of orders: sent")
        .says("q7, key `007` of q7: sent")
        .says("No other trigger has a record");
    search("7").says("t, key `7` of orders: sent").never_says("q7");
    search("all").says("More triggers may have had that key");
    search("nothing").says("No trigger has a record");
}

fn a_row_that_was_given_up_or_pruned_is_not_taken_for_sent_or_never_sent(rig: Rig) {
    rig.orders(&[1]);
    rig.script("exit 3");
    rig.trigger("");
    rig.once().exits(1);
    history(&rig, "t", "1").says(": failing.").says("exit 3");
    rig.trigger("end-option = always");
    rig.once();
    history(&rig, "t", "1").says(": dropped.").says("exit 3");
    rig.ledger().sql("DELETE FROM rowcall_firing; DELETE FROM rowcall_firing_keys");
    history(&rig, "t", "1").says(": unknown.").says("goes back to");
}

fn an_answer_names_what_may_have_kept_a_change_off_the_record(rig: Rig) {
    rig.orders(&[]);
    let settings = "source = shadow\ntable = orders\nevents = insert, update, delete";
    rig.configure(settings);
    rig.rowcall(&["install", "t"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (1, 'tea', 0)");
    rig.once().exits(0);
    history(&rig, "t", "1").says(": sent.").never_says("may").never_says("leaves out");
    rig.configure(&format!("{settings}\nwhere = item = 'tea'"));
    history(&rig, "t", "1").says("Changes that `where` leaves out are not on record.");
    rig.configure(settings);
    for name in rig.sql("SELECT name FROM sqlite_master WHERE type = 'trigger'").into_iter().flatten().flatten() {
        rig.sql(&format!("DROP TRIGGER \"{name}\""));
    }
    history(&rig, "t", "1").says(": sent.").says("A change may have been missed, as t is broken");
    rig.once();
    history(&rig, "t", "1").says(": sent.").says("A change may have been missed, as t has a gap");
    rig.configure(&format!("{settings}\ninterval = soon"));
    rig.rowcall(&["history", "t", "--key", "1"]).says("has a mistake in it");
}

fn a_hashed_key_is_named_by_no_message_and_found_only_by_its_hash(rig: Rig) {
    rig.sql("CREATE TABLE people (mail TEXT PRIMARY KEY, changed TIMESTAMP NOT NULL)");
    rig.sql("INSERT INTO people VALUES ('early@example.com', '2020-01-01 00:00:00')");
    let settings = "source = cursor\ntable = people\ncursor.columns = changed\ncursor.start = beginning";
    rig.configure(settings);
    rig.once().exits(0);
    rig.configure(&format!("{settings}\nmask.mail = hash\nmask-secret = sixteen letters or more"));
    rig.sql("INSERT INTO people VALUES ('late@example.com', '2999-01-01 00:00:00')");
    rig.once().exits(0).says("in the future").never_says("@example.com");
    history(&rig, "t", "early@example.com").says("Search for the hash");
    rig.rowcall(&["cursor", "t", "--set", "2999-01-01 00:00:00,late@example.com"]).exits(0);
    rig.rowcall(&["status"]).says("which is in the future").never_says("@example.com");
}

fn until_takes_in_all_of_its_day(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("");
    rig.once().exits(0);
    let noon = "2024-03-01T12:00:00.5Z".parse::<jiff::Timestamp>().unwrap().as_millisecond();
    rig.ledger().sql(&format!("UPDATE rowcall_firing SET ended_at = {noon}"));
    let listed = |until| rig.rowcall(&["history", "--json", "--until", until]).json().as_array().unwrap().len();
    assert_eq!(["2024-03-01", "2024-03-01 12:00:00", "2024-02-29", "2024-03-01T11:59"].map(listed), [1, 1, 0, 0]);
}

fn the_status_column_has_the_last_word_on_parked_rows(rig: Rig) {
    rig.orders(&[1; 4]);
    rig.script("exit 65");
    rig.trigger(PARKING);
    rig.once().exits(1);
    let listed = || {
        let report = rig.report();
        let keys = report["failing_rows"].as_array().unwrap().iter().map(|row| row["key"].as_str().unwrap());
        format!("{}: {}", report["parked"], Vec::from_iter(keys).join(" "))
    };
    rig.sql("DELETE FROM orders WHERE id = 1; UPDATE orders SET status = 0 WHERE id = 2");
    assert_eq!(listed(), "2: 3 4");
    history(&rig, "t", "2").says(": dropped.");
    rig.forget_state();
    assert_eq!(listed(), "2: 3 4");
    history(&rig, "t", "3").says(": parked.");
    rig.trigger(&format!("{PARKING}\ninterval\nschedule = manual"));
    rig.rowcall(&["discard", "t", "--key", "4"]).exits(0);
    rig.rowcall(&["requeue", "t", "--key", "3"]).exits(0).says("until you fire t");
    rig.rowcall(&["status"]).says("waits to be fired");
    assert_eq!(rig.statuses(), [0, 2, 0]);
}

fn the_cause_is_the_last_line_of_standard_error(rig: Rig) {
    rig.orders(&[1]);
    let script = "import sys\nprint('processing 1 rows')\nprint('no address', file=sys.stderr)\nsys.exit(65)\n";
    rig.write("script.py", script);
    rig.trigger(&format!("{PARKING}\nscript = /usr/bin/python3\nargs = script.py"));
    rig.once().exits(1);
    rig.rowcall(&["status"]).says("exit 65: no address").never_says("processing");
    rig.rowcall(&["history"]).says("exit 65: no address").never_says("processing");
    rig.script(r#"echo '{"row": 1, "error": "no street"}' >"$ROWCALL_REPORT"; echo 'took row 3' >&2"#);
    for settings in [String::new(), as_worker()] {
        rig.sql("DELETE FROM orders; INSERT INTO orders VALUES (2, 'tea', 1), (3, 'tea', 1)");
        rig.forget_state();
        rig.trigger(&format!("{PARKING}\n{settings}"));
        rig.once().exits(1);
        history(&rig, "t", "2").says("no street").never_says("took row 3");
    }
}

fn a_terminal_gets_a_progress_bar(rig: Rig) {
    rig.orders(&[0; 3000]);
    let copy = format!("script\n/connection.far.url = sqlite:{}\ncopy.connection = far", rig.path("copy.db").display());
    rig.configure(&format!("source = shadow\ntable = orders\n{copy}"));
    rig.rowcall(&["install", "t"]).exits(0);
    for command in ["backfill", "verify"] {
        let mut terminal = Command::new("python3");
        terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_rowcall"), command, "t"]);
        let shown = terminal.env("ROWCALL_CONFIG", rig.path("")).env("TERM", "xterm").output().unwrap();
        Ended::from(shown).exits(0).says("of 3,000 rows");
    }
    rig.rowcall(&["verify", "t"]).exits(0).never_says("of 3,000 rows");
}
