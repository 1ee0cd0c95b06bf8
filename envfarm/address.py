"""Where farms are: `HOST[:PORT]`, several of them, or a file that lists them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from envfarm.errors import EnvfarmError

DEFAULT_PORT = 20099
MAX_LIST_BYTES = 1 << 20

Farms = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_FORMS = (
    re.compile(r"(?![0-9]+$)(?P<host>[\w.-]+)(:(?P<port>[0-9]{1,5}))?"),
    re.compile(r"\[(?P<host>[\w:.%]+)\](:(?P<port>[0-9]{1,5}))?"),
    re.compile(r"(?P<host>[0-9a-f]*:[0-9a-f]*:[\w:.%]*)(?P<port>)"),
)


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse(text: str) -> Address:
    for form in _FORMS:
        if match := form.fullmatch(text.strip().lower()):
            port = int(match["port"] or DEFAULT_PORT)
            if 0 < port < 65536:
                return Address(match["host"], port)
    raise EnvfarmError(
        f"{text[:80]!r} is not a farm's address. Write HOST or HOST:PORT, "
        "with a port from 1 to 65535."
    )


def resolve(farms: Farms) -> list[Address]:
    """Every address named, once each, in order."""
    found: list[Address] = []
    for item in [farms] if isinstance(farms, str | os.PathLike) else farms:
        text = os.fspath(item)
        if os.path.isfile(text) or "/" in text or text.endswith(".txt"):
            found += _read_list(Path(text))
        else:
            found += map(parse, text.split(","))
    if not found:
        raise EnvfarmError("No farm is named. Give HOST[:PORT], or a file with one on each line.")
    return list(dict.fromkeys(found))


def _read_list(path: Path) -> list[Address]:
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise EnvfarmError(f"{path} is over 1 MB, too large for a farm list.")
        lines = path.read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise EnvfarmError(f"Cannot read the farm list {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise EnvfarmError(f"The farm list {path} is not UTF-8 text. Save it as UTF-8.") from None
    found = []
    for number, line in enumerate(lines, 1):
        entries = re.split("[,;]", line.partition("#")[0])
        try:
            found += [parse(entry) for entry in entries if entry.strip()]
        except EnvfarmError as error:
            raise EnvfarmError(f"{path}, line {number}: {error}") from None
    return found
