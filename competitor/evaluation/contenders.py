"""From WHO, as a user writes it, to someone who can play a game; and how games came out."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from competitor import zoo
from competitor.errors import AgentError
from competitor.rollout.foreign import MOST_BYTES
from competitor.rollout.messages import Request
from competitor.rollout.opponents import ONNX, Cast, Opponent
from competitor.runs.agent import Agent
from competitor.runs.choice import load_whole
from envfarm.client.lease import LeasedEnv
from envfarm.commandline import printable
from envfarm.envs.ids import PLAYER
from envfarm.envs.scripted import IDLE, RANDOM

Who = str | os.PathLike[str] | Agent


def is_onnx(who: str) -> bool:
    return who.lower().endswith(".onnx") and not os.path.isdir(who)


def read_onnx(path: str) -> bytes:
    try:
        if os.path.getsize(path) > MOST_BYTES:
            raise AgentError(f"{path} is over {MOST_BYTES >> 20} MB. Use a smaller policy.")
        return Path(path).read_bytes()
    except OSError as error:
        raise AgentError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def source_of(who: Who, home: str = "") -> Path | None:
    """Where a run or an agent of ours lies, if it names one."""
    if isinstance(who, Agent):
        return None
    text = os.fspath(who)
    if text.lower() in (RANDOM, IDLE) or is_onnx(text):
        return None
    path = Path(home, os.path.expanduser(zoo.locate(text)))
    return path if path.exists() or os.sep in text or text.endswith(".agent") else None


def contender(who: Who, home: str = "") -> Opponent:
    """A run, an agent file, zoo:NAME, FILE.onnx, or the name of a script on the farm."""
    if isinstance(who, Agent):
        return Opponent.agent(str(who), who.pipeline, who.policy, who.task.args.get(PLAYER))
    name = os.fspath(who)
    if is_onnx(name):
        model = read_onnx(os.path.join(home, os.path.expanduser(name)))
        return Opponent(name, ONNX, arrays={"model": np.frombuffer(model, np.uint8)})
    if path := source_of(who, home):
        agent = load_whole(path)
        return Opponent.agent(name, agent.pipeline, agent.policy, agent.task.args.get(PLAYER))
    return Opponent(name.lower() if name.lower() in (RANDOM, IDLE) else name)


def seats_against(opponent: Opponent, env: LeasedEnv) -> list[int]:
    """Those that the env's own player can then take."""
    if not env.game:
        raise AgentError(f"{env.env_id} is no game of two players, so it takes no opponent.")
    found = sorted(1 - place for place in opponent.places(env.game))
    if (ours := env.game["place"]) is None:
        return found
    if ours not in found:
        name = env.game["sides"][ours]["name"]
        raise AgentError(f"{opponent.name} can only play {name}, as we do. Give another --player.")
    return [0, 1]  # since the seed no longer chooses


def seeds_for(places: list[int], first: int, count: int) -> range:
    """Which take those seats in turn."""
    if len(places) == 2:
        return range(first, first + count)
    first += (places[0] - first) % 2
    return range(first, first + 2 * count, 2)


def seat(env: LeasedEnv, cast: Cast, frame_limit: int | None = None) -> None:
    """For the lease's own `reset` and `step`."""
    new = tuple(one for one in cast if one)
    env.run(
        "rollout", Request(0, opponents=new, cast=cast).to_data() | {"frame_limit": frame_limit}
    )


class Results(NamedTuple):
    wins: int
    losses: int
    draws: int

    @classmethod
    def of(cls, outcomes: Iterable[int]) -> "Results":
        each = list(outcomes)
        return cls(each.count(1), each.count(-1), each.count(0))

    @property
    def points(self) -> float:
        return self.wins + self.draws / 2

    def __str__(self) -> str:
        return f"won {self.wins}, lost {self.losses}, drew {self.draws}"


def results(games: Iterable[tuple[str, int]]) -> dict[str, Any]:
    """Of (role, outcome) pairs. The win rate leaves draws out; its interval is Wilson's, 95%."""
    from scipy import stats  # which is slow to import

    games = list(games)
    total = Results.of(outcome for _, outcome in games)
    rate, interval = 0.5, [0.0, 1.0]
    if decided := total.wins + total.losses:
        rate = total.wins / decided
        bounds = stats.binomtest(total.wins, decided).proportion_ci(method="wilson")
        interval = [min(float(bounds.low), rate), max(float(bounds.high), rate)]
    roles = {
        role: Results.of(outcome for own, outcome in games if own == role)._asdict()
        for role in sorted({role for role, _ in games})
    }
    return total._asdict() | {"win_rate": rate, "interval": interval, "roles": roles}


def written(found: dict[str, Any]) -> str:
    """What `results` gave, as lines."""
    low, high = found["interval"]
    lines = [str(Results(*(found[name] for name in Results._fields)))]
    if found["wins"] or found["losses"]:
        lines[0] += f": a win rate of {found['win_rate']:.0%}, 95% interval {low:.0%} to {high:.0%}"
    if len(found["roles"]) > 1:
        lines += [f"as {role}: {Results(**own)}" for role, own in found["roles"].items()]
    return "\n".join(f"  {printable(line)}" for line in lines)
