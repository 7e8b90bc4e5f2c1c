//! Feeding the hardware's ring ourselves, on ROCr 5.
//!
//! Its intercept queue goes on taking packets when that ring is full. It then aborts, or lets a packet overtake
//! those that wait. Waiting for room instead could deadlock a program that fills the ring behind a barrier. So we
//! keep what does not fit, and hold back the read index that the program sees, as a full ring would.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Place, channel};
use crate::gpu::api::{self, Function, Queue, hook_each};
use crate::gpu::packet::Packet;
use crate::gpu::state::privately;
use crate::{guest, record};

type LoadIndex = unsafe extern "C-unwind" fn(*mut Queue) -> u64;

/// Where ROCr 5 keeps things, in words: a queue's object follows its 256-byte public part, and starts with a
/// virtual table, a check word, its storage, its public part and the handle that the program knows.
const OBJECT: usize = 32;
const PUBLIC_PART: usize = 3;
const HANDLE: usize = 4;
const WRAPPED_OBJECT: usize = 5;

pub struct Backlog {
    /// None once the queue is being destroyed.
    hardware: Option<usize>,
    /// Each with the index of the program's packet that it came from.
    waiting: VecDeque<(u64, Packet)>,
}

impl Backlog {
    /// # Safety
    /// `queue` is an intercept queue, and outlives the result or [`Self::discard`].
    pub unsafe fn where_needed(queue: *mut Queue, place: Place) -> Option<Self> {
        // The virtual memory functions came in the release that mended the intercept queue.
        if api::HSA_AMD_VMEM_MAP.real().is_some() {
            return None;
        }
        // SAFETY: by the caller's word, on ROCr 5.
        let hardware = unsafe { hardware_queue(queue) }.filter(|_| place == Place::Lowest);
        if hardware.is_none() {
            record::notice("kernel", "this runtime's intercept queue may abort or reorder packets when it is full");
            return None;
        }
        hook_each!(read_index as LoadIndex: HSA_QUEUE_LOAD_READ_INDEX_RELAXED, HSA_QUEUE_LOAD_READ_INDEX_SCACQUIRE);
        Some(Self { hardware, waiting: VecDeque::new() })
    }

    /// Returns true if these are the first packets that have to wait.
    pub fn submit(&mut self, packets: &[Packet], index: u64) -> bool {
        let was_empty = self.waiting.is_empty();
        self.waiting.extend(packets.iter().map(|&packet| (index, packet)));
        self.drain().is_some() && was_empty
    }

    /// Submits what fits, and returns the program's index of the first packet that does not.
    pub fn drain(&mut self) -> Option<u64> {
        self.waiting.front()?;
        let queue = self.hardware? as *mut Queue;
        // SAFETY: the queue exists, and we are its only producer. A slot behind the read index is free, and the GPU
        // ignores a slot until its first word says that it holds a packet.
        unsafe {
            let first = api::HSA_QUEUE_LOAD_WRITE_INDEX_RELAXED.real()?(queue);
            let size = u64::from((*queue).packets);
            let room = (api::HSA_QUEUE_LOAD_READ_INDEX_SCACQUIRE.real()?(queue) + size).saturating_sub(first);
            let count = room.min(self.waiting.len() as u64);
            if count > 0 {
                api::HSA_QUEUE_STORE_WRITE_INDEX_SCRELEASE.real()?(queue, first + count);
                for (index, (_, packet)) in (first..).zip(self.waiting.drain(..count as usize)) {
                    let (from, to) =
                        ((&raw const packet).cast::<u32>(), (*queue).ring.add((index % size) as usize).cast::<u32>());
                    to.add(1).copy_from_nonoverlapping(from.add(1), size_of::<Packet>() / 4 - 1);
                    AtomicU32::from_ptr(to).store(*from, Ordering::Release);
                }
                api::HSA_SIGNAL_STORE_SCRELEASE.real()?((*queue).doorbell, (first + count - 1) as i64);
            }
        }
        self.waiting.front().map(|&(index, _)| index)
    }

    pub fn discard(&mut self) {
        self.hardware = None;
    }
}

/// The queue beneath an intercept queue, if the objects look as they should.
///
/// # Safety
/// `queue` is an intercept queue of ROCr 5.
unsafe fn hardware_queue(queue: *mut Queue) -> Option<usize> {
    // SAFETY: each pointer is followed only after the words before it in the same object proved to be as expected.
    unsafe {
        let word = |address: usize, index: usize| *(address as *const usize).add(index);
        let (handle, object) = (queue as usize, word(queue as usize, OBJECT));
        let is_expected = object != 0 && word(object, PUBLIC_PART) == handle && word(object, HANDLE) == handle;
        let wrapped = is_expected.then(|| word(object, WRAPPED_OBJECT))?;
        let hardware = (word(wrapped, HANDLE) == handle).then(|| word(wrapped, PUBLIC_PART))?;
        (word(hardware, OBJECT) == wrapped).then_some(hardware)
    }
}

unsafe extern "C-unwind" fn read_index<const FUNCTION: u16>(queue: *mut Queue) -> u64 {
    // SAFETY: the hook is installed only on functions of its type, and passes on the program's argument.
    let index = unsafe { Function::<LoadIndex>::numbered(FUNCTION).real().map_or(0, |real| real(queue)) };
    let channel = channel::of(queue).filter(|_| !guest::is_quiet());
    channel.and_then(|channel| privately(|| channel.first_held_back())?).map_or(index, |held| held.min(index))
}
