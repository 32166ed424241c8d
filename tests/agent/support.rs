//! Starting the agent and scraping it.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// The binary, with none of the caller's `HWC_` or `OTEL_` settings.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwc-exporter"));
    command.env_clear();
    command
}

pub fn run(args: &[&str]) -> Output {
    command().args(args).output().unwrap()
}

/// The output of a command that must succeed.
pub fn stdout(args: &[&str]) -> String {
    let output = run(args);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The message of a command that must fail, and not by panicking.
pub fn refusal(args: &[&str]) -> String {
    let output = run(args);
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{}: {message}", output.status);
    message
}

/// Polls until `check` has an answer. The limit only ends a test that would otherwise hang.
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let limit = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(answer) = check() {
            return answer;
        }
        assert!(Instant::now() < limit, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

/// A running agent on a free loopback port, with a folder of its own. Killed when dropped.
pub struct Agent {
    pub process: Child,
    pub address: String,
    pub folder: TempDir,
}

impl Agent {
    pub fn start(args: &[&str]) -> Agent {
        Agent::spawn(command().args(args))
    }

    pub fn spawn(command: &mut Command) -> Agent {
        let folder = TempDir::new().unwrap();
        // Variables, so that a test's own flags win.
        command.env("HWC_WEB_LISTEN_ADDRESS", "127.0.0.1:0");
        command.env("HWC_STATE_DIR", folder.path().join("state"));
        let log = fs::File::create(folder.path().join("log")).unwrap();
        let process = command.stderr(log).spawn().unwrap();
        let mut agent = Agent { process, address: String::new(), folder };
        agent.address = eventually("the agent to listen", || {
            assert!(agent.process.try_wait().unwrap().is_none(), "it exited: {}", agent.log());
            let log = agent.log();
            let line = log.split_inclusive('\n').find(|line| line.contains("listening"))?;
            let (_, port) = line.split_once("127.0.0.1:")?;
            Some(format!("127.0.0.1:{}", &port[..port.find(|c: char| !c.is_ascii_digit())?]))
        });
        agent
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// The head and the body of the answer to a GET.
    pub fn get(&self, path: &str, headers: &[&str]) -> (String, Vec<u8>) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        write!(stream, "GET {path} HTTP/1.0\r\n{headers}\r\n").unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        let split = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
        (String::from_utf8(answer[..split].to_vec()).unwrap(), answer[split + 4..].to_vec())
    }

    pub fn scrape(&self) -> Scrape {
        let text = String::from_utf8(self.get("/metrics", &[]).1).unwrap();
        let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            (series.to_owned(), value.parse().unwrap())
        });
        Scrape(samples.collect())
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Values by series, as `name{label="value"}`.
#[derive(Debug)]
pub struct Scrape(pub BTreeMap<String, f64>);

impl Scrape {
    /// The sum of a family's series that have all `labels`; `None` if there is no such series.
    pub fn sum(&self, family: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let wanted = |series: &str| {
            let (name, rest) = series.split_once('{').unwrap_or((series, ""));
            let has = |(label, value): &(&str, &str)| {
                format!(",{rest}").contains(&format!(",{label}=\"{value}\""))
            };
            name == family && labels.iter().all(has)
        };
        let values = self.0.iter().filter(|(series, _)| wanted(series)).map(|(_, value)| *value);
        values.reduce(|a, b| a + b)
    }
}
