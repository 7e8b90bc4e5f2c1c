//! Threads of our own.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{Builder, JoinHandle};

use super::fork::PerProcess;
use super::local;
use super::signals::Blocked;

static RUNNING: PerProcess<AtomicU64> = PerProcess::new();

/// Starts a thread that has every signal blocked and whose HSA calls are not traced. It shares the caller's descriptor
/// table. `name` has at most 15 bytes.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let running = RUNNING.get_or_init(AtomicU64::default);
    let private_descriptors = local::current().private_descriptors.get();
    let _inherited = Blocked::all();
    Builder::new().name(name.into()).spawn(move || {
        running.fetch_add(1, SeqCst);
        local::current().private_descriptors.set(private_descriptors);
        super::quietly(|| super::shielded(work));
        running.fetch_sub(1, SeqCst);
    })
}

/// Whether the program's threads have all ended by `pthread_exit`, so that only ours keep the process alive.
pub fn only_ours_are_left() -> bool {
    let Some(running) = RUNNING.get() else { return false };
    let main_thread_ended =
        std::fs::read_link("/proc/self/cwd").is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    let ours = running.load(SeqCst);
    // The directory has two links of its own, and one for each thread, the ended main thread included.
    main_thread_ended
        && std::fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == ours + 3)
        && running.load(SeqCst) == ours
}
