//! The framing of event records, which tells their kind and time without decoding them.

use anyhow::Result;
use hsatrace_format::Malformed;
use hsatrace_format::chunk::{ChunkHeader, kind};
use hsatrace_format::records::{self, Encode, Record};
use hsatrace_format::settings::Domains;
use hsatrace_format::slots::PAYLOAD_BYTES;
use hsatrace_format::varint;

use super::storage::{Chunk, Scratch};

/// Marks the driver events that [`super::wire`] encodes. No file holds it.
pub const PAIRED_TAG: u64 = 0;

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub tag: u64,
    pub start_ns: u64,
    /// The whole record.
    pub bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    #[inline(always)]
    pub fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let whole = *input;
        let tag = varint::read(input)?;
        let start_ns = varint::read(&mut varint::read_bytes(input)?)?;
        Ok(Self { tag, start_ns, bytes: &whole[..whole.len() - input.len()] })
    }

    #[inline]
    pub fn record(self) -> Result<Record<'a>, Malformed> {
        Record::read(&mut { self.bytes })
    }

    /// Reads a record that has a kernel's tag. They come by the million, and this spares the copy into a [`Record`].
    #[inline(always)]
    pub fn kernel(self) -> Result<records::Kernel, Malformed> {
        let mut input = self.bytes;
        varint::read(&mut input)?;
        records::Kernel::read(varint::read_bytes(&mut input)?)
    }
}

/// The records of a payload, up to any malformed one.
pub fn frames<'a>(chunk: &'a Chunk, payload: &'a [u8]) -> Frames<'a> {
    Frames { chunk, rest: payload, intact: 0 }
}

pub struct Frames<'a> {
    chunk: &'a Chunk,
    rest: &'a [u8],
    intact: u64,
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Frame<'a>> {
        if self.rest.is_empty() {
            return None;
        }
        let Ok(frame) = Frame::read(&mut self.rest) else {
            self.chunk.note_damage(self.intact);
            self.rest = &[];
            return None;
        };
        self.intact += 1;
        Some(frame)
    }
}

/// A set of record tags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tags(u64);

impl Tags {
    pub fn of(tags: &[u64]) -> Self {
        tags.iter().fold(Self(0), |set, &tag| set.with(tag))
    }

    /// The records behind the events of these domains, and losses.
    pub fn of_domains(domains: Domains) -> Self {
        let by_domain = [
            (Domains::NONE, records::Loss::TAG),
            (Domains::KERNEL, records::Kernel::TAG),
            (Domains::COPY, records::MemoryCopy::TAG),
            (Domains::MEMORY, records::Allocation::TAG),
            (Domains::MEMORY, records::MemoryAdvice::TAG),
            (Domains::MARKER, records::Marker::TAG),
            (Domains::KFD, PAIRED_TAG),
            (Domains::COUNTERS, records::Counter::TAG),
        ];
        by_domain
            .into_iter()
            .filter(|&(domain, _)| domains.contains(domain))
            .fold(Self(0), |set, (_, tag)| set.with(tag))
    }

    /// A tag that this release cannot know is in no set.
    #[inline]
    pub fn with(self, tag: u64) -> Self {
        Self(self.0 | if tag < u64::BITS.into() { 1 << tag } else { 0 })
    }

    pub fn common(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[inline]
    pub fn has(self, tag: u64) -> bool {
        !self.common(Self(0).with(tag)).is_empty()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// The id of a record of a kind that waits in a cell until it ends.
pub fn pending_id(record: &Record) -> Option<u64> {
    match record {
        Record::Kernel(records::Kernel { id, .. })
        | Record::MemoryCopy(records::MemoryCopy { id, .. })
        | Record::Allocation(records::Allocation { id, .. })
        | Record::MemoryAdvice(records::MemoryAdvice { id, .. })
        | Record::Marker(records::Marker { id, .. }) => Some(*id),
        _ => None,
    }
}

/// Adds a record's time to a header that describes the records before it.
pub fn extend_header(header: &mut ChunkHeader, start_ns: u64, records: u64) {
    header.first_ns = if header.records == 0 { start_ns } else { header.first_ns.min(start_ns) };
    header.last_ns = header.last_ns.max(start_ns);
    header.records += records;
}

/// Gathers event records into chunks that merge like those of a file.
pub struct ChunkBuilder<'a> {
    scratch: &'a Scratch,
    header: ChunkHeader,
    payload: Vec<u8>,
    chunks: Vec<Chunk>,
}

impl<'a> ChunkBuilder<'a> {
    pub fn new(scratch: &'a Scratch) -> Self {
        Self { scratch, header: ChunkHeader::default(), payload: Vec::new(), chunks: Vec::new() }
    }

    /// Takes one encoded record.
    pub fn push(&mut self, record: &[u8]) -> Result<()> {
        if self.payload.len() + record.len() > PAYLOAD_BYTES {
            self.flush()?;
        }
        extend_header(&mut self.header, Frame::read(&mut { record })?.start_ns, 1);
        self.payload.extend_from_slice(record);
        Ok(())
    }

    pub fn push_loss(&mut self, start_ns: u64, source: &str, count: Option<u64>) -> Result<()> {
        let mut record = Vec::new();
        records::Loss { start_ns, source, count }.encode(&mut record);
        self.push(&record)
    }

    pub fn finish(mut self) -> Result<Vec<Chunk>> {
        self.flush()?;
        Ok(self.chunks)
    }

    fn flush(&mut self) -> Result<()> {
        if !self.payload.is_empty() {
            let header = ChunkHeader { kind: kind::EVENTS, ..std::mem::take(&mut self.header) };
            self.chunks.push(Chunk::sealed(header, &self.payload, self.scratch.keep(&self.payload)?));
            self.payload.clear();
        }
        Ok(())
    }
}
