//! Runs a program as if it had been started directly: with the same streams, terminal and signals.

use std::{collections::BTreeMap, ffi::OsString, io, process::ExitStatus};

use process_wrap::tokio::CommandWrap;
use tokio::sync::mpsc;

/// The signals that another process sent to this one. Those from the terminal reach the program by themselves.
#[cfg(unix)]
fn sent_signals() -> io::Result<mpsc::UnboundedReceiver<i32>> {
    use signal_hook::{
        consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
        iterator::{SignalsInfo, exfiltrator::WithOrigin},
    };
    let mut signals = SignalsInfo::<WithOrigin>::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        // A hang-up from the terminal goes only to the session's leader, which this may be.
        for origin in signals.forever().filter(|origin| origin.process.is_some() || origin.signal == SIGHUP) {
            sender.send(origin.signal).ok();
        }
    });
    Ok(receiver)
}

#[cfg(unix)]
pub async fn run(words: &[OsString], variables: BTreeMap<String, String>) -> io::Result<ExitStatus> {
    // Started first, so that it inherits what this process ignores, as under `nohup`.
    let mut child = CommandWrap::from(command(words, variables)).spawn()?;
    let mut signals = sent_signals()?;
    loop {
        tokio::select! {
            status = child.wait() => return status,
            Some(signal) = signals.recv() => drop(child.signal(signal)),
        }
    }
}

#[cfg(not(unix))]
pub async fn run(words: &[OsString], variables: BTreeMap<String, String>) -> io::Result<ExitStatus> {
    let mut child = command(words, variables).spawn()?;
    loop {
        tokio::select! {
            status = child.wait() => return status,
            // The console gives it to the program too.
            _ = tokio::signal::ctrl_c() => {}
        }
    }
}

fn command(words: &[OsString], variables: BTreeMap<String, String>) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(&words[0]);
    command.args(&words[1..]).envs(variables);
    command
}

/// As a shell gives it.
pub fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
}
