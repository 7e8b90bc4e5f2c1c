//! AQL packets.

use super::api::Handle;

const TYPE_MASK: u16 = 0xff;
const TYPE_DISPATCH: u16 = 2;
const TYPE_BARRIER_AND: u16 = 3;
const BARRIER_BIT: u16 = 1 << 8;

/// `hsa_kernel_dispatch_packet_t`. Every other type has its header and its completion signal in the same places.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Packet {
    pub header: u16,
    pub setup: u16,
    pub workgroup: [u16; 3],
    reserved: u16,
    pub grid: [u32; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    kernarg_address: u64,
    reserved_word: u64,
    pub completion: Handle,
}

const _: () = assert!(size_of::<Packet>() == 64);

impl Packet {
    pub fn is_dispatch(&self) -> bool {
        self.header & TYPE_MASK == TYPE_DISPATCH
    }

    /// Whether it starts only when all earlier packets of its queue have completed.
    pub fn waits_for_earlier(&self) -> bool {
        self.header & BARRIER_BIT != 0
    }

    /// The barrier that completes this dispatch's signal as soon as `stand_in`, which took its place, is complete.
    ///
    /// It waits for earlier packets only if the dispatch did, and needs no fence beyond the dispatch's own.
    pub fn relay(&self, stand_in: Handle) -> Self {
        let header = TYPE_BARRIER_AND | self.header & BARRIER_BIT;
        let words = [header.into(), stand_in, 0, 0, 0, 0, 0, self.completion];
        // SAFETY: a packet is 64 bytes of integers. A barrier's dependencies start at its second word.
        unsafe { std::mem::transmute::<[u64; 8], Self>(words) }
    }
}
