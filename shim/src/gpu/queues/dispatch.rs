//! One kernel, from its packet to its times.
//!
//! The GPU writes a kernel's times into its completion signal, so each gets a signal of ours. If the program gave
//! one too, a barrier packet follows and completes that on the GPU, in order and with no help from the host.

use hsatrace_format::records::Kernel;
use hsatrace_format::settings::Domains;

use crate::gpu::api::{self, Handle, Times, call};
use crate::gpu::packet::Packet;
use crate::gpu::signals::{self, Signal};
use crate::gpu::state::Ids;
use crate::gpu::{Origin, count_lost, is_recorded, symbols, tickets, times};
use crate::record::{self, Pending};
use crate::tools::Ticket;

static IDS: Ids = Ids::new();

/// Where a queue's kernels run.
#[derive(Clone, Copy, Default)]
pub struct Target {
    pub queue_id: u64,
    pub gpu_id: u32,
    pub agent: Handle,
}

/// A kernel that is about to be submitted.
pub struct Launch {
    pub event: Kernel,
    pub ticket: Option<Ticket>,
    agent: Handle,
}

impl Launch {
    pub fn new(packet: &Packet, target: Target, origin: Origin) -> Self {
        let Origin { tid, correlation_id, external_id, marker_id } = origin;
        let symbol_id = symbols::define(packet.kernel_object);
        let submit_ns = record::now_ns();
        let event = Kernel {
            start_ns: submit_ns,
            end_ns: None,
            id: IDS.next(),
            submit_ns,
            symbol_id,
            gpu_id: target.gpu_id,
            queue_id: target.queue_id,
            grid: packet.grid,
            workgroup: packet.workgroup.map(u32::from),
            lds_bytes: packet.lds_bytes,
            scratch_bytes: packet.scratch_bytes,
            tid,
            correlation_id,
            external_id,
            marker_id,
            host_timed: false,
        };
        Self { event, ticket: None, agent: target.agent }
    }
}

pub struct Dispatch {
    launch: Launch,
    /// None if only a tool wants the kernel.
    pending: Option<Pending>,
    /// The program's signal, or null.
    replaced: Handle,
    pub signal: Signal,
    pub waits_for_earlier: bool,
}

impl Dispatch {
    /// None if the packet is to pass as it is.
    pub fn begin(launch: Launch, packet: &Packet) -> Option<Self> {
        let is_recorded = is_recorded(Domains::KERNEL);
        if !is_recorded && launch.ticket.is_none() {
            return None;
        }
        let Some(signal) = signals::take() else {
            tickets::hand_in(launch.ticket, None);
            return count_lost();
        };
        if packet.completion != 0 {
            times::expect(packet.completion, signal.handle());
        }
        let pending = is_recorded.then(|| Pending::begin(&launch.event));
        Some(Self {
            launch,
            pending,
            replaced: packet.completion,
            signal,
            waits_for_earlier: packet.waits_for_earlier(),
        })
    }

    pub fn id(&self) -> u64 {
        self.launch.event.id
    }

    /// Whether a barrier follows. No later packet of the queue starts until this kernel has finished.
    pub fn is_relayed(&self) -> bool {
        self.replaced != 0
    }

    /// Appends what the GPU gets in place of the program's packet.
    pub fn rewrite(&self, packet: &Packet, packets: &mut Vec<Packet>) {
        let mut timed = *packet;
        timed.completion = self.signal.handle();
        packets.push(timed);
        packets.extend(self.is_relayed().then(|| packet.relay(self.signal.handle())));
    }

    pub fn finish(mut self) {
        let (agent, signal, event) = (self.launch.agent, self.signal.handle(), &mut self.launch.event);
        // SAFETY: the agent and the signal exist, and the place is for `Times`.
        let read = |times: *mut _| unsafe { call!(HSA_AMD_PROFILING_GET_DISPATCH_TIME(agent, signal, times as _)) };
        let device_times = self.signal.has_times().then(|| api::info::<Times>(read)).flatten();
        let times = device_times.unwrap_or_else(|| Times { start_ns: event.submit_ns, end_ns: record::now_ns() });
        (event.start_ns, event.end_ns, event.host_timed) = (times.start_ns, Some(times.end_ns), device_times.is_none());
        if self.is_relayed() {
            times::provide(self.replaced, signal, times);
        }
        self.report(Some(times));
    }

    pub fn abandon(self) -> Signal {
        let signal = self.signal;
        self.report(None);
        signal
    }

    fn report(self, times: Option<Times>) {
        if self.pending.is_some() {
            record::emit_always(&self.launch.event);
        }
        tickets::hand_in(self.launch.ticket, times);
    }
}
