//! Our side of one queue: its packets on the way in, and its kernels until they finish.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use hsatrace_format::records;

use super::backlog::Backlog;
use super::dispatch::{Dispatch, Launch, Target};
use super::producers::Claims;
use super::{Place, handler, hazards};
use crate::gpu::agents::Agent;
use crate::gpu::api::{Queue, SUCCESS, call};
use crate::gpu::completion::{self, Outlook, Reach};
use crate::gpu::packet::Packet;
use crate::gpu::signals::{self, Signal};
use crate::gpu::state::{Ids, lock};
use crate::gpu::times;
use crate::guest::fork::{PerProcess, generation};
use crate::record;

/// How many unfinished kernels a pass over the oldest looks at.
const OLDEST: usize = 256;

/// The head of a list that only grows, so that any thread can walk it with no lock. Closed channels are used again.
static FIRST: PerProcess<OnceLock<&'static Channel>> = PerProcess::new();
/// How many signals are being watched, in all channels.
static WATCHED: AtomicUsize = AtomicUsize::new(0);
static QUEUE_IDS: Ids = Ids::new();

#[derive(Default)]
pub struct Channel {
    next: OnceLock<&'static Channel>,
    generation: u64,
    is_open: AtomicBool,
    queue: AtomicPtr<Queue>,
    /// The signals, or 0, of the oldest kernel and of the oldest that the program has a signal for. No later kernel
    /// can be seen to finish before one of these has.
    watched: [AtomicU64; 2],
    /// The lock that launches take. Collecting holds it only for moments.
    intake: Mutex<Intake>,
    running: Mutex<Running>,
    pub claims: Mutex<Claims>,
}

#[derive(Default)]
struct Intake {
    launched: VecDeque<Dispatch>,
    rewritten: Vec<Packet>,
    backlog: Option<Backlog>,
}

#[derive(Default)]
struct Running {
    dispatches: VecDeque<Dispatch>,
    /// A relay barrier reads its kernel's signal, so that signal is in use until a later kernel has finished.
    relayed: Option<(u64, Signal)>,
}

#[inline]
pub fn all() -> impl Iterator<Item = &'static Channel> {
    std::iter::successors(FIRST.get().and_then(OnceLock::get).copied(), |channel| channel.next.get().copied())
}

#[inline]
pub fn of(queue: *mut Queue) -> Option<&'static Channel> {
    all().find(|channel| channel.queue.load(Ordering::Acquire) == queue).filter(|_| !queue.is_null())
}

/// Registers our handler with a queue, if it is an intercept queue.
///
/// # Safety
/// The queue exists, and nothing has been submitted to it.
pub unsafe fn open(queue: *mut Queue, gpu: &Agent, place: Place) -> Option<()> {
    let channel = claim();
    let data = std::ptr::from_ref(channel).cast_mut().cast();
    // SAFETY: by the caller's word; the handler expects a channel, and channels are never freed.
    let (packets, backlog) = unsafe {
        if call!(HSA_AMD_QUEUE_INTERCEPT_REGISTER(queue, handler::handle_packets, data)) != SUCCESS {
            channel.is_open.store(false, Ordering::Release);
            return None;
        }
        call!(HSA_AMD_PROFILING_SET_PROFILER_ENABLED(queue, 1));
        ((*queue).packets, Backlog::where_needed(queue, place))
    };
    let (id, address) = (QUEUE_IDS.next(), queue as u64);
    record::define(&records::Queue { start_ns: record::now_ns(), id, gpu_id: gpu.gpu_id, address, packets });
    hazards::warn_of(packets, place);
    *lock(&channel.claims) = Claims::new(Target { queue_id: id, gpu_id: gpu.gpu_id, agent: gpu.handle }, packets);
    *lock(&channel.intake) = Intake { backlog, ..Intake::default() };
    channel.queue.store(queue, Ordering::Release);
    Some(())
}

#[inline]
pub fn any_watched() -> bool {
    WATCHED.load(Ordering::Acquire) != 0
}

fn watch(place: &AtomicU64, signal: u64) {
    match (place.swap(signal, Ordering::Release), signal) {
        (0, 1..) => _ = WATCHED.fetch_add(1, Ordering::Release),
        (1.., 0) => _ = WATCHED.fetch_sub(1, Ordering::Release),
        _ => {}
    }
}

fn claim() -> &'static Channel {
    let mut link = FIRST.get_or_init(OnceLock::new);
    loop {
        let channel =
            *link.get_or_init(|| Box::leak(Box::new(Channel { generation: generation(), ..Channel::default() })));
        if !channel.is_open.swap(true, Ordering::Acquire) {
            return channel;
        }
        link = &channel.next;
    }
}

impl Channel {
    pub fn is_inherited(&self) -> bool {
        self.generation != generation()
    }

