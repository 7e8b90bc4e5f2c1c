//! What a trace adds up to.
#![allow(unused)]

use crate::trace::Trace;

/// What was captured. `Display` gives terminal-safe lines.
#[derive(serde::Serialize)]
pub struct Capture {
    pub records: u64,
}

impl Capture {
    /// Reads no chunk of calls, so it is nearly free.
    pub fn of(trace: &Trace) -> anyhow::Result<Self> {
        anyhow::bail!("not written yet")
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0
    }
}

impl std::fmt::Display for Capture {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Ok(())
    }
}

/// `Display` gives the text report.
#[derive(serde::Serialize)]
pub struct Report {
    pub capture: Capture,
}

impl Report {
    pub fn of(trace: &Trace) -> anyhow::Result<Self> {
        anyhow::bail!("not written yet")
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Ok(())
    }
}
