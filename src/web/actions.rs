//! The buttons.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::header::{ACCEPT, REFERER};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};

use super::commands::Command;
use super::guard::header;
use super::jobs::Job;
use super::parameters::RequestParameters;
use super::{ErrorResponse, WebServer, WebState, parts};
use crate::config::Trigger;
use crate::engine::{RunMode, Runner};
use crate::model::{Error, counted};
use crate::operate::{self, Reporter};
use crate::source::backfill::BackfillFilter;
use crate::source::status::StatusSource;
use crate::source::{self, SourceContext};

/// Answers in words if those are asked for, and else leads back to the page.
pub async fn act(
    State(web): WebState,
    Path((name, action)): Path<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let back = header(&headers, REFERER).and_then(|referer| referer.parse::<Uri>().ok());
    let back = match back.filter(|uri| uri.path() == "/") {
        Some(overview) => format!("/?{}", overview.query().unwrap_or_default()),
        None => parts::path_of(&name),
    };
    // A task of its own, so that a browser that leaves does not cut it short.
    let done = tokio::spawn(carry_out(web, name, action, RequestParameters::parse(&body))).await;
    let done = done.unwrap_or_else(|panic| Err(Error::outage(format!("a bug in rowcall: {panic}")).into()));
    match (done, header(&headers, ACCEPT) == Some("text/plain")) {
        (Ok(answer), true) => answer.into_response(),
        (Err(ErrorResponse(status, why)), true) => (status, why).into_response(),
        (Ok(_), false) => Redirect::to(back.trim_end_matches('?')).into_response(),
        (Err(refusal), false) => refusal.into_response(),
    }
}

async fn carry_out(
    web: Arc<WebServer>,
    name: String,
    action: String,
    form: RequestParameters,
) -> Result<String, ErrorResponse> {
    let trigger = web.trigger(&name)?;
    let runner = web.runner();
    let ledger = &web.ledger;
    let config = &runner.config;
    let keys = form.all("key");
    let answer = match (action.as_str(), &keys[..]) {
        ("pause", _) => operate::pause(ledger, &name, None).await?,
        ("resume", _) => operate::resume(ledger, &name).await?,
        ("fire", _) => {
            operate::fire(ledger, config, &trigger).await?.ok_or(Error::setup(format!("no runner has {name}")))?
        }
        ("interrupt", _) => operate::interrupt(ledger, config, &name, form.all("firing").pop().as_deref()).await?,
        ("requeue", _) => {
            crate::engine::requeue(&*source::of(&trigger, config, &runner.databases, ledger), &keys).await?
        }
        ("discard", [key]) => operate::discard(&runner, &trigger, key).await?,
        ("discard", _) => return Err(ErrorResponse(StatusCode::BAD_REQUEST, "Discard takes one row's key.".into())),
        ("dismiss", _) => {
            let words = Job::default();
            Box::pin(operate::dismiss(&*source::of(&trigger, config, &runner.databases, ledger), &words)).await?;
            words.state().lines.join(" ")
        }
        ("backfill" | "verify" | "repair" | "replay", _) => begin_job(&web, &trigger, &action, &form).await?,
        _ => return Err(ErrorResponse(StatusCode::NOT_FOUND, "There is no such action.".into())),
    };
    tracing::info!(trigger = name.as_str(), "{action}, from the dashboard");
    if ["requeue", "discard", "backfill", "replay"].contains(&action.as_str()) {
        web.counts.refresh(&web, &trigger).await;
    }
    Ok(answer)
}

/// As the command would do it: with connections of its own, beside the runner.
async fn begin_job(
    web: &WebServer,
    trigger: &Arc<Trigger>,
    action: &str,
    form: &RequestParameters,
) -> Result<String, ErrorResponse> {
    let active = web.runner();
    let runner = Runner::new(active.config.clone(), &active.process, RunMode::UntilDrained);
    let name = &trigger.name;
    let own = trigger.clone();
    Ok(match action {
        "backfill" if !Command::Backfill.is_for(trigger) => Err(Error::setup(match trigger.journal() {
            Some(_) => format!("{name} only captures; backfill each of its followers instead"),
            None => format!("{name} has no table of its own to send"),
        })),
        "backfill" => {
            let title = if trigger.status().is_some() { "Marking for a backfill" } else { "Asking for a backfill" };
            web.jobs.run(name, title, |job| Box::pin(backfill(runner, own, job))).await
        }
        "replay" => {
            let bad_request = |why| ErrorResponse(StatusCode::BAD_REQUEST, why);
            let since = form.read("since", operate::time::since).map_err(bad_request)?;
            let since = since.ok_or_else(|| bad_request("Say since when the changes are to be sent again.".into()))?;
            let keys = Vec::from_iter(form.all("key").into_iter().filter(|key| !key.is_empty()));
            let replay = async move |job: Arc<Job>| {
                operate::replay::begin(&runner, &own, since, &keys, &*job).await.map(|()| true)
            };
            web.jobs.run(name, "A replay", |job| Box::pin(async move { replay(job).await })).await
        }
        _ if let Some(obstacle) = operate::verify::obstacle(trigger) => Err(Error::setup(obstacle)),
        _ => {
            let repairs = action == "repair";
            let verify = async move |job: Arc<Job>| operate::verify::run(&runner, &own, None, repairs, &*job).await;
            web.jobs.run(name, "A verification", |job| Box::pin(async move { verify(job).await })).await
        }
    }?)
}

async fn backfill(runner: Arc<Runner>, trigger: Arc<Trigger>, job: Arc<Job>) -> Result<bool, Error> {
    let ledger = &runner.process.ledger;
    if let Some(settings) = trigger.status() {
        let context = SourceContext::new(&trigger, &runner.config, &runner.databases, ledger);
        operate::backfill::mark(&StatusSource::new(context, settings), None, false, &*job).await?;
    } else if ledger.backfills(&trigger.name).await?.is_empty() {
        let rows = operate::backfill::request(&runner, &trigger, BackfillFilter::default()).await?.rows;
        job.say(&format!("Asked the runners to send about {}.", counted(rows, "row")));
    } else {
        return Err(Error::setup(format!("a backfill of {} is under way already", trigger.name)));
    }
    Ok(true)
}
