use std::fmt;

use serde::{Deserialize, Serialize};

use super::ChangeRefs;

/// How a delivery ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Success,
    Failed,
    TimedOut,
    /// Exit 65: some row is to blame.
    BadData,
    /// Exit 75: no row is to blame.
    TryLater,
    NotStarted,
    /// Ended by a stop, a lost lease or a person.
    Interrupted,
    /// Not sent: a person had it acknowledged.
    Discarded,
}

impl Outcome {
    pub const ALL: [Self; 8] = [
        Self::Success,
        Self::Failed,
        Self::TimedOut,
        Self::BadData,
        Self::TryLater,
        Self::NotStarted,
        Self::Interrupted,
        Self::Discarded,
    ];

    pub fn is_error(self) -> bool {
        !matches!(self, Self::Success | Self::Discarded)
    }

    /// Those that `word` stands for, which is one's name or `error`.
    pub fn named(word: &str) -> Result<Vec<Self>, String> {
        let word = word.trim().to_lowercase();
        let is_meant = |outcome: &Self| outcome.name() == word || word == "error" && outcome.is_error();
        let named = Vec::from_iter(Self::ALL.into_iter().filter(is_meant));
        if named.is_empty() {
            Err(format!("choose from {}, error", Self::ALL.map(Self::name).join(", ")))
        } else {
            Ok(named)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failed => "failed",
            Self::TimedOut => "timed-out",
            Self::BadData => "bad-data",
            Self::TryLater => "try-later",
            Self::NotStarted => "not-started",
            Self::Interrupted => "interrupted",
            Self::Discarded => "discarded",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An outcome with what a person needs to understand it.
#[derive(Debug, Clone)]
pub struct DestinationAnswer {
    pub outcome: Outcome,
    /// Why it was no success, such as "exit 3".
    pub reason: String,
    /// The reason is an HTTP status, and has none of the receiver's own words.
    pub is_status: bool,
    /// The end of what the script printed, or a receiver's words after [`DestinationAnswer::UNLISTED`].
    pub output: String,
    /// How long the receiver asked to be left alone.
    pub retry_after: Option<std::time::Duration>,
    /// For `TryLater`: the receiver may have taken the rows all the same.
    pub may_have_arrived: bool,
    /// For `TryLater` to a single row: it may be this row alone that the receiver cannot take.
    pub may_be_the_row: bool,
    /// The rows that a success leaves out.
    pub refused: Vec<RefusedRow>,
    /// Where one call has several answers: how long this one took.
    pub took: Option<std::time::Duration>,
}

/// A line of a report.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct RefusedRow {
    /// Counting from 1.
    pub row: usize,
    #[serde(default)]
    pub error: Option<String>,
    #[serde(default)]
    pub later: bool,
}

impl DestinationAnswer {
    /// Begins an output that may hold row values, and so is shown only in its own firing's record.
    pub const UNLISTED: &str = "The receiver says:\n";

    /// As much of a firing's output as the log, a listing or an alert may have.
    pub fn listed(output: &str) -> &str {
        if output.starts_with(Self::UNLISTED) { "" } else { output }
    }
    /// The places of the refused rows, if `sent` were the firing's.
    pub fn refused_among(&self, sent: &super::ChangeIndexes) -> Vec<usize> {
        let places: Vec<usize> = sent.iter().take(self.refused.last().map_or(0, |last| last.row)).collect();
        self.refused.iter().map(|refused| places[refused.row - 1]).collect()
    }

    pub fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self {
            outcome,
            reason: reason.into(),
            output: String::new(),
            retry_after: None,
            may_have_arrived: false,
            may_be_the_row: false,
            is_status: false,
            took: None,
            refused: Vec::new(),
        }
    }

    /// The reason, and the script's last word.
    pub fn summary(&self) -> String {
        Self::with_last_word(&self.reason, &self.output)
    }

    pub fn with_last_word(reason: &str, output: &str) -> String {
        match Self::listed(output).lines().rfind(|line| !line.trim().is_empty()) {
            Some(last) => format!("{reason}: {last}"),
            None => reason.into(),
        }
    }
}

/// What the source does with rows when a batch is over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AckAction {
    /// They wait again.
    #[default]
    Back,
    /// They wait again, after the source has noted the failure.
    Failed,
    Done,
    Park,
}

impl AckAction {
    const ALL: [Self; 4] = [Self::Back, Self::Failed, Self::Done, Self::Park];

    pub fn name(self) -> &'static str {
        ["back", "failed", "done", "park"][self as usize]
    }

    pub fn named(name: &str) -> Self {
        Self::ALL.into_iter().find(|verdict| verdict.name() == name).unwrap_or_default()
    }
}

/// The rows of a batch that have one verdict.
#[derive(Debug, Clone, Default)]
pub struct AckGroup {
    pub verdict: AckAction,
    pub items: ChangeRefs,
    /// Their number, which is all that is known of a table with no key.
    pub rows: u64,
}

/// All that is left to do for a lease. Rows that it does not list go back to waiting.
#[derive(Debug, Clone, Default)]
pub struct Acknowledgement(pub Vec<AckGroup>);

impl Acknowledgement {
    pub fn of(verdict: AckAction, items: ChangeRefs, rows: usize) -> Self {
        Self(vec![AckGroup { verdict, items, rows: rows as u64 }])
    }
}
