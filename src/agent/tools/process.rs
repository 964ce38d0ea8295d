//! Starting a tool's program: no shell, and none of the server's model keys.

use process_wrap::tokio::{CommandWrap, KillOnDrop};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::config::Command;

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
