mod receiver;
mod technique;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{CommandError, CommandResult, output, usage};
use crate::config::{Config, ConnectionSettings, Endpoint};
use crate::db::Database;
use crate::model::{ErrorContext, Identifier};
use crate::platform::{self, FileAccess};
use receiver::DestinationChoice;
use technique::{SCRIPT_EXTENSION, SourceChoice, TriggerDraft};

/// Write a properties file for some tables, and starter scripts unless --to is given; overwrite nothing
#[derive(clap::Args)]
pub struct Args {
    /// The database, such as postgres://app:password@localhost/shop or sqlite:shop.db
    #[arg(long)]
    url: String,
    /// The table, written as in the database's own SQL; separate several with commas. --source log also accepts `schema.*`
    #[arg(long, required = true)]
    table: Vec<String>,
    /// How changes are found: by a status column, in a shadow table, in the server's own log, or by comparing rows, which needs only SELECT [default: status]
    #[arg(long, ignore_case = true)]
    source: Option<SourceChoice>,
    /// Also send rows that a plain DELETE removes; this chooses a shadow table
    #[arg(long)]
    deletes: bool,
    /// An integer column that rowcall may overwrite; `install` adds it if it is missing [default: rowcall_status]
    #[arg(long, value_name = "COLUMN")]
    status_column: Option<Identifier>,
    /// With --source compare: the columns that tell the rows apart, between commas [default: the primary key]
    #[arg(long, value_name = "COLUMNS")]
    key_columns: Option<String>,
    /// The trigger's name, or the file's name if several tables each get a trigger [default: the table's name]
    #[arg(long)]
    name: Option<String>,
    /// Where rows go, in place of a script: the URL of an HTTP endpoint, a broker, or a database for a copy; or a folder, s3:// or az:// for files
    #[arg(long, value_name = "URL")]
    to: Option<String>,
}

/// A path, its text and who may use it.
type NewFile = (PathBuf, String, FileAccess);

pub async fn execute(path: &Path, args: &Args) -> CommandResult {
    let technique = SourceChoice::chosen(args)?;
    let mut drafts = technique.drafts(args)?;
    // The file, its connections and their password files go by this name.
    let stem = args.name.clone().unwrap_or(drafts[0].name.clone());
    let is_file = path.extension().is_some_and(|extension| extension == "properties");
    let (folder, properties) = if is_file {
        (path.parent().unwrap_or(path), path.into())
    } else {
        (path, path.join(format!("{stem}.properties")))
    };
    let password_file = folder.join(format!("{stem}.password"));
    [&properties, &password_file].into_iter().try_for_each(|path| refuse_if_taken(path))?;
    let endpoint = Endpoint::parse(args.url.trim(), &std::env::current_dir()?)
        .map_err(|error| usage(format!("--url: {error}")))?;
    let existing = Config::load(path).ok();
    check_names(&stem, &drafts, existing.as_ref())?;
    let shared = existing
        .iter()
        .flat_map(|config| config.connections.values())
        .find(|own| own.endpoint.is_same_account(&endpoint));
    let (url, password) = without_password(&args.url, &endpoint)?;
    let patience = Duration::from_secs(30);
    let connection =
        ConnectionSettings { name: stem.clone(), endpoint: endpoint.clone(), pool_size: 1, timeout: patience };
    let mut session = Database::new(&connection.into(), patience).session().await?;
    for draft in &mut drafts {
        technique.inspect(draft, &mut session).await?;
    }

    let receiver = match &args.to {
        Some(url) => DestinationChoice::at(url.trim(), &stem, existing.as_ref(), &endpoint)?,
        None => DestinationChoice::default(),
    };
    let mut lines = vec!["# Relative paths count from this folder. `rowcall check` tries these settings.".to_owned()];
    if shared.is_none() {
        lines.push(format!("connection.{stem}.url = {}", escaped(&url)));
        lines.extend(password.as_ref().map(|_| format!("connection.{stem}.password-file = {stem}.password")));
    }
    lines.extend(receiver.connection.iter().cloned());
    let connection = shared.map_or(&stem, |connection| &connection.name);
    lines.extend(drafts.iter().map(|draft| technique.properties(draft, connection, &receiver)));

    std::fs::create_dir_all(folder).doing(|| format!("creating {}", folder.display()))?;
    // A folder that hands its group down, as the package's does, is read by the service through it.
    let private = if platform::hands_group_down(folder) { FileAccess::Group } else { FileAccess::Owner };
    let mut files: Vec<NewFile> = vec![(properties, lines.join("\n"), FileAccess::Everyone)];
    let scripted = drafts.iter().filter(|_| args.to.is_none());
    files.extend(scripted.map(|draft| {
        (folder.join(format!("{}.{SCRIPT_EXTENSION}", draft.name)), draft.script.clone(), FileAccess::Program)
    }));
    files.extend(receiver.password.map(|(name, password)| (folder.join(name), password + "\n", private)));
    files.extend(password.filter(|_| shared.is_none()).map(|password| (password_file, password + "\n", private)));
    files.iter().try_for_each(|(path, ..)| refuse_if_taken(path))?;
    files.iter().try_for_each(write_new)?;
    tell_next_steps(path, technique, &drafts)
}

