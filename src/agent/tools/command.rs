//! A tool that is a program: no shell, JSON on its standard input, the result on its standard output.

use std::{pin::pin, process::Stdio, time::Duration};

use futures::future::{join, maybe_done};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use trace::stack_trace;

use super::{Outcome, outcome::LARGEST_OUTPUT};
use crate::config::Command;

/// The end of standard error is where the reason is.
const ERROR_BYTES_KEPT: usize = 4_000;
/// What a program leaves running may hold its standard error open for good.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub(super) fn process(command: &Command) -> tokio::process::Command {
    let is_path = command.program.contains(std::path::is_separator);
    let mut process = tokio::process::Command::new(if is_path {
        command.directory.join(&command.program)
    } else {
        command.program.clone().into()
    });
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AGENT_STEPS_")) {
        process.env_remove(name);
    }
    process.args(&command.arguments).envs(&command.env).current_dir(&command.directory).kill_on_drop(true);
    #[cfg(unix)]
    process.process_group(0);
    process
}

/// Kills whatever the program started, too.
struct Group(Option<u32>);

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(id) = self.0.and_then(|id| i32::try_from(id).ok()) {
            nix::sys::signal::killpg(nix::unistd::Pid::from_raw(id), nix::sys::signal::Signal::SIGKILL).ok();
        }
    }
}

pub(super) async fn tail(mut pipe: impl AsyncRead + Unpin, kept: &mut Vec<u8>) {
    while pipe.read_buf(kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(ERROR_BYTES_KEPT));
    }
}

pub(super) async fn run(command: &Command, input: &Value) -> Result<Outcome, String> {
    let spawned = process(command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| format!("Cannot start `{}`: {error}.", command.program))?;
    let mut group = Group(child.id());
    let (Some(mut stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err("The program's pipes could not be opened.".into());
    };
    let (mut output, mut errors, input) = (Vec::new(), Vec::with_capacity(2 * ERROR_BYTES_KEPT), format!("{input}\n"));
    let feed = async move {
        // A program may well exit without reading its input.
        stdin.write_all(input.as_bytes()).await.ok();
    };
    let status = {
        let mut others = pin!(maybe_done(join(feed, tail(stderr, &mut errors))));
        let mut exit = pin!(async {
            let size = stdout.take(LARGEST_OUTPUT as u64 + 1).read_to_end(&mut output).await.unwrap_or(0);
            if size > LARGEST_OUTPUT { None } else { Some(child.wait().await) }
        });
        let status = tokio::select! {
            status = &mut exit => status,
            () = &mut others => exit.await,
        };
        tokio::time::timeout(LAST_WORDS, others).await.ok();
        status
    };
    let Some(status) = status else { return Ok(Outcome::of_output(&output)) };
    let status = status.map_err(|error| error.to_string())?;
    group.0 = None;
    if status.success() {
        return Ok(Outcome::of_output(&output));
    }
    let said =
        if errors.trim_ascii().is_empty() { &output[output.len().saturating_sub(ERROR_BYTES_KEPT)..] } else { &errors };
    let said = String::from_utf8_lossy(said.trim_ascii());
    // The reason goes first, since cards and Insights show an error's start.
    let reason = stack_trace::exception(&said).or(said.lines().next_back()).unwrap_or_default();
    let rest = if reason == said { "" } else { &said };
    Err(format!("{reason}\n`{}` failed ({status}).\n{rest}", command.program).trim().into())
}
