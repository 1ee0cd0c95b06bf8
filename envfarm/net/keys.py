"""Key files: a shared secret that signs every message, or a bundle for mutual TLS."""

import os
import secrets

from envfarm.errors import EnvfarmError
from envfarm.net import tls

VARIABLE = "ENVFARM_KEY_FILE"
MIN_BYTES, MAX_BYTES = 16, 4096
MAX_BUNDLE_BYTES = 1 << 16

KeyFile = str | os.PathLike[str] | None


def read(key_file: KeyFile) -> bytes | None:
    """The key in `key_file`, or in the file that ENVFARM_KEY_FILE names, or None."""
    path = key_file or os.environ.get(VARIABLE)
    if not path:
        return None
    fix = "Make one with `envfarm keygen FILE`."
    try:
        with open(path, "rb") as file:
            # An editor's byte-order mark and line ending are not part of the key.
            key = file.read(MAX_BUNDLE_BYTES).removeprefix(b"\xef\xbb\xbf").strip()
    except OSError as error:
        raise EnvfarmError(f"Cannot read the key file {path}: {error.strerror}. {fix}") from None
    if not tls.is_bundle(key) and not MIN_BYTES <= len(key) <= MAX_BYTES:
        raise EnvfarmError(f"The key in {path} must be {MIN_BYTES} to {MAX_BYTES} bytes. {fix}")
    return key


def generate(path: str, for_tls: bool = False) -> None:
    """Write a new key that only its owner can read."""
    key = tls.generate() if for_tls else f"{secrets.token_hex(32)}\n".encode()
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(key)
    except OSError as error:
        raise EnvfarmError(f"Cannot create {path}: {error.strerror}. Name a new file.") from None
