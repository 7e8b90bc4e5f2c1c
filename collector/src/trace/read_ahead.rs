//! Runs a merger on a thread of its own, so that the one that uses its records does nothing else.

use std::ops::Range;

use anyhow::Result;
use hsatrace_format::calls::Call;
use hsatrace_format::records::{Encode, Kernel};

use super::cursor::Item;
use super::frame::Frame;
use super::merger::{Merger, Source};
use crate::relay::{Pass, relay};

const BATCH_RECORDS: usize = 2048;
const BATCH_BYTES: usize = 512 << 10;
const WAITING_BATCHES: usize = 4;

/// An [`Item`] that has left its chunk. What it would borrow is in [`Batch::bytes`].
enum Held {
    Call(Call),
    Kernel(Kernel),
    Event { tag: u64, start_ns: u64, bytes: Range<usize> },
    Damage { start_ns: u64 },
}

#[derive(Default)]
struct Batch<'t> {
    items: Vec<(Source<'t>, Held)>,
    bytes: Vec<u8>,
}

/// Visits each record of the merger that `start` makes, up to `to_ns`.
pub fn each_item<'t>(
    start: impl Fn() -> Merger<'t> + Sync,
    to_ns: u64,
    mut visit: impl FnMut(&Source, Item) -> Result<()>,
) -> Result<()> {
    let fill = |pass: &mut Pass<Batch<'t>>| {
        let mut batch = Batch::default();
        start().each_item(
            to_ns,
            #[inline(always)]
            |source, item| {
                batch.push(*source, item);
                if batch.items.len() >= BATCH_RECORDS || batch.bytes.len() >= BATCH_BYTES {
                    batch = pass(std::mem::take(&mut batch))?.unwrap_or_default();
                    batch.items.clear();
                    batch.bytes.clear();
                }
                Ok(())
            },
        )?;
        pass(batch).map(drop)
    };
    relay(WAITING_BATCHES, fill, |batch| {
        for (source, held) in &batch.items {
            visit(source, batch.lend(held))?;
        }
        Ok(Some(batch))
    })
}

impl<'t> Batch<'t> {
    #[inline(always)]
    fn push(&mut self, source: Source<'t>, item: Item) {
        match item {
            Item::Call { call, payload } => {
                self.items.push((source, Held::Call(call.rehomed(payload, &mut self.bytes))))
            }
            Item::Kernel(&kernel) => self.items.push((source, Held::Kernel(kernel))),
            Item::Event(frame) => self.push_event(source, frame),
            Item::Damage { start_ns } => self.items.push((source, Held::Damage { start_ns })),
        }
    }

    #[inline(never)]
    fn push_event(&mut self, source: Source<'t>, frame @ Frame { tag, start_ns, bytes }: Frame) {
        if tag == Kernel::TAG
            && let Ok(kernel) = frame.kernel()
        {
            return self.items.push((source, Held::Kernel(kernel)));
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.items.push((source, Held::Event { tag, start_ns, bytes: start..self.bytes.len() }));
    }

    #[inline(always)]
    fn lend<'a>(&'a self, held: &'a Held) -> Item<'a> {
        match *held {
            Held::Call(ref call) => Item::Call { call, payload: &self.bytes },
            Held::Kernel(ref kernel) => Item::Kernel(kernel),
            Held::Event { tag, start_ns, ref bytes } => {
                Item::Event(Frame { tag, start_ns, bytes: &self.bytes[bytes.clone()] })
            }
            Held::Damage { start_ns } => Item::Damage { start_ns },
        }
    }
}
