//! `replay`.

use super::{SCRIPT, follower, insert, inserts, install, set, taken_by};
use crate::rig::{App, Partner, Rig};

cases!(native_with_tools: a_stretch_comes_again_in_order_with_its_first_ids);
cases!(native:
    a_key_comes_again_with_the_keys_that_its_row_has_had,
    a_replay_across_a_gap_ends_with_the_present_rows,
);
cases!(sqlite: a_replay_says_what_it_cannot_do, a_copy_is_audited_after_a_replay);

fn a_stretch_comes_again_in_order_with_its_first_ids(rig: Rig) {
    let partner = Partner::start(&rig);
    let webhook = format!("script\nhttp.url = {}\neach-row = true\n{}", partner.url, follower("other", SCRIPT));
    install(&rig, "", &webhook);
    insert(&rig, [1]);
    rig.once().exits(0);
    let since = jiff::Timestamp::now().to_string();
    rig.sql("INSERT INTO orders VALUES (2, 'tea'); UPDATE orders SET item = 'jam'; DELETE FROM orders WHERE id = 2");
    rig.once().exits(0);
    rig.rowcall(&["replay", "t", "--since", &since]).exits(0).says("4 changes will be sent").never_says("older");
    insert(&rig, [3]);
    rig.once().exits(0);
    let identify = |request: &serde_json::Value| {
        (request["idempotency-key"].as_str().unwrap().to_owned(), request["body"].to_string())
    };
    let sent = Vec::from_iter(partner.requests().iter().map(identify));
    assert_eq!((sent.len(), &sent[5..9]), (10, &sent[1..5]));
    assert_eq!(std::collections::HashSet::<_>::from_iter(sent.iter().map(|(id, _)| id)).len(), 6);
    assert_eq!(taken_by(&rig, "other").len(), 6);
}

fn a_key_comes_again_with_the_keys_that_its_row_has_had(rig: Rig) {
    install(&rig, "", "");
    insert(&rig, [1, 2]);
    rig.sql("UPDATE orders SET id = 3 WHERE id = 1; UPDATE orders SET item = 'jam' WHERE id = 3");
    rig.once().exits(0);
    rig.forget_firings();
    rig.rowcall(&["replay", "t", "--since", "1h", "--key", "9"]).exits(1).says("no change with the key `9`");
    rig.rowcall(&["replay", "t", "--since", "1h", "--key", "1"])
        .exits(0)
        .says("3 changes")
        .says("older than the journal");
    rig.rowcall(&["replay", "t", "--since", "1h"]).exits(1).says("is under way");
    insert(&rig, [4]);
    rig.once().exits(0);
    assert_eq!(taken_by(&rig, "t"), ["insert 1 tea", "update 3 tea", "update 3 jam", "insert 4 tea"]);
}

fn a_replay_across_a_gap_ends_with_the_present_rows(rig: Rig) {
    install(&rig, "", "");
    insert(&rig, [1]);
    rig.once().exits(0);
    rig.sql("UPDATE orders SET item = 'jam'; INSERT INTO orders VALUES (2, 'jam')");
    match rig.by_engine(true, false, false) {
        true => drop(rig.sql("DELETE FROM rowcall_u")),
        false => drop(rig.rowcall(&["cursor", "u", "--set", "now"]).exits(0)),
    }
    rig.rowcall(&["backfill", "t"]).exits(0);
    rig.forget_firings();
    rig.rowcall(&["replay", "t", "--since", "1h"]).exits(0).says("A backfill of their keys follows");
    rig.once().exits(0);
    assert_eq!(taken_by(&rig, "t"), ["insert 1 tea", "insert 1 jam"]);
    assert_eq!(super::gaps(&rig, "t"), rig.by_engine(0, 1, 1));
    rig.rowcall(&["replay", "t", "--since", "1h"]).exits(0);
    rig.rowcall(&["backfill", "t", "--cancel"]).exits(0);
    rig.rowcall(&["status", "t"]).says("the backfill that was to follow it was cancelled");
}

fn a_replay_says_what_it_cannot_do(rig: Rig) {
    install(&rig, "keep = 0", "");
    insert(&rig, [1]);
    rig.once().exits(0);
    rig.rowcall(&["replay", "t", "--since", "1h"]).exits(0).says("older than the journal").says("has no change");
    rig.rowcall(&["replay", "u", "--since", "1h"]).exits(2).says("such as t");
    set(&rig, "", "park = true\ndelivery = at-most-once");
    rig.rowcall(&["replay", "t", "--since", "1h"]).exits(2).says("at-most-once");
    rig.once().exits(0);
    assert_eq!(taken_by(&rig, "t"), inserts([1]));
}

fn a_copy_is_audited_after_a_replay(rig: Rig) {
    let far = rig.new_database();
    install(&rig, "", &format!("script\nformat\n/connection.far.url = {far}\ncopy.connection = far"));
    insert(&rig, [1, 2]);
    rig.once().exits(0);
    rig.sql("DELETE FROM orders WHERE id = 2; DELETE FROM rowcall_u");
    rig.rowcall(&["verify", "t", "--repair"]).exits(0);
    rig.rowcall(&["replay", "t", "--since", "1h"]).exits(0);
    rig.once().exits(0);
    assert_eq!(App::connect(&far).numbers("SELECT id FROM orders"), [1]);
    rig.sql("ALTER TABLE orders RENAME COLUMN id TO code");
    rig.once();
    rig.rowcall(&["replay", "t", "--since", "1h"]).exits(1).says("has had another key");
}
