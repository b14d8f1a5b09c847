//! Tables that have database triggers of their owners'.

use super::{configure, for_each, gaps, install, last_rows};
use crate::rig::{Engine, Rig};

cases!(sqlite: marking_a_row_sets_off_no_after_trigger_and_a_before_trigger_is_named);
cases!([sqlite, postgres]: a_shadow_keeps_a_change_before_the_one_that_a_trigger_makes_of_it, a_row_whose_claim_is_dropped_is_named);
cases!(native: install_refuses_a_column_that_would_break_a_history_trigger);
cases!(mysql: install_does_not_queue_for_a_lock_behind_a_reading_transaction);

fn add_trigger(rig: &Rig, name: &str, time: &str, body: &str) {
    rig.sql(&rig.by_engine(
        format!("CREATE TRIGGER {name} {time} ON orders BEGIN {body}; END"),
        format!(
            "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; RETURN NEW; END$$;
             CREATE TRIGGER {name} {time} ON orders FOR EACH ROW EXECUTE FUNCTION {name}()"
        ),
        format!("CREATE TRIGGER {name} {time} ON orders FOR EACH ROW {body}"),
    ));
}

fn marking_a_row_sets_off_no_after_trigger_and_a_before_trigger_is_named(mut rig: Rig) {
    for_each(&mut rig, &["status"], |rig, source| {
        rig.sql("CREATE TABLE search (id INTEGER PRIMARY KEY)");
        add_trigger(rig, "add_it", "AFTER INSERT", "INSERT INTO search VALUES (NEW.id)");
        add_trigger(
            rig,
            "renew_it",
            "AFTER UPDATE",
            "DELETE FROM search WHERE id = OLD.id; INSERT INTO search VALUES (NEW.id)",
        );
        install(rig, source, "");
        add_trigger(
            rig,
            "version",
            "AFTER UPDATE",
            "UPDATE orders SET qty = qty + 1 WHERE id = NEW.id AND NEW.qty = OLD.qty",
        );
        rig.rowcall(&["check"]).says("version also fires when a row is marked").says("rowcall install t");
        install(rig, source, "");
        rig.rowcall(&["check"]).says("All is well");
        rig.sql("INSERT INTO orders (id, qty) VALUES (1, 0), (2, 0)");
        rig.once().exits(0);
        rig.sql("UPDATE orders SET item = 'new'; INSERT INTO orders (id, qty) VALUES (3, 0)");
        assert_eq!((rig.numbers("SELECT qty FROM orders ORDER BY id"), rig.statuses()), (vec![1, 1, 0], vec![2, 2, 1]));
        add_trigger(rig, "frozen", "BEFORE UPDATE", "SELECT RAISE(ABORT, 'frozen') WHERE OLD.item = 'closed'");
        rig.rowcall(&["install", "t"]).says("frozen also fires when a row is marked").says("source = shadow");
    });
}

fn a_shadow_keeps_a_change_before_the_one_that_a_trigger_makes_of_it(mut rig: Rig) {
    for_each(&mut rig, &["shadow"], |rig, source| {
        let price = "UPDATE orders SET qty = 99 WHERE id = NEW.id";
        add_trigger(rig, "calculate", "AFTER INSERT", price);
        install(rig, source, "format = json");
        rig.sql("INSERT INTO orders (id) VALUES (1)");
        rig.once().exits(0);
        assert_eq!(last_rows(rig), [r#"{"id":1,"item":null,"qty":99}"#]);
        add_trigger(rig, "\"Early\"", "AFTER INSERT", price);
        rig.once().exits(1).says("out of order");
        assert_eq!(gaps(rig).len(), 1);
    });
}

fn a_row_whose_claim_is_dropped_is_named(rig: Rig) {
    rig.orders(&[1, 1]);
    let drops = rig.by_engine("SELECT RAISE(IGNORE) WHERE OLD.id = 1", "IF OLD.id = 1 THEN RETURN NULL; END IF", "");
    add_trigger(&rig, "frozen", "BEFORE UPDATE", drops);
    rig.trigger("");
    rig.once().says("drops the write of its status");
    assert_eq!((rig.ids(), &rig.report()["failing_rows"][0]["key"]), (vec![2], &"1".into()));
}

fn install_refuses_a_column_that_would_break_a_history_trigger(mut rig: Rig) {
    for_each(&mut rig, &["status"], |rig, source| {
        rig.sql("CREATE TABLE history AS SELECT * FROM orders");
        let row = if rig.engine == Engine::Postgres { "OLD.*" } else { "* FROM orders WHERE id = OLD.id" };
        add_trigger(rig, "keep", "BEFORE UPDATE", &format!("INSERT INTO history SELECT {row}"));
        configure(rig, source, "");
        rig.rowcall(&["install", "t"]).exits(1).says("keep copies whole rows");
        rig.sql("ALTER TABLE history ADD status INTEGER; ALTER TABLE orders ADD status INTEGER");
        rig.rowcall(&["install", "t"]).exits(0);
    });
}

fn install_does_not_queue_for_a_lock_behind_a_reading_transaction(mut rig: Rig) {
    for_each(&mut rig, &["status", "shadow"], |rig, source| {
        if !rig.sql("SELECT VERSION()")[0][0].as_ref().unwrap().contains("MariaDB") {
            return install(rig, source, "");
        }
        let write = |app: &mut crate::rig::App, id| {
            app.sql("BEGIN; SELECT COUNT(*) FROM orders; DO SLEEP(0.01)");
            app.try_sql(&format!("INSERT INTO orders (id) VALUES ({id}); COMMIT")).is_ok()
        };
        assert!(!super::under_load(rig, write, || install(rig, source, "")).contains(&false));
    });
}
