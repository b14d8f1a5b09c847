//! Paging, filters, totals and sessions, without a browser.

use super::{ask, serve};
use crate::rig::{Rig, until};

cases!(tools: every_firing_row_and_key_can_be_reached, the_days_totals_agree_with_the_history, sessions_differ_and_end, mistakes_get_plain_words);
cases!(tools:
    the_first_look_after_a_quiet_spell_has_new_counts,
    a_steady_day_has_no_spike_and_its_errors_are_those_that_the_filter_lists,
    an_older_page_stays_as_it_is_while_firings_come,
    rows_that_are_being_sent_wait_too_and_a_sum_that_lacks_a_database_says_so,
    a_backlog_keeps_its_age_when_its_bad_rows_are_set_aside,
);

/// The pages from `url` on, by the links with the ID `next`.
fn walk(url: &str, next: &str) -> Vec<String> {
    let mut pages = vec![ask(url, &[]).1];
    while let Some((_, rest)) = pages.last().unwrap().split_once(&format!("id=\"{next}\" href=\"")) {
        let link = rest.split('"').next().unwrap().replace("&amp;", "&");
        pages.push(ask(&format!("{}{link}", url.split('?').next().unwrap()), &[]).1);
    }
    pages
}

fn count(pages: &[String], words: &str) -> usize {
    pages.iter().map(|page| page.matches(words).count()).sum()
}

fn the_first_look_after_a_quiet_spell_has_new_counts(rig: Rig) {
    rig.orders(&[9]);
    let (_runner, url) = serve(&rig, "status.failed = 9");
    let mut parked = 1;
    for route in ["/", "/triggers/t", "/metrics"] {
        // On a busy machine the counting rests for longer, so a spell may have been too short.
        until("one look shows the row that was just parked", || {
            std::thread::sleep(std::time::Duration::from_secs(3));
            parked += 1;
            rig.sql(&format!("INSERT INTO orders VALUES ({parked}, 'tea', 9)"));
            let answer = ask(&format!("{url}{route}"), &[]).1;
            answer.contains(&format!("{parked} rows, and the ledger"))
                || answer.contains(&format!("rowcall_parked_rows{{trigger=\"t\"}} {parked}\n"))
        });
    }
}

fn every_firing_row_and_key_can_be_reached(rig: Rig) {
    rig.orders(&[1; 2500]);
    rig.script(
        "[ $ROWCALL_ROW_COUNT = 1 ] || seq 250 | sed 's/.*/{\"row\": &, \"error\": \"no good\"}/' >\"$ROWCALL_REPORT\"",
    );
    rig.trigger("status.failed = 9\nmax-attempts = 1");
    rig.once().exits(1);
    let large = rig.firings()[0].fact("FIRING_ID").to_owned();
    rig.sql("UPDATE orders SET status = 2 WHERE id > 2455");
    let (_runner, url) = serve(&rig, "status.failed = 9\nmax-attempts = 1\nmax-rows = 1");
    until("all is sent", || rig.numbers("SELECT COUNT(*) FROM orders WHERE status NOT IN (0, 9)") == [0]);
    let page = format!("{url}/triggers/t");
    let firings = |query: &str| count(&walk(&format!("{page}?{query}"), "next"), "id=\"firing-");
    let all = rig.rowcall(&["history", "--json", "-n", "1000"]).json().as_array().unwrap().len();
    assert!(all > 45);
    assert_eq!(["", "since=1h", "until=1h", "key=+2500", "outcome=timed-out"].map(firings), [all, all, 0, 2, 0]);
    assert_eq!(count(&walk(&page, "next-rows"), "id=\"requeue-row-"), 250);
    assert_eq!(count(&walk(&format!("{page}?key=249"), "next-rows"), "id=\"requeue-row-"), 1);
    let keys = walk(&format!("{url}/firings/{large}"), "next");
    assert!(keys.len() == 3 && keys[2].contains("2499  2500</pre>"));
}

fn the_days_totals_agree_with_the_history(rig: Rig) {
    rig.orders(&[1, 1, 1]);
    rig.trigger("max-rows = 1");
    rig.once().exits(0);
    for (firing, minutes) in rig.firings().iter().zip([24 * 60 + 2, 24 * 60 - 2]) {
        let id = firing.fact("FIRING_ID");
        rig.ledger()
            .sql(&format!("UPDATE rowcall_firing SET ended_at = ended_at - {minutes} * 60000 WHERE id = '{id}'"));
    }
    let (_runner, url) = serve(&rig, "");
    until("the day has two rows", || ask(&url, &[]).1.contains(">2 rows delivered</span>"));
    assert_eq!(rig.rowcall(&["history", "--json", "--since", "24h"]).json().as_array().unwrap().len(), 2);
}

