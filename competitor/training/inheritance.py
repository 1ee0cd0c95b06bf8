"""`--init-from`: a new run starts from an old agent's weights, and perhaps its run's memory."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from competitor.design.combinations import first_algorithm
from competitor.errors import SettingsError
from competitor.evaluation.contenders import read_onnx
from competitor.learners import registry
from competitor.policy.task import Task
from competitor.rollout.foreign import Foreign
from competitor.runs.agent import Agent
from competitor.runs.choice import load_whole
from competitor.runs.recovery import recover
from competitor.runs.run import Run
from competitor.settings import flag
from competitor.training.plain import layers_of
from envfarm.envs.ids import PLAYER

if TYPE_CHECKING:
    from competitor.learners.heads import Heads

# For an actor whose critic is new. A shorter horizon would trade its gait for a lunge.
GENTLE = {"actor_lr": 1e-4, "discount": 0.99, "n_step": 3}
STUDENT_WIDTH = 256


def _check_memory(source: str, wanted: bool) -> None:
    if wanted and not os.path.isdir(source):
        raise SettingsError(f"--init-memory needs a run, and {source} is not one. Leave it out.")


def settings_of(source: str, with_memory: bool, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the old weights dictate or suggest. `given` ones must not clash with them."""
    _check_memory(source, with_memory)
    agent = load_whole(source)
    newest, pixels = agent.policy.members[-1], agent.pipeline.pixels
    actor = newest.actor.spec
    old = Run(source).config.values() if os.path.isdir(source) else {}
    fixed = {
        "hidden": actor.sizes[1],
        "layers": len(actor.layers) - 1,
        "layer_norm": actor.layer_norm,
        "window_length": agent.pipeline.window,
        "pixels": pixels and pixels.side,
        **({"grey": pixels.grey, "pixel_differences": pixels.differences} if pixels else {}),
    }
    skip: dict[str, Any] = {"action_repeat": agent.pipeline.skip}
    if with_memory:  # whose rewards are stored
        current = Run(source).current.run
        skip |= {"shape": current.shape, "shaper": current.shaper}
    if with_memory and given.get("hindsight", "none") != "none":  # whose goals are in the memory
        skip |= {name: old.get(name) for name in ("hindsight", "hindsight_goals")}
    for name, value in (fixed | skip if with_memory else fixed).items():
        if given.get(name, value) != value:
            raise SettingsError(
                f"{flag(name)} must be {value} to start from {source}, not {given[name]}. "
                "Leave it out."
            )
    for name in given.keys() & {
        "keep",
        "drop",
        "relative",
        "heading",
        "differences",
        "earlier",
        "action_range",
        "group",
    }:
        if given[name] != old.get(name):
            raise SettingsError(f"{flag(name)} comes with the weights of {source}. Leave it out.")
    kind = bool(newest.choice), bool(newest.shared)
    kin = [name for name, one in registry.built_in().items() if (one.chooses, one.shares) == kind]
    plain = [name for name in kin if not registry.find(name).claims]
    keeps = "algo" in old and (newest.choice or old["algo"] not in plain)
    # A file does not name its learner, but a batch-normed critic is stored without LayerNorm.
    normed = not old and newest.critic and actor.layer_norm and not newest.critic.spec.layer_norm
    likely = [name for name in kin if normed and name not in plain] or kin
    algo = given.get("algo", old["algo"] if keeps else likely[0])
    if keeps and "algo" not in given and algo not in (*registry.built_in(), *registry.installed()):
        raise SettingsError(
            f"{source} was trained by --algo {algo}, which is not installed. Install it, or go on "
            f"with --algo {' or '.join(kin)}."
        )
    if ((algorithm := registry.find(algo)).chooses, algorithm.shares) != kind:
        raise SettingsError(
            f"The networks of {source} do not suit --algo {algo}. Use {' or '.join(kin)}."
        )
    if newest.critic and not newest.choice:
        width = newest.critic.spec.sizes[1]
        if given.get("critic_hidden") not in (None, width):
            raise SettingsError(
                f"--critic-hidden comes with the weights of {source}. Leave it out."
            )
        if width != fixed["hidden"] or "critic_hidden" in algorithm.settings.names():
            fixed["critic_hidden"] = width
    return fixed | skip | {"algo": algo}


def settings_for_graph(source: str, with_memory: bool, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those under which an ONNX policy loses least. Any that were `given` win."""
    _check_memory(source, with_memory)
    algo = given.get("algo") or first_algorithm(chooses=False)
    if registry.find(algo).chooses:
        raise SettingsError(f"--algo {algo} has no actor to start from {source}. Leave it out.")
    found = {"algo": algo, "action_repeat": 1, "pixels": None, **GENTLE}
    found |= dict.fromkeys(("keep", "drop", "relative", "heading", "group"), ())  # as presets have
    if layers := layers_of(Foreign(read_onnx(source), source)):
        shape = {"hidden": layers[0][1].size, "layers": len(layers) - 1, "layer_norm": False}
        if all(given.get(name, value) == value for name, value in shape.items()):
            return found | shape
    return found | {"hidden": STUDENT_WIDTH}


def agent_of(source: str, task: Task) -> Agent:
    """For the run's one seat, if it has only one."""
    agent = load_whole(source)
    return agent.seat(task.args[PLAYER]) if PLAYER in task.args and agent.players else agent


def inherit(heads: "Heads", origin: Mapping[str, Any], task: Task) -> None:
    members = agent_of(origin["source"], task).policy.members
    heads.inherit([m for m in reversed(members) if m.actor.spec == members[-1].actor.spec])
    if origin["memory"]:
        recover(Run(origin["source"]), heads.memory.ring)
