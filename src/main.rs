//! The command line. Each command has a file under `commands`.

mod commands;
mod site;

use std::process::ExitCode;

use clap::Parser;
use commands::{env, serve};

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
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(options) => serve::run(options),
        Command::Env(options) => env::run(options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("yukue: {error:#}");
            ExitCode::FAILURE
        }
    }
}
