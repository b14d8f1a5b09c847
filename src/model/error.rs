use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of trouble an error is. [`FaultKind::retry`] says what follows from that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// A server or a disk is not there for now.
    Outage,
    /// Someone else holds a lock.
    Busy,
    /// The destination has no room until others have taken from it.
    Full,
    /// The database refuses a write to some row. Find that row.
    Rejected,
    /// A table or a column does not exist.
    Missing,
    /// Rows with no lease carry the triple that was just leased.
    Taken,
    /// A table was altered under a firing or an `install`.
    Altered,
    /// A setting or a right is wrong.
    Setup,
    /// The server refuses the password. Trying it again and again could lock the account.
    Denied,
    /// Going on would do harm.
    Halt,
    /// Another runner has taken the lease over. Leave its rows alone.
    LeaseLost,
    /// The ledger never learnt how a firing ended. Leave its lease to lapse.
    Unrecorded,
}

/// When work that has failed is tried again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    /// What it went by is out of date, and nothing is wrong.
    AtOnce,
    /// With back-off, as it may pass by itself.
    Later,
    /// With back-off too, but it stays until someone mends it.
    UntilMended,
    /// Only at a person's word.
    Never,
}

impl FaultKind {
    pub fn retry(self) -> Retry {
        match self {
            Self::Altered | Self::Taken | Self::LeaseLost => Retry::AtOnce,
            Self::Outage | Self::Busy | Self::Full | Self::Unrecorded => Retry::Later,
            Self::Setup | Self::Missing | Self::Rejected | Self::Denied => Retry::UntilMended,
            Self::Halt => Retry::Never,
        }
    }

    /// Whether trying again soon would meet it again.
    pub fn is_lasting(self) -> bool {
        matches!(self.retry(), Retry::UntilMended | Retry::Never)
    }
}

#[derive(Debug, Clone)]
pub struct Error {
    pub fault: FaultKind,
    message: String,
}

impl Error {
    /// Stands before words that a database trigger or a function of the user's has chosen.
    pub const RAISED: &str = "the database raises: ";
    pub fn new(fault: FaultKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { fault, message }
    }

    pub fn outage(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Outage, message)
    }

    pub fn setup(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Setup, message)
    }

    pub fn rejected(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Rejected, message)
    }

    /// Adds what to try.
    pub fn advise(self, advice: impl fmt::Display) -> Self {
        let joint = if self.message.ends_with('?') { " If not," } else { ";" };
        Self::new(self.fault, format!("{}{joint} {advice}", self.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::outage(error.to_string())
    }
}

/// Says what was being done when an error came.
pub trait ErrorContext<T> {
    fn doing(self, what: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<Error>> ErrorContext<T> for Result<T, E> {
    fn doing(self, what: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error::new(error.fault, format!("{}: {error}", what()))
        })
    }
}
