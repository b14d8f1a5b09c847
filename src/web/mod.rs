//! Health, metrics and the dashboard.

mod actions;
mod activity;
mod commands;
mod counts;
mod failing_rows;
mod firing_page;
mod firings;
mod followers;
mod guard;
mod health;
mod jobs;
mod metrics;
mod overview_page;
mod parameters;
mod parts;
mod plot;
mod search;
mod sessions;
mod trigger_page;
mod upkeep;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::config::{Trigger, WebSettings};
use crate::engine::{ActiveConfig, Runner};
use crate::ledger::Ledger;
use crate::model::{Error, ErrorContext, FaultKind, Result};
use crate::operate::{LedgerOverview, TriggerReport};

const MAX_BODY_BYTES: usize = 16 << 10;

struct WebServer {
    settings: WebSettings,
    current: watch::Receiver<ActiveConfig>,
    /// Its own, so that no page holds up a firing.
    ledger: Ledger,
    counts: counts::BacklogCache,
    activity: activity::ActivityCache,
    sessions: sessions::LoginSessions,
    jobs: jobs::Jobs,
}

type WebState = axum::extract::State<Arc<WebServer>>;

impl WebServer {
    fn runner(&self) -> Arc<Runner> {
        self.current.borrow().0.clone()
    }

    fn trigger(&self, name: &str) -> Result<Arc<Trigger>, ErrorResponse> {
        self.runner().config.trigger(name).cloned().map_err(|message| ErrorResponse(StatusCode::NOT_FOUND, message))
    }

    /// With the counts as last taken.
    async fn reports<'a>(
        &self,
        triggers: impl Iterator<Item = &'a Arc<Trigger>>,
    ) -> Result<(LedgerOverview, Vec<TriggerReport>)> {
        let (runner, own) = self.current.borrow().clone();
        let mut overview = LedgerOverview::read(&self.ledger, &runner.config).await?;
        own.iter().for_each(|trigger| overview.attend(&trigger.name));
        let counts = self.counts.latest();
        counts.iter().for_each(|(name, count)| overview.date_count(name, count.began));
        let report = |trigger: &Arc<Trigger>| {
            let counted = counts.get(&trigger.name).map(|count| &count.backlog);
            overview.report(trigger, runner.outage_of(trigger).map(Err).as_ref().or(counted))
        };
        let reports = triggers.map(report).collect();
        Ok((overview, reports))
    }

    fn page(&self, title: &str, body: &maud::Markup) -> maud::Markup {
        parts::page(title, body, self.settings.token.is_some())
    }
}

/// An answer that is not what was asked for.
struct ErrorResponse(StatusCode, String);

impl From<Error> for ErrorResponse {
    fn from(error: Error) -> Self {
        let status =
            if error.fault == FaultKind::Setup { StatusCode::CONFLICT } else { StatusCode::SERVICE_UNAVAILABLE };
        Self(status, error.to_string())
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        let body = maud::html! { h1 { (self.0.canonical_reason().unwrap_or_default()) } p.notice.bad #problem { (self.1) } p { a href="/" { "All triggers" } } };
        (self.0, parts::page("Problem", &body, false)).into_response()
    }
}

/// Listens, and returns the work of serving.
pub async fn start(
    settings: &WebSettings,
    current: watch::Receiver<ActiveConfig>,
) -> Result<impl Future<Output = ()> + use<>> {
    let listener = TcpListener::bind(settings.listen)
        .await
        .doing(|| format!("listening on {} (`web.listen`)", settings.listen))?;
    tracing::info!("the dashboard is at http://{}/", listener.local_addr()?);
    let ledger = Ledger::new(&current.borrow().0.config);
    let web = Arc::new(WebServer {
        settings: settings.clone(),
        current,
        ledger,
        counts: Default::default(),
        activity: Default::default(),
        sessions: Default::default(),
        jobs: Default::default(),
    });
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let app = Router::new()
        .route("/", get(overview_page::show))
        .route("/triggers/{name}", get(trigger_page::show))
        .route("/triggers/{name}/{action}", post(actions::act))
        .route("/firings/{id}", get(firing_page::show))
        .route("/metrics", get(metrics::show))
        .route_layer(axum::middleware::from_fn_with_state(web.clone(), sessions::admit))
        .route("/sign-in", get(sessions::form).post(sessions::sign_in))
        .route("/sign-out", post(sessions::sign_out))
        .route("/style.css", asset("text/css", include_str!("assets/style.css")))
        .route("/refresh.js", asset("text/javascript", include_str!("assets/refresh.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .fallback(async || ErrorResponse(StatusCode::NOT_FOUND, "There is no such page.".into()))
        .method_not_allowed_fallback(async || {
            ErrorResponse(
                StatusCode::METHOD_NOT_ALLOWED,
                "Pages are read with GET, and only a button's POST acts.".into(),
            )
        })
        .layer(axum::middleware::from_fn_with_state(web.clone(), guard::request))
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(health::ready))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(web.clone());
    Ok(async move {
        let serving = async {
            axum::serve(listener, app)
                .await
                .inspect_err(|error| tracing::error!("the dashboard has stopped: {error}"))
                .ok()
        };
        tokio::join!(serving, counts::keep_counting(&web), activity::keep_reading(&web));
    })
}
