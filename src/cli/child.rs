//! Runs a program as if it had been started directly: with the same streams, terminal and signals.

use std::{collections::BTreeMap, ffi::OsString, io, process::ExitStatus};

#[cfg(unix)]
pub async fn run(words: &[OsString], variables: BTreeMap<String, String>) -> io::Result<ExitStatus> {
    use signal_hook::{
        consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
        iterator::{SignalsInfo, exfiltrator::WithOrigin},
    };
    let (ignored, heeded): (Vec<i32>, Vec<i32>) =
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2].into_iter().partition(|&signal| is_ignored(signal));
    // Listening comes first, so that no signal ends this process and leaves the program running.
    let mut signals = SignalsInfo::<WithOrigin>::new(heeded)?;
    let mut child = process_wrap::tokio::CommandWrap::from(command(words, variables)).spawn()?;
    // These come after the start, so that the program inherits that they are ignored, as under `nohup`.
    for signal in ignored {
        signals.add_signal(signal)?;
    }

    let (sender, mut to_pass_on) = tokio::sync::mpsc::unbounded_channel();
    std::thread::spawn(move || {
        // Those from the terminal reach the program by themselves. A hang-up goes only to the session's leader.
        for origin in signals.forever().filter(|origin| origin.process.is_some() || origin.signal == SIGHUP) {
            sender.send(origin.signal).ok();
        }
    });
    loop {
        tokio::select! {
            status = child.wait() => return status,
            Some(signal) = to_pass_on.recv() => drop(child.signal(signal)),
        }
    }
}

#[cfg(unix)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only reads the present one into it.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut present);
        present.sa_sigaction == libc::SIG_IGN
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
