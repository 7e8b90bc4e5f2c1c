//! Requests on the device, and masks written to SMI streams.

use std::ffi::{c_int, c_ulong, c_void};
use std::slice;

use super::returned;
use crate::{device, process, smi};

const KFD_IOCTL_TYPE: u8 = b'K';
/// Longer writes are taken not to be masks, which spares the program's own a system call.
const LONGEST_MASK_WRITE: usize = 16;

redhook::hook! {
    unsafe fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int => on_ioctl {
        let [number, kind, ..] = request.to_le_bytes();
        let opener = (kind == KFD_IOCTL_TYPE).then(|| device::opener(fd)).flatten();
        let Some(opener) = opener else {
            // SAFETY: the program's own call, passed on.
            return unsafe { redhook::real!(ioctl)(fd, request, argument) };
        };
        let process = process::current();
        if opener != process.pid {
            return returned(Err(libc::EBADF));
        }
        // SAFETY: the caller believes that it is talking to the driver.
        returned(unsafe { crate::ioctl::handle(process, fd, number, argument) }.map(|()| 0))
    }
}

cancellable_hook! {
    fn write(fd: c_int, bytes: *const u8, length: usize) -> isize, real => {
        let may_be_mask = (1..=LONGEST_MASK_WRITE).contains(&length);
        match may_be_mask.then(|| smi::stream_inode(fd)).flatten() {
            Some(inode) => write_mask(inode, slice::from_raw_parts(bytes, length)),
            None => real(fd, bytes, length),
        }
    }
}

fn write_mask(inode: u64, bytes: &[u8]) -> isize {
    let process = process::current();
    let written = process.streams.write_mask(process, inode, bytes);
    returned(written.map(|()| size_of::<u64>() as isize))
}
