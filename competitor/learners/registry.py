"""Each `--algo`: its learner, its settings, and what the one loop must know of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from competitor.learners.choice_settings import (
    DistralSettings,
    DQNSettings,
    PGSettings,
    SoftQSettings,
)
from competitor.learners.ddpg.settings import CLASSIC, DDPGSettings
from competitor.learners.settings import LearnerSettings

_NOISE = ("noise", "noise_correlation", "parameter_noise_share")


@dataclass(frozen=True)
class Algorithm:
    learner: str  # `module:Class` within this package, imported late because it needs torch
    settings: type[LearnerSettings]
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of the run's settings too
    exploration: str = "actions"  # a kind in `competitor.rollout.actors`
    values: str | None = "critic"  # the part of a member whose outputs are returns
    unit_rewards: bool = True  # it learns rewards brought to about unit size
    unused: tuple[str, ...] = ()  # run settings that mean nothing to it

    @property
    def chooses(self) -> bool:
        """Whether its network scores each choice, and so needs discrete actions."""
        return self.exploration != "actions"

    def load(self) -> Any:
        module, _, name = self.learner.partition(":")
        return getattr(import_module(f"competitor.learners.{module}.update"), name)


_Q = {
    "discount": 0.99,
    "warmup": 500,
    "updates_per_step": 0.5,
    "run_ahead": 1,
    "vote": "mean",
    "layer_norm": False,
}
_BY_VALUE: dict[str, Any] = {"values": "actor", "unit_rewards": False, "unused": _NOISE}

ALGORITHMS = {
    "ddpg": Algorithm("ddpg:DDPG", DDPGSettings),
    "classic-ddpg": Algorithm(
        "ddpg:DDPG", DDPGSettings, CLASSIC | {"recency": 0, "centre_rewards": False, "averaging": 0}
    ),
    "dqn": Algorithm("dqn:DQN", DQNSettings, _Q | {"n_step": 3}, "epsilon", **_BY_VALUE),
    "soft-q": Algorithm("soft_q:SoftQ", SoftQSettings, _Q | {"n_step": 3}, "sampled", **_BY_VALUE),
    "distral": Algorithm(
        "distral:Distral",
        DistralSettings,
        _Q | {"normaliser_steps": 0},
        "sampled",
        values=None,
        unit_rewards=False,
        unused=_NOISE,
    ),
    "pg": Algorithm(
        "pg:PolicyGradient",
        PGSettings,
        _Q | {"warmup": 0, "updates_per_step": 0.004, "actor_lr": 3e-3, "critic_lr": 3e-3},
        "sampled",
        values=None,
        unused=(*_NOISE, "noiseless_share", "recency", "heads", "mirror"),
    ),
}
