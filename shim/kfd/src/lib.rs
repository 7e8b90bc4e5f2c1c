//! The amdkfd driver: its ioctls, topology, SMI events and counters.
//!
//! Everything goes through libc, never a raw system call, so a preloaded stand-in can answer.

pub mod smi;
