//! Subcommands, flags, their variables, their values and their defaults, as `-h` shows them.

use super::Interface;
use crate::support::stdout;

/// One entry of a help page: a subcommand, an argument or a flag.
struct Entry {
    /// The heading above it, such as `Commands:`.
    section: String,
    text: String,
}

impl Entry {
    /// The name of a subcommand, an argument such as `<FILE>`, or a flag such as `--json`.
    fn name(&self) -> &str {
        self.text.split_whitespace().find(|word| !word.ends_with(',')).unwrap()
    }

    /// The text of a note such as `[env: HWC_JSON=]`.
    fn note(&self, title: &str) -> Option<&str> {
        let (_, rest) = self.text.split_once(&format!("[{title}: "))?;
        Some(rest.split_once(']')?.0)
    }

    fn details(&self) -> Vec<String> {
        let mut details = Vec::new();
        if let Some(variable) = self.note("env") {
            details.push(variable.trim_end_matches('=').to_owned());
        }
        // A default of several words is prose, which may be reworded.
        if let Some(default) = self.note("default").filter(|default| !default.contains(' ')) {
            details.push(format!("default={default}"));
        }
        if let Some(values) = self.note("possible values") {
            details.extend(values.split(", ").map(str::to_owned));
        }
        details
    }
}

fn help_entries(args: &[&str]) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut section = "";
    let help = stdout(args);
    for line in help.lines() {
        let indent = line.len() - line.trim_start().len();
        match indent {
            0 => section = line,
            1..=6 => entries.push(Entry { section: section.to_owned(), text: line.to_owned() }),
            // The description of a long flag is on the next line.
            _ => entries.last_mut().unwrap().text += line,
        }
    }
    entries
}

#[test]
fn every_subcommand_flag_and_variable_remains() {
    let mut offered = Interface::default();
    let top_level = help_entries(&["-h"]);
    for entry in &top_level {
        offered.add(entry.name(), entry.details().iter().map(String::as_str));
        if entry.section != "Commands:" || entry.name() == "help" {
            continue;
        }
        let command = entry.name();
        for option in help_entries(&[command, "-h"]) {
            offered.add(command, [option.name()]);
            let is_global = top_level.iter().any(|global| global.name() == option.name());
            if !is_global {
                let item = format!("{command} {}", option.name());
                offered.add(&item, option.details().iter().map(String::as_str));
            }
        }
    }
    offered.assert_keeps("command-line.txt");
}
