//! What is particular to ODBC and JDBC: finding the driver, secrets, and a hung driver.

use crate::rig::{Engine, Line, Proxy, Rig, Way, until};

cases!(h2: a_missing_jar_class_or_jvm_is_named_with_its_mend);
cases!(sqlite: odbc_names_a_missing_driver_or_says_how_to_get_odbc, keys_that_only_a_driver_uses_are_refused_without_one);
cases!(bridged_servers: a_password_in_the_url_is_never_shown_or_stored, a_hung_driver_stops_only_its_own_triggers);

fn a_missing_jar_class_or_jvm_is_named_with_its_mend(rig: Rig) {
    rig.orders(&[1]);
    for (setting, exit, told) in [
        ("classpath", 2, "connection.db.classpath"),
        ("classpath = none.jar", 1, "none.jar: No such file"),
        ("classpath = /usr/share/java/hsqldb.jar", 1, "no driver in `classpath` takes this jdbc:h2 URL"),
        ("driver = org.h2.Drover", 1, "cannot load the driver org.h2.Drover"),
        ("driver = java.lang.Object", 1, "cannot load the driver java.lang.Object"),
        ("password = wrong", 1, "check the user and the password"),
        ("driver = org.h2.Driver", 0, "ready"),
    ] {
        rig.trigger(&format!("/connection.db.{setting}"));
        rig.rowcall(&["check"]).exits(exit).says(told);
    }
    let without_java =
        |args| crate::rig::Ended::from(rig.command(args).env("JAVA_HOME", rig.path("firings")).output().unwrap());
    without_java(&["check"]).exits(1).says("set JAVA_HOME");
    without_java(&["list-triggers"]).exits(0);
    assert_eq!(rig.statuses(), [1]);
}

fn odbc_names_a_missing_driver_or_says_how_to_get_odbc(rig: Rig) {
    rig.trigger("/connection.db.url = odbc:Driver={No Such};PWD=hunter2");
    let (exit, told) = if cfg!(feature = "odbc") { (1, "install the ODBC driver") } else { (2, "--features odbc") };
    rig.rowcall(&["check"]).exits(exit).says(told).never_says("hunter2");
}

fn keys_that_only_a_driver_uses_are_refused_without_one(rig: Rig) {
    rig.trigger("/connection.db.dialect = oracle\n/ledger.url = jdbc:h2:mem:x;PASSWORD=hunter2");
    rig.rowcall(&["check"]).exits(2).says("connection.db.dialect").says("ledger.url").never_says("hunter2");
}

fn a_password_in_the_url_is_never_shown_or_stored(rig: Rig) {
    rig.orders(&[1]);
    let settings = rig.way.settings(rig.engine, &rig.url);
    let url = settings.lines().next().unwrap();
    let with = |password: &str| match rig.way {
        Way::Jdbc => format!("{url}&password={password}\n/connection.db.password"),
        _ => url.replace("PWD=secret", &format!("PWD={password}")),
    };
    rig.trigger(&with("hunter2"));
    rig.once().exits(1).never_says("hunter2");
    rig.rowcall(&["check"]).exits(1).never_says("hunter2");
    if rig.way == Way::Jdbc {
        // The driver itself logs a URL that names no database.
        rig.trigger("/connection.db.url = jdbc:postgresql://127.0.0.1?password=hunter2\n/connection.db.classpath = /usr/share/java/postgresql.jar");
        rig.rowcall(&["check"]).exits(1).never_says("hunter2");
    }
    rig.trigger(&with("secret"));
    let _runner = rig.start_held();
    for command in ["list-triggers", "status", "check"] {
        rig.rowcall(&[command, "--json"]).never_says("secret").never_says("hunter2");
    }
    let state = format!("{:?}", rig.ledger().sql("SELECT * FROM rowcall_lease"));
    assert!(state.contains("127.0.0.1") && !state.contains("secret"), "{state}");
    rig.release();
}

fn a_hung_driver_stops_only_its_own_triggers(rig: Rig) {
    rig.orders(&[1]);
    let (proxy, other) = (Proxy::to(&rig.url), Rig::new(Engine::Sqlite, Way::Native, false));
    other.orders(&[]);
    let own = "connection = other\ntable = orders\nstatus-column = status\nscript = /bin/true\ninterval = 0.05";
    let own: String = own.lines().map(|line| format!("/trigger.other.{line}\n")).collect();
    let through = rig.way.settings(rig.engine, &proxy.url);
    rig.trigger(&format!("{through}/connection.db.timeout = 2\n/connection.other.url = {}\n{own}", other.url));
    let runner = rig.start();
    rig.until_statuses(&[0]);
    proxy.set(Line::Silent);
    until("the silence is told", || runner.log().contains("no answer within 2 s"));
    rig.sql("UPDATE orders SET status = 2");
    other.sql("INSERT INTO orders VALUES (1, 'tea', 1)");
    other.until_statuses(&[0]);
    proxy.set(Line::Open);
    rig.until_statuses(&[0]);
    until("the recovery is told", || runner.log().contains("recovered"));
}
