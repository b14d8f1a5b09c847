//! A capture's followers, and how far behind each is.

use maud::{Markup, html};

use super::parts::{self, count};
use crate::config::Config;
use crate::model::counted;
use crate::operate::TriggerReport;

fn link(report: &TriggerReport) -> Markup {
    html! { a.name href=(parts::path_of(&report.name)) { (report.name) } }
}

pub fn table(config: &Config, followers: &[TriggerReport]) -> Markup {
    html! {
        @if !followers.is_empty() {
            section.card #followers {
                div.bar { h2 { "Followers" } }
                div.scroll { table {
                    thead { tr {
                        th { "Follower" } th { "State" } th.number { "Changes behind" } th.number { "Oldest waits for" }
                        th.number { "Parked" } th.number { "Commit to delivery" }
                    } }
                    @for report in followers {
                        tbody { tr {
                            td.whole { (link(report)) div.line { (config.triggers[&report.name].receiver()) } }
                            td.whole { (parts::state(report)) }
                            td.number data-label="Behind" { (count(report.undelivered())) }
                            td.number data-label="Oldest waits" { (parts::backlog(report)) }
                            td.number.bad[report.parked > 0] data-label="Parked" { (count(Some(report.parked))) }
                            td.number data-label="To delivery" { (parts::delivery_delay(report)) }
                        } }
                    }
                } }
            }
        }
    }
}

/// For the list of all triggers.
pub fn line(followers: &[&TriggerReport]) -> Markup {
    html! {
        @if !followers.is_empty() {
            p.notice.faint { "Followers: "
                @for (place, report) in followers.iter().enumerate() {
                    @if place > 0 { "; " }
                    (link(report)) " "
                    @match (report.undelivered(), report.backlog()) {
                        (None, _) => "is not counted",
                        (Some(0), _) => "is up to date",
                        (Some(changes), age) => {
                            "is " (counted(parts::grouped(changes), "change")) " behind"
                            @if let Some(age) = age { " (" (age) ")" }
                        }
                    }
                }
                "."
            }
        }
    }
}
