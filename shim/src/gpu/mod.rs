//! The GPU's work: kernels, copies and memory. `docs/gpu-work.md` says how each is followed.

mod agents;
mod api;
mod completion;
mod copies;
mod loader;
mod memory;
mod observers;
mod origin;
mod packet;
mod queues;
mod registers;
mod signals;
pub mod state;
mod symbols;
mod tickets;
mod times;
mod transfers;

use std::sync::Once;

use hsatrace_format::settings::Domains;
pub use origin::Origin;

use crate::record::store;
use crate::{guest, session, tools};

pub fn attach() {
    // A runtime that was unloaded with no shutdown took its signals with it.
    completion::stop();
    abandon_work();
    signals::forget_all();

    agents::discover();
    let is_wanted = |domain| session::traces(domain) || tools::wants(domain);
    if is_wanted(Domains::KERNEL) || tools::wants_code_objects() {
        symbols::hook();
    }
    if is_wanted(Domains::KERNEL) {
        queues::hook();
    }
    if is_wanted(Domains::COPY) {
        copies::hook();
    }
    if is_wanted(Domains::MEMORY) || is_wanted(Domains::COPY) {
        memory::hook();
    }
    flush_at_exit();
}

pub fn detach() {
    completion::stop();
    completion::collect_all();
    abandon_work();
    signals::destroy_all();
    tickets::deliver();
}

pub fn stop_threads() {
    completion::stop();
    flush();
}

/// Records the work that the GPU has finished, tells tools of it, and waits for no other.
pub fn flush() {
    state::privately(completion::collect_all);
    tickets::deliver();
}

fn abandon_work() {
    queues::abandon_all();
    transfers::abandon_all();
    memory::abandon_all();
    times::forget_all();
}

/// Registered after the runtime has started, the handler runs before any of the runtime's destructors.
fn flush_at_exit() {
    extern "C" fn at_exit() {
        // A signal handler may have called `exit` in the midst of our own work.
        if !guest::is_quiet() {
            flush();
        }
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the library is never unloaded.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

/// Whether work that is submitted now goes into the trace. It does even if it runs after a pause has begun.
#[inline]
fn is_recorded(domain: Domains) -> bool {
    session::is_recording() && session::traces(domain)
}

/// Whether work that is submitted now matters to the trace or to a tool.
#[inline]
fn is_followed(domain: Domains) -> bool {
    is_recorded(domain) || tools::wants(domain)
}

fn count_lost<T>() -> Option<T> {
    store::current()?.count_lost_record();
    None
}
