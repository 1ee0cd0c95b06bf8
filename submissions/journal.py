"""Files that only grow, a JSON object to a line: scores, transcripts, records of submissions."""

import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from competitor.errors import CompetitorError
from competitor.storage import MAX_JSON_BYTES, Damaged

VERSION = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Journal:
    """Each line is one write, so several processes can add to a file, and a kill loses none."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        self._seal = {"format": f"competitor {kind}", "version": VERSION}
        try:
            self.file = open(path, "a+b", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise CompetitorError(
                f"Cannot write {path}: {error.strerror}. Use a folder that you can write to."
            ) from None

    def add(self, entry: dict[str, Any]) -> None:
        line = json.dumps(self._seal | {"time": now()} | entry).encode() + b"\n"
        size = os.fstat(self.file.fileno()).st_size
        torn = size > 0 and os.pread(self.file.fileno(), 1, size - 1) != b"\n"  # by a full disk
        data = b"\n" * torn + line
        while data:  # a disk that fills takes a part, and refuses only the rest
            data = data[self.file.write(data) :]

    def entries(self) -> Iterator[dict[str, Any]]:
        """Passes over blank lines, and lines of ours that were cut short."""
        start = json.dumps(self._seal).removesuffix("}") + ","
        with open(self.path, encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_JSON_BYTES), ""), 1):
                if not (line := line.strip()).startswith(start[: len(line)]):
                    raise Damaged(
                        f"line {number} is not {self._seal['format']} of version {VERSION}"
                    )
                try:
                    yield json.loads(line)
                except (json.JSONDecodeError, RecursionError):
                    continue

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
