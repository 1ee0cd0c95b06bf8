"""Prints rows as columns."""

from collections.abc import Sequence
from typing import Any

from competitor.figures import short
from envfarm.commandline import printable


def print_columns(heading: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    lines = [[_cell(value) for value in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: Any) -> str:
    return (
        short(value)
        if isinstance(value, float)
        else "-"
        if value is None
        else printable(str(value))
    )
