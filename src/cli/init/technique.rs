//! The triggers, settings and scripts that `init` writes for each way of finding changes.

use serde_json::json;

use super::receiver::DestinationChoice;
use super::{Args, escaped};
use crate::cli::{CommandError, CommandResult, usage};
use crate::db::{Column, Session, Table, sql};
use crate::model::{Identifier, TableName};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum SourceChoice {
    Status,
    Shadow,
    Log,
    Compare,
}

/// One trigger that is to be written.
pub struct TriggerDraft {
    pub name: String,
    tables: Vec<TableName>,
    status_column: Identifier,
    has_key: bool,
    key_columns: Option<String>,
    pub script: String,
    /// That the status column exists already.
    pub warning: Option<String>,
}

impl SourceChoice {
    pub fn chosen(args: &Args) -> Result<Self, CommandError> {
        match args.source.unwrap_or(if args.deletes { Self::Shadow } else { Self::Status }) {
            Self::Status if args.deletes => Err(usage("a status column cannot see a DELETE; leave out --source")),
            Self::Shadow | Self::Log | Self::Compare if args.status_column.is_some() => {
                Err(usage("a shadow table, the log or a comparison needs no --status-column"))
            }
            technique if technique != Self::Compare && args.key_columns.is_some() => {
                Err(usage("--key-columns is for --source compare"))
            }
            technique => Ok(technique),
        }
    }

    /// The log has one trigger for all tables, and the others one for each.
    pub fn drafts(self, args: &Args) -> Result<Vec<TriggerDraft>, CommandError> {
        let tables =
            TableName::parse_list(&args.table.join(",")).map_err(|error| usage(format!("--table: {error}")))?;
        if self != Self::Log && tables.iter().any(TableName::is_wildcard) {
            return Err(usage("--table: `*` needs --source log; or list the tables between commas"));
        }
        let each = if self == Self::Log { tables.len() } else { 1 };
        let given = args.name.as_ref().filter(|_| each == tables.len());
        let draft = |tables: &[TableName]| {
            let named = if tables[0].is_wildcard() { tables[0].schema.as_ref() } else { Some(&tables[0].name) };
            let name = named
                .map_or("tables".into(), |name| name.text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_"));
            TriggerDraft {
                name: given.cloned().unwrap_or(name),
                tables: tables.to_vec(),
                status_column: args.status_column.clone().unwrap_or(Identifier::bare("rowcall_status")),
                has_key: true,
                key_columns: args.key_columns.clone(),
                script: STARTER_FOR_LOG.into(),
                warning: None,
            }
        };
        Ok(tables.chunks(each).map(draft).collect())
    }

    pub async fn inspect(self, draft: &mut TriggerDraft, session: &mut Session) -> CommandResult {
        if self == Self::Log && session.dialect().log().is_none() {
            return Err(usage("rowcall reads the log of PostgreSQL, MySQL and MariaDB; leave out --source"));
        }
        for name in draft.tables.iter().filter(|name| !name.is_wildcard()) {
            let table = session.table(name).await?;
            draft.has_key &= !table.primary_key.is_empty();
            match self {
                Self::Status => {
                    draft.warning = takeover(session, &table, &draft.status_column).await?;
                    draft.script = starter(&table, &table.primary_key, Some(&draft.status_column));
                }
                Self::Shadow => draft.script = starter(&table, &table.primary_key, None),
                Self::Compare => draft.script = starter(&table, &key_of(&table, draft.key_columns.as_deref())?, None),
                Self::Log => {}
            }
        }
        Ok(())
    }

    /// The trigger's part of the properties file.
    pub fn properties(self, draft: &TriggerDraft, connection: &str, receiver: &DestinationChoice) -> String {
        let name = &draft.name;
        let tables = Vec::from_iter(draft.tables.iter().map(ToString::to_string)).join(", ");
        let mut lines =
            vec![String::new(), format!("connection = {connection}"), format!("table = {}", escaped(&tables))];
        let events = "events = insert, update, delete".to_owned();
        lines.extend(match self {
            Self::Status => vec![
                format!("status-column = {}", escaped(&draft.status_column.to_string())),
                "# A delete is a row that the application marks 3. A plain DELETE is not seen.".into(),
                events,
            ],
            Self::Shadow if receiver.takes_all_events() => vec!["source = shadow".into()],
            Self::Shadow => vec!["source = shadow".into(), events],
            Self::Log => vec!["source = log".into()],
            Self::Compare => vec!["source = compare".into()],
        });
        lines.extend(draft.key_columns.iter().map(|names| format!("key-columns = {}", escaped(names))));
        lines.push(String::new());
        lines.extend(receiver.settings(name, self == Self::Log));
        let pace = match self {
            Self::Compare => [
                "",
                "# The time between comparisons. Each one makes the database read the whole table.",
                "interval = 60s",
            ],
            _ => ["", "# The time between polls.", "interval = 2s"],
        };
        let parking = match self {
            Self::Status => {
                ["", "# A row that keeps failing is parked in this status, and the others go on.", "status.failed = 9"]
            }
            _ => {
                ["", "# A change that keeps failing waits in the ledger, and those of other rows go on.", "park = true"]
            }
        };
        lines.extend(pace.into_iter().filter(|_| self != Self::Log).map(String::from));
        lines.extend(
            parking
                .into_iter()
                .filter(|_| matches!(self, Self::Status | Self::Compare) || self == Self::Shadow && draft.has_key)
                .map(String::from),
        );
        let text: String = lines
            .iter()
            .map(|line| {
                if line.is_empty() || line.starts_with('#') {
                    format!("{line}\n")
                } else {
                    format!("trigger.{name}.{line}\n")
                }
            })
            .collect();
        match self {
            Self::Log => format!(
                "{text}\n# A row that keeps failing holds up those behind it. With this it waits in the ledger, and the others go on.\n#trigger.{name}.park = true\n"
            ),
            _ => text,
        }
    }

    /// What `install` will do.
    pub fn installs(self, drafts: &[TriggerDraft]) -> String {
        let new = drafts.iter().find(|draft| draft.warning.is_none());
        let column = new.map(|draft| format!("the column {}, ", draft.status_column)).unwrap_or_default();
        match self {
            Self::Status => format!("adds {column}an index and marking triggers; --print shows the SQL"),
            Self::Shadow => "adds a shadow table and the triggers that fill it; --print shows the SQL".into(),
            Self::Compare => {
                "prepares the ledger to store row hashes; the first comparison then sends every row".into()
            }
            Self::Log => {
                "reports any setting that the server lacks, and records where in the log to start reading".into()
            }
        }
    }

    pub fn caveat(self) -> Option<&'static str> {
        (self == Self::Status).then_some(
            "Note: a plain DELETE, such as an ORM's, leaves no row to mark, and is not sent.\nIf deletes matter, remove these files and run `init` again with --deletes.",
        )
    }
}

