//! Shows one call or piece of work to the contexts that were active when it began.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use hsatrace_tool_abi::{
    ApiRecord, CallbackRecord, CorrelationId, PHASE_ENTER, PHASE_EXIT, Record, TracingCallback, size_field,
};

use super::buffer::Patience;
use super::routes::{Route, Subscriber};
use super::thread::{self, Thread};
use super::{ToolData, external};
use crate::guest::quietly;

/// What is being shown.
#[derive(Clone, Copy)]
pub struct Subject {
    pub route: &'static Route,
    pub tid: u32,
    pub id: u64,
    pub parent_id: u64,
}

/// What one context keeps from the start of the subject to its end.
#[derive(Clone, Copy)]
pub struct Seat {
    subscriber: &'static Subscriber,
    user_data: u64,
    external_id: u64,
}

impl Subject {
    /// Gives each active context a seat, with its external id. `room` has a place for every subscriber.
    #[inline(always)]
    pub fn seat<'a>(&self, thread: &Thread, room: &'a mut [MaybeUninit<Seat>]) -> &'a mut [Seat] {
        let mut count = 0;
        for subscriber in self.route.subscribers {
            if subscriber.context.is_active() {
                room[count].write(self.new_seat(thread, subscriber));
                count += 1;
            }
        }
        // SAFETY: that many places have just been written.
        unsafe { std::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), count) }
    }

    /// Seats for a subject that outlives the call in which it began.
    pub fn seat_for_later(&self, thread: &Thread) -> Vec<Seat> {
        self.seat_after(thread, &[])
    }

    /// Seats for the second step of a subject. A context that had one at the first keeps its slot and its external id.
    pub fn seat_after(&self, thread: &Thread, earlier: &[Seat]) -> Vec<Seat> {
        let active = self.route.subscribers.iter().filter(|subscriber| subscriber.context.is_active());
        let seat = |subscriber: &'static Subscriber| {
            let kept = earlier.iter().find(|seat| std::ptr::eq(seat.subscriber.context, subscriber.context));
            kept.map_or_else(|| self.new_seat(thread, subscriber), |&seat| Seat { subscriber, ..seat })
        };
        active.map(seat).collect()
    }

    #[inline(always)]
    fn new_seat(&self, thread: &Thread, subscriber: &'static Subscriber) -> Seat {
        let requested = if subscriber.request.is_some() { self.request(thread, subscriber) } else { None };
        match requested {
            Some(external_id) => Seat { subscriber, user_data: 0, external_id },
            None => self.seat_from_stack(thread, subscriber),
        }
    }

    #[inline(always)]
    pub fn seat_from_stack(&self, thread: &Thread, subscriber: &'static Subscriber) -> Seat {
        Seat { subscriber, user_data: 0, external_id: external::top(thread, self.tid, subscriber.handle) }
    }

    #[inline(never)]
    fn request(self, thread: &Thread, subscriber: &Subscriber) -> Option<u64> {
        let (request, context, route) = (subscriber.request?, subscriber.context, self.route);
        let (mut id, mut refusal) = (0, 1);
        // SAFETY: the tool gave this function and its data for the purpose.
        let ask = || unsafe {
            let (tid, kind) = (self.tid.into(), route.description.request);
            refusal = (request.callback)(tid, context.handle, kind, route.operation, self.id, &mut id, request.data.0);
        };
        quietly(|| thread.run_for(context.tool, ask));
        (refusal == 0).then_some(id)
    }

    /// Makes the ENTER callbacks. What they push is then the external id.
    #[inline(always)]
    pub fn enter<T>(&self, thread: &Thread, seats: &mut [Seat], payload: &mut T) {
        if self.call_back(thread, seats, PHASE_ENTER, payload) {
            for seat in seats.iter_mut().filter(|seat| seat.subscriber.request.is_none()) {
                seat.external_id = external::top(thread, self.tid, seat.subscriber.handle);
            }
        }
    }

    /// Returns whether any context had a callback.
    #[inline(always)]
    pub fn call_back<T>(&self, thread: &Thread, seats: &mut [Seat], phase: u32, payload: &mut T) -> bool {
        let tell = |any, seat: &mut Seat| {
            self.call_back_one(thread, seat.subscriber, seat.external_id, &mut seat.user_data, phase, payload) | any
        };
        seats.iter_mut().fold(false, tell)
    }

    /// Makes both callbacks of a subscriber that has no request service, around `work`.
    #[inline(always)]
    pub fn call_back_around<T, R>(
        &self,
        thread: &Thread,
        only: &Subscriber,
        payload: &mut T,
        work: impl FnOnce(&mut T) -> R,
    ) -> R {
        let mut user_data = 0;
        self.call_back_one(
            thread,
            only,
            external::top(thread, self.tid, only.handle),
            &mut user_data,
            PHASE_ENTER,
            payload,
        );
        let external_id = external::top(thread, self.tid, only.handle);
        let result = work(payload);
        self.call_back_one(thread, only, external_id, &mut user_data, PHASE_EXIT, payload);
        result
    }

    #[inline(always)]
    fn call_back_one<T>(
        &self,
        thread: &Thread,
        subscriber: &Subscriber,
        external_id: u64,
        user_data: &mut u64,
        phase: u32,
        payload: &mut T,
    ) -> bool {
        let Some((callback, data)) = subscriber.callback else { return false };
        let record = CallbackRecord {
            context_id: subscriber.handle,
            thread_id: self.tid.into(),
            correlation_id: self.correlation_id(external_id),
            kind: self.route.description.callback,
            operation: self.route.operation,
            phase,
            payload: std::ptr::from_mut(payload).cast(),
        };
        quietly(
            #[inline(always)]
            || {
                // SAFETY: the tool gave this function and its data for this kind, whose payload the caller has passed.
                thread.run_for(
                    subscriber.tool,
                    #[inline(always)]
                    || unsafe { call(callback, record, user_data, data) },
                );
            },
        );
        true
    }

    /// Gives each context that has a buffer the record that `make` builds for its ids.
    #[inline(always)]
    pub fn append<R: Record>(&self, seats: &[Seat], patience: Patience, make: impl Fn(CorrelationId) -> R) {
        for seat in seats {
            if let Some(buffer) = seat.subscriber.buffer {
                // The call may have forked, so the thread's state is looked up afresh.
                buffer.append(thread::current(), make(self.correlation_id(seat.external_id)), patience);
            }
        }
    }

    #[inline(always)]
    pub fn append_call(&self, seats: &[Seat], start_timestamp: u64, end_timestamp: u64) {
        self.append(seats, Patience::Waits, |correlation_id| ApiRecord {
            size: size_field::<ApiRecord>(),
            kind: self.route.description.buffer,
            operation: self.route.operation,
            correlation_id,
            start_timestamp,
            end_timestamp,
            thread_id: self.tid.into(),
        });
    }

    #[inline(always)]
    fn correlation_id(&self, external: u64) -> CorrelationId {
        CorrelationId { internal: self.id, external, ancestor: self.parent_id }
    }
}

