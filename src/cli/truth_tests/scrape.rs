//! The text of a scrape, read without any of the agent's own code.

use std::collections::HashMap;

/// The series of one scrape.
pub struct Scrape {
    pub text: String,
    /// By family, and by the value of the `workload` label, which is empty for the node's series.
    samples: HashMap<(String, String), Vec<Sample>>,
}

/// One series with its value.
pub struct Sample {
    /// The text between the braces.
    labels: String,
    pub value: f64,
}

impl Sample {
    /// The value of a label, or nothing. No label in these tests holds a comma or a quote.
    pub fn label(&self, name: &str) -> &str {
        for pair in self.labels.split(',') {
            if let Some(quoted) = pair.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')) {
                return quoted.trim_matches('"');
            }
        }
        ""
    }
}

impl Scrape {
    /// Reads Prometheus's text format.
    pub fn parse(text: String) -> Scrape {
        let mut samples: HashMap<_, Vec<Sample>> = HashMap::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let Some((family, rest)) = line.split_once('{') else { continue };
            let (labels, value) = rest.rsplit_once("} ").unwrap();
            let sample = Sample { labels: labels.to_owned(), value: value.parse().unwrap() };
            let workload = sample.label("workload").to_owned();
            samples.entry((family.to_owned(), workload)).or_default().push(sample);
        }
        Scrape { text, samples }
    }

    /// A workload's series of one family that have all of these labels.
    pub fn of_workload(
        &self,
        workload: &str,
        family: &str,
        labels: &[(&str, &str)],
    ) -> Vec<&Sample> {
        let mut found = Vec::new();
        for sample in self.samples.get(&(family.into(), workload.into())).into_iter().flatten() {
            if labels.iter().all(|(name, value)| sample.label(name) == *value) {
                found.push(sample);
            }
        }
        found
    }

    /// The node's series of one family that have all of these labels.
    pub fn of_node(&self, family: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        self.of_workload("", family, labels)
    }
}

/// The sum of some series, or `None` if there are none.
pub fn sum(samples: &[&Sample]) -> Option<f64> {
    samples.iter().map(|sample| sample.value).reduce(|sum, value| sum + value)
}
