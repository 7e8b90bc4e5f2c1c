//! Descriptors that survive a program which closes them all and reuses the numbers.

use std::ffi::{CStr, CString, c_int};
use std::fs::File;
use std::io;
use std::mem::{ManuallyDrop, zeroed};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering};

use super::{local, signals};

/// A file of ours that stays open. Its descriptor is checked before each use, and opened again if it has gone.
pub struct KeptFile {
    path: CString,
    flags: c_int,
    identity: (u64, u64),
    number: AtomicI32,
}

impl KeptFile {
    /// Makes a new file that only its user can read.
    pub fn create(path: &Path, flags: c_int) -> io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let file = move_high(open(&path, flags | libc::O_CREAT | libc::O_EXCL)?);
        let status = status(file.as_raw_fd())?;
        Ok(Self { path, flags, identity: (status.st_dev, status.st_ino), number: file.into_raw_fd().into() })
    }

    /// Lends the file to `work`, with signals held back. Fails if the file was deleted. Does not allocate.
    pub fn with<R>(&self, work: impl FnOnce(&File) -> io::Result<R>) -> io::Result<R> {
        signals::without_write_signals(|| {
            if local::current().private_descriptors.get() {
                return work(&self.reopen()?.into());
            }
            let number = self.number.load(Ordering::Acquire);
            if self.is_ours(number)? {
                // SAFETY: the descriptor is open and ours, and is not closed here.
                return work(&ManuallyDrop::new(unsafe { File::from_raw_fd(number) }));
            }
            let file = File::from(move_high(self.reopen()?));
            let result = work(&file);
            if self.number.compare_exchange(number, file.as_raw_fd(), Ordering::AcqRel, Ordering::Acquire).is_ok() {
                std::mem::forget(file);
            }
            result
        })
    }

    fn is_ours(&self, number: RawFd) -> io::Result<bool> {
        match status(number) {
            Ok(status) if (status.st_dev, status.st_ino) == self.identity => match status.st_nlink {
                0 => Err(io::Error::from_raw_os_error(libc::ENOENT)),
                _ => Ok(true),
            },
            _ => Ok(false),
        }
    }

    fn reopen(&self) -> io::Result<OwnedFd> {
        let file = open(&self.path, self.flags)?;
        if self.is_ours(file.as_raw_fd())? { Ok(file) } else { Err(io::Error::from_raw_os_error(libc::ESTALE)) }
    }
}

fn open(path: &CStr, flags: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the path is a C string, and a descriptor that `open` returns has no other owner.
    unsafe {
        match libc::open(path.as_ptr(), flags | libc::O_CLOEXEC | libc::O_NOFOLLOW, 0o600) {
            -1 => Err(io::Error::last_os_error()),
            number => Ok(OwnedFd::from_raw_fd(number)),
        }
    }
}

pub fn status(number: RawFd) -> io::Result<libc::stat> {
    // SAFETY: `stat` is plain data and a valid place to write; a bad number only gives an error.
    unsafe {
        let mut status = zeroed();
        if libc::fstat(number, &mut status) == 0 { Ok(status) } else { Err(io::Error::last_os_error()) }
    }
}

/// Moves a descriptor to a close-on-exec number that the program, which is given the lowest free one, rarely reaches.
pub fn move_high(descriptor: OwnedFd) -> OwnedFd {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place to write, and a descriptor that `fcntl` returns has no other owner.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        let lowest = (limit.rlim_cur.min(1024) * 7 / 8) as c_int;
        match libc::fcntl(descriptor.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest) {
            -1 => descriptor,
            number => OwnedFd::from_raw_fd(number),
        }
    }
}
