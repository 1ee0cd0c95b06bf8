"""Mutual TLS. It is used when the key file is a PEM bundle, and not a shared secret."""

import re
import ssl
import subprocess
import tempfile
from functools import lru_cache

from envfarm.errors import EnvfarmError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)
_FIX = "Make one with `envfarm keygen --tls FILE`."


def is_bundle(key: bytes | None) -> bool:
    return bool(key and b"PRIVATE KEY-----" in key and b"-----BEGIN CERTIFICATE-----" in key)


@lru_cache(8)
def context(bundle: bytes, server: bool) -> ssl.SSLContext:
    """Shows the bundle's first certificate, and trusts whatever any of its certificates signed."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    tls.check_hostname = False  # farms move from machine to machine, and keep their certificate
    tls.verify_mode = ssl.CERT_REQUIRED
    if server:
        tls.num_tickets = 0  # which would make a socket readable with no reply in it
    try:
        tls.load_verify_locations(cadata=b"\n".join(_CERTIFICATE.findall(bundle)).decode("ascii"))
        with tempfile.NamedTemporaryFile() as file:  # `ssl` reads keys only from files
            file.write(bundle + b"\n")
            file.flush()
            tls.load_cert_chain(file.name, password="")
    except (ssl.SSLError, ValueError) as error:
        raise EnvfarmError(
            f"The key file is not a usable TLS bundle ({error}). It needs a private key without "
            f"a password, its certificate, and then any that it trusts. {_FIX}"
        ) from None
    return tls


def generate() -> bytes:
    """A new private key with its self-signed certificate, for farms and clients to share."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 36500"
    outputs = ["-subj", "/CN=envfarm", "-keyout", "-", "-out", "-"]
    try:
        return subprocess.run(
            [*command.split(), *outputs], capture_output=True, check=True, timeout=60
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise EnvfarmError(
            f"openssl could not make a certificate: {error}. Install it, as with "
            "`sudo apt install openssl`."
        ) from None
