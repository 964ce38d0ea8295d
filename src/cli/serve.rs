//! `agent-steps serve`: the only command that listens, and the only one that runs background jobs.

use std::{
    fs::{File, TryLockError},
    io::{ErrorKind, Write},
    net::SocketAddr,
    path::Path,
    process::ExitCode,
    time::Duration,
};

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    Result,
    flags::{Common, Serve, token},
    open_app, settings,
};
use crate::{
    api::Access,
    live::Retention,
    store::{Location, OpenError, create_private_directory},
};

pub const DEFAULT_PORT: u16 = 4318;
/// Locked while a server runs, and holds its address.
const LOCK_FILE: &str = "server.lock";
const LAST_REQUESTS: Duration = Duration::from_secs(5);

/// The address of the server that is running on this data directory.
pub fn running_url(directory: &Path) -> Option<String> {
    let path = directory.join(LOCK_FILE);
    let is_locked = matches!(File::open(&path).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock));
    std::fs::read_to_string(path).ok().filter(|url| is_locked && !url.is_empty())
}

fn lock(directory: &Path) -> Result<File> {
    let unwritable = |error: std::io::Error| OpenError::Directory(directory.into(), error.to_string());
    create_private_directory(directory).map_err(unwritable)?;
    let file = File::options().create(true).append(true).open(directory.join(LOCK_FILE)).map_err(unwritable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(unwritable(error).into()),
        Err(TryLockError::WouldBlock) => {
            let at = running_url(directory).map(|url| format!(" at {url}")).unwrap_or_default();
            Err(format!("another agent-steps{at} is already using the data directory {}. Stop it, or choose another --data-dir.", directory.display()).into())
        }
    }
}

async fn listen(common: &Common, access: &Access) -> Result<TcpListener> {
    let (host, port) = (common.host.trim_matches(['[', ']']), common.port.unwrap_or(DEFAULT_PORT));
    let addresses: Vec<SocketAddr> = tokio::net::lookup_host((host, port))
        .await
        .map_err(|error| format!("--host {host} is not an address: {error}"))?
        .collect();
    if access.token.is_none() && addresses.iter().any(|address| !address.ip().is_loopback()) {
        return Err(format!("listening on {host} would let anyone on the network read traces and run tools. Set AGENT_STEPS_TOKEN to a long random value, or use --host 127.0.0.1.").into());
    }
    TcpListener::bind(addresses.as_slice()).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            format!("port {port} is already in use. Stop what is using it, or choose another with --port.").into()
        }
        _ => format!("cannot listen on {host} port {port}: {error}").into(),
    })
}

/// Resolves on Ctrl-C or SIGTERM. The handlers are in place when this returns.
/// Listening for hang-ups undoes `nohup`, so it is only for a command that is at a terminal.
pub fn stop_signal(or_hang_up: bool) -> Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut hang_up = signal(if or_hang_up { SignalKind::hangup() } else { SignalKind::terminate() })?;
        Ok(async move {
            tokio::select! {
                _ = hang_up.recv() => {}
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { tokio::signal::ctrl_c().await.unwrap_or_default() })
}

pub async fn serve(common: &Common, flags: Serve) -> Result {
    let access = Access {
        token: token("AGENT_STEPS_TOKEN"),
        ingest_token: token("AGENT_STEPS_INGEST_TOKEN"),
        hosts: flags.allow_host,
    };
    if access.ingest_token.is_some() && (access.token.is_none() || access.token == access.ingest_token) {
        return Err(
            "AGENT_STEPS_INGEST_TOKEN restricts nothing unless AGENT_STEPS_TOKEN is set too, to another value".into()
        );
    }
    let (location, listener, stop) = (common.location()?, listen(common, &access).await?, stop_signal(false)?);
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    let (mut lock, stored_in) = match &location {
        Location::Directory(directory) => {
            (Some(lock(directory)?), std::path::absolute(directory)?.display().to_string())
        }
        Location::Postgres(_) => (None, "PostgreSQL".into()),
    };
    let app = open_app(settings(common).checked()?, &location, access).await?;
    if let Some(lock) = &mut lock {
        app.agents.cut_off_all().await?;
        // On a full disk the server is still worth starting; commands then need --url.
        lock.set_len(0).and_then(|()| write!(lock, "http://{address}")).ok();
    }
    app.live.start_background_jobs(Retention { days: flags.keep_days, megabytes: flags.keep_megabytes }).await?;
    app.agents.supervise(true);

    let stopping = CancellationToken::new();
    let listener = listener.tap_io(|connection| connection.set_nodelay(true).unwrap_or_default());
    let server = tokio::spawn(
        axum::serve(listener, app.router()).with_graceful_shutdown(stopping.clone().cancelled_owned()).into_future(),
    );
    writeln!(std::io::stdout(), "agent-steps is ready at http://{address}\nData: {stored_in}").ok();

    stop.await;
    tracing::info!("stopping: letting runs and requests finish");
    stopping.cancel();
    let drain = async {
        app.agents.drain().await;
        tokio::time::timeout(LAST_REQUESTS, server).await.ok();
        tokio::time::timeout(LAST_REQUESTS, app.live.close_store()).await.ok();
    };
    // A second signal means now.
    tokio::select! {
        () = drain => {}
        () = stop_signal(false)? => {}
    }
    Ok(ExitCode::SUCCESS)
}
