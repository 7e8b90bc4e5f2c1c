//! GPU work.

pub fn attach() {}

pub fn detach() {}

pub fn stop_threads() {}
