//! `hsatrace report`.

use std::process::ExitCode;

use crate::output;
use crate::report::{DEFAULT_ROWS, Report};
use crate::trace::Input;

const EXAMPLES: &str = "\
Examples:
  hsatrace report trace
  hsatrace report node1/trace node2/trace --json
  hsatrace report trace --rank 0,4-7 --from 2s --to 2.5s
  hsatrace report trace --marker 'step *' --domain kernel,copy";

/// Sum up a trace: what was captured, and where the time and the memory went
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print one JSON object, with every row
    #[arg(long)]
    json: bool,
    /// How many rows of each table to print
    #[arg(long, value_name = "ROWS", default_value_t = DEFAULT_ROWS)]
    top: usize,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let trace = args.input.open()?;
    let report = Report::of(&trace)?;
    output::write_to(None, |out| {
        if args.json {
            serde_json::to_writer_pretty(&mut *out, &report)?;
            return Ok(writeln!(out)?);
        }
        Ok(out.write_all(report.text(args.top).as_bytes())?)
    })?;
    if args.json {
        report.capture.warn();
    }
    Ok(ExitCode::SUCCESS)
}
