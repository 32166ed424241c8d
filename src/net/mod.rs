//! TLS, credentials and the one HTTP client.

pub mod certificates;
pub mod client;
