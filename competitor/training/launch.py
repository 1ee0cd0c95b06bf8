"""Starts or resumes a run: gets simulators, writes the run down, and hands over to the loop."""

import math
import os
import platform
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from competitor import storage
from competitor.config import curriculum
from competitor.config.request import Place, Request
from competitor.design.combinations import refuse_impossible, suggestions
from competitor.design.stages import design, try_rewards
from competitor.errors import CompetitorError, RunError
from competitor.monitoring.stopping import STAGE, STEPS, STOP_FILE, TARGET, TIME_LIMIT, StopRequest
from competitor.rollout import shaping
from competitor.rollout.fit import names_of
from competitor.runs.run import Run, lock, refuse_occupied
from competitor.training.plan import Plan, next_stage, plan
from competitor.workers.crew import Crew
from competitor.workers.leases import Leases
from envfarm.net.address import Farms
from envfarm.net.fingerprint import Fingerprint, differences, local_copy
from envfarm.net.keys import KeyFile

if TYPE_CHECKING:
    from competitor.training.loop import Trainer

DEFAULT_FRAME_LIMIT = 10_000  # for an env that declares none, so that validation always ends
MOST_LAUNCHES = 100  # that a run remembers: its first, and the newest


def train(
    env: str | None = None,
    out: Place | None = None,
    *,
    resume: Place | None = None,
    config: Place | None = None,
    env_args: Mapping[str, Any] | None = None,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    init_from: Place | None = None,
    init_memory: bool | None = None,
    allow_mismatch: bool | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train on `env` in the new folder `out`, or `resume` a run. `settings` are the flags' names.

    Arguments override the TOML file `config`, which overrides the env's preset. A signal saves the
    run, and then has its usual effect: KeyboardInterrupt for Ctrl-C, and otherwise SystemExit.
    """
    began = time.monotonic()
    flags = {
        "env": env,
        "out": out,
        "resume": resume,
        "env_args": env_args,
        "farm": farm or None,
        "key_file": key_file,
        "init_from": init_from,
        "init_memory": init_memory,
        "allow_mismatch": allow_mismatch,
    }
    request = Request.of(config, flags, settings)
    p = plan(request)
    stop = StopRequest(p.path, began + (p.config.run.time_limit or math.inf))
    again = _resume_command(p.path, request.key_file)
    with ExitStack() as held:
        if p.old:
            held.enter_context(lock(p.path))
            stop.clear()
        while True:
            with _crew(p, request) as (crew, record):
                if not stop.listening:  # until now, a signal had nothing to save
                    held.enter_context(stop)
                    record["launches"].append(_this_launch(p.old.status()["steps"] if p.old else 0))
                if not p.old:
                    held.enter_context(lock(p.path))
                    refuse_occupied(p.path)  # again, now that nobody else can be starting here
                try:
                    run, trainer = _open(p, record, crew, quiet)
                    trainer.train(stop)
                except OSError as error:
                    raise RunError(
                        f"Cannot write to {p.path}: {error.strerror or error}. The last "
                        f"checkpoint is whole. Make room, then: {again}"
                    ) from None
            if trainer.reason != STAGE or stop.reason:
                break
            p = next_stage(run)
        trainer.progress.say(_farewell(run, trainer, stop, again))
        stop.clear()
    if stop.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if stop.signal:
        raise SystemExit(128 + stop.signal)
    return run


@contextmanager
def _crew(p: Plan, request: Request) -> Iterator[tuple[Crew, dict[str, Any]]]:
    """Simulators for the plan's stage, and what the run records of them. Completes the plan."""
    s = p.config.at(p.stage).run
    task = replace(p.task, args=p.task.args | {"render_mode": "rgb_array"}) if s.film else p.task
    options = p.home, s.step_timeout, request.allow_mismatch
    with Leases(task, p.farm, request.key_file, s.workers, *options, **s.recycling) as leases:
        _check_device(p, asked="device" in request.settings)  # torch loads as the farm starts
        envs = leases.take(expected=p.fingerprint)
        if p.old and p.pipeline:
            refuse_impossible(p.config, envs[0], p.pipeline)
            names, symmetry = p.old.names, p.old.symmetry
        else:
            p.settle(suggestions(envs[0]))
            s = p.config.at(p.stage).run
            p.pipeline, names, symmetry = design(envs[0], p.config, p.pipeline)
            unlimited = None if envs[0].time_limit else DEFAULT_FRAME_LIMIT
            p.task = replace(p.task, frame_limit=s.max_episode_length or unlimited)
        stages = [p.config.at(stage).run for stage in range(p.stage, len(s.stage) + 1)]
        observed = [] if p.pipeline.pixels else names_of(envs[0], p.pipeline.layout)
        shapings = [shaping.prepare(stage.shape, stage.shaper, observed) for stage in stages]
        if not p.old:
            leases.require(p.pipeline, envs)
            for stage, shaped in enumerate(shapings):
                same_env = not curriculum.env_args(s.stage[:stage])
                if same_env and (shaped or p.config.hindsight):
                    methods = {"shaping": shaped, "hindsight": p.config.hindsight}
                    try_rewards(envs[0], p.pipeline, methods)
        elif p.farm:
            p.notes += _local_edits(p.task.id, envs[0].fingerprint)
        size = s.workers or (len(envs) if s.reproducible else leases.most)
        rewards = shapings[0], p.config.hindsight
        with Crew(
            envs, size, leases, p.pipeline, p.task.frame_limit, s.reproducible, *rewards
        ) as crew:
            yield (
                crew,
                {
                    "fingerprint": envs[0].fingerprint,
                    "names": names,
                    "symmetry": symmetry and list(symmetry),
                    "launches": list(p.old.launches) if p.old else [],
                },
            )


def _local_edits(env_id: str, theirs: Fingerprint) -> list[str]:
    changed = ", ".join(differences(local_copy(env_id, theirs), theirs))
    note = f"This machine's copy of the env differs from the farms' in {changed}. Theirs is used."
    return [note] if changed else []


def _check_device(p: Plan, asked: bool) -> None:
    from competitor.learners.heads import check_device

    try:
        check_device(p.config.run.device)
    except CompetitorError:
        if asked or not p.old:
            raise
        p.config = p.config.resumed({"device": "cpu"})
        p.notes.append("The run was on a GPU, and torch finds none here. It goes on on the CPU.")


def _open(p: Plan, record: dict[str, Any], crew: Crew, quiet: bool) -> tuple[Run, "Trainer"]:
    from competitor.training.loop import Trainer

    assert p.pipeline
    del record["launches"][1 : 1 - MOST_LAUNCHES]
    file = p.path / "run.json"
    before = file.read_bytes() if file.exists() else None
    more = record | {"origin": p.origin, "stage": p.stage}
    run = Run.write(p.path, p.task, p.pipeline, p.config, p.farm, p.home, **more)
    run.notes = p.notes
    try:
        return run, Trainer(run, crew, quiet)
    except CompetitorError:  # nothing was learnt, and the same command should work once mended
        storage.replace(file, before) if before is not None else file.unlink()
        raise


def _this_launch(step: int) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in ("competitor", "torch", "numpy", "gymnasium"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "step": step,
        "command": shlex.join([os.path.basename(sys.argv[0]), *sys.argv[1:]])[:10_000],
        "versions": versions,
    }


def _farewell(run: Run, trainer: "Trainer", stop: StopRequest, again: str) -> str:
    if stop.signal or trainer.reason not in (STEPS, TARGET):
        why = {TIME_LIMIT: "The time is up. ", STOP_FILE: "Found the stop file. "}.get(
            stop.reason, ""
        )
        return f"{why}Saved at step {trainer.steps}. Resume with:\n  {again}"
    agent = run.agent()
    end = "Met the target" if trainer.reason == TARGET else "Finished"
    return f"{end} at step {trainer.steps}. {run.path} holds {agent}."


def _resume_command(path: Path, key_file: KeyFile) -> str:
    """One that works as printed, whether or not our environment is activated."""
    script = Path(sys.executable).with_name("competitor")
    program = [sys.executable, "-m", "competitor"]
    if script.exists():
        on_path = shutil.which("competitor") == str(script)
        program = ["competitor" if on_path else str(script)]
    key = ["--key-file", os.fspath(key_file)] if key_file else []
    return shlex.join([*program, "train", "--resume", str(path), *key])
