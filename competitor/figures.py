"""What episodes are measured by, and scores as people read them."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from competitor.errors import SettingsError
from competitor.settings import shown, text

RETURN = "return"
RATING = "rating"  # which only a game's validation has
PLAIN = (RETURN, "success", "fell", "length")  # which every episode has
KINDS = ("info.", "last.", "shape.")  # how the names of all others begin

Figures = Mapping[str, float]


def read_name(flag: str, value: Any) -> str:
    """A figure's, with `-` before it where lower is better."""
    name = text(flag, value).strip()
    if name.lower().removeprefix("-") in PLAIN or name.lower() == RATING:
        return name.lower()
    if not name.removeprefix("-").startswith(KINDS):
        raise SettingsError(
            f"{flag} must be {', '.join(PLAIN)}, info.KEY (an episode's sum), last.KEY (its last "
            f"value), shape.TERM or, in a game, {RATING}; not {shown(value)}."
        )
    return name


def score(figures: Figures, by: str) -> float | None:
    """Higher is better."""
    value = figures.get(by.removeprefix("-"))
    return 0.0 - value if value is not None and by.startswith("-") else value


def means(episodes: Sequence[Figures]) -> dict[str, float]:
    """Of each figure, over those that have it."""
    names = dict.fromkeys(name for figures in episodes for name in figures)
    return {n: statistics.fmean(one[n] for one in episodes if n in one) for n in names}


def of_kind(kind: str, figures: Figures) -> dict[str, float]:
    return {n.removeprefix(kind): value for n, value in figures.items() if n.startswith(kind)}


def short(score: float) -> str:
    """One decimal, or three significant digits where that would show fewer."""
    return f"{score:.1f}" if abs(score) >= 10 or not score else f"{score:#.3g}"
