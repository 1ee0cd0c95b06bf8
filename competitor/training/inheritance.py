"""`--init-from`: a new run starts from an old agent's weights, and perhaps its run's memory."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from competitor.errors import SettingsError
from competitor.policy.agent import Agent
from competitor.policy.network import depth
from competitor.settings import flag
from competitor.training.choice import load
from competitor.training.recovery import recover
from competitor.training.run import Run

if TYPE_CHECKING:
    from competitor.training.learning import Learning


def settings_of(source: str, with_memory: bool, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the old weights dictate or suggest. `given` ones must not clash with them."""
    if with_memory and not os.path.isdir(source):
        raise SettingsError(f"--init-memory needs a run, and {source} is not one. Leave it out.")
    agent = load(source)
    actor = agent.policy.members[-1].actor
    fixed = {
        "hidden": actor["bias0"].shape[-1],
        "layers": depth(actor) - 1,
        "layer_norm": "gain0" in actor,
        "window_length": agent.pipeline.window,
    }
    skip = {"action_repeat": agent.pipeline.skip}
    for name, value in (fixed | skip if with_memory else fixed).items():
        if given.get(name, value) != value:
            raise SettingsError(
                f"{flag(name)} must be {value} to start from {source}, not {given[name]}. "
                "Leave it out."
            )
    for name in given.keys() & {"keep", "drop", "relative", "differences", "action_range"}:
        old = Run(source).config.values()[name] if os.path.isdir(source) else None
        if given[name] != old:
            raise SettingsError(f"{flag(name)} comes with the weights of {source}. Leave it out.")
    return fixed | skip


def inherit(learning: "Learning", origin: Mapping[str, Any]) -> None:
    agent: Agent = load(origin["source"])
    members = agent.policy.members
    newest_first = [m for m in reversed(members) if _shapes(m.actor) == _shapes(members[-1].actor)]
    learning.inherit(newest_first)
    if origin["memory"]:
        recover(Run(origin["source"]), learning.memory)


def _shapes(weights: Mapping[str, Any]) -> dict[str, Any]:
    return {name: array.shape for name, array in weights.items()}
