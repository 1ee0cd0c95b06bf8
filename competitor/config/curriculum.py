"""A curriculum's stages, as the setting `stage` holds them. Stage 0 is the run's own settings."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from competitor.errors import SettingsError
from competitor.settings import number, read_toml, refuse_unknown
from competitor.tagged import tagged, untagged
from envfarm.commandline import excess

MOST_STAGES = 100
SETTINGS = ("shape", "shaper", "action_repeat")  # those of the run that a stage may change
RATES = ("actor_lr", "critic_lr")  # and those of the learner
_WHEN = ("at_step", "at_score", "after")
_KEYS = (*_WHEN, "env_args", "keep_memory", *SETTINGS, *RATES)

Stage = Mapping[str, Any]


def read_stages(flag: str, value: Any) -> tuple[Stage, ...]:
    """From tables, or from the text inside an inline TOML table."""
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) > MOST_STAGES:
        raise SettingsError(f"A curriculum has at most {MOST_STAGES} stages.")
    stages = []
    for place, item in enumerate(items, 1):
        try:
            stages.append(_stage(item))
        except (ValueError, TypeError, AttributeError) as error:
            cause = error if isinstance(error, SettingsError) else f"It cannot be read ({error})."
            raise SettingsError(
                f"Stage {place}: {cause} A stage is a table, such as "
                f"{flag} 'at_step = 50000, env_args = {{difficulty = 1}}'."
            ) from None
    steps = [stage["at_step"] for stage in stages if "at_step" in stage]
    if steps != sorted(set(steps)):
        raise SettingsError(f"The stages begin at the steps {steps}. Put them in rising order.")
    return tuple(stages)


def _stage(item: Any) -> Stage:
    table = read_toml(f"stage = {{{item}}}")["stage"] if isinstance(item, str) else item
    if trouble := excess(table):
        raise ValueError(trouble)
    stage = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if "env_arg" in stage:
        stage["env_args"] = stage.pop("env_arg")
    refuse_unknown(stage, _KEYS, f"A stage takes {', '.join(_KEYS)}.")
    if stage.keys().isdisjoint(_WHEN):
        raise SettingsError("It needs at_step or at_score or after, to say when it begins.")
    kind: type
    for key, kind, low in (
        ("at_step", int, 1),
        ("after", int, 1),
        ("at_score", float, None),
        *((rate, float, 0) for rate in RATES),
    ):
        if key in stage:
            stage[key] = number(key, stage[key], kind, low)
    for key, kind in (("env_args", dict), ("keep_memory", bool)):
        if not isinstance(stage.get(key, kind()), kind):
            raise SettingsError(f"{key} must be {'a table' if kind is dict else 'true or false'}.")
    if "env_args" in stage:  # which are tagged already if the run stored them
        stage["env_args"] = tagged(untagged(stage["env_args"]))
    return json.loads(json.dumps(stage))  # as it will read back from the run


def changes(stages: Sequence[Stage], names: Sequence[str] = SETTINGS) -> dict[str, Any]:
    """The settings that these stages leave changed."""
    return {name: stage[name] for stage in stages for name in names if name in stage}


def env_args(stages: Sequence[Stage]) -> dict[str, Any]:
    return {k: v for stage in stages for k, v in untagged(stage.get("env_args", {})).items()}


def changes_task(stages: Sequence[Stage]) -> bool:
    """Whether scores start afresh in one of them."""
    return any(stage.keys() & {"env_args", "action_repeat"} for stage in stages)


def keeps_memory(stage: Stage) -> bool:
    """Under another reward or frame skip, the stored transitions would be wrong."""
    return stage.get("keep_memory", not changes([stage]))


def unshaped(stage: Stage) -> Stage:
    return {key: value for key, value in stage.items() if key not in ("shape", "shaper")}
