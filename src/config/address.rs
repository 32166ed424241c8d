//! A listen address, written as for any Prometheus exporter.

use std::fmt;
use std::str::FromStr;

/// The port that the agent listens on unless told otherwise.
pub const DEFAULT_PORT: u16 = 10917;

/// A host and a port to listen on, such as `:10917` or `[::1]:10917`.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// A name or an IP address without brackets. It is empty for every interface.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Returns where a client on this machine finds a server that listens here.
    pub fn local(&self) -> Address {
        match self.host.as_str() {
            "" | "0.0.0.0" | "::" => Address { host: "127.0.0.1".into(), port: self.port },
            _ => self.clone(),
        }
    }
}

impl Default for Address {
    fn default() -> Address {
        Address { host: String::new(), port: DEFAULT_PORT }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        if let Some((host, port)) = text.trim().rsplit_once(':')
            && let Some(host) = parse_host(host)
            && let Ok(port) = port.parse()
        {
            return Ok(Address { host: host.to_owned(), port });
        }
        Err(format!("{text:?} is not an address such as :10917, 127.0.0.1:10917 or [::1]:10917"))
    }
}

/// Returns the host without its brackets, or `None` if it holds a character that no host has.
fn parse_host(text: &str) -> Option<&str> {
    // Manifests put brackets around a node's address without knowing whether it is IPv6.
    let in_brackets = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let punctuation = if in_brackets.is_some() { ".-_%:" } else { ".-_%" };
    let host = in_brackets.unwrap_or(text);
    let is_valid = host.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
    is_valid.then_some(host)
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(out, "[{}]:{}", self.host, self.port)
        } else {
            write!(out, "{}:{}", self.host, self.port)
        }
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
