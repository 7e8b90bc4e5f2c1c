//! The unordered scan of calls, on all cores.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use hsatrace_format::calls::{Call, Step};
use hsatrace_format::settings::Domains;

use super::Trace;
use super::calls::{Exits, Walk, finish};
use super::frame::Tags;
use super::merger::Source;
use super::storage::ChunkReader;
use crate::model::{Api, Detail, Event};
use crate::progress::Progress;

/// Each thread holds a file open, and its caller's state.
const MAX_THREADS: usize = 16;

impl Trace {
    /// Gives each selected call, in no order, to one of several threads, and returns each thread's state.
    pub fn scan_calls<S: Send>(
        &self,
        new: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &Event) + Sync,
    ) -> Result<Vec<S>> {
        if !self.domains.contains(Domains::API) {
            return Ok(Vec::new());
        }
        if self.markers.is_some() {
            // Only the merge knows which ranges a call is in.
            let mut state = new();
            self.merge_calls_in_turn(|event| visit(&mut state, event))?;
            return Ok(vec![state]);
        }
        let sources: Vec<_> = (self.processes.iter().zip(&self.recorded))
            .flat_map(|(process, recorded)| {
                recorded.calls.iter().map(move |chunk| Source { process, recorded, chunk, tags: Tags::default() })
            })
            .filter(|source| source.first_ns() <= self.to_ns)
            .collect();
        let (next, progress) = (AtomicUsize::new(0), Progress::new("Reading calls", sources.len() as u64));
        let work = || {
            let (mut state, mut reader, mut payload) = (new(), ChunkReader::default(), Vec::new());
            while let Some(source) = sources.get(next.fetch_add(1, Ordering::Relaxed)) {
                self.scan_chunk(source, &mut reader, &mut payload, |event| visit(&mut state, event));
                progress.advance(1);
            }
            state
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(sources.len());
        Ok(std::thread::scope(|scope| {
            // Where no thread can be had, this one does it all.
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
            let mut states = vec![work()];
            for helper in helpers {
                states.push(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            states
        }))
    }

    fn merge_calls_in_turn(&self, mut visit: impl FnMut(&Event)) -> Result<()> {
        self.merge_within(Domains::API, Domains::NONE, super::merge::EVENTS_BUDGET_BYTES, |event, _| {
            if matches!(event.detail, Detail::Api(_)) {
                visit(event);
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn scan_chunk(
        &self,
        source: &Source,
        reader: &mut ChunkReader,
        payload: &mut Vec<u8>,
        mut visit: impl FnMut(&Event),
    ) {
        let Some(schema) = source.process.schema.as_deref() else { return };
        let Some(mut walk) = Walk::start(schema, source.chunk, reader, payload) else { return };
        let (payload, mut call, mut open) = (&payload[..], Call::default(), Exits::default());
        let mut left_open = None;
        // One place emits, so that `visit` is inlined once, into the loop.
        loop {
            let step = if left_open.is_some() { Step::End } else { walk.step(payload, &mut call) };
            match step {
                Step::Call if call.end_ns.is_some() => {}
                Step::Call => {
                    let Some(same_id) = open.insert(call.id, call.clone()) else { continue };
                    call = same_id;
                }
                Step::LateExit => {
                    let Some(mut entry) = open.remove(&call.id) else { continue };
                    finish(&mut entry, Some(&call));
                    call = entry;
                }
                Step::End => {
                    let entries = left_open.get_or_insert_with(|| std::mem::take(&mut open).into_values());
                    let Some(entry) = entries.next() else { return };
                    call = entry;
                    let exit = source.recorded.foreign_exit(schema, call.id);
                    finish(&mut call, exit);
                }
            }
            source.recorded.align_call(&mut call);
            let api = Api { function: &schema.functions[usize::from(call.function)], call: &call, payload };
            let event = Event::new(source.process, call.start_ns, call.end_ns, Detail::Api(api));
            if self.overlaps(&event) {
                visit(&event);
            }
        }
    }
}
