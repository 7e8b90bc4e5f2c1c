//! A block of records, and the one thread that appends to it.

use super::sync::{Arc, AtomicBool, AtomicUsize, Ordering, Words};

#[repr(align(128))]
pub struct Block {
    words: Words,
    /// The one field that is written without the lock.
    pub committed: AtomicUsize,
    pub counted: AtomicUsize,
    pub taken: AtomicUsize,
    pub is_returned: AtomicBool,
}

/// One thread's place in an exchange.
#[derive(Default)]
pub struct Writer {
    pub block: Option<Arc<Block>>,
    pub cursor: usize,
    /// A record that reaches this is written under the lock.
    pub limit: usize,
}

impl Block {
    pub fn new(words: usize) -> Self {
        let (committed, counted, taken) = Default::default();
        Self { words: Words::new(words), committed, counted, taken, is_returned: AtomicBool::new(false) }
    }

    pub fn take(&self) -> Option<*mut [u64]> {
        let end = self.committed.load(Ordering::Acquire);
        self.counted.store(end, Ordering::Relaxed);
        let start = self.taken.swap(end, Ordering::Relaxed);
        (start < end).then(|| self.words.run(start..end))
    }

    pub fn is_spent(&self) -> bool {
        self.is_returned.load(Ordering::Relaxed)
            && self.taken.load(Ordering::Relaxed) == self.committed.load(Ordering::Relaxed)
    }
}

impl Writer {
    #[inline(always)]
    pub fn try_append(&mut self, record: &[u64]) -> bool {
        let has_room = self.cursor + record.len() < self.limit;
        if has_room {
            self.write(record);
        }
        has_room
    }

    #[inline(always)]
    pub fn write(&mut self, record: &[u64]) {
        if let Some(block) = &self.block {
            // SAFETY: the block is leased to this writer alone, and a delivery reads only what is committed.
            unsafe { block.words.write(self.cursor, record) };
            self.cursor += record.len();
            block.committed.store(self.cursor, Ordering::Release);
        }
    }
}
