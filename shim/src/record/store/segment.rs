//! One mapped segment of the slots file.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use hsatrace_format::slots::{
    self, CELL_LENGTH_BYTES, CELLS, PAYLOAD_BYTES, SEGMENT_BYTES, SEGMENT_MAGIC, SegmentHeader,
};

/// Mapped for the rest of the process's life. Its changing header fields are only used atomically.
#[derive(Clone, Copy)]
pub struct Segment(pub(super) NonNull<SegmentHeader>);

impl Segment {
    /// # Safety
    /// `start` is a new mapping of `SEGMENT_BYTES` zeros.
    pub(super) unsafe fn format(start: NonNull<u8>, header: SegmentHeader) -> Self {
        let start = start.cast::<SegmentHeader>();
        // SAFETY: the mapping is page-aligned and nobody else has it yet.
        unsafe {
            start.write(header);
            AtomicU32::from_ptr(&raw mut (*start.as_ptr()).magic).store(SEGMENT_MAGIC, Ordering::Release);
        }
        Self(start)
    }

    #[inline(always)]
    pub fn body(self) -> *mut u8 {
        self.0.as_ptr().wrapping_add(1).cast()
    }

    #[inline(always)]
    pub fn commit(self) -> &'static AtomicU64 {
        // SAFETY: see the type.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.0.as_ptr()).commit) }
    }

    pub fn records_before(self, sequence: u32) -> &'static AtomicU64 {
        // SAFETY: see the type.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.0.as_ptr()).records_before[sequence as usize % 2]) }
    }

    pub fn seal(self) -> &'static AtomicU64 {
        // SAFETY: see the type.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.0.as_ptr()).seal) }
    }

    pub fn stream(self) -> u32 {
        self.fixed_fields().stream
    }

    fn fixed_fields(self) -> SegmentHeader {
        let header = self.0.as_ptr();
        // SAFETY: these fields never change once the segment is formatted.
        let (kind, stream, schema, cell_bytes) =
            unsafe { ((*header).kind, (*header).stream, (*header).schema, (*header).cell_bytes) };
        SegmentHeader { magic: SEGMENT_MAGIC, kind, stream, schema, cell_bytes, ..SegmentHeader::default() }
    }

    /// Checksums what a slot holds, but for the last `unsettled` bytes, which its owner may yet change.
    pub(super) fn seal_in_place(self, unsettled: usize, scratch: &mut [u8; SEGMENT_BYTES]) {
        if self.fixed_fields().kind != CELLS
            && let Some((header, bytes)) = self.snapshot(scratch)
        {
            let payload = &scratch[SegmentHeader::BYTES..bytes];
            self.seal().store(
                slots::seal(header.sequence(), &payload[..payload.len().saturating_sub(unsettled)]),
                Ordering::Relaxed,
            );
        }
    }

    /// Copies the part of the segment that is in use, sealed, and says how long it is. None if its owner flushed it meanwhile.
    pub(super) fn snapshot(self, copy: &mut [u8; SEGMENT_BYTES]) -> Option<(SegmentHeader, usize)> {
        let mut header = self.fixed_fields();
        let (head, body) = copy.split_at_mut(SegmentHeader::BYTES);
        let mut used = PAYLOAD_BYTES;
        if header.kind == CELLS {
            self.copy_cells(header.cell_bytes as usize, body);
        } else {
            header.commit = self.commit().load(Ordering::Acquire);
            header.records_before = [self.records_before(header.sequence()).load(Ordering::Relaxed); 2];
            used = header.payload_bytes().min(PAYLOAD_BYTES);
            self.copy_out(0, &mut body[..used]);
            if self.commit().load(Ordering::Relaxed) >> 32 != header.commit >> 32 {
                return None;
            }
            header.seal = slots::seal(header.sequence(), &body[..used]);
        }
        head.copy_from_slice(&header.encode());
        Some((header, SegmentHeader::BYTES + used))
    }

    /// A cell that changes while it is copied is left free: its event has just ended, or just begun.
    fn copy_cells(self, cell_bytes: usize, body: &mut [u8]) {
        self.copy_out(0, body);
        let mut again = vec![0; cell_bytes];
        for (index, cell) in
            body.chunks_exact_mut(cell_bytes).enumerate().filter(|(_, cell)| cell[..CELL_LENGTH_BYTES] != [0; 4])
        {
            self.copy_out(index * cell_bytes, &mut again);
            if *cell != again {
                cell.fill(0);
            }
        }
    }

    fn copy_out(self, offset: usize, copy: &mut [u8]) {
        // SAFETY: callers stay inside the body. As in a sequence lock, they discard a copy that raced with a write.
        unsafe { std::ptr::copy_nonoverlapping(self.body().add(offset), copy.as_mut_ptr(), copy.len()) };
        fence(Ordering::Acquire);
    }
}
