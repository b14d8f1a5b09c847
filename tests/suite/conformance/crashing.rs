//! A kill between every two steps of a firing, also while a batch is read ahead.

use super::{ALL, Watched, on_each};
use crate::crashes::start_until;
use crate::rig::{Rig, numbered};

cases!(native: no_kill_loses_a_change_or_breaks_a_keys_order, no_kill_makes_at_most_once_send_twice);

/// The later arrivals fall into batches that are read ahead, where the source allows that.
const STEPS: [&str; 10] =
    ["leased", "claimed", "written", "ran", "recorded", "settled", "leased:3", "claimed:3", "ran:2", "settled:2"];

fn kill_at_each_step(on: &Watched, settings: &str, judge: impl Fn(&str)) {
    on.set(&format!("/ledger.lease-seconds = 1\nmax-rows = 2\n{settings}"));
    for step in STEPS {
        eprintln!("step = {step}");
        on.forget_firings();
        on.put(1..=6, step);
        assert_eq!(start_until(on, step, "kill").ended().code, None);
        // This spares each step the wait for its leases to lapse.
        on.ledger().sql("UPDATE rowcall_lease SET expires_at = 0");
        judge(step);
        assert_eq!(on.leases(), 0);
    }
}

fn no_kill_loses_a_change_or_breaks_a_keys_order(rig: Rig) {
    on_each(rig, &ALL, |on| {
        kill_at_each_step(on, "", |step| {
            on.put(1..=6, "newer");
            on.once().exits(0);
            for id in 1..=6 {
                let mut states =
                    Vec::from_iter(on.arrivals().into_iter().filter(|line| line.starts_with(&format!("{id} "))));
                states.dedup();
                let all = [format!("{id} {step}"), format!("{id} newer")];
                assert!(states == all || !on.sends_every_state() && states == all[1..], "{states:?}");
            }
        });
    });
}

fn no_kill_makes_at_most_once_send_twice(rig: Rig) {
    on_each(rig, &ALL, |on| {
        kill_at_each_step(on, "park = true\ndelivery = at-most-once", |_| {
            on.once().exits(0);
            let mut sent = on.batches().concat();
            sent.sort_unstable();
            assert!(sent.windows(2).all(|pair| pair[0] != pair[1]), "{sent:?}");
            // A batch that was only read ahead was never sent, and is not parked.
            assert!(on.parked() <= 2);
            on.mend();
            let mut arrived = on.sorted_ids();
            arrived.dedup();
            assert_eq!(arrived, numbered(6));
        });
    });
}
