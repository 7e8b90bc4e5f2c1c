//! The ordered merge: from the records of all chunks to [`Event`]s.

use anyhow::Result;
use hsatrace_format::records::{self, Encode, Record};
use hsatrace_format::settings::Domains;
use rustc_hash::FxHashMap;

use super::cursor::Item;
use super::frame::{Frame, PAIRED_TAG, Tags};
use super::markers::Markers;
use super::merger::{Merger, Source};
use super::recorded::source_of;
use super::scan::cores;
use super::wire::Paired;
use super::{Loss, Trace, read_ahead};
use crate::model::{Api, Detail, Event, Kernel, Marker, OddTime};

pub const EVENTS_BUDGET_BYTES: usize = 32 << 20;
/// Each thread of each process has a chunk of calls open.
const CALLS_BUDGET_BYTES: usize = 160 << 20;

impl Trace {
    /// Calls back with each selected event of `domains`, and each loss, in order of start. It can be repeated.
    pub fn merge(&self, domains: Domains, mut visit: impl FnMut(&Event) -> Result<()>) -> Result<()> {
        self.merge_with_context(domains, Domains::NONE, |event, _| visit(event))
    }

    /// As [`Self::merge`], but the events of `context` come even if the window, the markers or the domains of the
    /// selection leave them out. The callback is told whether each event is selected.
    pub fn merge_with_context(
        &self,
        domains: Domains,
        context: Domains,
        visit: impl FnMut(&Event, bool) -> Result<()>,
    ) -> Result<()> {
        let budget_bytes = if domains.contains(Domains::API) { CALLS_BUDGET_BYTES } else { EVENTS_BUDGET_BYTES };
        self.merge_within(domains, context, budget_bytes, 1, visit)
    }

    /// As [`Self::merge`] of all domains, for a caller that keeps a second thread busy.
    pub fn merge_beside_a_thread(&self, mut visit: impl FnMut(&Event) -> Result<()>) -> Result<()> {
        self.merge_within(Domains::ALL, Domains::NONE, CALLS_BUDGET_BYTES, 2, |event, _| visit(event))
    }

    pub(super) fn merge_within(
        &self,
        domains: Domains,
        context: Domains,
        budget_bytes: usize,
        busy_threads: usize,
        mut visit: impl FnMut(&Event, bool) -> Result<()>,
    ) -> Result<()> {
        let selected = Domains(domains.0 & self.domains.0);
        let mut needed = selected.union(context);
        if self.markers.is_some() && selected.0 & Domains::KFD.union(Domains::COUNTERS).0 != 0 {
            needed = needed.union(Domains::KERNEL).union(Domains::COPY);
        }
        let sources = self.sources(Tags::of_domains(needed), needed.contains(Domains::API))?;
        let start = |sources| {
            let mut merger = Merger::new(sources, self.budget_bytes.or(Some(budget_bytes)));
            merger.show_progress("Merging");
            merger
        };
        let markers = Merger::new(self.sources(Tags::of(&[records::Marker::TAG]), false)?, self.budget_bytes);
        let mut decoder = EventDecoder {
            trace: self,
            markers: Markers::new(markers, self.markers.as_ref()),
            queues: FxHashMap::default(),
            overheard: (0, FxHashMap::default()),
        };
        let mut emit = |event: &Event, markers: &mut Markers| {
            let is_selected = markers.select(event) && selected.contains(event.domain()) && self.overlaps(event);
            let is_context = event.domain().0 & context.0 != 0;
            if is_selected || is_context { visit(event, is_selected) } else { Ok(()) }
        };
        // Handing records over costs work, which pays only with calls to decode and a core to do it on.
        if needed.contains(Domains::API) && cores() > busy_threads {
            read_ahead::each_item(
                sources,
                start,
                self.to_ns,
                #[inline(always)]
                |source, item| decoder.decode(source, item, &mut emit),
            )
        } else {
            start(sources).each_item(
                self.to_ns,
                #[inline(always)]
                |_, source, item| decoder.decode(source, item, &mut emit),
            )
        }
    }

    #[inline(always)]
    pub(super) fn overlaps(&self, event: &Event) -> bool {
        event.start_ns <= self.to_ns && event.end_ns.is_none_or(|end_ns| end_ns.max(event.start_ns) >= self.from_ns)
    }

