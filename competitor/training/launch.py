"""Starts or resumes a run: gets simulators, writes the run down, and hands over to the loop."""

import gc
import math
import os
import platform
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from competitor import storage
from competitor.config.request import Place, Request
from competitor.design import cautions
from competitor.errors import RunError, SettingsError, Stuck
from competitor.evaluation.contenders import is_onnx
from competitor.evaluation.league import League
from competitor.monitoring import tracker
from competitor.monitoring.events import CALLBACK, Listeners
from competitor.monitoring.progress import say
from competitor.monitoring.stopping import Signals, StopFile, Target, TimeLimit
from competitor.policy.ace import Member
from competitor.runs.lock import Lock, lock, remedy
from competitor.runs.record import Record
from competitor.runs.run import Run, refuse_occupied
from competitor.training.checks import Checks
from competitor.training.plan import RESTART, STAGE, Plan, next_stage, plan
from competitor.training.settling import check_device, settle
from competitor.workers.crew import Crew
from competitor.workers.leases import Leases, NoSlot
from envfarm.client.lease import LeasedEnv
from envfarm.envs import handed
from envfarm.errors import FarmUnreachable, Mismatch
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile

MOST_LAUNCHES = 100  # that a run remembers: its first, and the newest
RETRY_SECONDS = 1.0

_WHY = {
    TimeLimit.reason: "The time is up. ",
    StopFile.reason: "Found the stop file. ",
    CALLBACK: "A callback stopped the run. ",
}


