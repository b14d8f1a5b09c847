//! Endpoints that keep rows, want tokens, and give statuses meanings of their own.

use crate::rig::{Partner, Rig, numbered};

cases!(tools:
    a_token_that_ends_in_a_drain_is_renewed_before_or_after_it_is_refused,
    a_token_server_that_refuses_blames_no_row_and_no_secret_shows,
    a_listed_status_has_the_meaning_of_its_list,
    a_wrong_setting_of_an_endpoint_is_refused_with_its_line,
    a_template_is_not_run_for_a_bare_delete_and_else_is_tried_on_a_key_alone,
);
cases!(native_with_tools: a_partner_holds_exactly_the_rows_that_meet_the_filter);

cases!(postgres: a_partner_that_follows_a_capture_keeps_up_with_its_filter_and_with_rows_that_swap_their_urls);

const SECRET: &str = "hunter2 +/%";

fn posting(rig: &Rig, partner: &Partner, settings: &str) {
    let own = "script\nformat = json\neach-row = true\nstatus.failed = 9\nmax-attempts = 1";
    rig.trigger(&format!("{own}\nhttp.url = {}/orders\n{settings}", partner.url));
}

fn a_template_is_not_run_for_a_bare_delete_and_else_is_tried_on_a_key_alone(rig: Rig) {
    rig.orders(&[0]);
    let partner = Partner::start(&rig);
    rig.write("body.json", r#"{"title": {{ row.item }}}"#);
    let settings = format!(
        "source = compare\ntable = orders\nscript\ntemplate = body.json\neach-row = true\nhttp.url = {}/orders/{{{{ row.id }}}}",
        partner.url
    );
    rig.configure(&format!("{settings}\nhttp.method.delete = DELETE"));
    rig.rowcall(&["install", "t"]).exits(0);
    rig.rowcall(&["check"]).exits(0);
    rig.once().exits(0);
    rig.sql("DELETE FROM orders");
    rig.insert("orders", ["(2, 'jam', 0)".into()]);
    rig.once().exits(0);
    assert_eq!(partner.calls(), ["POST /orders/1 200", "DELETE /orders/1 200", "POST /orders/2 200"]);
    rig.configure(&settings);
    rig.rowcall(&["check"]).exits(1).says("a made-up delete that has only its key");
    rig.sql("UPDATE orders SET id = 3");
    rig.once().exits(1).says("no value for item, status");
}

fn oauth(token_url: &str) -> String {
    format!(
        "http.oauth.token-url = {token_url}\nhttp.oauth.client-id = rowcall\nhttp.oauth.client-secret = {SECRET}
         http.oauth.scope = orders.write\n"
    )
}

fn a_token_that_ends_in_a_drain_is_renewed_before_or_after_it_is_refused(rig: Rig) {
    rig.orders(&[0; 40]);
    let partner = Partner::start(&rig);
    let (_server, token_url) = partner.want_tokens();
    rig.write("delay", "0.1");
    let in_body = "http.oauth.credentials-in = body\nhttp.oauth.audience = shop";
    // First the server tells how long a token lasts, and then it ends each sooner than it has said.
    for (life, settings, asked) in [("3 2", "", "header - "), ("1 3600", in_body, "body shop ")] {
        ["tokens", "requests"].into_iter().for_each(|file| rig.write(file, ""));
        rig.write("life", life);
        posting(&rig, &partner, &(oauth(&token_url) + settings));
        rig.sql("UPDATE orders SET status = 2");
        rig.once().exits(0).never_says("401");
        let ids = Vec::from_iter(partner.documents().iter().map(|change| change["row"]["id"].as_i64().unwrap()));
        assert_eq!(ids, numbered(40));
        let tokens = rig.read("tokens");
        assert!((2..20).contains(&tokens.lines().count()) && tokens.lines().all(|line| line.starts_with(asked)));
        let refused = partner.calls().iter().filter(|call| call.ends_with("401")).count();
        assert_eq!(refused, if life == "3 2" { 0 } else { tokens.lines().count() - 1 });
    }
}

fn a_token_server_that_refuses_blames_no_row_and_no_secret_shows(rig: Rig) {
    rig.orders(&[1, 1]);
    let partner = Partner::start(&rig);
    let (server, token_url) = partner.want_tokens();
    posting(&rig, &partner, &(oauth(&token_url) + "http.oauth.client-secret = hunter3"));
    rig.rowcall(&["check"]).exits(1).says("invalid_client").never_says("hunter3");
    rig.once().exits(1).says("invalid_client").says("Basic ***").never_says("hunter3");
    assert!(partner.requests().is_empty());

    // The partner takes no token with this scope, and repeats each in its answer.
    posting(&rig, &partner, &(oauth(&token_url) + "http.oauth.scope = other\nhttp.accept = 4xx"));
    rig.once().exits(1).says("401").never_says("eyJ");
    assert_eq!(partner.calls(), ["POST /orders 401"; 2]);
    let firing = rig.rowcall(&["history", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    rig.rowcall(&["history", &firing]).says("not with Bearer ***").never_says("eyJ");
    rig.rowcall(&["list-triggers", "--json"]).says("orders").never_says("hunter2");

    drop(server);
    rig.once().exits(1).says("no token from");
    assert_eq!(rig.statuses(), [1, 1]);
}

fn a_listed_status_has_the_meaning_of_its_list(rig: Rig) {
    rig.orders(&[0]);
    let partner = Partner::start(&rig);
    partner.keep_orders(r#"{"1": {"id": 1}}"#);
    for (settings, outcome, status) in [
        ("http.retry = 400-499", "try-later", 1),
        ("http.retry = 4xx\nhttp.reject = 409", "bad-data", 9),
        ("http.reject = 4xx\nhttp.accept = 404, 409", "success", 0),
    ] {
        rig.forget_state();
        rig.sql("UPDATE orders SET status = 1");
        posting(&rig, &partner, settings);
        rig.once().says(outcome);
        assert_eq!(rig.statuses(), [status], "{settings}");
    }
    posting(&rig, &partner, "each-row\nhttp.accept = 409");
    rig.rowcall(&["check"]).says("settles all rows of its request");
}

fn a_wrong_setting_of_an_endpoint_is_refused_with_its_line(rig: Rig) {
    let partner = Partner::start(&rig);
    for (settings, words) in [
        ("each-row\nhttp.method.delete = DELETE", "add `each-row = true`"),
        ("events = insert\nhttp.method.delete = DELETE", "add it to `events`"),
        ("http.method = DELETE", "`http.method.delete`"),
        ("http.url.update = http://other.example/orders", "host and port of `http.url`"),
        ("http.accept = conflict", "list statuses"),
        ("http.accept = 409\nhttp.retry = 409", "keep it in one list"),
        ("http.oauth.client-id = rowcall", "`http.oauth.token-url`"),
        ("http.oauth.token-url = http://127.0.0.1:1/", "client-secret"),
        (&(oauth("http://127.0.0.1:1/") + "http.header.Authorization = Bearer hunter2"), "keep one"),
        ("http.cert-file = client.pem", "https://"),
    ] {
        posting(&rig, &partner, settings);
        rig.rowcall(&["check"]).exits(2).says("t.properties:").says(words).never_says("hunter2");
    }
}

fn a_partner_that_follows_a_capture_keeps_up_with_its_filter_and_with_rows_that_swap_their_urls(rig: Rig) {
    rig.sql("CREATE TABLE orders (number int PRIMARY KEY, id int UNIQUE DEFERRABLE, state text)");
    let partner = Partner::start(&rig);
    partner.keep_orders("{}");
    rig.configure(&format!(
        "{}script\nformat = json\neach-row = true\nhttp.url = {1}/orders/{{{{ row.id }}}}\nhttp.method = PUT\nhttp.accept = 409
         http.url.insert = {1}/orders\nhttp.method.insert = POST\nhttp.method.delete = DELETE",
        crate::followers::following("source = log\ntable = orders\nkeep = 0\nwhere = state = 'open'"),
        partner.url
    ));
    rig.rowcall(&["install", "--all"]).exits(0);
    rig.sql("INSERT INTO orders VALUES (1, 1, 'open'), (2, 2, 'open'), (3, 3, 'new'); UPDATE orders SET state = 'open' WHERE id = 3");
    rig.sql("UPDATE orders SET id = id + 1; UPDATE orders SET id = 5 - id WHERE id < 4");
    rig.once().exits(0);
    let mut held = Vec::from_iter(partner.orders().iter().map(|(id, row)| format!("{id} {}", row["number"])));
    held.sort();
    assert_eq!(held, ["2 2", "3 1", "4 3"]);
}

fn a_partner_holds_exactly_the_rows_that_meet_the_filter(mut rig: Rig) {
    for source in rig.by_engine(&["shadow"][..], &["log", "shadow"], &["log", "shadow"]) {
        rig.start_afresh();
        rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, state VARCHAR(20))");
        rig.write("requests", "");
        let partner = Partner::start(&rig);
        partner.keep_orders("{}");
        rig.configure(&format!(
            "source = {source}\ntable = orders\nevents = insert, update, delete\nwhere = state <> 'cancelled'\nscript
             format = json\neach-row = true\nhttp.url = {0}/orders/{{{{ row.id }}}}\nhttp.method = PUT
             http.url.insert = {0}/orders\nhttp.method.insert = POST\nhttp.method.delete = DELETE",
            partner.url
        ));
        rig.rowcall(&["install", "t"]).exits(0);
        rig.sql("INSERT INTO orders VALUES (1, 'open'), (2, 'open'), (3, 'cancelled')");
        rig.sql("UPDATE orders SET state = 'paid' WHERE id = 1");
        rig.sql("UPDATE orders SET state = 'cancelled' WHERE id = 2");
        rig.sql("UPDATE orders SET state = 'open' WHERE id = 3");
        rig.sql("UPDATE orders SET id = 4 WHERE id = 1");
        rig.once().exits(0);
        let calls = [
            "POST /orders",
            "POST /orders",
            "PUT /orders/1",
            "DELETE /orders/2",
            "POST /orders",
            "DELETE /orders/1",
            "POST /orders",
        ];
        assert_eq!(partner.calls(), calls.map(|call| format!("{call} 200")));
        assert_eq!(Vec::from_iter(partner.orders().keys().cloned()), ["3", "4"]);
        assert_eq!(partner.requests()[3]["body"], "");

        partner.keep_orders("{}");
        rig.sql("DELETE FROM orders WHERE id = 3");
        rig.once().exits(0);
        assert_eq!(partner.calls()[7], "DELETE /orders/3 404");
    }
}
