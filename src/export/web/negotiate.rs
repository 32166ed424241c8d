//! Chooses the format and the compression that a client likes best.

use hyper::header::{ACCEPT, ACCEPT_ENCODING, HeaderMap, HeaderName};

use crate::export::exposition::Format;

/// OpenMetrics only for those who name it; everyone else can read classic text.
pub fn format(headers: &HeaderMap) -> Format {
    let open = quality(headers, ACCEPT, &["application/openmetrics-text"]);
    let classic = quality(headers, ACCEPT, &["text/plain", "text/*", "*/*"]);
    if open > 0.0 && open >= classic { Format::OpenMetrics } else { Format::Classic }
}

pub fn gzip(headers: &HeaderMap) -> bool {
    let gzip = quality(headers, ACCEPT_ENCODING, &["gzip", "*"]);
    gzip > 0.0 && gzip >= quality(headers, ACCEPT_ENCODING, &["identity"])
}

/// The q-value of the first of `names` that the header lists, or 0.
fn quality(headers: &HeaderMap, header: HeaderName, names: &[&str]) -> f32 {
    let of_entry = |entry: &str, name: &str| {
        let mut parts = entry.split(';').map(str::trim);
        parts.next().filter(|first| first.eq_ignore_ascii_case(name))?;
        let given = parts.find_map(|part| part.strip_prefix("q=").or(part.strip_prefix("Q=")));
        given.map_or(Some(1.0), |text| text.parse().ok())
    };
    let of_name = |name: &&str| {
        let lines = headers.get_all(&header).into_iter().filter_map(|line| line.to_str().ok());
        let entries = lines.flat_map(|line| line.split(','));
        entries.filter_map(|entry| of_entry(entry, name)).reduce(f32::max)
    };
    names.iter().find_map(of_name).unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asking(text: &str) -> HeaderMap {
        let value = |name| (name, text.as_bytes().try_into().unwrap());
        [ACCEPT, ACCEPT_ENCODING].into_iter().map(value).collect()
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
            assert_eq!(format(&asking(open)), Format::OpenMetrics, "{open}");
        }
        for classic in [
            "",
            "*/*",
            "text/html",
            "application/openmetrics-text;q=0",
            "application/openmetrics-text;q=0.5,text/plain",
        ] {
            assert_eq!(format(&asking(classic)), Format::Classic, "{classic}");
        }
        for yes in ["gzip", "br, GZIP;q=0.5", "*"] {
            assert!(gzip(&asking(yes)), "{yes}");
        }
        for no in ["", "br", "gzip;q=0, *", "identity, gzip;q=0.5"] {
            assert!(!gzip(&asking(no)), "{no}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn no_header_panics(text in r"(gzip|text/plain|q=|NaN|[;,*/ 0-9.é-]){0,12}") {
            let _ = (format(&asking(&text)), gzip(&asking(&text)));
        }
    }
}
