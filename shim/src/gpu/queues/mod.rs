//! The program's queues, each of which becomes one of the runtime's intercept queues.

mod backlog;
mod channel;
mod dispatch;
mod handler;
mod hazards;
mod producers;

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

use channel::Channel;
pub use channel::any_watched;

use super::agents;
use super::api::{self, Handle, Queue, SUCCESS, Status, call};
use super::completion::{self, Outlook, Reach};
use super::state::{Guarded, privately};
use crate::guest::quietly;
use crate::record;

const TYPE_COOPERATIVE: u32 = 2;

/// By agent. The runtime gives all callers its one cooperative queue and counts them, but an intercept queue would
/// delete that queue with itself. So there is one intercept queue for all callers too, and it is never destroyed.
static COOPERATIVE: Guarded<BTreeMap<Handle, usize>> = Guarded::new();

/// The arguments of `hsa_queue_create`.
#[derive(Clone, Copy)]
struct Request {
    agent: Handle,
    packets: u32,
    kind: u32,
    on_error: *mut c_void,
    data: *mut c_void,
    scratch_bytes: u32,
    lds_bytes: u32,
    queue: *mut *mut Queue,
}

type Create =
    unsafe extern "C-unwind" fn(Handle, u32, u32, *mut c_void, *mut c_void, u32, u32, *mut *mut Queue) -> Status;

impl Request {
    /// # Safety
    /// This holds the program's arguments.
    unsafe fn pass_to(self, function: api::Function<Create>) -> Result<*mut Queue, Status> {
        let Self { agent, packets, kind, on_error, data, scratch_bytes, lds_bytes, queue } = self;
        // SAFETY: by the caller's word; on success the runtime has written the queue.
        unsafe {
            match function.real().ok_or(api::ERROR)?(
                agent,
                packets,
                kind,
                on_error,
                data,
                scratch_bytes,
                lds_bytes,
                queue,
            ) {
                SUCCESS => Ok(*queue),
                status => Err(status),
            }
        }
    }

    /// Makes an intercept queue with our handler. Failing that, the caller gets what it would have got without us.
    ///
    /// # Safety
    /// As for [`Self::pass_to`].
    unsafe fn intercepted(self) -> Result<*mut Queue, Status> {
        // SAFETY: by the caller's word.
        unsafe {
            let made = quietly(|| self.pass_to(api::HSA_AMD_QUEUE_INTERCEPT_CREATE));
            let queue = made.or_else(|_| self.pass_to(api::HSA_QUEUE_CREATE))?;
            if !adopt(queue, self.agent, Place::Lowest) {
                privately(|| record::notice("kernel", "a queue could not be intercepted, so its kernels are missing"));
            }
            Ok(queue)
        }
    }

    /// Another tool may make its own intercept queue and not call on. Then our handler joins the tool's.
    ///
    /// # Safety
    /// As for [`Self::create`].
    unsafe fn through_other_tool(self) -> Result<*mut Queue, Status> {
        // SAFETY: by the caller's word; a queue that the program has yet to see is ours to destroy.
        unsafe {
            let queue = self.pass_to(api::HSA_QUEUE_CREATE)?;
            if adopt(queue, self.agent, Place::AboveAnother) {
                return Ok(queue);
            }
            quietly(|| call!(HSA_QUEUE_DESTROY(queue)));
            self.create()
        }
    }

    /// # Safety
    /// As for [`Self::pass_to`], and the place for the queue is not null.
    unsafe fn create(self) -> Result<*mut Queue, Status> {
        // SAFETY: by the caller's word.
        unsafe {
            if self.kind != TYPE_COOPERATIVE || !self.packets.is_power_of_two() {
                return self.intercepted();
            }
            let mut shared = COOPERATIVE.lock();
            let queue = shared.get(&self.agent).map_or_else(|| self.intercepted(), |&queue| Ok(queue as _))?;
            shared.insert(self.agent, queue as usize);
            self.queue.write(queue);
            Ok(queue)
        }
    }
}

/// Where our handler stands among those of a queue. The one registered first is the last to see a packet.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Lowest,
    AboveAnother,
}

pub fn hook() {
    api::HSA_QUEUE_CREATE.hook(create::<false>);
    api::HSA_AMD_QUEUE_INTERCEPT_CREATE.hook(create::<true>);
    api::HSA_QUEUE_DESTROY.hook(destroy);
    api::HSA_AMD_PROFILING_SET_PROFILER_ENABLED.hook(keep_profiling);
}

unsafe extern "C-unwind" fn create<const INTERCEPT: bool>(
    agent: Handle,
    packets: u32,
    kind: u32,
    on_error: *mut c_void,
    data: *mut c_void,
    scratch_bytes: u32,
    lds_bytes: u32,
    queue: *mut *mut Queue,
) -> Status {
    let request = Request { agent, packets, kind, on_error, data, scratch_bytes, lds_bytes, queue };
    // SAFETY: these are the program's arguments, and a queue that was just made exists.
    let made = unsafe {
        if INTERCEPT {
            let made = request.pass_to(api::HSA_AMD_QUEUE_INTERCEPT_CREATE);
            made.inspect(|&queue| _ = adopt(queue, agent, Place::Lowest))
        } else if queue.is_null() || privately(|| agents::gpu(agent).is_some() && completion::start()) != Some(true) {
            request.pass_to(api::HSA_QUEUE_CREATE)
        } else if privately(hazards::another_tool_makes_queues) == Some(true) {
            request.through_other_tool()
        } else {
            request.create()
        }
    };
    made.err().unwrap_or(SUCCESS)
}

/// Adds our handler. Returns false if that cannot be done, as for anything but an intercept queue.
///
/// # Safety
/// The queue exists.
unsafe fn adopt(queue: *mut Queue, agent: Handle, place: Place) -> bool {
    let adopt = || {
        if channel::of(queue).is_none() {
            let gpu = agents::gpu(agent).filter(|_| completion::start())?;
            // SAFETY: by the caller's word.
            unsafe { channel::open(queue, &gpu, place) }?;
            producers::hook();
        }
        Some(())
    };
    privately(adopt).flatten().is_some()
}

unsafe extern "C-unwind" fn destroy(queue: *mut Queue) -> Status {
    if privately(|| COOPERATIVE.lock().values().any(|&shared| shared == queue as usize)) == Some(true) {
        return SUCCESS;
    }
    let channel = channel::of(queue);
    privately(|| channel.map(Channel::detach_from_queue));
    // SAFETY: this is the program's argument.
    let status = unsafe { call!(HSA_QUEUE_DESTROY(queue)) };
    privately(|| channel.map(Channel::close));
    status
}

unsafe extern "C-unwind" fn keep_profiling(queue: *mut Queue, enable: c_int) -> Status {
    // SAFETY: this is the program's queue.
    unsafe {
        call!(HSA_AMD_PROFILING_SET_PROFILER_ENABLED(queue, if channel::of(queue).is_some() { 1 } else { enable }))
    }
}

#[inline]
pub fn have_news() -> bool {
    channel::all().any(Channel::has_news)
}

pub fn collect_news() {
    for channel in channel::all().filter(|channel| channel.has_news()) {
        channel.collect(Reach::Oldest);
    }
}

pub fn collect(reach: Reach) -> Outlook {
    channel::all().map(|channel| channel.collect(reach)).max().unwrap_or(Outlook::Idle)
}

/// Records the kernels that are left as unfinished, and touches nothing of the runtime's.
pub fn abandon_all() {
    COOPERATIVE.lock().clear();
    for channel in channel::all() {
        channel.detach_from_queue();
        channel.abandon();
    }
}
