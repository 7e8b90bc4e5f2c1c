//! Reading trace directories.
#![allow(unused)]

mod process;
mod selection;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hsatrace_format::settings::Domains;

pub use process::*;
pub use selection::{Input, Selection};

use crate::model::Event;

/// The selected processes of some trace directories, as they stood when they were opened.
pub struct Trace {
    /// In order of rank, host and start.
    pub processes: Vec<Process>,
    /// The first is the common clock.
    pub clocks: Vec<Clock>,
    /// When the earliest process began, selected or not: the zero of `--from` and `--to`.
    pub start_ns: u64,
}

impl Trace {
    /// Fails, naming the cause, if a directory holds no trace or the selection matches no process.
    pub fn open(directories: &[PathBuf], selection: &Selection) -> Result<Self> {
        bail!("not written yet")
    }

    /// Opens only the processes that `keep` accepts by their identity. There may be none, or no directory.
    pub fn open_matching(directory: &Path, keep: &dyn Fn(&Process) -> bool) -> Result<Self> {
        bail!("not written yet")
    }

    /// The selected time window on the common clock.
    pub fn window(&self) -> RangeInclusive<u64> {
        0..=u64::MAX
    }

    /// Calls back with each selected event of `domains`, and each loss, in order of start. It can be repeated.
    pub fn merge(&self, domains: Domains, visit: impl FnMut(&Event) -> Result<()>) -> Result<()> {
        bail!("not written yet")
    }

    /// Gives each selected call, in no order, to one of several threads, and returns each thread's state.
    pub fn scan_calls<S: Send>(
        &self,
        new: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &Event) + Sync,
    ) -> Result<Vec<S>> {
        bail!("not written yet")
    }

    /// One sentence for each part of the trace that was found damaged or missing. Complete after a merge.
    pub fn damage(&self) -> Vec<String> {
        Vec::new()
    }

    /// Tells the user of damage, losses, a simulated run and the alignment of hosts. Call it after the merge.
    pub fn warn(&self) {}
}
