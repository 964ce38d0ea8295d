//! Takes connections, and ends those that say nothing, so that they cannot use up the process's files.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::Router;
use futures::future::join_all;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, OwnedSemaphorePermit, Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use crate::http::holding;

const FIRST_HEADERS: Duration = Duration::from_secs(30);
/// Longer than that of most load balancers, which must be the ones to close.
const LONGEST_IDLE: Duration = Duration::from_secs(65);
const IDLE_WHEN_CROWDED: Duration = Duration::from_secs(1);
/// For an answer that is still on its way when its connection is ended.
const LAST_BYTES: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_millis(100);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

struct Server {
    router: Router,
    stopping: CancellationToken,
    slots: Arc<Semaphore>,
    crowded: Notify,
    connections: TaskTracker,
}

/// Counts as a request under way while it lasts.
struct Busy(watch::Sender<usize>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// Returns once `stopping` is cancelled and the requests under way have been answered.
pub async fn serve(listeners: Vec<TcpListener>, router: Router, most_connections: usize, stopping: CancellationToken) {
    let slots = Arc::new(Semaphore::new(most_connections));
    let server = Arc::new(Server { router, stopping, slots, crowded: Notify::new(), connections: TaskTracker::new() });
    server.stopping.run_until_cancelled(join_all(listeners.into_iter().map(|listener| server.accept(listener)))).await;
    server.connections.close();
    server.connections.wait().await;
}

impl Server {
    async fn accept(self: &Arc<Self>, listener: TcpListener) {
        let mut warned_at = None;
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let slot = self.slot(&mut warned_at).await;
                    self.connections.spawn(self.clone().talk(stream, slot));
                }
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(_) => self.make_room(&mut warned_at).await,
            }
        }
    }

    async fn slot(&self, warned_at: &mut Option<Instant>) -> OwnedSemaphorePermit {
        loop {
            match self.slots.clone().try_acquire_owned() {
                Ok(slot) => return slot,
                Err(_) => self.make_room(warned_at).await,
            }
        }
    }

    async fn make_room(&self, warned_at: &mut Option<Instant>) {
        if warned_at.is_none_or(|at| at.elapsed() > BETWEEN_WARNINGS) {
            *warned_at = Some(Instant::now());
            tracing::warn!(
                "too many connections: idle ones are closed, and new ones wait; raise the limit on open files"
            );
        }
        self.crowded.notify_waiters();
        sleep(RETRY).await;
    }

    async fn talk(self: Arc<Self>, stream: TcpStream, _slot: OwnedSemaphorePermit) {
        stream.set_nodelay(true).ok();
        let (requests, mut under_way) = watch::channel(0_usize);
        let first_request = under_way.clone();
        let router = self.router.clone();
        let service = service_fn(move |request: hyper::Request<Incoming>| {
            requests.send_modify(|count| *count += 1);
            let busy = Busy(requests.clone());
            let answer = router.clone().oneshot(request);
            async move { answer.await.map(|response| holding(response, busy)) }
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(LONGEST_IDLE);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            () = self.idle(&mut under_way) => {}
            () = self.stopping.cancelled() => {}
        }
        if first_request.has_changed().unwrap_or(false) {
            connection.as_mut().graceful_shutdown();
            timeout(LAST_BYTES, connection).await.ok();
        }
    }

    /// Returns once no request has been under way for too long.
    async fn idle(&self, under_way: &mut watch::Receiver<usize>) {
        let mut patience = FIRST_HEADERS;
        loop {
            let unwanted = async {
                sleep(IDLE_WHEN_CROWDED).await;
                self.crowded.notified().await;
            };
            tokio::select! {
                Ok(()) = under_way.changed() => {}
                _ = timeout(patience, unwanted) => return,
            }
            under_way.wait_for(|&count| count == 0).await.ok();
            patience = LONGEST_IDLE;
        }
    }
}
