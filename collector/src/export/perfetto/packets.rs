//! One sequence of Perfetto trace packets: interned names, and times as differences.

use super::texts::{Table, Text, Texts};
use super::wire::Wire;
use crate::export::fields::Field;

/// Field numbers, from Perfetto's `trace_packet.proto` and the files that it imports.
mod field {
    pub const PACKET: u64 = 1;

    pub const CLOCK_SNAPSHOT: u64 = 6;
    pub const TIMESTAMP: u64 = 8;
    pub const SEQUENCE_ID: u64 = 10;
    pub const TRACK_EVENT: u64 = 11;
    pub const INTERNED_DATA: u64 = 12;
    pub const SEQUENCE_FLAGS: u64 = 13;
    pub const TIMESTAMP_CLOCK: u64 = 58;
    pub const DEFAULTS: u64 = 59;
    pub const TRACK_DESCRIPTOR: u64 = 60;

    pub const SNAPSHOT_CLOCK: u64 = 1;
    pub const CLOCK_ID: u64 = 1;
    pub const CLOCK_TIME: u64 = 2;
    pub const CLOCK_IS_INCREMENTAL: u64 = 3;

    pub const TRACK_UUID: u64 = 1;
    pub const TRACK_NAME: u64 = 2;
    pub const TRACK_PROCESS: u64 = 3;
    pub const TRACK_THREAD: u64 = 4;
    pub const TRACK_PARENT: u64 = 5;
    pub const TRACK_COUNTER: u64 = 8;
    pub const PID: u64 = 1;
    pub const PROCESS_NAME: u64 = 6;
    pub const TID: u64 = 2;
    pub const THREAD_NAME: u64 = 5;
    pub const COUNTER_UNIT: u64 = 3;

    pub const EVENT_CATEGORY: u64 = 3;
    pub const EVENT_ANNOTATION: u64 = 4;
    pub const EVENT_TYPE: u64 = 9;
    pub const EVENT_NAME: u64 = 10;
    pub const EVENT_TRACK: u64 = 11;
    pub const EVENT_COUNTER_VALUE: u64 = 30;
    pub const EVENT_FLOW: u64 = 47;
    pub const EVENT_TERMINATING_FLOW: u64 = 48;

    pub const ANNOTATION_NAME: u64 = 1;
    pub const ANNOTATION_ENTRY: u64 = 11;
    pub const ANNOTATION_ELEMENT: u64 = 12;
    pub const ANNOTATION_STRING: u64 = 17;
}

const SEQUENCE: u64 = 1;
const STATE_CLEARED: u64 = 1;
const BOOTTIME_CLOCK: u64 = 6;
/// The first clock id that belongs to a sequence.
const INCREMENTAL_CLOCK: u64 = 64;
const UNIT_BYTES: u64 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EventType {
    Begin = 1,
    End = 2,
    Instant = 3,
    Counter = 4,
}

/// The field of an annotation that holds its number.
#[derive(Clone, Copy)]
pub enum Number {
    Bool = 2,
    Unsigned = 3,
    Signed = 4,
    Pointer = 7,
}

pub struct Packets {
    pub wire: Wire,
    last_ns: u64,
    tracks: u64,
    texts: Texts,
}

impl Packets {
    pub fn new(start_ns: u64) -> Self {
        let mut wire = Wire::default();
        packet(&mut wire, |wire| {
            wire.number(field::SEQUENCE_FLAGS, STATE_CLEARED);
            wire.message(field::DEFAULTS, |wire| wire.number(field::TIMESTAMP_CLOCK, INCREMENTAL_CLOCK));
            wire.message(field::CLOCK_SNAPSHOT, |wire| {
                for clock in [BOOTTIME_CLOCK, INCREMENTAL_CLOCK] {
                    wire.message(field::SNAPSHOT_CLOCK, |wire| {
                        wire.number(field::CLOCK_ID, clock);
                        wire.number(field::CLOCK_TIME, start_ns);
                        wire.number(field::CLOCK_IS_INCREMENTAL, (clock == INCREMENTAL_CLOCK).into());
                    });
                }
            });
        });
        Self { wire, last_ns: start_ns, tracks: 0, texts: Texts::new() }
    }

    pub fn process_track(&mut self, pid: u32, name: &str) -> u64 {
        self.describe(|wire| {
            wire.message(field::TRACK_PROCESS, |wire| {
                wire.number(field::PID, pid.into());
                wire.text(field::PROCESS_NAME, name);
            });
        })
    }

    pub fn thread_track(&mut self, pid: u32, tid: u32, name: &str) -> u64 {
        self.describe(|wire| {
            wire.message(field::TRACK_THREAD, |wire| {
                wire.number(field::PID, pid.into());
                wire.number(field::TID, tid.into());
                wire.text(field::THREAD_NAME, name);
            });
        })
    }

    pub fn slice_track(&mut self, parent: u64, name: &str) -> u64 {
        self.describe(|wire| name_child(wire, parent, name))
    }

