//! How a command ends. Its error is only ever printed, so any will do.

use std::process::ExitCode;

pub type Result<T = ExitCode> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
