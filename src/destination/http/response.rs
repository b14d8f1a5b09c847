//! What an endpoint's response says of the rows.

use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use reqwest::Response;

use super::target::RequestTarget;
use crate::config::HttpSettings;
use crate::db::with_causes;
use crate::destination::output::printable;
use crate::destination::report;
use crate::model::{DestinationAnswer, Outcome};

/// A longer body is not read to its end, which costs the connection.
const MAX_READ_BYTES: usize = 1 << 20;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(86_400);
/// Lambda's invoke API answers 200 also when the function has thrown.
const FUNCTION_ERROR: &str = "x-amz-function-error";

/// With `http.report`, a success names those of the `rows` that it refuses.
pub async fn read(
    response: Response,
    settings: &HttpSettings,
    target: &RequestTarget,
    rows: usize,
) -> DestinationAnswer {
    let status = response.status();
    let has_thrown = status.is_success() && response.headers().contains_key(FUNCTION_ERROR);
    let listed = settings.statuses.of(status.as_u16());
    let outcome = match (status.as_u16(), listed) {
        _ if has_thrown => Outcome::Failed,
        (_, Some(listed)) => listed,
        (200..300, _) => Outcome::Success,
        (404 | 410, _) if target.is_bare_delete() => Outcome::Success,
        (400 | 413 | 422, _) => Outcome::BadData,
        (300..400 | 401 | 403 | 404 | 408 | 429 | 431 | 503, _) => Outcome::TryLater,
        _ => Outcome::Failed,
    };
    if outcome == Outcome::Success && status.is_success() && settings.has_report {
        return reported(response, rows).await;
    }
    let retry_after = retry_after(response.headers(), SystemTime::now());
    // The status has decided already; a slow body must not turn it into a timeout.
    let body = read_body(response, Duration::from_millis(if outcome == Outcome::Success { 100 } else { 500 })).await;
    if outcome == Outcome::Success {
        return DestinationAnswer::new(outcome, "");
    }
    let advice = match status.as_u16() {
        _ if has_thrown => " with X-Amz-Function-Error",
        300..400 => " (never followed; give the new address in `http.url`)",
        _ => "",
    };
    let answer = DestinationAnswer::new(outcome, format!("HTTP {status}{advice}"));
    let may_be_the_row = target.names_row && status == StatusCode::NOT_FOUND && listed.is_none();
    DestinationAnswer { output: printable(&body), is_status: true, retry_after, may_be_the_row, ..answer }
}

/// As much as comes within `patience`.
pub async fn read_body(mut response: Response, patience: Duration) -> Vec<u8> {
    let mut body = Vec::new();
    let reading = async {
        while let (..MAX_READ_BYTES, Ok(Some(chunk))) = (body.len(), response.chunk().await) {
            body.extend_from_slice(&chunk);
        }
    };
    tokio::time::timeout(patience, reading).await.ok();
    body
}

async fn reported(mut response: Response, rows: usize) -> DestinationAnswer {
    let mut lines = Vec::new();
    while lines.len() as u64 <= report::MAX_BYTES {
        match response.chunk().await {
            Ok(Some(chunk)) => lines.extend_from_slice(&chunk),
            Ok(None) => break,
            Err(error) => return report::not_understood(with_causes(&error.without_url())),
        }
    }
    report::read(&lines, rows)
}

/// Seconds, or a date by the endpoint's own clock if it shows that.
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |text| {
        let with_offset = || {
            let seconds = jiff::fmt::rfc2822::parse(text).ok()?.timestamp().as_second();
            Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.try_into().ok()?))
        };
        httpdate::parse_http_date(text).ok().or_else(with_offset)
    };
    let wanted = text(RETRY_AFTER)?;
    let delay = match wanted.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds.clamp(0.0, MAX_RETRY_AFTER.as_secs_f64())).ok()?,
        Err(_) => date(wanted)?.duration_since(text(DATE).and_then(date).unwrap_or(now)).ok()?,
    };
    Some(delay.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_all_its_forms() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:07 GMT").unwrap();
        let delay = |headers: &[(_, &str)]| {
            let headers =
                headers.iter().map(|(name, value): &(http::HeaderName, _)| (name.clone(), value.parse().unwrap()));
            retry_after(&headers.collect(), now).map(|delay| delay.as_secs_f64())
        };
        for text in [
            "30",
            "30.0",
            "Sun, 06 Nov 1994 08:49:37 GMT",
            "Sunday, 06-Nov-94 08:49:37 GMT",
            "Sun Nov  6 08:49:37 1994",
            "Sun, 06 Nov 1994 09:49:37 +0100",
        ] {
            assert_eq!(delay(&[(RETRY_AFTER, text)]), Some(30.0), "{text}");
        }
        assert_eq!(delay(&[(RETRY_AFTER, "99999999999999999999999")]), Some(86_400.0));
        assert_eq!(delay(&[(RETRY_AFTER, "soon")]), None);
        let behind = [(RETRY_AFTER, "Sun, 06 Nov 1994 07:00:05 GMT"), (DATE, "Sun, 06 Nov 1994 07:00:00 GMT")];
        assert_eq!(delay(&behind), Some(5.0));
    }
}
