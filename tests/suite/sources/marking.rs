//! `install` for a status column.

use super::shadow::schema;
use crate::rig::{Rig, until};

cases!(native_both_claims: marking_triggers_see_the_applications_writes_and_not_rowcalls, an_insert_that_is_updated_before_the_poll_still_arrives);
cases!(native: an_orm_that_writes_a_stale_status_back_loses_nothing, uninstall_keeps_a_column_that_install_did_not_add);
cases!(postgres: the_installed_notifier_wakes_the_trigger);

fn installed(rig: &Rig, settings: &str) {
    rig.trigger(settings);
    rig.rowcall(&["install", "t"]).exits(0);
}

fn marking_triggers_see_the_applications_writes_and_not_rowcalls(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, item VARCHAR(9)); INSERT INTO orders VALUES (1, 'tea'), (2, 'tea'), (3, 'tea')");
    let before = schema(&rig);
    installed(&rig, "");
    installed(&rig, "");
    rig.rowcall(&["check"]).exits(0).says("All is well");
    rig.sql("INSERT INTO orders (id, item) VALUES (4, 'new'); UPDATE orders SET status = 3 WHERE id = 3; UPDATE orders SET item = 'TEA' WHERE id > 1");
    assert_eq!(rig.statuses(), [0, 2, 3, 1]);
    rig.rowcall(&["uninstall", "t"]).exits(1).says("undelivered");
    rig.once().exits(0);
    rig.sql("UPDATE orders SET item = 'gone' WHERE id = 3");
    assert_eq!((rig.statuses(), rig.firings().len()), (vec![0, 0, 4, 0], 1));
    rig.sql("UPDATE orders SET item = 'back', status = 1 WHERE id = 3");
    rig.once().exits(0);
    assert_eq!(rig.lines().last().unwrap(), "3|back|1");
    rig.rowcall(&["uninstall", "t"]).exits(0);
    assert_eq!(schema(&rig), before);
}

fn an_insert_that_is_updated_before_the_poll_still_arrives(rig: Rig) {
    rig.orders(&[0]);
    installed(&rig, "events = insert");
    rig.sql("INSERT INTO orders VALUES (2, 'tea', 0); UPDATE orders SET item = 'new', status = 0");
    rig.once().exits(0);
    assert_eq!(rig.lines(), ["2|new|1"]);
}

fn an_orm_that_writes_a_stale_status_back_loses_nothing(rig: Rig) {
    rig.orders(&[2, 2]);
    installed(&rig, "");
    let _runner = rig.start_held();
    let id = rig.statuses()[0];
    rig.sql(&format!("UPDATE orders SET item = 'a', status = {id} WHERE id = 1; UPDATE orders SET item = 'b', status = 0 WHERE id = 2"));
    rig.release();
    until("both changes arrive", || rig.lines().ends_with(&["1|a|2".into(), "2|b|2".into()]));
}

fn uninstall_keeps_a_column_that_install_did_not_add(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, status INTEGER)");
    installed(&rig, "");
    rig.sql("ALTER TABLE orders ADD note VARCHAR(9)");
    rig.rowcall(&["check"]).exits(0).says(rig.by_engine(
        "have changed under them",
        "All is well",
        "have changed under them",
    ));
    rig.rowcall(&["uninstall", "t"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (1, 7, NULL)");
    assert_eq!(rig.statuses(), [7]);
}

fn the_installed_notifier_wakes_the_trigger(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("wake = notify");
    rig.rowcall(&["check"]).exits(0).says("sends a NOTIFY");
    installed(&rig, "wake = notify\ninterval = 3600");
    rig.rowcall(&["check"]).exits(0).never_says("sends a NOTIFY");
    let _runner = rig.start();
    rig.until_statuses(&[0]);
    rig.sql("UPDATE orders SET item = 'new'");
    until("it fires", || rig.lines() == ["1|tea|1", "1|new|2"]);
}
