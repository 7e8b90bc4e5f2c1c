//! LEB128 integers, and the zigzag mapping that keeps small differences short.

use crate::Malformed;

pub const MAX_BYTES: usize = 10;

#[inline(always)]
pub fn write(mut value: u64, mut put: impl FnMut(u8)) {
    while value >= 0x80 {
        put(value as u8 | 0x80);
        value >>= 7;
    }
    put(value as u8);
}

#[inline(always)]
pub fn read_byte(input: &mut &[u8]) -> Result<u8, Malformed> {
    let (&byte, rest) = input.split_first().ok_or(Malformed)?;
    *input = rest;
    Ok(byte)
}

#[inline(always)]
pub fn read(input: &mut &[u8]) -> Result<u64, Malformed> {
    let first = read_byte(input)?;
    if first < 0x80 {
        return Ok(first.into());
    }
    let mut value = u64::from(first & 0x7f);
    for index in 1..MAX_BYTES {
        let byte = read_byte(input)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Malformed)
}

/// Reads a length, then that many bytes.
#[inline(always)]
pub fn read_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = usize::try_from(read(input)?).map_err(|_| Malformed)?;
    let (bytes, rest) = input.split_at_checked(length).ok_or(Malformed)?;
    *input = rest;
    Ok(bytes)
}

#[inline]
pub fn length(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

#[inline(always)]
pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
