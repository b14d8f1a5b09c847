//! Faults on demand, for the tests. Without the `failpoints` feature they compile to nothing.
//!
//! `ROWCALL_FAILPOINT` is `NAME:kill` or `NAME:freeze`, with an optional `:N` to act on the Nth
//! arrival. `ROWCALL_BREAK` names a safeguard to switch off.

#[cfg(feature = "failpoints")]
mod armed {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering};

    use nix::sys::signal::{Signal, raise};

    static SETTING: LazyLock<Vec<String>> = LazyLock::new(|| {
        let text = std::env::var("ROWCALL_FAILPOINT").unwrap_or_default();
        text.split(':').map(String::from).collect()
    });
    static ARRIVALS: AtomicU64 = AtomicU64::new(0);

    fn action(name: &str) -> Option<&'static str> {
        let action = SETTING.get(1).filter(|_| SETTING[0] == name)?;
        Some(action)
    }

    pub fn reach(name: &str) {
        let signal = match action(name) {
            Some("kill") => Signal::SIGKILL,
            Some("freeze") => Signal::SIGSTOP,
            _ => return,
        };
        let wanted = SETTING.get(2).and_then(|n| n.parse().ok()).unwrap_or(1);
        if ARRIVALS.fetch_add(1, Ordering::SeqCst) + 1 == wanted {
            raise(signal).expect("a process can signal itself");
        }
    }

    #[cfg(not(test))]
    pub fn broken(name: &str) -> bool {
        std::env::var("ROWCALL_BREAK").is_ok_and(|broken| broken == name)
    }
}

#[cfg(all(feature = "failpoints", not(test)))]
pub use armed::broken;
#[cfg(feature = "failpoints")]
pub use armed::reach;

#[cfg(not(feature = "failpoints"))]
pub fn reach(_name: &str) {}

#[cfg(not(any(feature = "failpoints", test)))]
pub fn broken(_name: &str) -> bool {
    false
}

#[cfg(test)]
thread_local! {
    /// The safeguard that a simulation on this thread has switched off.
    pub static BROKEN: std::cell::Cell<&'static str> = const { std::cell::Cell::new("") };
}

#[cfg(test)]
pub fn broken(name: &str) -> bool {
    BROKEN.get() == name
}
