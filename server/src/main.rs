//! The `nixie` binary: the command line, and the server that it starts.

mod cli;
mod demo;
mod web;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    // A sweep keeps a few hundred connections open, which is over some systems' default.
    let _ = rlimit::increase_nofile_limit(8192);
    Box::pin(cli::run(cli::Args::parse())).await.into()
}
