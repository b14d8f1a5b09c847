//! `discard`.

use super::{ALL, on_each};
use crate::rig::{REJECT_BAD, Rig, until};

cases!(native: a_parked_change_is_discarded_and_frees_those_behind_it, a_failing_change_is_discarded_under_a_runner, a_discard_never_takes_a_newer_change_with_it);

fn a_parked_change_is_discarded_and_frees_those_behind_it(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put([1], "bad");
        on.put([4], "tea");
        on.set("park = true\nmax-attempts = 1\norder-key = customer");
        on.script(&format!("{REJECT_BAD} 65"));
        on.once().exits(1);
        assert_eq!((on.parked(), on.ids()), (1, vec![]));
        on.rowcall(&["discard", "t", "--key", "4"]).exits(1).says("`4`");
        on.rowcall(&["discard", "t", "--key", "1"]).exits(0).says("Discarded the change of 1");
        on.script("");
        on.once().exits(0);
        assert_eq!(
            (on.arrivals(), on.ledger().numbers("SELECT COUNT(*) FROM rowcall_set_aside")),
            (vec!["4 tea".into()], vec![0])
        );
        on.rowcall(&["history", "t", "--key", "1", "--outcome", "discarded"]).exits(0).says("after: exit 65");
    });
}

fn a_failing_change_is_discarded_under_a_runner(rig: Rig) {
    on_each(rig, &ALL, |on| {
        on.put([1], "bad");
        on.put([2], "tea");
        on.set("interval = 1m\nretry-max-delay = 1m");
        on.script(&format!("{REJECT_BAD} 65"));
        let runner = on.start();
        until("it fails", || on.report()["problems"][0]["kind"] == "failing");
        on.rowcall(&["discard", "t", "--key", "1"]).exits(0);
        on.script("");
        on.rowcall(&["fire", "t"]).exits(0);
        until("all is well", || !on.ids().is_empty() && on.report()["state"] == "idle");
        runner.stop();
        assert_eq!(on.arrivals(), ["2 tea"]);
    });
}

fn a_discard_never_takes_a_newer_change_with_it(rig: Rig) {
    on_each(rig, &ALL, |on| {
        // The first fails alone, and the second as a whole batch.
        for (id, exit) in [(1, 65), (2, 75)] {
            on.put([id], "bad");
            on.set("park = true");
            on.script(&format!("{REJECT_BAD} {exit}"));
            on.once().exits(1);
            on.put([id], "mended");
            let discarded = on.rowcall(&["discard", "t", "--key", &id.to_string()]);
            if on.source == "status" {
                discarded.exits(1).says("has not been tried yet");
            }
            on.script("");
            on.once().exits(0);
            assert_eq!(on.arrivals().last(), Some(&format!("{id} mended")));
        }
    });
}
