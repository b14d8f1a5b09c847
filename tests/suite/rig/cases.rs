//! Makes one test of a function for each database that it applies to.

/// `cases!(GROUP: function, …)`, where GROUP is one of the rules below, or several in brackets.
macro_rules! cases {
    ($group:ident: $($tests:tt)+) => {
        cases!([$group]: $($tests)+);
    };
    ($groups:tt: $($test:ident),+ $(,)?) => {
        $(mod $test {
            use super::$test as test;
            cases!(@each $groups);
        })+
    };
    (@each [$($group:ident),+]) => {
        $(cases!(@$group);)+
    };
    (@one $name:ident, $engine:ident, $way:ident, $optimistic:literal $(, #[$attribute:meta])*) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            test($crate::rig::Rig::new($crate::rig::Engine::$engine, $crate::rig::Way::$way, $optimistic));
        }
    };
    (@server $($case:tt)+) => {
        cases!(@one $($case)+, #[ignore = "needs a server: run scripts/test"]);
    };
    (@sqlite) => {
        cases!(@one sqlite, Sqlite, Native, false);
    };
    (@postgres) => {
        cases!(@server postgres, Postgres, Native, false);
    };
    (@mysql) => {
        cases!(@server mysql, Mysql, Native, false);
    };
    (@servers) => {
        cases!(@postgres);
        cases!(@mysql);
    };
    (@servers_both_claims) => {
        cases!(@servers);
        cases!(@server postgres_optimistic, Postgres, Native, true);
        cases!(@server mysql_optimistic, Mysql, Native, true);
    };
    (@native) => {
        cases!(@sqlite);
        cases!(@servers);
    };
    (@native_both_claims) => {
        cases!(@sqlite);
        cases!(@one sqlite_optimistic, Sqlite, Native, true);
        cases!(@servers_both_claims);
    };
    // For tests that need other programs, which `scripts/test` installs.
    (@tools) => {
        cases!(@server sqlite, Sqlite, Native, false);
    };
    (@native_with_tools) => {
        cases!(@tools);
        cases!(@servers);
    };
    (@odbc $($case:tt)+) => {
        cases!(@one $($case)+, #[cfg(feature = "odbc")], #[ignore = "needs a driver: run scripts/test"]);
    };
    // The two servers' own dialects, through drivers.
    (@bridged_servers) => {
        cases!(@bridged_postgres);
        cases!(@odbc odbc_mysql, Mysql, Odbc, false);
    };
    (@bridged_postgres) => {
        cases!(@odbc odbc_postgres, Postgres, Odbc, false);
        cases!(@server jdbc_postgres, Postgres, Jdbc, false);
    };
    (@odbc_sqlite) => {
        cases!(@odbc odbc_sqlite, Sqlite, Odbc, false);
    };
    (@h2) => {
        cases!(@server jdbc_h2, H2, Jdbc, false);
    };
    (@modes) => {
        cases!(@as_sqlserver);
        cases!(@as_oracle);
        cases!(@server jdbc_h2_as_db2, H2AsDb2, Jdbc, false);
    };
    (@access) => {
        cases!(@server jdbc_h2_as_access, H2AsAccess, Jdbc, false);
    };
    (@as_sqlserver) => {
        cases!(@server jdbc_h2_as_sqlserver, H2AsSqlServer, Jdbc, false);
    };
    (@as_oracle) => {
        cases!(@server jdbc_h2_as_oracle, H2AsOracle, Jdbc, false);
    };
    (@given) => {
        cases!(@one given, Given, Given, false, #[ignore = "needs ROWCALL_TEST_URL: see docs/databases.md"]);
    };
    (@given_sqlserver) => {
        cases!(@one given_sqlserver, Given, Given, false, #[ignore = "needs ROWCALL_TEST_URL: see docs/databases.md"]);
    };
    (@java) => {
        cases!(@h2);
        cases!(@modes);
        cases!(@server jdbc_hsqldb, Hsqldb, Jdbc, false);
        cases!(@server jdbc_derby, Derby, Jdbc, false);
    };
    (@odbc_generic) => {
        cases!(@odbc odbc_generic_postgres, Postgres, OdbcGeneric, false);
        cases!(@odbc odbc_generic_mysql, Mysql, OdbcGeneric, false);
    };
    (@bridged) => {
        cases!(@odbc_sqlite);
        cases!(@bridged_servers);
        cases!(@odbc_generic);
        cases!(@java);
        cases!(@given);
    };
    (@everywhere) => {
        cases!(@native);
        cases!(@bridged);
    };
    (@everywhere_both_claims) => {
        cases!(@native_both_claims);
        cases!(@bridged);
        cases!(@odbc odbc_sqlite_optimistic, Sqlite, Odbc, true);
        cases!(@server jdbc_h2_optimistic, H2, Jdbc, true);
    };
}

/// Like `cases!`, with a case for each broker, and for each further word in the brackets. The function is given that word.
macro_rules! broker_cases {
    ($further:tt: $($test:ident),+ $(,)?) => {
        $(mod $test {
            use super::$test as test;
            broker_cases!(@each [amqp, nats, redis]);
            #[cfg(feature = "kafka")]
            broker_cases!(@each [kafka]);
            broker_cases!(@each $further);
        })+
    };
    (@each [$($kind:ident),*]) => {
        $(#[test]
        #[ignore = "needs a server: run scripts/test"]
        fn $kind() {
            test($crate::rig::Rig::new($crate::rig::Engine::Postgres, $crate::rig::Way::Native, false), stringify!($kind));
        })*
    };
}
