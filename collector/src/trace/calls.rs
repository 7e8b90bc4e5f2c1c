//! Decoding chunks of calls, and finding the ends of those that had other calls inside them.

use hsatrace_format::calls::{Call, Decoder, Step};
use hsatrace_format::chunk::flag;
use hsatrace_format::schema::Schema;
use rustc_hash::{FxHashMap, FxHashSet};

use super::recorded::Recorded;
use super::storage::{Chunk, ChunkReader};

/// Late exits, by the id of the call that they end.
pub type Exits = FxHashMap<u64, Call>;

/// A position in a chunk of calls that stops at damage and notes it.
#[derive(Clone)]
pub struct Walk<'t> {
    schema: &'t Schema,
    chunk: &'t Chunk,
    decoder: Decoder,
    records: u64,
}

impl<'t> Walk<'t> {
    /// Fills `payload`. None if the chunk cannot be read.
    pub fn start(
        schema: &'t Schema,
        chunk: &'t Chunk,
        reader: &mut ChunkReader,
        payload: &mut Vec<u8>,
    ) -> Option<Self> {
        (chunk.header.schema == schema.checksum && reader.read(chunk, payload)).then(|| Self {
            schema,
            chunk,
            decoder: Decoder::new(schema),
            records: 0,
        })
    }

    #[inline(always)]
    pub fn step(&mut self, payload: &[u8], call: &mut Call) -> Step {
        let step = self.decoder.next(self.schema, payload, call).unwrap_or_else(|_| {
            self.chunk.note_damage(self.records);
            Step::End
        });
        if step == Step::Call {
            self.records += u64::from(call.count);
        }
        step
    }

    /// The late exits from here on that end no call from here on, if `only_foreign`; else all of them.
    pub fn late_exits(mut self, payload: &[u8], only_foreign: bool) -> Exits {
        let (mut exits, mut open, mut call) = (Exits::default(), FxHashSet::default(), Call::default());
        loop {
            match self.step(payload, &mut call) {
                Step::Call if only_foreign && call.end_ns.is_none() => drop(open.insert(call.id)),
                Step::LateExit if !open.remove(&call.id) => drop(exits.insert(call.id, call.clone())),
                Step::End => return exits,
                _ => {}
            }
        }
    }
}

/// Ends `call` with `exit`, unless damage has made them disagree.
pub fn finish(call: &mut Call, exit: Option<&Call>) {
    if let Some(exit) = exit.filter(|exit| exit.function == call.function) {
        call.finish(exit);
    }
}

impl Recorded {
    /// The exit of a call that did not end in its own chunk. There are few: those open when a chunk filled.
    pub fn foreign_exit(&self, schema: &Schema, id: u64) -> Option<&Call> {
        let exits = self.foreign_exits.get_or_init(|| {
            let (mut exits, mut reader, mut payload) = (Exits::default(), ChunkReader::default(), Vec::new());
            for chunk in self.calls.iter().filter(|chunk| chunk.header.flags & flag::FOREIGN_EXITS != 0) {
                if let Some(walk) = Walk::start(schema, chunk, &mut reader, &mut payload) {
                    exits.extend(walk.late_exits(&payload, true));
                }
            }
            exits
        });
        exits.get(&id)
    }

    #[inline(always)]
    pub fn align_call(&self, call: &mut Call) {
        if self.offset_ns != 0 {
            (call.start_ns, call.end_ns) = (self.align(call.start_ns), call.end_ns.map(|ns| self.align(ns)));
        }
    }
}
