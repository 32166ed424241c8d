"""Certificates for TLS tests, made by OpenSSL as an administrator would."""

import ssl
from pathlib import Path

import tools

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]


class Authority:
    """A CA in `folder/NAME.pem`, which issues `folder/OTHER.pem` and `folder/OTHER.key`."""

    def __init__(self, folder: Path, name: str = "ca") -> None:
        tools.apt("openssl")
        self.folder = folder
        self.cert, self.key = self._make(name)

    def issue(self, name: str, names: str = "IP:127.0.0.1") -> tuple[Path, Path]:
        """The certificate and its key. `names` are its subject alternative names."""
        extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}"]
        return self._make(name, "-CA", self.cert, "-CAkey", self.key, *extensions)

    def client(self, identity: tuple[Path, Path] | None = None) -> ssl.SSLContext:
        """For a client that trusts this authority alone."""
        context = ssl.create_default_context(cafile=self.cert)
        if identity:
            context.load_cert_chain(*identity)
        return context

    def _make(self, name: str, *options: str | Path) -> tuple[Path, Path]:
        cert, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        files = ["-out", str(cert), "-keyout", str(key)]
        tools.run("openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", *files, *options)
        return cert, key
