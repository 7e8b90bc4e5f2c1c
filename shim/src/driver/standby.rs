//! A second thread for storms of events. The drain thread can lose its core, to another task or to a hypervisor, or wait
//! for the disk, for longer than a FIFO takes to fill. This one looks from another core, and reads if that has not.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kfd::smi::READ_SIZE;

use super::reader::Reader;
use super::scheduling;
use crate::guest::{self, threads};

/// With the lateness of a timer, and [`OVERDUE_NS`], this is still less than twenty lines take at 50,000 a second.
const LOOK_EVERY: Duration = Duration::from_micros(100);
const OVERDUE_NS: u64 = 50_000;

/// Dropping it ends the thread.
pub struct Standby {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    is_on_duty: AtomicBool,
    is_dismissed: AtomicBool,
    drain_core: AtomicI32,
    /// Held while the thread may have read lines that it has not stored.
    reading: Mutex<()>,
}

impl Standby {
    /// To be called on the drain thread, whose scheduling and descriptors it inherits. That copes without it.
    pub fn start(reader: Arc<Reader>) -> Self {
        let shared = Arc::<Shared>::default();
        let (theirs, drain_tid) = (shared.clone(), guest::tid());
        let thread = threads::spawn("hsatrace-spare", move || theirs.serve(&reader, drain_tid));
        Self { shared, thread: thread.ok() }
    }

    pub fn is_on_duty(&self) -> bool {
        self.shared.is_on_duty.load(Relaxed)
    }

    /// Keeps it on duty, and off the calling thread's core.
    pub fn summon(&self) {
        self.shared.drain_core.store(scheduling::current_core(), Relaxed);
        if !self.is_on_duty() {
            self.shared.is_on_duty.store(true, Relaxed);
            self.thread.iter().for_each(|thread| thread.thread().unpark());
        }
    }

    pub fn stand_down(&self) {
        self.shared.is_on_duty.store(false, Relaxed);
    }

    /// Returns once all that it has read is stored.
    pub fn wait_until_stored(&self) {
        drop(self.shared.lock_reading());
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        self.shared.is_dismissed.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn serve(&self, reader: &Reader, drain_tid: u32) {
        let (mut buffer, mut avoided_core) = (Box::new([0; READ_SIZE]), None);
        while !self.is_dismissed.load(Relaxed) {
            if !self.is_on_duty.load(Relaxed) {
                thread::park();
                continue;
            }
            if reader.idle_ns() > OVERDUE_NS {
                let _reading = self.lock_reading();
                reader.read_all(&mut buffer);
            }
            let drain_core = self.drain_core.load(Relaxed);
            if drain_core == scheduling::current_core() && avoided_core.replace(drain_core) != Some(drain_core) {
                scheduling::keep_off(drain_core, drain_tid);
            }
            thread::park_timeout(LOOK_EVERY);
        }
    }

    fn lock_reading(&self) -> MutexGuard<'_, ()> {
        self.reading.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
