//! The steps of recording one API call: a fast pair for the common case, and general ones for all others.

use hsatrace_format::calls::{Context, Outputs};
use hsatrace_format::schema::Shape;

use super::lane::{Identity, Lane, OpenCall, with_idle_lane, with_lane};
use crate::guest::local;

/// Records the entry of an outermost call and returns its id, or does nothing if that takes more than an append.
#[inline(always)]
pub fn try_fast_entry(shape: Shape, arguments: &[u64], frame: usize) -> Option<u64> {
    let local = local::current();
    with_idle_lane(
        local,
        #[inline(always)]
        |lane| {
            if lane.depth != 0 || !local.quiet.get().is_null() || !lane.stream.is_on_fast_path(local.external_id.get())
            {
                return None;
            }
            let id = lane.next_id;
            (lane.next_id, lane.depth, lane.open_calls[0]) = (id + 1, 1, OpenCall { id, frame });
            let start_ns = lane.clock.now_ns();
            // SAFETY: the stream is on the fast path.
            unsafe { lane.stream.entry(shape, start_ns, arguments) };
            Some(id)
        },
    )
}

/// Ends a call that [`try_fast_entry`] began.
#[inline(always)]
pub fn fast_exit(id: u64, shape: &'static Shape, result: u64, outputs: impl Fn() -> Outputs) {
    let done = with_idle_lane(
        local::current(),
        #[inline(always)]
        |lane| {
            if !lane.stream.ends_with_entry_of(id) {
                return None;
            }
            let end_ns = lane.clock.now_ns();
            // SAFETY: the call's entry is the last record.
            unsafe { lane.stream.exit(*shape, end_ns, result, &outputs()) };
            lane.depth = 0;
            Some(())
        },
    );
    if done.is_none() {
        exit(Identity { id, ..Identity::default() }, shape, result, &outputs());
    }
}

/// As [`open`], or nothing if the call is nested or hidden, or the thread's lane is not ready.
#[inline(always)]
pub fn try_open_outermost(frame: usize) -> Option<Identity> {
    let local = local::current();
    with_idle_lane(
        local,
        #[inline(always)]
        |lane| {
            let is_ready = lane.depth == 0 && lane.next_id != lane.ids_end && local.quiet.get().is_null();
            if is_ready { Some(lane.open_call(frame)) } else { None }
        },
    )
}

/// Gives a call its ids. [`exit`] or [`close`] must follow.
#[inline]
pub fn open(frame: usize) -> Option<Identity> {
    with_lane(|lane| lane.open_call(frame))
}

/// Records the entry of an open call and returns its start, or None if it was counted as lost.
pub fn entry(call: Identity, shape: &Shape, arguments: &[u64], texts: &[(usize, &[u8])]) -> Option<u64> {
    with_lane(|lane| {
        lane.stream.flush_if_full(|| lane.clock.now_ns());
        let start_ns = lane.clock.now_ns();
        lane.stream.any_entry(context(call), *shape, start_ns, arguments, texts).then_some(start_ns)
    })?
}

/// Records the exit of a call, closes it and returns its end.
#[inline(never)]
pub fn exit(call: Identity, shape: &Shape, result: u64, outputs: &Outputs) -> Option<u64> {
    with_lane(|lane| {
        let end_ns = lane.clock.now_ns();
        lane.stream.any_exit(call.id, lane.borrowed, *shape, end_ns, result, outputs);
        close_in(lane, call);
        end_ns
    })
}

/// Records a poll that has returned, closes it and returns its end.
#[inline(always)]
pub fn poll(call: Identity, shape: &Shape, start_ns: u64, arguments: &[u64], result: u64) -> Option<u64> {
    with_lane(
        #[inline(always)]
        |lane| {
            let end_ns = lane.clock.now_ns();
            lane.stream.poll(context(call), *shape, start_ns, end_ns, arguments, result);
            close_in(lane, call);
            end_ns
        },
    )
}

/// Closes the call at `depth` and records no exit.
#[inline(always)]
pub fn close(depth: u32) {
    with_lane(|lane| lane.depth = depth);
}

#[inline(always)]
fn close_in(lane: &mut Lane, call: Identity) {
    lane.depth = call.depth;
    lane.stream.resume_fast_path(lane.tid, lane.next_id..lane.ids_end);
}

#[inline(always)]
fn context(call: Identity) -> Context {
    Context {
        tid: call.tid,
        next_id: call.id,
        parent_id: call.parent_id,
        external_id: local::current().external_id.get(),
    }
}
