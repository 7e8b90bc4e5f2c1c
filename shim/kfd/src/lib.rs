//! The amdkfd driver: ioctls, topology, SMI events and counters.
