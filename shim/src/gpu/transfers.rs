//! Following copies and prefetches, which each complete exactly one signal, to their end.
//!
//! A signal at 1 that stands for nothing else is left in place and only watched, so that nothing which waits for it
//! is delayed. A signal that counts several operations has room for the times of only one. Each of those gets a
//! signal of ours, and we pass its completion on.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

use hsatrace_format::records::{MemoryAdvice, MemoryCopy};
use hsatrace_format::settings::Domains;

use super::api::{self, Handle, SUCCESS, Status, Times, call};
use super::completion::{self, Outlook, Reach};
use super::signals::{self, Signal};
use super::state::{Guarded, Ids, privately};
use super::{count_lost, is_recorded, tickets, times};
use crate::record::{self, Pending};
use crate::tools::{self, Ticket};

/// How many unfinished transfers a pass over the oldest looks at.
const OLDEST: usize = 32;

static RUNNING: Guarded<Running> = Guarded::new();
static ANY_RUNNING: AtomicBool = AtomicBool::new(false);
static NUMBERS: Ids = Ids::new();

pub enum Event {
    Copy(MemoryCopy),
    Prefetch(MemoryAdvice<'static>),
}

struct Transfer {
    number: u64,
    event: Event,
    /// None if only a tool wants the transfer.
    pending: Option<Pending>,
    ticket: Option<Ticket>,
    watched: Signal,
    /// The program's signal, perhaps null, if `watched` is ours.
    replaced: Option<Handle>,
}

#[derive(Default)]
struct Running {
    transfers: VecDeque<Transfer>,
    /// The program's signals that are watched in place.
    borrowed: BTreeSet<Handle>,
    urgent: usize,
}

impl Transfer {
    fn is_over(&self) -> bool {
        // The program may add to its signal for further work, so there the end time may be the only sign.
        self.watched.is_complete() || (self.replaced.is_none() && self.watched.has_times())
    }

    /// A prefetch has no device times, so its end is when we notice it.
    fn is_urgent(&self) -> bool {
        self.replaced.is_some() || matches!(self.event, Event::Prefetch(_))
    }

    fn device_times(&self) -> Option<Times> {
        let signal = Some(self.watched).filter(|signal| signal.has_times())?.handle();
        // SAFETY: the signal exists, and the place is for `Times`.
        api::info(|times| unsafe { call!(HSA_AMD_PROFILING_GET_ASYNC_COPY_TIME(signal, times.cast())) })
    }

    fn record(&self) {
        match (&self.event, &self.pending) {
            (Event::Copy(copy), Some(_)) => record::emit_always(copy),
            (Event::Prefetch(prefetch), Some(_)) => record::emit_always(prefetch),
            (_, None) => {}
        }
    }

    fn finish(&mut self) {
        let device_times = self.device_times();
        match &mut self.event {
            Event::Copy(copy) => {
                let times =
                    device_times.unwrap_or_else(|| Times { start_ns: copy.submit_ns, end_ns: record::now_ns() });
                (copy.start_ns, copy.end_ns, copy.host_timed) =
                    (times.start_ns, Some(times.end_ns), device_times.is_none());
                tickets::hand_in(self.ticket.take(), Some(times));
            }
            Event::Prefetch(prefetch) => prefetch.end_ns = Some(record::now_ns()),
        }
        self.record();
        if let (Some(signal @ 1..), Some(subtract)) = (self.replaced, api::HSA_SIGNAL_SUBTRACT_SCRELEASE.real()) {
            if let Some(device_times) = device_times {
                times::provide(signal, self.watched.handle(), device_times);
            }
            // SAFETY: the program keeps its signal until the transfer completes it, which is now.
            unsafe { subtract(signal, 1) };
        }
    }
}

impl Running {
    fn add(&mut self, transfer: Transfer) {
        self.urgent += usize::from(transfer.is_urgent());
        if transfer.replaced.is_none() {
            self.borrowed.insert(transfer.watched.handle());
        }
        self.transfers.push_back(transfer);
        ANY_RUNNING.store(true, Ordering::Release);
    }

    fn remove(&mut self, index: usize) {
        let Some(transfer) = self.transfers.remove(index) else { return };
        self.urgent -= usize::from(transfer.is_urgent());
        tickets::hand_in(transfer.ticket, None);
        match transfer.replaced {
            Some(_) => signals::give_back(&[transfer.watched]),
            None => _ = self.borrowed.remove(&transfer.watched.handle()),
        }
        ANY_RUNNING.store(!self.transfers.is_empty(), Ordering::Release);
    }

