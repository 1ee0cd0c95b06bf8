"""Farm lists: a host, an optional port and an optional capacity on each line."""

import codecs
import csv
import os
import re
import threading
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from envfarm.errors import EnvfarmError
from envfarm.limits import MAX_CAPACITY
from envfarm.net import address
from envfarm.net.address import DEFAULT_PORT, Address, Farms

MAX_BYTES = 1 << 20
MAX_FARMS = 4096
_FIRST_FREE_PORT = 1024  # lower ports need root, so a lower number is not taken for one

SETTLE_SECONDS = 0.2  # that a file must stand still before it may take a farm away
EMPTY_SECONDS = 5.0  # that it must stay empty, as it is while an editor or a `>` writes it

# What a heading may call each column. The host's is the first of its three kinds that is there.
_COLUMNS = {
    "host": r"hosts?|ips?|fqdn|(machine|node|server|computer|farm)s"
    r"|(ssh )?(host|machine|node|server|computer|farm|ip(v[46])?)? ?(addr(ess(es)?)?|ip|host)"
    r"|(host|machine|node|server|computer|farm) ?names?",
    "host?": "machine|node|server|computer|farm",  # which a real host may be called too
    "name": "names?",
    "capacity": r"((max|total|n|no|num|number)( of)? ?)?"
    r"(capacity|slots|(cpu )?cores?|v?cpus?|workers)( count)?",
    "port": "port( number)?",
}
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|count)(:(?![0-9])|\s|$)", re.IGNORECASE)
_NUMBER = re.compile(r".*=.*|[-+]?[0-9]+(\.[0-9]*)?")
_MARKS = "[,;|\t]"
_LOGIN = re.compile(r"(?:(?P<user>\w[\w.-]*)@)?(?P<place>.*)")


class Entry(NamedTuple):
    address: Address
    capacity: int | None  # what `up` starts there, and the most that one client takes
    login: str  # what ssh is given: `[USER@]HOST`, as it is spelt


