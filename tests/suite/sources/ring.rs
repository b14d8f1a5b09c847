use super::shadow::schema;
use crate::rig::{App, Rig, numbered, until};

cases!(native:
    it_wraps_round_and_a_key_has_two_texts_and_a_number,
    a_lap_stops_skips_or_resyncs_and_exactly_one_turn_loses_nothing,
    two_writers_race_and_every_key_arrives,
    a_ring_in_another_database_is_read_but_not_installed,
);
cases!(everywhere: a_hand_made_ring_is_adopted_with_a_task);

const RING: &str = "source = ring\ntable = orders\nring.size = 5\n";

fn it_wraps_round_and_a_key_has_two_texts_and_a_number(rig: Rig) {
    rig.sql("CREATE TABLE orders (n INTEGER, zone VARCHAR(9), area VARCHAR(9), item VARCHAR(9), PRIMARY KEY (zone, n, area))");
    let before = schema(&rig);
    rig.configure(RING);
    rig.rowcall(&["install", "t"]).exits(0).says("take turns");
    rig.sql("INSERT INTO orders VALUES (1, 'z', 'a', 'tea'), (2, 'z', 'a', 'tea'), (3, 'z', 'a', 'tea')");
    assert_eq!(rig.sql("SELECT SK1, SK2 FROM TRB WHERE NK1 = 2"), [[Some("a".into()), Some("z".into())]]);
    rig.rowcall(&["install", "t"]).exits(0);
    rig.rowcall(&["uninstall", "t"]).exits(1).says("undelivered");
    rig.once().exits(0);
    rig.sql("UPDATE orders SET item = 'new' WHERE n = 1; DELETE FROM orders WHERE n = 2; UPDATE orders SET n = 4 WHERE n = 3");
    rig.once().exits(0);
    assert_eq!(rig.lines()[3..], ["update 1|z|a|new", "delete 2|z|a|NULL", "delete 3|z|a|NULL", "update 4|z|a|tea"]);
    assert_eq!(rig.rowcall(&["cursor", "t"]).exits(0).out, "2\n");
    rig.rowcall(&["uninstall", "t"]).exits(0);
    assert_eq!(schema(&rig), before);
}

fn a_lap_stops_skips_or_resyncs_and_exactly_one_turn_loses_nothing(rig: Rig) {
    rig.orders(&[]);
    rig.configure(&format!("{RING}max-rows = 2"));
    rig.rowcall(&["install", "t"]).exits(0);
    let write = |ids: std::ops::RangeInclusive<i64>| rig.insert("orders", ids.map(|id| format!("({id}, 'tea', 0)")));
    write(1..=5);
    rig.once().exits(0);
    assert_eq!(rig.ids(), numbered(5));
    // Two whole turns leave HEADER where it was.
    write(6..=15);
    rig.once().exits(1).says("overrun");
    rig.configure(&format!("{RING}ring.on-overrun = skip"));
    rig.once().exits(0).says("overrun");
    assert_eq!(rig.ids(), numbered(5));
    write(16..=21);
    rig.configure(&format!("{RING}ring.on-overrun = resync\nmax-rows = 10"));
    rig.once().exits(0).says("overrun");
    assert_eq!(rig.ids()[5..], numbered(21));
}

fn two_writers_race_and_every_key_arrives(rig: Rig) {
    rig.orders(&[]);
    rig.configure(&format!("{RING}ring.size = 1000\ninterval = 0.005"));
    rig.rowcall(&["install", "t"]).exits(0);
    let _runner = rig.start();
    std::thread::scope(|scope| {
        for (writer, mut app) in (1..).zip([rig.app(), rig.app()]) {
            scope.spawn(move || {
                (0..100).for_each(|round| {
                    drop(app.sql(&format!("INSERT INTO orders VALUES ({}, 'tea', 0)", 2 * round + writer)))
                })
            });
        }
    });
    until("every key has arrived once", || rig.sorted_ids() == numbered(200));
}

pub fn by_hand(app: &mut App) {
    app.sql("CREATE TABLE HEAD (HEADER INTEGER, MAXI INTEGER)");
    app.sql("CREATE TABLE TRB (IND INTEGER, TABL VARCHAR(30), EVENT CHAR(1), SK1 VARCHAR(30), NK1 DECIMAL(12,2))");
    app.sql("INSERT INTO HEAD VALUES (1, 4)");
    app.sql("INSERT INTO TRB VALUES (2, 'ORDERS', '1', NULL, 1), (3, 'Nightly', '2', 'go', NULL), (4, 'NIGHTLY', '2', 'no', NULL), (1, 'orders', '3', NULL, 9)");
}

fn a_hand_made_ring_is_adopted_with_a_task(rig: Rig) {
    rig.orders(&[0]);
    by_hand(&mut rig.app());
    let task: String =
        ["source = ring", "ring.task = true", "ring.start = beginning", "connection = db", "script = script.sh"]
            .map(|line| format!("/trigger.Nightly.{line}\n"))
            .concat();
    rig.configure(&format!("{RING}ring.start = beginning\n{task}"));
    rig.rowcall(&["check"]).exits(0).says("cannot be seen");
    rig.rowcall(&["run", "--once", "t"]).exits(0);
    rig.rowcall(&["run", "--once", "Nightly"]).exits(0);
    assert_eq!(rig.lines()[..2], ["insert 1|tea|0", "delete 9|NULL|NULL"]);
    assert_eq!(rig.lines()[2..], ["update 3|Nightly|2|go|NULL"]);
    // A whole turn that leaves another key in the last slot taken.
    rig.sql("UPDATE TRB SET NK1 = 8 WHERE IND = 1");
    rig.rowcall(&["run", "--once", "t"]).exits(1).says("overrun");
    rig.rowcall(&["cursor", "t", "--set", "now"]).exits(0);
    rig.rowcall(&["run", "--once", "t"]).exits(0);
}

fn a_ring_in_another_database_is_read_but_not_installed(rig: Rig) {
    rig.orders(&[0]);
    let other = rig.new_database();
    by_hand(&mut App::connect(&other));
    rig.configure(&format!("{RING}ring.start = beginning\nring.connection = other\n/connection.other.url = {other}"));
    rig.rowcall(&["install", "t"]).exits(1).says("refuses `ring.connection`");
    rig.once().exits(0);
    assert_eq!(rig.ids(), [1, 9]);
}
