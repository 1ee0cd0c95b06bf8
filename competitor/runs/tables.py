"""A run's CSV files: of its episodes, its validations, their games, and its checks."""

import codecs
import csv
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from competitor import storage
from competitor.errors import RunError
from competitor.figures import KINDS, PLAIN, RATING
from competitor.runs.run import Run

EPISODES, VALIDATIONS, GAMES = "episodes.csv", "validations.csv", "games.csv"
CHECKS = "checks.csv"

# The first column numbers the rows. Each figure gains a further one when it first appears.
COLUMNS = {
    EPISODES: (
        *("episode", "steps", "seconds", "shaped_return", "real_return"),
        *("length", "noise", "exploration", "end", "farm", "seed", "task"),
    ),
    VALIDATIONS: (
        *("validation", "steps", "seconds", "actor", "ensemble"),
        *("q", "discounted_return", "solved"),
    ),
    GAMES: ("row", "steps", "seconds", "opponent", "wins", "losses", "draws"),
    CHECKS: ("check", "steps", "here", "there"),
}
MOST_COLUMNS = 600
_TEXT = ("exploration", "end", "farm", "opponent")
_TAIL_BYTES = 32 << 20  # more than is written between two saves

Row = dict[str, Any]


def is_figure(name: str) -> bool:
    return name in (*PLAIN, RATING, "stuck") or name.startswith(KINDS)


def read(path: Path) -> list[Row]:
    return sorted(rows(path), key=lambda row: int(row[COLUMNS[path.name][0]]))


def rows(path: Path, wanted: Sequence[str] | None = None) -> Iterator[Row]:
    """Whole rows only, so the run may be live. The file may have been through a spreadsheet."""
    columns = COLUMNS[path.name]
    with storage.reading(path, RunError, "Restore it, or delete it."):
        if not path.exists():
            return
        with path.open("rb") as file:
            wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with path.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace") as text:
            whole = (line.replace("\0", "") for line in text)
            lines = (line for line in whole if line.strip(" ,;\t\n"))
            first = next(lines, "")
            try:
                reader = csv.reader(chain([first], lines), delimiter=max(",;\t", key=first.count))
                names = [n if n.startswith(KINDS) else n.strip().lower() for n in next(reader)]
                wanted = wanted or [*columns, *filter(is_figure, names)]
                places = [(name, names.index(name)) for name in wanted if name in names]
                missing = [name for name in columns if name not in names]
                number = 0 if missing else names.index(columns[0])
                for row in reader:
                    if missing:
                        raise storage.Damaged(f"it has no column {missing[0]}")
                    if len(row) >= len(names):
                        if not row[number].strip().isdecimal():
                            continue  # such as a line of averages
                        yield {name: _value(name, row[place].strip()) for name, place in places}
                    elif next(reader, None):  # or else it is still being written
                        raise storage.Damaged(
                            f"the row that starts with {row[0][:20]!r} lacks columns"
                        )
            except csv.Error as error:
                raise storage.Damaged(error) from None


def _value(column: str, cell: str) -> Any:
    if column in _TEXT:
        return cell
    return int(cell) if cell.isdecimal() else float(cell.replace(",", ".")) if cell else None


class Table:
    """Starts with the first `rows` rows of the file: those that the checkpoint knows of."""

    def __init__(self, run: Run, name: str, rows: int) -> None:
        self.rows = rows
        self.note = ""
        self._path, self._columns = run.folder / name, list(COLUMNS[name])
        self._unwritten: list[Row] = []
        if self._cut_short():
            return
        try:
            kept = [row for row in read(run.path / name) if row[self._columns[0]] <= rows]
        except RunError as error:
            if not error.damage:
                raise
            storage.set_aside(self._path, run.damaged)
            kept, self.note = [], f"{error.damage} Moved it to damaged/, and began another."
        self._columns += self._new_columns(kept)
        storage.replace(self._path, self._text(kept, heading=True))

    def _cut_short(self) -> bool:
        """A file that is as we left it need only lose its end, however long it is."""
        usual, last = self._text([], heading=True).strip(), b"\n%d," % self.rows
        with suppress(FileNotFoundError), self._path.open("r+b") as file:
            heading = file.readline(1 << 17)
            [names] = csv.reader([heading.decode(errors="replace").partition("\r")[0]])
            further = names[len(self._columns) :]
            if (
                not heading.startswith(usual)
                or b"\r" in heading
                or not all(map(is_figure, further))
            ):
                return False
            start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            before, found, after = file.read().rpartition(last)
            row, newline, _ = after.partition(b"\n")
            previous = before.rpartition(b"\n")[2].partition(b",")[0]
            if found and newline and previous == b"%d" % (self.rows - 1):
                file.truncate(start + len(before + last + row + newline))
                self._columns += further
                return True
        return False

    def add(self, row: Mapping[str, Any]) -> None:
        self.rows += 1
        self._unwritten.append({self._columns[0]: self.rows, **row})

    def flush(self, durable: bool = False) -> None:
        if new := self._new_columns(self._unwritten):
            self._widen(new)
        if self._unwritten or durable:
            with open(self._path, "ab") as file:
                file.write(self._text(self._unwritten, heading=not file.tell()))
                file.flush()
                self._unwritten = []
                if durable:
                    os.fsync(file.fileno())

    def _new_columns(self, rows: list[Row]) -> list[str]:
        known, names = set(self._columns), dict.fromkeys(name for row in rows for name in row)
        return [n for n in names if n not in known and is_figure(n)][: MOST_COLUMNS - len(known)]

    def _widen(self, names: list[str]) -> None:
        self._columns += names
        with suppress(FileNotFoundError):
            body = self._path.read_bytes().partition(b"\n")[2]
            wider = body.replace(b"\r\n", b"\n").replace(b"\n", b"," * len(names) + b"\n")
            storage.replace(self._path, self._text([], heading=True) + wider)

    def _text(self, rows: list[Row], heading: bool) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([self._columns] * heading)
        writer.writerows([_cell(row.get(name)) for name in self._columns] for row in rows)
        return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # which a spreadsheet must not take for a formula
        return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value
    return f"{value:.9g}" if isinstance(value, float) else value
