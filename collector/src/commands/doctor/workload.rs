//! The program that the self-check traces: a round trip through the first GPU's memory. It runs in a process of its
//! own, since a broken runtime may crash or hang.

use std::ffi::c_void;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::{env, ptr};

use anyhow::{Context, Result, ensure};
use libloading::Library;

/// Printed once the runtime has loaded, and once it has started.
pub const LOADED: &str = "loaded";
pub const STARTED: &str = "started";
/// What the trace must hold.
pub const COUNTED_FUNCTION: &str = "hsa_signal_store_relaxed";
pub const COUNTED_CALLS: u64 = 1000;
pub const COPIES: u64 = 2;

const RUNTIME: &str = "libhsa-runtime64.so.1";
const BYTES: usize = 1 << 16;
const AGENT_INFO_DEVICE: u32 = 17;
const DEVICE_CPU: u32 = 0;
const DEVICE_GPU: u32 = 1;
const POOL_INFO_SEGMENT: u32 = 0;
const SEGMENT_GLOBAL: u32 = 0;
const CONDITION_EQUAL: u32 = 0;
const WAIT_BLOCKED: u32 = 0;

type Handle = u64;
type Visitor = extern "C" fn(Handle, &mut Vec<Handle>) -> u32;

/// Calls a function of the runtime, given as in C. Without a result type, its status must be success.
macro_rules! hsa {
    ($library:expr, $name:ident($($value:expr => $type:ty),*) -> $result:ty) => {
        // SAFETY: each use gives the signature in the HSA headers, with handles and memory from this runtime.
        unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name).as_bytes())?($($value),*) }
    };
    ($library:expr, $name:ident($($value:expr => $type:ty),*)) => {
        let status = hsa!($library, $name($($value => $type),*) -> u32);
        ensure!(status == 0, "{} returned {status:#x}", stringify!($name));
    };
}

pub fn run(out: &mut dyn Write) -> Result<()> {
    let mut announce = |stage| writeln!(out, "{stage}").and_then(|()| out.flush());
    // The runtime's threads outlive its shutdown, so it is never unloaded.
    let library = ManuallyDrop::new(load()?);
    announce(LOADED)?;
    hsa!(library, hsa_init());
    announce(STARTED)?;

    let mut signal = 0;
    hsa!(library, hsa_signal_create(0 => i64, 0 => u32, ptr::null() => *const Handle, &mut signal => &mut Handle));
    for _ in 0..COUNTED_CALLS {
        hsa!(library, hsa_signal_store_relaxed(signal => Handle, 0 => i64) -> ());
    }
    round_trip(&library, signal)?;
    hsa!(library, hsa_shut_down());
    Ok(())
}

fn load() -> Result<Library> {
    // SAFETY: loading the runtime only runs its constructors, as linking it would.
    let open = |path: PathBuf| unsafe { Library::new(path) };
    let rocm = PathBuf::from(env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    Ok(open(RUNTIME.into()).or_else(|error| open(rocm.join("lib").join(RUNTIME)).map_err(|_| error))?)
}

fn round_trip(library: &Library, signal: Handle) -> Result<()> {
    let (cpu, gpu) = (find_agent(library, DEVICE_CPU)?, find_agent(library, DEVICE_GPU)?);
    let (cpu, gpu) = (cpu.context("the runtime finds no CPU")?, gpu.context("the runtime finds no GPU")?);
    let [sent, device, received] = [cpu, gpu, cpu].map(|owner| allocate(library, owner, gpu));
    let (sent, device, received) = (sent?, device?, received?);
    // SAFETY: both are separate host allocations of this size, which the GPU uses only while we wait.
    let host = |memory: *mut c_void| unsafe { std::slice::from_raw_parts_mut(memory.cast::<u8>(), BYTES) };
    host(sent).iter_mut().zip((1..=251).cycle()).for_each(|(byte, value)| *byte = value);
    host(received).fill(0);

    for (to, to_agent, from, from_agent) in [(device, gpu, sent, cpu), (received, cpu, device, gpu)] {
        hsa!(library, hsa_signal_store_screlease(signal => Handle, 1 => i64) -> ());
        hsa!(library, hsa_amd_memory_async_copy(
            to => *mut c_void, to_agent => Handle, from => *mut c_void, from_agent => Handle, BYTES => usize,
            0 => u32, ptr::null() => *const Handle, signal => Handle
        ));
        while 0
            != hsa!(library, hsa_signal_wait_scacquire(
            signal => Handle, CONDITION_EQUAL => u32, 0 => i64, u64::MAX => u64, WAIT_BLOCKED => u32
        ) -> i64)
        {}
    }
    ensure!(host(sent) == host(received), "data copied to the GPU and back has changed");
    Ok(())
}

extern "C" fn collect(handle: Handle, handles: &mut Vec<Handle>) -> u32 {
    handles.push(handle);
    0
}

fn find_agent(library: &Library, wanted: u32) -> Result<Option<Handle>> {
    let mut agents = Vec::new();
    hsa!(library, hsa_iterate_agents(collect => Visitor, &mut agents => &mut Vec<Handle>));
    for agent in agents {
        let mut device = 0;
        hsa!(library, hsa_agent_get_info(agent => Handle, AGENT_INFO_DEVICE => u32, &mut device => &mut u32));
        if device == wanted {
            return Ok(Some(agent));
        }
    }
    Ok(None)
}

/// Memory of `owner` that `gpu` may use.
fn allocate(library: &Library, owner: Handle, gpu: Handle) -> Result<*mut c_void> {
    let mut pools = Vec::new();
    hsa!(library, hsa_amd_agent_iterate_memory_pools(owner => Handle, collect => Visitor, &mut pools => &mut Vec<Handle>));
    for pool in pools {
        let (mut segment, mut memory) = (0, ptr::null_mut());
        hsa!(library, hsa_amd_memory_pool_get_info(pool => Handle, POOL_INFO_SEGMENT => u32, &mut segment => &mut u32));
        if segment == SEGMENT_GLOBAL {
            hsa!(library, hsa_amd_memory_pool_allocate(
                pool => Handle, BYTES => usize, 0 => u32, &mut memory => &mut *mut c_void
            ));
            hsa!(library, hsa_amd_agents_allow_access(
                1 => u32, &gpu => &Handle, ptr::null() => *const u32, memory => *mut c_void
            ));
            return Ok(memory);
        }
    }
    anyhow::bail!("an agent has no global memory pool")
}
