//! What happened, as every consumer of a trace sees it. An [`Event`] borrows all that it says.

use std::borrow::Cow;
use std::rc::Rc;

use hsatrace_format::calls::Call;
use hsatrace_format::records;
use hsatrace_format::schema::{self, Function};
use hsatrace_format::settings::Domains;
use kfd::smi;

use crate::trace::{KernelSymbol, Process};

/// One record on the timeline. All its times, those inside `detail` too, are on the trace's common clock.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub process: &'a Process,
    pub start_ns: u64,
    /// None if it never ended. An instant ends as it starts. A GPU's end may be before its start.
    pub end_ns: Option<u64>,
    /// The innermost marker range that a kernel, copy, allocation, advice or marker was made in.
    pub marker: Option<&'a Scope>,
    /// Set on a driver event that `process` only overheard: the pid of the untraced process that it is about.
    pub foreign_pid: Option<u32>,
    pub detail: Detail<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Detail<'a> {
    Api(Api<'a>),
    Kernel(Kernel<'a>),
    Copy(&'a records::MemoryCopy),
    Allocation(&'a records::Allocation),
    /// SVM attributes or a prefetch.
    Advice(&'a records::MemoryAdvice<'a>),
    Marker(Marker<'a>),
    Migration(&'a smi::Migration),
    PageFault(&'a smi::PageFault),
    QueueEviction(&'a smi::QueueEviction),
    Unmap(&'a Unmap),
    /// A driver line that is part of no interval, and the GPU whose stream it came on.
    Driver {
        gpu_id: u32,
        event: &'a smi::Event<'a>,
    },
    Counter(&'a records::Counter<'a>),
    /// `count` is None where the number is not known.
    Loss {
        source: &'a str,
        count: Option<u64>,
    },
}

impl<'a> Event<'a> {
    #[inline(always)]
    pub fn new(process: &'a Process, start_ns: u64, end_ns: Option<u64>, detail: Detail<'a>) -> Self {
        Self { process, start_ns, end_ns, marker: None, foreign_pid: None, detail }
    }

    /// The `kind` of the JSON lines.
    #[inline(always)]
    pub fn kind(&self) -> &'static str {
        match self.detail {
            Detail::Api(_) => Api::KIND,
            Detail::Kernel(_) => "kernel",
            Detail::Copy(_) => "copy",
            Detail::Allocation(_) => "allocation",
            Detail::Advice(advice) => advice.kind.name(),
            Detail::Marker(_) => "marker",
            Detail::Migration(_) => "migration",
            Detail::PageFault(_) => "page_fault",
            Detail::QueueEviction(_) => "queue_eviction",
            Detail::Unmap(_) => "unmap",
            Detail::Driver { .. } => "driver_event",
            Detail::Counter(_) => "counter",
            Detail::Loss { .. } => "loss",
        }
    }

    /// [`Domains::NONE`] for a loss, which every selection of domains includes.
    #[inline(always)]
    pub fn domain(&self) -> Domains {
        match self.detail {
            Detail::Api(_) => Domains::API,
            Detail::Kernel(_) => Domains::KERNEL,
            Detail::Copy(_) => Domains::COPY,
            Detail::Allocation(_) | Detail::Advice(_) => Domains::MEMORY,
            Detail::Marker(_) => Domains::MARKER,
            Detail::Counter(_) => Domains::COUNTERS,
            Detail::Loss { .. } => Domains::NONE,
            _ => Domains::KFD,
        }
    }

    /// The process that the event is about.
    pub fn pid(&self) -> u32 {
        self.foreign_pid.unwrap_or(self.process.pid)
    }

    /// 0 if it never ended, or ended before it started.
    #[inline]
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.map_or(0, |end_ns| end_ns.saturating_sub(self.start_ns))
    }

    /// Whether it has a start and an end, as opposed to being an instant.
    pub fn is_interval(&self) -> bool {
        !matches!(self.detail, Detail::Unmap(_) | Detail::Driver { .. } | Detail::Counter(_) | Detail::Loss { .. })
    }
}

/// A call of an HSA function, or a run of identical polls if `call.count` is more than 1.
#[derive(Clone, Copy, Debug)]
pub struct Api<'a> {
    pub function: &'a Function,
    /// `call.function` indexes the process's schema, which processes of one release share.
    pub call: &'a Call,
    pub(crate) payload: &'a [u8],
}

/// An argument, what came back through an output pointer, or a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// A null string, an output that was not written, a structure passed by value, or no result.
    Null,
    Unsigned(u64),
    Signed(i64),
    Text(Cow<'a, str>),
}

impl<'a> Api<'a> {
    pub const KIND: &'static str = "api";

    pub fn name(&self) -> &'a str {
        &self.function.name
    }

    /// Each parameter and its value, in the header's order.
    #[inline(always)]
    pub fn arguments(&self) -> impl Iterator<Item = (&'a schema::Parameter, Value<'a>)> + use<'a> {
        let api = *self;
        api.function.parameters.iter().enumerate().map(
            #[inline(always)]
            move |(index, parameter)| (parameter, api.value(index)),
        )
    }

    /// What the parameter at `index` held or returned.
    #[inline(always)]
    fn value(&self, index: usize) -> Value<'a> {
        match self.function.parameters[index].kind {
            schema::Kind::Text => {
                let text = self.call.text(index, self.payload);
                text.map_or(Value::Null, |text| Value::Text(String::from_utf8_lossy(text)))
            }
            kind => Value::number(kind, self.call.value(index)),
        }
    }

    /// The number that the parameter of this name held or returned.
    pub fn argument(&self, name: &str) -> Option<u64> {
        self.call.value(self.function.parameters.iter().position(|parameter| parameter.name == name)?)
    }

    #[inline(always)]
    pub fn result(&self) -> Value<'static> {
        Value::number(self.function.result, self.call.end_ns.map(|_| self.call.result))
    }

    #[inline]
    pub fn failed(&self) -> bool {
        self.call.end_ns.is_some() && self.function.result.is_failure(self.call.result)
    }
}

impl Value<'_> {
    #[inline(always)]
    fn number(kind: schema::Kind, value: Option<u64>) -> Self {
        match (kind, value) {
            (schema::Kind::Void | schema::Kind::Struct(_), _) | (_, None) => Self::Null,
            (kind, Some(value)) if kind.is_signed() => Self::Signed(value as i64),
            (_, Some(value)) => Self::Unsigned(value),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Kernel<'a> {
    /// The names and the register counts.
    pub symbol: &'a KernelSymbol,
    pub dispatch: &'a records::Kernel,
    pub odd_time: Option<OddTime>,
}

/// Why a kernel's times, which are kept as the GPU gave them, do not form a plain sequence on its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OddTime {
    /// It started before an earlier kernel of its queue ended.
    Overlap,
    /// It started at the same instant as the kernel before it, or ended as it started.
    Tie,
    EndBeforeStart,
}

impl OddTime {
    pub fn name(self) -> &'static str {
        match self {
            Self::Overlap => "overlap",
            Self::Tie => "tie",
            Self::EndBeforeStart => "end_before_start",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Marker<'a> {
    pub name: &'a str,
    pub record: &'a records::Marker<'a>,
}

/// A marker range, and the ranges around it.
#[derive(Debug)]
pub struct Scope {
    pub id: u64,
    pub name: Rc<str>,
    pub parent: Option<Rc<Scope>>,
}

impl Scope {
    /// This range and those that enclose it, innermost first.
    pub fn outwards(&self) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(self), |scope| scope.parent.as_deref())
    }
}

/// Pages that left a GPU's page table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unmap {
    pub pid: u32,
    pub start_addr: u64,
    pub size_bytes: u64,
    pub gpu_id: u32,
    pub trigger: smi::UnmapTrigger,
}

/// Which way a copy went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
}

impl Direction {
    pub fn of(copy: &records::MemoryCopy) -> Self {
        match (copy.source_gpu_id, copy.destination_gpu_id) {
            (0, 0) => Self::HostToHost,
            (0, _) => Self::HostToDevice,
            (_, 0) => Self::DeviceToHost,
            _ => Self::DeviceToDevice,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::HostToDevice => "host_to_device",
            Self::DeviceToHost => "device_to_host",
            Self::DeviceToDevice => "device_to_device",
            Self::HostToHost => "host_to_host",
        }
    }
}
