"""How a learner is declared. This needs no torch, so that `--help` and `status` stay quick."""

import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from competitor.learners.settings import LearnerSettings

CROWD = 16  # workers, from which a learner is steadied
NOISE = ("noise", "noise_correlation", "parameter_noise_share")  # unused by those that choose
CHOOSING = {  # the defaults that suit them
    "discount": 0.99,
    "warmup": 500,
    "updates_per_step": 0.5,
    "run_ahead": 1,
    "vote": "mean",
    "layer_norm": False,
}


class Situation(NamedTuple):
    """A new run on continuous actions."""

    actions: int
    decisions: float  # in the longest episode; 0 if the env declares no limit
    steps: int  # in the run
    given: Collection[str]  # the settings that its user chose
    workers: int = 0  # that it starts with on farms
    finer: float = 1  # times as many decisions as the env's preset would make
    rate: float = 0  # frames in a second, as the env states it


@dataclass(frozen=True)
class Algorithm:
    """An `--algo`: all that the rest of the program knows of it."""

    learner: Any  # a `Learner` class, or its `module:Class`, to be imported when a run needs it
    settings: type[LearnerSettings]
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of the run's settings too
    _: KW_ONLY
    chooses: bool = False  # its actor scores each discrete action, and does not propose one
    shares: bool = False  # it has a network for each of several tasks, and one that they share
    values: str | None = "critic"  # the network whose outputs are returns
    unit_rewards: bool = True  # it learns rewards brought to about unit size
    between: bool = False  # it needs the steps within an n-step return
    unused: tuple[str, ...] = ()  # run settings that mean nothing to it
    lead: float = 2  # the least `run_ahead` that a run chooses by itself
    rank: int = 100  # of those that suit an env, the lowest is its default
    claims: Callable[[Situation], bool] | None = None  # where it is the default, whatever its rank
    suits: Callable[[Situation], Mapping[str, Any]] | None = (
        None  # defaults that depend on the task
    )

    def load(self) -> Any:
        return pkgutil.resolve_name(self.learner) if isinstance(self.learner, str) else self.learner
