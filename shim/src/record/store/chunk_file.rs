//! The files that take whole chunks: the trace file, and the flight recorder's ring.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use hsatrace_format::files::{FileHeader, FileKind};
use hsatrace_format::slots::SEGMENT_BYTES;

use crate::guest::descriptors::KeptFile;

pub struct ChunkFile {
    file: KeptFile,
    /// How many chunks a ring holds, and how many it has been given.
    ring: Option<(u64, AtomicU64)>,
}

impl ChunkFile {
    pub fn appending(path: &Path) -> io::Result<Self> {
        Self::create(path, FileKind::Trace, libc::O_APPEND, None)
    }

    pub fn ring(path: &Path, bytes: u64) -> io::Result<Self> {
        Self::create(path, FileKind::Ring, 0, Some(((bytes / SEGMENT_BYTES as u64).max(1), 0.into())))
    }

    fn create(path: &Path, kind: FileKind, flags: i32, ring: Option<(u64, AtomicU64)>) -> io::Result<Self> {
        let file = KeptFile::create(path, libc::O_WRONLY | flags)?;
        file.with(|mut file| file.write_all(&FileHeader::current(kind)))
            .inspect_err(|_| drop(std::fs::remove_file(path)))?;
        Ok(Self { file, ring })
    }

    /// One system call, so that threads need no lock and their chunks cannot interleave.
    pub fn write(&self, header: &[u8], payload: &[u8]) -> io::Result<()> {
        let parts = [IoSlice::new(header), IoSlice::new(payload)];
        let written = self.file.with(|mut file| match &self.ring {
            None => file.write_vectored(&parts),
            Some((places, given)) => {
                let place = given.fetch_add(1, Ordering::Relaxed) % places;
                write_vectored_at(file, &parts, FileHeader::BYTES as u64 + place * SEGMENT_BYTES as u64)
            }
        })?;
        if written == header.len() + payload.len() { Ok(()) } else { Err(cause_of_short_write()) }
    }
}

fn write_vectored_at(file: &File, parts: &[IoSlice], offset: u64) -> io::Result<usize> {
    // SAFETY: an `IoSlice` has the layout of an `iovec`, and the slices outlive the call.
    let written = unsafe { libc::pwritev(file.as_raw_fd(), parts.as_ptr().cast(), parts.len() as i32, offset as i64) };
    usize::try_from(written).map_err(|_| io::Error::last_os_error())
}

fn cause_of_short_write() -> io::Error {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is a valid place to write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    io::Error::from_raw_os_error(if limit.rlim_cur == libc::RLIM_INFINITY { libc::ENOSPC } else { libc::EFBIG })
}
