//! What `jobs` and `check-config` say when a bill might come out short.

use std::fs;
use std::process::Output;

use serde_json::{Value, json};

use crate::support::{Agent, Scratch, eventually, refusal, run, stdout};

/// A line of the ledger, for a job that ended on this day of March 2026.
fn line(day: u32, name: &str) -> String {
    let record = json!({
        "version": 1, "record_id": format!("id{day}"), "revision": 1, "kind": "slurm",
        "workload": day.to_string(), "node": "node1", "name": name,
        "start": format!("2026-03-{day:02}T11:00:00Z"), "end": format!("2026-03-{day:02}T12:00:00Z"),
        "elapsed_seconds": 3600.0, "partial": false, "simulated": false,
        "methods": {}, "measured_fraction": {},
    });
    format!("{record}\n")
}

/// A state folder with jobs 1, 2 and 3, each in a file of its own.
fn three_days() -> Scratch {
    let state = Scratch::new();
    for day in 1..=3 {
        state.write(&format!("ledger/{day:08}.jsonl"), line(day, "solver"));
    }
    state
}

/// The outcome of `jobs`.
struct Bill {
    ids: String,
    stderr: String,
    status: i32,
}

fn bill(state: &Scratch, args: &[&str]) -> Bill {
    let Output { status, stdout, stderr } =
        run(&[&["jobs", "--json", "--state-dir", state.root()], args].concat());
    let mut ids = Vec::new();
    for line in String::from_utf8(stdout).unwrap().lines() {
        ids.push(line.parse::<Value>().unwrap()["workload"].as_str().unwrap().to_owned());
    }
    let stderr = String::from_utf8(stderr).unwrap();
    Bill { ids: ids.join(" "), stderr, status: status.code().unwrap() }
}

#[test]
fn a_packed_or_renamed_file_is_named_and_changes_the_exit_status() {
    for new_name in ["00000003.jsonl.gz", "00000003.jsonl.1", "march.jsonl", "old/00000003.jsonl"] {
        let state = three_days();
        fs::remove_file(state.path("ledger/00000003.jsonl")).unwrap();
        state.write(&format!("ledger/{new_name}"), line(3, "solver"));
        let Bill { ids, stderr, status } = bill(&state, &[]);
        assert_eq!((ids.as_str(), status), ("1 2", 3));
        let entry = new_name.split('/').next().unwrap();
        assert!(stderr.contains(&format!("skipped {}/ledger/{entry}:", state.root())), "{stderr}");
    }
}

#[test]
fn a_damaged_line_a_missing_file_and_a_missing_ledger_change_the_exit_status() {
    let state = three_days();
    let whole = bill(&state, &[]);
    assert_eq!((whole.ids.as_str(), whole.stderr.as_str(), whole.status), ("1 2 3", "", 0));

    state.write("ledger/00000002.jsonl", &line(2, "solver")[..50]);
    let torn = bill(&state, &[]);
    fs::remove_file(state.path("ledger/00000002.jsonl")).unwrap();
    let missing = bill(&state, &[]);
    for (Bill { ids, stderr, status }, cause) in [(torn, "torn"), (missing, "missing between")] {
        assert_eq!((ids.as_str(), status), ("1 3", 3));
        assert!(stderr.contains(cause), "{stderr}");
    }
    assert_eq!(bill(&Scratch::new(), &[]).status, 3);
}

#[test]
fn a_file_that_an_agent_has_seen_is_missed_in_the_periods_that_it_may_cover() {
    let state = Scratch::new();
    let simulated = line(1, "solver").replace(r#""simulated":false"#, r#""simulated":true"#);
    let file = state.write("ledger/00000001.jsonl", simulated);
    let flags = ["--simulate", "granite-ridge", "--workloads", "systemd", "--state-dir"];
    let agent = Agent::start(&[&flags[..], &[state.root()]].concat());
    eventually("the index", || fs::metadata(state.path("ledger-index.json")).ok());
    drop(agent);
    fs::remove_file(&file).unwrap();

    let Bill { stderr, status, .. } = bill(&state, &["--since", "2026-03"]);
    assert!(status == 3 && stderr.contains(&file), "{stderr}");
    assert_eq!(bill(&state, &["--since", "9000-01"]).status, 0);
}

#[test]
fn ids_and_dates_are_taken_as_people_type_them() {
    let state = three_days();
    for (args, expected) in [
        (&["1, 2"][..], "1 2"),
        (&["1,", "3"], "1 3"),
        (&["1 2\n3\n"], "1 2 3"),
        (&["--since", "2026-03", "--until", "2026-04"], "1 2 3"),
        (&["--since", "2026/03/02 UTC"], "2 3"),
        (&["--until", "2026-03-02 12:30 +01:00"], "1"),
        (&["--until", "2026-03-02 12:30 UTC"], "1 2"),
        (&["--since", "yesterday", "--until", "today"], ""),
    ] {
        let Bill { ids, stderr, status } = bill(&state, args);
        assert_eq!((ids.as_str(), stderr.as_str(), status), (expected, "", 0), "{args:?}");
    }
    assert!(bill(&state, &["1, 9"]).stderr.contains("no record of 9"));
}

#[test]
fn arguments_that_no_record_could_meet_are_refused() {
    let state = three_days();
    for (args, cause) in [
        (&["--since", "2026-04", "--until", "2026-03"][..], "must be before --until"),
        (&["--since", "2026-03-02", "--until", "2026-03-02"], "first moment"),
        (&["--since", "01/03/2026"], "The year comes first"),
        (&[" , "], "empty"),
        (&["--user", " "], "empty"),
    ] {
        let message = refusal(&[&["jobs", "--state-dir", state.root()], args].concat());
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn every_script_comes_out_unchanged_and_nothing_acts_on_the_terminal() {
    let names = [
        "น้ำ\u{200b}ที่นี่",
        "हिन्दी क्\u{200d}ष",
        "re\u{301}sume\u{301}",
        "می\u{200c}شود",
        "実験\u{3000}一\u{a0}a",
    ];
    let active =
        "\u{1b}\r\u{7f}\u{85}\u{9b}\u{61c}\u{200e}\u{200f}\u{2028}\u{202a}\u{202e}\u{2066}";
    let mut lines = line(9, active);
    for (day, name) in (1..).zip(names) {
        lines += &line(day, name);
    }
    let state = Scratch::new();
    state.write("ledger/00000001.jsonl", lines);
    for format in [&[][..], &["--csv"]] {
        let text = stdout(&[&["jobs", "--state-dir", state.root()], format].concat());
        for name in names {
            assert!(text.contains(name), "{name}: {text}");
        }
        assert!(text.contains(r"\u{202e}"), "{text}");
        assert!(!text.contains(|character| active.contains(character)), "{text:?}");
    }
}

#[test]
fn a_retention_under_a_day_gets_a_warning() {
    let scratch = Scratch::new();
    let config =
        |value| scratch.write("config.yaml", format!("workloads:\n  retention: {value}\n"));
    for (value, warns) in
        [("0", true), ("0d", true), ("6m", true), ("never", false), ("1d", false), ("", false)]
    {
        let output = run(&["check-config", &config(value)]);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{stderr}");
        assert_eq!(stderr.contains("under a day"), warns, "{value}");
    }
    assert!(refusal(&["check-config", &config("90")]).contains("90d, 6months, 2years or never"));

    let flags = ["--simulate", "granite-ridge", "--workloads", "slurm", "--config", &config("6m")];
    let agent = Agent::start(&flags);
    eventually("the warning", || agent.log().contains("under a day").then_some(()));
}
