//! The commands. All but `serve`, `init`, `backup` and `test` are clients of the API.

mod chat;
mod child;
mod client;
mod flags;
mod init;
mod keys;
mod listen;
mod mcp;
mod open;
mod outcome;
mod printer;
mod private_file;
mod read;
mod remote_host;
mod run;
mod save_tests;
mod serve;
mod signal;
mod terminal;
mod test;
mod transfer;

use std::process::ExitCode;

use flags::{Cli, Command, LogFormat};
use outcome::Result;
use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

pub fn main() -> ExitCode {
    let cli = Cli::read();
    start_logging(cli.common.log_format, matches!(cli.command, None | Some(Command::Serve(_))));
    let is_test = matches!(cli.command, Some(Command::Test(_)));
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(16).build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // A thread that waits for input would otherwise keep the process alive.
        runtime.shutdown_timeout(std::time::Duration::from_millis(200));
        outcome
    });
    outcome.unwrap_or_else(|error| {
        // `agent-steps traces | head` is no failure, but tests that were cut short have not passed.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return if is_test { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
        eprintln!("error: {}", terminal::plain(&error.to_string()));
        ExitCode::FAILURE
    })
}

async fn run(Cli { common, command, serve }: Cli) -> Result {
    let Some(command) = command else { return serve::serve(&common, serve).await };
    match command {
        Command::Serve(_) => serve::serve(&common, serve).await,
        Command::Run(flags) => run::run(&common, flags).await,
        Command::Init => init::init(&common),
        Command::Chat(flags) => chat::chat(&common, flags).await,
        Command::Traces { filters, json } => read::traces(&common, filters, json).await,
        Command::Show { turn, json, raw } => read::show(&common, &turn, json, raw).await,
        Command::Import { files, project, json } => transfer::import(&common, &files, project, json).await,
        Command::Export { filters, format, output } => transfer::export(&common, filters, &format, output).await,
        Command::Backup { directory } => transfer::backup(&common, &directory).await,
        Command::Keys(command) => keys::keys(&common, command).await,
        Command::Test(flags) => test::test(&common, flags).await,
        Command::SaveTests(flags) => save_tests::save_tests(&common, flags).await,
        Command::Mcp { allow_scores } => mcp::serve(common, allow_scores).await,
    }
}

/// Only our own events: libraries log payloads, which nothing has redacted.
fn start_logging(format: LogFormat, is_server: bool) {
    // A client prints a refusal itself.
    let refusals = if is_server { Level::INFO } else { Level::ERROR };
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = if format == LogFormat::Json { layer.json().flatten_event(true).boxed() } else { layer.boxed() };
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("agent_steps", Level::INFO).with_target("agent_steps::api", refusals))
        .init();
}
