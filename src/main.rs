//! The command line. Each command has a file under `commands`.

mod client;
mod commands;
mod data_dir;
mod databases;
mod message_file;
mod project;
mod sender;
mod terminal;
mod wiring;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser};
use commands::{
    backup, bench, clock, console, deploy, doctor, env, import, logs, peek, queues, redrive, replay, runtime, send,
    serve, stacks, trace,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Amazon SQS with Lambda behind it, in one binary that you run yourself.
#[derive(Parser)]
#[command(name = "yukue", version)]
enum Command {
    /// Run the server.
    Serve(Box<serve::Options>),
    /// Print the shell lines that point AWS clients at the server: eval "$(yukue env)"
    Env(env::Options),
    /// Print the console's address, as a link that signs you in.
    Console(console::Options),
    /// Create or update a stack from a SAM, CloudFormation or CDK template.
    Deploy(deploy::Options),
    /// Remove a stack, and what it has made.
    Destroy(deploy::DestroyOptions),
    /// List the stacks, with their statuses.
    Stacks(stacks::Options),
    /// List the queues of every region.
    Queues(queues::Options),
    /// Send a message, or a file of them.
    Send(send::Options),
    /// Move the messages of a queue at another SQS endpoint into one of this server.
    Import(import::Options),
    /// Look through a queue without receiving, group its failures, or export it.
    Peek(peek::Options),
    /// Follow a message, a publish or a call: where it is, and why.
    Trace(trace::Options),
    /// Run a stored message through its function's present code. The handler's side effects are real.
    Replay(replay::Options),
    /// Move dead letters back to their queues, or send undelivered messages on.
    Redrive(redrive::Options),
    /// Find settings that lose or repeat messages. Fails if one is serious.
    Doctor(doctor::Options),
    /// Print what a function has logged.
    Logs(logs::Options),
    /// Provide the packages that AWS has for functions.
    #[command(subcommand)]
    Runtime(runtime::Command),
    /// Copy all of a running server's data, as of one moment, to a file.
    Backup(backup::Options),
    /// Load a backup into a new data directory, or into PostgreSQL.
    Restore(backup::RestoreOptions),
    /// Move a --dev server's time.
    #[command(subcommand)]
    Clock(clock::Command),
    /// Measure an SQS endpoint, and check that it loses nothing.
    Bench(bench::Options),
    /// Print a shell's completion script.
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    // Every function's start passes through here, and would wait for the parser to be built.
    if std::env::args_os().nth(1).is_some_and(|command| command == sandbox::supervisor::COMMAND) {
        return sandbox::supervisor::run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let outcome = match Command::parse() {
        Command::Serve(options) => serve::run(*options),
        Command::Env(options) => env::run(options),
        Command::Console(options) => as_client(console::run(options)),
        Command::Deploy(options) => as_client(deploy::run(options)),
        Command::Destroy(options) => as_client(deploy::destroy(options)),
        Command::Stacks(options) => as_client(stacks::run(options)),
        Command::Queues(options) => as_client(queues::run(options)),
        Command::Send(options) => as_client(send::run(options)),
        Command::Import(options) => as_client(import::run(options)),
        Command::Peek(options) => as_client(peek::run(options)),
        Command::Trace(options) => as_client(trace::run(options)),
        Command::Replay(options) => as_client(replay::run(options)),
        Command::Redrive(options) => as_client(redrive::run(options)),
        Command::Doctor(options) => as_client(doctor::run(options)),
        Command::Logs(options) => as_client(logs::run(options)),
        Command::Runtime(command) => as_client(runtime::run(command)),
        Command::Backup(options) => as_client(backup::run(options)),
        Command::Restore(options) => as_client(backup::restore(options)),
        Command::Clock(command) => as_client(clock::run(command)),
        Command::Bench(options) => as_client(bench::run(options)),
        Command::Completions { shell } => complete(shell),
    };
    // A reader that has left, as in `yukue logs f | head`, is no failure.
    let reader_has_left = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(reader_has_left) => {
            eprintln!("yukue: {}", terminal::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn as_client(command: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

fn complete(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "yukue", &mut script);
    Ok(io::Write::write_all(&mut io::stdout(), &script)?)
}
