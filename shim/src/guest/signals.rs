//! Keeping the program's signals away from our work, and our work's signals away from the program.

use std::io;
use std::mem::zeroed;
use std::ptr::null_mut;

/// Blocks every signal on this thread until dropped.
pub struct Blocked(libc::sigset_t);

impl Blocked {
    pub fn all() -> Self {
        // SAFETY: a signal set is plain data, and both sets are valid for the calls.
        unsafe {
            let (mut all, mut previous) = (zeroed(), zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
            Self(previous)
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the set is the mask that `all` saved.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, null_mut()) };
    }
}

/// Runs a write, and discards the SIGXFSZ or SIGPIPE that the kernel sends with its failure.
pub fn without_write_signals<R>(write: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
    let _blocked = Blocked::all();
    write().inspect_err(|error| match error.raw_os_error() {
        Some(libc::EFBIG) => discard_pending(libc::SIGXFSZ),
        Some(libc::EPIPE) => discard_pending(libc::SIGPIPE),
        _ => {}
    })
}

fn discard_pending(signal: libc::c_int) {
    // SAFETY: the set and the timeout are valid, and no information is asked for.
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&mut set, signal);
        libc::sigtimedwait(&set, null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
    }
}
