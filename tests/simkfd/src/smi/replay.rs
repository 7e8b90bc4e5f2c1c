//! `SIMKFD_SMI_FILE`: each mask written to a stream replays the file's matching lines into it.
//! Unlike live events they wait for room, so none is lost.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::thread;
use std::time::Duration;

use super::Streams;
use crate::process::spawn;

type Lines = Box<dyn Iterator<Item = Vec<u8>> + Send>;

pub fn start(streams: &'static Streams, stream: usize, file: &'static Path) {
    let offer = move |line: &Vec<u8>| streams.offer(stream, event_id(line), line);
    // What fits is there before the write returns. A pipe may block, so only the thread opens one.
    let backlog = file.is_file().then(|| read_lines(file).skip_while(offer).collect::<Vec<_>>());
    if backlog.as_ref().is_some_and(Vec::is_empty) {
        return streams.end_replay();
    }
    spawn(move || {
        let lines = backlog.map_or_else(|| read_lines(file), |lines| Box::new(lines.into_iter()));
        for line in lines {
            while !offer(&line) {
                thread::sleep(Duration::from_micros(100));
            }
        }
        streams.end_replay();
    });
}

fn read_lines(path: &Path) -> Lines {
    let file = File::open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    Box::new(lines.map(|line| [&line[..], b"\n"].concat()))
}

/// 0, which no mask selects, for a line that starts with no id.
fn event_id(line: &[u8]) -> u32 {
    let digits = line.iter().map_while(|&byte| char::from(byte).to_digit(16));
    digits.take(4).fold(0, |id, digit| id * 16 + digit)
}
