//! Where the keys of a YAML text are. That names the key of an error, finds the keys with nothing
//! under them, and shows what an edit has changed.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span};

/// The parser that reads the values refuses any deeper nesting.
const MAX_DEPTH: usize = 64;
const NULL_WORDS: [&str; 4] = ["~", "null", "Null", "NULL"];

/// The keys of a text, as far as the text is valid YAML.
pub struct Outline<'a> {
    text: &'a str,
    /// The keys in the order in which they are written.
    keys: Vec<Key>,
    /// Whether the whole text is valid YAML.
    is_valid: bool,
    /// Whether there is any value at all, under a key or not.
    has_value: bool,
}

struct Key {
    name: String,
    /// The index of the key that this one is under.
    parent: Option<usize>,
    span: Span,
    /// Its own value, or the items of its list.
    values: Vec<String>,
    /// Whether there is a value under it, at any depth.
    has_value: bool,
    /// Where its value is, if that is null.
    null: Option<Span>,
}

/// A mapping or a list that has begun and not yet ended.
struct Collection {
    is_mapping: bool,
    /// The key that it is under.
    parent: Option<usize>,
    /// In a mapping, the key whose value comes next.
    open_key: Option<usize>,
}

impl<'a> Outline<'a> {
    /// Finds the keys of `text`.
    pub fn of(text: &'a str) -> Outline<'a> {
        let mut outline = Outline { text, keys: Vec::new(), is_valid: false, has_value: false };
        let mut open = Vec::new();
        for parsed in Parser::new_from_str(text) {
            let Ok((event, span)) = parsed else { return outline };
            if open.len() > MAX_DEPTH {
                return outline;
            }
            if matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
                open.pop();
            } else if event.is_node() {
                outline.add_node(&event, span, &mut open);
            }
        }
        outline.is_valid = true;
        outline
    }

    fn add_node(&mut self, event: &Event, span: Span, open: &mut Vec<Collection>) {
        let mut key = None;
        let mut is_list_item = false;
        if let Some(collection) = open.last_mut() {
            is_list_item = !collection.is_mapping;
            key = if is_list_item { collection.parent } else { collection.open_key.take() };
            if !is_list_item && key.is_none() {
                let name = event.scalar().map_or("?", |(name, _)| name).to_owned();
                let parent = collection.parent;
                collection.open_key = Some(self.keys.len());
                let values = Vec::new();
                self.keys.push(Key { name, parent, span, values, has_value: false, null: None });
                if event.scalar().is_some() {
                    return;
                }
            }
        }

        let is_mapping = matches!(event, Event::MappingStart { .. });
        let is_in_braces = self.text_at(span).starts_with('{');
        let is_bare = event.anchor_id().is_none() && event.tag().is_none() && !is_list_item;
        if is_bare && is_null(event) {
            if let Some(key) = key {
                self.keys[key].null = Some(span);
            }
        } else if !is_bare || !is_mapping || is_in_braces {
            self.add_value(key, event);
        }
        if is_mapping || matches!(event, Event::SequenceStart { .. }) {
            open.push(Collection { is_mapping, parent: key, open_key: None });
        }
    }

    fn add_value(&mut self, mut key: Option<usize>, event: &Event) {
        self.has_value = true;
        if let Some(key) = key
            && let Some((value, _)) = event.scalar()
            && !is_null(event)
        {
            self.keys[key].values.push(value.to_owned());
        }
        while let Some(index) = key {
            self.keys[index].has_value = true;
            key = self.keys[index].parent;
        }
    }

    /// The text from the start of a span on.
    fn text_at(&self, span: Span) -> &str {
        self.text.get(bytes_of(span).start..).unwrap_or_default()
    }

    /// A key with those above it, such as `sampling.interval`.
    fn path(&self, key: &Key) -> String {
        match key.parent {
            Some(parent) => format!("{}.{}", self.path(&self.keys[parent]), key.name),
            None => key.name.clone(),
        }
    }

    /// Whether the text holds nothing but comments and empty keys.
    pub fn is_blank(&self) -> bool {
        self.is_valid && !self.has_value
    }

    /// The path of the last key that starts no later than this line and column, both from 1.
    pub fn key_at(&self, line: usize, column: usize) -> Option<String> {
        let mut keys = self.keys.iter();
        let key =
            keys.rfind(|key| (key.span.start.line(), key.span.start.col()) < (line, column))?;
        // A typing mistake such as `{ada:password}` makes a secret part of a key.
        let has_colon = self.end_of_next(':', bytes_of(key.span).end).is_some();
        let path = self.path(if has_colon { key } else { &self.keys[key.parent?] });
        path.split([':', '=', ' ']).next().map(str::to_owned)
    }

