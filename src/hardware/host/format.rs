//! A PMU's `format` file: which config bits a field occupies, such as `config:0-7,32-35`.

use std::str::FromStr;

/// The words of `perf_event_attr` that select an event, in the order of `Encoding::config`.
const CONFIG_WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// The place of one field, such as `event` or `umask`, in an event's config words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    /// The word's index in [`CONFIG_WORDS`].
    word: usize,
    /// The bits that the field occupies, which need not be adjacent.
    mask: u64,
}

impl Format {
    /// Returns the field that covers a whole config word. perf knows these for every PMU.
    pub fn whole_word(name: &str) -> Option<Format> {
        let word = CONFIG_WORDS.iter().position(|word| *word == name)?;
        Some(Format { word, mask: u64::MAX })
    }

    /// Spreads `value` over the field's bits in `config`, low bits first.
    ///
    /// Returns `None` if it does not fit, because the kernel would drop the surplus bits and count
    /// another event.
    pub fn deposit(self, value: u64, config: &mut [u64; 4]) -> Option<()> {
        let mut remaining = value;
        let mut bits = 0;
        for position in 0..u64::BITS {
            if self.mask & (1 << position) != 0 {
                bits |= (remaining & 1) << position;
                remaining >>= 1;
            }
        }
        if remaining != 0 {
            return None;
        }
        config[self.word] = (config[self.word] & !self.mask) | bits;
        Some(())
    }
}

impl FromStr for Format {
    type Err = ();

    fn from_str(text: &str) -> Result<Format, ()> {
        let (word, ranges) = text.split_once(':').ok_or(())?;
        let Format { word, .. } = Format::whole_word(word).ok_or(())?;
        let mut mask = 0;
        for range in ranges.split(',') {
            mask |= mask_of_range(range).ok_or(())?;
        }
        Ok(Format { word, mask })
    }
}

/// Returns the bits that a range such as `8-15`, or a single position, stands for.
fn mask_of_range(range: &str) -> Option<u64> {
    let (low, high) = range.split_once('-').unwrap_or((range, range));
    let low: u32 = low.parse().ok()?;
    let high: u32 = high.parse().ok()?;
    if low > high || high >= u64::BITS {
        return None;
    }
    Some((u64::MAX >> (63 - high)) & (u64::MAX << low))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encode(fields: &[(&str, u64)]) -> Option<[u64; 4]> {
        let mut config = [0; 4];
        for (format, value) in fields {
            format.parse::<Format>().unwrap().deposit(*value, &mut config)?;
        }
        Some(config)
    }

    #[test]
    fn split_ranges_give_the_documented_words() {
        let amd_core = [("config:0-7,32-35", 0x1a0), ("config:8-15", 0x1e)];
        assert_eq!(encode(&amd_core), Some([0x1_0000_1ea0, 0, 0, 0]));
        let zen4_fabric = [("config:0-7,32-37", 0x2df), ("config:8-15,24-27", 0xffe)];
        assert_eq!(encode(&zen4_fabric), Some([0x2_0f00_fedf, 0, 0, 0]));
        let cha = [("config:0-7", 0x35), ("config:8-15,32-63", 0xc817_fe01), ("config1:9", 1)];
        assert_eq!(encode(&cha), Some([0x00c8_17fe_0000_0135, 0x200, 0, 0]));
    }

    #[test]
    fn a_value_wider_than_its_field_is_refused() {
        assert_eq!(encode(&[("config:8-15", 0xc817_fe01)]), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn values_come_back_out_of_split_formats(
            edges in prop::collection::btree_set(0..=64u32, 2..9), value: u64,
        ) {
            // Each two edges bound one range of the format.
            let edges = Vec::from_iter(edges);
            let mut ranges = Vec::new();
            let mut positions = Vec::new();
            for &[start, end] in edges.as_chunks().0 {
                ranges.push(format!("{start}-{}", end - 1));
                positions.extend(start..end);
            }
            let value = value >> (64 - positions.len());
            let [word, ..] = encode(&[(&format!("config:{}", ranges.join(",")), value)]).unwrap();

            let mut read_back = 0;
            for (index, position) in positions.into_iter().enumerate() {
                read_back |= ((word >> position) & 1) << index;
            }
            prop_assert_eq!(read_back, value);
            prop_assert_eq!(word.count_ones(), value.count_ones());
        }

        #[test]
        fn no_text_panics(text in "(config[0-9]?|)(:|)([0-9]{0,11}[-,]?){0,4}.?", value: u64) {
            if let Ok(format) = text.parse::<Format>() {
                prop_assert!(format.deposit(value & 1, &mut [0; 4]).is_some());
            }
        }
    }
}
