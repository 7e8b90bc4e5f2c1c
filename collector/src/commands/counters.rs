//! `hsatrace counters`: what can be counted on each GPU, and what cannot.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use kfd::Device;
use kfd::counters::{Block, CounterError, ProcessCounter, ProcessCounters, Thunk};
use kfd::topology::{Node, Topology};
use serde::Serialize;

const NO_READABLE_BLOCK: &str = "No hardware block can be read: libhsakmt reads only privileged blocks and lists none. \
    The others need aqlprofile packets on a GPU queue, as rocprofv3 --pmc uses.";

/// List each GPU's performance counter blocks and the driver's own counters
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hsatrace counters
  hsatrace counters --json | jq '.gpus[].blocks[].name'")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing {
    simulated: bool,
    gpus: Vec<Gpu>,
}

#[derive(Serialize)]
struct Gpu {
    gpu_id: u32,
    node: u32,
    name: String,
    target: Option<String>,
    blocks: Vec<BlockRow>,
    /// Why no block is listed, or why none can be read.
    note: Option<String>,
    process_counters: Vec<CounterRow>,
}

#[derive(Serialize)]
struct BlockRow {
    name: &'static str,
    uuid: String,
    privileged: bool,
    mode: &'static str,
    counters: usize,
    concurrent_slots: u32,
}

#[derive(Serialize)]
struct CounterRow {
    name: &'static str,
    description: &'static str,
    /// `None` where this process's own counters cannot be found, so that nothing can be tried.
    available: Option<bool>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let listing = list().map_err(|error| anyhow!("{error}; {}", error.advice()))?;
    let mut output = io::stdout().lock();
    if args.json {
        writeln!(output, "{}", serde_json::to_string_pretty(&listing)?)?;
    } else {
        write_text(&mut output, &listing)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn list() -> Result<Listing, kfd::Error> {
    let _device = Device::open()?;
    let topology = Topology::read()?;
    topology.gpus().next().ok_or(kfd::Error::NoGpu)?;
    let thunk = Thunk::load();
    let blocks = |node: &Node| {
        let thunk = thunk.as_ref().map_err(Clone::clone)?;
        thunk.blocks(thunk.gpu(&topology, node.gpu_id)?)
    };
    let process = ProcessCounters::own().ok();
    let gpus = topology.gpus().map(|node| describe(node, blocks(node), process.as_ref())).collect();
    Ok(Listing { simulated: topology.is_simulated(), gpus })
}

fn describe(node: &Node, blocks: Result<Vec<Block>, CounterError>, process: Option<&ProcessCounters>) -> Gpu {
    let note = match &blocks {
        Err(error) => Some(format!("No hardware block can be listed or read: {error}.")),
        Ok(blocks) => (!blocks.iter().any(Block::is_privileged)).then(|| NO_READABLE_BLOCK.to_owned()),
    };
    let block_row = |block: &Block| BlockRow {
        name: block.name(),
        uuid: block.uuid.to_string(),
        privileged: block.is_privileged(),
        mode: if block.is_streaming() { "streaming" } else { "immediate" },
        counters: block.counter_count(),
        concurrent_slots: block.concurrent_slots,
    };
    let counter_row = |counter: ProcessCounter| CounterRow {
        name: counter.name(),
        description: counter.description(),
        available: process.map(|process| process.read(counter, node.gpu_id).is_ok()),
    };
    Gpu {
        gpu_id: node.gpu_id,
        node: node.index,
        name: node.name.clone(),
        target: node.target(),
        blocks: blocks.iter().flatten().map(block_row).collect(),
        note,
        process_counters: ProcessCounter::ALL.map(counter_row).into(),
    }
}

fn write_text(output: &mut impl Write, listing: &Listing) -> io::Result<()> {
    for (index, gpu) in listing.gpus.iter().enumerate() {
        let gap = if index == 0 { "" } else { "\n" };
        let simulated = if listing.simulated { ", simulated" } else { "" };
        let target = gpu.target.as_ref().unwrap_or(&gpu.name);
        writeln!(output, "{gap}GPU {} ({target}, node {}{simulated})", gpu.gpu_id, gpu.node)?;
        if !gpu.blocks.is_empty() {
            writeln!(output, "  {:<8} {:<36}  {:<14}  {:<9}  Counters  Slots", "Block", "UUID", "Access", "Mode")?;
        }
        for BlockRow { name, uuid, privileged, mode, counters, concurrent_slots } in &gpu.blocks {
            let access = if *privileged { "privileged" } else { "non-privileged" };
            writeln!(output, "  {name:<8} {uuid}  {access:<14}  {mode}  {counters:>8}  {concurrent_slots:>5}")?;
        }
        if let Some(note) = &gpu.note {
            writeln!(output, "  {note}")?;
        }
        writeln!(output, "\n  The driver's counters for each process, which hsatrace samples into a trace:")?;
        for CounterRow { name, description, available } in &gpu.process_counters {
            let caveat = match available {
                Some(true) => "",
                Some(false) => " (not given for this GPU)",
                None => " (not found for this process)",
            };
            writeln!(output, "  {name:<13} {description}{caveat}")?;
        }
    }
    Ok(())
}
