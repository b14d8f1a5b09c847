//! Lengths of time as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// Plain seconds, or with units: `250ms`, `5m`, `1h 30m`, `2 days`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let span: Span = text.to_lowercase().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_seconds_or_has_its_units() {
        let read =
            ["2.5", "250ms", "5M", "1h 30m", "1.5 s", "2 days"].map(|text| parse_duration(text).unwrap().as_millis());
        assert_eq!(read, [2500, 250, 300_000, 5_400_000, 1500, 172_800_000]);
        assert_eq!(["-1", "5m ago", "1 month", "NaN", "soon", ""].map(parse_duration), [None; 6]);
    }
}
