//! What can go wrong with an intercept queue that we cannot prevent.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Place;
use crate::gpu::api::{self, call};
use crate::guest::objects::{self, Object};
use crate::hsa::{self, function};
use crate::{guest, record};

const INFO_BUILD_VERSION: u32 = 0x200;
/// ROCr 7.2 copies pending packets that wrap the ring into a buffer of this many, however many they are.
const SAFE_PACKETS: u32 = 256;

pub fn another_tool_makes_queues() -> bool {
    let creator = hsa::real(function::HSA_QUEUE_CREATE).and_then(|create| Object::at(create));
    creator.is_some_and(|creator| Some(&creator) != runtime_of(&creator).as_ref())
}

/// The runtime that an object is, or links.
fn runtime_of(object: &Object) -> Option<Object> {
    Object::at(objects::symbol_in(&object.path, c"hsa_queue_create")?)
}

/// Says each thing once.
pub fn warn_of(packets: u32, place: Place) {
    static CHECKED_RELEASE: AtomicBool = AtomicBool::new(false);
    static TOLD_OF_TOOL: AtomicBool = AtomicBool::new(false);
    if packets > SAFE_PACKETS && !CHECKED_RELEASE.swap(true, Ordering::Relaxed) && is_7_2(&build(), &file_name()) {
        let message = "ROCm 7.2's runtime can corrupt the heap when over 256 packets are pending on a queue whose \
                       kernels are traced; if the program crashes, leave `kernel` out of --trace or HSATRACE_TRACE";
        guest::warn(message);
        record::notice("kernel", message);
    }
    if place == Place::AboveAnother && !TOLD_OF_TOOL.swap(true, Ordering::Relaxed) {
        let effect = "while it times kernels too, those here may seem to take no time";
        record::notice("kernel", &format!("another tool intercepts the queues: {effect}"));
    }
}

fn build() -> String {
    // SAFETY: the attribute is a pointer to a static C string.
    unsafe {
        let text = api::info::<usize>(|value| call!(HSA_SYSTEM_GET_INFO(INFO_BUILD_VERSION, value)));
        let text = text.filter(|&text| text != 0).map(|text| CStr::from_ptr(text as *const c_char));
        text.unwrap_or_default().to_string_lossy().into_owned()
    }
}

fn file_name() -> String {
    let runtime = objects::real_symbol(c"hsa_init", std::ptr::null()).and_then(|init| Object::at(init));
    let path = runtime.and_then(|runtime| std::fs::canonicalize(OsStr::from_bytes(runtime.path.to_bytes())).ok());
    path.unwrap_or_default().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The runtime's own version is 1.18 for several ROCm releases. AMD's packages put the release in the file's name,
/// and their build jobs put it in the build string, which survives a wheel's renaming.
fn is_7_2(build: &str, file_name: &str) -> bool {
    let release = file_name.rsplit('.').next().and_then(|last| last.parse::<u32>().ok());
    release.is_some_and(|release| release / 100 == 702)
        || build.split('-').any(|part| part == "7.2" || part.starts_with("7.2."))
}

#[cfg(test)]
mod tests {
    use super::is_7_2;

    #[test]
    fn finds_the_release_in_either_name() {
        assert!(is_7_2("", "libhsa-runtime64.so.1.18.70201"));
        assert!(is_7_2("\"1.18.0-rocm-rel-7.2-43-fc0010cf6a\"", "libhsa-runtime64.so"));
        assert!(!is_7_2("1.18.0-rocm-rel-7.1-20-7.2abc", "libhsa-runtime64.so.1.18.70100"));
        assert!(!is_7_2("1.7.2-local-build", "libhsa-runtime64.so.1.7.2"));
    }
}
