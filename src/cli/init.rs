//! `agent-steps init`.

use std::{path::PathBuf, process::ExitCode};

use super::{flags::Common, outcome::Result};
use crate::config::FILE_NAME;

pub fn init(common: &Common) -> Result {
    let config = common.config.clone().unwrap_or_else(|| PathBuf::from(FILE_NAME));
    let tool = config.with_file_name("order_status.py");
    let files =
        [(&config, include_str!("template/agent-steps.toml")), (&tool, include_str!("template/order_status.py"))];
    if let Some((path, _)) = files.iter().find(|(path, _)| path.exists()) {
        return Err(format!(
            "{} already exists, and was left as it is. Move it, or run init in another folder.",
            path.display()
        )
        .into());
    }
    for (path, content) in files {
        std::fs::write(path, content).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    println!("Wrote {} and {}.", config.display(), tool.display());
    println!("Now run `agent-steps`, open its address, and ask: What is the status of order 123?");
    Ok(ExitCode::SUCCESS)
}