fn refuse_if_taken(path: &Path) -> CommandResult {
    let taken = || usage(format!("{} exists already; choose another --name or --config", path.display()));
    path.symlink_metadata().map_or(Ok(()), |_| Err(taken()))
}

fn check_names(stem: &str, drafts: &[TriggerDraft], existing: Option<&Config>) -> CommandResult {
    let names = Vec::from_iter(drafts.iter().map(|draft| draft.name.as_str()));
    for (place, name) in names.iter().copied().chain([stem]).enumerate() {
        let is_taken = |config: &Config| {
            config.triggers.contains_key(name) || name == stem && config.connections.contains_key(name)
        };
        if name.is_empty() || name.len() > 100 || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            return Err(usage("a trigger's name is made of letters, digits, `-` and `_`"));
        } else if existing.is_some_and(is_taken) || place < names.len() && names[..place].contains(&name) {
            let apart = if names.len() > 1 { "run a separate `init` for that table, and " } else { "" };
            return Err(usage(format!("the name `{name}` is in use; {apart}choose another with --name")));
        }
    }
    Ok(())
}

fn tell_next_steps(path: &Path, technique: SourceChoice, drafts: &[TriggerDraft]) -> CommandResult {
    let is_default =
        path == Path::new("properties") || std::env::var_os("ROWCALL_CONFIG").is_some_and(|set| set == path);
    let config = if is_default { String::new() } else { format!(" --config {}", output::as_argument(path)) };
    let which = if let [draft] = drafts { &draft.name } else { "--all" };
    let steps = [
        (format!("install {which}"), technique.installs(drafts)),
        ("check".into(), "tries the connection, table, rights and destination".into()),
        (format!("backfill {which}"), "only if the rows that are there now should be sent too".into()),
        ("run".into(), String::new()),
    ];
    let steps =
        steps.into_iter().filter(|(command, _)| technique != SourceChoice::Compare || !command.starts_with("backfill"));
    let steps =
        output::table(&["Next:", ""], steps.map(|(command, why)| vec![format!("  rowcall{config} {command}"), why]));
    let warnings = drafts.iter().filter_map(|draft| draft.warning.as_deref()).chain(technique.caveat());
    warnings.chain([steps.as_str()]).try_for_each(|text| output::print(format!("\n{text}")))
}

fn write_new((path, text, access): &NewFile) -> CommandResult {
    let file = platform::create_file(path, *access);
    file.and_then(|mut file| file.write_all(text.as_bytes())).doing(|| format!("writing {}", path.display()))?;
    output::print(format!("Wrote {}", path.display()))
}

/// The URL for the properties file, and the password that it held.
fn without_password(text: &str, endpoint: &Endpoint) -> Result<(String, Option<String>), CommandError> {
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
