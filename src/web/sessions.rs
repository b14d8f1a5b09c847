//! Who may ask: whoever has the token, or a session that it has begun.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, ORIGIN, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::uri::PathAndQuery;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::guard::header;
use super::parameters::RequestParameters;
use super::{WebServer, WebState, parts};

const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// Past this the oldest ends.
const MOST: usize = 1000;

/// Secrets are compared and looked up by this, so that the time taken tells nothing of them.
fn digest(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

/// When each began. They end with the process too.
#[derive(Default)]
pub struct LoginSessions(Mutex<HashMap<[u8; 32], Instant>>);

impl LoginSessions {
    fn live(&self, now: Instant) -> MutexGuard<'_, HashMap<[u8; 32], Instant>> {
        let mut all = self.0.lock().expect("no panic under the lock");
        all.retain(|_, began| now.duration_since(*began) < LIFETIME);
        all
    }

    fn begin(&self, now: Instant) -> String {
        let secret = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let mut all = self.live(now);
        if let Some(oldest) = all.values().min().copied().filter(|_| all.len() >= MOST) {
            all.retain(|_, began| *began > oldest);
        }
        all.insert(digest(&secret), now);
        secret
    }
}

fn cookie_name(web: &WebServer) -> String {
    format!("rowcall-{}", web.settings.listen.port())
}

fn sessions_in(web: &WebServer, headers: &HeaderMap) -> Vec<[u8; 32]> {
    let cookies =
        header(headers, COOKIE).unwrap_or_default().split(';').filter_map(|cookie| cookie.trim().split_once('='));
    cookies.filter(|(name, _)| *name == cookie_name(web)).map(|(_, secret)| digest(secret)).collect()
}

fn with_cookie(web: &WebServer, headers: &HeaderMap, secret: &str, lifetime: Duration, path: &str) -> Response {
    let secure =
        if header(headers, ORIGIN).is_some_and(|origin| origin.starts_with("https:")) { "; Secure" } else { "" };
    let name = cookie_name(web);
    let seconds = lifetime.as_secs();
    let cookie = format!("{name}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    ([(SET_COOKIE, cookie)], Redirect::to(path)).into_response()
}

pub async fn admit(State(web): WebState, request: Request, next: Next) -> Response {
    let is_allowed = web.settings.token.as_ref().is_none_or(|token| {
        let bearer = header(request.headers(), AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        bearer.is_some_and(|(_, given)| digest(given.trim()) == digest(token.expose()))
            || sessions_in(&web, request.headers())
                .iter()
                .any(|own| web.sessions.live(Instant::now()).contains_key(own))
    });
    if is_allowed {
        return next.run(request).await;
    }
    let wanted = request.uri().path_and_query().filter(|_| request.method() == Method::GET);
    page(wanted.map_or("/", PathAndQuery::as_str), false)
}

pub async fn form(State(web): WebState) -> Response {
    if web.settings.token.is_some() { page("/", false) } else { Redirect::to("/").into_response() }
}

pub async fn sign_in(State(web): WebState, headers: HeaderMap, body: Bytes) -> Response {
    let form = RequestParameters::parse(&body);
    let wanted = own_path(form.text("next"));
    match &web.settings.token {
        Some(token) if digest(form.text("token")) == digest(token.expose()) => {
            // The browser is about to forget it, and could then never end it.
            end_sessions_in(&web, &headers);
            with_cookie(&web, &headers, &web.sessions.begin(Instant::now()), LIFETIME, wanted)
        }
        Some(_) => page(wanted, true),
        None => Redirect::to(wanted).into_response(),
    }
}

fn end_sessions_in(web: &WebServer, headers: &HeaderMap) {
    let own = sessions_in(web, headers);
    web.sessions.live(Instant::now()).retain(|session, _| !own.contains(session));
}

pub async fn sign_out(State(web): WebState, headers: HeaderMap) -> Response {
    end_sessions_in(&web, &headers);
    with_cookie(&web, &headers, "", Duration::ZERO, "/")
}

/// `path` if it cannot lead to another site.
fn own_path(path: &str) -> &str {
    let is_own = path.starts_with('/')
        && !path[1..].starts_with(['/', '\\'])
        && path.bytes().all(|byte| byte.is_ascii_graphic());
    if is_own { path } else { "/" }
}

fn page(wanted: &str, was_wrong: bool) -> Response {
    let form = maud::html! {
        form.card.sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if was_wrong { p.notice.bad role="alert" { "That is not the token." } }
            label for="token" { "The value of " code { "web.token" } }
            input #token name="token" type="password" autocomplete="current-password" required autofocus;
            input name="next" type="hidden" value=(wanted);
            button #sign-in { "Sign in" }
        }
    };
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], parts::page("Sign in", &form, false)).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_after_its_lifetime() {
        let sessions = LoginSessions::default();
        let now = Instant::now();
        let own = digest(&sessions.begin(now));
        assert_eq!(
            [now + LIFETIME / 2, now + LIFETIME].map(|time| sessions.live(time).contains_key(&own)),
            [true, false]
        );
    }

    #[test]
    fn signing_in_leads_only_to_a_page_of_this_site() {
        assert_eq!(own_path("/triggers/t?key=7"), "/triggers/t?key=7");
        assert_eq!(
            ["//other.example", "/\\other.example", "https://other.example", "/\t/x", ""].map(own_path),
            ["/"; 5]
        );
    }
}
