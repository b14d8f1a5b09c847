//! AWS's keys, from the environment or from the files that its own tools read.

use std::collections::HashMap;
use std::path::PathBuf;

use aws_credential_types::Credentials;

use crate::model::{Error, Result};

const FILE: &str = "AWS_SHARED_CREDENTIALS_FILE";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The one that `variable_name` names, or else that in `~/.aws`, if it exists.
fn file(variable_name: &str, usual: &str) -> Option<PathBuf> {
    let at_home = || Some(std::env::home_dir()?.join(".aws").join(usual)).filter(|path| path.exists());
    variable(variable_name).map(PathBuf::from).or_else(at_home)
}

fn profile_name() -> String {
    variable("AWS_PROFILE").unwrap_or("default".into())
}

/// The settings under `heading`, by their names in upper case.
fn section(path: &PathBuf, heading: &str) -> Result<HashMap<String, String>> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::setup(format!("cannot read {}: {error}", path.display())))?;
    let lines = text.trim_start_matches('\u{FEFF}').lines().map(str::trim).skip_while(|line| *line != heading).skip(1);
    let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    Ok(pairs.map(|(name, value)| (name.trim().to_uppercase(), value.trim().into())).collect())
}

/// Whether a person has said which keys to use. If those are wrong, no role of the machine's is taken in their place.
pub fn has_written_keys() -> bool {
    ["AWS_ACCESS_KEY_ID", "AWS_PROFILE", FILE].into_iter().any(|name| variable(name).is_some()) || credentials().is_ok()
}

/// A file is read anew for each request, so that whoever writes it can renew a session's token.
pub fn credentials() -> Result<Credentials> {
    let Some(path) = file(FILE, "credentials").filter(|_| variable("AWS_ACCESS_KEY_ID").is_none()) else {
        return credentials_from(variable, &format!("rowcall's environment, or {FILE}"));
    };
    let heading = format!("[{}]", profile_name());
    let profile = section(&path, &heading)?;
    credentials_from(|name| profile.get(name).cloned(), &format!("{heading} of {}", path.display()))
}

fn credentials_from(lookup: impl Fn(&str) -> Option<String>, place: &str) -> Result<Credentials> {
    let required =
        |name: &str| lookup(name).ok_or_else(|| Error::setup(format!("signing for AWS needs {name} in {place}")));
    let key = required("AWS_ACCESS_KEY_ID")?;
    Ok(Credentials::new(key, required("AWS_SECRET_ACCESS_KEY")?, lookup("AWS_SESSION_TOKEN"), None, "rowcall"))
}

pub fn region_in_profile() -> Option<String> {
    let name = profile_name();
    let heading = if name == "default" { "[default]".into() } else { format!("[profile {name}]") };
    section(&file("AWS_CONFIG_FILE", "config")?, &heading).ok()?.remove("REGION")
}

/// AWS repeats a token in its answer to a wrong signature.
pub fn secrets() -> Vec<String> {
    let Ok(own) = credentials() else { return Vec::new() };
    [own.secret_access_key()].into_iter().chain(own.session_token()).map(String::from).collect()
}
