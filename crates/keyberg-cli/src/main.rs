//! The `keyberg` command: it parses, calls the library, and prints.

mod commands;
mod condition;
mod failure;
mod flags;
mod health;
mod json_values;
mod output;
mod output_file;
mod progress;
mod rows;
mod session;
mod values;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::session::Session;

/// Merges allocate and free large buffers on every thread, and the system's allocator returns them to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Primary keys for Apache Iceberg, without a cluster
#[derive(Parser)]
#[command(name = "keyberg", version)]
struct Arguments {
    #[command(flatten)]
    session: Session,
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    keyberg::silence_decoder_panics();
    let Arguments { session, command } = Arguments::parse();
    command.run(&session).map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
