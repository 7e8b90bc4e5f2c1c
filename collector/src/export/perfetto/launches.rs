//! Which calls launched GPU work. An arrow must be declared on the call, which is written before its work is read.

use anyhow::Result;
use hsatrace_format::settings::Domains;
use rustc_hash::FxHashMap;

use crate::model::{Detail, Event};
use crate::trace::Trace;

/// A process's index and a correlation id.
pub type CallKey = (usize, u64);

/// The call that submitted a kernel or a copy.
pub struct Launch {
    pub call: CallKey,
    pub tid: u32,
    pub submit_ns: u64,
}

impl Launch {
    #[inline]
    pub fn of(event: &Event) -> Option<Self> {
        let (id, tid, submit_ns) = match event.detail {
            Detail::Kernel(kernel) => (kernel.dispatch.correlation_id, kernel.dispatch.tid, kernel.dispatch.submit_ns),
            Detail::Copy(copy) => (copy.correlation_id, copy.tid, copy.submit_ns),
            _ => return None,
        };
        Some(Self { call: (event.process.index, id), tid, submit_ns })
    }
}

/// How much work each call launched, at about a bit a call.
#[derive(Default)]
pub struct Launches {
    /// Bit `id % 64` of entry `id / 64`.
    any: FxHashMap<CallKey, u64>,
    /// For a doorbell with many packets behind it.
    further: FxHashMap<CallKey, u32>,
}

impl Launches {
    /// Keeps each map under 100 MiB. A launch that is not noted has its arrow start at an instant of its own.
    const MAX_ENTRIES: usize = 1_800_000;

    pub fn find(trace: &Trace) -> Result<Self> {
        let mut launches = Self::default();
        trace.merge(Domains::KERNEL.union(Domains::COPY), |event| {
            if let Some(launch) = Launch::of(event) {
                launches.note(launch.call);
            }
            Ok(())
        })?;
        Ok(launches)
    }

    fn note(&mut self, call @ (process, id): CallKey) {
        if id == 0 || self.any.len() >= Self::MAX_ENTRIES {
            return;
        }
        let (bits, bit) = (self.any.entry((process, id / 64)).or_default(), 1 << (id % 64));
        if *bits & bit != 0 && self.further.len() < Self::MAX_ENTRIES {
            *self.further.entry(call).or_default() += 1;
        }
        *bits |= bit;
    }

    #[inline]
    pub fn count(&self, call @ (process, id): CallKey) -> u32 {
        match self.any.get(&(process, id / 64)) {
            Some(bits) if bits >> (id % 64) & 1 != 0 => 1 + self.further.get(&call).unwrap_or(&0),
            _ => 0,
        }
    }
}
