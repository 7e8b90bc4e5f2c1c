//! Protobuf encoding straight into a buffer. Building message trees would cost more than the rest of the export.

use hsatrace_format::varint;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;

#[derive(Default)]
pub struct Wire {
    pub bytes: Vec<u8>,
}

impl Wire {
    #[inline(always)]
    pub fn number(&mut self, field: u64, value: u64) {
        let tag = field << 3 | VARINT;
        if tag < 0x80 && value < 0x80 {
            self.bytes.extend_from_slice(&[tag as u8, value as u8]);
        } else {
            self.varint(tag);
            self.varint(value);
        }
    }

    pub fn fixed64(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | FIXED64);
        self.bytes.extend_from_slice(&value.to_le_bytes());
    }

    pub fn text(&mut self, field: u64, value: impl AsRef<[u8]>) {
        self.varint(field << 3 | LENGTH_DELIMITED);
        self.varint(value.as_ref().len() as u64);
        self.bytes.extend_from_slice(value.as_ref());
    }

    #[inline(always)]
    pub fn message(&mut self, field: u64, write: impl FnOnce(&mut Self)) {
        let start = self.open(field);
        write(self);
        self.close(start);
    }

    /// Starts a message, guessing that its length takes one byte. Pass the result to [`Self::close`].
    #[inline(always)]
    pub fn open(&mut self, field: u64) -> usize {
        match field << 3 | LENGTH_DELIMITED {
            tag @ ..0x80 => self.bytes.extend_from_slice(&[tag as u8, 0]),
            tag => {
                self.varint(tag);
                self.bytes.push(0);
            }
        }
        self.bytes.len()
    }

    #[inline(always)]
    pub fn close(&mut self, start: usize) {
        match self.bytes.len() - start {
            length @ ..0x80 => self.bytes[start - 1] = length as u8,
            length => self.widen_length(start, length as u64),
        }
    }

    #[cold]
    fn widen_length(&mut self, start: usize, length: u64) {
        let end = self.bytes.len();
        let extra = varint::length(length) - 1;
        self.bytes.resize(end + extra, 0);
        self.bytes.copy_within(start..end, start + extra);
        let mut position = start - 1;
        varint::write(length, |byte| {
            self.bytes[position] = byte;
            position += 1;
        });
    }

    /// Spreads the bits over eight bytes at once, since a loop's length would be mispredicted.
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        if value >> 56 != 0 {
            return varint::write(value, |byte| self.bytes.push(byte));
        }
        let halves = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
        let quarters = halves & 0x0000_3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
        let groups = quarters & 0x007f_007f_007f_007f | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
        let last = (groups | 1).ilog2() / 8;
        let continuations = 0x8080_8080_8080_8080 & ((1 << (8 * last)) - 1);
        let end = self.bytes.len() + last as usize + 1;
        self.bytes.extend_from_slice(&(groups | continuations).to_le_bytes());
        self.bytes.truncate(end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_read_back() {
        for value in (0..64).flat_map(|bit| [1 << bit, (1 << bit) - 1, u64::MAX >> bit, 0x9e37_79b9_7f4a_7c15 >> bit]) {
            let mut wire = Wire::default();
            wire.number(1, value);
            let mut rest = &wire.bytes[1..];
            assert_eq!((rest.len(), varint::read(&mut rest).ok()), (varint::length(value), Some(value)));
        }
    }

    #[test]
    fn a_message_of_any_length_encodes_as_its_bytes_would() {
        for length in [0, 125, 126, 127, 128, 16_380, 16_381, 16_384, 3 << 20] {
            let (mut inner, mut expected, mut nested) = <(Wire, Wire, Wire)>::default();
            inner.text(2, "x".repeat(length));
            expected.text(1, &inner.bytes);
            nested.message(1, |wire| wire.text(2, "x".repeat(length)));
            assert!(nested.bytes == expected.bytes, "{length}");
        }
    }
}
