//! Appends events to whichever event slot is free.

use hsatrace_format::chunk::kind;
use hsatrace_format::records::Encode;

use super::slot::Slot;
use super::store::Store;
use crate::guest::pool::{Pool, Zeroed};

static SLOTS: Pool<Slot> = Pool::new();

// SAFETY: all zeros is a slot with no segment.
unsafe impl Zeroed for Slot {}

/// Takes no lock and does not allocate. An event that finds no room is counted as lost.
pub fn write(store: &Store, event: &impl Encode) {
    let written = SLOTS.claim().is_some_and(|mut slot| {
        // SAFETY: a claimed slot is the caller's alone, until it is released.
        unsafe {
            let written = append(slot.as_mut(), store, event);
            SLOTS.release(slot);
            written
        }
    });
    if !written {
        store.count_lost_record();
    }
}

fn append(slot: &mut Slot, store: &Store, event: &impl Encode) -> bool {
    let bytes = event.encoded_bytes();
    let fits = slot.has_room(bytes) || (slot.start_chunk(store, kind::EVENTS) && slot.has_room(bytes));
    if fits {
        // SAFETY: the slot has room for `bytes`.
        unsafe {
            event.encode(&mut slot.room(bytes));
            slot.commit(bytes);
        }
        slot.chunk.records += 1;
        slot.chunk.first_ns = slot.chunk.first_ns.min(event.start_ns());
        slot.chunk.last_ns = slot.chunk.last_ns.max(event.start_ns());
    }
    fits
}
