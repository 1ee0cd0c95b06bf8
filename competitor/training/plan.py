"""From a request to the run that it means, new or resumed. Nothing is started or written."""

import json
import os
from dataclasses import dataclass, field, replace
from itertools import starmap
from pathlib import Path
from typing import Any

from competitor import zoo
from competitor.config import curriculum
from competitor.config.config import Config
from competitor.config.request import Request
from competitor.design.combinations import refuse_idle
from competitor.errors import SettingsError
from competitor.evaluation.contenders import is_onnx
from competitor.monitoring import tracker
from competitor.policy.pipeline import Pipeline
from competitor.policy.seats import has_roles
from competitor.policy.task import Task
from competitor.rollout import shaping
from competitor.runs.choice import is_same_env, lacking_wrappers
from competitor.runs.relocation import relocated
from competitor.runs.run import Run, refuse_occupied
from competitor.tasks.presets import preset
from competitor.training import inheritance
from envfarm.envs import handed, ids
from envfarm.envs.views import TASKS, task_args
from envfarm.net.fingerprint import Fingerprint

STAGE, RESTART = "stage", "restart"  # the ends of a loop after which the run goes on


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
    suggested: dict[str, Any] = field(default_factory=dict)  # by its origin, over any preset

    @property
    def fingerprint(self) -> Fingerprint:
        """What the simulators must match. Our own tasks' files differ from release to release."""
        if not (old := self.old):
            return {}
        known = {
            part: {
                name: value for name, value in values.items() if name.split("/")[0] != "competitor"
            }
            for part, values in old.fingerprint.items()
        }
        if old.stage != self.stage:  # which brings arguments of its own
            known = {part: known[part] for part in known.keys() & {"source", "versions"}}
        failed = (old.manifest() or {}).get("state") == "failed"
        if failed or handed.is_handed(old.task.id) != handed.is_handed(self.task.id):
            known.pop("source", None)  # it was to be mended, or has been put in a file
        return known


def plan(request: Request) -> Plan:
    result = _new(request) if request.resume is None else _resumed(request, Run(request.resume))
    for stage, s in enumerate(result.config.stages()):  # now, and not days from now
        for term in s.shape:
            shaping.parse(term)
        if (later := curriculum.env_args(result.config.run.stage[:stage]).get(TASKS)) is not None:
            first = result.task.args.get(TASKS)
            if first is None or len(task_args(later)) != len(task_args(first)):
                raise SettingsError(f"Stage {stage} changes how many {TASKS} there are. Keep that.")
    for name in result.config.run.track:
        tracker.require(name)
    if result.old:
        refuse_idle(result.config, request.settings, False)
    return result


def next_stage(run: Run, again: bool = False) -> Plan:
    stage = run.stage + (not again)
    task = replace(run.task, args=run.task.args | curriculum.env_args(run.config.run.stage[:stage]))
    pipeline = replace(run.pipeline, skip=run.config.at(stage).run.action_repeat)
    return Plan(
        run.path, task, run.config, run.farm, run.home, run, pipeline, run.origin, [], stage
    )


def _new(request: Request) -> Plan:
    defaults, values = preset(request.env or ""), request.settings
    config = Config.of(values, defaults)  # first, as a misspelt `env` or `out` is the better clue
    if not request.env or not request.out:
        raise SettingsError("Give an env's id and --out RUN, or --resume RUN.")
    if request.init_memory and not request.init_from:
        raise SettingsError("--init-memory needs the run to take it from. Add --init-from RUN.")
    task = Task(request.env, request.all_env_args)
    result = Plan(Path(request.out), task, config, request.farm_names, os.getcwd(), given=values)
    source = os.path.abspath(zoo.locate(request.init_from)) if request.init_from else ""
    given = {name: value for name, value in config.values().items() if name in values}
    if is_onnx(source):
        result.suggested = inheritance.settings_for_graph(source, request.init_memory, given)
        result.config = Config.of(values, defaults | result.suggested)
        result.origin = {"source": source, "memory": False}
    elif source:
        old = inheritance.settings_of(source, request.init_memory, given)
        if config.run.stateless and not request.init_memory and old.pop("action_repeat") > 1:
            result.notes.append(f"{source} held its actions. This run decides at every frame.")
        result.given = old | values
        result.config = Config.of(result.given, defaults)
        agent = inheritance.agent_of(source, task)
        if request.init_memory and ids.PLAYER in task.args and has_roles(Run(source).pipeline):
            raise SettingsError(
                f"The memory of {source} is of both roles. Leave --init-memory out."
            )
        result.pipeline = replace(agent.pipeline, skip=result.config.run.action_repeat)
        if lacking := lacking_wrappers(agent.task, task):
            result.notes.append(
                f"{source} was trained behind {lacking}, and this run is not. --wrapper adds one."
            )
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
    task, home, notes = relocated(old, old.path)
    if request.env and request.env != old.task.id:
        if not is_same_env(request.env, task.id):
            raise _keeps()
        notes = _unchecked(task.id, request.env, request.allow_mismatch)
        task, home = replace(task, id=request.env), os.getcwd()
    if request.wrappers is not None and request.wrappers != old.task.wrappers:
        pairs = zip(request.wrappers, task.wrappers, strict=False)
        if len(request.wrappers) != len(task.wrappers) or not all(starmap(is_same_env, pairs)):
            raise _keeps()
        task = replace(task, args=task.args | {ids.WRAPPERS: request.wrappers})
    entered = old.config.run.stage[: old.stage]
    asked = Task(task.id, request.env_args | curriculum.env_args(entered))
    origin = request.init_from and {
        "source": os.path.abspath(request.init_from),
        "memory": request.init_memory,
    }
    took_memory = old.origin and old.origin["memory"]
    other_origin = origin != old.origin if origin else request.init_memory and not took_memory
    if (request.env_args and _listed(asked) != _listed(task)) or request.out or other_origin:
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
    if farm and not request.farm:
        gone = [name for name in farm if os.path.isabs(name) and not os.path.exists(name)]
        farm = [name for name in farm if name not in gone] or None
        rest = "its other farms" if farm else "this machine"
        notes += [f"The farm list {n} is gone, so the run uses {rest}. See --farm." for n in gone]
    kept = old, old.pipeline, old.origin, old.notes + notes, old.stage
    return Plan(old.path, task, config, farm, home, *kept)


def _unchecked(old: str, new: str, allow_mismatch: bool) -> list[str]:
    """Notes. Code that a program hands over has no name or file to compare."""
    if not handed.is_handed(new):
        return []
    doubt = f"The run was on {old}, and nothing shows whether {new} is the same env."
    if not (handed.is_handed(old) or allow_mismatch):
        raise SettingsError(f"{doubt} Leave it out, or give allow_mismatch=True if it is.")
    return [f"{doubt} If it is another, stop, and start a run with init_from."]


def _listed(task: Task) -> Any:
    """Its arguments, with tuples as the lists that earlier releases stored."""
    return json.loads(json.dumps(task.own_args), object_hook=lambda item: item.get("$tuple", item))


def _keeps() -> SettingsError:
    return SettingsError(
        "A resumed run keeps its env, wrappers and folder. Give only --resume RUN."
    )
