//! The tool interface.

use crate::attach::Root;
use crate::hsa::call::Call;

pub fn attach(_root: *mut Root) {}

#[inline]
pub fn around_call(call: Call) -> u64 {
    call.make().result
}

pub fn stop_threads() {}
