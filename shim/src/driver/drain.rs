//! The thread that empties the driver's FIFOs. They hold some twenty lines and overflow silently, so it only reads
//! and stores; the collector parses.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use hsatrace_format::records::{DriverRead, Loss};
use hsatrace_format::settings::Domains;
use kfd::identity;
use kfd::smi::{self, READ_SIZE};

use super::control::Control;
use super::descriptors::Descriptor;
use super::feed::Feed;
use crate::guest::clock_ns;
use crate::{record, session};

/// One read empties a FIFO, so only events that keep coming can use up the rounds of a last drain.
const FINAL_ROUNDS: usize = 256;
/// Where the program can close the alarm, requests are also looked for this often.
const SHARED_TABLE_POLL_MS: i32 = 20;

/// `poll` keeps failing in a program that lowers its descriptor limit to none. The streams are then read this often.
const WITHOUT_POLL: Duration = Duration::from_millis(1);

/// One GPU's events.
pub struct Stream {
    pub gpu_id: u32,
    pub descriptor: Descriptor,
}

/// An ordinary thread can take longer to wake than a FIFO takes to fill, so in a storm of events it stays awake.
#[derive(Default)]
struct Storm {
    close_reads: u32,
    last_read_ns: u64,
}

impl Storm {
    const GAP_NS: u64 = 200_000;
    const READS: u32 = 8;

    fn count_read(&mut self) {
        let now_ns = clock_ns(libc::CLOCK_MONOTONIC);
        let is_close = now_ns - self.last_read_ns < Self::GAP_NS;
        *self =
            Self { close_reads: if is_close { self.close_reads.saturating_add(1) } else { 0 }, last_read_ns: now_ns };
    }

    fn is_raging(&self) -> bool {
        self.close_reads >= Self::READS && clock_ns(libc::CLOCK_MONOTONIC) - self.last_read_ns < Self::GAP_NS
    }
}

pub struct Drain {
    streams: Vec<Stream>,
    feed: Option<Feed>,
    alarm: Descriptor,
    /// One for each stream, then the alarm's. `poll` skips those whose descriptor has been made negative.
    watches: Vec<libc::pollfd>,
    control: Arc<Control>,
    buffer: Box<[u8; READ_SIZE]>,
    is_traced: bool,
    /// In a container, the sampler needs the pid from one event to find the process's counters.
    needs_host_pid: bool,
}

impl Drain {
    pub fn new(streams: Vec<Stream>, feed: Option<Feed>, alarm: Descriptor, control: Arc<Control>) -> Self {
        let watch = |descriptor: Descriptor| libc::pollfd { fd: descriptor.number(), events: libc::POLLIN, revents: 0 };
        Self {
            watches: streams.iter().map(|stream| stream.descriptor).chain([alarm]).map(watch).collect(),
            streams,
            feed,
            alarm,
            control,
            buffer: Box::new([0; READ_SIZE]),
            is_traced: session::traces(Domains::KFD),
            needs_host_pid: !identity::has_host_pid() && !identity::is_privileged(),
        }
    }

    pub fn run(mut self) {
        // The way to tools may spin on a thread of ordinary priority, which this one must then not starve.
        let is_real_time = self.feed.is_none() && ask_for_real_time();
        if !is_real_time {
            ask_for_short_turns();
        }
        let idle_timeout_ms = if self.alarm.is_shared() { SHARED_TABLE_POLL_MS } else { -1 };
        let mut storm = Storm::default();
        loop {
            let timeout_ms = if !is_real_time && storm.is_raging() { 0 } else { idle_timeout_ms };
            // SAFETY: the pointer and the count are those of the vector.
            let ready = unsafe { libc::poll(self.watches.as_mut_ptr(), self.watches.len() as _, timeout_ms) };
            if ready < 0 {
                std::thread::sleep(WITHOUT_POLL);
            }
            for index in 0..self.streams.len() {
                if (ready < 0 || self.watches[index].revents != 0) && self.read(index) {
                    storm.count_read();
                }
            }
            let may_be_asked = ready <= 0 || self.watches[self.streams.len()].revents != 0;
            if may_be_asked && !self.serve_request() {
                return;
            }
        }
    }

    /// Returns false when it is time to stop.
    fn serve_request(&mut self) -> bool {
        match self.alarm.get() {
            // SAFETY: the descriptor is our eventfd, and the place is valid.
            Some(alarm) => _ = unsafe { libc::eventfd_read(alarm.as_raw_fd(), &mut 0) },
            None => self.watches[self.streams.len()].fd = -1,
        }
        let request = self.control.get();
        if request.asked > request.drained {
            for _ in 0..FINAL_ROUNDS {
                if !self.read_all() {
                    break;
                }
            }
            self.control.update(|progress| progress.drained = request.asked);
        }
        !request.is_stopping
    }

    /// Returns whether any stream held anything.
    fn read_all(&mut self) -> bool {
        (0..self.streams.len()).fold(false, |found, index| self.read(index) | found)
    }

    fn read(&mut self, index: usize) -> bool {
        if self.watches[index].fd < 0 {
            return false;
        }
        let Stream { gpu_id, descriptor } = self.streams[index];
        let bytes = match descriptor.get().map(|stream| smi::read(stream, &mut self.buffer)) {
            Some(Ok([])) => return false,
            Some(Ok(bytes)) => bytes,
            Some(Err(error)) => return self.give_up(index, &format!("its stream failed: {error}")),
            None => return self.give_up(index, "the program closed its stream's descriptor"),
        };
        if self.is_traced {
            record::emit(&DriverRead { start_ns: clock_ns(libc::CLOCK_BOOTTIME), gpu_id, bytes });
        }
        if let Some(feed) = &mut self.feed {
            feed.take(index, bytes);
        }
        if self.needs_host_pid
            && let Some(pid) = bytes.split(|&byte| byte == b'\n').find_map(|line| smi::parse(line).pid())
        {
            identity::learn_pid_from_event(pid);
            self.needs_host_pid = false;
        }
        true
    }

    #[cold]
    fn give_up(&mut self, index: usize, cause: &str) -> bool {
        self.watches[index].fd = -1;
        let gpu_id = self.streams[index].gpu_id;
        record::notice("kfd", &format!("later driver events of GPU {gpu_id} are not recorded: {cause}"));
        record::emit_always(&Loss { start_ns: record::now_ns(), source: "kfd", count: None });
        false
    }
}

/// A FIFO can fill sooner than an ordinary thread gets its turn. Most users may not have this, and go without.
fn ask_for_real_time() -> bool {
    // SAFETY: the parameter is valid, and only the calling thread is affected.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &libc::sched_param { sched_priority: 1 }) == 0 }
}

/// From Linux 6.12, any thread may trade the length of its turns for getting them sooner. Older kernels ignore this.
fn ask_for_short_turns() {
    const SHORTEST_TURN_NS: u64 = 100_000;
    let bytes = size_of::<libc::sched_attr>();
    // SAFETY: the attributes are plain data of the size given, and only the calling thread is affected.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, bytes, 0) == 0 {
            attributes.sched_runtime = SHORTEST_TURN_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
