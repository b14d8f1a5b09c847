//! Rows above a line and failures below it, each on a scale of its own.

use maud::{Markup, html};

use super::activity::{ActivityBar, STEP, STEPS, first};
use super::parts::{grouped, path_of};
use crate::model::counted;
use crate::operate::time;

/// Where the line is, of a height of 100.
const LINE: i64 = 72;

fn height(value: i64, peak: i64, room: i64) -> i64 {
    (value * room / peak.max(1)).max(4)
}

/// `now` gives each bar a title.
pub fn bars(day: &[ActivityBar], now: Option<i64>) -> Markup {
    let peak = |of: fn(&ActivityBar) -> i64| day.iter().map(of).max().unwrap_or(0);
    let most_rows = peak(|bar| bar.rows);
    let most_failures = peak(|bar| bar.failures);
    html! {
        svg.plot viewBox={ "0 0 " (STEPS * 10) " 100" } preserveAspectRatio="none" role="img" aria-label=(summary(day)) {
            line x1="0" x2=(STEPS * 10) y1=(LINE) y2=(LINE) {}
            @for (place, bar) in (0..).zip(day).filter(|(_, bar)| bar.rows + bar.failures > 0) {
                g {
                    @if let Some(now) = now { title { (time::plain(first(now) + place * STEP)) ": " (summary(&[*bar])) } }
                    @if bar.rows > 0 {
                        @let tall = height(bar.rows, most_rows, LINE - 2);
                        rect.rows x=(place * 10 + 1) y=(LINE - 1 - tall) width="8" height=(tall) {}
                    }
                    @if bar.failures > 0 {
                        rect.failures x=(place * 10 + 1) y=(LINE + 1) width="8" height=(height(bar.failures, most_failures, 98 - LINE)) {}
                    }
                }
            }
        }
    }
}

fn totals(day: &[ActivityBar]) -> [String; 2] {
    let total =
        |of: fn(&ActivityBar) -> i64, noun| counted(grouped(day.iter().map(of).sum::<i64>().unsigned_abs()), noun);
    [format!("{} delivered", total(|bar| bar.rows, "row")), total(|bar| bar.failures, "error")]
}

fn summary(day: &[ActivityBar]) -> String {
    totals(day).join(", ")
}

/// Of one trigger, or of all.
pub fn figure(day: &[ActivityBar], trigger: Option<&str>, now: i64) -> Markup {
    let [rows, failures] = totals(day);
    html! {
        figure.card {
            figcaption {
                h2 { "Last 24 hours" }
                span.legend.rows { (rows) }
                @match trigger {
                    Some(name) => a.legend.failures #errors href={ (path_of(name)) "?outcome=error&since=24h" } { (failures) },
                    None => span.legend.failures { (failures) },
                }
            }
            (bars(day, Some(now)))
            div.axis aria-hidden="true" { @for hours in [24, 18, 12, 6] { span { (hours) " h ago" } } span { "now" } }
        }
    }
}
