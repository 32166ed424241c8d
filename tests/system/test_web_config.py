"""--web.config.file, against OpenSSL clients, Prometheus and promtool's reading of each file."""

import http.client
import shutil
import ssl

import pytest
import yaml

import tools
from certificates import Authority

SERVER = {"cert_file": "server.pem", "key_file": "server.key"}
VERIFY = {"client_ca_file": "ca.pem", "client_auth_type": "RequireAndVerifyClientCert"}


@pytest.fixture
def ca(tmp_path):
    authority = Authority(tmp_path)
    authority.issue("server")
    return authority


@pytest.fixture
def serve(start_agent, promtool, tmp_path):
    """`serve(tls, **sections)`: the agent, with a file that promtool also accepts."""

    def start(tls, **sections):
        file = tmp_path / "web.yaml"
        file.write_text(yaml.safe_dump({"tls_server_config": tls, **sections}))
        tools.run(promtool, "check", "web-config", file)
        return start_agent("--simulate", "granite-ridge", "--web.config.file", file)

    return start


def connect(agent, context):
    return http.client.HTTPSConnection(agent.address, context=context, timeout=30)


def answers(connection):
    try:
        connection.request("GET", "/metrics")
        return b"hwc_host_info" in connection.getresponse().read()
    except (ssl.SSLError, ConnectionError, http.client.HTTPException):
        return False


def test_prometheus_needs_both_its_certificate_and_its_password(serve, ca, start_prometheus):
    tools.apt("apache2-utils")
    name, bcrypt = tools.run("htpasswd", "-nbB", "prometheus", "hidden").strip().split(":")
    users = {name: bcrypt}
    agent = serve(SERVER | VERIFY, basic_auth_users=users, http_server_config={"http2": True})
    cert, key = ca.issue("client")
    prometheus = start_prometheus(
        [agent.address],
        scheme="https",
        tls_config={"ca_file": str(ca.cert), "cert_file": str(cert), "key_file": str(key)},
        basic_auth={"username": "prometheus", "password": "hidden"},
    )
    assert not answers(connect(agent, ca.client((cert, key))))
    assert not answers(http.client.HTTPConnection(agent.address, timeout=30))
    prometheus.wait_for("a scrape", lambda: prometheus.query("hwc_cpu_cycles_total > 0"))
    assert "hidden" not in agent.log()


@pytest.mark.parametrize(
    ("settings", "admitted"),
    [
        ({}, "none foreign dns ip uri"),
        ({"client_auth_type": "RequestClientCert"}, "none foreign dns ip uri"),
        ({"client_auth_type": "RequireAnyClientCert"}, "foreign dns ip uri"),
        (VERIFY | {"client_auth_type": "VerifyClientCertIfGiven"}, "none dns ip uri"),
        (VERIFY, "dns ip uri"),
        (VERIFY | {"client_allowed_sans": ["scraper.test"]}, "dns"),
        (VERIFY | {"client_allowed_sans": ["192.0.2.7", "spiffe://test/scraper"]}, "ip uri"),
    ],
)
def test_client_certificates(serve, ca, tmp_path, settings, admitted):
    agent = serve(SERVER | settings)
    clients = {
        "none": None,
        "foreign": Authority(tmp_path, "other").issue("foreign", "DNS:scraper.test"),
        "dns": ca.issue("dns", "DNS:scraper.test"),
        "ip": ca.issue("ip", "IP:192.0.2.7,DNS:*.test"),
        "uri": ca.issue("uri", "URI:spiffe://test/scraper"),
    }
    served = [name for name, own in clients.items() if answers(connect(agent, ca.client(own)))]
    assert served == admitted.split()


def test_versions_suites_and_curves_are_enforced(serve, ca):
    def client(version, ciphers="ALL", curve=None):
        context = ca.client()
        context.minimum_version = context.maximum_version = version
        context.set_ciphers(ciphers)
        if curve:
            context.set_ecdh_curve(curve)
        return context

    old, new = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
    suites = ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA"]
    for settings, good, bad in [
        ({"min_version": "TLS13"}, [client(new)], client(old)),
        ({"max_version": "TLS12"}, [client(old)], client(new)),
        ({"cipher_suites": suites}, [client(old, "AES256"), client(new)], client(old, "AES128")),
        (
            {"curve_preferences": ["CurveP384"]},
            [client(new, curve="secp384r1")],
            client(new, curve="prime256v1"),
        ),
    ]:
        agent = serve(SERVER | settings)
        assert all(answers(connect(agent, context)) for context in good), settings
        assert not answers(connect(agent, bad)), settings
        agent.stop()


def test_inline_certificates_and_rsa_keys(serve, ca, tmp_path):
    key = tools.run("openssl", "genrsa", "-traditional", "2048")
    (tmp_path / "rsa.key").write_text(key)
    options = ["-subj", "/CN=rsa", "-addext", "subjectAltName=IP:127.0.0.1"]
    cert = tools.run("openssl", "req", "-x509", "-key", tmp_path / "rsa.key", *options)
    inline = {"cert": cert, "key": key, "client_ca": ca.cert.read_text()}
    agent = serve(inline | {"client_auth_type": "RequireAndVerifyClientCert"})
    context = ca.client(ca.issue("client"))
    context.load_verify_locations(cadata=cert)
    assert answers(connect(agent, context))


def test_a_renewed_certificate_is_served_without_a_restart(serve, ca, tmp_path):
    agent = serve(SERVER)
    renewer = Authority(tmp_path, "renewer")
    cert, key = renewer.issue("renewed")

    def trusted():
        return [answers(connect(agent, authority.client())) for authority in (ca, renewer)]

    assert trusted() == [True, False]
    # Halfway, the new certificate does not match the old key.
    shutil.copy(cert, tmp_path / "server.pem")
    assert trusted() == [True, False]
    key.rename(tmp_path / "server.key")
    assert trusted() == [False, True]


def test_an_open_connection_does_not_outlive_its_permission(serve, ca, tmp_path):
    agent = serve(SERVER | VERIFY | {"client_allowed_sans": ["old.test"]})
    connection = connect(agent, ca.client(ca.issue("client", "DNS:old.test")))
    assert answers(connection)
    assert answers(connection)
    file = tmp_path / "web.yaml"
    file.write_text(file.read_text().replace("old.test", "new.test"))
    assert not answers(connection)
