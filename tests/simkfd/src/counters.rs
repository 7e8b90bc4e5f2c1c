//! The files under `/sys/class/kfd/kfd/proc/PID`.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::process::lock;
use crate::sysfs::put;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Counter {
    Faults,
    PagesIn,
    PagesOut,
    EvictedNs,
    CuOccupancy,
    VramBytes,
    SdmaNs,
}

impl Counter {
    const ALL: [Self; 7] = [
        Self::Faults,
        Self::PagesIn,
        Self::PagesOut,
        Self::EvictedNs,
        Self::CuOccupancy,
        Self::VramBytes,
        Self::SdmaNs,
    ];

    fn file(self, gpu_id: u32) -> String {
        match self {
            Self::Faults => format!("counters_{gpu_id}/faults"),
            Self::PagesIn => format!("counters_{gpu_id}/page_in"),
            Self::PagesOut => format!("counters_{gpu_id}/page_out"),
            Self::EvictedNs => format!("stats_{gpu_id}/evicted_ms"),
            Self::CuOccupancy => format!("stats_{gpu_id}/cu_occupancy"),
            Self::VramBytes => format!("vram_{gpu_id}"),
            Self::SdmaNs => format!("sdma_{gpu_id}"),
        }
    }

    /// How many of our units make one of the file's.
    fn scale(self) -> i64 {
        match self {
            Self::EvictedNs => 1_000_000,
            Self::SdmaNs => 1000,
            _ => 1,
        }
    }
}

pub struct Counters {
    directory: PathBuf,
    values: Mutex<HashMap<(u32, Counter), i64>>,
    /// By GPU: when each of the nested evictions began.
    evictions: Mutex<HashMap<u32, Vec<u64>>>,
}

impl Counters {
    pub fn create(directory: PathBuf, gpu_ids: Range<u32>) -> Self {
        for gpu_id in gpu_ids {
            for counter in Counter::ALL {
                put(&directory.join(counter.file(gpu_id)), "0\n");
            }
        }
        Self { directory, values: Mutex::default(), evictions: Mutex::default() }
    }

    pub fn add(&self, gpu_id: u32, counter: Counter, change: i64) {
        let mut values = lock(&self.values);
        let value = values.entry((gpu_id, counter)).or_default();
        let shown_before = *value / counter.scale();
        *value += change;
        let shown = *value / counter.scale();
        if shown == shown_before {
            return;
        }
        // In place, for readers that keep the file open. Padding hides a longer old value until
        // the file is cut. A GPU that does not exist has no file.
        let path = self.directory.join(counter.file(gpu_id));
        if let Ok(file) = File::options().write(true).open(path) {
            let text = format!("{shown}\n");
            let old_length = shown_before.to_string().len() + 1;
            let _ = file.write_all_at(format!("{text:old_length$}").as_bytes(), 0);
            if text.len() < old_length {
                let _ = file.set_len(text.len() as u64);
            }
        }
    }

    pub fn evict(&self, gpu_id: u32, ns: u64) {
        lock(&self.evictions).entry(gpu_id).or_default().push(ns);
    }

    /// Only the restore of the outermost eviction adds time.
    pub fn restore(&self, gpu_id: u32, ns: u64) {
        let mut evictions = lock(&self.evictions);
        let nested = evictions.entry(gpu_id).or_default();
        if let Some(since) = nested.pop().filter(|_| nested.is_empty()) {
            self.add(gpu_id, Counter::EvictedNs, ns.saturating_sub(since) as i64);
        }
    }
}
