//! Objects that threads take turns to own, with no lock and no `malloc`, so that a signal handler may claim one too.

use std::cell::UnsafeCell;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use super::fork::Wiped;

/// # Safety
/// All zeros must be a valid, unused value of the type.
pub unsafe trait Zeroed {}

/// Grows to the most objects ever claimed at once. A forked child finds the pool empty and every object zeroed.
pub struct Pool<T> {
    newest: Wiped<AtomicPtr<Node<T>>>,
}

/// The value comes first, so that a pointer to it is a pointer to the node.
#[repr(C)]
struct Node<T> {
    value: UnsafeCell<T>,
    claimed: AtomicBool,
    older: AtomicPtr<Node<T>>,
}

impl<T: Zeroed> Pool<T> {
    pub const fn new() -> Self {
        Self { newest: Wiped(AtomicPtr::new(ptr::null_mut())) }
    }

    /// An object that is the caller's alone until [`Self::release`], as its last owner left it.
    #[inline]
    pub fn claim(&self) -> Option<NonNull<T>> {
        let mut next = self.newest.0.load(Ordering::Acquire);
        // SAFETY: nodes are never unmapped, and only their atomics are used here.
        while let Some(node) = unsafe { next.as_ref() } {
            if !node.claimed.load(Ordering::Relaxed) && !node.claimed.swap(true, Ordering::Acquire) {
                return NonNull::new(next.cast());
            }
            next = node.older.load(Ordering::Acquire);
        }
        super::shielded(|| self.grow())?
    }

    /// # Safety
    /// `value` came from [`Self::claim`], and the caller has finished with it.
    #[inline]
    pub unsafe fn release(&self, value: NonNull<T>) {
        // SAFETY: the value is at the start of a node that is never unmapped.
        unsafe { value.cast::<Node<T>>().as_ref() }.claimed.store(false, Ordering::Release);
    }

    #[cold]
    fn grow(&self) -> Option<NonNull<T>> {
        let bytes = size_of::<Node<T>>();
        let fresh = map(bytes, None).ok()?.cast::<Node<T>>();
        // SAFETY: the mapping is new and page-aligned, and zeros are a valid node and a valid empty list.
        let node = unsafe {
            libc::madvise(fresh.as_ptr().cast(), bytes, libc::MADV_WIPEONFORK);
            let _ = self.newest.arm();
            fresh.as_ref()
        };
        node.claimed.store(true, Ordering::Relaxed);
        let _ = self.newest.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, |older| {
            node.older.store(older, Ordering::Relaxed);
            Some(fresh.as_ptr())
        });
        Some(fresh.cast())
    }
}

/// Maps a part of a file shared, or else zeroed private memory, for the rest of the process's life.
pub fn map(bytes: usize, file: Option<(libc::c_int, u64)>) -> std::io::Result<NonNull<u8>> {
    let flags = if file.is_some() { libc::MAP_SHARED } else { libc::MAP_PRIVATE | libc::MAP_ANONYMOUS };
    let (descriptor, offset) = file.unwrap_or((-1, 0));
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let address = unsafe {
        libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, descriptor, offset as i64)
    };
    NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED).ok_or_else(std::io::Error::last_os_error)
}