/// What becomes of a column that exists already.
async fn takeover(session: &mut Session, table: &Table, name: &Identifier) -> Result<Option<String>, CommandError> {
    let Some(column) = table.column(name).ok().filter(|column| column.range.is_some()) else { return Ok(None) };
    let rows = session.count(table, &sql!(column.reference, " IN (1, 2, 3)")).await?;
    Ok(Some(format!(
        "Warning: {}.{} exists already. rowcall sends the rows that hold 1, 2 or 3 in it ({rows} now), and OVERWRITES those values.\nIf the column holds data of your own, change `status-column` before you run anything.",
        table.name, column.name
    )))
}

fn key_of(table: &Table, given: Option<&str>) -> Result<Vec<Column>, CommandError> {
    match given {
        Some(names) => {
            let names = Identifier::parse_list(names, ',').map_err(|error| usage(format!("--key-columns: {error}")))?;
            Ok(table.columns_named(&names)?)
        }
        None if table.primary_key.is_empty() => Err(usage(format!(
            "{} has no primary key; name the columns that tell its rows apart with --key-columns",
            table.name
        ))),
        None => Ok(table.primary_key.clone()),
    }
}

/// PowerShell comes with Windows, and Python with most other systems.
pub const SCRIPT_EXTENSION: &str = if cfg!(windows) { "ps1" } else { "py" };
const STARTER: &str = if cfg!(windows) { include_str!("starter.ps1.in") } else { include_str!("starter.py.in") };
const STARTER_FOR_LOG: &str =
    if cfg!(windows) { include_str!("starter-log.ps1.in") } else { include_str!("starter-log.py.in") };

/// As the starter's language writes it.
fn literal(value: &serde_json::Value) -> String {
    // PowerShell takes curly quotes for straight ones, and JSON can spell both by number.
    let escape = |unit: u16| match char::from_u32(unit.into()) {
        Some(plain) if plain.is_ascii() && plain != '\'' => plain.into(),
        _ => format!("\\u{unit:04x}"),
    };
    let json = value.to_string();
    if cfg!(windows) {
        format!("ConvertFrom-Json '{}'", json.encode_utf16().map(escape).collect::<String>())
    } else {
        json
    }
}

fn starter(table: &Table, key: &[Column], status: Option<&Identifier>) -> String {
    let status = status
        .map(|status| table.column(status).map_or_else(|_| table.dialect.fold(status), |column| column.name.clone()));
    let key: Vec<_> = key.iter().map(|column| &column.name).collect();
    let script = STARTER.replacen("@KEY@", &literal(&json!(key)), 1);
    script.replacen("@STATUS@", &literal(&json!(status.unwrap_or_default())), 1)
}
