//! JSON lines: one object for each event.

use crate::trace::Trace;

pub fn write(_trace: &Trace, _out: &mut dyn std::io::Write) -> anyhow::Result<()> {
    anyhow::bail!("not written yet")
}
