"""How flags, a config file, presets and defaults combine into one frozen value."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from competitor.config import curriculum
from competitor.config.aliases import refuse_borrowed
from competitor.config.settings import STATELESS, RunSettings
from competitor.errors import SettingsError
from competitor.learners import registry
from competitor.learners.algorithm import Algorithm
from competitor.learners.settings import LearnerSettings
from competitor.memory.settings import DrawSettings
from competitor.settings import flag, refuse_unknown

# What `train` takes beside settings, which say what to run and where
OPTIONS = (
    *("env", "out", "resume", "env_args", "wrappers", "farm", "key_file"),
    *("init_from", "init_memory", "allow_mismatch", "seeds"),
)
_FOR_PIXELS = {"memory_size": 100_000, "batch_size": 32, "averaging": 0}
_FOR_HINDSIGHT = {"n_step": 1, "discount": 0.95}


@dataclass(frozen=True)
class Config:
    """The learner is looked up only when it is needed, so a run opens where it is not installed."""

    run: RunSettings
    own: Mapping[str, Any]  # the values of `learner`

    @classmethod
    def of(cls, values: Mapping[str, Any], preset: Mapping[str, Any] | None = None) -> "Config":
        """`values` over the env's `preset`, over the algorithm's defaults.

        If neither names an algorithm, it is the first that has all of these settings.
        """
        given = dict(preset or {}) | (STATELESS if values.get("stateless") else {})
        if str((given | dict(values)).get("hindsight")).lower() != "none":
            given |= _FOR_HINDSIGHT
        given |= values
        ours = registry.built_in()
        fitting = (name for name in ours if not _foreign(ours[name], values))
        name = RunSettings.pick({"algo": given.get("algo", next(fitting, RunSettings.algo))}).algo
        algorithm = registry.find(name)
        for taken in {*RunSettings.names(), *OPTIONS} & {*algorithm.settings.names()}:
            raise SettingsError(
                f"--algo {name} declares {taken!r}, which every run has. Rename it."
            )
        stages = RunSettings.pick({"stage": given.get("stage", ())}).stage
        values = {**curriculum.changes(stages, curriculum.RATES), **values}
        for foreign in _foreign(algorithm, values):
            owners = [n for n in ours if not _foreign(ours[n], {foreign: values[foreign]})]
            if not owners:
                refuse_borrowed(foreign)
                known = {n for a in (algorithm, *ours.values()) for n in a.settings.names()}
                refuse_unknown([foreign], {*known, *RunSettings.names(), *OPTIONS} - {foreign})
            raise SettingsError(
                f"{flag(foreign)} means nothing to --algo {name}. Leave it out, or use --algo "
                f"{' or '.join(owners)}."
            )
        given = {key: value for key, value in given.items() if key not in algorithm.unused}
        defaults = dict(algorithm.defaults)
        if str(given.get("pixels")).lower() != "none":
            defaults |= _FOR_PIXELS
        if given.get("demonstrations"):  # which are the memory's oldest rows
            defaults |= {"recency": 0}
        given = defaults | given | {"algo": name}
        return cls(RunSettings.pick(given), vars(algorithm.settings.pick(given)))

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> "Config":
        """From what `values()` gave, in this release or an earlier one."""
        names = RunSettings.names()
        return cls(RunSettings.pick(values), {n: v for n, v in values.items() if n not in names})

    @cached_property
    def algorithm(self) -> Algorithm:
        return registry.find(self.run.algo)

    @cached_property
    def learner(self) -> LearnerSettings:
        return self.algorithm.settings.pick(self.own)

    @property
    def hindsight(self) -> dict[str, Any] | None:
        return self.learner.relabelling if isinstance(self.learner, DrawSettings) else None

    def values(self) -> dict[str, Any]:
        return vars(self.run) | dict(self.own)

    def at(self, stage: int) -> "Config":
        """What holds in that stage of the curriculum. Its steps and target are where it ends."""
        s = self.run
        changes = curriculum.changes(s.stage[:stage])
        for following in s.stage[stage : stage + 1]:
            changes["steps"] = min(following.get("at_step", s.steps), s.steps)
            changes["target_reward"] = following.get("at_score")
            changes["validate_interval"] = s.validation_steps
        rates = curriculum.changes(s.stage[:stage], curriculum.RATES)
        return Config(replace(s, **changes), {**self.own, **rates})

    def stages(self, first: int = 0) -> list[RunSettings]:
        return [self.at(stage).run for stage in range(first, len(self.run.stage) + 1)]

    def resumed(self, changes: Mapping[str, Any]) -> "Config":
        old = vars(self.run) | vars(self.learner)
        algo = RunSettings.pick({"algo": changes.get("algo", old["algo"])}).algo
        config = Config.of(old | dict(changes)) if algo == old["algo"] else None
        new = config.values() if config else {"algo": algo}
        refused = [
            f"{flag(n)} cannot change on resume: the run has {old[n]}, not {new[n]}. "
            for f in (*dataclasses.fields(self.run), *dataclasses.fields(self.learner))
            if new.get(n := f.name, old[n]) != old[n] and not f.metadata["resumable"]
        ]
        if refused or not config:
            raise SettingsError(f"{''.join(refused)}Leave it out, or start a run with --init-from.")
        return config


def _foreign(algorithm: Algorithm, values: Mapping[str, Any]) -> Collection[str]:
    """Those of `values` that the algorithm would ignore."""
    known = {*RunSettings.names(), *algorithm.settings.names()}
    return [
        name
        for name, value in values.items()
        if name not in known or (name in algorithm.unused and value != getattr(RunSettings, name))
    ]
