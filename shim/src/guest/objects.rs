//! The loaded objects and their symbols.

use std::ffi::{CStr, CString, c_int, c_void};

/// Marks each copy of this library, so that of two in one process only the first works.
#[unsafe(no_mangle)]
extern "C" fn hsatrace_instance() {}

/// The object that holds an address.
#[derive(PartialEq)]
pub struct Object {
    pub path: CString,
    base: usize,
}

impl Object {
    pub fn at(address: *const ()) -> Option<Self> {
        // SAFETY: `Dl_info` is plain data, `dladdr` accepts any address, and on success the name is a C string.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            let found = libc::dladdr(address.cast(), &mut info) != 0 && !info.dli_fname.is_null();
            found.then(|| Self { path: CStr::from_ptr(info.dli_fname).into(), base: info.dli_fbase as usize })
        }
    }

    pub fn ours() -> Option<Self> {
        Self::at(Self::ours as *const ())
    }
}

pub fn another_copy_comes_first() -> bool {
    global_symbol(c"hsatrace_instance").is_some_and(|first| Object::at(first) != Object::ours())
}

pub fn global_symbol(name: &CStr) -> Option<*mut ()> {
    lookup(libc::RTLD_DEFAULT, name)
}

/// The definition that ours hides, among the objects that are visible to all.
pub fn next_symbol(name: &CStr) -> Option<*mut ()> {
    lookup(libc::RTLD_NEXT, name)
}

/// The definition that ours hides, even if it was loaded `RTLD_LOCAL`, as Python does, and under whatever file name.
///
/// `caller` is an address in the code that asked, or null; what that code links is preferred.
pub fn real_symbol(name: &CStr, caller: *const ()) -> Option<*mut ()> {
    let is_a_tracer = |found: *mut ()| {
        let Some(object) = Object::at(found) else { return false };
        let defines = |mark| symbol_in(&object.path, mark).and_then(|mark| Object::at(mark)).as_ref() == Some(&object);
        defines(c"hsatrace_instance") || defines(c"hsatrace_sdk_drop_in")
    };
    let within = |path: &CStr| symbol_in(path, name).filter(|&found| !is_a_tracer(found));
    next_symbol(name)
        .filter(|&found| !is_a_tracer(found))
        .or_else(|| within(&Object::at(caller)?.path))
        .or_else(|| loaded_paths().iter().find_map(|path| within(path)))
}

/// A symbol of a loaded object or of what it links.
pub fn symbol_in(path: &CStr, name: &CStr) -> Option<*mut ()> {
    // SAFETY: `RTLD_NOLOAD` runs no constructor, and the handle is closed only after its use.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            libc::dlerror();
            return None;
        }
        let found = lookup(handle, name);
        libc::dlclose(handle);
        found
    }
}

/// In load order. The program itself comes first, with an empty path.
pub fn loaded_paths() -> Vec<CString> {
    unsafe extern "C" fn collect(info: *mut libc::dl_phdr_info, _size: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry with a C string for a name, and the vector given below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::new();
    // SAFETY: the callback runs only during this call, while `paths` is borrowed.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut paths).cast()) };
    paths
}

fn lookup(handle: *mut c_void, name: &CStr) -> Option<*mut ()> {
    // SAFETY: callers pass a live handle or a pseudo-handle, and the name is a C string.
    let found = unsafe { libc::dlsym(handle, name.as_ptr()) };
    if found.is_null() {
        // SAFETY: this only clears the error, which the program must not find.
        unsafe { libc::dlerror() };
    }
    (!found.is_null()).then_some(found.cast())
}
