//! Finding out that work has finished.
//!
//! A thread of ours polls, so that the GPU raises no extra interrupt. Besides, whichever thread is about to learn
//! from a signal that work is over first records that work: see [`super::observers`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_utils::sync::{Parker, Unparker};

use super::state::{Guarded, privately};
use super::{observers, queues, tickets, transfers};
use crate::guest;
use crate::guest::threads::{self, Thread};
use crate::record;

const POLL: Duration = Duration::from_millis(1);
const URGENT_POLL: Duration = Duration::from_micros(20);
/// Waking the thread costs a launch a system call, so it stays up this many polls after the last work.
const IDLE_POLLS: u32 = 100;

static POLLER: Guarded<Option<Poller>> = Guarded::new();
static IS_POLLING: AtomicBool = AtomicBool::new(false);

struct Poller {
    thread: Thread,
    unparker: Unparker,
    stop: Arc<AtomicBool>,
}

/// How much a pass looks at.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The oldest work, which finishes first unless the program runs much of it side by side.
    Oldest,
    All,
}

/// What is left after a pass.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    Idle,
    Busy,
    /// Something waits for us to pass it on.
    Urgent,
}

/// Returns false if there can be no polling thread.
pub fn start() -> bool {
    let mut poller = POLLER.lock();
    if poller.is_none() {
        observers::hook();
        let (stop, parker) = (Arc::new(AtomicBool::new(false)), Parker::new());
        let (stopped, unparker) = (stop.clone(), parker.unparker().clone());
        IS_POLLING.store(false, SeqCst);
        match threads::spawn(c"hsatrace-gpu", move || poll(&stopped, &parker)) {
            Ok(thread) => *poller = Some(Poller { thread, unparker, stop }),
            Err(error) => record::notice("kernel", &format!("GPU work is missing: cannot start a thread: {error}")),
        }
    }
    poller.is_some()
}

pub fn stop() {
    let Some(poller) = POLLER.lock().take() else { return };
    poller.stop.store(true, SeqCst);
    poller.unparker.unpark();
    poller.thread.join();
}

/// To be called after the new work has been put, under a lock, where a pass finds it.
#[inline]
pub fn expect(outlook: Outlook) {
    if (outlook == Outlook::Urgent || !IS_POLLING.load(SeqCst))
        && let Some(poller) = &*POLLER.lock()
    {
        poller.unparker.unpark();
    }
}

fn poll(stop: &AtomicBool, parker: &Parker) {
    let pass = || guest::shielded(|| queues::collect(Reach::Oldest).max(transfers::collect(Reach::All)));
    let mut idle_polls = IDLE_POLLS;
    while !stop.load(SeqCst) {
        // Said before the last pass, so that work which that pass misses wakes us.
        IS_POLLING.store(idle_polls < IDLE_POLLS, SeqCst);
        let outlook = pass().unwrap_or(Outlook::Busy);
        tickets::deliver();
        match outlook {
            Outlook::Idle if idle_polls == IDLE_POLLS => {
                parker.park();
                idle_polls = 0;
            }
            Outlook::Idle => {
                idle_polls += 1;
                parker.park_timeout(POLL);
            }
            _ => {
                idle_polls = 0;
                parker.park_timeout(if outlook == Outlook::Urgent { URGENT_POLL } else { POLL });
            }
        }
    }
}

#[inline]
pub fn is_work_in_flight() -> bool {
    queues::any_watched() || transfers::are_running()
}

/// Records the work whose end the calling thread may just have seen. With none, it takes no lock.
#[inline]
pub fn catch_up() {
    if (queues::have_news() || transfers::are_running()) && !guest::is_quiet() {
        privately(|| {
            queues::collect_news();
            transfers::collect(Reach::Oldest);
        });
    }
}

/// Records all finished work, and waits for no other.
pub fn collect_all() {
    queues::collect(Reach::All);
    transfers::collect(Reach::All);
}