    pub(super) fn sources(&self, wanted: Tags, with_calls: bool) -> Result<Vec<Source<'_>>> {
        let mut sources = Vec::new();
        for (process, recorded) in self.processes.iter().zip(&self.recorded) {
            let survey = self.survey(process.index)?;
            let events = recorded.events.iter().zip(survey.tags.iter().copied());
            for (chunk, held) in events.chain(survey.derived.iter().map(|(chunk, held)| (chunk, *held))) {
                let tags = held.common(wanted);
                if !tags.is_empty() || chunk.is_damaged() {
                    sources.push(Source { process, recorded, chunk, tags });
                }
            }
            let calls = recorded.calls.iter().filter(|_| with_calls);
            sources.extend(calls.map(|chunk| Source { process, recorded, chunk, tags: Tags::default() }));
        }
        sources.retain(|source| source.first_ns() <= self.to_ns);
        Ok(sources)
    }
}

struct EventDecoder<'t> {
    trace: &'t Trace,
    markers: Markers<'t>,
    /// The latest start and the latest end of the kernels so far, by process and queue.
    queues: FxHashMap<(usize, u64), (u64, u64)>,
    /// The time of the last overheard line, and which process told each line of that time first, by clock and line.
    overheard: (u64, FxHashMap<(usize, Vec<u8>), usize>),
}

