//! A cursor that would stand ahead of the rows to come.

use jiff::{SignedDuration, Timestamp};

use crate::rig::{Rig, until};

cases!(native: a_row_dated_far_ahead_is_named_and_hides_no_other, a_row_dated_a_little_ahead_hides_no_other, random_uuids_break_a_cursor_and_ordered_ones_do_not, numbers_that_start_over_are_found, a_row_in_the_hour_that_daylight_saving_repeats_arrives);

const BY_TIME: &str =
    "source = cursor\ntable = orders\ncursor.columns = changed\ncursor.start = beginning\ncursor.late-window = 0.2";

fn dated(rig: &Rig) {
    rig.sql(&format!(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, changed {})",
        rig.by_engine("TEXT", "TIMESTAMP", "DATETIME(6)")
    ));
    rig.configure(BY_TIME);
}

fn insert_in(rig: &Rig, id: i64, hours: i64) {
    let time = (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%Y-%m-%d %H:%M:%S%.6f");
    rig.sql(&format!("INSERT INTO orders VALUES ({id}, '{time}')"));
}

/// Lets the window of what has been sent pass.
fn outwait_window(rig: &Rig) {
    std::thread::sleep(std::time::Duration::from_millis(250));
    rig.once().exits(0);
}

fn a_row_dated_far_ahead_is_named_and_hides_no_other(rig: Rig) {
    dated(&rig);
    insert_in(&rig, 1, 0);
    insert_in(&rig, 2, 24 * 365);
    rig.once().exits(0).says("such as the row 2,");
    outwait_window(&rig);
    insert_in(&rig, 3, 0);
    rig.once().exits(0);
    assert_eq!(rig.ids(), [1, 3]);
    rig.rowcall(&["status"]).exits(0).says("such as the row 2,");
    rig.rowcall(&["history", "t", "--key", "2"]).says("key `2`: waiting");
    rig.rowcall(&["cursor", "t", "--set", "2999-01-01 00:00:00"]).exits(0);
    rig.rowcall(&["status"]).exits(1).says("which is in the future");
}

fn a_row_dated_a_little_ahead_hides_no_other(rig: Rig) {
    dated(&rig);
    insert_in(&rig, 1, 0);
    insert_in(&rig, 2, 2);
    rig.once().exits(0);
    outwait_window(&rig);
    insert_in(&rig, 3, 0);
    rig.once().exits(0);
    assert_eq!(rig.ids(), [1, 2, 3]);
}

fn random_uuids_break_a_cursor_and_ordered_ones_do_not(rig: Rig) {
    rig.sql(&format!("CREATE TABLE orders (id {} PRIMARY KEY)", rig.by_engine("TEXT", "UUID", "CHAR(36)")));
    rig.configure("source = cursor\ntable = orders");
    rig.insert("orders", (0..30).map(|_| format!("('{}')", uuid::Uuid::now_v7())));
    rig.rowcall(&["check"]).exits(0);
    let mut rng = fastrand::Rng::with_seed(1);
    rig.insert(
        "orders",
        (0..30).map(|_| format!("('{}')", uuid::Builder::from_random_bytes(rng.u128(..).to_le_bytes()).into_uuid())),
    );
    rig.rowcall(&["check"]).exits(1).says("random UUIDs");
}

fn numbers_that_start_over_are_found(rig: Rig) {
    let numbered =
        rig.by_engine("INTEGER PRIMARY KEY AUTOINCREMENT", "SERIAL PRIMARY KEY", "INTEGER AUTO_INCREMENT PRIMARY KEY");
    rig.sql(&format!("CREATE TABLE orders (id {numbered}, item VARCHAR(9)); INSERT INTO orders (item) VALUES ('a'), ('b'), ('c'), ('d')"));
    rig.configure("source = cursor\ntable = orders");
    rig.once().exits(0);
    rig.sql("DELETE FROM orders WHERE id = 4");
    rig.rowcall(&["check"]).exits(0).never_says("stands at");
    rig.sql(&format!("DROP TABLE orders; CREATE TABLE orders (id {numbered}, item VARCHAR(9)); INSERT INTO orders (item) VALUES ('a')"));
    rig.rowcall(&["check"]).exits(1).says("numbers its next row 2");

    rig.sql("DROP TABLE orders; CREATE TABLE orders (id INTEGER PRIMARY KEY, item VARCHAR(9)); INSERT INTO orders VALUES (1, 'a')");
    let runner = rig.start();
    runner.until_it_says("the highest id is 1");
    rig.sql("INSERT INTO orders VALUES (2, 'a')");
    runner.until_it_says("rows are being added at 2");
    rig.rowcall(&["cursor", "t", "--set", "0"]).exits(0);
    until("they arrive", || rig.ids() == [1, 2]);
}

fn a_row_in_the_hour_that_daylight_saving_repeats_arrives(rig: Rig) {
    dated(&rig);
    // In Berlin, clocks went back from three to two.
    rig.sql("INSERT INTO orders VALUES (1, '2024-10-27 02:55:00')");
    rig.once().exits(0);
    outwait_window(&rig);
    rig.sql("INSERT INTO orders VALUES (2, '2024-10-27 02:05:00')");
    rig.once().exits(0);
    assert_eq!(rig.ids(), [1, 2]);
}
