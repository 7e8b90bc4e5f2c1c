//! Perfetto's protobuf trace format. Each record lies whole in the piece where it starts.

mod labels;
mod launches;
mod memory;
mod packets;
mod piece;
mod texts;
mod tracks;
mod wire;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hsatrace_format::settings::Domains;

use self::launches::Launches;
use self::memory::BytesInUse;
use self::piece::Piece;
use self::texts::Text;
use self::tracks::Identities;
use super::Written;
use crate::model::Detail;
use crate::output::{self, AtomicDirectory};
use crate::trace::Trace;

const FLUSH_BYTES: usize = 256 << 10;
/// Room for one more record's tracks and arguments.
const RECORD_BYTES: u64 = 4 << 10;

pub fn write(trace: &Trace, path: &Path, piece_bytes: u64) -> Result<Written> {
    if path == Path::new("-") || output::is_stream(path) {
        let records = output::write_to(Some(path), |out| encode(trace, u64::MAX, &mut Files::new(path, out)))?;
        return Ok(Written { records, files: 1 });
    }
    let (records, files, later) = output::write_to(Some(path), |out| {
        let mut files = Files::new(path, out);
        Ok((encode(trace, piece_bytes, &mut files)?, files.count, files.later))
    })?;
    if let Some((directory, _)) = later {
        directory.commit()?;
    }
    // The further pieces of an earlier, longer export would pass for part of this one.
    (files + 1..).map_while(|number| fs::remove_file(piece_path(path, number)).ok()).count();
    Ok(Written { records, files })
}

/// `trace.pftrace` goes on in `trace.002.pftrace`.
pub fn piece_path(first: &Path, number: usize) -> PathBuf {
    let extension = first.extension().map(|extension| format!(".{}", extension.display()));
    first.with_extension(format!("{number:03}{}", extension.unwrap_or_default()))
}

fn encode(trace: &Trace, piece_bytes: u64, files: &mut Files) -> Result<u64> {
    let launches = Launches::find(trace)?;
    let mut memory = BytesInUse::new(&trace.processes);
    let mut piece = Piece::new(trace.start_ns, Identities::new(&trace.processes));
    let mut records = 0;
    trace.merge(Domains::ALL, |event| {
        memory.release_until(&mut piece, event.start_ns);
        let (Text::Lasting(name) | Text::Passing(name)) = labels::name(event);
        if records > 0 && files.bytes + (piece.final_bytes() + name.len()) as u64 + RECORD_BYTES > piece_bytes {
            files.write(&piece.split(event.start_ns))?;
            files.start_next()?;
            memory.restate(&mut piece, event.start_ns);
        }
        match event.detail {
            Detail::Counter(sample) => {
                piece.count(event.start_ns, event.process, sample.gpu_id, sample.name, false, sample.value);
            }
            _ => piece.draw(event, &launches),
        }
        if let Detail::Allocation(allocation) = event.detail {
            memory.allocate(&mut piece, event, allocation);
        }
        records += 1;
        if piece.output().len() >= FLUSH_BYTES {
            files.write(piece.output())?;
            piece.output().clear();
        }
        Ok(())
    })?;
    memory.release_until(&mut piece, *trace.window().end());
    files.write(&piece.finish())?;
    Ok(records)
}

struct Files<'a> {
    path: &'a Path,
    first: &'a mut dyn Write,
    /// Where the further pieces wait until all are whole, and the newest of them.
    later: Option<(AtomicDirectory, File)>,
    count: usize,
    /// The size of the newest piece.
    bytes: u64,
}

impl<'a> Files<'a> {
    fn new(path: &'a Path, first: &'a mut dyn Write) -> Self {
        Self { path, first, later: None, count: 1, bytes: 0 }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        match &mut self.later {
            Some((_, file)) => Ok(file.write_all(bytes)?),
            None => Ok(self.first.write_all(bytes)?),
        }
    }

    fn start_next(&mut self) -> Result<()> {
        let directory = match self.later.take() {
            Some((directory, _)) => directory,
            None => AtomicDirectory::create(&self.path.with_file_name("."))?,
        };
        (self.count, self.bytes) = (self.count + 1, 0);
        let name = self.path.file_name().context("the path names no file")?;
        let file = File::create(piece_path(&directory.path().join(name), self.count))?;
        self.later = Some((directory, file));
        Ok(())
    }
}
