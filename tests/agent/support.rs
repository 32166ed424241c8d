//! Running the binary, starting the agent and scraping it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// The full path of a file in the repository.
pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Every file in a folder and in the folders below it.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files
}

/// A path as text, for a list of arguments.
pub fn text_of(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// A temporary folder, to which tests write the files that they name on a command line.
pub struct Scratch {
    folder: TempDir,
}

impl Scratch {
    pub fn new() -> Scratch {
        Scratch { folder: TempDir::new().unwrap() }
    }

    /// The folder's own path.
    pub fn root(&self) -> &str {
        text_of(self.folder.path())
    }

    /// The path of a file in the folder.
    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root())
    }

    /// Writes a file and returns its path. The file is replaced in one step, so that a running agent
    /// never reads half of it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(self.path("partial"), content).unwrap();
        fs::rename(self.path("partial"), &path).unwrap();
        path
    }
}

/// A released binary to run in place of the one just built, so that the compatibility tests can add
/// what it offers to their lists.
pub fn release_to_record() -> Option<OsString> {
    env::var_os("HWC_RECORD_RELEASE")
}

/// The binary, with none of the caller's `HWC_` or `OTEL_` settings.
pub fn command() -> Command {
    let binary = release_to_record().unwrap_or(env!("CARGO_BIN_EXE_hwc-exporter").into());
    let mut command = Command::new(binary);
    command.env_clear();
    command
}

/// Runs the binary to its end.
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

/// Polls until `check` has an answer. The deadline only ends a test that would otherwise hang.
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(answer) = check() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

/// A running agent on a free loopback port, with a folder of its own. It is killed when dropped.
pub struct Agent {
    pub process: Child,
    pub address: String,
    pub folder: TempDir,
}

impl Agent {
    /// Starts an agent with these flags, and waits until it listens.
    pub fn start(args: &[&str]) -> Agent {
        Agent::spawn(command().args(args))
    }

    /// Starts an agent from a prepared [`command`], and waits until it listens.
    pub fn spawn(command: &mut Command) -> Agent {
        let folder = TempDir::new().unwrap();
        // These are set as variables so that a test's own flags win.
        command.env("HWC_WEB_LISTEN_ADDRESS", "127.0.0.1:0");
        command.env("HWC_STATE_DIR", folder.path().join("state"));
        let log = fs::File::create(folder.path().join("log")).unwrap();
        let process = command.stderr(log).spawn().unwrap();
        let mut agent = Agent { process, address: String::new(), folder };
        agent.address = eventually("the agent to listen", || {
            assert!(agent.process.try_wait().unwrap().is_none(), "it exited: {}", agent.log());
            listen_address(&agent.log())
        });
        agent
    }

    /// Everything that the agent has logged so far.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Sends the agent a signal.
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
        let head_length = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
        let head = String::from_utf8(answer[..head_length].to_vec()).unwrap();
        (head, answer[head_length + 4..].to_vec())
    }

    /// The samples that `/metrics` has now.
    pub fn scrape(&self) -> Scrape {
        let (_, body) = self.get("/metrics", &[]);
        let mut values = BTreeMap::new();
        for line in String::from_utf8(body).unwrap().lines() {
            if !line.starts_with('#') {
                let (series, value) = line.rsplit_once(' ').unwrap();
                values.insert(series.to_owned(), value.parse().unwrap());
            }
        }
        Scrape(values)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The first address that a log says the agent listens on. `None` until its port is written whole.
fn listen_address(log: &str) -> Option<String> {
    let line = log.split_inclusive('\n').find(|line| line.contains("listening"))?;
    let (_, rest) = line.split_once("127.0.0.1:")?;
    let (port, _) = rest.split_once(|character: char| !character.is_ascii_digit())?;
    Some(format!("127.0.0.1:{port}"))
}

/// The values of one scrape, by series written as `name{label="value"}`.
#[derive(Debug)]
pub struct Scrape(pub BTreeMap<String, f64>);

impl Scrape {
    /// The sum of a family's series that have all `labels`. `None` if there is no such series.
    pub fn sum(&self, family: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let mut sum = None;
        for (series, value) in &self.0 {
            let (name, own_labels) = series.split_once('{').unwrap_or((series, ""));
            if name == family && has_labels(own_labels, labels) {
                *sum.get_or_insert(0.0) += value;
            }
        }
        sum
    }
}

/// Whether the text between a series' braces has each of the `wanted` labels.
fn has_labels(text: &str, wanted: &[(&str, &str)]) -> bool {
    // The commas keep a label from matching the end of a longer one.
    let text = format!(",{text}");
    wanted.iter().all(|(label, value)| text.contains(&format!(",{label}=\"{value}\"")))
}
