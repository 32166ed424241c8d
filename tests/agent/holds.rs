//! Holds that end by themselves: after a time, or with a command.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Agent, Scratch, command, eventually, refusal, stdout};
use crate::verify::verify_without_pmus;

fn start(state: &Scratch) -> Agent {
    Agent::start(&["--simulate", "granite-ridge", "--state-dir", state.root()])
}

fn pause(state: &Scratch, args: &[&str]) -> Command {
    let mut pause = command();
    pause.args(["pause", "--state-dir", state.root()]).args(args);
    pause
}

/// Starts a shell script under a hold, and waits for its first line of output.
fn start_script(state: &Scratch, script: &str) -> Child {
    let mut pause = pause(state, &["--", "/bin/sh", "-c", script]);
    let mut child = pause.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "started\n");
    child
}

fn holds(agent: &Agent, until: &str) -> f64 {
    agent.scrape().sum("hwc_hold_info", &[("until", until)]).unwrap_or(0.0)
}

fn is_paused(agent: &Agent) -> bool {
    agent.scrape().sum("hwc_measurement_status", &[("reason", "paused")]).is_some()
}

#[test]
fn a_hold_expires_by_itself_even_across_a_restart() {
    let state = Scratch::new();
    let agent = start(&state);
    for args in [&["long", "--for", "1h"][..], &["short", "--for", "2s"], &["say \"hi\""]] {
        assert!(pause(&state, args).output().unwrap().status.success());
    }
    drop(agent);
    let agent = start(&state);
    eventually("one hold to expire", || (holds(&agent, "expiry") == 1.0).then_some(()));
    let quoted = [("hold", r#"say \"hi\""#), ("until", "resume")];
    assert_eq!(agent.scrape().sum("hwc_hold_info", &quoted), Some(1.0));
    let left = stdout(&["resume", "say \"hi\"", "--state-dir", state.root()]);
    assert_eq!(left, "paused, held by long\n");

    assert!(pause(&state, &["long", "--for", "1ms"]).output().unwrap().status.success());
    eventually("counting", || (!is_paused(&agent)).then_some(()));
    for lifetime in ["10", "0s", "soon"] {
        assert!(refusal(&["pause", "--for", lifetime]).contains("such as 90s"));
    }
}

#[test]
fn a_command_holds_while_it_runs_and_gives_its_status() {
    let state = Scratch::new();
    let agent = start(&state);
    let mut child = start_script(&state, "echo started; read line; exit 7");
    assert!(is_paused(&agent) && holds(&agent, "exit") == 1.0);
    assert_eq!(child.wait().unwrap().code(), Some(7));
    assert!(!is_paused(&agent));

    assert_eq!(pause(&state, &["--", "/no/such"]).output().unwrap().status.code(), Some(127));
    assert!(!is_paused(&agent));

    // Someone else's hold stays, and a daemon that the command leaves behind keeps none.
    stdout(&["pause", "--state-dir", state.root()]);
    let mut child = start_script(&state, "exec 9<&0; echo started; (read line <&9) &");
    let _daemons_input = child.stdin.take();
    assert!(child.wait().unwrap().success());
    assert_eq!((holds(&agent, "exit"), holds(&agent, "resume")), (0.0, 1.0));
}

#[test]
fn signals_reach_the_command_and_its_death_is_passed_on() {
    let state = Scratch::new();
    let _agent = start(&state);
    for (script, signal, code) in [
        ("echo started; read line", Signal::TERM, None),
        ("trap 'exit 5' USR1; echo started; read line", Signal::USR1, Some(5)),
    ] {
        let mut child = start_script(&state, script);
        let _open_input = child.stdin.take();
        kill_process(Pid::from_child(&child), signal).unwrap();
        let status = child.wait().unwrap();
        assert_eq!(status.code(), code);
        assert_eq!(status.signal(), code.is_none().then_some(signal.as_raw()));
    }
}

#[test]
fn a_command_keeps_its_hold_when_pause_is_killed_and_the_agent_restarts() {
    let state = Scratch::new();
    let agent = start(&state);
    let mut child = start_script(&state, "echo started; read line");
    let input = child.stdin.take();
    child.kill().unwrap();
    child.wait().unwrap();
    drop(agent);
    // A new agent drops the holds that have ended before it listens.
    let agent = start(&state);
    assert!(is_paused(&agent));
    drop(input);
    eventually("counting", || (!is_paused(&agent)).then_some(()));
}

#[test]
fn verify_holds_a_running_agent_by_itself() {
    let state = Scratch::new();
    let agent = start(&state);
    let sysfs = tempfile::tempdir().unwrap();
    verify_without_pmus(&sysfs).args(["--state-dir", state.root()]).output().unwrap();
    assert!(agent.log().contains("paused holds={\"verify-"), "{}", agent.log());
    assert!(!is_paused(&agent));
}
