//! Telling tools of finished work. That runs their code, so it waits until none of our locks is held.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::api::Times;
use super::state::{Guarded, privately};
use crate::guest::fork::PerProcess;
use crate::tools::Ticket;

/// A tool's callback may be waiting for the very thread that wants it to be over.
const PATIENCE: Duration = Duration::from_secs(2);

static DUE: Guarded<VecDeque<(Ticket, Option<Times>)>> = Guarded::new();
static IS_DELIVERING: PerProcess<AtomicBool> = PerProcess::new();

thread_local! {
    static IS_DELIVERER: Cell<bool> = const { Cell::new(false) };
}

/// Work with no times failed or never ended.
pub fn hand_in(ticket: Option<Ticket>, times: Option<Times>) {
    if let Some(ticket) = ticket {
        DUE.lock().push_back((ticket, times));
    }
}

/// Returns when tools have heard of all that was handed in before, unless called from such a callback.
pub fn deliver() {
    if IS_DELIVERER.get() {
        return;
    }
    let (is_delivering, began) = (IS_DELIVERING.get_or_init(AtomicBool::default), Instant::now());
    while is_delivering.swap(true, Ordering::Acquire) {
        if began.elapsed() > PATIENCE {
            return;
        }
        privately(|| std::thread::sleep(Duration::from_micros(100)));
    }
    IS_DELIVERER.set(true);
    for (ticket, times) in privately(|| std::mem::take(&mut *DUE.lock())).unwrap_or_default() {
        if let Some(Times { start_ns, end_ns }) = times {
            ticket.complete(start_ns, end_ns);
        }
    }
    IS_DELIVERER.set(false);
    is_delivering.store(false, Ordering::Release);
}