    fn collect(&mut self, reach: Reach) {
        let mut index = 0;
        while let Some(transfer) = self.transfers.get_mut(index).filter(|_| reach == Reach::All || index < OLDEST) {
            if transfer.is_over() {
                transfer.finish();
                self.remove(index);
            } else {
                index += 1;
            }
        }
    }

    fn can_borrow(&mut self, signal: Signal) -> bool {
        if signal.value() == 1 && self.borrowed.contains(&signal.handle()) {
            self.collect(Reach::All);
        }
        signal.value() == 1 && !self.borrowed.contains(&signal.handle())
    }
}

/// Has `submit` start a transfer with the completion signal that it is given, and records that as `describe` says.
///
/// # Safety
/// `signal` is the completion signal that the program passed.
pub unsafe fn follow(
    signal: Handle,
    describe: impl FnOnce() -> Option<Event>,
    submit: impl FnOnce(Handle) -> Status,
) -> Status {
    let event = privately(|| describe().filter(|_| completion::start())).flatten();
    let mut ticket = if let Some(Event::Copy(copy)) = &event { tools::copy_submitted(copy) } else { None };
    // SAFETY: the program keeps its signal until the transfer is over, or else we hear of it in `let_go_of`.
    let begun = privately(|| begin(unsafe { Signal::new(signal) }, event, &mut ticket)).flatten();
    let Some((number, watched, outlook)) = begun else { return submit(signal) };
    let status = submit(watched);
    privately(|| {
        if status != SUCCESS {
            withdraw(number, signal);
        }
        completion::expect(outlook);
    });
    status
}

/// Returns the transfer's number, the signal to submit it with, and how it must be watched.
fn begin(signal: Option<Signal>, event: Option<Event>, ticket: &mut Option<Ticket>) -> Option<(u64, Handle, Outlook)> {
    let handle = signal.map_or(0, Signal::handle);
    times::forget(handle);
    let mut running = RUNNING.lock();
    // This also reads the times of the signal's last copy, before the runtime overwrites them.
    let borrowed = signal.filter(|&signal| running.can_borrow(signal));
    let event = event?;
    let (watched, replaced) = match borrowed {
        Some(signal) => (signal, None),
        None => (signals::take().or_else(count_lost)?, Some(handle)),
    };
    watched.clear_times();
    if signal.is_some() && replaced.is_some() {
        times::expect(handle, watched.handle());
    }
    let pending = match &event {
        Event::Copy(copy) => is_recorded(Domains::COPY).then(|| Pending::begin(copy)),
        Event::Prefetch(prefetch) => Some(Pending::begin(prefetch)),
    };
    let transfer = Transfer { number: NUMBERS.next(), event, pending, ticket: ticket.take(), watched, replaced };
    let begun = (transfer.number, watched.handle(), if transfer.is_urgent() { Outlook::Urgent } else { Outlook::Busy });
    running.add(transfer);
    Some(begun)
}

fn withdraw(number: u64, signal: Handle) {
    times::forget(signal);
    let mut running = RUNNING.lock();
    if let Some(index) = running.transfers.iter().rposition(|transfer| transfer.number == number) {
        running.remove(index);
    }
}

/// The program is destroying a signal, so whatever it stood for is over.
pub fn let_go_of(signal: Handle) {
    if !are_running() {
        return;
    }
    let mut running = RUNNING.lock();
    if running.borrowed.contains(&signal)
        && let Some(index) = running.transfers.iter().position(|transfer| transfer.watched.handle() == signal)
    {
        running.transfers[index].finish();
        running.remove(index);
    }
}

#[inline]
pub fn are_running() -> bool {
    ANY_RUNNING.load(Ordering::Acquire)
}

pub fn collect(reach: Reach) -> Outlook {
    let mut running = RUNNING.lock();
    running.collect(reach);
    // A forked child inherits the flag, but none of the transfers.
    ANY_RUNNING.store(!running.transfers.is_empty(), Ordering::Release);
    match (running.transfers.len(), running.urgent) {
        (0, _) => Outlook::Idle,
        (_, 0) => Outlook::Busy,
        _ => Outlook::Urgent,
    }
}

/// Records what is left as unfinished.
pub fn abandon_all() {
    ANY_RUNNING.store(false, Ordering::Release);
    for transfer in std::mem::take(&mut *RUNNING.lock()).transfers {
        transfer.record();
        tickets::hand_in(transfer.ticket, None);
    }
}
