"""Simulators on which policies play whole episodes, outside any run."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from competitor.errors import CompetitorError, SettingsError
from competitor.evaluation.contenders import seat, seats_against
from competitor.evaluation.trial import Trial
from competitor.policy.ace import Ensemble
from competitor.policy.pipeline import Pipeline
from competitor.policy.window import Window
from competitor.rollout import shaping
from competitor.rollout.actors import ActionNoise
from competitor.rollout.bout import cut_at
from competitor.rollout.fit import names_of
from competitor.rollout.messages import Job, Setup, Start
from competitor.rollout.opponents import Cast, Opponent
from competitor.runs.choice import Choice
from competitor.workers.crew import Crew
from competitor.workers.lane import Done, Lane
from competitor.workers.leases import Leases
from envfarm import limits
from envfarm.client.lease import LeasedEnv
from envfarm.net.address import Farms
from envfarm.net.keys import KeyFile

PATIENCE_SECONDS = 10.0  # with no simulator at all
MOST_FAULTS = 20  # in a row
MAX_EPISODES = 1_000_000


class Arena:
    def __init__(self, crew: Crew, pipeline: Pipeline, env: LeasedEnv) -> None:
        self.env = env  # one of them, to read its names from
        self._crew = crew
        self._pipeline = pipeline
        self._served = time.monotonic()

    def play(self, policy: Any, seeds: Sequence[int], **options: Any) -> Trial:
        trial = Trial(policy, seeds, **options)
        while not trial.over:
            for lane in self._crew.free:
                if job := trial.next_job():
                    self._crew.submit(lane, job)
            for done in self._finished():
                trial.record(done)
        return trial

    def watch(self, policy: Ensemble, steps: int, first_seed: int, noise: float) -> np.ndarray:
        """[steps or a few more, window, features]: what `policy` sees as it plays with `noise`."""
        crew, seeds, faults = self._crew, itertools.count(first_seed), 0
        seen: list[np.ndarray] = []
        windows: dict[Lane, Window] = {}  # of the episodes under way
        while len(seen) < steps or len(crew.free) < len(crew.lanes):
            for lane in crew.free if len(seen) < steps else []:
                start = None if lane in windows else Start(next(seeds), ActionNoise(noise))
                crew.submit(lane, Job(policy, start, 200))
            for done in self._finished():
                window = windows.pop(done.lane, None) or Window(self._pipeline.window)
                faults = faults + 1 if done.fault else 0
                if faults > MOST_FAULTS:
                    raise CompetitorError(f"Every episode ends in a fault. {done.fault}")
                for chunk in done.chunks:
                    frames = [*([] if chunk.first is None else [chunk.first]), *chunk.frames]
                    seen += [window.push(frame) for frame in frames if np.isfinite(frame).all()]
                if not (done.loss or done.chunks[-1].end):
                    windows[done.lane] = window
        return np.array(seen)

    def _finished(self) -> list[Done]:
        done = self._crew.finished(0.1)
        if not (trouble := self._crew.trouble):
            self._served = time.monotonic()
        elif time.monotonic() - self._served > PATIENCE_SECONDS:
            raise CompetitorError(f"No simulator is left to play on. {trouble}")
        return done


@contextmanager
def open_arena(
    choice: Choice,
    pipeline: Pipeline,
    episodes: int,
    farm: Farms | None = None,
    key_file: KeyFile = None,
    workers: int | None = None,
    allow_mismatch: bool = False,
    terms: Sequence[str] = (),
) -> Iterator[Arena]:
    """Lease the chosen agent's env, no more of them than a trial has `episodes`.

    The shaping `terms` are summed as figures, and change no reward.
    """
    task = choice.task
    workers = workers or (None if farm else min(limits.cores(), episodes))
    with Leases(
        task, farm, key_file, workers, choice.home, choice.step_timeout, allow_mismatch
    ) as leases:
        envs = leases.take(episodes)
        limit = cut_at(task.frame_limit, envs[0].time_limit)
        watched = None
        with suppress(SettingsError):  # an env that has lost a term's feature is still scored
            if terms:
                names = [] if pipeline.pixels else names_of(envs[0], pipeline.layout)
                watched = (shaping.prepare(terms, None, names) or {}) | {"watched": True}
        with Crew(envs, len(envs), leases, Setup(pipeline, limit, watched)) as crew:
            yield Arena(crew, pipeline, envs[0])


@contextmanager
def open_to_watch(
    choice: Choice, render_mode: str, opponent: Opponent | None = None
) -> Iterator[LeasedEnv]:
    """On a farm, a simulator that cannot draw and exits does not take us with it."""
    task = replace(choice.task, args=choice.task.args | {"render_mode": render_mode})
    with Leases(task, None, None, 1, choice.home, choice.step_timeout) as leases:
        [env] = leases.take()
        if opponent:
            seats_against(opponent, env)
            seat(env, Cast(opponent))
        yield env
