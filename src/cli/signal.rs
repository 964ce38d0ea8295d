//! The signals that stop a command.

use std::io::IsTerminal;

#[cfg(unix)]
use tokio::signal::unix::Signal;
#[cfg(windows)]
use tokio::signal::windows::CtrlC as Signal;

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

/// Ctrl-C and SIGTERM. One that comes while nobody waits is kept for the next wait.
pub struct StopSignals(Vec<Signal>);

impl StopSignals {
    #[cfg(unix)]
    pub fn listen(hang_up: HangUp) -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let mut signals = vec![signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        if hang_up == HangUp::Stops {
            signals.push(signal(SignalKind::hangup())?);
        }
        Ok(Self(signals))
    }

    #[cfg(windows)]
    pub fn listen(_: HangUp) -> std::io::Result<Self> {
        Ok(Self(vec![tokio::signal::windows::ctrl_c()?]))
    }

    pub async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
