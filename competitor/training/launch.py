"""Starts or resumes a run: checks what was asked, gets simulators, and hands over to the loop."""

import json
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from competitor.errors import CompetitorError, RunError, SettingsError
from competitor.policy.agent import Task
from competitor.settings import read_config
from competitor.tasks.fit import check_fit, pipeline_for
from competitor.tasks.presets import preset
from competitor.training.crew import Crew
from competitor.training.leases import Leases, is_embedded
from competitor.training.run import Run, lock, refuse_occupied
from competitor.training.settings import Config
from competitor.training.signals import StopRequest
from envfarm.address import Farms
from envfarm.keys import KeyFile

DEFAULT_FRAME_LIMIT = 10_000  # for an env that declares none, so that validation always ends

Place = str | os.PathLike[str]


def train(
    env: str | None = None,
    out: Place | None = None,
    *,
    resume: Place | None = None,
    config: Place | None = None,
    env_args: Mapping[str, Any] | None = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train on `env` in the new folder `out`, or `resume` a run. `settings` are the flags' names.

    Settings override the TOML file `config`, which overrides the env's preset. A signal saves the
    run, and then has its usual effect: KeyboardInterrupt for Ctrl-C, and otherwise SystemExit.
    """
    values = (read_config(config) if config else {}) | settings
    if resume is None:
        if not isinstance(env, str) or not out:
            raise SettingsError("Give an env's id and --out RUN, or --resume RUN.")
        path, old, home = Path(out), None, os.getcwd()
        chosen = Config.of(values, preset(env))
        task = Task(env, _storable(env_args or {}))
        refuse_occupied(path)
    else:
        path, old = Path(resume), Run(resume)
        task, home, farm = old.task, old.home, farm or old.farm
        if (env or task.id) != task.id or (env_args and _storable(env_args) != task.args) or out:
            raise SettingsError("A resumed run keeps its env and folder. Give only --resume RUN.")
        status = old.status()
        if "steps" in values and old.config.run.is_met_by(status.get("best_score")):
            values = {"target_reward": None} | values  # or it would stop before the first step
        chosen = old.config.resumed(values)
        if chosen.run.steps < (done := status["steps"]):
            raise SettingsError(
                f"{path} is already at step {done}. --steps is the total, so give more than that."
            )
    s = chosen.run

    with ExitStack() as held:
        if old:
            held.enter_context(lock(path))
        leases = held.enter_context(Leases(task, farm, key_file, s.workers, home, s.step_timeout))
        # torch loads while the embedded farm starts.
        from competitor.training.learning import check_device
        from competitor.training.loop import Trainer

        check_device(s.device)
        envs = leases.take()
        pipeline = old.pipeline if old else pipeline_for(envs[0], s.action_repeat, s.window_length)
        for leased in envs:
            check_fit(pipeline, leased.example_observation, leased.action_space)

        stop = held.enter_context(StopRequest())
        if not old:
            held.enter_context(lock(path))
            refuse_occupied(path)  # again, now that nobody else can be starting here
            unlimited = None if envs[0].time_limit else DEFAULT_FRAME_LIMIT
            task = replace(task, frame_limit=s.max_episode_length or unlimited)
        run = Run.write(path, task, pipeline, chosen, _farm_names(farm), home)
        size = s.workers or len(envs)
        crew = Crew(envs, size, leases.acquire, pipeline, task.frame_limit, s.reproducible)
        held.enter_context(crew)
        try:
            trainer = Trainer(run, crew, quiet)
        except CompetitorError:
            if old:
                Run.write(path, old.task, old.pipeline, old.config, old.farm, old.home)
            else:  # nothing was learnt, and the same --out should work with better settings
                (path / "run.json").unlink()
            raise
        try:
            trainer.train(stop)
        except OSError as error:
            raise RunError(
                f"Cannot write to {path}: {error.strerror or error}. The last checkpoint is whole. "
                f"Make room, then: {_resume_command(path, key_file)}"
            ) from None
        if stop.signal:
            trainer.progress.say(
                f"Saved at step {trainer.steps}. Resume with:\n  {_resume_command(path, key_file)}"
            )
        else:
            agent = run.agent()
            end = "Met the target" if s.is_met_by(agent.score) else "Finished"
            trainer.progress.say(f"{end} at step {trainer.steps}. {path} holds {agent}.")
    if stop.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if stop.signal:
        raise SystemExit(128 + stop.signal)
    return run


def _storable(args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as they will read back, so that a resumed env is built the same way."""
    try:
        return json.loads(json.dumps(dict(args)))
    except (TypeError, ValueError, RecursionError) as error:
        raise SettingsError(
            f"The env's arguments cannot be stored: {error}. Use numbers, text, lists and dicts."
        ) from None


def _farm_names(farm: Farms | None) -> list[str] | None:
    if not farm or is_embedded(farm):
        return None
    names = [str(name) for name in ([farm] if isinstance(farm, str | os.PathLike) else farm)]
    return [os.path.abspath(name) if os.path.isfile(name) else name for name in names]


def _resume_command(path: Path, key_file: KeyFile) -> str:
    """One that works as printed, whether or not our environment is activated."""
    script = Path(sys.executable).with_name("competitor")
    program = [sys.executable, "-m", "competitor"]
    if script.exists():
        on_path = shutil.which("competitor") == str(script)
        program = ["competitor" if on_path else str(script)]
    key = ["--key-file", os.fspath(key_file)] if key_file else []
    return shlex.join([*program, "train", "--resume", str(path), *key])
