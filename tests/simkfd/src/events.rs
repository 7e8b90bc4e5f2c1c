//! The events on which the runtime sleeps. Firing one wakes every waiter; with none, it stays set
//! for the next.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::abi::{AwaitedEvent, CreateEvent, Outcome, WaitEvents};
use crate::device::EVENT_PAGE_OFFSET;
use crate::process::lock;

/// Signal events have the ids below this, and the other kinds as many above.
const SIGNAL_LIMIT: usize = 4096;
const KIND_SIGNAL: u32 = 0;
const KIND_DEBUG: u32 = 5;

#[derive(Clone, Copy, Default)]
struct Event {
    used: bool,
    auto_reset: bool,
    latched: bool,
    waiters: u32,
    age: u64,
}

pub struct Events {
    table: Mutex<Vec<Event>>,
    fired: Condvar,
}

impl Default for Events {
    fn default() -> Self {
        let table = Mutex::new(vec![Event::default(); 2 * SIGNAL_LIMIT]);
        Self { table, fired: Condvar::new() }
    }
}

impl Events {
    pub fn create(&self, args: &mut CreateEvent) -> Outcome {
        let is_signal = matches!(args.kind, KIND_SIGNAL | KIND_DEBUG);
        let mut ids = if is_signal { 1..SIGNAL_LIMIT } else { SIGNAL_LIMIT..2 * SIGNAL_LIMIT };
        let mut table = lock(&self.table);
        let id = ids.find(|&id| !table[id].used).ok_or(libc::ENOSPC)?;
        let auto_reset = args.auto_reset != 0;
        table[id] = Event { used: true, auto_reset, latched: false, age: 1, ..table[id] };
        args.event_id = id as u32;
        args.trigger_data = id as u32;
        args.slot_index = id as u32;
        args.page_offset = if is_signal { EVENT_PAGE_OFFSET } else { 0 };
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> Outcome {
        self.update(id, |event| event.used = false)
    }

    pub fn reset(&self, id: u32) -> Outcome {
        self.update(id, |event| event.latched = false)
    }

    pub fn fire(&self, id: u32) -> Outcome {
        self.update(id, |event| {
            event.age += 1;
            event.latched = !event.auto_reset || event.waiters == 0;
            if event.waiters > 0 {
                self.fired.notify_all();
            }
        })
    }

    fn update(&self, id: u32, change: impl FnOnce(&mut Event)) -> Outcome {
        lock(&self.table).get_mut(id as usize).map(change).ok_or(libc::EINVAL)
    }

    pub fn wait(&self, args: &mut WaitEvents, awaited: &mut [AwaitedEvent]) -> Outcome {
        let mut table = lock(&self.table);
        if awaited.iter().any(|entry| entry.event_id as usize >= table.len()) {
            return Err(libc::EINVAL);
        }
        let seen: Vec<_> = awaited.iter().map(|entry| begin_wait(&mut table, entry)).collect();
        let pending = |table: &mut Vec<Event>| {
            let mut unchanged = seen.iter().map(|&(id, age)| table[id].age == age);
            match args.wait_for_all {
                0 => unchanged.all(|unchanged| unchanged),
                _ => unchanged.any(|unchanged| unchanged),
            }
        };
        let timeout = Duration::from_millis(args.timeout_ms.into());
        let woken = self.fired.wait_timeout_while(table, timeout, pending);
        let (mut table, result) = woken.expect("a simulator thread panicked");
        for entry in awaited {
            let event = &mut table[entry.event_id as usize];
            event.waiters -= 1;
            if tracks_age(entry) {
                entry.last_age = event.age;
            }
        }
        args.timed_out = result.timed_out().into();
        Ok(())
    }
}

/// Returns the event's id and the age that does not end the wait.
fn begin_wait(table: &mut [Event], entry: &AwaitedEvent) -> (usize, u64) {
    let id = entry.event_id as usize;
    let event = &mut table[id];
    let seen = match () {
        () if event.latched => 0,
        () if tracks_age(entry) => entry.last_age,
        () => event.age,
    };
    event.latched &= !event.auto_reset;
    event.waiters += 1;
    (id, seen)
}

fn tracks_age(entry: &AwaitedEvent) -> bool {
    entry.last_age != 0 && (entry.event_id as usize) < SIGNAL_LIMIT
}
