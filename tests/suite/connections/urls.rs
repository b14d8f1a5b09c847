//! URLs as providers and frameworks hand them out, and what libpq reads beside them.

use std::os::unix::fs::PermissionsExt;

use super::check;
use crate::rig::{Engine, Rig, free_port, shared_folder};

cases!(servers: a_providers_parameters_are_taken_and_a_typo_is_not, the_first_host_that_answers_is_used);
cases!(postgres: a_plus_is_a_plus_and_the_host_may_be_a_parameter, libpqs_variables_and_password_file_count, a_standby_is_passed_over_until_it_is_promoted);
cases!(sqlite: a_character_that_java_writes_as_two_escapes_is_read, a_variable_stays_out_of_listings_and_home_reaches_the_script);

fn a_providers_parameters_are_taken_and_a_typo_is_not(rig: Rig) {
    rig.orders(&[]);
    let jdbc = format!("jdbc:{}", rig.url.replace("postgres:", "postgresql:").replace("admin:secret@", ""));
    let (own, of_java): (&[&str], _) = match rig.engine {
        Engine::Postgres => (
            &[
                "sslmode=require&channel_binding=require",
                "connect_timeout=10&target_session_attrs=read-write&gssencmode=disable",
            ],
            "stringtype=unspecified&ApplicationName=my+app",
        ),
        _ => (&["ssl-mode=REQUIRED&charset=utf8mb4"], "useSSL=false&serverTimezone=Asia/Tokyo&characterEncoding=UTF-8"),
    };
    for parameters in own {
        check(&rig, &format!("{}?{parameters}", rig.url), &[]).exits(0);
    }
    check(&rig, &format!("{jdbc}?user=admin&password=secret&{of_java}"), &[]).exits(0);
    check(&rig, &format!("{}?conect_timeout=1", rig.url), &[]).exits(2).says("did you mean `connect_timeout`");
    if rig.engine == Engine::Postgres {
        check(&rig, &format!("{}?sslmode=disable&channel_binding=require", rig.url), &[]).exits(1).says("needs TLS");
        check(&rig, &format!("{}?sslmode=require&sslrootcert=system", rig.url), &[]).exits(2).says("use verify-full");
    }
}

fn the_first_host_that_answers_is_used(rig: Rig) {
    rig.orders(&[]);
    check(&rig, &rig.url.replace('@', &format!("@127.0.0.1:{},", free_port())), &[]).exits(0);
}

fn port_and_database(rig: &Rig) -> (String, String) {
    let url = url::Url::parse(&rig.url).unwrap();
    (url.port().unwrap().to_string(), url.path()[1..].into())
}

fn a_plus_is_a_plus_and_the_host_may_be_a_parameter(rig: Rig) {
    rig.orders(&[]);
    let ((port, database), user) = (port_and_database(&rig), format!("u{:x}", fastrand::u64(..)));
    rig.sql(&format!("CREATE USER {user} SUPERUSER PASSWORD 'a+b'"));
    check(&rig, &format!("postgres://{user}@127.0.0.1:{port}/{database}?password=a+b"), &[]).exits(0);
    check(&rig, &format!("postgres://{user}:a+b@/{database}?host=127.0.0.1&port={port}"), &[]).exits(0);
    check(&rig, &format!("host=127.0.0.1 port={port} dbname={database} user={user} password='a+b'"), &[]).exits(0);
}

fn libpqs_variables_and_password_file_count(rig: Rig) {
    rig.orders(&[]);
    let (port, database) = port_and_database(&rig);
    let url = format!("postgres://admin@localhost:{port}/{database}");
    check(&rig, &url, &[]).exits(1).says("asks for a password");
    check(&rig, &url, &[("PGPASSWORD", "secret")]).exits(0);
    check(
        &rig,
        "postgres://",
        &[
            ("PGHOST", "127.0.0.1"),
            ("PGPORT", &port),
            ("PGDATABASE", &database),
            ("PGUSER", "admin"),
            ("PGPASSWORD", "secret"),
        ],
    )
    .exits(0);
    rig.write("pgpass", format!("localhost:{port}:*:admin:secret\n"));
    check(&rig, &url, &[("PGPASSFILE", "pgpass")]).exits(1).says("chmod 600");
    std::fs::set_permissions(rig.path("pgpass"), std::fs::Permissions::from_mode(0o600)).unwrap();
    for (file, exit) in [("ca.pem", 0), ("other-ca.pem", 1)] {
        let authority = shared_folder(rig.engine).join(file).display().to_string();
        check(&rig, &url, &[("PGPASSFILE", "pgpass"), ("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", &authority)])
            .exits(exit);
    }
}

fn a_standby_is_passed_over_until_it_is_promoted(mut rig: Rig) {
    let primary = rig.on_private_server().unwrap();
    let standby = primary.with_standby();
    rig.reconnect();
    rig.orders(&[1]);
    rig.trigger(&format!("/connection.db.url = {}", standby.before(&rig.url)));
    let runner = rig.start();
    rig.until_statuses(&[0]);
    primary.act("crash");
    runner.until_it_says("retrying");
    rig.rowcall(&["check"]).exits(1).says("it is read-only");
    standby.promote();
    rig.move_to(rig.url.replace(&primary.url, &standby.url));
    rig.sql("INSERT INTO orders VALUES (2, 'tea', 1)");
    rig.until_statuses(&[0, 0]);
}

fn a_character_that_java_writes_as_two_escapes_is_read(rig: Rig) {
    rig.trigger(r"description = \uD842\uDFB7\u7530 \\uD842");
    assert_eq!(rig.rowcall(&["list-triggers", "--json"]).exits(0).json()[0]["description"], r"𠮷田 \uD842");
}

fn a_variable_stays_out_of_listings_and_home_reaches_the_script(rig: Rig) {
    rig.orders(&[1]);
    let file = rig.url.rsplit('/').next().unwrap();
    rig.trigger(&format!("/connection.db.url = sqlite:${{HOME}}/{file}\nargs = --token ${{TOKEN}}"));
    rig.script("[ \"$2\" = hunter2 ] || exit 1");
    let run = |args| {
        crate::rig::Ended::from(rig.command(args).env("HOME", rig.path("")).env("TOKEN", "hunter2").output().unwrap())
    };
    run(&["list-triggers", "--json"]).exits(0).says("${TOKEN}").never_says("hunter2");
    run(&["run", "--once"]).exits(0).never_says("hunter2");
    assert_eq!(rig.firings()[0].env["HOME"], rig.path("").display().to_string());
}
