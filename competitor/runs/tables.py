"""A run's CSV files: a row for each episode, and one for each validation."""

import codecs
import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from competitor import storage
from competitor.errors import RunError

EPISODES, VALIDATIONS = "episodes.csv", "validations.csv"

# The first column numbers the rows.
COLUMNS = {
    EPISODES: (
        *("episode", "steps", "seconds", "shaped_return", "real_return"),
        *("length", "noise", "exploration", "end", "farm", "seed", "task"),
    ),
    VALIDATIONS: (
        *("validation", "steps", "seconds", "actor", "ensemble"),
        *("q", "discounted_return", "solved"),
    ),
}
_TEXT = ("exploration", "end", "farm")

Row = dict[str, Any]


def read(path: Path) -> list[Row]:
    """Whole rows only, so the run may be live. The file may have been through a spreadsheet."""
    columns = COLUMNS[path.name]
    with storage.reading(path, RunError, "Restore it, or delete it."):
        data = path.read_bytes() if path.exists() else b""
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if wide else "utf-8-sig", "replace").replace("\0", "")
        lines = [line for line in text.splitlines() if line.strip(" ,;\t")]
        if len(lines) < 2:
            return []
        try:
            heading, *cells = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
        except csv.Error as error:
            raise storage.Damaged(error) from None
        names = [name.strip().lower() for name in heading]
        if missing := [name for name in columns if name not in names]:
            raise storage.Damaged(f"it has no column {missing[0]}")
        if len(cells[-1]) < len(names):  # it is still being written
            cells.pop()
        if short := [row[0] for row in cells if len(row) < len(names)]:
            raise storage.Damaged(f"the row that starts with {short[0][:20]!r} lacks columns")
        places = [(name, names.index(name)) for name in columns]
        rows = [{name: _value(name, row[place].strip()) for name, place in places} for row in cells]
        return sorted(rows, key=lambda row: int(row[columns[0]]))


def _value(column: str, cell: str) -> Any:
    if column in _TEXT:
        return cell
    return int(cell) if cell.isdecimal() else float(cell.replace(",", ".")) if cell else None


class Table:
    """Starts with the first `rows` rows of the file: those that the checkpoint knows of."""

    def __init__(self, path: Path, rows: int, damaged: Path) -> None:
        self.rows = rows
        self.note = ""
        self._path, self._columns = path, COLUMNS[path.name]
        self._unwritten: list[Row] = []
        try:
            kept = [row for row in read(path) if row[self._columns[0]] <= rows]
        except RunError as error:
            if not error.damage:
                raise
            storage.set_aside(path, damaged)
            kept, self.note = [], f"{error.damage} Moved it to {damaged}, and began another."
        storage.replace(path, self._text(kept, heading=True))

    def add(self, row: Mapping[str, Any]) -> None:
        self.rows += 1
        self._unwritten.append({self._columns[0]: self.rows, **row})

    def flush(self, durable: bool = False) -> None:
        if self._unwritten or durable:
            with open(self._path, "ab") as file:
                file.write(self._text(self._unwritten, heading=not file.tell()))
                file.flush()
                self._unwritten = []
                if durable:
                    os.fsync(file.fileno())

    def _text(self, rows: list[Row], heading: bool) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([self._columns] * heading)
        writer.writerows([_cell(row[name]) for name in self._columns] for row in rows)
        return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # which a spreadsheet must not take for a formula
        return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value
    return f"{value:.9g}" if isinstance(value, float) else value
