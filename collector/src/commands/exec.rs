//! `hsatrace exec`.

use std::process::ExitCode;

use crate::launch;

const EXAMPLES: &str = "\
Examples:
  hsatrace exec -o /trace -- ./server                  The server keeps this pid, and gets its signals directly
  hsatrace exec -o /trace --paused -- ./server         Record nothing until `hsatrace ctl start /trace`";

/// Become a program and record it, with no summary: for container entrypoints
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "hsatrace exec [OPTIONS] -- PROGRAM [ARGUMENTS]...")]
pub struct Args {
    #[command(flatten)]
    launch: launch::Arguments<false>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(launch::exec(&args.launch))
}
