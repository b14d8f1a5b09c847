//! What is wrong with a capture or its journal shows on each follower.

use super::{SCRIPT, follower, gaps, insert, inserts, install, report, set, taken_by};
use crate::rig::{App, Rig, until};

cases!(servers: a_gap_of_the_capture_is_each_followers_to_close, a_truncation_empties_a_copy_and_is_a_gap_for_a_script);
cases!(servers:
    a_new_follower_that_begins_before_a_gap_has_it_and_keeps_it_through_a_rename,
    no_change_is_sent_as_another_tables_when_the_capture_is_changed,
);
cases!(sqlite:
    a_missing_journal_is_a_gap_on_every_follower,
    pages_that_are_gone_are_a_gap,
    a_follower_is_not_well_while_its_capture_is_not,
);

fn install_with_copy(rig: &Rig) -> App {
    let far = rig.new_database();
    install(rig, "", &format!("/connection.far.url = {far}\n{}", follower("copy", "copy.connection = far")));
    App::connect(&far)
}

fn a_gap_of_the_capture_is_each_followers_to_close(rig: Rig) {
    let mut copy = install_with_copy(&rig);
    insert(&rig, [1, 2]);
    rig.rowcall(&["cursor", "u", "--set", "now"]).exits(0);
    assert_eq!(["t", "copy", "u"].map(|name| gaps(&rig, name)), [1, 1, 1]);
    rig.once().exits(0);
    assert_eq!(copy.numbers("SELECT id FROM orders ORDER BY id"), [1, 2]);
    assert_eq!(["t", "copy", "u"].map(|name| gaps(&rig, name)), [1, 0, 1]);
    rig.rowcall(&["backfill", "t"]).exits(0).says("closes the gap");
    assert_eq!((taken_by(&rig, "t"), ["t", "copy", "u"].map(|name| gaps(&rig, name))), (inserts([1, 2]), [0, 0, 0]));
}

fn a_new_follower_that_begins_before_a_gap_has_it_and_keeps_it_through_a_rename(rig: Rig) {
    install(&rig, "", "");
    insert(&rig, [1]);
    rig.once().exits(0);
    rig.sql("DELETE FROM orders");
    rig.rowcall(&["cursor", "u", "--set", "now"]).exits(0);
    rig.rowcall(&["dismiss", "t"]).exits(0);
    set(&rig, "", &follower("late", SCRIPT));
    rig.once().exits(0);
    assert_eq!((taken_by(&rig, "late"), gaps(&rig, "late")), (inserts([1]), 1));
    set(&rig, "", &follower("renamed", SCRIPT));
    rig.once().exits(1).says("rowcall adopt renamed --from late");
    rig.rowcall(&["adopt", "renamed", "--from", "late"]).exits(0);
    rig.once().exits(0);
    assert_eq!((taken_by(&rig, "renamed").len(), gaps(&rig, "renamed")), (0, 1));
}

fn no_change_is_sent_as_another_tables_when_the_capture_is_changed(rig: Rig) {
    rig.sql("CREATE TABLE notes (id INTEGER PRIMARY KEY, item TEXT)");
    install(&rig, "", "");
    let capture = |tables: &str, followers: &str| {
        set(&rig, &format!("table = {tables}"), followers);
        rig.rowcall(&["install", "u"]).exits(0);
    };
    insert(&rig, [1]);
    rig.rowcall(&["run", "--once", "u"]).exits(0);
    let of_one = ["orders", "notes"].map(|name| follower(name, &format!("{SCRIPT}\ntable = {name}"))).concat();
    capture(rig.by_engine("", "public.*", "*"), &of_one);
    rig.once().exits(0);
    assert_eq!(["t", "orders", "notes"].map(|name| taken_by(&rig, name)), [inserts([1]), inserts([1]), vec![]]);
    assert!(rig.firings().iter().any(|firing| firing.payload.contains("\"table\":\"orders\"")));

    rig.sql("INSERT INTO notes VALUES (2, 'jam'); INSERT INTO orders VALUES (3, 'tea')");
    rig.rowcall(&["run", "--once", "u"]).exits(0);
    capture("orders", "");
    rig.once().exits(0);
    assert_eq!(taken_by(&rig, "t"), inserts([1, 3]));
    rig.rowcall(&["status", "t"]).says("notes were passed over");
}

fn a_truncation_empties_a_copy_and_is_a_gap_for_a_script(rig: Rig) {
    let mut copy = install_with_copy(&rig);
    insert(&rig, [1, 2]);
    rig.sql("TRUNCATE orders");
    insert(&rig, [3]);
    rig.once().exits(0).never_says("mended");
    assert_eq!((copy.numbers("SELECT id FROM orders"), taken_by(&rig, "t")), (vec![3], inserts(1..=3)));
    assert_eq!(["t", "copy", "u"].map(|name| gaps(&rig, name)), [1, 0, 0]);
}

fn a_missing_journal_is_a_gap_on_every_follower(rig: Rig) {
    install(&rig, "", &follower("second", SCRIPT));
    insert(&rig, [1]);
    rig.rowcall(&["run", "--once", "u"]).exits(0);
    rig.forget_state();
    insert(&rig, [2]);
    rig.once().exits(1).says("the ledger has no journal for u; run `rowcall install u`");
    rig.rowcall(&["install", "u"]).exits(0).says("Made the journal");
    rig.once().exits(0);
    for name in ["t", "second"] {
        assert_eq!((taken_by(&rig, name), gaps(&rig, name)), (inserts([2]), 1));
    }
}

fn pages_that_are_gone_are_a_gap(rig: Rig) {
    install(&rig, "max-rows = 1", "");
    insert(&rig, 1..=3);
    rig.rowcall(&["run", "--once", "u"]).exits(0);
    rig.ledger().sql("DELETE FROM rowcall_journal_page WHERE last_number = 2");
    rig.once().exits(0);
    assert_eq!((taken_by(&rig, "t"), gaps(&rig, "t")), (inserts([1, 3]), 1));
    rig.rowcall(&["dismiss", "t"]).exits(0);
    rig.rowcall(&["uninstall", "u"]).exits(0);
    rig.rowcall(&["install", "u"]).exits(0);
    insert(&rig, [4]);
    rig.once().exits(0);
    assert_eq!(taken_by(&rig, "t"), inserts([1, 3, 4]));
    rig.rowcall(&["status", "t"]).says("another journal than u has now");
}

fn a_follower_is_not_well_while_its_capture_is_not(rig: Rig) {
    install(&rig, "", "");
    let is_told = |words: &str| report(&rig, "t")["problems"].to_string().contains(words);
    let alone = rig.spawn(&mut rig.command(&["run", "t"]));
    until("the capture has no runner", || is_told("its capture u has the problem `no-runner`"));
    alone.stop();
    let _runner = rig.start();
    until("all is well", || rig.rowcall(&["status", "--strict"]).code == Some(0));
    rig.rowcall(&["pause", "u"]).exits(0);
    rig.rowcall(&["status", "--strict", "t"]).exits(1).says("its capture u is paused");
    rig.rowcall(&["resume", "u"]).exits(0);
    let triggers = rig.sql("SELECT name FROM sqlite_master WHERE type = 'trigger'");
    rig.sql(&format!("DROP TRIGGER {}", triggers[0][0].as_ref().unwrap()));
    until("the capture is broken", || is_told("its capture u has the problem `broken`") && gaps(&rig, "t") == 1);
}
