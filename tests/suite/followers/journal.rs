//! What the journal keeps, and for how long.

use std::process::Command;

use super::{SCRIPT, follower, gaps, insert, inserts, install, pages, report, set, taken_by};
use crate::rig::{Rig, until};
use crate::runners::own_ledger;

cases!(native:
    a_full_journal_stops_capture_names_the_follower_and_loses_nothing,
    a_change_larger_than_a_statement_goes_through_a_journal_on_each_database,
);
cases!(sqlite:
    a_full_disk_stops_capture_and_loses_nothing,
    a_change_goes_only_after_every_follower_has_passed_it_and_keep_is_over,
    a_follower_that_is_no_longer_configured_keeps_its_changes_until_it_is_dropped,
    a_renamed_capture_keeps_its_journal,
    uninstall_drops_no_unsent_change,
);

fn a_full_journal_stops_capture_names_the_follower_and_loses_nothing(rig: Rig) {
    install(&rig, "keep-bytes = 1000\nmax-rows = 5", &follower("slow", SCRIPT));
    rig.rowcall(&["pause", "slow"]).exits(0);
    insert(&rig, 1..=60);
    let full = "the journal is full at `keep-bytes` (1000 B), as the follower slow has yet to pass";
    rig.once().exits(1).says(full);
    let runner = rig.start();
    runner.until_it_says(full);
    until("it is told", || report(&rig, "u")["state"] == "broken");
    rig.rowcall(&["status", "--strict", "t"]).exits(1).says(full);
    runner.stop();
    rig.rowcall(&["check"]).exits(1).says(full);
    assert!(taken_by(&rig, "t").len() < 30 && report(&rig, "u")["journal_bytes"].as_u64() < Some(3000));
    // One run takes turns between the capture and its followers, however often the journal fills.
    rig.rowcall(&["resume", "slow"]).exits(0);
    rig.once().exits(0).never_says("full");
    assert_eq!([taken_by(&rig, "t"), taken_by(&rig, "slow")], [inserts(1..=60), inserts(1..=60)]);
}

fn a_change_larger_than_a_statement_goes_through_a_journal_on_each_database(rig: Rig) {
    rig.sql(&format!(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, item {})",
        rig.by_engine("TEXT", "TEXT", "LONGTEXT")
    ));
    set(&rig, "keep = 0", &format!("/ledger.url = {}", own_ledger(&rig).1));
    rig.rowcall(&["install", "--all"]).exits(0);
    let mut random = fastrand::Rng::with_seed(1);
    let item = String::from_iter((0..2_500_000).map(|_| random.alphanumeric()));
    rig.sql(&format!("INSERT INTO orders VALUES (1, '{item}'), (2, 'tea')"));
    rig.once().exits(0);
    assert!(taken_by(&rig, "t") == [format!("insert 1 {item}"), "insert 2 tea".into()]);
    assert_eq!(report(&rig, "u")["journal_bytes"], 0);
}

fn a_full_disk_stops_capture_and_loses_nothing(rig: Rig) {
    install(&rig, "", "");
    rig.once().exits(0);
    rig.sql("INSERT INTO orders VALUES (1, hex(randomblob(1500000)))");
    // No file may grow past 1 MiB.
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -f 2048; exec \"$0\" run", env!("CARGO_BIN_EXE_rowcall")]);
    let runner = rig.spawn(limited.env("ROWCALL_CONFIG", rig.path("")).current_dir(rig.path("")));
    runner.until_it_says("using the ledger: disk I/O error");
    until("status says so", || rig.rowcall(&["status", "--strict", "u"]).out.contains("disk I/O error"));
    assert_eq!((rig.numbers("SELECT COUNT(*) FROM rowcall_u"), rig.firings().len()), (vec![1], 0));
    drop(runner);
    rig.once().exits(0);
    assert_eq!((taken_by(&rig, "t").len(), gaps(&rig, "t")), (1, 0));
}

fn a_change_goes_only_after_every_follower_has_passed_it_and_keep_is_over(rig: Rig) {
    install(&rig, "keep = 0", "enabled = false");
    insert(&rig, [1]);
    rig.once().exits(0);
    assert_eq!(pages(&rig), 1);
    set(&rig, "keep = 1h", "");
    rig.once().exits(0);
    // A new follower begins at the oldest change that is kept.
    set(&rig, "keep = 1", &follower("late", SCRIPT));
    let _runner = rig.start();
    until("it has gone", || pages(&rig) == 0);
    assert_eq!([taken_by(&rig, "t"), taken_by(&rig, "late")], [inserts([1]), inserts([1])]);
}

fn a_follower_that_is_no_longer_configured_keeps_its_changes_until_it_is_dropped(rig: Rig) {
    install(&rig, "keep = 0", &follower("old", SCRIPT));
    rig.once().exits(0);
    insert(&rig, [1]);
    rig.rowcall(&["run", "--once", "u", "old"]).exits(0);
    set(&rig, "keep = 0", "");
    rig.rowcall(&["adopt", "t", "--from", "old"]).exits(1).says("would skip changes");
    insert(&rig, [2]);
    rig.once().exits(0);
    assert_eq!(pages(&rig), 1);
    rig.rowcall(&["check"]).exits(0).says("rowcall adopt u --from old --drop").never_says("adopt t");
    rig.rowcall(&["adopt", "u", "--from", "old", "--drop"]).exits(0).says("Dropped a position of old");
    rig.once().exits(0);
    assert_eq!(pages(&rig), 0);
    rig.rowcall(&["check"]).says("All is well");
}

fn a_renamed_capture_keeps_its_journal(rig: Rig) {
    install(&rig, "shadow.table = rowcall_u", "");
    insert(&rig, [1]);
    rig.once().exits(0);
    insert(&rig, [2]);
    rig.rowcall(&["run", "--once", "u"]).exits(0);
    rig.write(
        "t.properties",
        rig.read("t.properties").replace("trigger.u.", "trigger.v.").replace("from = u", "from = v"),
    );
    rig.rowcall(&["check"]).exits(1).says("rowcall adopt v --from u");
    rig.rowcall(&["adopt", "v", "--from", "u"]).exits(0).says("v keeps a journal");
    insert(&rig, [3]);
    rig.once().exits(0);
    assert_eq!((taken_by(&rig, "t"), gaps(&rig, "t")), (inserts(1..=3), 0));
}

fn uninstall_drops_no_unsent_change(rig: Rig) {
    install(&rig, "", "");
    insert(&rig, [1]);
    rig.rowcall(&["run", "--once", "u"]).exits(0);
    rig.rowcall(&["uninstall", "u"]).exits(1).says("changes that t has not had");
    rig.rowcall(&["uninstall", "t"]).exits(1).says("undelivered");
    rig.once().exits(0);
    rig.rowcall(&["uninstall", "u"]).exits(0);
    assert_eq!((taken_by(&rig, "t"), pages(&rig)), (inserts([1]), 0));
}
