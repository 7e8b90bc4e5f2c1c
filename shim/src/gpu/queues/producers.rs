//! Who wrote each packet.
//!
//! The runtime shows us a packet inside whichever doorbell ring first finds it ready. With several producers that may
//! be another thread's, and behind a full ring it is the runtime's own thread. So we note who claimed each slot.

use std::collections::VecDeque;
use std::ops::Range;

use hsatrace_format::settings::Domains;

use super::channel;
use super::dispatch::Target;
use crate::gpu::api::{self, Function, Queue, hook_each};
use crate::gpu::state::{lock, privately};
use crate::gpu::{Origin, is_followed};

type Add = unsafe extern "C-unwind" fn(*mut Queue, u64) -> u64;
type Swap = unsafe extern "C-unwind" fn(*mut Queue, u64, u64) -> u64;
type Store = unsafe extern "C-unwind" fn(*mut Queue, u64);

/// Claims beyond a ring's size are those of producers that wait for room.
const MOST_WAITING: usize = 4096;

#[derive(Default)]
pub struct Claims {
    pub target: Target,
    /// Nearly in order of index.
    slots: VecDeque<(Range<u64>, Origin)>,
    limit: usize,
}

impl Claims {
    pub fn new(target: Target, packets: u32) -> Self {
        Self { target, slots: VecDeque::new(), limit: packets as usize + MOST_WAITING }
    }

    fn add(&mut self, indices: Range<u64>, origin: Origin) {
        if self.slots.len() >= self.limit {
            self.slots.pop_front();
        }
        self.slots.push_back((indices, origin));
    }

    /// For the packet that the runtime is showing us. Indices must rise from call to call.
    pub fn origin_of(&mut self, index: u64) -> Origin {
        while self.slots.front().is_some_and(|(indices, _)| indices.end <= index) {
            self.slots.pop_front();
        }
        let doorbell = Origin::here();
        let claim = self.slots.iter().find(|(indices, _)| indices.contains(&index));
        claim.map_or(doorbell, |&(_, claim)| choose(claim, doorbell))
    }
}

/// The doorbell ring is the launch, unless it is another thread's or the thread has since moved on to other work.
fn choose(claim: Origin, doorbell: Origin) -> Origin {
    let changed = |then: u64, now: u64| then != 0 && then != now;
    let moved_on = changed(claim.external_id, doorbell.external_id) || changed(claim.marker_id, doorbell.marker_id);
    if claim.tid != doorbell.tid || moved_on { claim } else { doorbell }
}

pub fn hook() {
    hook_each!(add as Add:
        HSA_QUEUE_ADD_WRITE_INDEX_RELAXED,
        HSA_QUEUE_ADD_WRITE_INDEX_SCACQUIRE,
        HSA_QUEUE_ADD_WRITE_INDEX_SCRELEASE,
        HSA_QUEUE_ADD_WRITE_INDEX_SCACQ_SCREL,
    );
    hook_each!(swap as Swap:
        HSA_QUEUE_CAS_WRITE_INDEX_RELAXED,
        HSA_QUEUE_CAS_WRITE_INDEX_SCACQUIRE,
        HSA_QUEUE_CAS_WRITE_INDEX_SCRELEASE,
        HSA_QUEUE_CAS_WRITE_INDEX_SCACQ_SCREL,
    );
    hook_each!(store as Store: HSA_QUEUE_STORE_WRITE_INDEX_RELAXED, HSA_QUEUE_STORE_WRITE_INDEX_SCRELEASE);
}

#[inline]
fn note(queue: *mut Queue, indices: Range<u64>) {
    if is_followed(Domains::KERNEL)
        && !indices.is_empty()
        && let Some(channel) = channel::of(queue)
    {
        privately(|| lock(&channel.claims).add(indices, Origin::here()));
    }
}

unsafe extern "C-unwind" fn add<const FUNCTION: u16>(queue: *mut Queue, count: u64) -> u64 {
    // SAFETY: the hook is installed only on functions of its type, and passes on the program's arguments.
    let first = unsafe { Function::<Add>::numbered(FUNCTION).real().map_or(0, |real| real(queue, count)) };
    note(queue, first..first.saturating_add(count));
    first
}

unsafe extern "C-unwind" fn swap<const FUNCTION: u16>(queue: *mut Queue, expected: u64, index: u64) -> u64 {
    // SAFETY: as in `add`.
    let found = unsafe { Function::<Swap>::numbered(FUNCTION).real().map_or(0, |real| real(queue, expected, index)) };
    if found == expected {
        note(queue, expected..index);
    }
    found
}

unsafe extern "C-unwind" fn store<const FUNCTION: u16>(queue: *mut Queue, index: u64) {
    // SAFETY: as in `add`.
    unsafe {
        note(queue, api::HSA_QUEUE_LOAD_WRITE_INDEX_RELAXED.real().map_or(index, |load| load(queue))..index);
        if let Some(real) = Function::<Store>::numbered(FUNCTION).real() {
            real(queue, index);
        }
    }
}
