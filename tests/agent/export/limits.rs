use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::status;
use crate::support::{Agent, Scratch, eventually};

fn agent() -> Agent {
    Agent::start(&["--simulate", "granite-ridge"])
}

fn descriptors(agent: &Agent) -> usize {
    fs::read_dir(format!("/proc/{}/fd", agent.process.id())).unwrap().count()
}

/// Whether the server has hung up. A connection that is closed with input unread is reset.
fn is_closed(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    match stream.read(&mut [0]) {
        Ok(count) => count == 0,
        Err(error) => error.kind() != std::io::ErrorKind::WouldBlock,
    }
}

/// Asks for `/healthz` on a connection that stays open, and reads the whole answer.
fn ask_for_health(mut stream: &TcpStream) {
    stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\nOK\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        answer.extend(byte);
    }
}

/// Sets the agent's limit on descriptors, and returns the limit that it had.
fn limit_descriptors(agent: &Agent, current: Option<u64>) -> Option<u64> {
    let limit = Rlimit { current, ..getrlimit(Resource::Nofile) };
    prlimit(Some(Pid::from_child(&agent.process)), Resource::Nofile, limit).unwrap().current
}

/// Returns the user and system time of the agent's main thread, which is the one that serves.
fn serving_seconds(agent: &Agent) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{0}/task/{0}/stat", agent.process.id())).unwrap();
    let times = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    times.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

fn scrape_rising_totals(agent: &Agent) {
    let totals = [(); 10].map(|()| agent.scrape().sum("hwc_cpu_cycles_total", &[]).unwrap());
    assert!(totals.is_sorted(), "{totals:?}");
}

#[test]
fn fifty_scrapers_at_once_all_get_totals_that_never_fall() {
    let agent = agent();
    thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| scrape_rising_totals(&agent));
        }
    });
}

#[test]
fn idle_connections_give_way_to_a_scraper() {
    let agent = agent();
    let idle: Vec<_> = (0..600).map(|_| TcpStream::connect(&agent.address).unwrap()).collect();
    assert_eq!(status(agent.get("/metrics", &[])), 200);
    assert!(idle.iter().filter(|stream| !is_closed(stream)).count() <= 512);
    assert_eq!(agent.log().matches("too many connections").count(), 1);
}

#[test]
fn clients_that_are_silent_or_never_finish_are_dropped_but_scrapers_are_kept() {
    let agent = agent();
    let [scraper, silent, mut slow] = [(); 3].map(|()| TcpStream::connect(&agent.address).unwrap());
    ask_for_health(&scraper);
    slow.write_all(b"GET /metrics HTTP/1.1\r\nX-Slow: ").unwrap();
    eventually("both to be dropped", || {
        let _ = slow.write_all(b"a");
        (is_closed(&silent) && is_closed(&slow)).then_some(())
    });
    ask_for_health(&scraper);
}

#[test]
fn a_client_that_never_reads_delays_nobody() {
    let agent = Agent::start(&["--simulate", "granite-ridge", "--detail", "cpu"]);
    let mut stuck = TcpStream::connect(&agent.address).unwrap();
    // Far more answers than the kernel will buffer.
    stuck.write_all(&b"GET /metrics HTTP/1.1\r\n\r\n".repeat(2000)).unwrap();
    let first = agent.scrape().sum("hwc_cpu_cycles_total", &[]);
    eventually("a later total", || {
        (agent.scrape().sum("hwc_cpu_cycles_total", &[]) > first).then_some(())
    });
}

#[test]
fn clients_that_never_read_lose_their_connections_once_their_pages_add_up() {
    // Long event names make a page of a few megabytes, far more than the kernel will take.
    let folder = Scratch::new();
    let config = format!("detail: cpu\nevents: ['cpu/event=0xc0,name={}/']", "x".repeat(100_000));
    let config = folder.write("config.yaml", config);
    let agent = Agent::start(&["--simulate", "granite-ridge", "--config", &config]);
    let page_bytes = agent.get("/metrics", &[]).1.len();

    let mut stalled = Vec::new();
    eventually("the warning", || {
        let mut stream = TcpStream::connect(&agent.address).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_exact(&mut [0]).unwrap();
        stalled.push(stream);
        agent.log().contains("do not take their responses").then_some(())
    });
    assert_eq!(status(agent.get("/healthz", &[])), 200);
    let rest_of = |mut stream: &TcpStream| std::io::copy(&mut stream, &mut std::io::sink());
    assert!(rest_of(&stalled[0]).unwrap_or(0) < page_bytes as u64 / 2);
    assert!(rest_of(stalled.last().unwrap()).unwrap() > page_bytes as u64 / 2);
}

#[test]
fn oversized_headers_are_refused() {
    let agent = agent();
    assert_eq!(status(agent.get("/metrics", &[&format!("Cookie: {}", "a".repeat(30_000))])), 200);
    for headers in [format!("Cookie: {}\r\n", "a".repeat(33_000)), "A: b\r\n".repeat(101)] {
        let mut stream = TcpStream::connect(&agent.address).unwrap();
        stream.write_all(format!("GET /metrics HTTP/1.1\r\n{headers}\r\n").as_bytes()).unwrap();
        let mut start = [0; 12];
        stream.read_exact(&mut start).unwrap();
        assert_eq!(&start, b"HTTP/1.1 431");
    }
}

#[test]
fn without_descriptors_it_waits_quietly_and_then_serves() {
    let agent = agent();
    let open = descriptors(&agent);
    let usual_limit = limit_descriptors(&agent, Some(3));
    thread::scope(|scope| {
        let waiting = scope.spawn(|| status(agent.get("/healthz", &[])));
        eventually("the warning", || agent.log().contains("cannot accept").then_some(()));
        let before = serving_seconds(&agent);
        thread::sleep(Duration::from_secs(2));
        let spent = serving_seconds(&agent) - before;
        limit_descriptors(&agent, usual_limit);
        assert!(spent < 0.2, "it spun for {spent} s");
        assert_eq!(waiting.join().unwrap(), 200);
    });
    assert_eq!(agent.log().matches("cannot accept").count(), 1);
    eventually("no descriptor to be left over", || (descriptors(&agent) <= open).then_some(()));
}
