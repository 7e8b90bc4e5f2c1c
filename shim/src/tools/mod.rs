//! The tool interface.

#![allow(dead_code, unused_variables, reason = "being filled in")]

use hsatrace_format::settings::Domains;
use kfd::smi::{Event, Interval};

use crate::attach::Root;
use crate::hsa::call::Call;

pub fn attach(_root: *mut Root) {}

#[inline]
pub fn around_call(call: Call) -> u64 {
    call.make().result
}

pub fn stop_threads() {}

pub fn thread_ends() {}

pub fn wants(domain: Domains) -> bool {
    false
}

pub fn wants_code_objects() -> bool {
    false
}

pub fn driver_event(event: &Event) {}

pub fn driver_interval(interval: &Interval) {}

pub enum Storage {
    Unknown,
    File(i32),
    Memory { base: u64, bytes: u64 },
}

pub struct CodeObject {
    pub gpu_id: u32,
    pub hsa_agent: u64,
    pub uri: Vec<u8>,
    pub load_base: u64,
    pub load_bytes: u64,
    pub load_delta: i64,
    pub storage: Storage,
    pub kernels: Vec<KernelSymbol>,
}

pub struct KernelSymbol {
    pub id: u64,
    pub name: Vec<u8>,
    pub kernel_object: u64,
    pub kernarg_bytes: u32,
    pub kernarg_alignment: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub sgprs: u32,
    pub vgprs: u32,
    pub accum_vgprs: u32,
    pub entry_offset: i64,
}

pub fn code_object_loaded(executable: u64, object: CodeObject) {}

pub fn executable_unloading(executable: u64) {}

pub struct Ticket(Box<u64>);

impl Ticket {
    pub fn complete(self, start_ns: u64, end_ns: u64) {}
}

pub fn dispatch_submitted(kernel: &hsatrace_format::records::Kernel) -> Option<Ticket> {
    None
}

pub fn copy_submitted(copy: &hsatrace_format::records::MemoryCopy) -> Option<Ticket> {
    None
}

#[derive(Clone, Copy)]
pub enum MemoryCall {
    Allocate = 1,
    VmemAllocate,
    Free,
    VmemFree,
}

pub fn around_memory(call: MemoryCall, gpu_id: u32, address: u64, bytes: u64, make: impl FnOnce() -> u64) {
    make();
}

#[derive(Clone, Copy)]
pub enum MarkerCall {
    Mark,
    Push,
    Pop,
    Start,
    Stop,
    GetThreadId,
    Pause,
    Resume,
    NameOsThread,
    NameHsaAgent,
    NameHipDevice,
    NameHipStream,
}

/// # Safety
/// `arguments` are the program's arguments to the call, then zeros.
pub unsafe fn around_marker(call: MarkerCall, arguments: [u64; 2], make: impl FnOnce() -> u64) -> u64 {
    make()
}
