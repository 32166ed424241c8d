//! A PMU's `format` file: which config bits a field occupies, such as `config:0-7,32-35`.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    /// 0 for `config`, 1 for `config1`, and so on.
    word: usize,
    mask: u64,
}

impl Format {
    /// The fields that perf knows for every PMU: each a whole word.
    pub fn whole_word(name: &str) -> Option<Format> {
        let word = ["config", "config1", "config2", "config3"].iter().position(|w| *w == name)?;
        Some(Format { word, mask: u64::MAX })
    }

    /// Spreads `value` over the field, low bits first. `None` if it does not fit, because the
    /// kernel would drop the surplus bits and count another event.
    pub fn deposit(self, mut value: u64, config: &mut [u64; 4]) -> Option<()> {
        let mut bits = 0;
        for position in (0..64).filter(|position| self.mask >> position & 1 == 1) {
            bits |= (value & 1) << position;
            value >>= 1;
        }
        (value == 0).then(|| config[self.word] = config[self.word] & !self.mask | bits)
    }
}

impl FromStr for Format {
    type Err = ();

    fn from_str(text: &str) -> Result<Format, ()> {
        let (word, ranges) = text.split_once(':').ok_or(())?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            match (low.parse::<u32>(), high.parse::<u32>()) {
                (Ok(low), Ok(high)) if low <= high && high < 64 => {
                    mask |= u64::MAX >> (63 - high) & u64::MAX << low;
                }
                _ => return Err(()),
            }
        }
        Ok(Format { mask, ..Format::whole_word(word).ok_or(())? })
    }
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
            let edges: Vec<u32> = edges.into_iter().collect();
            let ranges: Vec<(u32, u32)> = edges.chunks_exact(2).map(|e| (e[0], e[1] - e[0])).collect();
            let text: Vec<String> = ranges.iter().map(|(low, n)| format!("{low}-{}", low + n - 1)).collect();
            let value = value >> (64 - ranges.iter().map(|(_, n)| n).sum::<u32>());
            let [word, ..] = encode(&[(&format!("config:{}", text.join(",")), value)]).unwrap();
            let back = ranges.iter().rev().fold(0u128, |back, (low, n)| {
                back << n | u128::from(word) >> low & ((1 << n) - 1)
            });
            prop_assert_eq!((back, word.count_ones()), (value.into(), value.count_ones()));
        }

        #[test]
        fn no_text_panics(text in "(config[0-9]?|)(:|)([0-9]{0,11}[-,]?){0,4}.?", value: u64) {
            if let Ok(format) = text.parse::<Format>() {
                prop_assert!(format.deposit(value & 1, &mut [0; 4]).is_some());
            }
        }
    }
}
