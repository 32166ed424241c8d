use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{fs, io};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{metric::Data, number_data_point::Value};
use prost::Message;
use rustix::process::Signal;

use super::gunzip;
use crate::support::{Agent, command, eventually};

const OFTEN: (&str, &str) = ("OTEL_METRIC_EXPORT_INTERVAL", "100");
const RARELY: (&str, &str) = ("OTEL_METRIC_EXPORT_INTERVAL", "3600000");

/// An OTLP/HTTP receiver that answers only as the test tells it.
pub struct Collector(TcpListener);

pub struct Push {
    head: String,
    pub body: Vec<u8>,
    stream: TcpStream,
}

impl Collector {
    pub fn new() -> Collector {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Collector(listener)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    fn agent(&self, variables: &[(&str, &str)]) -> Agent {
        let mut command = command();
        command
            .args(["--simulate", "granite-ridge"])
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", self.url());
        Agent::spawn(command.envs(variables.iter().copied()))
    }

    fn connection(&self) -> TcpStream {
        eventually("a push", || self.0.accept().ok()).0
    }

    pub fn push(&self) -> Push {
        let mut reader = BufReader::new(self.connection());
        let mut head = String::new();
        while reader.read_line(&mut head).unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        reader.read_exact(&mut body).unwrap();
        Push { head, body, stream: reader.into_inner() }
    }
}

impl Push {
    pub fn answer(mut self, status: &str) -> Push {
        write!(self.stream, "HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").unwrap();
        self
    }

    /// The total of cycles, and when it started.
    fn cycles(&self) -> (f64, u64) {
        let gzip = self.head.contains("content-encoding: gzip");
        let body = if gzip { gunzip(&self.body) } else { self.body.clone() };
        let request = ExportMetricsServiceRequest::decode(&body[..]).unwrap();
        let mut metrics = request.resource_metrics[0].scope_metrics[0].metrics.iter();
        let metric = metrics.find(|metric| metric.name == "hwc.cpu.cycles").unwrap();
        let Some(Data::Sum(sum)) = &metric.data else { panic!("not a sum") };
        let Some(Value::AsDouble(total)) = sum.data_points[0].value else { panic!("no value") };
        (total, sum.data_points[0].start_time_unix_nano)
    }
}

fn scraped_cycles(agent: &Agent) -> f64 {
    agent.scrape().sum("hwc_cpu_cycles_total", &[]).unwrap()
}

#[test]
fn sigterm_pushes_the_latest_totals_once() {
    let collector = Collector::new();
    let gzip = ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    let mut agent =
        collector.agent(&[RARELY, gzip, ("OTEL_EXPORTER_OTLP_HEADERS", "x-token=a%20b")]);
    let scraped = scraped_cycles(&agent);
    agent.signal(Signal::TERM);
    let push = collector.push().answer("200 OK");
    for line in
        ["POST /v1/metrics ", "x-token: a b\r", "application/x-protobuf", "content-encoding: gzip"]
    {
        assert!(push.head.contains(line), "{}", push.head);
    }
    assert!(push.cycles().0 >= scraped);
    assert!(agent.process.wait().unwrap().success());
    assert!(collector.0.accept().is_err(), "it pushed twice");
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_scrapes_nor_the_exit() {
    for protocol in ["http/protobuf", "grpc"] {
        let collector = Collector::new();
        let patient = ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
        let mut agent =
            collector.agent(&[OFTEN, patient, ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)]);
        let _unanswered = collector.connection();
        let first = scraped_cycles(&agent);
        eventually("a later total", || (scraped_cycles(&agent) > first).then_some(()));
        assert!(collector.0.accept().is_err(), "pushes pile up");
        agent.signal(Signal::TERM);
        assert!(eventually("the exit", || agent.process.try_wait().unwrap()).success());
        assert!(agent.log().contains("the last OTLP push failed"), "{}", agent.log());
    }
}

#[test]
fn a_push_that_times_out_leaves_no_connection_behind() {
    for protocol in ["http/protobuf", "grpc"] {
        let collector = Collector::new();
        let hasty = ("OTEL_EXPORTER_OTLP_TIMEOUT", "100");
        let agent = collector.agent(&[OFTEN, hasty, ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)]);
        for _ in 0..4 {
            let mut stream = collector.connection();
            stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            io::copy(&mut stream, &mut io::sink()).expect("the agent hangs up");
        }
        assert_eq!(agent.log().matches("no answer within 100ms").count(), 1, "{}", agent.log());
    }
}

#[test]
fn refusals_are_logged_once_and_the_next_push_makes_up_for_them() {
    let collector = Collector::new();
    let url = collector.url().replace("//", "//me:hidden@") + "?key=hidden";
    let secrets =
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*url), ("OTEL_EXPORTER_OTLP_HEADERS", "token=hidden")];
    let agent = collector.agent(&[&[OFTEN, ("HWC_LOG_LEVEL", "debug")], &secrets[..]].concat());
    let push = collector.push();
    assert!(
        push.head.contains("/v1/metrics?key=hidden ") && push.head.contains("Basic bWU6aGlkZGVu")
    );
    let (first, start) = push.cycles();
    let refused = Instant::now();
    push.answer("429 Too Many Requests\r\nRetry-After: 2");
    collector.push().answer("401 hidden");
    assert!(refused.elapsed() >= Duration::from_secs(2));
    drop(collector.push());
    collector.push().answer("503 Service Unavailable");
    let (last, same_start) = collector.push().answer("200 OK").cycles();
    assert!(last > first && same_start == start);
    eventually("the recovery", || agent.log().contains("OTLP pushes work again").then_some(()));
    let log = agent.log();
    let warnings: Vec<_> =
        log.lines().filter(|line| line.contains("WARN") && line.contains("OTLP")).collect();
    assert!(matches!(warnings[..], [only] if only.contains("429")), "{log}");
    assert!(!log.contains("hidden") && !log.contains("bWU6aGlkZGVu"), "{log}");
}

#[test]
fn a_collector_that_comes_up_late_gets_pushes() {
    // Bound but not yet listening, so that connections are refused and no other test takes the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let collector =
        Collector(std::os::fd::AsFd::as_fd(&socket).try_clone_to_owned().unwrap().into());
    let agent = collector.agent(&[OFTEN]);
    eventually("the warning", || agent.log().contains("Connection refused").then_some(()));
    let scraped = scraped_cycles(&agent);
    rustix::net::listen(&collector.0, 8).unwrap();
    assert!(collector.push().cycles().0 >= scraped);
}

#[test]
fn sighup_moves_pushes_and_a_bad_file_does_not() {
    let (old, new) = (Collector::new(), Collector::new());
    let file = tempfile::NamedTempFile::new().unwrap();
    let configure = |url: &str| {
        fs::write(&file, format!("otlp: {{endpoint: '{url}', interval: 100ms}}")).unwrap()
    };
    configure(&old.url());
    let agent =
        Agent::start(&["--simulate", "granite-ridge", "--config", file.path().to_str().unwrap()]);
    let (first, start) = old.push().answer("200 OK").cycles();

    configure("collector:4318");
    agent.signal(Signal::HUP);
    eventually("the refusal", || {
        agent.log().contains("otlp.endpoint: it must begin").then_some(())
    });
    // The first of these may have been under way before the signal.
    old.push().answer("200 OK");
    old.push().answer("200 OK");

    configure(&new.url());
    agent.signal(Signal::HUP);
    let (last, same_start) = new.push().cycles();
    assert!(last > first && same_start == start);
}
