//! Any bytes, in reads of any size, go through the driver's line decoder and the pairer.

#![no_main]

use kfd::smi::{Decoder, Event, Pairer};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&read_bytes, text)) = input.split_first() else { return };
    let (mut decoder, mut pairer) = (Decoder::default(), Pairer::default());
    let mut take = |event: Event| {
        assert!(event.fields().len() > 2);
        if let Some(span) = pairer.push(&event).map(|interval| interval.span()) {
            assert!(span.end_ns.is_none_or(|end_ns| end_ns >= span.start_ns));
        }
    };
    text.chunks(usize::from(read_bytes) + 1).for_each(|read| decoder.feed(read, &mut take));
    decoder.finish(&mut take);
    assert!(pairer.finish().all(|interval| interval.span().end_ns.is_none()));
});