    pub fn counter_track(&mut self, parent: u64, name: &str, counts_bytes: bool) -> u64 {
        self.describe(|wire| {
            name_child(wire, parent, name);
            wire.message(field::TRACK_COUNTER, |wire| {
                if counts_bytes {
                    wire.number(field::COUNTER_UNIT, UNIT_BYTES);
                }
            });
        })
    }

    fn describe(&mut self, write: impl FnOnce(&mut Wire)) -> u64 {
        self.tracks += 1;
        packet(&mut self.wire, |wire| {
            wire.message(field::TRACK_DESCRIPTOR, |wire| {
                wire.number(field::TRACK_UUID, self.tracks);
                write(wire);
            });
        });
        self.tracks
    }

    /// Writes a track event, to which `fill` may add by the methods below. One out of order costs a few more bytes.
    #[inline(always)]
    pub fn event(&mut self, ns: u64, event_type: EventType, track: u64, fill: impl FnOnce(&mut Self)) {
        let ns = ns.min(i64::MAX as u64);
        let packet = self.wire.open(field::PACKET);
        self.wire.number(field::SEQUENCE_ID, SEQUENCE);
        if let Some(delta_ns) = ns.checked_sub(self.last_ns) {
            self.wire.number(field::TIMESTAMP, delta_ns);
            self.last_ns = ns;
        } else {
            self.wire.number(field::TIMESTAMP, ns);
            self.wire.number(field::TIMESTAMP_CLOCK, BOOTTIME_CLOCK);
        }
        let event = self.wire.open(field::TRACK_EVENT);
        self.wire.number(field::EVENT_TYPE, event_type as u64);
        self.wire.number(field::EVENT_TRACK, track);
        fill(self);
        self.wire.close(event);
        if !self.texts.definitions.bytes.is_empty() {
            self.wire.text(field::INTERNED_DATA, &self.texts.definitions.bytes);
            self.texts.definitions.bytes.clear();
        }
        self.wire.close(packet);
    }

    pub fn count(&mut self, ns: u64, track: u64, value: u64) {
        let value = value.min(i64::MAX as u64);
        self.event(ns, EventType::Counter, track, |packets| packets.wire.number(field::EVENT_COUNTER_VALUE, value));
    }

    #[inline(always)]
    pub fn name(&mut self, category: &'static str, name: Text) {
        self.refer(field::EVENT_CATEGORY, Table::Categories, Text::Lasting(category));
        self.refer(field::EVENT_NAME, Table::Names, name);
    }

    pub fn start_flow(&mut self, flow: u64) {
        self.wire.fixed64(field::EVENT_FLOW, flow);
    }

    pub fn end_flow(&mut self, flow: u64) {
        self.wire.fixed64(field::EVENT_TERMINATING_FLOW, flow);
    }

    /// `value` must write a number, a string or entries.
    #[inline(always)]
    pub fn annotation(&mut self, name: Field, value: impl FnOnce(&mut Self)) {
        self.named(field::EVENT_ANNOTATION, Texts::field_id(name), value);
    }

    pub fn flag(&mut self, name: &'static str) {
        let name = self.texts.id(Table::AnnotationNames, Text::Lasting(name));
        self.named(field::EVENT_ANNOTATION, name, |packets| packets.number(Number::Bool, 1));
    }

    /// As [`Self::annotation`], but inside one.
    #[inline(always)]
    pub fn entry(&mut self, name: Text, value: impl FnOnce(&mut Self)) {
        let name = self.texts.id(Table::AnnotationNames, name);
        self.named(field::ANNOTATION_ENTRY, name, value);
    }

    #[inline(always)]
    pub fn number(&mut self, kind: Number, value: u64) {
        self.wire.number(kind as u64, value);
    }

    pub fn array(&mut self, values: [u32; 3]) {
        for value in values {
            self.wire.message(field::ANNOTATION_ELEMENT, |wire| wire.number(Number::Unsigned as u64, value.into()));
        }
    }

    pub fn string(&mut self, value: &str) {
        self.refer(field::ANNOTATION_STRING, Table::Strings, Text::Passing(value));
    }

    #[inline(always)]
    fn named(&mut self, field: u64, name: u64, value: impl FnOnce(&mut Self)) {
        let start = self.wire.open(field);
        self.wire.number(field::ANNOTATION_NAME, name);
        value(self);
        self.wire.close(start);
    }

    #[inline(always)]
    fn refer(&mut self, field: u64, table: Table, text: Text) {
        let id = self.texts.id(table, text);
        self.wire.number(field, id);
    }
}

fn packet(wire: &mut Wire, write: impl FnOnce(&mut Wire)) {
    wire.message(field::PACKET, |wire| {
        wire.number(field::SEQUENCE_ID, SEQUENCE);
        write(wire);
    });
}

fn name_child(wire: &mut Wire, parent: u64, name: &str) {
    wire.number(field::TRACK_PARENT, parent);
    wire.text(field::TRACK_NAME, name);
}
