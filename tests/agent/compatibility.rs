//! The binary still offers everything that a released version did. Additions pass; a removal or a
//! rename fails. `tests/fixtures/released/README.md` describes the lists.

mod command_line;
mod helm;
mod metrics;
mod outputs;
mod settings;
mod stored_files;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use crate::support::{in_checkout, release_to_record};

/// The path of a file in the folder that describes the released versions.
fn fixture(name: &str) -> PathBuf {
    in_checkout("tests/fixtures/released").join(name)
}

/// The lines of a fixture, without its comments.
fn fixture_lines(name: &str) -> Vec<String> {
    let text = fs::read_to_string(fixture(name)).unwrap();
    text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

/// Part of a version's interface: items such as a flag or a metric, each with words that describe
/// it, such as the flag's variable or the metric's labels. A file has one `item: word word` a line.
#[derive(Default)]
struct Interface {
    items: BTreeMap<String, BTreeSet<String>>,
}

impl Interface {
    fn released(list: &str) -> Interface {
        let mut released = Interface::default();
        for line in fixture_lines(list) {
            let (item, words) = line.split_once(':').unwrap();
            released.add(item, words.split_whitespace());
        }
        released
    }

    fn add<'a>(&mut self, item: &str, words: impl IntoIterator<Item = &'a str>) {
        let known = self.items.entry(item.to_owned()).or_default();
        known.extend(words.into_iter().map(str::to_owned));
    }

    /// Describes everything that a released list has and this interface lacks.
    fn missing_from(&self, list: &str) -> Vec<String> {
        let mut missing = Vec::new();
        for (item, released_words) in &Interface::released(list).items {
            let Some(words) = self.items.get(item) else {
                missing.push(format!("`{item}` is gone"));
                continue;
            };
            for word in released_words.difference(words) {
                missing.push(format!("`{item}` no longer has `{word}`"));
            }
        }
        missing
    }

    /// Fails unless this interface has all of a released list.
    fn assert_keeps(&self, list: &str) {
        if release_to_record().is_some() {
            self.add_to_list(list);
        }
        assert!(!fixture_lines(list).is_empty(), "{list} is empty");
        let missing = self.missing_from(list);
        assert!(
            missing.is_empty(),
            "What is released must stay, but compared with tests/fixtures/released/{list}:\n{}",
            missing.join("\n")
        );
    }

    fn add_to_list(&self, list: &str) {
        let mut whole = Interface::released(list);
        for (item, words) in &self.items {
            whole.add(item, words.iter().map(String::as_str));
        }
        let mut text = String::new();
        for (item, words) in &whole.items {
            text += &format!("{item}:");
            for word in words {
                text += &format!(" {word}");
            }
            text.push('\n');
        }
        fs::write(fixture(list), text).unwrap();
    }
}
