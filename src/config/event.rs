//! Parses perf's event syntax: `event=0x04,umask=0x01`, `cas_count_read`, `amd_l3/event=0x04/`.

use std::fmt;

use serde::Deserialize;

/// What stands between perf's slashes: fields with values, and bare aliases or flags.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Event {
    /// Each field's name and value, in order. An alias or a flag has no value.
    pub fields: Vec<(String, Option<u64>)>,
}

impl Event {
    /// Returns the event's only word, if it is an alias or a file source's meter.
    pub fn word(&self) -> Option<&str> {
        match self.fields.as_slice() {
            [(word, None)] => Some(word),
            _ => None,
        }
    }
}

/// Parses a number as perf does: hexadecimal after `0x`, and otherwise decimal.
pub fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c))
}

impl TryFrom<String> for Event {
    type Error = String;

    fn try_from(text: String) -> Result<Event, String> {
        let mut fields: Vec<(String, Option<u64>)> = Vec::new();
        for field in text.split(',') {
            let (name, value) = match field.split_once('=') {
                Some((name, value)) => (name.trim(), Some(parse_field_value(value)?)),
                None => (field.trim(), None),
            };
            if !is_word(name) {
                return Err(format!(
                    "{field:?} is neither an alias nor a field such as umask=0x01"
                ));
            }
            if fields.iter().any(|(earlier, _)| earlier == name) {
                return Err(format!("{text:?} gives {name} twice"));
            }
            fields.push((name.to_owned(), value));
        }
        Ok(Event { fields })
    }
}

fn parse_field_value(text: &str) -> Result<u64, String> {
    parse_number(text).ok_or_else(|| format!("{text:?} is not a number such as 4 or 0x1f"))
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, (name, value)) in self.fields.iter().enumerate() {
            if index > 0 {
                out.write_str(",")?;
            }
            match value {
                Some(value) => write!(out, "{name}={value:#04x}")?,
                None => out.write_str(name)?,
            }
        }
        Ok(())
    }
}

/// An event from the config: `PMU/FIELDS/`, where the field `name=` sets its label.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct CustomEvent {
    /// The PMU's name, without the `_*` that stands for all of its units.
    pub pmu: String,
    /// The event's label: its `name=`, or else its fields as they were written.
    pub name: String,
    pub event: Event,
}

impl TryFrom<String> for CustomEvent {
    type Error = String;

    fn try_from(text: String) -> Result<CustomEvent, String> {
        let parts: Vec<&str> = text.split('/').map(str::trim).collect();
        let (pmu, inside) = match parts[..] {
            [pmu, inside, ""] if is_word(pmu.trim_end_matches("_*")) => (pmu, inside),
            [_, _, modifier] if !modifier.is_empty() => {
                return Err(format!("{text:?}: modifiers are not supported; remove {modifier:?}"));
            }
            _ => {
                return Err(format!(
                    "{text:?} is not an event such as amd_l3/event=0x04,umask=0x01/ \
                     (within [brackets], put it in quotes)"
                ));
            }
        };
        let mut given_name = None;
        let mut fields = Vec::new();
        for field in inside.split(',').map(str::trim) {
            match field.strip_prefix("name=") {
                Some(_) if given_name.is_some() => {
                    return Err(format!("{text:?} gives name twice"));
                }
                Some(name) => given_name = Some(name.trim_matches(['\'', '"'])),
                None => fields.push(field),
            }
        }
        let fields = fields.join(",");
        let name = given_name.unwrap_or(&fields);
        if name.is_empty() {
            return Err(format!("{text:?} has an empty name"));
        }
        let pmu = pmu.trim_end_matches("_*").to_owned();
        Ok(CustomEvent { pmu, name: name.to_owned(), event: fields.try_into()? })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn custom(text: &str) -> Result<CustomEvent, String> {
        text.to_owned().try_into()
    }

    #[test]
    fn numbers_are_decimal_unless_marked() {
        let event = custom("cpu/event=10, umask=0X1F,edge/").unwrap();
        assert_eq!(event.event.to_string(), "event=0x0a,umask=0x1f,edge");
        assert_eq!(event.name, "event=10,umask=0X1F,edge");
    }

    #[test]
    fn a_name_becomes_the_label_and_a_wildcard_means_every_unit() {
        let event = custom("uncore_cha_*/event=0x34,name='llc lookups'/").unwrap();
        assert_eq!((event.pmu.as_str(), event.name.as_str()), ("uncore_cha", "llc lookups"));
        assert_eq!(event.event.to_string(), "event=0x34");
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("cycles", "not an event such as"),
            ("cpu/event=0x3c/u", "modifiers"),
            ("cpu/event=3c/", "not a number"),
            ("cpu/event=1,event=2/", "event twice"),
            ("cpu/event=1,name=/", "empty name"),
        ] {
            assert!(custom(text).unwrap_err().contains(cause), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn whatever_parses_prints_as_itself(text in "(cpu|é|)/((name|event|x|)(=(0x|)[0-9f]{0,18})?,?){0,3}/?.?") {
            if let Ok(parsed) = custom(&text) {
                prop_assert_eq!(Event::try_from(parsed.event.to_string()), Ok(parsed.event));
            }
        }
    }
}
