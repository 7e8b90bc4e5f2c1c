//! HSA calls. No frame here holds a lock or has a destructor, so exceptions and `longjmp` pass through.

use std::mem::MaybeUninit;

use hsatrace_tool_abi::{HsaApiData, PHASE_EXIT};

use crate::hsa::call::{Call, Outcome};
use crate::hsa::modes;
use crate::record::now_ns;
use crate::tools::audience::{Seat, Subject, with_room};
use crate::tools::routes::{self, Route};
use crate::tools::{arguments, thread};

#[inline(never)]
pub fn around_call(call: Call) -> u64 {
    match routes::of_function(call.shape.function) {
        Some(route) => with_room(route, |room| show(&call, route, room)),
        None => call.make().result,
    }
}

#[inline(always)]
fn show(call: &Call, route: &'static Route, room: &mut [MaybeUninit<Seat>]) -> u64 {
    let (thread, identity) = (thread::current(), call.identity);
    let subject = Subject { route, tid: identity.tid, id: identity.id, parent_id: identity.parent_id };
    let seats = subject.seat(thread, room);
    let mut payload: HsaApiData = arguments::empty_payload();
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

    payload.retval = call.shape.result.widen(result);
    subject.call_back(thread, seats, PHASE_EXIT, &mut payload);
    if let Some((start_ns, end_ns)) = times_ns {
        subject.append_call(seats, start_ns, end_ns);
    }
    result
}
