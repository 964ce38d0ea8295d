//! Opens the server's port.

use std::{
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use futures::future::try_join_all;
use tokio::net::TcpListener;

use super::flags::{Common, DEFAULT_PORT};
use crate::api::Access;

const SHORTEST_TOKEN: usize = 16;
const GRPC_PORT: u16 = 4317;

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("--host {0} is not an address: {1}")]
    Host(String, std::io::Error),
    #[error(
        "listening on {0} would let anyone on the network read traces and run tools. Set AGENT_STEPS_TOKEN to a random value of {SHORTEST_TOKEN} characters or more, or use --host 127.0.0.1."
    )]
    Unguarded(String),
    #[error("port {0} is already in use. Stop what is using it, or choose another with --port.")]
    InUse(u16),
    #[error("cannot listen on {0} port {1}: {2}")]
    Other(String, u16, std::io::Error),
}

/// The first listener is on the address that was asked for.
pub async fn listen(common: &Common, access: &Access) -> Result<Vec<TcpListener>, ListenError> {
    let host = common.host.trim_matches(['[', ']']);
    let port = common.port.unwrap_or(DEFAULT_PORT);
    let found = tokio::net::lookup_host((host, port)).await.map_err(|error| ListenError::Host(host.into(), error))?;
    let addresses: Vec<SocketAddr> = found.collect();
    let is_short = |token: &String| token.chars().count() < SHORTEST_TOKEN;
    let is_guarded = access.token.as_ref().is_some_and(|token| !is_short(token));
    if !is_guarded && addresses.iter().any(|address| !address.ip().is_loopback()) {
        return Err(ListenError::Unguarded(host.into()));
    }
    let failed = |error: std::io::Error| match error.kind() {
        ErrorKind::AddrInUse => ListenError::InUse(port),
        _ => ListenError::Other(host.into(), port, error),
    };
    let first = TcpListener::bind(addresses.as_slice()).await.map_err(failed)?;
    let bound = first.local_addr().map_err(failed)?;
    let mut listeners = vec![first];
    // A client may take `localhost` for either address. Not every machine has the second.
    let loopbacks: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    if let Some(at) = loopbacks.iter().position(|&address| address == bound.ip()) {
        listeners.extend(TcpListener::bind((loopbacks[1 - at], bound.port())).await.ok());
    }
    // SDKs that use gRPC send to the port before OTLP's HTTP one by default.
    if port == DEFAULT_PORT {
        let addresses = listeners.iter().filter_map(|listener| listener.local_addr().ok());
        let bound = try_join_all(addresses.map(|address| TcpListener::bind((address.ip(), GRPC_PORT)))).await;
        // A collector that has it on one address must keep all the senders to `localhost`.
        listeners.extend(bound.unwrap_or_default());
    }
    Ok(listeners)
}
