//! Opening and asking about the device files and sysfs.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;

use super::returned;
use crate::abi::Errno;
use crate::failure;
use crate::sysfs::MOUNTS;
use crate::{device, process};

type Path = *const c_char;

/// A path argument, which may be null: Rust's library probes for `statx` so.
fn bytes<'a>(path: Path) -> &'a [u8] {
    if path.is_null() {
        return &[];
    }
    // SAFETY: the program passed a C string, which outlives the hook.
    unsafe { CStr::from_ptr(path) }.to_bytes()
}

fn is_device(path: Path) -> bool {
    bytes(path) == b"/dev/kfd" || bytes(path).starts_with(b"/dev/dri/renderD")
}

fn in_our_sysfs(path: &[u8]) -> Option<CString> {
    let (place, rest) = MOUNTS.iter().find_map(|(real, place)| Some((place, path.strip_prefix(real.as_bytes())?)))?;
    log!(2, "path {}", path.escape_ascii());
    let sysfs = process::current().sysfs();
    if matches!(rest, b"/proc" | b"/proc/") {
        sysfs.remove_dead_processes();
    }
    CString::new([sysfs.root.as_os_str().as_bytes(), place.as_bytes(), rest].concat()).ok()
}

fn redirected<T>(path: Path, call: impl FnOnce(Path) -> T) -> T {
    match in_our_sysfs(bytes(path)) {
        Some(ours) => call(ours.as_ptr()),
        None => call(path),
    }
}

fn open_or(path: Path, real: impl FnOnce(Path) -> c_int) -> c_int {
    if !is_device(path) {
        return redirected(path, real);
    }
    returned(failure::device_access().and_then(|()| {
        process::current().counters();
        device::open()
    }))
}

/// Asking about a device finds a character device, unless the caller is to meet one of `errors`.
fn inspect(path: Path, errors: &[Errno], real: impl FnOnce(Path) -> c_int) -> c_int {
    if !is_device(path) {
        return redirected(path, real);
    }
    match failure::device_access() {
        Err(errno) if errors.contains(&errno) => returned(Err(errno)),
        _ => real(c"/dev/null".as_ptr()),
    }
}

fn access_errors(mode: c_int) -> &'static [Errno] {
    if mode == libc::F_OK { STAT_ERRORS } else { &[libc::ENOENT, libc::EACCES] }
}

const STAT_ERRORS: &[Errno] = &[libc::ENOENT];

cancellable_hook! {
    fn open(path: Path, flags: c_int, mode: c_uint) -> c_int, real =>
        open_or(path, |path| real(path, flags, mode))
}
cancellable_hook! {
    fn open64(path: Path, flags: c_int, mode: c_uint) -> c_int, real =>
        open_or(path, |path| real(path, flags, mode))
}
cancellable_hook! {
    fn __open_2(path: Path, flags: c_int) -> c_int, real =>
        open_or(path, |path| real(path, flags))
}
cancellable_hook! {
    fn openat(at: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int, real =>
        open_or(path, |path| real(at, path, flags, mode))
}
cancellable_hook! {
    fn openat64(at: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int, real =>
        open_or(path, |path| real(at, path, flags, mode))
}
cancellable_hook! {
    fn fopen(path: Path, mode: *const c_char) -> *mut c_void, real =>
        redirected(path, |path| real(path, mode))
}
cancellable_hook! {
    fn fopen64(path: Path, mode: *const c_char) -> *mut c_void, real =>
        redirected(path, |path| real(path, mode))
}
cancellable_hook! {
    fn opendir(path: Path) -> *mut c_void, real => redirected(path, |path| real(path))
}
cancellable_hook! {
    fn access(path: Path, mode: c_int) -> c_int, real =>
        inspect(path, access_errors(mode), |path| real(path, mode))
}
cancellable_hook! {
    fn eaccess(path: Path, mode: c_int) -> c_int, real =>
        inspect(path, access_errors(mode), |path| real(path, mode))
}
cancellable_hook! {
    fn faccessat(at: c_int, path: Path, mode: c_int, flags: c_int) -> c_int, real =>
        inspect(path, access_errors(mode), |path| real(at, path, mode, flags))
}
cancellable_hook! {
    fn stat(path: Path, status: *mut c_void) -> c_int, real =>
        inspect(path, STAT_ERRORS, |path| real(path, status))
}
cancellable_hook! {
    fn stat64(path: Path, status: *mut c_void) -> c_int, real =>
        inspect(path, STAT_ERRORS, |path| real(path, status))
}
cancellable_hook! {
    fn statx(at: c_int, path: Path, flags: c_int, mask: c_uint, status: *mut c_void) -> c_int, real =>
        inspect(path, STAT_ERRORS, |path| real(at, path, flags, mask, status))
}
