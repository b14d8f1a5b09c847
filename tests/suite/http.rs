//! An endpoint in place of a script. It answers 200 unless a payload holds the word `bad`.

use std::process::Command;

use serde_json::Value;

use crate::rig::{Ended, Rig, Running, free_port, parse, repository, until};

cases!(tools:
    the_payload_is_posted_with_its_facts_and_secrets_stay_out_of_sight,
    each_answer_counts_as_its_exit_code,
    the_idempotency_key_is_the_same_only_across_retries,
    a_body_is_a_report_only_if_that_is_asked_for,
    a_short_retry_after_beats_a_long_interval,
    tls_is_verified,
    a_client_certificate_is_shown_to_an_endpoint_that_wants_one,
    the_signature_agrees_with_botocores,
);

pub fn endpoint(rig: &Rig, args: &[&str]) -> (Running, String) {
    let server = rig.spawn(
        Command::new("/usr/bin/python3")
            .arg(repository("tests/peers/endpoint.py"))
            .args(args)
            .current_dir(rig.path("")),
    );
    until("the endpoint listens", || rig.read("port").ends_with('\n'));
    (server, rig.read("port").trim().into())
}

fn posting(rig: &Rig, url: &str, settings: &str) {
    rig.trigger(&format!("script\nhttp.url = {url}\n{settings}"));
}

