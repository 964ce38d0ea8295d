//! The signals that stop a command.

use std::io::IsTerminal;

/// Listening for hang-ups undoes `nohup`.
#[derive(Clone, Copy, PartialEq)]
pub enum HangUp {
    Stops,
    Ignored,
}

impl HangUp {
    pub fn at_terminal() -> Self {
        if std::io::stdin().is_terminal() { Self::Stops } else { Self::Ignored }
    }
}

/// Resolves on Ctrl-C or SIGTERM. The handlers are in place when this returns.
#[cfg(unix)]
pub fn stop_signal(hang_up: HangUp) -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(if hang_up == HangUp::Stops { SignalKind::hangup() } else { SignalKind::terminate() })?;
    Ok(async move {
        tokio::select! {
            _ = hang_up.recv() => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_signal(_: HangUp) -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { tokio::signal::ctrl_c().await.unwrap_or_default() })
}
