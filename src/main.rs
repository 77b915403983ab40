//! The command line. Each command has a file under `commands`.

mod client;
mod commands;
mod site;
mod terminal;

use std::{io, process::ExitCode};

use clap::Parser;
use commands::{env, logs, serve};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Amazon SQS with Lambda behind it, in one binary that you run yourself.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the server.
    Serve(serve::Options),
    /// Print the shell lines that point AWS clients at the server: eval "$(yukue env)"
    Env(env::Options),
    /// Print what a function has logged.
    Logs(logs::Options),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(options) => serve::run(options),
        Command::Env(options) => env::run(options),
        Command::Logs(options) => as_client(logs::run(options)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // As in `yukue logs f | head`.
        Err(error)
            if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("yukue: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn as_client(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
