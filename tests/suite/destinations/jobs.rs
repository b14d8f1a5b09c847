//! Whole jobs on the Chinook sample database, with properties alone.

use std::collections::BTreeMap;
use std::time::Duration;

use super::copies::each_database;
use crate::chinook::{NO_OTHER, TABLES, load, named};
use crate::rig::{Broker, Partner, Rig, Rows, seed, until};

cases!(postgres: chinook_invoices_reach_a_partner_signed_and_at_its_pace_through_an_outage);
broker_cases!([]: chinook_prices_stay_in_order_while_the_broker_and_the_runner_are_killed);
cases!(native_with_tools: chinook_is_copied_to_each_database_value_for_value);

/// A setting that a longer run by hand may raise.
fn amount(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |amount| amount.parse().unwrap())
}

fn chinook_invoices_reach_a_partner_signed_and_at_its_pace_through_an_outage(rig: Rig) {
    load(&rig);
    let (partner, secret) = (Partner::start(&rig), "whsec_aXQgaXMgYSBzZWNyZXQ=");
    rig.write("secret", secret);
    rig.write("refuse", "Atlantis");
    rig.configure(&format!(
        "script\nsource = shadow\ntable = invoice\nhttp.url = {}/invoices\nhttp.signing-secret = {secret}\nformat = json
         each-row = true\nmax-rate = 5\npark = true\nmax-attempts = 2\nretry-max-delay = 1
         related.lines.table = invoice_line\nrelated.customer.table = customer",
        partner.url
    ));
    rig.rowcall(&["install", "t"]).exits(0);
    let sell = |ids: std::ops::Range<i64>| {
        for id in ids {
            let country = if id % 10 == 3 { "Atlantis" } else { "Norway" };
            rig.sql(&format!(
                "INSERT INTO invoice (invoice_id, customer_id, invoice_date, billing_country, total) VALUES ({id}, {id} % 50 + 1, now(), '{country}', 1.98);
                 INSERT INTO invoice_line SELECT {id} * 10 + n, {id}, n, 0.99, 1 FROM generate_series(1, 2) n"
            ));
        }
    };
    let runner = rig.start();
    sell(1000..1015);
    until("some have arrived", || partner.documents().len() >= 5);
    rig.write("down", "");
    sell(1015..1030);
    std::thread::sleep(Duration::from_secs(amount("ROWCALL_OUTAGE_SECONDS", 3)));
    rig.remove("down");
    until("the good ones have arrived", || partner.documents().len() >= 27 && rig.report()["parked"] == 3);
    runner.stop().exits(0);

    let mut ids = Vec::new();
    for document in partner.documents().iter().map(|document| &document["row"]) {
        let id = document["invoice_id"].as_i64().unwrap();
        assert_eq!(
            (document["lines"].as_array().unwrap().len(), &document["customer"]["customer_id"]),
            (2, &(id % 50 + 1).into())
        );
        ids.push(id);
    }
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter((1000..1030).filter(|id| id % 10 != 3)));
    let times = Vec::from_iter(partner.requests().iter().map(|request| request["at"].as_f64().unwrap()));
    assert!(times.windows(21).all(|window| window[20] - window[0] > 3.0), "{times:?}");
}

fn chinook_prices_stay_in_order_while_the_broker_and_the_runner_are_killed(rig: Rig, kind: &'static str) {
    const TRACKS: i64 = 40;
    load(&rig);
    let (broker, mut random) = (Broker::new(kind), fastrand::Rng::with_seed(seed()));
    broker.declare("prices");
    rig.sql("UPDATE track SET unit_price = 0");
    rig.configure(&format!(
        "script\nsource = shadow\ntable = track\nevents = update\nwatch-columns = unit_price\ncolumns = track_id, unit_price
         broker.url = {}\nbroker.topic = prices\nformat = json\nmax-rows = 100\ntimeout = 5\n/ledger.lease-seconds = 1",
        broker.url
    ));
    rig.rowcall(&["install", "t"]).exits(0);
    let (mut runner, rounds) = (rig.start(), amount("ROWCALL_CHAOS_FAULTS", 6));
    let waiting = || rig.numbers("SELECT COUNT(*) FROM rowcall_t")[0];
    for round in 0..rounds {
        rig.sql(&format!("UPDATE track SET unit_price = unit_price + 1 WHERE track_id <= {TRACKS};").repeat(10));
        let left = waiting() - random.i64(1..300);
        until("some have been sent", || waiting() <= left.max(0));
        if round % 3 == 1 {
            broker.crash();
            broker.start();
        } else {
            drop(runner);
            runner = rig.start();
        }
    }
    until("all have been sent", || waiting() == 0);
    drop(runner);

    let mut prices = BTreeMap::new();
    for change in broker.changes("prices") {
        let [old, new] = ["old", "row"].map(|side| change[side]["unit_price"].as_f64().unwrap() as u64);
        let highest = prices.entry(change["row"]["track_id"].as_i64().unwrap()).or_insert(0);
        assert!(new == old + 1 && old <= *highest, "{change} came after {highest}");
        *highest = new.max(*highest);
    }
    assert_eq!(prices, BTreeMap::from_iter((1..=TRACKS).map(|track| (track, rounds * 10))));
}

fn chinook_is_copied_to_each_database_value_for_value(rig: Rig) {
    // Each database's own client prints decimals and times in its own way.
    let plain = |mut rows: Rows| {
        for cell in rows.iter_mut().flatten().flatten() {
            if cell.contains("00:00:00") {
                *cell = cell.replace('T', " ").replace(".000000", "");
            } else if cell.contains('.') && cell.parse::<f64>().is_ok() {
                *cell = cell.trim_end_matches('0').trim_end_matches('.').into();
            }
        }
        rows.sort();
        rows
    };
    load(&rig);
    for far in each_database() {
        let trigger = |table: &str| {
            let lines = format!(
                "connection = db\nsource = cursor\ncursor.start = beginning\ntable = {}\ncopy.connection = far",
                named(&rig, table)
            );
            lines.lines().map(|line| format!("/trigger.{table}.{line}\n")).collect::<String>()
        };
        rig.forget_state();
        rig.configure(&format!(
            "{NO_OTHER}/connection.far.url = {}\n/ledger.lease-seconds = 30\n{}",
            far.url,
            TABLES.map(trigger).concat()
        ));
        TABLES.iter().for_each(|table| drop(rig.rowcall(&["install", table]).exits(0)));
        rig.once().exits(0);
        let mut count = 0;
        for query in TABLES.map(|table| format!("SELECT * FROM {}", named(&rig, table))) {
            let copied = plain(far.sql(&query));
            assert!(copied == plain(rig.sql(&query)), "{query} differs on {:?}", far.engine);
            count += copied.len();
        }
        assert_eq!(count, 15_607);
    }
}
