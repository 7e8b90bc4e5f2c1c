//! `/dev/kfd` and the render nodes.
//!
//! Each open is a sparse memory file larger than the address space. A buffer's mmap offset is its
//! own address, so `mmap` needs no hook. The file's size marks it as ours and names its opener.

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, IntoRawFd, RawFd};

use crate::abi::Errno;

pub const EVENT_PAGE_OFFSET: u64 = 1 << 47;
const SIZE_MARK: u64 = 1 << 52;

/// The low 32 bits may hold only the offset within the page: the 5.2 thunk splits the value there.
pub fn doorbell_page_offset(gpu_id: u32) -> u64 {
    EVENT_PAGE_OFFSET + (u64::from(gpu_id) << 32)
}

/// Where the memory of a buffer that has no address is kept.
pub fn addressless_offset(handle: u64) -> u64 {
    (1 << 48) + (handle << 34)
}

pub fn open() -> Result<RawFd, Errno> {
    sparse_file(SIZE_MARK + u64::from(std::process::id()))
}

/// The process that opened `fd`, if it is a device.
pub fn opener(fd: RawFd) -> Option<u32> {
    let pid = (status(fd)?.st_size as u64).checked_sub(SIZE_MARK)?;
    pid.try_into().ok()
}

pub fn status(fd: RawFd) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `status` is read only after `fstat` has filled it.
    unsafe { (libc::fstat(fd, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

pub fn sparse_file(bytes: u64) -> Result<RawFd, Errno> {
    // SAFETY: the name is a C string.
    let fd = unsafe { libc::memfd_create(c"simkfd".as_ptr(), libc::MFD_CLOEXEC) };
    if fd < 0 {
        return Err(last_errno());
    }
    // SAFETY: the descriptor is new and ours.
    let file = unsafe { File::from_raw_fd(fd) };
    without_file_size_limit(|| file.set_len(bytes)).map_err(errno_of)?;
    Ok(file.into_raw_fd())
}

/// A real device is not subject to the soft file-size limit, so lift it for a moment.
fn without_file_size_limit<T>(action: impl FnOnce() -> T) -> T {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if limit.rlim_cur == limit.rlim_max {
        return action();
    }
    // SAFETY: the argument is a valid limit.
    let set = |limit| unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) };
    set(libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
    let result = action();
    set(limit);
    result
}

pub fn errno_of(error: std::io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EIO)
}

pub fn last_errno() -> Errno {
    errno_of(std::io::Error::last_os_error())
}
