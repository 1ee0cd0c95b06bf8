"""Where a farm is: `HOST[:PORT]`."""

import os
import re
import socket
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from envfarm.errors import EnvfarmError

DEFAULT_PORT = 20099

Farms = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_FORMS = (
    re.compile(r"(?!-|[0-9]+$)(?P<host>[\w.-]+)(:(?P<port>[0-9]{1,5}))?"),
    re.compile(r"\[(?P<host>[\w:.%]+)\](:(?P<port>[0-9]{1,5}))?"),
    re.compile(r"(?P<host>[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.%]*)(?P<port>)"),
)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def split(text: str) -> tuple[str, int | None]:
    """The host as it is spelt, and the port if there is one."""
    for form in _FORMS:
        if match := form.fullmatch(text.strip()):
            port = int(match["port"]) if match["port"] else None
            if port is None or 0 < port < 65536:
                return match["host"], port
    raise EnvfarmError(
        f"{text[:80]!r} is not a farm's address. Write HOST or HOST:PORT, "
        "with a port from 1 to 65535."
    )


def parse(text: str) -> Address:
    host, port = split(text)
    return Address(host.lower(), port or DEFAULT_PORT)


def connect(address: Address, seconds: float) -> socket.socket:
    """A name that only the user's ssh config knows is looked up there."""
    try:
        return socket.create_connection(address, seconds)
    except socket.gaierror:
        if (host := _ssh_host_name(address.host)) == address.host:
            raise
    return socket.create_connection((host, address.port), seconds)


def _ssh_host_name(alias: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        config = subprocess.run(
            ["ssh", "-G", "--", alias], stdin=subprocess.DEVNULL, capture_output=True, timeout=5
        )
        if match := re.search(rb"^hostname (\S+)$", config.stdout, re.MULTILINE):
            return match[1].decode(errors="replace")
    return alias
