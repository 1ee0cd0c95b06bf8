"""What a target is given, and what it must do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from competitor.figures import short
from competitor.runs.agent import Agent
from competitor.runs.choice import Choice
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile
from submissions.playing.venue import Venue, seed_range


@dataclass(frozen=True)
class Entry:
    """An agent on its way to a competition, with the options of `competitor submit`."""

    agent: Agent
    source: Path
    choice: Callable[[], Choice]  # raises for an agent file whose env only the user may name
    to: str = field(repr=False)  # it may hold a password
    token: str | None = field(repr=False)
    task: str | None  # the grader's name for it
    phase: int
    email: str | None
    timeout: float
    seed: int
    episodes: int | None
    farm: Farms | None
    key_file: KeyFile
    allow_mismatch: bool
    say: Callable[[str], None]  # hides the token
    year: int | None = None  # of the grader, if the user gave it
    env: str | None = None  # to play in place of the agent's own

    def venue(self) -> Venue:
        """The agent's env on this machine or the farm, which the agent is known to fit."""
        return Venue.of(self.choice(), self.farm, self.key_file, self.allow_mismatch)

    def seeds(self, usual: int) -> range:
        return seed_range(self.seed, self.episodes or usual)

    def try_out(self) -> None:
        """The least check: the agent plays its own env to the end."""
        with self.venue() as venue:
            episodes = venue.play(self.agent, self.seeds(1))
        returns = ", ".join(f"{short(episode.reward)}" for episode in episodes.values())
        self.say(f"The agent plays {venue.task.id} here, and scores {returns}.")


class Target(Protocol):
    """A competition. Install one under the entry-point group `competitor.targets`.

    The entry point's name is the word after `--to`, or the scheme of the URL there.
    """

    token_variable: ClassVar[str]  # the environment variable that holds its token

    def __init__(self, entry: Entry) -> None: ...

    def check(self) -> None:
        """Raise `CompetitorError` for all that can be found without spending an attempt."""

    def send(self, folder: Path) -> dict[str, Any]:
        """Spend the attempt, and keep its files in `folder`. The result goes in the record."""