/// Calls with the record as eight words that follow six register arguments, which is where the x86-64 ABI puts it.
/// Passed whole, it is built and then copied with wider loads, and each of those stalls on the stores before it.
///
/// # Safety
/// As for calling the function.
#[inline(always)]
unsafe fn call(callback: TracingCallback, record: CallbackRecord, user_data: *mut u64, data: ToolData) {
    type Unused = MaybeUninit<u64>;
    type InWords = unsafe extern "C-unwind" fn(
        *mut u64,
        *mut c_void,
        Unused,
        Unused,
        Unused,
        Unused,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        *mut c_void,
    );
    let CallbackRecord { context_id, thread_id, correlation_id: ids, kind, operation, phase, payload } = record;
    let (what, unused) = (u64::from(kind.0) | (operation as u64) << 32, Unused::uninit());
    // SAFETY: both types put the same bytes in the same registers and stack slots.
    unsafe {
        std::mem::transmute::<TracingCallback, InWords>(callback)(
            user_data,
            data.0,
            unused,
            unused,
            unused,
            unused,
            context_id,
            thread_id,
            ids.internal,
            ids.external,
            ids.ancestor,
            what,
            phase.into(),
            payload,
        );
    }
}

/// Lends room for a route's seats on the stack, where an exception or a `longjmp` leaks nothing.
#[inline(always)]
pub fn with_room<R>(route: &Route, work: impl FnOnce(&mut [MaybeUninit<Seat>]) -> R) -> R {
    const USUAL: usize = 8;

    #[cold]
    #[inline(never)]
    fn with_room_for_all<R>(work: impl FnOnce(&mut [MaybeUninit<Seat>]) -> R) -> R {
        work(&mut [const { MaybeUninit::uninit() }; super::registry::CAPACITY])
    }

    if route.subscribers.len() <= USUAL {
        work(&mut [const { MaybeUninit::uninit() }; USUAL])
    } else {
        with_room_for_all(work)
    }
}
