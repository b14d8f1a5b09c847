mod receiver;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use super::{Done, Failure, output, usage};
use crate::config::{Config, Connection, Endpoint};
use crate::db::{Database, Session, Table, sql};
use crate::model::{Doing, Identifier, TableName};
use receiver::Receiver;

/// Write a properties file for a table, and a starter script unless --to is given; overwrite nothing
#[derive(clap::Args)]
pub struct Args {
    /// The database, such as postgres://app:password@localhost/shop or sqlite:shop.db
    #[arg(long)]
    url: String,
    /// The table, as in the database's own SQL; for the log also several between commas, or `schema.*`
    #[arg(long)]
    table: String,
    /// How changes are found: by a status column, or in the server's own log
    #[arg(long, default_value = "status", ignore_case = true)]
    source: Technique,
    /// An integer column that is rowcall's to write; `install` adds it if it is missing [default: rowcall_status]
    #[arg(long, value_name = "COLUMN")]
    status_column: Option<Identifier>,
    /// The trigger's name [default: the table's]
    #[arg(long)]
    name: Option<String>,
    /// Where rows go, in place of a script: the URL of an HTTP endpoint, a broker, or a database for a copy
    #[arg(long, value_name = "URL")]
    to: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Technique {
    Status,
    Log,
}

pub async fn execute(path: &Path, args: &Args) -> Done {
    let is_log = args.source == Technique::Log;
    let tables = if is_log { TableName::parse_list(&args.table) } else { args.table.parse().map(|name| vec![name]) };
    let tables = tables.map_err(|error| usage(format!("--table: {error}")))?;
    if is_log && args.status_column.is_some() {
        return Err(usage("the log needs no --status-column"));
    }
    let status_column = args.status_column.clone().unwrap_or(Identifier::bare("rowcall_status"));
    let first = if tables[0].is_wildcard() {
        tables[0].schema.as_ref().map_or("tables", |schema| &schema.text)
    } else {
        &tables[0].name.text
    };
    let name = args.name.clone().unwrap_or_else(|| first.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_"));
    if name.is_empty() || name.len() > 100 || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
        return Err(usage("a trigger's name is made of letters, digits, `-` and `_`"));
    }
    let is_file = path.extension().is_some_and(|extension| extension == "properties");
    let (folder, properties) = if is_file {
        (path.parent().unwrap_or(path), path.into())
    } else {
        (path, path.join(format!("{name}.properties")))
    };
    let password_file = folder.join(format!("{name}.password"));
    let is_taken = |path: &&PathBuf| path.symlink_metadata().is_ok();
    let refuse =
        |taken: &PathBuf| Err(usage(format!("{} exists already; choose another --name or --config", taken.display())));
    [&properties, &password_file].into_iter().find(is_taken).map_or(Ok(()), refuse)?;
    let endpoint = Endpoint::parse(args.url.trim(), &std::env::current_dir()?)
        .map_err(|error| usage(format!("--url: {error}")))?;
    let existing = Config::load(path).ok();
    if existing
        .as_ref()
        .is_some_and(|config| config.triggers.contains_key(&name) || config.connections.contains_key(&name))
    {
        return Err(usage(format!("the name `{name}` is in use; choose another with --name")));
    }
    let shared = existing
        .iter()
        .flat_map(|config| config.connections.values())
        .find(|connection| connection.endpoint == endpoint);
    let connection =
        Connection { name: name.clone(), endpoint: endpoint.clone(), pool_size: 1, timeout: Duration::from_secs(30) };
    let (url, password) = without_password(&args.url, &connection.endpoint)?;
    let mut session = Database::new(&connection.into(), Duration::from_secs(30)).session().await?;
    if is_log && session.dialect().log().is_none() {
        return Err(usage("rowcall reads the log of PostgreSQL, MySQL and MariaDB; leave out --source"));
    }
    let (mut warning, mut script) = (None, include_str!("starter-log.py.in").to_owned());
    for name in tables.iter().filter(|name| !is_log || !name.is_wildcard()) {
        let table = session.table(name).await?;
        if !is_log {
            (warning, script) =
                (takeover(&mut session, &table, &status_column).await?, starter(&table, &status_column));
        }
    }
    let mut receiver = match &args.to {
        Some(url) => Receiver::at(url.trim(), &name, existing.as_ref(), &endpoint)?,
        None => Receiver::script(&name, script),
    };
    receiver.lines.extend((is_log && args.to.is_none()).then(|| format!("trigger.{name}.format = json")));
    let mut lines = Vec::new();
    if shared.is_none() {
        lines.push(format!("connection.{name}.url = {}", escaped(&url)));
        lines.extend(password.as_ref().map(|_| format!("connection.{name}.password-file = {name}.password")));
    }
    let connecting: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let (connection, lines) = (shared.map_or(&name, |connection| &connection.name), receiver.lines.join("\n"));
    let table = escaped(&Vec::from_iter(tables.iter().map(ToString::to_string)).join(", "));
    let text = match is_log {
        true => format!(
            include_str!("starter-log.properties.in"),
            name = name,
            connecting = connecting,
            connection = connection,
            table = table,
            receiver = lines
        ),
        false => format!(
            include_str!("starter.properties.in"),
            name = name,
            connecting = connecting,
            connection = connection,
            table = table,
            column = escaped(&status_column.to_string()),
            receiver = lines,
        ),
    };
    std::fs::create_dir_all(folder).doing(|| format!("creating {}", folder.display()))?;
    // A folder that hands its group down, as the package's does, is read by the service through it.
    let private =
        if folder.metadata().is_ok_and(|folder| folder.permissions().mode() & 0o2000 != 0) { 0o640 } else { 0o600 };
    let mut files = vec![(properties, text, 0o644)];
    files.extend(receiver.script.map(|(name, text)| (folder.join(name), text, 0o755)));
    files.extend(receiver.password.map(|(name, password)| (folder.join(name), password + "\n", private)));
    files.extend(password.filter(|_| shared.is_none()).map(|password| (password_file, password + "\n", private)));
    files.iter().map(|(path, ..)| path).find(is_taken).map_or(Ok(()), refuse)?;
    files.iter().try_for_each(write_new)?;

    let config = if path == Path::new("properties") || std::env::var_os("ROWCALL_CONFIG").is_some_and(|set| set == path)
    {
        String::new()
    } else {
        format!(" --config {}", shell_words::quote(&path.to_string_lossy()))
    };
    let column = if warning.is_some() { String::new() } else { format!("the column {status_column}, ") };
    let adds = match is_log {
        true => "names any setting that the server lacks, and fixes where the log is read from".into(),
        false => format!("adds {column}an index and marking triggers; --print shows the SQL"),
    };
    let steps = [
        (format!("install {name}"), adds.as_str()),
        ("check".into(), "tries the connection, table, rights and destination"),
        (format!("backfill {name}"), "only if the rows that are there now should be sent too"),
        ("run".into(), ""),
    ];
    let steps = output::table(
        &["Next:", ""],
        steps.map(|(command, why)| vec![format!("  rowcall{config} {command}"), why.into()]),
    );
    output::print(format!("{}\n{steps}", warning.unwrap_or_default()))
}

/// What becomes of a column that exists already.
async fn takeover(session: &mut Session, table: &Table, name: &Identifier) -> Result<Option<String>, Failure> {
    let Ok(column) = table.column(name) else { return Ok(None) };
    if column.range.is_none() {
        return Ok(None);
    }
    let rows = session.count(table, &sql!(column.reference, " IN (1, 2, 3)")).await?;
    Ok(Some(format!(
        "\nWarning: {}.{} exists already. rowcall sends the rows that hold 1, 2 or 3 in it ({rows} now), and OVERWRITES those values.\nIf the column holds data of your own, change `status-column` before you run anything.\n",
        table.name, column.name
    )))
}

fn write_new((path, text, mode): &(PathBuf, String, u32)) -> Done {
    let file = File::options().write(true).create_new(true).mode(*mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).doing(|| format!("writing {}", path.display()))?;
    output::print(format!("Wrote {}", path.display()))
}

/// The URL for the properties file, and the password that it held.
fn without_password(text: &str, endpoint: &Endpoint) -> Result<(String, Option<String>), Failure> {
    if let Endpoint::Sqlite(path) = endpoint {
        return Ok((format!("sqlite:{}", path.display()), None));
    }
    let (url, password) =
        Endpoint::split_off_password(text.trim()).map_err(|error| usage(format!("--url: {error}")))?;
    Ok((url, password.map(|password| password.expose().into())))
}

/// As a value in a properties file.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace("${", "$${").replace('\n', "\\n").replace('\r', "\\r")
}

fn starter(table: &Table, status: &Identifier) -> String {
    let status = table.column(status).map_or_else(|_| table.dialect.fold(status), |column| column.name.clone());
    let key: Vec<_> = table.primary_key.iter().map(|column| &column.name).collect();
    include_str!("starter.py.in").replacen("@KEY@", &json!(key).to_string(), 1).replacen(
        "@STATUS@",
        &json!(status).to_string(),
        1,
    )
}
