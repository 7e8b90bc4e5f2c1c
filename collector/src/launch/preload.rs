//! Edits `LD_PRELOAD`, so that the user's libraries stay and the tracer is there once.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs};

use super::library::{TRACER, is_tracer};

pub const VARIABLE: &str = "LD_PRELOAD";

pub fn with_tracer(tracer: &Path) -> OsString {
    let inherited = env::var_os(VARIABLE).unwrap_or_default();
    let entries = inherited.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
    let mut preloads: Vec<_> = entries.filter(|entry| !entry.is_empty() && !names_tracer(Path::new(entry))).collect();
    // AddressSanitizer refuses to start unless it is first.
    let sanitizers = preloads.iter().take_while(|library| is_sanitizer(library)).count();
    preloads.insert(sanitizers, tracer.as_os_str());
    preloads.join(OsStr::new(":"))
}

fn names_tracer(entry: &Path) -> bool {
    if entry == Path::new(TRACER) { tracer_is_loaded() } else { entry.ends_with(TRACER) && is_tracer(entry) }
}

/// The loader has already searched for a bare name, on our own behalf.
fn tracer_is_loaded() -> bool {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let paths = maps.split(|&byte| byte == b'\n').filter_map(|line| Some(&line[memchr::memchr(b'/', line)?..]));
    paths.map(|path| Path::new(OsStr::from_bytes(path))).find(|path| path.ends_with(TRACER)).is_some_and(is_tracer)
}

fn is_sanitizer(library: &OsStr) -> bool {
    let name = Path::new(library).file_name().unwrap_or_default().as_bytes();
    name.starts_with(b"libasan") || name.starts_with(b"libclang_rt.asan")
}
