//! `hsatrace kfd`: the driver's events, with no traced program.

mod decode;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use kfd::smi::{Event, Value};
use serde_json::{Map, Value as Json};

/// Decode or watch the kernel driver's events
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hsatrace kfd decode smi.log
  sudo hsatrace kfd watch")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Decode(decode::Args),
    Watch(watch::Args),
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.command {
        Command::Decode(args) => decode::run(args),
        Command::Watch(args) => watch::run(args),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn to_json(event: &Event) -> Map<String, Json> {
    let convert = |value| match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => flag.into(),
        Value::Unsigned(number) => number.into(),
        Value::Signed(number) => number.into(),
        Value::Text(text) => text.into(),
    };
    event.fields().into_iter().map(|(name, value)| (name.to_owned(), convert(value))).collect()
}

fn write_json_line(output: &mut impl Write, object: &Map<String, Json>) -> io::Result<()> {
    serde_json::to_writer(&mut *output, object)?;
    output.write_all(b"\n")
}
