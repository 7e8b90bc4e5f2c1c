//! The 5.x thunk makes a named semaphore and shared memory in `/dev/shm`, where a killed test
//! would leave them locked. These hooks keep both private to the process.

use std::ffi::{CStr, c_char, c_int, c_uint};

use libc::sem_t;
use redhook::{hook, real};

use super::returned;
use crate::device;

fn is_the_thunks(name: *const c_char) -> bool {
    // SAFETY: every hook here is given a C string.
    unsafe { CStr::from_ptr(name) }.to_string_lossy().contains("hsakmt_")
}

hook! {
    unsafe fn sem_open(name: *const c_char, flags: c_int, mode: c_uint, value: c_uint) -> *mut sem_t => on_sem_open {
        // SAFETY: the program's own call is passed on, or else a leaked semaphore is set up.
        // `sem_close` only refuses one that it did not open.
        unsafe {
            if !is_the_thunks(name) {
                return real!(sem_open)(name, flags, mode, value);
            }
            let semaphore = Box::leak(Box::new_uninit()).as_mut_ptr();
            libc::sem_init(semaphore, 0, 1);
            semaphore
        }
    }
}

hook! {
    unsafe fn shm_open(name: *const c_char, flags: c_int, mode: c_uint) -> c_int => on_shm_open {
        if is_the_thunks(name) {
            return returned(device::sparse_file(0));
        }
        // SAFETY: the program's own call, passed on.
        unsafe { real!(shm_open)(name, flags, mode) }
    }
}
