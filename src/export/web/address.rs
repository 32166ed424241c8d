//! A listen address, written as for any Prometheus exporter.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::{fmt, io};

use tokio::net::{TcpListener, TcpSocket};

pub const DEFAULT_PORT: u16 = 10917;
const BACKLOG: u32 = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// Empty for every interface.
    host: String,
    port: u16,
}

impl Default for Address {
    fn default() -> Address {
        Address { host: String::new(), port: DEFAULT_PORT }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        let parse = || {
            let (host, port) = text.trim().rsplit_once(':')?;
            // Manifests put brackets around a node's address without knowing its family.
            let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            let plain = |c: char| c.is_ascii_alphanumeric() || ".-_%".contains(c);
            let valid = |c: char| plain(c) || (c == ':' && bracketed.is_some());
            let host = Some(bracketed.unwrap_or(host)).filter(|host| host.chars().all(valid))?;
            Some(Address { host: host.to_owned(), port: port.parse().ok()? })
        };
        parse().ok_or_else(|| {
            format!("{text:?} is not an address such as :10917, 127.0.0.1:10917 or [::1]:10917")
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(out, "[{}]:{}", self.host, self.port),
            false => write!(out, "{}:{}", self.host, self.port),
        }
    }
}

impl Address {
    /// Where a client on this machine finds a server that listens here.
    pub fn local(&self) -> Address {
        match self.host.as_str() {
            "" | "0.0.0.0" | "::" => Address { host: "127.0.0.1".into(), port: self.port },
            _ => self.clone(),
        }
    }

    pub fn bind(&self) -> io::Result<TcpListener> {
        let address = match self.host.as_str() {
            "" if TcpSocket::new_v6().is_ok() => (Ipv6Addr::UNSPECIFIED, self.port).into(),
            "" => (Ipv4Addr::UNSPECIFIED, self.port).into(),
            host => {
                let found = (host, self.port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
                found.ok_or(io::ErrorKind::AddrNotAvailable)?
            }
        };
        let socket = if address.is_ipv6() { TcpSocket::new_v6()? } else { TcpSocket::new_v4()? };
        if address.is_ipv6() {
            rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
        }
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit this, which saves a system call on each.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_other_exporters_read_them() {
        for (typed, local) in [
            (":9100", "127.0.0.1:9100"),
            ("[::]:9100", "127.0.0.1:9100"),
            (" [10.0.0.1]:1", "10.0.0.1:1"),
            ("[fe80::1%eth0]:1", "[fe80::1%eth0]:1"),
            ("node-7.example:0", "node-7.example:0"),
        ] {
            assert_eq!(typed.parse::<Address>().unwrap().local().to_string(), local);
        }
        for typed in ["", "9100", "host", ":65536", "::1:9100", "http://host:9100", "[::1:9100"] {
            assert!(typed.parse::<Address>().is_err(), "{typed}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn an_address_that_is_accepted_prints_as_itself(text in r"[\[\]:a1.é ]{0,8}(:[0-9]{0,6})?") {
            if let Ok(address) = text.parse::<Address>() {
                assert_eq!(address.to_string().parse(), Ok(address));
            }
        }
    }
}
