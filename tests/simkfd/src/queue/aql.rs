//! The packet processor of a compute queue. Packets run one at a time, in order.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU32, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use super::{Queue, Stopped, gpu_memory};
use crate::abi::pointer;
use crate::clock;

const VENDOR_SPECIFIC: u8 = 0;
const INVALID: u8 = 1;
const KERNEL_DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_BARRIER_VALUE: u8 = 2;

/// From `read_dispatch_id` to `queue_properties` in the runtime's `amd_queue_t`.
const PROPERTIES_AFTER_READ_INDEX: usize = 52;
const PROPERTY_PROFILING: u32 = 1 << 3;

/// The runtime's `amd_signal_t`.
#[repr(C)]
struct Signal {
    _kind: u64,
    value: AtomicI64,
    event_mailbox: u64,
    event_id: u32,
    times: [AtomicU64; 2],
}

fn signal(handle: u64) -> Option<&'static Signal> {
    // SAFETY: a handle in a packet is the address of a live signal.
    (handle != 0).then(|| unsafe { gpu_memory(handle) })
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Packet {
    kind: u8,
    _header_flags: u8,
    vendor_format: u8,
    /// A dispatch has its kernel object in the fourth; a barrier, its dependencies in the first five.
    body: [u64; 6],
    completion_signal: u64,
}

impl Packet {
    fn may_complete(&self) -> bool {
        let value_of = |handle| signal(handle).map(|signal| signal.value.load(Ordering::Acquire));
        let mut dependencies = self.body[..5].iter().copied().filter_map(value_of);
        match (self.kind, self.vendor_format) {
            (BARRIER_AND, _) => dependencies.all(|value| value == 0),
            (BARRIER_OR, _) => self.body[..5] == [0; 5] || dependencies.any(|value| value == 0),
            (VENDOR_SPECIFIC, VENDOR_BARRIER_VALUE) => {
                let [handle, operand, mask, condition, ..] = self.body;
                value_of(handle).is_none_or(|value| {
                    let order = (value & mask as i64).cmp(&(operand as i64));
                    match condition as u32 {
                        0 => order.is_eq(),
                        1 => order.is_ne(),
                        2 => order.is_lt(),
                        _ => order.is_ge(),
                    }
                })
            }
            // The other vendor packet flushes caches, of which we have none.
            _ => true,
        }
    }
}

struct Processor<'a> {
    queue: &'a Queue,
    /// The write index at the last doorbell.
    announced: u64,
    /// Out of the ring but not yet run. It grows only while kernels are held.
    fetched: VecDeque<Packet>,
}

pub fn serve(queue: &Queue) -> Result<Infallible, Stopped> {
    let mut processor = Processor { queue, announced: 0, fetched: VecDeque::new() };
    loop {
        queue.wait_until(|| !processor.fetched.is_empty() || processor.fetch())?;
        if let Some(packet) = processor.fetched.pop_front() {
            processor.run(packet)?;
        }
    }
}

impl Processor<'_> {
    /// Takes the next packet out of the ring, if there is one.
    fn fetch(&mut self) -> bool {
        let queue = self.queue;
        let index = queue.read_index.load(Ordering::Relaxed);
        if index >= self.announced {
            self.announced = queue.answer_doorbell().unwrap_or(self.announced);
        }
        let slot = queue.ring + index * size_of::<Packet>() as u64 % queue.ring_bytes;
        // SAFETY: the slot lies in the ring.
        let header = unsafe { gpu_memory::<AtomicU16>(slot) };
        if index >= self.announced || header.load(Ordering::Acquire) as u8 == INVALID {
            return false;
        }
        // SAFETY: a valid header hands the whole slot to us.
        let packet = unsafe { pointer::<Packet>(slot).read() };
        header.store(INVALID.into(), Ordering::Release);
        queue.read_index.store(index + 1, Ordering::Release);
        if packet.kind == KERNEL_DISPATCH {
            queue.process.kernels.received.fetch_add(1, Ordering::AcqRel);
        }
        self.fetched.push_back(packet);
        true
    }

    fn run(&mut self, packet: Packet) -> Result<(), Stopped> {
        log!(2, "AQL packet {}/{}, signal {:#x}", packet.kind, packet.vendor_format, packet.completion_signal);
        let queue = self.queue;
        let kernels = &queue.process.kernels;
        let start = clock::now();
        if packet.kind != KERNEL_DISPATCH {
            queue.wait_until(|| packet.may_complete())?;
            self.complete(packet, [start, clock::now()]);
            return Ok(());
        }
        let duration = kernels.duration(packet.body[3]);
        kernels.started.fetch_add(1, Ordering::AcqRel);
        thread::sleep(Duration::from_nanos(duration));
        queue.wait_until(|| {
            let held = kernels.held.load(Ordering::Acquire);
            while held && self.fetch() {}
            !held
        })?;
        let times = kernels.next_scripted_times();
        self.complete(packet, times.unwrap_or([start, clock::now()]));
        kernels.completed.fetch_add(1, Ordering::AcqRel);
        Ok(())
    }

    fn complete(&self, packet: Packet, times_ns: [u64; 2]) {
        let Some(signal) = signal(packet.completion_signal) else {
            return;
        };
        if self.is_profiled() {
            for (field, ns) in signal.times.iter().zip(times_ns) {
                field.store(clock::gpu_ticks(ns), Ordering::Relaxed);
            }
        }
        // Read the event first: the owner may free the signal the moment its value drops.
        let event = (signal.event_mailbox != 0).then_some(signal.event_id);
        signal.value.fetch_sub(1, Ordering::AcqRel);
        if let Some(id) = event {
            let _ = self.queue.process.events.fire(id);
        }
    }

    fn is_profiled(&self) -> bool {
        let address = self.queue.read_index.as_ptr().addr() + PROPERTIES_AFTER_READ_INDEX;
        // SAFETY: an AQL queue's read index is a field of an `amd_queue_t`.
        let properties = unsafe { gpu_memory::<AtomicU32>(address as u64) };
        properties.load(Ordering::Acquire) & PROPERTY_PROFILING != 0
    }
}
