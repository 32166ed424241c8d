//! Opens the sockets that the server listens on.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};

use crate::config::address::Address;

const BACKLOG: u32 = 1024;
/// The kernel would otherwise queue megabytes for each client that has stopped reading.
const MAX_UNSENT_BYTES: u32 = 128 << 10;

/// Listens on `address`. An IPv6 socket takes IPv4 connections too.
pub fn bind(address: &Address) -> io::Result<TcpListener> {
    let address = resolve(address)?;
    let socket = if address.is_ipv6() { TcpSocket::new_v6()? } else { TcpSocket::new_v4()? };
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    }
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit these options, which saves system calls on each.
    socket.set_nodelay(true)?;
    // Sandboxes with a network stack of their own may lack this option, and still serve well.
    let _ = SockRef::from(&socket).set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Finds the socket address to bind. A host name's IPv4 address is preferred, as it is in Go.
fn resolve(address: &Address) -> io::Result<SocketAddr> {
    if !address.host.is_empty() {
        let candidates = (address.host.as_str(), address.port).to_socket_addrs()?;
        let preferred = candidates.min_by_key(SocketAddr::is_ipv6);
        return preferred.ok_or(io::ErrorKind::AddrNotAvailable.into());
    }
    let kernel_has_ipv6 = TcpSocket::new_v6().is_ok();
    if kernel_has_ipv6 {
        Ok((Ipv6Addr::UNSPECIFIED, address.port).into())
    } else {
        Ok((Ipv4Addr::UNSPECIFIED, address.port).into())
    }
}