def train(
    env: Any = None,
    out: Place | None = None,
    *,
    resume: Place | None = None,
    config: Place | None = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Any = None,
    callbacks: Any = (),
    farm: Farms | None = None,
    key_file: KeyFile = None,
    init_from: Place | None = None,
    init_memory: bool | None = None,
    allow_mismatch: bool | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train on `env` in the new folder `out`, or `resume` a run. `settings` are the flags' names.

    `env` is an id, a factory or an env. Arguments override the TOML file `config`, which overrides
    the env's preset. A signal saves the run, reaches the program's own handler, and then raises
    KeyboardInterrupt for Ctrl-C and otherwise `Interrupted`.
    """
    began, listeners = time.monotonic(), Listeners(callbacks or ())
    flags = {
        "env": env,
        "out": out,
        "resume": resume,
        "env_args": env_args,
        "wrappers": wrappers,
        "farm": farm or None,
        "key_file": key_file,
        "init_from": init_from,
        "init_memory": init_memory,
        "allow_mismatch": allow_mismatch,
    }
    request = Request.of(config, flags, settings)
    if request.seeds and (request.resume is None or "seeds" in settings):
        raise SettingsError("`seeds` asks for a group of runs. Call competitor.train_seeds.")
    p = plan(request)
    listeners.rules.append(TimeLimit(began + (p.config.run.time_limit or math.inf)))
    with ExitStack() as held:
        launch = _Launch(request, listeners, held, quiet)
        path, farewell = launch.run(p)
    say(farewell, quiet)
    launch.signals.pass_on(farewell)
    if listeners.error:
        raise listeners.error
    return Run(path)


class _Launch:
    """One call of `train`, through all of its stages. `held` lasts as long."""

    def __init__(
        self, request: Request, listeners: Listeners, held: ExitStack, quiet: bool
    ) -> None:
        self.signals = Signals()
        self._request, self._listeners, self._held, self._quiet = request, listeners, held, quiet
        self._begun = False
        self._checks: Checks | None = None

    def run(self, p: Plan) -> tuple[Path, str]:
        """Returns where the run is, and the last words on it."""
        if p.old:
            self._take(p.path)
        while (reason := self._stage(p)) in (STAGE, RESTART):
            p = next_stage(Run(self._lock.path), again=reason == RESTART)
            gc.collect()  # or the last stage's memory would stay beside the next one's
        if self._checks and reason in ("steps", Target.reason):
            self._checks.finish(lambda: not self.signals.number)
        run = Run(self._lock.path)
        step = (run.manifest() or {}).get("summary", {}).get("steps", 0)
        if self.signals.number or reason not in ("steps", Target.reason):
            why = _WHY.get(reason, "")
            return run.path, f"{why}Saved at step {step}. Resume with:\n  {self._again(run)}"
        end = "Met the target" if reason == Target.reason else "Finished"
        return run.path, f"{end} at step {step}. {run.path} holds {run.agent()}."

    def _take(self, path: Path) -> None:
        self._lock: Lock = self._held.enter_context(lock(path))
        stop_file = StopFile(self._lock.folder)
        stop_file.clear()
        self._held.callback(stop_file.clear)
        self._listeners.rules.append(stop_file)

    def _stage(self, p: Plan) -> str:
        """Returns why it ends."""
        s, request = p.config.at(p.stage).run, self._request
        task = (
            replace(p.task, args=p.task.args | {"render_mode": "rgb_array"}) if s.film else p.task
        )
        options = p.home, s.step_timeout, request.allow_mismatch
        with Leases(task, p.farm, request.key_file, s.workers, *options, **s.recycling) as leases:
            from competitor.learners import devices  # torch, which loads as the farm starts

            check_device(p, devices.exists(s.device), asked="device" in request.settings)
            if isinstance(envs := self._lease(leases, p), str):
                return envs
            record, setup = settle(p, leases, envs)
            newcomer = None
            if p.origin and is_onnx(p.origin["source"]) and not (p.old and p.old.manifest()):
                from competitor.training.takeover import take_over

                with devices.threads(s.threads or 1):
                    tell = partial(say, quiet=self._quiet)
                    newcomer = take_over(p.origin["source"], envs[0], record, tell)
            size = s.workers or (len(envs) if s.reproducible else leases.most)
            with (
                Crew(envs, size, leases, setup, s.reproducible) as crew,
                devices.threads(s.threads or 1),
            ):
                return self._train(p, record, crew, envs[0], newcomer)

    def _lease(self, leases: Leases, p: Plan) -> list[LeasedEnv] | str:
        """A run that has begun waits for its farms, until a stop rule gives a reason not to."""
        said = False
        while True:
            try:
                return leases.take(expected=p.fingerprint)
            except (FarmUnreachable, NoSlot) as error:
                if not (p.old and p.farm) or isinstance(error, Mismatch):
                    raise
                if not said:
                    note = f"The run is waiting for a simulator. {error} --farm names others."
                    say(note, self._quiet, urgent=True)
                said = True
            time.sleep(RETRY_SECONDS)
            for rule in self._listeners.rules:
                if hasattr(rule, "reason") and not rule.on_turn(None):
                    return rule.reason

    def _train(
        self, p: Plan, record: Record, crew: Crew, env: LeasedEnv, newcomer: Member | None
    ) -> str:
        from competitor.training.loop import Trainer

        if first := not self._begun:  # until now, a signal had nothing to save
            self._begun = True
            self._listeners.rules.append(self._held.enter_context(self.signals))
            launches = [*record.launches, _this_launch(p.old.status()["steps"] if p.old else 0)]
            record.launches = [*launches[:1], *launches[1:][1 - MOST_LAUNCHES :]]
        if not p.old:
            self._take(p.path)
            refuse_occupied(p.path)  # again, now that nobody else can be starting here
        record.place = os.path.realpath(self._lock.path)
        file = self._lock.folder / "run.json"
        try:
            before = file.read_bytes() if file.exists() else None
            storage.write_json(file, "run", record.to_data())
            run = Run(self._lock.path, self._lock)
            try:
                league = League(run, env) if env.game else None
                trainer = Trainer(run, crew, self._listeners, self._quiet, league, newcomer)
            except Exception:  # nothing was learnt, and the same command should work once mended
                storage.replace(file, before) if before is not None else file.unlink()
                raise
            given = self._request.settings if first else {}
            idle = cautions.about_settings(run.config, given, bool(p.farm))
            run.notes = [*p.notes, *idle, *trainer.notes]
            if first:
                self._track(run)
            trainer.train()
        except OSError as error:
            if self._lock.deleted:
                raise RunError(f"{p.path} was deleted while it trained. Start a new run.") from None
            raise RunError(
                f"Cannot write to {self._lock.path}: {error.strerror or error}. The last "
                f"checkpoint is whole. {remedy(error)}, then: {self._again(record)}"
            ) from None
        except Stuck as error:
            raise Stuck(
                f"{error} The run is saved. Mend that, then: {self._again(record)}"
            ) from None
        return trainer.reason

    def _track(self, run: Run) -> None:
        if run.config.run.check:
            self._checks = Checks(run, partial(say, quiet=self._quiet))
            self._held.callback(self._checks.close)
            self._listeners.rules.append(self._checks)
        for name in run.config.run.track:
            listener = tracker.Tracker(name, run, partial(say, quiet=self._quiet, urgent=True))
            self._held.callback(listener.close)
            self._listeners.rules.append(listener)

    def _again(self, record: Record) -> str:
        """What resumes the run as printed, whether or not our environment is activated."""
        path, key_file = str(self._lock.path), self._request.key_file
        if any(map(handed.is_handed, (record.task.id, *record.task.wrappers))):
            return f"the same call of competitor.train, with resume={path!r} in place of `out`"
        script = Path(sys.executable).with_name("competitor")
        program = [sys.executable, "-m", "competitor"]
        if script.exists():
            on_path = shutil.which("competitor") == str(script)
            program = ["competitor" if on_path else str(script)]
        key = ["--key-file", os.fspath(key_file)] if key_file else []
        return shlex.join([*program, "train", "--resume", path, *key])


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
