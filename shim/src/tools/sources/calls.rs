//! HSA calls. No frame here holds a lock or has a destructor, so exceptions and `longjmp` pass through.

use std::mem::MaybeUninit;

use hsatrace_tool_abi::{HsaApiData, PHASE_EXIT};

use crate::hsa::call::{Call, Outcome};
use crate::hsa::modes;
use crate::record::now_ns;
use crate::tools::audience::{Seat, Subject, with_room};
use crate::tools::thread::{self, Thread};
use crate::tools::{arguments, routes};

#[inline(always)]
pub fn around_call(call: &Call) -> u64 {
    let Some(route) = routes::of_function(call.shape.function) else { return call.make().result };
    let (thread, identity) = (thread::current(), call.identity);
    let subject = Subject { route, tid: identity.tid, id: identity.id, parent_id: identity.parent_id };
    match route.subscribers {
        // The usual case has a copy of its own, with no loops.
        [only] if only.context.is_active() => show(call, thread, subject, &mut [subject.new_seat(thread, only)]),
        _ => show_to_several(*call, thread, subject),
    }
}

#[inline(never)]
fn show_to_several(call: Call, thread: &Thread, subject: Subject) -> u64 {
    with_room(subject.route, |room| show(&call, thread, subject, subject.seat(thread, room)))
}

#[inline(always)]
fn show(call: &Call, thread: &Thread, subject: Subject, seats: &mut [Seat]) -> u64 {
    let route = subject.route;
    // Zeroing the room for other functions' arguments would be a tenth of a callback's cost.
    let mut payload = MaybeUninit::<HsaApiData>::uninit();
    // SAFETY: a `Call` holds the program's arguments.
    unsafe { arguments::fill(&mut payload, call.shape, call.arguments) };
    subject.enter(thread, seats, &mut payload);

    let start_ns = if route.has_buffers && modes::of(call.shape.function) & modes::RECORD == 0 { now_ns() } else { 0 };
    let Outcome { result, times_ns } = call.make();
    let times_ns = route.has_buffers.then(|| {
        times_ns.unwrap_or_else(|| {
            let end_ns = now_ns();
            (if start_ns == 0 { end_ns } else { start_ns }, end_ns)
        })
    });

    // SAFETY: the field is inside the payload.
    unsafe { (*payload.as_mut_ptr()).retval = call.shape.result.widen(result) };
    subject.call_back(thread, seats, PHASE_EXIT, &mut payload);
    if let Some((start_ns, end_ns)) = times_ns {
        subject.append_call(seats, start_ns, end_ns);
    }
    result
}
