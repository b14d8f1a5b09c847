//! `/readyz`.

use axum::extract::State;
use axum::http::StatusCode;

use super::WebState;
use crate::operate;

pub async fn ready(State(web): WebState) -> (StatusCode, String) {
    let active = web.current.borrow().clone();
    match operate::why_not_ready(&active, &web.ledger).await {
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {why}\n")),
        None => (StatusCode::OK, "ready\n".into()),
    }
}