impl<'t> EventDecoder<'t> {
    #[inline(always)]
    fn decode(
        &mut self,
        source: &Source,
        item: Item,
        emit: &mut impl FnMut(&Event, &mut Markers<'t>) -> Result<()>,
    ) -> Result<()> {
        let process = source.process;
        match item {
            Item::Call { call, payload } => {
                let Some(schema) = &process.schema else { return Ok(()) };
                let api = Api { function: &schema.functions[usize::from(call.function)], call, payload };
                emit(&Event::new(process, call.start_ns, call.end_ns, Detail::Api(api)), &mut self.markers)
            }
            Item::Kernel(&dispatch) => self.place_kernel(source, &mut { dispatch }, emit),
            Item::Event(frame) if frame.tag == records::Kernel::TAG => match &mut frame.kernel() {
                Ok(dispatch) => self.place_kernel(source, dispatch, emit),
                Err(_) => self.decode_record(source, frame, emit),
            },
            Item::Event(frame) if frame.tag == PAIRED_TAG => self.decode_driver(source, frame, emit),
            Item::Event(frame) => self.decode_record(source, frame, emit),
            Item::Damage { start_ns } => {
                let (name, count) = (source_of(source.chunk.header.kind), source.chunk.damaged_records());
                let detail = Detail::Loss { source: name, count };
                emit(&Event::new(process, start_ns, Some(start_ns), detail), &mut self.markers)
            }
        }
    }

    #[inline(never)]
    fn place_kernel(
        &mut self,
        source: &Source,
        dispatch: &mut records::Kernel,
        emit: &mut impl FnMut(&Event, &mut Markers<'t>) -> Result<()>,
    ) -> Result<()> {
        let (process, align) = (source.process, |ns| source.recorded.align(ns));
        let (start_ns, end_ns) = (align(dispatch.start_ns), dispatch.end_ns.map(align));
        (dispatch.start_ns, dispatch.end_ns, dispatch.submit_ns) = (start_ns, end_ns, align(dispatch.submit_ns));
        let symbol = process.symbols.get(&dispatch.symbol_id).unwrap_or(&self.trace.unknown_symbol);
        let detail = Detail::Kernel(Kernel { symbol, odd_time: self.odd_time(process.index, dispatch), dispatch });
        let scope = self.markers.scope(process.index, dispatch.marker_id, start_ns, dispatch.submit_ns);
        emit(&Event { marker: scope.as_deref(), ..Event::new(process, start_ns, end_ns, detail) }, &mut self.markers)
    }

    #[inline(never)]
    fn decode_record(
        &mut self,
        source: &Source,
        frame: Frame,
        emit: &mut impl FnMut(&Event, &mut Markers<'t>) -> Result<()>,
    ) -> Result<()> {
        let (process, align) = (source.process, |ns| source.recorded.align(ns));
        let start_ns = align(frame.start_ns);
        macro_rules! aligned {
            ($record:ident $(, $submit:ident)?) => {{
                ($record.start_ns, $record.end_ns) = (start_ns, $record.end_ns.map(align));
                $($record.$submit = align($record.$submit);)?
                ($record.end_ns, $record.marker_id, [$($record.$submit,)? start_ns][0])
            }};
        }
        let (mut record, name, instant) = (frame.record(), &mut Default::default(), (Some(start_ns), 0, start_ns));
        let ((end_ns, marker_id, cause_ns), detail) = match &mut record {
            Ok(Record::MemoryCopy(copy)) => (aligned!(copy, submit_ns), Detail::Copy(copy)),
            Ok(Record::Allocation(memory)) => (aligned!(memory), Detail::Allocation(memory)),
            Ok(Record::MemoryAdvice(advice)) => (aligned!(advice), Detail::Advice(advice)),
            Ok(Record::Marker(record)) => {
                *name = String::from_utf8_lossy(record.name);
                (aligned!(record), Detail::Marker(Marker { name, record }))
            }
            Ok(Record::Counter(counter)) => {
                counter.start_ns = start_ns;
                (instant, Detail::Counter(counter))
            }
            Ok(Record::Loss(loss)) => (instant, Detail::Loss { source: loss.source, count: loss.count }),
            _ => (instant, Detail::Loss { source: Loss::EVENTS, count: Some(1) }),
        };
        let scope = self.markers.scope(process.index, marker_id, start_ns, cause_ns);
        emit(&Event { marker: scope.as_deref(), ..Event::new(process, start_ns, end_ns, detail) }, &mut self.markers)
    }

    #[inline(never)]
    fn decode_driver(
        &mut self,
        source: &Source,
        frame: Frame,
        emit: &mut impl FnMut(&Event, &mut Markers<'t>) -> Result<()>,
    ) -> Result<()> {
        let start_ns = source.recorded.align(frame.start_ns);
        let Some(mut paired) = Paired::decode(frame.bytes) else { return Ok(()) };
        let align = |span: &mut kfd::smi::Span| {
            (span.start_ns, span.end_ns) = (start_ns, span.end_ns.map(|ns| source.recorded.align(ns)));
            span.end_ns
        };
        let mut foreign_pid = None;
        let (end_ns, detail) = match &mut paired {
            Paired::Migration { migration } => (align(&mut migration.span), Detail::Migration(migration)),
            Paired::PageFault { fault } => (align(&mut fault.span), Detail::PageFault(fault)),
            Paired::QueueEviction { eviction } => (align(&mut eviction.span), Detail::QueueEviction(eviction)),
            Paired::Unmap { unmap } => (Some(start_ns), Detail::Unmap(unmap)),
            Paired::Loss { count } => (Some(start_ns), Detail::Loss { source: Loss::DRIVER, count: *count }),
            Paired::Line { gpu_id, foreign_pid: pid, event } => {
                foreign_pid = *pid;
                (Some(start_ns), Detail::Driver { gpu_id: *gpu_id, event })
            }
        };
        if foreign_pid.is_some() && !self.is_first_to_overhear(source, start_ns, frame) {
            return Ok(());
        }
        emit(&Event { foreign_pid, ..Event::new(source.process, start_ns, end_ns, detail) }, &mut self.markers)
    }

    fn is_first_to_overhear(&mut self, source: &Source, start_ns: u64, line: Frame) -> bool {
        let (last_ns, lines) = &mut self.overheard;
        if std::mem::replace(last_ns, start_ns) != start_ns {
            lines.clear();
        }
        *lines.entry((source.process.clock, line.bytes.into())).or_insert(source.process.index) == source.process.index
    }

    /// A kernel that never ended has no GPU times to judge.
    #[inline(always)]
    fn odd_time(&mut self, process: usize, kernel: &records::Kernel) -> Option<OddTime> {
        let (start_ns, end_ns) = (kernel.start_ns, kernel.end_ns?);
        let queue = (process, kernel.queue_id);
        let (last_start_ns, last_end_ns) = match self.queues.get_mut(&queue) {
            Some(latest) => latest,
            None => self.queues.entry(queue).or_insert((u64::MAX, 0)),
        };
        let odd_time = if end_ns < start_ns {
            Some(OddTime::EndBeforeStart)
        } else if start_ns == *last_start_ns || start_ns == end_ns {
            Some(OddTime::Tie)
        } else {
            (start_ns < *last_end_ns).then_some(OddTime::Overlap)
        };
        (*last_start_ns, *last_end_ns) = (start_ns, end_ns.max(*last_end_ns));
        odd_time
    }
}
