//! A database that `ROWCALL_TEST_URL` names. It is the only one there is, so its tests run one at a time.

use super::App;

pub fn setting(name: &str) -> Option<String> {
    std::env::var(format!("ROWCALL_TEST_{name}")).ok()
}

pub fn is_at(url: &str) -> bool {
    setting("URL").as_deref() == Some(url)
}

pub fn dialect() -> String {
    setting("DIALECT").expect("ROWCALL_TEST_DIALECT is sqlserver, oracle, db2 or generic")
}

/// Refuses a database that has a table, as `empty` would drop it.
pub fn url() -> String {
    let url = setting("URL").expect("ROWCALL_TEST_URL names an empty database");
    assert!(url.starts_with("odbc:") || url.starts_with("jdbc:"), "ROWCALL_TEST_URL must begin with odbc: or jdbc:");
    let tables = tables(&mut App::connect(&url));
    assert!(tables.is_empty(), "ROWCALL_TEST_URL must name an empty database, and it has {tables:?}");
    url
}

/// The lines of its connection.
pub fn settings() -> String {
    let line =
        |key: &str| setting(&key.to_uppercase()).map(|value| format!("{key} = {}\n", value.replace('\\', "\\\\")));
    ["url", "classpath", "user", "password", "dialect"].into_iter().filter_map(line).collect()
}

fn tables(app: &mut App) -> Vec<String> {
    let query = match dialect().as_str() {
        "sqlserver" => "SELECT name FROM sys.tables WHERE is_ms_shipped = 0",
        "oracle" => "SELECT TABLE_NAME FROM USER_TABLES",
        "db2" => "SELECT TABNAME FROM SYSCAT.TABLES WHERE TABSCHEMA = CURRENT SCHEMA AND TYPE = 'T'",
        _ => "SELECT TABLE_NAME FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = CURRENT_SCHEMA",
    };
    app.sql(query).into_iter().flatten().flatten().collect()
}

pub fn empty(url: &str) {
    let Ok(mut app) = App::try_connect(url) else { return };
    for table in tables(&mut app) {
        app.try_sql(&format!("DROP TABLE \"{table}\"")).ok();
    }
}
