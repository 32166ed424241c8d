//! Chooses the text format that a scraper prefers.

use http::header::{ACCEPT, HeaderMap};

use crate::export::exposition::Format;

/// Returns OpenMetrics only for a client that names it. Every other client can read classic text.
pub fn preferred_format(headers: &HeaderMap) -> Format {
    let open_metrics = quality(headers, "application/openmetrics-text").unwrap_or(0.0);
    // The most specific range that is listed decides.
    let classic = quality(headers, "text/plain")
        .or(quality(headers, "text/*"))
        .or(quality(headers, "*/*"))
        .unwrap_or(0.0);
    if open_metrics > 0.0 && open_metrics >= classic {
        Format::OpenMetrics
    } else {
        Format::Classic
    }
}

/// Returns the highest q-value that the `Accept` headers give to `media_range`, if they list it.
fn quality(headers: &HeaderMap, media_range: &str) -> Option<f32> {
    let mut highest: Option<f32> = None;
    for header in headers.get_all(ACCEPT) {
        for entry in header.to_str().unwrap_or_default().split(',') {
            if let Some(quality) = entry_quality(entry, media_range) {
                highest = Some(quality.max(highest.unwrap_or(quality)));
            }
        }
    }
    highest
}

/// Returns the q-value of an entry such as `text/plain;version=0.0.4;q=0.3`, if it names the range.
fn entry_quality(entry: &str, media_range: &str) -> Option<f32> {
    let mut parts = entry.split(';').map(str::trim);
    if !parts.next()?.eq_ignore_ascii_case(media_range) {
        return None;
    }
    for parameter in parts {
        if let Some(("q" | "Q", value)) = parameter.split_once('=') {
            return value.parse().ok();
        }
    }
    Some(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepting(text: &str) -> HeaderMap {
        HeaderMap::from_iter([(ACCEPT, text.as_bytes().try_into().unwrap())])
    }

    #[test]
    fn the_higher_q_value_wins() {
        let prometheus = "application/openmetrics-text;version=1.0.0;q=0.5,\
            application/openmetrics-text;version=0.0.1;q=0.4,text/plain;version=0.0.4;q=0.3,*/*;q=0.2";
        for open in [
            prometheus,
            "Application/OpenMetrics-Text",
            "text/plain;q=0.1, application/openmetrics-text; q=0.2, */*",
        ] {
            assert_eq!(preferred_format(&accepting(open)), Format::OpenMetrics, "{open}");
        }
        for classic in [
            "",
            "*/*",
            "text/html",
            "application/openmetrics-text;q=0",
            "application/openmetrics-text;q=0.5,text/plain",
        ] {
            assert_eq!(preferred_format(&accepting(classic)), Format::Classic, "{classic}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn no_header_panics(text in r"(application/openmetrics-text|text/plain|q=|NaN|[;,*/ 0-9.é-]){0,12}") {
            preferred_format(&accepting(&text));
        }
    }
}
