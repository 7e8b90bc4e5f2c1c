//! The picture of what each GPU did over time.

use std::collections::BTreeMap;
use std::io::{self, Write};

use kfd::smi::SYSTEM_MEMORY;

use super::axis::{Axis, COLUMN_WIDTH, COLUMNS, MARGIN, runs};
use super::markup::Escaped;
use crate::model::{Detail, Event};
use crate::text;
use crate::trace::Trace;

const MAX_GPUS: usize = 32;
const STRIP_HEIGHT: usize = 22;
const STRIP_GAP: usize = 4;
const HEADING_HEIGHT: usize = 22;

/// Each is a class in the style sheet too.
const STRIPS: [&str; 4] = ["kernels", "copies", "paging", "evicted"];

/// The GPU and the place in [`STRIPS`] of an event that is drawn.
pub fn strip_of(event: &Event) -> Option<(u32, usize)> {
    let either = |from, to| if to == SYSTEM_MEMORY { from } else { to };
    let (gpu_id, strip) = match event.detail {
        Detail::Kernel(kernel) => (kernel.dispatch.gpu_id, 0),
        Detail::Copy(copy) => (either(copy.source_gpu_id, copy.destination_gpu_id), 1),
        Detail::PageFault(fault) => (fault.gpu_id, 2),
        Detail::Migration(migration) => (either(migration.transfer.from_gpu, migration.transfer.to_gpu), 2),
        Detail::QueueEviction(eviction) => (eviction.gpu_id, 3),
        _ => return None,
    };
    (gpu_id != SYSTEM_MEMORY).then_some((gpu_id, strip))
}

struct Strip {
    /// How much of each column was busy; None where nothing happened at all.
    busy: Vec<Option<f32>>,
    busy_until_ns: u64,
    busy_ns: u64,
}

#[derive(Default)]
pub struct Activity {
    /// By machine and GPU, since the processes of one machine share its GPUs.
    gpus: BTreeMap<(usize, u32), BTreeMap<usize, Strip>>,
    is_cut: bool,
}

impl Activity {
    pub fn observe(&mut self, event: &Event, axis: &Axis) {
        let Some((gpu_id, strip)) = strip_of(event) else { return };
        let key = (event.process.clock, gpu_id);
        if self.gpus.len() == MAX_GPUS && !self.gpus.contains_key(&key) {
            self.is_cut = true;
            return;
        }
        let empty = || Strip { busy: vec![None; COLUMNS], busy_until_ns: 0, busy_ns: 0 };
        let strip = self.gpus.entry(key).or_default().entry(strip).or_insert_with(empty);
        let start_ns = event.start_ns.max(strip.busy_until_ns);
        strip.busy_until_ns = start_ns.max(event.start_ns + event.duration_ns());
        strip.busy_ns += strip.busy_until_ns - start_ns;
        for (column, part) in axis.columns(start_ns..strip.busy_until_ns) {
            *strip.busy[column].get_or_insert(0.0) += part;
        }
    }

    pub fn write(&self, out: &mut dyn Write, axis: &Axis, trace: &Trace) -> io::Result<()> {
        writeln!(out, r#"<section><h2>GPU activity</h2>"#)?;
        if self.gpus.is_empty() {
            return writeln!(out, r#"<p class="quiet">No kernel, copy or paging was recorded.</p></section>"#);
        }
        let cut = if self.is_cut { " Only the GPUs that began first are drawn; --rank chooses others." } else { "" };
        writeln!(out, r#"<p class="quiet">A bar's height is the share of that moment that was busy.{cut}</p>"#)?;
        let heights = self.gpus.values().map(|strips| HEADING_HEIGHT + strips.len() * (STRIP_HEIGHT + STRIP_GAP));
        axis.begin_picture(out, "activity", "GPU activity over time", heights.sum())?;
        let mut y = 0;
        for (&(clock, gpu_id), strips) in &self.gpus {
            let host = trace.clocks.get(clock).filter(|_| trace.clocks.len() > 1).map_or("", |clock| &clock.host);
            y += HEADING_HEIGHT;
            writeln!(out, r#"<text class="name" x="0" y="{}">GPU {gpu_id} {}</text>"#, y - 6, Escaped(host))?;
            for (&index, strip) in strips {
                strip.write(out, STRIPS[index], y)?;
                y += STRIP_HEIGHT + STRIP_GAP;
            }
        }
        writeln!(out, "</svg></section>")
    }
}

impl Strip {
    fn write(&self, out: &mut dyn Write, name: &str, top: usize) -> io::Result<()> {
        let (bottom, width, busy) = (top + STRIP_HEIGHT, COLUMNS * COLUMN_WIDTH, text::duration(self.busy_ns));
        write!(out, r#"<text x="10" y="{}">{name}</text>"#, bottom - 6)?;
        write!(out, r#"<text class="end" x="{}" y="{}">{busy}</text>"#, MARGIN - 10, bottom - 6)?;
        write!(out, r#"<rect class="track" x="{MARGIN}" y="{top}" width="{width}" height="{STRIP_HEIGHT}"/>"#)?;
        // The briefest event still gets a visible bar.
        let height = |part: f32| ((part * STRIP_HEIGHT as f32).round() as usize).clamp(2, STRIP_HEIGHT);
        let heights: Vec<usize> = self.busy.iter().map(|part| part.map_or(0, height)).collect();
        write!(out, r#"<path class="{name}" d=""#)?;
        for (x, width, height) in runs(&heights).filter(|run| run.2 > 0) {
            write!(out, "M{x} {bottom}h{width}v-{height}h-{width}z")?;
        }
        writeln!(out, r#""/>"#)
    }
}
