//! Passwords, rights, TLS and poolers.

use std::process::Command;

use crate::rig::{App, Rig, Running, free_port, shared_folder, until};

cases!(servers_both_claims: select_and_update_of_the_status_column_are_enough);
cases!(servers: a_wrong_password_is_named_and_never_shown, tls_modes_have_their_usual_meanings);
cases!(postgres: pgbouncer_works_in_session_mode_and_is_refused_where_it_shares_sessions);

/// A new user with no rights, and the settings that connect as that user.
pub fn new_user(rig: &Rig) -> (String, String) {
    let user = format!("u{:x}", fastrand::u64(..));
    rig.sql(&format!("CREATE USER {user} {} 'p@ss word'", rig.by_engine("", "PASSWORD", "IDENTIFIED BY")));
    rig.write("password", "p@ss word\r\n");
    let settings = format!("/connection.db.user = {user}\n/connection.db.password-file = password\n");
    (user, settings)
}

fn select_and_update_of_the_status_column_are_enough(rig: Rig) {
    rig.orders(&[1, 3]);
    let (user, settings) = new_user(&rig);
    rig.trigger(&settings);
    rig.sql(&format!("GRANT SELECT ON orders TO {user}"));
    rig.rowcall(&["check"]).exits(1).says("denied").says("grant this user");
    rig.sql(&format!("GRANT UPDATE (status) ON orders TO {user}"));
    rig.rowcall(&["check"]).exits(0);
    rig.once().exits(0);
    assert_eq!(rig.statuses(), [0, 4]);
}

fn a_wrong_password_is_named_and_never_shown(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("/connection.db.password = hunter2");
    rig.rowcall(&["check"]).exits(1).says("check the user and the password").never_says("hunter2");
    rig.once().exits(1).says("check the user and the password").never_says("hunter2");
    rig.trigger(&format!("/connection.db.url = jdbc:{}", rig.url.replace("postgres:", "postgresql:")));
    rig.once().exits(0);
    assert!(!format!("{:?}", rig.ledger().sql("SELECT * FROM rowcall_trigger")).contains("hunter2"));
}

fn tls_modes_have_their_usual_meanings(rig: Rig) {
    rig.orders(&[]);
    let (mode, authority, [off, required, by_authority, by_name]) = rig.by_engine(
        ("", "", [""; 4]),
        ("sslmode", "sslrootcert", ["disable", "require", "verify-ca", "verify-full"]),
        ("ssl-mode", "ssl-ca", ["DISABLED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"]),
    );
    let check = |host: &str, word: &str, file: &str| {
        let trusted = if file.is_empty() {
            String::new()
        } else {
            format!("&{authority}={}", shared_folder(rig.engine).join(file).display())
        };
        rig.trigger(&format!("/connection.db.url = {}?{mode}={word}{trusted}", rig.url.replace("127.0.0.1", host)));
        rig.rowcall(&["check"])
    };
    // The certificate is for `localhost`.
    check("127.0.0.1", off, "").exits(0);
    check("127.0.0.1", required, "").exits(0);
    check("127.0.0.1", by_authority, "ca.pem").exits(0);
    check("localhost", by_name, "ca.pem").exits(0);
    check("127.0.0.1", by_name, "ca.pem").exits(1).says("certificate");
    check("localhost", by_authority, "other-ca.pem").exits(1).says("certificate");
    check("localhost", by_name, "").exits(1).says("certificate");
}

fn pgbouncer(rig: &Rig, mode: &str) -> (Running, String) {
    let (port, server) = (free_port(), url::Url::parse(&rig.url).unwrap().port().unwrap());
    let user = if nix::unistd::geteuid().is_root() { "user = nobody" } else { "" };
    rig.write("users.txt", "\"admin\" \"secret\"\n");
    rig.write("pgbouncer.ini", format!(
        "[databases]\n* = host=127.0.0.1 port={server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
         auth_type = plain\nauth_file = users.txt\npool_mode = {mode}\n{user}\n"
    ));
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let running = rig.spawn(Command::new("pgbouncer").env("PATH", path).arg("pgbouncer.ini").current_dir(rig.path("")));
    let url = rig.url.replace(&format!(":{server}"), &format!(":{port}"));
    until("PgBouncer answers", || App::try_connect(&url).is_ok());
    (running, url)
}

fn pgbouncer_works_in_session_mode_and_is_refused_where_it_shares_sessions(rig: Rig) {
    rig.orders(&[1]);
    for mode in ["transaction", "statement"] {
        let (_pooler, url) = pgbouncer(&rig, mode);
        rig.trigger(&format!("/connection.db.url = {url}"));
        rig.once().exits(1).says(&format!("{mode} mode"));
        let settings =
            "SELECT coalesce(current_setting('rowcall.writing', true), '') || current_setting('lock_timeout')";
        assert_eq!(App::connect(&url).sql(settings), [[Some("0".into())]]);
    }
    assert_eq!(rig.statuses(), [1]);
    let (_session, url) = pgbouncer(&rig, "session");
    rig.trigger(&format!("/connection.db.url = {url}"));
    rig.once().exits(0);
    assert_eq!((rig.ids(), rig.statuses()), (vec![1], vec![0]));
}
