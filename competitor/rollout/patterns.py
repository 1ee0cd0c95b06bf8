"""Finds features by the patterns that users write."""

import difflib
import re
from collections.abc import Sequence

from competitor.errors import SettingsError


def matching(option: str, pattern: str, names: Sequence[str], what: str = "feature") -> list[int]:
    """A pattern names a feature, or all below a path such as `body_pos.pelvis`. `*` is any text."""
    pieces = pattern.strip().lower().split("*")
    found = [i for i, name in enumerate(names) if _matches(pieces, name.lower())]
    if not found:  # a value may always be given by its place
        kind = "action" if pieces[0].startswith("action") else "observation"
        found = [i for i in range(len(names)) if _matches(pieces, f"{kind}[{i}]")]
    if not found:
        paths = {path for name in names for path in _paths(name)}
        near = difflib.get_close_matches(pattern, paths, n=1)
        hint = f"Did you mean {near[0]}? " if near else ""
        raise SettingsError(
            f"{option} {pattern!r} matches no {what}. {hint}`competitor layout` lists them."
        )
    return found


def _paths(name: str) -> list[str]:
    return [name[: edge.start()] for edge in re.finditer(r"[.\[=]|$", name)]


def _matches(pieces: list[str], name: str) -> bool:
    """Not a regular expression, where many stars would take for ever."""
    if len(pieces) == 1:
        return pieces[0] in _paths(name)
    first, *middle, last = pieces
    place = len(first) if name.startswith(first) else -1
    for piece in middle:
        if place >= 0 and (place := name.find(piece, place)) >= 0:
            place += len(piece)
    return place >= 0 and any(
        len(p) - len(last) >= place and p.endswith(last) for p in _paths(name)
    )
