//! Hands one JSON document to a script or a URL, outside any firing.

use std::io::{Read, Seek, Write};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder};

use super::program::Program;
use super::{http as endpoint, script};
use crate::config::{AlertChannel, AlertUrl, Config, ScriptSettings, TlsSettings};
use crate::db::pool::within;
use crate::db::with_causes;
use crate::model::{Error, ErrorContext, Result};
use crate::platform::ProcessGroup;

pub const TIMEOUT: Duration = Duration::from_secs(20);

/// Finds what would keep it from being sent.
pub fn check(channel: &AlertChannel) -> Result<()> {
    match channel {
        AlertChannel::Script(settings) => Program::find(settings).map(drop),
        AlertChannel::Url(target) => check_url(target),
    }
}

pub fn check_url(target: &AlertUrl) -> Result<()> {
    endpoint::builder(&[&target.origin], TlsSettings::default()).map(drop)
}

/// A GET, which says only that its caller is there.
pub async fn ping(target: &AlertUrl) -> Result<()> {
    within(TIMEOUT, request(target, |client, url| client.get(url))).await
}

pub async fn send(channel: &AlertChannel, config: &Config, id: &str, body: &str) -> Result<()> {
    let sending = async {
        match channel {
            AlertChannel::Script(settings) => run(settings, config, id, body).await,
            AlertChannel::Url(target) => {
                let with_alert = |request: RequestBuilder| {
                    request.header(CONTENT_TYPE, "application/json").header("idempotency-key", id).body(body.to_owned())
                };
                request(target, |client, url| with_alert(client.post(url))).await
            }
        }
    };
    within(TIMEOUT, sending).await
}

async fn run(settings: &ScriptSettings, config: &Config, id: &str, body: &str) -> Result<()> {
    let (mut command, program) = script::command(settings, config)?;
    let mut input = crate::platform::nameless_file(true)?;
    let mut output = crate::platform::nameless_file(true)?;
    writeln!(input, "{body}")?;
    input.rewind()?;
    command.stdin(input).stdout(output.try_clone()?).stderr(output.try_clone()?).env("ROWCALL_FIRING_ID", id);
    let status = ProcessGroup::spawn(command, id, None).doing(|| program.starting())?.leader.wait().await?;
    if status.success() {
        return Ok(());
    }
    let start = output.stream_position()?.saturating_sub(500);
    let mut tail = Vec::new();
    output.seek(std::io::SeekFrom::Start(start))?;
    output.take(500).read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let last_word = tail.trim().lines().last().map(|line| format!(": {line}")).unwrap_or_default();
    Err(Error::outage(format!("{} ended with {status}{last_word}", settings.name)))
}

async fn request(target: &AlertUrl, make: impl FnOnce(Client, &str) -> RequestBuilder) -> Result<()> {
    let failed = |error: reqwest::Error| Error::outage(with_causes(&error.without_url()));
    let asking = async {
        let client = endpoint::builder(&[&target.origin], TlsSettings::default())?.build().map_err(failed)?;
        let status = make(client, target.url.expose()).send().await.map_err(failed)?.status();
        if status.is_success() { Ok(()) } else { Err(Error::outage(format!("HTTP {status}"))) }
    };
    asking.await.doing(|| target.origin.clone())
}
