use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustix::process::Signal;
use tempfile::TempDir;

use super::status;
use crate::support::{Agent, eventually, refusal, stdout};

struct Site(TempDir);

impl Site {
    fn new() -> Site {
        let site = Site(TempDir::new().unwrap());
        site.self_signed("server", 2100);
        site.self_signed("client", 2100);
        site
    }

    fn path(&self, name: &str) -> String {
        PathBuf::from(self.0.path()).join(name).to_str().unwrap().to_owned()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Marked as a CA, as `openssl req -x509` does.
    fn self_signed(&self, name: &str, until_year: i32) {
        let mut params = CertificateParams::new(["127.0.0.1".into(), name.into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        self.write(&format!("{name}.pem"), &params.self_signed(&key).unwrap().pem());
        self.write(&format!("{name}.key"), &key.serialize_pem());
    }

    fn serve(&self, config: &str) -> Agent {
        self.write("web.yaml", config);
        let flag = format!("--web.config.file={}", self.path("web.yaml"));
        Agent::start(&["--simulate", "granite-ridge", "--log.level", "debug", &flag])
    }
}

fn user(name: &str, password: &str) -> String {
    let hash = bcrypt::hash_with_result(password, 4).unwrap();
    format!("basic_auth_users:\n  {name}: {}\n", hash.format_for_version(bcrypt::Version::TwoY))
}

fn status_for(agent: &Agent, login: &str) -> u16 {
    status(
        agent
            .get("/metrics", &[&format!("Authorization: Basic {}", BASE64_STANDARD.encode(login))]),
    )
}

#[test]
fn only_the_right_password_opens_any_path() {
    let site = Site::new();
    let agent = site.serve(
        &(user("ada", "hidden:ö") + "http_server_config: {headers: {X-Frame-Options: deny}}"),
    );
    for path in ["/metrics", "/healthz", "/readyz", "/", "/other"] {
        let (head, body) = agent.get(path, &[]);
        assert!(head.contains(" 401 ") && head.contains("www-authenticate: Basic"), "{head}");
        assert!(head.contains("x-frame-options: deny") && body == b"Unauthorized\n");
    }
    // The second round is answered from remembered verdicts.
    for _ in 0..2 {
        let logins = ["ada:hidden:ö", "ada:hidden", "bob:hidden:ö", "ada:", ":", "ada"];
        assert_eq!(logins.map(|login| status_for(&agent, login)), [200, 401, 401, 401, 401, 401]);
    }
    for header in
        ["Basic", "Basic !", &format!("Bearer {}", BASE64_STANDARD.encode("ada:hidden:ö"))]
    {
        assert_eq!(status(agent.get("/metrics", &[&format!("Authorization: {header}")])), 401);
    }
    assert!(!agent.log().contains("hidden") && !agent.log().contains("$2y$"));
}

#[test]
fn changes_apply_at_once_but_a_broken_or_empty_file_opens_nothing() {
    let site = Site::new();
    let agent = site.serve(&user("ada", "old"));
    let statuses = || ["ada:old", "ada:new"].map(|login| status_for(&agent, login));
    assert_eq!(statuses(), [200, 401]);
    site.write("web.yaml", &user("ada", "new"));
    assert_eq!(statuses(), [401, 200]);
    for broken in ["basic_auth_users: [", ""] {
        site.write("web.yaml", broken);
        assert_eq!(statuses(), [401, 200]);
    }
    assert_eq!(agent.log().matches("the web config stays as it was").count(), 2);
    agent.signal(Signal::HUP);
    eventually("passwords to be turned off", || (status(agent.get("/", &[])) == 200).then_some(()));
}

#[test]
fn the_rate_limit_answers_429() {
    let site = Site::new();
    let agent = site.serve("rate_limit: {interval: 1h, burst: 2}");
    assert_eq!([(); 3].map(|()| status(agent.get("/metrics", &[]))), [200, 200, 429]);
}

#[test]
fn self_signed_certificates_are_trusted_only_if_listed_current_and_rightly_named() {
    let site = Site::new();
    site.self_signed("stranger", 2100);
    site.self_signed("expired", 2001);
    let read = |name| fs::read_to_string(site.path(name)).unwrap();
    site.write("clients.pem", &(read("client.pem") + &read("expired.pem")));
    let tls = "tls_server_config: {cert_file: server.pem, key_file: server.key,
        client_ca_file: clients.pem, client_auth_type: RequireAndVerifyClientCert}\n";
    let agent = site.serve(&(user("ada", "hidden") + tls));
    let top = |run: fn(&[&str]) -> String, host: &str, ca: &str, client: &str| {
        let url = format!("https://ada:hidden@{}", agent.address.replace("127.0.0.1", host));
        let file = |name, kind| site.path(&format!("{name}.{kind}"));
        let (ca, cert, key) = (file(ca, "pem"), file(client, "pem"), file(client, "key"));
        let output = run(&[
            "top",
            "--url",
            &url,
            "--ca-file",
            &ca,
            "--cert-file",
            &cert,
            "--key-file",
            &key,
        ]);
        assert!(!output.contains("hidden"), "{output}");
        output
    };
    assert!(top(stdout, "127.0.0.1", "server", "client").contains("GFLOP/s"));
    assert!(top(refusal, "localhost", "server", "client").contains("not valid for name"));
    assert!(top(refusal, "127.0.0.1", "stranger", "client").contains("invalid peer certificate"));
    for client in ["stranger", "expired"] {
        assert!(top(refusal, "127.0.0.1", "server", client).contains("cannot read https://"));
    }
}

#[test]
fn settings_that_are_wrong_or_not_implemented_are_refused_without_showing_secrets() {
    let site = Site::new();
    let key = fs::read_to_string(site.path("server.key")).unwrap();
    let tls = |more: &str| {
        format!("tls_server_config: {{cert_file: server.pem, key_file: server.key, {more}}}")
    };
    let verify = "client_auth_type: RequireAndVerifyClientCert";
    for (config, cause) in [
        ("basic_auth_user: {ada: hidden}".into(), "unknown field `basic_auth_user`"),
        ("basic_auth_users: {ada: hidden}".into(), "has no bcrypt hash"),
        ("basic_auth_users: {ada: }".into(), "line 1"),
        ("basic_auth_users:\n  ada:hidden".into(), "line 2"),
        ("basic_auth_users: {ada:hidden}".into(), "line 1"),
        ("basic_auth_users:\n  ada: hidden\n  ada: hidden".into(), "duplicate"),
        ("http_server_config: {headers: {Server: x}}".into(), "cannot set the header"),
        ("http_server_config: {headers: {X-Frame-Options: x}}".into(), "deny or sameorigin"),
        ("rate_limit: {interval: 1s}".into(), "burst"),
        ("tls_server_config: {min_version: TLS13}".into(), "cert_file or cert is missing"),
        ("tls_server_config: {cert_file: server.pem}".into(), "key_file or key is missing"),
        ("tls_server_config: {cert_file: lost.pem}".into(), "lost.pem: No such file"),
        (
            "tls_server_config: {cert_file: server.key}".into(),
            "server.key: it holds no PEM certificate",
        ),
        ("tls_server_config: {cert_file: server.pem, key: hidden}".into(), "no PEM private key"),
        (
            "tls_server_config: {cert_file: server.pem, key_file: client.key}".into(),
            "cannot be used together",
        ),
        (
            format!("tls_server_config: {{cert_file: server.pem, key_file: {key:?}}}"),
            "takes a path",
        ),
        (tls("key: hidden"), "only one of key and key_file"),
        (tls("client_ca_file: client.pem"), "would ignore the client CA"),
        (tls("client_auth_type: Verify"), "unknown variant"),
        (tls(verify), "needs client_ca_file"),
        (tls("client_allowed_sans: [client]"), "requires a certificate"),
        (
            tls(&format!("{verify}, client_ca_file: client.pem, client_allowed_sans: [a@b]")),
            "e-mail",
        ),
        (tls("max_version: TLS11"), "must allow TLS12 or TLS13"),
        (tls("cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]"), "is not supported"),
        (tls("cipher_suites: [TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA]"), "only suites with"),
        (tls("curve_preferences: [CurveP521]"), "CurveP521 is not supported"),
    ] {
        site.write("web.yaml", &config);
        site.write("agent.yaml", &format!("web: {{config_file: {}}}", site.path("web.yaml")));
        let message = refusal(&["check-config", &site.path("agent.yaml")]);
        assert!(message.contains(cause) && message.contains("web.yaml"), "{config}: {message}");
        assert!(
            !message.contains("hidden") && !message.contains(key.lines().nth(1).unwrap()),
            "{message}"
        );
    }
}
