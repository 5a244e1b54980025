//! Addresses to listen on.

use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};

/// A port alone is on every interface.
pub(super) fn parse(text: &str) -> Result<SocketAddr, &'static str> {
    let any_host = text.trim_start_matches(':').parse::<u16>().ok().map(|port| (Ipv6Addr::UNSPECIFIED, port).into());
    any_host.or_else(|| text.to_socket_addrs().ok()?.min()).ok_or("expected an address like :9110 or 127.0.0.1:9110")
}
