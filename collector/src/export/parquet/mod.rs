//! Parquet, partitioned by kind. One thread gathers rows while another encodes them.

mod batch;
mod encoder;
mod partition;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{fs, io, mem, panic, thread};

use anyhow::{Context, Result, anyhow};
use hsatrace_format::settings::Domains;

use self::batch::Batch;
use self::encoder::Encoder;
use self::partition::Partition;
use super::Written;
use crate::output::AtomicDirectory;
use crate::trace::Trace;

/// Past this much in the unfinished batches of all kinds, the largest is written early.
const MAX_GATHERED_BYTES: usize = 96 << 20;
/// The one kind whose batches come often enough for their memory to be worth keeping.
const COMMONEST_KIND: &str = "api";

pub fn write(trace: &Trace, path: &Path) -> Result<Written> {
    let directory = AtomicDirectory::create(path)?;
    let (full, to_encode) = mpsc::sync_channel(1);
    let (encoded, spare) = mpsc::sync_channel(2);
    let (records, files) = thread::scope(|scope| {
        let encoding = scope.spawn(|| encode(directory.path(), to_encode, encoded));
        (gather(trace, full, spare), encoding.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    });
    let context = || format!("cannot write {}", path.display());
    let written = Written { files: files.with_context(context)?, records: records? };
    remove_earlier_export(path).with_context(context)?;
    directory.commit()?;
    Ok(written)
}

fn gather(trace: &Trace, full: SyncSender<Batch>, spare: Receiver<Batch>) -> Result<u64> {
    let send = |batch| full.send(batch).map_err(|_| anyhow!("the encoder stopped"));
    let mut batches: Vec<Batch> = Vec::new();
    let mut records = 0_u64;
    trace.merge(Domains::ALL, |event| {
        let kind = event.kind();
        let index = batches.iter().position(|batch| batch.kind == kind).unwrap_or_else(|| {
            batches.push(Batch::new(kind));
            batches.len() - 1
        });
        batches[index].push(event);
        records += 1;
        if batches[index].is_full() {
            let reused = if kind == COMMONEST_KIND { spare.try_recv().ok() } else { None };
            send(mem::replace(&mut batches[index], reused.unwrap_or_else(|| Batch::new(kind))))?;
        } else if records.is_multiple_of(1024) && batches.iter().map(Batch::bytes).sum::<usize>() > MAX_GATHERED_BYTES {
            batches.sort_by_key(Batch::bytes);
            batches.pop().map_or(Ok(()), send)?;
        }
        Ok(())
    })?;
    if records == 0 {
        // Engines refuse a directory with no file, but read a file with no rows.
        send(Batch::new(COMMONEST_KIND))?;
    }
    batches.into_iter().filter(|batch| batch.rows > 0).try_for_each(send)?;
    Ok(records)
}

/// Returns the number of files.
fn encode(root: &Path, batches: Receiver<Batch>, encoded: SyncSender<Batch>) -> Result<usize> {
    let encoder = Encoder::new()?;
    let mut partitions = BTreeMap::new();
    for mut batch in batches {
        partitions.entry(batch.kind).or_insert_with(|| Partition::new(root, batch.kind)).write(&encoder, &mut batch)?;
        if batch.kind == COMMONEST_KIND {
            batch.clear();
            let _ = encoded.try_send(batch);
        }
    }
    partitions.into_values().map(Partition::close).sum()
}

/// A kind that only an earlier export had would pass for part of this one.
fn remove_earlier_export(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path).into_iter().flatten() {
        let partition = entry?.path();
        if partition.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"kind=")) {
            let part = |number| fs::remove_file(partition.join(partition::file_name(number))).ok();
            (0..).map_while(part).count();
            let _ = fs::remove_dir(partition);
        }
    }
    Ok(())
}
