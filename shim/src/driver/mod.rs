//! The drain thread.

pub fn start() {}

pub fn stop() {}

pub fn flush() {}
