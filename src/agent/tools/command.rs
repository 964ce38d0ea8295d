//! A tool that is a program: JSON on its standard input, the result on its standard output.

use std::{
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use formats::text::decode_lossy;
use futures::{
    FutureExt,
    future::{BoxFuture, join, maybe_done},
};
use process_wrap::tokio::ChildWrapper;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use trace::stack_trace;

use super::{
    backend::{Backend, Configured, Failure, WrongTarget},
    output::{self, LARGEST_OUTPUT},
    process::{self, CannotStart, ERROR_BYTES_KEPT},
};
use crate::{
    config::{Command, Takes, Target, ToolKind},
    journal::Outcome,
};

/// What a program leaves running may hold its standard error open for good.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub struct Program;

impl Backend for Program {
    fn kind(&self) -> ToolKind {
        ToolKind { key: "command", takes: Takes::Command, is_server: false }
    }

    fn call<'a>(
        &'a self,
        table: Configured<'a>,
        _: &'a str,
        input: &'a Value,
    ) -> BoxFuture<'a, Result<Outcome, Failure>> {
        async move {
            let Target::Command(command) = &table.tool.target else { return Err(WrongTarget.into()) };
            run(command, input).await
        }
        .boxed()
    }
}

/// Kills the program and whatever it started, unless it has ended by itself.
struct Running {
    child: Box<dyn ChildWrapper>,
    has_ended: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended {
            self.child.start_kill().ok();
        }
    }
}

async fn run(command: &Command, input: &Value) -> Result<Outcome, Failure> {
    let mut process = process::prepare(command);
    process.command_mut().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = process.spawn().map_err(|cause| CannotStart { program: command.program.clone(), cause })?;
    let mut stdin = child.stdin().take().expect("it was piped");
    let stdout = child.stdout().take().expect("it was piped");
    let stderr = child.stderr().take().expect("it was piped");
    let mut running = Running { child, has_ended: false };

    let mut output = Vec::new();
    let mut errors = Vec::new();
    let feed = async move {
        // A program may well exit without reading its input.
        stdin.write_all(format!("{input}\n").as_bytes()).await.ok();
    };
    let status = {
        let mut other_pipes = pin!(maybe_done(join(feed, process::tail(stderr, &mut errors))));
        let mut exit = pin!(async {
            let size = stdout.take(LARGEST_OUTPUT as u64 + 1).read_to_end(&mut output).await.unwrap_or(0);
            // Only for the program itself: it may mean to leave something running.
            if size > LARGEST_OUTPUT { None } else { Some(running.child.inner_mut().wait().await) }
        });
        let status = tokio::select! {
            status = &mut exit => status,
            () = &mut other_pipes => exit.await,
        };
        tokio::time::timeout(LAST_WORDS, other_pipes).await.ok();
        status.transpose()?
    };
    running.has_ended = status.is_some();
    Ok(match status.filter(|status| !status.success()) {
        Some(status) => Outcome::failed(failure_text(&command.program, status, &output, &errors)),
        None => output::of_bytes(&output),
    })
}

fn failure_text(program: &str, status: ExitStatus, output: &[u8], errors: &[u8]) -> String {
    let said =
        if errors.trim_ascii().is_empty() { &output[output.len().saturating_sub(ERROR_BYTES_KEPT)..] } else { errors };
    let said = decode_lossy(said.trim_ascii());
    // The reason goes first, since cards and Insights show an error's start.
    let reason = stack_trace::exception(&said).or(said.lines().next_back()).unwrap_or_default();
    let rest = if reason == said { "" } else { &said };
    format!("{reason}\n`{program}` failed ({status}).\n{rest}").trim().into()
}
