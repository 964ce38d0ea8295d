//! Running a configured command: no shell, and none of the variables that are withheld from it.

use std::{
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use formats::text::decode_lossy;
use futures::future::{join, maybe_done};
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    time::timeout,
};
use trace::stack_trace;

use crate::config::Command;

/// Output beyond this is not read.
pub const LARGEST_OUTPUT: usize = 16 << 20;
/// What a program leaves running may hold its output open for good.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// The end of standard error is where the reason is.
pub const ERROR_BYTES_KEPT: usize = 4_000;

#[derive(Debug, thiserror::Error)]
#[error("Cannot start `{program}`: {cause}.")]
pub struct CannotStart {
    pub program: String,
    pub cause: std::io::Error,
}

/// Killing the program also kills whatever it started.
pub fn prepare(command: &Command) -> CommandWrap {
    let is_path = command.program.contains(std::path::is_separator);
    let program = if is_path { command.directory.join(&command.program) } else { command.program.clone().into() };
    let mut process = tokio::process::Command::new(program);
    for name in &command.withheld {
        process.env_remove(name);
    }
    process.args(&command.arguments).envs(&command.env).current_dir(&command.directory);
    let mut wrapped = CommandWrap::from(process);
    wrapped.wrap(KillOnDrop);
    #[cfg(unix)]
    wrapped.wrap(process_wrap::tokio::ProcessGroup::leader());
    #[cfg(windows)]
    wrapped.wrap(process_wrap::tokio::JobObject);
    wrapped
}

/// Reads a pipe to its end, and keeps only the last of it.
pub async fn tail(mut pipe: impl AsyncRead + Unpin, kept: &mut Vec<u8>) {
    kept.reserve(2 * ERROR_BYTES_KEPT);
    while pipe.read_buf(kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(ERROR_BYTES_KEPT));
    }
}

/// Kills the program and whatever it started, unless it has ended by itself.
struct Running {
    child: Box<dyn ChildWrapper>,
    has_ended: bool,
    _sentry: Option<tokio::process::Child>,
}

/// A shell that kills the program's process group when its input ends, as it does if this process is killed. Dropping
/// it kills only the shell. On Windows the job object does this.
fn sentry(program: &dyn ChildWrapper) -> Option<tokio::process::Child> {
    let mut shell = tokio::process::Command::new(if cfg!(unix) { "/bin/sh" } else { return None });
    shell.args(["-c", r#"read line; kill -9 "-$0""#, &program.id()?.to_string()]).env_clear();
    #[cfg(unix)]
    shell.process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().ok()
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended {
            self.child.start_kill().ok();
        }
    }
}

pub struct Exited {
    /// `None` if it was killed for writing too much.
    pub status: Option<ExitStatus>,
    pub output: Vec<u8>,
    /// The end of its standard error.
    pub errors: Vec<u8>,
}

/// Dropping the future kills the program.
pub async fn run(command: &Command, input: String) -> Result<Exited, CannotStart> {
    let cannot_start = |cause| CannotStart { program: command.program.clone(), cause };
    let mut process = prepare(command);
    process.command_mut().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = process.spawn().map_err(cannot_start)?;
    let mut stdin = child.stdin().take().expect("it was piped");
    let stdout = child.stdout().take().expect("it was piped");
    let stderr = child.stderr().take().expect("it was piped");
    let mut running = Running { _sentry: sentry(&*child), child, has_ended: false };

    let mut output = Vec::new();
    let mut errors = Vec::new();
    let feed = async move {
        // A program may well exit without reading its input.
        stdin.write_all(input.as_bytes()).await.ok();
    };
    let status = {
        let mut other_pipes = pin!(maybe_done(join(feed, tail(stderr, &mut errors))));
        let mut stdout = stdout.take(LARGEST_OUTPUT as u64 + 1);
        let mut exit = pin!(async {
            let mut reading = pin!(stdout.read_to_end(&mut output));
            // Only for the program itself: it may mean to leave something running.
            let mut waiting = pin!(running.child.inner_mut().wait());
            let (size, status) = tokio::select! {
                size = &mut reading => (size.ok(), None),
                status = &mut waiting => (timeout(LAST_WORDS, reading).await.ok().and_then(Result::ok), Some(status)),
            };
            match status {
                _ if size > Some(LARGEST_OUTPUT) => None,
                Some(status) => Some(status),
                None => Some(waiting.await),
            }
        });
        let status = tokio::select! {
            status = &mut exit => status,
            () = &mut other_pipes => exit.await,
        };
        timeout(LAST_WORDS, other_pipes).await.ok();
        status.transpose().map_err(cannot_start)?
    };
    running.has_ended = status.is_some();
    Ok(Exited { status, output, errors })
}

impl Exited {
    /// The end of its standard error, if it wrote any. A line that was cut is left out, since half a secret is not masked.
    pub fn last_words(&self) -> Option<String> {
        let said = decode_lossy(self.errors.trim_ascii());
        let whole_lines = said
            .split_once('\n')
            .filter(|_| self.errors.len() >= ERROR_BYTES_KEPT)
            .map(|(_, rest)| format!("…\n{rest}"));
        Some(whole_lines.unwrap_or(said.into_owned())).filter(|text| !text.is_empty())
    }

    pub fn failure(&self, command: &Command) -> Option<String> {
        let status = self.status.filter(|status| !status.success())?;
        let end_of_output = &self.output[self.output.len().saturating_sub(ERROR_BYTES_KEPT)..];
        let said = if self.errors.trim_ascii().is_empty() { end_of_output } else { &self.errors };
        let is_cut = said.len() >= ERROR_BYTES_KEPT;
        let said = decode_lossy(said.trim_ascii());
        let said = said.split_once('\n').filter(|_| is_cut).map_or(&*said, |(_, whole_lines)| whole_lines);
        // The reason goes first, since cards and Insights show an error's start.
        let reason = stack_trace::exception(said).or(said.lines().next_back()).unwrap_or_default();
        let rest = if reason == said { "" } else { said };
        Some(format!("{reason}\n`{}` failed ({status}).\n{rest}", command.program).trim().into())
    }
}