pub fn requests(rig: &Rig) -> Vec<Value> {
    rig.read("requests").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn the_payload_is_posted_with_its_facts_and_secrets_stay_out_of_sight(rig: Rig) {
    rig.sql("CREATE TABLE orders (id INTEGER PRIMARY KEY, 品 TEXT, status INTEGER); INSERT INTO orders VALUES (1, 'お茶', 2)");
    let (_server, port) = endpoint(&rig, &[]);
    posting(&rig, &format!("http://127.0.0.1:{}/hunter2?code=hunter2", free_port()), "http.header.X-Key = hunter2");
    rig.once().exits(1).says("try-later").never_says("hunter2");
    rig.rowcall(&["list-triggers", "--json"]).exits(0).never_says("hunter2");
    posting(&rig, &format!("http://127.0.0.1:{port}/"), "http.header.X-Key = hunter2");
    rig.once().exits(0);
    let request = &requests(&rig)[0];
    assert_eq!(parse(request["body"].as_str().unwrap())[0].line(), "1|お茶|2");
    let headers = ["rowcall-trigger", "rowcall-row-count", "rowcall-columns", "x-key"]
        .map(|name| request[name].as_str().unwrap());
    assert_eq!(headers, ["t", "1", r#"["id","\u54c1","status"]"#, "hunter2"]);
}

fn each_answer_counts_as_its_exit_code(rig: Rig) {
    rig.orders(&[1, 1]);
    rig.sql("UPDATE orders SET item = 'bad' WHERE id = 2");
    let (_server, port) = endpoint(&rig, &[]);
    posting(&rig, &format!("http://127.0.0.1:{port}/"), "timeout = 2\nstatus.failed = 9\nmax-attempts = 1");
    let redirect = format!("307 Location http://127.0.0.1:{port}/elsewhere");
    for (answer, told) in [
        ("429 Retry-After 120", "retry_s=120"),
        (&redirect, "never followed"),
        ("408", "try-later"),
        ("200 X-Amz-Function-Error Unhandled", "X-Amz-Function-Error"),
        ("nothing", "timed-out"),
        ("endless", "HTTP 500"),
    ] {
        rig.write("answer", answer);
        rig.write("requests", "");
        // A third failure in a row would split the batch.
        std::fs::remove_file(rig.path("rowcall-ledger.db")).ok();
        rig.once().exits(1).says(told);
        assert_eq!((rig.statuses(), requests(&rig).len()), (vec![1, 1], 1), "{answer}");
    }
    rig.write("answer", "413");
    rig.once().exits(1).says("bad-data");
    assert_eq!(rig.statuses(), [0, 9]);
}

fn the_idempotency_key_is_the_same_only_across_retries(rig: Rig) {
    rig.orders(&[0]);
    let (_server, port) = endpoint(&rig, &[]);
    posting(&rig, &format!("http://127.0.0.1:{port}/"), "");
    for answer in ["503", "200", "200"] {
        rig.sql("UPDATE orders SET item = 'bad', status = 2");
        rig.write("answer", answer);
        rig.once();
    }
    let [first, retry, again] = requests(&rig).try_into().unwrap();
    assert_eq!((&first["idempotency-key"], &first["body"]), (&retry["idempotency-key"], &again["body"]));
    assert_ne!(first["idempotency-key"], again["idempotency-key"]);
}

fn a_body_is_a_report_only_if_that_is_asked_for(rig: Rig) {
    rig.orders(&[1, 1, 1]);
    rig.sql("UPDATE orders SET item = 'bad' WHERE id = 2");
    let (_server, port) = endpoint(&rig, &[]);
    let url = format!("http://127.0.0.1:{port}/");
    posting(&rig, &url, "http.report = true\nstatus.failed = 9\nmax-attempts = 1");
    rig.write("answer", "200");
    rig.write("body", "OK");
    rig.once().exits(1).says("the report cannot be understood");
    assert_eq!(rig.statuses(), [1, 1, 1]);
    rig.write("body", "\u{FEFF}{\"row\": 2, \"error\": \"no address\"}\r\n");
    rig.once().exits(1).says("no address");
    assert_eq!((rig.statuses(), requests(&rig).len()), (vec![0, 9, 0], 2));
    posting(&rig, &url, "");
    rig.sql("UPDATE orders SET status = 1");
    rig.once().exits(0);
    assert_eq!(rig.statuses(), [0, 0, 0]);
}

fn a_short_retry_after_beats_a_long_interval(rig: Rig) {
    rig.orders(&[1]);
    rig.sql("UPDATE orders SET item = 'bad'");
    let (_server, port) = endpoint(&rig, &[]);
    posting(&rig, &format!("http://127.0.0.1:{port}/"), "interval = 3600\nretry-max-delay");
    rig.write("answer", "429 Retry-After 1");
    let _runner = rig.start();
    until("it has been tried three times", || requests(&rig).len() >= 3);
}

fn tls_is_verified(rig: Rig) {
    rig.orders(&[1]);
    assert!(
        Command::new(repository("scripts/dev/server"))
            .arg("certificates")
            .arg(rig.path(""))
            .status()
            .unwrap()
            .success()
    );
    let (_server, port) = endpoint(&rig, &["tls"]);
    for (host, authority, code) in
        [("localhost", "other-ca.pem", 1), ("127.0.0.1", "ca.pem", 1), ("localhost", "ca.pem", 0)]
    {
        posting(&rig, &format!("https://{host}:{port}/"), &format!("http.ca-file = {authority}"));
        rig.once().exits(code).says(if code == 0 { "success" } else { "certificate" });
    }
    assert_eq!(requests(&rig).len(), 1);
}

fn a_client_certificate_is_shown_to_an_endpoint_that_wants_one(rig: Rig) {
    rig.orders(&[1]);
    let made = Command::new(repository("scripts/dev/server")).arg("certificates").arg(rig.path("")).status();
    assert!(made.unwrap().success());
    let signed = "req -x509 -newkey rsa:2048 -nodes -subj /CN=rowcall -CA ca.pem -CAkey ca.key -keyout client.key -out client.pem";
    assert!(
        Command::new("openssl").args(signed.split(' ')).current_dir(rig.path("")).output().unwrap().status.success()
    );
    rig.write("both.pem", rig.read("client.pem") + &rig.read("client.key"));
    let (_server, port) = endpoint(&rig, &["mutual"]);
    let using = |settings: &str| {
        posting(&rig, &format!("https://localhost:{port}/"), &format!("http.ca-file = ca.pem\n{settings}"))
    };
    using("http.cert-file = client.pem\nhttp.key-file = server.key");
    rig.rowcall(&["check"]).exits(1).says("is not the key of");
    using("");
    rig.once().exits(1);
    assert_eq!((rig.statuses(), requests(&rig).len()), (vec![1], 0));
    for settings in ["http.cert-file = client.pem\nhttp.key-file = client.key", "http.cert-file = both.pem"] {
        using(settings);
        rig.sql("UPDATE orders SET status = 2");
        rig.once().exits(0);
    }
    assert_eq!(requests(&rig).len(), 2);
}

fn the_signature_agrees_with_botocores(rig: Rig) {
    rig.orders(&[1]);
    let (_server, port) = endpoint(&rig, &[]);
    posting(&rig, &format!("http://127.0.0.1:{port}/a%20b/c?z=1&a=%2F"), "http.aws-region = eu-west-1");
    Ended::from(rig.command(&["check"]).env_remove("AWS_ACCESS_KEY_ID").output().unwrap())
        .exits(1)
        .says("needs AWS_ACCESS_KEY_ID");
    let credentials =
        [("AWS_ACCESS_KEY_ID", "AKID"), ("AWS_SECRET_ACCESS_KEY", "hunter2"), ("AWS_SESSION_TOKEN", "token")];
    Ended::from(rig.command(&["run", "--once"]).envs(credentials).output().unwrap()).exits(0).never_says("hunter2");
    let request = &requests(&rig)[0];
    assert!(
        request["authorization"]
            .as_str()
            .unwrap()
            .ends_with(&format!("Signature={}", request["expected"].as_str().unwrap())),
        "{request}"
    );

    rig.sql("UPDATE orders SET status = 1");
    posting(&rig, &format!("http://127.0.0.1:{port}/a%20b"), "http.aws-region = eu-west-1\nhttp.aws-service = s3");
    let mut command = rig.command(&["run"]);
    command.env_remove("AWS_ACCESS_KEY_ID").env("AWS_SHARED_CREDENTIALS_FILE", "keys").env("AWS_PROFILE", "own");
    let keys =
        |token| format!("[own]\naws_access_key_id = AKID\naws_secret_access_key=hunter2\naws_session_token = {token}");
    rig.write("keys", keys("first"));
    let runner = rig.spawn(&mut command);
    rig.until_statuses(&[0]);
    rig.write("keys", keys("renewed"));
    rig.sql("UPDATE orders SET status = 1");
    rig.until_statuses(&[0]);
    runner.stop();
    let request = &requests(&rig)[2];
    let signature = format!("Signature={}", request["expected"].as_str().unwrap());
    assert!(request["authorization"].as_str().unwrap().ends_with(&signature), "{request}");
    assert!(request["x-amz-security-token"] == "renewed" && request["x-amz-content-sha256"].is_string());

    posting(&rig, &format!("http://127.0.0.1:{port}/2015-03-31/functions/f/invocations"), "");
    rig.rowcall(&["check"]).exits(1).says("takes only JSON");
}
