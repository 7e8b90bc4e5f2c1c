//! Hands the runtime's function table to the tools that wrap it themselves.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};

use super::ToolData;
use super::registry::Registry;
use crate::attach::Root;
use crate::hsa::{self, function::HSA_SYSTEM_GET_INFO};

pub const HSA_TABLE: u32 = 1;
/// By the number of the table's bit.
pub const TABLE_NAMES: &[&str] = &[
    "HSA",
    "HIP (runtime)",
    "HIP (compiler)",
    "MARKER (ROCTx)",
    "MARKER (ROCTx Control)",
    "MARKER (ROCTx Name)",
    "RCCL",
    "rocDecode",
    "rocJPEG",
];

/// Takes the table's bit, the runtime's version, how often it has started before, the tables, their number and data.
pub type TableCallback = unsafe extern "C-unwind" fn(u32, u64, u64, *mut *mut c_void, u64, *mut c_void);

pub static CALLBACKS: Registry<(TableCallback, ToolData), 0> = Registry::new();

/// Our wrappers are in the table by now, so a tool's go in front of them.
pub fn offer(root: *mut Root) {
    static STARTS: AtomicU64 = AtomicU64::new(0);
    let instance = STARTS.fetch_add(1, Ordering::Relaxed);
    for &(callback, data) in CALLBACKS.iter() {
        // SAFETY: the tool gave this function and its data for the purpose.
        unsafe { callback(HSA_TABLE, runtime_version(), instance, &mut root.cast(), 1, data.0) };
    }
}

fn runtime_version() -> u64 {
    type GetInfo = unsafe extern "C-unwind" fn(u32, *mut u16) -> u32;
    let Some(get_info) = hsa::real(HSA_SYSTEM_GET_INFO) else { return 0 };
    let [major, minor] = [0, 1].map(|attribute| {
        let mut value = 0;
        // SAFETY: the function has this type, and attributes 0 and 1 are the two 16-bit parts of the version.
        unsafe { std::mem::transmute::<*mut (), GetInfo>(get_info)(attribute, &mut value) };
        u64::from(value)
    });
    major * 10_000 + minor * 100
}
