"""Trained agents that come with the project. `zoo:NAME` stands for one, or for its recipe.

Each has a folder, named by its task's id and any variant. It holds the agent, the recipe, and a
card of its figures.
"""

import os
from pathlib import Path

from competitor.errors import CompetitorError

PREFIX = "zoo:"
AGENT, RECIPE, CARD = "best.agent", "recipe.toml", "card.json"

_HOME = Path(__file__).parent


def names() -> list[str]:
    return sorted(file.parent.name for file in _HOME.glob(f"*/{AGENT}"))


def locate(source: str | os.PathLike[str], part: str = AGENT) -> Path:
    """That file of `zoo:NAME`. Any other source is a path already, as is one that exists."""
    text = os.fspath(source)
    if not text.lower().startswith(PREFIX) or os.path.exists(text):
        return Path(text)
    for name in names():
        if name.lower() == text[len(PREFIX) :].lower():
            return _HOME / name / part
    known = " or ".join(PREFIX + name for name in names())
    raise CompetitorError(f"The zoo has no agent {text[len(PREFIX) :]!r:.80}. Use {known}.")
