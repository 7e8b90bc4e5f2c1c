//! `hsatrace run`.

use std::process::ExitCode;

use crate::launch;

const EXAMPLES: &str = "\
Examples:
  hsatrace run -- ./app args                           Record into a new directory here
  hsatrace run -o trace --trace kernel,kfd -- ./app    Record only kernels and the driver's events
  mpirun -n 8 hsatrace run -o trace -- ./app           Record every rank into one directory
  hsatrace run -o trace --ring 64M -- ./server         Keep only the newest records
  hsatrace run --sys-trace --stats -d out -- ./app     As with rocprofv3

The exit status is the program's, or 125 (bad option), 126 (cannot run it) or 127 (cannot find it).";

/// Run a program, record it and all its children, and say what was captured
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "hsatrace run [OPTIONS] -- PROGRAM [ARGUMENTS]...")]
pub struct Args {
    #[command(flatten)]
    launch: launch::Arguments<true>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(launch::run(&args.launch))
}
