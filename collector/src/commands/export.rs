//! `hsatrace export`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::export::jsonl;
use crate::output;
use crate::trace::Input;

/// Write a trace in a format that other tools read
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// The format to write
    #[arg(long, short, value_parser = ["jsonl"])]
    format: String,
    /// Where to write
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let trace = args.input.open()?;
    output::write_to(args.output.as_deref(), |out| jsonl::write(&trace, out))?;
    trace.warn();
    Ok(ExitCode::SUCCESS)
}
