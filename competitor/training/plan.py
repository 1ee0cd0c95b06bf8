"""From a request to the run that it means, new or resumed. Nothing is started or written."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from competitor.config import curriculum
from competitor.config.request import Request
from competitor.config.settings import Config
from competitor.design.combinations import refuse_idle
from competitor.errors import SettingsError
from competitor.policy.pipeline import Pipeline
from competitor.rollout import shaping
from competitor.runs.agent import Task
from competitor.runs.choice import load
from competitor.runs.run import Run, refuse_occupied
from competitor.settings import flag
from competitor.tasks.presets import preset
from competitor.training import inheritance
from envfarm.envs import ids
from envfarm.envs.views import TASKS, task_args
from envfarm.net.fingerprint import Fingerprint


@dataclass
class Plan:
    path: Path
    task: Task
    config: Config
    farm: list[str] | None
    home: str
    old: Run | None = None
    pipeline: Pipeline | None = None  # unless the env is still to show it
    origin: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    stage: int = 0
    given: dict[str, Any] = field(default_factory=dict)  # the settings of a new run

    def settle(self, suggested: Mapping[str, Any]) -> None:
        """Complete a new run's settings with what its env suggests."""
        defaults = dict(suggested) | preset(self.task.id)
        asked = self.config.values()
        # Commands from before there was an encoder may have these, and must keep working.
        flat = [
            name for name in ("averaging", "normaliser_steps") if name in self.given and asked[name]
        ]
        if flat and defaults.pop("pixels", None) and "pixels" not in self.given:
            self.notes.append(
                f"{flag(flat[0])} does not suit an encoder, so pictures are flattened."
            )
        self.config = Config.of(self.given, defaults)
        refuse_idle(self.config, self.given, bool(self.origin and self.origin["memory"]))

    @property
    def fingerprint(self) -> Fingerprint:
        """What the simulators must match. A new stage brings arguments of its own."""
        known = self.old.fingerprint if self.old else {}
        if self.old and self.old.stage != self.stage:
            return {part: known[part] for part in known.keys() & {"source", "versions"}}
        return known


def plan(request: Request) -> Plan:
    result = _new(request) if request.resume is None else _resumed(request, Run(request.resume))
    for stage in range(len(result.config.run.stage) + 1):  # now, and not days from now
        for term in result.config.at(stage).run.shape:
            shaping.parse(term)
        if (later := curriculum.env_args(result.config.run.stage[:stage]).get(TASKS)) is not None:
            first = result.task.args.get(TASKS)
            if first is None or len(task_args(later)) != len(task_args(first)):
                raise SettingsError(f"Stage {stage} changes how many {TASKS} there are. Keep that.")
    if result.old:
        refuse_idle(result.config, request.settings, False)
    return result


def next_stage(run: Run) -> Plan:
    stage = run.stage + 1
    task = replace(run.task, args=run.task.args | curriculum.env_args(run.config.run.stage[:stage]))
    pipeline = replace(run.pipeline, skip=run.config.at(stage).run.action_repeat)
    return Plan(
        run.path, task, run.config, run.farm, run.home, run, pipeline, run.origin, [], stage
    )


def _new(request: Request) -> Plan:
    if not isinstance(request.env, str) or not request.out:
        raise SettingsError("Give an env's id and --out RUN, or --resume RUN.")
    if request.init_memory and not request.init_from:
        raise SettingsError("--init-memory needs the run to take it from. Add --init-from RUN.")
    defaults, values = preset(request.env), request.settings
    config = Config.of(values, defaults)
    task = Task(request.env, request.env_args)
    result = Plan(Path(request.out), task, config, request.farm_names, os.getcwd(), given=values)
    if request.init_from:
        source = os.path.abspath(request.init_from)
        given = {name: value for name, value in config.values().items() if name in values}
        old = inheritance.settings_of(source, request.init_memory, given)
        result.given = old | values
        result.config = Config.of(result.given, defaults)
        result.pipeline = replace(load(source).pipeline, skip=result.config.run.action_repeat)
        if request.init_memory and Run(source).task.args.get(TASKS) != task.args.get(TASKS):
            raise SettingsError(
                f"The memory of {source} is of other tasks. Give its {TASKS}, or no --init-memory."
            )
        features = result.pipeline.features
        if result.config.run.stateless and features and len(features.changes):
            raise SettingsError(
                f"{source} sees differences between observations, which --stateless rules out. "
                "Start from another agent, or give --no-stateless."
            )
        result.origin = {"source": source, "memory": request.init_memory}
    refuse_occupied(result.path)
    return result


def _resumed(request: Request, old: Run) -> Plan:
    task, home = _relocated(old, request.env)
    entered = old.config.run.stage[: old.stage]
    other_args = request.env_args and request.env_args | curriculum.env_args(entered) != task.args
    if other_args or request.out or request.init_from or request.init_memory:
        raise _keeps()
    values, status = request.settings, old.status()
    in_last_stage = entered == old.config.run.stage
    if "steps" in values and in_last_stage and old.config.run.is_met_by(status.get("best_score")):
        values = {"target_reward": None} | values  # or it would stop before the first step
    config = old.config.resumed(values)
    past, wanted = list(entered), list(config.run.stage[: old.stage])
    if past and wanted and not status["memory"]:  # nothing is stored under this stage's reward
        past[-1], wanted[-1] = (curriculum.unshaped(stages[-1]) for stages in (past, wanted))
    if wanted != past:
        raise SettingsError(f"The run is in stage {old.stage}. Only later stages can change.")
    if config.run.steps < (done := status["steps"]):
        raise SettingsError(
            f"{old.path} is already at step {done}. --steps is the total, so give more than that."
        )
    farm = request.farm_names if request.farm else old.farm
    return Plan(
        old.path, task, config, farm, home, old, old.pipeline, old.origin, old.notes, old.stage
    )


def _relocated(old: Run, env: str | None) -> tuple[Task, str]:
    """The run's env, whose file may lie elsewhere on this machine. The fingerprint checks it."""
    source, name = ids.split(old.task.id)
    if env and env != old.task.id:
        if ids.split(env)[1] != name:
            raise _keeps()
        return replace(old.task, id=env), os.getcwd()
    if source.endswith(".py") and not Path(old.home, source).is_file():
        for file in filter(os.path.isfile, (source, os.path.basename(source))):
            return replace(old.task, id=f"{file}:{name}"), os.getcwd()
    return old.task, old.home if os.path.isdir(old.home) else os.getcwd()


def _keeps() -> SettingsError:
    return SettingsError("A resumed run keeps its env and folder. Give only --resume RUN.")
