//! What libpq reads beside the URL: its variables, its services and its file of passwords.

use std::path::{Path, PathBuf};

use crate::platform;

use super::url::UrlParameters;
use super::{Host, ServerSettings};
use crate::config::secret::{Secret, read_text};

pub type Environment<'a> = dyn Fn(&str) -> Option<String> + 'a;

/// With the parameters that they stand for.
pub const VARIABLES: [(&str, &str); 27] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGPASSFILE", "passfile"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGREQUIRESSL", "requiressl"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLCERTMODE", "sslcertmode"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLSNI", "sslsni"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGSSLMAXPROTOCOLVERSION", "ssl_max_protocol_version"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGREQUIREAUTH", "require_auth"),
];

pub fn at_home(environment: &Environment, name: &str) -> Option<PathBuf> {
    environment("HOME").map(|home| Path::new(&home).join(name))
}

/// The parameters under `[name]`, in the first file that has them.
pub fn service(name: &str, environment: &Environment) -> Result<UrlParameters, String> {
    let own = environment("PGSERVICEFILE").map(PathBuf::from).or(at_home(environment, ".pg_service.conf"));
    let shared = environment("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into());
    let paths = Vec::from_iter(own.into_iter().chain([Path::new(&shared).join("pg_service.conf")]));
    for path in paths.iter().filter(|path| path.exists()) {
        let text = read_text(path)?;
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        if lines.any(|line| line == format!("[{name}]")) {
            let pairs = lines.take_while(|line| !line.starts_with('[')).map(|line| line.split_once('='));
            let pairs = pairs.map(|pair| pair.map(|(name, value)| (name.trim().into(), value.trim().into())));
            return pairs.collect::<Option<_>>().ok_or(format!("a line of [{name}] in {} has no `=`", path.display()));
        }
    }
    let paths = Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
    Err(format!("there is no service [{name}] in {}", paths.join(" or ")))
}

/// From the first line of `HOST:PORT:DATABASE:USER:PASSWORD` that fits.
pub fn password(path: &Path, server: &ServerSettings, host: &Host) -> Result<Option<Secret>, String> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    if platform::has_loose_mode(&metadata) {
        return Err(format!("others may read {0}, so it is not used; run chmod 600 {0}", path.display()));
    }

    let user = server.user.clone().or_else(platform::user_name).unwrap_or_default();
    let wanted = [&host.name, &host.port.to_string(), server.database.as_ref().unwrap_or(&user), &user];
    let text = read_text(path)?;
    let fitting = text.lines().filter(|line| !line.starts_with('#')).map(fields).find(|fields| {
        let fits = |place: usize| fields[place] == "*" || fields[place] == *wanted[place];
        fields.len() >= 5 && (fits(0) || host.is_socket() && fields[0] == "localhost") && (1..4).all(fits)
    });
    Ok(fitting.map(|fields| Secret::new(&fields[4])))
}

fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}
