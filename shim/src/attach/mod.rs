//! Getting between the program and the runtime, and starting and stopping the other parts as the runtime does.

mod init;
mod loading;
mod routes;
mod tables;

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use hsatrace_format::records::property;
pub use routes::from_register;
pub use tables::Root;

use crate::guest::objects::Object;
use crate::guest::{quietly, shielded};
use crate::hsa::function::{HSA_INIT, HSA_SHUT_DOWN};
use crate::{driver, gpu, hsa, record, session, tools};

/// The table that we have wrapped, or null.
static ROOT: AtomicPtr<Root> = AtomicPtr::new(null_mut());
/// The runtime's own count of `hsa_init` calls, for the route on which it does not announce its shutdown.
static REFERENCES: AtomicU32 = AtomicU32::new(0);

#[derive(PartialEq)]
enum Route {
    ToolList,
    Register,
}

pub fn is_attached() -> bool {
    !ROOT.load(Ordering::Acquire).is_null()
}

/// The runtime calls tools under its own lock, so this never runs twice at once.
///
/// # Safety
/// `root` is null or the runtime's own table.
unsafe fn attach(root: *mut Root, route: Route) {
    if root.is_null() || shielded(loading::prepare) != Some(true) {
        return;
    }
    session::start();
    // SAFETY: by the caller's word.
    if shielded(|| unsafe { wrap(root, route) }) == Some(true) {
        init::record_if_unseen(|| {
            // Tools come first: what they subscribe to decides what the others must collect.
            quietly(|| tools::attach(ROOT.load(Ordering::Acquire)));
            shielded(|| quietly(gpu::attach));
            shielded(|| quietly(driver::start));
        });
    }
}

/// Returns false if there is nothing new to wrap.
///
/// # Safety
/// `root` is the runtime's own table.
unsafe fn wrap(root: *mut Root, route: Route) -> bool {
    // SAFETY: by the caller's word; the core table starts with `hsa_init` in every version.
    let (tables, init_slot) = unsafe { (&*root, tables::slot((*root).core, HSA_INIT.into())) };
    let path = |root: *mut Root| Object::at(root.cast()).map(|object| object.path.to_string_lossy().into_owned());
    let wrapped = ROOT.load(Ordering::Acquire);
    // A runtime that was unloaded with no shutdown may be back at the same address, with a fresh table.
    if wrapped == root && Some(init_slot.load(Ordering::Acquire)) != hsa::real(HSA_INIT) {
        return false;
    }
    if let (true, Some(first), Some(second)) = (wrapped != root, path(wrapped), path(root)) {
        record::notice(
            "runtime",
            &format!("the tracer is not attached to a second HSA runtime, {second}: it traces {first}"),
        );
        return false;
    }
    // SAFETY: by the caller's word.
    unsafe { tables::wrap_all(tables) };
    init::install_table_entry(init_slot);
    REFERENCES.store(1, Ordering::Relaxed);
    if route == Route::Register {
        // SAFETY: the hook has the type of `hsa_shut_down`.
        unsafe { hsa::hook(HSA_SHUT_DOWN, detach_at_last_shut_down as *mut ()) };
    }
    ROOT.store(root, Ordering::Release);
    record::property(property::RUNTIME, &path(root).unwrap_or_default());
    true
}

fn count_reference() {
    REFERENCES.fetch_add(1, Ordering::Relaxed);
}

unsafe extern "C-unwind" fn detach_at_last_shut_down() -> u32 {
    if REFERENCES.fetch_sub(1, Ordering::Relaxed) == 1 {
        detach();
    }
    // SAFETY: the table held the runtime's `hsa_shut_down`, which has this type.
    hsa::real(HSA_SHUT_DOWN)
        .map_or(0, |real| unsafe { std::mem::transmute::<*mut (), unsafe extern "C-unwind" fn() -> u32>(real)() })
}

/// The runtime still works during this, and resets its table afterwards.
fn detach() {
    if !ROOT.swap(null_mut(), Ordering::AcqRel).is_null() {
        shielded(|| quietly(gpu::detach));
        shielded(driver::stop);
    }
}

/// Ends our threads when the program's have all ended, so that the process can exit.
pub fn stop_threads() {
    gpu::stop_threads();
    driver::stop();
    tools::stop_threads();
}
