//! `agent-steps serve`: listens, and runs the background jobs. `run` does the same while there is no other server.

use std::{
    fs::{File, TryLockError},
    io::Write,
    path::Path,
    process::ExitCode,
    time::Duration,
};

use futures::future::join_all;
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use super::{
    flags::{Common, Serve, token},
    listen::listen,
    open::{open_app, source},
    outcome::Result,
    signal::{HangUp, StopSignals},
};
use crate::{
    agent::Charge,
    api::{self, Access, App},
    live::{Process, Retention},
    pause::breakpoints,
    store::{IfMissing, Location, OpenError, create_private_directory},
};

/// Locked while a server runs, and holds its address.
const LOCK_FILE: &str = "server.lock";
const MOST_FILES: u64 = 65_536;
/// For the store, tools and calls to models.
const OWN_FILES: u64 = 128;
const LAST_REQUESTS: Duration = Duration::from_secs(5);

/// The address of the server that is running on this data directory.
pub fn running_url(directory: &Path) -> Option<String> {
    let path = directory.join(LOCK_FILE);
    let is_locked = matches!(File::open(&path).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock));
    std::fs::read_to_string(path).ok().filter(|url| is_locked && !url.is_empty())
}

#[derive(Debug, thiserror::Error)]
#[error(
    "another agent-steps{at} is already using the data directory {directory}. Stop it, or choose another --data-dir."
)]
pub struct InUse {
    at: String,
    directory: String,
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
            Err(InUse { at, directory: directory.display().to_string() }.into())
        }
    }
}

fn most_connections() -> usize {
    #[cfg(unix)]
    let files = rlimit::Resource::NOFILE.get_soft().unwrap_or(MOST_FILES).min(MOST_FILES);
    #[cfg(not(unix))]
    let files = MOST_FILES;
    files.saturating_sub(OWN_FILES).max(files / 4) as usize
}

/// A server that is taking requests.
pub struct Serving {
    pub url: String,
    stored_in: String,
    app: App,
    stopping: CancellationToken,
    server: JoinHandle<()>,
    _lock: Option<File>,
}

pub fn access(flags: &Serve) -> Result<Access> {
    let access = Access {
        token: token("AGENT_STEPS_TOKEN"),
        ingest_token: token("AGENT_STEPS_INGEST_TOKEN"),
        hosts: flags.allow_host.clone(),
        local_role: None,
    };
    if access.ingest_token.is_some() && (access.token.is_none() || access.token == access.ingest_token) {
        return Err(
            "AGENT_STEPS_INGEST_TOKEN restricts nothing unless AGENT_STEPS_TOKEN is set too, to another value".into()
        );
    }
    Ok(access)
}

impl Serving {
    pub async fn start(common: &Common, flags: &Serve, access: Access, listeners: Vec<TcpListener>) -> Result<Self> {
        let mut address = listeners[0].local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        let (mut lock, stored_in) = match &common.location()? {
            Location::Directory(directory) => {
                (Some(lock(directory)?), std::path::absolute(directory)?.display().to_string())
            }
            Location::Postgres(_) => (None, "PostgreSQL".into()),
        };
        let app = open_app(common, source(common).checked()?, IfMissing::Create, access, Process::Server).await?;
        app.agents.cut_off_abandoned().await?;
        if let Some(lock) = &mut lock {
            // On a full disk the server is still worth starting; commands then need --url.
            lock.set_len(0).and_then(|()| write!(lock, "http://{address}")).ok();
        }
        breakpoints::load_all(&app.live).await?;
        app.live.start_background_jobs(Retention { days: flags.keep_days, megabytes: flags.keep_megabytes }).await?;
        app.agents.supervise(Charge::AllRuns);
        app.agents.keep_schedules();
        crate::evals::judge_arrivals(&app.agents.host);
        crate::alerts::start(&app.agents.host, &format!("http://{address}"));

        let stopping = CancellationToken::new();
        // Streams never go idle, so they must leave connections to the senders.
        app.live.limit_subscribers(most_connections() * 3 / 4);
        let server = tokio::spawn(api::serve(listeners, api::router(&app), most_connections(), stopping.clone()));
        Ok(Self { url: format!("http://{address}"), stored_in, app, stopping, server, _lock: lock })
    }

    /// Lets runs and requests finish.
    pub async fn stop(self) {
        self.stopping.cancel();
        self.app.agents.drain().await;
        tokio::time::timeout(LAST_REQUESTS, self.server).await.ok();
        join_all(self.app.proxies().iter().map(|proxy| proxy.flush(LAST_REQUESTS))).await;
        tokio::time::timeout(LAST_REQUESTS, self.app.live.close_store()).await.ok();
    }
}

pub async fn serve(common: &Common, flags: Serve) -> Result {
    // A program that `run` starts would inherit a raised limit, so only this command raises it.
    rlimit::increase_nofile_limit(MOST_FILES).ok();
    let access = access(&flags)?;
    common.location()?;
    let listeners = listen(common, &access).await?;
    let mut stop = StopSignals::listen(HangUp::Ignored)?;
    let serving = Serving::start(common, &flags, access, listeners).await?;
    writeln!(std::io::stdout(), "agent-steps is ready at {}\nData: {}", serving.url, serving.stored_in).ok();

    stop.next().await;
    tracing::info!("stopping: letting runs and requests finish");
    // A second signal means now.
    tokio::select! {
        () = serving.stop() => {}
        () = stop.next() => {}
    }
    Ok(ExitCode::SUCCESS)
}
