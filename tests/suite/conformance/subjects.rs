//! What the ledger holds is never applied to another database, table, key or name.

use nix::sys::signal::Signal;

use super::{ALL, Watched, on_each};
use crate::rig::{REJECT_BAD, Rig, until};

cases!(native:
    what_is_stored_for_one_database_is_not_applied_to_another,
    what_is_stored_for_one_table_is_not_applied_to_another,
    what_is_stored_for_one_key_is_not_applied_to_another,
    a_renamed_trigger_is_told_what_it_may_adopt,
    a_position_is_adopted_though_its_trigger_never_fired,
    changes_that_a_repointed_shadow_leaves_behind_are_told,
    a_rename_during_a_firing_sends_nothing_twice,
);
cases!(postgres: a_failover_to_a_replica_needs_no_command);
#[cfg(feature = "failpoints")]
cases!(native: a_firing_is_not_settled_in_another_database);

const PARKING: &str = "park = true\nmax-attempts = 1";

fn park_the_first_of_two(on: &Watched) {
    on.put([1], "bad");
    on.put([2], "tea");
    on.set(PARKING);
    on.script(&format!("{REJECT_BAD} 65"));
    on.once().exits(1);
    on.forget_firings();
    on.script("");
}

/// Runs `test` on a second database, with the ledger of the first.
fn elsewhere(on: &Watched, test: impl Fn(&Watched)) {
    let rig = Rig::new(on.engine, on.way, false);
    let other = Watched { rig: &rig, source: on.source, stamp: 0.into() };
    other.create("orders");
    other.put(1..=2, "other");
    other.set(&format!("{PARKING}\n/ledger.url = sqlite:{}", on.path("rowcall-ledger.db").display()));
    test(&other);
}

fn what_is_stored_for_one_database_is_not_applied_to_another(rig: Rig) {
    on_each(rig, &ALL, |on| {
        park_the_first_of_two(on);
        elsewhere(on, |other| {
            other.once().exits(1).says("the ledger has").says("rowcall adopt t");
            other.rowcall(&["check"]).exits(1).says("rowcall adopt t");
            assert!(other.firings().is_empty());
            other.rowcall(&["adopt", "t", "--drop"]).exits(0).says("Dropped");
            if other.source == "log" && other.engine == crate::rig::Engine::Mysql {
                other.rowcall(&["install", "t"]).exits(0);
                other.rowcall(&["backfill", "t"]).exits(0);
            }
            other.once().exits(0);
            assert_eq!(other.arrivals(), ["1 other", "2 other"]);
        });
    });
}

fn what_is_stored_for_one_table_is_not_applied_to_another(rig: Rig) {
    on_each(rig, &["status", "queue", "cursor"], |on| {
        park_the_first_of_two(on);
        on.sql("ALTER TABLE orders RENAME TO sales");
        on.put_in("sales", [3], "tea");
        on.set_on("sales", PARKING);
        on.once().exits(1).says("for the table orders, not sales");
        on.rowcall(&["adopt", "t"]).exits(0).says("t keeps");
        on.mend();
        assert_eq!(on.sorted_ids(), [1, 3]);
    });
}

fn what_is_stored_for_one_key_is_not_applied_to_another(rig: Rig) {
    on_each(rig, &["status", "queue", "cursor", "query"], |on| {
        park_the_first_of_two(on);
        on.set(&format!("{PARKING}\nkey-columns = id, customer"));
        on.rowcall(&["requeue", "t"]).exits(1).says("for the key (id), not (id, customer)");
        on.once().exits(1).says("put the settings back");
        on.rowcall(&["adopt", "t"]).exits(1).says("cannot be kept");
        on.set(PARKING);
        on.mend();
        assert_eq!(on.ids(), [1]);
    });
}

fn a_failover_to_a_replica_needs_no_command(mut rig: Rig) {
    let server = rig.on_private_server().unwrap();
    let on = Watched { rig: &rig, source: "cursor", stamp: 0.into() };
    on.create("orders");
    park_the_first_of_two(&on);
    let replica = server.move_to_a_copy();
    rig.move_to(rig.url.replace(&server.url, &replica.url));
    let on = Watched { rig: &rig, source: "cursor", stamp: 2.into() };
    on.set(PARKING);
    on.put([3], "tea");
    on.mend();
    assert_eq!(on.ids(), [1, 3]);
}

fn rename(on: &Watched) {
    let shadow = if on.source == "shadow" { "trigger.sales.shadow.table = rowcall_t" } else { "" };
    on.write("t.properties", on.read("t.properties").replace("trigger.t.", "trigger.sales.") + shadow);
}

fn a_renamed_trigger_is_told_what_it_may_adopt(rig: Rig) {
    on_each(rig, &ALL, |on| {
        park_the_first_of_two(on);
        rename(on);
        on.rowcall(&["check"]).says("rowcall adopt sales --from t");
        on.rowcall(&["requeue", "sales"]).exits(1).says("rowcall adopt sales --from t");
        on.rowcall(&["adopt", "sales", "--from", "tt"]).exits(1).says("knows no trigger `tt`");
        on.rowcall(&["adopt", "sales", "--from", "t"]).exits(0);
        on.rowcall(&["check"]).exits(0).never_says("adopt");
        assert_eq!(on.parked(), 1);
        on.rowcall(&["requeue", "sales"]).exits(0);
        on.put([3], "tea");
        on.once().exits(0);
        assert_eq!(on.ids(), [1, 3]);
    });
}

fn a_rename_during_a_firing_sends_nothing_twice(rig: Rig) {
    on_each(rig, &["status", "queue", "query", "shadow"], |on| {
        on.put([1], "tea");
        let runner = on.start_held();
        rename(on);
        runner.signal(Signal::SIGHUP);
        runner.until_it_says("reloaded");
        on.put([2], "tea");
        std::thread::sleep(std::time::Duration::from_millis(300));
        on.release();
        until("the second row arrives", || on.ids().contains(&2));
        runner.stop();
        assert_eq!(on.sorted_ids(), [1, 2]);
    });
}

#[cfg(feature = "failpoints")]
fn a_firing_is_not_settled_in_another_database(rig: Rig) {
    on_each(rig, &["status", "queue", "query", "shadow"], |on| {
        on.put(1..=2, "other");
        crate::crashes::start_until(on, "recorded", "kill").ended();
        on.ledger().sql("UPDATE rowcall_lease SET expires_at = 0");
        elsewhere(on, |other| {
            other.rowcall(&["check"]).exits(1).says("a firing is unsettled in");
            other.once();
            assert_eq!(on.leases(), 1);
            other.rowcall(&["adopt", "t", "--drop"]).exits(0).says("Forgot a firing");
            other.once().exits(0);
            assert_eq!(other.arrivals(), ["1 other", "2 other"]);
        });
    });
}

fn a_position_is_adopted_though_its_trigger_never_fired(rig: Rig) {
    on_each(rig, &["cursor"], |on| {
        on.put([1], "tea");
        on.set("cursor.start");
        on.once().exits(0);
        on.put([2], "tea");
        rename(on);
        on.rowcall(&["adopt", "sales", "--from", "t"]).exits(0);
        on.once().exits(0);
        assert_eq!(on.ids(), [2]);
    });
}

fn changes_that_a_repointed_shadow_leaves_behind_are_told(rig: Rig) {
    on_each(rig, &["shadow"], |on| {
        on.put([1], "tea");
        on.create("others");
        on.rowcall(&["check"]).says("holds changes of another table than others");
    });
}
