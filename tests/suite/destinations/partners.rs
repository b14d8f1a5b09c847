use std::collections::HashSet;

use crate::rig::{Partner, Rig, until};

cases!(tools:
    a_value_stays_one_segment_of_the_path,
    a_connection_is_kept_and_one_that_was_closed_costs_no_failure,
    a_size_that_is_too_large_is_not_tried_again,
    a_wide_table_stays_within_the_header_limit,
    either_of_two_secrets_verifies_a_request,
    init_writes_each_kind_of_destination,
);

fn posting(rig: &Rig, url: &str, settings: &str) {
    rig.trigger(&format!("script\nformat = json\nstatus.failed = 9\nmax-attempts = 1\nhttp.url = {url}\n{settings}"));
}

fn a_value_stays_one_segment_of_the_path(rig: Rig) {
    rig.orders(&[1, 2, 1, 1]);
    rig.sql("UPDATE orders SET item = CASE id WHEN 2 THEN '../a b?c#@茶' WHEN 3 THEN '..' WHEN 1 THEN item END");
    let partner = Partner::start(&rig);
    let url = format!("{}/{{{{ table }}}}/{{{{ row.item }}}}?as={{{{ event }}}}", partner.url);
    posting(&rig, &url, "");
    rig.rowcall(&["check"]).exits(2).says("each-row");
    posting(&rig, &url.replace("item", "itme"), "each-row = true");
    rig.rowcall(&["check"]).exits(1).says("itme");
    posting(&rig, &url, "each-row = true\nhttp.method = put");
    rig.once().exits(1);
    let seen =
        Vec::from_iter(partner.requests().iter().map(|request| format!("{} {}", request["method"], request["path"])));
    assert_eq!(
        seen,
        [r#""PUT" "/orders/tea?as=insert""#, r#""PUT" "/orders/..%2Fa%20b%3Fc%23%40%E8%8C%B6?as=update""#]
    );
    assert_eq!(rig.statuses(), [0, 0, 9, 9]);
}

fn a_connection_is_kept_and_one_that_was_closed_costs_no_failure(rig: Rig) {
    rig.orders(&[1; 20]);
    let partner = Partner::start(&rig);
    posting(&rig, &partner.url, "each-row = true");
    let runner = rig.start();
    rig.until_statuses(&[0; 20]);
    assert_eq!(HashSet::<_>::from_iter(partner.requests().iter().map(|request| request["from"].as_u64())).len(), 1);
    rig.write("hang-up", "");
    rig.sql("UPDATE orders SET status = 2 WHERE id = 1");
    until("it has arrived", || partner.requests().len() == 21);
    runner.stop().exits(0).never_says("failed");
}

fn a_size_that_is_too_large_is_not_tried_again(rig: Rig) {
    rig.orders(&[1; 1000]);
    let partner = Partner::start(&rig);
    rig.write("limit", "2000");
    posting(&rig, &partner.url, "max-rows = 100");
    rig.once().exits(0);
    assert_eq!(partner.documents().iter().map(|batch| batch.as_array().unwrap().len()).sum::<usize>(), 1000);
    assert_eq!(partner.requests().iter().filter(|request| request["status"] == 413).count(), 2);
}

fn a_wide_table_stays_within_the_header_limit(rig: Rig) {
    let columns: String = (0..400).map(|number| format!("a_rather_long_name_{number} TEXT, ")).collect();
    rig.sql(&format!(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, {columns} status INTEGER); INSERT INTO orders (status) VALUES (1)"
    ));
    let partner = Partner::start(&rig);
    posting(&rig, &partner.url, "");
    rig.once().exits(0);
    assert_eq!(partner.documents().len(), 1);
}

fn either_of_two_secrets_verifies_a_request(rig: Rig) {
    rig.orders(&[0]);
    let partner = Partner::start(&rig);
    posting(&rig, &partner.url, "http.signing-secret = hunter2!");
    rig.rowcall(&["check"]).exits(2).says("base64").never_says("hunter2");
    posting(&rig, &partner.url, "http.signing-secret = whsec_b2xkZXIgb25l whsec_bmV3ZXIgb25l");
    for (secret, code) in [("whsec_b2xkZXIgb25l", 0), ("whsec_bmV3ZXIgb25l", 0), ("whsec_bmVpdGhlciAg", 1)] {
        rig.write("secret", secret);
        rig.sql("UPDATE orders SET status = 2");
        rig.once().exits(code);
    }
    rig.rowcall(&["list-triggers", "--json"]).exits(0).never_says("b2xk");
}

fn init_writes_each_kind_of_destination(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT); INSERT INTO orders VALUES (1, 'tea')");
    let (partner, broker, far) = (Partner::start(&rig), crate::rig::Broker::new("redis"), rig.new_database());
    for (name, to) in [("a", &format!("{}/{{{{ row.id }}}}", partner.url)), ("b", &broker.url), ("c", &far)] {
        rig.sql(&format!("CREATE TABLE {name} (id INTEGER PRIMARY KEY); INSERT INTO {name} VALUES (1)"));
        rig.rowcall(&["init", "--url", &rig.url, "--table", name, "--to", to]).exits(0);
        assert!(!rig.read(&format!("{name}.properties")).contains("secret"));
        rig.rowcall(&["install", name]).exits(0);
        rig.rowcall(&["backfill", name]).exits(0);
    }
    rig.rowcall(&["init", "--url", &rig.url, "--table", "orders", "--to", "mqtt://u:hunter2@h"])
        .exits(2)
        .never_says("hunter2");
    rig.once().exits(0);
    assert_eq!((&partner.requests()[0]["path"], broker.messages("b").len()), (&"/1".into(), 1));
    assert_eq!(crate::rig::App::connect(&far).numbers("SELECT id FROM c"), [1]);
}