fn a_steady_day_has_no_spike_and_its_errors_are_those_that_the_filter_lists(rig: Rig) {
    rig.orders(&[]);
    rig.trigger("");
    rig.rowcall(&["pause", "t"]).exits(0);
    let now = jiff::Timestamp::now().as_millisecond();
    rig.ledger().sql(&format!(
        "WITH RECURSIVE minutes (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM minutes WHERE n < 1500)
         INSERT INTO rowcall_firing SELECT printf('%036d', n), 't', {now} - n * 60000, 1,
         CASE n WHEN 5 THEN 'failed' WHEN 6 THEN 'bad-data' WHEN 7 THEN 'timed-out' ELSE 'success' END, 1, 0, 0, 1, 1, '', '' FROM minutes"
    ));
    let (_runner, url) = serve(&rig, "");
    let page = || ask(&format!("{url}/triggers/t"), &[]).1;
    until("the day has its errors", || page().contains("href=\"/triggers/t?outcome=error&amp;since=24h\">3 errors<"));
    assert_eq!(count(&walk(&format!("{url}/triggers/t?outcome=error&since=24h"), "next"), "id=\"firing-"), 3);
    let bars =
        Vec::from_iter(page().split("Z: ").skip(1).filter_map(|title| title.split(' ').next()?.parse::<u32>().ok()));
    assert!(bars.len() >= 95 && bars.iter().all(|rows| *rows <= 15), "{bars:?}");
}

fn an_older_page_stays_as_it_is_while_firings_come(rig: Rig) {
    rig.orders(&[1; 30]);
    let (_runner, url) = serve(&rig, "max-rows = 1");
    rig.until_statuses(&[0; 30]);
    let first = ask(&format!("{url}/triggers/t"), &[]).1;
    let link = first.split_once("id=\"next\" href=\"").unwrap().1.split('"').next().unwrap();
    let older = || {
        let page = ask(&format!("{url}/triggers/t{link}"), &[]).1;
        Vec::from_iter(page.split("id=\"firing-").skip(1).map(|rest| rest[..36].to_owned()))
    };
    let before = older();
    rig.sql("UPDATE orders SET status = 2 WHERE id < 6");
    rig.until_statuses(&[0; 30]);
    assert!(before.len() == 10 && older() == before);
}

fn rows_that_are_being_sent_wait_too_and_a_sum_that_lacks_a_database_says_so(rig: Rig) {
    rig.orders(&[1, 1, 1]);
    rig.write("hold", "");
    let away = format!("/connection.away.url = postgres://app@127.0.0.1:{}/shop", crate::rig::free_port());
    let other =
        "/trigger.u.connection = away\n/trigger.u.table = t\n/trigger.u.source = queue\n/trigger.u.script = true";
    let (_runner, url) = serve(&rig, &format!("{away}\n{other}"));
    until("the tile shows them", || ask(&format!("{url}/triggers/t"), &[]).1.contains("<dd>3<small> 3 being sent"));
    assert!(ask(&url, &[]).1.contains("<dd>≥ 3<small class=\"aside\">1 trigger not counted"));
}

fn a_backlog_keeps_its_age_when_its_bad_rows_are_set_aside(rig: Rig) {
    rig.orders(&[1, 1]);
    rig.script(r#"echo '{"row": 1}' >"$ROWCALL_REPORT""#);
    rig.trigger("");
    rig.rowcall(&["resume", "t"]).exits(0);
    rig.report();
    rig.ledger().sql("UPDATE rowcall_trigger SET waiting_since = waiting_since - 3600000");
    rig.once().exits(1);
    let report = rig.report();
    assert!(report["retrying"] == 1 && report["backlog_seconds"].as_i64() >= Some(3600), "{report}");
}

fn sessions_differ_and_end(rig: Rig) {
    rig.orders(&[]);
    let (_runner, url) = serve(&rig, "/web.token = hunter2");
    let sign_in = || {
        let answer = ask(&format!("{url}/sign-in"), &["-i", "-d", "token=hunter2&next=//other.example"]).1;
        assert!(answer.contains("location: /\r\n") && answer.contains("Max-Age=43200"), "{answer}");
        answer.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap().to_owned()
    };
    let cookies = [sign_in(), sign_in()];
    assert_eq!(ask(&format!("{url}/sign-out"), &["-b", &cookies[0], "-d", ""]).0, 303);
    assert_eq!(cookies.map(|cookie| ask(&url, &["-b", &cookie]).0), [401, 200]);
    assert!(ask(&format!("{url}/sign-in"), &[]).1.contains("web.token"));
    let first = sign_in();
    assert_eq!(ask(&format!("{url}/sign-in"), &["-b", &first, "-d", "token=hunter2"]).0, 303);
    assert_eq!(ask(&url, &["-b", &first]).0, 401, "signing in again leaves the browser's first session alive");
}

fn mistakes_get_plain_words(rig: Rig) {
    rig.orders(&[1]);
    let (_runner, url) = serve(&rig, "");
    let cases = [
        ("/?page=abc", 400, "give a whole number"),
        ("/triggers/t?after=99999999999999999999", 400, "give a whole number"),
        ("/triggers/t?since=tea", 200, "such as 90m"),
        ("/triggers/t/pause", 405, "only a button"),
    ];
    for (path, status, words) in cases {
        let answer = ask(&format!("{url}{path}"), &[]);
        assert!(answer.0 == status && answer.1.contains(words), "{path}: {answer:?}");
    }
    until("one row shows", || ask(&url, &[]).1.contains("1 row delivered"));
}
