//! The thread that empties the driver's FIFOs. They hold some twenty lines and overflow silently, so it only reads
//! and stores; the collector parses.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kfd::smi::READ_SIZE;

use super::control::Control;
use super::descriptors::Descriptor;
use super::reader::{Buffer, Reader};
use super::scheduling;
use super::standby::Standby;

/// One read empties a FIFO, so only events that keep coming can use up the rounds of a last drain.
const FINAL_ROUNDS: usize = 256;
/// Where the program can close the alarm, requests are also looked for this often.
const SHARED_TABLE_POLL_MS: i32 = 20;
/// The standby stays on duty for this long after a storm.
const LULL_MS: i32 = 5;

/// `poll` keeps failing in a program that lowers its descriptor limit to none. The streams are then read this often.
const WITHOUT_POLL: Duration = Duration::from_millis(1);

/// Events that come fast enough to fill a FIFO while a thread is away.
#[derive(Default)]
struct Storm {
    close_reads: u32,
    last_read: Option<Instant>,
    /// When it last raged.
    last_seen: Option<Instant>,
}

impl Storm {
    const GAP: Duration = Duration::from_micros(200);
    const READS: u32 = 8;
    /// Half of the smaller FIFO. One read of this much is a storm.
    const BYTES: usize = 512;

    /// Returns whether it rages.
    fn count_read(&mut self, bytes: usize) -> bool {
        let now = Instant::now();
        let is_close = self.last_read.replace(now).is_some_and(|last| now - last < Self::GAP);
        self.close_reads = if is_close { self.close_reads.saturating_add(1) } else { 0 };
        let rages = self.close_reads >= Self::READS || bytes >= Self::BYTES;
        self.last_seen = if rages { Some(now) } else { self.last_seen };
        rages
    }

    fn has_raged_within(&self, time: Duration) -> bool {
        self.last_seen.is_some_and(|seen| seen.elapsed() < time)
    }
}

pub struct Drain {
    reader: Arc<Reader>,
    alarm: Descriptor,
    /// One for each stream, then the alarm's. `poll` skips those whose descriptor has been made negative.
    watches: Vec<libc::pollfd>,
    control: Arc<Control>,
    buffer: Box<Buffer>,
}

impl Drain {
    pub fn new(reader: Reader, alarm: Descriptor, control: Arc<Control>) -> Self {
        let watch = |descriptor: Descriptor| libc::pollfd { fd: descriptor.number(), events: libc::POLLIN, revents: 0 };
        let watches = reader.streams.iter().map(|stream| stream.descriptor).chain([alarm]).map(watch).collect();
        Self { reader: reader.into(), alarm, watches, control, buffer: Box::new([0; READ_SIZE]) }
    }

    pub fn run(mut self) {
        // The way to tools may spin on a thread of ordinary priority, which this one must then not starve.
        let is_real_time = !self.reader.feeds_tools() && scheduling::ask_for_real_time();
        if !is_real_time {
            scheduling::ask_for_short_turns();
        }
        let (standby, mut storm) = (Standby::start(self.reader.clone()), Storm::default());
        let idle_timeout_ms = if self.alarm.is_shared() { SHARED_TABLE_POLL_MS } else { -1 };
        let streams = self.reader.streams.len();
        self.control.update(|progress| progress.is_drain_ready = true);
        loop {
            if !storm.has_raged_within(Duration::from_millis(LULL_MS as u64)) {
                standby.stand_down();
            }
            let timeout_ms = match standby.is_on_duty() {
                // An ordinary thread can take longer to wake than a FIFO takes to fill.
                true if !is_real_time && storm.has_raged_within(Storm::GAP) => 0,
                true => LULL_MS,
                false => idle_timeout_ms,
            };
            // SAFETY: the pointer and the count are those of the vector.
            let ready = unsafe { libc::poll(self.watches.as_mut_ptr(), self.watches.len() as _, timeout_ms) };
            if ready < 0 {
                std::thread::sleep(WITHOUT_POLL);
            }
            for (index, watch) in self.watches[..streams].iter_mut().enumerate() {
                let bytes = if ready < 0 || watch.revents != 0 { self.reader.read(index, &mut self.buffer) } else { 0 };
                if bytes > 0 && storm.count_read(bytes) {
                    standby.summon();
                }
                if self.reader.has_failed(index) {
                    watch.fd = -1;
                }
            }
            let may_be_asked = ready <= 0 || self.watches[streams].revents != 0;
            if may_be_asked && !self.serve_request(&standby) {
                return;
            }
        }
    }

    /// Returns false when it is time to stop.
    fn serve_request(&mut self, standby: &Standby) -> bool {
        match self.alarm.get() {
            // SAFETY: the descriptor is our eventfd, and the place is valid.
            Some(alarm) => _ = unsafe { libc::eventfd_read(alarm.as_raw_fd(), &mut 0) },
            None => self.watches[self.reader.streams.len()].fd = -1,
        }
        let request = self.control.get();
        if request.asked > request.drained {
            for _ in 0..FINAL_ROUNDS {
                if self.reader.read_all(&mut self.buffer) == 0 {
                    break;
                }
            }
            standby.wait_until_stored();
            self.control.update(|progress| progress.drained = request.asked);
        }
        !request.is_stopping
    }
}
