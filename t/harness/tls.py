"""A certificate authority for tests."""

import datetime
import ipaddress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Certificate(NamedTuple):
    cert: Path
    key: Path
    ca: Path


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _host(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        return x509.DNSName(text)


class Authority:
    """`path` is the file that a client trusts."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "ca.pem"
        self._name = _name(f"Hookwell test {folder.name}")
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.path.write_bytes(self._sign(
            self._name, self._key, x509.BasicConstraints(True, None), 2))

    def issue(self, *hosts: str, expired: bool = False) -> Certificate:
        """For these names and addresses; by default, for loopback."""
        names = map(_host, hosts or ("localhost", "127.0.0.1"))
        key = ec.generate_private_key(ec.SECP256R1())
        stem = self.path.with_name(f"{x509.random_serial_number():x}")
        made = Certificate(stem.with_suffix(".pem"), stem.with_suffix(".key"),
                           self.path)
        made.cert.write_bytes(self._sign(
            _name("server"), key, x509.SubjectAlternativeName(names),
            -1 if expired else 2))
        made.key.write_bytes(key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption()))
        return made

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey,
              extension: x509.ExtensionType, days: int) -> bytes:
        now = datetime.datetime.now(datetime.timezone.utc)
        return (x509.CertificateBuilder()
                .subject_name(subject)
                .issuer_name(self._name)
                .public_key(key.public_key())
                .serial_number(x509.random_serial_number())
                .not_valid_before(now - datetime.timedelta(days=2))
                .not_valid_after(now + datetime.timedelta(days=days))
                .add_extension(extension, critical=False)
                .sign(self._key, hashes.SHA256())
                .public_bytes(PEM))
