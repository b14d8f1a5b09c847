//! What a capture's state means for its followers, and theirs for it.

use bytesize::ByteSize;

use super::{DisplayState, Problem, ProblemKind, TriggerReport};
use crate::journal::JournalUsage;

/// A follower that has nothing to do is not well while its capture brings it nothing.
pub fn add_capture(follower: &mut TriggerReport, capture: &TriggerReport) {
    let name = &capture.name;
    // The follower gets a gap of its own once this one has ended.
    let has_lasting_gap = follower.gaps.iter().any(|gap| gap.until.is_none());
    for gap in capture.gaps.iter().filter(|gap| gap.until.is_none() && !has_lasting_gap) {
        follower.problems.push(gap.problem());
        follower.gaps.push(gap.clone());
    }
    let is_in_the_way = |problem: &&Problem| match problem.kind {
        ProblemKind::Gap | ProblemKind::Lagging => false,
        ProblemKind::NoRunner | ProblemKind::Broken => !follower.has(problem.kind),
        _ => true,
    };
    let (since, how) = match capture.problems.iter().find(is_in_the_way) {
        Some(problem) => (problem.since, format!("has the problem `{}`: {}", problem.kind.name(), problem.cause)),
        None if capture.paused => (None, "is paused".into()),
        None if capture.state == DisplayState::Disabled => (None, "is disabled".into()),
        None => return,
    };
    let next = format!("New changes come once that is over; see `rowcall status {name}`");
    follower.problems.push(Problem::new(ProblemKind::Lagging, since, format!("its capture {name} {how}"), next));
    follower.problems.sort_by_key(|problem| problem.kind);
}

pub fn near_limit(JournalUsage { unsent_bytes, limit, .. }: JournalUsage) -> Option<Problem> {
    let cause = format!(
        "its journal holds {} that a follower has yet to get, and `keep-bytes` is {}",
        ByteSize(unsent_bytes),
        ByteSize(limit)
    );
    let next = "At that limit it captures no more. Let the follower catch up, or raise the limit";
    (unsent_bytes >= limit.div_ceil(2)).then(|| Problem::new(ProblemKind::Lagging, None, cause, next))
}
