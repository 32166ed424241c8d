//! Signals at awkward moments, and what a reload says.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use rustix::fs::{CWD, Mode, OFlags, fcntl_setfl, mkfifoat};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Agent, Scratch, command, eventually};

/// An agent whose log goes to a pipe. It is killed when dropped.
struct PipedAgent(Child);

impl PipedAgent {
    fn start(config: &str, log: impl Into<Stdio>) -> PipedAgent {
        let mut agent = command();
        agent.args(["--simulate=granite-ridge", "--web.listen-address=127.0.0.1:0"]);
        PipedAgent(agent.args(["--config", config]).stderr(log).spawn().unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for PipedAgent {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn read_until(log: impl Read, wanted: &str) {
    let is_found = BufReader::new(log).lines().any(|line| line.unwrap().contains(wanted));
    assert!(is_found, "the agent ended without saying {wanted:?}");
}

#[test]
fn a_sighup_during_start_becomes_a_reload() {
    let folder = Scratch::new();
    let config = folder.path("config.yaml");
    mkfifoat(CWD, &config, Mode::RWXU).unwrap();
    let mut agent = PipedAgent::start(&config, Stdio::piped());
    // This returns when the agent opens its config, which it then waits to read.
    let unfinished = File::create(&config).unwrap();
    agent.signal(Signal::HUP);
    folder.write("config.yaml", "detail: cpu\n");
    drop(unfinished);
    read_until(agent.0.stderr.take().unwrap(), "reloaded the config");
}

#[test]
fn a_full_log_pipe_does_not_keep_sigterm_from_ending_the_agent() {
    let folder = Scratch::new();
    let (log, writer) = std::io::pipe().unwrap();
    let mut agent = PipedAgent::start(&folder.write("config.yaml", ""), writer);
    read_until(&log, "listening");
    // Opening the pipe anew lets us fill it without blocking, while the agent's end still blocks.
    let mut filler = File::create(format!("/proc/{}/fd/2", agent.0.id())).unwrap();
    fcntl_setfl(&filler, OFlags::NONBLOCK).unwrap();
    while filler.write(b"\n").is_ok() {}

    agent.signal(Signal::HUP);
    agent.signal(Signal::TERM);
    assert!(eventually("the agent to end", || agent.0.try_wait().unwrap()).success());
}

#[test]
fn a_reload_says_what_changed_and_which_file_did_it() {
    let folder = Scratch::new();
    let secret = "otlp: {headers: {authorization: hunter2}}\n";
    let file =
        folder.write("config", format!("detail: l3\nworkloads:\n  kinds: [slurm]\n{secret}"));
    let profiles = ["--path.profiles", folder.root()];
    let agent =
        Agent::start(&[&["--simulate=granite-ridge", "--config", &file], &profiles[..]].concat());

    folder.write("config", "detail: cpu\n");
    let profile = folder.write("amd-zen5.yaml", "extends: amd-zen5\nmeasurements: {flops: []}\n");
    agent.signal(Signal::HUP);
    eventually("the reload", || {
        agent.log().contains("reloaded the config changes=4").then_some(())
    });
    for expected in [
        format!("{file}: detail changed from \"l3\" to \"cpu\""),
        format!("{file}: otlp.headers.authorization was removed"),
        format!("WARN {file}: workloads.kinds no longer has [slurm]"),
        format!("{profile}: extends was added"),
        format!("WARN {profile} turns off flops,"),
    ] {
        assert!(agent.log().contains(&expected), "{expected}\n{}", agent.log());
    }
    assert!(!agent.log().contains("hunter2"));

    fs::remove_file(&profile).unwrap();
    agent.signal(Signal::HUP);
    let removed = format!("{profile}: extends was removed");
    eventually("the second reload", || agent.log().contains(&removed).then_some(()));
}