class FarmList:
    """Addresses and list files. A file is read again whenever it has changed.

    Once it is in use, a file that cannot be read keeps its last good entries, and sets `trouble`.
    One that is caught while it is being written takes no farm away.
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
        self._emptied: float | None = None
        self._entries = self._parse(self._contents)
        if not self._entries:
            raise EnvfarmError(
                "No farm is named. Give HOST[:PORT], or a file with one on each line."
            )

    def entries(self) -> dict[Address, Entry]:
        """Each farm once, in order."""
        with self._lock:
            try:
                self._refresh()
            except EnvfarmError as error:
                self.trouble = str(error)
            return self._entries

    def _refresh(self) -> None:
        contents = self._read()
        if any(self._contents[path] and not text for path, text in contents.items()):
            self._emptied = self._emptied or time.monotonic()
            if time.monotonic() < self._emptied + EMPTY_SECONDS:
                return
        self._emptied = None
        if contents == self._contents and not self.trouble:
            return
        entries = self._parse(contents)
        if not self._entries.items() <= entries.items():
            time.sleep(SETTLE_SECONDS)
            if self._read() != contents:
                return
        self._contents, self._entries, self.trouble = contents, entries, ""

    def _read(self) -> dict[Path, str]:
        return {source: _text(source) for source in self._sources if isinstance(source, Path)}

    def _parse(self, contents: dict[Path, str]) -> dict[Address, Entry]:
        found: dict[Address, Entry] = {}
        for source in self._sources:
            if isinstance(source, Path):
                _add_lines(found, source, contents[source])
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


@contextmanager
def _at(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except (EnvfarmError, csv.Error) as error:
        raise EnvfarmError(f"{path}, line {number}: {error}") from None


def _add_lines(found: dict[Address, Entry], path: Path, text: str) -> None:
    lines = [
        (number, line)
        for number, line in enumerate(re.split(r"\r\n?|\n", re.sub("['\ufeff\u200b]", "", text)), 1)
        if re.search(r"\w", line.partition("#")[0])
    ]
    first = next((index for index, (_, line) in enumerate(lines) if _heading(line)), None)
    for number, line in lines[: first or 0]:
        with _at(path, number):
            if _names_farms(line):
                raise EnvfarmError(
                    "this is above the heading. Move it below if it is a farm, "
                    "or else start it with #."
                )
    if first is None and len(lines) > 1 and _may_head(lines[0][1], lines[1][1]):
        raise EnvfarmError(
            f"{path}, line {lines[0][0]}: this may be a heading or a host. Call the hosts' column "
            f"`host` if it is a heading, or else add the port, as in HOST:{DEFAULT_PORT}."
        )
    columns: list[str] = []
    mark, rest = "", iter(lines[first:])
    for number, line in rest:
        with _at(path, number):
            if heading := _heading(line):
                columns, mark = heading
                continue
            cells = _cells(line) if all(columns) else _row(line, mark, rest)
            if not _TOTAL.match(next(filter(None, cells), "")):
                for entry in _entries(_in_order(cells, columns)):
                    _add(found, entry)


def _cells(line: str) -> list[str]:
    line = line.replace('"', "").partition("#")[0]
    line = "=".join(part.strip(" ") for part in line.split("="))
    return [cell.strip() for cell in re.split(_MARKS, line)]


def _row(line: str, mark: str, rest: Iterator[tuple[int, str]]) -> list[str]:
    """The cells of a table with notes, which may hold anything. Quoted ones may take more lines."""

    def lines() -> Iterator[str]:
        yield line.strip(" ") + "\n"
        yield from (further + "\n" for _, further in rest)
        raise EnvfarmError("a quotation mark is never closed. Remove it.")

    return [c.strip() for c in next(csv.reader(lines(), delimiter=mark, skipinitialspace=True))]


def _kind(cell: str) -> str:
    name = re.split(r"\(|\[?:port", cell[:100].lower())[0]
    words = " ".join(re.findall(r"[^\W_]+", name)) if "." not in name.rstrip(". ") else ""
    return next((kind for kind, form in _COLUMNS.items() if re.fullmatch(form, words)), "")


def _heading(line: str) -> tuple[list[str], str] | None:
    """If the line is a heading: its columns, with those that we ignore unnamed, and their mark."""
    line = re.sub(r'(?<=[,;|\t"]) ?# ?(of )?(?=cores|cpus|slots|workers)', "", line.lower())
    cells, mark = _cells(line), max(",;|\t", key=line.count)
    if len(cells) == 1 and not _kind(cells[0]):
        cells, mark = cells[0].split(), " "
    if any(map(_NUMBER.fullmatch, cells)):
        return None
    kinds = [_kind(cell) for cell in cells]
    host = next((kind for kind in ("host", "host?", "name") if kind in kinds), None)
    known = {"capacity", "port"} & set(kinds)
    if not host or (not known and (host == "host?" or mark == " ")):
        return None
    places = {kinds.index(host): "host"} | {kinds.index(kind): kind for kind in known}
    return [places.get(place, "") for place in range(len(cells))], mark


def _names_farms(line: str) -> bool:
    with suppress(EnvfarmError):
        return bool(_entries(_cells(line)))
    return False


def _may_head(first: str, second: str) -> bool:
    """Whether a first line of bare words reads as the names of columns, in any language."""
    names, cells = _cells(first), _cells(second)
    if not all(re.fullmatch(r"[^\W\d]*", name) for name in names) or "localhost" in names:
        return False
    over_numbers = any(n and _NUMBER.fullmatch(c) for n, c in zip(names, cells, strict=False))
    return over_numbers or any(map(_kind, names))


def _in_order(cells: list[str], columns: list[str]) -> list[str]:
    """A row under a heading, with its host first, its numbers named, and nothing else."""
    if all(columns) and not 1 < len(cells) <= len(columns):
        return cells
    row = {}
    for name, cell in zip(columns, cells, strict=False):
        if name:
            row[name], comment, _ = (part.strip() for part in cell.partition("#"))
            if comment:
                break
    else:
        if columns[-1] and any(cells[len(columns) :]):
            raise EnvfarmError("there are more cells than columns. Put the notes in quotes.")
    host, numbers = row.pop("host", ""), [(name, cell) for name, cell in row.items() if cell]
    if numbers and not host:
        raise EnvfarmError("the host is missing. Fill it in, or start the line with #.")
    named = (cell if "=" in cell else f"{name}={cell}" for name, cell in numbers)
    return [] if _TOTAL.match(host) else [host, *named]


def _entries(cells: list[str]) -> list[Entry]:
    """Several hosts may share a line if commas part them, each followed by its numbers."""
    hosts: list[list[str]] = []
    for words in filter(None, map(str.split, cells)):
        if hosts and _NUMBER.fullmatch(words[0]):
            hosts[-1] += words
        else:
            hosts.append(words)
    for words in hosts[1:]:
        if _may_be_a_note(words, hosts[0]):
            raise EnvfarmError(
                f"{words[0][:80]!r} may be a host or a note. Give a host a line of its own, "
                "and start a note with #."
            )
    return [_entry(host, _named(numbers)) for host, *numbers in hosts]


def _may_be_a_note(words: list[str], first: list[str]) -> bool:
    """Whether a later cell is a bare name, where the line's first host has numbers."""
    if len(words) > 1 or words == ["localhost"] or re.search("[.:@]", words[0]):
        return False
    return len(first) > 1 or bool(re.search(r"\d", first[0]) and not re.search(r"\d", words[0]))


def _named(words: list[str]) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for word in words:
        key, _, digits = word.lower().removesuffix(".0").rpartition("=")
        value = int(digits) if re.fullmatch("[0-9]{1,5}", digits) else 0
        name = _kind(key) if key else "port" if value >= _FIRST_FREE_PORT else "capacity"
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
