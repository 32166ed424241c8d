use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use rustix::process::Signal;

use super::{gunzip, status};
use crate::support::{Agent, eventually, refusal};

#[test]
fn metrics_come_in_the_format_and_encoding_asked_for() {
    let agent = Agent::start(&["--simulate", "granite-ridge"]);
    let open = "Accept: application/openmetrics-text;version=1.0.0;q=0.5,text/plain;q=0.3";
    for (headers, is_open, is_gzip) in [
        (&[][..], false, false),
        (&[open], true, false),
        (&["Accept-Encoding: gzip"], false, true),
        (&[open, "Accept-Encoding: gzip"], true, true),
    ] {
        let (head, body) = agent.get("/metrics?ignored=1", headers);
        assert_eq!(head.contains("content-encoding: gzip"), is_gzip, "{head}");
        assert_eq!(head.contains("application/openmetrics-text; version=1.0.0"), is_open);
        assert_eq!(head.contains("text/plain; version=0.0.4"), !is_open);
        let text = String::from_utf8(if is_gzip { gunzip(&body) } else { body }).unwrap();
        assert_eq!(text.ends_with("# EOF\n"), is_open);
        assert!(text.contains("\nhwc_cpu_cycles_total{socket=\"0\"} "), "{text}");
    }
}

#[test]
fn gzip_is_used_only_where_the_client_prefers_it() {
    let agent = Agent::start(&["--simulate", "granite-ridge"]);
    for (accepted, is_gzip) in [
        ("br, GZIP;q=0.5", true),
        ("*", true),
        ("", false),
        ("br", false),
        ("gzip;q=0", false),
        ("gzip;q=0, *", false),
        ("identity, gzip;q=0.5", false),
    ] {
        let (head, _) = agent.get("/metrics", &[&format!("Accept-Encoding: {accepted}")]);
        assert!(head.contains(" 200 "), "{accepted}: {head}");
        assert_eq!(head.contains("content-encoding: gzip"), is_gzip, "{accepted}: {head}");
        assert!(head.contains("vary: Accept, Accept-Encoding"), "{head}");
    }
}

/// Sends a request such as `HEAD /metrics` and closes the sending side, as `nc` does.
fn ask(agent: &Agent, request: &str) -> String {
    let mut stream = TcpStream::connect(&agent.address).unwrap();
    write!(stream, "{request} HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn the_other_paths_and_methods_answer() {
    let agent = Agent::start(&["--simulate", "granite-ridge"]);
    let statuses = ["/", "/healthz", "/readyz", "/metric"].map(|path| status(agent.get(path, &[])));
    assert_eq!(statuses, [200, 200, 200, 404]);
    assert!(String::from_utf8(agent.get("/", &[]).1).unwrap().contains("href=\"/metrics\""));
    for request in ["POST /metrics", "PUT /healthz", "POST /metric"] {
        let answer = ask(&agent, request);
        assert!(
            answer.starts_with("HTTP/1.1 405") && answer.contains("allow: GET, HEAD"),
            "{answer}"
        );
    }
    let head = ask(&agent, "HEAD /metrics");
    assert!(head.starts_with("HTTP/1.1 200") && head.ends_with("\r\n\r\n"), "{head}");
}

#[test]
fn every_address_given_is_served() {
    let flag = "--web.listen-address=127.0.0.1:0";
    let mut agent = Agent::start(&["--simulate", "granite-ridge", flag, flag]);
    let first = agent.address.clone();
    agent.address = eventually("the second address", || {
        let log = agent.log();
        let (address, _) = log.split("listening address=").nth(2)?.split_once(' ')?;
        Some(address.to_owned())
    });
    assert_ne!(agent.address, first);
    assert_eq!(status(agent.get("/readyz", &[])), 200);
}

#[test]
fn an_address_that_is_wrong_or_taken_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let message = refusal(&["--simulate", "granite-ridge", "--web.listen-address", &taken]);
    assert!(message.contains(&format!("cannot listen on {taken}: Address")), "{message}");
    assert!(refusal(&["--web.listen-address", "9100"]).contains("such as :10917"));

    let file = tempfile::NamedTempFile::new().unwrap();
    for value in ["9100", "[]", "[':1', nonsense]"] {
        fs::write(&file, format!("detail: cpu\nweb:\n  listen_address: {value}\n")).unwrap();
        let message = refusal(&["check-config", file.path().to_str().unwrap()]);
        assert!(message.contains("line 3") && message.contains("address"), "{message}");
    }
}

#[test]
fn sigterm_and_sigint_end_it_cleanly_with_a_client_connected() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut agent = Agent::start(&["--simulate", "granite-ridge"]);
        let _idle = TcpStream::connect(&agent.address).unwrap();
        agent.signal(signal);
        assert!(eventually("the exit", || agent.process.try_wait().unwrap()).success());
    }
}
