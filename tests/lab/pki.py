"""A throwaway certificate authority."""

from pathlib import Path
from typing import NamedTuple

from lab.programs import run


class KeyPair(NamedTuple):
    certificate: Path
    key: Path


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.certificate, self._key = self._create("ca", "/CN=lab")

    def issue(self, name: str, subject: str, addresses: tuple[str, ...] = ()) -> KeyPair:
        """A certificate for a client, or with `addresses` for a server."""
        options: list[str | Path] = ["-CA", self.certificate, "-CAkey", self._key]
        options += ["-addext", "basicConstraints=critical,CA:FALSE"]
        if addresses:
            names = ",".join(f"IP:{address}" for address in addresses)
            options += ["-addext", f"subjectAltName=DNS:localhost,{names}"]
        return self._create(name, subject, *options)

    def _create(self, name: str, subject: str, *options: str | Path) -> KeyPair:
        pair = KeyPair(self._folder / f"{name}.crt", self._folder / f"{name}.key")
        new_key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
        files = ("-keyout", pair.key, "-out", pair.certificate)
        run("openssl", "req", "-x509", "-subj", subject, *new_key, *files, *options)
        return pair
