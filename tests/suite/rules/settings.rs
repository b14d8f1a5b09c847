//! Rules that are wrong.

use super::SECRET;
use crate::rig::Rig;

cases!(sqlite: a_rule_that_is_wrong_in_itself_is_refused_with_its_line, a_column_whose_values_the_ledger_needs_cannot_be_hidden);
cases!(servers: check_and_install_name_a_rule_that_matches_nothing);

/// Where the properties have `key`, as an error gives it.
fn line_of(rig: &Rig, key: &str) -> String {
    format!("t.properties:{}", rig.read("t.properties").lines().position(|line| line.contains(key)).unwrap() + 1)
}

fn a_rule_that_is_wrong_in_itself_is_refused_with_its_line(rig: Rig) {
    for (rule, mend) in [
        ("mask.item = scramble", "choose from redact, null, hash"),
        ("mask.item = last:0", "last:N"),
        ("mask.item = hash", "a hash needs `mask-secret`"),
        ("mask-secret = hunter2\nmask.item = hash", "at least 16 characters"),
        ("mask-secret = hunter2-hunter2-hunter2", "it is for a trigger with the mask `hash`"),
        ("exclude-columns = a,,b", "look for a stray `,`"),
        ("exclude-tables = audit_*", "it is for a `table` with a wildcard"),
        ("tables.orders.where = id > 1", "it is for a trigger with several tables"),
    ] {
        rig.trigger(rule);
        rig.rowcall(&["check"])
            .exits(2)
            .says(&line_of(&rig, rule.split(' ').next().unwrap()))
            .says(mend)
            .never_says("hunter2");
    }
}

fn a_column_whose_values_the_ledger_needs_cannot_be_hidden(rig: Rig) {
    rig.orders(&[1]);
    let query = "source = query\ntable\nquery.sql = SELECT * FROM orders\nquery.after = UPDATE orders SET status = 0 WHERE ?id AND ?item";
    for (settings, why) in [
        ("source = queue\nmask.id = redact", "id is part of the key, which can only be hashed"),
        ("source = queue\nexclude-columns = id", "id is part of the key, which can only be hashed"),
        (
            "source = cursor\ncursor.columns = item\ncursor.start = beginning\nexclude-columns = item",
            "item is among `cursor.columns`",
        ),
        (&format!("{query}\nmask.item = null"), "item is needed to settle its row"),
        (
            &format!("source = queue\npark = true\ndelivery = at-most-once\nmask.id = hash\n{SECRET}"),
            "would show after a crash",
        ),
    ] {
        rig.forget_state();
        rig.configure(&format!("table = orders\n{settings}"));
        rig.rowcall(&["check"]).exits(1).says(why);
        rig.once().exits(1).says(why);
        assert!(rig.firings().is_empty());
    }
}

fn check_and_install_name_a_rule_that_matches_nothing(rig: Rig) {
    rig.orders(&[]);
    rig.sql("CREATE TABLE audit_log (id INTEGER NOT NULL PRIMARY KEY)");
    for (rule, mend) in [
        ("mask.orders.itme = redact", "`orders.itme` matches no column, so the rows wait; did you mean `item`?"),
        ("exclude-columns = item, ordres.item", "did you mean `orders`?"),
        ("exclude-tables = audits_*", "`audits_*` matches no table"),
        ("tables.ordres.where = id > 1", "the trigger has no table `ordres`; did you mean `orders`?"),
        ("tables.orders.where = itme = 'tea'", "itme"),
        ("tables.orders.wher = id > 1", "KEY is one of where, columns"),
    ] {
        rig.configure(&format!("source = log\ntable = *\n{rule}"));
        for command in [&["check"][..], &["install", "t"]] {
            let ended = rig.rowcall(command).says(&line_of(&rig, rule.split(' ').next().unwrap())).says(mend);
            assert_ne!(ended.code, Some(0));
        }
    }
    rig.configure("source = log\ntable = *\n/defaults.exclude-columns = password");
    rig.rowcall(&["install", "t"]).exits(0);
}
