"""Farm lists: a host, an optional port and an optional capacity on each line."""

import codecs
import os
import re
import threading
import unicodedata
from pathlib import Path
from typing import NamedTuple

from envfarm.errors import EnvfarmError
from envfarm.limits import MAX_CAPACITY
from envfarm.net import address
from envfarm.net.address import DEFAULT_PORT, Address, Farms

MAX_BYTES = 1 << 20
MAX_FARMS = 4096
_FIRST_FREE_PORT = 1024  # lower ports need root, so a lower number is not taken for one

_COLUMNS = {
    **dict.fromkeys(("host", "hostname", "machine", "node", "address", "ip"), "host"),
    **dict.fromkeys(("capacity", "slots", "cores", "cpus", "workers"), "capacity"),
    "port": "port",
}
_LOGIN = re.compile(r"(?:(?P<user>\w[\w.-]*)@)?(?P<place>.*)")


class Entry(NamedTuple):
    address: Address
    capacity: int | None  # what `up` starts there, and the most that one client takes
    login: str  # what ssh is given: `[USER@]HOST`, as it is spelt


class FarmList:
    """Addresses and list files. A file is read again whenever it has changed.

    Once it is in use, a file that cannot be read keeps its last good entries, and sets `trouble`.
    """

    def __init__(self, farms: Farms) -> None:
        self.trouble = ""
        self._lock = threading.Lock()
        self._sources: list[Path | Entry] = []
        for item in [farms] if isinstance(farms, str | os.PathLike) else farms:
            text = os.fspath(item)
            if os.path.isfile(text) or "/" in text or text.endswith(".txt"):
                self._sources.append(Path(text).absolute())
            else:
                self._sources += [_entry(word, {}) for word in text.split(",")]
        self._contents = self._read()
        self._entries = self._parse()
        if not self._entries:
            raise EnvfarmError(
                "No farm is named. Give HOST[:PORT], or a file with one on each line."
            )

    def entries(self) -> dict[Address, Entry]:
        """Each farm once, in order."""
        with self._lock:
            try:
                if (contents := self._read()) != self._contents or self.trouble:
                    self._contents = contents
                    self._entries, self.trouble = self._parse(), ""
            except EnvfarmError as error:
                self.trouble = str(error)
            return self._entries

    def _read(self) -> dict[Path, str]:
        return {source: _text(source) for source in self._sources if isinstance(source, Path)}

    def _parse(self) -> dict[Address, Entry]:
        found: dict[Address, Entry] = {}
        for source in self._sources:
            if isinstance(source, Path):
                _add_lines(found, source, self._contents[source])
            else:
                _add(found, source)
        return found


def _text(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise EnvfarmError(f"{path} is over 1 MB, too large for a farm list.")
    except OSError as error:
        raise EnvfarmError(f"Cannot read the farm list {path}: {error.strerror}.") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A comment may be in any code page. Elsewhere, what does not decode is a bad address.
    return unicodedata.normalize("NFKC", data.decode("utf-16" if wide else "utf-8-sig", "replace"))


def _add_lines(found: dict[Address, Entry], path: Path, text: str) -> None:
    columns: list[str] = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = re.sub(r"""["'\ufeff\u200b]""", "", line).partition("#")[0]
        line = "=".join(part.strip(" ") for part in line.split("="))
        names = [_COLUMNS.get(word, "") for word in re.findall(r"[^\s,;|]+", line.lower())]
        try:
            lone = not found and line.strip(" \t,;|").lower() in ("host", "hostname")
            if lone or (len(names) > 1 and all(names) and "host" in names):  # a heading
                columns = names
            elif names:
                for entry in _entries(_in_order(re.split("[,;|\t]", line), columns)):
                    _add(found, entry)
        except EnvfarmError as error:
            raise EnvfarmError(f"{path}, line {number}: {error}") from None


def _in_order(cells: list[str], columns: list[str]) -> list[str]:
    """A row that fills the heading's columns, with its host first and its numbers named."""
    if len(cells) != len(columns):
        return cells
    row = {name: cell.strip() for name, cell in zip(columns, cells, strict=True)}
    return [row.pop("host"), *(f"{name}={cell}" for name, cell in row.items() if cell)]


def _entries(cells: list[str]) -> list[Entry]:
    """Several hosts may share a line if commas part them, each followed by its numbers."""
    hosts: list[list[str]] = []
    for words in filter(None, map(str.split, cells)):
        if hosts and re.fullmatch(r".*=.*|[-+]?[0-9]+(\.[0-9]*)?", words[0]):
            hosts[-1] += words
        else:
            hosts.append(words)
    return [_entry(host, _named(numbers)) for host, *numbers in hosts]


def _named(words: list[str]) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for word in words:
        key, _, digits = word.lower().rpartition("=")
        value = int(digits) if re.fullmatch("[0-9]{1,5}", digits) else 0
        name = _COLUMNS.get(key) if key else "port" if value >= _FIRST_FREE_PORT else "capacity"
        if name not in ("port", "capacity") or name in numbers:
            raise EnvfarmError(
                f"{word[:80]!r} is not understood here. Write HOST[:PORT] [CAPACITY]."
            )
        if not 0 < value <= (MAX_CAPACITY if name == "capacity" else 65535):
            raise EnvfarmError(
                f"{word[:80]!r} is neither a capacity, from 1 to {MAX_CAPACITY}, nor a port. "
                "Write HOST[:PORT] [CAPACITY]."
            )
        numbers[name] = value
    return numbers


def _entry(word: str, numbers: dict[str, int]) -> Entry:
    login = _LOGIN.fullmatch(word.strip())
    user, place = (login["user"], login["place"]) if login else (None, word)
    host, port = address.split(place)
    if port and "port" in numbers:
        raise EnvfarmError(
            f"{word} has a port already, and {numbers['port']} is too large for a capacity. "
            f"Write one from 1 to {MAX_CAPACITY}."
        )
    farm = Address(host.lower(), port or numbers.get("port", DEFAULT_PORT))
    return Entry(farm, numbers.get("capacity"), f"{user}@{host}" if user else host)


def _add(found: dict[Address, Entry], entry: Entry) -> None:
    first = found.setdefault(entry.address, entry)
    if first.capacity is None:
        found[entry.address] = first._replace(capacity=entry.capacity)
    elif entry.capacity not in (None, first.capacity):
        raise EnvfarmError(
            f"{entry.address} is listed with the capacities {first.capacity} and "
            f"{entry.capacity}. Keep one."
        )
    if len(found) > MAX_FARMS:
        raise EnvfarmError(f"A list holds at most {MAX_FARMS} farms.")


def resolve(farms: Farms) -> list[Address]:
    """Every address named, once each, in order."""
    return list(FarmList(farms).entries())
