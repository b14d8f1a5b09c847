//! The ledger's times, for people and for JSON.

use std::ops::Range;

use jiff::Timestamp;

fn instant(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::UNIX_EPOCH)
}

pub fn iso(millis: i64) -> String {
    instant(millis).to_string()
}

/// To the second, in UTC as the log is.
pub fn plain(millis: i64) -> String {
    instant(millis).strftime("%Y-%m-%d %H:%M:%SZ").to_string()
}

pub fn serialize<S: serde::Serializer>(millis: &Option<i64>, serializer: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&millis.map(iso), serializer)
}

/// Such as `45 ms`, `12 s` or `3 h 20 min`.
pub fn span(millis: i64) -> String {
    match millis.max(0) / 1000 {
        0 => format!("{} ms", millis.max(0)),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub fn ago(millis: i64, now: i64) -> String {
    if now - millis < 1000 { "just now".into() } else { format!("{} ago", span(now - millis)) }
}

const DAY: i64 = 86_400_000;

/// The start of a past time as people type it.
pub fn since(text: &str) -> Result<i64, String> {
    Ok(past(text, Timestamp::now().as_millisecond())?.start)
}

/// Its last millisecond, so that a date takes in all of its day.
pub fn until(text: &str) -> Result<i64, String> {
    Ok(past(text, Timestamp::now().as_millisecond())?.end - 1)
}

/// The day, minute or second that `text` names. It is `90m` or `2 days` ago, the last `14:30`, or one for `moment`.
fn past(text: &str, now: i64) -> Result<Range<i64>, String> {
    let text = text.trim();
    let clock = text.split_once(':').map(|(_, rest)| rest.split(['+', '-']).next().unwrap_or_default());
    let length = match clock {
        None => DAY,
        Some(rest) if rest.contains('.') => 1,
        Some(rest) if rest.contains(':') => 1000,
        Some(_) => 60_000,
    };
    let last_of_day = || today_at(text, now).map(|today| if today > now { today - DAY } else { today });
    let back = || {
        let span = text.parse::<jiff::Span>().ok().filter(|_| clock.is_none())?;
        let span = span.abs().to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
        let time = instant(now).checked_sub(span).ok()?.as_millisecond();
        Some(time..time + 1)
    };
    let named = moment(text).or_else(last_of_day).map(|start| start..start + length);
    named
        .or_else(back)
        .ok_or_else(|| "give a time back from now, such as 90m or 2d, or one such as 14:30 or 2024-03-01T09:30".into())
}

/// For a time of day in UTC.
fn today_at(text: &str, now: i64) -> Option<i64> {
    let text = text.trim_end_matches('Z');
    let time = ["%H:%M", "%H:%M:%S"].iter().find_map(|format| jiff::civil::Time::strptime(format, text).ok())?;
    Some(now - now % DAY + time.duration_since(jiff::civil::Time::MIN).as_secs() * 1000)
}

/// A date, or a date and a time, in UTC unless it has an offset.
pub fn moment(text: &str) -> Option<i64> {
    let civil = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse::<Timestamp>().ok().or_else(civil).map(|time| time.as_millisecond())
}

/// A `moment`, or the next time after `now` that it is `06:30` in UTC.
pub fn coming(text: &str, now: i64) -> Option<i64> {
    let of_day = || today_at(text, now).map(|today| if today > now { today } else { today + DAY });
    moment(text).or_else(of_day)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_past_time_is_all_of_the_day_minute_or_second_that_it_names() {
        let now = moment("2024-03-01T09:30").unwrap();
        for (text, start, length) in [
            ("2024-02-01", "2024-02-01 00:00:00Z", DAY),
            ("14:30:00", "2024-02-29 14:30:00Z", 1000),
            (" 9:15", "2024-03-01 09:15:00Z", 60_000),
            ("2024-02-01 12:00:05Z", "2024-02-01 12:00:05Z", 1000),
            ("2024-02-01T12:00+02:00", "2024-02-01 10:00:00Z", 60_000),
            ("90m", "2024-03-01 08:00:00Z", 1),
        ] {
            let read = past(text, now).unwrap();
            assert_eq!((plain(read.start).as_str(), read.end - read.start), (start, length), "{text}");
        }
        assert!(past("25:00:00", now).is_err());
    }

    #[test]
    fn a_time_of_day_is_the_next_one() {
        let now = moment("2024-03-01T09:30").unwrap();
        let read = ["10:00", "6:30", "2024-03-05T12:00+02:00"].map(|text| plain(coming(text, now).unwrap()));
        assert_eq!(read, ["2024-03-01 10:00:00Z", "2024-03-02 06:30:00Z", "2024-03-05 10:00:00Z"]);
        assert_eq!(coming("noon", now), None);
    }
}
