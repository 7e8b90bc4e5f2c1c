//! `SIMKFD_FAIL`: a driver that fails the tracer while the runtime goes on working.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::str::FromStr;

use crate::abi::Outcome;
use crate::process;

#[derive(Clone, Copy, PartialEq)]
pub enum Failure {
    NoDevice,
    NoPermission,
    NoSmi,
    /// Interface 1.2, from before SMI events.
    OldDriver,
}

impl FromStr for Failure {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "no-device" => Ok(Self::NoDevice),
            "no-permission" => Ok(Self::NoPermission),
            "no-smi" => Ok(Self::NoSmi),
            "old-driver" => Ok(Self::OldDriver),
            _ => Err("expected no-device, no-permission, no-smi or old-driver"),
        }
    }
}

/// The failure that the caller of the current hook should meet.
pub fn for_caller() -> Option<Failure> {
    process::current().settings.failure.filter(|_| !called_by_runtime())
}

/// Whether the caller may open `/dev/kfd`.
pub fn device_access() -> Outcome {
    match for_caller() {
        Some(Failure::NoDevice) => Err(libc::ENOENT),
        Some(Failure::NoPermission) => Err(libc::EACCES),
        _ => Ok(()),
    }
}

fn called_by_runtime() -> bool {
    let mut frames = [null_mut(); 32];
    // SAFETY: the length is that of `frames`.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let mut libraries = frames[..depth as usize].iter().filter_map(|&at| library_at(at));
    let caller = libraries.find(|name| !name.starts_with("libsimkfd"));
    caller.is_some_and(|name| name.starts_with("libhsa-runtime64") || name.starts_with("libhsakmt"))
}

fn library_at(address: *mut c_void) -> Option<String> {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` has filled `found`, whose name lives as long as the library.
    let path = unsafe {
        if libc::dladdr(address, found.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(found.assume_init().dli_fname)
    };
    path.to_string_lossy().rsplit('/').next().map(str::to_owned)
}
