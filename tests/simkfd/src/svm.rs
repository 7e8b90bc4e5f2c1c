//! Shared virtual memory: the attributes of address ranges, and the migrations of a prefetch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use crate::abi::{Outcome, SvmAttribute, SvmRequest};
use crate::clock;
use crate::process::{self, lock};
use crate::smi::{Event, Migration, Pages};

pub const HOST: u32 = 0;
const UNDEFINED: u32 = u32::MAX;
const OPERATION_SET: u32 = 0;
const TRIGGER_PREFETCH: i32 = 0;
const BYTES_PER_NS: u64 = 32;

const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;
const GRANULARITY: u32 = 7;

#[derive(Clone)]
pub struct Attributes {
    pub preferred: u32,
    pub prefetch: u32,
    /// Where the pages are now.
    location: u32,
    flags: u32,
    granularity: u32,
    /// By GPU: the kind of the last access attribute.
    access: BTreeMap<u32, u32>,
}

/// Each entry holds from its address up to the next entry.
pub struct Svm(Mutex<BTreeMap<u64, Attributes>>);

impl Default for Svm {
    fn default() -> Self {
        const HOST_ACCESS_AND_COHERENT: u32 = 3;
        let initial = Attributes {
            preferred: UNDEFINED,
            prefetch: UNDEFINED,
            location: HOST,
            flags: HOST_ACCESS_AND_COHERENT,
            granularity: 9,
            access: BTreeMap::new(),
        };
        Self(Mutex::new([(0, initial)].into()))
    }
}

impl Svm {
    pub fn request(&self, request: &SvmRequest, attributes: &mut [SvmAttribute]) -> Outcome {
        if request.bytes == 0 || attributes.iter().any(|attribute| attribute.kind > GRANULARITY) {
            return Err(libc::EINVAL);
        }
        let range = request.address..request.address + request.bytes;
        for attribute in attributes {
            if request.operation != OPERATION_SET {
                self.get(range.clone(), attribute);
                continue;
            }
            self.update(range.clone(), |_, part| set(part, attribute));
            if attribute.kind == PREFETCH_LOCATION {
                self.prefetch(range.clone(), attribute.value);
            }
        }
        Ok(())
    }

    pub fn attributes_at(&self, address: u64) -> Attributes {
        covering(&lock(&self.0), address)
    }

    pub fn set_location(&self, range: Range<u64>, location: u32) {
        self.update(range, |_, part| part.location = location);
    }

    fn update(&self, range: Range<u64>, mut change: impl FnMut(Range<u64>, &mut Attributes)) {
        let mut parts = lock(&self.0);
        for boundary in [range.start, range.end] {
            let attributes = covering(&parts, boundary);
            parts.insert(boundary, attributes);
        }
        let mut inside = parts.range_mut(range.clone()).peekable();
        while let Some((&start, attributes)) = inside.next() {
            let end = inside.peek().map_or(range.end, |next| *next.0);
            change(start..end, attributes);
        }
    }

    /// Answers with what the whole range has in common.
    fn get(&self, range: Range<u64>, attribute: &mut SvmAttribute) {
        let mut parts = Vec::new();
        self.update(range, |_, part| parts.push(part.clone()));
        let common = |field: &dyn Fn(&Attributes) -> u32, mixed| {
            let first = field(&parts[0]);
            if parts.iter().all(|part| field(part) == first) { first } else { mixed }
        };
        let flags = parts.iter().map(|part| part.flags);
        match attribute.kind {
            PREFERRED_LOCATION => attribute.value = common(&|part| part.preferred, UNDEFINED),
            PREFETCH_LOCATION => attribute.value = common(&|part| part.prefetch, UNDEFINED),
            SET_FLAGS => attribute.value = flags.fold(!0, |all, flags| all & flags),
            CLEAR_FLAGS => attribute.value = flags.fold(!0, |all, flags| all & !flags),
            GRANULARITY => attribute.value = common(&|part| part.granularity, 0),
            _ => {
                let access = |part: &Attributes| *part.access.get(&attribute.value).unwrap_or(&NO_ACCESS);
                attribute.kind = common(&access, NO_ACCESS);
            }
        }
    }

    fn prefetch(&self, range: Range<u64>, to: u32) {
        let mut runs: Vec<(Range<u64>, u32)> = Vec::new();
        self.update(range, |part, attributes| match runs.last_mut() {
            Some((run, from)) if *from == attributes.location => run.end = part.end,
            _ => runs.push((part, attributes.location)),
        });
        for (run, from) in runs.into_iter().filter(|&(_, from)| from != to) {
            // Pages go from one GPU to another by way of the host.
            for (from, to) in [(from, HOST), (HOST, to)] {
                if from != to {
                    migrate(&run, from, to);
                }
            }
        }
    }
}

fn covering(parts: &BTreeMap<u64, Attributes>, address: u64) -> Attributes {
    let (_, attributes) = parts.range(..=address).next_back().expect("an entry at address 0");
    attributes.clone()
}

fn set(part: &mut Attributes, &SvmAttribute { kind, value }: &SvmAttribute) {
    match kind {
        PREFERRED_LOCATION => part.preferred = value,
        PREFETCH_LOCATION => part.prefetch = value,
        ACCESS | ACCESS_IN_PLACE | NO_ACCESS => drop(part.access.insert(value, kind)),
        SET_FLAGS => part.flags |= value,
        CLEAR_FLAGS => part.flags &= !value,
        _ => part.granularity = value,
    }
}

fn migrate(range: &Range<u64>, from: u32, to: u32) {
    let process = process::current();
    let bytes = range.end - range.start;
    let pages = Pages::covering(range.start, bytes);
    let migration = Migration { pages, from, to, trigger: TRIGGER_PREFETCH };
    Event::MigrateStart(migration).raise(process, migration.gpu_id(), clock::now());
    thread::sleep(Duration::from_nanos(bytes / BYTES_PER_NS));
    Event::MigrateEnd(migration, 0).raise(process, migration.gpu_id(), clock::now());
}
