//! The ledger's times, for people and for JSON.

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

/// A time as people type it: `90m` or `2 days` ago, or one for `moment`.
pub fn parse(text: &str) -> Result<i64, String> {
    let back = text.parse::<jiff::Span>().ok().and_then(|span| {
        let span = span.abs().to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
        Some(Timestamp::now().checked_sub(span).ok()?.as_millisecond())
    });
    back.or_else(|| moment(text))
        .ok_or_else(|| "give a time back from now, such as 90m or 2d, or one such as 2024-03-01T09:30".into())
}

/// A date, or a date and a time, in UTC unless it has an offset.
pub fn moment(text: &str) -> Option<i64> {
    let civil = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse::<Timestamp>().ok().or_else(civil).map(|time| time.as_millisecond())
}

/// A `moment`, or the next time after `now` that it is `06:30` in UTC.
pub fn coming(text: &str, now: i64) -> Option<i64> {
    const DAY: i64 = 86_400_000;
    let of_day = || {
        let time = jiff::civil::Time::strptime("%H:%M", text).ok()?;
        let today = now - now % DAY + (i64::from(time.hour()) * 60 + i64::from(time.minute())) * 60_000;
        Some(if today > now { today } else { today + DAY })
    };
    moment(text).or_else(of_day)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_is_the_next_one() {
        let now = moment("2024-03-01T09:30").unwrap();
        let read = ["10:00", "6:30", "2024-03-05T12:00+02:00"].map(|text| plain(coming(text, now).unwrap()));
        assert_eq!(read, ["2024-03-01 10:00:00Z", "2024-03-02 06:30:00Z", "2024-03-05 10:00:00Z"]);
        assert_eq!(coming("noon", now), None);
    }
}
