//! The files that people write: the config, the web config, profiles and machine files. All of
//! them refuse unknown keys, so a file that loads has no key that was removed.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{Interface, fixture, fixture_lines};
use crate::support::{Scratch, command, files_under, in_checkout, stdout, text_of};

/// A working folder with the files that the released settings name.
struct Site {
    folder: Scratch,
    certificate: String,
    key: String,
}

impl Site {
    fn new() -> Site {
        let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let site = Site {
            folder: Scratch::new(),
            certificate: pair.cert.pem(),
            key: pair.signing_key.serialize_pem(),
        };
        site.folder.write("cert.pem", &site.certificate);
        site.folder.write("key.pem", &site.key);
        site.folder.write("web.yaml", "");
        fs::create_dir(site.folder.path("profiles")).unwrap();
        site
    }

    /// Runs `check-config`, and returns its message if it refuses the config.
    fn check(&self, config: &str) -> Result<(), String> {
        self.folder.write("config.yaml", config);
        let mut check = command();
        check.args(["check-config", "config.yaml"]).current_dir(self.folder.root());
        let output = check.output().unwrap();
        if output.status.success() {
            return Ok(());
        }
        Err(String::from_utf8(output.stderr).unwrap())
    }

    fn check_web_config(&self, web_config: &str) -> Result<(), String> {
        let text = web_config
            .replace("CERT_PEM", &json!(self.certificate).to_string())
            .replace("KEY_PEM", &json!(self.key).to_string())
            .replace("PASSWORD_HASH", &bcrypt::hash("password", 4).unwrap());
        self.folder.write("web.yaml", &text);
        self.check("web: {config_file: web.yaml}")
    }
}

#[test]
fn every_config_key_remains() {
    let site = Site::new();
    for line in fixture_lines("config.txt") {
        assert_eq!(site.check(&line), Ok(()), "a released config is refused: {line}");
    }
    assert!(site.check("sampling: {unknown: 1}").is_err());
}

#[test]
fn every_web_config_key_remains() {
    let site = Site::new();
    for line in fixture_lines("web-config.txt") {
        assert_eq!(
            site.check_web_config(&line),
            Ok(()),
            "a released web config is refused: {line}"
        );
    }
    assert!(site.check_web_config("tls_server_config: {unknown: 1}").is_err());
}

#[test]
fn every_key_of_profiles_and_machine_files_remains() {
    let (machine, profiles) = (fixture("machine.yaml"), fixture("profiles"));
    let files = ["--simulate", text_of(&machine), "--path.profiles", text_of(&profiles)];
    let report = stdout(&[&["probe", "--json"], &files[..]].concat());
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["profile"], "site");
    assert_eq!(report["topology"]["sockets"], 2);

    let report = stdout(&["probe", "--simulate", text_of(&fixture("machine-arm.yaml"))]);
    assert!(report.contains("arm-neoverse-v1"), "{report}");
}

/// A site's own files name these in `extends`. The binary embeds both folders whole.
#[test]
fn every_built_in_profile_and_machine_remains() {
    let mut offered = Interface::default();
    let config = in_checkout("config");
    for file in files_under(&config) {
        let name = file.strip_prefix(&config).unwrap().with_extension("");
        if name.parent() != Some(Path::new("")) {
            offered.add(text_of(&name), []);
        }
    }
    offered.assert_keeps("built-in.txt");
}
