//! Parses and pairs in the process, for tools that subscribed to driver events.

use kfd::smi::{Decoder, FifoGauge, Pairer};

use crate::tools;

/// Starts whose end was lost would otherwise pile up for as long as the program runs.
const MOST_PENDING: usize = 4096;

pub struct Feed {
    /// One for each stream.
    streams: Vec<(Decoder, FifoGauge)>,
    pairer: Pairer,
    /// Set if the streams also carry other processes' events.
    own_pid: Option<u32>,
}

impl Feed {
    pub fn new(streams: usize, own_pid: Option<u32>) -> Self {
        Self { streams: (0..streams).map(|_| Default::default()).collect(), pairer: Pairer::default(), own_pid }
    }

    /// Hands on what one read completes. It neither waits nor runs a tool's code.
    pub fn take(&mut self, stream: usize, bytes: &[u8]) {
        let (decoder, gauge) = &mut self.streams[stream];
        decoder.feed(bytes, |event| {
            if self.own_pid.zip(event.pid()).is_some_and(|(own, pid)| own != pid) {
                return;
            }
            tools::driver_event(&event);
            let settled = self.pairer.push(&event);
            let given_up = (self.pairer.pending() > MOST_PENDING).then(|| self.pairer.give_up_earliest()).flatten();
            settled.iter().chain(&given_up).for_each(tools::driver_interval);
        });
        if gauge.may_have_overflowed(bytes.len()) {
            self.pairer.note_possible_loss();
        }
    }
}
