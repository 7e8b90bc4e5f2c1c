//! A slice's name, category and arguments.

use hsatrace_format::schema::Kind;

use super::packets::{Number, Packets};
use super::texts::Text;
use crate::export::fields::{self, Field, Type, Value, Visitor};
use crate::model::{self, Api, Detail, Direction, Event};

#[inline]
pub fn name<'a>(event: &Event<'a>) -> Text<'a> {
    match event.detail {
        Detail::Api(api) => Text::Lasting(api.name()),
        Detail::Kernel(kernel) => Text::Lasting(kernel.symbol.name()),
        Detail::Copy(copy) => Text::Lasting(Direction::of(copy).name()),
        Detail::Allocation(allocation) => Text::Lasting(allocation.kind.name()),
        Detail::Marker(marker) => Text::Passing(marker.name),
        Detail::Driver { event, .. } => Text::Lasting(event.name()),
        _ => Text::Lasting(event.kind()),
    }
}

/// `hides_end` says that the drawing does not show the recorded end.
#[inline]
pub fn write(packets: &mut Packets, event: &Event, hides_end: bool) {
    packets.name(event.kind(), name(event));
    let mut arguments = Arguments { packets, is_call: matches!(event.detail, Detail::Api(_)) };
    fields::visit_detail(event, &mut arguments);
    if hides_end {
        arguments.field(Field::EndNs, event.end_ns.into());
    }
    arguments.field(Field::Pid, event.foreign_pid.into());
    if event.end_ns.is_none() {
        let flag = if matches!(event.detail, Detail::Allocation(_)) { "never_freed" } else { "unfinished" };
        packets.flag(flag);
    }
}

struct Arguments<'a> {
    packets: &'a mut Packets,
    is_call: bool,
}

impl Visitor for Arguments<'_> {
    #[inline(always)]
    fn field(&mut self, field: Field, value: Value) {
        match (field, value) {
            (Field::Name | Field::MangledName, _)
            | (_, Value::Null)
            | (Field::ParentId | Field::ExternalId, Value::Unsigned(0))
            | (Field::StartMissing | Field::HostTimed, Value::Bool(false)) => {}
            (Field::Tid, _) if self.is_call => {}
            (_, Value::Arguments(api)) => write_call_arguments(self.packets, api),
            _ => {
                let is_address = field.value_type() == Type::Address;
                self.packets.annotation(field, |packets| write_value(packets, value, is_address));
            }
        }
    }
}

#[inline]
fn write_call_arguments(packets: &mut Packets, api: Api) {
    let arguments = || api.arguments().zip(&api.function.parameters);
    if arguments().all(|((_, value), _)| matches!(value, model::Value::Null)) {
        return;
    }
    packets.annotation(Field::Args, |packets| {
        for ((name, value), parameter) in arguments() {
            if !matches!(value, model::Value::Null) {
                let is_address = parameter.kind == Kind::Pointer;
                packets.entry(Text::Lasting(name), |packets| write_value(packets, (&value).into(), is_address));
            }
        }
    });
}

#[inline(always)]
fn write_value(packets: &mut Packets, value: Value, is_address: bool) {
    match value {
        Value::Bool(flag) => packets.number(Number::Bool, flag.into()),
        Value::Unsigned(number) => packets.number(if is_address { Number::Pointer } else { Number::Unsigned }, number),
        Value::Signed(number) => packets.number(Number::Signed, number as u64),
        Value::Text(text) => packets.string(text),
        Value::Dimensions(sizes) => packets.array(sizes),
        Value::Null | Value::Arguments(_) => {}
    }
}
