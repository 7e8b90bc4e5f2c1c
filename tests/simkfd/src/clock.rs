//! The host's clocks and the GPU's.

/// The GPU counts at 25 MHz from an epoch of its own, so that tick conversion is really exercised.
pub const GPU_TICK_NS: u64 = 40;
const GPU_EPOCH_TICKS: u64 = 7_000_000_000;

pub fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn now() -> u64 {
    read(libc::CLOCK_BOOTTIME)
}

pub fn gpu_ticks(ns: u64) -> u64 {
    ns / GPU_TICK_NS + GPU_EPOCH_TICKS
}