    /// Rewrites and submits packets. `launches` has an entry for each; `write` is called at most once.
    pub fn take_in(
        &self,
        packets: &[Packet],
        first_index: u64,
        launches: impl Iterator<Item = Option<Launch>>,
        write: impl FnOnce(&[Packet]),
    ) {
        let mut intake = lock(&self.intake);
        let Intake { launched, rewritten, backlog } = &mut *intake;
        rewritten.clear();
        for (packet, launch) in packets.iter().zip(launches) {
            let Some(dispatch) = launch.and_then(|launch| Dispatch::begin(launch, packet)) else {
                times::forget(packet.completion);
                rewritten.push(*packet);
                continue;
            };
            dispatch.rewrite(packet, rewritten);
            for watched in &self.watched[..if dispatch.is_relayed() { 2 } else { 1 }] {
                if watched.load(Ordering::Relaxed) == 0 {
                    watch(watched, dispatch.signal.handle());
                }
            }
            launched.push_back(dispatch);
        }
        let is_backed_up = match backlog {
            Some(backlog) => backlog.submit(rewritten, first_index),
            None => {
                write(rewritten);
                false
            }
        };
        if is_backed_up || !launched.is_empty() {
            drop(intake);
            completion::expect(if is_backed_up { Outlook::Urgent } else { Outlook::Busy });
        }
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        // SAFETY: our signals exist until the runtime shuts down, and none is watched by then.
        let signal = |watched: &AtomicU64| unsafe { Signal::new(watched.load(Ordering::Acquire)) };
        self.watched.iter().filter_map(signal).any(Signal::is_complete)
    }

    /// Records the kernels that have finished.
    pub fn collect(&self, reach: Reach) -> Outlook {
        let mut running = lock(&self.running);
        running.dispatches.append(&mut lock(&self.intake).launched);
        let idle_signals = running.finish(reach);

        let mut intake = lock(&self.intake);
        let left = || running.dispatches.iter().chain(&intake.launched).take(OLDEST);
        for (watched, dispatch) in self.watched.iter().zip([left().next(), left().find(|left| left.is_relayed())]) {
            watch(watched, dispatch.map_or(0, |dispatch| dispatch.signal.handle()));
        }
        let outlook = if left().next().is_some() { Outlook::Busy } else { Outlook::Idle };
        let is_backed_up = intake.backlog.as_mut().and_then(Backlog::drain).is_some();
        drop(intake);
        signals::give_back(&idle_signals);
        if is_backed_up { Outlook::Urgent } else { outlook }
    }

    /// The index of the program's first packet that has yet to reach the hardware's ring, if we hold any back.
    pub fn first_held_back(&self) -> Option<u64> {
        lock(&self.intake).backlog.as_mut()?.drain()
    }

    /// The queue is about to go, and its address may at once be another's.
    pub fn detach_from_queue(&self) {
        self.queue.store(null_mut(), Ordering::Release);
        if let Some(backlog) = &mut lock(&self.intake).backlog {
            backlog.discard();
        }
    }

    /// The queue has gone, so what has not finished never will.
    pub fn close(&self) {
        self.collect(Reach::All);
        signals::give_back(&self.abandon());
    }

    /// Records the kernels that are left as unfinished, and returns their signals.
    pub fn abandon(&self) -> Vec<Signal> {
        let mut running = lock(&self.running);
        let Running { dispatches, relayed } = std::mem::take(&mut *running);
        let launched = std::mem::take(&mut *lock(&self.intake)).launched;
        self.watched.iter().for_each(|watched| watch(watched, 0));
        let unfinished = dispatches.into_iter().chain(launched).map(Dispatch::abandon);
        let signals = unfinished.chain(relayed.map(|(_, signal)| signal)).collect();
        self.is_open.store(false, Ordering::Release);
        signals
    }
}

impl Running {
    /// Returns the signals that can be used again.
    fn finish(&mut self, reach: Reach) -> Vec<Signal> {
        let mut idle_signals = Vec::new();
        let mut index = 0;
        while let Some(dispatch) = self.dispatches.get(index) {
            if !dispatch.signal.is_complete() {
                let holds_up_the_rest = dispatch.is_relayed() || (index > 0 && dispatch.waits_for_earlier);
                index += 1;
                if holds_up_the_rest || (index == OLDEST && reach == Reach::Oldest) {
                    break;
                }
            } else if let Some(dispatch) = self.dispatches.remove(index) {
                let (id, signal) = (dispatch.id(), dispatch.signal);
                idle_signals.extend(self.relayed.take_if(|(earlier, _)| *earlier < id).map(|(_, signal)| signal));
                if dispatch.is_relayed() {
                    self.relayed = Some((id, signal));
                } else {
                    idle_signals.push(signal);
                }
                dispatch.finish();
            }
        }
        idle_signals
    }
}
