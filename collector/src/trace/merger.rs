//! Merges chunks by start time in bounded memory.
//!
//! A chunk is opened when the merge reaches its first record. When the open ones outgrow the budget, those that are
//! needed last are parked.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::Process;
use super::cursor::{Cursor, Item, Key};
use super::frame::Tags;
use super::recorded::Recorded;
use super::storage::{Chunk, ChunkReader};
use crate::progress::Progress;

const DEFAULT_BUDGET_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub struct Source<'t> {
    pub process: &'t Process,
    pub recorded: &'t Recorded,
    pub chunk: &'t Chunk,
    /// Which of its events are wanted.
    pub tags: Tags,
}

impl Source<'_> {
    #[inline]
    pub fn first_ns(&self) -> u64 {
        self.recorded.align(self.chunk.header.first_ns)
    }
}

pub struct Merger<'t> {
    /// In order of first record.
    sources: Vec<Source<'t>>,
    /// One for each source that has been opened; None once it is used up.
    cursors: Vec<Option<Cursor<'t>>>,
    heads: BinaryHeap<Reverse<(Key, usize)>>,
    reader: ChunkReader,
    bytes: usize,
    budget_bytes: usize,
    /// Above the budget when even parked cursors exceed that.
    next_parking_bytes: usize,
    progress: Option<Progress>,
}

impl<'t> Merger<'t> {
    /// Equal times keep the order of `sources` where those begin together, and else that of their beginnings.
    pub fn new(mut sources: Vec<Source<'t>>, budget_bytes: Option<usize>) -> Self {
        sources.sort_by_key(Source::first_ns);
        let budget_bytes = budget_bytes.unwrap_or(DEFAULT_BUDGET_BYTES);
        let (cursors, heads, reader) = Default::default();
        let next_parking_bytes = budget_bytes;
        let mut merger =
            Self { sources, cursors, heads, reader, bytes: 0, budget_bytes, next_parking_bytes, progress: None };
        merger.settle();
        merger
    }

    pub fn show_progress(&mut self, activity: &'static str) {
        self.progress = Some(Progress::new(activity, self.sources.len() as u64));
    }

    #[inline]
    pub fn next_ns(&self) -> Option<u64> {
        self.heads.peek().map(|Reverse(((start_ns, _), _))| *start_ns)
    }

    /// The earliest record.
    #[inline(always)]
    pub fn peek(&self) -> Option<(&Source<'t>, Item<'_>)> {
        let &Reverse((_, index)) = self.heads.peek()?;
        Some((&self.sources[index], self.cursors[index].as_ref()?.item()))
    }

    #[inline]
    pub fn advance(&mut self) {
        let Some(mut head) = self.heads.peek_mut() else { return };
        let Reverse(((now_ns, _), index)) = *head;
        let Some(cursor) = &mut self.cursors[index] else { return };
        self.bytes -= cursor.bytes();
        if let Some(key) = cursor.advance(&self.sources[index], &mut self.reader, now_ns) {
            self.bytes += cursor.bytes();
            *head = Reverse((key, index));
            drop(head);
        } else {
            PeekMut::pop(head);
            self.cursors[index] = None;
            self.progress.iter().for_each(|progress| progress.advance(1));
        }
        self.settle();
    }

    /// Opens every chunk that may hold the next record.
    #[inline]
    fn settle(&mut self) {
        loop {
            if self.bytes > self.next_parking_bytes {
                self.park();
            }
            match self.sources.get(self.cursors.len()) {
                Some(source) if self.next_ns().is_none_or(|next_ns| source.first_ns() <= next_ns) => self.open_next(),
                _ => return,
            }
        }
    }

    fn open_next(&mut self) {
        let index = self.cursors.len();
        let source = &self.sources[index];
        let mut cursor = Cursor::new(source);
        let key = cursor.advance(source, &mut self.reader, source.first_ns());
        if let Some(key) = key {
            self.bytes += cursor.bytes();
            self.heads.push(Reverse((key, index)));
        }
        self.cursors.push(key.map(|_| cursor));
    }

    #[cold]
    fn park(&mut self) {
        let share = self.budget_bytes / 2 / self.heads.len().max(1);
        let mut latest_first: Vec<_> = self.heads.iter().copied().collect();
        latest_first.sort_unstable();
        for Reverse((_, index)) in latest_first {
            if self.bytes <= self.budget_bytes / 4 * 3 {
                break;
            }
            if let Some(cursor) = self.cursors[index].as_mut().filter(|cursor| cursor.bytes() > share) {
                self.bytes -= cursor.bytes();
                cursor.park(&self.sources[index], share);
                self.bytes += cursor.bytes();
            }
        }
        self.next_parking_bytes = self.budget_bytes.max(self.bytes + self.budget_bytes / 4);
    }
}
