//! A compact set of CPUs.

use super::cpu_list::CpuList;

const WORD_BITS: u32 = u64::BITS;

/// A set with one bit per CPU, because a thousand pods can each roam over hundreds of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuSet {
    words: Vec<u64>,
}

impl CpuSet {
    /// Adds a CPU.
    pub fn insert(&mut self, cpu: u32) {
        let word = (cpu / WORD_BITS) as usize;
        if self.words.len() <= word {
            self.words.resize(word + 1, 0);
        }
        self.words[word] |= 1 << (cpu % WORD_BITS);
    }

    /// Whether the set has this CPU.
    pub fn contains(&self, cpu: u32) -> bool {
        let word = self.words.get((cpu / WORD_BITS) as usize);
        word.is_some_and(|word| (word >> (cpu % WORD_BITS)) & 1 == 1)
    }

    /// Whether the set has no CPU.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The CPUs, in rising order.
    pub fn to_vec(&self) -> Vec<u32> {
        let mut cpus = Vec::new();
        for (index, word) in (0..).zip(&self.words) {
            let mut remaining = *word;
            while remaining != 0 {
                cpus.push(index * WORD_BITS + remaining.trailing_zeros());
                remaining &= remaining - 1;
            }
        }
        cpus
    }
}

impl From<CpuList> for CpuSet {
    fn from(list: CpuList) -> CpuSet {
        let mut set = CpuSet::default();
        for &cpu in list.iter() {
            set.insert(cpu);
        }
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_exactly_the_cpus_of_its_list() {
        let set = CpuSet::from("0,63-64,767".parse::<CpuList>().unwrap());
        assert_eq!(set.to_vec(), [0, 63, 64, 767]);
        assert!(set.contains(64) && !set.contains(65) && !set.contains(768));
    }
}
