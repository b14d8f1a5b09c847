//! How the C library hands out memory.

/// glibc gives each thread a heap of its own. A batch moves between threads, and so would leave its
/// room behind in each.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "it only sets a limit, and no other thread has started")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
}
