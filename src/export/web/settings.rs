//! The `web` section of the config file, and its flags.

use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::address::Address;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WebSettings {
    /// Never empty.
    #[serde(deserialize_with = "addresses")]
    pub listen_address: Vec<Address>,
    pub config_file: Option<PathBuf>,
}

impl Default for WebSettings {
    fn default() -> WebSettings {
        WebSettings { listen_address: vec![Address::default()], config_file: None }
    }
}

fn addresses<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Address>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected an address such as \":10917\", or a list of them")]
    enum Given {
        One(String),
        Many(Vec<String>),
    }
    let texts = match Given::deserialize(input)? {
        Given::One(text) => vec![text],
        Given::Many(texts) if texts.is_empty() => Err(D::Error::custom("no address is given"))?,
        Given::Many(texts) => texts,
    };
    texts.iter().map(|text| text.parse().map_err(D::Error::custom)).collect()
}

#[derive(Clone, clap::Args)]
pub struct WebFlags {
    /// Where to serve HTTP; can be repeated [default: :10917]
    #[arg(
        long = "web.listen-address",
        env = "HWC_WEB_LISTEN_ADDRESS",
        global = true,
        value_name = "[HOST]:PORT",
        value_delimiter = ','
    )]
    listen_address: Option<Vec<Address>>,

    /// TLS and passwords, in the format of Prometheus's exporter-toolkit
    // Not a `PathBuf`, which clap refuses when empty: other exporters' units pass "" for none.
    #[arg(
        long = "web.config.file",
        env = "HWC_WEB_CONFIG_FILE",
        global = true,
        value_name = "FILE"
    )]
    web_config_file: Option<std::ffi::OsString>,
}

impl WebFlags {
    pub fn apply(self, settings: &mut WebSettings) {
        if let Some(addresses) = self.listen_address {
            settings.listen_address = addresses;
        }
        if let Some(path) = self.web_config_file.filter(|path| !path.is_empty()) {
            settings.config_file = Some(path.into());
        }
    }
}