    /// The line of the first key in a section that has nothing under it.
    pub fn line_of_empty_key_in(&self, section: &str) -> Option<usize> {
        let prefix = format!("{section}.");
        let key =
            self.keys.iter().find(|key| !key.has_value && self.path(key).starts_with(&prefix))?;
        Some(key.span.start.line())
    }

    /// Each key's value as it is written, by the key's path. A list's items are joined by commas.
    pub fn values(&self) -> BTreeMap<String, String> {
        let mut values: BTreeMap<String, String> = BTreeMap::new();
        for key in &self.keys {
            for value in &key.values {
                let joined = values.entry(self.path(key)).or_default();
                if !joined.is_empty() {
                    joined.push_str(", ");
                }
                joined.push_str(value);
            }
        }
        values
    }

    /// The text with spaces in place of each empty key. Everything else keeps its line, so errors
    /// still point to the right place, which they would not if parsed values were edited instead.
    pub fn without_empty_keys(&self) -> String {
        let mut bytes = self.text.as_bytes().to_vec();
        for key in self.keys.iter().filter(|key| self.is_valid && !key.has_value) {
            let name = bytes_of(key.span);
            let Some(mut end) = self.end_of_next(':', name.end) else { continue };
            blank(&mut bytes, name.start..end);
            if let Some(null) = key.null.map(bytes_of)
                && self.text.get(null.clone()).is_some_and(|word| NULL_WORDS.contains(&word))
            {
                end = null.end;
                blank(&mut bytes, null);
            }
            // Within braces, the comma that follows must go too.
            if let Some(after_comma) = self.end_of_next(',', end) {
                blank(&mut bytes, end..after_comma);
            }
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The offset after `wanted`, if only white space lies between `offset` and it.
    fn end_of_next(&self, wanted: char, offset: usize) -> Option<usize> {
        let rest = self.text.get(offset..)?.trim_start().strip_prefix(wanted)?;
        Some(self.text.len() - rest.len())
    }
}

fn is_null(event: &Event) -> bool {
    match event.scalar() {
        Some((word, ScalarStyle::Plain { .. })) => word.is_empty() || NULL_WORDS.contains(&word),
        _ => false,
    }
}

fn bytes_of(span: Span) -> Range<usize> {
    span.start.byte_offset().unwrap_or(0)..span.end.byte_offset().unwrap_or(0)
}

/// Overwrites a range with spaces, but keeps its line ends.
fn blank(bytes: &mut [u8], range: Range<usize>) {
    for byte in bytes.get_mut(range).unwrap_or_default() {
        if !matches!(byte, b'\n' | b'\r') {
            *byte = b' ';
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::config::yaml;

    #[test]
    fn empty_keys_are_absent_at_any_depth_and_in_any_style() {
        for (text, expected) in [
            ("a:\nb: 1\nc: ~\nd: null # none\n", json!({"b": 1})),
            ("é: ü\r\n'a' :\r\n  b:\r\n    # c: 1\r\nd: 2\r\n", json!({"é": "ü", "d": 2})),
            ("a: {b: , c: 1, d: null, e: ~}\nf: {g: }\n", json!({"a": {"c": 1}, "f": {}})),
            ("a:\n- b:\n  c: 1\n- ~\n", json!({"a": [{"c": 1}, null]})),
            ("a: ''\nb: []\nc: 'null'\n", json!({"a": "", "b": [], "c": "null"})),
            ("a: |\n  b:\nc:\n", json!({"a": "b:\n"})),
            ("a: &x 1\nb: *x\nc:", json!({"a": 1, "b": 1})),
            ("a:\n  b:\n", Value::Null),
        ] {
            assert_eq!(yaml::parse::<Value>(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn values_are_listed_by_path() {
        let values = Outline::of("a:\n  b: [x, y]\n  c:\nd: 1\n").values();
        assert_eq!(json!(values), json!({"a.b": "x, y", "d": "1"}));
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn removing_empty_keys_keeps_every_line_and_value(
            text in r"( {0,2}(- )?[aé]:( 1| ~| \{b: , é: 2\}| \[x\]| # c)?\r?\n){0,6}"
        ) {
            let outline = Outline::of(&text);
            let without = outline.without_empty_keys();
            assert_eq!(without.lines().count(), text.lines().count());
            assert_eq!(Outline::of(&without).values(), outline.values());
        }
    }
}
