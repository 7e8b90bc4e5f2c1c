//! What a trace adds up to.
#![allow(unused)]

use crate::trace::Trace;

mod capture;
pub use capture::Capture;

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
